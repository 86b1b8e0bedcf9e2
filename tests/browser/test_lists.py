"""Following, cancelling, listing and deleting jobs and files."""

import re
from datetime import datetime, timedelta

from playwright.sync_api import expect

from jointpls_app.web.form.words import CHECK_NAME
from tests.browser.form import example, listed


def test_a_running_job_says_its_stage_and_is_cancelled_then_deleted(
    page, user, scan, expected_statuses
):
    expected_statuses.update({404, 409})
    x, y = (user.upload(example(name)[1], "matrix") for name in ("methylation.csv", "glycans.csv"))
    fixed = dict.fromkeys(["components", "x_orthogonal", "y_orthogonal", "keep_x", "keep_y"], 2)
    job = user.submit(x=x, y=y, name="Long", cv=False, bootstraps=0, permutations=10**6, **fixed)
    try:
        page.goto("/datasets")
        page.get_by_role("button", name="Delete").first.click()
        page.get_by_role("button", name="Delete it").click()
        expect(page.get_by_role("alert")).to_contain_text("Unfinished jobs need this dataset")
        page.goto("/jobs")
        expect(page.locator("#jobs")).to_contain_text("Running")
        page.get_by_role("link", name="Long").click()
        expect(page.get_by_role("progressbar", name="Shuffling the samples")).to_be_visible()
        expect(page.locator("#count")).to_have_text(re.compile(r"\d+% of this step"))
        scan(page)
        page.get_by_role("button", name="Cancel job").click()
        page.get_by_role("button", name="Cancel it").click()
        expect(page.locator("main")).to_contain_text("This job was cancelled")
    finally:
        user.client.post(f"/jobs/{job['id']}/cancel")

    page.get_by_role("button", name="Delete", exact=True).click()
    scan(page)
    page.keyboard.press("Enter")
    expect(page.locator("#confirm")).to_be_hidden()
    assert listed(user, "jobs")
    page.get_by_role("button", name="Delete", exact=True).click()
    page.get_by_role("button", name="Delete it").click()
    expect(page.get_by_role("heading", name="No jobs yet")).to_be_visible()
    scan(page)
    page.goto(f"/jobs/{job['id']}")
    expect(page.get_by_role("heading", name="There is nothing here")).to_be_visible()
    scan(page)


def test_a_check_that_a_form_left_behind_is_not_listed_and_the_next_form_removes_it(page, user):
    x = user.upload(example("methylation.csv")[1], "matrix", samples_in="columns")
    own = user.run(x=x, check_only=True, name="My own check")
    user.run(x=x, check_only=True, name=CHECK_NAME)
    page.goto("/jobs")
    expect(page.locator("#jobs .title")).to_have_text(["My own check"])
    page.clock.set_fixed_time(datetime.now() + timedelta(hours=1))
    with page.expect_response(lambda response: response.request.method == "DELETE"):
        page.goto("/new")
    assert [job["id"] for job in listed(user, "jobs")] == [own["id"]]


def test_files_are_paged_and_deleted(page, user, scan):
    user.dataset(user.upload(example("people.csv")[1], "samples", filename="old.csv"))
    user.dataset(user.upload(b"", "matrix", filename="empty.csv"))
    page.goto("/datasets")
    page.get_by_text("First cells").click()
    expect(page.locator("#files")).to_contain_text("90 samples, 3 columns")
    scan(page)
    page.goto("/datasets?limit=1")
    page.get_by_role("link", name="Older").click()
    expect(page.locator(".title")).to_have_text(["old.csv"])
    page.get_by_role("button", name="Delete", exact=True).click()
    page.get_by_role("button", name="Delete it").click()
    expect(page.get_by_role("heading", name="No files on this page")).to_be_visible()
    assert [each["filename"] for each in listed(user, "datasets")] == ["empty.csv"]
