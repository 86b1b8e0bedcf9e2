"""`check_only` through the service: what a fit would be given."""

import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.library.analyses.lab import Matrix, X, Y, columns_csv, run

DATA = Path(__file__).parents[2] / "data"
COUNTS = (DATA / "normalise/counts.csv").read_bytes()
IN_ROWS = {"x": {"samples_in": "rows"}}


@pytest.fixture
def check(service):
    return lambda **request: run(service, check_only=True, **request)


def matrix_of(text):
    header, *rows = csv.reader(text.splitlines())
    values = np.array([[float(cell or "nan") for cell in row[1:]] for row in rows])
    return Matrix([row[0] for row in rows], header[1:], values)


def assert_same(text, expected, tolerance=0.0):
    found = matrix_of(text)
    assert (found.rows, found.columns) == (expected.rows, expected.columns)
    assert_allclose(found.values, expected.values, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(
    ("answer", "lengths_kind"),
    [
        ("cpm_raw", None),
        ("cpm_tmm", None),
        ("logcpm_tmm", None),
        ("rpkm_raw", "matrix"),
        ("rpkm_tmm", "samples"),
        ("logrpkm_raw", "groups"),
    ],
)
def test_normalisations_equal_edger(service, check, answer, lengths_kind):
    step = {"step": "counts", "tmm": "tmm" in answer, "log": "log" in answer}
    if lengths_kind:
        lengths = service.upload(DATA / "normalise/gene_lengths.csv", lengths_kind)
        step |= {"unit": "rpkm", "lengths": lengths}
    result = check(x=COUNTS, x_prepare=[step], options=IN_ROWS)
    expected = matrix_of((DATA / f"normalise/{answer}.csv").read_text())
    assert_same(result.text("x_prepared.csv"), expected, 1e-10)
    assert "raw_counts" not in result.warnings
    assert result.summary["features"]["x"]["constant"] == 5  # the genes without a read


@pytest.mark.parametrize(("fractional", "warned"), [(0, True), (0.5, True), (1, False)])
def test_raw_counts_get_a_warning_even_if_some_are_estimated(check, fractional, warned):
    counts, random = matrix_of(COUNTS.decode()), np.random.default_rng(0)
    parts = random.random(counts.values.shape) * (random.random(counts.values.shape) < fractional)
    result = check(x=replace(counts, values=counts.values + parts), options=IN_ROWS)
    assert ('{"step": "counts"} to x_prepare' in result.warnings.get("raw_counts", "")) == warned


def test_x_alone_is_oriented_by_its_heading_or_not_at_all(check):
    by_genes = check(x=replace(X.transposed(), corner="cpg"))
    by_samples = check(x=replace(X, corner="sample_id"))
    for result in (by_genes, by_samples):
        assert_same(result.text("x_prepared.csv"), X)
    assert "samples_in=columns" in by_samples.warnings["orientation_guessed"]
    assert "samples_in" in check(x=X).error("orientation_unclear")


def test_two_matrices_and_a_sheet_are_shown_paired_in_the_order_of_x(check):
    sheet = columns_csv(id=[name.lower() for name in X.rows[:0:-1]], site=["a", "b"] * 14 + ["a"])
    y = Y.take(slice(-2, None, -1)).transposed()
    result = check(x=X, y=y, samples=sheet, study="site")
    assert_same(result.text("x_prepared.csv"), X.take(slice(1, -1)))
    assert_same(result.text("y_prepared.csv"), Y.take(slice(1, -1)))
    shown = [(row["sample"], row["site"]) for row in result.rows("samples.csv")]
    assert shown == list(zip(X.rows[1:-1], ["a", "b"] * 14, strict=True))
    assert {row["id"] for row in result.rows("left_out.csv")} == {"S00", "S29"}
    assert "ids_rewritten" in result.warnings
    assert result.summary["memory_bytes"] > X.values.nbytes
    assert "x_loadings.csv" not in result.job["files"]


def test_steps_see_the_paired_samples_and_every_feature(check):
    """Ungrouped features count towards a sample's centre, and go only afterwards."""
    x = replace(X, values=np.exp(X.values)).with_cells((3, 5), np.nan).with_cells((0, 7), -1)
    x = x.with_cells((slice(2, None), 9), np.nan)
    result = check(
        x=x.transposed(),
        y=Y.take(slice(None, 0, -1)),
        samples=columns_csv(sample=X.rows, site=["b", "a"] * 15),
        study="site",
        x_groups=columns_csv(feature=X.columns[4:], group=["A", "B"] * 28),
        x_prepare=[{"step": "filter", "max_missing": 0.5}, {"step": "clr"}],
    )
    kept = x.take(slice(1, None), np.arange(60) != 9)
    logs = np.log(kept.values)
    expected = replace(kept, values=logs - np.nanmean(logs, axis=1, keepdims=True))
    assert_same(result.text("x_prepared.csv"), expected.take(columns=slice(4, None)), 1e-12)
    usage = result.summary["features"]["x"]
    assert [each["ids"] for each in usage["left_out"]] == [["cg09"], X.columns[:4]]
    assert usage["missing_cells"] == 1
    assert [row["group"] for row in result.rows("x_map.csv")].count("B") == 27


def test_a_step_that_cannot_apply_names_its_cell(check):
    x = replace(X, values=np.exp(X.values)).with_cells((3, 5), 0)
    message = check(x=x, y=Y, x_prepare=[{"step": "log"}]).error("step_cannot_apply")
    assert 'x.csv, sample "S03", feature "cg05": the value is 0' in message


def test_ids_like_formulas_survive_an_export_and_a_new_upload(service, check):
    x = replace(X.take(slice(4), slice(4)), rows=["=1+1", "@a", "-b", "c"])
    x = replace(x, columns=["+p", "=SUM(A1)", "'q", "-2"])
    first = check(x=x, options=IN_ROWS)
    exported = first.text("x_prepared.csv")
    assert exported.startswith("sample,'+p,'=SUM(A1),'q,-2\n'=1+1,")
    assert "csv_text_guarded" in first.warnings
    again = service.upload(exported.encode(), "matrix", samples_in="rows")
    header, *rows = service.dataset(again)["preview"]
    assert (header[1:], [row[0] for row in rows]) == (x.columns, x.rows)
    assert_array_equal(matrix_of(check(x=again).text("x_prepared.csv")).values, x.values)
