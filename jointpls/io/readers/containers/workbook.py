"""Excel workbooks. A sheet becomes lines of CSV, so that every table can also come as one."""

import json
import re
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from xml.etree import ElementTree

from jointpls import limits
from jointpls.io.readers.containers.binary import (
    ZIP_MAGIC,
    check_loaded_size,
    damage_reported,
    no_such_sheet,
    starts_with,
)
from jointpls.io.readers.containers.isolation import run_loader
from jointpls.io.readers.report import Report
from jointpls.io.readers.text.lines import check_size, whole_lines
from jointpls.notices import examples

_WHAT = "an Excel workbook"
_FILLED_CELL = re.compile(rb' r="([A-Z]{1,3})(\d{1,9})"[^>]{0,200}+(?<!/)>')
# A formula's saved result follows it. Only one that gives text (t="str") can be empty.
_BARE_FORMULA = re.compile(
    rb'<(?:\w+:)?c (?![^>]*t="str"[^>]*>(?:[^<]*+<(?!/(?:\w+:)?c>))*?(?:\w+:)?v[ />])'
    rb'[^>]*?\br="(\w+)"[^>]*+>\s*<(?:\w+:)?f\b[^>]*+(?:(?<=/)>|>[^<]*+</[\w:]+>)'
    rb"\s*(?:<(?:\w+:)?v\s*(?:/>|></[\w:]+>)\s*)?</(?:\w+:)?c>"
)
_FORMULA = re.compile(rb"f(?<=[<:]f)[ >]")
_LONGEST_FORMULA = 50_000  # Excel allows 8,192 characters, which XML may spell out.
_MOST_COUNTED = 1_000_000


def read_csv_lines(
    path: Path, sheet: str | None, report: Report, max_bytes: int
) -> Iterator[bytes]:
    """Blocks of lines, one line for each row of the sheet."""
    size = path.stat().st_size
    check_loaded_size("workbook", size, report)
    if is_archive := starts_with(path, ZIP_MAGIC):
        with damage_reported(_WHAT, report):
            size = _check_archive(path, report, max_bytes)
    with TemporaryFile() as text:
        run_loader(
            "workbook",
            [str(path), sheet],
            text,
            report,
            what=_WHAT,
            max_bytes=max_bytes,
            loaded_bytes=size,
        )
        text.seek(0)
        names, chosen = json.loads(text.readline())
        if chosen is None:
            raise no_such_sheet("the workbook has several sheets", sheet, names, report)
        if is_archive:
            with damage_reported(_WHAT, report):
                _refuse_bare_formulas(path, chosen, report)
        yield from whole_lines(iter(partial(text.read, limits.BLOCK_BYTES), b""), report)


def _refuse_bare_formulas(path: Path, sheet: str, report: Report) -> None:
    """Scripts write formulas without their results, and the library takes those for empty."""
    found: dict[bytes, None] = {}
    with zipfile.ZipFile(path) as archive:
        for text in _overlapping_blocks(archive, _part_of(archive, sheet), _LONGEST_FORMULA):
            if _FORMULA.search(text) and len(found) < _MOST_COUNTED:
                found |= dict.fromkeys(_BARE_FORMULA.findall(text))
    if found:
        cells = examples([cell.decode() for cell in found])
        raise report.error(
            "formula_without_result",
            f"formulas have no saved result, in {cells}. Open the workbook in Excel or LibreOffice "
            "and save it, so that they are calculated.",
        )


def _part_of(archive: zipfile.ZipFile, sheet: str) -> str:
    """The name of the file that holds a sheet."""
    book, links = (
        ElementTree.fromstring(archive.read(name))
        for name in ("xl/workbook.xml", "xl/_rels/workbook.xml.rels")
    )
    entry = next(each for each in book.iterfind(".//{*}sheet") if each.get("name") == sheet)
    link_id = next(value for name, value in entry.items() if name.endswith("}id"))
    target = next(link.attrib["Target"] for link in links if link.get("Id") == link_id)
    wanted = f"xl/{target.removeprefix('/').removeprefix('xl/')}".lower()
    return next(name for name in archive.namelist() if name.lower() == wanted)


def _overlapping_blocks(archive: zipfile.ZipFile, name: str, overlap: int) -> Iterator[bytes]:
    """A tag may lie across two blocks."""
    tail = b""
    with archive.open(name) as file:
        while block := file.read(limits.BLOCK_BYTES):
            yield tail + block
            tail = block[-overlap:]


def _check_archive(path: Path, report: Report, max_bytes: int) -> int:
    """The unzipped size, unless a sheet is too large: one stray cell far away can make it so."""
    with zipfile.ZipFile(path) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise report.error(
                "not_text",
                "this is a zip archive but not an .xlsx workbook. Upload the table itself: "
                "as .xlsx, or as text that is plain or gzipped.",
            )
        size = sum(part.file_size for part in archive.infolist())
        check_size(size, max_bytes, report)
        check_loaded_size("workbook", size, report)
        for name in archive.namelist():
            height, width = 0, 0
            for text in _overlapping_blocks(archive, name, 200):
                if "worksheets/" in name and (cells := _FILLED_CELL.findall(text)):
                    columns, rows = map(set, zip(*cells, strict=True))
                    height = max(height, *map(int, rows))
                    width = max(width, *map(_column_number, columns))
            if height * width > limits.MAX_WORKBOOK_CELLS:
                raise report.error(
                    "too_large",
                    f"a sheet spans {height:,} rows and {width:,} columns, which is over "
                    f"{limits.MAX_WORKBOOK_CELLS:,} cells. Save the table as CSV.",
                )
    return size


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**i for i, letter in enumerate(reversed(letters)))
