"""A request as a person gives it: with files or frames where a job has datasets' ids."""

import hashlib
import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field, replace
from itertools import product
from numbers import Number
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from pydantic import BaseModel, ValidationError

from jointpls.data.named_blocks import (
    BLOCK_DATASETS,
    BLOCK_KEYS,
    check_blocks,
    mudata_in,
    reading_keys,
    reading_options,
    with_blocks,
)
from jointpls.notices import InputError
from jointpls.request.datasets import (
    COMPANION_ENDINGS,
    COMPANION_KINDS,
    KINDS_BY_ENDING,
    DatasetKind,
    DatasetSpec,
)
from jointpls.request.field_types import MAX_LEVELS
from jointpls.request.places import (
    BLOCK_FIELDS,
    BLOCKS,
    DATASET_FIELDS,
    NESTED_FIELDS,
    Place,
    dataset_places,
    flat_options,
)
from jointpls.request.spec import JobSpec
from jointpls.request.validation import explain

if TYPE_CHECKING:
    from jointpls.data.dataset import Dataset

Model = TypeVar("Model", bound=BaseModel)
# Spells a field as the user does: as a flag, say.
Label = Callable[[str], str]

_ROLES = ("outcome", "covariates", "study", "subject")
ID_LENGTH = 64
# The name of a sheet that was not given, but taken from a block's AnnData.
OBS = "obs"


class Writable(Protocol):
    """Data in memory. They are read, or sent, as the file that they write."""

    @property
    def options(self) -> Mapping[str, Any]:
        """How that file is to be read, unless the user says otherwise."""

    def write(self, path: Path) -> None: ...


@dataclass(frozen=True)
class Source:
    """A dataset that has yet to be read."""

    content: Path | Writable
    spec: DatasetSpec
    # A PLINK .bed's other files, by the parameter that is to name each.
    companions: Mapping[str, "Source"] = field(default_factory=dict)

    def as_file(self, scratch: Path) -> Path:
        """Its own file, or one that is written into the empty folder `scratch`."""
        if isinstance(self.content, Path):
            return self.content
        self.content.write(path := scratch / "written")
        return path

    def read(self, scratch: Path, max_bytes: int) -> "Dataset":
        """The dataset outlives the empty folder `scratch`. `max_bytes` bounds its size."""
        from jointpls.io.readers import read_dataset

        if not (path := self.as_file(scratch)).is_file():  # A pipe can be read only once.
            from shutil import copyfileobj

            with path.open("rb") as pipe, (path := scratch / "piped").open("wb") as copy:
                copyfileobj(pipe, copy)
        (folder := scratch / "read").mkdir()
        companions = [(each.as_file(scratch), each.spec) for each in self.companions.values()]
        dataset = read_dataset(path, self.spec, folder, max_bytes=max_bytes, companions=companions)
        return replace(dataset, sha256=checksum(path))


@dataclass(frozen=True)
class Submission:
    """A request that has been checked as far as it can be without reading anything."""

    fields: dict[str, Any]
    sources: Mapping[str, Source]  # by their places in `fields`

    @property
    def paths(self) -> list[Path]:
        """Of the user's files."""
        every = (each for own in self.sources.values() for each in (own, *own.companions.values()))
        return [each.content for each in every if isinstance(each.content, Path)]

    def with_ids(self, ids: Mapping[str, str]) -> dict[str, Any]:
        for place in dataset_places(fields := deepcopy(self.fields)):
            place.holder[place.key] = ids[place.path]
        return fields


def gather(given: Mapping[str, Any], label: Label = str) -> Submission:
    """From a job's fields and the `reading_options`, or raise InputError. None means left out."""
    fields = _own_fields(given)
    if isinstance(fields.get("covariates"), str):
        fields["covariates"] = [fields["covariates"]]
    roles = [column for role in _ROLES for column in _columns(role, given.get(role))]
    if "blocks" in fields:  # Places are made of their names, so these are checked first.
        names = {name: {"data": name} for name in fields["blocks"]}
        _checked(JobSpec, {"blocks": names, "check_only": True}, label)
        check_blocks(fields, label)
    _refuse_lists_of_labels(fields)
    blocks = list(fields.get("blocks") or (name for name in BLOCKS if name in fields))
    options = _popped_options(fields, label)
    contents = {place.path: place.holder[place.key] for place in dataset_places(fields)}
    if not all(isinstance(each, str | os.PathLike) for each in contents.values()):
        from jointpls.data.frames import writables

        predicts = "model" in fields
        contents = writables(
            *(contents, options, roles, blocks),
            may_lack_blocks=len(blocks) + ("outcome" in fields or predicts) > 2,
            predicts=predicts,
        )
        if "samples" in contents:
            fields.setdefault("samples", "samples")
        else:
            fields.pop("samples", None)
    places = list(dataset_places(fields))
    for place in places:
        place.holder[place.key] = _name(place.path, contents[place.path])[-ID_LENGTH:]
    spec = _checked(JobSpec, fields, label)
    kinds = _kinds(spec, places, contents, options)
    label = _by_place(fields, label)
    sources = {
        path: _source(path, contents[path], options.get(path, {}) | {"kind": kind}, label)
        for path, kind in kinds.items()
    }
    return Submission(spec.model_dump(mode="json", exclude_unset=True), sources)


@contextmanager
def python_advice(submission: Submission) -> Iterator[None]:
    """Messages about files name the parameters of an upload. A note gives them as arguments."""
    try:
        yield
    except InputError as error:
        options = {option for field in DATASET_FIELDS for option in reading_options(field)}
        if named := sorted(each for each in options if "_" in each and each in str(error)):
            example = "x_samples_in" if "samples_in" in named else f"x_{named[0]}"
            example = example.replace("x_group", "x_groups_group")
            example = next(iter(submission.fields.get("blocks") or "x")) + example[1:]
            error.add_note(
                f"In Python, put the input's name before {' or '.join(named)}, as in {example}=..."
            )
        if "kind=" in str(error):
            error.add_note(
                "In Python, give a matrix as x or y, a sheet as samples and a map as x_groups. "
                'For regions, add x_groups_kind="regions".'
            )
        raise


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _own_fields(given: Mapping[str, Any]) -> dict[str, Any]:
    """Those that are not None, with each block as a dict of its own. A MuData brings its sheet."""
    fields = with_blocks({name: value for name, value in given.items() if value is not None})
    if (mudata := mudata_in(given)) is not None:
        fields.setdefault("samples", mudata)
    blocks = {
        name: {
            key: _own_copy(BLOCK_DATASETS.get(key, key), value)
            for key, value in own.items()
            if value is not None
        }
        for name, own in fields.pop("blocks", {}).items()
        if own is not None
    }
    fields = {name: _own_copy(name, value) for name, value in fields.items()}
    return fields | {"blocks": blocks} if blocks else fields


def _by_place(fields: Mapping[str, Any], label: Label) -> Label:
    """A `label` for places, which with named blocks are no fields, such as `rna_groups`."""
    paths = {
        name if key == "data" else f"{name}_{key}": f"blocks.{name}.{key}"
        for name in fields.get("blocks", ())
        for key in BLOCK_KEYS
    }

    def spelled(field: str) -> str:
        head, dot, rest = field.partition(".")
        return label(paths.get(head, head) + dot + rest)

    return spelled


def _own_copy(name: str, value: Any) -> Any:
    """Containers that we may write to, and plain values in place of NumPy's and pandas's."""
    if name in DATASET_FIELDS or name in NESTED_FIELDS:
        is_levels = name.endswith("_groups") and isinstance(value, list | tuple)
        return list(value) if is_levels else value
    if isinstance(value, Mapping):
        return {
            key: _own_copy(key if key in NESTED_FIELDS else "", each) for key, each in value.items()
        }
    if isinstance(value, list | tuple | range):
        return [_own_copy("", each) for each in value]
    return value.tolist() if hasattr(value, "tolist") else value


def _columns(role: str, given: Any) -> list[str]:
    """The sheet's columns that a role names. Their values are an easy thing to give instead."""
    if isinstance(given, str) or not isinstance(given, Collection):
        return [given] if isinstance(given, str) else []
    is_data = isinstance(given, Mapping) or any(
        hasattr(given, mark) for mark in ("iloc", "__arrow_c_stream__")
    )
    names = [each for each in given if isinstance(each, str)]
    if is_data or len(names) < len(given) or len(set(names)) < len(names) / 2:
        example = '["age"]' if role == "covariates" else '"status"'
        raise InputError(
            "invalid_request",
            f"{role} takes the names of columns of samples, and not their values. Give it as in "
            f"samples={{{example.strip('[]')}: values}}, {role}={example}; samples may be a frame.",
        )
    return names


def _refuse_lists_of_labels(fields: Mapping[str, Any]) -> None:
    blocks = fields.get("blocks") or {name: flat_options(fields, name) for name in BLOCKS}
    for block, noun in product(blocks, ("groups", "genes")):
        name, labels = f"{block}_{noun}", blocks[block].get(noun)
        is_labels = isinstance(labels, list | tuple) and (
            any(isinstance(each, Number) for each in labels)
            or (len(labels) > MAX_LEVELS and not any(map(_names_a_file, labels)))
        )
        if is_labels:
            meaning = " A list is for levels of maps." * (noun == "groups")
            raise InputError(
                "invalid_request",
                f"{name} is a list of labels. Give them as numpy.array({name}), in the features' "
                f"order, or as a dict from feature to label.{meaning}",
            )


def _names_a_file(content: Any) -> bool:
    return isinstance(content, str | os.PathLike) and os.access(content, os.F_OK)


def _popped_options(fields: dict[str, Any], label: Label) -> dict[str, dict[str, Any]]:
    """How each dataset is to be read, by its place."""

    def popped(
        holder: dict[str, Any], field: str, keys: Mapping[str, str], path: str = ""
    ) -> dict[str, Any]:
        given = [key for key in keys if key in holder]
        if given and field not in holder:
            raise InputError(
                "invalid_request", f"{label(path + given[0])} needs {label(path + field)}."
            )
        return {keys[key]: holder.pop(key) for key in given}

    options = {
        field: popped(fields, field, {f"{field}_{each}": each for each in reading_options(field)})
        for field in DATASET_FIELDS
    }
    for (name, own), dataset in product(fields.get("blocks", {}).items(), BLOCK_DATASETS):
        place = BLOCK_FIELDS[dataset].format(name)
        options[place] = popped(own, dataset, reading_keys(dataset), f"blocks.{name}.")
    return options


def _kinds(
    spec: JobSpec, places: list[Place], contents: dict[str, Any], options: dict[str, dict[str, Any]]
) -> dict[str, DatasetKind]:
    """Each dataset's kind: as it is given, else by its ending, else the usual one for its role."""
    usual = {place.path: place.kinds[0] for place in places}
    known: dict[str, DatasetKind] = {}
    for path, _, _, kinds in places:
        content = contents[path]
        evident = getattr(content, "options", {}).get("kind")
        evident = evident or KINDS_BY_ENDING.get(_ending(_name(path, content)))
        if (kind := options.get(path, {}).get("kind", evident)) in kinds:
            known[path] = kind
        elif "kind" in options.get(path, {}):
            raise InputError("invalid_request", f"{path}_kind must be {' or '.join(kinds)}.")
    for block in (name for name, own in spec.named_blocks.items() if own.window):
        maps = [path for path in (f"{block}_groups", f"{block}_genes") if path in usual]
        # A window needs regions, and a table of them has no telling ending.
        if "regions" not in map(known.get, maps):
            usual |= dict.fromkeys([path for path in maps if path not in known][:1], "regions")
    return usual | known


def _source(place: str, content: Any, options: dict[str, Any], label: Label) -> Source:
    def spec(implied: Mapping[str, Any]) -> DatasetSpec:
        fields = {"filename": _name(place, content), **implied, **options}
        return _checked(DatasetSpec, fields, lambda option: label(f"{place}_{option}"))

    if not isinstance(content, str | os.PathLike):
        return Source(content, spec(content.options))
    path, where = Path(content).expanduser(), label(re.sub(r"[.][0-9]$", "", place))
    if path.is_dir() or not path.exists():
        raise InputError("no_such_file", f"{where}: there is no file {path}")
    endings = COMPANION_ENDINGS.get(_ending(path.name), {}) if options["kind"] == "matrix" else {}
    companions = {
        name: _source(place, _beside(path, ending, where), {"kind": COMPANION_KINDS[name]}, label)
        for name, ending in endings.items()
    }
    return Source(path, spec({}), companions)


def _name(place: str, content: Any) -> str:
    if isinstance(content, str | os.PathLike):
        return Path(content).name.encode(errors="replace").decode() or place
    return content.options.get("filename", place)


def _ending(name: str) -> str:
    return Path(name.lower().removesuffix(".gz")).suffix


def _beside(bed: Path, ending: str, where: str) -> Path:
    stem = bed.name[: bed.name.lower().rindex(_ending(bed.name))]
    names = [
        f"{stem}.{each}{packed}"
        for each in (ending, ending.upper())
        for packed in ("", ".gz", ".zst")
    ]
    if found := next(filter(Path.is_file, map(bed.with_name, names)), None):
        return found
    raise InputError(
        "no_such_file", f"{where}: {bed.name} needs {bed.with_name(names[0])} beside it."
    )


def _checked(model: type[Model], fields: dict[str, Any], label: Label) -> Model:
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        known = [f"{name}_{option}" for name in DATASET_FIELDS for option in reading_options(name)]
        if blocks := fields.get("blocks"):
            known += [f"{name}_{key}" for name in blocks for key in BLOCK_KEYS[1:]]
        faults = (explain(each, [*model.model_fields, *known], label) for each in error.errors())
        raise InputError("invalid_request", "\n".join(faults)) from None
