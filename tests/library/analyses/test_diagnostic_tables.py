"""The tables behind the figures of samples."""

import numpy as np
import pytest

from tests.library.analyses.lab import COLUMNS, METHODS, X, columns_csv


def test_outliers_and_correlations_follow_from_the_scores_and_the_data(fit):
    x = X.with_cells(7, X.values[7] + 3 * X.values.std() * (-1) ** np.arange(60))
    result = fit(x=x, bootstraps=2)
    assert "x_outliers.csv" not in fit(x=x).job["files"]
    z = (x.values - x.values.mean(axis=0)) / x.values.std(axis=0, ddof=1)
    t = np.hstack([result.numbers("x_scores.csv"), result.numbers("x_orthogonal_scores.csv")])
    left = np.linalg.norm(z - t @ np.linalg.lstsq(t, z)[0], axis=1)
    assert result.column("x_outliers.csv", "model_distance") == pytest.approx(
        dict(zip(x.rows, left, strict=True))
    )
    assert result.rows("x_outliers.csv")[7]["outlier"] == "true"

    selected = [row["feature"] for row in result.rows("x_selected.csv")]
    expected = {name: np.corrcoef(z[:, x.columns.index(name)], t[:, 0])[0, 1] for name in selected}
    assert result.column("x_correlations.csv") == pytest.approx(expected)


def test_rows_stay_with_their_samples_when_studies_and_the_sheet_reorder_them(fit):
    backwards = columns_csv(**{name: cells[:0:-1] for name, cells in COLUMNS.items()})
    result = fit(**METHODS["joint_sgpls"] | {"samples": backwards}, keep_x=2, alpha=0, bootstraps=2)
    sheet, t = result.rows("samples.csv"), result.column("x_scores.csv")
    assert [row["sample"] for row in sheet] == list(t) == X.rows[1:]
    assert [row["site"] for row in sheet] == COLUMNS["site"][1:]
    assert "y_outliers.csv" not in result.job["files"]

    within = result.column("x_outliers.csv", "score_distance")
    for site in ("north", "south"):
        ids = [row["sample"] for row in sheet if row["site"] == site]
        scores = np.array([t[each] for each in ids])
        assert [within[each] for each in ids] == pytest.approx(abs(scores) / scores.std(ddof=1))
        first = next(row for row in result.rows("x_correlations.csv") if row["study"] == site)
        values = X.values[[X.rows.index(each) for each in ids], X.columns.index(first["feature"])]
        assert float(first["comp1"]) == pytest.approx(np.corrcoef(values, scores)[0, 1])
