"""Linear algebra over a batch. A vector that has vanished stays zero and never becomes NaN."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
Members = Indices | slice

# What is left of a vector after a projection is rounding error below this share of its length.
NEGLIGIBLE = 1e-10
# Many vectors join a basis this many at a time, through matrix products.
PANEL = 48
MAX_KRYLOV_STEPS = 500


def reciprocal(values: Array) -> Array:
    """1 / values, and 0 where values is 0."""
    return np.divide(1.0, values, out=np.zeros(values.shape), where=values != 0)


def lengths(vectors: Array) -> Array:
    return np.sqrt(np.vecdot(vectors, vectors))


def unit(vectors: Array) -> Array:
    return vectors * reciprocal(lengths(vectors))[..., None]


def project_out(vectors: Array, basis: Array, weights: Array) -> Array:
    """Residuals of `vectors` (B, k, n) on `basis` (B, r, n), orthonormal under `weights` (B, n).

    The coefficients come from the weighted entries alone and apply to all, which is how a sample
    of weight zero is projected without being learnt from.
    """
    return vectors - ((vectors * weights[:, None]) @ basis.mT) @ basis


def extend_basis(basis: Array, vectors: Array, weights: Array) -> Array:
    """`basis` with one more row per vector; the row is zero where the vector adds nothing."""

    def squared_length(vector: Array) -> Array:
        return np.vecdot(vector * weights[:, None], vector)

    def extended(basis: Array, vectors: Array, before: Array) -> Array:
        for index in range(vectors.shape[1]):
            residual = vectors[:, index : index + 1]
            # Twice, because once leaves a nearly dependent vector far from orthogonal.
            if basis.size:
                residual = project_out(project_out(residual, basis, weights), basis, weights)
            residual = np.ascontiguousarray(residual)
            left = squared_length(residual)
            left[left <= NEGLIGIBLE**2 * squared_length(before[:, index : index + 1])] = 0
            basis = np.concatenate([basis, residual * reciprocal(np.sqrt(left))[..., None]], axis=1)
        return basis

    basis = extended(basis, vectors[:, :PANEL], vectors)
    for start in range(PANEL, vectors.shape[1], PANEL):
        panel = vectors[:, start : start + PANEL]
        own = extended(basis[:, :0], project_out(panel, basis, weights), panel)
        basis = np.concatenate([basis, project_out(own, basis, weights)], axis=1)
    return basis


def orthonormal_basis(vectors: Array, weights: Array) -> Array:
    return extend_basis(vectors[:, :0], vectors, weights)


def leading_eigenpairs(matrices: Array, count: int) -> tuple[Array, Array]:
    """The largest eigenvalues (B, count) and their vectors (B, count, n) of symmetric matrices."""
    values, vectors = np.linalg.eigh(matrices)
    return values[:, ::-1][:, :count], np.ascontiguousarray(vectors.mT[:, ::-1][:, :count])


def krylov_eigenpairs(
    apply: Callable[[Array], Array], batch: int, size: int, count: int
) -> tuple[Array, Array]:
    """`leading_eigenpairs` of a matrix known only by its products: restarted block Lanczos."""
    width = min(count + 4, size)
    # Any start will do; a fixed one makes the result repeatable.
    start = np.random.default_rng(0).standard_normal((width, size))
    fresh = np.broadcast_to(start, (batch, width, size))
    basis = images = np.empty((batch, 0, size))
    for _ in range(MAX_KRYLOV_STEPS):
        for _ in range(2):
            fresh = np.linalg.qr((fresh - (fresh @ basis.mT) @ basis).mT).Q.mT
        fresh = fresh[:, : size - basis.shape[1]]
        basis = np.concatenate([basis, fresh], axis=1)
        images = np.concatenate([images, apply(fresh)], axis=1)
        values, rotation = leading_eigenpairs(basis @ images.mT, width)
        vectors, mapped = rotation @ basis, rotation @ images
        fresh = mapped - values[..., None] * vectors
        if np.all((lengths(fresh) <= 1e-11 * values + 1e-14 * values[:, :1])[:, :count]):
            break
        if basis.shape[1] >= min(size, 30 * width):
            basis, images = vectors, mapped
    return values[:, :count], vectors[:, :count]
