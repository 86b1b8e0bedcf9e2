"""Why data cannot be fitted as asked. The caller knows the names, so it words the message."""

from dataclasses import dataclass
from typing import Literal

LARGEST_VALUE = 1e50

Part = Literal["components", "x_orthogonal", "y_orthogonal"]


@dataclass
class TooManyComponentsError(Exception):
    """The data hold only `available` components of this part, given the other counts."""

    part: Part
    available: int


@dataclass
class NoVariationError(Exception):
    """Every feature of the block is constant, once studies and covariates are accounted for."""

    block: Literal["x", "y"]


class ValuesTooLargeError(Exception):
    """Values are infinite, or so far past LARGEST_VALUE that products of them would be."""
