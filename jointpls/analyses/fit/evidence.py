"""The stages that resample: nested tuning, held-out scores, bootstraps and permutations."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jointpls.assemble.experiment import Experiment
from jointpls.request.spec import outer_folds
from jointpls.runner import Runner
from jointpls_engine.inference import permutation
from jointpls_engine.inference.components import held_out_scores
from jointpls_engine.inference.dimensions import Principal, find_principal
from jointpls_engine.linalg.algebra import Array
from jointpls_engine.methods.method import Hyperparameters
from jointpls_engine.selection import bootstrap
from jointpls_engine.selection.multiblock import BlockTuning, held_out_blocks, tune_blocks
from jointpls_engine.selection.search import Search, Tuning
from jointpls_engine.selection.stacking import block_performance
from jointpls_engine.selection.tune import HeldOutMetrics, held_out, performance, tune

SCORE_FOLDS, MOST_FITS, REPEATING_SECONDS = 10, 50, 0.15
# Roughly how many candidates a search tries, over all components.
TYPICAL_CANDIDATES = 60

Tallies = Sequence[bootstrap.Tally]  # one for each block


class Evidence(NamedTuple):
    performance: Sequence[HeldOutMetrics]  # of all blocks; among three or more, then of each
    test: permutation.PermutationTest | None


def cross_validate(
    experiment: Experiment, search: Search, seed: int, runner: Runner, *, measure: bool
) -> tuple[Tuning | BlockTuning, Sequence[HeldOutMetrics]]:
    """Piece 0 tunes on all samples. Each further one does so without a fold, and tests on it."""
    data, sampling = experiment.data, experiment.design.sampling
    repeated = replace(search, folds=outer_folds(search.folds))
    outer = sampling.folds(seed, repeated.folds)
    count, inner = len(outer.weights), search.folds * search.repeats
    passes, rounds = _fit_seconds(experiment, 1)
    is_tested = search.sparse_starts and not (data.is_multiblock and data.outcome_dimensions == 1)
    principal = principal_scores(experiment, runner) if is_tested else None
    if search.is_fixed:
        members, sizes, seconds = [slice(None)], [0, count], 0.0
    else:
        members = [slice(fold, fold + 1) for fold in range(count)]
        sizes = [inner] + [repeated.folds * repeated.repeats] * count
        seconds = sum(sizes) * (2 * passes + TYPICAL_CANDIDATES * rounds)

    def piece(number: int) -> Any:
        if number:
            own = outer.take(members[number - 1])
            return (held_out_blocks if data.is_multiblock else held_out)(
                data, sampling, repeated, seed, own, principal
            )
        return (tune_blocks if data.is_multiblock else tune)(
            data, sampling, search, seed, principal=principal
        )

    tuning, *folds = runner.map("cv", sizes if measure else [inner], seconds, piece)
    if not folds:
        return tuning, ()
    figures = np.sum(folds, axis=0)
    if data.is_multiblock:
        return tuning, block_performance(figures, data, sampling)
    return tuning, [performance(figures, sampling)]


def principal_scores(experiment: Experiment, runner: Runner) -> list[Principal]:
    weights = np.ones((1, experiment.data.samples))
    return runner.once("principal", lambda: find_principal(experiment.data, weights))


def cross_fit(
    experiment: Experiment,
    params: Hyperparameters,
    loadings: Sequence[Array],
    seed: int,
    runner: Runner,
) -> Array:
    """(J, K, N): each sample's scores in each block, from fits that did not see it."""
    sampling = experiment.design.sampling
    seconds = sum(_fit_seconds(experiment, len(params.penalties)))
    # Where it is cheap, more splits make it matter less which were drawn; one for each, not at all.
    fits = int(np.clip(REPEATING_SECONDS / seconds, SCORE_FOLDS, MOST_FITS))
    if sampling.subject_count <= fits:
        folds = sampling.folds(seed, sampling.subject_count)
    else:
        folds = sampling.folds(seed, SCORE_FOLDS, fits // SCORE_FOLDS)

    def piece(numbers: range) -> Array:
        own = folds.take(slice(numbers.start, numbers.stop))
        return held_out_scores(experiment.data, params, own, loadings)

    pieces = runner.map_runs("scores", len(folds.weights), seconds, piece)
    return np.sum(list(pieces), axis=0)


def resample(
    experiment: Experiment,
    params: Hyperparameters,
    loadings: Sequence[Array],
    count: int,
    seed: int,
    runner: Runner,
) -> Iterator[Tallies]:
    def piece(numbers: range) -> Tallies:
        weights = experiment.design.sampling.bootstraps(seed, numbers)
        return bootstrap.resample(experiment.data, params, weights, loadings)

    seconds = sum(_fit_seconds(experiment, len(params.penalties)))
    return runner.map_runs("bootstrap", count, seconds, piece)


def stability(
    pieces: Iterable[Tallies], loadings: Sequence[Array]
) -> Sequence[bootstrap.Stability | None]:
    """For each block. Pieces are pooled as they come: each holds a count for every feature."""
    totals: Tallies = ()
    for piece in pieces:
        totals = list(map(bootstrap.pooled, zip(totals, piece, strict=True))) if totals else piece
    return list(map(bootstrap.stability, totals, loadings)) or [None] * len(loadings)


def permute(
    experiment: Experiment, params: Hyperparameters, count: int, seed: int, runner: Runner
) -> Iterator[Array]:
    data, sampling = experiment.data, experiment.design.sampling
    with runner.stage("permutation", repeated=True):
        scores = runner.once("shuffled", lambda: permutation.permutation_scores(data, params))

    def piece(numbers: range) -> Array:
        # The observed order, number 0, goes with the first piece.
        orders = sampling.permutations(
            seed, range(numbers.start + bool(numbers.start), numbers.stop + 1)
        )
        return permutation.permutation_statistics(data, params, scores, orders)

    pairs = [(data.widths[first], data.widths[second]) for first, second in data.linked]
    seconds = 1e-4 + sum(p * min(q, 10) + q * min(p, 10) for p, q in pairs) * (
        4e-11 * data.samples + 4e-9
    )
    return runner.map_runs("permutation", count, seconds, piece)


def _fit_seconds(experiment: Experiment, components: int) -> tuple[float, float]:
    """A rough cost of one fit in a batch, on one core: its passes, and its iterations."""
    samples, widths = experiment.data.samples, experiment.data.widths
    if experiment.is_multiblock:  # Each of its rounds is a pass.
        return 1e-9 * samples * sum(widths), components * (3e-4 * len(widths) + 2e-7 * sum(widths))
    p, q = widths
    passes = 1e-9 * samples * (p + q) * (0.5 + 0.04 * min(p, q, samples))
    rounds = components * (1e-4 + (p + q) * (2e-8 if q <= 2 else 1.5e-7))
    return passes, rounds
