"""Figures: valid for Plotly, and true to the tables."""

import csv
import html
import io
import json
import re
from datetime import datetime

import numpy as np
import plotly.graph_objects as go
import pyarrow as pa
import pytest

from jointpls.report import figures
from jointpls.report.finished import Finished
from jointpls.report.queries import FigureView
from tests.library.analyses.lab import GENE_MAP, X, run, sheet
from tests.library.report.examples import (
    AGE,
    KINDS,
    LOOKALIKES,
    SITE,
    STATUS,
    example,
    get,
    records,
)


def figure(result, name, **options):
    return get(result, f"figures/{name}", **options).json()


def markers(view):
    return [trace for trace in view["plotly"]["data"] if trace.get("mode") == "markers"]


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_every_choice_of_every_figure_is_valid_and_shows_no_markup(service, kind):
    result = example(service, kind)
    for entry in get(result, "figures").json()["items"]:
        changes = [
            {option["name"]: choice["value"]}
            for option in entry["options"]
            for choice in option["choices"]
            if choice["value"] != option["value"]
        ]
        for options in [{}, *changes]:
            view = FigureView.model_validate(figure(result, entry["name"], **options))
            go.Figure(view.plotly)
            assert {each["type"] for each in view.plotly["data"]} <= {"scatter", "bar", "heatmap"}
            text = json.dumps(view.plotly)
            assert not any(markup in text for markup in ("<b>", "<img", "</script", "&lt"))
        lines = list(
            csv.reader(io.StringIO(get(result, f"figures/{view.name}/data.csv", **options).text))
        )
        assert lines[0] == [column.name for column in view.table.columns]
        assert len(lines) - 1 == len(view.table.rows)


def test_the_examples_have_every_figure_between_them(service):
    listed = [get(example(service, kind), "figures").json()["items"] for kind in KINDS]
    every = {each.name for part in figures.PARTS.values() for each in part}
    assert {each["name"] for items in listed for each in items} == every


def test_each_sample_is_drawn_at_its_scores_in_its_class(service):
    result = example(service, "blocks")
    view = figure(result, "scores", block="y", component="comp2", colour=SITE)
    scores = {row["sample"]: row for row in result.rows("y_scores.csv")}
    sites = {row["sample"]: row[SITE] for row in result.rows("samples.csv")}
    for trace in markers(view):
        for label, x, y in zip(trace["hovertext"], trace["x"], trace["y"], strict=True):
            row = scores.pop(html.unescape(label))
            assert (x, y) == pytest.approx((float(row["comp2"]), float(row["comp1"])), abs=1e-4)
            assert sites[row["sample"]] == html.unescape(trace["name"])
    assert not scores
    assert len({trace["marker"]["symbol"] for trace in markers(view)}) == 2


def test_an_ellipse_is_the_95_percent_contour_of_its_class(service):
    view = figure(example(service, "blocks"), "scores", colour=STATUS)
    outline, cloud = (np.array([each["x"], each["y"]]) for each in view["plotly"]["data"][::2])
    offsets = outline - cloud.mean(axis=1, keepdims=True)
    squares = np.einsum("in,ij,jn->n", offsets, np.linalg.inv(np.cov(cloud)), offsets)
    assert squares == pytest.approx(5.991, abs=0.01)


def test_numbers_colour_on_a_scale_and_a_sample_without_one_is_still_drawn(service):
    absent, known = markers(figure(example(service, "blocks"), "scores", colour=AGE))
    assert (len(absent["x"]), len(known["marker"]["color"])) == (1, 29)


def test_heat_map_cells_are_the_edges_and_ids_stay_names(service):
    result = example(service, "blocks")
    plotly = figure(result, "heat_map")["plotly"]
    edges = records(get(result, "tables/edges.csv", where="component=comp1", limit=1000).json())
    stored = {(row["x_feature"], row["y_feature"]): row["correlation"] for row in edges}
    x_axis, y_axis = plotly["layout"]["xaxis"], plotly["layout"]["yaxis"]
    for name in LOOKALIKES:
        column = [row[x_axis["ticktext"].index(name)] for row in plotly["data"][0]["z"]]
        expected = [stored[html.unescape(each), name] for each in y_axis["ticktext"]]
        assert column == pytest.approx(expected, abs=1e-5)


def test_the_choice_the_null_and_the_shares_are_those_of_the_job(service):
    result = example(service, "blocks")
    star = figure(result, "cv_sparsity")["plotly"]["data"][-1]
    assert (star["name"], star["x"]) == ("Chosen", result.summary["settings"]["keep_x"][:1])
    assert sum(figure(result, "permutation")["plotly"]["data"][0]["y"]) == 39
    x, _ = records(figure(result, "variance")["table"])
    assert x["joint"] == result.summary["variance"]["x_explained"]
    assert x["joint"] + x["orthogonal"] + x["residual"] == pytest.approx(1)


def test_effects_are_drawn_with_their_intervals_beside_their_gene(service):
    result = example(service, "studies")
    plotly = figure(result, "effects")["plotly"]
    stored = {(row["id"], row["study"]): row for row in result.rows("pleiotropy.csv")}
    for trace in plotly["data"]:
        for x, y, below in zip(trace["x"], trace["y"], trace["error_x"]["arrayminus"], strict=True):
            gene = plotly["layout"]["yaxis"]["ticktext"][round(y)]
            row = stored[html.unescape(gene), html.unescape(trace["name"])]
            assert (x, x - below) == pytest.approx(
                (float(row["effect"]), float(row["low"])), abs=1e-4
            )
    assert len(plotly["data"]) == 2


def test_only_an_unsupported_result_carries_the_warning_in_its_figures(service):
    assert (
        "noise" in figure(example(service, "noise"), "scores")["plotly"]["layout"]["title"]["text"]
    )
    assert "title" not in figure(example(service, "blocks"), "scores")["plotly"]["layout"]


def test_what_a_figure_cannot_do_is_refused_with_what_it_can(service):
    result = example(service, "blocks")
    assert '"comp1", "comp2"' in get(result, "figures/scores", 422, component="comp9").text.replace(
        "\\", ""
    )
    assert "no options" in get(result, "figures/variance/data.csv", 422, block="x").json()["detail"]
    assert get(result, "figures/scores", 422, color="x").json()["code"] == "unknown_field"
    assert get(result, "figures/manhattan", 404).json()["code"] == "figure_not_found"


def test_a_million_snps_stay_light_and_keep_every_strong_one():
    count, rng = 1_000_000, np.random.default_rng(0)
    p = rng.random(count)
    p[::10_000], p[0], p[1] = 1e-9, 0, np.nan
    columns = {
        "feature": pa.array(np.arange(count)).cast(pa.string()),
        "chromosome": pa.array(1 + np.arange(count) % 22).cast(pa.string()),
        "position": rng.integers(1, 10**8, count),
        "p_two_sided": p,
    }
    contents = {"asset.csv": pa.table(columns), "summary.json": b'{"settings": {"x": "id"}}'}
    job = Finished("id", datetime.now(), {}, {}, [], contents)
    for name in ("qq", "manhattan"):
        view = figures.view(job, figures.available(job)[name], {"test": "two_sided"})
        assert len(json.dumps(view, allow_nan=False)) < 600_000
        assert ("λ = 1.00" in view["note"]) == (name == "qq")
    drawn = {int(row["feature"]) for row in records(view["table"])}
    assert drawn >= set(np.flatnonzero(p < 5e-4).tolist())
    assert view["plotly"]["layout"]["xaxis"]["ticktext"] == [str(n) for n in range(1, 23)]
    assert len(markers(view)[-1]["x"]) == np.count_nonzero(p <= 0.05 / count)


def test_the_tuning_curve_runs_along_the_setting_that_was_tuned(service):
    request = {"samples": sheet(), "outcome": "status", "x_groups": GENE_MAP, "method": "sgpls"}
    request |= {"components": 1, "keep_x": 3, "bootstraps": 0, "permutations": 0}
    result = run(service, x=X, cv={"alpha": [0.1, 0.5], "performance": False}, **request)
    line, star = figure(result, "cv_sparsity")["plotly"]["data"]
    assert (line["x"], star["x"]) == ([0.1, 0.5], [result.summary["settings"]["alpha"]])


@pytest.mark.parametrize("kind", ["studies", "association"])
def test_an_effect_on_a_class_names_its_column(service, kind):
    axis = figure(example(service, kind), "effects")["plotly"]["layout"]["xaxis"]
    assert re.search("status.* = c", axis["title"]["text"])
