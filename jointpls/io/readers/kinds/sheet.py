"""A sample sheet: one row for each sample, with labels and numbers kept as text."""

import re
from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import compress
from pathlib import Path

import numpy as np
import pyarrow as pa

from jointpls import limits
from jointpls.io.datafiles import save_sheet
from jointpls.io.readers.genotypes.plink import sample_ids
from jointpls.io.readers.tables.annotation import are_summaries
from jointpls.io.readers.tables.ids import (
    check_id_lengths,
    check_ids,
    choose_id_column,
    has_row_labels,
    holds_row_numbers,
    require_header,
)
from jointpls.io.readers.tables.labels import composed, warn_of_similar_labels
from jointpls.io.readers.tables.names import UNITS, plain
from jointpls.io.readers.tables.numbers import (
    NumberReader,
    are_missing,
    are_simple_fractions,
    nulled,
    resemble_numbers,
)
from jointpls.io.readers.tables.table import Table
from jointpls.io.readers.text.header import is_filled
from jointpls.notices import quoted
from jointpls.request.datasets import DatasetSpec

ID_NAME = "sample"


def read_sheet(table: Table, spec: DatasetSpec, folder: Path) -> None:
    report = table.report
    if len(table.names) > limits.MAX_SHEET_COLUMNS:
        raise report.error(
            "too_large",
            f"a sample sheet can have {limits.MAX_SHEET_COLUMNS:,} columns. "
            "Upload measurements as kind=matrix.",
        )
    table.require_rows()
    id_column = choose_id_column(table, spec.id_column)
    if not spec.id_column and table.id_column is None:
        require_header(table, id_column)
    others = [i for i in range(int(has_row_labels(table)), len(table.names)) if i != id_column]
    names = _column_names(table, others)
    (ids, *columns), lines = table.hold([id_column, *others])
    is_extra = are_summaries(ids)
    is_extra[0] |= _starts_with_units(ids, columns)
    if is_extra.any() and not is_extra.all():
        finding = "rows of units or totals were left out"
        report.warn_of("annotation_rows", finding, ids.filter(is_extra))
        ids, *columns = (cells.filter(~is_extra) for cells in (ids, *columns))
        lines = lines[~is_extra]
    if id_column == 1 and table.plain_names()[:2] == ["fid", "iid"]:
        ids = sample_ids(columns[0], ids, report)
    check_ids(ids, "sample id", lambda row: f"line {lines[row]}", report)

    def place(name: str, row: int) -> str:
        return f"line {lines[row]}, row {quoted(ids[row].as_py())}, column {quoted(name)}"

    numbers = NumberReader(table.separator, report)
    # One column may settle what "1,234" means in another.
    numeric = [i for i, cells in enumerate(columns) if _is_numeric(cells)]
    if numeric:
        numbers.settle(
            pa.concat_arrays([columns[i] for i in numeric]),
            np.ones(len(numeric) * len(ids), np.bool_),
            lambda index: place(names[numeric[index // len(ids)]], index % len(ids)),
        )
    sheet = {ID_NAME: ids}
    for name, cells in zip(names, columns, strict=True):
        sheet[name] = _tidy(name, cells, numbers, partial(place, name))
    by_row_number = not spec.id_column and holds_row_numbers(table, id_column)
    save_sheet(folder, pa.table(sheet), by_row_number=by_row_number)


def _column_names(table: Table, columns: list[int]) -> list[str]:
    place = f"line {table.header_line}"
    filled = table.names.filter(is_filled(table.names))
    check_id_lengths(filled, "column name", lambda _: place, table.report)
    names = []
    for column in columns:
        name = table.name(column)
        if name in ("", ID_NAME):
            reason = "has the name that the ids get" if name else "has no name"
            name = f"{name or 'column'}_{column + 1}"
            table.report.warn(
                "column_renamed", f"column {column + 1} {reason} and is now {quoted(name)}.", place
            )
        names.append(name)
    for name, count in Counter(names).items():
        if count > 1:
            raise table.report.error(
                "duplicate_column",
                f"{count} columns are named {quoted(name)}. Rename or remove the duplicates.",
                place,
            )
    return names


def _starts_with_units(ids: pa.Array, columns: list[pa.Array]) -> bool:
    """A first row without an id or a number, and with text above a column of numbers."""
    if not re.fullmatch(UNITS, plain(ids[0].as_py())):
        return False
    top = pa.concat_arrays([ids[:1], *(cells[:1] for cells in columns)])[1:]
    is_text = ~are_missing(top)
    above_numbers = (_is_numeric(cells[1:]) for cells in compress(columns, is_text))
    return not resemble_numbers(top).any() and any(above_numbers)


def _is_numeric(cells: pa.Array) -> bool:
    return bool((resemble_numbers(cells) | are_missing(cells)).all())


def _tidy(
    name: str, cells: pa.Array, numbers: NumberReader, place: Callable[[int], str]
) -> pa.Array:
    """A column of numbers in the form that `float` reads; any other as it was written."""
    report = numbers.report
    is_present = ~are_missing(cells)
    normalised = numbers.normalise(cells)
    values = normalised.cast(pa.float64()).to_numpy(zero_copy_only=False)
    is_text = is_present & np.isnan(values)
    if not is_text.any():
        if np.isinf(values).any():
            row = int(np.isinf(values).argmax())
            raise report.error(
                "infinite_value",
                f"{quoted(cells[row].as_py())} is infinite. Replace it, or leave the cell empty.",
                place(row),
            )
        return normalised
    if (~np.isnan(values) | are_simple_fractions(cells)).sum() >= is_present.sum() / 2:
        row = int(is_text.argmax())
        report.warn(
            "text_among_numbers",
            f"{quoted(cells[row].as_py())} is not a number like the others, so the column counts "
            "as labels. To use it as numbers, correct that cell or leave it empty.",
            place(row),
        )
    labels = nulled(composed(cells), is_present)
    warn_of_similar_labels(labels, name, report)
    return labels
