"""The flags of `jointpls run`, derived from the models of a job and of an upload."""

import argparse
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from app.cli.terminal import CommandError
from app.specs.datasets import DatasetSpec
from app.specs.jobs import DATASET_FIELDS, JobSpec
from app.specs.validation import explain

Schema = dict[str, Any]
Model = TypeVar("Model", bound=BaseModel)

UPLOAD_OPTIONS = [name for name in DatasetSpec.model_fields if name not in ("kind", "filename")]
ONLY_FOR_KIND = {"samples_in": "matrix", "group_column": "groups"}


@dataclass(frozen=True)
class Request:
    """A job, less the ids that uploading its files will give."""

    fields: dict[str, Any]
    uploads: dict[str, tuple[Path, DatasetSpec]]


def flag(field: str) -> str:
    return f"--{field.replace('_', '-')}"


def add_run_flags(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s --x FILE (--y FILE | --samples FILE --outcome COLUMN) --out DIR [...]"
    parser.epilog = "Uses the service at JOINTPLS_URL, or else starts a temporary one."
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="for the results")
    parser.add_argument(
        "--workers", type=int, default=1, metavar="N", help="of a temporary service (default: 1)"
    )
    files = parser.add_argument_group("files")
    analysis = parser.add_argument_group("analysis (separate the items of a list with commas)")
    reading = parser.add_argument_group("how the files are read")
    upload_schemas = DatasetSpec.model_json_schema()["properties"]
    for field, schema in JobSpec.model_json_schema()["properties"].items():
        if field not in DATASET_FIELDS:
            analysis.add_argument(flag(field), **_options(schema))
            continue
        required = JobSpec.model_fields[field].is_required()
        files.add_argument(
            flag(field), type=Path, metavar="FILE", required=required, help=schema["description"]
        )
        for option in _upload_options(field):
            name = flag(f"{field}_{option}")
            # --x-group-column is easier to say than --x-groups-group-column.
            spellings = dict.fromkeys([name, name.replace("-groups-group-", "-group-")])
            reading.add_argument(*spellings, **_options(upload_schemas[option]))


def request_from(arguments: argparse.Namespace) -> Request:
    """The request, checked as far as it can be before anything is uploaded."""
    given = {name: value for name, value in vars(arguments).items() if value is not None}
    uploads = {}
    for field, kind in DATASET_FIELDS.items():
        names = {option: f"{field}_{option}" for option in _upload_options(field)}
        options = {option: given[name] for option, name in names.items() if name in given}
        if path := given.get(field):
            if path.is_dir() or not path.exists():
                raise CommandError(f"{flag(field)}: there is no file {path}")
            filename = path.name.encode(errors="replace").decode()
            spec = _checked(DatasetSpec, {"kind": kind, "filename": filename, **options}, field)
            uploads[field] = (path, spec)
        elif options:
            raise CommandError(f"{flag(names[next(iter(options))])} needs {flag(field)}.")
    fields = {
        name: given[name] for name in JobSpec.model_fields if name in given and name not in uploads
    }
    _checked(JobSpec, fields | {field: field for field in uploads})
    return Request(fields, uploads)


def _checked(model: type[Model], fields: dict[str, Any], prefix: str = "") -> Model:
    def label(field: str) -> str:
        return flag(f"{prefix}_{field}" if prefix else field)

    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise CommandError("\n".join(explain(e, label=label) for e in error.errors())) from None


def _upload_options(field: str) -> list[str]:
    kind = DATASET_FIELDS[field]
    return [option for option in UPLOAD_OPTIONS if ONLY_FOR_KIND.get(option, kind) == kind]


def _options(schema: Schema) -> dict[str, Any]:
    """The arguments of `add_argument` for a field with this JSON schema."""
    forms = list(_forms(schema))
    types = {form.get("type") for form in forms}
    options: dict[str, Any] = {"help": schema["description"].replace("%", "%%")}
    if types == {"boolean"}:
        return options | {"action": argparse.BooleanOptionalAction}
    if len(forms) == 1 and "enum" in forms[0]:
        return options | {"choices": forms[0]["enum"]}
    metavar = "N" if types & {"integer", "number"} else "TEXT"
    return options | {"type": partial(_value, schema), "metavar": metavar}


def _forms(schema: Schema) -> Iterator[Schema]:
    if "anyOf" in schema:
        for member in schema["anyOf"]:
            yield from _forms(member)
    elif schema.get("type") != "null":
        yield schema


def _value(schema: Schema, text: str) -> Any:
    """The JSON value that `text` stands for. Whether it is allowed is for the model to say."""
    forms = {form.get("type"): form for form in _forms(schema)}
    if "array" in forms and ("," in text or len(forms) == 1):
        return [_value(forms["array"]["items"], item.strip()) for item in text.split(",")]
    for name, number in (("integer", int), ("number", float)):
        if name in forms:
            with suppress(ValueError):
                return number(text)
    return text
