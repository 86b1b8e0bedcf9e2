"""Tested lists, components, annotations and the verdict, against planted truth and the null."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from benchmarks.validation import designs
from benchmarks.validation.designs import Draw
from benchmarks.validation.jobs import Lab, analyse
from benchmarks.validation.lists import measure
from tests.library.analyses.lab import GENE_MAP, GENES, X, Y, run, sheet

QUICK = {"cv": {"performance": False}, "bootstraps": 0, "permutations": 0}
DESIGNS = designs.chosen_on() | designs.held_back()


@pytest.fixture(scope="module")
def figures():
    return np.array(
        [[measure(design(Draw(seed))) for seed in range(2)] for design in DESIGNS.values()]
    )


def test_the_lists_keep_their_error_rate_and_the_recall_of_the_plain_test(figures):
    false_share, recall, plain_recall = figures.mean(axis=(0, 1))
    assert false_share <= 0.06
    assert recall >= 0.95 * plain_recall > 0.5


def test_noise_seldom_gives_a_list():
    answers = [analyse(design(Draw(0, strength=0)).lab, **QUICK) for design in DESIGNS.values()]
    assert sum(any(answer.listed("x")) for answer in answers) <= 2


def test_with_one_trait_each_feature_gets_its_t_test():
    truth = designs.confounded_trait(draw := Draw(0))
    sheet, x = truth.lab.sheet, draw.noise(120, 200)
    trait = draw.noise(120) + sheet["age"]
    x[:, :10] += 0.5 * trait[:, None]
    answer = analyse(replace(truth.lab, x=x, sheet=sheet | {"trait": trait}), **QUICK)
    rows = sorted(
        answer.tables["x_genes.csv"].to_pylist()[:200], key=lambda row: int(row["gene"][1:])
    )
    design = np.column_stack([np.ones(120), sheet["age"], np.array(sheet["sex"]) == "c0"])
    both = np.column_stack([trait, x])
    r = np.corrcoef((both - design @ np.linalg.lstsq(design, both)[0]).T)[0, 1:]
    p = 2 * stats.t.sf(np.abs(r) * np.sqrt(116 / (1 - r**2)), 116)
    effects, ours, q = (np.array([row[name] for row in rows]) for name in ("effect", "p", "q"))
    assert effects == pytest.approx(r if answer.summary["components"][0]["up"] else -r)
    assert np.log(ours) == pytest.approx(np.log(p), rel=0.05)
    assert q == pytest.approx(stats.false_discovery_control(ours))


def test_the_list_is_the_genes_at_the_rate_and_the_signature_those_also_selected(service):
    result = run(service, x=X, y=Y, x_groups=GENE_MAP, fdr=0.2, bootstraps=20)
    rows = result.rows("x_genes.csv")
    assert list(rows[0]) == [
        "component",
        "gene",
        "features",
        "effect",
        "p",
        "q",
        "selected",
        "rate",
    ]
    assert sorted(row["gene"] for row in rows) == sorted(set(GENES))
    passing = [row for row in rows if float(row["q"]) <= 0.2]
    assert result.genes("x_comp1") == [row["gene"] for row in passing] != []
    assert result.genes("x_comp1_up") == [
        row["gene"] for row in passing if float(row["effect"]) > 0
    ]
    signature = [row["gene"] for row in passing if row["selected"] == "true"]
    assert result.genes("x_comp1_signature") == signature != []
    (component,) = result.summary["components"]
    assert (component["x_listed"], component["x_signature"]) == (len(passing), len(signature))
    assert (
        f"20%, component 1 lists {len(passing)} of the 12 genes of x.csv"
        in result.summary["verdict"]
    )
    assert "p ≤ 0.005" in result.summary["verdict"]
    assert result.summary["settings"]["lists"] == "tested"


def test_a_number_to_keep_gives_the_selection_and_the_verdict_says_what_is_confirmed(fit):
    result = fit(keep_x=40, permutations=19, bootstraps=20)
    confirmed = result.genes("x_comp1_signature")
    assert (result.summary["settings"]["lists"], len(result.genes("x_comp1"))) == ("selected", 40)
    assert f"{len(confirmed)} of 40 in component 1" in result.summary["verdict"]
    assert result.summary["trust"] == "partly_supported"
    assert set(fit(keep_x=40, lists="tested").genes("x_comp1")) == set(confirmed)


def test_a_large_single_fit_is_tested_only_if_it_asks(monkeypatch):
    monkeypatch.setattr("jointpls.analyses.fit.ALWAYS_TESTED_CELLS", 100)
    lab = designs.classes_in_modules(Draw(0)).lab
    bare = QUICK | {"cv": False, "components": 1, "keep_x": 5}
    answer = analyse(lab, **bare)
    assert answer.summary["components"][0]["p_value"] is None
    assert len(answer.listed("x")[0]) == 5
    assert "x_genes.csv" in analyse(lab, **bare, lists="tested").tables
    dense = analyse(lab, **bare | {"keep_x": "all"})
    assert (dense.summary["settings"]["lists"], dense.summary["trust"]) == ("selected", "untested")


def test_components_beyond_the_signal_fail_and_list_nothing():
    answer = analyse(designs.batches_in_x(Draw(1)).lab, components=3, **QUICK)
    assert [each["p_value"] <= 0.05 for each in answer.summary["components"]] == [
        True,
        False,
        False,
    ]
    assert [bool(each) for each in answer.listed("x")] == [True, False, False]


def test_the_number_of_components_does_not_depend_on_the_resampling():
    lab = designs.two_signals_in_genes(Draw(0)).lab
    bare, full = analyse(lab, **QUICK), analyse(lab, cv={"performance": False}, bootstraps=20)
    assert bare.summary["settings"]["components"] == full.summary["settings"]["components"] == 2
    assert bare.listed("x") == full.listed("x")


def test_a_sparse_signal_is_found_beside_a_stronger_factor_and_its_start_is_recorded():
    truth = designs.two_wide_blocks(Draw(2))
    answer, planted = analyse(truth.lab, **QUICK), set(truth.x[0].tolist())
    assert len(answer.listed("x", "_signature")[0] & planted) > 20
    settings = answer.summary["settings"]
    assert settings["start"] == "sparse"
    for cv in (settings["cv"], False):
        again = analyse(truth.lab, **settings | {"cv": cv})
        assert again.tables["x_loadings.csv"] == answer.tables["x_loadings.csv"]


def test_a_single_pair_of_features_is_found_among_a_million():
    draw = Draw(0)
    x, y = draw.noise(100, 2000), draw.noise(100, 500)
    y[:, 7] += 1.2 * x[:, 3]
    answer = analyse(Lab(x, y), **QUICK)
    assert (answer.listed("x"), answer.listed("y")) == ([{3}], [{7}])


def with_column(name, **request):
    """Two blocks that share nothing but the column."""
    draw = Draw(0)
    groups = draw.classes(40, 40)
    x, y = (draw.noise(80, width) + np.outer(groups, draw.noise(width)) for width in (100, 30))
    columns = {name: groups, "weight": draw.noise(80), "note": [f"n{n}" for n in range(80)]}
    return groups, analyse(Lab(x, y, columns), **QUICK | {"permutations": 39} | request)


def test_each_score_is_tested_against_each_column():
    groups, answer = with_column("diet")
    rows = answer.tables["annotations.csv"].to_pylist()
    assert [(row["block"], row["column"]) for row in rows] == [
        (b, c) for b in "xy" for c in ("diet", "weight")
    ]
    scores = answer.tables["x_scores.csv"]["comp1"].to_numpy()
    weight = answer.tables["samples.csv"]["weight"].to_numpy().astype(float)
    for row, column in zip(rows, (groups, weight), strict=False):
        r, p = stats.pearsonr(scores, column)
        assert (row["r2"], row["p"]) == pytest.approx((r**2, p))
    assert 'Component 1 follows "diet"' in answer.summary["verdict"]
    assert answer.summary["trust"] == "supported"


@pytest.mark.parametrize("name", ["batch", "Plate_ID", "seqRun", "Population", "PC1"])
def test_a_technical_column_that_accounts_for_the_result_withholds_support(name):
    summary = with_column(name)[1].summary
    assert summary["trust"] == "unsupported"
    assert f'Add "{name}" to the covariates' in summary["verdict"]


def test_a_column_in_the_model_explains_nothing_and_platelets_are_no_plates():
    assert not any(with_column("batch", covariates=["batch"])[1].listed("x"))
    assert with_column("platelets")[1].summary["trust"] == "supported"


def test_a_batch_that_goes_with_the_outcome_is_named():
    draw, status = Draw(0), np.repeat([0, 1], 50)
    batch = np.where(draw.rng.random(100) < 0.15, 1 - status, status)
    x = draw.noise(100, 200) + np.outer(batch, draw.noise(200))
    lab = Lab(x, sheet={"status": status, "batch": batch}, request={"outcome": "status"})
    summary = analyse(lab, bootstraps=0).summary
    assert summary["trust"] == "unsupported"
    assert 'follows "batch"' in summary["verdict"]


def test_a_classifier_no_better_than_guessing_is_not_supported():
    draw = Draw(0)
    x, status = draw.noise(600, 50), draw.classes(560, 40)
    draw.plant(x, np.arange(4), status, 0.2)
    answer = analyse(Lab(x, sheet={"status": status}, request={"outcome": "status"}), bootstraps=0)
    assert answer.listed("x")[0]
    assert answer.summary["trust"] == "partly_supported"
    assert "not clearly better than guessing" in answer.summary["verdict"]
    assert "against 7% by guessing" in answer.summary["verdict"]


@pytest.mark.parametrize(
    ("sizes", "subjects", "too_small"),
    [
        ((3, 3), None, True),
        ((4, 4), None, False),
        ((5, 5), [*range(5)] * 2, True),
        ((9, 9), np.arange(18) // 3, True),
    ],
)
def test_a_study_too_small_to_reach_the_level_is_told_so(sizes, subjects, too_small):
    status = np.repeat([0, 1], sizes)
    x = Draw(0).noise(status.size, 40) + 4 * np.outer(status, np.arange(40) < 8)
    columns = {"status": status} | ({} if subjects is None else {"person": subjects})
    request = {"outcome": "status", "subject": None if subjects is None else "person"}
    summary = analyse(Lab(x, sheet=columns, request=request), method="pls", components=1).summary
    assert ("too small" in summary["verdict"]) == (summary["trust"] == "untested") == too_small


def test_raw_counts_are_never_supported():
    lab = designs.read_counts(Draw(0)).lab
    answer = analyse(lab, x_prepare=[], bootstraps=0)
    assert "raw_counts" in answer.warnings
    assert answer.summary["trust"] != "supported"


def test_edges_use_the_cells_that_were_observed(fit):
    gaps = np.random.default_rng(0).random(X.values.shape) < 0.3
    x = X.with_cells(gaps, np.nan)
    for row in fit(x=x, keep_x=3, keep_y=2).rows("edges.csv"):
        ours = x.values[:, X.columns.index(row["x_feature"])]
        theirs, seen = Y.values[:, Y.columns.index(row["y_feature"])], ~np.isnan(ours)
        assert int(row["n"]) == seen.sum() < 30
        assert float(row["correlation"]) == pytest.approx(
            np.corrcoef(ours[seen], theirs[seen])[0, 1]
        )


def test_a_sheet_without_a_usable_column_has_an_empty_table(fit):
    assert fit(samples=sheet()).rows("annotations.csv")
    names = b"sample,note\n" + "".join(f"{each},same\n" for each in X.rows).encode()
    assert fit(samples=names).rows("annotations.csv") == []
