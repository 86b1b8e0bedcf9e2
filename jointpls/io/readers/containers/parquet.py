"""Parquet tables, as pandas, Polars and R's arrow write them."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from jointpls import limits
from jointpls.io.readers.containers.binary import damage_reported
from jointpls.io.readers.containers.columns import ColumnFile
from jointpls.io.readers.kinds.values_file import check_cells
from jointpls.io.readers.report import Report
from jointpls.io.readers.tables.rows import RowBatch, TypedRows
from jointpls.io.readers.tables.table import Table, check_held, check_rows, require_two_columns
from jointpls.io.readers.text.header import COLUMNS_SAMPLED
from jointpls.io.readers.text.lines import check_size
from jointpls.request.datasets import DatasetSpec

if TYPE_CHECKING:
    from pyarrow.parquet import ParquetFile

_WHAT = "a Parquet table"
_UNNAMED_INDEX = re.compile(r"^__index_level_\d+__$")
# Each column costs the library about 30 KB while it is being read, however few rows are asked for.
_COLUMNS_AT_ONCE = 2_000

# Given some columns, raises once those seen so far are too large.
_SizeCheck = Callable[[list[pa.Array]], None]


@contextmanager
def open_table(
    path: Path, spec: DatasetSpec, scratch: Path, report: Report, max_bytes: int
) -> Iterator[Table]:
    """A pandas index comes first. Of a matrix's, only the first level is not annotation."""
    with damage_reported(_WHAT, report):
        file = _opened(path, report, max_bytes)
        height, schema = file.metadata.num_rows, file.schema_arrow
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        all_names, types = schema.names, schema.types
        check_rows(height, report)
        counted = _counted_index(index, height)
    is_flat = np.array([not pa.types.is_nested(each) for each in types], np.bool_)
    nested = pa.array(all_names, pa.string()).filter(~is_flat)
    report.warn_of("annotation_columns", "columns of lists or records were left out", nested)
    # pandas puts its index, which holds the ids, after the other columns.
    order = sorted(np.flatnonzero(is_flat).tolist(), key=lambda i: all_names[i] not in index)
    if spec.kind == "matrix":
        order = _without_inner_levels(order, all_names, index, spec.id_column, report)
    names = pa.array(
        [*counted, *(_UNNAMED_INDEX.sub("", all_names[i]) for i in order)], pa.string()
    )
    require_two_columns(len(names), 1, report)
    if not height:
        raise report.error("no_rows", "the table has no rows. Export it again with them.")
    size = 0

    def check(columns: list[pa.Array]) -> None:
        nonlocal size
        check_size(size := size + sum(map(_decoded_size, columns)), max_bytes, report)

    with file:
        if len(order) <= _COLUMNS_AT_ONCE or not is_flat.all():
            batches = _batches(file, order, list(counted.values()), check, report)
            with damage_reported(_WHAT, report):
                first = next(batches)
            yield Table(names, 1, b",", first, batches, report)
            return
        check_cells(height * len(order), max_bytes, report)
        with TemporaryFile(dir=scratch) as numbers:
            others = dict(enumerate(counted.values()))
            for place, column in enumerate(_columns(file, order, check, report), len(counted)):
                # The first may be ids, which can have more digits than a float.
                if _holds_numbers(column.type) and place >= COLUMNS_SAMPLED:
                    numbers.write(_as_floats(column).data)
                else:
                    others[place] = column
            check_held(sum(map(_decoded_size, others.values())), report)
            places = np.setdiff1d(np.arange(len(names)), list(others))
            columns = ColumnFile(numbers, 0, height, places)
            with columns.as_table(names, others, scratch, report) as table:
                yield table


def _opened(path: Path, report: Report, max_bytes: int) -> "ParquetFile":
    import pyarrow.parquet as pq

    # The library's own limits end at about 400,000 columns.
    metadata = pq.ParquetFile(
        path, thrift_string_size_limit=2**31 - 1, thrift_container_size_limit=2 * limits.MAX_COLUMNS
    ).metadata
    if metadata.num_columns > limits.MAX_COLUMNS:
        raise report.error(
            "too_large",
            f"there are more than {limits.MAX_COLUMNS:,} columns. Put the longer side in the rows.",
        )
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    check_size(sum(group.total_byte_size for group in groups), max_bytes, report)
    # Repeated text stays encoded until it is known to fit.
    return pq.ParquetFile(path, metadata=metadata, read_dictionary=range(metadata.num_columns))


def _counted_index(index: list[Any], height: int) -> dict[str, pa.Array]:
    """Evenly spaced whole numbers are kept in the metadata alone. By default they are 0, 1, 2..."""
    for level in index:
        if isinstance(level, dict):
            numbers = range(level["start"], level["stop"], level["step"])
            if len(numbers) == height and (level["name"] or numbers != range(height)):
                return {str(level["name"] or ""): pa.array(numbers, pa.int64())}
    return {}


def _without_inner_levels(
    order: list[int], names: list[str], index: list[Any], id_column: str | None, report: Report
) -> list[int]:
    levels = [i for i in order[: len(index)] if names[i] in index]
    ids = next((i for i in levels if names[i] == id_column), levels[0] if levels else None)
    inner = [i for i in levels if i != ids]
    finding = "further levels of the index were left out"
    report.warn_of("annotation_columns", finding, pa.array([names[i] for i in inner], pa.string()))
    return [i for i in order if i not in inner]


def _batches(
    file: "ParquetFile", order: list[int], index: list[pa.Array], check: _SizeCheck, report: Report
) -> Iterator[RowBatch]:
    top = 0
    with damage_reported(_WHAT, report):
        for batch in file.iter_batches(max(1, limits.BATCH_CELLS // len(order))):
            batch.validate(full=True)  # The library takes text for UTF-8 unseen.
            check(batch.columns)
            columns = [each[top : top + len(batch)] for each in index]
            columns += [batch.column(i) for i in order]
            yield TypedRows(columns, top + 2 + np.arange(len(batch)))
            top += len(batch)


def _columns(
    file: "ParquetFile", order: list[int], check: _SizeCheck, report: Report
) -> Iterator[pa.Array]:
    step = min(_COLUMNS_AT_ONCE, max(1, limits.BATCH_CELLS // file.metadata.num_rows))
    with damage_reported(_WHAT, report):
        for start in range(0, len(order), step):
            part = file.reader.read_all(order[start : start + step], use_threads=False)
            (batch,) = part.combine_chunks().to_batches()
            batch.validate(full=True)
            if len(batch) != file.metadata.num_rows:
                raise ValueError("The columns differ in length.")
            check(columns := batch.columns)
            yield from (
                each if _holds_numbers(each.type) else each.cast(pa.string()) for each in columns
            )


def _holds_numbers(kind: pa.DataType) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind))


def _as_floats(column: pa.Array) -> NDArray[np.float64]:
    if pa.types.is_floating(column.type) and column.type != pa.float64():
        column = column.cast(pa.string()).cast(pa.float64())  # Its 0.1 means 0.1.
    return column.to_numpy(zero_copy_only=False).astype(np.float64, copy=False)


def _decoded_size(column: pa.Array) -> int:
    if not pa.types.is_dictionary(column.type):
        return column.nbytes
    lengths = pc.binary_length(column.dictionary.cast(pa.string())).take(column.indices)
    return column.nbytes + pc.sum(lengths, min_count=0).as_py()
