"""Each score against each column of the sample sheet, and the columns that account for one."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from jointpls.analyses.findings.components import ComponentTests
from jointpls.assemble.columns import could_be_labels, is_technical, names_labels
from jointpls.assemble.experiment import Experiment
from jointpls.assemble.sheet import Sheet
from jointpls.limits import MAX_CLASSES
from jointpls.request.analyses import FitRequest
from jointpls.tables.blocks import component_names
from jointpls_engine.association.significance import benjamini_hochberg
from jointpls_engine.constants import SIGNIFICANCE
from jointpls_engine.data.views import View
from jointpls_engine.inference.scores import Annotation, annotate
from jointpls_engine.linalg.algebra import Array, Mask
from jointpls_engine.linalg.passes import each, on_all_cores
from jointpls_engine.methods.model import Model
from jointpls_engine.selection.resampling import SamplingDesign

# Numbers with no more values are classes, such as doses.
FEW_VALUES = 8
# A column accounts for a component if it explains this much of a score, or of their covariance.
ACCOUNTS = 0.5
# A technical one is named from this share of the covariance, if both scores follow it.
CONFOUNDS = 0.2


class Followed(NamedTuple):
    """A column, other than the outcome, that a component follows."""

    component: int
    column: str
    r2: float  # of the measured block that follows it most
    is_technical: bool
    carries_the_link: bool  # little would be left of the component without it
    is_the_outcome: bool  # it all but determines the outcome's score


@on_all_cores()
def annotations(
    request: FitRequest, experiment: Experiment, model: Model, components: ComponentTests
) -> tuple[pa.Table, list[Followed]]:
    """The table; and for each component that passes, the column or two that it follows most."""
    sheet = experiment.sheet
    assert sheet
    design, scores = experiment.design, np.array([fit.scores for fit in model.blocks])
    subject = sheet.column_name(request.subject) if request.subject else None
    outcomes = design.response.columns if design.response else {}
    views = [*(own.view for own in components.comparisons.values()), components.predicted]

    def tested(name: str) -> Annotation | None:
        if not (column := _read(sheet, name, experiment)):
            return None
        sampling = SamplingDesign.of(len(design.samples)) if name == subject else design.sampling
        if experiment.is_multiblock:
            found = _of_each_block(model, views, sampling, *column)
        else:
            found = annotate(components.predicted, sampling, scores, *column)
        # The scores were fitted to the outcome, which only the component's own test allows for.
        return (
            found._replace(p=np.maximum(found.p, components.p_values))
            if name in outcomes
            else found
        )

    columns = {
        name: own
        for name, own in zip(sheet.columns, each(tested, sheet.columns), strict=True)
        if own
    }
    shape = len(columns), *scores.shape[:2]
    r2, p = (np.reshape([own[part] for own in columns.values()], shape) for part in (0, 1))
    q = np.apply_along_axis(benjamini_hochberg, 0, p) if columns else p
    block, component, column = np.indices((*shape[1:], shape[0])).reshape(3, -1)
    table = {
        "block": pa.array(list(experiment.blocks)).take(block),
        "component": pa.array(component_names(shape[2])).take(component),
        "column": pa.array(list(columns), pa.string()).take(column),
        **{name: own[column, block, component] for name, own in (("r2", r2), ("p", p), ("q", q))},
    }
    candidates = [
        followed
        for (name, own), follows in zip(columns.items(), q <= SIGNIFICANCE, strict=True)
        if name not in outcomes
        for followed in _followed(name, own, follows, len(experiment.measured), name != subject)
        if components.passes[followed.component]
    ]
    leading = {
        own[::3]: own for own in sorted(candidates, key=lambda own: (own.carries_the_link, own.r2))
    }
    return pa.table(table), sorted(leading.values())


def _of_each_block(
    model: Model, views: Sequence[View], sampling: SamplingDesign, column: Array, known: Mask
) -> Annotation:
    """Among three blocks or more: each with its other side, on the samples that have it."""
    count, found = len(model.correlations), []
    for fit, view in zip(model.blocks, views, strict=False):
        if (has := known & (view.weights[0] > 0)).sum() > FEW_VALUES:
            found.append(
                annotate(view, sampling, np.array([fit.scores, fit.other_side]), column, has)
            )
        else:
            none = np.zeros((2, count))
            found.append(Annotation(none, none + 1, none, none[0]))
    r2, p, explained = (np.array([own[part][0] for own in found]) for part in range(3))
    takes_part = np.array([fit.scores.any(axis=1) for fit in model.blocks])
    carried = np.mean([own.carried for own in found], axis=0, where=takes_part)
    return Annotation(r2, p, explained, carried)


def _followed(
    name: str, found: Annotation, follows: Mask, measured: int, is_outside_the_model: bool
) -> Iterator[Followed]:
    technical = is_outside_the_model and is_technical(name)
    explained = (found.explained * follows)[:measured].max(axis=0)
    carried = found.carried * (follows.sum(axis=0) > 1)
    named = (explained >= ACCOUNTS) | (carried >= (CONFOUNDS if technical else ACCOUNTS))
    for index in np.flatnonzero(named).tolist():
        yield Followed(
            *(index, name, float(found.r2[:measured, index].max()), technical),
            carries_the_link=bool(carried[index] >= ACCOUNTS),
            is_the_outcome=measured < len(follows) and bool(found.r2[-1, index] > 0.99),
        )


def _read(sheet: Sheet, name: str, experiment: Experiment) -> tuple[Array, Mask] | None:
    """A column (j, N) and the samples that have it; None if it is constant, or only names them."""
    numbers, codes = sheet.as_found(name, experiment.design.samples.places["samples"])
    known, has_number, count = codes >= 0, np.isfinite(numbers), codes.max() + 1
    is_numeric = count > FEW_VALUES and has_number.sum() > known.sum() / 2
    if is_numeric and not (names_labels(name) and could_be_labels(numbers[has_number])):
        return np.nan_to_num(numbers)[None], has_number
    if not 2 <= count <= min(0.75 * known.sum(), MAX_CLASSES):
        return None
    return 1.0 * (codes == np.arange(count)[:, None]), known
