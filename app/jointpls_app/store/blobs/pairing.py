"""Tying a storage to its database, so that neither is used, or swept, with the wrong other.

Both hold the same id and a generation, which rises in the database first and then in the storage.
A storage that is ahead has therefore been used with a later state of the database: this one was
restored from a backup, or is a copy.
"""

import logging

from pydantic import BaseModel, ValidationError
from sqlalchemy import case, select, update

from jointpls_app.store.backend import Backend, even_on_a_full_disk
from jointpls_app.store.blobs import strays
from jointpls_app.store.blobs.storage import LABEL_FILE, job_prefix
from jointpls_app.store.database.tables import jobs, storage
from jointpls_app.store.full_disk import is_full
from jointpls_app.store.queue import lifecycle

FORMAT_VERSION = 1
ADVICE = (
    "Nothing was changed. Check JOINTPLS_DATABASE_URL, JOINTPLS_STORAGE_URL and JOINTPLS_HOME, "
    'or see "A storage belongs to one database" in docs/deployment.md.'
)

log = logging.getLogger(__name__)


class WrongStorage(Exception):
    """This storage must not be used with this database."""


class Label(BaseModel):
    format_version: int = FORMAT_VERSION
    id: str
    generation: int


def confirm(backend: Backend) -> Label:
    """Raise unless the two belong together. A new database takes a storage that has no label."""
    [ours] = backend.database.read(select(storage))
    if (content := backend.blobs.read_label()) is None:
        if ours["generation"]:
            raise WrongStorage(
                f"The storage has no {LABEL_FILE}, so it is not the one that this database has "
                f"been used with. It may not be mounted. {ADVICE}"
            )
        _keep_what_is_unnamed(backend)
        label = Label(id=ours["id"], generation=0)
        backend.blobs.write_label(label.model_dump_json().encode())
        _advance(backend, label)
        return label
    try:
        label = Label.model_validate_json(content)
    except ValidationError:
        raise WrongStorage(f"The storage's {LABEL_FILE} is damaged. {ADVICE}") from None
    if label.format_version > FORMAT_VERSION:
        raise WrongStorage("The storage was written by a newer jointpls. Upgrade this one.")
    if label.id != ours["id"]:
        raise WrongStorage(f"The storage belongs to another database. {ADVICE}")
    return label


def stamp(backend: Backend) -> None:
    """Confirm the pair, protect what an older database would not know of, and move both on."""
    label = confirm(backend)
    # Read after the label, so that another process's stamp cannot look like a restore.
    [ours] = backend.database.read(select(storage))
    if label.generation > ours["generation"]:
        _keep_what_is_unnamed(backend)
    try:
        _advance(backend, label)
    except Exception as error:
        # Sweeping waits for a stamp, and may be what makes room for the next.
        if not is_full(error):
            raise


@even_on_a_full_disk
def restart_jobs_without_parts(backend: Backend) -> None:
    """A job that ended while a backup was being made is restored as running, its parts gone."""
    begun = select(jobs.c.id, jobs.c.user_id, jobs.c.parts).filter_by(finished_at=None)
    for job in backend.database.read(begun.where(jobs.c.parts.is_not(None))):
        if backend.blobs.keys_of(job_prefix(job["id"])).issuperset(job["parts"]):
            continue
        with backend.change(job["user_id"]) as change:
            # It may have ended just now, or another process may have restarted it.
            current = change.connection.execute(begun.filter_by(id=job["id"])).first()
            if current and job["parts"][0] in (current.parts or []):
                lifecycle.restart(change, job["id"], "parts are missing")


def _advance(backend: Backend, label: Label) -> None:
    ours = storage.c.generation
    latest = case((ours > label.generation, ours), else_=label.generation)
    with backend.database.write() as connection:
        connection.execute(update(storage).values(generation=latest + 1))
        generation = connection.execute(select(ours)).scalar_one()
    backend.blobs.write_label(Label(id=label.id, generation=generation).model_dump_json().encode())


def _keep_what_is_unnamed(backend: Backend) -> None:
    if found := strays.survey(backend):
        strays.record(backend.database, found, keep=True)
        log.warning(
            "The database is older than its storage, which holds %d blobs that it does not know. "
            'They are kept: see "Restore" in docs/deployment.md.',
            len(found),
        )
