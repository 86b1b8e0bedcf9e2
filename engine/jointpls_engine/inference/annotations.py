"""How far each component follows one column of the sample sheet."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jointpls_engine.data.views import View
from jointpls_engine.inference.scores import span, span_overlap_p
from jointpls_engine.inference.strata import NullModel
from jointpls_engine.linalg.algebra import Array, Mask, reciprocal, unit
from jointpls_engine.selection.resampling import SamplingDesign


class Annotation(NamedTuple):
    """Within studies and after covariates, so a column that is in the model explains nothing."""

    r2: Array  # (2, K): of X's scores, and of Y's
    p: Array  # (2, K)
    explained: Array  # (2, K): r2, less what as many random directions would explain
    carried: Array  # (K,): likewise, the share of the two scores' covariance


def annotate(
    view: View, sampling: SamplingDesign, scores: Array, column: Array, known: Mask
) -> Annotation:
    """`column` (j, N) is a measurement or the indicators of classes, for the samples `known`.

    `scores` are (2, K, N), and `view` is a batch of one with the model's studies and covariates.
    """
    flat, view = scores.reshape(-1, view.samples), replace(view, weights=known[None].astype(float))
    column = (column - column[:, known].mean(axis=1, keepdims=True)) * known
    strata = NullModel.of(view, sampling, flat).pooled
    spanned = span(strata, column)
    p = [span_overlap_p(strata, span(strata, score[None]), spanned) for score in flat]

    r2, carried, chance = np.zeros(scores.shape[:2]), np.zeros(scores.shape[1]), 0.0
    for samples in NullModel.independent(view).pooled:
        t, u = residuals = unit(samples.coordinates(flat)).reshape(*r2.shape, -1)
        along = residuals @ span([samples], column).T
        r2, chance = np.vecdot(along, along).clip(0, 1), along.shape[2] / samples.free
        carried = np.vecdot(*along) * reciprocal(np.vecdot(t, u))
    explained, carried = ((own - chance) / max(1 - chance, 1e-9) for own in (r2, carried))
    return Annotation(r2, np.reshape(p, r2.shape), explained, carried)
