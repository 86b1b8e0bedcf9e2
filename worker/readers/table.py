"""The table in a delimited file: its column names, then its rows in batches."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.specs.notices import InputError, examples, quoted
from app.store.csv_export import remove_guard
from worker.readers import limits
from worker.readers.cells import Indices, Records, split_records
from worker.readers.header import COLUMNS_SAMPLED, ROWS_SAMPLED, Row, find_header, is_filled
from worker.readers.names import names_ids, plain
from worker.readers.numbers import matching
from worker.readers.report import Report
from worker.readers.separator import COMMENT, find_separator, is_comment

_HEAD_BLOCKS = 5


@dataclass(frozen=True)
class Rows:
    """A batch of rows of one width, their cells end to end."""

    cells: pa.StringArray
    lines: Indices
    width: int

    def __len__(self) -> int:
        return len(self.lines)

    def cell(self, row: int, column: int) -> str:
        return self.cells[row * self.width + column].as_py()

    def column(self, column: int) -> pa.StringArray:
        return remove_guard(self.cells.take(np.arange(column, len(self.cells), self.width)))


@dataclass(frozen=True)
class Table:
    """What every kind and format reads. The first batch is at hand; the rest stream once."""

    names: pa.StringArray
    header_line: int
    preamble: list[str]
    separator: bytes
    first: Rows
    rest: Iterator[Rows]
    report: Report

    def batches(self) -> Iterator[Rows]:
        return chain([self.first], self.rest)

    def name(self, column: int) -> str:
        return self.names[column].as_py()

    def leading_names(self) -> list[str]:
        return self.names[:COLUMNS_SAMPLED].to_pylist()

    def sample(self, column: int) -> list[str]:
        """The top of a column."""
        return [self.first.cell(row, column) for row in range(min(len(self.first), ROWS_SAMPLED))]

    def top_rows(self, id_column: int) -> list[Row]:
        """The header and the first rows, cut short and with the ids in front."""
        others = [column for column in range(len(self.leading_names())) if column != id_column]
        columns = [[self.name(column), *self.sample(column)] for column in (id_column, *others)]
        return [list(row) for row in zip(*columns, strict=True)]

    def find_column(self, name: str, option: str) -> int:
        """The column that the user named in `option`; its case and punctuation may differ."""
        if (exact := pc.index(self.names, name).as_py()) >= 0:
            return exact
        similar = [i for i, other in enumerate(self.leading_names()) if plain(other) == plain(name)]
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
        if self._size > limits.MAX_HELD_BYTES:
            raise self._report.error(
                "too_large",
                f"ids and labels take more than {limits.MAX_HELD_BYTES >> 20} MiB. "
                "Remove rows or columns that you do not need.",
            )

    def finish(self) -> tuple[list[pa.StringArray], Indices]:
        return [pa.concat_arrays(chunks) for chunks in self._chunks], np.concatenate(self._lines)


def open_table(blocks: Iterator[bytes], report: Report) -> Table:
    """Find the separator and the header from the first blocks of lines."""
    head_blocks, lines = [], 0
    for block in blocks:
        head_blocks.append(block)
        lines += block.count(b"\n")
        if lines > ROWS_SAMPLED or len(head_blocks) == _HEAD_BLOCKS:
            break
    separator, head_blocks = find_separator(head_blocks)
    records = split_records(chain(head_blocks, blocks), separator, report)
    parts = [part for _, part in zip(head_blocks, records, strict=False)]
    if sum(map(len, parts)) < 2:  # Blank lines or an open quote: see what follows.
        parts += [part for part in [next(filter(len, records), None)] if part]
    if not any(parts):
        raise report.error("empty_file", "the file is empty. Export the table again.")
    return table_from_records(Records.join(parts), records, separator, report)


def table_from_records(
    head: Records, rest: Iterator[Records], separator: bytes, report: Report
) -> Table:
    header = find_header(head)
    header_line, body = int(head.lines[header]), head[header + 1 :]
    names = _complete_names(head.row(header), body[:ROWS_SAMPLED])
    layout = _Layout(_columns_in_use(names, body), len(names), header_line, report)
    if len(layout.used) < 2:
        raise report.error(
            "one_column",
            "only one column was found. Give ids and at least one more column, separated by "
            "commas, semicolons or tabs.",
            f"line {header_line}",
        )
    preamble = [" ".join(head.row(i)[:COLUMNS_SAMPLED].to_pylist()).strip() for i in range(header)]
    if titles := [text for text in preamble if not is_comment(text)]:
        report.warn(
            "title_skipped",
            f"the table starts here; the text above it was skipped: {examples(titles)}.",
            f"line {header_line}",
        )
    names = remove_guard(names.take(layout.used))
    batches = filter(len, map(layout.rows, rest))
    first = layout.rows(body)
    return Table(
        names, header_line, preamble, separator, first or next(batches, first), batches, report
    )


def _complete_names(names: pa.StringArray, body: Records) -> pa.StringArray:
    """R's write.table gives the column of row names no header cell."""
    if not len(body) or np.mean(body.widths == len(names) + 1) <= 0.5:
        return names
    # If the ids do have a name, what stands before them can only number or repeat them.
    top = body.row(0)[:2].to_pylist()
    if names_ids(names[0].as_py()) and not (top[0].isdecimal() or top[0] == top[-1]):
        return names
    named = int(np.flatnonzero(is_filled(names))[-1]) + 1
    overflows = (body.text_lengths() > body.text_lengths(named)).any()
    return pa.concat_arrays([pa.array([""]), names]) if overflows else names


def _columns_in_use(names: pa.StringArray, body: Records) -> Indices:
    """Those with a name or a value. Spreadsheets export empty ones as well."""
    used = is_filled(names)
    unnamed = np.flatnonzero(~used)
    if unnamed.size:
        starts = body.starts[body.widths >= len(names)]
        used[unnamed] = is_filled(body.cells)[starts[:, None] + unnamed].any(axis=0)
        used[0] |= is_filled(body.cells)[body.starts].any()
    return np.flatnonzero(used)


@dataclass(frozen=True)
class _Layout:
    used: Indices
    header_width: int
    header_line: int
    report: Report

    def rows(self, records: Records) -> Rows:
        """The cells in use. A row that lacks one, or has text elsewhere, is refused."""
        records = self._without_comments(records)
        width = len(self.used)
        if (records.widths == width).all() and self.used[-1] < width:
            start = records.starts[0] if len(records) else 0
            if (np.diff(records.starts) == width).all():
                return Rows(records.cells.slice(start, len(records) * width), records.lines, width)
        if (is_short := records.widths <= self.used[-1]).any():
            raise self._misfit(records, int(is_short.argmax()))
        cells = records.cells.take((records.starts[:, None] + self.used).ravel())
        lengths = pc.binary_length(cells).to_numpy().reshape(-1, width).sum(axis=1)
        if (is_long := lengths < records.text_lengths()).any():
            raise self._misfit(records, int(is_long.argmax()))
        return Rows(cells, records.lines, width)

    def _without_comments(self, records: Records) -> Records:
        """A comment starts with its mark and, unlike an id that does, makes no proper row."""
        is_alone = records.text_lengths() == records.text_lengths(1)
        odd = np.flatnonzero(is_alone | (records.widths <= self.used[-1]))
        if not odd.size:
            return records
        keep = np.ones(len(records), np.bool_)
        keep[odd] = ~matching(records.cells.take(records.starts[odd]), COMMENT)
        return records[keep]

    def _misfit(self, records: Records, row: int) -> InputError:
        width = records.widths[row]
        counts = f"than the header on line {self.header_line} ({width:,} for {self.used[-1] + 1:,})"
        if width <= self.used[-1]:
            code = "short_row"
            message = (
                f"the row has fewer cells {counts}. Complete or remove it, "
                "and check that the file was not cut short."
            )
        elif width > self.header_width:
            code = "long_row"
            message = (
                f"the row has more cells {counts}. Name every column, and put quotes "
                "around a cell that contains the separator, such as a decimal comma."
            )
        else:
            code = "long_row"
            message = "a value stands in a column without a name. Name or remove that column."
        place = f"line {records.lines[row]}, row {quoted(records.row(row)[0].as_py())}"
        return self.report.error(code, message, place)
