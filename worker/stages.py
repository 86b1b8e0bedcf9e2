"""What a task does. It fills a folder, and returns the call that commits it."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import Table, select

from app.specs.datasets import DatasetSpec
from app.specs.jobs import JobSpec
from app.specs.notices import InputError
from app.specs.summary import Progress
from app.store import queue
from app.store.backend import Backend
from app.store.blobs import UPLOAD_FILE, upload_key
from app.store.lifecycle import inputs_of
from app.store.tables import datasets, jobs
from worker.analyses import HandOn, Input, Work, run_check, run_fit, run_prediction
from worker.heartbeat import Heartbeat, Stopped
from worker.readers import read_dataset

Commit = Callable[[], bool]


def read(backend: Backend, attempt: queue.Attempt, folder: Path, _: Heartbeat) -> Commit:
    spec = DatasetSpec.model_validate(_row(backend, datasets, attempt.subject_id)["spec"])
    source = backend.blobs.open(upload_key(attempt.subject_id)) / UPLOAD_FILE
    reading = read_dataset(source, spec, folder, max_bytes=backend.settings.max_upload_bytes)
    values = reading.model_dump(mode="json", include={"shape", "preview", "warnings"})
    return partial(queue.finish, backend, attempt, values)


def analyse(backend: Backend, attempt: queue.Attempt, folder: Path, heartbeat: Heartbeat) -> Commit:
    job = _row(backend, jobs, attempt.subject_id)
    spec = JobSpec.model_validate(job["spec"])
    stored = {
        dataset["id"]: Input(
            spec=DatasetSpec.model_validate(dataset["spec"]),
            sha256=dataset["sha256"],
            folder=backend.blobs.open(dataset["blob_key"]),
        )
        for dataset in backend.database.read(inputs_of(job["id"]))
    }
    inputs = {field: stored[dataset_id] for field, (dataset_id, _) in spec.datasets().items()}
    earlier = [backend.blobs.open(key) for key in job["parts"] or []]
    piece = None if attempt.piece is None else (attempt.stage, attempt.piece)
    work = Work(folder, earlier, piece, heartbeat.report)
    try:
        if spec.model:
            outcome = run_prediction(spec, inputs, _model_folder(backend, spec.model), work)
        else:
            outcome = (run_check if spec.check_only else run_fit)(spec, inputs, work)
    except HandOn as rest:
        return partial(queue.hand_on, backend, attempt, rest.stage, rest.sizes)
    values = {
        "summary": outcome.summary,
        "files": outcome.files,
        "warnings": [*job["warnings"], *outcome.warnings],
        "progress": Progress(stage="tables", done=1, total=1),
    }
    return partial(queue.finish, backend, attempt, values)


def _model_folder(backend: Backend, job_id: str) -> Path:
    if not (rows := backend.database.read(select(jobs.c.blob_key).filter_by(id=job_id))):
        raise InputError("model_deleted", "The job named as model has been deleted. Fit it again.")
    return backend.blobs.open(rows[0]["blob_key"])


def _row(backend: Backend, table: Table, row_id: str) -> Any:
    if not (rows := backend.database.read(select(table).filter_by(id=row_id))):
        raise Stopped
    return rows[0]
