"""Genotypes from two studies, with genes inside pathways, against planted truth."""

import numpy as np
import pytest

from tests.library.analyses.lab import FIT_ONLY, Matrix, columns_csv, run
from tests.plink_files import bed_bytes
from tests.service_harness import jointpls

SAMPLES, GENES, PER_GENE = 600, 40, 4
RNG = np.random.default_rng(5)
CALLS = RNG.binomial(2, 0.3, (SAMPLES, GENES * PER_GENE)).astype(float)
IN_NORTH = np.arange(SAMPLES) % 2 == 0
BURDEN = CALLS.reshape(SAMPLES, GENES, PER_GENE).sum(axis=2)
# G00 acts alike in both studies, G01 in opposite ways, and G02 in the north alone.
TRAIT = BURDEN[:, 0] + np.where(IN_NORTH, 1, -1) * BURDEN[:, 1] + 1.5 * IN_NORTH * BURDEN[:, 2]
TRAIT += 2 * RNG.standard_normal(SAMPLES)
IDS, SNPS = [f"S{n}" for n in range(SAMPLES)], [f"rs{n}" for n in range(CALLS.shape[1])]
NAMES = [f"G{gene:02d}" for gene in range(GENES)]
SHEET = columns_csv(sample=IDS, site=np.where(IN_NORTH, "north", "south"), trait=TRAIT.tolist())
GENE_MAP = columns_csv(snp=SNPS, gene=np.repeat(NAMES, PER_GENE))
# P0 holds the three active genes. Neighbours overlap by one, and G37 to G39 are in none.
PATHWAYS = "".join(f"P{n}\tna\t" + "\t".join(NAMES[3 * n :][:4]) + "\n" for n in range(12)).encode()
REQUEST = {"x": Matrix(IDS, SNPS, CALLS), "samples": SHEET, "outcome": "trait", "study": "site"}


@pytest.fixture(scope="module")
def levels(service):
    return [service.upload(GENE_MAP, "groups"), service.upload(PATHWAYS, "gene_sets")]


def selected(result, path):
    rows = result.rows(path)
    return {
        row["group"] for row in rows if (row["component"], row["selected"]) == ("comp1", "true")
    }


def test_the_table_tells_same_from_opposite_from_one_study(service):
    result = run(service, **REQUEST, x_groups=GENE_MAP, components=1, keep_x=3, alpha=0.1)
    rows = {(row["id"], row["study"]): row for row in result.rows("pleiotropy.csv")}
    patterns = {gene: rows[gene, "north"]["directions"] for gene in NAMES[:3]}
    assert patterns == {"G00": "same", "G01": "opposite", "G02": "one_study"}
    assert float(rows["G01", "north"]["effect"]) > 0 > float(rows["G01", "south"]["effect"])
    assert {(row["towards"], float(row["rate"]) > 0.9) for row in rows.values()} == {
        ("trait", True)
    }
    snps = {row["feature"] for row in result.rows("x_selected.csv")}
    assert {name for name, _ in rows} == snps | set(NAMES[:3])
    assert rows["rs5", "south"]["group"] == "G01"
    expected = np.corrcoef(CALLS[~IN_NORTH, 5], TRAIT[~IN_NORTH])[0, 1]
    assert float(rows["rs5", "south"]["effect"]) == pytest.approx(expected)
    upper = np.tanh(np.arctanh(expected) + 1.959964 / np.sqrt(SAMPLES / 2 - 3))
    assert float(rows["rs5", "south"]["high"]) == pytest.approx(upper)


@pytest.mark.parametrize(
    ("case", "control"), [("1", "0"), ("2", "1"), ("yes", "no"), ("case", "x")]
)
def test_a_risk_allele_is_positive_however_cases_are_coded(service, case, control):
    status = np.where(np.median(TRAIT) < TRAIT, case, control)
    sheet = columns_csv(sample=IDS, site=IN_NORTH, trait=status)
    fixed = {"samples": sheet, "components": 1, "keep_x": 3, "alpha": 0.1} | FIT_ONLY
    rows = run(service, **REQUEST | fixed, x_groups=GENE_MAP).rows("pleiotropy.csv")
    signs = {(row["towards"], float(row["effect"]) > 0) for row in rows if row["group"] == "G00"}
    assert signs == {(case, True)}


@pytest.mark.parametrize("studies", [2, 5])
def test_a_large_gene_that_acts_in_one_study_is_not_called_shared(service, studies):
    rng, sites = np.random.default_rng(studies), np.arange(300 * studies) % studies
    calls = rng.binomial(2, 0.3, (sites.size, 10, 20))
    acts = sites[:, None] == np.arange(10) % studies
    trait = (calls.sum(axis=2) * acts).sum(axis=1) + rng.normal(size=sites.size)
    ids, snps = [f"S{n}" for n in range(sites.size)], [f"rs{n}" for n in range(200)]
    result = run(
        service,
        x=Matrix(ids, snps, calls.reshape(sites.size, -1)),
        x_groups=columns_csv(snp=snps, gene=np.repeat(NAMES[:10], 20)),
        samples=columns_csv(sample=ids, site=sites, trait=trait.tolist()),
        **{"outcome": "trait", "study": "site", "components": 1, "keep_x": 10, "alpha": 0.1},
        **FIT_ONLY,
    )
    found = {row["id"]: row["directions"] for row in result.rows("pleiotropy.csv")}
    assert [found[gene] for gene in NAMES[:10]].count("one_study") >= 9


def test_a_study_that_did_not_type_a_snp_rules_out_no_effect(service):
    x = REQUEST["x"].with_cells((~IN_NORTH, 8), np.nan)
    result = run(service, **REQUEST | {"x": x}, components=1, keep_x="all", **FIT_ONLY)
    rows = {(row["id"], row["study"]): row for row in result.rows("pleiotropy.csv")}
    assert [rows["rs8", "south"][name] for name in ("low", "high")] == ["-1", "1"]


def test_without_a_map_or_a_bootstrap_the_table_lists_features(service):
    rows = run(service, **REQUEST, components=1, keep_x=5, **FIT_ONLY).rows("pleiotropy.csv")
    assert [(row["kind"], row["group"], row["rate"]) for row in rows] == [("feature", "", "")] * 10


def test_tuning_finds_the_planted_pathway_and_its_genes(service, levels):
    result = run(service, **REQUEST, x_groups=levels)
    pathways = {row["group"]: row for row in result.rows("x_outer_groups.csv")[:12]}
    assert (pathways["P0"]["level"], pathways["P0"]["size"]) == ("2", "4")
    assert (pathways["P0"]["rate"], pathways["P0"]["stable"]) == ("1", "true")
    assert set(NAMES[:3]) <= selected(result, "x_groups.csv") == set(result.genes("x_comp1"))
    assert len(selected(result, "x_groups.csv")) <= 6
    assert len({row["keep_x_outer"] for row in result.rows("cv_sparsity.csv")}) > 2
    assert result.summary["features"]["x"]["used"] == 37 * PER_GENE
    assert result.genes("x_background") == NAMES[:37]

    again = run(service, **result.summary["settings"] | FIT_ONLY)
    assert again.text("x_loadings.csv") == result.text("x_loadings.csv")


def test_genes_outside_the_kept_pathways_are_dropped(service, levels):
    fixed = {"components": 1, "keep_x": 30, "keep_x_outer": [1], "alpha": 0.1} | FIT_ONLY
    result = run(service, **REQUEST, x_groups=levels, ungrouped="keep", **fixed)
    assert selected(result, "x_outer_groups.csv") == {"P0"}
    assert set(NAMES[:3]) <= selected(result, "x_groups.csv") <= set(NAMES[:4])
    assert [row["group"] for row in result.rows("x_outer_groups.csv")].count("G39") == 1
    assert "tied_at_cut" not in result.warnings


def test_levels_on_both_blocks_are_tuned(service, levels):
    noisy = Matrix(IDS, SNPS, CALLS + np.random.default_rng(0).normal(size=CALLS.shape))
    counts = {"components": 2, "x_orthogonal": 0, "y_orthogonal": 0, "bootstraps": 5}
    cv = {"keep_x": [2, 8], "keep_y": [2, 8], "keep_y_outer": [1, 3], "performance": False}
    result = run(
        service, x=REQUEST["x"], y=noisy, x_groups=levels, y_groups=levels, cv=cv, **counts
    )
    assert {row["keep_y_outer"] for row in result.rows("cv_sparsity.csv")} == {"1", "3"}
    asked = result.summary["settings"]["keep_y_outer"][0][0]
    # Two pathways that owe their place to the gene that they share are tied, and stay together.
    rows = [row for row in result.rows("y_outer_groups.csv") if row["component"] == "comp1"]
    assert 1 <= len({row["importance"] for row in rows if row["selected"] == "true"}) <= asked


def test_levels_in_the_wrong_order_are_explained(service, levels):
    message = run(service, **REQUEST, x_groups=[levels[0]] * 2).error("no_mapped_features")
    assert "innermost first" in message


def test_counts_for_levels_that_are_not_there_are_refused(service, levels):
    request = {"x": "a", "y": "b", "x_groups": levels, "keep_x_outer": [2, 1]}
    response = service.client.post("/jobs", json=request)
    assert response.status_code == 422
    assert "keep_x_outer" in response.json()["detail"]


def test_the_command_line_goes_from_plink_files_to_the_pathway(service, tmp_path):
    calls = np.where(np.random.default_rng(1).random(CALLS.shape) < 0.02, np.nan, CALLS)
    places = [10_000 * (n // PER_GENE + 1) + n % PER_GENE for n in range(len(SNPS))]
    files = {
        "cohort.bed": bed_bytes(calls),
        "cohort.bim": "".join(
            f"1\t{s}\t0\t{at}\tA\tC\n" for s, at in zip(SNPS, places, strict=True)
        ),
        "cohort.fam": "".join(f"{name} {name} 0 0 1 -9\n" for name in IDS),
        "genes.bed": "".join(
            f"chr1\t{10_000 * n - 5}\t{10_000 * n + 50}\t{name}\n"
            for n, name in enumerate(NAMES, 1)
        ),
        "pathways.gmt": PATHWAYS,
        "sheet.csv": SHEET,
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    command = (
        "run --x cohort.bed --samples sheet.csv --outcome trait --study site --x-groups genes.bed "
        "--x-groups pathways.gmt --keep-x-outer 1 --x-prepare filter:min_maf=0.05 "
        "--x-prepare prune:r2=0.9 --out out"
    )
    words = command.split()
    done = jointpls(*words, cwd=tmp_path, url=service.url, token=service.token)
    assert done.returncode == 0, done.stderr
    genes = (tmp_path / "out/gene_lists/x_comp1.txt").read_text().split()
    assert set(NAMES[:3]) <= set(genes) <= set(NAMES[:4])

    (tmp_path / "cohort.fam").unlink()
    assert "needs cohort.fam beside it" in jointpls(*words, cwd=tmp_path).stderr
