"""MetaboAnalyst's tables, where the samples' class labels follow their ids."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa

from app.specs import limits
from app.specs.datasets import DatasetSpec
from worker.readers.tables.annotation import MANY_FEATURES
from worker.readers.tables.names import LABEL, UNITS, plain
from worker.readers.tables.numbers import are_missing, resemble_numbers
from worker.readers.tables.table import Table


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
    if spec.kind != "samples" or spec.id_column:
        return table
    width = len(table.names)
    if _starts_with_classes(table, first_id) and _are_numbers(table, below=1, right_of=1):
        columns = {"sample": table.names[1:], table.first.cell(0, 0): table.first.cells[1:width]}
        return Table.of_columns(columns, table.report, np.full(width - 1, table.header_line))
    is_matrix = width > limits.MAX_SHEET_COLUMNS and bool(re.fullmatch(LABEL, second))
    is_matrix = is_matrix or (second == "label" and width - 2 >= MANY_FEATURES)
    if is_matrix and _are_numbers(table, below=0, right_of=2):
        finding = (
            "only the class labels were read; to keep the numbers, rename that column. Left out"
        )
        table.report.warn_of("measurements_left_out", finding, table.names[2:])
        return table.narrowed(2)
    return table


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
