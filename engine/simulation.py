"""Simulated data with the truth: two blocks from the O2PLS model, or genotypes and a trait."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from engine.algebra import Array, Indices, unit


@dataclass(frozen=True)
class BlockDesign:
    features: int
    groups: int  # of near-equal size, their members scattered over the columns
    active_groups: int  # per joint component; no two components share one unless they must
    orthogonal: int = 0


@dataclass(frozen=True)
class SimulatedBlock:
    values: Array  # (N, p), column-major
    labels: Indices  # (p,): each feature's group
    loadings: Array  # (K, p)
    scores: Array  # (K, N)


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
    """Draw X and Y, whose joint scores share 80% of U's variance.

    `noise` is the share of each block's variance that is noise. `orthogonal_strength` is the
    variance of an orthogonal score relative to the first joint one. Each further joint component
    has half the variance of the one before, so that they can be told apart.
    """
    spreads = np.sqrt(0.5 ** np.arange(components))[:, None]
    t = spreads * rng.standard_normal((components, samples))
    u = t + spreads * 0.5 * rng.standard_normal(t.shape)
    return (
        _block(rng, x, t, noise, orthogonal_strength),
        _block(rng, y, u, noise, orthogonal_strength),
    )


def _block(
    rng: np.random.Generator, design: BlockDesign, scores: Array, noise: float, strength: float
) -> SimulatedBlock:
    labels = rng.permutation(design.features) % design.groups
    order = rng.permutation(design.groups)

    def draw_loadings(active: Indices) -> Array:
        by_group = np.zeros(design.groups)
        by_group[active] = np.linspace(1, 2, active.size) * rng.choice([-1, 1], active.size)
        return unit(by_group[labels])

    places = np.arange(len(scores) * design.active_groups).reshape(len(scores), -1)
    joint = np.stack([draw_loadings(order[row % design.groups]) for row in places])
    # Orthogonal loadings lean on the joint ones: that is what biases PLS and what O2PLS repairs.
    specific = unit(rng.standard_normal((design.orthogonal, design.features)))
    specific = unit(specific + 0.5 * joint[np.arange(design.orthogonal) % len(joint)])
    specific_scores = np.sqrt(strength) * rng.standard_normal((design.orthogonal, scores.shape[1]))

    loadings, all_scores = np.vstack([joint, specific]), np.vstack([scores, specific_scores])
    signal = np.sum((loadings @ loadings.T) * (all_scores @ all_scores.T))
    values = rng.standard_normal((design.features, scores.shape[1]))
    values *= np.sqrt(noise / (1 - noise) * signal / values.size)
    for start in range(0, design.features, 4096):  # in runs, to need no second matrix
        values[start : start + 4096] += loadings[:, start : start + 4096].T @ all_scores
    return SimulatedBlock(values.T, labels, joint, scores)


@dataclass(frozen=True)
class SimulatedCohort:
    genotypes: Array  # (N, p), column-major, one study after another
    labels: Indices  # (p,): each SNP's gene
    cases: Array  # (N,): 1 or 0
    effects: Array  # (studies, p): log odds ratios


def simulate_cohort(
    rng: np.random.Generator,
    study_sizes: Sequence[int],
    design: BlockDesign,
    *,
    effect: float = 0.1,
) -> SimulatedCohort:
    """Case-control studies in which every other one has the opposite effects (Broc et al. 2021).

    SNPs have a minor allele frequency of 0.3, and latent correlation 0.5 within a gene.
    """
    samples, labels = (
        sum(study_sizes),
        np.arange(design.features) * design.groups // design.features,
    )
    latent = rng.standard_normal((design.groups, samples))[labels]
    latent += rng.standard_normal(latent.shape)
    limits = [NormalDist(0, 2**0.5).inv_cdf(share) for share in (0.7**2, 1 - 0.3**2)]
    genotypes = np.digitize(latent, limits).astype(float)
    by_gene = (
        effect
        * rng.choice([-1, 1], design.groups)
        * (np.arange(design.groups) < design.active_groups)
    )
    signs = (-1.0) ** np.arange(len(study_sizes))
    log_odds = np.repeat(signs, study_sizes) * (by_gene[labels] @ (genotypes - 0.6))
    cases = (rng.logistic(size=samples) < log_odds).astype(float)
    return SimulatedCohort(genotypes.T, labels, cases, np.outer(signs, by_gene[labels]))
