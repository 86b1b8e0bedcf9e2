"""A job's results: stored once as Arrow tables in one file, rendered when asked for."""

import io
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath

import pyarrow as pa
import pyarrow.compute as pc

from app.store.csv_export import table_to_csv, text_bytes

FORMAT = b"jointpls results 1"
BUNDLE = "results.bundle"
SUMMARY = "summary.json"

MEDIA_TYPES = {".csv": "text/csv; charset=utf-8", ".json": "application/json"}


def save_results(folder: Path, tables: Mapping[str, pa.Table], summary: str) -> list[str]:
    """Store each table under the path it is served at. Returns all the paths."""
    with zipfile.ZipFile(folder / BUNDLE, "w") as bundle:
        bundle.comment = FORMAT
        bundle.writestr(SUMMARY, summary)
        for path, table in tables.items():
            with (
                bundle.open(path, "w", force_zip64=True) as entry,
                pa.ipc.new_stream(entry, table.schema) as writer,
            ):
                writer.write_table(table)
    return sorted([SUMMARY, *tables])


def media_type(path: str) -> str:
    return MEDIA_TYPES.get(PurePosixPath(path).suffix, "text/plain; charset=utf-8")


def render(folder: Path, path: str) -> Iterator[bytes]:
    """One result file, in chunks."""
    with _open(folder) as bundle:
        yield from _render(bundle, path)


def render_zip(folder: Path) -> Iterator[bytes]:
    """Every result file in one archive, in chunks."""
    pipe = _Pipe()
    with _open(folder) as bundle, zipfile.ZipFile(pipe, "w") as archive:
        for stored in bundle.infolist():
            entry = zipfile.ZipInfo(stored.filename, stored.date_time)
            entry.external_attr = 0o644 << 16
            content = b"".join(_render(bundle, stored.filename))
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED, compresslevel=1)
            yield pipe.drain()
    yield pipe.drain()


def _open(folder: Path) -> zipfile.ZipFile:
    bundle = zipfile.ZipFile(folder / BUNDLE)
    if bundle.comment != FORMAT:
        bundle.close()
        raise ValueError(f"The results have stored format {bundle.comment!r}, not {FORMAT!r}.")
    return bundle


def _render(bundle: zipfile.ZipFile, path: str) -> Iterator[bytes]:
    content = bundle.read(path)
    if path == SUMMARY:
        yield content
        return
    table = pa.ipc.open_stream(content).read_all()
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
