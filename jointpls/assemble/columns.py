"""What a sheet's column stands for, as far as its name and its numbers tell."""

import re

import numpy as np

from jointpls_engine.linalg.algebra import Array

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_NUMBER = r"(id|n[or]|num(ber)?|name|code|barcode)"


def _named_by(anywhere: str, at_the_end: str) -> re.Pattern[str]:
    """Some words count only where the name ends in them: a study_site is one, a study_arm not."""
    return re.compile(
        rf"\b(seq|ms|tmt)?((?P<anywhere>{anywhere}){_NUMBER}?\b|({at_the_end})( ?{_NUMBER})?$)"
    )


_LABELS = _named_by(
    r"batch(es)?|plates?|chip|slide|sentrix|lane|flowcell|plex|operator|technician|sequencer"
    r"|scanner|ancestry|ethnic(ity)?|superpop(ulation)?",
    r"runs?|sites?|cent(er|re)|lab|laboratory|hospital|clinic|cohort|study|country|array|kit|lot"
    r"|pool|instrument|machine|platform|pop(ulation)?|race",
)
_MEASURES = _named_by(r"rin|pc|mds|processing|extraction|injection", r"date|order|well|depth")
_OF_THE_BODY = re.compile(
    r"\b(tumou?r|primary|biopsy|body|anatomic(al)?|tissue|lesion|cell|birth)\b"
)


def is_technical(name: str) -> bool:
    """Whether it says how or where samples were handled, or what their ancestry is."""
    return _matches(name, _LABELS) or _matches(name, _MEASURES)


def names_labels(name: str) -> bool:
    """Whether numbers under this name would only label groups, as those of plates do."""
    return _matches(name, _LABELS) and not _matches(name, _MEASURES)


def could_be_labels(numbers: Array) -> bool:
    """Whether they are whole, and each stands for three samples on average."""
    return bool(np.all(numbers % 1 == 0)) and np.unique(numbers).size <= numbers.size / 3


def _matches(name: str, pattern: re.Pattern[str]) -> bool:
    words = " ".join(_WORD.findall(name)).lower()
    # A tumour's site is no laboratory, though its batch is still a batch.
    found = pattern.search(words)
    return bool(found and (found["anywhere"] or not _OF_THE_BODY.search(words)))
