"""Any number of named blocks on the form, and on the pages of their jobs."""

import json

import numpy as np
import pytest
from playwright.sync_api import expect

from jointpls_app.web.examples import simulated
from tests.browser.form import (
    QUICK,
    add,
    choose,
    drop,
    example,
    field,
    listed,
    press_run,
    run,
    set_advanced,
)
from tests.browser.test_form import uploaded
from tests.browser.test_requests import run_example, run_printed

FIXED = {"components": 1, "cv": False, "bootstraps": 0, "permutations": 0}


def add_block(page):
    page.get_by_role("button", name="Add a block").click()


def name_of(page, number):
    return page.get_by_label(f"Name of block {number}", exact=True)


def give(page, name, file):
    """The block's field changes with its name, once the file has been read."""
    drop(page, f"blocks.{name}.data", file)
    expect(page.locator(".filename").get_by_text(file[0], exact=True).last).to_be_visible()


def assays(user, *names):
    return [{"data": uploaded(user, f"{name}.csv", "matrix"), "keep": 5} for name in names]


def with_status(user):
    return {"samples": uploaded(user, "patients.csv", "samples"), "outcome": "status"}


def test_three_blocks_are_added_run_run_again_and_predicted_from(page, user, scan):
    page.goto("/new")
    add(page, "x", example("mrna.csv"))
    add(page, "y", example("proteins.csv"))
    expect(name_of(page, 1)).to_be_hidden()
    add_block(page)
    expect(name_of(page, 1)).to_have_value("example_mrna")
    give(page, "block3", example("metabolites.csv"))
    name_of(page, 1).fill("rna")
    add(page, "samples", example("patients.csv"))
    choose(page, "outcome", "status")
    expect(page.locator("#check")).to_contain_text("150 samples matched")
    expect(page.locator("#check li").nth(3)).to_contain_text("Measured in 120 samples")
    set_advanced(page, components=1, link=0.1, **QUICK)
    page.get_by_label("How many to select in rna").fill("12")
    page.get_by_label("Selection sizes to try in example_proteins").fill("5, 10")
    page.reload()
    expect(name_of(page, 3)).to_have_value("example_metabolites")
    set_advanced(page)
    scan(page)

    fit = run(page, user)
    spec = fit["spec"]
    assert list(spec["blocks"]) == ["rna", "example_proteins", "example_metabolites"]
    assert (spec["blocks"]["rna"]["keep"], spec["link"]) == (12, 0.1)
    assert spec["cv"] == {"keep": {"example_proteins": [5, 10]}}
    expect(page.locator("main")).to_contain_text(fit["summary"]["verdict"])
    expect(page.locator("#facts")).to_contain_text(
        "example_mrna.csv, example_proteins.csv and example_metabolites.csv"
    )
    page.get_by_role("link", name="Run again with changes").click()
    assert run(page, user)["spec"] == spec

    page.get_by_role("link", name="Predict new samples").click()
    press_run(page)
    expect(field(page, "blocks.rna.data")).to_contain_text("Add a file here, or to another block")
    add(page, "blocks.example_proteins.data", example("proteins.csv"))
    expect(field(page, "blocks.rna.data").locator("> .error")).to_be_hidden()
    add(page, "blocks.example_metabolites.data", example("metabolites.csv"))
    scan(page)
    prediction = run(page, user)
    assert list(prediction["spec"]["blocks"]) == ["example_proteins", "example_metabolites"]
    page.get_by_role("link", name="Run again with changes").click()
    assert run(page, user)["spec"] == prediction["spec"]
    page.goto("/jobs")
    expect(page.locator("#jobs")).to_contain_text("Features of 3 omics blocks related to status")


def test_running_again_repeats_every_option_of_a_request_made_through_the_api(page, user):
    maps = [
        uploaded(user, "cpg_to_gene.csv", "groups"),
        uploaded(user, "pathways.gmt", "gene_sets"),
    ]
    regions = uploaded(user, "genes.bed", "regions")
    betas = {"data": uploaded(user, "methylation.csv", "matrix"), "prepare": [{"step": "logit"}]}
    glycans = {"data": uploaded(user, "glycans.csv", "matrix")}
    first = user.submit(
        blocks={
            "zeta": betas | {"groups": maps, "keep": [4], "keep_outer": [2], "orthogonal": 1},
            "450": betas | {"groups": maps},
            "constructor": glycans | {"genes": regions, "window": {"bases": 9, "around": "tss"}},
        },
        method="block_o2pls",
        cv={"keep": {"450": [3]}, "keep_outer": {"450": [2]}, "orthogonal": {"450": [0, 1]}},
        check_only=True,
    )
    page.goto(f"/new?like={first['id']}")
    press_run(page)
    page.wait_for_url("/jobs/*")
    again = listed(user, "jobs")[0]
    assert again["id"] != first["id"]
    assert again["spec"] == first["spec"]
    assert list(again["spec"]["blocks"]) == ["zeta", "450", "constructor"]


def test_one_named_block_is_run_again_and_predicted_from(page, user):
    fit = user.run(blocks={"rna": assays(user, "mrna")[0]}, **with_status(user), **FIXED)
    page.goto(f"/new?like={fit['id']}")
    assert run(page, user)["spec"] == fit["spec"]
    page.goto(f"/new?model={fit['id']}")
    add(page, "blocks.rna.data", example("mrna.csv"))
    assert list(run(page, user)["spec"]["blocks"]) == ["rna"]


def test_two_blocks_take_an_outcome_and_either_predicts_it(page, user):
    page.goto("/new")
    add(page, "x", example("mrna.csv"))
    add(page, "y", example("proteins.csv"))
    add(page, "samples", example("patients.csv"))
    set_advanced(page, keep_x=5, keep_y=5, components=1, **QUICK)
    methods = field(page, "method").locator("option:not([hidden])")
    expect(field(page, "link")).to_be_hidden()
    expect(methods.filter(has_text="Block")).to_have_count(0)
    choose(page, "outcome", "status")
    expect(methods).to_contain_text(["Automatic", "Block sPLS", "Block O2PLS"])
    expect(methods).to_have_count(3)
    set_advanced(page, link=0.5)
    fit = run(page, user)
    assert {"x", "y", "outcome", "link"} <= fit["spec"].keys()
    page.get_by_role("link", name="Run again with changes").click()
    assert run(page, user)["spec"] == fit["spec"]
    page.get_by_role("link", name="Predict new samples").click()
    add(page, "blocks.y.data", example("proteins.csv"))
    assert list(run(page, user)["spec"]["blocks"]) == ["y"]


def test_a_bad_name_and_a_block_apart_are_told_where_they_are(page, user, scan, expected_statuses):
    expected_statuses.add(422)
    page.goto("/new?question=several")
    add_block(page)
    give(page, "block1", ("Données (v2).final.csv", example("mrna.csv")[1]))
    give(page, "block2", ("outcome.csv", example("proteins.csv")[1]))
    give(page, "block3", ("_.csv", example("metabolites.csv")[1]))
    for number, name in enumerate(["Donnees_v2_final", "outcome_2", "block3"], start=1):
        expect(name_of(page, number)).to_have_value(name)
    name_of(page, 1).fill("rna")
    for name, said in [
        ("rna", 'Two blocks are named "rna"'),
        ("RNA", "but for letter case"),
        ("../a b", "Name of block 2: A block's name becomes part of file names"),
        ("samples", "Rename it"),
    ]:
        name_of(page, 2).fill(name)
        press_run(page)
        expect(name_of(page, 2)).to_be_focused()
        expect(field(page, f"blocks.{name}").last.locator(".error")).to_contain_text(said)
        expect(name_of(page, 2)).to_have_attribute("aria-invalid", "true")
    scan(page)

    name_of(page, 2).fill("apart")
    values = example("proteins.csv")[1]
    for count in (-1, 117):  # with no sample in common, and with too few
        give(page, "apart", (f"{count}.csv", values.replace(b"\nP", b"\nQ", count)))
        error = field(page, "blocks.apart.data").locator("> .error:visible")
        expect(error).to_contain_text("leave out the blocks that stand apart")
    page.get_by_role("button", name="Remove block 2").click()
    expect(page.locator("#check")).to_contain_text("samples matched")
    expect(name_of(page, 2)).to_have_value("block2")


def test_blocks_are_added_up_to_the_limit_and_removed_with_the_keyboard(page, scan):
    page.goto("/new")
    adder = page.get_by_role("button", name="Add a block")
    for number in range(3, 17):
        adder.press("Enter")
        block = page.get_by_role("group", name=f"Block {number}", exact=True)
        expect(block.get_by_role("button", name="Choose a file")).to_be_focused()
    expect(adder).to_be_disabled()
    scan(page)
    for _ in ("the earlier files", "the name"):
        page.keyboard.press("Tab")
    page.keyboard.type("last")
    page.get_by_role("button", name="Remove block 2").press("Enter")
    expect(adder).to_be_focused()
    page.reload()
    expect(name_of(page, 15)).to_have_value("last")
    press_run(page)
    expect(field(page, "blocks.last.data")).to_contain_text("Add a file here, or remove this block")
    page.get_by_role("radio", name="Link two omics blocks").check()
    expect(page.locator(".block:visible")).to_have_count(2)


@pytest.mark.slow
def test_the_example_finds_the_features_that_follow_the_disease(user):
    job = run_example(user, "several")
    assert job["summary"]["trust"] == "supported"
    assert job["summary"]["samples"]["blocks"] == dict.fromkeys(simulated.ASSAYS, 120)
    truth = simulated.assay_truth().blocks
    for (name, (prefix, _)), block in zip(simulated.ASSAYS.items(), truth, strict=True):
        planted = {f"{prefix}{number + 1:03d}" for number in np.flatnonzero(block.loadings[1])}
        found = user.file(job, f"gene_lists/{name}_comp1.txt").split()
        assert set(found[: len(planted)]) == planted
        assert len(found) <= len(planted) + 2


@pytest.mark.slow
def test_the_printed_commands_give_the_same_model_and_prediction(user, tmp_path):
    def upload(name, filename, kind, **options):
        (tmp_path / filename).write_bytes(example(name)[1])
        return user.upload(tmp_path / filename, kind, **options)

    glycans = {"data": upload("glycans.csv", "-a=b.csv", "matrix")}
    betas = {
        "data": upload("methylation.csv", "my $betas's.csv", "matrix", samples_in="columns"),
        "groups": [
            upload("cpg_to_gene.csv", "map.csv", "groups", group_column="gene"),
            upload("pathways.gmt", "sets.gmt", "gene_sets"),
        ],
        "prepare": [{"step": "logit"}, {"step": "filter", "top_variance": 0.9}],
    }
    fit = user.run(
        blocks={"x_1": betas | {"keep": [4], "keep_outer": [2], "orthogonal": 1}, "g": glycans},
        samples=upload("people.csv", "people.csv", "samples"),
        outcome="status",
        method="block_o2pls",
        link=0.5,
        cv={"folds": 3, "keep": {"g": [3, "all"]}, "orthogonal": {"g": [0]}, "performance": False},
        bootstraps=0,
        permutations=0,
    )
    prediction = user.run(kind="predict", model=fit["id"], blocks={"g": glycans})
    for job, file in [(fit, "x_1_loadings.csv"), (prediction, "predictions.csv")]:
        assert json.loads(run_printed(user, job, "curl", tmp_path))["spec"] == job["spec"]
        run_printed(user, job, "run", tmp_path)
        assert (tmp_path / "results" / file).read_text() == user.file(job, file)
        (tmp_path / "results").rename(tmp_path / job["id"])
    assert "No flag gives" not in user.client.get(f"{user.url}/jobs/{fit['id']}").text
