"""A model as linear formulas, from which anyone can reproduce its predictions.

Each formula is the sum, over a study's rows, of `coefficient * (value - mean) / scale`.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from jointpls.assemble.experiment import Experiment
from jointpls.io.models import FittedModel
from jointpls.tables.blocks import component_names, labelled
from jointpls_engine.linalg.algebra import Array

INTERCEPT = "(intercept)"


def coefficient_tables(
    model: FittedModel, experiment: Experiment, scales: Array
) -> Iterator[tuple[str, pa.Table]]:
    """`scales` (S, p) are the features'. Those without a coefficient have no row.

    An outcome has a formula for each of its columns. A block may have any number of features, so
    the formulas then give the scores, and a second table leads from those to the features.
    """
    description, predicted = model.description, experiment.predicted
    covariates = [
        f"{column}={name}" if classes else column
        for column, classes in description.covariates.items()
        for name in (classes[1:] if classes else [""])
    ]
    components = component_names(len(model.predictors[0].y_weights))
    formulas, slopes = [], []
    for predictor, own_scales in zip(model.predictors, scales, strict=True):
        weights = predictor.x_weights[: len(components)] * own_scales
        effects = -predictor.score_effects[:, : len(components)]
        used = np.flatnonzero(weights.any(axis=0))
        coefficients = np.vstack([effects, weights[:, used].T])
        if predicted.is_outcome:
            coefficients = coefficients @ predictor.y_weights
            coefficients[: len(effects)] += predictor.y_effects
        ids = experiment.predictor.features.ids.take(used)
        kinds = {"intercept": 1, "covariate": len(covariates), "feature": used.size}
        terms = {
            "term": pa.concat_arrays([pa.array([INTERCEPT, *covariates]), ids]),
            "kind": pa.array(list(kinds)).take(np.repeat(range(len(kinds)), list(kinds.values()))),
            "mean": np.hstack([0, predictor.covariate_means, predictor.x_means[used]]),
            "scale": np.hstack([np.ones(len(effects)), own_scales[used]]),
        }
        columns = _outcome_columns(model) if predicted.is_outcome else components
        formulas.append(_table(terms, columns, coefficients))
        if not predicted.is_outcome:
            # Without the covariates' means, so that this table can be read on its own.
            intercepts = (
                predictor.y_effects[0] - predictor.covariate_means @ predictor.y_effects[1:]
            )
            values = np.vstack([intercepts, predictor.y_effects[1:], predictor.y_weights]).T
            names = [INTERCEPT, *covariates, *components]
            slopes.append(_table({"feature": model.response_ids}, names, values))
    yield "coefficients.csv", _by_study(formulas, description.studies)
    if slopes:
        yield f"{predicted.name}_coefficients.csv", _by_study(slopes, description.studies)


def _outcome_columns(model: FittedModel) -> list[str]:
    """As predictions.csv names them."""
    outcomes = model.description.outcomes.items()
    return [
        f"{column}={name}" if classes else column
        for column, classes in outcomes
        for name in classes or [""]
    ]


def _table(labels: dict[str, pa.Array], names: Sequence[str], values: Array) -> pa.Table:
    # A user's column may be named like one of ours, which a dict would lose.
    return pa.table([*labels.values(), *(values.T + 0.0)], names=[*labels, *names])


def _by_study(tables: Sequence[pa.Table], studies: Sequence[str]) -> pa.Table:
    if not studies:
        return tables[0]
    named = zip(tables, studies, strict=True)
    return pa.concat_tables(
        each.add_column(1, "study", labelled(name, len(each))) for each, name in named
    )
