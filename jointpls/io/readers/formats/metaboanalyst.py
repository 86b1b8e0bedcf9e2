"""MetaboAnalyst's tables, where the samples' class labels follow their ids."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from jointpls import limits
from jointpls.io.readers.tables.annotation import MANY_FEATURES, annotation_columns
from jointpls.io.readers.tables.names import LABEL, UNITS, plain
from jointpls.io.readers.tables.numbers import are_missing, is_missing, resemble_numbers
from jointpls.io.readers.tables.table import Table
from jointpls.io.readers.text.header import id_pattern
from jointpls.request.datasets import ALL_VALUES, DatasetSpec

_CORNERS = ("sample", "samples", "samplename", "samplenames", "patientid")
_MOST_CLASSES = 10


def interpret(table: Table, spec: DatasetSpec) -> Table:
    if len(table.first) < 2 or table.id_column is not None:
        return table
    corner, second = table.plain_names()[:2]
    first_id = plain(table.first.cell(0, 0))
    if spec.kind == "matrix":
        # "Class" or "Group" could as well be that of each lipid, and so settles nothing.
        if first_id == "label":
            return replace(table, samples_in="columns")
        if second == "label" and corner.startswith("sample"):
            return replace(table, samples_in="rows")
        if spec.values != ALL_VALUES and not spec.id_column:
            return _without_coded_classes(table, spec)
    if spec.kind != "samples" or spec.id_column:
        return table
    width = len(table.names)
    has_classes = _starts_with_classes(table, first_id) or _has_row_of_codes(table)
    if has_classes and _are_numbers(table, below=1, right_of=1):
        columns = {"sample": table.names[1:], table.first.cell(0, 0): table.first.cells[1:width]}
        return Table.of_columns(columns, table.report, np.full(width - 1, table.header_line))
    is_matrix = width > limits.MAX_SHEET_COLUMNS and bool(re.fullmatch(LABEL, second))
    is_matrix = is_matrix or (second == "label" and width - 2 >= MANY_FEATURES)
    if is_matrix and _are_numbers(table, below=0, right_of=2):
        finding = (
            "only the class labels were read; to keep the numbers, rename that column. Left out"
        )
        table.report.warn_of("measurements_left_out", finding, table.names[2:])
        return table.selected(range(2))
    return table


def _without_coded_classes(table: Table, spec: DatasetSpec) -> Table:
    """Classes that are words are left out like any text. These are numbers, under any name."""
    if spec.samples_in != "rows" and _has_row_of_codes(table):
        line = table.first.lines[0]
        finding = "a row of classes was left out (values=all keeps it)"
        table = table.without_rows(lambda rows: rows.lines == line, "annotation_rows", finding)
        return replace(table, samples_in="columns")
    if spec.samples_in != "columns" and _has_column_of_codes(table):
        return replace(table, annotation=[1, *annotation_columns(table, 0)])
    return table


def _has_row_of_codes(table: Table) -> bool:
    if table.plain_names()[0] not in _CORNERS:
        return False
    header, *rows = table.top_rows(0)
    return bool(id_pattern(header[1:])) and _are_codes_before_measurements(rows)


def _has_column_of_codes(table: Table) -> bool:
    if table.plain_names()[0] not in _CORNERS or len(table.names) - 2 < MANY_FEATURES:
        return False
    _, *columns = zip(*table.top_rows(0), strict=True)
    return _are_codes_before_measurements(columns)


def _are_codes_before_measurements(lines: Sequence[Sequence[str]]) -> bool:
    """Each line is a name, then cells. The first repeats a few whole numbers, and no other does."""

    def are_codes(cells: Sequence[str]) -> bool:
        counts = Counter(cell for cell in cells if not is_missing(cell))
        is_whole = all(re.fullmatch(r"-?\d+(\.0)?", cell) for cell in counts)
        return is_whole and 1 < len(counts) <= _MOST_CLASSES and min(counts.values()) > 1

    (name, *first), *others = lines
    if any(map(str.isdigit, name)) or not are_codes(first):
        return False
    # Among counts, mostly zeros and a few others are a rare feature.
    are_counts = all(cell.isdecimal() or is_missing(cell) for line in others for cell in line[1:])
    if are_counts and first.count("0") > len(first) / 2:
        return False
    varied = [len(set(cells)) > len(cells) / 2 for _, *cells in others]
    return sum(varied) > 0.8 * len(varied) and not any(are_codes(line[1:]) for line in others)


def _starts_with_classes(table: Table, first_id: str) -> bool:
    """The row is named as labels, or under any name but that of units holds words that repeat."""
    cells = table.first.cells[1 : len(table.names)]
    is_words = not (resemble_numbers(cells) | are_missing(cells)).any()
    repeat = is_words and 1 < len(cells.unique()) <= len(cells) / 2
    return bool(re.fullmatch(LABEL, first_id) or (repeat and not re.fullmatch(UNITS, first_id)))


def _are_numbers(table: Table, *, below: int, right_of: int) -> bool:
    """Nearly all, as a few cells may say `<LOD`."""
    rows = table.top_rows(0)[1 + below :]
    cells = pa.array([cell for row in rows for cell in row[right_of:]], pa.string())
    return bool((resemble_numbers(cells) | are_missing(cells)).mean() > 0.95)
