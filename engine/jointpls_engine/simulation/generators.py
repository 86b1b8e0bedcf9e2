"""Blocks from the O2PLS model (Gu et al. 2021, eq. 1 and 2), and cohorts (Broc et al. 2021)."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from jointpls_engine.linalg.algebra import Array, Indices, unit

MAF = 0.3


@dataclass(frozen=True)
class BlockDesign:
    features: int
    groups: int  # of near-equal size, their members scattered over the columns
    active_groups: int  # per joint component; no two components share one unless they must
    orthogonal: int = 0
    # One for each active group. Left out, they run from 1 to 2 with random signs.
    group_loadings: Sequence[float] | None = None
    # An orthogonal loading is a random direction plus this much of a joint one. Leaning is what
    # biases PLS however many samples there are, and what O2PLS repairs.
    lean: float = 0.5


@dataclass(frozen=True)
class SimulatedBlock:
    values: Array  # (N, p), column-major
    labels: Indices  # (p,): each feature's group
    loadings: Array  # (K, p), of length 1
    scores: Array  # (K, N)
    orthogonal_loadings: Array  # (count, p), of length 1
    orthogonal_scores: Array  # (count, N)
    noise_spread: float  # the standard deviation in each cell


def simulate(
    rng: np.random.Generator,
    samples: int,
    components: int,
    x: BlockDesign,
    y: BlockDesign,
    *,
    noise: float = 0.5,
    orthogonal_strength: float = 1.0,
) -> tuple[SimulatedBlock, SimulatedBlock]:
    """Draw X and Y.

    `noise` is the share of each block's variance that is noise. `orthogonal_strength` is the
    variance of an orthogonal score relative to the first joint one.
    """
    t, u = joint_scores(rng, components, samples)
    return (
        _block(rng, x, t, noise, orthogonal_strength),
        _block(rng, y, u, noise, orthogonal_strength),
    )


def joint_scores(rng: np.random.Generator, components: int, samples: int) -> tuple[Array, Array]:
    """T and U (K, N), which share 80% of U's variance.

    Each further component has half the variance of the one before, so that they can be told apart.
    """
    spreads = np.sqrt(0.5 ** np.arange(components))[:, None]
    t = spreads * rng.standard_normal((components, samples))
    return t, t + spreads * 0.5 * rng.standard_normal(t.shape)


def noisy_block(
    rng: np.random.Generator,
    labels: Indices,
    loadings: Array,
    scores: Array,
    *,
    noise: float,
    joint: int,
) -> SimulatedBlock:
    """`scores` times `loadings`, whose first `joint` rows are the joint ones, plus white noise."""
    signal = np.sum((loadings @ loadings.T) * (scores @ scores.T))
    values = rng.standard_normal((labels.size, scores.shape[1]))
    values *= (spread := float(np.sqrt(noise / (1 - noise) * signal / values.size)))
    for start in range(0, labels.size, 4096):  # in runs, to need no second matrix
        values[start : start + 4096] += loadings[:, start : start + 4096].T @ scores
    return SimulatedBlock(
        values.T, labels, loadings[:joint], scores[:joint], loadings[joint:], scores[joint:], spread
    )


def _block(
    rng: np.random.Generator, design: BlockDesign, scores: Array, noise: float, strength: float
) -> SimulatedBlock:
    labels = rng.permutation(design.features) % design.groups
    order = rng.permutation(design.groups)

    def draw_loadings(active: Indices) -> Array:
        by_group = np.zeros(design.groups)
        by_group[active] = design.group_loadings or (
            np.linspace(1, 2, active.size) * rng.choice([-1, 1], active.size)
        )
        return unit(by_group[labels])

    places = np.arange(len(scores) * design.active_groups).reshape(len(scores), -1)
    joint = np.stack([draw_loadings(order[row % design.groups]) for row in places])
    specific = unit(rng.standard_normal((design.orthogonal, design.features)))
    specific = unit(specific + design.lean * joint[np.arange(design.orthogonal) % len(joint)])
    specific_scores = np.sqrt(strength) * rng.standard_normal((design.orthogonal, scores.shape[1]))
    loadings, all_scores = np.vstack([joint, specific]), np.vstack([scores, specific_scores])
    return noisy_block(rng, labels, loadings, all_scores, noise=noise, joint=len(joint))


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
