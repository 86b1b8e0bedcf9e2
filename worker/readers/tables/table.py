"""The table in a file: its column names, then its rows in batches."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.specs import limits
from app.specs.datasets import Orientation
from app.specs.notices import examples, quoted
from worker.readers.report import Report
from worker.readers.tables.names import plain
from worker.readers.tables.rows import Rows, TypedRows
from worker.readers.text.cells import Indices
from worker.readers.text.header import COLUMNS_SAMPLED, ROWS_SAMPLED, Row


@dataclass(frozen=True)
class Table:
    """What every kind and format reads. The first batch is at hand; the rest stream once."""

    names: pa.StringArray
    header_line: int
    separator: bytes
    first: Rows
    rest: Iterator[Rows]
    report: Report
    # What a format settles, and is otherwise guessed.
    has_header: bool = True
    id_column: int | None = None
    annotation: Sequence[int] | None = None
    samples_in: Orientation | None = None

    @classmethod
    def of_columns(
        cls, columns: Mapping[str, pa.Array], report: Report, lines: Indices | None = None
    ) -> Self:
        """Whole columns, the ids first. Without `lines`, rows count as if under a header."""
        require_two_columns(len(columns), 1, report)
        arrays = list(columns.values())
        rows = TypedRows(arrays, np.arange(len(arrays[0])) + 2 if lines is None else lines)
        return cls(pa.array(list(columns)), 1, b",", rows, iter([]), report, id_column=0)

    def batches(self) -> Iterator[Rows]:
        return chain([self.first], self.rest)

    def rewritten(self, new_cells: Callable[[Rows], pa.StringArray]) -> Self:
        batches = (Rows(new_cells(rows), rows.lines, rows.width) for rows in self.batches())
        return replace(self, first=next(batches), rest=batches)

    def narrowed(self, width: int) -> Self:
        """The first `width` columns."""
        batches = (
            TypedRows([rows.column(column) for column in range(width)], rows.lines)
            for rows in self.batches()
        )
        return replace(self, names=self.names[:width], first=next(batches), rest=batches)

    def name(self, column: int) -> str:
        return self.names[column].as_py()

    def leading_names(self) -> list[str]:
        return self.names[:COLUMNS_SAMPLED].to_pylist()

    def plain_names(self) -> list[str]:
        return list(map(plain, self.leading_names()))

    def sample(self, column: int) -> list[str]:
        """The top of a column."""
        return self.first.texts(column, slice(ROWS_SAMPLED)).to_pylist()

    def top_rows(self, id_column: int) -> list[Row]:
        """The header and the first rows, cut short and with the ids in front."""
        others = [column for column in range(len(self.leading_names())) if column != id_column]
        columns = [[self.name(column), *self.sample(column)] for column in (id_column, *others)]
        return [list(row) for row in zip(*columns, strict=True)]

    def find_column(self, name: str, option: str) -> int:
        """The column that the user named in `option`; its case and punctuation may differ."""
        if (exact := pc.index(self.names, name).as_py()) >= 0:
            return exact
        similar = [i for i, other in enumerate(self.plain_names()) if other == plain(name)]
        if len(similar) == 1:
            return similar[0]
        raise self.report.error(
            "unknown_column",
            f"there is no column {quoted(name)}. Set {option} to one of "
            f"{examples(self.leading_names(), len(self.names), shown=10)}.",
            f"line {self.header_line}",
        )

    def hold(self, columns: list[int]) -> tuple[list[pa.StringArray], Indices]:
        """Whole columns, and the line of each row."""
        held = HeldColumns(len(columns), self.report)
        for rows in self.batches():
            held.add([rows.column(column) for column in columns], rows.lines)
        return held.finish()

    def require_rows(self) -> None:
        if not len(self.first):
            raise self.report.error(
                "no_rows", "there is a header but no data. Export the table again with its rows."
            )


class HeldColumns:
    """Text gathered batch by batch, up to a limit."""

    def __init__(self, count: int, report: Report) -> None:
        self._chunks: list[list[pa.StringArray]] = [[] for _ in range(count)]
        self._lines: list[Indices] = []
        self._size = 0
        self._report = report

    def add(self, columns: list[pa.StringArray], lines: Indices) -> None:
        self._lines.append(lines)
        for chunks, column in zip(self._chunks, columns, strict=True):
            chunks.append(column)
            self._size += column.nbytes
        check_held(self._size, self._report)

    def finish(self) -> tuple[list[pa.StringArray], Indices]:
        return [pa.concat_arrays(chunks) for chunks in self._chunks], np.concatenate(self._lines)


def check_held(size: int, report: Report) -> None:
    if size > limits.MAX_HELD_BYTES:
        raise report.error(
            "too_large",
            f"ids and labels take more than {limits.MAX_HELD_BYTES:,} bytes. "
            "Remove rows or columns that you do not need.",
        )


def check_rows(count: int, report: Report) -> None:
    if count > limits.MAX_LINES:
        raise report.error(
            "too_large", f"there are more than {limits.MAX_LINES:,} rows. Remove some."
        )


def require_two_columns(count: int, header_line: int, report: Report) -> None:
    if count < 2:
        raise report.error(
            "one_column",
            "only one column was found. Give ids and at least one more column; in text, "
            "separate them by commas, semicolons or tabs.",
            f"line {header_line}",
        )
