"""Files that are not text: how they are told apart, and what it means if a library refuses one."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Literal

from app.specs import limits
from app.specs.notices import InputError
from worker.readers.report import Report
from worker.readers.text.lines import decompress, is_compressed

Container = Literal["workbook", "parquet", "hdf5", "plink"]

ZIP_MAGIC = b"PK\x03\x04"
_MAGIC: dict[bytes, Container] = {
    ZIP_MAGIC: "workbook",
    b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1": "workbook",
    b"PAR1\x15": "parquet",  # With the first page's tag, as PAR1 is also a gene.
    b"\x89HDF\r\n\x1a\n": "hdf5",
    b"\x6c\x1b": "plink",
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
                if container == "workbook":
                    check_workbook_size(copy.tell(), report)
            copy.flush()
            yield container, Path(copy.name)


def check_workbook_size(size: int, report: Report) -> None:
    if size > limits.MAX_WORKBOOK_BYTES:
        raise report.error(
            "too_large",
            f"unpacked, the workbook is over {limits.MAX_WORKBOOK_BYTES:,} bytes. "
            "Save the table as CSV.",
        )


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
