import csv
import io
import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from jointpls.analyses.association.trait import read_trait
from jointpls.assemble.design import Response
from jointpls.assemble.ledger import Ledger
from jointpls.notices import InputError
from jointpls.summary.association import AssociationSummary
from jointpls_engine.association import associate
from jointpls_engine.constants import MAX_STUDIES
from jointpls_engine.data.groups import Groups
from tests.library.analyses.lab import Matrix, columns_csv, run

RNG = np.random.default_rng(0)
SAMPLES = [f"S{number:03d}" for number in range(400)]
SNPS = [f"chr{1 + number // 20}:{1000 + 10 * number}" for number in range(40)]
G = Matrix(SAMPLES, SNPS, RNG.binomial(2, 0.3, (400, 40)).astype(float))
SITES = np.tile(["north", "south"], 200)
# The first SNP raises the risk in both studies. The sixth has opposite effects.
ODDS = 1.3 * (G.values[:, 0] - 0.6 + np.tile([1, -1], 200) * (G.values[:, 5] - 0.6))
ILL = RNG.logistic(size=400) < ODDS
COLUMNS = {
    "sample": SAMPLES,
    "site": SITES,
    "status": np.where(ILL, "case", "control"),
    "level": ODDS + RNG.normal(size=400),
    "age": RNG.integers(20, 70, 400),
    "coin": np.tile([0, 0, 1, 1], 100),
}
# The last ten SNPs are in no gene, and the first is in two.
MAP = columns_csv(feature=[*SNPS[:30], SNPS[0]], group=[*(f"G{n // 5}" for n in range(30)), "G5"])


@pytest.fixture
def job(service):
    def job(sheet=None, **request):
        defaults = {"x": G, "samples": columns_csv(**COLUMNS | (sheet or {})), "outcome": "status"}
        return run(service, kind="association", **defaults | {"study": "site"} | request)

    return job


def numbers(result, path, column):
    return np.array([float(row[column] or "nan") for row in result.rows(path)])


def test_planted_effects_are_found_with_their_directions(job):
    result = job(x_groups=MAP, covariates=["age"], weights=[1, 1])
    summary, snps = result.summary, result.rows("asset.csv")
    assert [row["feature"] for row in snps] == SNPS
    assert [(snps[n]["positive"], snps[n]["negative"]) for n in (0, 5)] == [
        ("north;south", ""),
        ("north", "south"),
    ]
    assert np.flatnonzero(numbers(result, "asset.csv", "q_two_sided") < 0.01).tolist() == [0, 5]
    assert np.flatnonzero(numbers(result, "asset.csv", "q_fixed") < 0.01).tolist() == [0]
    assert [snps[n]["group"] for n in (0, 5, 39)] == ["G0;G5", "G1", ""]
    assert (snps[39]["chromosome"], snps[39]["position"]) == ("2", "1390")

    genes = {(row["group"], row["model"]): row for row in result.rows("metaskat.csv")}
    assert len(genes) == 12
    assert float(genes["G1", "het"]["q_skato"]) < 1e-4 < 0.05 < float(genes["G1", "hom"]["q_skato"])
    assert [genes["G1", "het"][key] for key in ("size", "chromosome", "position")] == [
        "5",
        "1",
        "1070",
    ]
    assert sorted(result.genes("x_significant")) == ["G0", "G1", "G5"]
    assert result.genes("x_background") == [f"G{n}" for n in range(6)]
    assert len(result.text("gene_lists/x_ranked.rnk").splitlines()) == 6

    assert summary["trait"] == {
        "column": "status",
        "model": "logistic",
        "case": "case",
        "control": "control",
    }
    assert [(each["name"], each["n"], each["cases"]) for each in summary["studies"]] == [
        (site, 200, ILL[site == SITES].sum()) for site in ("north", "south")
    ]
    assert (summary["trust"], summary["significant"]["groups"]["skato_het"]) == ("supported", 3)
    assert (summary["features"]["x"]["used"], summary["features"]["x"]["groups"]) == (40, 6)
    assert not result.warnings

    again = run(result.service, **summary["settings"])
    assert again.text("metaskat.csv") == result.text("metaskat.csv")


def test_it_needs_no_study_no_map_and_no_genotypes(job):
    x = Matrix(SAMPLES, [f"protein{n}" for n in range(40)], 10 - 3 * G.values).transposed()
    result = job(x=x, study=None, outcome="level")
    assert "metaskat.csv" not in result.job["files"]
    assert result.summary["studies"][0]["name"] == "all"
    assert result.summary["trait"]["model"] == "linear"
    assert result.genes("x_significant")[0] == "protein0"
    assert result.text("gene_lists/x_ranked.rnk").splitlines()[-1].startswith("protein0\t-")
    assert {row["position"] + row["chromosome"] for row in result.rows("asset.csv")} == {""}
    p = numbers(result, "per_study.csv", "p")
    assert_allclose(numbers(result, "asset.csv", "p_two_sided"), p, rtol=1e-6)


def test_filtered_shuffled_and_missing_calls_reach_the_engine_as_they_should(job):
    x = G.with_cells(np.s_[::17, :9], np.nan).with_cells(np.s_[:, 2], 0)
    steps = [{"step": "filter", "min_maf": 0.05}, {"step": "prune"}]
    result = job(
        x=x.take(rows=np.random.default_rng(1).permutation(400)), x_groups=MAP, x_prepare=steps
    )
    order = np.argsort(SITES, kind="stable")
    values = np.delete(x.values[order], 2, axis=1)
    groups = Groups.from_labels(np.zeros(4, int))
    expected = associate(values, ILL[order], [200, 200], groups=groups)
    assert_allclose(numbers(result, "per_study.csv", "p"), expected.fits.p.ravel(), rtol=1e-6)
    assert_allclose(numbers(result, "per_study.csv", "n"), expected.fits.n.ravel())
    assert_allclose(numbers(result, "metaskat.csv", "p_skato")[:2], expected.groups.skato[0], 1e-5)
    assert result.summary["features"]["x"]["missing_cells"] == np.isnan(values).sum()


def test_a_transformed_matrix_is_what_is_tested(job):
    result = job(x=Matrix(SAMPLES, SNPS, 2**G.values), x_prepare=[{"step": "log"}])
    assert_allclose(*(numbers(each, "per_study.csv", "beta") for each in (result, job())), 1e-6)


def test_constant_and_separated_snps_are_reported(job):
    x = G.with_cells(np.s_[::2, 10], 0).with_cells(np.s_[:, 11], 2).with_cells(np.s_[:, 12], ILL)
    result = job(x=x, x_groups=MAP)
    fits, p = result.rows("per_study.csv"), numbers(result, "asset.csv", "p_two_sided")
    assert [row["beta"] == "" for row in fits[20:24]] == [True, False, True, True]
    assert [n for n, row in enumerate(fits) if row["separated"] == "true"] == [24, 25]
    assert np.flatnonzero(np.isnan(p)).tolist() == [11]
    assert p[12] < 1e-50
    assert (result.summary["separated"], result.summary["features"]["x"]["constant"]) == (2, 1)
    assert result.warnings.keys() == {"constant_features", "separation"}


def test_the_verdict_tells_noise_from_confounding(job):
    assert job(outcome="coin", x_groups=MAP).summary["trust"] == "unsupported"
    ancestry = np.random.default_rng(1).random(400)
    values = np.random.default_rng(2).binomial(2, 0.1 + 0.5 * ancestry[:, None], (400, 40))
    sheet = {"ancestry": ancestry, "level": 4 * ancestry + COLUMNS["coin"]}
    request = {"x": Matrix(SAMPLES, SNPS, values), "outcome": "level"}
    confounded = job(sheet, **request).summary
    assert confounded["trust"] == "partly_supported"
    assert f"lambda = {confounded['inflation']:.2f}" in confounded["verdict"]
    assert job(sheet, covariates=["ancestry"], **request).summary["trust"] == "unsupported"


def test_positions_come_from_the_window_beside_a_plain_map(job, service):
    bim = "".join(f"7\t{snp}\t0\t{5 + n}\tA\tG\n" for n, snp in enumerate(SNPS[2:]))
    window = {"positions": service.upload(bim.encode(), "regions", filename="snps.bim")}
    result = job(x_groups=MAP, x_window=window)
    assert [row["position"] for row in result.rows("asset.csv")[:4]] == ["", "", "5", "6"]
    assert result.rows("metaskat.csv")[0]["position"] == "6"
    assert job(x_groups=MAP, x_window=window, check_only=True).job["state"] == "succeeded"


def test_gene_sets_are_tested_and_the_lists_name_their_members(job, service):
    gmt = "\t".join(["pathway", "about", *SNPS[:8]]) + "\n"
    result = job(x_groups=service.upload(gmt.encode(), "gene_sets", filename="sets.gmt"))
    assert [(row["group"], row["size"]) for row in result.rows("metaskat.csv")] == [
        ("pathway", "8")
    ] * 2
    assert result.genes("x_background") == SNPS


@pytest.mark.parametrize(
    ("code", "said", "request_"),
    [
        ("outcome_not_binary", "3 classes", {"sheet": {"status": ["a", "b", "c", "a"] * 100}}),
        ("outcome_not_binary", "-9", {"sheet": {"status": [1, 2, -9, 2, 1] * 80}}),
        ("not_genotypes", '"S003"', {"x": G.with_cells((3, 4), 9), "x_groups": MAP}),
        ("outcome_explained", '"north"', {"sheet": {"age": 1 * ILL}, "covariates": ["age"]}),
        ("no_variation", "x.csv", {"x": G.with_cells(np.s_[::2], 1).with_cells(np.s_[1::2], 0)}),
        ("too_many_studies", f"is {MAX_STUDIES}", {"sheet": {"site": np.arange(400) % 15}}),
        (
            "too_many_covariates",
            "249 columns",
            {"sheet": {"age": [f"b{n % 250}" for n in range(400)]}, "covariates": ["age"]},
        ),
    ],
)
def test_what_cannot_be_tested_is_explained(job, code, said, request_):
    assert said in job(**request_).error(code)


def trait_of(classes, first_count=3):
    first = np.arange(10) < first_count
    response = Response(pa.array(classes), 1.0 * np.c_[first, ~first], {"y": classes}, None)
    trait, outcome = read_trait(response, "sheet.csv", ledger := Ledger())
    assert np.array_equal(outcome, first == (trait.case == classes[0]))
    return trait.case, [each.code for each in ledger.warnings]


@pytest.mark.parametrize(
    "pair",
    [
        *("case control", "1 0", "2 1", "10 9", "Yes No", "affected unaffected", "TRUE FALSE"),
        *("T2D healthy", "smoker non-smoker", "exposed unexposed", "albino other", "tumour blood"),
    ],
)
def test_the_case_is_the_class_that_a_researcher_means(pair):
    for classes in (pair.split(), pair.split()[::-1]):
        assert trait_of(classes) == (pair.split()[0], [])


def test_where_the_words_do_not_tell_the_rarer_class_is_the_case():
    assert trait_of(["black", "white"], 3) == ("black", ["case_guessed"])
    assert trait_of(["black", "white"], 7) == ("white", ["case_guessed"])
    with pytest.raises(InputError, match="3 classes"):
        trait_of(["a", "b", "c"])


def test_the_reference_answers_come_out_of_the_service(service, shared):
    folder = shared / "reference/association"
    files = {"x": "genotypes", "samples": "samples", "x_groups": "snp_to_gene"}
    result = run(
        service,
        **{field: (folder / f"{name}.csv").read_bytes() for field, name in files.items()},
        **{"kind": "association", "outcome": "y_binary", "study": "study"},
        covariates=["age", "sex"],
    )

    def compare(path, name, keys, columns, tolerance):
        ours = {tuple(row[key] for key in keys): row for row in result.rows(path)}
        wanted = {"trait": "binary", "adjust": "covariates", "weights": "beta_1_25"}
        wanted |= {"separated": "0", "any_separated": "0"}
        rows = csv.DictReader(io.StringIO((folder / f"{name}.csv").read_text()))
        rows = [row for row in rows if all(row.get(k, v) == v for k, v in wanted.items())]
        assert len(rows) > 0.9 * len(ours)
        for row in rows:
            own = ours[tuple(row[key] for key in keys.values())]
            for our, their in columns.items():
                assert float(own[our]) == pytest.approx(float(row[their]), rel=tolerance)

    by_fit, by_gene = {"feature": "snp", "study": "study"}, {"group": "gene", "model": "model"}
    compare("per_study.csv", "per_study", by_fit, {"beta": "beta_mle", "p": "p_mle"}, 1e-6)
    compare(
        "asset.csv",
        "asset",
        {"feature": "snp"},
        {"p_fixed": "meta_p", "p_one_sided": "one_p"},
        1e-2,
    )
    compare("metaskat.csv", "metaskat", by_gene, {"p_burden": "p_burden"}, 1e-6)
    compare(
        "metaskat.csv",
        "metaskat_precise",
        by_gene,
        {"p_skat": "p_skat", "p_skato": "p_skato"},
        1e-4,
    )


def test_positions_can_be_given_without_a_map(service):
    lines = "".join(f"9\t{name}\t0\t{n + 1}\tA\tC\n" for n, name in enumerate(SNPS))
    window = {"positions": service.upload(lines.encode(), "regions")}
    request = {"samples": columns_csv(**COLUMNS), "outcome": "status", "x_window": window}
    rows = run(service, kind="association", x=G, **request).rows("asset.csv")
    assert {row["feature"]: (row["chromosome"], row["position"]) for row in rows}[SNPS[3]] == (
        "9",
        "4",
    )


def test_a_check_counts_the_snps_in_no_gene_as_the_job_will(service):
    request = {"samples": columns_csv(**COLUMNS), "outcome": "status", "x_groups": MAP}
    result = run(service, kind="association", x=G, check_only=True, **request)
    assert result.summary["features"]["x"]["used"] == len(SNPS)
    assert "features_left_out" not in result.warnings


def test_the_manual_names_every_field_of_the_summary_and_every_code():
    root = Path(__file__).parents[3]
    named = set(re.findall(r"`(\w+)`", (root / "docs/association.md").read_text()))
    source = "".join(each.read_text() for each in root.glob("jointpls/analyses/association/*.py"))
    codes = set(re.findall(r'(?:InputError|\.warn)\(\s*"(\w+)"', source))
    schema = AssociationSummary.model_json_schema()
    parts = ("Trait", "Study", "Significant", "SignificantFeatures", "SignificantGroups")
    fields = {name for part in parts for name in schema["$defs"][part]["properties"]}
    assert "separation" in codes
    assert codes | fields | schema["properties"].keys() <= named


def test_covariates_that_add_nothing_and_doubtful_outcomes_are_reported(job):
    batch = (np.arange(400) < 40) & ILL
    sheet = {"batch": 1 * batch, "months": 12 * COLUMNS["age"]}
    result = job(sheet, covariates=["age", "months", "batch"])
    assert result.warnings.keys() == {"covariates_dependent", "samples_left_out"}
    assert result.summary["samples"]["used"] == 400 - batch.sum()
    assert "outcome_taken_as_measured" in job({"status": [0, 1, 2, 1, 0] * 80}).warnings
    rare = job({"status": 1 * (np.arange(400) < 20)}, x_groups=MAP)
    assert "5.0%" in rare.warnings["unbalanced_outcome"]
    exact = job({"level": G.values[:, 0] + 1e-5 * COLUMNS["age"]}, outcome="level")
    assert "p_values_at_floor" in exact.warnings
    assert numbers(exact, "asset.csv", "p_two_sided")[0] == 1e-300


def test_numbered_plates_are_adjusted_for_like_named_ones(job):
    plates = np.arange(400) // 50 + 1
    sheet = {"level": COLUMNS["level"] + 3 * (plates % 2)}
    numbered, named = (
        job(sheet | {"plate": own}, outcome="level", covariates=["age", "plate"])
        for own in (plates, [f"P{number}" for number in plates])
    )
    assert_allclose(*(numbers(each, "asset.csv", "p_fixed") for each in (numbered, named)))
    assert '"plate" seem to label 8 groups' in numbered.warnings["numbered_classes"]
