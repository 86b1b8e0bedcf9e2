"""Which tables each part of the page lists, and what their columns mean."""

from collections.abc import Iterator
from typing import NamedTuple

from jointpls.report.finished import Finished
from jointpls_engine.constants import SIGNIFICANCE


class Listing(NamedTuple):
    part: str
    title: str
    path: str
    help: str
    where: tuple[str, ...] = ()
    sort: str | None = None
    omit: tuple[str, ...] = ()  # columns that would say the same in every row


RATE = (
    "Rate is the share of resamples that selected it again; stable means that it beat everything "
    "left out."
)
_Q = "q is the p-value adjusted for the many tests: up to {:g} counts as a finding."
Q = _Q.format(SIGNIFICANCE)


def listings(job: Finished) -> list[Listing]:
    stored = (
        each for each in _candidates(job) if job.has(each.path.replace("selection", "selected.csv"))
    )
    may_be_empty = ("left_out.csv", "enrichment.csv", "set_ranks.csv", "annotations.csv")
    return [each for each in stored if each.path not in may_be_empty or len(job.table(each.path))]


def _q(job: Finished) -> str:
    return _Q.format(job.settings["fdr"])


def _candidates(job: Finished) -> Iterator[Listing]:
    single = ("component",) if len(job.components) == 1 else ()
    rate = RATE if job.has("x_stability.csv") else ""
    for block in job.measured:
        title, omit = job.block_title(block), (*single, "selected")
        yield Listing(
            block,
            "Every test",
            f"{block}_genes.csv",
            f"Effect is the strongest feature's correlation with the other side's score. {_q(job)}",
            omit=single + ("rate",) * (not rate),
        )
        meaning = f"Size counts a group's members, and importance is what ranks it. {rate}"
        for what, name in (("genes or groups", "groups"), ("outer groups", "outer_groups")):
            path = f"{block}_{name}.csv"
            yield Listing(block, f"Selected {what}", path, meaning, ("selected=true",), omit=omit)
        meaning = f"A loading is a feature's weight, and a VIP above 1 is more than average. {rate}"
        meaning += " Low and high bound the loading's 95% interval." if rate else ""
        yield Listing(block, "Selected features", f"{block}_selection", meaning, omit=single)
        yield Listing(
            "prepared", title, f"{block}_prepared.csv", "The values as they would be fitted."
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
        "x",
        "Tests of whole genes (MetaSKAT)",
        "metaskat.csv",
        "Model hom assumes the same effects in all studies; het lets them differ. Burden looks for "
        f"SNPs that act in one direction, SKAT for any, and SKAT-O combines the two. {Q}",
        sort="p_skato",
    )
    yield Listing(
        "x",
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
        "Values are in the units that were fitted. Class scores are not probabilities.",
    )
    yield Listing("notes", "Samples and features left out", "left_out.csv", "Each with its reason.")
