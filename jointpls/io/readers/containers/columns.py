"""Numbers that come column by column, read as a table's rows in bounded memory."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from jointpls.io.readers.kinds.values_file import copy_tiles
from jointpls.io.readers.report import Report
from jointpls.io.readers.tables.table import Table
from jointpls.io.readers.text.cells import Indices


@dataclass(frozen=True)
class ColumnFile:
    """From byte `start` on, `file` holds columns of `height` float64, one after another."""

    file: IO[bytes]
    start: int
    height: int
    places: Indices  # of these columns in the table

    @contextmanager
    def as_table(
        self, names: pa.StringArray, others: Mapping[int, pa.Array], scratch: Path, report: Report
    ) -> Iterator[Table]:
        """`others` are the remaining columns, by their places."""
        if not self.height:
            raise report.error("no_rows", "the table has no rows. Export it again with them.")
        count = len(self.places)
        with TemporaryFile(dir=scratch) as by_row:
            self.file.flush()
            if count:
                keep = np.ones(self.height, np.bool_)
                copy_tiles(
                    self.file.fileno(), by_row, count, keep, by_column=True, start=self.start
                )
            self.file.truncate(0)

            def block(rows: slice) -> NDArray[np.float64]:
                values = np.full((rows.stop - rows.start, len(names)), np.nan)
                by_row.seek(self.start + rows.start * count * values.itemsize)
                numbers = by_row.read(len(values) * count * values.itemsize)
                values[:, self.places] = np.frombuffer(numbers).reshape(len(values), count)
                return values

            yield Table.of_blocks(names, self.height, block, others, report)
