"""Outcomes, studies and covariates from the sample sheet."""

from dataclasses import replace

import numpy as np
import pytest

from tests.library.analyses.lab import GENE_MAP, TRUTH, X, Y, columns_csv

LEVEL = TRUTH.scores[0]
STATUS = ["case" if value > 0 else "control" for value in LEVEL]
STUDY = ["north", "south"] * 15
AGE = np.random.default_rng(1).integers(20, 80, 30)


def sheet(**columns):
    return columns_csv(sample=X.rows, **{"level": LEVEL, "status": STATUS, "age": AGE} | columns)


def test_a_numeric_outcome_gives_loadings_proportional_to_correlations(fit):
    result = fit(samples=sheet(), outcome="level", keep_x="all")
    expected = np.corrcoef(X.values.T, LEVEL)[-1, :-1]
    loadings = np.array(list(result.column("x_loadings.csv").values()))
    assert abs(loadings @ expected) == pytest.approx(np.linalg.norm(expected))
    assert result.summary["settings"]["method"] == "spls"
    assert not any(path.startswith("gene_lists/y_") for path in result.job["files"])


def test_text_and_two_values_are_both_classes(fit):
    words = fit(samples=sheet(), outcome="status")
    digits = fit(
        samples=sheet(status=[int(each == "control") for each in STATUS]), outcome="status"
    )
    assert list(words.column("y_loadings.csv")) == ["case", "control"]
    assert list(digits.column("y_loadings.csv")) == ["0", "1"]
    assert digits.column("x_loadings.csv") == pytest.approx(words.column("x_loadings.csv"))


def test_several_outcomes_and_a_column_name_in_another_case(fit):
    result = fit(samples=sheet(), outcome=["Level", "status"])
    assert list(result.column("y_loadings.csv")) == ["level", "status=case", "status=control"]


def test_classes_typed_in_another_case_are_one_class(fit):
    result = fit(samples=sheet(status=[STATUS[0].upper(), *STATUS[1:]]), outcome="status")
    assert list(result.column("y_loadings.csv")) == ["case", "control"]
    assert STATUS[0].upper() in result.warnings["classes_merged"]


def test_samples_without_an_outcome_or_covariate_are_left_out(fit):
    samples = sheet(status=["", *STATUS[1:]], age=[*AGE[:-1], "NA"])
    result = fit(samples=samples, outcome="status", covariates=["age"])
    assert {row["id"]: row["reason"] for row in result.rows("left_out.csv")} == {
        "S00": 'with no "status" in samples.csv',
        "S29": 'with no "age" in samples.csv',
    }


def test_covariates_equal_regressing_them_out_first(fit):
    design = np.column_stack([np.ones(30), AGE, np.array(STUDY) == "north"])
    x, y = (
        replace(m, values=m.values - design @ np.linalg.pinv(design) @ m.values) for m in (X, Y)
    )
    adjusted = fit(samples=sheet(site=STUDY), covariates=["age", "site"])
    assert adjusted.column("x_loadings.csv") == pytest.approx(
        fit(x=x, y=y).column("x_loadings.csv")
    )


def test_a_batch_effect_vanishes_within_studies_and_scores_keep_the_file_order(fit):
    shifted = X.with_cells(np.s_[::2], X.values[::2] * 3 + 50)
    plain, batch = (fit(x=x, samples=sheet(study=STUDY), study="study") for x in (X, shifted))
    assert batch.column("x_scores.csv") == pytest.approx(plain.column("x_scores.csv"))
    assert list(batch.column("x_scores.csv")) == X.rows
    assert abs(np.corrcoef(list(batch.column("x_scores.csv").values()), LEVEL)[0, 1]) > 0.8


def test_joint_sgpls_shows_opposite_effects_as_opposite_signs(fit):
    samples = sheet(study=STUDY, level=LEVEL * np.tile([1, -1], 15))
    request = {"outcome": "level", "study": "study", "keep_x": 2, "alpha": 0.1}
    result = fit(samples=samples, x_groups=GENE_MAP, **request)
    rows = result.rows("x_loadings.csv")
    north, south = (
        np.array([float(row["comp1"]) for row in rows if row["study"] == study])
        for study in ("north", "south")
    )
    assert np.array_equal(np.sign(north), np.sign(TRUTH.loadings[0]))
    assert np.array_equal(np.sign(south), -np.sign(TRUTH.loadings[0]))
    assert len(result.rows("x_selected.csv")) == 20
    assert len(result.genes("x_comp1")) == 2
    assert result.genes("x_comp1_up") == result.genes("x_comp1_down") == []


@pytest.mark.parametrize(
    ("columns", "asked", "code", "mentions"),
    [
        ({}, {"outcome": "staus"}, "unknown_column", 'Did you mean "status"'),
        ({"level": ["<LOD", *LEVEL[1:]]}, {"outcome": "level"}, "not_a_number", '"S00"'),
        ({"status": ["case"] * 30}, {}, "constant_outcome", "every sample"),
        ({"status": ["relapse", *STATUS[1:]]}, {}, "class_too_small", '"relapse"'),
        ({"status": ["AA", "Aa", "aa"] * 10}, {}, "ambiguous_classes", "letter case"),
        ({"site": STATUS}, {"study": "site"}, "constant_outcome", 'study "case"'),
        ({"site": ["far", *STUDY[1:]]}, {"study": "site"}, "too_few_samples", 'Study "far"'),
        ({"copy": STATUS}, {"covariates": ["copy"]}, "no_variation", "covariate"),
    ],
)
def test_a_sheet_that_cannot_work_says_why(fit, columns, asked, code, mentions):
    result = fit(samples=sheet(**columns), **{"outcome": "status"} | asked)
    assert mentions in result.error(code)
