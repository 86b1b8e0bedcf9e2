"""What the sample sheet adds to a job: the outcome, studies, subjects and covariates."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jointpls.assemble.columns import could_be_labels
from jointpls.assemble.ledger import Ledger, some
from jointpls.assemble.pairing import Samples
from jointpls.assemble.sheet import Classes, Sheet
from jointpls.io.models import ClassNames
from jointpls.notices import InputError, counted, quoted
from jointpls.request.analyses import DesignedRequest, FitRequest
from jointpls_engine.data.views import runs
from jointpls_engine.linalg.algebra import Array, Indices
from jointpls_engine.selection.resampling import SamplingDesign

MIN_SAMPLES = 3
MOST_NUMBERED_CLASSES = 10


@dataclass(frozen=True)
class Response:
    """The outcome as a block: a column for each measurement and for each class."""

    ids: pa.Array
    values: Array
    columns: ClassNames
    classes: Indices | None  # each sample's combination of classes

    @property
    def class_names(self) -> list[str]:
        """If the outcome is one column of classes."""
        first, *others = self.columns.values()
        return [] if others else first or []

    @property
    def dimensions(self) -> int:
        return sum(len(names) - 1 if names else 1 for names in self.columns.values())


@dataclass(frozen=True)
class Design:
    samples: Samples  # one study after another
    studies: Classes | None
    covariates: Array
    response: Response | None
    sampling: SamplingDesign
    study_column: str | None = None
    covariate_classes: ClassNames = field(default_factory=dict)


def read_design(
    request: DesignedRequest,
    sheet: Sheet | None,
    samples: Samples,
    ledger: Ledger,
    labels: Sequence[str] = (),
) -> Design:
    """Leave out the samples that the sheet does not describe, and order the rest by study.

    The covariates named in `labels` are classes, although they hold numbers.
    """
    if sheet is None:
        _require_enough(len(samples), "The files have", ledger)
        sampling = _with_patterns(SamplingDesign.of(len(samples), ranks=_ranks(samples)), samples)
        return Design(samples, None, np.empty((len(samples), 0)), None, sampling)

    outcomes = [sheet.column_name(column) for column in request.outcome]
    covariates = [sheet.column_name(column) for column in request.covariates]
    study = sheet.column_name(request.study) if request.study else None
    measured = [each for each in outcomes if sheet.holds_numbers(each, samples.places["samples"])]
    # A gap in one of several measurements is filled like a matrix's. Nothing else can be.
    needed = [[each] for each in [*outcomes, *covariates, study] if each and each not in measured]
    for columns in [*needed, *([measured] if measured else [])]:
        missing = np.all(
            [sheet.missing(each, samples.places["samples"]) for each in columns], axis=0
        )
        reason = f"with no {' or '.join(map(quoted, columns))} in {sheet.filename}"
        samples = samples.without(missing, ledger, reason)
    _require_enough(len(samples), "The files have", ledger)

    studies = None
    if study:
        studies = sheet.classes(study, samples.places["samples"])
        order = np.argsort(studies.codes, kind="stable")
        samples, studies = samples.take(order), Classes(studies.names, studies.codes[order])
        for name, size in zip(studies.names, studies.sizes, strict=True):
            _require_enough(size, f"Study {quoted(name)} of {sheet.filename} has", ledger)
    rows = samples.places["samples"]
    response = _response(sheet, outcomes, measured, rows, studies) if outcomes else None
    for column in measured:
        _note_numbered_outcome(sheet, column, rows, ledger)
    subject = request.subject if isinstance(request, FitRequest) else None
    sampling = SamplingDesign.of(
        len(samples),
        studies=studies.codes if studies else None,
        classes=response.classes if response else None,
        subjects=_subjects(sheet, subject, samples, ledger) if subject else None,
        ranks=_ranks(samples),
    )
    class_names = sheet.class_names(covariates, rows)
    class_names |= {column: sheet.classes(column, rows).names for column in labels}
    return Design(
        samples,
        studies,
        sheet.covariates(class_names, rows),
        response,
        _with_patterns(sampling, samples),
        study,
        class_names,
    )


def _with_patterns(sampling: SamplingDesign, samples: Samples) -> SamplingDesign:
    """So that folds are even in who has which blocks, where samples differ in that."""
    patterns = samples.patterns
    return replace(sampling, patterns=patterns) if patterns.any() else sampling


def _ranks(samples: Samples) -> Indices:
    return np.argsort(pc.sort_indices(samples.ids).to_numpy())


def _subjects(sheet: Sheet, asked: str, samples: Samples, ledger: Ledger) -> Indices:
    column, rows = sheet.column_name(asked), samples.places["samples"]
    alone = sheet.missing(column, rows)
    numbers = len(samples) + _ranks(samples)
    numbers[~alone] = sheet.classes(column, rows[~alone], most=math.inf).codes
    if alone.any():
        ledger.warn(
            "subject_missing",
            f"No {quoted(column)} in {sheet.filename} for {counted(int(alone.sum()), 'sample')}: "
            f"{some(samples.ids.filter(alone))}. Each was taken for a subject of its own.",
        )
    return np.unique(numbers, return_inverse=True)[1]


def _response(
    sheet: Sheet,
    columns: Sequence[str],
    measured: Sequence[str],
    rows: Indices,
    studies: Classes | None,
) -> Response:
    names, parts, codes = [], [], []
    class_names: ClassNames = dict.fromkeys(columns)
    for column in columns:
        where = f"{sheet.filename}, column {quoted(column)}"
        if column in measured:
            names.append(column)
            parts.append(sheet.numbers(column, rows)[:, None])
            continue
        classes = sheet.classes(column, rows)
        if len(classes.names) == 1:
            raise InputError(
                "constant_outcome",
                f"{where} is {quoted(classes.names[0])} for every sample. Choose an outcome "
                "that varies.",
            )
        if classes.sizes.min() == 1:
            raise InputError(
                "class_too_small",
                f"{where}: class {quoted(classes.names[classes.sizes.argmin()])} has one sample. "
                "Merge it with another class, or empty its cell to leave the sample out.",
            )
        names += [name if len(columns) == 1 else f"{column}={name}" for name in classes.names]
        parts.append(classes.indicators())
        codes.append(classes.codes)
        class_names[column] = classes.names
    values = np.hstack(parts)
    if studies:
        _require_variation(values, studies, sheet)
    combined = np.unique(codes, axis=1, return_inverse=True)[1] if codes else None
    return Response(pa.array(names), values, class_names, combined)


def _note_numbered_outcome(sheet: Sheet, column: str, rows: Indices, ledger: Ledger) -> None:
    numbers = sheet.numbers(column, rows)
    values = np.unique(numbers := numbers[~np.isnan(numbers)])
    if could_be_labels(numbers) and values[0] in (0, 1) and values[-1] <= MOST_NUMBERED_CLASSES:
        ledger.warn(
            "outcome_as_measurement",
            f"{sheet.filename}, column {quoted(column)} holds only the whole numbers "
            f"{values[0]:g} to {values[-1]:g}, and was taken for a measurement, such as a grade. "
            "If they number classes that have no order, give each class a name.",
        )


def _require_variation(values: Array, studies: Classes, sheet: Sheet) -> None:
    for name, run in zip(studies.names, runs(studies.sizes.tolist()), strict=True):
        if not np.any(np.fmax.reduce(values[run]) > np.fmin.reduce(values[run])):
            raise InputError(
                "constant_outcome",
                f"In study {quoted(name)} of {sheet.filename} every sample has the same outcome, "
                "so that study has nothing to compare. Remove its rows from the sheet, or leave "
                "out study.",
            )


def _require_enough(count: int, who_has: str, ledger: Ledger) -> None:
    if count < MIN_SAMPLES:
        causes = [each.message for each in ledger.warnings if each.code == "samples_left_out"]
        raise InputError(
            "too_few_samples",
            " ".join(
                [
                    f"{who_has} {counted(count, 'usable sample')}; a fit needs {MIN_SAMPLES}.",
                    *causes,
                    "Add samples, or check that their ids are spelled alike in every file.",
                ]
            ),
        )
