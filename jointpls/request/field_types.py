"""The values that a request's fields may take."""

import re
from functools import partial
from typing import Annotated, Literal, TypeVar

from pydantic import (
    AfterValidator,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)

from jointpls.request.steps import DatasetId, Step

MAX_COMPONENTS = 50
MAX_CANDIDATES = 100
MAX_LEVELS = 4


def _expecting(form: str) -> WrapValidator:
    """One plain message for a union, in place of one for each of its members."""

    def validate(value: object, handler: ValidatorFunctionWrapHandler) -> object:
        try:
            return handler(value)
        except ValidationError:
            raise ValueError(f"must be {form}.") from None

    return WrapValidator(validate)


Column = Annotated[str, Field(min_length=1, max_length=255)]
Columns = Annotated[list[Column], Field(max_length=1000)]
Count = Annotated[int, Field(strict=True, ge=0, le=MAX_COMPONENTS)]
Positive = Annotated[int, Field(strict=True, ge=1, le=MAX_COMPONENTS)]
Alpha = Annotated[float, Field(ge=0, lt=1)]
Kept = Annotated[
    Annotated[int, Field(strict=True, ge=1, le=10**9)] | Literal["all"],
    _expecting('a whole number from 1, or "all"'),
]
Keep = Annotated[
    Kept | Annotated[list[Kept], Field(min_length=1, max_length=MAX_COMPONENTS)],
    _expecting('a whole number from 1, "all", or a list with one of these per component'),
]
OuterKeeps = Annotated[list[Keep], Field(min_length=1, max_length=MAX_LEVELS - 1)]
GroupMaps = Annotated[
    DatasetId | Annotated[list[DatasetId], Field(min_length=1, max_length=MAX_LEVELS)],
    _expecting(f"a dataset's id, or a list of up to {MAX_LEVELS} with the innermost level first"),
]
Steps = Annotated[list[Step], Field(max_length=20)]
BetaParameters = Annotated[
    list[Annotated[float, Field(ge=0.01, le=1000)]], Field(min_length=2, max_length=2)
]
SetSizes = Annotated[
    list[Annotated[int, Field(strict=True, ge=1, le=10**9)]], Field(min_length=2, max_length=2)
]
OutcomeColumns = Annotated[
    Column | Annotated[Columns, Field(min_length=1)],
    _expecting("a column of the sample sheet, or a list of columns"),
]


Item = TypeVar("Item")
Candidates = Annotated[list[Item], Field(min_length=1, max_length=MAX_CANDIDATES)]


# A field that a request without it never shows.
Added = partial(Field, exclude_if=lambda value: value is None)


def _safe_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,31}", name):
        raise ValueError(
            "A block's name becomes part of file names. Use up to 32 letters, digits, _ and -, "
            "starting with a letter or a digit."
        )
    return name


BlockName = Annotated[str, AfterValidator(_safe_name)]
Link = Annotated[float, Field(ge=0, le=1)]
