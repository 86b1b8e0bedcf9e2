"""Chromium for the tests. A test that uses it is slow, and fails on what a page must never do."""

import os
import re
import secrets
import shutil
from contextlib import closing
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from jointpls_app.services import tokens
from jointpls_app.store.backend import Backend
from tests.service_harness import PATIENCE_SECONDS, Service

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
AXE = "node_modules/axe-core/axe.min.js"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "browser" in item.fixturenames:
            item.add_marker("slow")


def absent(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


# Not for the session: Playwright keeps an event loop running, which would break `asyncio.run`.
@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        absent("No chromium on PATH, so the pages were not tested in a browser.")
    expect.set_options(timeout=1000 * PATIENCE_SECONDS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=[*QUIET, "--disable-quic"])


@pytest.fixture
def new_user(service):
    """Makes a user who has nothing yet, and gives their view of the service."""

    def make(name=None):
        with closing(Backend(service.deployment.settings())) as backend:
            token = tokens.create(backend, name or f"user-{secrets.token_hex(3)}")
        return Service(service.url, token, service.deployment, service.process)

    return make


@pytest.fixture
def user(new_user):
    return new_user()


@pytest.fixture
def expected_statuses():
    """A test adds the refusals that it provokes: the browser logs each as an error."""
    return set()


@pytest.fixture
def visitor(browser, service, expected_statuses):
    """A page that has not signed in. Its paths are relative to the service."""
    faults = []

    def logged(message):
        status = re.match(r"Failed to load resource: .* status of (\d+)", message.text)
        if message.type == "error" and not (status and int(status[1]) in expected_statuses):
            faults.append(f"{message.text} at {message.location['url']}")

    def requested(request):
        if not request.url.startswith((f"{service.url}/", "blob:", "data:")):
            faults.append(f"A request to {request.url}")

    with browser.new_context(base_url=service.url, locale="en-GB") as context:
        context.set_default_timeout(1000 * PATIENCE_SECONDS)
        context.on("console", logged)
        context.on("request", requested)
        context.on("weberror", lambda error: faults.append(str(error.error)))
        yield context.new_page()
    assert not faults


@pytest.fixture
def page(visitor, user):
    """A page on which `user` has signed in."""
    visitor.goto("/jobs")
    visitor.get_by_label("Token").fill(user.token)
    visitor.keyboard.press("Enter")
    visitor.wait_for_url("/jobs")
    return visitor


@pytest.fixture(scope="session")
def scan():
    """Fails on anything serious that axe-core finds in a page as it stands."""
    script = Path(os.environ.get("JOINTPLS_TEST_AXE") or Path.home() / AXE)
    if not script.is_file():
        absent(f"No {script}. Run `npm install --prefix ~ axe-core`, or set JOINTPLS_TEST_AXE.")

    def run(page):
        if not page.evaluate("'axe' in window"):
            page.evaluate(script.read_text())
        found = page.evaluate("axe.run({resultTypes: ['violations'], preload: false})")
        assert not [
            (violation["id"], [node["html"] for node in violation["nodes"][:3]])
            for violation in found["violations"]
            if violation["impact"] in ("serious", "critical")
        ]

    return run
