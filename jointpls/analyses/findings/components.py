"""The test of each component, and the scores that genes are then tested against."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from jointpls.analyses.fit.evidence import principal_scores
from jointpls.assemble.experiment import Experiment
from jointpls.assemble.ledger import Ledger, some
from jointpls.notices import counted
from jointpls.runner import Runner
from jointpls_engine.constants import SIGNIFICANCE
from jointpls_engine.data.groups import Groups
from jointpls_engine.data.views import View
from jointpls_engine.inference.components import TestedComponents, against_outcome, between_blocks
from jointpls_engine.inference.dimensions import shared_dimensions
from jointpls_engine.inference.genes import GeneTests, related_genes
from jointpls_engine.inference.parts import among_blocks, known_null, outcome_parts
from jointpls_engine.inference.signals import shared_signals
from jointpls_engine.inference.strata import NullModel
from jointpls_engine.linalg.algebra import Array, Mask
from jointpls_engine.methods.fitting import Fitted
from jointpls_engine.methods.method import Hyperparameters
from jointpls_engine.methods.multiblock import consensus


@dataclass(frozen=True)
class Comparison:
    """One measured block, and the other side's score for each component."""

    view: View
    scores: Array  # (K, N)
    nulls: Sequence[NullModel]  # for each

    def tests(self, genes: Groups | None) -> GeneTests:
        """Neighbours with the same null model share a pass over the block."""
        by_null = groupby(range(len(self.scores)), lambda index: id(self.nulls[index]))
        runs = (list(indices) for _, indices in by_null)
        parts = [
            related_genes(self.view, self.nulls[run[0]], self.scores[run], genes) for run in runs
        ]
        return GeneTests._make(map(np.concatenate, zip(*parts, strict=True)))


@dataclass(frozen=True)
class ComponentTests:
    p_values: Array
    comparisons: dict[str, Comparison]  # by block
    predicted: View  # the last block, as the tests see it
    parts: dict[str, Array]  # by measured block: the p-values (K,) of its part in each component

    @property
    def passes(self) -> Mask:
        return self.p_values <= SIGNIFICANCE

    def takes_part(self, block: str) -> Mask:
        return self.parts[block] <= SIGNIFICANCE


def needs_held_out_scores(experiment: Experiment) -> bool:
    """One measurement, or one column of classes, is not learnt from X as a block's score is."""
    response = experiment.design.response
    return response is None or len(response.columns) > 1


def run_component_tests(
    experiment: Experiment,
    params: Hyperparameters,
    fitted: Fitted,
    held_out: Array | None,
    ledger: Ledger,
    runner: Runner,
) -> ComponentTests:
    """`held_out` (J, K, N) is given if `needs_held_out_scores`."""
    data, sampling = experiment.data, experiment.design.sampling
    weights, most = np.ones((1, data.samples)), len(params.penalties)
    views, principal = data.standardised(weights), principal_scores(experiment, runner)
    predicted, features = views[-1], (block.features for block in experiment.blocks.values())
    genes = [own.genes.groups if own.genes else None for own in features]
    if data.is_multiblock:
        dimensions = shared_signals(data, sampling, weights, principal, genes, most).p_values
    else:
        dimensions = shared_dimensions(
            *(data, sampling, params, weights, principal),
            genes=genes,
            y_is_outcome=data.has_outcome,
            most=most,
        ).p_values

    if held_out is None:
        are_classes = bool(sampling.classes.any())
        tested = against_outcome(predicted, fitted, genes, dimensions, are_classes=are_classes)
    elif data.is_multiblock and not data.has_outcome:
        tested, parts = among_blocks(views, sampling, held_out, dimensions)
    else:
        if data.is_multiblock:
            held_out = np.array([consensus(held_out[:-1, None], weights)[0], held_out[-1]])
        null = NullModel.of(predicted, sampling, held_out[1])
        tested = between_blocks(predicted, null, held_out, dimensions)
    _note_spikes(experiment, tested, ledger)
    if not data.is_multiblock:  # Each block is tested against the other's scores.
        tested, parts = tested._replace(scores=tested.scores[::-1]), np.array([tested.p_values] * 2)
    elif data.has_outcome:
        tested, parts = outcome_parts(views[:-1], sampling, tested, principal, genes)

    def comparison(view: View, scores: Array) -> Comparison:
        nulls = [NullModel.of(view, sampling, scores, per_study=params.per_study)] * len(scores)
        # As in an analysis of variance, what earlier contrasts explain of a gene is not its noise.
        for index in np.flatnonzero(tested.contrasts)[1:]:
            nulls[index] = nulls[0].given(scores[:index][tested.contrasts[:index]])
        if data.is_multiblock and not data.has_outcome:
            # Only where another block that takes part gives a sample a score.
            for index, own in enumerate(scores):
                if own.any() and not np.array_equal(own != 0, view.weights[0] > 0):
                    nulls[index] = known_null(view, sampling, own[None], own != 0)
        return Comparison(view, scores, nulls)

    names = [block.name for block in experiment.measured]
    comparisons = dict(zip(names, map(comparison, views, tested.scores), strict=False))
    return ComponentTests(
        tested.p_values, comparisons, predicted, dict(zip(names, parts, strict=False))
    )


def _note_spikes(experiment: Experiment, tested: TestedComponents, ledger: Ledger) -> None:
    for number, spikes in enumerate(tested.spikes, start=1):
        if len(ids := experiment.design.samples.ids.filter(spikes)):
            ledger.warn(
                "rests_on_outliers",
                f"Component {number} holds only because of {counted(len(ids), 'sample')} with "
                f"outlying scores, so it counts as not found: {some(ids)}. Check those samples.",
            )
