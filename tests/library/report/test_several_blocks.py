"""The page, the figures and the text of jobs whose blocks have names of their own."""

import html
import json
import re
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest

import jointpls
from jointpls.report import figures, offline, page, tables
from jointpls.report.listings import listings, part_of
from jointpls.report.methods import paragraph
from jointpls.report.text import summary_lines

QUICK = {"bootstraps": 0, "permutations": 19, "progress": False, "workers": 1}
FIT_ONLY = QUICK | {"cv": False, "permutations": 0, "method": "block_spls"}
# Each is also a word of the page or of a table. The last lacks the second signal.
NAMES = ("sample", "notes", "selection")


def simulate(names, samples=60, absent=0.2):
    rng = np.random.default_rng(0)
    ids, signals = np.array([f"s{n}" for n in range(samples)]), rng.normal(size=(2, samples, 1))
    blocks = {}
    for number, name in enumerate(names):
        values = rng.normal(size=(samples, 16))
        values[:, :6] += 2 * signals[0] * [1, 1, -1, 1, -1, 1]
        values[:, 6:10] += 1.6 * signals[1] * (number % 3 < 2)
        frame = pd.DataFrame(values, ids, [f"{name}:{n}" for n in range(16)])
        blocks[name] = frame[rng.random(samples) >= absent]
    trait = signals[0, :, 0]
    sheet = {"status": np.where(trait > 0, "case", "control"), "bmi": 25 + 3 * trait}
    return blocks, pd.DataFrame(sheet | {"site": ["A", "B"] * (samples // 2)}, ids)


def keeping(blocks, keep):
    return {name: {"data": data, "keep": keep} for name, data in blocks.items()}


@cache
def result(kind):
    blocks, sheet = simulate(NAMES)
    first, second = list(blocks.values())[:2]
    if kind.endswith(" predicted"):
        given = {name: blocks[name] for name in NAMES[:0:-1]}
        return result(kind.split()[0]).predict(blocks=given, progress=False)
    genes = {"data": first, "groups": {name: f"G{n // 2}" for n, name in enumerate(first.columns)}}
    many = keeping(simulate([f"{n}_{'long' * 7}" for n in range(16)])[0], 4)
    requests = {
        "shared": {"blocks": blocks},
        "classes": {"blocks": blocks | {"sample": genes}, "outcome": "status"}
        | {"method": "block_spls"},
        "filtered": {"blocks": keeping(blocks, 5), "outcome": "bmi", "study": "site"}
        | {"method": "block_o2pls", "components": 1, "cv": {"performance": False}},
        "flat": {"x": first, "y": second, "outcome": "bmi"},
        "two": {"blocks": {"rna": first, "protein": second}},
        "one": {"blocks": {"rna": first}, "outcome": "status", "study": "site"},
        "many": FIT_ONLY | {"blocks": many, "components": 1},
        "check": {"blocks": blocks, "check_only": True},
    }
    return jointpls.analyse(**QUICK | {"samples": sheet} | requests[kind])


KINDS = ["shared", "classes", "filtered", "flat", "two", "one", "many", "check"]
KINDS += ["shared predicted", "classes predicted"]


def view(job, name, **asked):
    figure = figures.available(job)[name]
    return figures.view(job, figure, figures.choose(job, figure, asked))


def drawn(job, name, **asked):
    table = view(job, name, **asked)["table"]
    return pd.DataFrame(table["rows"], columns=[each["name"] for each in table["columns"]])


@pytest.mark.parametrize("kind", KINDS)
def test_every_view_and_text_can_be_made(kind):
    job = result(kind).finished
    for name, figure in figures.available(job).items():
        options = {each.name: list(each.choices)[:4] for each in figure.options(job)}
        for values in product(*options.values()):
            view(job, name, **dict(zip(options, values, strict=True)))
    shown = re.findall('data-figure="(.*?)"', page.section(job))
    assert sorted(shown) == sorted(figures.available(job))
    for text in (offline.report(job).decode(), "\n".join(summary_lines(job.summary))):
        assert all(block in text for block in job.measured)
    assert "None" not in paragraph(job)
    assert page.notebook_card(job)


def test_a_saved_result_shows_the_same(tmp_path):
    job = result("shared").finished
    result("shared").save(tmp_path / "out")
    loaded = jointpls.load(tmp_path / "out").finished
    assert page.section(loaded) == page.section(job)
    for name in figures.available(job):
        pd.testing.assert_frame_equal(drawn(loaded, name), drawn(job, name), atol=2e-3)


def test_two_named_blocks_have_the_figures_of_x_and_y():
    blocks, sheet = simulate(NAMES)
    flat = jointpls.analyse(*list(blocks.values())[:2], samples=sheet, **QUICK).finished
    named = result("two").finished
    assert list(figures.available(named)) == list(figures.available(flat))
    assert drawn(named, "scores", block="protein").equals(drawn(flat, "scores", block="y"))
    assert "for rna and protein respectively" in paragraph(named)
    assert 'id="blocks"' not in page.section(named)


def test_a_block_named_like_a_part_of_the_page_keeps_its_own_tables():
    job = result("shared").finished
    for block in NAMES:
        paths = [each.path for each in listings(job) if each.part == part_of(block)]
        assert paths == [f"{block}_genes.csv", f"{block}_selection"]
        assert set(paths) <= set(tables.table_names(job))


@pytest.mark.parametrize("block", ["all blocks", "notes"])
def test_samples_keep_their_colours_where_others_lack_the_block(block):
    shown = drawn(result("shared").finished, "scores", block=block, colour="status")
    assert list(shown["status"]) == list(simulate(NAMES)[1].loc[shown["sample"], "status"])


def test_a_block_outside_a_component_is_said_to_be_so():
    job = result("shared").finished
    assert job.sharing("comp2") == ["sample", "notes"]
    assert page.section(job).count("This block takes no part in it.") == 1
    assert "    shared by sample and notes" in summary_lines(job.summary)
    assert "sample and notes took part in component 2" in paragraph(job)
    assert drawn(job, "loadings", block="selection", component="comp2").empty
    assert "Not in this component: selection" in view(job, "pairs", component="comp2")["note"]
    outside, inside = (np.array(each["z"]) for each in view(job, "explained")["plotly"]["data"])
    assert np.argwhere(~np.isnan(outside)).tolist() == [[2, 1]]
    shares = result("shared").table("components").query("takes_part")["explained"]
    assert inside.T[~np.isnan(inside.T)] == pytest.approx(shares, abs=1e-5)


def test_the_bars_of_who_has_what_cover_each_blocks_samples():
    job = result("check").finished
    bars = view(job, "patterns")["plotly"]["data"][1]
    covered = np.bincount(np.array(bars["y"], int), bars["x"])
    assert covered.tolist() == list(map(len, simulate(NAMES)[0].values()))


def test_performance_is_of_all_blocks_and_of_each():
    job = result("classes").finished
    held = job.summary["performance"]
    errors = [own["error_rate"] for own in (held, *held["blocks"].values())]
    assert list(1 - drawn(job, "performance")["correct"]) == pytest.approx(errors)


def test_each_pair_has_a_panel_with_its_correlation():
    fit = result("shared")
    scores = pd.concat(
        [fit.table(f"{name}_scores").set_index("sample")["comp1"] for name in NAMES], axis=1
    )
    expected = [f"r = {r:.2f}" for r in scores.corr().to_numpy()[np.triu_indices(3, 1)]]
    labels = view(fit.finished, "pairs")["plotly"]["layout"]["annotations"]
    assert [each["text"] for each in labels] == expected


def test_many_blocks_give_all_correlations_or_one_block_against_the_rest():
    job = result("many").finished
    assert len(drawn(job, "pairs")) == 16 * 15 // 2
    traces = view(job, "pairs", block=job.measured[3])["plotly"]["data"]
    assert len({each["xaxis"] for each in traces}) == 15


@pytest.mark.parametrize("kind", ["classes", "many"])
def test_each_line_of_the_network_joins_its_features_and_shows_its_sign(kind):
    job = result(kind).finished
    edges = drawn(job, "network").set_index(["source_feature", "target_feature"])
    traces = view(job, "network")["plotly"]["data"]
    nodes = {
        (round(x, 2), round(y, 2)): label.split("<br>")[0]
        for trace in traces
        if trace["mode"] == "markers"
        for x, y, label in zip(trace["x"], trace["y"], trace["hovertext"], strict=True)
    }
    places, names, count = np.array(list(nodes)), list(nodes.values()), 0
    for trace in (each for each in traces if each["mode"] == "lines"):
        points = np.column_stack([trace["x"], trace["y"]])
        stops = np.flatnonzero(np.isnan(points[:, 0]))
        for start, stop in zip([0, *stops[:-1] + 1], stops, strict=True):
            ends = [names[np.hypot(*(places - points[n]).T).argmin()] for n in (start, stop - 1)]
            r = edges["correlation"][tuple(ends)]
            assert (trace["line"]["dash"] == "solid") == (r > 0)
            count += 1
    assert count == len(edges) > 0


def test_the_heat_map_holds_the_signature_and_gathers_the_classes():
    fit = result("classes")
    heat, *bars = view(fit.finished, "signature")["plotly"]["data"]
    ids = [name.strip() for name in heat["x"]]
    rows = {html.unescape(name): row for name, row in zip(heat["y"], heat["z"], strict=True)}
    signature = fit.table("signature").set_index("sample").loc[ids].clip(-3, 3)
    assert signature.isna().any(axis=None)
    for name, values in signature.items():
        assert rows[name] == pytest.approx(list(values), abs=0.006, nan_ok=True)
    status = simulate(NAMES)[1].loc[ids, "status"]
    for bar in bars:
        assert [name.strip() for name in bar["x"]] == list(status.index[status == bar["name"]])
    assert np.sum(status.to_numpy()[1:] != status.to_numpy()[:-1]) < len(ids) / 4


def test_thousands_of_samples_are_thinned():
    blocks, sheet = simulate("abc", samples=3000)
    fit = jointpls.analyse(blocks=keeping(blocks, 5), samples=sheet, components=1, **FIT_ONLY)
    for name in ("signature", "pairs"):
        shown = view(fit.finished, name)
        assert re.search(r"Shows [\d,]+ of the 2,9\d\d samples", shown["note"])
        assert len(json.dumps(shown)) < 800_000


def test_tuning_is_shown_by_block_and_by_setting():
    fit = result("classes")
    tried = fit.table("cv_sparsity").query("block == 'notes' and component == 'comp1'")
    assert list(drawn(fit.finished, "cv_sparsity", block="notes")["keep"]) == list(tried["keep"])
    links = drawn(fit.finished, "cv_components", column="link").query("chosen")["link"]
    assert list(links) == [fit.summary["settings"]["link"]]


def test_the_methods_say_whose_method_it_is():
    sparse, filtered = (page.section(result(kind).finished) for kind in ("classes", "filtered"))
    for words in ("after DIABLO", "Bioinformatics 35:3055", "Biostatistics 15:569"):
        assert words in sparse
    assert "own extension" in filtered
    assert "DIABLO" not in filtered
    assert "linear discriminant" in sparse
    assert "linear discriminant" not in paragraph(result("flat").finished)
    assert "Samples that lacked a block were kept" in sparse
