"""The PLS family: pls, spls, gpls, sgpls and joint-sgPLS (Broc et al. 2021)."""

from collections.abc import Iterator, Sequence

import numpy as np

from engine.components import Component, alternate
from engine.pairs import Pair
from engine.shrinkage import Penalty


def pls_components(
    pairs: Sequence[Pair], penalties: Sequence[tuple[Penalty, Penalty]], *, canonical: bool
) -> Iterator[Component]:
    """One component per pair of X and Y penalties. Several `pairs` give joint-sgPLS.

    X is deflated on its scores; Y on X's too or, if `canonical`, on its own.
    """
    for number, (x_penalty, y_penalty) in enumerate(penalties, start=1):
        start = np.concatenate([pair.leading(1)[1] for pair in pairs], axis=1)
        component = Component.scored(alternate(pairs, start, x_penalty, y_penalty), pairs)
        yield component
        if number < len(penalties):
            scores = zip(pairs, component.x_scores, component.y_scores, strict=True)
            pairs = [pair.deflated(t, u if canonical else t) for pair, t, u in scores]
