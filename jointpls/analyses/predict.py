"""The `predict` job, which replays a fit on new samples."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from jointpls.analyses.conclusion import conclude, provenance
from jointpls.assemble.accidents import mend_new_samples
from jointpls.assemble.experiment import NamedBlock
from jointpls.assemble.ids import ABSENT, match_ids, report_rewritten
from jointpls.assemble.ledger import Ledger, some
from jointpls.assemble.mapping.alleles import COPIES, align
from jointpls.assemble.mapping.features import MappedFeatures
from jointpls.assemble.orientation import Oriented, by_sheet, orient_by_features
from jointpls.assemble.pairing import Samples, pair_samples, unmeasured
from jointpls.assemble.preparation.steps import replay
from jointpls.assemble.sheet import Sheet
from jointpls.io.contents import Tables, Wide
from jointpls.io.models import ClassNames, FittedModel
from jointpls.notices import InputError, counted, examples
from jointpls.request.analyses import PredictRequest
from jointpls.result import Result
from jointpls.runner import Runner
from jointpls.summary import Summary
from jointpls.tables.blocks import by_component
from jointpls_engine.errors import LARGEST_VALUE
from jointpls_engine.linalg.algebra import Array, Indices, Mask
from jointpls_engine.linalg.passes import on_all_cores
from jointpls_engine.methods.prediction import StudyPredictor, project
from jointpls_engine.transforms.filters import compact
from jointpls_engine.transforms.normalisation import find_cells


def run_prediction(request: PredictRequest, runner: Runner) -> Result:
    ledger, model = Ledger(), request.model
    description, predictors = model.description, model.predictors
    (asked,) = request.blocks.values()
    with runner.stage("predict"):
        matrix = orient_by_features(asked, model.feature_ids)
        samples, studies, covariates = _design(request, asked.name, matrix, ledger)
        ids, values, absent = _features(model, asked.name, matrix, samples, ledger)
        _check_coverage(matrix.source.filename, ids, absent, predictors, ledger)

        mend_new_samples(
            values,
            ids,
            samples.ids,
            matrix.source.filename,
            ledger,
            mends=description.mends_wild_cells,
        )
        measured = ~unmeasured(values, np.arange(len(values)))
        samples = samples.without(~measured, ledger, f"with no value in {matrix.source.filename}")
        y_ids, joint = model.response_ids, len(predictors[0].y_weights)
        scores = np.empty((len(values), len(predictors[0].x_weights)))
        y = np.empty((len(values), len(y_ids)))
        for study, predictor in enumerate(predictors):
            rows = slice(None) if len(predictors) == 1 else studies == study
            scores[rows], y[rows] = project(predictor, values[rows], covariates[rows])
        scores, y = scores[measured].T, y[measured]

    labels = {"sample": samples.ids}
    tables: Tables = {f"{asked.name}_scores.csv": by_component(labels, scores[:joint])}
    if len(scores) > joint:
        tables[f"{asked.name}_orthogonal_scores.csv"] = by_component(labels, scores[joint:])
    tables["predictions.csv"] = (
        _outcome_table(samples.ids, description.outcomes, y)
        if description.outcomes
        else Wide.of(samples.ids, y_ids, y, np.arange(len(y)))
    )
    block = NamedBlock(
        asked.name,
        matrix.source.filename,
        MappedFeatures(ids.filter(~absent), np.flatnonzero(~absent)),
        matrix.samples_in,
    )
    # Absent features and unmeasured samples are all missing, and are reported as such.
    filled = len(y) * len(block.features.ids) - find_cells(values.T, np.isfinite)[0]
    if filled:
        cells = counted(filled, "missing cell")
        ledger.warn("missing_values", f"Filled {cells} of {block.title} as the fit did its own.")
    summary = Summary(
        settings=request.spec,
        samples=ledger.sample_usage(len(samples)),
        features={"x": block.usage(ledger, np.ones(0, dtype=bool), filled), "y": None},
        provenance=provenance(request, runner),
    )
    return conclude(request, summary, tables, ledger)


def _design(
    request: PredictRequest, name: str, matrix: Oriented, ledger: Ledger
) -> tuple[Samples, Indices, Array]:
    """The samples, with each one's study and covariates."""
    description = request.model.description
    study, count = description.study_column, len(matrix.sample_ids)
    if not (needed := [*filter(None, [study]), *description.covariates]):
        return (
            Samples(matrix.sample_ids, {name: np.arange(count)}),
            np.zeros(count, np.intp),
            np.empty((count, 0)),
        )
    if not request.samples:
        raise InputError(
            "samples_needed",
            f"The model was fitted with {examples(needed, shown=20)}. Give samples: a sheet with "
            "those columns for the new samples.",
        )
    sheet = Sheet(request.samples, ledger)
    matrix = by_sheet([matrix], request.samples)
    samples = pair_samples(
        {name: matrix.sample_ids, "samples": sheet.ids}, request.datasets, ledger
    )
    names = {column: sheet.column_name(column) for column in needed}
    for column in names.values():
        missing = sheet.missing(column, samples.places["samples"])
        if missing.size and missing.all():
            raise InputError(
                "samples_needed",
                f'The model needs "{column}", and {sheet.filename} gives it for no usable sample. '
                "Fill in that column.",
            )
        samples = samples.without(missing, ledger, f'with no "{column}" in {sheet.filename}')
    if not len(samples):
        raise InputError(
            "no_common_samples",
            f"{sheet.filename} describes no sample of {matrix.source.filename}, which has "
            f"{some(matrix.sample_ids)}. It has {some(sheet.ids)}. Spell them alike in both.",
        )
    rows = samples.places["samples"]
    class_names = {names[column]: classes for column, classes in description.covariates.items()}
    studies = (
        sheet.among(names[study], rows, description.studies).codes if study else np.zeros_like(rows)
    )
    return samples, studies, sheet.covariates(class_names, rows)


@on_all_cores()
def _features(
    model: FittedModel, name: str, matrix: Oriented, samples: Samples, ledger: Ledger
) -> tuple[pa.Array, Array, Mask]:
    """The model's features, their prepared values, and which of them the matrix cannot give."""
    ids, filename = model.feature_ids, matrix.source.filename
    match = match_ids(ids, matrix.feature_ids)
    report_rewritten(ledger, match, ids, matrix.feature_ids, ("the model", filename))
    places, flipped, unaligned = align(
        ids, match.places, model.alleles, matrix.source, matrix.feature_ids, ledger
    )
    lacking, absent = places == ABSENT, (places == ABSENT) | unaligned
    by_feature = matrix.copied(samples.places[name], places).T
    by_feature[absent] = np.nan
    np.subtract(COPIES, by_feature, out=by_feature, where=flipped[:, None])
    if find_cells(by_feature, lambda part: (part > LARGEST_VALUE) | (part < -LARGEST_VALUE))[0]:
        raise InputError(
            "values_too_large",
            f"{filename} holds values beyond {LARGEST_VALUE:g}. If they stand for missing values, "
            "empty those cells.",
        )
    ledger.leave_out(name, ids.filter(lacking), f"of the model that {filename} lacks")
    if not (steps := model.description.steps):
        return ids, by_feature.T, absent
    prepared = replay(
        steps, dict(model.learnt), by_feature.T, samples.ids, ids, filename=filename, ledger=ledger
    )
    used = prepared.columns[model.columns]
    return ids.take(used), compact(prepared.values.T, model.columns).T, absent[used]


def _check_coverage(
    filename: str, ids: pa.Array, absent: Mask, predictors: Sequence[StudyPredictor], ledger: Ledger
) -> None:
    joint = len(predictors[0].y_weights)
    matters = np.any([each.x_weights[:joint].any(axis=0) for each in predictors], axis=0)
    if not (lacking := matters & absent).any():
        return
    found = (
        f"{filename} lacks {lacking.sum():,} of the {counted(int(matters.sum()), 'feature')} that "
        f"the scores are made from: {some(ids.filter(lacking))}."
    )
    if np.array_equal(lacking, matters):
        raise InputError("no_common_features", f"{found} Name the features as in the fit.")
    ledger.warn("features_absent", f"{found} They were filled like missing cells.")


def _outcome_table(ids: pa.Array, outcomes: ClassNames, y: Array) -> pa.Table:
    """A class outcome gives the class, then each class's score; they sum to 1."""
    names, columns, start = ["sample"], [ids], 0
    for outcome, classes in outcomes.items():
        part = y[:, start : (start := start + len(classes or [outcome]))]
        if classes:
            names += [outcome, *(f"{outcome}={name}" for name in classes)]
            columns += [pa.array(classes).take(part.argmax(axis=1)), *part.T]
        else:
            names.append(outcome)
            columns.append(part[:, 0])
    return pa.table(columns, names=names)
