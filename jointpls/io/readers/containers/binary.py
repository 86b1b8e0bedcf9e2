"""Files that are not text: how they are told apart, and what it means if a library refuses one."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Literal

from jointpls import limits
from jointpls.io.readers.report import Report
from jointpls.io.readers.text.lines import decompress, is_compressed
from jointpls.notices import InputError, examples, quoted

Container = Literal["workbook", "parquet", "hdf5", "plink", "bcf", "rds"]

ZIP_MAGIC = b"PK\x03\x04"
_MAGIC: dict[bytes, Container] = {
    ZIP_MAGIC: "workbook",
    b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1": "workbook",
    b"PAR1\x15": "parquet",  # With the first page's tag, as PAR1 is also a gene.
    b"\x89HDF\r\n\x1a\n": "hdf5",
    b"\x6c\x1b": "plink",
    b"BCF\x02": "bcf",
    **dict.fromkeys([b"X\n\0\0\0", b"RDX2\nX\n", b"RDX3\nX\n", b"A\n2\n", b"A\n3\n"], "rds"),
}


def starts_with(path: Path, magic: bytes) -> bool:
    with path.open("rb") as file:
        return file.read(len(magic)) == magic


@contextmanager
def unpacked(
    source: Path, scratch: Path, report: Report, max_bytes: int
) -> Iterator[tuple[Container | None, Path]]:
    """The kind of binary file, or None, and its path. Unlike text, it cannot stay gzipped."""
    with closing(decompress(source, report, max_bytes)) as blocks:
        start = next(blocks, b"")
        container = next((name for magic, name in _MAGIC.items() if start.startswith(magic)), None)
        if not container or not is_compressed(source):
            yield container, source
            return
        with NamedTemporaryFile(dir=scratch) as copy:
            copy.write(start)
            for block in blocks:
                copy.write(block)
                check_loaded_size(container, copy.tell(), report)
            copy.flush()
            yield container, Path(copy.name)


def check_loaded_size(container: Container, size: int, report: Report) -> None:
    """Workbooks and R's files are loaded whole."""
    most = {"workbook": limits.MAX_WORKBOOK_BYTES, "rds": limits.MAX_R_BYTES}.get(container, size)
    if size > most:
        raise report.error(
            "too_large", f"unpacked, the file is over {most:,} bytes. Save the table as CSV."
        )


def no_such_sheet(several: str, sheet: str | None, names: list[str], report: Report) -> InputError:
    """`several` says that there is a choice, for when none was made."""
    code, problem = "sheet_needed", several
    if sheet:
        code, problem = "unknown_sheet", f"there is no sheet {quoted(sheet)}"
    return report.error(code, f"{problem}. Set sheet to one of {examples(names, shown=30)}.")


@contextmanager
def damage_reported(what: str, report: Report) -> Iterator[None]:
    """Around a library's reading only. Damage makes those raise nearly anything, or panic."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except BaseException as error:
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        raise report.error(
            "broken_file",
            f"this could not be read as {what}. It may be damaged, cut short or protected by a "
            "password. Save it again, or export the table as CSV.",
        ) from error
