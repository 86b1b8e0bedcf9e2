"""Requests that cannot work say why, and those that barely can give finite results."""

import numpy as np
import pytest

from tests.library.analyses.lab import COLUMNS, X, Y, assert_finite, columns_csv, noise, run, sheet

QUICK = {"cv": {"repeats": 1}, "bootstraps": 10, "permutations": 19}
STATUS = {"samples": sheet(), "outcome": "status"}


@pytest.mark.parametrize(
    ("asked", "code", "advice"),
    [
        ({"x": X.take(slice(3)), "y": Y}, "cannot_tune", "give components, x_orthogonal"),
        (STATUS | {"samples": sheet(status=["a"] + ["b"] * 29)}, "class_too_small", "Merge it"),
        (
            STATUS | {"samples": sheet(status=["a", "b"] * 2 + ["a"] * 26), "study": "site"},
            "constant_outcome",
            'study "north"',
        ),
        (
            STATUS | {"samples": sheet(copy=COLUMNS["status"]), "covariates": ["copy"]},
            "no_variation",
            "Leave out the covariate",
        ),
        (
            {"samples": sheet(copy=COLUMNS["level"]), "outcome": "level", "covariates": ["copy"]},
            "no_variation",
            "Leave out the covariate",
        ),
        (
            STATUS | {"samples": sheet(status=["a"] * 2 + ["b"] * 28), "subject": "family"},
            "cannot_tune",
            'share one "family"',
        ),
    ],
)
def test_what_the_data_rule_out_fails_with_the_remedy(service, asked, code, advice):
    assert advice in run(service, **{"x": X} | asked).error(code)


@pytest.mark.parametrize(
    ("asked", "advice"),
    [
        ({"cv": False, "components": 1}, "Give x_orthogonal, y_orthogonal, keep_x, keep_y"),
        ({"cv": {"fold": 3}}, 'Did you mean "folds"'),
        ({"cv": 5}, 'cv must be an object such as {"folds": 5}, or false'),
        ({"cv": {"rule": "1se"}}, "cv.rule should be 'one_se'"),
        ({"cv": {"keep_x": [5]}, "keep_x": 5}, "Leave out one of the two"),
        ({"x_prepare": [{"step": "log", "ofset": 1}]}, 'Did you mean "offset"'),
        ({"x_window": {"base": 1}}, 'Did you mean "bases"'),
    ],
)
def test_what_the_request_rules_out_is_refused_at_submission(service, asked, advice):
    response = service.client.post("/jobs", json={"x": "a", "y": "b"} | asked)
    assert response.status_code == 422
    assert advice in response.json()["detail"]


def small(samples, **columns):
    ids = noise(samples, 1).rows
    return columns_csv(sample=ids, **{k: (list(v) * samples)[:samples] for k, v in columns.items()})


def odd_shapes():
    six, twelve = noise(6, 20), noise(12, 20)
    one_group = columns_csv(feature=six.columns, group=["G"] * 20)
    classes = {"outcome": "kind", "samples": small(12, kind="ab")}
    lacking = {"outcome": "kind", "study": "site"}
    lacking["samples"] = small(12, kind="aabbccaaabbb", site="nnnnnnssssss")
    yield "six samples", {"x": six, "y": noise(6, 4, 1)}
    yield "six in two classes", classes | {"x": six}
    yield "six in three classes", {"x": six, "outcome": "kind", "samples": small(6, kind="abc")}
    yield "one feature each", {"x": noise(8, 1), "y": noise(8, 1, 1)}
    yield "one feature, classes", classes | {"x": noise(12, 1)}
    yield (
        "canonical",
        {"x": noise(7, 3), "y": noise(7, 2, 1), "method": "spls", "mode": "canonical"},
    )
    yield "one group", {"x": six, "y": noise(6, 4, 1), "x_groups": one_group}
    yield "one group, classes", classes | {"x": twelve, "x_groups": one_group}
    yield "a study lacks a class", lacking | {"x": twelve}
    yield "pooled studies", lacking | {"x": twelve, "method": "spls"}
    yield "studies of three", lacking | {"x": six, "samples": small(6, kind="aab", site="nnnsss")}
    yield "constants", {"x": twelve.with_cells(np.s_[:, 1:], 1.0), "y": noise(12, 3, 1)}
    yield "one cell varies", classes | {"x": twelve.with_cells(np.s_[1:], 0.0)}
    yield "x is y", {"x": twelve, "y": twelve}
    yield "o2pls, classes", classes | {"x": twelve, "method": "o2pls"}
    yield "so2pls, numbers", {"x": twelve, "method": "so2pls", "samples": sheet(), "outcome": "age"}
    yield "gaps", {"x": six.with_cells(np.s_[1:, :9], np.nan), "y": six, "missing": "low_rank"}
    yield (
        "covariates",
        {"x": six, "y": noise(6, 4, 1), "samples": sheet(), "covariates": ["age", "sex", "site"]},
    )
    yield (
        "paired",
        classes
        | {
            "x": twelve,
            "samples": small(12, kind="ab", pair="aabbccddeeff"),
            "subject": "pair",
        },
    )
    yield "three, fixed", {"x": noise(3, 5), "y": noise(3, 2, 1), "method": "pls", "components": 1}


@pytest.mark.parametrize("asked", [pytest.param(asked, id=name) for name, asked in odd_shapes()])
def test_small_odd_data_give_finite_results(service, asked):
    rows = {field: {"samples_in": "rows"} for field in "xy"}
    assert_finite(run(service, rows, **QUICK | asked))
