"""What tuning tried, as tables and as warnings."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from jointpls.analyses.fit.search import axes
from jointpls.assemble.experiment import Experiment
from jointpls.assemble.ledger import Ledger
from jointpls.notices import InputError, counted
from jointpls.request.analyses import FitRequest
from jointpls.request.spec import TUNED
from jointpls_engine.linalg.algebra import Array
from jointpls_engine.selection.search import (
    COMPONENT_COLUMNS,
    MOST_COMPONENTS,
    SPARSITY_COLUMNS,
    Search,
    Tuning,
)

SHOWN = 5


def cv_tables(search: Search, tuning: Tuning) -> Iterator[tuple[str, pa.Table]]:
    error = "brier_score" if search.target == "classes" else "relative_error"
    by_count = "score_r2" if search.template.family == "o2pls" else error
    by_keep = "covariance" if search.target == "block" else error
    is_outer = np.isin(np.arange(tuning.sparsity.shape[1]) - 3, range(len(search.keep_outer)))
    for path, rows, names, criterion, further in (
        ("cv_components.csv", tuning.components, COMPONENT_COLUMNS, by_count, {}),
        (
            "cv_sparsity.csv",
            tuning.sparsity[:, ~is_outer],
            SPARSITY_COLUMNS,
            "stability" if search.rule == "stability" else by_keep,
            _outer_columns(search, tuning.sparsity[:, is_outer]),
        ),
    ):
        if len(rows):
            columns = {
                name: _typed(name, values) for name, values in zip(names, rows.T, strict=True)
            }
            yield path, pa.table(columns | {"criterion": pa.repeat(criterion, len(rows))} | further)


def _outer_columns(search: Search, counts: Array) -> dict[str, pa.Array]:
    """Each block's outer counts as text, such as "20,3" for two levels."""
    parts = np.split(counts.astype(int), [len(search.template.penalties[0][0].outer)], axis=1)
    return {
        f"keep_{block}_outer": pa.array([",".join(map(str, row)) for row in part.tolist()])
        for block, part in zip("xy", parts, strict=True)
        if part.size
    }


def note_tuning(
    request: FitRequest, experiment: Experiment, search: Search, tuning: Tuning, ledger: Ledger
) -> None:
    means = tuning.components[:, COMPONENT_COLUMNS.index("mean")]
    impossible = tuning.components[np.isnan(means), :3].astype(int).tolist()
    if impossible and any(map(request.spec.listed, TUNED[:3])):
        if len(impossible) == means.size:
            raise _none_fits(request, experiment, search)
        listed = ", ".join("+".join(map(str, counts)) for counts in impossible[:SHOWN])
        ledger.warn(
            "candidates_skipped",
            f"Skipped {counted(len(impossible), 'candidate')} with more components than the folds "
            f"allow, such as {listed} (joint + x + y). They have no mean in cv_components.csv.",
        )
    choice = tuning.choice
    for field, chosen, least, most in (
        ("components", [len(choice.keeps)], 1, np.inf),
        ("x_orthogonal", [choice.x_orthogonal], 0, np.inf),
        ("y_orthogonal", [choice.y_orthogonal], 0, np.inf),
        *(
            (axis.field, kept, 1, axis.available)
            for axis, kept in zip(axes(request, experiment), choice.keeps.T.tolist(), strict=True)
        ),
    ):
        grid = {
            min(most, np.inf if each == "all" else each)
            for each in request.spec.listed(field) or []
        }
        if not grid and field in request.spec.tunable and most == np.inf:
            grid = {least, MOST_COMPONENTS}
        edges = {min(grid), max(grid)} - {least, most} if len(grid) > 1 else set()
        if at_edge := sorted(edges.intersection(chosen)):
            ledger.warn(
                "choice_at_edge",
                f"Tuning chose {field} = {at_edge[0]:g}, at the edge of its candidates, so a "
                "better value may lie beyond. List more in cv.",
            )


def _none_fits(request: FitRequest, experiment: Experiment, search: Search) -> InputError:
    design = experiment.design
    learnt_from = int(design.layout.folds(request.seed, search.folds).weights.sum(axis=1).min())
    fitted = (design.layout.studies.max() + 1) * (1 + design.covariates.shape[1])
    most = min(learnt_from - fitted, *(len(own.features.ids) for own in experiment.measured))
    return InputError(
        "too_many_components",
        f"No candidate in cv fits in the folds. One of the {search.folds} learns from "
        f"{counted(learnt_from, 'sample')}, which allow at most {max(most, 0)} components, "
        "joint and orthogonal together. List fewer components, or use more folds.",
    )


def _typed(name: str, values: Array) -> pa.Array:
    if name == "component":
        return pa.array([f"comp{number:.0f}" for number in values])
    kind = {"alpha": float, "mean": float, "se": float, "correlation": float, "chosen": bool}.get(
        name, int
    )
    return pa.array(values.astype(kind))
