"""Smooth functions on [-1, 1], known at Chebyshev's nodes."""

from functools import cache

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebval, chebvander
from numpy.polynomial.legendre import leggauss

from jointpls_engine.linalg.algebra import Array


@cache
def chebyshev(count: int) -> tuple[Array, Array]:
    """The nodes, and the matrix that takes a row of values there to a row of coefficients."""
    nodes = chebpts1(count)
    return nodes, np.linalg.inv(chebvander(nodes, count - 1)).T.astype(float)


def interpolate(coefficients: Array, points: Array) -> Array:
    """Each row's function at that row's `points` (rows, m)."""
    return np.asarray(chebval(points, coefficients.T[..., None], tensor=False), dtype=float)


@cache
def gauss_legendre(count: int) -> tuple[Array, Array]:
    """Nodes and weights on [0, 1]."""
    nodes, weights = leggauss(count)
    return (nodes + 1) / 2, weights / 2
