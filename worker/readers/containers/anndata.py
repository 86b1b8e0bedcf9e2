"""AnnData's .h5ad: the values in `X` or a layer, the samples in `obs`, the features in `var`."""

from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from app.specs import limits
from app.specs.datasets import DatasetSpec, Orientation
from app.specs.notices import examples, quoted
from app.store.datafiles import VALUES_FILE, save_matrix_ids
from worker.readers.containers.binary import damage_reported
from worker.readers.kinds.values_file import finish_values, start_values
from worker.readers.kinds.variation import Variation
from worker.readers.report import Report
from worker.readers.tables.ids import check_ids
from worker.readers.tables.table import Table, check_held, check_rows
from worker.readers.text.lines import check_size

if TYPE_CHECKING:
    from h5py import Dataset, Group

_WHAT = "an AnnData (.h5ad) file"


def open_annotation(path: Path, spec: DatasetSpec, report: Report, max_bytes: int) -> Table:
    """`obs` as a sample sheet, or else `var`."""
    with _opened(path, report, max_bytes) as file, damage_reported(_WHAT, report):
        frame = file["obs" if spec.kind == "samples" else "var"]
        index, names = _frame_names(frame)
        ids = {"id" if index in ("_index", "index") and "id" not in names else index: index}
        keys = ids | {name: name for name in names}
        _check_held(frame, list(keys.values()), report)
        return Table.of_columns({name: _column(frame, key) for name, key in keys.items()}, report)


def read_values(
    path: Path, spec: DatasetSpec, folder: Path, report: Report, max_bytes: int
) -> None:
    with _opened(path, report, max_bytes) as file:
        with damage_reported(_WHAT, report):
            values = _choose_layer(file, spec.sheet, report)
            samples = _ids(file["obs"], None, report)
            features = _ids(file["var"], spec.id_column, report)
            encoding = _text(values.attrs.get("encoding-type", values.attrs.get("h5sparse_format")))
            is_sparse = not hasattr(values, "dtype")
            itemsize = (values["data"] if is_sparse else values).dtype.itemsize
        if not len(samples) or not len(features):
            raise report.error("no_rows", "there are no samples or no features. Export it again.")
        check_size(len(samples) * len(features) * itemsize, max_bytes, report)
        check_ids(samples, "sample id", lambda i: f"row {i + 1} of obs", report)
        check_ids(features, "feature id", lambda i: f"row {i + 1} of var", report)

        # Compressed columns are read as the rows of the transpose.
        by_feature = encoding.startswith("csc")
        row_ids, column_ids = (features, samples) if by_feature else (samples, features)
        samples_in: Orientation = (
            "columns" if by_feature != (spec.samples_in == "columns") else "rows"
        )
        variation = Variation(samples_in)
        blocks = _row_blocks(values, is_sparse, len(row_ids), len(column_ids), report)
        with (folder / VALUES_FILE).open("wb") as target, closing(blocks):
            start_values(target)
            for top, rows in blocks:
                _refuse_infinities(rows, row_ids[top:], column_ids, report)
                variation.add(rows)
                target.write(rows.data)
    variation.warn(row_ids, column_ids, report)
    keep = np.ones(len(column_ids), np.bool_)
    finish_values(folder / VALUES_FILE, len(row_ids), keep, by_column=samples_in == "rows")
    save_matrix_ids(folder, row_ids, column_ids, "", samples_in)


@contextmanager
def _opened(path: Path, report: Report, max_bytes: int) -> Iterator["Group"]:
    import h5py

    def inspect(name: str, link: object) -> None:
        # HDF5 can point into other files, which would be the server's.
        item = file[name] if isinstance(link, h5py.HardLink) else None
        if item is None or (isinstance(item, h5py.Dataset) and (item.external or item.is_virtual)):
            linked.append(name)
        elif isinstance(item, h5py.Dataset) and name.split("/")[0] in ("X", "layers", "obs", "var"):
            sizes.append(item.nbytes)

    linked: list[str] = []
    sizes: list[int] = []
    with damage_reported(_WHAT, report):
        file = h5py.File(path, "r", locking=False)
    with file:
        with damage_reported(_WHAT, report):
            file.visititems_links(inspect)
            is_anndata = not linked and "obs" in file and "var" in file
        if not is_anndata:
            problem = f"links to {examples(linked)}" if linked else "has no obs and var"
            raise report.error(
                "unsupported_format",
                f"this HDF5 file {problem}. Write it with AnnData's write_h5ad, or as CSV.",
            )
        check_size(sum(sizes), max_bytes, report)
        yield file


def _choose_layer(file: "Group", wanted: str | None, report: Report) -> "Group | Dataset":
    layers = dict(file.get("layers", {})) | ({"X": file["X"]} if "X" in file else {})
    name = wanted or "X"
    if name not in layers:
        remedy = f"Set sheet to one of {examples(list(layers), shown=30)}." if layers else ""
        raise report.error("unknown_sheet", f"it has no values in {quoted(name)}. {remedy}".strip())
    return layers[name]


def _row_blocks(
    values: "Group | Dataset", is_sparse: bool, height: int, width: int, report: Report
) -> Generator[tuple[int, NDArray[np.float64]]]:
    """Dense rows, a few at a time, each block with the index of its first."""
    step = max(1, limits.BATCH_CELLS // width)
    with damage_reported(_WHAT, report):
        starts = values["indptr"][: height + 2].astype(np.int64) if is_sparse else None
        shape = values.shape if starts is None else (len(starts) - 1, width)
        if shape != (height, width):
            raise ValueError("The values do not fit obs and var.")
        for top in range(0, height, step):
            if starts is None:
                yield top, np.ascontiguousarray(values[top : top + step], np.float64)
                continue
            bounds = starts[top : top + step + 1]
            stored, count = slice(bounds[0], bounds[-1]), len(bounds) - 1
            if not 0 <= bounds[0] <= bounds[-1] <= bounds[0] + 2 * count * width:
                raise ValueError("The rows hold far more values than there are columns.")
            rows = np.repeat(np.arange(count), np.diff(bounds))
            cells = np.ravel_multi_index((rows, values["indices"][stored]), (count, width))
            dense = np.bincount(cells, values["data"][stored].astype(np.float64), count * width)
            yield top, dense.astype(np.float64, copy=False).reshape(count, width)


def _refuse_infinities(
    rows: NDArray[np.float64], row_ids: pa.Array, column_ids: pa.Array, report: Report
) -> None:
    if (is_infinite := np.isinf(rows)).any():
        row, column = np.argwhere(is_infinite)[0]
        raise report.error(
            "infinite_value",
            "the value is infinite, as the log of zero is. Add an offset before taking logs.",
            f"{quoted(row_ids[row].as_py())}, {quoted(column_ids[column].as_py())}",
        )


def _frame_names(frame: "Group | Dataset") -> tuple[str, list[str]]:
    """The name of the index, and those of the columns."""
    if hasattr(frame, "dtype"):  # Before version 0.7, a frame was an array of records.
        index, *names = frame.dtype.names
        return index, names
    index = _text(frame.attrs["_index"])
    names = map(_text, np.atleast_1d(frame.attrs.get("column-order", [])))
    return index, [name for name in names if name != index]


def _ids(frame: "Group | Dataset", column: str | None, report: Report) -> pa.StringArray:
    index, names = _frame_names(frame)
    if column and column not in (index, *names):
        raise report.error(
            "unknown_column",
            f"var has no column {quoted(column)}. "
            f"Set id_column to one of {examples([index, *names], shown=10)}.",
        )
    _check_held(frame, [column or index], report)
    return _column(frame, column or index).cast(pa.string()).fill_null("")


def _check_held(frame: "Group | Dataset", names: list[str], report: Report) -> None:
    """Columns are loaded whole, and a small file can declare them to be of any size."""
    if hasattr(frame, "dtype"):
        items = [frame, *(frame.file.get(f"uns/{name}_categories") for name in names)]
    else:
        items = [frame.get(f"{folder}{name}") for name in names for folder in ("", "__categories/")]
    for _ in range(2):  # A group holds codes and categories, which may hold values and a mask.
        items = [
            part for item in items for part in (item.values() if hasattr(item, "keys") else [item])
        ]
    arrays = [item for item in items if hasattr(item, "dtype")]
    check_rows(max((array.size for array in arrays), default=0), report)
    check_held(sum(array.nbytes for array in arrays), report)


def _column(frame: "Group | Dataset", name: str) -> pa.Array:
    """Categories are beside their codes, or before version 0.8 in a group of their own."""
    if hasattr(frame, "dtype"):
        return _decoded(frame[name], frame.file.get(f"uns/{name}_categories"))
    item = frame[name]
    if hasattr(item, "dtype"):
        return _decoded(item[()], frame.get(f"__categories/{name}"))
    if "codes" in item:
        return _decoded(item["codes"][()], item["categories"])
    return _array(item)


def _decoded(values: NDArray[Any], categories: "Group | Dataset | None") -> pa.Array:
    if categories is None:
        return _array(values)
    return _array(categories).take(pa.array(values, mask=values < 0))


def _array(item: "Group | Dataset | NDArray[Any]") -> pa.Array:
    if hasattr(item, "dtype"):
        return pa.array(item[()], from_pandas=True)
    return pa.array(item["values"][()], mask=item["mask"][()].astype(np.bool_))


def _text(value: object) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)
