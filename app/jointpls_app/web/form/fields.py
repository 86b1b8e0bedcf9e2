"""The form's controls, derived from the schema of a request. A new field appears by itself."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from jointpls.request.analyses import KINDS
from jointpls.request.datasets import DatasetKind
from jointpls.request.places import (
    BLOCK_FIELDS,
    BLOCKS,
    DATASET_FIELDS,
    NESTED_FIELDS,
    OTHER_KINDS,
    flat_options,
)
from jointpls.request.spec import JobSpec
from jointpls_app.web.form import words
from jointpls_app.web.wording import matrices

Schema = dict[str, Any]

SHEET_COLUMNS = ("outcome", "study", "subject", "covariates")
SET_BY_THE_QUESTION = ("kind", "model")
# What a request with `blocks` has in place of the flat fields. One set of controls fills either.
BY_NAME = ("blocks", *(f"cv.{option}" for option in BLOCK_FIELDS))


@dataclass(frozen=True)
class Field:
    name: str  # its dotted path in a request or a block, or its name in a step
    control: str
    words: words.Words
    questions: tuple[str, ...] = ()  # that it is asked for; all, if empty
    kinds: tuple[DatasetKind, ...] = ()
    choices: tuple[str, ...] = ()
    default: Any = None
    of_block: bool = False  # then each block has a copy


OUTER_LEVEL = Field("level", "file", words.OUTER_LEVEL, kinds=("gene_sets", "groups"))
BLOCK_NAME = Field("name", "text", words.BLOCK_NAME, ("several",))


@cache
def of_job() -> dict[str, Field]:
    found = {}
    for path, schema in _flattened(_schema()["properties"]):
        if path in (*SET_BY_THE_QUESTION, *BY_NAME) or _option(path, "y"):
            continue
        name = _option(path, "x") or path
        field = _field(path, schema, words.FIELDS.get(name), _questions(path))
        found[name] = replace(field, name=name, of_block=name != path)
    return found


def blocks_of(spec: Mapping[str, Any]) -> list[dict[str, Any]]:
    """What a request of either form says of each block, under the names of its controls."""
    cv = spec.get("cv") or {}
    if not (named := spec.get("blocks")):
        return [flat_options(spec, name) | {"cv": flat_options(cv, name)} for name in BLOCKS]
    by_name = {option: cv[option] for option in BLOCK_FIELDS if cv.get(option)}
    return [
        own | {"name": name, "cv": {option: each.get(name) for option, each in by_name.items()}}
        for name, own in named.items()
    ]


def blocks_to_predict(model: Mapping[str, Any], spec: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Those that a fit predicts from, with any files that an earlier prediction gave them."""
    names, given = list(matrices(model)), matrices(spec)
    if len(names) + bool(model.get("outcome")) > 2:
        return [{"name": name, "data": given.get(name)} for name in names]
    data = next(iter(given.values()), None)
    return [{"name": names[0] if model.get("blocks") else None, "data": data}]


@cache
def of_steps() -> dict[str, tuple[words.Words, list[Field]]]:
    """Each preparation step's words and options."""
    steps = {}
    for schema in _schema()["$defs"].values():
        options = dict(schema.get("properties", {}))
        if step := options.pop("step", {}).get("const"):
            own = [_field(n, each, words.STEP_OPTIONS.get(n), ()) for n, each in options.items()]
            steps[step] = words.STEPS.get(step, words.Words(step, schema["description"])), own
    return steps


def advanced() -> dict[str, list[Field]]:
    """By heading: every field that the form does not show from the start."""
    left = {name: field for name, field in of_job().items() if name not in words.MAIN_FIELDS}
    sections = {
        heading: [left.pop(name) for name in section if name in left]
        for heading, section in words.ADVANCED.items()
    }
    return sections | ({"Other": list(left.values())} if left else {})


@cache
def _schema() -> Schema:
    return JobSpec.model_json_schema()


def _flattened(properties: Schema) -> Iterator[tuple[str, Schema]]:
    """An object's fields under dotted names, after a switch for it if it can be false."""
    for name, schema in properties.items():
        forms = list(_forms(schema))
        nested = next((form["$ref"] for form in forms if "$ref" in form), None)
        if not nested:
            yield name, schema
            continue
        if any(form.get("const") is False for form in forms):
            yield name, {"type": "boolean", "default": True, "description": schema["description"]}
        for part, own in _schema()["$defs"][nested.rpartition("/")[2]]["properties"].items():
            yield f"{name}.{part}", own


def _forms(schema: Schema) -> Iterator[Schema]:
    for member in schema.get("anyOf", ()):
        yield from _forms(member)
    if "anyOf" not in schema and schema.get("type") != "null":
        yield schema


def _field(name: str, schema: Schema, own: words.Words | None, questions: tuple[str, ...]) -> Field:
    forms = list(_forms(schema))
    types = {form.get("type") for form in forms}
    choices = tuple(forms[0].get("enum", ()))
    kinds = NESTED_FIELDS.get(name.rpartition(".")[2], ())
    if name in DATASET_FIELDS:
        kinds = (DATASET_FIELDS[name], *OTHER_KINDS.get(name, ()))
    if kinds:
        control = "levels" if "array" in types else "file"
    elif name in SHEET_COLUMNS:
        control = "columns" if "array" in types else "column"
    elif name.endswith("_prepare"):
        control = "steps"
    elif choices:
        control = "choice"
    elif types == {"boolean"}:
        control = "switch"
    elif types == {"string"}:
        control = "text"
    else:
        control = "list" if types == {"array"} else "numbers" if "array" in types else "number"
    own = own or words.Words(name, schema.get("description", ""))
    return Field(name, control, own, questions, kinds, choices, schema.get("default"))


def _option(path: str, block: str) -> str | None:
    """A flat field of this block, without the block: `cv.keep` for `cv.keep_x`."""
    options = {field.format(block): option for option, field in BLOCK_FIELDS.items()}
    own = ".".join(options.get(part, part) for part in path.split("."))
    return own if own != path else None


def _questions(path: str) -> tuple[str, ...]:
    name = path.partition(".")[0]
    asked = {
        **dict.fromkeys(("blocks", "several", "trait", "studies"), name != "weights"),
        "association": name in KINDS["association"].flat_fields(),
        "predict": name in KINDS["predict"].flat_fields(),
    }
    return tuple(question for question, is_asked in asked.items() if is_asked)
