"""AnnData's .h5ad: the values in `X` or a layer, the samples in `obs`, the features in `var`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from jointpls import limits
from jointpls.io.readers.containers.binary import damage_reported
from jointpls.io.readers.containers.hdf5 import WHAT, check_loadable, store_rows, unsupported
from jointpls.io.readers.report import Report
from jointpls.io.readers.tables.ids import check_ids
from jointpls.io.readers.tables.table import Table
from jointpls.notices import examples, quoted
from jointpls.request.datasets import DatasetSpec, Orientation

if TYPE_CHECKING:
    from h5py import Dataset, Group

# Marks a data frame, which may be either way round.
OPEN_CORNER = "jointpls_row_heading"


def open_annotation(file: "Group", spec: DatasetSpec, report: Report) -> Table:
    """`obs` as a sample sheet, or else `var`."""
    with damage_reported(WHAT, report):
        _require_frames(file, report)
        frame = file["obs" if spec.kind == "samples" else "var"]
        index, names = _frame_names(frame)
        ids = {"id" if index in ("_index", "index") and "id" not in names else index: index}
        keys = ids | {name: name for name in names}
        _check_held(frame, list(keys.values()), report)
        return Table.of_columns({name: _column(frame, key) for name, key in keys.items()}, report)


def read_values(
    file: "Group", spec: DatasetSpec, folder: Path, report: Report, max_bytes: int
) -> None:
    """Store `X`, or the layer that `spec.sheet` names, in `folder`."""
    with damage_reported(WHAT, report):
        _require_frames(file, report)
        values = _choose_layer(file, spec.sheet, report)
        samples = _ids(file["obs"], None, report)
        features = _ids(file["var"], spec.id_column, report)
        encoding = _text(values.attrs.get("encoding-type", values.attrs.get("h5sparse_format")))
    check_ids(samples, "sample id", lambda i: f"row {i + 1} of obs", report)
    check_ids(features, "feature id", lambda i: f"row {i + 1} of var", report)
    # Compressed columns are read as the rows of the transpose.
    by_feature = encoding.startswith("csc")
    ids = (features, samples) if by_feature else (samples, features)
    samples_in: Orientation | None = (
        "columns" if by_feature != (spec.samples_in == "columns") else "rows"
    )
    corner = file.attrs.get(OPEN_CORNER)
    if corner is not None and not spec.samples_in:
        samples_in = None
    store_rows(values, *ids, samples_in, folder, report, max_bytes, _text(corner or ""))


def write_matrix(
    path: Path, values: Any, rows: list[str], columns: list[str], corner: str, layer: str | None
) -> None:
    """The least that `read_values` needs. `values` (rows, columns) are sliced a few rows at a time.

    `corner` is the heading of the row ids. It is left open whether the rows are the samples.
    """
    import h5py

    key = "X" if layer in (None, "X") else f"layers/{layer}"
    with h5py.File(path, "w") as file:
        file.attrs[OPEN_CORNER] = corner
        for name, ids in (("obs", rows), ("var", columns)):
            file.create_dataset(f"{name}/_index", data=ids, dtype=h5py.string_dtype())
            file[name].attrs["_index"] = "_index"
        if not hasattr(values, "tocsr"):
            stored = file.create_dataset(key, values.shape, values.dtype)
            step = max(1, limits.BATCH_CELLS // max(len(columns), 1))
            for top in range(0, len(rows), step):
                part = values[top : top + step]
                stored[top : top + step] = part.toarray() if hasattr(part, "toarray") else part
            return
        compressed = values.tocsr()
        for part in ("data", "indices", "indptr"):
            file[f"{key}/{part}"] = getattr(compressed, part)


def _require_frames(file: "Group", report: Report) -> None:
    if "obs" not in file or "var" not in file:
        raise unsupported("has no obs and var", report)


def _choose_layer(file: "Group", wanted: str | None, report: Report) -> "Group | Dataset":
    layers = dict(file.get("layers", {})) | ({"X": file["X"]} if "X" in file else {})
    name = wanted or "X"
    if name not in layers:
        remedy = f"Set sheet to one of {examples(list(layers), shown=30)}." if layers else ""
        raise report.error("unknown_sheet", f"it has no values in {quoted(name)}. {remedy}".strip())
    return layers[name]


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
    if hasattr(frame, "dtype"):
        items = [frame, *(frame.file.get(f"uns/{name}_categories") for name in names)]
    else:
        items = [frame.get(f"{folder}{name}") for name in names for folder in ("", "__categories/")]
    for _ in range(2):  # A group holds codes and categories, which may hold values and a mask.
        items = [
            part for item in items for part in (item.values() if hasattr(item, "keys") else [item])
        ]
    check_loadable([item for item in items if hasattr(item, "dtype")], report)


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
