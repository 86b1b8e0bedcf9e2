"""The least time that this machine's memory and BLAS allow."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from benchmarks.timing import timed
from jointpls_engine.data import imputation


@dataclass(frozen=True)
class Machine:
    """With all its cores."""

    cells_a_second: float  # read from memory
    operations_a_second: float  # in a matrix product

    @classmethod
    def measured(cls, side: int) -> Self:
        long, square = np.ones((16 * side, side)), np.ones((side, side))
        reading, multiplying = (
            timed(work)[0] for work in (lambda: long @ square[0], lambda: square @ square)
        )
        return cls(long.size / reading, 2 * side**3 / multiplying)

    def passes(self, cells: float) -> float:
        return cells / self.cells_a_second

    def fit_job(self, summary: dict[str, Any], candidates: int) -> float:
        """The products that a job's fits and permutations cannot do without.

        Each fit needs its moments, and X'Y or two Gram matrices; with low_rank, its imputation too.
        Each candidate of each fold, and
        each component of each resample, needs at least one round of the iteration.
        """
        settings, n = summary["settings"], summary["samples"]["used"]
        p, q = (summary["features"][block]["used"] for block in "xy")
        folds = settings["cv"]["folds"] if settings["cv"] else 0
        inner = folds**2 * settings["cv"]["repeats"] if settings["cv"] else 0
        fits = 1 + folds + inner + settings["bootstraps"]
        each_fit = 4 * n * (p + q) + min(2 * n * p * q, n * n * (p + q))
        if settings["missing"] == "low_rank":
            each_fit += (
                imputation.ROUNDS
                * 4
                * n
                * p
                * (imputation.RANK + math.comb(imputation.RANK + 2, 2))
            )
        rounds = candidates * inner + settings["components"] * (fits - inner)
        each_round = 4 * min(p * q, n * (p + q))
        each_shuffle = 2 * n * (p * min(q, 10) + q * min(p, 10))
        operations = fits * each_fit + rounds * each_round + settings["permutations"] * each_shuffle
        # A round also reads its covariances, their sizes and the weights that it writes.
        reading = self.passes(n * (p + q) + 3 * rounds * (p + q))
        return reading + operations / self.operations_a_second
