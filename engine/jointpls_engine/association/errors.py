"""Why data cannot be tested. The caller knows the names, so it words the message."""

from dataclasses import dataclass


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
