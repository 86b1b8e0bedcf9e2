"""From the flags of `jointpls run` to the uploads and the job that they stand for."""

import argparse
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from jointpls.request.datasets import (
    COMPANION_ENDINGS,
    COMPANION_KINDS,
    KINDS_BY_ENDING,
    DatasetKind,
    DatasetSpec,
)
from jointpls.request.spec import DATASET_FIELDS, JobSpec
from jointpls.request.validation import explain
from jointpls_app.cli.flags import flag, upload_options
from jointpls_app.cli.terminal import CommandError

Model = TypeVar("Model", bound=BaseModel)


@dataclass(frozen=True)
class Upload:
    path: Path
    spec: DatasetSpec
    # To be uploaded first, by the parameter that is to name each.
    companions: Mapping[str, "Upload"]


@dataclass(frozen=True)
class Request:
    """A job, less the ids that uploading its files will give."""

    fields: dict[str, Any]
    uploads: dict[str, Upload]  # by dotted path

    @property
    def paths(self) -> list[Path]:
        """Of every file that it uploads."""
        uploads = self.uploads.values()
        return [each.path for own in uploads for each in (own, *own.companions.values())]

    def with_ids(self, ids: dict[str, str]) -> dict[str, Any]:
        for field, dataset_id in ids.items():
            holder, key = _place(self.fields, field)
            holder[key] = dataset_id
        return self.fields


def request_from(arguments: argparse.Namespace) -> Request:
    """The request, checked as far as it can be before anything is uploaded."""
    given = {name: value for name, value in vars(arguments).items() if value is not None}
    fields: dict[str, Any] = {}
    for name in sorted(name for name in given if name.partition(".")[0] in JobSpec.model_fields):
        holder, key = _place(fields, name)
        if key in holder:
            outer = flag(name.partition(".")[0])
            raise CommandError(f"{flag(name)} repeats a field of {outer}. Give it once.")
        holder[key] = given[name]
    for field in fields.keys() & DATASET_FIELDS:
        if isinstance(fields[field], list) and len(fields[field]) == 1:
            fields[field] = fields[field][0]

    paths = {}
    for field in [*DATASET_FIELDS, *_nested_files(fields)]:
        if field in DATASET_FIELDS and field not in fields:
            if stray := [each for each in upload_options(field) if f"{field}_{each}" in given]:
                raise CommandError(f"{flag(f'{field}_{stray[0]}')} needs {flag(field)}.")
            continue
        holder, key = _place(fields, field)
        paths[field], holder[key] = Path(str(holder[key])), "file"
    spec = _checked(JobSpec, fields)
    uploads = {
        field: _upload(field, paths[field], kind, given)
        for field, kind in _kinds(spec, paths, given).items()
    }
    return Request(fields, uploads)


def _kinds(spec: JobSpec, paths: dict[str, Path], given: dict[str, Any]) -> dict[str, DatasetKind]:
    """Each file's kind: as a flag says, else by its ending, else the usual one for its role."""
    usual: dict[str, DatasetKind] = {}
    known: dict[str, DatasetKind] = {}
    for field, (_, kinds) in spec.datasets().items():
        # As a sheet, the output of featureCounts keeps its column of lengths.
        usual[field] = "samples" if field.endswith(".lengths") else kinds[0]
        by_ending = KINDS_BY_ENDING.get(_ending(paths[field]))
        if (kind := given.get(f"{field}_kind", by_ending)) in kinds:
            known[field] = kind
    for block in filter(spec.window, "xy"):
        maps = [field for field in (f"{block}_groups", f"{block}_genes") if field in usual]
        # A window needs regions, and a table of them has no telling ending.
        if "regions" not in map(known.get, maps):
            usual |= dict.fromkeys([field for field in maps if field not in known][:1], "regions")
    return usual | known


def _nested_files(fields: dict[str, Any]) -> list[str]:
    def names(holder: object, key: str) -> bool:
        return isinstance(holder, dict) and bool(holder.get(key))

    windows = [
        f"{b}_window.positions" for b in "xy" if names(fields.get(f"{b}_window"), "positions")
    ]
    steps = [
        (block, *step) for block in "xy" for step in enumerate(fields.get(f"{block}_prepare", []))
    ]
    levels = [
        f"{field}.{level}"
        for field in DATASET_FIELDS
        if isinstance(fields.get(field), list)
        for level in range(1, len(fields[field]))
    ]
    return (
        levels
        + windows
        + [f"{b}_prepare.{n}.lengths" for b, n, step in steps if names(step, "lengths")]
    )


def _upload(field: str, path: Path, kind: DatasetKind, given: dict[str, Any]) -> Upload:
    if path.is_dir() or not path.exists():
        raise CommandError(f"{flag(re.sub(r'[.][0-9]$', '', field))}: there is no file {path}")
    options = {"kind": kind, "filename": path.name.encode(errors="replace").decode()}
    for option in upload_options(field) if field in DATASET_FIELDS else []:
        options |= {option: given[name]} if (name := f"{field}_{option}") in given else {}
    endings = COMPANION_ENDINGS.get(_ending(path), {}) if kind == "matrix" else {}
    companions = {
        name: _upload(field, _beside(path, ending, field), COMPANION_KINDS[name], {})
        for name, ending in endings.items()
    }
    return Upload(path, _checked(DatasetSpec, options, field), companions)


def _ending(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _beside(bed: Path, ending: str, field: str) -> Path:
    stem = bed.name[: bed.name.lower().rindex(_ending(bed))]
    names = [
        f"{stem}.{each}{packed}"
        for each in (ending, ending.upper())
        for packed in ("", ".gz", ".zst")
    ]
    if found := next(filter(Path.is_file, map(bed.with_name, names)), None):
        return found
    raise CommandError(f"{flag(field)}: {bed.name} needs {bed.with_name(names[0])} beside it.")


def _place(fields: dict[str, Any], path: str) -> tuple[Any, str | int]:
    """The object that holds the last part of a dotted path, and that part."""
    field, _, level = path.partition(".")
    if field in DATASET_FIELDS and isinstance(fields.get(field), list):
        return fields[field], int(level or 0)
    *outer, key = path.split(".")
    holder: Any = fields
    for part in outer:
        holder = holder[int(part)] if isinstance(holder, list) else holder.setdefault(part, {})
    if not isinstance(holder, dict):
        raise CommandError(f"{flag(path)} contradicts the value given for {flag(outer[0])}.")
    return holder, key


def _checked(model: type[Model], fields: dict[str, Any], prefix: str = "") -> Model:
    def label(field: str) -> str:
        return flag(f"{prefix}_{field}" if prefix else field)

    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise CommandError("\n".join(explain(e, label=label) for e in error.errors())) from None
