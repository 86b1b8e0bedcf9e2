"""Uploading, listing, reading back and deleting datasets."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from sqlalchemy import Connection, RowMapping, insert, select

from jointpls.notices import examples
from jointpls.request.datasets import DatasetSpec
from jointpls.request.stored import DATASET_FORMAT, dataset_spec
from jointpls_app.schemas.views import Paging
from jointpls_app.services import inputs, quotas, records
from jointpls_app.services.errors import Conflict, TooLarge
from jointpls_app.services.records import View
from jointpls_app.store.backend import Backend, even_on_a_full_disk
from jointpls_app.store.blobs.storage import (
    UPLOAD_FILE,
    StorageUnavailable,
    dataset_prefix,
    upload_key,
)
from jointpls_app.store.database.tables import datasets, new_id
from jointpls_app.store.queue import lifecycle

if TYPE_CHECKING:
    from jointpls.data.dataset import Dataset


class Upload:
    """A file on its way in: `write` its parts, then `commit` or `abandon` it.

    A file of more than `limit` bytes is sure to meet with `refusal`, so it need not be read.
    """

    def __init__(self, backend: Backend, user_id: str, spec: DatasetSpec, size: int = 0) -> None:
        self._backend = backend
        self._user_id = user_id
        self._spec = spec
        with backend.database.engine.connect() as connection:
            self.limit, self.refusal = self._admit(connection, size)
        backend.database.hold_room_back()
        self._id = new_id()
        self._sha256 = hashlib.sha256()
        self._file = (backend.blobs.create(upload_key(self._id)) / UPLOAD_FILE).open("wb")
        self._may_be_recorded = False

    def write(self, part: bytes) -> None:
        self._sha256.update(part)
        self._file.write(part)

    def commit(self) -> View:
        """Record the dataset and queue its reading."""
        size = self._file.tell()
        self._file.close()
        self._backend.blobs.seal(upload_key(self._id))
        with self._backend.change(self._user_id) as change:
            # Meanwhile, a companion may have been deleted or another upload taken the room.
            self._admit(change.connection, size)
            companions = {
                field: records.owned(change.connection, datasets, self._user_id, each)["sha256"]
                for field, (each, _) in self._spec.companions().items()
            }
            adding = insert(datasets).values(
                id=self._id,
                user_id=self._user_id,
                state="pending",
                spec=self._spec,
                spec_version=DATASET_FORMAT.version,
                sha256=self._sha256.hexdigest(),
                companion_checksums=companions or None,
                size_bytes=size,
                warnings=[],
                created_at=change.now,
            )
            change.connection.execute(adding)
            row = records.owned(change.connection, datasets, self._user_id, self._id)
            lifecycle.enqueue(change, self._user_id, "read", dataset_id=self._id)
            self._may_be_recorded = True
        return _view(row)

    def abandon(self) -> None:
        """Remove the file, unless a commit whose answer was lost may have recorded it."""
        with suppress(OSError):
            self._file.close()
        if not self._may_be_recorded:
            with suppress(StorageUnavailable):  # Then the sweeper does it.
                self._backend.blobs.delete(dataset_prefix(self._id))

    def _admit(self, connection: Connection, size: int) -> tuple[int, TooLarge]:
        named = {field: (each, [kind]) for field, (each, kind) in self._spec.companions().items()}
        inputs.check(connection, self._user_id, named)
        limit, refusal = quotas.upload_limit(self._backend.settings, connection, self._user_id)
        if size > limit:
            raise refusal
        return limit, refusal


def get(backend: Backend, user_id: str, dataset_id: str) -> View:
    return _view(records.fetch(backend, datasets, user_id, dataset_id))


def page(backend: Backend, user_id: str, paging: Paging) -> View:
    return records.page(backend, datasets, user_id, paging, _view)


def as_csv(backend: Backend, user_id: str, dataset_id: str) -> Iterator[bytes]:
    from jointpls.data.outline import render_csv  # Brings in pyarrow, which would slow the start.

    row = records.fetch(backend, datasets, user_id, dataset_id)
    if row["state"] != "ready":
        reason = row["error"]["message"] if row["error"] else "Wait for it with ?wait=60."
        raise Conflict("dataset_not_ready", f"This dataset's state is {row['state']}. {reason}")
    return render_csv(opened(backend, row))


def opened(backend: Backend, row: RowMapping) -> "Dataset":
    """One that is ready."""
    from jointpls.io.datafiles import open_dataset

    with backend.blobs.open(row["blob_key"]) as folder:
        return open_dataset(folder, dataset_spec(row["spec"], row["spec_version"]))


@even_on_a_full_disk
def delete(backend: Backend, user_id: str, dataset_id: str) -> None:
    with backend.change(user_id) as change:
        records.owned(change.connection, datasets, user_id, dataset_id)
        if job_ids := change.connection.scalars(lifecycle.unfinished_jobs_using(dataset_id)).all():
            raise Conflict(
                "dataset_in_use",
                f"Unfinished jobs need this dataset: {examples(job_ids)}. "
                "Wait for them or cancel them, then delete it.",
            )
        if filenames := _waiting_for(change.connection, user_id, dataset_id):
            raise Conflict(
                "dataset_in_use",
                f"This dataset is needed to read {examples(filenames)}. "
                "Wait for that or delete it, then delete this one.",
            )
        change.something_ended = True
        change.blobs_to_delete.append(dataset_prefix(dataset_id))
        change.connection.execute(datasets.delete().filter_by(id=dataset_id))


def _waiting_for(connection: Connection, user_id: str, dataset_id: str) -> list[str]:
    """The file names of the pending datasets that have this one as a companion."""
    pending = select(datasets).filter_by(user_id=user_id, state="pending")
    # One that is being deleted needs nothing, even if its spec is too new to be read.
    others = connection.execute(pending.where(datasets.c.id != dataset_id))
    specs = (dataset_spec(row.spec, row.spec_version) for row in others)
    return [spec.filename for spec in specs if dataset_id in dict(spec.companions().values())]


def _view(row: RowMapping) -> View:
    spec = records.shown_spec(row, DATASET_FORMAT)
    return {
        "id": row["id"],
        "kind": spec["kind"],
        "filename": spec["filename"],
        **records.columns(row, "state", "spec", "sha256", "size_bytes", "shape", "preview"),
        **records.columns(row, "warnings", "error", "created_at", "finished_at"),
    }
