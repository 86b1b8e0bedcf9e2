"""How many groups or features one component keeps in each block, and alpha."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from engine.algebra import Array, Mask
from engine.components import ROUGH, Path
from engine.passes import chunks, each
from engine.shrinkage import Penalty
from engine.tuning.criteria import Covariance, OutcomeError, instability
from engine.tuning.search import Search, Trials

Criterion = Covariance | OutcomeError
Candidate = tuple[int, int, float]  # keep_x, keep_y, alpha

# A grid that is left open starts with a few steps from one to all, even on a log scale. The steps
# are then halved around the choice until neighbours differ by less than FINEST.
COARSE_RATIO, MOST_STEPS = 5, 4
FINEST = 1.12
BATCH_CELLS = 1 << 18


def tune_sparsity(
    path: Path, criterion: Criterion, search: Search, component: int, alphas: Sequence[float]
) -> tuple[Trials, int]:
    """Every candidate tried, and the place of the chosen one."""
    widths = criterion.pairs[0].x.width, criterion.pairs[0].y.width
    limits = list(map(Penalty.available, search.template.penalties[0], widths))
    given = search.keeps(component)
    x_axis, y_axis = (own or _coarse(limit) for own, limit in zip(given, limits, strict=True))
    ratios = [
        1.0 if own else limit ** (1 / _steps(limit))
        for own, limit in zip(given, limits, strict=True)
    ]
    wanted: set[Candidate] = set(product(x_axis, y_axis, alphas))
    least_error = 0 if search.rule == "stability" else criterion.least_error
    results: dict[Candidate, Array] = {}
    while True:
        for alpha in alphas:
            if fresh := sorted(each for each in wanted - results.keys() if each[2] == alpha):
                results.update(zip(fresh, _losses(path, criterion, search, fresh), strict=True))
        tried = sorted(results)
        losses = np.array([results[each] for each in tried])
        trials = Trials(np.array(tried), losses, search.folds, least_error)
        keep_x, keep_y, alpha = trials.candidates.T
        # The fewest pairs of features; then the fewest of X; then the most thinning.
        complexity = np.lexsort((-alpha, keep_x, keep_x * keep_y)).argsort().astype(float)
        best = trials.choose(complexity, slack="none")
        chosen = trials.choose(complexity, slack="se") if search.rule == "one_se" else best
        if max(ratios) < FINEST:
            return trials, chosen
        ratios = [ratio**0.5 for ratio in ratios]
        wanted = {
            near for place in (best, chosen) for near in _around(tried[place], ratios, limits)
        }


def _steps(limit: int) -> int:
    return min(max(math.ceil(math.log(limit, COARSE_RATIO)), 2), MOST_STEPS)


def _coarse(limit: int) -> list[int]:
    return [round(keep) for keep in np.geomspace(1, limit, _steps(limit) + 1)]


def _around(
    candidate: Candidate, ratios: Sequence[float], limits: Sequence[int]
) -> list[Candidate]:
    keep_x, keep_y, alpha = candidate

    def near(keep: int, block: int) -> set[int]:
        return {
            min(max(round(keep * ratios[block] ** step), 1), limits[block]) for step in (-1, 0, 1)
        }

    return list(product(near(keep_x, 0), near(keep_y, 1), [alpha]))


def _losses(path: Path, criterion: Criterion, search: Search, candidates: list[Candidate]) -> Array:
    """(C, B), for candidates that share their alpha."""
    keeps = np.array([candidate[:2] for candidate in candidates]).T
    x_penalty, y_penalty = penalties = [
        replace(penalty, keep=keep, alpha=candidates[0][2])
        for penalty, keep in zip(search.template.penalties[0], keeps, strict=True)
    ]
    pairs, (batch, samples) = criterion.pairs, criterion.folds.weights.shape
    widths = pairs[0].x.width, pairs[0].y.width
    cells = len(pairs) * sum(widths) + samples * min(widths[1], 4)
    # Candidates share each pass over the data, so a batch has some even when one fills the cache.
    columns = chunks(len(candidates), cells, max(BATCH_CELLS, 4 * cells))
    rows = chunks(batch, cells * columns[0].stop, BATCH_CELLS)
    losses = np.empty((batch, len(candidates)))
    selections: list[Mask] = []
    if search.rule == "stability":
        selections = [np.empty((*losses.shape, width), dtype=bool) for width in widths]

    def evaluate(part: tuple[slice, slice]) -> None:
        members, own = part
        found = path.take(members).component(x_penalty.only(own), y_penalty.only(own), ROUGH)
        losses[part] = criterion.losses(found, members)
        for selected, direction in zip(selections, found[:2], strict=False):
            selected[part] = direction.weights.any(axis=2)

    each(evaluate, list(product(rows, columns)))
    if selections:
        sizes = [
            width / penalty.available(width)
            for penalty, width in zip(penalties, widths, strict=True)
        ]
        return np.sum(list(map(instability, selections, sizes)), axis=0).T
    return losses.T
