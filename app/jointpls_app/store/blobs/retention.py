"""Deleting the datasets and jobs that are older than JOINTPLS_RETENTION_DAYS."""

import logging
from collections.abc import Callable

from sqlalchemy import Connection, Table, delete, select

from jointpls.request.datasets import COMPANION_KINDS
from jointpls.request.stored import DATASET_FORMAT, JOB_FORMAT
from jointpls_app.store.backend import Backend, even_on_a_full_disk
from jointpls_app.store.blobs.storage import dataset_prefix, job_prefix
from jointpls_app.store.database.tables import datasets, job_inputs, jobs

# Per transaction, as the user's other changes wait for it.
BATCH = 100

log = logging.getLogger(__name__)


def apply(backend: Backend) -> None:
    if days := backend.settings.retention_days:
        _expire(backend, jobs, job_prefix, days)
        _expire(backend, datasets, dataset_prefix, days)


@even_on_a_full_disk
def _expire(backend: Backend, table: Table, prefix: Callable[[str], str], days: float) -> None:
    old = table.c.finished_at < backend.database.now - days * 86400
    for user in backend.database.read(select(table.c.user_id).where(old).distinct()):
        theirs = select(table.c.id).filter_by(user_id=user["user_id"]).where(old)
        while True:
            # Under the user's lock, no job can come to need what is about to go.
            with backend.change(user["user_id"]) as change:
                needed = _needed(change.connection, user["user_id"])
                ids = [each for each in change.connection.scalars(theirs) if each not in needed]
                if not ids:
                    break
                change.blobs_to_delete += map(prefix, ids[:BATCH])
                change.connection.execute(delete(table).where(table.c.id.in_(ids[:BATCH])))
            for each in ids[:BATCH]:
                log.info("Deleted %s, as it is older than %g days", prefix(each), days)


def _needed(connection: Connection, user_id: str) -> set[str | None]:
    """The inputs and models of unfinished jobs, and the .bim and .fam of an unread .bed."""
    unfinished = {"user_id": user_id, "finished_at": None}
    open_jobs = select(jobs.c.id).filter_by(**unfinished)
    inputs = select(job_inputs.c.dataset_id).where(job_inputs.c.job_id.in_(open_jobs))
    needed = set(connection.scalars(inputs))
    naming = (jobs, JOB_FORMAT, ["model"]), (datasets, DATASET_FORMAT, COMPANION_KINDS)
    for table, stored_as, fields in naming:
        for row in connection.execute(select(table).filter_by(**unfinished)):
            spec = stored_as.upgraded(row.spec, row.spec_version)
            needed.update(spec.get(field) for field in fields)
    return needed
