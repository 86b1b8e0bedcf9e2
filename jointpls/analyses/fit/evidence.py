"""The stages that resample: nested tuning, held-out scores, bootstraps and permutations."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jointpls.assemble.experiment import Problem
from jointpls.io.models import Arrays
from jointpls.request.spec import outer_folds
from jointpls.runner import Work, nested, under
from jointpls_engine.inference import permutation
from jointpls_engine.inference.components import held_out_scores
from jointpls_engine.inference.dimensions import Principal, find_principal
from jointpls_engine.linalg.algebra import Array
from jointpls_engine.methods.fitting import Settings
from jointpls_engine.methods.starts import Starts
from jointpls_engine.selection import bootstrap
from jointpls_engine.selection.performance import Performance, held_out, performance
from jointpls_engine.selection.search import Choice, Search, Tuning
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
    problem: Problem, search: Search, seed: int, work: Work, *, measure: bool
) -> tuple[Tuning, Performance | None]:
    """Piece 0 tunes on all samples. Each further one does so without a fold, and tests on it."""
    data, layout = problem.data, problem.design.layout
    repeated = replace(search, folds=outer_folds(search.folds))
    outer = layout.folds(seed, repeated.folds)
    count, inner = len(outer.weights), search.folds * search.repeats
    passes, rounds = _fit_seconds(problem, 1)
    principal = principal_scores(problem, work) if search.sparse_starts else None
    if search.is_fixed:
        members, sizes, seconds = [slice(None)], [0, count], 0.0
    else:
        members = [slice(fold, fold + 1) for fold in range(count)]
        sizes = [inner] + [repeated.folds * repeated.repeats] * count
        seconds = sum(sizes) * (2 * passes + TYPICAL_CANDIDATES * rounds)

    def piece(number: int) -> Arrays:
        if number:
            own = outer.take(members[number - 1])
            return {"figures": held_out(data, layout, repeated, seed, own, principal)}
        choice, *tables = tune(data, layout, search, seed, principal=principal)
        return {
            "scalars": np.array(choice[:3], dtype=float),
            "keeps": choice.keeps,
            **dict(zip(Tuning._fields[1:], tables, strict=True)),
            **({"starts": np.array(choice.starts)} if choice.starts else {}),
        }

    first, *folds = work.gather("cv", sizes if measure else [inner], seconds, piece)
    x_count, y_count, alpha = first["scalars"].tolist()
    starts = Starts(*first["starts"]) if "starts" in first else None
    choice = Choice(int(x_count), int(y_count), alpha, first["keeps"], starts)
    tuning = Tuning(choice, *(first[field] for field in Tuning._fields[1:]))
    if not folds:
        return tuning, None
    return tuning, performance(np.sum([each["figures"] for each in folds], axis=0), layout)


def principal_scores(problem: Problem, work: Work) -> Principal:
    weights = np.ones((1, problem.data.samples))
    return Principal(
        **work.once("principal", lambda: find_principal(problem.data, weights)._asdict())
    )


def cross_fit(
    problem: Problem, settings: Settings, loadings: tuple[Array, Array], seed: int, work: Work
) -> Array:
    """(2, K, N): each sample's scores in X and in Y, from fits that did not see it."""
    layout, seconds = problem.design.layout, sum(_fit_seconds(problem, len(settings.penalties)))
    # Where it is cheap, more splits make it matter less which were drawn; one for each, not at all.
    fits = int(np.clip(REPEATING_SECONDS / seconds, SCORE_FOLDS, MOST_FITS))
    if layout.subject_count <= fits:
        folds = layout.folds(seed, layout.subject_count)
    else:
        folds = layout.folds(seed, SCORE_FOLDS, fits // SCORE_FOLDS)

    def piece(numbers: range) -> Arrays:
        own = folds.take(slice(numbers.start, numbers.stop))
        return {"scores": held_out_scores(problem.data, settings, own, loadings)}

    pieces = work.gather_numbered("scores", len(folds.weights), seconds, piece)
    return np.sum([each["scores"] for each in pieces], axis=0)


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
) -> Iterator[Arrays]:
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
    return work.gather_numbered("permutation", count, seconds, piece)


def judged(pieces: Iterable[Arrays]) -> permutation.Verdict:
    return permutation.judge(np.vstack([each["ladders"] for each in pieces]))


def _fit_seconds(problem: Problem, components: int) -> tuple[float, float]:
    """A rough cost of one fit in a batch, on one core: its passes, and its iterations."""
    samples, p, q = problem.data.samples, len(problem.x.features.ids), len(problem.y.features.ids)
    passes = 1e-9 * samples * (p + q) * (0.5 + 0.04 * min(p, q, samples))
    rounds = components * (1e-4 + (p + q) * (2e-8 if q <= 2 else 1.5e-7))
    return passes, rounds
