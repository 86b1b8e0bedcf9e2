"""Lines cut into cells: one Arrow column per block, so that width costs nothing."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from jointpls import limits
from jointpls.io.csv_export import text_buffers
from jointpls.io.readers.report import Report
from jointpls.io.readers.text.separator import WHITESPACE
from jointpls.notices import InputError

Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]

_NEWLINE, _QUOTE = b'\n"'
_PADDING = " \t\n\u00a0\u2007\u2009\u200b\u202f\u3000"


@dataclass(frozen=True)
class Records:
    """Rows of any length. Row i is `cells[starts[i] : starts[i] + widths[i]]`, on `lines[i]`."""

    cells: pa.StringArray
    starts: Indices
    widths: Indices
    lines: Indices

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        shifts = np.cumsum([0, *(len(part.cells) for part in parts[:-1])])
        return cls(
            pa.concat_arrays([part.cells for part in parts]),
            np.concatenate([p.starts + shift for p, shift in zip(parts, shifts, strict=True)]),
            np.concatenate([part.widths for part in parts]),
            np.concatenate([part.lines for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, rows: slice | Mask) -> Self:
        return type(self)(self.cells, self.starts[rows], self.widths[rows], self.lines[rows])

    def row(self, index: int) -> pa.StringArray:
        return self.cells.slice(self.starts[index], self.widths[index])

    def first_cells(self) -> pa.StringArray:
        return self.cells.take(self.starts)

    def padded(self, width: int, least: int) -> Self:
        """Rows of at least `least` cells are filled up to `width` with empty ones."""
        widths = np.where(self.widths < least, self.widths, np.maximum(self.widths, width))
        if np.array_equal(widths, self.widths):
            return self
        starts = np.cumsum(widths) - widths
        columns = np.arange(widths.sum()) - np.repeat(starts, widths)
        is_added = columns >= np.repeat(self.widths, widths)
        cells = self.cells.take(pa.array(np.repeat(self.starts, widths) + columns, mask=is_added))
        return type(self)(cells.fill_null(""), starts, widths, self.lines)

    def text_lengths(self, first: int | None = None) -> NDArray[np.int32]:
        """The bytes in each row, or in its `first` cells."""
        offsets, _ = text_buffers(self.cells)
        widths = self.widths if first is None else np.minimum(self.widths, first)
        return offsets[self.starts + widths] - offsets[self.starts]


def split_records(blocks: Iterable[bytes], separator: bytes, report: Report) -> Iterator[Records]:
    """The rows of each block that are not blank, without quotes and padding."""
    line, rest = 1, b""
    for block in blocks:
        text = rest + block
        records, rest = _split(text, separator, line, report)
        line += int(np.count_nonzero(np.frombuffer(text, np.uint8) == _NEWLINE)) - rest.count(b"\n")
        if line > limits.MAX_LINES:
            raise report.error(
                "too_large",
                f"there are more than {limits.MAX_LINES:,} lines. Remove rows you do not need.",
            )
        unclosed = len(rest) - rest.rfind(b'"')
        if unclosed > limits.MAX_QUOTED_BYTES or len(rest) > limits.MAX_LINE_BYTES:
            break
        yield records[records.text_lengths() > 0]
    if rest:
        raise report.error(
            "open_quote",
            'a quotation mark (") is never closed. Close or remove it.',
            f"line {line}",
        )


def _split(text: bytes, separator: bytes, line: int, report: Report) -> tuple[Records, bytes]:
    """The complete rows, and the text of a last one that stops inside quotes."""
    data = np.frombuffer(text, np.uint8)
    has_quotes = _QUOTE in text and _may_open_cell(data, separator)
    is_mark = _is_any(data, separator + (b'\n"' if has_quotes else b"\n"))
    if np.count_nonzero(is_mark) > 3 * limits.MAX_COLUMNS + 2 * limits.BLOCK_BYTES:
        raise _too_wide(report, line)
    marks = np.flatnonzero(is_mark)
    if has_quotes:
        ends, content, offsets = _unquote(data, _without_stray_quotes(text, marks, separator))
    else:
        ends, offsets = marks, marks - np.arange(len(marks))
        content = np.frombuffer(text.translate(None, separator + b"\n"), np.uint8)

    last_cells = np.flatnonzero(data[ends] == _NEWLINE)
    bounds = np.concatenate([[0], ends[last_cells] + 1])
    lines_before = np.arange(len(last_cells))
    if has_quotes:
        lines_before = np.searchsorted(marks[data[marks] == _NEWLINE], bounds[:-1])
    stops = last_cells + 1
    if separator == WHITESPACE:  # A run of spaces is one separator.
        is_cell = np.diff(ends, prepend=-1) > 1
        offsets, stops = offsets[is_cell], np.cumsum(is_cell, dtype=np.intp)[last_cells]
    widths = np.diff(stops, prepend=0)
    if widths.max(initial=0) > limits.MAX_COLUMNS:
        raise _too_wide(report, line + int(lines_before[widths.argmax()]))

    cells = _trimmed_cells(content, offsets)
    return Records(cells, stops - widths, widths, line + lines_before), text[bounds[-1] :]


def _may_open_cell(data: NDArray[np.uint8], separator: bytes) -> bool:
    """Whether any quote could start a cell. Those in a GTF's `gene_id "A"` cannot."""
    before = np.flatnonzero(data == _QUOTE) - 1  # Before the first byte is the last, a line feed.
    is_edge = _is_any(data[before], separator + b"\n")
    padded = before[data[before] == ord(" ")]
    return bool(is_edge.any() or _is_any(data[padded - 1], separator + b"\n ").any())


def _without_stray_quotes(text: bytes, marks: Indices, separator: bytes) -> Indices:
    """A quote that does not enclose a cell, as in `5" disc`, is an ordinary character."""
    data = np.frombuffer(text, np.uint8)
    is_quote = data[marks] == _QUOTE
    quotes = marks[is_quote]
    neighbours = np.concatenate([data[quotes[::2] - 1], data[quotes[1::2] + 1]])
    if _is_any(neighbours, separator + b'\n"').all():
        return marks
    edge = b"[^\n" + re.escape(separator) + b"]"
    padding = b"" if separator == WHITESPACE else b" *+"
    cell = rb'(?<!%b)%b"(?:[^"]++|"")*+(?:"%b(?!%b)|\Z)' % (edge, padding, padding, edge)
    spans = np.array([match.span() for match in re.finditer(cell, text)]).ravel()
    is_quote[is_quote] = np.searchsorted(spans, quotes, side="right") % 2 == 0
    return marks[~is_quote]


def _unquote(data: NDArray[np.uint8], marks: Indices) -> tuple[Indices, NDArray[np.uint8], Indices]:
    """Where cells end in `data`, their content end to end, and where they end in that."""
    is_quote = data[marks] == _QUOTE
    inside = np.logical_xor.accumulate(is_quote)
    is_end = ~(inside | is_quote)
    is_syntax = is_end | is_quote
    opening = np.flatnonzero(inside & is_quote)
    is_syntax[opening[data[marks[opening] - 1] == _QUOTE]] = False  # The second of a "" pair.
    syntax = marks[is_syntax]
    is_content = np.ones(len(data), np.bool_)
    is_content[syntax] = False
    removed_before = np.flatnonzero(is_end[is_syntax])
    ends = syntax[removed_before]
    return ends, data[is_content], ends - removed_before


def _trimmed_cells(content: NDArray[np.uint8], ends: Indices) -> pa.StringArray:
    offsets = np.zeros(len(ends) + 1, np.int32)
    offsets[1:] = ends
    cells = pa.StringArray.from_buffers(len(ends), pa.py_buffer(offsets), pa.py_buffer(content))
    if content.max(initial=0) > 0x7F:
        return pc.utf8_trim(cells, _PADDING)
    return pc.ascii_trim_whitespace(cells) if content.min(initial=0xFF) <= ord(" ") else cells


def _is_any(data: NDArray[np.uint8], choices: bytes) -> Mask:
    found = data == choices[0]
    for choice in choices[1:]:
        found |= data == choice
    return found


def _too_wide(report: Report, line: int) -> InputError:
    return report.error(
        "too_large",
        f"there are more than {limits.MAX_COLUMNS:,} cells. Put the longer side in the rows.",
        f"line {line}",
    )
