"""A text's rows of cells, before it is known where its table is, and the table cut from them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Self

import numpy as np
import pyarrow as pa

from jointpls import limits
from jointpls.io.csv_export import remove_guard
from jointpls.io.readers.report import Report
from jointpls.io.readers.tables.numbers import matching
from jointpls.io.readers.tables.table import Table
from jointpls.io.readers.text.cells import Records, split_records
from jointpls.io.readers.text.header import COLUMNS_SAMPLED, ROWS_SAMPLED, Row, find_header
from jointpls.io.readers.text.layout import HeaderColumns, complete_names
from jointpls.io.readers.text.separator import find_separator, is_comment, without_comments
from jointpls.notices import examples

_HEAD_BLOCKS = 5
_MAX_COMMENT_BLOCKS = 50
_MAX_PREAMBLE_BYTES = 200 << 20


@dataclass(frozen=True)
class Scan:
    """The first rows are at hand, and never none; the rest stream once."""

    head: Records
    rest: Iterator[Records]
    separator: bytes
    report: Report

    @cached_property
    def top(self) -> list[Row]:
        """The first rows, cut short, without the empty cells at their ends."""
        count = min(len(self.head), ROWS_SAMPLED)
        rows = [self.head.row(i)[:COLUMNS_SAMPLED].to_pylist() for i in range(count)]
        for row in rows:
            while len(row) > 1 and not row[-1]:
                row.pop()
        return rows

    def batches(self) -> Iterator[Records]:
        return chain([self.head], self.rest)

    def find(self, marker: str) -> int | None:
        """The first row of the head whose first cell matches."""
        found = matching(self.head.first_cells(), marker)
        return int(found.argmax()) if found.any() else None

    def reaching(self, marker: str) -> Self:
        """With a head that goes on past the first row whose first cell matches, if there is one."""
        parts, size = [self.head], 0
        is_reached = self.find(marker) is not None
        for records in filter(len, self.rest):
            parts.append(records)
            size += records.cells.nbytes
            if is_reached or size > _MAX_PREAMBLE_BYTES:
                break
            is_reached = bool(matching(records.first_cells(), marker).any())
        return replace(self, head=Records.join(parts))

    def cells(self, row: int, first: int | None = None) -> Row:
        """A whole row of the head, or its `first` cells."""
        return self.head.row(row)[:first].to_pylist()

    def start_of(self, pattern: str) -> int | None:
        """The first row like `pattern`, its cells joined by tabs, if the rows below are so too."""
        rows = {i: "\t".join(row) for i, row in enumerate(self.top) if not is_comment(row[0])}
        alike = [i for i, row in rows.items() if re.fullmatch(pattern, row)]
        return alike[0] if alike and len(alike) > sum(i >= alike[0] for i in rows) / 2 else None

    def is_under_header(self, start: int) -> bool:
        """Whether the row above `start` is as wide as it, which a title is not."""
        return start > 0 and len(self.top[start - 1]) >= len(self.top[start])

    def below(self, row: int) -> Self:
        if row + 1 == len(self.head):
            raise self.report.error(
                "no_rows",
                "the file ends where its table should start. Export or download it again.",
                f"line {self.head.lines[row]}",
            )
        return replace(self, head=self.head[row + 1 :])

    def until(self, marker: str) -> Self:
        """The first row, and those before the next whose first cell matches."""

        def batches() -> Iterator[Records]:
            for records in self.batches():
                is_end = matching(records.first_cells(), marker)
                is_end[: int(records is self.head)] = False
                if is_end.any():
                    yield records[: int(is_end.argmax())]
                    return
                yield records

        rest = batches()
        return replace(self, head=next(rest), rest=rest)

    def without(self, marker: str, *, after: int) -> Self:
        """Less the rows, `after` that one, whose first cell matches."""
        keep = ~matching(self.head.first_cells(), marker)
        keep[: after + 1] = True
        rest = (records[~matching(records.first_cells(), marker)] for records in self.rest)
        return replace(self, head=self.head[keep], rest=rest)

    def padded(self, header: int, least: int) -> Self:
        """From row `header` on, for formats that omit empty cells after the first `least`."""
        width = int(self.head.widths[header])
        step = 2 + limits.BATCH_CELLS // width  # Short rows grow, so fewer are taken at a time.
        batches = (
            records[top : top + step].padded(width, least)
            for records in chain([self.head[header:]], self.rest)
            for top in range(0, len(records), step)
        )
        return replace(self, head=next(batches), rest=batches)

    def table(self, header: int | None = None) -> Table:
        """The table under row `header`, or under the row that looks most like one."""
        row = find_header(self.head) if header is None else header
        body = self.head[row + 1 :]
        names = complete_names(self.head.row(row), body[:ROWS_SAMPLED])
        return replace(self._table(names, row, body), has_header=header is not None)

    def named(self, names: list[str], start: int) -> Table:
        """The table of a format without a header, from row `start`. Further columns are unnamed."""
        body = self.head[start:]
        width = int(np.median(body.widths))
        return self._table(pa.array([*names, *[""] * (width - len(names))]), start, body)

    def headed(self, names: list[str], header: int, start: int) -> Table:
        """The table from row `start`, under a header of several rows, of which `header` is one."""
        body = self.head[start:]
        return replace(self, head=self.head[header:])._table(pa.array(names), 0, body)

    def _table(self, names: pa.StringArray, top: int, body: Records) -> Table:
        report, line = self.report, int(self.head.lines[top])
        layout = HeaderColumns.of(names, body, line, report)
        above = (" ".join(row).strip() for row in self.top[:top])
        if titles := [text for text in above if not is_comment(text)]:
            report.warn(
                "title_skipped",
                f"the table starts here; the text above it was skipped: {examples(titles)}.",
                f"line {line}",
            )
        batches = filter(len, map(layout.rows, self.rest))
        first = layout.rows(body)
        names = remove_guard(names.take(layout.used))
        return Table(names, line, self.separator, first or next(batches, first), batches, report)


def scan_lines(blocks: Iterator[bytes], report: Report, separator: bytes | None = None) -> Scan:
    """Cut blocks of lines into cells, at the separator that the first of them show."""
    head_blocks, lines = [], []
    for block in blocks:
        head_blocks.append(block)
        if content := without_comments(block):
            lines.append(content.count(b"\n"))
        is_enough = sum(lines) > ROWS_SAMPLED or len(lines) == _HEAD_BLOCKS
        if is_enough or len(head_blocks) > _MAX_COMMENT_BLOCKS:
            break
    if separator is None:
        separator, head_blocks = find_separator(head_blocks)
    records = split_records(chain(head_blocks, blocks), separator, report)
    parts = [part for _, part in zip(head_blocks, records, strict=False)]
    if sum(map(len, parts)) < 2:  # Blank lines or an open quote: see what follows.
        parts += [part for part in [next(filter(len, records), None)] if part]
    if not any(parts):
        raise report.error("empty_file", "the file is empty. Export the table again.")
    return Scan(Records.join(parts), records, separator, report)
