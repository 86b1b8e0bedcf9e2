"""Where the header is, among titles, comments and data."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jointpls.io.readers.tables.names import names_ids
from jointpls.io.readers.tables.numbers import is_missing, resembles_number
from jointpls.io.readers.text.cells import Mask, Records
from jointpls.io.readers.text.separator import is_comment

ROWS_SAMPLED = 300
COLUMNS_SAMPLED = 50
_MAX_TITLE_ROWS = 30

Row = list[str]


@dataclass(frozen=True)
class _Line:
    cells: Row
    width: int
    filled: int
    gap_below: bool


def find_header(head: Records) -> int:
    """The index of the first row of the table proper."""
    head = head[:ROWS_SAMPLED]
    gaps = np.diff(head.lines, append=head.lines[-1]) > 1
    lines = [
        _Line(row[:COLUMNS_SAMPLED].to_pylist(), len(row), int(is_filled(row).sum()), gap)
        for row, gap in zip(map(head.row, range(len(head))), gaps, strict=True)
    ]
    content = [i for i, line in enumerate(lines) if not is_comment(line.cells[0])]
    if not content:
        return 0
    width = _usual([lines[i].width for i in content[len(content) // 2 :]])
    full = max(lines[i].filled for i in content if lines[i].width <= width)
    first = next((i for i in content if lines[i].filled > full / 2), content[0])
    best = first + _best_header(lines[first:], full)
    if best and not _has_id_name(lines[best]) and _heads_table(lines[best - 1 :], width, full):
        return best - 1
    return best


def _best_header(lines: list[_Line], full: int) -> int:
    """The first line, unless it gives details of the export or heads groups of columns."""
    rows, best = [line.cells for line in lines], 0
    for i in range(1, min(_MAX_TITLE_ROWS, len(lines) - 1)):
        row, below = rows[i], rows[i + 1 :]
        if lines[i].filled < full - (not row[0]):
            continue
        if looks_like_data(row, below):
            break
        is_fuller = lines[i].filled > lines[best].filled
        is_apart = lines[i - 1].gap_below
        if names_ids(row[0]):
            is_words = not any(map(resembles_number, row)) and not _is_one_word(row[1:])
            is_better = is_fuller or (is_words and (is_apart or not names_ids(rows[best][0])))
        else:
            stands_out = is_fuller or (is_apart and not _has_id_name(lines[best]))
            is_better = stands_out and bool(rows[best][0]) and _looks_like_names(row, below)
        best = i if is_better else best
    return best


def _heads_table(lines: list[_Line], width: int, full: int) -> bool:
    """What passed for a comment or a title may be the header: `#OTU ID,...` or a lone name."""
    line, row, *below = lines
    corner = line.cells[0]
    is_data = looks_like_data(row.cells, [other.cells for other in below])
    if line.gap_below:
        return False
    if line.filled < full - 1:
        return line.width == width and _names_numbers_only(line.cells, row.cells)
    if line.width == width - 1:
        return is_data and not is_comment(corner)
    return line.width == width and (
        not corner or (line.filled == full and (is_data or names_ids(corner)))
    )


def _names_numbers_only(names: Row, row: Row) -> bool:
    """As in HTSeq's header, which leaves the genes' ids and symbols unnamed."""
    is_number = [resembles_number(cell) for cell in row]
    return not names[0] and any(is_number) and list(map(bool, names)) == is_number


def _is_one_word(cells: Row) -> bool:
    """As under TCGA's sample ids, where every column says `normalized_count`."""
    words = [cell for cell in cells if cell]
    return len(words) > 1 and len(set(words)) == 1


def _has_id_name(line: _Line) -> bool:
    return any(map(names_ids, line.cells))


def _looks_like_names(row: Row, below: list[Row]) -> bool:
    """Distinct words above numbers or numbered ids. Class labels and units would repeat."""
    if len(set(row)) < len(row) or any(resembles_number(c) or is_missing(c) for c in row[1:]):
        return False
    above_numbered_ids = id_pattern([other[0] for other in below]) and "0" not in _pattern(row[0])
    return bool(above_numbered_ids) or any(map(resembles_number, below[0][1:]))


def looks_like_data(row: Row, below: list[Row]) -> bool:
    """Whether a row is of a kind with those below it. `row[0]` is its id."""
    if not row[0] or names_ids(row[0]):
        return False
    below = [other for other in below if len(other) >= len(row)]
    pattern = id_pattern([other[0] for other in below])
    if pattern and _pattern(row[0]) == pattern:
        return True
    numeric = []
    for position, cell in enumerate(row[1:], 1):
        column = [other[position] for other in below]
        if not cell:
            continue
        if any(map(resembles_number, column)):
            numeric.append(resembles_number(cell) or is_missing(cell))
        elif cell in column:
            return True
    return sum(numeric) > len(numeric) / 2


def id_pattern(ids: list[str]) -> str | None:
    """The form that numbered ids share, such as `cg0` for `cg0012` and `cg0345`."""
    patterns = set(map(_pattern, ids))
    pattern = patterns.pop() if len(patterns) == 1 else ""
    return pattern if "0" in pattern else None


def is_filled(cells: pa.Array) -> Mask:
    return pc.binary_length(cells).to_numpy() > 0


def _pattern(name: str) -> str:
    return re.sub(r"\d+", "0", name)


def _usual(widths: list[int]) -> int:
    frequency = Counter(widths)
    return max(frequency, key=lambda width: (frequency[width], width))
