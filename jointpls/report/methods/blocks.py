"""The sentences of a methods paragraph that only three sides or more call for."""

from collections.abc import Iterator, Mapping
from typing import Any

from jointpls.notices import counted
from jointpls.report.finished import Finished
from jointpls.report.methods import references as cite
from jointpls.report.wording import decimal, listed
from jointpls.request.places import BLOCKS, flat_options
from jointpls.request.spec import MAX_BLOCKS
from jointpls_engine.selection.blend import MOST_CLASSES


def coverage(job: Finished) -> Iterator[str]:
    samples = job.summary["samples"]
    if len(samples.get("patterns", [])) < 2:
        return
    counts = (f"{count:,} had {job.block_label(name)}" for name, count in samples["blocks"].items())
    yield f"Of the samples, {listed(counts, MAX_BLOCKS)}."
    if job.kind == "fit":
        yield (
            "Samples that lacked a block were kept, and each covariance between two blocks rested "
            "on the samples that had both."
        )


def model(job: Finished) -> Iterator[str]:
    if job.settings["method"] == "block_o2pls":
        others = "the other blocks" + " and the outcome" * bool(job.outcomes)
        yield (
            f"In this extension, each block's own variation is first filtered out as in O2PLS, "
            f"with {others} together as the other side, and the joint components are then fitted "
            f"as in sparse generalised canonical correlation analysis ({cite.TENENHAUS})."
        )
    weights = "with equal weights"
    if job.outcomes:
        weights = (
            "with a weight of 1 between a block and the outcome and of "
            f"{job.settings['link']:g} between two blocks"
        )
    yield (
        f"Each component maximised the sum of the covariances between the blocks' scores, "
        f"{weights}, and each measured block was then deflated on its own score."
    )


def starts(job: Finished) -> Iterator[str]:
    is_sparse = job.settings["start"] == "sparse"
    if job.outcomes:
        yield from ["Each component was started from the outcome."] * is_sparse
        return
    test = "A sequential test of every pair of blocks found the signals that they share"
    if not _components_were_given(job.request):
        test += ", which set the number of components"
    elif not is_sparse:
        return
    yield f"{test}."
    if is_sparse:
        yield "Each signal started a component, which was fitted in the blocks that share it."


def _components_were_given(request: Mapping[str, Any]) -> bool:
    """As a number, or by a list with a count to keep for each."""
    blocks = (request.get("blocks") or {}).values() or [
        flat_options(request, each) for each in BLOCKS
    ]
    keeps = (keep for own in blocks for keep in (own.get("keep"), *(own.get("keep_outer") or [])))
    return bool(request.get("components")) or any(isinstance(keep, list) for keep in keeps)


def tuned(job: Finished) -> list[str]:
    """The settings of the whole model that cross-validation chose."""
    names = {"components": "the number of components", "link": "the weight between blocks"}
    varied = job.table("cv_components.csv")["tuned"].unique().to_pylist()
    found = (names.get(each, "the numbers of orthogonal components") for each in varied)
    return list(dict.fromkeys(found))


def sparsity(job: Finished) -> Iterator[str]:
    if job.has("cv_sparsity.csv") and job.settings["cv"]["rule"] != "stability":
        target = "the outcome" if job.outcomes else "the mean of the other blocks' scores"
        yield f"Sparsity was tuned one block at a time, by how well its score predicted {target}."


def performance(job: Finished) -> Iterator[str]:
    held = job.summary["performance"]
    if not job.outcomes:
        yield "These figures are of each block as predicted from the others' scores, pooled."
        return
    are_classes = held["error_rate"] is not None
    is_discriminated = are_classes and len(job.table(f"{job.sides[-1]}_vip.csv")) <= MOST_CLASSES
    yield (
        "To predict, the predictions of the blocks that a sample had were combined with "
        f"non-negative weights learnt on held-out samples (stacking; {cite.WOLPERT})"
        f"{', and classes were assigned by a linear discriminant' * is_discriminated}."
    )
    figures = (
        (f"{own['error_rate']:.1%}" if are_classes else decimal(own["q2"]))
        + f" for {job.block_label(name)}"
        for name, own in held["blocks"].items()
    )
    measure = "the error rate" if are_classes else "Q²"
    yield f"With one block alone, {measure} was {listed(figures, MAX_BLOCKS)}."


def parts(job: Finished) -> Iterator[str]:
    test = "it followed the outcome's score"
    if not job.outcomes:
        test = "its cross-validated score followed the others'"
    yield f"A block was held to take part in a component if {test}, in a test at the same level."
    numbers: dict[tuple[str, ...], list[str]] = {}
    for number, component in enumerate(job.components, start=1):
        if sharing := tuple(job.sharing(component)):
            numbers.setdefault(sharing, []).append(str(number))
    shared = []
    for sharing, own in numbers.items():
        who = listed(map(job.block_label, sharing), MAX_BLOCKS)
        if len(sharing) == len(job.measured) > 2:
            who = f"all {counted(len(sharing), 'block')}"
        shared.append(f"{who} took part in component{'s' * (len(own) > 1)} {listed(own, 50)}")
    if shared:
        yield f"By that test, {'; '.join(shared)}."
