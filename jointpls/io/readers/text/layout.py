"""Rows of any length held to the columns of their header."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jointpls.io.readers.report import Report
from jointpls.io.readers.tables.names import names_ids
from jointpls.io.readers.tables.numbers import matching
from jointpls.io.readers.tables.rows import RowBatch
from jointpls.io.readers.tables.table import require_two_columns
from jointpls.io.readers.text.cells import Indices, Records
from jointpls.io.readers.text.header import is_filled
from jointpls.io.readers.text.separator import COMMENT
from jointpls.notices import InputError, quoted


def complete_names(names: pa.StringArray, body: Records) -> pa.StringArray:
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
class HeaderColumns:
    used: Indices
    header_width: int
    header_line: int
    report: Report

    @classmethod
    def of(cls, names: pa.StringArray, body: Records, header_line: int, report: Report) -> Self:
        used = _columns_in_use(names, body)
        require_two_columns(len(used), header_line, report)
        return cls(used, len(names), header_line, report)

    def rows(self, records: Records) -> RowBatch:
        """The cells in use. A row that lacks one, or has text elsewhere, is refused."""
        records = self._without_comments(records)
        width = len(self.used)
        if (records.widths == width).all() and self.used[-1] < width:
            start = records.starts[0] if len(records) else 0
            if (np.diff(records.starts) == width).all():
                return RowBatch(
                    records.cells.slice(start, len(records) * width), records.lines, width
                )
        if (is_short := records.widths <= self.used[-1]).any():
            raise self._misfit(records, int(is_short.argmax()))
        cells = records.cells.take((records.starts[:, None] + self.used).ravel())
        lengths = pc.binary_length(cells).to_numpy().reshape(-1, width).sum(axis=1)
        if (is_long := lengths < records.text_lengths()).any():
            raise self._misfit(records, int(is_long.argmax()))
        return RowBatch(cells, records.lines, width)

    def _without_comments(self, records: Records) -> Records:
        """A comment starts with its mark and, unlike an id that does, makes no proper row."""
        is_alone = records.text_lengths() == records.text_lengths(1)
        odd = np.flatnonzero(is_alone | (records.widths <= self.used[-1]))
        if not odd.size:
            return records
        keep = np.ones(len(records), np.bool_)
        keep[odd] = ~matching(records.first_cells().take(odd), COMMENT)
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
