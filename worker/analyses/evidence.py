"""The stages that resample: tuning with its nested folds, the bootstrap and the permutations."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from app.store.models import Arrays
from engine import bootstrap, permutation
from engine.algebra import Array
from engine.model import Settings
from engine.performance import Performance, held_out, performance
from engine.tuning.search import Choice, Search, Tuning
from engine.tuning.tune import tune
from worker.analyses.problem import Problem
from worker.analyses.work import Work, nested, under

MOST_OUTER_FOLDS = 10
# Roughly how many candidates a search tries, over all components.
TYPICAL_CANDIDATES = 60

Rates = tuple[bootstrap.Stability | None, bootstrap.Stability | None]


class Evidence(NamedTuple):
    performance: Performance | None
    stability: Rates
    test: permutation.Verdict | None


def cross_validate(
    problem: Problem, search: Search, seed: int, work: Work, *, measure: bool
) -> tuple[Tuning, Performance | None]:
    """Piece 0 tunes on all samples. Each further one does so without a fold, and tests on it."""
    data, layout = problem.data, problem.design.layout
    outer = layout.folds(seed, min(search.folds, MOST_OUTER_FOLDS))
    count, inner = len(outer.weights), search.folds * search.repeats
    passes, rounds = _fit_seconds(problem, 1)
    if search.counts_are_fixed and search.sparsity_is_fixed:
        members, sizes, seconds = [slice(None)], [0, count], 0.0
    else:
        members = [slice(fold, fold + 1) for fold in range(count)]
        sizes = [inner] + [inner + 1] * count
        seconds = sum(sizes) * (2 * passes + TYPICAL_CANDIDATES * rounds)

    def piece(number: int) -> Arrays:
        if number:
            return {
                "figures": held_out(data, layout, search, seed, outer.take(members[number - 1]))
            }
        choice, components, sparsity = tune(data, layout, search, seed)
        scalars = np.array(choice[:3], dtype=float)
        return {
            "scalars": scalars,
            "keeps": choice.keeps,
            "components": components,
            "sparsity": sparsity,
        }

    first, *folds = work.gather("cv", sizes if measure else [inner], seconds, piece)
    x_count, y_count, alpha = first["scalars"].tolist()
    choice = Choice(int(x_count), int(y_count), alpha, first["keeps"])
    tuning = Tuning(choice, first["components"], first["sparsity"])
    if not folds:
        return tuning, None
    return tuning, performance(np.sum([each["figures"] for each in folds], axis=0), layout.classes)


def resample(
    problem: Problem,
    settings: Settings,
    loadings: tuple[Array, Array],
    count: int,
    seed: int,
    work: Work,
) -> Iterator[Arrays]:
    def piece(numbers: range) -> Arrays:
        weights = problem.design.layout.bootstraps(seed, numbers)
        x, y = bootstrap.resample(problem.data, settings, weights, loadings)
        return {**nested("x", x._asdict()), **nested("y", y._asdict())}

    seconds = sum(_fit_seconds(problem, len(settings.penalties)))
    return work.gather_numbered("bootstrap", count, seconds, piece)


def stability(pieces: Iterable[Arrays], loadings: tuple[Array, Array]) -> Rates:
    """Pieces are pooled as they come: each holds a count for every feature."""
    totals: dict[str, list[bootstrap.Tally]] = {"x": [], "y": []}
    for piece in pieces:
        for block, total in totals.items():
            total[:] = [bootstrap.pooled([*total, bootstrap.Tally(**under(block, piece))])]
    x, y = (
        bootstrap.stability(total[0], own) if total else None
        for total, own in zip(totals.values(), loadings, strict=True)
    )
    return x, y


def permute(
    problem: Problem, settings: Settings, count: int, seed: int, work: Work
) -> permutation.Verdict:
    data, layout = problem.data, problem.design.layout
    with work.stage("permutation", repeated=True):
        probes = work.once("probes", lambda: {"scores": permutation.find_probes(data, settings)})

    def piece(numbers: range) -> Arrays:
        # The observed order, number 0, goes with the first piece.
        orders = layout.permutations(
            seed, range(numbers.start + bool(numbers.start), numbers.stop + 1)
        )
        return {"ladders": permutation.ladders(data, settings, probes["scores"], orders)}

    p, q = len(data.x[0].values), len(data.y[0].values)
    seconds = 1e-4 + (p * min(q, 10) + q * min(p, 10)) * (4e-11 * data.samples + 4e-9)
    pieces = work.gather_numbered("permutation", count, seconds, piece)
    return permutation.judge(np.vstack([each["ladders"] for each in pieces]))


def _fit_seconds(problem: Problem, components: int) -> tuple[float, float]:
    """A rough cost of one fit in a batch, on one core: its passes, and its iterations."""
    samples, p, q = problem.data.samples, len(problem.x.features.ids), len(problem.y.features.ids)
    passes = 1e-9 * samples * (p + q) * (0.5 + 0.04 * min(p, q, samples))
    rounds = components * (1e-4 + (p + q) * (2e-8 if q <= 2 else 1.5e-7))
    return passes, rounds
