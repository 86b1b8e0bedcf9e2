"""The summary of an association job, and what the researcher should be told about it."""

import math

import numpy as np

from jointpls.analyses.association.cohort import Cohort
from jointpls.analyses.association.tables import Findings
from jointpls.assemble.ledger import Ledger, some
from jointpls.notices import InputError, counted, quoted
from jointpls.request.spec import JobSpec
from jointpls.summary import Features, Provenance, Trust
from jointpls.summary.association import (
    AssociationSummary,
    Significant,
    SignificantFeatures,
    SignificantGroups,
    Study,
)
from jointpls_engine.association.significance import SMALLEST_P, inflation
from jointpls_engine.association.skat import MODELS
from jointpls_engine.constants import SIGNIFICANCE
from jointpls_engine.linalg.algebra import Array

HIGH_INFLATION = 1.1
# Three standard errors of lambda from m independent tests are this over the root of m.
INFLATION_NOISE = 7.0
# Below this share of cases or of controls, the scores of rare alleles are far from normal.
UNBALANCED = 0.1


def summarise(
    spec: JobSpec, cohort: Cohort, findings: Findings, ledger: Ledger, provenance: Provenance
) -> AssociationSummary:
    studies, tested = _studies(cohort, findings), ~np.isnan(findings.meta.p_fixed)
    samples = sum(study.n for study in studies)
    usage = cohort.block.usage(ledger, tested, samples * tested.size - int(findings.fits.n.sum()))
    usage.groups = len(cohort.groups.names) if cohort.groups else None
    significant, overall = _significant(findings), inflation(findings.meta.p_fixed)
    trust, verdict = _verdict(
        studies, significant, _high_inflation(studies, overall, int(tested.sum()))
    )
    return AssociationSummary(
        settings=spec,
        samples=ledger.sample_usage(samples),
        features=Features(x=usage, y=None),
        provenance=provenance,
        verdict=verdict,
        trust=trust,
        trait=cohort.trait,
        studies=studies,
        significant=significant,
        separated=sum(study.separated for study in studies),
        inflation=overall,
    )


def note_caveats(cohort: Cohort, findings: Findings, ledger: Ledger) -> None:
    ids, title, fits = cohort.block.features.ids, cohort.block.title, findings.fits
    untested = np.isnan(fits.p)
    if untested.all():
        raise InputError(
            "no_variation",
            f"Nothing varies in {title} within a study, given the covariates. Check that it holds "
            "the genotypes or measurements.",
        )
    if len(constant := ids.filter(untested.any(axis=1))):
        ledger.warn(
            "constant_features",
            f"No variation in {counted(len(constant), 'feature')} of {title} in at least one "
            f"study: {some(constant)}. Their cells for that study are empty, and the other "
            "studies are combined without it.",
        )
    if len(separated := ids.filter(fits.separated.any(axis=1))):
        ledger.warn(
            "separation",
            f"For {counted(len(separated), 'feature')}, the odds ratio in some study is infinite, "
            f"as when all carriers are cases: {some(separated)}. Those fits were penalised and "
            "tested by their likelihood ratio; per_study.csv marks them as separated.",
        )
    tests = [fits.p, *findings.feature_p.values(), *(findings.groups or ())]
    if any((p <= SMALLEST_P).any() for p in tests):
        ledger.warn(
            "p_values_at_floor",
            f"Some p-values are below {SMALLEST_P:g}, and are given as that. Rank those features "
            "by beta over se.",
        )
    if cohort.groups and cohort.trait.model == "logistic":
        share = min(min(mean := null.outcome.mean(), 1 - mean) for null in cohort.nulls)
        if share < UNBALANCED:
            ledger.warn(
                "unbalanced_outcome",
                f"In one study the rarer class is {share:.1%} of the samples. Gene tests then give "
                "too small p-values for very rare alleles. Filter with min_maf, and compare.",
            )


def _count(q: Array) -> int:
    return int(np.count_nonzero(q <= SIGNIFICANCE))


def _studies(cohort: Cohort, findings: Findings) -> list[Study]:
    fits = findings.fits
    return [
        Study(
            name=name,
            n=null.outcome.size,
            cases=int(null.outcome.sum()) if null.binary else None,
            controls=int((1 - null.outcome).sum()) if null.binary else None,
            tested=int(np.count_nonzero(~np.isnan(fits.p[:, number]))),
            significant=_count(findings.study_q[:, number]),
            separated=int(fits.separated[:, number].sum()),
            inflation=inflation(fits.p[:, number]),
        )
        for number, (name, null) in enumerate(zip(cohort.study_names, cohort.nulls, strict=True))
    ]


def _significant(findings: Findings) -> Significant:
    features = SignificantFeatures(**{test: _count(q) for test, q in findings.feature_q.items()})
    groups = None
    if q := findings.group_q:
        counts = {
            f"{test}_{model}": _count(values[:, column])
            for test, values in (("skat", q.skat), ("skato", q.skato))
            for column, model in enumerate(MODELS)
        }
        groups = SignificantGroups(burden=_count(q.burden[:, 0]), **counts)
    return Significant(level=SIGNIFICANCE, features=features, groups=groups)


def _high_inflation(studies: list[Study], overall: float | None, tested: int) -> str | None:
    """The highest lambda that is more than chance gives, in words."""
    found = [(overall, tested, "")]
    if len(studies) > 1:
        found += [(each.inflation, each.tested, f" in {quoted(each.name)}") for each in studies]
    high = [
        (value, where)
        for value, count, where in found
        if value and value > max(HIGH_INFLATION, 1 + INFLATION_NOISE / math.sqrt(count))
    ]
    return "lambda = {:.2f}{}".format(*max(high)) if high else None


def _verdict(studies: list[Study], significant: Significant, high: str | None) -> tuple[Trust, str]:
    counts = {"feature": significant.features.two_sided}
    if significant.groups:
        counts["group"] = significant.groups.skato_het
    where = " in at least one study" if len(studies) > 1 else ""
    claim = f"associated with the outcome{where} at a false discovery rate of {SIGNIFICANCE:.0%}"
    inflated = f"the tests are inflated ({high})"
    if not any(counts.values()):
        ending = f", though {inflated}" if high else ", so the top of the tables may be noise"
        return "unsupported", f"No {' or '.join(counts)} is {claim}{ending}."
    found = " and ".join(counted(count, noun) for noun, count in counts.items() if count)
    found += f" {'is' if sum(counts.values()) == 1 else 'are'} {claim}"
    if high:
        return "partly_supported", (
            f"{found}, but {inflated}, so unless true effects are that widespread, add ancestry "
            "or batch as covariates before trusting them."
        )
    return "supported", f"{found}, with no sign of inflation."
