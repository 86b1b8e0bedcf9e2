"""The `predict` job, which replays a fit on new samples."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from jointpls.analyses.conclusion import conclude, provenance
from jointpls.assemble.accidents import mend_new_samples
from jointpls.assemble.coverage import blocks_table, with_patterns
from jointpls.assemble.experiment import NamedBlock
from jointpls.assemble.ids import ABSENT, match_ids, report_rewritten
from jointpls.assemble.ledger import Ledger, some
from jointpls.assemble.mapping.alleles import COPIES, align
from jointpls.assemble.mapping.features import MappedFeatures
from jointpls.assemble.orientation import Oriented, by_sheet, orient_by_features
from jointpls.assemble.pairing import Samples, pair_samples, unite_samples, unmeasured
from jointpls.assemble.preparation.steps import replay
from jointpls.assemble.sheet import Sheet
from jointpls.io.contents import Tables, Wide
from jointpls.io.models import BlockModel, ClassNames
from jointpls.notices import InputError, counted, examples, quoted
from jointpls.request.analyses import PredictRequest
from jointpls.request.places import BLOCKS
from jointpls.result import Result
from jointpls.runner import Runner
from jointpls.summary import BlockUsage, Summary
from jointpls.tables.blocks import by_component
from jointpls.tables.sharing import consensus_table
from jointpls_engine.errors import LARGEST_VALUE
from jointpls_engine.linalg.algebra import Array, Indices, Mask, reciprocal
from jointpls_engine.linalg.passes import on_all_cores
from jointpls_engine.methods.prediction import StudyPredictor, explained_by_design, project
from jointpls_engine.transforms.filters import compact
from jointpls_engine.transforms.normalisation import find_cells


class Projected(NamedTuple):
    """One block of the new samples."""

    samples: Samples
    scores: Array  # (K + orthogonal, n)
    predicted: Array  # (n, q)
    baseline: Array  # (n, q): what their studies and covariates alone predict
    usage: BlockUsage


def run_prediction(request: PredictRequest, runner: Runner) -> Result:
    ledger, model, tables = Ledger(), request.model, Tables()
    with runner.stage("predict"):
        known = {name: _block_model(name, request) for name in request.blocks}
        found = {name: _project(request, name, block, ledger) for name, block in known.items()}
    for name, own in found.items():
        labels, joint = {"sample": own.samples.ids}, len(known[name].predictors[0].y_weights)
        tables[f"{name}_scores.csv"] = by_component(labels, own.scores[:joint])
        if len(own.scores) > joint:
            tables[f"{name}_orthogonal_scores.csv"] = by_component(labels, own.scores[joint:])
    samples, predicted, usage = own.samples, own.predicted, ledger.sample_usage(len(own.samples))
    if len(model.blocks) > 1:
        samples, scores, predicted = _joined(request, found, ledger)
        tables["scores.csv"] = consensus_table(samples, scores)
        tables["sample_blocks.csv"] = blocks_table(samples, found)
        usage = with_patterns(ledger.sample_usage(len(samples)), samples, found)
    if outcomes := model.description.outcomes:
        tables["predictions.csv"] = _outcome_table(samples.ids, outcomes, predicted)
    elif len(model.response_ids):
        tables["predictions.csv"] = Wide.of(
            samples.ids, model.response_ids, predicted, np.arange(len(samples))
        )
    features: dict[str, BlockUsage | None] = {} if request.spec.blocks else dict.fromkeys(BLOCKS)
    summary = Summary(
        settings=request.spec,
        samples=usage,
        features=features | {name: own.usage for name, own in found.items()},
        provenance=provenance(request, runner),
    )
    return conclude(request, summary, tables, ledger)


def _block_model(name: str, request: PredictRequest) -> BlockModel:
    blocks = request.model.blocks
    if name in blocks or (name == "x" and len(blocks) == len(request.blocks) == 1):
        return blocks.get(name) or next(iter(blocks.values()))
    raise InputError(
        "unknown_block",
        f"The model does not predict from a block named {quoted(name)}. Give blocks, with any of "
        f"{examples(list(blocks), shown=20)}.",
    )


def _project(request: PredictRequest, name: str, model: BlockModel, ledger: Ledger) -> Projected:
    matrix = orient_by_features(request.blocks[name], model.feature_ids)
    filename, predictors = matrix.source.filename, model.predictors
    samples, studies, covariates = _design(request, name, matrix, ledger)
    ids, values, absent = _features(model, name, matrix, samples, ledger)
    _check_coverage(filename, ids, absent, predictors, ledger)
    mends = request.model.description.mends_wild_cells
    mend_new_samples(values, ids, samples.ids, filename, ledger, mends=mends)

    scores = np.empty((len(values), len(predictors[0].x_weights)))
    predicted, baseline = np.empty((2, len(values), len(request.model.response_ids)))
    for study, predictor in enumerate(predictors):
        rows = slice(None) if len(predictors) == 1 else studies == study
        scores[rows], predicted[rows] = project(predictor, values[rows], covariates[rows])
        if request.model.blend:
            baseline[rows] = explained_by_design(predictor, covariates[rows], predictor.y_effects)
            predicted[rows] += explained_by_design(predictor, covariates[rows], model.shifts[study])
    measured = ~unmeasured(values, np.arange(len(values)))
    # Beside other blocks, an empty row is only a block that the sample lacks.
    notes = ledger if len(request.blocks) == 1 else Ledger()
    samples = samples.without(~measured, notes, f"with no value in {filename}")

    features = MappedFeatures(ids.filter(~absent), np.flatnonzero(~absent))
    block = NamedBlock(name, filename, features, matrix.samples_in)
    # Absent features and unmeasured samples are all missing, and are reported as such.
    if filled := len(samples) * len(features.ids) - find_cells(values.T, np.isfinite)[0]:
        cells = counted(filled, "missing cell")
        ledger.warn("missing_values", f"Filled {cells} of {filename} as the fit did its own.")
    usage = block.usage(ledger, np.ones(0, dtype=bool), filled)
    return Projected(samples, scores[measured].T, predicted[measured], baseline[measured], usage)


def _joined(
    request: PredictRequest, found: Mapping[str, Projected], ledger: Ledger
) -> tuple[Samples, Array, Array]:
    """The samples that any block has, their consensus scores (K, N), and predictions (N, q)."""
    model = request.model
    ids = {name: own.samples.ids for name, own in found.items()}
    none = {name: np.zeros(len(own), bool) for name, own in ids.items()}
    samples = unite_samples(ids, none, request.datasets, None, ledger)
    shape = len(model.blocks), len(samples)
    scores = np.zeros((*shape, next(iter(model.blocks.values())).spreads.size))
    parts, baseline = (
        np.zeros((*shape, len(model.response_ids))),
        np.zeros((shape[1], len(model.response_ids))),
    )
    for index, (name, block) in enumerate(model.blocks.items()):
        if own := found.get(name):
            rows = samples.places[name][has := samples.has(name)]
            scores[index, has] = own.scores[: block.spreads.size, rows].T * reciprocal(
                block.spreads
            )
            parts[index, has], baseline[has] = (
                (own.predicted - own.baseline)[rows],
                own.baseline[rows],
            )
    # A block says nothing in a study that lacked it, and its scores there are zero.
    has_scores = np.count_nonzero(scores, axis=2) > 0
    if model.blend and len(unseen := samples.ids.filter(~has_scores.any(axis=0)).sort()):
        ledger.warn(
            "no_fitted_block",
            f"The model learnt nothing from the blocks of {counted(len(unseen), 'sample')}, as "
            f"when their study lacked those in the fit: {some(unseen)}. "
            "Their predictions rest on their study and covariates alone. Give another block.",
        )
    predicted = model.blend.predict(baseline, parts, has_scores) if model.blend else baseline
    return samples, (scores.sum(axis=0) * reciprocal(np.sum(scores != 0, axis=0))).T, predicted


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
    model: BlockModel, name: str, matrix: Oriented, samples: Samples, ledger: Ledger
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
    if not (steps := model.steps):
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
