"""From sign-in to a download, for each kind of job."""

import zipfile

from playwright.sync_api import expect

from jointpls_app.web.examples.simulated import FOLLOW_GLYCANS, RISK_GENES
from tests.browser.form import (
    QUICK,
    add,
    choose,
    drop,
    example,
    field,
    followed,
    listed,
    payloads,
    run,
    set_advanced,
)


def downloaded(page, path):
    with page.expect_download() as download:
        page.locator('a[href$="results.zip"]').first.click()
    with zipfile.ZipFile(download.value.path()) as archive:
        return archive.read(path).decode()


def test_two_blocks_with_a_mistyped_setting(page, user, scan, expected_statuses):
    expected_statuses.add(422)
    page.get_by_role("link", name="New analysis").first.click()
    scan(page)
    add(page, "x", example("methylation.csv"))
    drop(page, "y", example("glycans.csv"))
    expect(page.locator("#check")).to_contain_text("90 samples matched")
    expect(field(page, "x")).to_contain_text("Each column is a sample")
    add(page, "x_groups", example("cpg_to_gene.csv"))
    page.get_by_label("Prepare X").select_option(label="Methylation beta values")
    expect(page.locator("#check")).to_contain_text("in 120 groups")

    page.get_by_label("Name", exact=True).fill("First try")
    set_advanced(page, keep_x="six", components=1, **QUICK)
    page.get_by_role("button", name="Run the analysis").click()
    keep = page.get_by_label("How many to select in X")
    expect(keep).to_be_focused()
    for _ in ("at once", "after a reload"):
        expect(field(page, "keep_x")).to_contain_text("How many to select in X must be a whole")
        expect(keep).to_have_value("six")
        expect(page.get_by_label("Name", exact=True)).to_have_value("First try")
        page.reload()
    expect(keep).to_have_attribute("aria-invalid", "true")
    scan(page)
    keep.fill("6")
    expect(field(page, "keep_x").locator(".error")).to_be_hidden()

    job = run(page, user)
    assert job["spec"]["x_prepare"] == [{"step": "logit"}]
    assert [each["id"] for each in listed(user, "jobs")] == [job["id"]]
    expect(page.locator("main")).to_contain_text(job["summary"]["verdict"])
    assert sorted(downloaded(page, "gene_lists/x_comp1.txt").split()) == FOLLOW_GLYCANS
    page.get_by_text("Run this from a script").click()
    scan(page)


def test_studies_with_a_forgotten_column(page, user, scan):
    page.goto("/new")
    page.get_by_role("radio", name="Compare studies").check()
    add(page, "x", example("genotypes.csv"))
    add(page, "samples", example("studies.csv"))
    add(page, "x_groups", example("genes.bed"))
    choose(page, "outcome", "status")
    set_advanced(page, keep_x=3, components=1, **QUICK)
    page.get_by_role("button", name="Run the analysis").click()
    expect(field(page, "study").locator(".error")).to_have_text("Choose a column.")
    expect(field(page, "study").locator("select")).to_be_focused()
    choose(page, "study", "study")
    expect(page.locator("#check")).to_contain_text("900 samples matched")
    scan(page)

    job = run(page, user)
    assert job["summary"]["settings"]["method"] == "joint_sgpls"
    assert sorted(downloaded(page, "gene_lists/x_comp1.txt").split()) == RISK_GENES
    scan(page)


def test_association_with_the_wrong_sheet(page, user, scan):
    page.goto("/")
    scan(page)
    page.get_by_role("link", name="Use my data").last.click()
    add(page, "x", example("genotypes.csv"))
    add(page, "samples", example("people.csv"))
    add(page, "x_groups", example("genes.bed"))
    choose(page, "outcome", "status")
    expect(page.locator("#check .bad")).to_contain_text("example_people.csv")
    scan(page)

    page.get_by_role("button", name="Run the analysis").click()
    expect(page.get_by_role("heading", name="This job could not finish")).to_be_visible()
    scan(page)
    page.get_by_role("link", name="Go back and change it").click()
    expect(page.locator("#last-error")).to_contain_text("example_people.csv")
    field(page, "samples").get_by_role("button", name="Remove").click()
    add(page, "samples", example("studies.csv"))
    choose(page, "study", "study")
    expect(page.locator("#check")).to_contain_text("900 samples matched")

    job = run(page, user)
    assert (job["spec"]["kind"], job["spec"]["outcome"]) == ("association", "status")
    assert RISK_GENES[0] in downloaded(page, "metaskat.csv")
    scan(page)


def test_a_whole_job_and_a_prediction_need_no_mouse(page, user, scan):
    def tab_to(target):
        expect(target).to_be_visible()
        for _ in range(200):
            if target.evaluate("element => element === document.activeElement"):
                return
            page.keyboard.press("Tab")
        raise AssertionError(f"Tab never reaches {target}")

    def press(target):
        tab_to(target)
        page.keyboard.press("Enter")

    press(page.get_by_role("link", name="New analysis").first)
    page.wait_for_url("/new")
    tab_to(page.get_by_role("radio", name="Link two omics blocks"))
    page.keyboard.press("ArrowDown")
    for name, file in [("x", "methylation.csv"), ("samples", "people.csv")]:
        with page.expect_file_chooser() as chooser:
            press(field(page, name).get_by_role("button", name="Choose a file"))
        chooser.value.set_files(payloads([example(file)]))
        expect(field(page, name).locator(".filename")).to_be_visible()
        expect(field(page, name).locator(":focus")).to_have_count(1)
    tab_to(page.get_by_role("combobox", name="Trait"))
    page.keyboard.press("ArrowDown")
    press(page.get_by_role("button", name="Run the analysis"))
    fit = followed(page, user)
    assert fit["spec"]["outcome"] == "status"
    with page.expect_download():
        press(page.locator('a[href$="results.zip"]').first)

    press(page.get_by_role("link", name="Predict new samples"))
    page.wait_for_url("/new?model=*")
    press(field(page, "x").get_by_role("button", name="Use an earlier one"))
    earlier = page.get_by_role("button", name="example_methylation.csv")
    expect(earlier).to_be_visible()
    scan(page)
    press(earlier)
    expect(field(page, "x").locator(".filename")).to_be_visible()
    scan(page)
    press(page.get_by_role("button", name="Run the analysis"))
    prediction = followed(page, user)
    assert prediction["spec"] == {"kind": "predict", "model": fit["id"], "x": fit["spec"]["x"]}
