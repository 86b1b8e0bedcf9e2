"""Samples are matched by id, whichever way round the files are, and the rest are reported."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from jointpls.assemble.ids import match_ids
from tests.library.analyses.lab import Matrix, X, Y, as_csv, columns_csv

SHUFFLED = np.random.default_rng(0).permutation(30)


def assert_same_fit(result, expected):
    for path in ("x_loadings.csv", "y_loadings.csv", "x_scores.csv", "y_scores.csv"):
        assert result.column(path) == pytest.approx(expected.column(path), abs=1e-7)


@pytest.mark.parametrize("flip_x", [False, True])
@pytest.mark.parametrize("flip_y", [False, True])
def test_order_and_orientation_change_nothing(fit, flip_x, flip_y):
    x, y = X.take(columns=slice(None, None, -1)), Y.take(rows=SHUFFLED)
    result = fit(x=x.transposed() if flip_x else x, y=y.transposed() if flip_y else y)
    assert_same_fit(result, fit())
    assert result.summary["features"]["x"]["samples_in"] == ("columns" if flip_x else "rows")
    assert not result.warnings


def test_samples_that_one_file_lacks_are_left_out_and_named(fit):
    result = fit(x=X.take(rows=slice(0, 28)), y=Y.take(rows=slice(1, 30)))
    assert_same_fit(result, fit(x=X.take(rows=slice(1, 28)), y=Y.take(rows=slice(1, 28))))
    assert result.summary["samples"]["used"] == 27
    assert {row["id"]: row["reason"] for row in result.rows("left_out.csv")} == {
        "S00": "in x.csv but not in y.csv",
        "S28": "in y.csv but not in x.csv",
        "S29": "in y.csv but not in x.csv",
    }
    assert '"S28", "S29"' in result.warnings["samples_left_out"]


def test_a_sample_without_any_value_is_left_out(fit):
    result = fit(y=Y.with_cells(np.s_[3, :], np.nan))
    assert result.summary["samples"]["left_out"] == [
        {"reason": "with no value in y.csv", "count": 1, "ids": ["S03"]}
    ]


def test_no_sample_in_common_shows_ids_of_both_files(fit):
    message = fit(y=replace(Y, rows=[f"GSM{n}" for n in range(30)])).error("no_common_samples")
    assert all(part in message for part in ("x.csv", "y.csv", "S00", "GSM0", "by id"))


def test_two_samples_in_common_are_too_few(fit):
    y = replace(Y, rows=[*Y.rows[:2], *(f"other{n}" for n in range(28))])
    assert "2 usable samples" in fit(y=y).error("too_few_samples")


def test_a_few_shared_feature_names_leave_no_doubt(fit):
    assert fit(y=replace(Y, columns=["cg00", *Y.columns[1:]])).summary["samples"]["used"] == 30


def test_shared_samples_and_shared_features_ask_for_the_orientation(fit):
    y = replace(Y, columns=X.columns[:8])
    assert "samples_in" in fit(y=y).error("orientation_unclear")
    told = {field: {"samples_in": "rows"} for field in "xy"}
    assert fit(y=y, options=told).summary["samples"]["used"] == 30


def test_shared_genes_are_not_taken_for_samples(fit):
    rng, genes = np.random.default_rng(0), [f"G{n}" for n in range(900)]
    x = Matrix(genes, [f"rna_{n}" for n in range(10)], rng.random((900, 10)))
    y = Matrix(genes[:400], [f"protein_{n}" for n in range(10)], rng.random((400, 10)))
    assert "no sample in common" in fit(x=x, y=y).error("orientation_unclear")


def test_a_heading_shows_that_a_few_shared_ids_are_genes(fit):
    x, y = (replace(each.take(columns=slice(8)), corner="Gene symbol") for each in (X, Y))
    assert "no sample in common" in fit(x=x, y=y).error("orientation_unclear")


def test_a_cohort_with_more_samples_than_features_needs_no_hint(fit):
    rng, people = np.random.default_rng(0), [f"P{n}" for n in range(900)]
    x = Matrix(people, list("abcdefghijkl"), rng.random((900, 12)))
    y = Matrix(people, list("uvwxyz"), rng.random((900, 6)))
    assert fit(x=x, y=y).summary["samples"]["used"] == 900


def test_rewritten_ids_are_matched_with_a_warning(fit):
    result = fit(y=replace(Y, rows=[name.lower() for name in Y.rows]))
    assert_same_fit(result, fit())
    assert '"S00" in x.csv was taken for "s00" in y.csv' in result.warnings["ids_rewritten"]


def test_ids_that_several_spellings_fit_are_refused(fit):
    x, y = replace(X, rows=["ab", "Ab", *X.rows[2:]]), replace(Y, rows=["AB", *Y.rows[1:]])
    assert '"ab", "Ab"' in fit(x=x, y=y).error("ambiguous_ids")


def test_a_sheet_limits_the_samples(fit):
    result = fit(samples=columns_csv(sample=X.rows[:20], age=range(20)))
    assert_same_fit(result, fit(x=X.take(rows=slice(20)), y=Y.take(rows=slice(20))))


@pytest.mark.parametrize(
    ("ids", "others", "places"),
    [
        (["X123", "X7"], ["7", "123"], [1, 0]),
        (["0007", "1002"], ["1002", "7"], [1, 0]),
        (["TCGA.A1.01", "pat 1"], ["pat.1", "TCGA-A1-01"], [1, 0]),
        (["a", "A"], ["A", "a"], [1, 0]),
        (["CD4+"], ["CD4-"], [-1]),
        (["S1"], ["S01"], [-1]),
        (["a.b"], ["a-b", "a b"], [-1]),
        (["07", "007"], ["7"], [-1, -1]),
    ],
)
def test_which_spellings_match(ids, others, places):
    assert match_ids(pa.array(ids), pa.array(others)).places.tolist() == places


def numbered(matrix, corner, start=1):
    return replace(matrix, rows=list(range(start, start + len(matrix.rows))), corner=corner)


@pytest.mark.parametrize(
    ("corner", "start"), [("", 0), ("", 1), ("Unnamed: 0", 0), ("row ID", 1), ("Peak", 1)]
)
def test_row_numbers_are_never_paired(fit, corner, start):
    result = fit(x=numbered(X, corner, start), y=numbered(Y, corner, start))
    assert "count its rows" in result.error("no_common_samples")


def test_row_numbers_are_not_paired_though_the_samples_are_known_to_be_rows(fit):
    told = {field: {"samples_in": "rows"} for field in "xy"}
    fit(x=numbered(X, ""), y=numbered(Y, "sample"), options=told).error("no_common_samples")


def test_numbered_peaks_are_not_paired_with_each_other_or_with_numbered_samples(fit):
    positive = numbered(X.transposed(), "id")
    negative = replace(positive, columns=[f"{name}_neg" for name in X.rows])
    fit(x=positive, y=negative).error("no_common_samples")
    sheet = columns_csv(sample=range(1, 21), age=range(20))
    fit(x=positive, samples=sheet, outcome="age").error("no_common_samples")


def test_a_sheets_row_numbers_are_not_paired(fit):
    sheet = columns_csv(**{"": range(1, 31), "diet": ["a", "b"] * 15, "age": range(30)})
    result = fit(x=numbered(X, "sample"), samples=sheet, outcome="age")
    assert "in samples.csv seem to count" in result.error("no_common_samples")


def test_columns_that_r_numbered_are_not_paired(fit):
    x, y = (replace(each, rows=[f"V{n + 1}" for n in range(30)]).transposed() for each in (X, Y))
    fit(x=x, y=y).error("no_common_samples")


@pytest.mark.parametrize(("corner", "turn"), [("sample", False), ("id", False), ("gene", True)])
def test_samples_may_be_numbered(fit, corner, turn):
    x, y = (
        numbered(each, corner).transposed() if turn else numbered(each, corner) for each in (X, Y)
    )
    assert fit(x=x, y=y).column("x_loadings.csv") == pytest.approx(fit().column("x_loadings.csv"))


def test_the_samples_of_a_traw_are_known_by_the_families_in_the_sheet(fit):
    families = [f"fam_{n // 3}" for n in range(30)]
    names = ["CHR", "SNP", "(C)M", "POS", "COUNTED", "ALT", *map("{}_{}".format, families, X.rows)]
    rows = (
        [1, name, 0, 5, "A", "G", *cells] for name, cells in zip(X.columns, X.values.T, strict=True)
    )
    sheet = columns_csv(FID=families, IID=X.rows, age=range(30))
    result = fit(x=as_csv([names, *rows]), samples=sheet, outcome="age")
    assert_allclose(
        result.numbers("x_scores.csv"), fit(samples=sheet, outcome="age").numbers("x_scores.csv")
    )


GAPPED = [number for number in range(1, 33) if number not in (4, 17)]


def behind_numbers(matrix, numbers, headings):
    rows = zip(numbers, matrix.rows, matrix.values.tolist(), strict=True)
    return as_csv([[*headings, *matrix.columns], *([n, name, *cells] for n, name, cells in rows)])


@pytest.mark.parametrize(
    "headings", [("No", "Sample"), ("index", "Tag"), ("#", "Tag"), ("", "Tag")]
)
@pytest.mark.parametrize("numbers", [range(1, 31), GAPPED])
def test_samples_are_paired_by_the_ids_behind_their_row_numbers(fit, headings, numbers):
    x, y = (behind_numbers(each, numbers, headings) for each in (X, Y.take(rows=SHUFFLED)))
    assert_same_fit(fit(x=x, y=y), fit())


@pytest.mark.parametrize("corner", ["", "No.", "index"])
@pytest.mark.parametrize("numbers", [GAPPED, GAPPED[::-1]])
def test_filtered_and_sorted_row_numbers_are_not_paired(fit, corner, numbers):
    x, y = (replace(each, rows=numbers, corner=corner) for each in (X, Y))
    assert "count its rows" in fit(x=x, y=y).error("no_common_samples")
    sheet = columns_csv(**{corner: numbers, "diet": ["a", "b"] * 15, "age": range(30)})
    result = fit(x=replace(x, corner="sample"), samples=sheet, outcome="age")
    assert "in samples.csv seem to count" in result.error("no_common_samples")


@pytest.mark.parametrize(("corner", "numbers"), [("", range(101, 131)), ("id", GAPPED)])
def test_numbers_that_do_not_count_rows_are_ids(fit, corner, numbers):
    x, y = (replace(each, rows=list(numbers), corner=corner) for each in (X, Y))
    assert fit(x=x, y=y).column("x_loadings.csv") == pytest.approx(fit().column("x_loadings.csv"))
