"""Named blocks as a person gives them: a dict of data, a dict of fields, or a MuData."""

from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from typing import Any

from pydantic import TypeAdapter, ValidationError

from jointpls.notices import InputError, examples, quoted
from jointpls.request.field_types import BlockName
from jointpls.request.places import BLOCK_FIELDS, BLOCKS, DATASET_FIELDS

_MATRIX_OPTIONS = ("samples_in", "values", "feature_column")
# A block's fields that are datasets, each with the flat field that it is read like.
BLOCK_DATASETS = {
    option: flat
    for option, field in BLOCK_FIELDS.items()
    if (flat := field.format("x")) in DATASET_FIELDS
}


def reading_options(field: str) -> list[str]:
    """How the dataset of this flat field can be read. Each is given as `FIELD_OPTION`."""
    kind, options = DATASET_FIELDS[field], ["sheet", "id_column"]
    if kind == "matrix":
        return [*options, *_MATRIX_OPTIONS]
    return options + ["group_column"] * (kind != "samples") + ["kind"] * (kind == "groups")


def reading_keys(dataset: str) -> dict[str, str]:
    """A block's keys for how one of its datasets is read, such as `groups_sheet`: key -> option."""
    flat = BLOCK_DATASETS[dataset]
    return {f"{flat}_{option}".removeprefix("x_"): option for option in reading_options(flat)}


BLOCK_KEYS = (*BLOCK_FIELDS, *(key for dataset in BLOCK_DATASETS for key in reading_keys(dataset)))


def is_mudata(content: Any) -> bool:
    """Without importing mudata, which is no dependency."""
    return hasattr(type(content), "obs") and isinstance(getattr(content, "mod", None), Mapping)


def mudata_in(given: Mapping[str, Any]) -> Any:
    """The MuData that stands for the blocks, if one does."""
    return next(filter(is_mudata, (given.get("blocks"), given.get("x"))), None)


def with_blocks(given: Mapping[str, Any], earlier: Iterable[str] = ()) -> dict[str, Any]:
    """The fields, with `blocks` as a new dict of fields for each name, or None where None is given.

    A field such as `rna_groups` moves into its block, which may be one of the `earlier` ones.
    """
    fields = dict(given)
    if is_mudata(fields.get("x")) and fields.get("blocks") is None:
        fields["blocks"] = fields.pop("x")
    blocks = {} if fields.get("blocks") is None else _by_name(fields["blocks"])
    if is_mudata(fields.get("blocks")) and fields.get("model") is not None:
        # The samples that are to be predicted may all lack a modality.
        held = fields["blocks"].mod
        blocks = {name: own for name, own in blocks.items() if held[name].n_obs} or blocks
    for name in (*blocks, *earlier):
        for key in BLOCK_KEYS[1:]:
            if (field := f"{name}_{key}") in fields:
                own = blocks[name] = blocks.get(name) or {}
                if own.get(key) is not None:
                    raise _refusal(f"{field} repeats {key} of the block {name}. Give it once.")
                own[key] = fields.pop(field)
    return fields | {"blocks": blocks} if blocks else fields


def check_blocks(fields: Mapping[str, Any], label: Callable[[str], str]) -> None:
    """Refuse what a job's own checks would miss, or word as if it took datasets' ids."""
    blocks, cv = fields["blocks"], fields.get("cv")
    if flat := [label(name) for name in BLOCKS if name in fields]:
        raise _refusal(
            f"{' and '.join(flat)} cannot be given beside named blocks. Give every matrix as a "
            "block with a name."
        )
    for name, own in blocks.items():
        if unknown := [str(key) for key in own if key not in BLOCK_KEYS]:
            nearest = get_close_matches(unknown[0][:100].lower(), BLOCK_KEYS, n=1)
            advice = f'Did you mean "{nearest[0]}"? ' if nearest else ""
            raise _refusal(
                f"The block {name} has no option {quoted(unknown[0])}. {advice}A block that is a "
                f"dict takes {', '.join(BLOCK_KEYS)}."
            )
        if "data" not in own:
            raise _refusal(
                f'The block {name} has no matrix. Give it as "data", or check the name {name}.'
            )
    for option, listed in cv.items() if isinstance(cv, Mapping) else ():
        named = listed if option in BLOCK_FIELDS and isinstance(listed, Mapping) else ()
        if strays := [name for name in named if name not in blocks]:
            raise _refusal(
                f"{label(f'cv.{option}.{strays[0]}')}: no block has that name. Use one of "
                f"{examples(list(blocks), shown=20)}."
            )


def name_fault(name: object) -> str | None:
    """Why no block can have this name, if none can."""
    if not isinstance(name, str):
        return f"A block's name must be text, and {name!r} is not. Put it in quotes."
    try:
        TypeAdapter(BlockName).validate_python(name)
    except ValidationError as error:
        return f"{quoted(name)} cannot name a block. {error.errors()[0]['ctx']['error']}"
    return None


def _by_name(blocks: Any) -> dict[str, dict[str, Any] | None]:
    named = blocks.mod if is_mudata(blocks) else blocks
    if not isinstance(named, Mapping) or not named:
        raise _refusal(
            'blocks must give each block a name, as in blocks={"mrna": mrna, "protein": protein}, '
            "or be a MuData."
        )
    for name, own in named.items():
        if fault := name_fault(name):
            remedy = ' To rename a modality, give blocks={"NAME": data[...], ...}, samples=data.'
            raise _refusal(fault + remedy * is_mudata(blocks))
        if is_mudata(own):
            raise _refusal(f"The block {name} is a MuData. Give that as blocks, or one modality.")
    return {
        name: dict(own) if isinstance(own, Mapping) else None if own is None else {"data": own}
        for name, own in named.items()
    }


def _refusal(message: str) -> InputError:
    return InputError("invalid_request", message)
