"""From the request to a complete one, and from that to the engine's settings."""

from typing import Literal

from app.specs.jobs import DENSE, O2PLS_FAMILY, JobSpec, Keep
from engine.model import Settings
from engine.shrinkage import Penalty
from worker.analyses.ledger import Ledger
from worker.analyses.problem import NamedBlock, Problem

DEFAULT_ALPHA = 0.5
# A block with no more features than this is kept whole unless the request says otherwise.
SMALL_BLOCK = 30
MOST_KEPT_BY_DEFAULT = 100


def resolve(spec: JobSpec, problem: Problem, ledger: Ledger) -> JobSpec:
    """The request with every setting filled in."""
    method = spec.chosen_method
    lists = [keep for keep in (spec.keep_x, spec.keep_y) if isinstance(keep, list)]
    components = spec.components or (len(lists[0]) if lists else 1)
    sparse_groups = method in ("sgpls", "joint_sgpls") and (spec.x_groups or spec.y_groups)
    alpha = spec.alpha if spec.alpha is not None else DEFAULT_ALPHA if sparse_groups else 0.0

    def keep(asked: Keep | None, block: NamedBlock) -> Keep:
        if method in DENSE or block.is_outcome:
            return "all"
        return _kept(asked or _default_keep(block), components, block, ledger)

    return spec.model_copy(
        update={
            "method": method,
            "mode": None if method in O2PLS_FAMILY else spec.mode or "regression",
            "components": components,
            "x_orthogonal": spec.x_orthogonal or 0,
            "y_orthogonal": spec.y_orthogonal or 0,
            "keep_x": keep(spec.keep_x, problem.x),
            "keep_y": keep(spec.keep_y, problem.y),
            "alpha": alpha,
        }
    )


def engine_settings(spec: JobSpec, problem: Problem) -> Settings:
    """For a resolved request."""

    def penalties(keep: Keep | None, block: NamedBlock) -> list[Penalty]:
        groups = block.features.groups.groups if block.features.groups else None
        counts = keep if isinstance(keep, list) else [keep] * (spec.components or 1)
        return [
            Penalty(count if isinstance(count, int) else None, groups, spec.alpha or 0.0)
            for count in counts
        ]

    x_penalties, y_penalties = penalties(spec.keep_x, problem.x), penalties(spec.keep_y, problem.y)
    return Settings(
        family=spec.mode or "o2pls",
        penalties=list(zip(x_penalties, y_penalties, strict=True)),
        x_orthogonal=spec.x_orthogonal or 0,
        y_orthogonal=spec.y_orthogonal or 0,
        scale=spec.scale,
        per_study=spec.method == "joint_sgpls",
    )


def _candidates(block: NamedBlock) -> tuple[int, str]:
    groups = block.features.groups
    return (len(groups.names), "groups") if groups else (len(block.features.ids), "features")


def _default_keep(block: NamedBlock) -> int | Literal["all"]:
    if not block.features.groups and len(block.features.ids) <= SMALL_BLOCK:
        return "all"
    return min(MOST_KEPT_BY_DEFAULT, max(1, _candidates(block)[0] // 10))


def _kept(keep: Keep, components: int, block: NamedBlock, ledger: Ledger) -> Keep:
    counts = keep if isinstance(keep, list) else [keep] * components
    available, noun = _candidates(block)
    if (most := max(count if isinstance(count, int) else 0 for count in counts)) > available:
        ledger.warn(
            "keep_lowered",
            f"keep_{block.name} asks for {most:,} {noun}, but {block.title} has {available:,}. "
            "All were kept.",
        )
    counts = ["all" if isinstance(each, int) and each > available else each for each in counts]
    return "all" if set(counts) == {"all"} else counts
