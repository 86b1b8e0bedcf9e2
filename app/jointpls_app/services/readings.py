"""How a dataset was read, and reading its upload again in another way."""

from collections.abc import Collection, Iterable, Iterator

from sqlalchemy import RowMapping, select

from jointpls.request.datasets import DatasetSpec
from jointpls.request.stored import DATASET_FORMAT
from jointpls_app.schemas.layout import Layout, SheetColumn
from jointpls_app.services import datasets, records
from jointpls_app.services.errors import Conflict
from jointpls_app.services.records import View
from jointpls_app.store.backend import Backend
from jointpls_app.store.blobs.storage import UPLOAD_FILE, upload_key
from jointpls_app.store.database import tables

PART_BYTES = 2**20
EXAMPLES = 4
EXAMPLE_LENGTH = 60


def layout(backend: Backend, user_id: str, dataset_id: str) -> Layout:
    dataset = datasets.opened(backend, _ready(backend, user_id, dataset_id))
    if (sheet := dataset.sheet) is None:
        return Layout(samples_in=dataset.matrix and dataset.matrix.samples_in, columns=[])
    columns = []
    for name, cells in zip(sheet.column_names[1:], sheet.columns[1:], strict=True):
        values = cells.unique().drop_null()
        examples = [value[:EXAMPLE_LENGTH] for value in values[:EXAMPLES].to_pylist()]
        columns.append(SheetColumn(name=name, distinct=len(values), examples=examples))
    return Layout(samples_in="rows", columns=columns)


def parameters(backend: Backend, user_id: str, ids: Collection[str]) -> dict[str, View]:
    """The `spec` of each of these datasets that the user still has, by id."""
    table = tables.datasets
    query = select(*table.c["id", "spec", "spec_version"]).filter_by(user_id=user_id)
    rows = backend.database.read(query.where(table.c.id.in_(ids)))
    return {row["id"]: records.shown_spec(row, DATASET_FORMAT) for row in rows}


def read_again(backend: Backend, user_id: str, dataset_id: str, spec: DatasetSpec) -> View:
    """A new dataset from the same bytes. Jobs name the old one, so it never changes."""

    def parts() -> Iterator[bytes]:
        with (
            backend.blobs.open(upload_key(dataset_id)) as folder,
            (folder / UPLOAD_FILE).open("rb") as file,
        ):
            yield from iter(lambda: file.read(PART_BYTES), b"")

    size = records.fetch(backend, tables.datasets, user_id, dataset_id)["size_bytes"]
    return store(backend, user_id, spec, parts(), size)


def store(
    backend: Backend, user_id: str, spec: DatasetSpec, parts: Iterable[bytes], size: int = 0
) -> View:
    """Upload bytes that the service already has. If `size` does not fit, none is read."""
    upload = datasets.Upload(backend, user_id, spec, size)
    try:
        for part in parts:
            upload.write(part)
        return upload.commit()
    except BaseException:
        upload.abandon()
        raise


def _ready(backend: Backend, user_id: str, dataset_id: str) -> RowMapping:
    row = records.fetch(backend, tables.datasets, user_id, dataset_id)
    if row["state"] != "ready":
        raise Conflict("dataset_not_ready", f"This dataset's state is {row['state']}.")
    return row
