"""The gene lists as the page shows them: the first names, how firm each is, and what to copy."""

from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from jointpls.notices import counted
from jointpls.report.finished import Finished
from jointpls.report.wording import component_title, listed
from jointpls.summary import FEWEST_BOOTSTRAPS, MOSTLY, p_in_words

SHOWN = 18


class Gene(NamedTuple):
    name: str
    rate: float | None = None
    firm: bool | None = None
    in_signature: bool = False


class Copy(NamedTuple):
    label: str
    path: str
    size: int


class GeneList(NamedTuple):
    title: str
    summary: str
    genes: list[Gene]
    more: int
    copies: list[Copy]
    direction: str = ""


class BlockLists(NamedTuple):
    block: str
    title: str
    lists: list[GeneList]
    background: list[Copy]
    summary: str  # for when the lists are folded away


def gene_lists(job: Finished) -> list[BlockLists]:
    blocks = []
    for block in job.measured if job.kind in ("fit", "association") else []:
        lists = _of_association(job) if job.kind == "association" else _of_fit(job, block)
        background = _copies(job, {"Copy background": f"{block}_background"})
        blocks.append(
            BlockLists(block, job.block_title(block), list(lists), background, _lengths(job, block))
        )
    return blocks


def _lengths(job: Finished, block: str) -> str:
    lengths = (
        f"{count:,} in component {number}"
        for number, each in enumerate(job.summary.get("components", []), start=1)
        if (count := each[f"{block}_listed"])
    )
    return listed(lengths, 4) or "Nothing listed"


def noun(job: Finished, block: str) -> str:
    """What a block's lists name."""
    grouped = job.has(f"{block}_groups.csv") or job.has("metaskat.csv")
    return "gene" if grouped or job.option(block, "genes") else "feature"


def _of_fit(job: Finished, block: str) -> Iterator[GeneList]:
    total = len(job.table(f"gene_lists/{block}_background.txt"))
    for component in job.components:
        stem = f"{block}_{component}"
        names = job.table(f"gene_lists/{stem}.txt")["gene"]
        copies = _copies(
            job, {"Copy list": stem, "Copy up": f"{stem}_up", "Copy down": f"{stem}_down"}
        )
        share = f"{len(names):,} of {counted(total, noun(job, block))}"
        describe = _passing if job.lists_are_tested else _selected
        if not len(names) and _stands_aside(job, block, component):
            yield GeneList(component_title(component), "This block takes no part in it", [], 0, [])
            continue
        genes, summary = describe(job, block, component, names, share)
        if len(names) and job.passes(component) and block not in job.sharing(component):
            summary += ". The test finds no part of this block in the component"
        up = _up(job, block, component) if len(names) else ""
        if neither := len(names) - sum(copy.size for copy in copies[1:]):
            up += f" Neither up nor down, as the signs disagree: {neither:,}."
        copies += _copies(job, {"Copy signature": f"{stem}_signature"})
        title = component_title(component)
        yield GeneList(title, summary, genes, len(names) - len(genes), copies, up)
        if job.passes(component) or not job.lists_are_tested:
            yield from _outer(job, block, component)


def _stands_aside(job: Finished, block: str, component: str) -> bool:
    """Whether the component is of other blocks only."""
    sharing = job.sharing(component)
    is_unused = not job.component(component)[f"{block}_selected"]
    return block not in sharing and (bool(sharing) or is_unused)


def _passing(
    job: Finished, block: str, component: str, names: pa.ChunkedArray, share: str
) -> tuple[list[Gene], str]:
    """The names shown of a tested list, and a line about it."""
    if not job.passes(component) and job.outcomes and component != job.components[0]:
        return [], "No list: it finds nothing more in the outcome"
    if not job.passes(component):
        p = p_in_words(job.component(component)["p_value"])
        return (
            [],
            f"No list: it does not pass its test ({p})",
        )
    signature = job.table(f"gene_lists/{block}_{component}_signature.txt")["gene"]
    marks = pc.is_in(names[:SHOWN], signature).to_pylist()
    genes = [
        Gene(name, in_signature=mark)
        for name, mark in zip(names[:SHOWN].to_pylist(), marks, strict=True)
    ]
    return genes, share + f"; {len(signature):,} in the signature" * bool(genes)


def _selected(
    job: Finished, block: str, component: str, names: pa.ChunkedArray, share: str
) -> tuple[list[Gene], str]:
    """The same for the model's selection."""
    genes = [Gene(name) for name in names[:SHOWN].to_pylist()]
    if len(names) == len(job.table(f"gene_lists/{block}_background.txt")):
        share = f"All {counted(len(names), noun(job, block))} were kept"
    elif (rates := _rates(job, block, component, names)) is not None:
        genes, held = _rated(job, genes, rates)
        share += held
    if (confirmed := job.component(component)[f"{block}_signature"]) is not None:
        share += f"; the test confirms {confirmed:,}"
    return genes, share


def _outer(job: Finished, block: str, component: str) -> Iterator[GeneList]:
    """The pathways, and any levels around them, that the genes were selected from."""
    if not job.has(path := f"{block}_outer_groups.csv"):
        return
    for level in sorted(job.table(path)["level"].unique().to_pylist()):
        every = job.table(path, component=component, level=level)
        kept = every.filter(every["selected"]).sort_by([("importance", "descending")])
        groups = [Gene(name) for name in kept["group"][:SHOWN].to_pylist()]
        summary = f"{len(kept):,} of {len(every):,}"
        if len(kept) == len(every):
            summary = f"All {len(every):,} were kept"
        elif "stable" in kept.column_names and not kept["stable"].null_count:
            groups, held = _rated(job, groups, kept)
            summary += held
        title = "Its pathways" if level == 2 else f"Its groups of level {level}"
        yield GeneList(title, summary, groups, len(kept) - len(groups), [])


def _rated(job: Finished, genes: list[Gene], rates: pa.Table) -> tuple[list[Gene], str]:
    """The names shown, each with its standing; and how many of the whole list held up."""
    if job.settings["bootstraps"] < FEWEST_BOOTSTRAPS:
        return genes, "; too few resamples to say which hold up"
    firm = pc.and_(rates["stable"], pc.greater_equal(rates["rate"], MOSTLY))
    shown = rates["rate"][:SHOWN].to_pylist(), firm[:SHOWN].to_pylist()
    rated = [Gene(gene.name, rate, own) for gene, rate, own in zip(genes, *shown, strict=True)]
    return rated, f"; {pc.sum(firm, min_count=0).as_py():,} held up in resamples"


def _rates(job: Finished, block: str, component: str, names: pa.ChunkedArray) -> pa.Table | None:
    """Each name's row of the bootstrap, where the names are the groups or features it counted."""
    if not job.has(f"{block}_stability.csv") or not len(names):
        return None
    for label, path in (("group", f"{block}_groups.csv"), ("feature", f"{block}_stability.csv")):
        if job.has(path):
            table = job.table(path)
            table = table.filter(pc.is_in(table[label], names))
            table = table.filter(pc.equal(table["component"], component))
            if not (places := pc.index_in(names, table[label])).null_count:
                return table.take(places)
    return None


def _up(job: Finished, block: str, component: str) -> str:
    if job.is_multiblock and not job.outcomes:
        return "“Up” rises with the component's scores, and so with the other blocks' “up” lists."
    if block == job.sides[-1]:
        return "“Up” goes with the other side's “up” list."
    up, down = (job.component(component)[end] for end in ("up", "down"))
    if not (up or down):
        other = "the outcomes" if job.is_multiblock else "the other side"
        return f"“Up” goes with the positive loadings of {other}."
    is_net = not job.lists_are_tested and component != job.components[0]
    later = ", once the earlier components are taken out" * is_net
    if len(job.outcomes) == 1 and up and down:
        classes = f"{job.outcomes[0]} is {up[0]} than where it is {down[0]}"
        return f"“Up” means higher where {classes}{later}."
    ends = (f"{word} {listed(names)}" for word, names in (("more", up), ("less", down)) if names)
    return f"“Up” means higher in samples with {', and '.join(ends)}{later}."


def _of_association(job: Finished) -> Iterator[GeneList]:
    names, tested = (
        job.table(f"gene_lists/x_{each}.txt")["gene"] for each in ("significant", "background")
    )
    genes = [Gene(name) for name in names[:SHOWN].to_pylist()]
    summary = f"{len(names):,} of {counted(len(tested), noun(job, 'x'))}"
    copies = _copies(job, {"Copy list": "x_significant"})
    yield GeneList("Significant", summary, genes, len(names) - len(genes), copies)


def _copies(job: Finished, stems: dict[str, str]) -> list[Copy]:
    paths = {label: f"gene_lists/{stem}.txt" for label, stem in stems.items()}
    found = (
        Copy(label, path, len(job.table(path))) for label, path in paths.items() if job.has(path)
    )
    return [each for each in found if each.size]
