"""Several blocks and an outcome, with signals that all or only some of the blocks share."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jointpls_engine.linalg.algebra import Array, Mask

# What each signal adds to a planted feature, on average, in standard deviations of the noise.
# All blocks share the first two. Only the first half of the blocks, and at least two, the third.
STRENGTHS = (1.5, 1.0, 1.0)
FOLLOWED = 1  # the signal that the outcome follows
PLANTED_SHARE, FEWEST_PLANTED = 0.04, 5


@dataclass(frozen=True)
class SimulatedAssay:
    values: Array  # (N, p), with those of the absent samples too
    present: Mask  # (N,)
    loadings: Array  # (3, p): a row of zeros for a signal that it does not share
    own_loadings: Array  # (p,)
    own_scores: Array  # (N,)


@dataclass(frozen=True)
class SimulatedStudy:
    blocks: Sequence[SimulatedAssay]
    scores: Array  # (3, N), standard normal
    trait: Array  # (N,): the followed signal has 80% of its variance

    @property
    def cases(self) -> Mask:
        return self.trait > 0


def simulate_blocks(
    rng: np.random.Generator,
    samples: int = 150,
    widths: Sequence[int] = (600, 300, 100),
    *,
    absent: float = 0.2,
    own_strength: float = 2.0,
) -> SimulatedStudy:
    """Draw two blocks or more, of at least 15 features each. No feature carries two signals.

    Each block lacks the share `absent` of the samples, at most half, and no sample lacks all.
    A block's own factor loads on all its features, and has `own_strength` times the variance of
    the strongest shared signal.
    """
    scores = rng.standard_normal((len(STRENGTHS), samples))
    trait = scores[FOLLOWED] + 0.5 * rng.standard_normal(samples)
    sharing = max(2, (len(widths) + 1) // 2)
    blocks = []
    for number, present in enumerate(_presence(rng, len(widths), samples, absent)):
        loadings = _loadings(rng, widths[number])
        if number >= sharing:
            loadings[-1] = 0
        own, own_scores = rng.standard_normal(widths[number]), rng.standard_normal(samples)
        own *= np.sqrt(own_strength) * np.linalg.norm(loadings[0]) / np.linalg.norm(own)
        values = rng.standard_normal((samples, widths[number]))
        values += np.vstack([scores, own_scores]).T @ np.vstack([loadings, own])
        blocks.append(SimulatedAssay(values, present, loadings, own, own_scores))
    return SimulatedStudy(blocks, scores, trait)


def _loadings(rng: np.random.Generator, width: int) -> Array:
    count = max(FEWEST_PLANTED, round(PLANTED_SHARE * width))
    planted = rng.permutation(width)[: len(STRENGTHS) * count].reshape(-1, count)
    loadings = np.zeros((len(STRENGTHS), width))
    for row, features, strength in zip(loadings, planted, STRENGTHS, strict=True):
        row[features] = strength * np.linspace(0.75, 1.25, count) * rng.choice([-1, 1], count)
    return loadings


def _presence(rng: np.random.Generator, blocks: int, samples: int, absent: float) -> Mask:
    """(blocks, N). As many numbers are drawn whatever `absent` is, so it changes no value."""
    present = np.ones((blocks, samples), dtype=bool)
    for row in present:
        order = rng.permutation(samples)
        has_another = present.sum(axis=0) > 1
        row[order[has_another[order]][: int(absent * samples + 1e-9)]] = False
    return present
