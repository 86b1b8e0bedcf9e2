"""What a task does. It fills a folder, and returns the call that commits it."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from sqlalchemy import select

from jointpls.analyses import run_analysis
from jointpls.data.outline import class_counts, preview, shape_of
from jointpls.io.bundle import save_bundle
from jointpls.io.readers import read_dataset
from jointpls.request.datasets import DatasetSpec
from jointpls.summary import Progress
from jointpls_app.store.backend import Backend
from jointpls_app.store.database.tables import jobs
from jointpls_app.store.queue import attempts
from jointpls_worker.heartbeat import Heartbeat, Stopped
from jointpls_worker.runner import QueueRunner, Suspended
from jointpls_worker.stored import stored_request, stored_upload

# Given the size of the sealed blob, it says whether the attempt still counted.
Commit = Callable[[int], bool]
# Stages of up to thousands of pieces, which only a job's last task reads.
POOLED_LAST = ("bootstrap", "permutation", "groups", "features")


def read(backend: Backend, attempt: attempts.Attempt, folder: Path, _: Heartbeat) -> Commit:
    with ExitStack() as held:

        def upload(dataset_id: str) -> tuple[Path, DatasetSpec]:
            if not (found := stored_upload(backend, held, dataset_id)):
                raise Stopped
            return found

        source, spec = upload(attempt.subject_id)
        # Their uploads rather than their readings, so that a .bed need not wait for another task.
        companions = [upload(each) for each, _ in spec.companions().values()]
        limit = backend.settings.max_upload_bytes
        dataset = read_dataset(source, spec, folder, max_bytes=limit, companions=companions)
    values = {
        "shape": shape_of(dataset),
        "preview": preview(dataset),
        "class_counts": class_counts(dataset),
        "warnings": dataset.warnings,
    }
    return partial(attempts.finish, backend, attempt, values)


def analyse(
    backend: Backend, attempt: attempts.Attempt, folder: Path, heartbeat: Heartbeat
) -> Commit:
    if not (rows := backend.database.read(select(jobs).filter_by(id=attempt.subject_id))):
        raise Stopped
    job, piece = rows[0], None if attempt.piece is None else (attempt.stage, attempt.piece)
    with ExitStack() as held:
        needed = [key for key in job["parts"] or [] if _needs(attempt, key)]
        earlier = [held.enter_context(backend.blobs.open(key)) for key in needed]
        runner = QueueRunner(folder, earlier, piece, heartbeat.report)
        try:
            result = run_analysis(stored_request(backend, job, held, runner), runner)
        except Suspended as rest:
            stage, sizes = rest.stage, rest.sizes
            return lambda _size: attempts.suspend(backend, attempt, stage, sizes)
        save_bundle(folder, result.finished.contents)
    values = {
        "summary": result.summary,
        "files": result.finished.files,
        "warnings": [*job["warnings"], *result.warnings],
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
