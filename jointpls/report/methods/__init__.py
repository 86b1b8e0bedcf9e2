"""What a job did, as a paragraph for a manuscript."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from jointpls.notices import counted
from jointpls.report.finished import Finished
from jointpls.report.lists import noun
from jointpls.report.methods import blocks
from jointpls.report.methods import references as cite
from jointpls.report.wording import decimal, listed
from jointpls.request.places import BLOCKS
from jointpls.request.spec import MAX_BLOCKS, O2PLS_FAMILY, outer_folds
from jointpls.summary import p_in_words

METHODS = {
    "pls": "partial least squares (PLS)",
    "spls": f"sparse partial least squares (sPLS; {cite.LE_CAO})",
    "gpls": f"group partial least squares (gPLS; {cite.LIQUET})",
    "sgpls": f"sparse group partial least squares (sgPLS; {cite.LIQUET})",
    "joint_sgpls": f"joint sparse group partial least squares (joint-sgPLS; {cite.BROC})",
    "o2pls": f"two-way orthogonal partial least squares (O2PLS; {cite.TRYGG})",
    "so2pls": f"sparse two-way orthogonal partial least squares (SO2PLS; {cite.TRYGG}; {cite.GU})",
    "go2pls": "group sparse two-way orthogonal partial least squares "
    f"(GO2PLS; {cite.TRYGG}; {cite.GU})",
    # Of two sides, the block methods are those above.
    "block_spls": f"sparse partial least squares (sPLS; {cite.LE_CAO})",
    "block_o2pls": "sparse two-way orthogonal partial least squares "
    f"(SO2PLS; {cite.TRYGG}; {cite.GU})",
}
MULTIBLOCK_METHODS = {
    "block_spls": f"multi-block sparse partial least squares, after DIABLO ({cite.SINGH}) and "
    f"sparse generalised canonical correlation analysis ({cite.TENENHAUS})",
    "block_o2pls": "multi-block O2PLS, which is jointpls's own extension of two-way orthogonal "
    f"partial least squares (O2PLS; {cite.TRYGG}; {cite.GU})",
}
CRITERIA = {
    "score_r2": "the held-out R² between the two blocks' scores",
    "covariance": "the held-out covariance of the scores",
    "relative_error": "the held-out prediction error",
    "brier_score": "the held-out Brier score with classes weighted equally",
    "error_rate": "the held-out misclassification rate",
    "stability": "the agreement of the selection between folds",
}
REPAIRS = {
    "wild_cells": "Values far outside the range of their variable were treated as missing.",
    "failed_specimens": "Samples that were outlying in nearly all features were excluded.",
    "numbered_classes": "Covariates that number groups were treated as categorical.",
}
FILLS = {"mean": "the feature's mean", "low_rank": "a low-rank model of their block"}


def paragraph(job: Finished) -> str:
    version = job.summary["provenance"]["version"]
    if job.kind == "predict":
        samples = counted(job.summary["samples"]["used"], "sample")
        return (
            f"A model fitted earlier was applied to {samples} with jointpls {version}. The new "
            "data were prepared, centred and scaled with the values learnt in that fit."
        ) + " Each sample was scored from the blocks that it had." * job.is_multiblock
    sentences = list(_data(job))
    if job.kind == "fit":
        sentences += [
            *_repairs(job),
            *_standardising(job),
            *_model(job),
            *_tuning(job),
            *_evidence(job),
            *_tests(job),
        ]
    elif job.kind == "association":
        sentences += _association(job)
    sentences += _enrichment(job)
    seed = f" (random seed {job.settings['seed']})" if job.kind == "fit" else ""
    return " ".join([*sentences, f"All computations used jointpls {version}{seed}."])


def _data(job: Finished) -> Iterator[str]:
    parts = []
    for block in job.measured:
        usage = job.summary["features"][block]
        # A fit uses only features in its groups; single tests need no group.
        link = "and" if job.kind == "association" else "in"
        groups = f" {link} {counted(usage['groups'], 'group')}" if usage["groups"] else ""
        filename = job.filename(block)
        source = f"{job.block_label(block)}, {filename}" if filename else job.block_label(block)
        parts.append(f"{counted(usage['used'], 'feature')}{groups} ({source})")
    if job.outcomes:
        label = " (Y)" * (not job.has_named_blocks and len(job.measured) == 1)
        parts.append(f"the outcome{'s' * (len(job.outcomes) > 1)} {listed(job.outcomes)}{label}")
    samples = counted(job.summary["samples"]["used"], "sample")
    yield f"The analysis covered {samples}, with {listed(parts, len(parts))}."
    yield from blocks.coverage(job)
    for block in job.measured:
        if steps := [_step(each) for each in job.option(block, "prepare")]:
            yield f"{job.block_label(block)} was {', then '.join(steps)}."
        if window := job.option(block, "window"):
            around = "a gene" if window["around"] == "gene" else "a gene's transcription start site"
            reach = f"within {window['bases']:,} bases of" if window["bases"] else "that overlap"
            label = job.block_label(block)
            yield f"Features of {label} {reach} {around} were assigned to that gene."
    by_position = any(each["code"] == "mapped_by_position" for each in job.warnings)
    if by_position and not any(job.option(block, "window") for block in job.measured):
        yield "Features that overlap a gene were assigned to that gene."


def _step(step: Mapping[str, Any]) -> str:
    offset = f" after adding {step['offset']:g}" if step.get("offset") else ""
    match step["step"]:
        case "counts":
            tmm = " with TMM-normalised library sizes" if step["tmm"] else ""
            unit = step["unit"].upper()
            return f"converted to {f'log2 {unit} (prior count 2)' if step['log'] else unit}{tmm}"
        case "median_quotient":
            return "normalised by the median quotient"
        case "log":
            return f"log2-transformed{offset}"
        case "logit":
            return "logit-transformed (base 2)"
        case "clr":
            return f"transformed to centred log-ratios{offset}"
        case "prune":
            return (
                f"pruned of features correlated with an earlier one (r² threshold {step['r2']:g})"
            )
    limits: dict[str, Callable[[float], str]] = {
        "max_missing": lambda share: f"at most {100 * share:g}% missing values",
        "min_mean": lambda mean: f"a mean of at least {mean:g}",
        "min_maf": lambda share: f"a minor allele frequency of at least {share:g}",
        "top_variance": lambda top: (
            "a variance in the top " + (f"{top:,.0f}" if top > 1 else f"{100 * top:g}%")
        ),
    }
    met = (say(step[name]) for name, say in limits.items() if step[name] is not None)
    return f"filtered to features with {listed(met)}"


def _repairs(job: Finished) -> Iterator[str]:
    codes, repair = {each["code"] for each in job.warnings}, job.settings["repair"]
    yield from (text for code, text in REPAIRS.items() if repair == "all" and code in codes)
    if "duplicate_samples" in codes and repair != "none":
        yield "Samples that were near copies of one another were treated as one subject."


def _standardising(job: Finished) -> Iterator[str]:
    settings = job.settings
    if any(job.summary["features"][block]["missing_cells"] for block in job.sides):
        yield f"Missing values were imputed from {FILLS[settings['missing']]}."
    done = ["centred"]
    if settings["covariates"]:
        done.append(f"adjusted for {listed(settings['covariates'], 30)} by linear regression")
    if settings["scale"]:
        done.append("scaled to unit variance")
    within = f" within each study (given by {settings['study']})" if settings["study"] else ""
    yield f"{'All' if job.is_multiblock else 'Both'} blocks were {listed(done)}{within}."


def _model(job: Finished) -> Iterator[str]:
    settings, count = job.settings, len(job.components)
    if settings["method"] in O2PLS_FAMILY:
        shape = f"with {counted(count, 'joint component')}, and {_orthogonal(job)}"
    elif job.is_multiblock:
        shape = f"with {counted(count, 'component')}"
    else:
        mode = settings["mode"] or ("regression" if job.outcomes else "canonical")
        shape = f"in {mode} mode, with {counted(count, 'component')}"
    method = (MULTIBLOCK_METHODS if job.is_multiblock else METHODS)[settings["method"]]
    yield f"They were related by {method}, {shape}."
    if job.is_multiblock:
        yield from blocks.model(job)
    kept = []
    for block in job.measured:
        unit = "group" if job.has(f"{block}_groups.csv") else "feature"
        outer = job.option(block, "keep_outer") or []
        for level, keep in enumerate([job.option(block, "keep"), *outer], start=1):
            if keep != "all":
                counts = [f"{each:,}" for each in _retained(job, block, level)]
                what = unit + "s" * (counts != ["1"]) + f" of level {level}" * bool(outer)
                kept.append(f"{listed(counts, 50)} {what} of {job.block_label(block)}")
    if kept:
        inside = f", with sparsity inside groups (alpha = {settings['alpha']:g})"
        who = "The component" if count == 1 else "In turn, the components"
        between = "; " if job.is_multiblock else ", and "
        yield f"{who} retained {between.join(kept)}{inside if settings['alpha'] else ''}."


def _orthogonal(job: Finished) -> str:
    names = job.measured if job.has_named_blocks else BLOCKS
    counts = listed((str(job.option(name, "orthogonal")) for name in names), MAX_BLOCKS)
    labels = listed(map(job.block_label, names), MAX_BLOCKS)
    noun = "orthogonal component" + "s" * (counts != "1")
    return f"{counts} {noun} for {labels}" + " respectively" * (len(names) > 1)


def _retained(job: Finished, block: str, level: int) -> list[int]:
    """Ties at the cut, or a short list of outer groups, leave other counts than were asked for."""
    if level > 1:
        path = f"{block}_outer_groups.csv"
        return [
            len(job.table(path, component=each, level=level, selected=True))
            for each in job.components
        ]
    key = f"{block}_groups_selected" if job.has(f"{block}_groups.csv") else f"{block}_selected"
    return [each[key] for each in job.summary["components"]]


def _tuning(job: Finished) -> Iterator[str]:
    cv = job.settings["cv"]
    chosen: dict[str, list[str]] = {}
    counts = ["the number of components"]
    if job.is_multiblock:
        yield from blocks.starts(job)
    elif job.settings["start"] == "sparse":
        yield (
            "A sequential test found the dimensions that the two sides share, and a component was "
            "started from each."
        )
        if job.settings["method"] in O2PLS_FAMILY:
            counts = ["the numbers of orthogonal components"]
    if job.is_multiblock and job.has("cv_components.csv"):
        counts = blocks.tuned(job)
    for path, what in (
        ("cv_components.csv", counts),
        ("cv_sparsity.csv", ["the sparsity"]),
    ):
        if job.has(path):
            chosen.setdefault(CRITERIA[job.table(path)["criterion"][0].as_py()], []).extend(what)
    if chosen:
        repeats = f", repeated {cv['repeats']} times," if cv["repeats"] > 1 else ""
        folds = f"Cross-validation with {cv['folds']} folds{repeats}"
        if cv["folds"] == job.summary["samples"]["used"]:
            folds = "Leave-one-out cross-validation"
        rule = job.has("cv_sparsity.csv") and cv["rule"] == "one_se"
        sparsest = ", taking the sparsest model within one standard error of the best" * rule
        choices = (f"{listed(what)} by {criterion}" for criterion, what in chosen.items())
        yield f"{folds} chose {', and '.join(choices)}{sparsest}."
    if job.is_multiblock:
        yield from blocks.sparsity(job)
    if held := job.summary["performance"]:
        figures = [
            f"Q² = {decimal(held['q2'])}",
            f"r = {decimal(held['correlation'])} between the first scores",
        ]
        if held["error_rate"] is not None:
            figures.append(
                f"an error rate of {held['error_rate']:.1%} "
                f"(against {held['baseline_error']:.1%} for the commonest class)"
            )
        if held["auc"] is not None:
            figures.append(f"AUC = {decimal(held['auc'])}")
        how = "Cross-validation"
        if chosen:
            folds = f"{outer_folds(cv['folds'])} folds"
            how = f"Nested cross-validation, which repeated the tuning in each of {folds},"
        yield f"{how} gave {listed(figures)}."
        if job.is_multiblock:
            yield from blocks.performance(job)


def _evidence(job: Finished) -> Iterator[str]:
    settings = job.settings
    if settings["bootstraps"]:
        resamples = counted(settings["bootstraps"], "bootstrap resample")
        yield f"Stability was assessed from {resamples} ({cite.BROC})."
    if settings["permutations"]:
        p = p_in_words(job.summary["p_value"], settings["permutations"])
        yield (
            f"The association between {_related(job)} was tested with "
            f"{counted(settings['permutations'], 'permutation')}, using a statistic that does not "
            f"depend on the tuned settings ({p})."
        )
    if settings["subject"] and (
        settings["cv"] or settings["bootstraps"] or settings["permutations"]
    ):
        yield f"Samples with the same {settings['subject']} were kept together in resampling."


def _related(job: Finished) -> str:
    if job.is_multiblock:
        return "the blocks" + " and the outcome" * bool(job.outcomes)
    labelled = job.measured if job.has_named_blocks else BLOCKS
    return listed(
        job.block_label(each) if each in labelled else "the outcome" for each in job.sides
    )


def _tests(job: Finished) -> Iterator[str]:
    if not job.blocks_with("genes.csv"):
        return
    settings, what = job.settings, "gene" if _has_genes(job) else "feature"
    score = "the other block's cross-validated score"
    if job.is_multiblock:
        mean = "the mean cross-validated score of the other blocks that take part"
        score = "the outcomes' cross-validated score" if job.outcomes else mean
    if len(job.outcomes) == 1:
        score = (
            "the outcome"
            if len(job.table(f"{job.sides[-1]}_vip.csv")) <= 2
            else "the component's contrast of the classes"
        )
    joined = ", combining its features' sum of squares with its best feature" * (what == "gene")
    subjects = ", between and within subjects" * bool(settings["subject"])
    yield (
        f"Each {what} was tested for correlation with {score}{subjects}{joined}, and p-values were "
        f"adjusted within each component ({cite.BENJAMINI})."
    )
    passing = (
        f"{sum(map(job.passes, job.components))} of {counted(len(job.components), 'component')}"
    )
    rate = f"a false discovery rate of {100 * settings['fdr']:g}%"
    given = ", each given the earlier ones" * (len(job.components) > 1)
    yield f"In a test at the 5% level, {passing} passed{given}."
    if job.is_multiblock:
        yield from blocks.parts(job)
    if job.lists_are_tested:
        which = "a block that took part" if job.is_multiblock else "a component that passed"
        yield (
            f"For {which}, the {what}s at {rate} were listed; those also selected form the "
            "signature."
        )
    else:
        yield f"The selected {what}s were listed; those confirmed at {rate} form the signature."


def _enrichment(job: Finished) -> Iterator[str]:
    sizes = "gene sets"
    if "set_sizes" in job.settings:
        sizes = "gene sets of {:,} to {:,} measured genes".format(*job.settings["set_sizes"])
    if job.has("enrichment.csv") and len(job.table("enrichment.csv")):
        strata = " stratified by the number of features per gene" * _has_genes(job)
        yield (
            f"Gene lists were tested for over-representation in {sizes} by a hypergeometric "
            f"test{strata}, against the measured genes and with Benjamini-Hochberg adjustment."
        )
    if job.has("set_ranks.csv") and len(job.table("set_ranks.csv")):
        yield (
            f"All genes' statistics were compared between each of the {sizes} and the other genes "
            f"by a rank-sum test that allows for correlation within the set (after {cite.WU})."
        )


def _has_genes(job: Finished) -> bool:
    return any(noun(job, block) == "gene" for block in job.measured)


def _association(job: Finished) -> Iterator[str]:
    settings = job.settings
    within = f" within each study (given by {settings['study']})" if settings["study"] else ""
    adjusted = (
        f", adjusting for {listed(settings['covariates'], 30)}" if settings["covariates"] else ""
    )
    trait = job.summary["trait"]
    contrast = f" ({trait['case']} against {trait['control']})" if trait["case"] else ""
    yield f"Each feature was tested by {trait['model']} regression{contrast}{within}{adjusted}."
    if job.summary["separated"]:
        yield "Fits with separation were penalised and tested by their likelihood ratio."
    yield (
        "The estimates were combined by fixed-effect meta-analysis and by the one-sided and "
        f"two-sided subset searches of ASSET ({cite.BHATTACHARJEE})."
    )
    if job.has("metaskat.csv"):
        yield (
            f"Groups were tested by the burden, SKAT and SKAT-O tests of MetaSKAT ({cite.LEE}), "
            "under homogeneous and heterogeneous effects, with Beta({:g}, {:g}) weights on the "
            "minor allele frequency."
        ).format(*settings["weights"])
    yield "P-values were adjusted by the Benjamini-Hochberg procedure."
    if (inflation := job.summary["inflation"]) is not None:
        yield f"The genomic inflation factor of the fixed-effect test was {decimal(inflation)}."
