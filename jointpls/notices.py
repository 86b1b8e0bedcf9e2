"""Warnings and errors, in the researcher's words."""

from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel, Field

EXAMPLE_LENGTH = 60


class Notice(BaseModel):
    """A warning or an error."""

    code: str = Field(description="Stable; for programs.")
    message: str = Field(description="What was found, where, and what to do.")


class InputError(ValueError):
    """A fault in the data or the request. `code` is stable, and the message says what to do."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.warnings: Sequence[Notice] = ()  # of reading the files, which may explain it
        self.code = code

    @property
    def notice(self) -> Notice:
        return Notice(code=self.code, message=str(self))

    def __reduce__(self) -> tuple[Any, ...]:
        # Subclasses take other arguments, so a copy is made without calling them.
        return type(self).__new__, (type(self), *self.args), vars(self)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def quoted(text: str) -> str:
    """A user's text, short enough for a message."""
    return f'"{text}"' if len(text) <= EXAMPLE_LENGTH else f'"{text[:EXAMPLE_LENGTH]}…"'


def examples(names: Sequence[str], total: int | None = None, *, shown: int = 3) -> str:
    """The first few of `total` names: `"a", "b", "c" and 12 more`."""
    listed = ", ".join(quoted(name) for name in names[:shown])
    more = (len(names) if total is None else total) - min(shown, len(names))
    return f"{listed} and {more:,} more" if more > 0 else listed
