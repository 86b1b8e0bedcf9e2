"""Excel workbooks. A sheet becomes lines of CSV, so that every table can also come as one."""

import json
import re
import shutil
import signal
import subprocess
import sys
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from app.specs import limits
from app.specs.notices import examples, quoted
from worker.readers.containers.binary import (
    ZIP_MAGIC,
    check_workbook_size,
    damage_reported,
    starts_with,
)
from worker.readers.report import Report
from worker.readers.text.lines import check_size, whole_lines

_WHAT = "an Excel workbook"
_LOADER = Path(__file__).parents[1] / "loaders" / "workbook.py"
_FILLED_CELL = re.compile(rb' r="([A-Z]{1,3})(\d{1,9})"[^>]{0,200}+(?<!/)>')


def read_csv_lines(
    path: Path, sheet: str | None, report: Report, max_bytes: int
) -> Iterator[bytes]:
    """Blocks of lines, one line for each row of the sheet."""
    size = path.stat().st_size
    check_workbook_size(size, report)
    if starts_with(path, ZIP_MAGIC):
        with damage_reported(_WHAT, report):
            size = _check_archive(path, report, max_bytes)
    with TemporaryFile() as text:
        # Room for the emptiest sheet within the limit, and for the cells that this file can hold.
        _load(path, sheet, 40 * limits.MAX_WORKBOOK_CELLS + 5 * size, text, report)
        check_size(text.tell(), max_bytes, report)  # Cells can share one long text.
        text.seek(0)
        names, is_chosen = json.loads(text.readline())
        if not is_chosen:
            code, problem = "sheet_needed", "the workbook has several sheets"
            if sheet:
                code, problem = "unknown_sheet", f"there is no sheet {quoted(sheet)}"
            raise report.error(code, f"{problem}. Set sheet to one of {examples(names, shown=30)}.")
        yield from whole_lines(iter(partial(text.read, limits.BLOCK_BYTES), b""), report)


def _load(path: Path, sheet: str | None, memory: int, target: IO[bytes], report: Report) -> None:
    command = [sys.executable, "-P", str(_LOADER), json.dumps([str(path), sheet, memory])]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as loader:
        assert loader.stdout
        shutil.copyfileobj(loader.stdout, target)
    if loader.returncode in (-signal.SIGABRT, -signal.SIGKILL):
        raise report.error(
            "too_large",
            f"the workbook does not fit the memory allowed for it, at most {memory:,} bytes. "
            "Save the table as CSV.",
        )
    with damage_reported(_WHAT, report):
        if loader.returncode:
            raise subprocess.CalledProcessError(loader.returncode, command)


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
        check_workbook_size(size, report)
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
    return size


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**i for i, letter in enumerate(reversed(letters)))
