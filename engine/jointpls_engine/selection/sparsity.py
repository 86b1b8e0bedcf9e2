"""How many groups or features one component keeps in each block, and alpha."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import product

import numpy as np

from jointpls_engine.linalg.algebra import Array, Indices, Mask, reciprocal
from jointpls_engine.linalg.passes import chunks, each
from jointpls_engine.methods.components import ROUGH, Deflation
from jointpls_engine.methods.penalties import Penalty
from jointpls_engine.methods.working_set import MANY_FEATURES, Penalties, uses_working_set
from jointpls_engine.selection.criteria import (
    Covariance,
    OutcomeError,
    held_out_products,
    instability,
)
from jointpls_engine.selection.search import Search, SparsityTrial, Trials

Criterion = Covariance | OutcomeError
Candidate = tuple[tuple[int, ...], float]  # a count for each of the search's axes, and alpha
Plane = tuple[int, int]  # two axes that are searched together

# A grid that is left open starts with a few steps from one to all, even on a log scale. The steps
# are then halved around the choice until neighbours differ by less than FINEST.
COARSE_RATIO, MOST_STEPS = 5, 4
FINEST = 1.12
# Two strong, unrelated factors can covary more than a signal does, by chance. A candidate that has
# drifted to them has under this share of the best held-out correlation, and is passed over.
FAITHFUL = 0.85
BATCH_CELLS = 1 << 18
WORKING_SET_CELLS = 1 << 20
FEWEST_TOGETHER, SAMPLES_A_CANDIDATE = 3, 150


def tune_sparsity(
    deflation: Deflation,
    criterion: Criterion,
    search: Search,
    component: int,
    alphas: Sequence[float],
) -> list[SparsityTrial]:
    """Every candidate tried for `component` (from 0), the next of `deflation`. One is chosen.

    X's and Y's counts are searched together, with every outer group kept. Then each outer level's
    count is searched together with its own block's. Refining goes through the same planes.
    """
    penalties, widths = search.template.penalties[0], criterion.pairs[0].widths
    limits = list(map(Penalty.available, penalties, widths))
    limits += [len(level.groups) for penalty in penalties for level in penalty.outer]
    places = search.by_block(range(len(limits)))
    planes = [(0, 1), *((block, axis) for block, *outer in places for axis in outer)]
    given = search.keeps(component)
    grids = [own or _coarse(limit) for own, limit in zip(given, limits, strict=True)]
    ratios = [
        1.0 if own else limit ** (1 / _steps(limit))
        for own, limit in zip(given, limits, strict=True)
    ]
    least_error = 0 if search.rule == "stability" else criterion.least_error
    results: dict[Candidate, Array] = {}
    starts = search.template.starts
    is_guarded = search.target == "block" and component < (starts.dimensions if starts else 0)

    def add(wanted: Iterable[Candidate]) -> tuple[Trials, Candidate, Candidate]:
        """All trials so far, with the best and the chosen."""
        untried = set(wanted) - results.keys()
        for alpha in alphas:
            if fresh := sorted(each for each in untried if each[1] == alpha):
                found = _losses(deflation, criterion, search, fresh)
                results.update(zip(fresh, found, strict=True))
        tried = sorted(results)
        rows = np.array([(*keeps, alpha) for keeps, alpha in tried])
        losses, *products = np.stack([results[each] for each in tried], axis=1)
        admitted = trials = Trials(rows, losses, search.folds, least_error)
        if is_guarded and (correlations := _correlations(*products)).max() > 0:
            admitted = trials.only(correlations >= FAITHFUL * correlations.max())
        keep_x, keep_y, *outer, thinning = rows.T
        # The fewest pairs of features; then of X; then of outer groups; then the most thinning.
        order = np.lexsort((-thinning, *outer, keep_x, keep_x * keep_y))
        complexity = order.argsort().astype(float)
        best = admitted.choose(complexity)
        chosen = admitted.choose(complexity, errors=1) if search.rule == "one_se" else best
        return trials, tried[best], tried[chosen]

    centre = tuple(max(grid) for grid in grids)
    for plane in planes:
        trials, best, chosen = add(product(_across(centre, plane, grids), alphas))
        centre = best[0]
    centres = [best, chosen]
    while max(ratios) >= FINEST:
        ratios = [ratio**0.5 for ratio in ratios]
        trials, best, chosen = add(
            (near, alpha)
            for (keeps, alpha), plane in product(centres, planes)
            for near in _across(keeps, plane, list(map(_near, keeps, ratios, limits)))
        )
        # The best only sets the bar for the choice. In a wide block it is often dense, and slow.
        centres = [chosen] if max(widths) > MANY_FEATURES else [best, chosen]
    tried, table = sorted(results), []
    _, *products = np.stack([results[each] for each in tried], axis=1)
    gains = search.target == "block" or search.rule == "stability"
    rows = trials.rows(tried.index(chosen), gains=gains)
    for ((*keeps, alpha), *figures), r in zip(rows, _correlations(*products).tolist(), strict=True):
        by_block = search.by_block(list(map(int, keeps)))
        table.append(SparsityTrial._make([component + 1, by_block, alpha, *figures, r]))
    return table


def _correlations(tu: Array, tt: Array, uu: Array) -> Array:
    """(C,), from each fold's held-out mean products (C, B)."""
    return tu.sum(axis=1) * reciprocal(np.sqrt(tt.sum(axis=1)) * np.sqrt(uu.sum(axis=1)))


def _steps(limit: int) -> int:
    return min(max(math.ceil(math.log(limit, COARSE_RATIO)), 2), MOST_STEPS)


def _coarse(limit: int) -> list[int]:
    return [round(keep) for keep in np.geomspace(1, limit, _steps(limit) + 1)]


def _near(keep: int, ratio: float, limit: int) -> list[int]:
    return [min(max(round(keep * ratio**step), 1), limit) for step in (-1, 0, 1)]


def _across(
    centre: Sequence[int], plane: Plane, grids: Sequence[Sequence[int]]
) -> Iterable[tuple[int, ...]]:
    """The points of the grids that differ from `centre` only along the plane's two axes."""
    return product(*(grid if axis in plane else [centre[axis]] for axis, grid in enumerate(grids)))


def _losses(
    deflation: Deflation, criterion: Criterion, search: Search, candidates: list[Candidate]
) -> Array:
    """(C, 4, B): the loss, then the `held_out_products`, of candidates that share their alpha."""
    keeps = np.array([own for own, _ in candidates]).T
    penalties = search.penalties(search.by_block(list(keeps)), candidates[0][1])
    widths, (batch, samples) = criterion.pairs[0].widths, criterion.folds.weights.shape
    cells = len(criterion.pairs) * sum(widths) + samples * min(widths[1], 4)
    cells += sum(map(Penalty.extra_memberships, penalties, widths))
    cells += criterion.observed[0].size if isinstance(criterion, OutcomeError) else 0
    results = np.empty((4, batch, len(candidates)))
    losses = results[0]
    selections: list[Mask] = []
    if search.rule == "stability":
        selections = [np.empty((*losses.shape, width), dtype=bool) for width in widths]

    def evaluate(part: tuple[slice, Indices]) -> None:
        members, own = part
        narrowed = [penalty.only(own) for penalty in penalties]
        found = deflation.take(members).component(narrowed, ROUGH)
        products = held_out_products(found, criterion.pairs, criterion.folds, members)
        results[1:, members, own] = products
        losses[part] = (
            -products[0] if isinstance(criterion, Covariance) else criterion.losses(found, members)
        )
        for selected, direction in zip(selections, found.directions, strict=False):
            selected[part] = direction.loadings.any(axis=2)

    each(evaluate, list(_batches(penalties, widths, batch, samples, cells)))
    if selections:
        sizes = np.divide(widths, list(map(Penalty.available, penalties, widths)))
        losses[:] = np.sum(list(map(instability, selections, sizes)), axis=0)
    return results.transpose(2, 0, 1)


def _batches(
    penalties: Penalties, widths: tuple[int, int], members: int, samples: int, cells: int
) -> Iterator[tuple[slice, Indices]]:
    """Members and candidates to fit together. Those that can share a working set stay apart."""
    short = uses_working_set(penalties, widths)
    # The others share each pass over the data, which is worth more the more samples it has.
    room = max(BATCH_CELLS, cells * max(FEWEST_TOGETHER, samples // SAMPLES_A_CANDIDATE))
    if (own := np.flatnonzero(~short)).size:
        columns = chunks(own.size, cells, room)
        yield from product(
            chunks(members, cells * columns[0].stop, room), (own[n] for n in columns)
        )
    own = np.flatnonzero(short)
    columns = chunks(own.size, cells, max(WORKING_SET_CELLS, room))
    yield from product(chunks(members, 1, 1), (own[part] for part in columns))
