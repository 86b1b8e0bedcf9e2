"""Signing in and out, in a browser."""

import os
import pty
import re
import subprocess

import httpx
from playwright.sync_api import expect

from jointpls_app.services import tokens
from tests.service_harness import JOINTPLS, environment


def test_a_wrong_token_is_explained_and_the_right_one_leads_onward(
    visitor, user, expected_statuses, scan
):
    expected_statuses.add(401)
    visitor.goto("/jobs?limit=5")
    visitor.get_by_label("Token").fill("wrong")
    visitor.keyboard.press("Enter")
    expect(visitor.get_by_label("Token")).to_have_accessible_description(re.compile("not known"))
    scan(visitor)
    visitor.get_by_label("Token").fill(f" {user.token} ")
    visitor.keyboard.press("Enter")
    expect(visitor).to_have_url("/jobs?limit=5")
    assert visitor.evaluate("document.cookie") == ""

    visitor.get_by_role("button", name="Sign out").click()
    expect(visitor).to_have_url("/sign-in")
    assert visitor.request.get("/api/v1/jobs").status == 401


def test_a_link_signs_in_and_leaves_the_address_and_history(visitor, new_user):
    ticket = tokens.ticket(new_user("linked").token, 600)
    visitor.goto(f"/sign-in?next=/jobs#{ticket}", wait_until="commit")
    expect(visitor).to_have_url("/jobs")
    history = visitor.context.new_cdp_session(visitor).send("Page.getNavigationHistory")
    assert not any(ticket in entry["url"] for entry in history["entries"])

    visitor.goto(f"/sign-in?next=/jobs#{tokens.ticket(new_user().token, 600)}")
    expect(visitor.locator(".account")).to_contain_text("linked")
    assert visitor.evaluate("location.hash") == ""


def test_serve_prints_a_link_that_signs_in_on_a_terminal(deployment):
    reader, terminal = pty.openpty()
    command = [JOINTPLS, "serve", "--port", "0", "--workers", "0"]
    with subprocess.Popen(command, env=environment(**deployment.values), stdout=terminal) as serve:
        os.close(terminal)
        try:
            with open(reader) as printed:  # noqa: PTH123
                link = next(line for line in printed if "Open:" in line).split()[-1]
                address, ticket = link.split("#")
                form, headers = {"ticket": ticket}, {"Sec-Fetch-Site": "same-origin"}
                assert httpx.post(address, data=form, headers=headers, timeout=60).cookies
        finally:
            serve.terminate()
    assert deployment.values["token"] not in link


def test_a_log_gets_neither_a_token_nor_a_link_that_signs_in(service):
    assert "Open:" in service.deployment.log()
    assert "sign-in#" not in service.deployment.log()
    assert service.token not in service.deployment.log()
