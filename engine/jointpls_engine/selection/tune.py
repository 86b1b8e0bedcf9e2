"""Tuning for every method, and held-out performance with that tuning nested inside each fold."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from jointpls_engine.data.pairs import Pair
from jointpls_engine.inference import FOLD_INFLATION
from jointpls_engine.inference.dimensions import Principal, find_principal, shared_dimensions
from jointpls_engine.linalg.algebra import Array, Mask, lengths, orthonormal_basis, reciprocal
from jointpls_engine.linalg.passes import LARGE_CELLS, chunks, on_all_cores
from jointpls_engine.methods.components import ROUGH
from jointpls_engine.methods.fitting import Data
from jointpls_engine.methods.method import Hyperparameters
from jointpls_engine.methods.signs import covariance_signs
from jointpls_engine.selection.counts import tune_counts
from jointpls_engine.selection.criteria import Covariance, OutcomeError, explained_squares, units
from jointpls_engine.selection.resampling import Folds, SamplingDesign
from jointpls_engine.selection.search import (
    MOST_COMPONENTS,
    CountTrial,
    Search,
    Trials,
    Tuning,
    is_fixed,
)
from jointpls_engine.selection.sparsity import Criterion, tune_sparsity

# The share of the error by which a tuned component must lower it.
CLEAR_GAIN = 0.15
# A later component's held-out correlation must reach the 1% point, as tuning has flattered it.
FLATTERED_Z = 2.33
# The rows of `held_out`; a row for each class follows, with X's part of its prediction.
_T, _U, _SQUARES, _EXPLAINED, _GUESS, _CLASSES = range(6)


@on_all_cores()
def tune(
    data: Data,
    sampling: SamplingDesign,
    search: Search,
    seed: int,
    *,
    among: Mask | None = None,
    principal: Sequence[Principal] | None = None,
) -> Tuning:
    """Choose the open settings from the samples `among` (N,). All candidates share the folds.

    `principal` saves finding those scores again, which sparse starts need.
    """
    if search.sparse_starts:
        weights = np.ones((1, data.samples)) if among is None else among[None].astype(float)
        shared = shared_dimensions(
            *(data, sampling, search.template, weights, principal or find_principal(data, weights)),
            genes=search.template.groups,
            y_is_outcome=search.target != "block",
            most=MOST_COMPONENTS,
        )
        search = search.given(shared.starts)
    tuning = Tuning(search.first_choice())
    if search.counts_are_fixed and search.sparsity_is_fixed:
        return tuning
    subjects = np.unique(sampling.subjects if among is None else sampling.subjects[among]).size
    search = replace(search, folds=min(search.folds, subjects))
    folds = sampling.folds(seed, search.folds, search.repeats, among=among)
    is_open = search.count_is_tested and search.components is None
    least = FLATTERED_Z * math.sqrt(FOLD_INFLATION / subjects) if is_open else -math.inf

    def attempt(search: Search, tuning: Tuning, least: float) -> Tuning:
        pairs = data.pairs(folds.weights, search.template)
        if search.template.method.has_filter and not search.counts_are_fixed:
            table = tune_counts(pairs[0], folds, search)
            best = next(row for row in table if row.chosen)
            counts = zip(search.blocks, best.orthogonal, strict=True)
            blocks = [own._replace(orthogonal=[count]) for own, count in counts]
            search = replace(search, components=[best.components], blocks=blocks)
            tuning = tuning._replace(choice=search.first_choice(), components=table)
        if search.counts_are_fixed and search.sparsity_is_fixed:
            return tuning
        criterion = _criterion(pairs, folds, sampling, search)
        return _component_by_component(pairs, criterion, search, tuning, least)

    tuned = attempt(search, tuning, least)
    count = tuned.choice.components
    if is_open and search.template.method.has_filter and count < search.fewest_components:
        # The filter depends on the number of joint components.
        return attempt(replace(search, components=[count]), tuning, -math.inf)
    return tuned


def _criterion(
    pairs: Sequence[Pair], folds: Folds, sampling: SamplingDesign, search: Search
) -> Criterion:
    if search.target == "block":
        return Covariance(pairs, folds, both_ways=search.template.method.is_symmetric)
    return OutcomeError.of(pairs, folds, sampling.classes if search.target == "classes" else None)


def _component_by_component(
    pairs: Sequence[Pair], criterion: Criterion, search: Search, tuning: Tuning, least: float
) -> Tuning:
    """Tune each component's sparsity given the earlier ones, and for PLS their number as well.

    A later component whose held-out correlation is under `least` ends the model.
    """
    default = search.fewest_components if search.count_is_tested else MOST_COMPONENTS
    most = max(search.components or [default])
    choice = search.first_choice(most)
    deflation = search.template.method.start(pairs, search.params(choice), overwrite=True)
    alphas, rows, losses, count = search.alphas, list(tuning.sparsity), [], most
    for index in range(most):
        if not all(map(is_fixed, (*search.keeps(index), alphas))):
            rows += (tried := tune_sparsity(deflation, criterion, search, index, alphas))
            best = next(row for row in tried if row.chosen)
            for keeps, own in zip(choice.keeps, best.keeps, strict=True):
                keeps[index] = own
            # The model has one alpha, which its first component settles.
            choice, alphas = choice._replace(alpha=best.alpha), [best.alpha]
            if index and best.correlation < least:
                count = index
                break
        if is_fixed(search.components) and index + 1 == most:
            break
        component = deflation.component(search.params(choice).penalties[index], ROUGH)
        criterion = criterion.after(component)
        if not is_fixed(search.components):
            vanished = not component.directions[0].loadings.any(axis=(1, 2, 3)).all()
            losses.append(criterion.model_losses() + (np.nan if vanished else 0))
            count, table = choose_count(np.array(losses), search)
            tuning = tuning._replace(components=table)
            # Left open, the search ends at the first component that does not earn its place.
            if search.components is None and count <= index:
                break
        if index + 1 < most:
            deflation = deflation.after(component)
    choice = choice._replace(keeps=[own[:count] for own in choice.keeps])
    return tuning._replace(choice=choice, sparsity=rows)


def choose_count(losses: Array, search: Search) -> tuple[int, list[CountTrial]]:
    """From the `losses` (n, B) of the models with 1 to n components."""
    counts = np.arange(1, len(losses) + 1)
    if search.components and (listed := np.isin(counts, search.components)).any():
        counts, losses = counts[listed], losses[listed]
    trials = Trials(np.outer(counts, [1] + [0] * len(search.blocks)), losses, search.folds)
    enough = trials.with_enough(counts, search.fewest_components)
    # A component's loss is flattered if it is the least of many candidates'.
    errors, share = (1, 0.0) if search.sparsity_is_fixed else (2, CLEAR_GAIN)
    chosen = enough.choose(counts.astype(float), paired_errors=errors, share=share)
    return int(counts[chosen]), trials.count_table(chosen, gains=False)


class HeldOutMetrics(NamedTuple):
    q2: float
    correlation: float
    error_rate: float | None = None
    baseline_error: float | None = None
    balanced_error: float | None = None
    auc: float | None = None


@on_all_cores()
def held_out(
    data: Data,
    sampling: SamplingDesign,
    search: Search,
    seed: int,
    folds: Folds,
    principal: Sequence[Principal] | None = None,
) -> Array:
    """Tune and fit without the samples of `folds`, and return figures for each of those.

    The results of all folds add up to the input of `performance`. Several folds may be given at
    once only when nothing is to be tuned.
    """
    among = folds.weights[0] > 0
    choice = tune(data, sampling, search.nested, seed, among=among, principal=principal).choice
    params, are_classes = search.params(choice), search.target == "classes"
    cells = data.samples * (data.widths[1] if are_classes else 1)
    runs = chunks(len(folds.weights), cells, LARGE_CELLS)
    return reduce(np.add, (_figures(data, params, folds.take(run), are_classes) for run in runs))


def _figures(data: Data, params: Hyperparameters, folds: Folds, are_classes: bool) -> Array:
    pairs = data.pairs(folds.weights, params)
    orthogonal, found = params.method.fit(pairs, params, ROUGH, overwrite=True)
    components = list(found)

    first, parts = components[0], []
    signs = covariance_signs(first, pairs)[:, 0]
    for study, pair in enumerate(pairs):
        scores = np.hstack([component.scores[0][study] for component in components])
        filtered = pair.y.deflated(orthogonal[1].scores)
        rows = [
            first.scores[0][study][:, 0] * signs[:, study, None],
            first.scores[1][study][:, 0],
            pair.y.sample_squares(),
            explained_squares(pair.y, filtered, scores),
        ]
        if are_classes:
            basis = orthonormal_basis(scores, pair.y.weights)
            means, spreads = units([pair.y], np.arange(pair.y.samples)[None])
            effects = filtered.covariances(basis).mT @ basis * spreads
            rows += [(means + effects).argmax(axis=1), *effects.swapaxes(0, 1)]
        parts.append(np.stack(rows, axis=1))
    figures = np.concatenate(parts, axis=2)
    # Folds may have chosen differently, so their scores are put on one scale before pooling.
    scores = figures[:, : _U + 1]
    scores *= reciprocal(lengths(scores * folds.weights[:, None]))[..., None]
    return np.sum(figures * folds.tests[:, None], axis=0)


def performance(figures: Array, sampling: SamplingDesign) -> HeldOutMetrics:
    """From the sum (rows, N) of what `held_out` gives for every fold."""
    t, u = figures[_T], figures[_U]
    result = HeldOutMetrics(
        q2=float(figures[_EXPLAINED].sum() * reciprocal(figures[_SQUARES].sum())),
        correlation=float(t @ u * reciprocal(lengths(t) * lengths(u))),
    )
    if len(figures) <= _GUESS:
        return result
    classes = sampling.classes
    wrong = figures[_GUESS] != classes
    commonest = sampling.class_counts(sampling.studies).max(axis=1)
    seen = np.unique(classes)  # A block may lack some.
    aucs = [_auc(figures[_CLASSES + code], classes == code) for code in seen if seen.size > 1]
    return result._replace(
        error_rate=float(wrong.mean()),
        baseline_error=float(1 - commonest.sum() / classes.size),
        balanced_error=float(
            np.mean(np.bincount(classes, wrong)[seen] / np.bincount(classes)[seen])
        ),
        auc=float(np.mean(aucs)) if aucs else None,
    )


def _auc(scores: Array, positive: Mask) -> float:
    """The chance that a positive outscores a negative; ties count half."""
    negatives = np.sort(scores[~positive])
    beaten = sum(np.searchsorted(negatives, scores[positive], side) for side in ("left", "right"))
    return float(np.mean(beaten) / (2 * negatives.size))
