"""Genotypes and a binary trait in several studies (Broc et al. 2021)."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from jointpls_engine.linalg.algebra import Array, Indices
from jointpls_engine.simulation.blocks import BlockDesign

MAF = 0.3


@dataclass(frozen=True)
class SimulatedCohort:
    genotypes: Array  # (N, p), column-major, one study after another
    labels: Indices  # (p,): each SNP's gene
    cases: Array  # (N,): 1 or 0
    effects: Array  # (studies, p): log odds ratios
    study_sizes: Sequence[int]

    @property
    def studies(self) -> Indices:
        return np.repeat(np.arange(len(self.study_sizes)), self.study_sizes)


def simulate_cohort(
    rng: np.random.Generator,
    study_sizes: Sequence[int],
    design: BlockDesign,
    *,
    effect: float = 0.1,
) -> SimulatedCohort:
    """Studies in which every other one has the opposite effects. A gene's SNPs share one sign."""
    labels = np.arange(design.features) * design.groups // design.features
    genotypes = draw_genotypes(rng, labels, sum(study_sizes))
    active = np.arange(design.groups) < design.active_groups
    by_gene = effect * rng.choice([-1, 1], design.groups) * active
    effects = np.outer((-1.0) ** np.arange(len(study_sizes)), by_gene[labels])
    return with_trait(rng, genotypes, labels, effects, study_sizes)


def draw_genotypes(rng: np.random.Generator, labels: Indices, samples: int) -> Array:
    """(N, p) in Hardy-Weinberg proportions, cut from normals that correlate 0.5 within a gene."""
    latent = rng.standard_normal((labels.max() + 1, samples))[labels]
    latent += rng.standard_normal(latent.shape)
    limits = [NormalDist(0, 2**0.5).inv_cdf(share) for share in ((1 - MAF) ** 2, 1 - MAF**2)]
    return np.digitize(latent, limits).astype(float).T


def with_trait(
    rng: np.random.Generator,
    genotypes: Array,
    labels: Indices,
    effects: Array,
    study_sizes: Sequence[int],
) -> SimulatedCohort:
    """Cases from the logistic model, whose intercept gives the mean genotype even odds."""
    by_study = np.split(genotypes, np.cumsum(study_sizes)[:-1])
    log_odds = np.hstack(list(map(np.matmul, by_study, effects)))
    log_odds -= np.repeat(2 * MAF * effects.sum(axis=1), study_sizes)
    cases = (rng.logistic(size=len(genotypes)) < log_odds).astype(float)
    return SimulatedCohort(genotypes, labels, cases, effects, study_sizes)
