"""Gu's scenario 1: how often GO2PLS selects relevant groups of different sizes."""

from collections.abc import Callable

import numpy as np

from benchmarks.papers.tables import table
from jointpls_engine.data.groups import Groups
from jointpls_engine.linalg.algebra import Array
from jointpls_engine.methods.fitting import Data, fit
from jointpls_engine.methods.method import Hyperparameters
from jointpls_engine.methods.o2pls import O2plsMethod
from jointpls_engine.methods.penalties import Penalty
from jointpls_engine.simulation.papers import RELEVANT_GROUPS_1, WEAK_GROUP_SIZES, gu_scenario_1

USUAL_RUNS = 1000  # as in the paper
# With noise as the paper defines it, the sizes differ only from 0.8 on.
NOISES = (0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.97, 0.98, 0.99)

Results = dict[float, Array]  # by noise: (runs, a group of each size and then the threshold)


def measure(rng: np.random.Generator, noise: float) -> Array:
    """The importance of each weak group, and the threshold that a selected group exceeds."""
    x, y = gu_scenario_1(rng, noise=noise)
    penalties = Penalty(RELEVANT_GROUPS_1, Groups.from_labels(x.labels)), Penalty()
    params = Hyperparameters(O2plsMethod(), [penalties], scale=False)
    side = fit(Data.of([x.values, y.values]), params).model.blocks[0]
    return np.append(side.importance[0, : len(WEAK_GROUP_SIZES)], side.importance[~side.kept].max())


def selected(runs: Array) -> Array:
    return (runs[:, :-1] > runs[:, -1:]).astype(float)


def relative(runs: Array) -> Array:
    """Over each run's threshold, which takes out the spread that its groups all share."""
    return runs / runs[:, -1:]


def tables(results: Results) -> list[str]:
    def one(title: str, summary: Callable[[Array], Array]) -> str:
        rows = [
            [noise, len(runs), *(f"{value:.3f}" for value in summary(runs))]
            for noise, runs in results.items()
        ]
        return table(title, ["Noise", "Runs", *(f"Size {size}" for size in WEAK_GROUP_SIZES)], rows)

    def spreads(runs: Array) -> Array:
        return runs[:, :-1].std(axis=0, ddof=1)

    return [
        one("Share of runs that select the group", lambda runs: selected(runs).mean(axis=0)),
        one("Standard deviation of its importance", spreads),
        one("The same, over the run's threshold", lambda runs: spreads(relative(runs))),
    ]
