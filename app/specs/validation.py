"""Pydantic's validation errors, in the researcher's words."""

from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from typing import Any

from app.specs.notices import quoted


def field_of(error: Mapping[str, Any]) -> str:
    """The field at fault; empty when the fault lies in a combination of fields."""
    return ".".join(str(part) for part in error["loc"])


def explain(
    error: Mapping[str, Any], known: Iterable[str] = (), label: Callable[[str], str] = str
) -> str:
    """One sentence or two. `label` spells a field as the user does: a flag, say."""
    field = field_of(error)
    if error["type"] == "extra_forbidden":
        name = str(error["loc"][-1])
        nearest = get_close_matches(name[:100].lower(), sorted(set(known) - {name}), n=1)
        advice = f'Did you mean "{nearest[0]}"?' if nearest else "Leave it out."
        return f"{quoted(field)} is not a known field. {advice}"
    if error["type"] == "missing":
        return f"{label(field)} is required."
    message = error["msg"].removeprefix("Value error, ").removesuffix(".") + "."
    if not field:
        return message
    message = message.removeprefix("Input ")
    separator = " " if message.startswith(("must ", "should ")) else ": "
    return f"{label(field)}{separator}{message}"
