"""Association tests across independent studies. Start at `associate`.

Shapes are written with p features, n samples of one study, N of all, K studies, k covariates
(the intercept among them) and G groups. Inside the package, a feature's values are a row.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jointpls_engine.association.asset import MetaAnalysis, across_studies
from jointpls_engine.association.regression import FeatureFits, fit_features, fit_nulls
from jointpls_engine.association.significance import inflation, q_values
from jointpls_engine.association.skat import GroupTests, score_groups
from jointpls_engine.data.groups import Groups
from jointpls_engine.linalg.algebra import Array

__all__ = ["Association", "associate", "inflation", "q_values"]


@dataclass(frozen=True)
class Association:
    fits: FeatureFits  # each feature in each study
    meta: MetaAnalysis  # each feature over the studies: fixed effect and ASSET
    groups: GroupTests | None  # MetaSKAT


def associate(
    genotypes: Array,
    outcome: Array,
    study_sizes: Sequence[int] | None = None,
    *,
    covariates: Array | None = None,
    groups: Groups | None = None,
    weights: Sequence[float] = (1, 25),
) -> Association:
    """Every test of `genotypes` (N, p), one study after another, with NaN for missing calls.

    An `outcome` of 0 and 1 gets logistic models, and any other linear ones.
    """
    nulls = fit_nulls(outcome, study_sizes or [len(outcome)], covariates)
    read = genotypes.T.__getitem__
    fits = fit_features(read, np.arange(genotypes.shape[1]), nulls)
    tests = score_groups(read, groups, np.arange(len(groups)), nulls, weights) if groups else None
    return Association(fits, across_studies(fits, nulls), tests)
