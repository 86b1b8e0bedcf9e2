"""The ways in which a request is refused."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from jointpls.notices import quoted
from jointpls_app.schemas.views import FieldError


class Refusal(Exception):
    def __init__(self, code: str, detail: str, errors: Sequence[FieldError] = ()) -> None:
        super().__init__(detail)
        self.code = code
        self.detail = detail
        self.errors = list(errors)


class Unauthorized(Refusal):
    """No valid token."""


class NotFound(Refusal):
    """It does not exist, or is another user's."""


class Conflict(Refusal):
    """Not in its present state."""


class TooLarge(Refusal):
    """Beyond a limit."""


class TooMany(Refusal):
    """Beyond a limit for now: the same request will work later."""


class UnsupportedBody(Refusal):
    """Sent in the wrong wrapping."""


class Invalid(Refusal):
    """The request cannot work as written."""


class Unavailable(Refusal):
    """The service cannot do it now."""


def without_repeats(pairs: Sequence[tuple[str, Any]]) -> dict[str, Any]:
    """The pairs as a mapping. Parsers keep the last value of a name, and say nothing."""
    for name, count in Counter(name for name, _ in pairs).items():
        if count > 1:
            detail = f"{quoted(name)} is given twice. Give it once."
            if all(isinstance(own, dict) and "data" in own for key, own in pairs if key == name):
                detail = f"Two blocks are named {quoted(name)}. Rename one."
            raise Invalid("invalid_request", detail, [FieldError(field=name, message=detail)])
    return dict(pairs)
