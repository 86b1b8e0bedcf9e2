"""The tuning against planted components, and the permutation test under the null."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from jointpls_engine.data.groups import Groups
from jointpls_engine.inference.permutation import (
    permutation_scores,
    permutation_statistics,
    permutation_test,
)
from jointpls_engine.linalg.algebra import Array
from jointpls_engine.methods.fitting import Data, fit
from jointpls_engine.methods.method import Hyperparameters
from jointpls_engine.methods.o2pls import O2plsMethod
from jointpls_engine.methods.penalties import Penalty
from jointpls_engine.methods.pls import PlsMethod
from jointpls_engine.selection.resampling import SamplingDesign
from jointpls_engine.selection.search import BlockSearch, Search
from jointpls_engine.selection.tune import HeldOutMetrics, held_out, performance, tune
from jointpls_engine.simulation import BlockDesign, simulate

DENSE = Hyperparameters(PlsMethod(), [(Penalty(), Penalty())])


@dataclass(frozen=True)
class Planted:
    samples: int
    components: int
    x: BlockDesign
    y: BlockDesign
    noise: float = 0.5
    orthogonal_strength: float = 1.0

    def recovered(self, seed: int, *, sparse_starts: bool = True) -> tuple[bool, float, float]:
        """Whether the default tuning finds the joint components, and its F1 in X and in Y."""
        x, y = blocks = simulate(
            np.random.default_rng(seed),
            *(self.samples, self.components, self.x, self.y),
            noise=self.noise,
            orthogonal_strength=self.orthogonal_strength,
        )
        x_penalty, y_penalty = (
            Penalty(groups=Groups.from_labels(block.labels) if own.groups < own.features else None)
            for block, own in zip(blocks, (self.x, self.y), strict=True)
        )
        search = Search(
            Hyperparameters(O2plsMethod(), [(x_penalty, y_penalty)]),
            sparse_starts=sparse_starts,
            blocks=[BlockSearch(orthogonal=None), BlockSearch(orthogonal=None)],
        )
        data = Data.of([x.values, y.values])
        choice = tune(data, SamplingDesign.of(self.samples), search, 0).choice
        model = fit(data, search.params(choice)).model
        scores = (
            f1(model.blocks[0].loadings[:, 0], x.loadings),
            f1(model.blocks[1].loadings[:, 0], y.loadings),
        )
        return choice.components == self.components, *scores


def f1(found: Array, true: Array) -> float:
    ours, theirs = found.any(axis=0), true.any(axis=0)
    return float(2 * np.sum(ours & theirs) / (ours.sum() + theirs.sum()))


def _plain(features: int, active: int, orthogonal: int = 0) -> BlockDesign:
    return BlockDesign(features, features, active, orthogonal)


CLEAR = {
    "100 x 500 x 200; 1+0+0": Planted(100, 1, _plain(500, 50), _plain(200, 20)),
    "100 x 500 x 200; 1+1+1": Planted(100, 1, _plain(500, 50, 1), _plain(200, 20, 1)),
    "100 x 500 x 200; 2+0+0": Planted(100, 2, _plain(500, 40), _plain(200, 20)),
    "150 x 500 x 200; 2+1+1": Planted(150, 2, _plain(500, 40, 1), _plain(200, 20, 1)),
    "150 x 1000 x 300 in groups; 2+0+0": Planted(
        150, 2, BlockDesign(1000, 100, 8), BlockDesign(300, 60, 6)
    ),
    "200 x 1000 x 300 in groups; 1+2+1": Planted(
        200, 1, BlockDesign(1000, 100, 8, 2), BlockDesign(300, 60, 6, 1)
    ),
}
HARD = {
    "100 x 500 x 200; 2+1+2, orthogonal twice as strong": Planted(
        100, 2, _plain(500, 40, 1), _plain(200, 20, 2), orthogonal_strength=2
    ),
    "150 x 1000 x 300 in groups; 3+1+1": Planted(
        150, 3, BlockDesign(1000, 100, 5, 1), BlockDesign(300, 60, 4, 1)
    ),
    "100 x 600 x 300; 2+1+1, the last features' r 0.5 and 0.35": Planted(
        100, 2, _plain(600, 30, 1), _plain(300, 30, 1), noise=0.925
    ),
    "100 x 600 x 300; 3+1+1, the last features' r 0.4": Planted(
        100, 3, _plain(600, 30, 1), _plain(300, 30, 1), noise=0.895
    ),
    "100 x 600 x 300; 2+2+2, the last features' r 0.4 and 0.3": Planted(
        100, 2, _plain(600, 30, 2), _plain(300, 30, 2), noise=0.92
    ),
    "60 x 2000 in groups x 20; 2+2+0, 70% noise": Planted(
        60, 2, BlockDesign(2000, 200, 8, 2), _plain(20, 6), noise=0.7
    ),
}


class Null(NamedTuple):
    """Unrelated X and Y that have these things in common."""

    factors: bool = False  # strong variation within each block
    covariates: bool = False
    studies: bool = False
    subjects: bool = False
    classes: bool = False  # Y is two classes, and each study has its own loadings

    def draw(self, seed: int, samples: int = 48) -> tuple[Data, SamplingDesign, Hyperparameters]:
        rng = np.random.default_rng(seed)
        studies = np.arange(samples) * 3 // samples * self.studies
        subjects = np.unique(
            np.arange(samples) // 4 * 2 + (np.arange(samples) % 4 == 3), return_inverse=True
        )[1]
        covariates = rng.standard_normal((samples, 4 * self.covariates))
        covariates[:, :2] = covariates[subjects, :2]

        def block(width: int) -> Array:
            values = rng.standard_t(6, (samples, width))
            values += (
                2
                * self.factors
                * rng.standard_normal((samples, 2))
                @ rng.standard_normal((2, width))
            )
            values += covariates @ rng.standard_normal((covariates.shape[1], width))
            values += 2 * self.subjects * rng.standard_normal((samples, width))[subjects]
            return (values + 3 * rng.standard_normal((3, width))[studies]) * (1 + studies[:, None])

        x, y, classes = block(120), block(15), None
        if self.classes:
            classes = (y[:, 0] > np.array([np.median(y[studies == s, 0]) for s in studies])).astype(
                np.intp
            )
            y = np.eye(2)[classes]
        sampling = SamplingDesign.of(
            samples, studies=studies, classes=classes, subjects=subjects if self.subjects else None
        )
        data = Data.of([x, y], study_sizes=np.bincount(studies).tolist(), covariates=covariates)
        return data, sampling, replace(DENSE, per_study=self.classes and self.studies)

    def p_value(self, seed: int, permutations: int = 199) -> float:
        data, sampling, settings = self.draw(seed)
        orders = sampling.permutations(seed, range(permutations + 1))
        scores = permutation_scores(data, settings)
        return permutation_test(permutation_statistics(data, settings, scores, orders)).p_value

    def performance(self, seed: int) -> HeldOutMetrics:
        data, sampling, settings = self.draw(seed)
        target = Search(
            settings, "classes", rule="best", blocks=[BlockSearch(), BlockSearch([[2]])]
        )
        search = (
            target
            if self.classes
            else Search(
                replace(settings, method=O2plsMethod()),
                blocks=[BlockSearch(orthogonal=None), BlockSearch(orthogonal=None)],
            )
        )
        search = replace(search, sparse_starts=not self.classes)
        folds = sampling.folds(seed, search.folds)
        figures = [
            held_out(data, sampling, search, seed, folds.take(slice(n, n + 1)))
            for n in range(search.folds)
        ]
        return performance(np.sum(figures, axis=0), sampling)


NULLS = {
    "nothing": Null(),
    "orthogonal structure": Null(factors=True),
    "covariates": Null(covariates=True),
    "studies": Null(studies=True),
    "repeated subjects": Null(subjects=True),
    "all of these": Null(True, True, True, True),
    "two classes": Null(classes=True),
    "two classes, all of these": Null(True, True, True, True, True),
}


def recovery(runs: int) -> Iterator[list[str]]:
    for name, design in (CLEAR | HARD).items():
        found, x, y = np.mean([design.recovered(seed) for seed in range(runs)], axis=0)
        dense = np.mean([design.recovered(seed, sparse_starts=False)[0] for seed in range(runs)])
        yield [name, f"{found:.0%}", f"{x:.2f}", f"{y:.2f}", f"{dense:.0%}"]


def calibration(runs: int) -> Iterator[list[str]]:
    for name, null in NULLS.items():
        p = np.array([null.p_value(seed) for seed in range(10 * runs)])
        figures = np.array([null.performance(seed) for seed in range(runs)], dtype=float)
        q2, correlation, error, _, _, auc = (
            f"{each:.2f}".replace("nan", "") for each in figures.mean(axis=0)
        )
        rates = (f"{np.mean(p <= level):.1%}" for level in (0.05, 0.01))
        yield [name, *rates, q2, correlation, error, auc]
