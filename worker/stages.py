"""What each stage of task does. A stage fills a folder and returns values for its subject's row."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from sqlalchemy import Table, select

from app.specs.datasets import DatasetSpec
from app.specs.jobs import JobSpec
from app.store.backend import Backend
from app.store.blobs import UPLOAD_FILE, upload_key
from app.store.lifecycle import inputs_of
from app.store.tables import datasets, jobs
from worker.analyses import Input, run_job
from worker.heartbeat import Heartbeat, Stopped
from worker.readers import read_dataset

Stage = Callable[[Backend, str, Path, Heartbeat], dict[str, Any]]


def read(backend: Backend, dataset_id: str, folder: Path, _: Heartbeat) -> dict[str, Any]:
    spec = DatasetSpec.model_validate(_row(backend, datasets, dataset_id)["spec"])
    source = backend.blobs.open(upload_key(dataset_id)) / UPLOAD_FILE
    reading = read_dataset(source, spec, folder, max_bytes=backend.settings.max_upload_bytes)
    return reading.model_dump(mode="json", include={"shape", "preview", "warnings"})


def fit(backend: Backend, job_id: str, folder: Path, heartbeat: Heartbeat) -> dict[str, Any]:
    job = _row(backend, jobs, job_id)
    spec = JobSpec.model_validate(job["spec"])
    stored = {
        dataset["id"]: Input(
            spec=DatasetSpec.model_validate(dataset["spec"]),
            sha256=dataset["sha256"],
            folder=backend.blobs.open(dataset["blob_key"]),
        )
        for dataset in backend.database.read(inputs_of(job_id))
    }
    inputs = {field: stored[dataset_id] for field, (dataset_id, _) in spec.datasets().items()}
    outcome = run_job(spec, inputs, folder, heartbeat.report)
    return {
        "summary": outcome.summary,
        "files": outcome.files,
        "warnings": [*job["warnings"], *outcome.warnings],
        "progress": heartbeat.progress.model_copy(update={"done": heartbeat.progress.total}),
    }


STAGES: dict[str, Stage] = {"read": read, "fit": fit}


def _row(backend: Backend, table: Table, row_id: str) -> Any:
    if not (rows := backend.database.read(select(table).filter_by(id=row_id))):
        raise Stopped
    return rows[0]
