"""A result's request, made ready to be run again."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any, NamedTuple

from jointpls.data.named_blocks import (
    BLOCK_DATASETS,
    mudata_in,
    reading_keys,
    reading_options,
    with_blocks,
)
from jointpls.data.sources import OBS, checksum
from jointpls.notices import InputError
from jointpls.report.finished import Finished
from jointpls.request.places import BLOCK_FIELDS, BLOCKS, DATASET_FIELDS, dataset_places


class _Origin(NamedTuple):
    """The field that the datasets of some places come from, which is `holder[key]`."""

    holder: dict[str, Any]
    key: str
    changes: Mapping[str, Any]  # to the holder
    reading: Mapping[str, str]  # the holder's keys for how it is read, each with its option


def request_again(earlier: Finished, folder: Path, changes: Mapping[str, Any]) -> dict[str, Any]:
    """The request's fields with `changes`, and the files in `folder` as its other inputs."""
    fields, mudata = deepcopy(dict(earlier.request)), mudata_in(changes)
    if fields.get("model") and "model" not in changes:
        raise InputError("invalid_request", "To run a prediction again, give its model.")
    changes = with_blocks(changes, fields.get("blocks") or ())
    if changes.get("blocks", {}) is None:
        fields.pop("blocks", None)
    blocks, changed = fields.get("blocks") or {}, changes.pop("blocks", None) or {}
    for name in [name for name, own in changed.items() if own is None]:
        del changed[name]
        if blocks.pop(name, None) is None:
            raise InputError("invalid_request", f"There is no block {name} to leave out.")
    has_new_data = changes.keys() & set(BLOCKS) or any("data" in own for own in changed.values())
    origins = dict(_origins(fields, changes, changed))
    for place in list(dataset_places(fields)):
        spec, field = earlier.inputs.get(place.path), place.path.partition(".")[0]
        holder, key, own_changes, reading = origins[field]
        reading = reading if place.path == field else {}
        if key in own_changes:
            # Another layer or sheet would be other data, with nothing to show for it.
            if spec and own_changes[key] is not None:
                holder |= {name: spec.sheet for name, each in reading.items() if each == "sheet"}
        elif field == "samples" and spec and spec.filename == OBS and has_new_data:
            fields[field] = mudata
        else:
            place.holder[place.key] = _unchanged_file(earlier, place.path, folder)
            holder |= {name: getattr(spec, option) for name, option in reading.items()}
    blocks |= {name: blocks.get(name, {}) | own for name, own in changed.items()}
    return fields | changes | ({"blocks": blocks} if blocks else {})


def _origins(
    fields: dict[str, Any], changes: Mapping[str, Any], changed: Mapping[str, Mapping[str, Any]]
) -> Iterator[tuple[str, _Origin]]:
    """By the first part of a place. `changed` has the changes to each named block."""
    for field in fields:
        options = reading_options(field) if field in DATASET_FIELDS else []
        yield field, _Origin(fields, field, changes, {f"{field}_{each}": each for each in options})
    for name, own in (fields.get("blocks") or {}).items():
        for key in (*BLOCK_DATASETS, "window", "prepare"):
            reading = reading_keys(key) if key in BLOCK_DATASETS else {}
            yield BLOCK_FIELDS[key].format(name), _Origin(own, key, changed.get(name, {}), reading)


def _unchanged_file(earlier: Finished, place: str, folder: Path) -> Path:
    if not (was := earlier.inputs.get(place)):
        found = "its name was not kept"
    elif not (file := folder / Path(was.filename).name).is_file():
        found = "it was not a file" if was.filename in (place, OBS) else f"there is no file {file}"
    elif checksum(file) != earlier.summary["provenance"]["inputs"][place]:
        found = f"{file} has changed"
    else:
        return file
    field = place.partition(".")[0]
    named = "the block " * (field in (earlier.request.get("blocks") or ()))
    raise InputError(
        "input_changed", f"{place} is not at hand: {found}. Give {named}{field} again."
    )
