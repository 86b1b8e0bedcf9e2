"""A result as a service stores it: Arrow tables in one file, and the model beside it."""

import re
import struct
import zipfile
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

import pyarrow as pa

from jointpls.io.contents import MODEL, SUMMARY, Content, LazyContents, Wide
from jointpls.io.stored_results import RESULTS, SUMMARIES
from jointpls_engine.linalg.algebra import Array

BUNDLE = "results.bundle"
WIDE_HEADER = "wide header"


def save_bundle(folder: Path, contents: Mapping[str, Content]) -> None:
    """Store each file of a new result under the path that it is served at."""
    with zipfile.ZipFile(folder / BUNDLE, "w") as bundle:
        bundle.comment = b"jointpls results %d, summary %d" % (RESULTS.version, SUMMARIES.version)
        for path, content in contents.items():
            if not isinstance(content, bytes):
                with bundle.open(path, "w", force_zip64=True) as entry:
                    for part in _wide_parts(content) if isinstance(content, Wide) else [content]:
                        with pa.ipc.new_stream(entry, part.schema) as writer:
                            writer.write_table(part)
            elif path == MODEL:
                (folder / MODEL).write_bytes(content)
            else:
                bundle.writestr(path, content)


def open_bundle(folder: Path) -> tuple[Mapping[str, Content], int]:
    """The files, and the version of the summary. They are mapped, and so outlive the folder."""
    with zipfile.ZipFile(folder / BUNDLE) as bundle:
        version, summary_version = [*map(int, re.findall(rb"\d+", bundle.comment)), 1][:2]
        entries = bundle.infolist()
    whole = _mapped(folder / BUNDLE)
    loaders = {entry.filename: partial(_load, whole, entry) for entry in entries}
    if (folder / MODEL).exists():
        loaders[MODEL] = _mapped(folder / MODEL).to_pybytes
    return RESULTS.upgraded(LazyContents(loaders), version), summary_version


def _mapped(path: Path) -> pa.Buffer:
    with pa.memory_map(str(path)) as file:
        return file.read_buffer()


def _wide_parts(table: Wide) -> Iterator[pa.Table]:
    """Its header, then runs of rows: Arrow streams that follow each other in one entry."""
    yield pa.table({WIDE_HEADER: table.header})
    for ids, cells in table.labelled_runs():
        rows = pa.FixedSizeListArray.from_arrays(cells.ravel(), cells.shape[1])
        yield pa.table({"sample": ids, "values": rows})


def _load(bundle: pa.Buffer, entry: zipfile.ZipInfo) -> Content:
    # A zip entry follows a 30-byte header that ends with the lengths of two more fields.
    start = (
        entry.header_offset + 30 + sum(struct.unpack_from("<HH", bundle, entry.header_offset + 26))
    )
    stored = bundle.slice(start, entry.file_size)
    if entry.filename == SUMMARY:
        return stored.to_pybytes()
    aligned = pa.ipc.IpcReadOptions(ensure_alignment=pa.ipc.Alignment.DataTypeSpecific)
    table = pa.ipc.open_stream(reader := pa.BufferReader(stored), options=aligned).read_all()
    if table.column_names != [WIDE_HEADER]:
        return table
    runs = []
    while reader.tell() < stored.size:
        runs.append(pa.ipc.open_stream(reader).read_all().to_batches()[0])

    def rows() -> Iterator[Array]:
        return (run["values"].values.to_numpy().reshape(len(run), -1) for run in runs)

    ids = pa.concat_arrays([run["sample"] for run in runs])
    return Wide(ids, table[0].combine_chunks()[1:], rows)
