"""A measured block's genes: which the model selects, which the test confirms, and which way."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from jointpls.analyses.findings.components import ComponentTests
from jointpls.assemble.experiment import NamedBlock
from jointpls.assemble.mapping.features import MappedFeatures, by_gene
from jointpls.request.analyses import FitRequest
from jointpls.tables.blocks import FittedBlock
from jointpls_engine.association.significance import benjamini_hochberg
from jointpls_engine.inference.genes import GeneTests
from jointpls_engine.linalg.algebra import Array, Indices, Mask
from jointpls_engine.methods.model import BlockFit
from jointpls_engine.selection.bootstrap import Stability


@dataclass(frozen=True)
class BlockGenes:
    """The background: the genes with a feature that varies. Arrays are (K, G) unless stated."""

    block: NamedBlock
    names: pa.Array
    sizes: Indices  # (G,): their features that vary
    selected: Mask
    rates: Array | None
    tests: GeneTests | None
    q: Array | None
    confirmed: Mask | None  # at the request's rate, in a component that the block takes part in
    listed: Mask
    scores: Array  # signed; a list runs from the largest in size down
    directions: Array  # 1 up, -1 down, 0 neither

    @classmethod
    def of(
        cls,
        request: FitRequest,
        fitted: FittedBlock,
        components: ComponentTests | None,
    ) -> Self:
        block, fit, _, stability = fitted
        features = block.features
        sizes = by_gene(features, fit.varies.astype(float)).astype(np.intp)
        own = sizes > 0
        names = (features.genes.names if features.genes else features.ids).filter(own)
        selected, directions, scores = _selection(features, fit)
        selected, directions, scores = selected[:, own], directions[:, own], scores[:, own]
        rates = _rates(features, stability)[:, own] if stability else None
        listed, tests, q, confirmed = selected, None, None, None
        if components:
            genes = features.genes.groups if features.genes else None
            every = components.comparisons[block.name].tests(genes)
            tests = GeneTests._make(each[:, own] for each in every)
            q = np.array([benjamini_hochberg(p) for p in tests.p])
            confirmed = (q <= request.fdr) & components.takes_part(block.name)[:, None]
            if request.lists == "tested":
                listed, scores, directions = confirmed, tests.deviates, tests.directions
        rest = selected, rates, tests, q, confirmed, listed, scores, directions
        return cls(block, names, sizes[own], *rest)

    @property
    def noun(self) -> str:
        return "gene" if self.block.features.genes else "feature"

    @property
    def signature(self) -> Mask | None:
        return None if self.confirmed is None else self.selected & self.confirmed

    def in_order(self, component: int, chosen: Mask | None = None) -> Indices:
        """The places of the genes `chosen` (G,), or of all, strongest first."""
        places = np.arange(self.sizes.size) if chosen is None else np.flatnonzero(chosen)
        # The smallest p-values are all reported alike.
        ties = [-np.abs(self.tests.effects[component, places])] if self.tests else []
        return places[np.lexsort([*ties, -np.abs(self.scores[component, places])])]


def _selection(features: MappedFeatures, fit: BlockFit) -> tuple[Mask, Array, Array]:
    """What the model selected, the signs of its loadings, and a score for every gene.

    A gene's score is the root mean square of its features' unshrunk associations. Its sign is that
    of their summed loadings or, if it is not selected, summed associations.
    """
    selected = by_gene(features, np.abs(fit.loadings).sum(axis=1)) > 0
    if features.genes_are_groups:
        # A gene that only shares a feature with a selected gene is not itself selected.
        selected &= fit.kept[:, : selected.shape[1]]
    effects = by_gene(features, fit.loadings) * selected[:, None]
    directions = np.sign(effects.max(axis=1).clip(0)) + np.sign(effects.min(axis=1).clip(None, 0))
    unshrunk = by_gene(features, fit.associations.sum(axis=1))
    sizes = features.genes.groups.sizes if features.genes else 1
    strengths = np.sqrt(by_gene(features, np.square(fit.associations).sum(axis=1)) / sizes)
    leaning = np.where(selected, effects.sum(axis=1), unshrunk)
    return selected, directions, np.copysign(strengths, leaning)


def _rates(features: MappedFeatures, stability: Stability) -> Array:
    """A gene that was not selected as a whole has the rate of its likeliest feature."""
    if features.genes is None:
        return stability.feature_rates
    genes = features.genes.groups
    if features.genes_are_groups:
        return stability.group_rates[:, : len(genes)]
    return np.maximum.reduceat(genes.gather(stability.feature_rates), genes.starts, axis=1)
