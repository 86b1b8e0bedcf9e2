"""An upload's bytes as blocks of whole UTF-8 lines."""

import codecs
import gzip
import math
import zlib
from collections.abc import Generator, Iterator
from pathlib import Path

import numpy as np
from charset_normalizer import from_bytes

from app.specs import limits
from app.specs.notices import InputError
from worker.readers.report import Report

# In order of preference: nearly any bytes are valid Windows-1252.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
GZIP_MAGIC = b"\x1f\x8b"


def read_lines(source: Path, report: Report, *, max_bytes: int) -> Generator[bytes]:
    yield from whole_lines(_decode(decompress(source, report, max_bytes), report), report)


def whole_lines(blocks: Iterator[bytes], report: Report) -> Iterator[bytes]:
    """Blocks of lines that each end in a line feed, whatever the file uses."""
    pending = bytearray()
    after_return = False
    for block in blocks:
        if b"\0" in block:
            raise _not_text(report)
        if after_return:
            block = block.removeprefix(b"\n")
        after_return = block.endswith(b"\r")
        if b"\r" in block:
            block = _without_returns(block)
        end = block.rfind(b"\n") + 1
        if end:
            yield b"".join((pending, memoryview(block)[:end]))
            pending.clear()
        pending += block[end:]
        if len(pending) > limits.MAX_LINE_BYTES:
            raise report.error(
                "too_large",
                f"a line is longer than {limits.MAX_LINE_BYTES:,} bytes. "
                "Check that this is a table, and put its longer side in the rows.",
            )
    if pending:
        yield bytes(pending) + b"\n"


def _without_returns(block: bytes) -> bytes:
    # Replacing a single byte is several times faster than replacing a pair.
    data = np.frombuffer(block + b" ", np.uint8)
    if (data[np.flatnonzero(data == ord("\r")) + 1] == ord("\n")).all():
        return block.replace(b"\r", b"")
    return block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def decompress(source: Path, report: Report, max_bytes: int) -> Generator[bytes]:
    size = 0
    with source.open("rb") as raw:
        file = gzip.GzipFile(fileobj=raw) if raw.peek().startswith(GZIP_MAGIC) else raw
        try:
            while block := file.read(limits.BLOCK_BYTES):
                # End between characters, so that the block is valid text by itself.
                while block[-1] > 0x7F and len(block) < limits.BLOCK_BYTES + 1024:
                    if not (more := file.read(2)):
                        break
                    block += more
                size += len(block)
                check_size(size, max_bytes, report)
                yield block
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise report.error(
                "broken_gzip",
                "the gzip file is damaged or cut short. Compress or download it again.",
            ) from None


def check_size(size: int, max_bytes: int, report: Report) -> None:
    if size > max_bytes:
        raise report.error(
            "too_large",
            f"the content is over the limit of {max_bytes:,} bytes. "
            "Remove features that you do not need, or ask for a higher limit.",
        )


def _decode(blocks: Iterator[bytes], report: Report) -> Iterator[bytes]:
    """ASCII says nothing about the encoding, so the first other block, however late, decides."""
    decoder = None
    try:
        for block in blocks:
            if decoder is None and not block.isascii():
                decoder = codecs.getincrementaldecoder(_encoding(block, report))()
            yield decoder.decode(block).replace("\ufeff", "").encode() if decoder else block
        if decoder:
            decoder.decode(b"", final=True)
    except UnicodeError:
        raise report.error(
            "bad_encoding", "the text is cut short or mixes encodings. Save it again as CSV UTF-8."
        ) from None


def _encoding(block: bytes, report: Report) -> str:
    # Ids and numbers are not prose, so the library's ranking by language is left out.
    matches = from_bytes(
        block, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    if not matches:
        raise _not_text(report)
    encoding = min((match.encoding for match in matches), key=_ENCODINGS.index)
    if encoding == "cp1252":
        report.warn(
            "encoding_guessed",
            "the text was read as Windows-1252. If names look wrong, save it as CSV UTF-8.",
        )
    return encoding


def _not_text(report: Report) -> InputError:
    return report.error(
        "not_text",
        "this is not plain text, a workbook, Parquet or AnnData: it may be another binary file, "
        "hold NUL bytes or use a rare encoding. Save the table as CSV UTF-8.",
    )
