"""What a sheet's column stands for, as far as its name and its numbers tell."""

import re

import numpy as np

from engine.algebra import Array

_LABELS = (
    r"batch(es)?|plates?|runs?|sites?|cent(er|re)|lab|laboratory|hospital|clinic|cohort|study"
    r"|chip|array|slide|sentrix|lane|flowcell|kit|lot|pool|plex|operator|technician|instrument"
    r"|machine|platform|sequencer|scanner|(super)?pop(ulation)?|ancestry|ethnic(ity)?|race"
)
_MEASURES = r"date|order|injection|well|rin|depth|pc|mds"
_LABEL = re.compile(rf"(seq|ms|tmt)?({_LABELS})(id|n[or]|num(ber)?)?")
_MEASURE = re.compile(_MEASURES)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


def is_technical(name: str) -> bool:
    """Whether it says how or where samples were handled, or what their ancestry is."""
    return _has_word(name, _LABEL) or _has_word(name, _MEASURE)


def names_labels(name: str) -> bool:
    """Whether numbers under this name would only label groups, as those of plates do."""
    return _has_word(name, _LABEL) and not _has_word(name, _MEASURE)


def could_be_labels(numbers: Array) -> bool:
    """Whether they are whole, and each stands for three samples on average."""
    return bool(np.all(numbers % 1 == 0)) and np.unique(numbers).size <= numbers.size / 3


def _has_word(name: str, pattern: re.Pattern[str]) -> bool:
    return any(pattern.fullmatch(word.lower()) for word in _WORD.findall(name))
