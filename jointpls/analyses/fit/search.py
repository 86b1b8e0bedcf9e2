"""From the request to the engine's search, and from the choice back to a complete request."""

from typing import Any, NamedTuple

import numpy as np

from jointpls.assemble.design import Design
from jointpls.assemble.experiment import Experiment, NamedBlock
from jointpls.assemble.ledger import Ledger
from jointpls.notices import InputError, counted, examples, quoted
from jointpls.request.analyses import FitRequest, read_request
from jointpls.request.spec import DENSE, FOLDS, O2PLS_FAMILY, TUNED, CrossValidation, Keep
from jointpls_engine.methods.method import Hyperparameters
from jointpls_engine.methods.o2pls import O2plsMethod
from jointpls_engine.methods.penalties import OuterLevel, Penalty
from jointpls_engine.methods.pls import PlsMethod
from jointpls_engine.selection.search import (
    MOST_COMPONENTS,
    BlockSearch,
    Candidates,
    Search,
    Target,
    TunedValues,
    Tuning,
)

ALPHAS = (0.1, 0.5, 0.9)  # Broc et al.'s
FEWEST_SUBJECTS = 6
CANDIDATES_SHOWN = 5
# With few samples the split would decide the model, and with few features more splits are cheap.
# Each subject is then held out in turn, which draws nothing; or a given split is repeated.
FEW_SAMPLES, FEW_FEATURES, REPEATS = 50, 5000, 3


class Axis(NamedTuple):
    """One level of one block: how many of its groups, or features, are to be kept."""

    field: str
    fixed: Keep | None
    available: int
    described: str  # how many there are, for messages


def axes(request: FitRequest, block: NamedBlock) -> list[Axis]:
    """The block's own, and then those of its outer levels."""
    name, groups, asked = block.name, block.features.groups, request.blocks.get(block.name)
    count = len(groups.names if groups else block.features.ids)
    has = f"{block.title} has {counted(count, 'group' if groups else 'feature')}"
    found = [Axis(f"keep_{name}", asked.keep if asked else None, count, has)]
    for index, level in enumerate(block.features.outer):
        fixed = asked.keep_outer[index] if asked and asked.keep_outer else None
        has = f"level {index + 2} of {name}_groups has {counted(len(level.names), 'group')}"
        found.append(Axis(f"keep_{name}_outer", fixed, len(level.names), has))
    return found


def plan_search(request: FitRequest, experiment: Experiment, ledger: Ledger) -> Search:
    cv, tunable = request.cv or CrossValidation(), request.spec.tunable
    lists = [len(keep) for keep in request.spec.keeps if isinstance(keep, list)]

    def counts(field: str, fixed: int | None) -> Candidates:
        listed = sorted(set(request.spec.listed(field) or []))
        return listed or None if field in tunable else [fixed or 0]

    penalties, blocks = [], []
    for name, block in experiment.blocks.items():
        groups, outer = block.features.groups, block.features.outer
        levels = [OuterLevel(level.groups) for level in outer]
        penalties.append(Penalty(groups=groups.groups if groups else None, outer=levels))
        keep, *keep_outer = (_keeps(request, axis, ledger) for axis in axes(request, block))
        orthogonal = counts(f"{name}_orthogonal", getattr(request.spec, f"{name}_orthogonal"))
        blocks.append(BlockSearch(keep, orthogonal, keep_outer))
    template = Hyperparameters(
        O2plsMethod()
        if request.method in O2PLS_FAMILY
        else PlsMethod(request.mode or "regression"),
        penalties=[penalties],
        scale=request.scale,
        per_study=request.method == "joint_sgpls",
        low_rank=request.missing == "low_rank",
    )
    width = sum(experiment.data.widths)
    small = len(experiment.design.samples) < FEW_SAMPLES and width < FEW_FEATURES
    subjects = experiment.design.sampling.subject_count
    # Folds that differ by one subject would all select alike.
    in_turn = small and not (cv.folds or cv.repeats or cv.rule == "stability")
    folds = max(subjects, 2) if in_turn else _folds(cv, subjects, ledger)
    return Search(
        template,
        target=_target(experiment.design),
        components=counts("components", lists[0] if lists else request.components),
        blocks=blocks,
        alphas=sorted(set(cv.alpha or ALPHAS)) if "alpha" in tunable else [request.alpha or 0.0],
        rule=cv.rule or ("best" if experiment.design.response else "one_se"),
        folds=folds,
        repeats=cv.repeats or (REPEATS if small and folds < subjects else 1),
        sparse_starts=_needs_sparse_starts(request, experiment),
    )


def can_cross_validate(request: FitRequest, design: Design, ledger: Ledger) -> bool:
    """Raises if the request needs tuning that these samples cannot support."""
    if not request.cv or not (fault := _cross_validation_fault(request, design)):
        return bool(request.cv)
    if request.spec.tunable:
        raise InputError(
            "cannot_tune",
            f"{fault} To fit without tuning, give {', '.join(request.spec.tunable)} (for example 1 "
            "component, none orthogonal, and keep all).",
        )
    ledger.warn("not_cross_validated", f"{fault} Held-out performance was not measured.")
    return False


def note_tuning(
    request: FitRequest, experiment: Experiment, search: Search, tuning: Tuning, ledger: Ledger
) -> None:
    impossible = [trial for trial in tuning.components if np.isnan(trial.mean)]
    if impossible and any(map(request.spec.listed, TUNED[:3])):
        if len(impossible) == len(tuning.components):
            raise _none_fits(request, experiment, search)
        shown = ([each.components, *each.orthogonal] for each in impossible[:CANDIDATES_SHOWN])
        listed = ", ".join("+".join(map(str, counts)) for counts in shown)
        ledger.warn(
            "candidates_skipped",
            f"Skipped {counted(len(impossible), 'candidate')} with more components than the folds "
            f"allow, such as {listed} (joint + x + y). They have no mean in cv_components.csv.",
        )
    choice, blocks = tuning.choice, experiment.blocks.values()
    for field, chosen, least, most in (
        ("components", [choice.components], 1, np.inf),
        *(
            (f"{block.name}_orthogonal", [count], 0, np.inf)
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


def resolved(
    request: FitRequest, experiment: Experiment, search: Search, choice: TunedValues
) -> FitRequest:
    """The request with every setting filled in."""
    chosen: dict[str, Any] = {}
    for block, keeps, orthogonal in zip(
        experiment.blocks.values(), choice.keeps, choice.orthogonal, strict=True
    ):
        chosen[f"{block.name}_orthogonal"] = orthogonal
        for level, (axis, counts) in enumerate(
            zip(axes(request, block), keeps.T.tolist(), strict=True)
        ):
            kept = [count if count < axis.available else "all" for count in counts]
            keep = "all" if set(kept) == {"all"} else kept
            chosen[axis.field] = [*chosen.get(axis.field, []), keep] if level else keep
    cv = request.cv and CrossValidation(
        folds=search.folds,
        repeats=search.repeats,
        rule=search.rule,
        performance=request.cv.performance,
    )
    spec = request.spec.model_copy(
        update={
            "method": request.method,
            "mode": getattr(search.template.method, "mode", None),
            "components": choice.components,
            **chosen,
            "alpha": choice.alpha,
            "start": "sparse" if choice.starts and choice.starts.dimensions else "dense",
            "lists": request.lists,
            "repair": request.repair,
            "cv": cv,
        }
    )
    complete = read_request(spec, request.datasets)
    assert isinstance(complete, FitRequest)
    return complete


def _keeps(request: FitRequest, axis: Axis, ledger: Ledger) -> list[Candidates]:
    field, fixed, most, has = axis
    asked = request.spec.listed(field) or (fixed if isinstance(fixed, list) else [fixed or "all"])
    counts = [most if count == "all" else int(count) for count in asked]
    if field not in request.spec.tunable:
        if max(counts) > most:
            ledger.warn("keep_lowered", f"{field} is {max(counts):,}, but {has}. All were kept.")
        return [[min(count, most)] for count in counts]
    if not request.spec.listed(field):
        return [None]
    if beyond := [str(count) for count in counts if count > most]:
        ledger.warn("candidates_skipped", f"Skipped {field} = {', '.join(beyond)}: {has}.")
    return [sorted({count for count in counts if count <= most}) or [most]]


def _needs_sparse_starts(request: FitRequest, experiment: Experiment) -> bool:
    """With one outcome, or two classes, a component has one solution wherever it starts."""
    response = experiment.design.response
    if request.method in DENSE or (response and response.dimensions == 1):
        return False
    return request.start == "sparse" if request.start else bool(request.spec.tunable)


def _target(design: Design) -> Target:
    if design.response is None:
        return "block"
    return "classes" if design.response.class_names else "numbers"


def _folds(cv: CrossValidation, subjects: int, ledger: Ledger) -> int:
    if cv.folds and cv.folds > subjects:
        ledger.warn(
            "folds_lowered",
            f"cv asks for {cv.folds} folds, but there are {subjects} samples or subjects to hold "
            "out. Each was held out in turn.",
        )
    return max(2, min(cv.folds or min(FOLDS, subjects // 2), subjects))


def _cross_validation_fault(request: FitRequest, design: Design) -> str | None:
    sampling, noun = design.sampling, "subject" if request.subject else "sample"
    if sampling.subject_count < FEWEST_SUBJECTS:
        found = counted(sampling.subject_count, noun)
        return f"Cross-validation needs {FEWEST_SUBJECTS} {noun}s, and the data have {found}."
    parts = [("study", sampling.studies)]
    if _target(design) == "classes":
        parts.append(("class", sampling.classes))
    for part, labels in parts:
        subjects = np.bincount(np.unique([labels, sampling.subjects], axis=1)[0])
        if subjects.min() == 1:
            members = design.samples.ids.filter(labels == subjects.argmin()).to_pylist()
            return (
                f"The samples {examples(members)} are a whole {part} and share one "
                f"{quoted(str(request.subject))}, so they cannot be both learnt from and held out."
            )
    return None
