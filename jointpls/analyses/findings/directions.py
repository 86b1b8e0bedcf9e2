"""What "up" means for each component. Its sign is a convention, so that has to be said."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jointpls.analyses.findings.components import ComponentTests
from jointpls.analyses.findings.genes import BlockGenes
from jointpls.assemble.experiment import Experiment
from jointpls.request.analyses import FitRequest
from jointpls_engine.data.views import View
from jointpls_engine.inference.genes import feature_values
from jointpls_engine.linalg.algebra import Array, Indices, Mask, reciprocal
from jointpls_engine.linalg.passes import chunks
from jointpls_engine.methods.model import Model
from jointpls_engine.methods.signs import shared_direction

# A feature of Y is named if its weight is this share of the largest.
NAMED_SHARE, MOST_NAMED = 0.5, 3
# And only if this share of so many leading genes bear it out.
AGREEING_SHARE, CHECKED_GENES = 0.8, 50


class Ends(NamedTuple):
    """The class, or the features of Y, that up genes rise with; and down genes."""

    up: list[str]
    down: list[str]


def directed(
    request: FitRequest,
    experiment: Experiment,
    model: Model,
    components: ComponentTests | None,
    genes: BlockGenes,
) -> tuple[list[Ends], BlockGenes]:
    """Each component's two ends; and the first block's `genes`, less directions that are not so."""
    response, weights = experiment.design.response, shared_direction(model.blocks[-1].loadings)
    classes = response.class_names if response else []
    if not components or request.lists == "selected":
        return [
            _between(classes, own) if classes else _with(experiment, own) for own in weights
        ], genes

    comparison = components.comparisons[genes.block.name]
    if not classes:
        view = components.predicted
        weights = view.covariances(comparison.scores[None])[0] * reciprocal(np.sqrt(view.squares))
        if view.width > 1:
            weights *= _agrees_with_the_list(weights, view, comparison.view, genes)
        return [_with(experiment, own) for own in weights], genes

    assert response
    assert genes.tests
    means_of = _class_means(comparison.view, response.values, experiment.design.sampling.studies)
    means, directions = comparison.scores @ means_of[0].T, genes.directions.copy()
    # A contrast of several classes can be positive while the two that it is named by say otherwise.
    for index, own in enumerate(means if len(classes) > 2 else ()):
        contrasts = means_of[:, own.argmax()] - means_of[:, own.argmin()]
        listed = np.flatnonzero(genes.listed[index])
        for part in (listed[run] for run in chunks(listed.size, comparison.view.samples)):
            differences = (
                contrasts @ feature_values(comparison.view, genes.tests.leads[index, part]).T
            )
            directions[index, part] *= (directions[index, part] * differences > 0).all(axis=0)
    return [_between(classes, own) for own in means], replace(genes, directions=directions)


def _agrees_with_the_list(weights: Array, y: View, x: View, genes: BlockGenes) -> Mask:
    """(K, q): the features of Y that most genes do rise with, at the end that `weights` give them.

    A later score is what earlier ones leave, so to follow it is not yet to follow its features.
    """
    assert genes.tests
    agrees = np.ones(weights.shape, dtype=bool)
    for index, signs in enumerate(np.sign(weights)):
        if (listed := genes.in_order(index, genes.listed[index])[:CHECKED_GENES]).size:
            ends = genes.directions[index, listed, None]
            leads = feature_values(x, genes.tests.leads[index, listed])
            rises = y.covariances(leads[None])[0] * ends * signs > 0
            # With no gene at a feature's own end, those at the other must fall with it.
            asked = (ends == signs) | ~(ends == signs).any(axis=0)
            agrees[index] = np.mean(rises, axis=0, where=asked) >= AGREEING_SHARE
    return agrees


def _class_means(view: View, indicators: Array, studies: Indices) -> Array:
    """(2, classes, N): rows that give each class's mean after covariates, up to a constant.

    The first weighs the studies by their size, and the second alike.
    """
    basis = view.basis[0]
    residuals = indicators.T - indicators.T @ basis.T @ basis
    by_study = np.zeros_like(residuals)
    for study in range(studies.max() + 1):
        by_study[:, studies == study] = np.linalg.pinv(residuals[:, studies == study], rtol=1e-8).T
    return np.array([np.linalg.pinv(residuals, rtol=1e-8).T, by_study])


def _between(classes: list[str], weights: Array) -> Ends:
    return Ends([classes[weights.argmax()]], [classes[weights.argmin()]])


def _with(experiment: Experiment, weights: Array) -> Ends:
    leading = np.argsort(-np.abs(weights), kind="stable")[:MOST_NAMED]
    leading = leading[np.abs(weights[leading]) > NAMED_SHARE * np.abs(weights).max()]
    rises, ids = weights[leading] >= 0, experiment.predicted.features.ids
    return Ends(ids.take(leading[rises]).to_pylist(), ids.take(leading[~rises]).to_pylist())
