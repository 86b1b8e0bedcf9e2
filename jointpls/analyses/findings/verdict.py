"""What was found and how far it can be trusted, in a few sentences."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from jointpls.analyses.findings.annotations import Followed
from jointpls.analyses.findings.directions import Ends
from jointpls.analyses.findings.genes import BlockGenes
from jointpls.analyses.fit.evidence import Evidence
from jointpls.analyses.fit.search import FEWEST_SUBJECTS
from jointpls.assemble.experiment import Experiment, NamedBlock
from jointpls.assemble.ledger import Ledger
from jointpls.notices import counted, quoted
from jointpls.request.analyses import FitRequest
from jointpls.summary import FEWEST_BOOTSTRAPS, MOSTLY, Trust, p_in_words
from jointpls.tables.blocks import FittedBlock
from jointpls_engine.constants import SIGNIFICANCE
from jointpls_engine.linalg.algebra import Array, Mask
from jointpls_engine.quality.accidents import FEWEST_FEATURES
from jointpls_engine.selection.bootstrap import final_selection

ONE_SIDED_Z = 1.645
# The share of a selection that the test must confirm, for the selection to stand as a list.
WELL_CONFIRMED = 0.8
NEARLY_ALL = 0.9
# From the weakest claim up. A verdict claims no more than the weakest of its sentences allows.
CLAIMS: Sequence[Trust] = ("untested", "unsupported", "partly_supported", "supported")
UNPREPARED = {
    "raw_counts": "The data look like raw counts, so sequencing depth may pass for a finding.",
    "repeated_block": "One block repeats another, so their agreement is no finding.",
}
UNMENDED = {
    "failed_specimens": "A few outlying samples were left in, and may pass for a finding.",
    "numbered_classes": "Numbered groups were adjusted for as a slope, which leaves their effects.",
}
UNMERGED = {"duplicate_samples": "Copies of a sample were counted as independent."}

Sentence = tuple[Trust, str]


@dataclass(frozen=True)
class FitFindings:
    p_values: Array | None  # of the components; None if nothing was tested
    genes: Sequence[BlockGenes]
    ends: Sequence[Ends]
    followed: Sequence[Followed]
    shifted_sets: int  # that the rank test finds
    takes_part: Mapping[str, Mask]  # (K,) by measured block: as tested, or else as fitted


def give_verdict(
    request: FitRequest,
    experiment: Experiment,
    blocks: Sequence[FittedBlock],
    evidence: Evidence,
    findings: FitFindings,
    ledger: Ledger,
) -> tuple[Trust, str]:
    if experiment.is_multiblock and request.spec.blocks:
        # Called by their names throughout, since their files may all be called alike.
        findings = replace(
            findings, genes=[replace(own, block=_by_name(own.block)) for own in findings.genes]
        )
        blocks = [own._replace(block=_by_name(own.block)) for own in blocks]
    sentences = [_relation(request, experiment, evidence, findings)]
    if findings.p_values is not None and (passes := findings.p_values <= SIGNIFICANCE).any():
        if experiment.is_multiblock:
            sentences.append(("supported", _sharing(experiment, findings, passes)))
        if request.lists == "tested":
            sentences += _tested_lists(request, findings, passes)
            sentences += _overall_levels(findings)
        else:
            sentences += _selections(request, findings)
            sentences += _stability(request, experiment, blocks)
        sentences += _failures(experiment, findings.p_values, request)
        sentences += _columns(findings.followed, passes)
        sentences += _prediction(experiment, evidence)
        sentences += _accidents(request, ledger)
    elif findings.shifted_sets:
        sets = counted(findings.shifted_sets, "gene set")
        sentences.append(("supported", f"As a lead, the rank test finds a shift in {sets}."))
    claims, texts = zip(*sentences, strict=True)
    return min(claims, key=CLAIMS.index), " ".join(texts)


def _by_name(block: NamedBlock) -> NamedBlock:
    return replace(block, title=block.name)


def _relation(
    request: FitRequest, experiment: Experiment, evidence: Evidence, findings: FitFindings
) -> Sentence:
    sides = "the blocks" if experiment.is_multiblock else "the two blocks"
    sides = "the data and the outcome" if experiment.predicted.is_outcome else sides
    sampling, response = experiment.design.sampling, experiment.design.response
    if (
        least := sampling.smallest_p(of_classes=bool(response and response.class_names))
    ) > SIGNIFICANCE:
        size = counted(sampling.subject_count, "subject" if request.subject else "sample")
        return "untested", (
            f"This study is too small to tell whether {sides} are related: with {size} in this "
            f"design, no shuffling can give a p below {least:.2g}, let alone {SIGNIFICANCE}. "
            "Treat any gene as a lead, and add samples."
        )
    best = 1.0 if findings.p_values is None else float(findings.p_values.min())
    distrust = "the selection and its gene lists should not be trusted"
    if request.lists == "tested":
        distrust = "no gene is listed, and the model's selection should not be trusted"
    if evidence.test is None or 1 / (request.permutations + 1) > SIGNIFICANCE:
        untested = (
            f"Whether {sides} are related was not tested by shuffling, which takes at least 19 "
            "permutations"
        )
        if findings.p_values is None:
            return "untested", f"{untested}, so the gene lists may be noise."
        failure = f" No component passes its test, so {distrust}." if best > SIGNIFICANCE else ""
        return "untested", f"{untested}.{failure}"
    p = p_in_words(evidence.test.p_value, request.permutations)
    related = f"{sides.capitalize()} are related ({p})"
    match evidence.test.p_value <= SIGNIFICANCE, best <= SIGNIFICANCE:
        case True, True:
            return "supported", f"{related}."
        case True, False:
            return "unsupported", f"{related}, but no component passes its test, so {distrust}."
        case False, True:
            return "partly_supported", (
                f"A component passes its test ({p_in_words(best)}), but shuffling does not show "
                f"that {sides} are related as a whole ({p}), so treat its genes as leads."
            )
    return "unsupported", f"There is no evidence that {sides} are related ({p}), so {distrust}."


def _sharing(experiment: Experiment, findings: FitFindings, passes: Mask) -> str:
    by_blocks: dict[str, list[int]] = {}
    for index in np.flatnonzero(passes).tolist():
        names = [name for name, own in findings.takes_part.items() if own[index]]
        is_all = len(names) == len(findings.takes_part)
        blocks = "every block" if is_all else _and(names or ["no single block"])
        by_blocks.setdefault(blocks, []).append(index)
    verb = "seen in" if experiment.predicted.is_outcome else "shared by"
    clauses = (
        f"{_named(indices)} {'are' if indices[1:] else 'is'} {verb} {blocks}"
        for blocks, indices in by_blocks.items()
    )
    return f"C{'; '.join(clauses)[1:]}."


def _tested_lists(request: FitRequest, findings: FitFindings, passes: Mask) -> Iterator[Sentence]:
    rate = f"a false discovery rate of {100 * request.fdr:g}%"
    if not any(genes.listed.any() for genes in findings.genes):
        nothing = f"No single {findings.genes[0].noun} stands out at {rate}"
        yield "partly_supported", f"{nothing}, so the lists are empty; use the ranked ones."
        return
    clauses: list[str] = []
    for index in np.flatnonzero(passes):
        counts = [(genes, int(genes.listed[index].sum())) for genes in findings.genes]
        lengths = [f"{count:,}" if clauses else _share_of(genes, count) for genes, count in counts]
        clauses.append(f"component {index + 1} lists {_and(lengths)}")
    yield "supported", f"At {rate}, {'; '.join(clauses)}."


def _overall_levels(findings: FitFindings) -> Iterator[Sentence]:
    for genes in findings.genes:
        one_way = np.abs(np.mean(genes.listed * genes.directions, axis=1)) >= NEARLY_ALL
        if one_way.any() and len(genes.names) >= FEWEST_FEATURES:
            yield (
                "partly_supported",
                (
                    f"Nearly every {genes.noun} of {genes.block.title} moves the same way with "
                    f"{_named(np.flatnonzero(one_way))}, as when samples differ in their overall "
                    "level. Check that the data are normalised."
                ),
            )


def _share_of(genes: BlockGenes, count: int) -> str:
    return f"{count:,} of the {counted(len(genes.names), genes.noun)} of {genes.block.title}"


def _selections(request: FitRequest, findings: FitFindings) -> Iterator[Sentence]:
    clauses, is_confirmed = [], True
    for genes in findings.genes:
        assert genes.signature is not None
        counts = zip(genes.signature.sum(axis=1), genes.selected.sum(axis=1), strict=True)
        parts = []
        for number, (confirmed, selected) in enumerate(counts, start=1):
            if selected or len(findings.genes) <= 2:  # Among more, a block may take no part.
                parts.append(f"{confirmed:,} of {selected:,} in component {number}")
            # To keep all is to select nothing.
            is_confirmed &= (
                confirmed >= WELL_CONFIRMED * selected
                or not request.blocks[genes.block.name].shrinks
            )
        if counted_parts := ", ".join(parts):
            clauses.append(f"of the {genes.noun}s selected in {genes.block.title}, {counted_parts}")
    sentence = (
        "The lists are the model's selection, which has no error rate. At a false discovery rate "
        f"of {100 * request.fdr:g}% the test confirms, {'; and '.join(clauses)}."
    )
    if is_confirmed:
        yield "supported", sentence
    else:
        yield "partly_supported", f"{sentence} The others may be false, so report the signature."


def _stability(
    request: FitRequest, experiment: Experiment, blocks: Sequence[FittedBlock]
) -> Iterator[Sentence]:
    if not any(block.shrinks for block in request.blocks.values()):
        return
    # Resamples of very few subjects repeat the data, and would pass any selection.
    subjects = experiment.design.sampling.subject_count
    if request.bootstraps < FEWEST_BOOTSTRAPS or subjects < FEWEST_SUBJECTS:
        yield (
            "partly_supported",
            (
                "It is unknown how stable the selection is, which takes at least "
                f"{FEWEST_BOOTSTRAPS} bootstraps of {FEWEST_SUBJECTS} or more samples or subjects."
            ),
        )
        return
    for block, fit, _, rates in blocks[: len(experiment.measured)]:
        assert rates is not None
        # Broc's rule only ranks the rates: of pure noise, it passes the luckiest.
        firm = final_selection(fit.kept, rates.group_rates) & (rates.group_rates >= MOSTLY)
        if (unstable := firm.sum(axis=1) < MOSTLY * fit.kept.sum(axis=1)).any():
            yield (
                "partly_supported",
                (
                    f"In {block.title}, the selection of {_named(np.flatnonzero(unstable))} "
                    "mostly changes between resamples."
                ),
            )


def _failures(experiment: Experiment, p_values: Array, request: FitRequest) -> Iterator[Sentence]:
    if not (fails := p_values > SIGNIFICANCE).any():
        return
    one = int(fails.sum()) == 1
    if experiment.predicted.is_outcome:
        why = f"find{'s' * one} nothing more in the outcome"
    else:
        why = f"do{'es' * one} not pass {'its' if one else 'their'} test"
    empty = f", so {'its' if one else 'their'} lists are empty" * (request.lists == "tested")
    yield "supported", f"{_named(np.flatnonzero(fails)).capitalize()} {why}{empty}."


def _columns(followed: Sequence[Followed], passes: Mask) -> Iterator[Sentence]:
    technical = [each for each in followed if each.is_technical]
    if others := [each for each in followed if not each.is_technical]:
        yield "supported", f"{_following(others)}."
    if not technical:
        return
    names = " and ".join(dict.fromkeys(quoted(each.column) for each in technical))
    remedy = f"Add {names} to the covariates, and run again."
    if any(each.is_the_outcome for each in technical):
        remedy = "It goes entirely with the outcome, so only new samples could tell the two apart."
    is_all = sum(each.carries_the_link for each in technical) == passes.sum()
    yield (
        "unsupported" if is_all else "partly_supported",
        (
            f"{_following(technical)}. That seems to be technical or ancestral, and is not in the "
            f"model, so those genes may only mark it. {remedy}"
        ),
    )


def _following(followed: Sequence[Followed]) -> str:
    clauses = []
    for column in dict.fromkeys(each.column for each in followed):
        own = [each for each in followed if each.column == column]
        verb, r2 = "follow" if own[1:] else "follows", _and([f"{each.r2:.2f}" for each in own])
        named = _named([each.component for each in own])
        clauses.append(f"{named} {verb} {quoted(column)} (R² = {r2})")
    return f"C{'; '.join(clauses)[1:]}"


def _prediction(experiment: Experiment, evidence: Evidence) -> Iterator[Sentence]:
    held, design = next(iter(evidence.performance), None), experiment.design
    if not (design.response and design.response.class_names):
        if held and held.correlation < ONE_SIDED_Z / math.sqrt(len(design.samples)):
            yield (
                "partly_supported",
                (
                    "The model itself predicts no better than chance on held-out samples "
                    f"(correlation {held.correlation:.2f}, where chance gives 0)."
                ),
            )
        return
    if held is None:
        yield "partly_supported", "How well the model classifies was not measured."
        return
    error, baseline, balanced = held.error_rate, held.baseline_error, held.balanced_error
    assert error is not None
    assert baseline is not None
    sizes = np.bincount(design.sampling.classes)
    guessed = 1 - 1 / sizes.size
    luck = ONE_SIDED_Z * math.sqrt(guessed * (1 - guessed) * np.sum(1 / sizes)) / sizes.size
    errs = f"misclassifies {error:.0%} of held-out samples, against {baseline:.0%} by guessing"
    if error < baseline and (balanced or 0) < guessed - luck:
        yield "supported", f"The model {errs}."
    else:
        yield "partly_supported", f"The model is not clearly better than guessing: it {errs}."


def _accidents(request: FitRequest, ledger: Ledger) -> Iterator[Sentence]:
    doubts = UNPREPARED | ({} if request.repair == "all" else UNMENDED)
    doubts |= UNMERGED if request.repair == "none" else {}
    for code in dict.fromkeys(warning.code for warning in ledger.warnings):
        if code in doubts:
            yield "partly_supported", f"{doubts[code]} See the warning."


def _named(components: Iterable[int]) -> str:
    numbers = [str(index + 1) for index in components]
    return f"component{'s' * (len(numbers) > 1)} {_and(numbers)}"


def _and(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))
