"""The default job on published data."""

import csv

import numpy as np
import pytest

from benchmarks.validation.jobs import analyse
from benchmarks.validation.lists import LISTS_ONLY, real_labs
from jointpls.request.places import DATASET_FIELDS
from tests.library.analyses.lab import assert_finite, columns_csv, run

STUDIES = {
    "liver_toxicity": {"x": "gene.csv.gz", "y": "clinic.csv"},
    "vac18": {
        "x": "genes.csv.gz",
        "samples": "samples.csv",
        "outcome": "stimulation",
        "subject": "subject",
    },
    "stemcells": {
        "x": "gene.csv",
        "samples": "samples.csv",
        "outcome": "celltype",
        "study": "study",
    },
    "scmt": {"x": "rna.csv.gz", "y": "methylation_promoters.csv.gz"},
}


def run_on(service, folder, **request):
    files = {
        field: (folder / request[field]).read_bytes() for field in request.keys() & DATASET_FIELDS
    }
    return run(service, **request | files)


@pytest.mark.parametrize("name", STUDIES)
def test_the_default_job_finds_the_known_relation(service, shared, name):
    result = run_on(service, shared / "data" / name, **STUDIES[name])
    assert_finite(result)
    assert result.summary["p_value"] <= 0.05
    assert result.summary["trust"] in ("supported", "partly_supported")
    assert result.genes("x_comp1")
    assert not result.warnings.keys() & {"wild_cells", "failed_specimens", "duplicate_samples"}


def test_the_genotype_of_mice_lists_the_genes_that_a_t_test_would(service, shared):
    folder = shared / "data/nutrimouse"
    result = run_on(service, folder, x="gene.csv", samples="samples.csv", outcome="genotype")
    assert (len(result.genes("x_comp1")), result.summary["trust"]) == (35, "supported")


@pytest.mark.parametrize(
    ("name", "study"),
    [
        ("breast_tcga", {"x": "mrna.csv", "samples": "samples.csv", "outcome": "subtype"}),
        ("nutrimouse", {"x": "gene.csv", "y": "lipid.csv"}),
    ],
)
def test_the_seed_does_not_decide_the_lists(service, shared, name, study):
    quick = {"cv": {"performance": False}, "bootstraps": 0, "permutations": 0}
    results = [run_on(service, shared / "data" / name, **study, **quick, seed=n) for n in range(3)]
    for stem in ("x_comp1", "x_comp2"):
        lists = [set(result.genes(stem)) for result in results]
        assert len(set.intersection(*lists)) >= 0.85 * len(set.union(*lists)) > 0


def test_up_is_true_of_the_stem_cells_and_equal_effects_have_equal_signs(service, shared):
    folder = shared / "data/stemcells"
    result = run_on(service, folder, **STUDIES["stemcells"])
    header, *rows = csv.reader((folder / "gene.csv").read_text().splitlines())
    values = dict(zip(header[1:], np.array(rows)[:, 1:].astype(float).T, strict=True))
    _, kinds, studies = np.array(
        [*csv.reader((folder / "samples.csv").read_text().splitlines())][1:]
    ).T

    def differences(gene, first, second):
        cells = [
            [values[gene][(kinds == kind) & (studies == study)] for kind in (first, second)]
            for study in "1234"
        ]
        return np.array([a.mean() - b.mean() for a, b in cells]) / [
            values[gene][studies == study].std() for study in "1234"
        ]

    for component in result.summary["components"][:2]:
        name, ends = component["component"], (*component["up"], *component["down"])
        for suffix, sign in (("up", 1), ("down", -1)):
            genes = result.genes(f"x_{name}_{suffix}")
            assert all(sign * differences(gene, *ends).mean() > 0 for gene in genes)
        loadings = {}
        for row in result.rows("x_loadings.csv"):
            loadings.setdefault(row["feature"], []).append(float(row[name]))
        clear = [
            gene
            for gene in result.genes(f"x_{name}")
            if abs(differences(gene, *ends).sum()) > 4
            and (np.ptp(np.sign(differences(gene, *ends))) == 0)
        ]
        assert clear
        assert np.mean([np.ptp(np.sign(loadings[gene])) == 0 for gene in clear]) > 0.95


def test_methylation_and_glycans_in_families_show_no_relation(service, shared):
    """Nor do they when the rows of Y are simply shuffled and the size of X'Y is compared."""
    files = {"x": "methylation.csv.gz", "y": "glycomics.csv", "x_groups": "cpg_to_gene.csv"}
    design = {"samples": "samples.csv", "subject": "family", "covariates": ["age", "sex"]}
    result = run_on(service, shared / "data/down_syndrome", **files, **design)
    assert_finite(result)
    assert (result.summary["samples"]["used"], result.summary["trust"]) == (85, "unsupported")
    assert result.genes("x_comp1") == result.genes("y_comp1") == []


def test_a_subtype_model_predicts_the_test_samples(service, shared):
    folder = shared / "data/breast_tcga"
    model = run_on(service, folder, x="mrna.csv", samples="samples.csv", outcome="subtype")
    result = run_on(service, folder, kind="predict", model=model.job["id"], x="test_mrna.csv")
    truth = dict(csv.reader((folder / "test_samples.csv").read_text().splitlines()))
    wrong = [row["subtype"] != truth[row["sample"]] for row in result.rows("predictions.csv")]
    assert len(wrong) == 70
    assert np.mean(wrong) < 0.15


@pytest.fixture(scope="module")
def mice(service, shared):
    """An albino coat, with the sexes as studies."""
    folder = shared / "data/hs_mice"
    rows = list(csv.DictReader((folder / "samples.csv").read_text().splitlines()))
    sheet = columns_csv(
        sample=[each["sample_id"] for each in rows],
        sex=[each["GENDER"] for each in rows],
        albino=["yes" if each["CoatColour"] == "albino" else "no" for each in rows],
    )
    bim, fam = (
        service.upload(folder / "mice.bim", "regions"),
        service.upload(folder / "mice.fam", "samples"),
    )
    x = service.upload(folder / "mice.bed", "matrix", bim=bim, fam=fam)
    return {
        "x": x,
        "samples": service.upload(sheet, "samples"),
        "outcome": "albino",
        "study": "sex",
    }


def test_an_albino_coat_leads_to_tyr(service, shared, mice):
    genes = service.upload(shared / "data/hs_mice/genes_grcm38.bed", "regions")
    result = run(service, **mice, x_groups=genes, x_window={"bases": 100_000})
    assert result.summary["trust"] == "supported"
    # Its two neighbours have a SNP in all but complete linkage with its own.
    assert set(result.genes("x_comp1")[:3]) == {"Tyr", "Nox4", "Grm5"}
    assert "Tyr" in result.genes("x_comp1_signature")
    first = result.rows("pleiotropy.csv")[0]
    assert (first["id"], first["directions"]) == ("Tyr", "same")


def test_an_albino_coat_leads_to_the_snps_that_flank_tyr(service, mice):
    rows = run(service, **mice, kind="association").rows("asset.csv")
    best = sorted(rows, key=lambda row: float(row["p_two_sided"] or 1))[:3]
    assert {row["chromosome"] for row in best} == {"7"}
    assert all(abs(int(row["position"]) - 87.45e6) < 2e6 for row in best)


def test_the_snps_closest_to_separation_rank_first(service, mice):
    rows = run(service, **mice | {"study": None}, kind="association").rows("per_study.csv")
    best = sorted(rows, key=lambda row: float(row["p"] or 1))[:3]
    assert {row["feature"].split("_")[0] for row in best} == {
        "rs6180537",
        "rs6181499",
        "rs13479389",
    }
    assert np.log10(float(best[0]["p"])) == pytest.approx(np.log10(7e-233), abs=0.05)
    assert best[0]["likelihood_ratio"] == "true"


def test_genes_rise_with_the_proteins_that_each_end_names(shared):
    lab = real_labs(shared / "data")["`breast_tcga`, protein"]
    answer = analyse(lab, **LISTS_ONLY)
    assert answer.summary["components"][1]["up"]
    for index, component in enumerate(answer.summary["components"]):
        for end in ("up", "down"):
            genes = sorted(answer.listed("x", f"_{end}")[index])
            for protein in component[end] if genes else ():
                correlations = np.corrcoef(lab.y[:, int(protein[1:])], lab.x[:, genes].T)[0, 1:]
                assert np.mean(correlations > 0) > 0.7
