"""Newton's method for many regressions that share their covariates and differ in one feature."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from jointpls_engine.linalg.algebra import Array, Indices, reciprocal

# Keeps the equations solvable where missing calls leave a covariate constant.
RIDGE = 1e-14
# A feature is constant, given the covariates, if they leave less than this share of it.
COLLINEAR = 1e-10
MOST_PAIR_CELLS = 1 << 22
MAX_STEPS = 100
# Converged: the deviance would fall, or any log odds move, by less than these.
LEAST_DECREMENT, LEAST_MOVE = 1e-13, 2e-7
# Separated: the deviance has all but stopped falling while the effect still strides on.
FLAT_DECREMENT, STRIDE = 1e-7, 0.1


@dataclass(frozen=True)
class Basis:
    """Orthonormal rows (k, n) that span the intercept and the covariates."""

    rows: Array

    def gram(self, weights: Array) -> Array:
        """(k, k) for weights (n,), or (p, k, k) for weights (p, n)."""
        if weights.ndim == 1:
            return (self.rows * weights) @ self.rows.T
        if self.rows.size * len(self.rows) > 2 * MOST_PAIR_CELLS:
            return np.array([self.gram(each) for each in weights])
        products, places = self._pairs
        return (weights @ products.T)[:, places]

    @cached_property
    def reach(self) -> Array:
        return np.abs(self.rows).max(axis=1)

    @cached_property
    def _pairs(self) -> tuple[Array, Indices]:
        first, second = np.triu_indices(len(self.rows))
        places = np.empty((len(self.rows),) * 2, np.intp)
        places[first, second] = places[second, first] = np.arange(first.size)
        return self.rows[first] * self.rows[second], places


class Step(NamedTuple):
    coefficients: Array  # (p, k)
    effects: Array  # (p,)
    information: Array  # on the effect, given the covariates; 0 for a constant feature
    decrement: Array  # the fall in deviance, were it quadratic


def newton_step(basis: Basis, features: Array, weights: Array, residuals: Array) -> Step:
    """Weighted least squares on `features` (p, n). The other two are both (n,) or both (p, n)."""
    weighted = features * weights
    cross, scores = weighted @ basis.rows.T, residuals @ basis.rows.T
    gram = basis.gram(weights) + RIDGE * np.eye(len(basis.rows))
    if gram.ndim == 2:
        slopes, alone = np.linalg.solve(gram, cross.T).T, np.linalg.solve(gram, scores)
    else:
        solved = np.linalg.solve(gram, np.stack([cross, scores], axis=2))
        slopes, alone = solved[..., 0], solved[..., 1]
    total = np.vecdot(weighted, features)
    information = total - np.vecdot(cross, slopes)
    information[information <= COLLINEAR * total] = 0
    score = np.vecdot(features, residuals) - np.vecdot(cross, alone)
    effects = score * reciprocal(information)
    decrement = np.vecdot(scores, alone) + effects * score
    return Step(alone - slopes * effects[:, None], effects, information, decrement)


class Logistic(NamedTuple):
    coefficients: Array  # (p, k)
    effects: Array
    information: Array  # 0 for a constant feature, and NaN for a separated one


def chances(log_odds: Array) -> Array:
    with np.errstate(over="ignore"):
        result = np.exp(-log_odds)
    result += 1
    return np.reciprocal(result, out=result)


def fit_logistic(
    basis: Basis, features: Array, shares: Array, trials: Array | None, start: Array
) -> Logistic:
    """Maximum likelihood, from the coefficients `start` (k,) and no effect.

    A column stands for `trials` (p, n) samples, or one, of which `shares`, (n,) or (p, n), are
    cases. Each feature leaves the batch as it converges.
    """
    count = len(features)
    fit = Logistic(np.tile(start, (count, 1)), np.zeros(count), np.full(count, np.nan))
    active, log_odds = np.arange(count), start @ basis.rows
    reach = np.maximum(features.max(axis=1), -features.min(axis=1))
    for number in range(MAX_STEPS):
        means = chances(log_odds)
        weights, residuals = means * (1 - means), shares - means
        if trials is not None:
            weights, residuals = weights * trials, residuals * trials
        step = newton_step(basis, features, weights, residuals)
        strides = np.abs(step.effects) * reach[active]
        moves = strides + np.abs(step.coefficients) @ basis.reach
        lengths = _safe_lengths(basis, features, log_odds, step, moves)
        fit.coefficients[active] += lengths[:, None] * step.coefficients
        fit.effects[active] += lengths * step.effects

        constant = step.information == 0
        separated = (step.decrement < FLAT_DECREMENT) & (strides > STRIDE)
        if number:
            # Information that was there has vanished with the weights.
            separated |= constant & (fit.effects[active] != 0)
        converged = ~separated & ((step.decrement < LEAST_DECREMENT) | (moves < LEAST_MOVE))
        fit.information[active[converged]] = step.information[converged]
        going = ~(converged | separated)
        if not going.any():
            break
        if not going.all():
            active, features = active[going], features[going]
            shares = shares[going] if shares.ndim == 2 else shares
            trials = None if trials is None else trials[going]
        log_odds = predictor(basis, features, fit.coefficients[active], fit.effects[active])
    return fit


def predictor(basis: Basis, features: Array, coefficients: Array, effects: Array) -> Array:
    result = features * effects[:, None]
    result += np.dot(coefficients, basis.rows)
    return result


def _safe_lengths(
    basis: Basis, features: Array, log_odds: Array, step: Step, moves: Array
) -> Array:
    """The share of each step that is sure to lower the deviance.

    A sample's weight grows by at most the exponential of its move towards even odds (Bach 2010),
    and a full step on a rare allele of a rare disease would overshoot by far.
    """
    lengths, bold = np.ones(len(moves)), np.flatnonzero(moves > 1)
    if bold.size:
        changes = predictor(basis, features[bold], step.coefficients[bold], step.effects[bold])
        signs = np.sign(log_odds if log_odds.ndim == 1 else log_odds[bold])
        inwards = (-signs * changes).max(axis=1).clip(1)
        lengths[bold] = (1 + np.log(inwards)) / inwards
    return lengths
