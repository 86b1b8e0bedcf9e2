"""Group maps, and the lists that go to enrichment tools."""

from dataclasses import replace

import numpy as np
import pytest

from tests.library.analyses.lab import GENE_MAP, GENES, TRUTH, X, as_csv, columns_csv

TRUE_GENES = {gene for gene, loading in zip(GENES, TRUTH.loadings[0], strict=True) if loading}


def test_the_planted_genes_are_listed_by_direction(fit):
    result = fit(x_groups=GENE_MAP, keep_x=2)
    up, down = result.genes("x_comp1_up"), result.genes("x_comp1_down")
    assert set(result.genes("x_comp1")) == TRUE_GENES
    assert sorted(up + down) == sorted(TRUE_GENES)
    assert {row["group"] for row in result.rows("x_selected.csv") if float(row["loading"]) > 0} == {
        *up
    }
    assert result.genes("x_background") == sorted(set(GENES))
    groups = result.rows("x_groups.csv")
    assert [row["selected"] for row in groups] == ["true"] * 2 + ["false"] * 10
    assert [row["group"] for row in groups[:2]] == result.genes("x_comp1")


def test_the_ranking_is_dense_sorted_and_has_every_gene_once(fit):
    result = fit(x_groups=GENE_MAP, keep_x=2)
    lines = [line.split("\t") for line in result.text("gene_lists/x_comp1.rnk").splitlines()]
    scores = {gene: float(score) for gene, score in lines}
    assert sorted(gene for gene, _ in lines) == result.genes("x_background")
    assert list(scores.values()) == sorted(scores.values(), reverse=True)
    assert all(scores.values())
    assert set(sorted(scores, key=lambda gene: -abs(scores[gene]))[:2]) == TRUE_GENES
    assert all(scores[gene] > 0 for gene in result.genes("x_comp1_up"))
    assert all(scores[gene] < 0 for gene in result.genes("x_comp1_down"))


def test_the_gmt_holds_every_list_that_has_a_gene(fit):
    result = fit(x_groups=GENE_MAP, keep_x=2, components=2)
    lines = [line.split("\t") for line in result.text("gene_lists/selected.gmt").splitlines()]
    names = [f"{b}_comp{k}{end}" for b in "xy" for k in (1, 2) for end in ("", "_up", "_down")]
    lists = {name: genes for name in names if (genes := result.genes(name))}
    assert {line[0]: line[2:] for line in lines} == lists


def test_without_a_map_the_features_are_the_genes(fit):
    result = fit()
    assert set(result.genes("x_comp1")) == {
        k for k, v in result.column("x_loadings.csv").items() if v
    }
    assert len(result.genes("x_comp1")) == 10


def test_a_gene_map_names_the_selected_features_without_changing_the_fit(fit):
    result, plain = fit(x_genes=GENE_MAP), fit()
    assert result.text("x_loadings.csv") == plain.text("x_loadings.csv")
    gene_of = dict(zip(X.columns, GENES, strict=True))
    assert set(result.genes("x_comp1")) == {gene_of[cpg] for cpg in plain.genes("x_comp1")}


def test_a_gene_that_only_shares_a_feature_with_a_selected_one_is_not_listed(fit):
    shared = np.flatnonzero(TRUTH.loadings[0])[0]
    bystander = min(set(GENES) - TRUE_GENES)
    cells = [f"{gene};{gene}" for gene in GENES]
    cells[shared] += f";{bystander}"
    result = fit(x_groups=columns_csv(feature=X.columns, group=cells), keep_x=2)
    assert set(result.genes("x_comp1")) == TRUE_GENES
    sizes = {row["group"]: int(row["size"]) for row in result.rows("x_groups.csv")}
    assert sizes == dict.fromkeys(GENES, 5) | {bystander: 6}


def test_ungrouped_features_are_left_out_or_kept_alone(fit):
    partial = as_csv(
        [["feature", "group"], ["absent", "GHOST"], *zip(X.columns[5:], GENES[5:], strict=True)]
    )
    dropped = fit(x_groups=partial, keep_x=2)
    smaller = fit(x=X.take(columns=slice(5, None)), x_groups=partial, keep_x=2)
    assert dropped.column("x_loadings.csv") == pytest.approx(smaller.column("x_loadings.csv"))
    assert dropped.summary["features"]["x"]["left_out"][0]["ids"] == X.columns[:5]
    assert '"absent"' in dropped.warnings["map_features_unused"]
    assert "GHOST" not in dropped.genes("x_background")

    kept = fit(x_groups=partial, keep_x="all", ungrouped="keep", lists="selected")
    assert kept.summary["features"]["x"]["groups"] == 12 + 5
    assert set(kept.genes("x_comp1")) == set(GENES)
    assert '"cg00"' in kept.warnings["features_without_gene"]


def test_a_map_for_other_features_is_refused_with_ids_of_both(fit):
    message = fit(x_groups=b"probe,gene\nILMN_1,A\nILMN_2,B\n").error("no_mapped_features")
    assert all(part in message for part in ("x_groups.csv", "ILMN_1", "cg00"))


def test_a_constant_feature_has_no_loading_and_is_no_background(fit):
    result = fit(x=X.with_cells(np.s_[:, 7], 0.1), keep_x="all")
    assert result.column("x_loadings.csv")["cg07"] == 0
    assert result.genes("x_background") == [cpg for cpg in X.columns if cpg != "cg07"]
    assert '"cg07"' in result.warnings["constant_features"]


def test_ids_stay_text_in_tables_and_unchanged_in_lists(fit):
    odd = ["=1+1", 'a,"b"', "<b>β</b>", "0007"]
    result = fit(x=replace(X, columns=[*odd, *X.columns[4:]]))
    assert result.genes("x_background")[:4] == odd
    assert list(result.column("x_loadings.csv"))[:4] == ["'=1+1", *odd[1:]]
    assert "csv_text_guarded" in result.warnings
