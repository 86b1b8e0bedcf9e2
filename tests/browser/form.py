"""Working the form as a user does."""

import re

from playwright.sync_api import expect

from jointpls_app.web.examples.simulated import genetic_studies, methylation_study, three_assays

QUICK = {"bootstraps": 10, "permutations": 19}
ENDED = re.compile("Finished|Failed")


def example(name):
    """A simulated file, as a name and its content."""
    files = methylation_study() | genetic_studies() | three_assays()
    return f"example_{name}", files[f"example_{name}"]


def field(page, name):
    return page.locator(f'[data-field="{name}"]')


def payloads(files):
    return [{"name": name, "mimeType": "text/plain", "buffer": content} for name, content in files]


def add(page, name, *files, state="ready"):
    with page.expect_file_chooser() as chooser:
        field(page, name).get_by_role("button", name="Choose a file").first.click()
    chooser.value.set_files(payloads(files))
    expect(field(page, name).locator(".slot").first).to_have_attribute("data-state", state)


def drop(page, name, *files):
    transfer = page.evaluate_handle(
        """files => {
            const transfer = new DataTransfer();
            for (const [name, bytes] of files) {
                transfer.items.add(new File([new Uint8Array(bytes)], name));
            }
            return transfer;
        }""",
        [[filename, list(content)] for filename, content in files],
    )
    field(page, name).locator(".slot").first.dispatch_event("drop", {"dataTransfer": transfer})


def choose(page, name, column):
    field(page, name).locator("select").last.select_option(column)


def set_advanced(page, **values):
    page.locator("#advanced").evaluate("details => details.open = true")
    for name, value in values.items():
        field(page, name).locator("input").fill(str(value))


def press_run(page):
    page.get_by_role("button", name="Run the analysis").click()


def run(page, user):
    """Submit the form, follow the job on its page, and return it as the API has it."""
    press_run(page)
    return followed(page, user)


def followed(page, user):
    page.wait_for_url("/jobs/*")
    expect(page.locator("#facts")).to_contain_text(ENDED)
    page.wait_for_load_state()
    job = user.client.get(f"/jobs/{page.url.rpartition('/')[2]}").json()
    assert job["state"] == "succeeded", job["error"]
    return job


def listed(user, what):
    return user.client.get(f"/{what}").json()["items"]
