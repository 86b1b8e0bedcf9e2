"""Which tables each part of the page lists, and what their columns mean."""

from collections.abc import Iterator
from typing import NamedTuple

from jointpls.report.finished import Finished
from jointpls.report.tables import SELECTION, table_names
from jointpls_engine.constants import SIGNIFICANCE


class Listing(NamedTuple):
    part: str  # of the page, or `part_of` a block
    title: str
    path: str
    help: str
    where: tuple[str, ...] = ()
    sort: str | None = None
    omit: tuple[str, ...] = ()  # columns that would say the same in every row
    plain: bool = False  # whether the user named its columns, which are then shown as they are
    download: str = ""  # the words of a link to its file


RATE = (
    "Rate is the share of resamples that selected it again; stable means that it beat everything "
    "left out."
)
_Q = "q is the p-value adjusted for the many tests: up to {:g} counts as a finding."
Q = _Q.format(SIGNIFICANCE)
BLENDED = "Class scores sum to 1, and the highest gives the class."


def listings(job: Finished) -> list[Listing]:
    names = table_names(job)
    stored = (each for each in _candidates(job) if each.path in names)
    may_be_empty = (
        "left_out.csv",
        "enrichment.csv",
        "set_ranks.csv",
        "annotations.csv",
        "network.csv",
    )
    return [each for each in stored if each.path not in may_be_empty or len(job.table(each.path))]


def part_of(block: str) -> str:
    """Unlike any other part, whatever the block is called."""
    return f"block {block}"


def _q(job: Finished) -> str:
    return _Q.format(job.settings["fdr"])


def _candidates(job: Finished) -> Iterator[Listing]:
    single = ("component",) if len(job.components) == 1 else ()
    rate = RATE if job.blocks_with("stability.csv") else ""
    score = "the other side's score"
    if job.is_multiblock:
        score = "the outcome's score" if job.outcomes else "the other blocks' mean score"
    for block in job.measured:
        part, title, omit = part_of(block), job.block_title(block), (*single, "selected")
        yield Listing(
            part,
            "Every test",
            f"{block}_genes.csv",
            f"Effect is the strongest feature's correlation with {score}. {_q(job)}",
            omit=single + ("rate",) * (not rate),
        )
        meaning = f"Size counts a group's members, and importance is what ranks it. {rate}"
        for what, name in (("genes or groups", "groups"), ("outer groups", "outer_groups")):
            path = f"{block}_{name}.csv"
            yield Listing(part, f"Selected {what}", path, meaning, ("selected=true",), omit=omit)
        meaning = f"A loading is a feature's weight, and a VIP above 1 is more than average. {rate}"
        meaning += " Low and high bound the loading's 95% interval." if rate else ""
        yield Listing(part, "Selected features", block + SELECTION, meaning, omit=single)
        yield Listing(
            "prepared",
            title,
            f"{block}_prepared.csv",
            "The values as they would be fitted.",
            plain=True,
        )
        yield Listing(
            "prepared", f"Groups of {title}", f"{block}_map.csv", "Each feature's groups."
        )
    yield Listing(
        "enrichment",
        "All gene sets tested",
        "enrichment.csv",
        f"Overlap counts a set's listed genes, and size those that were measured. {_q(job)}",
        sort="p",
        omit=(of_sets := single + ("block",) * (len(job.measured) == 1)),
    )
    yield Listing(
        "enrichment",
        "All gene sets, by their ranks",
        "set_ranks.csv",
        f"Direction says towards which end of the ranking a set's genes lie. {_q(job)}",
        sort="p",
        omit=of_sets,
    )
    yield Listing(
        "samples",
        "Each score against each column of the sheet",
        "annotations.csv",
        f"R2 is the share of the score that the column explains. {Q}",
        sort="p",
        omit=single,
    )
    yield Listing(
        "studies",
        "Every selected gene and feature, by study",
        "pleiotropy.csv",
        "Effect is the correlation with the outcome named under towards, and low and high bound "
        "its 95% interval, widened beyond two studies. "
        "Directions says whether the studies with a clear effect agree.",
        omit=single,
    )
    yield Listing(
        "studies",
        "Every SNP in every study",
        "per_study.csv",
        f"Beta is the effect of one more allele, and se its standard error. {Q}",
        sort="p",
    )
    yield Listing(
        part_of(job.measured[0]),
        "Tests of whole genes (MetaSKAT)",
        "metaskat.csv",
        "Model hom assumes the same effects in all studies; het lets them differ. Burden looks for "
        f"SNPs that act in one direction, SKAT for any, and SKAT-O combines the two. {Q}",
        sort="p_skato",
    )
    yield Listing(
        part_of(job.measured[0]),
        "Tests of single SNPs (ASSET)",
        "asset.csv",
        "Fixed assumes one effect in all studies. One-sided finds the studies that share an "
        f"effect; two-sided lets it reverse, between the positive and negative studies. {Q}",
        sort="p_two_sided",
    )
    yield Listing(
        "predictions",
        "Each sample's prediction",
        "predictions.csv",
        "Values are in the units that were fitted. "
        + (BLENDED if job.is_multiblock else "Class scores are not probabilities."),
        plain=True,
    )
    if job.is_multiblock:
        yield from _of_several_blocks(job, single)
    yield Listing("notes", "Samples and features left out", "left_out.csv", "Each with its reason.")


def _of_several_blocks(job: Finished, single: tuple[str, ...]) -> Iterator[Listing]:
    yield Listing(
        "blocks",
        "Each block's part in each component",
        "components.csv",
        "Explained is the share of the block that the component adds, and p tests whether the "
        "block takes part. Listed is the length of its list.",
        omit=single,
    )
    if len(job.summary["samples"]["patterns"]) > 1:
        meaning = "A sample is used in every block that it has."
        yield Listing("blocks", "Each sample's blocks", "sample_blocks.csv", meaning, plain=True)
    if job.kind == "predict":
        meaning = "The mean of the standardised scores of the blocks that a sample has."
        yield Listing("samples", "Each sample's scores", "scores.csv", meaning)
    yield Listing(
        "links",
        "The network's links, for Cytoscape",
        "network.csv",
        "Each component's strongest correlations between blocks. In Cytoscape, choose File, "
        "Import, Network from File, and give it network.csv from the results.",
        omit=(*single, "source", "target"),
        download="Download network.csv",
    )
