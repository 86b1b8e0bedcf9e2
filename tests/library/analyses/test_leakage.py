"""A feature that is the outcome never predicts it."""

import numpy as np
import pytest

from tests.library.analyses.lab import COLUMNS, Matrix, X, Y, columns_csv, noise, run, sheet

AGE = np.array(COLUMNS["age"], float)
IS_CASE = np.array(COLUMNS["status"]) == "case"


def with_feature(name, values, matrix=X):
    columns = [*matrix.columns[:5], name, *matrix.columns[5:]]
    return Matrix(matrix.rows, columns, np.insert(matrix.values, 5, values, axis=1))


@pytest.mark.parametrize(
    ("outcome", "name", "values"),
    [
        ("age", "AGE", np.arange(30)),
        ("age", "months", 12 * AGE + 6),
        ("age", "exact", AGE + np.linspace(-0.4, 0.4, 30)),
        ("age", "logged", np.log(AGE).round(3)),
        ("age", "partly", np.where(np.arange(30) < 5, np.nan, AGE)),
        ("status", "coded", 2 - IS_CASE),
        ("grade", "is_high", np.array(COLUMNS["grade"]) == "high"),
    ],
)
@pytest.mark.parametrize("steps", [[], [{"step": "clr", "offset": 50}]])
def test_the_fit_is_that_without_the_feature(fit, outcome, name, values, steps):
    request = {"samples": sheet(), "outcome": outcome, "x_prepare": steps}
    result = fit(x=with_feature(name, values), **request)
    assert result.column("x_loadings.csv") == pytest.approx(fit(**request).column("x_loadings.csv"))
    assert f'"{name}" repeats the outcome "{outcome}"' in result.warnings["outcome_in_x"]
    assert [row["id"] for row in result.rows("left_out.csv")] == [name]


def test_association_tests_leave_it_out_too(service):
    request = {"kind": "association", "samples": sheet(), "outcome": "age"}
    result = run(service, x=with_feature("years", AGE).transposed(), **request)
    assert result.text("asset.csv") == run(service, x=X, **request).text("asset.csv")


@pytest.mark.parametrize(
    ("outcome", "truth"), [("age", AGE / AGE.std()), ("status", 2.0 * IS_CASE)]
)
def test_a_strong_marker_stays(fit, outcome, truth):
    marker = truth + 0.05 * np.random.default_rng(0).normal(size=30)
    result = fit(x=with_feature("marker", marker), samples=sheet(), outcome=outcome)
    assert "outcome_in_x" not in result.warnings


def test_calls_that_match_few_samples_by_chance_stay(fit):
    calls = noise(8, 500)
    calls = Matrix(calls.rows, calls.columns, 1.0 * (calls.values > 0))
    status = np.arange(8) < 4
    assert (status == calls.values.T).all(axis=1).any()
    result = fit(x=calls, samples=columns_csv(sample=calls.rows, ill=status), outcome="ill")
    assert result.summary["features"]["x"]["used"] == 500


def test_the_outcome_alone_is_refused(fit):
    x = Matrix(X.rows, ["age"], AGE[:, None])
    assert "no other feature" in fit(x=x, samples=sheet(), outcome="age").error("outcome_in_x")


def test_a_column_that_is_in_both_blocks_is_left_out_of_x(fit):
    y = with_feature("age", AGE, Y)
    result = fit(x=with_feature("age", AGE), y=y)
    assert result.column("x_loadings.csv") == pytest.approx(fit(y=y).column("x_loadings.csv"))
    assert '"age" repeats y.csv' in result.warnings["outcome_in_x"]
    assert "outcome_in_x" not in fit(x=with_feature("age", AGE[::-1]), y=y).warnings
