"""The form never runs a job on other files than those that the user meant."""

import re

import numpy as np
import pytest
from bed_reader import to_bed
from playwright.sync_api import expect

from tests import small_study
from tests.browser.form import (
    QUICK,
    add,
    choose,
    drop,
    field,
    followed,
    listed,
    press_run,
    run,
    set_advanced,
)
from tests.service_harness import eventually

FULL = {"code": "storage_full", "detail": "The service's disk is full."}
SHEET = "sample,age\n" + "".join(f"{name},{20 + n}\n" for n, name in enumerate(small_study.SAMPLES))
SETS = b"one\t\tGENE0\tGENE1\ntwo\t\tGENE2\tGENE3\n"


def earlier_job(user, **fields):
    return user.run(**small_study.upload(user) | {"cv": False, **QUICK, **fields})


def run_again(page, job):
    page.goto(f"/jobs/{job['id']}")
    page.get_by_role("link", name="Run again with changes").click()
    expect(field(page, "x").locator(".filename")).to_be_visible()


def held(page, pattern, action):
    """The request that `action` makes, which gets no answer until the test gives one."""
    routes = []
    page.route(re.compile(pattern), lambda route: routes.append(route), times=1)
    action()
    return eventually(lambda: page.evaluate("0") or routes)[0]


def held_upload(page, name, *files):
    return held(page, r"/datasets\?kind=", lambda: drop(page, name, *files))


def press_run_and_wait(page):
    press_run(page)
    expect(page.get_by_role("button", name="Starts after the upload")).to_be_visible()


def assert_stopped(page, user, name, words):
    """Run has been pressed. Only the earlier job exists, and the field says why."""
    expect(field(page, name).locator("> .error")).to_contain_text(words)
    expect(page.get_by_role("button", name="Run the analysis")).to_be_enabled()
    assert len([job for job in listed(user, "jobs") if not job["spec"].get("check_only")]) <= 1


@pytest.mark.parametrize(
    ("name", "way_on"), [("x", "Keep x.csv"), ("x_groups", "Go on without it")]
)
def test_an_upload_that_fails_stops_run_until_it_is_settled(
    page, user, scan, expected_statuses, name, way_on
):
    expected_statuses.add(507)
    run_again(page, first := earlier_job(user))
    upload = held_upload(page, name, ("new.csv", small_study.GROUPS))
    press_run_and_wait(page)
    upload.fulfill(status=507, json=FULL)
    assert_stopped(page, user, name, "Nothing was run")
    scan(page)
    page.reload()
    expect(field(page, name)).to_contain_text(f"new.csv could not be added. {FULL['detail']}")
    press_run(page)
    assert_stopped(page, user, name, "Nothing was run")
    field(page, name).get_by_role("button", name=way_on).click()
    expect(field(page, name).locator("> .error")).to_be_hidden()
    assert run(page, user)["spec"] == first["spec"]


@pytest.mark.parametrize("name", ["x", "x_groups"])
def test_cancelling_an_upload_stops_run_and_keeps_the_earlier_file(page, user, name):
    run_again(page, first := earlier_job(user))
    held_upload(page, name, ("new.csv", small_study.GROUPS))
    press_run_and_wait(page)
    field(page, name).get_by_role("button", name="Cancel").click()
    assert_stopped(page, user, name, "You cancelled this upload")
    assert run(page, user)["spec"] == first["spec"]


def test_run_waits_for_an_upload_to_be_read_and_for_another_reading(page, user):
    run_again(page, first := earlier_job(user))
    upload = held_upload(page, "x", ("broken.csv", small_study.BROKEN))
    press_run_and_wait(page)
    upload.continue_()
    assert_stopped(page, user, "x", "has not been read")

    flip = field(page, "y").get_by_role("button", name="In rows")
    drop(page, "x", ("new.csv", small_study.X))
    reread = held(page, "/reread", flip.click)
    press_run_and_wait(page)
    reread.continue_()
    x, y = (user.dataset(followed(page, user)["spec"][block]) for block in "xy")
    assert (x["filename"], y["spec"]["samples_in"]) == ("new.csv", "rows")
    assert y["id"] != first["spec"]["y"]


@pytest.mark.parametrize("name", ["samples", "x_groups", "x_groups.1"])
def test_running_again_stops_at_a_deleted_file_and_keeps_all_that_needs_it(
    page, user, scan, expected_statuses, name
):
    expected_statuses.add(404)
    files = {
        "samples": (SHEET.encode(), "samples"),
        "x_groups": (small_study.GROUPS, "groups"),
        "x_groups.1": (SETS, "gene_sets"),
    }
    ids = {each: user.upload(*file) for each, file in files.items()}
    maps = {"x_groups": [ids["x_groups"], ids["x_groups.1"]], "keep_x": 1, "keep_x_outer": [1]}
    first = earlier_job(user, samples=ids["samples"], covariates=["age"], **maps)
    assert user.client.delete(f"/datasets/{ids[name]}").status_code == 204
    run_again(page, first)
    for _ in ("at once", "after a reload"):
        expect(field(page, name)).to_contain_text("That file has been deleted")
        press_run(page)
        assert_stopped(page, user, name, "Nothing was run")
        scan(page)
        page.reload()
    add(page, name, ("again.gmt" if name == "x_groups.1" else "again.csv", files[name][0]))
    spec = run(page, user)["spec"]
    assert (spec["covariates"], len(spec["x_groups"]), spec["keep_x_outer"]) == (["age"], 2, [1])


def test_running_again_starts_from_the_job_and_not_from_an_abandoned_edit(page, user):
    run_again(page, first := earlier_job(user, name="First"))
    name = page.get_by_label("Name", exact=True)
    name.fill("Abandoned")
    field(page, "y").get_by_role("button", name="Remove").click()
    page.reload()
    expect(name).to_have_value("Abandoned")

    page.context.clear_cookies()
    page.reload()
    page.get_by_label("Token").fill(user.token)
    page.keyboard.press("Enter")
    expect(name).to_have_value("Abandoned")

    run_again(page, first)
    expect(name).to_have_value("First")
    assert run(page, user)["spec"] == first["spec"]


@pytest.fixture
def trio(tmp_path):
    def make(name, trait=("1", "2")):
        genotypes = np.random.default_rng(0).integers(0, 3, (30, 8)).astype(float)
        people = {"iid": [f"M{n}" for n in range(30)], "pheno": list(trait) * 15}
        to_bed(tmp_path / f"{name}.bed", genotypes, people | {"chromosome": ["1"] * 8})
        return [(path.name, path.read_bytes()) for path in sorted(tmp_path.glob(f"{name}.*"))]

    return make


@pytest.fixture
def with_a_trio(page, trio):
    page.goto("/new?question=trait")
    drop(page, "x", *trio("old"))
    expect(field(page, "samples").locator(".filename")).to_have_text("old.fam")
    choose(page, "outcome", "PHENOTYPE")
    set_advanced(page, components=1, keep_x=2, **QUICK)


def files_of(user, job):
    return [user.dataset(job["spec"][name])["filename"] for name in ("x", "samples")]


@pytest.mark.usefixtures("with_a_trio")
@pytest.mark.parametrize("how", ["with Run waiting", "after a removal", "to run again"])
def test_the_sheet_follows_a_trio_that_is_replaced(page, user, trio, how):
    new = trio("new", ("2", "1"))
    if how == "with Run waiting":
        upload = held_upload(page, "x", *new)
        press_run_and_wait(page)
        upload.continue_()
    else:
        if how == "to run again":
            run_again(page, run(page, user))
        else:
            field(page, "x").get_by_role("button", name="Remove").click()
            page.reload()
        drop(page, "x", *new)
        press_run(page)
    assert files_of(user, followed(page, user)) == ["new.bed", "new.fam"]


@pytest.mark.usefixtures("with_a_trio")
def test_a_fam_that_cannot_follow_is_asked_about(page, user, scan, trio):
    drop(page, "x", *trio("blank", ("-9", "-9")))
    press_run(page)
    assert_stopped(page, user, "samples", "Nothing was run")
    expect(field(page, "samples")).to_contain_text("came with the genotypes that you replaced")
    scan(page)
    field(page, "samples").get_by_role("button", name="Keep old.fam").click()

    # From now on it is the user's own choice, which is neither dropped nor passed over.
    drop(page, "x", *trio("new"))
    expect(field(page, "samples")).to_contain_text("not the .fam of the new genotypes")
    field(page, "samples").get_by_role("button", name="Remove").click()
    expect(field(page, "samples").locator(".filename")).to_have_text("new.fam")
    assert files_of(user, run(page, user)) == ["new.bed", "new.fam"]


@pytest.mark.usefixtures("with_a_trio")
def test_a_sheet_of_the_users_own_stays_when_a_trio_is_replaced(page, user, trio):
    sheet = "id,PHENOTYPE\n" + "".join(f"M{n},{n % 3}\n" for n in range(30))
    drop(page, "samples", ("own.csv", sheet.encode()))
    expect(field(page, "samples").locator(".filename")).to_have_text("own.csv")
    drop(page, "x", *trio("new"))
    assert files_of(user, run(page, user)) == ["new.bed", "own.csv"]
