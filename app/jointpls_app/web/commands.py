"""A job's request as shell commands."""

import json
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath
from typing import Any

from jointpls.notices import quoted
from jointpls.request.datasets import COMPANION_ENDINGS, KINDS_BY_ENDING
from jointpls.request.places import BLOCK_FIELDS, DATASET_FIELDS, NESTED_FIELDS, dataset_places

# By id, the parameters of each dataset that has not been deleted.
Uploads = Mapping[str, Mapping[str, Any]]
Flags = Iterator[tuple[str, str | None]]  # each one's field, and its value unless it is a switch

READING_OPTIONS = ("samples_in", "sheet", "id_column", "group_column", "values", "feature_column")
DELETED = "DELETED_FILE"
NEXT_LINE = " \\\n  "


def curl(address: str, spec: Mapping[str, Any]) -> str:
    return NEXT_LINE.join(
        [
            f"curl {shlex.quote(f'{address}/api/v1/jobs')}",
            '-H "Authorization: Bearer $JOINTPLS_TOKEN"',
            f"-d {shlex.quote(_json(spec))}",
        ]
    )


def run(address: str, spec: Mapping[str, Any], uploads: Uploads) -> str:
    """To be run in a folder that holds the files, under the names that they were uploaded with."""
    flags = [flag for field, value in spec.items() for flag in _flags(field, value, uploads)]
    # To `run`, a list of one is a number, which would leave the count of components open.
    keeps = [spec.get("keep_x"), spec.get("keep_y"), *(own.get("keep") for own in _blocks(spec))]
    if any(isinstance(keep, list) and len(keep) == 1 for keep in keeps):
        flags += [] if spec.get("components") else [("components", "1")]
    service = f"JOINTPLS_URL={shlex.quote(address)} " if spec.get("model") else ""
    lines = (shlex.join(_flag(field, value)) for field, value in flags)
    return NEXT_LINE.join([f"{service}jointpls run", *lines, "--out results"])


def caveats(spec: Mapping[str, Any], uploads: Uploads) -> Iterator[str]:
    """What must be done before the `run` command gives this job, or why it cannot."""
    ids = dataset_ids(spec)
    if ids - uploads.keys():
        yield f"A file has been deleted. Put its name in place of {DELETED}."
    # Two sheets of one workbook share a name, and rightly so.
    sources = Counter((each["filename"], each.get("sheet")) for each in uploads.values())
    for name in sorted({name for (name, _), count in sources.items() if count > 1}):
        yield f"Several uploads are named {name}. If they differ, give each its own name or path."
    for name in sorted({each["filename"] for each in uploads.values() if each.get("bim")}):
        own = COMPANION_ENDINGS[".pgen" if ".pgen" in name.lower() else ".bed"]
        endings = " and ".join(f".{ending}" for ending in own.values())
        yield f"{name} needs its {endings} beside it, under the same name."
    given = [spec.get(field) for field in DATASET_FIELDS]
    given += [own.get(option) for own in _blocks(spec) for option in ("data", "groups", "genes")]
    with_flags = {_as_list(each)[0] for each in given if each}
    for upload in (uploads[each] for each in sorted(ids - with_flags) if each in uploads):
        if chosen := [option for option in READING_OPTIONS if upload.get(option)]:
            yield (
                f"No flag gives the {' or '.join(chosen).replace('_', ' ')} that you chose for "
                f"{upload['filename']}. Save just those columns as a CSV, or use the API."
            )
    for column in (*_as_list(spec.get("outcome")), *_as_list(spec.get("covariates"))):
        if "," in column:
            yield f"A comma would split the column {quoted(column)}. Rename it, or use the API."


def dataset_ids(spec: Mapping[str, Any]) -> set[str]:
    return {place.holder[place.key] for place in dataset_places(dict(spec))}


def _blocks(spec: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    return list((spec.get("blocks") or {}).values())


def _as_list(value: str | list[str] | None) -> list[str]:
    return [value] if isinstance(value, str) else value or []


def _flags(field: str, value: Any, uploads: Uploads) -> Flags:
    if value is None or value == []:
        return
    if field == "blocks":
        for name, options in value.items():
            yield from _block_flags(name, options, uploads)
    elif field in DATASET_FIELDS:
        levels = _as_list(value)
        yield from ((field, _filename(level, uploads)) for level in levels)
        yield from _reading_flags(field, uploads.get(levels[0], {}))
    elif isinstance(value, bool):
        yield field if value else f"no_{field}", None
    elif field.endswith("_prepare"):
        yield from ((field, _json(_with_filenames(step, uploads))) for step in value)
    elif isinstance(value, dict):
        yield field, _json(_with_filenames(value, uploads))
    elif isinstance(value, list) and any(isinstance(item, list) for item in value):
        yield field, _json(value)
    else:
        yield field, ",".join(map(str, value)) if isinstance(value, list) else str(value)


def _block_flags(name: str, options: Mapping[str, Any], uploads: Uploads) -> Flags:
    """What `--x-OPTION VALUE` says of x, `--block-OPTION NAME=VALUE` says of a named block."""
    for option, value in options.items():
        for field, text in _flags(BLOCK_FIELDS[option].format("x"), value, uploads):
            words = [word for word in field.split("_") if word != "x"]
            yield "_".join(["block", *words]), f"{name}={text}"


def _reading_flags(field: str, upload: Mapping[str, Any]) -> Flags:
    for option in READING_OPTIONS:
        if upload.get(option):
            yield f"{field}_{option}", upload[option]
    if upload and DATASET_FIELDS[field] == "groups":
        ending = PurePosixPath(upload["filename"].lower().removesuffix(".gz")).suffix
        if upload["kind"] != KINDS_BY_ENDING.get(ending, "groups"):
            yield f"{field}_kind", upload["kind"]


def _flag(field: str, value: str | None) -> list[str]:
    name = f"--{field.replace('_', '-')}"
    if value is None:
        return [name]
    return [f"{name}={value}"] if value.startswith("-") else [name, value]


def _with_filenames(options: Mapping[str, Any], uploads: Uploads) -> dict[str, Any]:
    return {
        key: _filename(value, uploads) if value and key in NESTED_FIELDS else value
        for key, value in options.items()
    }


def _filename(dataset_id: str, uploads: Uploads) -> str:
    upload = uploads.get(dataset_id)
    return upload["filename"] if upload else DELETED


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
