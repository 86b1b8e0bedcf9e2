"""Preparation steps inside fits and predictions, through the service."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from sqlalchemy import select

from jointpls_app.store.backend import Backend
from jointpls_app.store.database.tables import jobs
from tests.library.analyses.lab import GENES, Matrix, X, Y, columns_csv, run

STEPS = [{"step": "filter", "min_mean": 1}, {"step": "counts"}]


def counts_like(matrix):
    random = np.random.default_rng(0)
    depths = random.uniform(50, 200, (len(matrix.rows), 1))
    counts = random.poisson(depths * np.exp(matrix.values / 2)).astype(float)
    counts[:, 2] = 0
    return replace(matrix, values=counts)


def test_training_samples_are_predicted_their_training_scores(service, fit):
    x = counts_like(X).with_cells((4, 8), np.nan)
    sheet = columns_csv(sample=X.rows, site=["b", "a"] * 15, age=range(30))
    model = fit(
        x=x,
        x_prepare=STEPS,
        x_groups=columns_csv(feature=X.columns[5:], group=GENES[5:]),
        keep_x=2,
        samples=sheet,
        study="site",
        covariates=["age"],
    )
    few = x.take([9, 4, 20], slice(None, None, -1)).transposed()
    predicted = run(service, kind="predict", model=model.job["id"], x=few, samples=sheet)
    scores = model.column("x_scores.csv")
    assert predicted.column("x_scores.csv") == pytest.approx({s: scores[s] for s in few.columns})


def test_a_job_that_is_shared_out_equals_one_on_prepared_data(service, fit):
    noise = np.random.default_rng(1).normal(size=(30, 6000))
    names = [*X.columns, *(f"n{number}" for number in range(6000))]
    x = counts_like(Matrix(X.rows, names, np.hstack([X.values, noise])))
    y = Y.take(slice(None, 1, -1))
    prepared = run(service, check_only=True, x=x, y=y, x_prepare=STEPS).text("x_prepared.csv")
    resampling = {"y": y, "bootstraps": 600, "permutations": 599}
    stepped = fit(x=x, x_prepare=STEPS, **resampling)
    plain = fit(x=prepared.encode(), **resampling)
    with closing(Backend(service.deployment.settings())) as backend:
        (stored,) = backend.database.read(select(jobs).filter_by(id=stepped.job["id"]))
    assert len(stored["parts"]) > 2, "It ran as one task."
    for path in ("x_loadings.csv", "x_scores.csv"):
        assert stepped.column(path) == pytest.approx(plain.column(path))
    rates = [[row["rate"] for row in each.rows("x_stability.csv")] for each in (stepped, plain)]
    assert rates[0] == rates[1]
    assert stepped.summary["p_value"] == plain.summary["p_value"]
    assert stepped.warnings["features_left_out"].count('"cg02"') == 1
