"""The stages that resample: nested tuning, held-out scores, bootstraps and permutations."""

from collections.abc import Iterable, Iterator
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
from jointpls_engine.methods.fitting import Settings
from jointpls_engine.selection import bootstrap
from jointpls_engine.selection.performance import Performance, held_out, performance
from jointpls_engine.selection.search import Search, Tuning
from jointpls_engine.selection.tune import tune

SCORE_FOLDS, MOST_FITS, REPEATING_SECONDS = 10, 50, 0.15
# Roughly how many candidates a search tries, over all components.
TYPICAL_CANDIDATES = 60

Rates = tuple[bootstrap.Stability | None, bootstrap.Stability | None]


class Evidence(NamedTuple):
    performance: Performance | None
    stability: Rates
    test: permutation.Verdict | None


def cross_validate(
    experiment: Experiment, search: Search, seed: int, runner: Runner, *, measure: bool
) -> tuple[Tuning, Performance | None]:
    """Piece 0 tunes on all samples. Each further one does so without a fold, and tests on it."""
    data, layout = experiment.data, experiment.design.layout
    repeated = replace(search, folds=outer_folds(search.folds))
    outer = layout.folds(seed, repeated.folds)
    count, inner = len(outer.weights), search.folds * search.repeats
    passes, rounds = _fit_seconds(experiment, 1)
    principal = principal_scores(experiment, runner) if search.sparse_starts else None
    if search.is_fixed:
        members, sizes, seconds = [slice(None)], [0, count], 0.0
    else:
        members = [slice(fold, fold + 1) for fold in range(count)]
        sizes = [inner] + [repeated.folds * repeated.repeats] * count
        seconds = sum(sizes) * (2 * passes + TYPICAL_CANDIDATES * rounds)

    def piece(number: int) -> Any:
        if number:
            own = outer.take(members[number - 1])
            return held_out(data, layout, repeated, seed, own, principal)
        return tune(data, layout, search, seed, principal=principal)

    tuning, *folds = runner.map("cv", sizes if measure else [inner], seconds, piece)
    if not folds:
        return tuning, None
    return tuning, performance(np.sum(list(folds), axis=0), layout)


def principal_scores(experiment: Experiment, runner: Runner) -> Principal:
    weights = np.ones((1, experiment.data.samples))
    return runner.once("principal", lambda: find_principal(experiment.data, weights))


def cross_fit(
    experiment: Experiment,
    settings: Settings,
    loadings: tuple[Array, Array],
    seed: int,
    runner: Runner,
) -> Array:
    """(2, K, N): each sample's scores in X and in Y, from fits that did not see it."""
    layout, seconds = (
        experiment.design.layout,
        sum(_fit_seconds(experiment, len(settings.penalties))),
    )
    # Where it is cheap, more splits make it matter less which were drawn; one for each, not at all.
    fits = int(np.clip(REPEATING_SECONDS / seconds, SCORE_FOLDS, MOST_FITS))
    if layout.subject_count <= fits:
        folds = layout.folds(seed, layout.subject_count)
    else:
        folds = layout.folds(seed, SCORE_FOLDS, fits // SCORE_FOLDS)

    def piece(numbers: range) -> Any:
        own = folds.take(slice(numbers.start, numbers.stop))
        return held_out_scores(experiment.data, settings, own, loadings)

    pieces = runner.map_runs("scores", len(folds.weights), seconds, piece)
    return np.sum(list(pieces), axis=0)


def resample(
    experiment: Experiment,
    settings: Settings,
    loadings: tuple[Array, Array],
    count: int,
    seed: int,
    runner: Runner,
) -> Iterator[Any]:
    def piece(numbers: range) -> Any:
        weights = experiment.design.layout.bootstraps(seed, numbers)
        return bootstrap.resample(experiment.data, settings, weights, loadings)

    seconds = sum(_fit_seconds(experiment, len(settings.penalties)))
    return runner.map_runs("bootstrap", count, seconds, piece)


def stability(pieces: Iterable[Any], loadings: tuple[Array, Array]) -> Rates:
    """Pieces are pooled as they come: each holds a count for every feature."""
    totals: dict[str, list[bootstrap.Tally]] = {"x": [], "y": []}
    for piece in pieces:
        for own, total in zip(piece, totals.values(), strict=True):
            total[:] = [bootstrap.pooled([*total, own])]
    x, y = (
        bootstrap.stability(total[0], own) if total else None
        for total, own in zip(totals.values(), loadings, strict=True)
    )
    return x, y


def permute(
    experiment: Experiment, settings: Settings, count: int, seed: int, runner: Runner
) -> Iterator[Any]:
    data, layout = experiment.data, experiment.design.layout
    with runner.stage("permutation", repeated=True):
        probes = runner.once("probes", lambda: permutation.find_probes(data, settings))

    def piece(numbers: range) -> Any:
        # The observed order, number 0, goes with the first piece.
        orders = layout.permutations(
            seed, range(numbers.start + bool(numbers.start), numbers.stop + 1)
        )
        return permutation.ladders(data, settings, probes, orders)

    p, q = len(data.x[0].values), len(data.y[0].values)
    seconds = 1e-4 + (p * min(q, 10) + q * min(p, 10)) * (4e-11 * data.samples + 4e-9)
    return runner.map_runs("permutation", count, seconds, piece)


def judged(pieces: Iterable[Any]) -> permutation.Verdict:
    return permutation.judge(np.vstack(list(pieces)))


def _fit_seconds(experiment: Experiment, components: int) -> tuple[float, float]:
    """A rough cost of one fit in a batch, on one core: its passes, and its iterations."""
    samples, p, q = (
        experiment.data.samples,
        len(experiment.x.features.ids),
        len(experiment.y.features.ids),
    )
    passes = 1e-9 * samples * (p + q) * (0.5 + 0.04 * min(p, q, samples))
    rounds = components * (1e-4 + (p + q) * (2e-8 if q <= 2 else 1.5e-7))
    return passes, rounds
