"""The designs of Gu et al. (2021) and Broc et al. (2021).

docs/simulations.md lists what the papers leave open, and how it is read here.
"""

from itertools import product
from typing import Literal, NamedTuple

import numpy as np

from jointpls_engine.linalg.algebra import unit
from jointpls_engine.simulation.generators import (
    BlockDesign,
    SimulatedBlock,
    SimulatedCohort,
    draw_genotypes,
    noisy_block,
    simulate,
    with_trait,
)

# Gu's scenario 1: the first groups load 1, the next five load 5, and the rest do not load.
WEAK_GROUP_SIZES = (100, 50, 20, 5, 1)
RELEVANT_GROUPS_1 = 10
# Gu's scenario 2, for each joint component and block.
RELEVANT_GROUPS_2 = 50

GENES, SNPS_PER_GENE, CAUSAL_GENES = 25, 20, 5

# Exactly half of a gene's effects are positive, as the paper says; or a coin is tossed for each,
# as in its authors' script.
Signs = Literal["balanced", "tossed"]


class BrocCase(NamedTuple):
    samples: int  # in the two studies together
    causal_snps: int  # in each causal gene
    log_odds_ratio: float
    opposite: bool


BROC_CASES = {
    number: BrocCase(samples, *effects, opposite)
    for number, (opposite, effects, samples) in enumerate(
        product([False, True], [(20, 0.1), (10, 0.5)], [200, 400]), start=1
    )
}


def gu_scenario_1(
    rng: np.random.Generator, *, noise: float, samples: int = 30
) -> tuple[SimulatedBlock, SimulatedBlock]:
    """5,000 features of X in groups of unequal size, 20 of Y, and one component with U = T."""
    weak = np.repeat(np.arange(len(WEAK_GROUP_SIZES)), WEAK_GROUP_SIZES)
    labels = np.hstack([weak, len(WEAK_GROUP_SIZES) + np.arange(5000 - weak.size) // 10])
    w = np.select([labels < len(WEAK_GROUP_SIZES), labels < RELEVANT_GROUPS_1], [1.0, 5.0])
    t = rng.standard_normal((1, samples))
    return (
        noisy_block(rng, labels, unit(w[None]), t, noise=noise, joint=1),
        noisy_block(rng, np.arange(20), unit(np.ones((1, 20))), t, noise=noise, joint=1),
    )


def gu_scenario_2(
    rng: np.random.Generator,
    *,
    samples: int,
    noise: float,
    orthogonal_strength: float,
    lean: float = 0.0,
) -> tuple[SimulatedBlock, SimulatedBlock]:
    """20,000 and 10,000 features in 1,000 groups each; two joint components and one orthogonal."""
    x, y = (
        BlockDesign(features, 1000, RELEVANT_GROUPS_2, 1, range(1, RELEVANT_GROUPS_2 + 1), lean)
        for features in (20_000, 10_000)
    )
    return simulate(rng, samples, 2, x, y, noise=noise, orthogonal_strength=orthogonal_strength)


def broc_cohort(
    rng: np.random.Generator, case: BrocCase, *, signs: Signs = "balanced"
) -> SimulatedCohort:
    """Two studies of 25 genes. The first SNPs of the first five genes are causal."""
    shape = CAUSAL_GENES, case.causal_snps
    if signs == "balanced":
        directions = rng.permuted(np.resize([1, -1], shape), axis=1)
    else:
        directions = rng.choice([1, -1], shape)
    by_gene = np.zeros((GENES, SNPS_PER_GENE))
    by_gene[:CAUSAL_GENES, : case.causal_snps] = case.log_odds_ratio * directions
    effects = np.outer([1, -1 if case.opposite else 1], by_gene)
    labels = np.repeat(np.arange(GENES), SNPS_PER_GENE)
    sizes = [case.samples // 2, case.samples - case.samples // 2]
    return with_trait(rng, draw_genotypes(rng, labels, case.samples), labels, effects, sizes)
