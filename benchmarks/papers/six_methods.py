"""Gu's scenario 2: the scores, selections and loadings of six methods, given the true counts."""

from collections.abc import Sequence
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np

from benchmarks.papers.tables import estimate, table
from jointpls_engine.data.groups import Groups
from jointpls_engine.data.pairs import Pair
from jointpls_engine.linalg.algebra import Array
from jointpls_engine.methods.fitting import Data
from jointpls_engine.methods.method import Hyperparameters
from jointpls_engine.methods.o2pls import O2plsMethod, find_orthogonal
from jointpls_engine.methods.penalties import Penalty
from jointpls_engine.methods.pls import PlsMethod
from jointpls_engine.simulation.generators import SimulatedBlock, joint_scores
from jointpls_engine.simulation.papers import RELEVANT_GROUPS_2, gu_scenario_2

# By the number of samples: a run at 600 costs as much as 30 at 30, and varies far less.
USUAL_RUNS = {30: 250, 100: 80, 200: 40, 600: 15}
TEST_SAMPLES = 1000
METHODS = ("GO2PLS", "SO2PLS", "O2PLS", "gPLS", "sPLS", "PLS")
MEASURES = ("R² of T from T̂", "R² of Û from T̂", "True positive rate", "Cosine of the loadings")


class Setting(NamedTuple):
    samples: int = 30
    noise: float = 0.1
    orthogonal_strength: float = 1.0
    lean: float = 0.0


class Series(NamedTuple):
    """One row of a figure: one field varied."""

    field: str
    values: Sequence[Any]
    base: Setting

    @property
    def settings(self) -> list[Setting]:
        return [self.base._replace(**{self.field: value}) for value in self.values]

    @property
    def label(self) -> str:
        return self.field.replace("_", " ").capitalize()

    @property
    def title(self) -> str:
        fixed = (item for item in self.base._asdict().items() if item[0] != self.field)
        return ", ".join(f"{field.replace('_', ' ')} {value:g}" for field, value in fixed)


class Comparison(NamedTuple):
    """One figure."""

    name: str
    rows: Sequence[Series]
    measures: Sequence[int]  # places in MEASURES


def comparisons(samples: Sequence[int]) -> list[Comparison]:
    def scores(base: Setting) -> list[Series]:
        strengths = 0.2, 0.5, 1.0, 2.0, 5.0
        return [Series("orthogonal_strength", strengths, base), Series("samples", samples, base)]

    by_noise = Series("noise", (0.1, 0.5, 0.7, 0.9), Setting())
    return [
        # The paper does not give the orthogonal loadings, and the scores depend on them.
        Comparison("gu-3-scores", scores(Setting()), (0, 1)),
        Comparison("gu-3-scores-leaning", scores(Setting(lean=0.5)), (0, 1)),
        Comparison(
            "gu-4-loadings", [by_noise, Series("samples", samples, Setting(noise=0.5))], (2, 3)
        ),
    ]


Results = dict[Setting, Array]  # (runs, METHODS, MEASURES)


class Estimate(NamedTuple):
    loadings: Array  # W (K, p)
    x_rotation: Array  # (K, p): from a new sample of X to its joint scores
    y_rotation: Array


def measure(rng: np.random.Generator, setting: Setting) -> Array:
    x, y = gu_scenario_2(rng, **setting._asdict())
    t, u = joint_scores(rng, len(x.scores), TEST_SAMPLES)
    estimates = [matched(each, x.loadings) for each in fit_all(x, y)]
    loadings, x_rotations, y_rotations = map(np.array, zip(*estimates, strict=True))
    t_hat = new_scores(rng, x, x_rotations, t, setting.orthogonal_strength)
    u_hat = new_scores(rng, y, y_rotations, u, setting.orthogonal_strength)
    return np.column_stack(
        [
            _r_squared(t[None], t_hat),
            _r_squared(u_hat, t_hat),
            [true_positive_rate(each, x.loadings) for each in loadings],
            np.vecdot(loadings, x.loadings).mean(axis=1),
        ]
    )


def method_settings(x: SimulatedBlock, y: SimulatedBlock) -> list[Hyperparameters]:
    """For each of METHODS."""

    def penalties(block: SimulatedBlock) -> list[Penalty]:
        by_group = Penalty(RELEVANT_GROUPS_2, Groups.from_labels(block.labels))
        return [by_group, Penalty(int(np.count_nonzero(block.loadings[0]))), Penalty()]

    kinds = [[pair] * len(x.loadings) for pair in zip(penalties(x), penalties(y), strict=True)]
    return [Hyperparameters(O2plsMethod(), kind, (1, 1), scale=False) for kind in kinds] + [
        Hyperparameters(PlsMethod("canonical"), kind, scale=False) for kind in kinds
    ]


def fit_all(x: SimulatedBlock, y: SimulatedBlock) -> list[Estimate]:
    """The methods share the Gram matrices, which are most of the work."""
    methods = method_settings(x, y)
    (pair,) = Data.of([x.values, y.values]).pairs(np.ones((1, len(x.values))), methods[0])
    sides = pair, pair.swapped()
    filters = [
        side.x.covariances(find_orthogonal(side, len(x.loadings), (1, 1))[0].duals)
        for side in sides
    ]
    estimates = []
    for settings in methods:
        found = list(settings.method.fit([pair], settings).components)
        w = np.hstack([each.directions[0].loadings[:, 0] for each in found])
        c = np.hstack([each.directions[1].loadings[:, 0] for each in found])
        t = np.hstack([each.scores[0][0] for each in found])
        u = np.hstack([each.scores[1][0] for each in found])
        spans = [
            np.hstack([joint, orthogonal[:, : settings.orthogonal[0]]])
            for joint, orthogonal in zip((w, c), filters, strict=True)
        ]
        estimates.append(Estimate(w[0], *map(_rotation, sides, spans, (t, u))))
    return estimates


def matched(found: Estimate, truth: Array) -> Estimate:
    """With the components in the order, and of the signs, that agree best with the true W."""
    cosines = truth @ found.loadings.T
    orders = map(list, permutations(range(len(truth))))
    order = max(orders, key=lambda order: np.abs(cosines[:, order]).trace())
    signs = np.copysign(1, cosines[:, order].diagonal())[:, None]
    return Estimate(*(signs * array[order] for array in found))


def new_scores(
    rng: np.random.Generator, block: SimulatedBlock, rotations: Array, joint: Array, strength: float
) -> Array:
    """What `rotations` (M, K, p) make of new samples whose true scores are `joint`: (M, K, n).

    Rotated white noise is normal with a known covariance, so the p features are never drawn.
    """
    rows, samples = np.vstack(list(rotations)), joint.shape[1]
    orthogonal = np.sqrt(strength) * rng.standard_normal((len(block.orthogonal_scores), samples))
    scores = (rows @ block.loadings.T) @ joint + (rows @ block.orthogonal_loadings.T) @ orthogonal
    covariance = block.noise_spread**2 * rows @ rows.T
    scores += rng.multivariate_normal(np.zeros(len(rows)), covariance, samples).T
    return scores.reshape(*rotations.shape[:2], samples)


def true_positive_rate(loadings: Array, truth: Array) -> float:
    """A dense method selects its largest loadings, as many as are truly there."""
    count = np.count_nonzero(truth[0])
    sizes = np.abs(loadings)
    chosen = sizes > np.partition(sizes, -count - 1)[:, [-count - 1]]
    return float(chosen[truth != 0].mean())


def tables(results: Results, comparison: Comparison) -> list[str]:
    def one(series: Series, measure: int) -> str:
        header = [series.label, "Runs", *METHODS]
        rows = [
            [value, len(runs), *(estimate(each, 3) for each in runs[:, :, measure].T)]
            for value, runs in zip(
                series.values, map(results.__getitem__, series.settings), strict=True
            )
        ]
        return table(f"{MEASURES[measure]}, at {series.title}", header, rows)

    return [one(series, measure) for series in comparison.rows for measure in comparison.measures]


def _rotation(pair: Pair, span: Array, scores: Array) -> Array:
    """The combinations of `span` (1, k, p) that replay the filter and the deflations of X."""
    return np.linalg.lstsq(pair.x.scores(span)[0].T, scores[0].T)[0].T @ span[0]


def _r_squared(target: Array, guess: Array) -> Array:
    return 1 - np.square(target - guess).sum(axis=(1, 2)) / np.square(target).sum(axis=(1, 2))
