"""The sign rule. A component is defined only up to its sign, so one is chosen."""

from collections.abc import Sequence

import numpy as np

from jointpls_engine.data.pairs import Pair
from jointpls_engine.linalg.algebra import Array, Indices
from jointpls_engine.methods.components import JointComponent
from jointpls_engine.methods.penalties import TIE, Direction


def oriented(component: JointComponent, pairs: Sequence[Pair]) -> JointComponent:
    """Make the largest X loading positive, and cov(t, u) too.

    With loadings per study, each study's Y loadings are turned towards the direction that they
    share instead, so that equal effects show as equal X loadings, and opposite ones as opposite.
    """
    agree = covariance_signs(component, pairs)
    x, y = component.directions
    if len(pairs) > 1:
        shared = shared_direction(y.loadings)
        shared *= _first_largest_sign(shared)[..., None]
        x_signs = np.where(np.vecdot(y.loadings, shared[..., None, :]) < 0, -1.0, 1.0) * agree
    else:
        x_signs = largest_sign(x.loadings)
    signs = x_signs, x_signs * agree
    scores = [
        [t * own[..., study, None] for study, t in enumerate(by_study)]
        for by_study, own in zip(component.scores, signs, strict=True)
    ]
    return component._replace(directions=list(map(_signed, (x, y), signs)), scores=scores)


def shared_direction(loadings: Array) -> Array:
    """(…, S, q) -> (…, q): what the studies' loadings share, whatever their signs; with theirs."""
    shared = np.linalg.svd(loadings, full_matrices=False)[2][..., 0, :]
    return shared * np.where(np.vecdot(loadings.sum(axis=-2), shared) < 0, -1, 1)[..., None]


def covariance_signs(component: JointComponent, pairs: Sequence[Pair]) -> Array:
    """The sign (B, C, S) of cov(t, u) on the weighted samples."""
    scores = zip(pairs, *component.scores, strict=True)
    covariances = [np.vecdot(t * pair.x.weights[:, None], u) for pair, t, u in scores]
    return np.where(np.stack(covariances, axis=2) < 0, -1.0, 1.0)


def largest_sign(vectors: Array) -> Array:
    """The sign of each vector's largest entry; between opposite ties, that of its skew."""
    high, low = vectors.max(axis=-1), vectors.min(axis=-1)
    signs = np.where(high < -low, -1.0, 1.0)
    tied = np.abs(high + low) <= TIE * high
    if tied.any():
        skew = (vectors**3).sum(axis=-1)
        fallback = np.where(np.abs(skew) > TIE, np.sign(skew), _first_largest_sign(vectors))
        signs[tied] = fallback[tied]
    return signs


def first_largest(vectors: Array) -> Indices:
    """The place of each vector's largest entry in size; of tied ones, the first."""
    sizes = np.abs(vectors)
    return np.argmax(sizes * (1 + TIE) >= sizes.max(axis=-1, keepdims=True), axis=-1)


def _first_largest_sign(vectors: Array) -> Array:
    first = first_largest(vectors)
    return np.where(np.take_along_axis(vectors, first[..., None], axis=-1)[..., 0] < 0, -1.0, 1.0)


def _signed(direction: Direction, signs: Array) -> Direction:
    if (signs == 1).all():
        return direction
    turned = direction._replace(loadings=direction.loadings * signs[..., None])
    return turned._replace(covariances=direction.covariances * signs[..., None])
