"""What a selected feature or group does in each study, and whether the studies agree."""

from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from jointpls_engine.constants import SIGNIFICANCE
from jointpls_engine.data.groups import Groups
from jointpls_engine.data.views import View
from jointpls_engine.linalg.algebra import Array, Indices, lengths, project_out, reciprocal, unit
from jointpls_engine.linalg.passes import chunks
from jointpls_engine.methods.signs import first_largest, largest_sign, shared_direction

PATTERNS = ("unclear", "one_study", "same", "opposite")
PART_CELLS = 1 << 20


class Effects(NamedTuple):
    """Correlations with the outcome's score, (S, n), and their limits."""

    values: Array
    low: Array
    high: Array

    @property
    def patterns(self) -> Indices:
        """Places in PATTERNS. A study has a direction where its interval excludes zero."""
        up, down = (self.low > 0).sum(axis=0), (self.high < 0).sum(axis=0)
        return np.where((up > 0) & (down > 0), 3, np.minimum(up + down, 2))


def outcome_scores(views: Sequence[View], loadings: Array) -> tuple[list[Array], int]:
    """Each study's unit score, from Y's `views` and loadings (S, q); and the column it rises with.

    With several outcomes the studies weigh them differently, so their signs say nothing about each
    other. All are therefore scored along the direction that they share most.
    """
    shared = shared_direction(loadings)
    leading = int(first_largest(shared))
    shared = shared * np.sign(shared[leading])
    return [unit(view.scores(shared[None, None]))[0, 0] for view in views], leading


def effects(
    views: Sequence[View], scores: Sequence[Array], groups: Groups, loadings: Array
) -> Effects:
    """For groups in X's `views` with these loadings (S, p). A feature is a group of one.

    A group is scored with one set of loadings in all studies, so that their signs compare. They
    are those of the study where it is strongest: a blend would fit the noise of the others, and
    find an effect in each. The limits hold for all those others at once, at 95%.
    """

    def correlations(by_study: Sequence[Array]) -> Array:
        studies = zip(views, scores, by_study, strict=True)
        return np.array([_correlations(view, u, groups, own) for view, u, own in studies])

    # Fisher's z. Centring and covariates have already taken their degrees of freedom.
    precision = np.sqrt([[max(view.free_samples - 2, 1e-9)] for view in views])
    common = np.ones(groups.members.size)
    if groups.sizes.max() > 1:
        own = groups.gather(loadings)
        strongest = np.argmax(np.abs(correlations(list(own))) * precision, axis=0)
        common = own[np.repeat(strongest, groups.sizes), np.arange(common.size)]
        common = _largest_positive(groups, common)
    values = correlations([common] * len(views))
    reach = NormalDist().inv_cdf(1 - SIGNIFICANCE / 2 / max(len(views) - 1, 1)) / precision
    # A study in which it does not vary, or was not typed, rules nothing out.
    reach = np.where(values == 0, np.inf, reach)
    centre = np.arctanh(np.clip(values, -1 + 1e-15, 1 - 1e-15))
    return Effects(values, np.tanh(centre - reach), np.tanh(centre + reach))


def _largest_positive(groups: Groups, loadings: Array) -> Array:
    extremes = [each.reduceat(loadings, groups.starts) for each in (np.maximum, np.minimum)]
    return loadings * np.repeat(largest_sign(np.column_stack(extremes)), groups.sizes)


def _correlations(view: View, score: Array, groups: Groups, loadings: Array) -> Array:
    result = np.empty(len(groups))
    cells = view.samples * -(-groups.members.size // len(groups))
    for part in chunks(len(groups), cells, PART_CELLS):
        starts = groups.starts[part] - groups.starts[part.start]
        own = slice(groups.starts[part.start], groups.starts[part.start] + groups.sizes[part].sum())
        values = view.only(groups.members[own]).features.part(0, slice(0, own.stop - own.start))
        sums = np.add.reduceat(values * loadings[own, None], starts)
        sums = project_out(sums[None], view.basis, view.weights)[0]
        result[part] = sums @ score * reciprocal(lengths(sums))
    return np.clip(result, -1, 1)
