"""Prints one sheet of a workbook as CSV.

The library loads a sheet whole, and copies a shared text into each cell that uses it.
"""

import csv
import json
import os
import re
import sys
from pathlib import Path

from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum


def main(path: str, wanted: str | None) -> None:
    """A line of JSON with the sheets' names and that of the one chosen; then that one's rows."""
    with Path(path).open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
        names, chosen = _choose_sheet(book, wanted)
    print(json.dumps([names, None if chosen is None else chosen.name]), flush=True)
    if chosen is not None and chosen.height:
        rows = (map(_as_text, row) for row in chosen.iter_rows(preserve_errors=True))
        with os.fdopen(sys.stdout.fileno(), "w", encoding="utf-8", closefd=False) as output:
            csv.writer(output, lineterminator="\n").writerows(rows)


def _choose_sheet(
    book: CalamineWorkbook, wanted: str | None
) -> tuple[list[str], CalamineSheet | None]:
    def load(name: str) -> CalamineSheet:
        return book.get_sheet_by_name(name, load_merged_cells=False)

    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    if wanted:
        key = wanted.strip().casefold()
        found = [wanted] if wanted in names else [n for n in names if n.strip().casefold() == key]
    else:
        found = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
        if len(found) > 1:
            found = [name for name in found if load(name).height] or found[:1]
    return names, load(found[0]) if len(found) == 1 else None


def _as_text(cell: object) -> str:
    """Excel keeps every number as a float, so the id 123 comes as 123.0."""
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, str):
        return re.sub(r"[\r\n]+", " ", cell)
    if isinstance(cell, bool):
        return str(cell).upper()
    return str(getattr(cell, "value", cell))  # An error such as #DIV/0!, a date or a time.
