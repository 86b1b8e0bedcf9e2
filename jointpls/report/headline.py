"""The verdict and the few numbers that go with it, in plain words."""

from collections.abc import Iterator
from typing import NamedTuple

from jointpls.notices import counted
from jointpls.report.finished import Finished
from jointpls.report.wording import FEW_BLOCKS, decimal, listed, percent
from jointpls.summary import p_in_words

# A heading, and the tone that goes with it.
TRUST = {
    "supported": ("Supported by the data", "good"),
    "partly_supported": ("Partly supported", "warn"),
    "unsupported": ("Not supported by the data", "bad"),
    "untested": ("Not tested", "warn"),
}


class Fact(NamedTuple):
    label: str
    value: str
    meaning: str


class Headline(NamedTuple):
    title: str
    tone: str
    sentence: str
    facts: list[Fact]


def headline(job: Finished) -> Headline:
    summary, samples = job.summary, counted(job.summary["samples"]["used"], "sample")
    if job.kind == "predict":
        sentence = (
            f"The model was applied to {samples}. Its predictions are as reliable as the model's "
            "own held-out performance, if these samples were measured in the same way."
        )
        if not job.has("predictions.csv"):
            sentence = (
                f"The model was applied to {samples}. It has no outcome to predict, so it gives "
                "each sample's scores on its components."
            )
            return Headline("Scores are ready", "info", sentence, list(_sizes(job)))
        if job.is_multiblock:
            sentence += " Each rests on the blocks that its sample has, and fewer may do less well."
        return Headline("Predictions are ready", "info", sentence, list(_sizes(job)))
    if job.kind == "check":
        memory = Fact(
            "Memory", f"{summary['memory_bytes'] / 1e9:.1f} GB", "About what a fit needs."
        )
        sentence = f"The files were matched and prepared, leaving {samples}. Nothing was fitted."
        return Headline("The data have been checked", "info", sentence, [*_sizes(job), memory])
    facts = _association_facts(job) if job.kind == "association" else _fit_facts(job)
    return Headline(*TRUST[summary["trust"]], summary["verdict"], list(facts))


def _sizes(job: Finished) -> Iterator[Fact]:
    usages = [("Samples", job.summary["samples"])]
    usages += [
        (f"Features in {job.block_title(b)}", job.summary["features"][b]) for b in job.measured
    ]
    for label, usage in usages:
        left_out = sum(each["count"] for each in usage["left_out"])
        meaning = f"{left_out:,} more left out." if left_out else "None left out."
        yield Fact(label, f"{usage['used']:,}", meaning)


def _fit_facts(job: Finished) -> Iterator[Fact]:
    if job.lists_are_tested:
        meaning = "On average, at most this share of each list is there by chance."
        yield Fact("False discovery rate", f"{100 * job.settings['fdr']:g}%", meaning)
    if (p := job.summary["p_value"]) is not None:
        shuffles = job.settings["permutations"]
        reached = round(p * (shuffles + 1)) - 1
        meaning = f"{reached or 'None'} of {counted(shuffles, 'random shuffle')} did as well."
        yield Fact("Could it be chance?", p_in_words(p, shuffles), meaning)
    if not (held := job.summary["performance"]):
        yield Fact("On unseen samples", "Not measured", "That takes cross-validation.")
    elif held["error_rate"] is not None:
        guess = percent(1 - held["baseline_error"])
        meaning = f"Always guessing the commonest class gets {guess} right."
        yield Fact("Unseen samples classed correctly", percent(1 - held["error_rate"]), meaning)
        if held["auc"] is not None:
            meaning = "0.5 is a coin toss, and 1 is perfect."
            yield Fact("Separation of the classes (AUC)", decimal(held["auc"]), meaning)
    else:
        between = "the two sides"
        if job.is_multiblock:
            between = "the blocks and the outcome" if job.outcomes else "each block and the others"
        meaning = f"A correlation between {between}: 0 is none, 1 is perfect."
        yield Fact("Link on unseen samples", decimal(held["correlation"]), meaning)
        target = job.block_title(job.sides[-1]) if len(job.outcomes) < 2 else "the outcomes"
        if job.is_multiblock and not job.outcomes:
            target = "each block, from the others"
        if held["q2"] > 0:
            value, meaning = (
                percent(held["q2"]),
                f"Of the variation in {target}, on unseen samples.",
            )
        else:
            value, meaning = "None", f"Q² is {decimal(held['q2'])}: the average predicts as well."
        yield Fact("Variation predicted (Q²)", value, meaning)
    widths = [job.summary["features"][each]["used"] for each in job.measured]
    sizes = f"{listed(f'{each:,}' for each in widths)} features"
    if len(widths) > FEW_BLOCKS:
        sizes = f"{sum(widths):,} features in {len(widths)} blocks"
    meaning = f"With {sizes}, summed up in {counted(len(job.components), 'component')}."
    yield Fact("Samples", f"{job.summary['samples']['used']:,}", meaning)


def _association_facts(job: Finished) -> Iterator[Fact]:
    found, usage = job.summary["significant"], job.summary["features"]["x"]
    rate = f"at a false discovery rate of {percent(found['level'])}"
    if found["groups"]:
        yield Fact(
            "Genes found", f"{found['groups']['skato_het']:,}", f"Of {usage['groups']:,}, {rate}."
        )
    yield Fact(
        "SNPs found", f"{found['features']['two_sided']:,}", f"Of {usage['used']:,}, {rate}."
    )
    if (inflation := job.summary["inflation"]) is not None:
        meaning = "Near 1 is healthy. Well above, ancestry or batches may pass for findings."
        yield Fact("Inflation (λ)", decimal(inflation), meaning)
    studies = len(job.summary["studies"])
    meaning = f"In {studies:,} {'study' if studies == 1 else 'studies'}."
    yield Fact("Samples", f"{job.summary['samples']['used']:,}", meaning)
