"""Finding the blobs that nothing names, and keeping track of how long they have been so."""

from collections.abc import Collection, Iterator

from sqlalchemy import delete, insert, select

from jointpls_app.store.backend import Backend
from jointpls_app.store.blobs.storage import dataset_prefix, job_prefix, subject_of, upload_key
from jointpls_app.store.database.connection import Database
from jointpls_app.store.database.schema import exclusively
from jointpls_app.store.database.tables import datasets, jobs, strays, tasks
from jointpls_app.store.queue.attempts import Attempt

IDS_PER_QUERY = 500


def unnamed(database: Database, keys: Collection[str]) -> set[str]:
    """Those of `keys`, listed before this call, that no dataset, job or running task names."""
    return set(keys).difference(_names(database, keys))


def _names(database: Database, keys: Collection[str]) -> Iterator[str]:
    # Tasks first: a commit moves a name from its task to a dataset or job, and never back.
    for task in database.read(select(tasks).filter_by(state="running")):
        yield Attempt.of(task).blob_key
    ids = list({subject_of(key).partition("/")[2] for key in keys})
    for start in range(0, len(ids), IDS_PER_QUERY):
        some = ids[start : start + IDS_PER_QUERY]
        query = select(datasets.c.id, datasets.c.blob_key).where(datasets.c.id.in_(some))
        for row in database.read(query):
            yield from (dataset_prefix(row["id"]), upload_key(row["id"]), row["blob_key"])
        naming = select(jobs.c.id, jobs.c.blob_key, jobs.c.parts, jobs.c.finished_at)
        for row in database.read(naming.where(jobs.c.id.in_(some))):
            yield from (job_prefix(row["id"]), row["blob_key"])
            if row["finished_at"] is None:
                yield from row["parts"] or []


def survey(backend: Backend) -> dict[str, int]:
    """The sizes of the stored blobs that nothing names."""
    sizes = backend.blobs.sizes()
    return {key: sizes[key] for key in unnamed(backend.database, sizes)}


def record(database: Database, found: dict[str, int], *, keep: bool = False) -> None:
    """Bring the table up to date with a survey. A blob that has changed starts its wait again."""
    with exclusively(database) as connection:
        rows = connection.execute(select(strays)).all()
        # A survey that began before they were marked must not release the kept ones.
        same = {
            row.blob_key
            for row in rows
            if row.kept or (not keep and found.get(row.blob_key) == row.size_bytes)
        }
        for row in rows:
            if row.blob_key not in same:
                connection.execute(delete(strays).filter_by(blob_key=row.blob_key))
        if new := [{"blob_key": key, "size_bytes": found[key]} for key in found.keys() - same]:
            connection.execute(insert(strays).values(seen_at=database.now, kept=keep), new)
