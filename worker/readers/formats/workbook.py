"""Excel workbooks. A sheet becomes lines of CSV, so that every table can also come as one."""

import csv
import io
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from app.specs.notices import examples, quoted
from worker.readers import limits
from worker.readers.binary import ZIP_MAGIC, damage_reported, starts_with
from worker.readers.report import Report
from worker.readers.text import check_size

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook

_FILLED_CELL = re.compile(rb' r="([A-Z]{1,3})(\d{1,9})"[^>]*+(?<!/)>')


def read_csv_lines(
    path: Path, sheet: str | None, report: Report, max_bytes: int
) -> Iterator[bytes]:
    """Blocks of lines, one line for each row of the sheet."""
    from python_calamine import CalamineWorkbook

    with damage_reported("an Excel workbook", report):
        if starts_with(path, ZIP_MAGIC):
            _check_archive(path, report, max_bytes)
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            chosen = _choose_sheet(book, sheet, report)
        text, size = io.StringIO(), 0
        writer = csv.writer(text, lineterminator="\n")
        for row in chosen.iter_rows(preserve_errors=True) if chosen.height else ():
            writer.writerow(map(_as_text, row))
            if text.tell() >= limits.BLOCK_BYTES:
                size += text.tell()
                check_size(size, max_bytes, report)  # Cells can share one long text.
                yield text.getvalue().encode()
                text.seek(0)
                text.truncate()
        yield text.getvalue().encode() or b"\n"


def _as_text(cell: object) -> str:
    """Excel keeps every number as a float, so the id 123 comes as 123.0."""
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, str):
        return re.sub(r"[\r\n]+", " ", cell)
    if isinstance(cell, bool):
        return str(cell).upper()
    return str(getattr(cell, "value", cell))  # An error such as #DIV/0!, a date or a time.


def _choose_sheet(book: "CalamineWorkbook", wanted: str | None, report: Report) -> "CalamineSheet":
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    def load(name: str) -> "CalamineSheet":
        return book.get_sheet_by_name(name, load_merged_cells=False)

    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    if wanted:
        key = wanted.strip().casefold()
        found = [wanted] if wanted in names else [n for n in names if n.strip().casefold() == key]
        code, problem = "unknown_sheet", f"there is no sheet {quoted(wanted)}"
    else:
        found = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
        if len(found) > 1:
            found = [name for name in found if load(name).height] or found[:1]
        code, problem = "sheet_needed", "the workbook has several sheets"
    if len(found) != 1:
        raise report.error(code, f"{problem}. Set sheet to one of {examples(names, shown=30)}.")
    return load(found[0])


def _check_archive(path: Path, report: Report, max_bytes: int) -> None:
    """Bound what loading will take: one stray cell far from the table makes a sheet huge."""
    with zipfile.ZipFile(path) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise report.error(
                "not_text",
                "this is a zip archive but not an .xlsx workbook. Upload the table itself: "
                "as .xlsx, or as text that is plain or gzipped.",
            )
        check_size(sum(part.file_size for part in archive.infolist()), max_bytes, report)
        for part in archive.infolist():
            height, width, tail = 0, 0, b""
            with archive.open(part) as file:
                while block := file.read(limits.BLOCK_BYTES):
                    text, tail = tail + block, block[-200:]  # A tag may lie across two blocks.
                    if "worksheets/" in part.filename and (cells := _FILLED_CELL.findall(text)):
                        columns, rows = map(set, zip(*cells, strict=True))
                        height = max(height, *map(int, rows))
                        width = max(width, *map(_column_number, columns))
            if height * width > limits.MAX_WORKBOOK_CELLS:
                raise report.error(
                    "too_large",
                    f"a sheet spans {height:,} rows and {width:,} columns, which is over "
                    f"{limits.MAX_WORKBOOK_CELLS:,} cells. Save the table as CSV.",
                )


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**i for i, letter in enumerate(reversed(letters)))
