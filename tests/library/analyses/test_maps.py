"""Regions and gene sets as maps, and enrichment, through the service."""

import numpy as np
import pytest

from tests.library.analyses.lab import FIT_ONLY, GENE_MAP, GENES, X, columns_csv, run

MEMBERS = {
    gene: [name for name, own in zip(X.columns, GENES, strict=True) if own == gene]
    for gene in sorted(set(GENES))
}


def gmt(sets):
    return "".join("\t".join([name, "na", *genes]) + "\n" for name, genes in sets.items()).encode()


@pytest.fixture(scope="module")
def by_position(service):
    """Genes, and a window in which each has the features that GENE_MAP gives it."""
    starts = {gene: 100_000 * number for number, gene in enumerate(MEMBERS, 1)}
    genes = "".join(f"chr1\t{at}\t{at + 500}\t{gene}\t0\t+\n" for gene, at in starts.items())
    places = [starts[gene] - 100 - number for number, gene in enumerate(GENES)]
    positions = columns_csv(probe=X.columns, chromosome=[1] * 60, position=places)
    window = {"bases": 200, "around": "tss", "positions": service.upload(positions, "regions")}
    return service.upload(genes.encode(), "regions", filename="genes.bed"), window


@pytest.mark.parametrize(("field", "keep"), [("x_groups", 2), ("x_genes", 10)])
def test_regions_serve_as_the_map_that_they_imply(fit, by_position, field, keep):
    genes, window = by_position
    result = fit(**{field: genes}, x_window=window, keep_x=keep)
    expected = fit(**{field: GENE_MAP}, keep_x=keep)
    assert result.column("x_loadings.csv") == pytest.approx(expected.column("x_loadings.csv"))
    assert result.genes("x_comp1") == expected.genes("x_comp1") != []
    assert "Mapped 60 of 60 features" in result.warnings["mapped_by_position"]


def test_a_window_without_regions_is_refused(fit):
    result = fit(x_groups=GENE_MAP, x_window={"bases": 5}, keep_x=2)
    assert "kind=regions" in result.error("window_without_regions")


@pytest.mark.parametrize(
    ("content", "kind", "filename"),
    [
        (gmt(MEMBERS), "gene_sets", "sets.gmt"),
        (gmt(MEMBERS), "groups", "sets.gmt"),
        (gmt(MEMBERS), "groups", "upload"),
        (columns_csv(gene=X.columns, pathway=GENES), "groups", "sets.csv"),
    ],
    ids=["gene sets", "a GMT by name", "a GMT by shape", "a table of pathways"],
)
def test_with_gene_sets_as_groups_the_lists_hold_their_members(
    service, fit, content, kind, filename
):
    result = fit(x_groups=service.upload(content, kind, filename=filename), keep_x=2)
    chosen = {row["group"] for row in result.rows("x_selected.csv")}
    assert len(chosen) == 2
    assert set(result.genes("x_comp1")) == {gene for name in chosen for gene in MEMBERS[name]}
    assert set(result.genes("x_background")) == set(X.columns)
    assert ("groups_are_sets" in result.warnings) == (kind == "groups")


def test_sets_that_are_given_as_genes_too_are_listed_with_a_warning(service, fit):
    sets = service.upload(gmt(MEMBERS), "groups", filename="genes.gmt")
    result = fit(x_groups=sets, x_genes=sets, keep_x=2)
    assert set(result.genes("x_comp1")) == {row["group"] for row in result.rows("x_selected.csv")}
    assert "sets_as_genes" in result.warnings


def test_enrichment_of_single_features_is_the_hypergeometric_test(fit):
    chosen = fit(keep_x=3).genes("x_comp1")
    others = sorted(set(X.columns) - set(chosen))
    result = fit(
        keep_x=3,
        gene_sets=gmt({"hit": [*chosen, "unmeasured"], "miss": others[:9]}),
        set_sizes=[3, 9],
    )
    hit, miss = result.rows("enrichment.csv")
    assert (hit["set"], hit["overlap"], hit["size"]) == ("hit", "3", "3")
    assert hit["genes"].split(";") == chosen
    assert float(hit["p"]) == pytest.approx(6 / (60 * 59 * 58))
    assert float(hit["q"]) == pytest.approx(2 * float(hit["p"]))
    assert (miss["overlap"], float(miss["p"])) == ("0", pytest.approx(1))


def test_gene_sets_with_other_ids_are_reported(fit):
    result = fit(gene_sets=gmt({"set": ["TP53", "EGFR"]}))
    assert all(name in result.warnings["gene_sets_unmatched"] for name in ("TP53", "cg00"))
    assert result.rows("enrichment.csv") == []


@pytest.mark.parametrize(
    ("study", "files", "keep", "covered"),
    [
        (
            "down_syndrome",
            {"x": "methylation.csv.gz", "y": "glycomics.csv", "x_groups": "cpg_to_gene.csv"},
            30,
            128,
        ),
        ("breast_tcga", {"x": "mrna.csv", "y": "protein.csv"}, 40, 119),
    ],
)
def test_real_studies_are_tested_against_reactome(service, shared, study, files, keep, covered):
    reactome = (shared / "data/gene_sets/reactome_human_symbols.gmt").read_text()
    uploads = {
        field: (shared / "data" / study / name).read_bytes() for field, name in files.items()
    }
    settings = {"components": 1, "x_orthogonal": 1, "y_orthogonal": 1, "keep_y": "all"}
    result = run(
        service, **uploads, **settings, **FIT_ONLY, keep_x=keep, gene_sets=reactome.encode()
    )
    lines = (line.split("\t") for line in reactome.splitlines())
    sets = {name: {gene.upper() for gene in genes} for name, _, *genes in lines}
    background, chosen = (
        {gene.upper() for gene in result.genes(name)} for name in ("x_background", "x_comp1")
    )
    assert len(chosen) == keep
    assert len(background & set().union(*sets.values())) == covered
    rows = result.rows("enrichment.csv")
    assert {row["set"]: (int(row["overlap"]), int(row["size"])) for row in rows} == {
        name: (len(genes & chosen), len(genes & background))
        for name, genes in sets.items()
        if 5 <= len(genes & background) <= 500
    }
    p, q = (np.array([float(row[name]) for row in rows]) for name in "pq")
    assert np.all((p > 0) & (p <= q + 1e-12) & (q <= 1))
