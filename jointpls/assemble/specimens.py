"""Whole samples that failed or were entered twice, judged in each block and each pair of blocks."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple, Self

import numpy as np

from jointpls.assemble.coverage import linked_pairs
from jointpls_engine.data.views import View
from jointpls_engine.linalg.algebra import Array, Indices, Mask
from jointpls_engine.quality import accidents
from jointpls_engine.selection.resampling import SamplingDesign


class Glance(NamedTuple):
    """Some of a block's features that vary, standardised over the samples `seen`."""

    seen: Mask  # (N,)
    features: Array  # (m, samples seen)

    @classmethod
    def of(cls, seen: Mask, view: View, raw: Array | None = None) -> Self:
        """With the `raw` values (N, p), their missing cells stay missing."""
        varies = view.squares[0] > 0
        features = view.columns()[0][varies]
        if raw is not None:
            features = np.where(np.isnan(raw[seen].T[varies]), np.nan, features)
        return cls(seen, features)

    def on(self, samples: Mask) -> Array:
        return self.features[:, samples[self.seen]]


class Failure(NamedTuple):
    blocks: list[str]
    samples: Mask  # (N,)
    what: str  # for a message


def among(sampling: SamplingDesign, samples: Mask) -> SamplingDesign:
    """The design of only these `samples`, numbered without holes again."""
    numbers = sampling.studies, sampling.classes, sampling.subjects, sampling.ranks
    studies, classes, subjects, ranks = (
        np.unique(own[samples], return_inverse=True)[1] for own in numbers
    )
    return SamplingDesign(studies, classes, subjects, ranks)


def failures(
    glances: Mapping[str, Glance],
    titles: Mapping[str, str],
    sampling: SamplingDesign,
    is_multiblock: bool,
) -> Iterator[Failure]:
    """Samples that are low or high throughout a block, or far out in two."""

    def failure(names: list[str], seen: Mask, found: Mask, what: str) -> Failure:
        classes, samples = sampling.classes[seen], np.zeros_like(seen)
        # What most of a class has is that class's biology.
        samples[seen] = found & (np.bincount(classes, found) <= np.bincount(classes) / 2)[classes]
        return Failure(names, samples, what)

    def shifted(names: list[str], title: str, seen: Mask) -> Iterator[Failure]:
        sides = accidents.failed_specimens(np.vstack([glances[name].on(seen) for name in names]))
        for word, side in (("low", -1), ("high", 1)):
            what = f"Nearly every feature of {title} is unusually {word}"
            yield failure(names, seen, sides == side, what)

    for name, own in glances.items():
        yield from shifted([name], titles[name], own.seen)
    strays = {name: np.zeros_like(own.seen) for name, own in glances.items()}
    for name, own in glances.items():
        strays[name][own.seen] = accidents.strays(own.features) if len(own.features) else False
    for first, second, both in linked_pairs({name: own.seen for name, own in glances.items()}):
        pair = f"{titles[first]} and {titles[second]}" if is_multiblock else "blocks"
        if max(len(glances[name].features) for name in (first, second)) < accidents.FEWEST_FEATURES:
            yield from shifted([first, second], f"both {pair}", both)
        else:
            found = (strays[first] & strays[second])[both]
            what = f"Both {pair} are far from their usual values"
            yield failure([first, second], both, found, what)


def subjects_with_copies(
    glances: Mapping[str, Glance], outcome: Glance | None, sampling: SamplingDesign
) -> Indices:
    """Each sample's subject, with those as one that are copies in a block and alike in another."""
    subjects = sampling.subjects
    for seen, features, other_side in _searches(glances, outcome, sampling):
        ours, theirs = accidents.copies(features, other_side, among(sampling, seen))
        places = np.flatnonzero(seen)
        subjects = accidents.joined(subjects, (places[ours], places[theirs]))
    return subjects


def _searches(
    glances: Mapping[str, Glance], outcome: Glance | None, sampling: SamplingDesign
) -> Iterator[tuple[Mask, Array, Array]]:
    """The samples, the features to find copies in, and the side that must agree."""
    suspects = dict(glances)
    if len(glances) > 2:
        # Pairs are many, and a block without copies of its own need not be searched for each.
        for name, (seen, features) in glances.items():
            if not accidents.copies(features, features, among(sampling, seen))[0].size:
                del suspects[name]
    if outcome:
        yield from ((seen, features, outcome.on(seen)) for seen, features in suspects.values())
    for first, second, both in linked_pairs({name: own.seen for name, own in glances.items()}):
        sides = [glances[name].on(both) for name in (first, second)]
        if first in suspects:
            yield both, sides[0], sides[1]
        if second in suspects:
            yield both, sides[1], sides[0]
        if max(map(len, sides)) < accidents.TELLING_FEATURES:
            yield both, np.vstack(sides), min(sides, key=len)
    if len(glances) == 1 and not outcome:
        ((seen, features),) = glances.values()
        yield seen, features, features
