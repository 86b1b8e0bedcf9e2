"""From the request to the engine's search, and from the choice back to a complete request."""

from typing import Any, NamedTuple

import numpy as np

from jointpls.assemble.design import Design
from jointpls.assemble.experiment import Experiment
from jointpls.assemble.ledger import Ledger
from jointpls.notices import InputError, counted, examples, quoted
from jointpls.request.analyses import FitRequest, read_request
from jointpls.request.spec import DENSE, FOLDS, O2PLS_FAMILY, CrossValidation, Keep
from jointpls_engine.methods.fitting import Settings
from jointpls_engine.methods.penalties import Level, Penalty
from jointpls_engine.selection.search import Candidates, Choice, Search, Target

ALPHAS = (0.1, 0.5, 0.9)  # Broc et al.'s
FEWEST_SUBJECTS = 6
# With few samples the split would decide the model, and with few features more splits are cheap.
# Each subject is then held out in turn, which draws nothing; or a given split is repeated.
FEW_SAMPLES, FEW_FEATURES, REPEATS = 50, 5000, 3


class Axis(NamedTuple):
    """One level of one block: how many of its groups, or features, are to be kept."""

    field: str
    fixed: Keep | None
    available: int
    described: str  # how many there are, for messages


def axes(request: FitRequest, experiment: Experiment) -> list[Axis]:
    """In the order of the engine's search."""
    inner, outer = [], []
    for name, block in experiment.blocks.items():
        asked, groups = request.blocks.get(name), block.features.groups
        count = len(groups.names if groups else block.features.ids)
        has = f"{block.title} has {counted(count, 'group' if groups else 'feature')}"
        inner.append(Axis(f"keep_{name}", asked and asked.keep, count, has))
        for index, level in enumerate(block.features.outer):
            fixed, count = asked.keep_outer if asked else (), len(level.names)
            has = f"level {index + 2} of {name}_groups has {counted(count, 'group')}"
            outer.append(Axis(f"keep_{name}_outer", fixed[index] if fixed else None, count, has))
    return inner + outer


def plan_search(request: FitRequest, experiment: Experiment, ledger: Ledger) -> Search:
    cv, method = request.cv or CrossValidation(), request.method
    lists = [len(keep) for keep in request.spec.keeps if isinstance(keep, list)]

    def counts(field: str, fixed: int | None) -> Candidates:
        return (
            sorted(set(request.spec.listed(field) or [])) or None
            if field in request.spec.tunable
            else [fixed or 0]
        )

    x, y = (
        Penalty(
            groups=each.groups.groups if each.groups else None,
            outer=[Level(level.groups) for level in each.outer],
        )
        for each in (experiment.x.features, experiment.y.features)
    )
    keep_x, keep_y, *keep_outer = (
        _keeps(request, axis, ledger) for axis in axes(request, experiment)
    )
    template = Settings(
        family="o2pls" if method in O2PLS_FAMILY else request.mode or "regression",
        penalties=[(x, y)],
        scale=request.scale,
        per_study=method == "joint_sgpls",
        low_rank=request.missing == "low_rank",
    )
    width = len(experiment.x.features.ids) + len(experiment.y.features.ids)
    small = len(experiment.design.samples) < FEW_SAMPLES and width < FEW_FEATURES
    subjects = experiment.design.layout.subject_count
    # Folds that differ by one subject would all select alike.
    in_turn = small and not (cv.folds or cv.repeats or cv.rule == "stability")
    folds = max(subjects, 2) if in_turn else _folds(cv, subjects, ledger)
    return Search(
        template,
        target=_target(experiment.design),
        components=counts("components", lists[0] if lists else request.components),
        x_orthogonal=counts("x_orthogonal", request.spec.x_orthogonal),
        y_orthogonal=counts("y_orthogonal", request.spec.y_orthogonal),
        keep_x=keep_x,
        keep_y=keep_y,
        keep_outer=keep_outer,
        alphas=sorted(set(cv.alpha or ALPHAS))
        if "alpha" in request.spec.tunable
        else [request.alpha or 0.0],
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


def resolved(
    request: FitRequest, experiment: Experiment, search: Search, choice: Choice
) -> FitRequest:
    """The request with every setting filled in."""

    keeps: dict[str, Any] = {}
    for axis, counts in zip(axes(request, experiment), choice.keeps.T.tolist(), strict=True):
        kept = [count if count < axis.available else "all" for count in counts]
        keep = "all" if set(kept) == {"all"} else kept
        is_outer = axis.field.endswith("_outer")
        keeps[axis.field] = [*keeps.get(axis.field, []), keep] if is_outer else keep
    cv = request.cv and CrossValidation(
        folds=search.folds,
        repeats=search.repeats,
        rule=search.rule,
        performance=request.cv.performance,
    )
    family = search.template.family
    spec = request.spec.model_copy(
        update={
            "method": request.method,
            "mode": None if family == "o2pls" else family,
            "components": len(choice.keeps),
            "x_orthogonal": choice.x_orthogonal,
            "y_orthogonal": choice.y_orthogonal,
            **keeps,
            "alpha": choice.alpha,
            "start": "sparse" if choice.starts and len(choice.starts.x_scores) else "dense",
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
    layout, noun = design.layout, "subject" if request.subject else "sample"
    if layout.subject_count < FEWEST_SUBJECTS:
        found = counted(layout.subject_count, noun)
        return f"Cross-validation needs {FEWEST_SUBJECTS} {noun}s, and the data have {found}."
    parts = [("study", layout.studies)]
    if _target(design) == "classes":
        parts.append(("class", layout.classes))
    for part, labels in parts:
        subjects = np.bincount(np.unique([labels, layout.subjects], axis=1)[0])
        if subjects.min() == 1:
            members = design.samples.ids.filter(labels == subjects.argmin()).to_pylist()
            return (
                f"The samples {examples(members)} are a whole {part} and share one "
                f"{quoted(str(request.subject))}, so they cannot be both learnt from and held out."
            )
    return None
