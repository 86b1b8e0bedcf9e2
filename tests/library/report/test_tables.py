"""Pages of result tables."""

import numpy as np
import pyarrow as pa
import pytest

from jointpls.report.queries import TablePage
from jointpls.report.sheet import colourings
from jointpls.report.tables import first_rows
from tests.library.analyses.lab import noise, run
from tests.library.report.examples import example, get, records


@pytest.fixture
def result(service):
    return example(service, "blocks")


def rows(result, path, **query):
    return records(get(result, f"tables/{path}", **query).json())


def test_every_csv_is_a_table_with_the_same_shape(result):
    for path in (path for path in result.job["files"] if path.endswith(".csv")):
        page = TablePage.model_validate(get(result, f"tables/{path}").json())
        assert page.total == len(result.rows(path))
        assert ",".join(each.name for each in page.columns) == result.text(path).splitlines()[0]


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("column", ["rate", "feature", "component", "stable", "low"])
def test_pages_add_up_to_the_sorted_table_with_gaps_last(result, column, descending):
    whole = rows(result, "x_stability.csv", limit=1000)
    known = [row for row in whole if row[column] is not None]
    expected = sorted(known, key=lambda row: row[column], reverse=descending)
    query = {"sort": column, "descending": descending}
    pages = [
        rows(result, "x_stability.csv", offset=offset, limit=limit, **query)
        for offset, limit in ((0, 5), (5, 100), (105, 100), (205, 100))
    ]
    assert [row for page in pages for row in page] == expected + [
        row for row in whole if row[column] is None
    ]


@pytest.mark.parametrize("descending", [False, True])
def test_the_shortcut_to_the_first_rows_agrees_with_a_full_sort(descending):
    rng = np.random.default_rng(0)
    for gaps in (0.1, 0.999):
        values = np.where(rng.random(2000) < gaps, np.nan, rng.integers(0, 300, 2000))
        for column in (pa.array(values), pa.array(values, from_pandas=True)):
            found = first_rows(pa.chunked_array([column]), 20, descending=descending)
            expected = np.argsort(-values if descending else values, kind="stable")[:20]
            assert found.to_pylist() == expected.tolist()


def test_search_is_literal_and_ignores_case_and_conditions_narrow_it(result):
    found = rows(result, "x_groups.csv", search="</SCRIPT>g1", where="component=comp2")
    assert sorted(row["group"].split("G")[1] for row in found) == ["1", "10", "11"]
    assert rows(result, "x_groups.csv", search=".*") == []
    chosen = rows(result, "x_groups.csv", where=["selected=true", "component=comp1"])
    assert len(chosen) == result.summary["components"][0]["x_groups_selected"]


def test_the_selection_has_each_features_own_stability_in_each_study(service):
    result = example(service, "studies")
    stored = {
        (row["feature"], row["study"]): row for row in rows(result, "x_stability.csv", limit=1000)
    }
    selection = rows(result, "x_selection", limit=1000)
    assert len(selection) == len(result.rows("x_selected.csv"))
    for row in selection:
        assert stored[row["feature"], row["study"]].items() <= row.items()


def test_a_matrix_of_samples_shows_its_first_columns(service):
    x = noise(4, 150)
    result = run(service, {"x": {"samples_in": "rows"}}, x=x, check_only=True)
    page = get(result, "tables/x_prepared.csv", sort=x.columns[3]).json()
    assert (page["width"], len(page["columns"])) == (151, 101)
    assert [row[1:] for row in page["rows"]] == x.values[x.values[:, 3].argsort(), :100].tolist()


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("sort", "nothing"),
        ("sort", ""),
        ("where", "selected"),
        ("where", "selected=maybe"),
        ("where", "rate=1"),
        ("where", "nothing=1"),
        ("limit", 0),
        ("limit", 1001),
        ("offset", -1),
        ("offset", 10**30),
        ("search", "x" * 201),
        ("order", "rate"),
    ],
)
def test_a_bad_parameter_is_named(result, field, value):
    problem = get(result, "tables/x_groups.csv", 422, **{field: value}).json()
    assert problem["errors"][0]["field"].startswith(field)


def test_only_the_jobs_own_tables_are_served(result):
    assert '"x_groups.csv"?' in get(result, "tables/x_group.csv", 404).json()["detail"]
    for path in ("summary.json", "report.html", "..%2Fresults.bundle"):
        assert get(result, f"tables/{path}", 404).json()["code"] == "table_not_found"


def test_sheet_columns_are_classes_or_numbers_and_names_are_neither():
    columns = {
        "sample": list("abcdefghijkl"),
        "name": list("ABCDEFGHIJKL"),
        "age": [None, *map(str, range(11))],
        "dose": ["10", "2", "2.0"] * 4,
        "Site": list(map(str, range(12))),
        "state": ["Case", "case", "Case", "control"] * 3,
        "species": ["mouse"] * 12,
    }
    found = colourings(pa.table(columns), first=["state"], classes=["site"], last=[])
    assert [(name, each.classes) for name, each in found.items()] == [
        ("state", ["Case", "control"]),
        ("dose", ["2", "10"]),
        ("age", None),
        ("Site", columns["Site"]),
    ]
    assert found["dose"].cells().to_pylist() == ["10", "2", "2"] * 4
