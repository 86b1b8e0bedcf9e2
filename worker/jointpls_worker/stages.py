"""What a task does. It fills a folder, and returns the call that commits it."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import Table, select

from jointpls.analyses import HandOn, Input, Work, run_job
from jointpls.io.readers import read_dataset
from jointpls.io.versions import FilesMissing
from jointpls.notices import InputError
from jointpls.request.datasets import DatasetSpec
from jointpls.request.stored import dataset_spec, job_spec
from jointpls.summary import Progress
from jointpls_app.store.backend import Backend
from jointpls_app.store.blobs.storage import UPLOAD_FILE, upload_key
from jointpls_app.store.database.tables import datasets, jobs
from jointpls_app.store.queue import attempts
from jointpls_app.store.queue.lifecycle import inputs_of
from jointpls_worker.heartbeat import Heartbeat, Stopped
from jointpls_worker.recovery import recover_alleles

# Given the size of the sealed blob, it says whether the attempt still counted.
Commit = Callable[[int], bool]
# Stages of up to thousands of pieces, which only a job's last task reads.
POOLED_LAST = ("bootstrap", "permutation", "groups", "features")


def read(backend: Backend, attempt: attempts.Attempt, folder: Path, _: Heartbeat) -> Commit:
    with ExitStack() as held:
        source, spec = _upload(backend, held, attempt.subject_id)
        # Their uploads rather than their readings, so that a .bed need not wait for another task.
        companions = [_upload(backend, held, each) for each, _ in spec.companions().values()]
        limit = backend.settings.max_upload_bytes
        reading = read_dataset(source, spec, folder, max_bytes=limit, companions=companions)
    values = reading.model_dump(
        mode="json", include={"shape", "preview", "class_counts", "warnings"}
    )
    return partial(attempts.finish, backend, attempt, values)


def analyse(
    backend: Backend, attempt: attempts.Attempt, folder: Path, heartbeat: Heartbeat
) -> Commit:
    with ExitStack() as held:
        return _analyse(backend, held, attempt, folder, heartbeat)


def _analyse(
    backend: Backend, held: ExitStack, attempt: attempts.Attempt, folder: Path, heartbeat: Heartbeat
) -> Commit:
    job = _row(backend, jobs, attempt.subject_id)
    spec = job_spec(job["spec"], job["spec_version"])
    stored = {
        dataset["id"]: Input(
            spec=dataset_spec(dataset["spec"], dataset["spec_version"]),
            sha256=dataset["sha256"],
            folder=held.enter_context(backend.blobs.open(dataset["blob_key"])),
            recover_alleles=partial(recover_alleles, backend, spec),
        )
        for dataset in backend.database.read(inputs_of(job["id"]))
    }
    inputs = {field: stored[dataset_id] for field, (dataset_id, _) in spec.datasets().items()}
    needed = [key for key in job["parts"] or [] if _needs(attempt, key)]
    earlier = [held.enter_context(backend.blobs.open(key)) for key in needed]
    piece = None if attempt.piece is None else (attempt.stage, attempt.piece)
    work = Work(folder, earlier, piece, heartbeat.report)
    try:
        outcome = run_job(spec, inputs, work, partial(_model_folder, backend, held))
    except HandOn as rest:
        stage, sizes = rest.stage, rest.sizes
        return lambda _size: attempts.hand_on(backend, attempt, stage, sizes)
    except (FileNotFoundError, FilesMissing):
        if spec.model:
            # Raises the real cause if it has just been deleted.
            _model_folder(backend, held, spec.model)
        raise
    values = {
        "summary": outcome.summary,
        "files": outcome.files,
        "warnings": [*job["warnings"], *outcome.warnings],
        "progress": Progress(stage="tables", done=1, total=1),
    }
    return partial(attempts.finish, backend, attempt, values)


def _needs(attempt: attempts.Attempt, part: str) -> bool:
    """Were every piece to fetch every other, a job's cost would grow with their square."""
    stage, _, piece = part.partition(".")[2].partition(".")
    if attempt.piece is None or not stage:
        return True
    # A stage's first piece is enough to show that it is done.
    return stage != attempt.stage and (stage not in POOLED_LAST or piece == "0")


def _upload(backend: Backend, held: ExitStack, dataset_id: str) -> tuple[Path, DatasetSpec]:
    row = _row(backend, datasets, dataset_id)
    spec = dataset_spec(row["spec"], row["spec_version"])
    return held.enter_context(backend.blobs.open(upload_key(dataset_id))) / UPLOAD_FILE, spec


def _model_folder(backend: Backend, held: ExitStack, job_id: str) -> Path:
    if not (rows := backend.database.read(select(jobs.c.blob_key).filter_by(id=job_id))):
        raise InputError("model_deleted", "The job named as model has been deleted. Fit it again.")
    return held.enter_context(backend.blobs.open(rows[0]["blob_key"]))


def _row(backend: Backend, table: Table, row_id: str) -> Any:
    if not (rows := backend.database.read(select(table).filter_by(id=row_id))):
        raise Stopped
    return rows[0]
