"""Why data cannot be analysed as asked. The caller knows the names, so it words the message."""

from dataclasses import dataclass

LARGEST_VALUE = 1e50


@dataclass
class TooManyComponentsError(Exception):
    """The data hold only `available` components of one kind, given the other counts."""

    available: int
    block: int | None = None  # whose orthogonal components they are; None for the joint ones


@dataclass
class NoVariationError(Exception):
    """Every feature of the block is constant, once studies and covariates are accounted for."""

    block: int


class ValuesTooLargeError(Exception):
    """Values are infinite, or so far past LARGEST_VALUE that products of them would be."""


@dataclass
class OutcomeExplainedError(Exception):
    """The covariates leave nothing of this study's outcome for a feature to explain."""

    study: int


@dataclass
class NotGenotypesError(Exception):
    """A feature of a group has a value outside 0 to 2, so it has no allele frequency."""

    feature: int
    sample: int
    value: float


class TooManyStudiesError(Exception):
    """There are more than MAX_STUDIES."""
