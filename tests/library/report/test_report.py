"""report.html as a file, and the methods paragraph."""

import json
import re
from html.parser import HTMLParser

import numpy as np
import pytest

from jointpls.report import offline
from tests.library.analyses.lab import COLUMNS, FIT_ONLY, GENE_MAP, Matrix, X, noise, run, sheet
from tests.library.report.examples import ATTACK, KINDS, SITE, example, get, records


class Report(HTMLParser):
    def __init__(self, result):
        super().__init__()
        self.tags, self.addresses, self.text = [], [], ""
        self.source = result.text("report.html")
        self.feed(self.source)
        self.methods = self.text[
            self.text.index("ready for a manuscript") : self.text.index("Copy methods")
        ]

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data if self.tags[-1:] not in (["script"], ["style"]) else ""

    @property
    def data(self):
        return json.loads(re.search('id="report-data">(.*?)</script>', self.source)[1])


@pytest.mark.parametrize("kind", KINDS)
def test_it_stands_alone_and_holds_what_the_api_serves(service, kind):
    result = example(service, kind)
    report = Report(result)
    assert all(address.startswith(("#", "data:")) for address in report.addresses)
    assert report.tags.count("script") == 3
    assert not {"img", "b"} & set(report.tags)
    assert result.summary.get("verdict", "") in report.text
    assert all(each["message"] in report.text for each in result.job["warnings"])
    assert f"jointpls {result.summary['provenance']['version']}" in report.methods

    data, listed = report.data, get(result, "figures").json()["items"]
    assert list(data["figures"]) == [each["name"] for each in listed]
    for name, (default, *_) in data["figures"].items():
        assert default == get(result, f"figures/{name}").json()
    for path, text in data["lists"].items():
        assert text == result.text(path)


def test_it_is_served_without_the_users_origin_and_names_no_patient(service):
    response = get(example(service, "blocks"), "files/report.html")
    assert response.headers["content-disposition"].startswith("attachment")
    policy = response.headers["content-security-policy"].split()
    assert policy[0] == "sandbox"
    assert "allow-same-origin" not in policy
    assert "Patient name" not in response.text
    assert service.token not in response.text


def test_the_parts_come_in_the_order_in_which_they_should_be_read(service):
    report = Report(example(service, "blocks"))
    parts = re.findall(r'<section[^>]* id="(\w+)"', report.source)
    assert parts == ["verdict", "genes", "enrichment", "samples", "links", "checks", "methods"]
    assert ATTACK in report.text


def test_an_unsupported_result_says_so_above_its_lists(service):
    text = Report(example(service, "noise")).text
    assert text.index("Not supported") < text.index("Do not report these") < text.index("Copy list")
    assert "Do not report" not in Report(example(service, "blocks")).text


def test_up_is_said_to_be_higher_in_the_class_where_it_is(service):
    fixed = FIT_ONLY | {"components": 1, "keep_x": 10}
    for x in (X, Matrix(X.rows, X.columns, -X.values)):
        result = run(service, x=x, samples=sheet(), outcome="status", **fixed)
        named = re.search(r"“Up” means higher where status is (\w+)", Report(result).text)[1]
        members = np.array([row["status"] == named for row in result.rows("samples.csv")])
        values = x.values[:, x.columns.index(result.genes("x_comp1_up")[0])]
        assert values[members].mean() > values[~members].mean()


def test_a_long_table_is_cut_to_its_top_rows(service):
    fixed = FIT_ONLY | {"method": "pls", "components": 1}
    result = run(service, x=noise(12, 300), y=noise(12, 3, seed=1), **fixed)
    table = Report(result).data["tables"]["x_selection"]
    top = [row["feature"] for row in result.rows("x_selected.csv")[: offline.TABLE_ROWS]]
    assert ([row["feature"] for row in records(table)], table["total"]) == (top, 300)


def test_the_methods_give_the_resolved_settings_and_only_the_papers_they_cite(service):
    result = example(service, "blocks")
    methods, settings = Report(result).methods, result.summary["settings"]
    assert "retained {} and {} groups of X".format(*settings["keep_x"]) in methods
    assert f"2 joint components, and {settings['x_orthogonal']} and 0 orthogonal" in methods
    assert "5 folds" in methods
    assert f"p ≤ {result.summary['p_value']:.2g}" in methods
    assert re.findall(r"\((\d{4})\)\. (\S+)", methods) == [
        ("1995", "Controlling"),
        ("2021", "Penalized"),
        ("2021", "Statistical"),
        ("2003", "O2-PLS,"),
        ("2012", "Camera:"),
    ]
    assert f"within each study (given by {SITE})" in Report(example(service, "studies")).methods
    assert "60 features and 12 groups" in Report(example(service, "association")).methods
    bare = Report(example(service, "bare")).methods
    assert not re.search("validation|bootstrap|permutation|retained", bare)


def test_the_methods_count_what_was_selected_where_a_tie_left_less_than_was_asked(service):
    twins = Matrix(X.rows, X.columns[:8], np.repeat(X.values[:, :4], 2, axis=1))
    fixed = FIT_ONLY | {"components": 1, "keep_x": 3}
    result = run(service, x=twins, samples=sheet(), outcome="status", **fixed)
    assert len(result.genes("x_comp1")) == 2
    assert "retained 2 features of X" in Report(result).methods


def test_the_selected_pathways_stand_beside_their_genes(service):
    result = example(service, "nested")
    shown = Report(result).text.partition("Its pathways")[2].partition("Background")[0]
    for row in result.rows("x_outer_groups.csv"):
        assert (row["group"] in shown) == (row["selected"] == "true")


def test_genes_that_are_neither_up_nor_down_are_counted(service):
    sites = np.array([each == COLUMNS["site"][0] for each in COLUMNS["site"]])
    cases = np.array([each == COLUMNS["status"][0] for each in COLUMNS["status"]])
    values = noise(30, 6).values + np.outer(np.where(sites == cases, 9, -9), np.eye(6)[0])
    design = {"samples": sheet(), "outcome": "status", "study": "site"}
    fixed = FIT_ONLY | {"components": 1, "keep_x": 1, "alpha": 0}
    result = run(service, x=Matrix(X.rows, X.columns[:6], values), **design, **fixed)
    assert "Neither up nor down, as the signs disagree: 1." in Report(result).text


def test_the_methods_follow_the_preparation_step_by_step(service):
    counts = Matrix(X.rows, X.columns, np.round(np.exp(X.values / X.values.std()) * 50))
    steps = [{"step": "counts"}, {"step": "filter", "top_variance": 0.5}, {"step": "prune"}]
    result = run(
        service, x=counts, samples=sheet(), x_groups=GENE_MAP, x_prepare=steps, check_only=True
    )
    assert re.search(
        r"log2 CPM .* TMM.*, then filtered .* top 50%, then pruned .*0\.98", Report(result).methods
    )
