"""The form's parts: files, columns, steps, and being filled in from an earlier job."""

from pathlib import Path

import numpy as np
from bed_reader import to_bed
from playwright.sync_api import expect

from tests.browser.form import (
    QUICK,
    add,
    choose,
    drop,
    example,
    field,
    listed,
    payloads,
    run,
    set_advanced,
)
from tests.library.readers.binary_files import xlsx
from tests.service_harness import eventually

MARKUP = "<img src=x onerror=alert(1)>'\"</script>"


def uploaded(user, name, kind):
    filename, content = example(name)
    return user.upload(content, kind, filename=filename)


def test_flipping_keeps_an_earlier_dataset_and_leaves_no_other_copy(page, user):
    earlier = uploaded(user, "glycans.csv", "matrix")
    page.goto("/new")
    slot = field(page, "x")
    slot.get_by_role("button", name="Use an earlier one").click()
    page.get_by_role("button", name="example_glycans.csv").click()
    expect(slot).to_contain_text("90 rows, 16 columns")
    slot.get_by_role("button", name="In columns").click()
    expect(slot).to_contain_text("16 samples, 90 features")
    expect(slot.locator("th").nth(1)).to_have_text("GP1")
    with page.expect_response(lambda response: response.request.method == "DELETE"):
        slot.get_by_role("button", name="Flip").click()
    expect(slot).to_contain_text("90 samples, 16 features")
    flipped, kept = listed(user, "datasets")
    assert (flipped["spec"]["samples_in"], kept["id"]) == ("rows", earlier)


def test_a_workbook_offers_its_sheets_and_a_sheet_all_its_columns(page, scan):
    names = [f"c{number}" for number in range(12)]
    rows = [["sample", *names], *([f"S{n}", *[f"v{n}"] * 12] for n in range(3))]
    book = xlsx(**{"Part one of &quot;two&quot;": [["a", "b"], ["c", "d"]], "People, 2024": rows})
    page.goto("/new?question=trait")
    add(page, "samples", ("study.xlsx", book), state="failed")
    scan(page)
    expect(page.get_by_role("button", name='Part one of "two"', exact=True)).to_be_visible()
    expect(field(page, "samples").get_by_label("Sheet of the workbook")).to_be_visible()
    page.get_by_role("button", name="People, 2024").click()
    expect(field(page, "outcome").locator("option")).to_have_text(
        ["Choose a column…", *(f"{name} (v0, v1, v2)" for name in names)]
    )


def test_a_table_of_several_measures_offers_them(page):
    table = b"gene,a Area,b Area,a Height,b Height\ng1,1,2,5,6\ng2,3,4,7,8\ng3,4,3,8,7\n"
    page.goto("/new?question=trait")
    add(page, "x", ("peaks.csv", table), state="failed")
    page.get_by_role("button", name="Height", exact=True).click()
    expect(field(page, "x")).to_contain_text("2 samples, 3 features · values “Height”")


def test_plink_2_files_dropped_together_are_genotypes(page):
    folder = Path(__file__).parents[1] / "data/faults/formats/plink"
    page.goto("/new?question=trait")
    drop(page, "x", *((path.name, path.read_bytes()) for path in folder.glob("pg.*")))
    expect(field(page, "x")).to_contain_text("400 samples, 12 features")


def test_plink_files_dropped_together_are_genotypes_and_a_sheet(page, user, tmp_path):
    genotypes = np.random.default_rng(0).integers(0, 3, (30, 8)).astype(float)
    people = {"iid": [f"M{n}" for n in range(30)], "pheno": ["1", "2"] * 15}
    to_bed(tmp_path / "mice.bed", genotypes, people | {"chromosome": ["1"] * 8})
    files = [(path.name, path.read_bytes()) for path in sorted(tmp_path.glob("mice.*"))]
    page.goto("/new?question=trait")
    drop(page, "x", files[0])
    expect(field(page, "x")).to_contain_text("Add the .bed, .bim and .fam together")
    drop(page, "x", *files)
    expect(field(page, "x")).to_contain_text("30 samples, 8 features")
    choose(page, "outcome", "PHENOTYPE")
    expect(page.locator("#check")).to_contain_text("30 samples matched")
    kinds = {each["filename"]: each["kind"] for each in listed(user, "datasets")}
    assert kinds == {"mice.bed": "matrix", "mice.bim": "regions", "mice.fam": "samples"}


def test_a_fam_without_a_trait_leaves_room_for_the_sheet(page, tmp_path):
    to_bed(tmp_path / "mice.bed", np.random.default_rng(0).integers(0, 3, (30, 8)).astype(float))
    page.goto("/new?question=trait")
    drop(page, "x", *((path.name, path.read_bytes()) for path in tmp_path.glob("mice.*")))
    expect(field(page, "x")).to_contain_text("30 samples, 8 features")
    page.wait_for_load_state("networkidle")
    add(page, "samples", example("people.csv"))


def test_an_upload_shows_its_progress_and_can_be_cancelled(page, user, scan):
    page.goto("/new")
    slow = {"offline": False, "latency": 0, "downloadThroughput": -1, "uploadThroughput": 20_000}
    devtools = page.context.new_cdp_session(page)
    devtools.send("Network.enable")
    devtools.send("Network.emulateNetworkConditions", slow)
    large = "large.csv", b"1,2\n" * 2_000_000
    field(page, "x").locator("input[type=file]").set_input_files(payloads([large]))
    eventually(lambda: field(page, "x").locator("progress").evaluate("bar => bar.value"))
    expect(field(page, "x")).to_contain_text("of 8.0 MB")
    scan(page)
    field(page, "x").get_by_role("button", name="Cancel").click()
    expect(field(page, "x")).to_contain_text("Drop a file here")
    assert not listed(user, "datasets")


def test_steps_are_edited_and_an_error_lands_on_its_option(page, user, scan, expected_statuses):
    expected_statuses.add(422)
    page.goto("/new")
    add(page, "x", example("methylation.csv"))
    add(page, "y", example("glycans.csv"))
    steps = field(page, "x_prepare")
    page.get_by_label("Prepare X").select_option("betas")
    steps.get_by_text("Steps: Betas to M-values").click()
    steps.get_by_label("Step to add").select_option("filter")
    steps.get_by_role("button", name="Add step").click()
    steps.get_by_role("button", name="Move up").click()
    expect(page.get_by_label("Prepare X")).to_have_value("own")
    steps.get_by_label("Missing in at most").fill("10")
    page.get_by_role("button", name="Run the analysis").click()
    expect(steps.get_by_label("Missing in at most")).to_have_attribute("aria-invalid", "true")
    scan(page)
    steps.get_by_label("Missing in at most").fill("0.1")
    set_advanced(page)
    page.get_by_label("Only prepare the data").check()
    assert run(page, user)["spec"]["x_prepare"] == [
        {"step": "filter", "max_missing": 0.1},
        {"step": "logit"},
    ]


def test_running_again_without_a_change_sends_the_same_request(page, user):
    maps = [
        uploaded(user, "cpg_to_gene.csv", "groups"),
        uploaded(user, "pathways.gmt", "gene_sets"),
    ]
    first = user.submit(
        name="Again",
        x=uploaded(user, "methylation.csv", "matrix"),
        y=uploaded(user, "glycans.csv", "matrix"),
        samples=uploaded(user, "people.csv", "samples"),
        covariates=["age", "sex"],
        x_groups=maps,
        x_prepare=[{"step": "logit"}, {"step": "filter", "top_variance": 0.9}],
        keep_x=[4],
        keep_x_outer=[2],
        scale=False,
        missing="low_rank",
        cv={"folds": 3, "keep_y": [3, "all"], "performance": False},
        seed=2**62 + 1,
        **QUICK,
    )
    page.goto(f"/jobs/{user.wait(first)['id']}")
    page.get_by_role("link", name="Run again with changes").click()
    assert run(page, user)["spec"] == first["spec"]


def test_markup_in_names_and_cells_stays_text(page, user):
    def shows_it(target):
        expect(target).to_contain_text(MARKUP)
        assert page.locator("img[src=x]").count() == 0

    cell = MARKUP.replace('"', '""')
    values = example("glycans.csv")[1].replace(b"GP1,", f'"{cell}",'.encode())
    sheet = example("people.csv")[1].replace(b"status", f'"{cell}"'.encode())
    sheet = sheet.replace(b"case", f'"{cell}"'.encode())
    page.goto("/new?question=trait")
    add(page, "x", (f"{MARKUP}.csv", values))
    add(page, "samples", ("people.csv", sheet))
    for part in (".filename", "table"):
        shows_it(field(page, "x").locator(part))
    shows_it(field(page, "samples").locator("tbody"))
    choose(page, "outcome", MARKUP)
    shows_it(page.locator("#check"))
    field(page, "x").get_by_role("button", name="Remove").click()
    field(page, "x").get_by_role("button", name="Use an earlier one").click()
    shows_it(page.locator("#library"))
    page.locator("#library li button").click()
    page.get_by_label("Name", exact=True).fill(MARKUP)
    job = run(page, user)
    shows_it(page.locator("h1"))
    for path in ("/", "/jobs", f"/new?model={job['id']}", f"/new?like={job['id']}", "/datasets"):
        page.goto(path)
        shows_it(page.locator("main"))
    page.get_by_role("button", name="Delete").last.click()
    shows_it(page.locator("#confirm"))
