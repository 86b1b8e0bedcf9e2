"""How often each feature and group is selected in resamples (Broc et al. 2021)."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jointpls_engine.constants import MOST_INTERVALS, SIGNIFICANCE
from jointpls_engine.linalg.algebra import Array, Indices, Mask
from jointpls_engine.linalg.passes import LARGE_CELLS, chunks, on_all_cores
from jointpls_engine.methods.fitting import Data
from jointpls_engine.methods.method import Hyperparameters
from jointpls_engine.methods.penalties import Direction
from jointpls_engine.selection.refits import Refits, refit


class Tally(NamedTuple):
    """One block's part of some resamples, with the components in the order of the full fit."""

    features: Array  # (K, p): times selected
    groups: Array  # (K, G)
    outer: Array  # (K, H): the groups of groups
    loadings: Array  # (B, K, S, tracked features)


class Stability(NamedTuple):
    feature_rates: Array  # (K, p)
    group_rates: Array  # (K, G)
    outer_rates: Array  # (K, H)
    low: Array  # (K, S, p): the 95% percentile interval of selected loadings; NaN elsewhere
    high: Array


@on_all_cores()
def resample(
    data: Data, params: Hyperparameters, weights: Array, loadings: Sequence[Array]
) -> list[Tally]:
    """Refit under each of `weights` (B, N). Each block's `loadings` (K, S, width) are the fit's."""
    tracked = [_tracked(block) for block in loadings]

    def tallies(refits: Refits) -> list[Tally]:
        sides = zip(*(component.directions for component in refits.components), strict=True)
        return [_tally(side, refits, own) for side, own in zip(sides, tracked, strict=True)]

    return list(map(pooled, zip(*refit(data, params, weights, loadings, tallies), strict=True)))


def pooled(tallies: Sequence[Tally]) -> Tally:
    """One block's tallies of several runs of resamples, as one."""
    *counts, loadings = zip(*tallies, strict=True)
    return Tally._make([*(np.sum(each, axis=0) for each in counts), np.concatenate(loadings)])


def stability(tally: Tally, loadings: Array) -> Stability:
    """From one block's `tally`, and its `loadings` (K, S, p) in the full fit."""
    count = len(tally.loadings)
    bounds = np.full((2, *loadings.shape), np.nan)
    tracked, tails = _tracked(loadings), [SIGNIFICANCE / 2, 1 - SIGNIFICANCE / 2]
    for run in chunks(tracked.size, count * loadings[..., 0].size, LARGE_CELLS):
        bounds[..., tracked[run]] = np.quantile(tally.loadings[..., run], tails, axis=0)
    low, high = np.where(loadings.any(axis=1, keepdims=True), bounds, np.nan)
    return Stability(tally.features / count, tally.groups / count, tally.outer / count, low, high)


def final_selection(selected: Mask, rates: Array) -> Mask:
    """Broc's rule: selected on the full data, at a rate above that of every one not selected."""
    return selected & (rates > rates.max(axis=-1, where=~selected, initial=0, keepdims=True))


def _tracked(loadings: Array) -> Indices:
    sizes = np.abs(loadings).max(axis=(0, 1))
    selected = np.flatnonzero(sizes)
    return np.sort(selected[np.argsort(-sizes[selected], kind="stable")[:MOST_INTERVALS]])


def _tally(side: Sequence[Direction], refits: Refits, tracked: Indices) -> Tally:
    matched, signs = refits.places, refits.signs
    features = np.hstack([direction.loadings.any(axis=2) for direction in side])[matched]
    groups = np.hstack([direction.kept for direction in side])[matched]
    outer = np.hstack([direction.outer_kept for direction in side])[matched]
    loadings = np.hstack([direction.loadings[..., tracked] for direction in side])[matched]
    signed: Any = (loadings * signs[..., None]).astype(np.float32)
    return Tally(features.sum(axis=0), groups.sum(axis=0), outer.sum(axis=0), signed)
