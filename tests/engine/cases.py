"""Seeded problems for the engine's tests: every method, on every shape that has its own path."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.testing import assert_allclose

from jointpls_engine.data.groups import Groups
from jointpls_engine.methods.fitting import Data, fit
from jointpls_engine.methods.method import Hyperparameters
from jointpls_engine.methods.o2pls import O2plsMethod
from jointpls_engine.methods.penalties import Penalty
from jointpls_engine.methods.pls import PlsMethod
from jointpls_engine.simulation import BlockDesign, simulate

METHODS = ["pls", "spls", "gpls", "sgpls", "joint_sgpls", "o2pls", "so2pls", "go2pls"]
# samples, p, q
SHAPES = {
    "wide": (24, 90, 60),
    "tall": (150, 24, 16),
    "narrow y": (60, 150, 8),
    "narrow x": (60, 10, 120),
}


@dataclass(frozen=True)
class Case:
    x: np.ndarray
    y: np.ndarray
    settings: Hyperparameters
    study_sizes: list | None = None
    covariates: np.ndarray | None = None

    def data(self):
        return Data.of([self.x, self.y], study_sizes=self.study_sizes, covariates=self.covariates)

    def fit(self):
        return fit(self.data(), self.settings).model

    def with_settings(self, **changes):
        return replace(self, settings=replace(self.settings, **changes))

    def with_penalties(self, change):
        return self.with_settings(
            penalties=[tuple(map(change, pair, "xy")) for pair in self.settings.penalties]
        )


def make_case(method, shape, seed=0):
    samples, p, q = SHAPES[shape]
    designs = [BlockDesign(width, width // 2, max(2, width // 10), 1) for width in (p, q)]
    x, y = simulate(np.random.default_rng(seed), samples, 2, *designs, noise=0.3)

    def penalty(block, extra):
        if method in ("pls", "o2pls"):
            return Penalty()
        if method in ("spls", "so2pls"):
            return Penalty(block.labels.size // 3 + extra)
        groups = Groups.from_labels(block.labels)
        return Penalty(len(groups) // 3 + extra, groups, 0.4 if "sgpls" in method else 0.0)

    orthogonal = int("o2pls" in method)
    settings = Hyperparameters(
        O2plsMethod() if orthogonal else PlsMethod(),
        [(penalty(x, extra), penalty(y, extra)) for extra in (2, 1)],
        orthogonal=(orthogonal, orthogonal),
        per_study=method == "joint_sgpls",
    )
    sizes = [samples // 2 - 2, samples - samples // 2 + 2] if settings.per_study else None
    return Case(x.values + 3, y.values - 1, settings, sizes)


def numbers(trials):
    """A table of tuning as a matrix, with every field."""
    return np.array([np.hstack([np.ravel(field) for field in row]) for row in trials])


def assert_same_model(actual, expected, atol=1e-6):
    for ours, theirs in zip(actual.blocks, expected.blocks, strict=True):
        for name in ("loadings", "scores", "vip", "orthogonal_scores", "orthogonal_loadings"):
            wanted = getattr(theirs, name)
            size = max(1, np.abs(wanted).max(initial=0))
            assert_allclose(getattr(ours, name), wanted, atol=atol * size, err_msg=name)
        assert np.array_equal(ours.loadings != 0, theirs.loadings != 0)
        assert_allclose(ours.shares, theirs.shares, atol=atol)
