"""Replaying a fit on new samples."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.library.analyses.lab import (
    COLUMNS,
    FIT_ONLY,
    METHODS,
    Matrix,
    X,
    Y,
    assert_finite,
    noise,
    run,
    sheet,
)
from tests.service_harness import Service

REFERENCE = Path(__file__).parents[2] / "data" / "reference"
GAPPY = X.with_cells(np.random.default_rng(0).random(X.values.shape) < 0.1, np.nan)
DESIGN = {"samples": sheet(), "study": "site", "covariates": ["age", "sex"]}
VARIANTS = {
    "plain": {"x": X},
    "design": {"x": GAPPY, "scale": False, **DESIGN},
    "low_rank": {"x": GAPPY, "missing": "low_rank", **DESIGN},
}


def predict(model, x=None, **request):
    assert model.job["state"] == "succeeded", model.job["error"]
    x = x or model.job["spec"]["x"]
    return run(model.service, kind="predict", model=model.job["id"], x=x, **request)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("method", METHODS)
def test_training_samples_get_their_training_scores(service, method, variant):
    request = {"method": method, "components": 2, **METHODS[method], **VARIANTS[variant]}
    if "o2pls" in method:
        request |= {"x_orthogonal": 1, "y_orthogonal": 1}
    if method not in ("pls", "o2pls"):
        request |= {"keep_x": 5, "keep_y": "all", "alpha": 0.5 if "sg" in method else 0}
    model = run(service, **request, **FIT_ONLY)
    result = predict(model, samples=model.job["spec"].get("samples"))
    assert_finite(result)
    for path in ["x_scores.csv"] + ["x_orthogonal_scores.csv"] * ("o2pls" in method):
        assert_allclose(result.numbers(path), model.numbers(path), atol=1e-7)


def test_new_data_may_be_shuffled_transposed_and_wider(fit):
    model, rng = fit(), np.random.default_rng(0)
    wider = Matrix(X.rows, [*X.columns, "extra"], np.c_[X.values, np.arange(30)])
    expected = predict(model).numbers("predictions.csv")
    result = predict(model, wider.take(rng.permutation(30), rng.permutation(61)).transposed())
    assert list(result.rows("predictions.csv")[0]) == ["sample", *Y.columns]
    assert_allclose(result.numbers("predictions.csv"), expected)
    assert_allclose(predict(model, X.take([0])).numbers("predictions.csv"), expected[:1])


def test_absent_features_and_filled_cells_are_reported(fit):
    model = fit(x_orthogonal=0)
    selected = np.isin(X.columns, model.genes("x_comp1"))
    place = selected.argmax()
    result = predict(model, X.take(columns=np.arange(60) != place).with_cells((0, 0), np.nan))
    assert_finite(result)
    assert X.columns[place] in result.warnings["features_absent"]
    assert X.columns[place] in result.text("left_out.csv")
    assert "1 missing cell" in result.warnings["missing_values"]
    assert "10 of the 10" in predict(model, X.take(columns=~selected)).error("no_common_features")
    assert "x.csv" in predict(model, noise(30, 5)).error("no_common_features")


def test_predictions_agree_with_mixomics(service):
    x, y = ((REFERENCE / f"synthetic/{block}.csv").read_bytes() for block in "xy")
    expected = REFERENCE / "expected/synthetic_pls"
    components = (expected / "x_scores.csv").read_text().partition("\n")[0].count(",")
    result = predict(run(service, x=x, y=y, method="pls", components=components, **FIT_ONLY))
    theirs = sorted(
        line.split(",") for line in (expected / "y_predicted.csv").open().readlines()[1:]
    )
    assert_allclose(
        result.numbers("predictions.csv"), np.array(theirs)[:, 1:].astype(float), atol=1e-5
    )


def test_classes_and_numbers_are_predicted_for_unseen_samples(fit):
    model = fit(x=X.take(slice(20)), samples=sheet(), outcome=["status", "level"], components=2)
    rows = predict(model, X.take(slice(20, None))).rows("predictions.csv")
    assert list(rows[0]) == ["sample", "status", "status=case", "status=control", "level"]
    assert np.mean([row["status"] for row in rows] == np.array(COLUMNS["status"][20:])) >= 0.8
    assert [float(r["status=case"]) + float(r["status=control"]) for r in rows] == pytest.approx(
        [1] * 10
    )
    assert np.corrcoef([float(row["level"]) for row in rows], COLUMNS["level"][20:])[0, 1] > 0.8


def test_a_model_with_a_design_needs_one_that_it_knows(fit):
    model = fit(**DESIGN)
    assert '"site", "age", "sex"' in predict(model).error("samples_needed")
    assert '"east"' in predict(model, samples=sheet(site=["east"] * 30)).error("unknown_class")
    assert '"F", "M"' in predict(model, samples=sheet(sex=["X"] * 30)).error("unknown_class")
    assert '"age"' in predict(model, samples=sheet(age=[""] * 30)).error("samples_needed")
    north = predict(model, X.take(slice(0, None, 2)), samples=sheet())
    assert_allclose(north.numbers("x_scores.csv"), model.numbers("x_scores.csv")[::2], atol=1e-9)


def test_only_ones_own_fitted_model_can_predict(fit, service):
    def refusal(model, user=service, **request):
        request |= {
            "kind": "predict",
            "model": model.job["id"],
            "x": user.upload(bytes(X), "matrix"),
        }
        response = user.client.post("/jobs", json=request)
        return response.status_code, response.json()["code"]

    model = fit()
    token = service.deployment.command("token", "create", "predictor").stdout.strip()
    other = Service(service.url, token, service.deployment, service.process)
    assert refusal(model, other) == (404, "job_not_found")
    assert refusal(model, scale=False) == (422, "invalid_request")
    assert refusal(predict(model)) == refusal(fit(check_only=True)) == (422, "not_a_model")
    assert refusal(fit(components=9)) == (409, "no_results")
    service.client.delete(f"/jobs/{model.job['id']}")
    assert refusal(model) == (404, "job_not_found")


def test_a_wild_cell_is_missing_in_a_prediction_as_in_the_fit(service):
    wild = X.with_cells((4, 0), -999)
    model = run(service, x=wild, y=Y, method="pls", components=1, repair="all", **FIT_ONLY)
    result = predict(model)
    assert_allclose(result.numbers("x_scores.csv"), model.numbers("x_scores.csv"), atol=1e-7)
    assert "-999" in result.warnings["wild_cells"]
