"""A model as linear formulas, from which anyone can reproduce its predictions.

Each formula is the sum, over a study's rows, of `coefficient * (value - mean) / scale`.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from jointpls.assemble.experiment import Experiment, NamedBlock
from jointpls.io.models import ClassNames, FittedModel
from jointpls.tables.blocks import component_names, labelled
from jointpls_engine.linalg.algebra import Array
from jointpls_engine.methods.prediction import StudyPredictor
from jointpls_engine.selection.blend import Rule

INTERCEPT = "(intercept)"

# The columns that name each term, and its coefficients (terms, formulas).
Formulas = tuple[dict[str, pa.Array], Array]


def coefficient_tables(
    model: FittedModel, experiment: Experiment, scales: Sequence[Array]
) -> Iterator[tuple[str, pa.Table]]:
    """`scales` (S, p) are each of its blocks' features'. Those without a coefficient have no row.

    An outcome has a formula for each of its columns. A block may have any number of features, so
    the formulas then give the scores, and a second table leads from those to the features. Of three
    blocks or more without an outcome, each has formulas for its own scores.
    """
    description, has_outcome = model.description, experiment.predicted.is_outcome
    covariates = _columns(description.covariates, first=1)
    first = next(iter(model.blocks.values())).predictors
    components = component_names(len(first[0].y_weights))
    formulas, slopes = [], []
    for study, common in enumerate(first):
        parts = {
            name: _score_formulas(
                own.predictors[study], experiment.blocks[name], scale[study], covariates
            )
            for (name, own), scale in zip(model.blocks.items(), scales, strict=True)
        }
        if has_outcome:
            parts = _outcome_formulas(model, study, parts)
        names = _columns(description.outcomes) if has_outcome else components
        tables = [_table(terms, names, values) for terms, values in parts.values()]
        if experiment.is_multiblock:
            labels = (pa.repeat(name, len(own)) for name, own in zip(parts, tables, strict=True))
            tables = [
                own.add_column(1, "block", label) for own, label in zip(tables, labels, strict=True)
            ]
        formulas.append(pa.concat_tables(tables))
        if len(model.response_ids) and not has_outcome:
            # Without the covariates' means, so that this table can be read on its own.
            intercepts = common.y_effects[0] - common.covariate_means @ common.y_effects[1:]
            values = np.vstack([intercepts, common.y_effects[1:], common.y_weights]).T
            slopes.append(
                _table(
                    {"feature": model.response_ids}, [INTERCEPT, *covariates, *components], values
                )
            )
    yield "coefficients.csv", _by_study(formulas, description.studies)
    if slopes:
        yield (
            f"{experiment.predicted.name}_coefficients.csv",
            _by_study(slopes, description.studies),
        )


def _score_formulas(
    predictor: StudyPredictor, block: NamedBlock, scales: Array, covariates: Sequence[str]
) -> Formulas:
    joint = len(predictor.y_weights)
    weights, effects = predictor.x_weights[:joint] * scales, -predictor.score_effects[:, :joint]
    used = np.flatnonzero(weights.any(axis=0))
    kinds = {"intercept": 1, "covariate": len(covariates), "feature": used.size}
    terms = {
        "term": pa.concat_arrays(
            [pa.array([INTERCEPT, *covariates]), block.features.ids.take(used)]
        ),
        "kind": pa.array(list(kinds)).take(np.repeat(range(len(kinds)), list(kinds.values()))),
        "mean": np.hstack([0, predictor.covariate_means, predictor.x_means[used]]),
        "scale": np.hstack([np.ones(len(effects)), scales[used]]),
    }
    return terms, np.vstack([effects, weights[:, used].T])


def _outcome_formulas(
    model: FittedModel, study: int, parts: Mapping[str, Formulas]
) -> dict[str, Formulas]:
    """From the formulas of the scores. The intercept and covariates go with the first block."""
    predictors = [own.predictors[study] for own in model.blocks.values()]
    width, fixed = len(model.response_ids), len(predictors[0].y_effects)
    rule = Rule(np.ones(1), np.eye(width), np.zeros(width))
    if model.blend:
        rule = model.blend.rule(np.array([own.x_weights.any() for own in predictors]), width)
    by_block = zip(parts.values(), predictors, rule.weights, strict=True)
    values = [weight * (own @ each.y_weights) @ rule.matrix for (_, own), each, weight in by_block]
    values[0][:fixed] = sum(own[:fixed] for own in values) + predictors[0].y_effects @ rule.matrix
    values[0][0] += rule.offsets
    if model.blend:
        shifts = [own.shifts[study] for own in model.blocks.values()]
        values[0][:fixed] += np.tensordot(rule.weights, shifts, 1) @ rule.matrix
    starts = [0, *[fixed] * len(values[1:])]
    return {
        name: ({column: cells[start:] for column, cells in terms.items()}, own[start:])
        for (name, (terms, _)), own, start in zip(parts.items(), values, starts, strict=True)
    }


def _columns(names: ClassNames, first: int = 0) -> list[str]:
    """As predictions.csv names them, with each one's classes from the `first`."""
    return [
        f"{column}={name}" if classes else column
        for column, classes in names.items()
        for name in (classes[first:] if classes else [""])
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
