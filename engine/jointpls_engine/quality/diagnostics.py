"""How well a fit describes each sample, and how closely features follow its scores."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from jointpls_engine.data.views import CONSTANT, View
from jointpls_engine.linalg.algebra import (
    Array,
    Indices,
    orthonormal_basis,
    project_out,
    reciprocal,
    unit,
)
from jointpls_engine.linalg.passes import chunks, each_part, on_all_cores

LIMIT_Z = NormalDist().inv_cdf(0.99)
MAD_TO_SD = 1 / NormalDist().inv_cdf(0.75)


class Distances(NamedTuple):
    """Each is (N,). About 1% of normal samples pass each limit."""

    score_distance: Array  # Mahalanobis, from the centre of the scores
    model_distance: Array  # the length of what the scores leave of the sample
    score_limit: Array
    model_limit: Array


@on_all_cores()
def distances(view: View, scores: Array) -> Distances:
    """For a batch of one whose weights are 1 or 0, and its `scores` (k, N). One pass over the block."""
    basis = orthonormal_basis(scores[None], view.weights)[0]
    within = np.sqrt(np.square(basis).sum(axis=0) * (view.weights.sum() - 1))
    squares = _residual_squares(view.deflated(scores[None]))
    beyond = np.sqrt(squares * (squares.sum() > CONSTANT * view.squares.sum()))

    # Wilson and Hilferty: the cube root of a chi-square is nearly normal.
    count = max(1, int(basis.any(axis=1).sum()))
    variance = 2 / (9 * count)
    score_limit = np.sqrt(count * (1 - variance + LIMIT_Z * np.sqrt(variance)) ** 3)
    roots = beyond[view.weights[0] > 0] ** (2 / 3)
    centre = np.median(roots)
    model_limit = (centre + LIMIT_Z * MAD_TO_SD * np.median(np.abs(roots - centre))) ** 1.5
    return Distances(
        within, beyond, np.full_like(within, score_limit), np.full_like(within, model_limit)
    )


def correlations(view: View, features: Indices, scores: Array) -> Array:
    """(k, len(features)): of those standardised features with `scores` (k, N); 0 if constant."""
    chosen = view.only(features)
    products = chosen.covariances(unit(scores)[None])[0]
    return np.clip(products * reciprocal(np.sqrt(chosen.squares[0])), -1, 1)


def observed_correlations(x: View, y: View) -> tuple[Array, Indices]:
    """(p, q), for two narrow batches of one: each pair's correlation, and its samples.

    Filled cells would pull it towards 0. With under three samples it is NaN.
    """
    (a, has_a), (b, has_b) = _observed_residuals(x), _observed_residuals(y)
    counts, a_sums, b_sums = has_a @ has_b.T, a @ has_b.T, has_a @ b.T
    per_sample = reciprocal(counts)
    a_squares, b_squares = a**2 @ has_b.T, has_a @ b.T**2
    a_left, b_left = a_squares - a_sums**2 * per_sample, b_squares - b_sums**2 * per_sample
    varies = (a_left > CONSTANT * a_squares) & (b_left > CONSTANT * b_squares)
    spreads = np.sqrt(np.where(varies, a_left * b_left, 0))
    values = np.clip((a @ b.T - a_sums * b_sums * per_sample) * reciprocal(spreads), -1, 1)
    return np.where(counts < 3, np.nan, values), counts.astype(np.intp)


def _observed_residuals(view: View) -> tuple[Array, Array]:
    """Features (p, N) less the studies and covariates, 0 where missing; and 1 where observed."""
    values, observed = view.columns()[0], np.repeat(view.weights, view.width, axis=0)
    for study in view.studies:
        if study.raw.missing is not None:
            observed[:, study.samples] *= ~study.raw.missing
    for feature in np.flatnonzero((observed != view.weights).any(axis=1)):
        weights = observed[None, feature]
        basis = orthonormal_basis(view.basis, weights)
        values[feature] = project_out(values[None, None, feature], basis, weights)
    return unit(values * observed), observed


def _residual_squares(view: View) -> Array:
    """`View.sample_squares` for weights of 1 or 0, which lets it work in place on cached parts."""
    basis = view.basis[0] * view.weights

    def work(rows: slice) -> Array:
        total = np.zeros(view.samples)
        for run in chunks(rows.stop - rows.start, view.samples):
            part = view.features.part(0, slice(rows.start + run.start, rows.start + run.stop))
            part -= (part @ basis.T) @ basis
            total += np.einsum("ij,ij->j", part, part)
        return total

    return np.sum(each_part(work, view.width, view.samples), axis=0) * view.weights[0]
