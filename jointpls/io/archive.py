"""A result as the files that users keep, in a folder or a zip, and read back from them.

The tables are the CSV files and gene lists themselves. `result.json` adds what they cannot say:
the request, the inputs' names and checksums, the warnings, and the columns' types.
"""

import io
import json
import re
import zipfile
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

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
from jointpls.io.stored_results import RESULTS
from jointpls.io.versions import NewerFormat
from jointpls.notices import InputError, examples
from jointpls.report.finished import Finished, Opener
from jointpls.request.stored import DATASET_FORMAT, JOB_FORMAT, dataset_spec

WIDE = "wide"
# Without a manifest, these columns are still text even if every cell looks like a number.
LABELS = ("sample", "feature", "gene", "genes", "group", "study", "set", "id", "column", "towards")
LIST_COLUMNS = {".txt": ["gene"], ".rnk": ["gene", "score"]}
_OURS = re.compile(rf"(gene_lists/)?[\w-]+\.(csv|txt|rnk|gmt)|{SUMMARY}|{MODEL}")


def file_chunks(result: Finished, path: str) -> Iterator[bytes]:
    """One of the result's `files`."""
    if path in result.saved:
        with result.saved[path]() as file:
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
    try:
        if path.is_dir():
            found = filter(Path.is_file, (*path.glob("*"), *path.glob("gene_lists/*")))
            names = [each.relative_to(path).as_posix() for each in found]
            return _read(path, names, lambda name: partial(io.BytesIO, (path / name).read_bytes()))
        archive = zipfile.ZipFile(path)
        return _read(path, archive.namelist(), lambda name: partial(archive.open, name))
    except (zipfile.BadZipFile, json.JSONDecodeError, KeyError, TypeError) as error:
        raise _not_a_result(path, "it is damaged, or holds something else") from error
    except FileNotFoundError:
        raise _not_a_result(path, "there is no such folder or file") from None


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
    loaders = {name: partial(_parsed, name, saved[name], own) for name, own in types.items()}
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
    }
    return json.dumps(manifest, indent=1, ensure_ascii=False).encode()


def _first_manifest(origin: Path, names: list[str], summary: dict[str, Any]) -> dict[str, Any]:
    """For what version 0.1.0 wrote: the same files, without a manifest or a model."""
    written = datetime.fromtimestamp(origin.stat().st_mtime, UTC)
    return {
        **dict.fromkeys(["format", "summary_version", "request_version"], 1),
        **{"id": "", "finished_at": written.isoformat(), "inputs": {}, "warnings": []},
        "request": summary["settings"],
        "files": dict.fromkeys(names),
    }


def _types(content: Content) -> str | None:
    """Those of a table's columns, with spaces between them."""
    if isinstance(content, Wide | bytes):
        return WIDE if isinstance(content, Wide) else None
    types = (getattr(each, "value_type", each) for each in content.schema.types)
    return " ".join(map(str, types))


def _parsed(path: str, opened: Opener, types: str | None) -> Content:
    suffix = Path(path).suffix
    with opened() as file:
        text = file.read()
    try:
        if suffix == ".csv":
            return _parsed_csv(text, types)
        if suffix not in (*LIST_COLUMNS, ".gmt"):
            return text
        rows = [line.split("\t") for line in text.decode().split("\n")[:-1]]
        if suffix == ".gmt":
            columns = {"name": [row[0] for row in rows], "description": [row[1] for row in rows]}
            genes = pa.array([row[2:] for row in rows], pa.list_(pa.string()))
            return pa.table(
                {name: pa.array(cells, pa.string()) for name, cells in columns.items()}
                | {"genes": genes}
            )
        table = {
            name: pa.array([row[n] for row in rows], pa.string())
            for n, name in enumerate(LIST_COLUMNS[suffix])
        }
        return pa.table(
            table | ({"score": table["score"].cast(pa.float64())} if suffix == ".rnk" else {})
        )
    except (ValueError, IndexError) as error:
        raise InputError(
            "not_a_result", f"{path} is no longer as it was written. Restore it, or run again."
        ) from error


def _parsed_csv(text: bytes, types: str | None) -> Content:
    import csv

    from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, read_csv

    header = next(csv.reader(io.TextIOWrapper(io.BytesIO(text), "utf-8", newline="")))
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
