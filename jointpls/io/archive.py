"""A result as the files that users keep, in a folder or a zip, and read back from them.

The tables are the CSV files and gene lists themselves. `result.json` adds what they cannot say:
the request, the inputs' names and checksums, the warnings, and the tables' types and lengths.
"""

import csv
import hashlib
import io
import json
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jointpls.io.contents import (
    MANIFEST,
    MODEL,
    REPORT,
    SUMMARY,
    Content,
    LazyContents,
    Wide,
    render,
)
from jointpls.io.csv_export import remove_guard
from jointpls.io.folder import as_written
from jointpls.io.stored_results import RESULTS
from jointpls.io.versions import NewerFormat
from jointpls.notices import InputError, examples
from jointpls.report.finished import Finished, Opener
from jointpls.request.stored import DATASET_FORMAT, JOB_FORMAT, dataset_spec

WIDE = "wide"
# Without a manifest, these columns are still text even if every cell looks like a number.
LABELS = ("sample", "feature", "gene", "genes", "group", "study", "set", "id", "column", "towards")
LIST_COLUMNS = {
    ".txt": {"gene": pa.string()},
    ".rnk": {"gene": pa.string(), "score": pa.float64()},
    ".gmt": {"name": pa.string(), "description": pa.string(), "genes": pa.list_(pa.string())},
}
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, csv.Error),
    *(ValueError, LookupError, TypeError, AttributeError),
)
_OURS = re.compile(
    rf"(gene_lists/)?[\w-]+\.(csv|txt|rnk|gmt)|{re.escape(SUMMARY)}|{re.escape(MODEL)}"
)


def file_chunks(result: Finished, path: str) -> Iterator[bytes]:
    """One of the result's `files`."""
    if path in result.saved:
        with damage_reported(path), result.saved[path]() as file:
            yield from iter(partial(file.read, 1 << 22), b"")
    elif path == REPORT:
        from jointpls.report.offline import report

        yield report(result)
    else:
        yield from render(path, _manifest(result) if path == MANIFEST else result.contents[path])


def zip_chunks(result: Finished) -> Iterator[bytes]:
    """Every file in one archive, which can be sent before it is complete."""
    with zipfile.ZipFile(pipe := _Pipe(), "w") as archive:
        for path in result.files:
            member = zipfile.ZipInfo(path, result.finished_at.timetuple()[:6])
            member.external_attr = 0o644 << 16
            if path not in (REPORT, MODEL):  # Compressing those takes longer than making them.
                member.compress_type = zipfile.ZIP_DEFLATED
                member._compresslevel = 1  # type: ignore[attr-defined]  # public from Python 3.13
            with archive.open(member, "w", force_zip64=_may_be_large(result, path)) as entry:
                for chunk in file_chunks(result, path):
                    entry.write(chunk)
                    yield pipe.drain()
    yield pipe.drain()


def read_result(path: Path) -> Finished:
    """From a folder or a zip, which may then be replaced. Each file is parsed when it is used."""
    if not path.exists():
        raise _not_a_result(path, "there is no such folder or file")
    try:
        result = _read_folder(path) if path.is_dir() else _read_zip(path)
        result.kind  # noqa: B018  Everything needs the summary, so it is read now.
    except InputError:
        raise
    except _DAMAGE as error:
        raise _not_a_result(path, "it is damaged, or holds something else") from error
    return result


@contextmanager
def damage_reported(name: str) -> Iterator[None]:
    """For what reads the saved file of this `name`."""
    try:
        yield
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(
            "not_a_result", f"{name} is no longer as it was written. Restore it, or run again."
        ) from error


def _read_folder(path: Path) -> Finished:
    def opener(name: str) -> Opener:
        content, expected = (path / name).read_bytes(), written.get(name)

        def opened() -> io.BytesIO:
            with damage_reported(name):
                if expected and hashlib.sha256(content).hexdigest() != expected:
                    raise ValueError("Its checksum has changed.")
            return io.BytesIO(content)

        return opened

    written = as_written(path)
    found = filter(Path.is_file, (*path.glob("*"), *path.glob("gene_lists/*")))
    names = [each.relative_to(path).as_posix() for each in found]
    if written and MANIFEST not in names:  # Nothing else then tells our files from the user's.
        if MANIFEST in written:
            raise _not_a_result(path, f"it lacks {MANIFEST}")
        names = [name for name in names if name in written]
    return _read(path, names, opener)


def _read_zip(path: Path) -> Finished:
    archive = zipfile.ZipFile(io.BytesIO(path.read_bytes()))
    names = archive.namelist()
    # A folder that was zipped by hand has its name before every file's.
    tops = [name.removesuffix(SUMMARY) for name in names if Path(name).name == SUMMARY]
    top = tops[0] if len(tops) == 1 else ""
    names = [name.removeprefix(top) for name in names if name.startswith(top)]
    return _read(path, names, lambda name: partial(archive.open, top + name))


def _read(origin: Path, names: list[str], opener: Callable[[str], Opener]) -> Finished:
    if SUMMARY not in names:
        raise _not_a_result(origin, f"it has no {SUMMARY}")
    if MANIFEST in names:
        manifest = json.load(opener(MANIFEST)())
    else:
        manifest = _first_manifest(origin, names, json.load(opener(SUMMARY)()))
    if manifest["format"] > RESULTS.version:  # First, as it may have other fields.
        raise NewerFormat
    types = {name: own for name, own in manifest["files"].items() if _OURS.fullmatch(name)}
    if lacking := [name for name in types if name not in names]:
        raise _not_a_result(origin, f"it lacks {examples(lacking)}")
    saved = {name: opener(name) for name in (*types, REPORT, MANIFEST) if name in names}
    loaders = {name: partial(_loaded, name, saved[name], manifest) for name in types}
    return Finished(
        id=manifest["id"],
        finished_at=datetime.fromisoformat(manifest["finished_at"]),
        request=JOB_FORMAT.upgraded(manifest["request"], manifest["request_version"]),
        inputs={
            place: dataset_spec(each["read_as"], each["version"])
            for place, each in manifest["inputs"].items()
        },
        warnings=manifest["warnings"],
        contents=RESULTS.upgraded(LazyContents(loaders), manifest["format"]),
        summary_version=manifest["summary_version"],
        saved=saved if manifest["format"] == RESULTS.version else {},
    )


def _manifest(result: Finished) -> bytes:
    checksums = result.summary["provenance"]["inputs"]
    manifest = {
        "format": RESULTS.version,
        "summary_version": result.summary_version,
        "request_version": JOB_FORMAT.version,
        "id": result.id,
        "finished_at": result.finished_at.isoformat(),
        "request": result.request,
        "inputs": {
            place: {
                "sha256": checksums[place],
                "read_as": spec.model_dump(exclude_none=True),
                "version": DATASET_FORMAT.version,
            }
            for place, spec in result.inputs.items()
        },
        "warnings": result.warnings,
        "files": {path: _types(content) for path, content in result.contents.items()},
        "rows": {path: _rows(content) for path, content in result.contents.items()},
        "unwritable": {
            path: content.to_pydict()
            for path, content in result.contents.items()
            if isinstance(content, pa.Table) and _is_unwritable(path, content)
        },
    }
    return json.dumps(manifest, indent=1, ensure_ascii=False).encode()


def _first_manifest(origin: Path, names: list[str], summary: dict[str, Any]) -> dict[str, Any]:
    """For what version 0.1.0 wrote: the same files, without a manifest or a model."""
    written = datetime.fromtimestamp(origin.stat().st_mtime, UTC)
    return {
        **dict.fromkeys(["format", "summary_version", "request_version"], 1),
        **{"id": "", "finished_at": written.isoformat(), "inputs": {}, "warnings": []},
        "request": summary["settings"],
        **{"files": dict.fromkeys(names), "rows": {}, "unwritable": {}},
    }


def _types(content: Content) -> str | None:
    """Those of a table's columns, with spaces between them."""
    if isinstance(content, Wide | bytes):
        return WIDE if isinstance(content, Wide) else None
    types = (getattr(each, "value_type", each) for each in content.schema.types)
    return " ".join(map(str, types))


def _rows(content: Content) -> int | None:
    if isinstance(content, bytes):
        return None
    return len(content.sample_ids if isinstance(content, Wide) else content)


def _is_unwritable(path: str, content: pa.Table) -> bool:
    """A gene list's file cannot hold a name with a tab or a line break."""
    if Path(path).suffix not in LIST_COLUMNS:
        return False
    cells = (pc.list_flatten(c) if pa.types.is_list(c.type) else c for c in content.columns)
    texts = (each.cast(pa.string()) for each in cells if not pa.types.is_floating(each.type))
    return any(pc.any(pc.match_substring_regex(each, r"[\t\r\n]")).as_py() for each in texts)


def _loaded(path: str, opened: Opener, manifest: dict[str, Any]) -> Content:
    with damage_reported(path):
        with opened() as file:
            text = file.read()
        if path in manifest["unwritable"]:
            return pa.table(manifest["unwritable"][path])
        if (suffix := Path(path).suffix) == ".csv":
            content = _parsed_csv(text, manifest["files"][path])
        elif suffix in LIST_COLUMNS:
            content = _parsed_list(text, LIST_COLUMNS[suffix])
        else:
            content = text
        if manifest["rows"].get(path) not in (None, _rows(content)):
            raise ValueError("It has another number of rows.")
    return content


def _parsed_list(text: bytes, types: dict[str, pa.DataType]) -> pa.Table:
    rows = [line.split("\t") for line in re.split("\r?\n", text.decode())[:-1]]
    return pa.table(
        {
            name: pa.array([row[n:] for row in rows], kind)
            if pa.types.is_list(kind)
            else pa.array([row[n] for row in rows], pa.string()).cast(kind)
            for n, (name, kind) in enumerate(types.items())
        }
    )


def _parsed_csv(text: bytes, types: str | None) -> Content:
    from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, read_csv

    header = next(csv.reader(io.TextIOWrapper(io.BytesIO(text), "utf-8", newline="")), [])
    names = remove_guard(pa.array(header, pa.string()))
    if types is None:
        known = {n: "string" for n, name in enumerate(header) if name.rpartition("_")[2] in LABELS}
    else:
        kinds = ["string", *["double"] * (len(header) - 1)] if types == WIDE else types.split()
        known = dict(zip(range(len(header)), kinds, strict=True))
    # By position, as two columns may have one name.
    table = read_csv(
        pa.BufferReader(text),
        ReadOptions(
            column_names=list(map(str, range(len(header)))),
            skip_rows_after_names=1,
            block_size=min(max(len(text), 1 << 10), 1 << 28),
        ),
        ParseOptions(newlines_in_values=True),
        ConvertOptions(
            column_types={str(n): pa.type_for_alias(kind) for n, kind in known.items()},
            null_values=[""],
            strings_can_be_null=True,
        ),
    )
    columns = [each.combine_chunks() for each in table.columns]
    columns = [remove_guard(each) if each.type == pa.string() else each for each in columns]
    if types != WIDE:
        return pa.table(columns, names=names.to_pylist())
    values = np.array([each.to_numpy(zero_copy_only=False) for each in columns[1:]]).T
    return Wide.of(columns[0], names[1:], values, np.arange(len(values)))


def _may_be_large(result: Finished, path: str) -> bool:
    """Text is at most a few times the size of what it is rendered from."""
    if path in result.saved:
        return True
    content = result.contents.get(path)
    if isinstance(content, Wide):
        return 8 * len(content.sample_ids) * len(content.column_ids) > 1 << 27
    return (
        content is not None
        and (len(content) if isinstance(content, bytes) else content.nbytes) > 1 << 27
    )


def _not_a_result(path: Path, why: str) -> InputError:
    return InputError(
        "not_a_result",
        f"{path} cannot be loaded: {why}. Name a folder of results, or a job's results.zip.",
    )


class _Pipe(io.RawIOBase):
    """Collects what an archive writes."""

    def __init__(self) -> None:
        self._chunks: list[bytes] = []

    def write(self, data: bytes) -> int:  # type: ignore[override]
        self._chunks.append(bytes(data))
        return len(data)

    def drain(self) -> bytes:
        chunks, self._chunks = self._chunks, []
        return b"".join(chunks)
