"""Where the header is, among titles, comments and data."""

import re
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from worker.readers.cells import Mask, Records
from worker.readers.names import names_ids
from worker.readers.numbers import is_missing, resembles_number
from worker.readers.separator import COMMENT_MARKS

ROWS_SAMPLED = 300
COLUMNS_SAMPLED = 50
_MAX_TITLE_ROWS = 30

Row = list[str]


def find_header(head: Records) -> int:
    """The index of the first row of the table proper."""
    head = head[:ROWS_SAMPLED]
    rows = [head.row(i)[:COLUMNS_SAMPLED].to_pylist() for i in range(len(head))]
    filled = [int(is_filled(head.row(i)).sum()) for i in range(len(head))]
    content = [i for i, row in enumerate(rows) if not row[0].startswith(COMMENT_MARKS)]
    if not content:
        return 0
    width = _usual([int(head.widths[i]) for i in content[len(content) // 2 :]])
    fullest = max(filled[i] for i in content if head.widths[i] <= width)
    after_gap = np.diff(head.lines, append=head.lines[-1]) > 1

    def is_title(i: int) -> bool:
        if filled[i] <= fullest / 2:
            return True
        # Unlike R's short header, a narrow `Date,2024-01-31` does not touch the table.
        is_narrow = head.widths[i] < width and filled[i] < fullest and i + 1 < len(rows)
        return bool(is_narrow and (after_gap[i] or head.widths[i + 1] <= head.widths[i]))

    first = next((i for i in content if not is_title(i)), content[0])
    if any(map(names_ids, rows[first])) and filled[first] == fullest:
        return first

    # A row of ids and names may follow details of the export, or headings over its columns.
    for i in range(first + 1, min(first + _MAX_TITLE_ROWS, len(rows) - 1)):
        stands_out = filled[i] > filled[first] or (filled[i] == fullest and after_gap[i - 1])
        if stands_out and names_ids(rows[i][0]) and not names_ids(rows[first][0]):
            return i
        if looks_like_data(rows[i], rows[i + 1 :]):
            break

    # What passed for a comment or a title may be the header: `#OTU ID,...` or a lone name.
    if first and not after_gap[first - 1]:
        above = rows[first - 1]
        lacking = width - head.widths[first - 1]
        fits = lacking == 0 or (lacking == 1 and not above[0].startswith(COMMENT_MARKS))
        announces_ids = lacking == 0 and (not above[0] or names_ids(above[0]))
        if (
            fits
            and filled[first - 1] >= fullest - (lacking or not above[0])
            and (announces_ids or looks_like_data(rows[first], rows[first + 1 :]))
        ):
            return first - 1
    return first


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
        if any(map(resembles_number, column)):
            numeric.append(resembles_number(cell) or is_missing(cell))
        elif cell and cell in column:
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
