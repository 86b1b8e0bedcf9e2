"""A job's results: stored once as Arrow tables in one file, rendered when asked for."""

import io
import struct
import zipfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from jointpls.io.csv_export import header_line, matrix_lines, table_to_csv, text_bytes
from jointpls.io.versions import NewerFormat

FORMAT = b"jointpls results 1"
BUNDLE = "results.bundle"
SUMMARY = "summary.json"
REPORT = "report.html"  # listed with the others, but drawn from them and never stored
WIDE_HEADER = "wide header"
WIDE_CELLS = 1 << 22
WIDE_COLUMNS_READ = 100
COLUMNS_GATHERED = 512

MEDIA_TYPES = {
    ".csv": "text/csv; charset=utf-8",
    ".html": "text/html; charset=utf-8",
    ".json": "application/json",
}


class Wide(NamedTuple):
    """A table of samples with too many columns to store each on its own."""

    sample_ids: pa.Array
    column_ids: pa.Array
    values: NDArray[np.float64]
    order: NDArray[np.intp]  # of the rows


def save_results(folder: Path, tables: Mapping[str, pa.Table | Wide], summary: str) -> list[str]:
    """Store each table under the path it is served at. Returns all the paths."""
    with zipfile.ZipFile(folder / BUNDLE, "w") as bundle:
        bundle.comment = FORMAT
        bundle.writestr(SUMMARY, summary)
        for path, table in tables.items():
            with bundle.open(path, "w", force_zip64=True) as entry:
                for part in _wide_parts(table) if isinstance(table, Wide) else [table]:
                    with pa.ipc.new_stream(entry, part.schema) as writer:
                        writer.write_table(part)
    return sorted([SUMMARY, REPORT, *tables])


def _wide_parts(table: Wide) -> Iterator[pa.Table]:
    """Its header, then runs of rows: Arrow streams that follow each other in one entry."""
    yield pa.table({WIDE_HEADER: pa.concat_arrays([pa.array(["sample"]), table.column_ids])})
    width = len(table.column_ids)
    step = max(1, WIDE_CELLS // width)
    for start in range(0, len(table.values), step):
        own = table.order[start : start + step]
        cells = np.empty((len(own), width))
        # A few columns at a time, which stay in cache where a row's cells lie far apart.
        for left in range(0, width, COLUMNS_GATHERED):
            columns = slice(left, left + COLUMNS_GATHERED)
            cells[:, columns] = table.values[own, columns]
        rows = pa.FixedSizeListArray.from_arrays(cells.ravel(), width)
        yield pa.table({"sample": table.sample_ids.take(own), "values": rows})


def media_type(path: str) -> str:
    return MEDIA_TYPES.get(PurePosixPath(path).suffix, "text/plain; charset=utf-8")


def load_table(folder: Path, path: str) -> tuple[pa.Table, int]:
    """A stored table, mapped and not read, and its width. A wide one gives its first columns."""
    with _open(folder) as bundle:
        stored = bundle.getinfo(path)
    with pa.memory_map(str(folder / BUNDLE)) as file:
        # A zip entry follows a 30-byte header that ends with the lengths of two more fields.
        file.seek(stored.header_offset + 26)
        file.seek(sum(struct.unpack("<HH", file.read(4))), 1)
        entry = pa.BufferReader(file.read_buffer(stored.file_size))
    aligned = pa.ipc.IpcReadOptions(ensure_alignment=pa.ipc.Alignment.DataTypeSpecific)
    table = pa.ipc.open_stream(entry, options=aligned).read_all()
    if table.column_names != [WIDE_HEADER]:
        return table, table.num_columns
    names, parts = table[0][: WIDE_COLUMNS_READ + 1].to_pylist(), []
    while entry.tell() < stored.file_size:
        ids, values = _wide_rows(entry)
        parts.append(pa.table([ids, *values[:, :WIDE_COLUMNS_READ].T.copy()], names=names))
    return pa.concat_tables(parts), len(table)


def render(folder: Path, path: str) -> Iterator[bytes]:
    """One result file, in chunks."""
    with _open(folder) as bundle:
        yield from _render(bundle, path)


def render_zip(folder: Path, report: Callable[[], bytes]) -> Iterator[bytes]:
    """Every result file in one archive, in chunks."""
    pipe = _Pipe()
    with (
        _open(folder) as bundle,
        zipfile.ZipFile(pipe, "w") as archive,
    ):
        written = bundle.getinfo(SUMMARY).date_time
        for stored in bundle.infolist():
            member = zipfile.ZipInfo(stored.filename, written)
            member.external_attr, member.compress_type = 0o644 << 16, zipfile.ZIP_DEFLATED
            member._compresslevel = 1  # type: ignore[attr-defined]  # public only from Python 3.13
            # Text is at most a few times the size of what it is rendered from.
            with archive.open(member, "w", force_zip64=stored.file_size > 1 << 27) as entry:
                for chunk in _render(bundle, stored.filename):
                    entry.write(chunk)
                    yield pipe.drain()
        # Not compressed: that would take longer than drawing it.
        member = zipfile.ZipInfo(REPORT, written)
        member.external_attr = 0o644 << 16
        archive.writestr(member, report())
    yield pipe.drain()


def _open(folder: Path) -> zipfile.ZipFile:
    bundle = zipfile.ZipFile(folder / BUNDLE)
    if bundle.comment != FORMAT:
        bundle.close()
        raise NewerFormat
    return bundle


def _render(bundle: zipfile.ZipFile, path: str) -> Iterator[bytes]:
    if path == SUMMARY:
        yield bundle.read(path)
        return
    with bundle.open(path) as entry:
        table = pa.ipc.open_stream(entry).read_all()
        if table.column_names != [WIDE_HEADER]:
            yield from _render_table(table, path)
            return
        yield header_line(table[0].combine_chunks())
        while entry.tell() < bundle.getinfo(path).file_size:
            yield from matrix_lines(*_wide_rows(entry))


def _wide_rows(entry: object) -> tuple[pa.Array, NDArray[np.float64]]:
    ids, rows = pa.ipc.open_stream(entry).read_all().to_batches()[0].columns
    return ids, rows.values.to_numpy().reshape(len(ids), -1)


def _render_table(table: pa.Table, path: str) -> Iterator[bytes]:
    if path.endswith(".csv"):
        yield from table_to_csv(table)
        return
    if path.endswith(".rnk"):
        table = table.sort_by([("score", "descending"), ("gene", "ascending")])
    for batch in table.to_batches():
        line = pc.binary_join_element_wise(*map(_tab_cells, batch.columns), "\t")
        yield text_bytes(pc.binary_join_element_wise(line, "\n", ""))


def _tab_cells(column: pa.Array) -> pa.Array:
    """Gene list formats cannot quote, so a tab or line break inside an id becomes a space."""
    if pa.types.is_list(column.type):
        cells = pa.ListArray.from_arrays(column.offsets, _tab_cells(column.values))
        return pc.binary_join(cells, "\t")
    return pc.replace_substring_regex(column.cast(pa.string()), r"[\t\r\n]", " ")


class _Pipe(io.RawIOBase):
    """Collects what an archive writes, so that it can be sent before the archive is complete."""

    def __init__(self) -> None:
        self._chunks: list[bytes] = []

    def write(self, data: bytes) -> int:  # type: ignore[override]
        self._chunks.append(bytes(data))
        return len(data)

    def drain(self) -> bytes:
        chunks, self._chunks = self._chunks, []
        return b"".join(chunks)
