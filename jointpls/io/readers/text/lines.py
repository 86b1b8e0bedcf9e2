"""An upload's bytes as blocks of whole UTF-8 lines."""

import bz2
import gzip
import lzma
import re
import zlib
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
from charset_normalizer import from_bytes

from jointpls import limits
from jointpls.io.readers.report import Report
from jointpls.notices import InputError

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_UNPACKERS: dict[bytes, Callable[[BinaryIO], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY&SY": bz2.open,
    rb"\xfd7zXZ\0": lzma.LZMAFile,
    rb"\x28\xb5\x2f\xfd": lambda raw: pa.CompressedInputStream(raw, "zstd"),
}


def read_lines(source: Path, report: Report, *, max_bytes: int) -> Generator[bytes]:
    yield from whole_lines(_as_utf8(decompress(source, report, max_bytes), report), report)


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


def is_compressed(source: Path) -> bool:
    return _unpacker(source) is not None


def _unpacker(source: Path) -> Callable[[BinaryIO], Any] | None:
    with source.open("rb") as raw:
        start = raw.peek()
    return next((unpack for magic, unpack in _UNPACKERS.items() if re.match(magic, start)), None)


def decompress(source: Path, report: Report, max_bytes: int) -> Generator[bytes]:
    """The content in blocks that end between characters, so that each is text by itself."""
    size, unpack = 0, _unpacker(source)
    with source.open("rb") as raw:
        file = unpack(raw) if unpack else raw
        try:
            while block := file.read(limits.BLOCK_BYTES):
                while not block[-2:].isascii() and len(block) < limits.BLOCK_BYTES + 4096:
                    if not (more := file.read(2)):
                        break
                    block += more
                size += len(block)
                check_size(size, max_bytes, report)
                yield block
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            if getattr(error, "errno", None):  # The disk's fault, not the file's.
                raise
            raise report.error(
                "broken_gzip",
                "the compressed file is damaged or cut short. Compress or download it again.",
            ) from None


def check_size(size: int, max_bytes: int, report: Report) -> None:
    if size > max_bytes:
        raise report.error(
            "too_large",
            f"the content is over the limit of {max_bytes:,} bytes. "
            "Remove features that you do not need, or ask for a higher limit.",
        )


def _as_utf8(blocks: Iterator[bytes], report: Report) -> Iterator[bytes]:
    mark = b""  # UTF-16 is known by its byte-order mark, which only the first block has.
    for block in blocks:
        # Ids and numbers are not prose, so the library is given no chunk to judge as language.
        match = from_bytes(
            mark + block, steps=1, chunk_size=0, cp_isolation=_ENCODINGS, preemptive_behaviour=False
        ).best()
        if match is None:
            raise _not_text(report)
        if match.encoding == "cp1252":
            report.warn_once(
                "encoding_guessed",
                "the text was read as Windows-1252. If names look wrong, save it as CSV UTF-8.",
            )
        mark = bytes(match.raw[:2]) if match.encoding == "utf_16" else b""
        yield str(match).replace("\ufeff", "").encode()


def _not_text(report: Report) -> InputError:
    return report.error(
        "not_text",
        "this is not plain text or a binary format that can be read: it may hold NUL bytes or use "
        "a rare encoding. Save the table as CSV UTF-8.",
    )
