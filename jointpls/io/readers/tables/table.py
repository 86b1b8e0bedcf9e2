"""The table in a file: its column names, then its rows in batches."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from jointpls import limits
from jointpls.io.readers.report import Report
from jointpls.io.readers.tables.names import plain
from jointpls.io.readers.tables.numbers import matching, resemble_numbers
from jointpls.io.readers.tables.rows import BlockRows, RowBatch, TypedRows
from jointpls.io.readers.text.cells import Indices, Mask
from jointpls.io.readers.text.header import COLUMNS_SAMPLED, ROWS_SAMPLED, Row, is_filled
from jointpls.notices import examples, quoted
from jointpls.request.datasets import Orientation

_CELLS_SAMPLED = 100_000


@dataclass(frozen=True)
class Table:
    """What every kind and format reads. The first batch is at hand; the rest stream once."""

    names: pa.StringArray
    header_line: int
    separator: bytes
    first: RowBatch
    rest: Iterator[RowBatch]
    report: Report
    # What a format settles, and is otherwise guessed.
    has_header: bool = True
    id_column: int | None = None
    annotation: Sequence[int] | None = None
    samples_in: Orientation | None = None
    repeats_features: bool = False  # by design, so they are numbered and not refused
    are_intensities: bool = False
    # For `save_alleles`. To be called once the rows have been read.
    alleles: Callable[[], pa.Table] | None = None

    @classmethod
    def of_columns(
        cls, columns: Mapping[str, pa.Array], report: Report, lines: Indices | None = None
    ) -> Self:
        """Whole columns, the ids first. Without `lines`, rows count as if under a header."""
        require_two_columns(len(columns), 1, report)
        arrays = list(columns.values())
        rows = TypedRows(arrays, np.arange(len(arrays[0])) + 2 if lines is None else lines)
        return cls(pa.array(list(columns)), 1, b",", rows, iter([]), report, id_column=0)

    @classmethod
    def of_blocks(
        cls,
        names: pa.StringArray,
        height: int,
        block: Callable[[slice], NDArray[np.float64]],
        others: Mapping[int, pa.Array],
        report: Report,
    ) -> Self:
        """`block` gives some rows x all columns. The whole columns in `others` stand in for it."""
        require_two_columns(len(names), 1, report)
        step = max(1, limits.BATCH_CELLS // len(names))
        parts = (slice(top, min(top + step, height)) for top in range(0, max(height, 1), step))
        batches = (
            BlockRows(
                block(part),
                {column: cells[part] for column, cells in others.items()},
                np.arange(part.start, part.stop) + 2,
            )
            for part in parts
        )
        return cls(names, 1, b",", next(batches), batches, report)

    def batches(self) -> Iterator[RowBatch]:
        return chain([self.first], self.rest)

    def rewritten(self, new_cells: Callable[[RowBatch], pa.StringArray]) -> Self:
        batches = (RowBatch(new_cells(rows), rows.lines, rows.width) for rows in self.batches())
        return replace(self, first=next(batches), rest=batches)

    def with_ids(self, column: int, new_ids: Callable[[RowBatch], pa.Array]) -> Self:
        """With ids that are made from each batch in place of the cells of `column`."""

        def replaced(rows: RowBatch) -> pa.StringArray:
            is_id = np.arange(len(rows.cells)) % rows.width == column
            return pc.replace_with_mask(rows.cells, is_id, new_ids(rows))

        return replace(self.rewritten(replaced), id_column=column)

    def blanked(self, are_codes: Callable[[RowBatch], Mask], meaning: str) -> Self:
        """With the cells emptied that are a format's own codes for a missing value."""

        def emptied(rows: RowBatch) -> pa.StringArray:
            if not (is_code := are_codes(rows)).any():
                return rows.cells
            self.report.warn_once("missing_codes", meaning)
            return pc.if_else(is_code, "", rows.cells)

        return self.rewritten(emptied)

    def without_codes(self, pattern: str, meaning: str) -> Self:
        """`blanked` wherever a cell matches `pattern`, but for ids and annotation."""
        is_value = np.ones(len(self.names), np.bool_)
        is_value[[self.id_column or 0, *(self.annotation or ())]] = False
        return self.blanked(
            lambda rows: matching(rows.cells, pattern) & np.tile(is_value, len(rows)), meaning
        )

    def without_rows(self, unwanted: Callable[[RowBatch], Mask], code: str, finding: str) -> Self:
        """Less some rows, which a warning names unless they have no id."""

        def kept() -> Iterator[RowBatch]:
            gone = HeldColumns(1, self.report)
            for rows in self.batches():
                is_gone = unwanted(rows)
                ids = rows.column(self.id_column or 0).filter(is_gone)
                gone.add([pc.unique(ids)], rows.lines[:0])
                if not is_gone.all():
                    yield rows.filter(~is_gone) if is_gone.any() else rows
            ids = pc.unique(gone.finish()[0][0])
            self.report.warn_of(code, finding, ids.filter(is_filled(ids)))

        self.require_rows()
        batches = kept()
        if (first := next(batches, None)) is None:
            raise self.report.error("no_rows", f"{finding}, and no other row remains.")
        return replace(self, first=first, rest=batches)

    def selected(self, columns: Sequence[int]) -> Self:
        """Only these columns, of which the first holds the ids."""
        places = np.array(columns)
        batches = (rows.select(places) for rows in self.batches())
        names, first = self.names.take(places), next(batches)
        return replace(self, names=names, first=first, rest=batches, id_column=0, annotation=None)

    def with_values(self, columns: Collection[int]) -> Self:
        """Every other column is annotation."""
        others = np.setdiff1d(np.arange(len(self.names)), list(columns))
        return replace(self, annotation=others.tolist())

    def name(self, column: int) -> str:
        return self.names[column].as_py()

    def leading_names(self) -> list[str]:
        return self.names[:COLUMNS_SAMPLED].to_pylist()

    def plain_names(self) -> list[str]:
        return list(map(plain, self.leading_names()))

    def sample(self, column: int) -> list[str]:
        """The top of a column."""
        return self.first.texts(column, slice(ROWS_SAMPLED)).to_pylist()

    def are_numeric(self) -> Mask:
        """The columns that have a number near the top."""
        width = len(self.names)
        cells = self.first.cells[: max(1, _CELLS_SAMPLED // width) * width]
        return np.logical_or.reduce(resemble_numbers(cells).reshape(-1, width))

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
