"""The `predict` job, which replays a fit on new samples."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa

from jointpls.analyses.conclusion import Outcome, Tables, conclude, provenance
from jointpls.analyses.fit.stored_model import stored_alleles, stored_predictors
from jointpls.assemble.accidents import mend_new_samples
from jointpls.assemble.experiment import NamedBlock
from jointpls.assemble.ids import ABSENT, match_ids, report_rewritten
from jointpls.assemble.ledger import Ledger, counted, some
from jointpls.assemble.mapping.alleles import COPIES, align
from jointpls.assemble.mapping.features import Features
from jointpls.assemble.orientation import Oriented, by_sheet, orient_by_features
from jointpls.assemble.pairing import Samples, pair_samples, unmeasured
from jointpls.assemble.preparation.steps import replay
from jointpls.assemble.sheet import Levels, Sheet
from jointpls.data.dataset import Input
from jointpls.io.bundle import Wide
from jointpls.io.models import Arrays, ModelDescription, load_model, unpack_ids
from jointpls.notices import InputError, examples
from jointpls.request.spec import JobSpec
from jointpls.runner import Work, under
from jointpls.summary import Features as FeatureUsage
from jointpls.summary import Summary
from jointpls.tables.blocks import by_component
from jointpls_engine.errors import LARGEST_VALUE
from jointpls_engine.linalg.algebra import Array, Indices, Mask
from jointpls_engine.linalg.passes import on_all_cores
from jointpls_engine.methods.prediction import StudyPredictor, project
from jointpls_engine.transforms.filters import compact
from jointpls_engine.transforms.normalisation import find_cells


def run_prediction(spec: JobSpec, inputs: Mapping[str, Input], model: Path, work: Work) -> Outcome:
    ledger = Ledger()
    with work.stage("predict"):
        description, arrays = load_model(model)
        predictors = stored_predictors(description, arrays)
        matrix = orient_by_features(inputs, unpack_ids(arrays["x_ids"]))
        samples, studies, covariates = _design(description, matrix, inputs, ledger)
        ids, values, absent = _features(description, arrays, matrix, samples, ledger)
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
        y_ids, joint = unpack_ids(arrays["y_ids"]), len(predictors[0].y_weights)
        scores = np.empty((len(values), len(predictors[0].x_weights)))
        y = np.empty((len(values), len(y_ids)))
        for study, predictor in enumerate(predictors):
            rows = slice(None) if len(predictors) == 1 else studies == study
            scores[rows], y[rows] = project(predictor, values[rows], covariates[rows])
        scores, y = scores[measured].T, y[measured]

    labels = {"sample": samples.ids}
    tables: Tables = {"x_scores.csv": by_component(labels, scores[:joint])}
    if len(scores) > joint:
        tables["x_orthogonal_scores.csv"] = by_component(labels, scores[joint:])
    tables["predictions.csv"] = (
        _outcome_table(samples.ids, description.outcomes, y)
        if description.outcomes
        else Wide(samples.ids, y_ids, y, np.arange(len(y)))
    )
    block = NamedBlock(
        "x",
        matrix.source.filename,
        Features(ids.filter(~absent), np.flatnonzero(~absent)),
        matrix.samples_in,
    )
    # Absent features and unmeasured samples are all gaps, and are reported as such.
    filled = len(y) * len(block.features.ids) - find_cells(values.T, np.isfinite)[0]
    if filled:
        cells = counted(filled, "missing cell")
        ledger.warn("missing_values", f"Filled {cells} of {block.title} as the fit did its own.")
    summary = Summary(
        settings=spec,
        samples=ledger.sample_usage(len(samples)),
        features=FeatureUsage(x=block.usage(ledger, np.ones(0, dtype=bool), filled), y=None),
        provenance=provenance(inputs, work),
    )
    return conclude(summary, tables, ledger, work)


def _design(
    description: ModelDescription, matrix: Oriented, inputs: Mapping[str, Input], ledger: Ledger
) -> tuple[Samples, Indices, Array]:
    """The samples, with each one's study and covariates."""
    study, count = description.study_column, len(matrix.sample_ids)
    if not (needed := [*filter(None, [study]), *description.covariates]):
        return (
            Samples(matrix.sample_ids, {"x": np.arange(count)}),
            np.zeros(count, np.intp),
            np.empty((count, 0)),
        )
    if "samples" not in inputs:
        raise InputError(
            "samples_needed",
            f"The model was fitted with {examples(needed, shown=20)}. Give samples: a sheet with "
            "those columns for the new samples.",
        )
    sheet = Sheet(inputs["samples"], ledger)
    matrix = by_sheet([matrix], sheet.ids, inputs["samples"])
    samples = pair_samples({"x": matrix.sample_ids, "samples": sheet.ids}, inputs, ledger)
    names = {column: sheet.column_name(column) for column in needed}
    for column in names.values():
        gaps = sheet.missing(column, samples.places["samples"])
        if gaps.size and gaps.all():
            raise InputError(
                "samples_needed",
                f'The model needs "{column}", and {sheet.filename} gives it for no usable sample. '
                "Fill in that column.",
            )
        samples = samples.without(gaps, ledger, f'with no "{column}" in {sheet.filename}')
    if not len(samples):
        raise InputError(
            "no_common_samples",
            f"{sheet.filename} describes no sample of {matrix.source.filename}, which has "
            f"{some(matrix.sample_ids)}. It has {some(sheet.ids)}. Spell them alike in both.",
        )
    rows = samples.places["samples"]
    levels = {names[column]: classes for column, classes in description.covariates.items()}
    studies = (
        sheet.among(names[study], rows, description.studies).codes if study else np.zeros_like(rows)
    )
    return samples, studies, sheet.covariates(levels, rows)


@on_all_cores()
def _features(
    description: ModelDescription,
    arrays: Arrays,
    matrix: Oriented,
    samples: Samples,
    ledger: Ledger,
) -> tuple[pa.Array, Array, Mask]:
    """The model's features, their prepared values, and which of them the matrix cannot give."""
    ids, filename = unpack_ids(arrays["x_ids"]), matrix.source.filename
    match = match_ids(ids, matrix.feature_ids)
    report_rewritten(ledger, match, ids, matrix.feature_ids, ("the model", filename))
    places, flipped, unaligned = align(
        ids, match.places, stored_alleles(arrays), matrix.source, matrix.feature_ids, ledger
    )
    lacking, absent = places == ABSENT, (places == ABSENT) | unaligned
    by_feature = matrix.copied(samples.places["x"], places).T
    by_feature[absent] = np.nan
    np.subtract(COPIES, by_feature, out=by_feature, where=flipped[:, None])
    if find_cells(by_feature, lambda part: (part > LARGEST_VALUE) | (part < -LARGEST_VALUE))[0]:
        raise InputError(
            "values_too_large",
            f"{filename} holds values beyond {LARGEST_VALUE:g}. If they stand for missing values, "
            "empty those cells.",
        )
    ledger.leave_out("x_feature", ids.filter(lacking), f"of the model that {filename} lacks")
    if not description.steps:
        return ids, by_feature.T, absent
    learnt = dict(under("learnt", arrays))
    prepared = replay(
        description.steps, learnt, by_feature.T, samples.ids, ids, filename=filename, ledger=ledger
    )
    used = prepared.columns[arrays["columns"]]
    return ids.take(used), compact(prepared.values.T, arrays["columns"]).T, absent[used]


def _check_coverage(
    filename: str, ids: pa.Array, absent: Mask, predictors: list[StudyPredictor], ledger: Ledger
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


def _outcome_table(ids: pa.Array, outcomes: Levels, y: Array) -> pa.Table:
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
