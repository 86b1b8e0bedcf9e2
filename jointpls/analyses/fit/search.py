"""From the request to the engine's search, and from the choice back to a complete request."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jointpls.assemble.design import Design
from jointpls.assemble.experiment import Experiment, NamedBlock
from jointpls.assemble.ledger import Ledger
from jointpls.notices import InputError, counted, examples, quoted
from jointpls.request.analyses import FitRequest, read_request
from jointpls.request.field_types import Keep
from jointpls.request.places import BLOCKS
from jointpls.request.spec import ANY_BLOCKS, DENSE, FOLDS, O2PLS_FAMILY, CrossValidation
from jointpls_engine.methods.method import Hyperparameters, JointMethod
from jointpls_engine.methods.o2pls import O2plsMethod
from jointpls_engine.methods.penalties import OuterLevel, Penalty
from jointpls_engine.methods.pls import PlsMethod
from jointpls_engine.selection.search import (
    BlockSearch,
    Candidates,
    Search,
    Target,
    TunedValues,
)

ALPHAS = (0.1, 0.5, 0.9)  # Broc et al.'s
LINKS, FIXED_LINK = (0.0, 0.1, 0.5, 1.0), 0.1  # The second is DIABLO's usual one.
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


def axes(request: FitRequest, block: NamedBlock) -> list[Axis]:
    """The block's own, and then those of its outer levels."""
    name, groups, asked = block.name, block.features.groups, request.blocks.get(block.name)
    count = len(groups.names if groups else block.features.ids)
    has = f"{block.title} has {counted(count, 'group' if groups else 'feature')}"
    found = [Axis(request.spec.spelled(name, "keep"), asked.keep if asked else None, count, has)]
    for index, level in enumerate(block.features.outer):
        fixed = asked.keep_outer[index] if asked and asked.keep_outer else None
        maps = request.spec.spelled(name, "groups")
        has = f"level {index + 2} of {maps} has {counted(len(level.names), 'group')}"
        found.append(Axis(request.spec.spelled(name, "keep_outer"), fixed, len(level.names), has))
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
        asked = request.blocks.get(name)
        orthogonal = counts(
            request.spec.spelled(name, "orthogonal"), asked.orthogonal if asked else 0
        )
        blocks.append(BlockSearch(keep, orthogonal, keep_outer))
    template = Hyperparameters(
        _method(request),
        penalties=[penalties],
        orthogonal=[0] * len(penalties),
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
        links=_links(request, experiment),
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
    request: FitRequest, experiment: Experiment, search: Search, choice: TunedValues
) -> FitRequest:
    """The request with every setting filled in."""
    chosen: dict[str, dict[str, Any]] = {}
    for block, keeps, orthogonal in zip(
        experiment.blocks.values(), choice.keeps, choice.orthogonal, strict=True
    ):
        levels: list[Any] = []
        for axis, counts in zip(axes(request, block), keeps.T.tolist(), strict=True):
            kept = [count if count < axis.available else "all" for count in counts]
            levels.append("all" if set(kept) == {"all"} else kept)
        chosen[block.name] = {
            "orthogonal": orthogonal,
            "keep": levels[0],
            "keep_outer": levels[1:] or None,
        }
    if named := request.spec.blocks:
        fields: dict[str, Any] = {
            "blocks": {name: own.model_copy(update=chosen[name]) for name, own in named.items()}
        }
    else:
        flat = ((name, own) for name, own in chosen.items() if name in BLOCKS)
        fields = {
            request.spec.spelled(name, option): own[option] for name, own in flat for option in own
        }
    if experiment.is_multiblock and request.outcome:
        fields["link"] = choice.link
    is_sparse = choice.starts and (choice.starts.dimensions or "link" in fields)
    cv = request.cv and CrossValidation(
        folds=search.folds,
        repeats=search.repeats,
        rule=search.rule,
        performance=request.cv.performance,
    )
    spec = request.spec.model_copy(
        update={
            "method": request.method,
            "mode": None
            if request.method in O2PLS_FAMILY | ANY_BLOCKS
            else request.mode or "regression",
            "components": choice.components,
            **fields,
            "alpha": choice.alpha,
            "start": "sparse" if is_sparse else "dense",
            "lists": request.lists,
            "repair": request.repair,
            "cv": cv,
        }
    )
    complete = read_request(spec, request.datasets)
    assert isinstance(complete, FitRequest)
    return complete


def _method(request: FitRequest) -> JointMethod:
    if request.method in O2PLS_FAMILY:
        return O2plsMethod()
    is_symmetric = request.method in ANY_BLOCKS and not request.outcome
    return PlsMethod("canonical" if is_symmetric else request.mode or "regression")


def _links(request: FitRequest, experiment: Experiment) -> Sequence[float]:
    if "link" in request.spec.tunable:
        return sorted(set(request.spec.listed("link") or LINKS))
    if not (experiment.is_multiblock and request.outcome):
        return [1.0]
    return [FIXED_LINK if request.link is None else request.link]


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
    is_convex = response and response.dimensions == 1 and not experiment.is_multiblock
    if request.method in DENSE or is_convex:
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
