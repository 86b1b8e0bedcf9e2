"""Pydantic's validation errors, in the researcher's words."""

from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from typing import Any, get_args

from pydantic import BaseModel

from jointpls.notices import quoted
from jointpls.request.spec import MAX_BLOCKS, BlockSpec, CrossValidation
from jointpls.request.steps import Step, Window

# The objects inside a request, by the last name in an error's path. A step goes by its own.
NESTED: dict[str, type[BaseModel]] = {
    "cv": CrossValidation,
    "window": Window,
    "x_window": Window,
    "y_window": Window,
    **{
        get_args(each.model_fields["step"].annotation)[0]: each
        for each in get_args(get_args(Step)[0])
    },
}


def field_of(error: Mapping[str, Any]) -> str:
    """The field at fault; empty when the fault lies in a combination of fields."""
    return ".".join(str(part)[:100] for part in error["loc"] if part != "[key]")


def explain(
    error: Mapping[str, Any], known: Iterable[str] = (), label: Callable[[str], str] = str
) -> str:
    """One sentence or two. `label` spells a field as the user does: a flag, say."""
    field = field_of(error)
    if error["type"] == "extra_forbidden":
        *parents, name = map(str, error["loc"])
        if parents and parents[-1] in NESTED:
            known = NESTED[parents[-1]].model_fields
        elif len(parents) == 2 and parents[0] == "blocks":
            known = BlockSpec.model_fields
        nearest = get_close_matches(name[:100].lower(), sorted(set(known) - {name}), n=1)
        advice = f'Did you mean "{nearest[0]}"?' if nearest else "Leave it out."
        return f"{quoted(field)} is not a known field. {advice}"
    if error["type"] == "missing":
        return f"{label(field)} is required."
    if error["type"] == "too_long" and field == "blocks":
        return (
            f"A job takes at most {MAX_BLOCKS} blocks, and this one has "
            f"{len(error['input']):,}. Join related matrices into one, or leave some out."
        )
    if error["type"] == "union_tag_invalid":  # Pydantic's own message repeats any length of input.
        tag, expected = error["ctx"]["tag"], error["ctx"]["expected_tags"]
        return f"{label(field)}: {quoted(tag)} is not a known step. Use one of {expected}."
    message = error["msg"].removeprefix("Value error, ").removesuffix(".") + "."
    if not field:
        return message
    message = message.removeprefix("Input ")
    separator = " " if message.startswith(("must ", "should ")) else ": "
    return f"{label(field)}{separator}{message}"
