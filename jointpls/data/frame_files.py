"""Data in memory, as files that the readers know.

So they are checked as files are, and give the same answer here and on a service.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from jointpls.io.readers.containers.anndata import write_matrix
from jointpls.io.readers.report import Report
from jointpls.io.readers.tables.annotation import annotation_columns, are_summaries
from jointpls.io.readers.tables.table import Table
from jointpls.io.readers.text.header import COLUMNS_SAMPLED, ROWS_SAMPLED
from jointpls.notices import InputError

# Parquet spends more on each column than on its numbers, so a wider matrix is written as .h5ad.
MOST_PARQUET_COLUMNS = 1000


@dataclass(frozen=True)
class TableFile:
    """Named columns, as Parquet."""

    names: Sequence[str]
    columns: Sequence[Any]
    options: Mapping[str, Any] = field(default_factory=dict)

    def write(self, path: Path) -> None:
        import pyarrow.parquet as pq

        table = pa.table(list(map(_column, self.columns)), names=list(self.names))
        pq.write_table(table, path, compression="none", use_dictionary=False, store_schema=False)


@dataclass(frozen=True)
class MatrixFile:
    """Numbers alone, as .h5ad. Unless `options` say where the samples are, that is left open."""

    values: Any  # (rows, columns): an array, a sparse matrix, or either on disk
    rows: list[str]
    columns: list[str]
    heading: str  # of the rows' ids
    options: Mapping[str, Any] = field(default_factory=dict)

    def write(self, path: Path) -> None:
        layer = self.options.get("sheet")
        write_matrix(path, self.values, self.rows, self.columns, self.heading, layer)


@dataclass(frozen=True)
class GeneSetsFile:
    """As GMT, in which a set's name is never taken for a list of names."""

    members: Mapping[str, list[str]]
    options: Mapping[str, Any] = field(default_factory=dict)

    def write(self, path: Path) -> None:
        rows = [["name", "description", "genes"]]
        rows += [[name, "na", *genes] for name, genes in self.members.items()]
        lines = ("\t".join(" ".join(cell.split()) for cell in row) for row in rows)
        path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def matrix_file(
    heading: str, ids: list[str], frame: pd.DataFrame, options: dict[str, Any]
) -> TableFile | MatrixFile:
    """The `frame`'s values after its rows' `ids`."""
    names, kinds = texts(frame.columns), set(frame.dtypes)
    is_plain = all(map(_is_real, kinds)) and options.keys() <= {"samples_in", "id_column"}
    is_wide = len(names) > MOST_PARQUET_COLUMNS
    # A column on its own is meant, even if it is named like annotation.
    if is_plain and (
        len(names) == 1 or (is_wide and not _has_annotation(heading, ids, names, frame))
    ):
        is_uniform = len(kinds) == 1 and isinstance(kinds.pop(), np.dtype)
        values = frame.to_numpy() if is_uniform else frame.to_numpy(np.float64, na_value=np.nan)
        return MatrixFile(values, ids, names, heading, {"samples_in": options.get("samples_in")})
    columns = (_measurements(cells) for _, cells in frame.items())
    return TableFile([heading, *names], [pa.array(ids, pa.string()), *columns], options)


def texts(cells: Any) -> list[str]:
    """As pandas would write them, except that a missing cell does not turn 7 into 7.0."""
    if pd.api.types.is_datetime64_any_dtype(cells):
        cells = cells.astype(str).where(cells.notna())
    return list(map(_text, cells.tolist()))


def identifying(index: pd.Index) -> pd.Index:
    """Of several levels, the first that tells all entries apart; or else all of them together.

    Row numbers come last: `set_index(..., append=True)` leaves them in front of the ids.
    """
    levels = sorted(map(index.get_level_values, range(index.nlevels)), key=is_numbered)
    return next((level for level in levels if level.is_unique), index.to_flat_index())


def is_numbered(index: pd.Index) -> bool:
    return index.name is None and pd.api.types.is_integer_dtype(index)


def refusal(place: str, fault: str) -> InputError:
    return InputError("invalid_request", f"{place} {fault}")


def _text(cell: Any) -> str:
    if isinstance(cell, str):
        return cell
    if isinstance(cell, tuple):  # A label of several levels.
        return "_".join(filter(None, map(_text, cell)))
    if isinstance(cell, list | set | frozenset | np.ndarray):  # As a map lists several groups.
        return ";".join(sorted(map(_text, cell)))
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    if pd.isna(cell) is True:
        return ""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def _is_real(kind: Any) -> bool:
    return bool(pd.api.types.is_numeric_dtype(kind) and not pd.api.types.is_complex_dtype(kind))


def _measurements(cells: pd.Series) -> pd.Series:
    is_boolean = pd.api.types.is_bool_dtype(cells) or (
        cells.dtype == object and pd.api.types.infer_dtype(cells) == "boolean"
    )
    return cells.astype("boolean").astype("Int8") if is_boolean else cells


def _column(cells: Any) -> pa.Array:
    if isinstance(cells, pa.Array):
        return cells
    if isinstance(cells.dtype, pd.SparseDtype):
        cells = cells.sparse.to_dense()
    if _is_real(cells.dtype) and not pd.api.types.is_bool_dtype(cells):
        return pa.array(cells.astype(np.float32) if cells.dtype == np.float16 else cells)
    return pa.array(texts(cells), pa.string())


def _has_annotation(heading: str, ids: list[str], names: list[str], frame: pd.DataFrame) -> bool:
    """Totals, or numbers such as `batch`. Only the reader of tables leaves those out."""
    places = [*range(COLUMNS_SAMPLED), *range(-COLUMNS_SAMPLED, 0)]
    top = frame.iloc[:ROWS_SAMPLED]
    edges = {names[place]: _column(top.iloc[:, place]) for place in places}
    table = Table.of_columns({heading: pa.array(ids[: len(top)], pa.string()), **edges}, Report(""))
    has_totals = are_summaries(pa.array([*ids, *names], pa.string())).any()
    return bool(has_totals or annotation_columns(table, 0))
