"""Tables whose header is a band of several rows, beside columns of annotation."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from jointpls.io.readers.tables.ids import is_distinct, numbered
from jointpls.io.readers.tables.names import LABEL, names_features, names_ids, names_samples, plain
from jointpls.io.readers.tables.numbers import is_missing, matching, resembles_number
from jointpls.io.readers.tables.table import Table
from jointpls.io.readers.text.header import Row
from jointpls.io.readers.text.scan import Scan
from jointpls.request.datasets import DatasetSpec

MOST_ROWS = 60  # above the values
# The types of sample that laboratories add. A "control" may be the study's own.
CONTROL_TYPE = r"(?i)^(qc|pooled qc|calibrator|buffer|blank|standard|zero sample)([^a-z]|$)"
_CONTROLS = "the laboratory's blanks, standards and quality controls were left out"
_WIDEST_CORNER = 200
_LABEL = re.compile(f"{LABEL}|batchid|filetype|injectionorder")
_STATISTIC = re.compile("average|stdev")


@dataclass(frozen=True)
class Band:
    """A header of several rows, over a table with a row for each sample."""

    names: Row  # one for each column
    header: int  # the row that has most of them
    start: int  # the first row of values
    ids: int
    values: Sequence[int]
    types: int | None = None  # the column that tells samples from controls

    def table(self, scan: Scan, spec: DatasetSpec) -> Table:
        """The values or, as a sample sheet, the columns beside them."""
        table = replace(table_under(scan, self.names, self.header, self.start), id_column=self.ids)
        if (types := self.types) is not None:
            table = without_controls(table, types, CONTROL_TYPE)
        table = replace(table.with_values(self.values), samples_in="rows", repeats_features=True)
        beside = [i for i in table.annotation or () if i != self.ids and self.names[i]]
        if spec.kind != "samples" or not beside or spec.id_column:
            return table
        table = table.selected([self.ids, *beside])
        return replace(table, names=numbered(table.names))


def table_under(scan: Scan, names: Row, header: int, start: int) -> Table:
    """Columns without a name are given one, so that all keep their places."""
    width = max(i for i, name in enumerate(names) if name) + 1
    names = [name or f"column {i + 1}" for i, name in enumerate(names[:width])]
    return scan.headed(names, header, start)


def without_controls(table: Table, column: int, pattern: str) -> Table:
    return table.without_rows(
        lambda rows: matching(rows.column(column), pattern), "controls_left_out", _CONTROLS
    )


def find_row(scan: Scan, pattern: str) -> tuple[int, int] | None:
    """The row and the column of the first cell near the top whose `plain` form matches."""
    wanted = re.compile(pattern)
    rows = enumerate(scan.top[:MOST_ROWS])
    cells = ((i, j, cell) for i, row in rows for j, cell in enumerate(row) if cell[:1].isalpha())
    return next(((i, j) for i, j, cell in cells if wanted.fullmatch(plain(cell))), None)


def find_table(scan: Scan, spec: DatasetSpec) -> Table | None:
    """Rows that start with an empty corner and a label, as MS-DIAL and Metabolon write them.

    Only the columns to the right of the labels hold values.
    """
    if spec.kind not in ("matrix", "samples") or not (corner := _find_corner(scan)):
        return None
    top, header, labels = corner
    names = scan.cells(header)
    width = max(i for i, name in enumerate(names) if name) + 1
    band = [(scan.cells(row) + [""] * width)[:width] for row in range(top, header)]
    rows = {row[labels]: row for row in band}
    values = [
        i
        for i in range(labels + 1, width)
        if not any(_STATISTIC.fullmatch(plain(row[i])) for row in band)
    ]
    if not values:
        return None
    # The header's own row may hold the groups.
    ids = next((row for row in (names, *band) if is_distinct([row[i] for i in values])), names)
    names = [*names[: labels + 1], *ids[labels + 1 : width]]
    if spec.kind == "samples":
        if not _describes_samples(names[: labels + 1], list(rows), [names[i] for i in values]):
            return None
        columns = {"sample": names} | rows
        arrays = {name: pa.array([row[i] for i in values]) for name, row in columns.items()}
        return Table.of_columns(arrays, scan.report, np.full(len(values), scan.head.lines[header]))
    finding = "rows above the header were left out"
    scan.report.warn_of("annotation_rows", finding, pa.array(list(rows)))
    if types := next((row for name, row in rows.items() if plain(name) == "filetype"), None):
        controls = [i for i in values if re.search(CONTROL_TYPE, types[i])]
        if len(controls) < len(values):
            scan.report.warn_of(
                "controls_left_out", _CONTROLS, pa.array([names[i] for i in controls])
            )
            values = sorted(set(values) - set(controls))
    table = table_under(scan, names, header, header + 1).with_values(values)
    if not types and not any(map(names_features, names[: labels + 1])):
        return table
    return replace(table, samples_in="columns", are_intensities=bool(types))


def _describes_samples(headings: Row, labels: Row, names: Row) -> bool:
    """Whether the columns are samples. Units or topics above a sheet's header make a band too."""
    if names_samples(headings[0]):
        return False
    has_label = any(_LABEL.fullmatch(plain(label)) or names_ids(label) for label in labels)
    are_numbered = 2 * sum(any(map(str.isdigit, name)) for name in names) > len(names)
    is_deep = len(labels) > 1
    return any(map(names_features, headings)) or (has_label and (are_numbered or is_deep))


def _find_corner(scan: Scan) -> tuple[int, int, int] | None:
    """The band's first row, the header's row, and the column of the band's labels."""
    corners = [row[0] for row in scan.top[:MOST_ROWS]]
    header = next((i for i in range(1, len(corners) - 1) if corners[i] and not corners[i - 1]), 0)
    if not header:
        return None
    rows = [scan.cells(row, _WIDEST_CORNER) for row in range(len(corners))]
    names, labels = rows[header], _indent(rows[header - 1])
    if labels + 2 >= min(len(names), len(rows[header - 1])) or not _is_header(names, labels):
        return None
    is_label = _LABEL.fullmatch(plain(rows[header - 1][labels]))
    below = (cell for row in rows[header + 1 :] for cell in row[labels : labels + 1])
    if not is_label and any(map(resembles_number, below)):
        return None
    top = header - 1
    while top and _indent(rows[top - 1]) == labels:
        top -= 1
    last = max(i for i, name in enumerate(names) if name)
    return (
        (top, header, labels)
        if any(all(row[labels : last + 1]) for row in rows[top:header])
        else None
    )


def _indent(row: Row) -> int:
    return next((i for i, cell in enumerate(row) if cell), len(row))


def _is_header(row: Row, labels: int) -> bool:
    """R's own header has an empty corner too, but data follow it."""
    left, right = row[: labels + 1], [cell for cell in row[labels + 1 :] if cell]
    numbers = sum(resembles_number(cell) or is_missing(cell) for cell in right)
    has_words = 2 * numbers < len(right) and any(map(names_ids, left))
    return not any(map(resembles_number, left)) and (names_ids(row[0]) or has_words)
