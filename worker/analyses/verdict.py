"""One sentence on whether the selection deserves trust."""

import math
from collections.abc import Sequence

from app.specs.jobs import JobSpec
from app.specs.summary import Component, Trust
from worker.analyses.evidence import Evidence
from worker.analyses.problem import Problem

LEVEL = 0.05
ONE_SIDED_Z = 1.645
MOSTLY = 0.5


def give_verdict(
    settings: JobSpec, problem: Problem, components: Sequence[Component], evidence: Evidence
) -> tuple[Trust, str]:
    sides = "the data and the outcome" if problem.y.is_outcome else "the two blocks"
    if evidence.test is None or 1 / (settings.permutations + 1) > LEVEL:
        return "untested", (
            f"Whether {sides} are related was not tested, which takes at least 19 permutations, "
            "so the gene lists may be noise."
        )
    p = f"p = {evidence.test.p_value:.2g}"
    if evidence.test.p_value > LEVEL:
        return "unsupported", (
            f"There is no evidence that {sides} are related ({p}), so the selection and its gene "
            "lists should not be trusted."
        )
    related = f"{sides.capitalize()} are related ({p})"
    chance = ONE_SIDED_Z / math.sqrt(len(problem.design.samples))
    if evidence.performance and evidence.performance.correlation < chance:
        return "unsupported", (
            f"{related}, but this model does not hold on held-out samples (correlation "
            f"{evidence.performance.correlation:.2f}), so its gene lists should not be trusted."
        )
    if settings.keep_x == settings.keep_y == "all":
        return "supported", f"{related}; the model keeps every feature, so use the ranked lists."
    if not settings.bootstraps:
        return "partly_supported", (
            f"{related}, but without bootstraps it is unknown how stable the selection is."
        )
    block = "y" if settings.keep_x == "all" else "x"
    noun = "groups" if getattr(problem, block).features.groups else "features"
    field = f"{block}_groups_selected" if noun == "groups" else f"{block}_selected"
    selected = sum(getattr(component, field) for component in components)
    stable = sum(getattr(component, f"{block}_stable") for component in components)
    share = f"{stable:,} of the {selected:,} selected {noun} of {block}"
    verb = "is" if stable == 1 else "are"
    if stable >= MOSTLY * selected:
        return (
            "supported",
            f"{related}, and {share} {verb} stable, so the gene lists can be trusted.",
        )
    return "partly_supported", (
        f"{related}, but only {share} {verb} stable, so treat the others as leads, not findings."
    )
