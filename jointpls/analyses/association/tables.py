"""The association tests as the tables and gene lists that users download."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jointpls.analyses.association.cohort import Cohort
from jointpls.analyses.association.places import Places
from jointpls.assemble.ledger import Ledger
from jointpls.assemble.mapping.alleles import effect_alleles
from jointpls.assemble.mapping.features import NamedGroups
from jointpls.io.contents import Tables
from jointpls.request.analyses import BlockRequest
from jointpls.tables.blocks import each_study
from jointpls_engine.association.asset import MetaAnalysis
from jointpls_engine.association.regression import FeatureFits
from jointpls_engine.association.significance import q_values
from jointpls_engine.association.skat import MODELS, GroupTests
from jointpls_engine.constants import SIGNIFICANCE
from jointpls_engine.linalg.algebra import Array, Indices, Mask

HET = MODELS.index("het")


@dataclass(frozen=True)
class Findings:
    """Each test, in each study or under each model, is a family of its own for the q-values."""

    fits: FeatureFits
    meta: MetaAnalysis
    groups: GroupTests | None

    @cached_property
    def study_q(self) -> Array:
        return np.apply_along_axis(q_values, 0, self.fits.p)

    @cached_property
    def feature_p(self) -> dict[str, Array]:
        meta = self.meta
        return {"fixed": meta.p_fixed, "one_sided": meta.p_one_sided, "two_sided": meta.p_two_sided}

    @cached_property
    def feature_q(self) -> dict[str, Array]:
        return {test: q_values(p) for test, p in self.feature_p.items()}

    @cached_property
    def group_q(self) -> GroupTests | None:
        if self.groups is None:
            return None
        return GroupTests(*(np.apply_along_axis(q_values, 0, p) for p in self.groups))


def result_tables(
    cohort: Cohort, findings: Findings, asked: BlockRequest, ledger: Ledger
) -> Tables:
    places = Places.of_features(cohort.block.features.ids, asked, ledger)
    alleles = effect_alleles(cohort.block.features.ids, asked.data, ledger)
    tables: Tables = {
        "per_study.csv": _per_study(cohort, findings, alleles),
        "asset.csv": _asset(cohort, findings, places, alleles),
    }
    if cohort.groups and findings.groups and findings.group_q:
        tables["metaskat.csv"] = _metaskat(cohort.groups, findings.groups, findings.group_q, places)
    return tables | {
        f"gene_lists/{name}": each for name, each in _gene_lists(cohort, findings).items()
    }


def _per_study(cohort: Cohort, findings: Findings, alleles: Mapping[str, pa.Array]) -> pa.Table:
    ids, fits = cohort.block.features.ids, findings.fits
    feature, study = each_study(np.arange(len(ids)), len(cohort.study_names))
    labels = {"feature": ids.take(feature), "study": pa.array(cohort.study_names).take(study)}
    numbers = {"beta": fits.beta, "se": fits.se, "p": fits.p, "q": findings.study_q}
    counts = {"n": fits.n.ravel(), "separated": fits.separated.ravel()}
    effects = {name: each.take(feature) for name, each in alleles.items()}
    test = {"likelihood_ratio": fits.by_ratio.ravel()}
    return pa.table(labels | _numbers(numbers) | counts | effects | test)


def _asset(
    cohort: Cohort, findings: Findings, places: Places, alleles: dict[str, pa.Array]
) -> pa.Table:
    ids, meta, studies = cohort.block.features.ids, findings.meta, pa.array(cohort.study_names)

    def listed(subsets: Mask) -> pa.Array:
        return _joined(studies, *np.nonzero(subsets), count=len(ids)).fill_null("")

    groups = pa.nulls(len(ids), pa.string())
    if cohort.groups:
        members, owners = cohort.groups.pairs()
        order = np.argsort(members, kind="stable")
        groups = _joined(cohort.groups.names, members[order], owners[order], count=len(ids))
    return pa.table(
        {"feature": ids}
        | _numbers(findings.feature_p, "p_")
        | {"positive": listed(meta.positive), "negative": listed(meta.negative)}
        | _numbers({"beta_fixed": meta.beta, "se_fixed": meta.se})
        | _numbers(findings.feature_q, "q_")
        | {"group": groups}
        | places.columns(np.arange(len(ids)))
        | alleles
    )


def _metaskat(groups: NamedGroups, p: GroupTests, q: GroupTests, places: Places) -> pa.Table:
    group, model = each_study(np.arange(len(groups.names)), len(MODELS))
    return pa.table(
        {"group": groups.names.take(group), "model": pa.array(MODELS).take(model)}
        | _numbers(p._asdict(), "p_")
        | {"size": groups.groups.sizes[group]}
        | _numbers(q._asdict(), "q_")
        | places.of_groups(groups).columns(group)
    )


def _gene_lists(cohort: Cohort, findings: Findings) -> dict[str, pa.Table]:
    """By the tests that allow for opposite effects: Het SKAT-O, or two-sided ASSET."""
    meta, genes = findings.meta, cohort.block.features.genes
    tested = ~np.isnan(meta.p_fixed)
    if genes and findings.groups and findings.group_q:
        names, p, q = genes.names, findings.groups.skato[:, HET], findings.group_q.skato[:, HET]
        tested = genes.groups.sums(genes.groups.gather(1.0 * tested)) > 0
        # A gene has no direction: its SNPs' signs depend on which allele was counted.
        scores = -np.log10(p) + 0.0
    else:
        names, p, q = cohort.block.features.ids, meta.p_two_sided, findings.feature_q["two_sided"]
        scores = meta.beta / meta.se
    significant = np.flatnonzero(q <= SIGNIFICANCE)
    significant = significant[np.argsort(p[significant], kind="stable")]
    return {
        "x_significant.txt": pa.table({"gene": names.take(significant)}),
        "x_background.txt": pa.table({"gene": names.filter(tested)}),
        "x_ranked.rnk": pa.table({"gene": names.filter(tested), "score": scores[tested]}),
    }


def _numbers(columns: Mapping[str, Array], prefix: str = "") -> dict[str, pa.Array]:
    """With null for NaN."""
    return {
        prefix + name: pa.array(each.ravel(), from_pandas=True) for name, each in columns.items()
    }


def _joined(names: pa.Array, rows: Indices, chosen: Indices, *, count: int) -> pa.Array:
    """For each of `count` rows, its `chosen` names with ";" between, or null. `rows` ascend."""
    offsets = np.searchsorted(rows, np.arange(count + 1)).astype(np.int32)
    empty = pa.array(np.diff(offsets) == 0)
    return pc.binary_join(pa.ListArray.from_arrays(offsets, names.take(chosen), mask=empty), ";")
