"""What the researcher should know of the tuning: candidates skipped, and choices at an edge."""

import numpy as np

from jointpls.analyses.fit.search import axes
from jointpls.assemble.experiment import Experiment
from jointpls.assemble.ledger import Ledger
from jointpls.notices import InputError, counted
from jointpls.request.analyses import FitRequest
from jointpls_engine.selection.multiblock import BlockTuning
from jointpls_engine.selection.search import (
    MOST_COMPONENTS,
    Search,
    Tuning,
)

CANDIDATES_SHOWN = 5


def note_tuning(
    request: FitRequest,
    experiment: Experiment,
    search: Search,
    tuning: Tuning | BlockTuning,
    ledger: Ledger,
) -> None:
    counts = tuning.components if isinstance(tuning, Tuning) else tuning.models
    impossible = [trial for trial in counts if np.isnan(trial.mean)]
    if impossible and any(
        each.endswith(("components", "orthogonal")) for each in request.spec.candidates
    ):
        if len(impossible) == len(counts):
            raise _none_fits(request, experiment, search)
        shown = ([each.components, *each.orthogonal] for each in impossible[:CANDIDATES_SHOWN])
        listed = ", ".join("+".join(map(str, own)) for own in shown)
        ledger.warn(
            "candidates_skipped",
            f"Skipped {counted(len(impossible), 'candidate')} with more components than the folds "
            f"allow, such as {listed} (joint + {' + '.join(experiment.blocks)}). They have no mean in cv_components.csv.",
        )
    choice, blocks = tuning.choice, experiment.blocks.values()
    for field, chosen, least, most in (
        ("components", [choice.components], 1, np.inf),
        *(
            (request.spec.spelled(block.name, "orthogonal"), [count], 0, np.inf)
            for block, count in zip(blocks, choice.orthogonal, strict=True)
        ),
        *(
            (axis.field, kept, 1, axis.available)
            for block, keeps in zip(blocks, choice.keeps, strict=True)
            for axis, kept in zip(axes(request, block), keeps.T.tolist(), strict=True)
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
    learnt_from = int(design.sampling.folds(request.seed, search.folds).weights.sum(axis=1).min())
    fitted = (design.sampling.studies.max() + 1) * (1 + design.covariates.shape[1])
    most = min(learnt_from - fitted, *(len(own.features.ids) for own in experiment.measured))
    return InputError(
        "too_many_components",
        f"No candidate in cv fits in the folds. One of the {search.folds} learns from "
        f"{counted(learnt_from, 'sample')}, which allow at most {max(most, 0)} components, "
        "joint and orthogonal together. List fewer components, or use more folds.",
    )
