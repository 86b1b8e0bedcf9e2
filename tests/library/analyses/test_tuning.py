"""Jobs that leave settings open, and the evidence that comes back with them."""

from collections import Counter

import numpy as np
import pytest

from tests.library.analyses.lab import (
    COLUMNS,
    GENE_MAP,
    GENES,
    METHODS,
    TRUTH,
    X,
    Y,
    assert_finite,
    noise,
    run,
    sheet,
    simulated,
)

QUICK = {"cv": {"repeats": 1}, "bootstraps": 20, "permutations": 19}
PLANTED = np.flatnonzero(np.reshape(TRUTH.loadings, -1))


@pytest.fixture(scope="module")
def default(service):
    return run(service, x=X, y=Y)


@pytest.fixture
def tune(service):
    def tune(cv, **request):
        cv = {"repeats": 1, "performance": False} | cv
        return run(service, **{"x": X, "y": Y, "bootstraps": 0, "permutations": 0} | request, cv=cv)

    return tune


def chosen(rows):
    return [row for row in rows if row["chosen"].lower() == "true"]


def test_two_files_alone_find_a_planted_signal(default):
    summary = default.summary
    assert (summary["settings"]["method"], summary["settings"]["components"]) == ("so2pls", 1)
    assert (summary["trust"], summary["p_value"]) == ("supported", 1 / 200)
    assert summary["performance"]["correlation"] > 0.7
    found, planted = set(default.genes("x_comp1")), {X.columns[place] for place in PLANTED}
    assert found <= planted
    assert len(found) >= len(planted) / 2


def test_noise_gives_a_model_and_a_verdict_against_it(service):
    result = run(service, x=noise(30, 60), y=noise(30, 8, seed=1))
    assert_finite(result)
    assert result.summary["trust"] == "unsupported"
    assert "should not be trusted" in result.summary["verdict"]
    assert result.summary["performance"]["q2"] < 0.05


@pytest.mark.parametrize("method", METHODS)
def test_every_method_tunes_itself_and_its_settings_give_the_same_model(service, method):
    result = run(service, x=X, method=method, **METHODS[method], **QUICK)
    assert_finite(result)
    assert result.summary["p_value"] == 0.05
    assert result.summary["performance"]["correlation"] > 0.5
    again = run(service, **result.summary["settings"])
    assert again.summary["settings"] == result.summary["settings"]
    assert again.numbers("x_scores.csv") == pytest.approx(result.numbers("x_scores.csv"))
    assert again.text("permutation.csv") == result.text("permutation.csv")
    assert "cv_sparsity.csv" not in again.job["files"]


@pytest.mark.parametrize("outcome", ["status", "grade", "level", ["level", "status", "age"]])
def test_outcomes_of_every_kind_are_predicted(service, outcome):
    result = run(service, x=X, samples=sheet(), outcome=outcome, **QUICK)
    assert_finite(result)
    performance = result.summary["performance"]
    assert performance["q2"] > 0.1
    if outcome in ("status", "grade"):
        assert performance["error_rate"] < performance["baseline_error"]
        assert performance["auc"] > 0.6
    else:
        assert performance["error_rate"] is performance["auc"] is None


def test_the_tables_hold_every_candidate_of_every_component(tune):
    x, y, _ = simulated(samples=60, components=2)
    grid = {"components": [1, 2, 3], "x_orthogonal": [0, 1], "keep_x": [5, 10, "all"]}
    result = tune(grid | {"keep_y": [2, 4]}, x=x, y=y, y_orthogonal=0)
    settings = result.summary["settings"]
    counts, keeps = result.rows("cv_components.csv"), result.rows("cv_sparsity.csv")
    assert len(counts) == 6
    assert chosen(counts) == [max(counts, key=lambda row: float(row["mean"]))]
    assert int(chosen(counts)[0]["components"]) == settings["components"] > 1
    assert Counter(row["component"] for row in keeps) == {
        f"comp{number + 1}": 6 for number in range(settings["components"])
    }
    assert [int(row["keep_y"]) for row in chosen(keeps)] == settings["keep_y"]
    assert {row["criterion"] for row in counts + keeps} == {"score_r2", "covariance"}


def test_a_fixed_setting_is_not_tuned(tune):
    result = tune({}, components=2, x_orthogonal=1, y_orthogonal=0, keep_y=3)
    assert result.summary["settings"]["keep_y"] == [3, 3]
    assert {row["keep_y"] for row in result.rows("cv_sparsity.csv")} == {"3"}
    assert "cv_components.csv" not in result.job["files"]


def test_impossible_candidates_are_skipped_and_listed(tune):
    result = tune({"components": [1, 20], "keep_x": [10, 500]})
    assert result.summary["settings"]["components"] == 1
    assert "keep_x = 500" in result.warnings["candidates_skipped"]
    assert "20+0+0" in result.warnings["candidates_skipped"]
    assert "at most 8" in tune({"components": [20, 30]}).error("too_many_components")


def test_a_choice_at_the_edge_of_a_listed_grid_is_reported(tune):
    assert "keep_x = 3" in tune({"keep_x": [1, 3], "rule": "best"}).warnings["choice_at_edge"]
    assert "choice_at_edge" not in tune({"keep_x": [1, 10, "all"]}).warnings


@pytest.mark.parametrize("rule", ["best", "one_se", "stability"])
def test_each_rule_picks_the_candidate_that_it_promises(tune, rule):
    result = tune({"rule": rule, "keep_x": [1, 2, 5, 10, 20, 40]}, components=1, keep_y="all")
    rows = result.rows("cv_sparsity.csv")
    best = max(rows, key=lambda row: float(row["mean"]))
    enough = float(best["mean"]) - (float(best["se"]) if rule == "one_se" else 0)
    assert chosen(rows) == [row for row in rows if float(row["mean"]) >= enough][:1]
    assert best["criterion"] == ("stability" if rule == "stability" else "covariance")


def test_more_folds_than_samples_hold_each_out_in_turn(tune):
    result = tune({"folds": 99}, method="pls")
    assert result.summary["settings"]["cv"]["folds"] == 30
    assert "99 folds" in result.warnings["folds_lowered"]


def test_stable_features_are_selected_more_often_than_any_that_was_left_out(default):
    selected = {row["feature"] for row in default.rows("x_selected.csv")}
    rows = default.rows("x_stability.csv")
    assert [row["feature"] for row in rows] == X.columns
    bar = max(float(row["rate"]) for row in rows if row["feature"] not in selected)
    stable = [row for row in rows if row["stable"].lower() == "true"]
    assert stable == [row for row in rows if float(row["rate"]) > bar]
    assert len(stable) == default.summary["components"][0]["x_stable"]
    assert {row["feature"] for row in rows if row["low"]} == selected
    loadings = default.column("x_loadings.csv")
    assert all(float(r["low"]) <= loadings[r["feature"]] <= float(r["high"]) for r in stable)


def test_the_planted_genes_are_the_stable_groups(fit):
    rows = fit(x_groups=GENE_MAP, keep_x=2, bootstraps=40).rows("x_groups.csv")
    stable = {row["group"] for row in rows if row["stable"].lower() == "true"}
    assert stable == {GENES[place] for place in PLANTED}
    assert sum(float(row["rate"]) for row in rows) == pytest.approx(2)


def test_the_p_value_follows_from_the_permutation_table(fit):
    result = fit(x=noise(30, 60), permutations=99)
    null, observed = result.numbers("permutation.csv").T
    assert null.size == 99
    assert result.summary["p_value"] == pytest.approx((1 + np.sum(null >= observed)) / 100)


def test_edges_are_the_correlations_of_selected_features(fit):
    rows = fit(keep_x=3, keep_y=2, x_orthogonal=0).rows("edges.csv")
    assert len(rows) == 6
    for row in rows:
        x = X.values[:, X.columns.index(row["x_feature"])]
        y = Y.values[:, Y.columns.index(row["y_feature"])]
        assert float(row["correlation"]) == pytest.approx(np.corrcoef(x, y)[0, 1])


@pytest.mark.parametrize(
    ("resamples", "trust"),
    [
        ({}, "untested"),
        ({"permutations": 18}, "untested"),
        ({"permutations": 19}, "partly_supported"),
        ({"permutations": 19, "bootstraps": 1}, "partly_supported"),
        ({"permutations": 19, "bootstraps": 20}, "supported"),
    ],
)
def test_the_verdict_claims_no_more_than_was_tested(fit, resamples, trust):
    assert fit(**resamples).summary["trust"] == trust


def test_resamples_of_one_subject_are_no_sign_of_stability(fit):
    design = {"samples": sheet(family=["Ada"] * 30), "subject": "family"}
    assert fit(**design, permutations=19, bootstraps=20).summary["trust"] == "unsupported"


def test_a_firm_component_does_not_cover_for_spurious_ones(fit):
    summary = fit(keep_x=[10, 1, 1], components=3, permutations=19, bootstraps=50).summary
    assert summary["trust"] == "partly_supported"
    assert "10 of 10 in component 1, 0 of 1 in component 2" in summary["verdict"]
    assert "Components 2 and 3 do not pass their test" in summary["verdict"]
    assert "x_comp" not in summary["verdict"]


def test_up_means_higher_in_the_class_with_the_positive_loading(fit):
    result = fit(samples=sheet(), outcome="status")
    loadings = result.column("y_loadings.csv")
    members = np.array(COLUMNS["status"]) == max(loadings, key=loadings.get)
    higher = X.values[members].mean(axis=0) > X.values[~members].mean(axis=0)
    expected = [name for name in result.genes("x_comp1") if higher[X.columns.index(name)]]
    assert result.genes("x_comp1_up") == expected != []


def test_results_follow_the_seed_and_not_the_order_of_the_rows(service):
    request = {"samples": sheet(), "subject": "family", "study": "sex", "covariates": ["age"]}
    order = np.random.default_rng(0).permutation(30)
    first, shuffled, reseeded = (
        run(service, x=x, y=Y, seed=seed, **request, **QUICK)
        for x, seed in ((X, 0), (X.take(order), 0), (X, 1))
    )
    assert shuffled.summary["performance"] == pytest.approx(first.summary["performance"])
    assert reseeded.summary["performance"] != pytest.approx(first.summary["performance"])
    for path, name in (("permutation.csv", "statistic"), ("x_stability.csv", "rate")):
        ours, same, other = (
            [float(row[name]) for row in each.rows(path)] for each in (first, shuffled, reseeded)
        )
        assert same == pytest.approx(ours)
        assert other != pytest.approx(ours)


def test_the_subject_cannot_also_be_a_covariate(service):
    """A held-out subject's own level could not be learnt, and would swamp the tuning."""
    request = {"x": "a", "y": "b", "samples": "c", "subject": "family", "covariates": ["family"]}
    response = service.client.post("/jobs", json=request)
    assert response.status_code == 422
    assert "one role" in response.json()["detail"]
