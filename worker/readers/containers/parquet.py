"""Parquet tables, as pandas, Polars and R's arrow write them."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.specs import limits
from worker.readers.containers.binary import damage_reported
from worker.readers.report import Report
from worker.readers.tables.rows import Rows, TypedRows
from worker.readers.tables.table import Table, check_rows, require_two_columns
from worker.readers.text.lines import check_size

_WHAT = "a Parquet table"
_UNNAMED_INDEX = re.compile(r"^__index_level_\d+__$")


def open_table(path: Path, report: Report, max_bytes: int) -> Table:
    import pyarrow.parquet as pq

    with damage_reported(_WHAT, report):
        metadata = pq.read_metadata(path)
        # Repeated text stays encoded until it is known to fit.
        file = pq.ParquetFile(path, metadata=metadata, read_dictionary=range(metadata.num_columns))
        schema = file.schema_arrow
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        check_size(sum(group.total_byte_size for group in groups), max_bytes, report)
        # pandas puts its index, which holds the ids, after the other columns.
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        all_names = schema.names
        is_flat = np.array([not pa.types.is_nested(field.type) for field in schema], np.bool_)
    order = sorted(np.flatnonzero(is_flat).tolist(), key=lambda i: all_names[i] not in index)
    nested = pa.array(all_names, pa.string()).filter(~is_flat)
    report.warn_of("annotation_columns", "columns of lists or records were left out", nested)
    require_two_columns(len(order), 1, report)
    check_rows(metadata.num_rows, report)

    def batches() -> Iterator[Rows]:
        line, size = 2, 0
        with damage_reported(_WHAT, report), file:
            for batch in file.iter_batches(max(1, limits.BATCH_CELLS // len(order))):
                batch.validate(full=True)  # The library takes text for UTF-8 unseen.
                size += sum(map(_decoded_size, batch.columns))
                check_size(size, max_bytes, report)
                lines = line + np.arange(len(batch))
                yield TypedRows([batch.column(i) for i in order], lines)
                line += len(batch)

    rest = batches()
    if (first := next(rest, None)) is None:
        raise report.error("no_rows", "the table has no rows. Export it again with them.")
    names = pa.array([_UNNAMED_INDEX.sub("", all_names[i]) for i in order])
    return Table(names, 1, b",", first, rest, report)


def _decoded_size(column: pa.Array) -> int:
    if not pa.types.is_dictionary(column.type):
        return column.nbytes
    lengths = pc.binary_length(column.dictionary.cast(pa.string())).take(column.indices)
    return column.nbytes + pc.sum(lengths, min_count=0).as_py()
