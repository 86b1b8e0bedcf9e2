"""The exported formulas reproduce the predictions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.library.public.notebook import GENES, SHEET, X, Y, fit

HOLES = X.mask(np.random.default_rng(0).random(X.shape) < 0.05)
O2PLS = {"y": Y, "method": "so2pls", "x_orthogonal": 1, "y_orthogonal": 1, "keep_x": 10}
O2PLS |= {"keep_y": "all"}
JOINT = {"method": "joint_sgpls", "study": "site", "x_groups": GENES, "keep_x": 3, "alpha": 0.5}
MODELS = {
    "classes": {"outcome": "grade"},
    "numbers and classes": {"outcome": ["level", "status"], "covariates": ["age", "sex"]},
    "o2pls": O2PLS,
    "o2pls with covariates": O2PLS | {"covariates": ["age", "grade"]},
    "o2pls of an outcome": {"outcome": "grade", "method": "o2pls", "components": 1}
    | {"x_orthogonal": 1},
    "canonical": {"y": Y, "mode": "canonical"},
    "pooled studies": {"y": Y, "study": "site", "covariates": ["age", "sex"]},
    "joint studies": JOINT | {"outcome": "status", "covariates": ["age"]},
    "unscaled": O2PLS | {"scale": False, "covariates": ["age"]},
    "missing cells": {"x": HOLES, "outcome": "level"},
    "missing cells and covariates": {"x": HOLES, "y": Y, "covariates": ["age"], "study": "site"},
    "steps": {"x": np.exp(X), "y": Y, "x_prepare": [{"step": "log", "offset": 0}]},
}


def terms(values):
    """A column for every term that a formula may have."""
    classes = pd.get_dummies(SHEET[["sex", "grade"]], prefix_sep="=", dtype=float)
    return pd.concat([values, SHEET["age"], classes], axis=1).assign(**{"(intercept)": 1.0})


def of_study(table, study):
    return table[table["study"] == study].drop(columns="study") if "study" in table else table


@pytest.mark.parametrize("name", MODELS)
def test_coefficients_reproduce_the_predictions(name):
    fields = {"x": X, "samples": SHEET} | MODELS[name]
    result = fit(**fields)
    predicted = result.predict(fields["x"], samples=SHEET).table("predictions").set_index("sample")
    values = terms(np.log2(fields["x"]) if name == "steps" else fields["x"])
    for study, own in values.groupby(SHEET["site"]):
        table = of_study(result.table("coefficients"), study).set_index("term")
        standard = ((own[table.index] - table["mean"]) / table["scale"]).fillna(0)
        found = standard @ table.drop(columns=["kind", "mean", "scale"])
        if "y" in fields:
            slopes = of_study(result.table("y_coefficients"), study).set_index("feature")
            found = own.join(found)[slopes.columns] @ slopes.T
        assert_allclose(found, predicted.loc[found.index, found.columns].astype(float), atol=1e-9)
