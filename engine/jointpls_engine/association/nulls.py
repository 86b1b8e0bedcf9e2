"""Each study's outcome, fitted on its covariates alone. Every test starts from that fit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from jointpls_engine.association.newton import Basis, chances, fit_logistic
from jointpls_engine.data.views import runs
from jointpls_engine.errors import OutcomeExplainedError
from jointpls_engine.linalg.algebra import NEGLIGIBLE, Array, Indices, orthonormal_basis

# Gives the values (len(features), N) of some features. They are not written to.
Reader = Callable[[Indices], Array]

# A sample whose class the covariates give with this certainty says nothing about any feature.
CERTAIN = 1e-10


@dataclass(frozen=True)
class NullFit:
    samples: slice | Indices  # among all N: the study's, less those whose class is certain
    binary: bool
    outcome: Array  # (n,)
    basis: Basis
    coefficients: Array  # (k,)
    residuals: Array  # (n,)
    variances: Array  # (n,)

    @property
    def effective_size(self) -> float:
        """Cases x controls / n. A measured trait counts as half cases and half controls."""
        share = self.outcome.mean() if self.binary else 0.5
        return float(self.outcome.size * share * (1 - share))


def fit_nulls(
    outcome: Array, study_sizes: Sequence[int], covariates: Array | None
) -> list[NullFit]:
    """Logistic for an `outcome` of 0 and 1, else linear. Dependent `covariates` are dropped."""
    outcome = np.asarray(outcome, dtype=float)
    covariates = np.empty((outcome.size, 0)) if covariates is None else covariates
    fit = _logistic if np.isin(outcome, (0, 1)).all() else _linear
    nulls = []
    for study, run in enumerate(runs(study_sizes)):
        null = fit(run, outcome, covariates)
        # One degree of freedom is the feature's, and one must be left.
        if null is None or null.outcome.size < len(null.basis.rows) + 2:
            raise OutcomeExplainedError(study)
        nulls.append(null)
    return nulls


def _basis(covariates: Array) -> Basis:
    vectors = np.vstack([np.ones(len(covariates)), covariates.T])
    rows = orthonormal_basis(vectors[None], np.ones((1, len(covariates))))[0]
    return Basis(rows[rows.any(axis=1)])


def _linear(samples: slice, outcome: Array, covariates: Array) -> NullFit | None:
    values, basis = outcome[samples], _basis(covariates[samples])
    centred = values - values.mean()
    coefficients = basis.rows @ centred
    residuals = centred - coefficients @ basis.rows
    if residuals @ residuals <= NEGLIGIBLE**2 * (values @ values):
        return None
    variances = np.full(values.size, residuals @ residuals / (values.size - len(basis.rows)))
    return NullFit(samples, False, values, basis, coefficients, residuals, variances)


def _logistic(samples: slice | Indices, outcome: Array, covariates: Array) -> NullFit | None:
    cases = outcome[samples]
    if not 0 < cases.sum() < cases.size:
        return None
    basis = _basis(covariates[samples])
    start = basis.rows.sum(axis=1) * np.log(cases.mean() / (1 - cases.mean()))
    coefficients = fit_logistic(basis, np.zeros((1, cases.size)), cases, None, start)[0][0]
    means = chances(coefficients @ basis.rows)
    if (certain := np.abs(cases - means) < CERTAIN).any():
        # Such as a batch with cases only, whose coefficient is infinite.
        return _logistic(np.arange(outcome.size)[samples][~certain], outcome, covariates)
    return NullFit(samples, True, cases, basis, coefficients, cases - means, means * (1 - means))
