"""Fits of several blocks, against planted truth and under the null."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import jointpls
from benchmarks.validation import block_designs
from benchmarks.validation.block_designs import complete_only
from benchmarks.validation.blocks import correlations, recovery, scores_of
from benchmarks.validation.designs import Draw, two_signals_in_genes
from benchmarks.validation.jobs import analyse
from benchmarks.validation.lists import LISTS_ONLY


def frames(lab):
    ids = [f"s{number}" for number in range(len(lab.x))]
    blocks = {
        name: pd.DataFrame(own, ids).add_prefix(name).dropna(how="all")
        for name, own in lab.blocks.items()
    }
    return blocks, pd.DataFrame(lab.sheet, ids)


def carrying(signal, names, seed=0):
    """Blocks whose first 15 features of 60 follow the `signal`."""
    random, ids = np.random.default_rng(seed), [f"s{number}" for number in range(signal.size)]
    planted = np.outer(signal, np.resize([1, 1, -1], 60) * (np.arange(60) < 15))
    return {
        name: pd.DataFrame(planted + random.standard_normal(planted.shape), ids).add_prefix(name)
        for name in names
    }


def by_sample(result, table):
    return result.table(table).set_index("sample").sort_index()


@pytest.mark.parametrize(
    "design",
    [block_designs.all_and_some, block_designs.three_classes, block_designs.studies_and_gaps],
)
def test_the_lists_keep_their_error_rate_and_gain_from_incomplete_samples(design):
    truths = [design(Draw(seed)) for seed in range(100, 104)]
    false_share, recall, scores, sharing = np.mean(list(map(recovery, truths)), axis=0)
    assert false_share < 0.1
    assert min(recall, scores, sharing) >= 0.8
    assert recall > np.mean([recovery(complete_only(own)).recall for own in truths]) + 0.05


@pytest.mark.parametrize("design", [block_designs.all_and_some, block_designs.three_classes])
def test_blocks_that_share_nothing_seldom_give_a_list(design):
    answers = [analyse(design(Draw(seed, strength=0)).lab, **LISTS_ONLY) for seed in range(12)]
    assert sum(any(any(own.listed(name)) for name in "xyz") for own in answers) <= 2


def test_a_block_that_takes_no_part_has_no_loadings_scores_or_lists():
    answer = analyse(block_designs.separate_pairs(Draw(1)).lab, **LISTS_ONLY)
    assert sorted(own["blocks"] for own in answer.summary["components"]) == [["x", "y"], ["z", "a"]]
    assert not any(answer.listed("b"))
    for table in ("b_loadings.csv", "b_scores.csv"):
        assert not np.any([own.to_numpy() for own in answer.tables[table].columns[1:]])


@pytest.mark.parametrize("method", [None, "block_o2pls"])
def test_the_signal_that_the_outcome_follows_comes_before_a_stronger_one(method):
    truth = block_designs.two_blocks_and_a_trait(Draw(100))
    answer = analyse(truth.lab, **LISTS_ONLY, method=method)
    assert correlations(truth, scores_of(answer, 150))[0, 0] > 0.85
    unguided = analyse(replace(truth.lab, request={}, sheet={}), **LISTS_ONLY)
    planted = set(truth.signals[0].genes["x"])
    assert len(answer.listed("x")[0] & planted) > 20 > 4 * len(unguided.listed("x")[0] & planted)


@pytest.mark.parametrize(
    ("method", "today"),
    [("block_o2pls", {}), ("block_spls", {"method": "gpls", "mode": "canonical"})],
)
def test_two_blocks_without_an_outcome_give_the_answers_of_the_two_block_methods(method, today):
    lab = two_signals_in_genes(Draw(0)).lab
    ours, theirs = analyse(lab, **LISTS_ONLY, method=method), analyse(lab, **LISTS_ONLY, **today)
    for table in ("x_loadings.csv", "y_scores.csv", "x_genes.csv"):
        assert ours.tables[table].equals(theirs.tables[table])


def test_the_order_of_the_rows_does_not_matter():
    blocks, sheet = frames(block_designs.three_classes(Draw(2)).lab)
    mixed = {name: own.sample(frac=1, random_state=len(own)) for name, own in blocks.items()}
    first, second = (
        jointpls.analyse(blocks=own, samples=sheet, outcome="group", bootstraps=5, permutations=0)
        for own in (blocks, mixed)
    )
    assert first.summary["performance"]["q2"] == pytest.approx(second.summary["performance"]["q2"])
    pd.testing.assert_frame_equal(first.table("y_loadings"), second.table("y_loadings"), atol=1e-6)


def test_each_block_has_its_own_levels_preparation_and_enrichment():
    truth = block_designs.visits_in_genes(Draw(0))
    blocks, sheet = frames(truth.lab)
    genes = pd.Series([f"g{gene}" for gene in truth.lab.genes], blocks["x"].columns)
    pathways = pd.Series({f"g{gene}": f"p{gene // 10}" for gene in range(200)})
    planted = [f"z{feature}" for feature in truth.signals[0].genes["z"]]
    result = jointpls.analyse(
        blocks={
            "x": {"data": blocks["x"], "groups": [genes, pathways]},
            "y": blocks["y"],
            "z": {"data": 2 ** (blocks["z"] + 10), "prepare": [{"step": "log"}]},
        },
        samples=sheet,
        gene_sets={"planted": planted, "others": list(blocks["z"].columns.drop(planted)[:20])},
        **truth.lab.request | LISTS_ONLY | {"bootstraps": 10},
    )
    assert {f"g{gene}" for gene in truth.signals[0].genes["x"]} <= set(result.genes("x", 1))
    assert len(set(planted) & set(result.genes("z", 1))) >= 7
    assert result.table("x_outer_groups")["selected"].any()
    assert result.table("enrichment").query("q < 0.01")[["block", "set"]].to_numpy().tolist() == [
        ["z", "planted"]
    ]


@pytest.mark.parametrize("method", ["block_spls", "block_o2pls"])
def test_predictions_repeat_the_fits_scores_and_follow_the_coefficients(method):
    blocks, sheet = frames(block_designs.three_classes(Draw(3)).lab)
    sheet["age"] = np.random.default_rng(0).standard_normal(len(sheet))
    fields = {"samples": sheet, "outcome": "group", "covariates": ["age"], "method": method}
    result = jointpls.analyse(blocks=blocks, **fields, **LISTS_ONLY)
    predicted = result.predict(blocks=blocks, samples=sheet)
    for table in ("x_scores", "z_scores", "scores"):
        pd.testing.assert_frame_equal(
            by_sample(predicted, table), by_sample(result, table), atol=1e-6
        )
    values = pd.concat([*blocks.values(), sheet["age"]], axis=1, join="inner")
    values["(intercept)"] = 1.0
    terms = result.table("coefficients").set_index("term")
    odds = np.exp(
        (values[terms.index] - terms["mean"]) / terms["scale"] @ terms.filter(like="group=")
    )
    chances = by_sample(predicted, "predictions").loc[values.index, odds.columns]
    np.testing.assert_allclose(odds.div(odds.sum(axis=1), axis=0), chances, atol=1e-6)


def test_held_out_performance_says_what_each_block_adds_and_is_chance_on_noise():
    design, quick = (
        block_designs.classes_beside_a_stronger_signal,
        {"bootstraps": 0, "permutations": 0},
    )
    together = analyse(design(Draw(0)).lab, **quick).summary["performance"]
    alone = together["blocks"]
    assert (
        max(together["error_rate"], alone["x"]["error_rate"]) < 0.1 < 0.3 < alone["z"]["error_rate"]
    )
    noise = [
        analyse(design(Draw(seed, 0)).lab, **quick).summary["performance"] for seed in range(4)
    ]
    assert np.mean([own["auc"] for own in noise]) == pytest.approx(0.5, abs=0.08)
    assert np.mean([own["q2"] for own in noise]) < 0.02


def test_three_assays_of_tumours_predict_the_subtype_of_samples_without_protein(shared):
    folder, names = shared / "data/breast_tcga", ("mrna", "mirna", "protein")
    blocks = {name: folder / f"{name}.csv" for name in names}
    result = jointpls.analyse(blocks=blocks, samples=folder / "samples.csv", outcome="subtype")
    new = result.predict(blocks={name: folder / f"test_{name}.csv" for name in names[:2]})
    truth = pd.read_csv(folder / "test_samples.csv", index_col=0)["subtype"]
    wrong = by_sample(new, "predictions")["subtype"][truth.index] != truth
    assert len(wrong) == 70
    assert wrong.sum() <= 4


@pytest.mark.parametrize("width", [1, 2, 5])
def test_a_block_too_narrow_to_filter_still_takes_part(width):
    truth = block_designs.all_and_some(Draw(0))
    narrow = truth.lab.others["z"][:, truth.signals[0].genes["z"][:width]]
    answer = analyse(replace(truth.lab, others={"z": narrow}), **LISTS_ONLY)
    assert answer.summary["settings"]["blocks"]["z"]["orthogonal"] == 0
    assert set().union(*answer.listed("z")) == set(range(width))


@pytest.mark.parametrize("names", ["abcd", "abcdef"])
def test_a_signal_is_followed_along_a_chain_of_blocks_that_only_neighbours_link(names):
    whole = carrying(np.random.default_rng(1).standard_normal(40 * len(names) - 40), names)
    blocks = {name: whole[name][max(40 * n - 40, 0) : 40 * n + 40] for n, name in enumerate(names)}
    result = jointpls.analyse(blocks=blocks, **LISTS_ONLY)
    assert [own["blocks"] for own in result.summary["components"]] == [list(names)]


def test_a_block_that_is_given_twice_is_not_a_finding():
    blocks = carrying(np.zeros(60), "ab")
    result = jointpls.analyse(blocks=blocks | {"c": blocks["a"]}, components=1, bootstraps=0)
    warnings = {own["code"]: own["message"] for own in result.warnings}
    assert warnings["repeated_block"].startswith("c repeats 60 of the 60 features of a")
    assert result.trust == "partly_supported"


def test_the_verdict_calls_blocks_by_their_names_and_not_their_files(tmp_path):
    blocks = carrying(np.random.default_rng(1).standard_normal(60), "abc")
    for name, own in blocks.items():
        own.to_csv(tmp_path / f"{name}.csv")
    files = {name: tmp_path / f"{name}.csv" for name in blocks}
    verdict = jointpls.analyse(blocks=files, **LISTS_ONLY).verdict
    assert "features of b and" in verdict
    assert ".csv" not in verdict


def test_a_block_of_only_the_high_outcomes_is_correlated_on_its_own_samples():
    blocks = carrying(signal := np.random.default_rng(1).standard_normal(120), "ab")
    sheet = pd.DataFrame({"trait": signal}, blocks["a"].index)
    blocks["b"] = blocks["b"][signal > 0]
    result = jointpls.analyse(
        blocks=blocks, samples=sheet, outcome="trait", bootstraps=0, permutations=0
    )
    assert result.summary["performance"]["blocks"]["b"]["correlation"] > 0.75


def test_studies_that_differ_in_their_classes_do_not_raise_the_auc_of_noise():
    blocks, first = carrying(np.zeros(120), "abc"), np.arange(120) < 60
    is_case = (np.arange(120) % 6 == 0) ^ first
    columns = {
        "site": np.where(first, "north", "south"),
        "status": np.where(is_case, "ill", "well"),
    }
    fields = {
        "samples": pd.DataFrame(columns, blocks["a"].index),
        "bootstraps": 0,
        "permutations": 0,
    }
    result = jointpls.analyse(blocks=blocks, outcome="status", study="site", **fields)
    assert result.summary["performance"]["auc"] < 0.65


def test_a_block_that_lacks_a_class_does_not_split_one_signal_in_two():
    blocks = carrying(2.0 * (grade := np.arange(120) % 3), "abc")
    sheet = pd.DataFrame({"grade": np.array(["low", "mid", "top"])[grade]}, blocks["a"].index)
    blocks["b"] = blocks["b"][grade > 0]
    result = jointpls.analyse(
        blocks=blocks, samples=sheet, outcome="grade", components=2, **LISTS_ONLY
    )
    assert len(result.genes("a", 1)) >= 15
    assert not result.genes("a", 2)
    assert result.table("components").query("component == 'comp2'")["p"].min() > 0.01


def test_a_prediction_from_a_block_that_the_study_lacked_says_so():
    whole = carrying(signal := np.random.default_rng(1).standard_normal(80), "ab")
    sheet = pd.DataFrame(
        {"trait": signal, "site": np.repeat(["north", "south"], 40)}, whole["a"].index
    )
    result = jointpls.analyse(
        blocks=whole | {"b": whole["b"][:40]},
        samples=sheet,
        outcome="trait",
        study="site",
        **LISTS_ONLY,
    )
    assert not result.predict(blocks=whole, samples=sheet).warnings
    (warning,) = result.predict(blocks={"b": whole["b"]}, samples=sheet).warnings
    assert warning["code"] == "no_fitted_block"
    assert "of 40 samples" in warning["message"]


def one_signal(rng, scores):
    """Three blocks, of which each has 15 features that follow each of the `scores` (N, k)."""
    ids, blocks = [f"s{number}" for number in range(len(scores))], {}
    for name, width in zip("abc", (150, 80, 40), strict=True):
        values = rng.standard_normal((len(scores), width))
        values[:, : 15 * scores.shape[1]] += np.repeat(scores, 15, axis=1)
        blocks[name] = pd.DataFrame(values, ids).add_prefix(name)
    return blocks


def test_a_block_measured_only_where_the_outcome_is_high_predicts_without_that_bias():
    rng = np.random.default_rng(0)
    signal, age = rng.standard_normal((2, 200, 1))
    blocks, new = one_signal(rng, signal), one_signal(rng, signal)
    sheet = pd.DataFrame(np.hstack([50 + 10 * signal, age]), new["a"].index, ["level", "age"])
    blocks["b"] = blocks["b"][signal[:, 0] > 0]
    fields = {"samples": sheet, "outcome": "level", "covariates": ["age"]}
    result = jointpls.analyse(blocks=blocks, **fields, **LISTS_ONLY)
    for names in ("b", "abc"):
        predicted = result.predict(blocks={name: new[name] for name in names}, samples=sheet)
        levels = by_sample(predicted, "predictions")["level"]
        assert abs((levels - sheet["level"]).mean()) < 1.5  # Its samples' mean is 8 too high.
    values = pd.concat([*new.values(), sheet["age"]], axis=1).assign(**{"(intercept)": 1.0})
    terms = result.table("coefficients").set_index("term")
    formula = (values[terms.index] - terms["mean"]) / terms["scale"] @ terms["level"]
    np.testing.assert_allclose(formula[levels.index], levels)


def test_a_block_that_never_saw_a_class_does_not_spoil_its_prediction():
    rng, classes = np.random.default_rng(0), np.arange(120) % 3
    blocks, new = (one_signal(rng, 1.5 * np.eye(3)[classes, 1:]) for _ in range(2))
    sheet = pd.DataFrame({"group": [f"c{code}" for code in classes]}, new["a"].index)
    blocks["b"] = blocks["b"][classes < 2]
    result = jointpls.analyse(blocks=blocks, samples=sheet, outcome="group", **LISTS_ONLY)
    predicted = by_sample(result.predict(blocks={name: new[name] for name in "ab"}), "predictions")
    assert (predicted["group"][sheet.index] == sheet["group"]).mean() > 0.97
