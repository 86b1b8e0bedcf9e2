"""The flags of `jointpls run`, derived from the models of a job and of an upload."""

import argparse
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from jointpls.data.named_blocks import BLOCK_DATASETS, reading_keys, reading_options
from jointpls.request.datasets import DatasetSpec
from jointpls.request.places import BLOCK_FIELDS, DATASET_FIELDS, OTHER_KINDS
from jointpls.request.spec import JobSpec
from jointpls_app.cli.named import ByName
from jointpls_app.cli.parser import Once

Schema = dict[str, Any]

STEP_HELP = "Repeat it for each step, as in log:offset=1 or counts:unit=rpkm,lengths=FILE."


LEVEL_HELP = "Repeat it for each level."
USAGE = """%(prog)s --x FILE (--y FILE | --samples FILE --outcome COLUMN) --out DIR [...]
       %(prog)s --block NAME=FILE [--block NAME=FILE ...] --out DIR [...]"""


def flag(field: str) -> str:
    """For a field of a named block, with that name: `--block-keep rna`."""
    match field.split("."):
        case ["blocks", name, *path] if path:
            option = ".".join(each for each in path if not each.isdigit())
            return f"{flag(f'block.{option}')} {name}"
        case ["cv", option, name, *_] if option in ("keep", "keep_outer", "orthogonal"):
            return f"{flag(f'cv.{option}')} {name}"
        case ["block", "data"]:
            return "--block"
    return f"--{field.replace('_', '-').replace('.', '-')}"


def with_flags(message: str) -> str:
    """A message with flags in place of named blocks' fields, which look nothing like them."""
    field = rf'(?<![\w"/.-])blocks\.[\w-]+\.(?:{"|".join(BLOCK_FIELDS)})\b(?!\.\w)'
    return re.sub(field, lambda found: flag(found[0]), message)


def add_run_flags(parser: argparse.ArgumentParser) -> None:
    """A field of a nested object is stored under its dotted path, such as `cv.folds`."""
    parser.usage = USAGE
    parser.set_defaults(refuse=parser.error)
    parser.epilog = "Uses the service at JOINTPLS_URL, or else this machine's cores."
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="for the results")
    parser.add_argument(
        "--workers",
        type=int,
        metavar="N",
        help="without a service: the cores to use (default: all)",
    )
    again = "repeat the request of these results, on the files of the same names in this folder"
    parser.add_argument("--again", type=Path, metavar="DIR", help=again)
    files = parser.add_argument_group("files")
    blocks = parser.add_argument_group(
        "named blocks",
        "In place of --x and --y. Each flag takes a block's name, and is repeated for each block, "
        "as in --block rna=rna.csv --block protein=protein.csv --block-keep rna=20,10.",
    )
    analysis = parser.add_argument_group("analysis (separate the items of a list with commas)")
    reading = parser.add_argument_group("how the files are read")
    upload_schemas, job = DatasetSpec.model_json_schema()["properties"], JobSpec.model_json_schema()
    for field, schema in job["properties"].items():
        if field in DATASET_FIELDS:
            text = schema["description"]
            many = any(form.get("type") == "array" for form in _forms(schema))
            files.add_argument(
                flag(field),
                type=Path,
                action="append" if many else Once,
                metavar="FILE",
                help=f"{text} {LEVEL_HELP}" if many else text,
            )
            for option in reading_options(field):
                options = _reading(field, option, upload_schemas)
                reading.add_argument(*_spellings(f"{field}_{option}"), **options)
        elif field == "blocks":
            _add_block_flags(blocks, job["$defs"], upload_schemas)
            text = "All blocks at once, as JSON with files in place of datasets' ids."
            blocks.add_argument(flag(field), type=_json, metavar="JSON", help=text)
        elif field.endswith("_prepare"):
            text = f"{schema['description']} {STEP_HELP}"
            analysis.add_argument(
                flag(field), type=_steps, action="extend", metavar="STEP", help=text
            )
        elif parts := _parts(schema, job["$defs"]):
            text = f"{schema['description']} As JSON, or by the flags below."
            analysis.add_argument(flag(field), type=_json, metavar="JSON", help=text)
            if any(form.get("const") is False for form in _forms(schema)):
                _add_negation(analysis, field)
            for part, own in parts.items():
                _add(analysis, f"{field}.{part}", own)
        else:
            _add(analysis, field, schema)


def _add_block_flags(group: argparse._ArgumentGroup, models: Schema, uploads: Schema) -> None:
    """What `--x-OPTION VALUE` says of x, `--block-OPTION NAME=VALUE` says of a named block."""
    for key, schema in models["BlockSpec"]["properties"].items():
        field, text = f"block.{key}", schema["description"]
        if key == "groups":
            options = {"type": lambda file: [Path(file)], "action": "extend", "metavar": "FILE"}
            _add_by_name(group, field, options | {"help": f"{text} {LEVEL_HELP}"})
        elif key in BLOCK_DATASETS:
            _add_by_name(group, field, {"type": Path, "metavar": "FILE", "help": text})
        elif key == "prepare":
            options = {"type": _steps, "action": "extend", "metavar": "STEP"}
            _add_by_name(group, field, options | {"help": f"{text} {STEP_HELP}"})
        elif parts := _parts(schema, models):
            text = f"{text} As JSON, or by the flags below."
            _add_by_name(group, field, {"type": _json, "metavar": "JSON", "help": text})
            for part, own in parts.items():
                _add_by_name(group, f"{field}.{part}", _options(own))
        else:
            _add_by_name(group, field, _options(schema))
    for dataset, like in BLOCK_DATASETS.items():
        for key, option in reading_keys(dataset).items():
            _add_by_name(group, f"block.{key}", _reading(like, option, uploads))


def _add_by_name(group: argparse._ArgumentGroup, field: str, options: dict[str, Any]) -> None:
    """`options` are those of a flag that takes the value alone."""
    choices = options.get("choices")
    form = f"{{{','.join(choices)}}}" if choices else options["metavar"]
    group.add_argument(
        *_spellings(field),
        dest=field,
        action=ByName,
        read=options.get("type", str),
        extends=options.get("action") == "extend",
        metavar=f"NAME={form}",
        help=options["help"],
    )


def _parts(schema: Schema, models: Schema) -> dict[str, Schema]:
    """The fields of a nested object; none if this is not one."""
    nested = next((form["$ref"] for form in _forms(schema) if "$ref" in form), None)
    return models[nested.rpartition("/")[2]]["properties"] if nested else {}


def _spellings(field: str) -> list[str]:
    """--x-group-column is easier to say than --x-groups-group-column."""
    return list(dict.fromkeys([flag(field), flag(field).replace("-groups-group-", "-group-")]))


def _reading(field: str, option: str, uploads: Schema) -> dict[str, Any]:
    if option != "kind":
        return _options(uploads[option])
    kinds = [DATASET_FIELDS[field], *OTHER_KINDS[field]]
    return {"choices": kinds, "help": "Left out, the file's ending decides."}


def _add(group: argparse._ArgumentGroup, field: str, schema: Schema) -> None:
    if each := next(_forms(schema)).get("additionalProperties"):
        _add_by_name(group, field, _options(each | {"description": schema["description"]}))
    elif group.add_argument(flag(field), dest=field, **_options(schema)).nargs == 0:
        _add_negation(group, field)


def _add_negation(group: argparse._ArgumentGroup, field: str) -> None:
    group.add_argument(flag(f"no_{field}"), dest=field, nargs=0, const=False)


def _options(schema: Schema) -> dict[str, Any]:
    """The arguments of `add_argument` for a field with this JSON schema."""
    forms = list(_forms(schema))
    types = {form.get("type") for form in forms}
    options: dict[str, Any] = {"help": schema["description"].replace("%", "%%")}
    if types == {"boolean"}:
        return options | {"nargs": 0, "const": True}
    if len(forms) == 1 and "enum" in forms[0]:
        return options | {"choices": forms[0]["enum"]}
    options["type"] = partial(_value, schema)
    if types == {"array"}:
        return options | {"action": "extend", "metavar": "LIST"}
    return options | {"metavar": "N" if types & {"integer", "number"} else "TEXT"}


def _forms(schema: Schema) -> Iterator[Schema]:
    if "anyOf" in schema:
        for member in schema["anyOf"]:
            yield from _forms(member)
    elif schema.get("type") != "null":
        yield schema


def _value(schema: Schema, text: str) -> Any:
    """The JSON value that `text` stands for. Whether it is allowed is for the model to say."""
    forms = {form.get("type"): form for form in _forms(schema)}
    if "array" in forms and text.startswith("[["):
        return json.loads(text)
    if "array" in forms and ("," in text or len(forms) == 1):
        return [_value(forms["array"]["items"], item.strip()) for item in text.split(",")]
    for name, number in (("integer", int), ("number", float)):
        if name in forms:
            with suppress(ValueError):
                return number(text)
    return text


def _steps(text: str) -> list[Any]:
    """`name:option=value,…`, or JSON. The model turns the options' text into numbers."""
    if text.lstrip().startswith(("[", "{")):
        steps = _json(text)
        return steps if isinstance(steps, list) else [steps]
    name, _, options = text.partition(":")
    pairs = (option.partition("=") for option in options.split(",") if option)
    given = [(key.strip(), value.strip()) for key, _, value in pairs]
    return [_object([("step", name.strip()), *given])]


def _json(text: str) -> Any:
    return json.loads(text, object_pairs_hook=_object)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    # It brings all the API's models, which few commands need.
    from jointpls_app.services.errors import Invalid, without_repeats

    try:
        return without_repeats(pairs)
    except Invalid as refusal:
        raise argparse.ArgumentTypeError(refusal.detail) from None
