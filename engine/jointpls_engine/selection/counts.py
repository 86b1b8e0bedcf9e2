"""The numbers of joint and orthogonal components of O2PLS.

A candidate scores the held-out R² with which each of its joint components is predicted from the
other block's, averaged over the two directions and summed over the components. A real component
adds to that, a spurious one takes from it, and so does orthogonal variation left in the scores.

A component with a sparse start is scored by the features that follow that start. Its dense
counterpart may be blind to it, and would then not mind a filter that removes it.
"""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from jointpls_engine.data.pairs import Pair
from jointpls_engine.data.views import Explicit, View, runs
from jointpls_engine.linalg.algebra import (
    Array,
    Indices,
    Members,
    leading_eigenpairs,
    orthonormal_basis,
    reciprocal,
    unit,
)
from jointpls_engine.linalg.passes import chunks, each
from jointpls_engine.methods.o2pls import specific_part
from jointpls_engine.methods.starts import sparse_or_dense, supported_loadings
from jointpls_engine.selection.resampling import Folds
from jointpls_engine.selection.search import MOST_COMPONENTS, CountTrial, Search, Trials

FIRST_GRID = (range(1, 4), range(3), range(3))
EXTENSION = 2
# Singular pairs kept beyond those that the largest candidate needs.
SPARE_PAIRS = 11
# Up to this many samples, a Gram matrix costs less than the passes that it saves.
CHEAP_GRAM_SAMPLES, GRAM_CELLS = 250, 1 << 22
# Samples are replaced by fewer when that leaves this many times fewer.
SHORTER = 2
BATCH_CELLS = 1 << 19
# Members share the passes that reduce them, as far as this much memory allows.
REDUCED_CELLS = 1 << 21
FOLDS_AT_ONCE = 50


class _ReducedFolds(NamedTuple):
    """The folds in few features, and perhaps few samples."""

    dense: Pair
    sparse: Pair | None  # a feature a side for each sparse start
    folds: Folds


def tune_counts(pair: Pair, folds: Folds, search: Search) -> list[CountTrial]:
    """Every candidate tried on `pair`, whose members are the `folds`. One of them is chosen."""
    joint = search.components or ([search.fewest_components] if search.count_is_tested else None)
    given = joint, *(own.orthogonal for own in search.blocks)
    axes = [list(own or default) for own, default in zip(given, FIRST_GRID, strict=True)]
    sparse = _sparse_scores(pair, search)
    samples = pair.x.samples
    is_cheap = samples <= CHEAP_GRAM_SAMPLES and folds.tests.size * samples < GRAM_CELLS
    if is_cheap and not pair.compact:
        pair = Pair.explicit(pair.x.condensed(), pair.y.condensed())
    pair, small, reach = pair.compact or pair, list[_ReducedFolds](), 0
    results: dict[tuple[int, ...], Array] = {}
    while fresh := [triple for triple in product(*axes) if triple not in results]:
        if (needed := max(axes[0]) + max(axes[1] + axes[2])) > reach:
            small, reach = list(_reduced_folds(pair, sparse, folds, needed)), needed
        scores = np.hstack([_evaluate(reduced, np.array(fresh)) for reduced in small])
        results.update(zip(fresh, scores, strict=True))
        triples = np.array(sorted(results))
        losses = np.array([results[tuple(triple)] for triple in triples.tolist()])
        trials = Trials(triples, losses, search.folds)
        enough = trials.with_enough(triples[:, 0], search.fewest_components)
        chosen = enough.choose(triples @ [100, 1, 1], paired_errors=0)
        for axis, own, count in zip(axes, given, triples[chosen], strict=True):
            if own is None and count == axis[-1]:
                axis += range(count + 1, min(count + EXTENSION, MOST_COMPONENTS) + 1)
    return trials.count_table(chosen, gains=True)


def _sparse_scores(pair: Pair, search: Search) -> list[View]:
    """Each fold's scores for the sparse starts, as the features of X and of Y; or nothing."""
    if not (starts := search.template.starts) or not starts.dimensions:
        return []
    sides = zip(pair.views, starts.scores[::-1], search.template.groups, strict=True)
    views = []
    for view, targets, groups in sides:
        loadings = sparse_or_dense(*supported_loadings([view], [targets[None]], groups))
        views.append(view.with_features(Explicit(view.scores(loadings[:, :, 0]))))
    return views


def _reduced_folds(
    pair: Pair, sparse: list[View], folds: Folds, reach: int
) -> Iterator[_ReducedFolds]:
    """One for each run of folds, so that hundreds of them need no more memory than a few."""
    count = len(folds.weights)
    parts = -(-count // FOLDS_AT_ONCE)
    for run in (slice(count * n // parts, count * (n + 1) // parts) for n in range(parts)):
        views = [*_reduced(pair.take(run), reach), *(view.take(run) for view in sparse)]
        yield _shortened(views, folds.take(run))


def _reduced(pair: Pair, reach: int) -> tuple[View, View]:
    """The pair in a few dozen features a side, for candidates that use up to `reach` pairs.

    The unfiltered singular pairs and the orthogonal filters are exact in it. The filtered pairs
    are a Rayleigh-Ritz approximation.
    """
    count = min(reach + SPARE_PAIRS, pair.x.width, pair.y.width)

    def narrow(view: View, loadings: Array) -> Array:
        if view.width <= count + 2 * reach:
            return view.columns()
        # X'T holds the directions of the orthogonal scores, and X'X X'T what they remove.
        span, scores = [loadings], [view.scores(loadings)]
        for _ in range(2):
            span.append(unit(view.covariances(scores[-1][:, :reach])))
            scores.append(view.scores(span[-1]))
        overlaps = np.block([[a @ b.mT for b in span] for a in span])
        values, vectors = leading_eigenpairs(overlaps, overlaps.shape[1])
        whitening = vectors * reciprocal(np.sqrt(values * (values > 1e-10)))[..., None]
        return whitening @ np.hstack(scores)

    def both(members: Members) -> tuple[Array, Array]:
        part = pair.take(members)
        w, c = part.leading(count)
        return narrow(part.x, w), narrow(part.y, c)

    cells = (pair.x.width + pair.y.width) * count
    parts = each(both, chunks(len(pair.x.weights), cells, REDUCED_CELLS))
    x, y = (Explicit(np.concatenate(side)) for side in zip(*parts, strict=True))
    return pair.x.with_features(x), pair.y.with_features(y)


def _shortened(views: list[View], folds: Folds) -> _ReducedFolds:
    """The same problem in few samples, where it has many.

    Candidates are learnt from and judged by sums of products alone, so a fold's training samples
    can give way to a square root of theirs, and its held-out samples to another.
    """
    widths = [view.width for view in views]
    if views[0].samples > SHORTER * 2 * (width := sum(widths)):
        columns = np.hstack([view.columns() for view in views])
        # Held-out figures are means, now over `width` samples.
        tests = folds.tests * width / folds.tests.sum(axis=1, keepdims=True)
        parts = [columns * np.sqrt(each)[:, None] for each in (folds.weights, tests)]
        roots = np.dstack([np.asarray(np.linalg.qr(part.mT, mode="r")).mT for part in parts])
        weights = np.tile(np.repeat([1.0, 0.0], width), (len(roots), 1))
        views = [
            View(Explicit(roots[:, run]), weights, roots[:, :0], view.squares)
            for view, run in zip(views, runs(widths), strict=True)
        ]
        folds = Folds(weights, 1 - weights)
    x, y, *sparse = views
    return _ReducedFolds(Pair.explicit(x, y), Pair.explicit(*sparse) if sparse else None, folds)


def _evaluate(reduced: _ReducedFolds, triples: Indices) -> Array:
    """For each triple and fold, minus the score: (n, B)."""
    pair, sparse, folds = reduced
    batch, samples = folds.weights.shape
    sizes = triples[:, 0] + triples[:, 1:].max(axis=1)
    loadings = pair.leading(int(sizes.max()))
    # Each block's orthogonal scores for each triple, padded with zeros: (n, B, most, N).
    filters = [np.zeros((len(triples), batch, n, samples)) for n in triples[:, 1:].max(axis=0)]
    possible = np.isin(sizes, 1 + np.flatnonzero(loadings[0].any(axis=2).all(axis=0)))
    for view, joint, scores, counts in zip(
        pair.views, loadings, filters, triples.T[1:], strict=True
    ):
        for size in np.unique(sizes[possible & (counts > 0)]):
            found = specific_part(view, joint[:, :size], size).scores
            for row in np.flatnonzero(sizes == size):
                scores[row, :, : counts[row]] = found[:, : counts[row]]
                possible[row] &= found[:, : counts[row]].any(axis=2).all()

    def side_by_side(rows: Indices) -> Array:
        members = np.tile(np.arange(batch), rows.size)
        x_on, y_on = (scores[rows].reshape(members.size, -1, samples) for scores in filters)
        joint, seen = np.repeat(triples[rows, 0], batch), sparse.x.width if sparse else 0

        def r2(blocks: Pair, counts: Indices) -> Array:
            filtered = blocks.take(members).deflated(x_on, y_on)
            gains, squares = (
                each.reshape(rows.size, batch, 2, -1)
                for each in _inner_fit(filtered, folds.take(members), counts)
            )
            return np.mean(gains * reciprocal(squares.mean(axis=1, keepdims=True)), axis=2)

        parts = [r2(sparse, joint.clip(max=seen))] if sparse else []
        parts += [r2(pair, joint)[..., seen:]] if joint.max() > seen else []
        return -np.dstack(parts).sum(axis=2)

    results, rows = np.full((len(triples), batch), np.nan), np.flatnonzero(possible)
    cells = batch * samples * (pair.x.width + pair.y.width)
    if parts := [rows[part] for part in chunks(rows.size, cells, BATCH_CELLS)]:
        results[rows] = np.concatenate(each(side_by_side, parts))
    return results


def _inner_fit(filtered: Pair, folds: Folds, joint: Indices) -> tuple[Array, Array]:
    """For each of T's and U's components: the held-out squares explained, and in all. (B, 2K)."""
    used = (np.arange(joint.max()) < joint[:, None])[..., None]
    w, c = filtered.leading(int(joint.max()))
    t = orthonormal_basis(filtered.x.scores(w * used), folds.weights)
    u = orthonormal_basis(filtered.y.scores(c * used), folds.weights)
    slopes = (t * folds.weights[:, None]) @ u.mT
    scores, predicted = np.hstack([t, u]), np.hstack([slopes @ u, slopes.mT @ t])
    explained = predicted * (2 * scores - predicted)
    return folds.held_out_means(explained), folds.held_out_means(scores**2)
