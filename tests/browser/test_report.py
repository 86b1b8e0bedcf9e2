"""Results in a real browser: on the job's page, and in report.html with no service behind it."""

import csv
import io
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

from tests.library.report.examples import ATTACK, MARKUP, SITE, example, get


@pytest.fixture
def user(service):
    """The examples belong to the service's first user."""
    return service


@pytest.fixture(params=["page", "report"])
def show(request, service, page):
    """Opens an example's results in one of the two places."""

    def show(kind):
        result = example(service, kind)
        if request.param == "page":
            open_page(page, result)
        else:
            report = get(result, "files/report.html").content
            # No header, and any other request fails and is logged, as from a file when offline.
            page.route("**/*", lambda route: route.abort())
            page.route(
                "/report.html", lambda route: route.fulfill(body=report, content_type="text/html")
            )
            page.goto("/report.html")
        return result

    return show


def open_page(page, result):
    response = page.goto(f"/jobs/{result.job['id']}")
    assert "unsafe" not in response.headers["content-security-policy"]


def draw_all(page):
    page.keyboard.press("Tab")
    for each in page.locator("[data-figure]").all():
        expect(each.locator(".main-svg").first).to_be_attached()


def figure(page, name):
    found = page.locator(f'[data-figure="{name}"]')
    found.scroll_into_view_if_needed()
    expect(found.locator(".main-svg").first).to_be_visible()
    return found


def saved(page, control):
    with page.expect_download() as download:
        control.click()
    return download.value.path().read_bytes()


def pasted(page):
    page.evaluate(
        "document.body.append(Object.assign(document.createElement('textarea'), {id: 'pad'}))"
    )
    page.locator("#pad").press("Control+V")
    text = page.locator("#pad").input_value()
    page.evaluate("document.getElementById('pad').remove()")
    return text


def test_markup_shows_as_text_in_lists_labels_legends_tooltips_and_tables(page, show):
    show("blocks")
    draw_all(page)
    expect(page.locator(".gene-list .genes li").first).to_contain_text(MARKUP)
    expect(page.locator("#genes h3").first).to_have_text("<b>%{x}&lt.csv")
    for name in ("groups", "loadings", "enrichment", "heat_map"):
        expect(figure(page, name).locator(".ytick").first).to_contain_text(MARKUP[:10])
    expect(figure(page, "heat_map").locator(".xtick", has_text="2021-03-01")).to_have_count(1)

    scores = figure(page, "scores")
    expect(scores.locator(".legendtext")).to_have_text([f"case{MARKUP}", f"control{MARKUP}"])
    expect(scores.locator(".legendtitletext")).to_have_text(f"status{MARKUP}")
    scores.locator(".scatterlayer .point").first.hover(force=True)
    expect(scores.locator(".hovertext .line").first).to_contain_text(MARKUP)
    expect(scores.locator(".hovertext .line").last).to_contain_text(MARKUP)

    for summary in page.locator("#genes summary").all():
        summary.click()
    expect(page.get_by_role("cell", name=ATTACK).first).to_be_visible()
    assert page.locator("#results :is(img, b), #results svg a").count() == 0
    assert page.evaluate("window.attacked") is None


def test_options_redraw_a_figure_and_its_table_and_exports_follow(page, show):
    result = show("blocks")
    scores = figure(page, "scores")
    scores.get_by_label("Colour by").select_option(SITE)
    expect(scores.locator(".legendtext").first).to_have_text(f"north{MARKUP}")
    scores.get_by_label("Show").select_option("comp2")
    expect(scores.locator(".xtitle")).to_have_text("Component 2")
    expect(scores.get_by_label("Against")).to_have_value("comp1")

    scores.get_by_role("button", name="Table").click()
    expect(scores.get_by_role("columnheader")).to_have_text(["sample", "comp2", "comp1", SITE])
    ours = saved(page, scores.get_by_role("button", name="CSV")).decode()
    theirs = get(result, "figures/scores/data.csv", component="comp2", colour=SITE).text
    assert list(csv.reader(io.StringIO(ours))) == list(csv.reader(io.StringIO(theirs)))
    picture = ElementTree.fromstring(saved(page, scores.get_by_role("button", name="SVG")))
    assert f"north{MARKUP}" in list(picture.itertext())
    assert saved(page, scores.get_by_role("button", name="PNG")).startswith(b"\x89PNG")


def test_a_table_is_searched_sorted_and_paged_by_keyboard(page, show):
    result = show("noise")
    ranked = sorted(result.rows("x_selected.csv"), key=lambda row: -float(row["loading"]))
    table = page.locator("#genes [data-table]", has_text="Selected features").first
    names = table.locator("tbody td:first-child")
    table.locator("summary").press("Enter")
    table.get_by_role("button", name="Loading").press("Enter")
    expect(names).to_have_text([row["feature"] for row in ranked[:10]])
    expect(table.locator("[aria-sort=descending]")).to_have_text("Loading")
    table.get_by_role("button", name="Next").press("Enter")
    expect(names).to_have_text([row["feature"] for row in ranked[10:]])
    expect(table.get_by_role("button", name="Next")).to_be_focused()

    table.get_by_role("searchbox").fill(search := "SCRIPT>1")
    expect(names).to_have_text(
        [row["feature"] for row in ranked if search.lower() in row["feature"]]
    )
    table.get_by_role("searchbox").fill("no such gene")
    expect(table.get_by_role("status")).to_have_text("No rows match.")


def test_the_first_table_gives_every_test_smallest_p_first(page, show):
    ranked = sorted(show("noise").rows("x_genes.csv"), key=lambda row: float(row["p"]))
    table = page.locator("#genes [data-table]").first
    expect(table.locator("summary")).to_have_text("Every test (table)")
    table.locator("summary").press("Enter")
    expect(table.locator("tbody td:first-child")).to_have_text([row["gene"] for row in ranked[:10]])


def test_a_component_that_fails_its_test_says_so_and_has_nothing_to_copy(page, show):
    result = show("blocks")
    assert result.genes("x_comp2") == result.genes("y_comp2") == []
    failed = page.locator(".gene-list", has_text="Component 2")
    expect(failed).to_contain_text(["No list: it does not pass its test"] * 2)
    expect(failed.locator("li, button")).to_have_count(0)


@pytest.mark.parametrize("clipboard", ["present", "absent, as on plain http"])
def test_lists_and_methods_copy_in_one_click(page, show, clipboard):
    if clipboard != "present":
        page.add_init_script("delete Navigator.prototype.clipboard")
    result = show("blocks")
    for name in ("x_comp1", "x_comp1_signature", "y_comp1_down", "y_background"):
        control = page.locator(f'[data-copy="gene_lists/{name}.txt"]')
        control.click()
        expect(page.locator("#results-status")).to_have_text("Copied.")
        assert pasted(page).splitlines() == result.genes(name)
        page.evaluate("document.getElementById('results-status').textContent = ''")
    page.get_by_role("button", name="Copy methods").click()
    expect(page.locator("#results-status")).to_have_text("Copied.")
    assert "doi:10.1186/s12859-021-03958-3" in pasted(page)


@pytest.mark.parametrize(
    "kind", ["studies", "several", "association", "classes_predicted", "check"]
)
def test_each_kind_fits_a_phone_and_passes_the_accessibility_scan(page, service, scan, kind):
    page.set_viewport_size({"width": 360, "height": 740})
    open_page(page, example(service, kind))
    draw_all(page)
    for summary in page.locator("#results details:not([open]) > summary").all()[::-1]:
        summary.evaluate("summary => summary.parentElement.open = true")
    expect(page.locator("#results tbody tr").first).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    scan(page)


def test_figures_and_their_script_load_only_when_scrolled_to(page, service):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.set_viewport_size({"width": 400, "height": 400})
    open_page(page, example(service, "blocks"))
    page.wait_for_load_state("networkidle")
    assert not [url for url in asked if "plotly" in url or "/figures/" in url]
    figure(page, "scores")
    assert not [url for url in asked if "/figures/cv_sparsity" in url]


def test_a_figure_that_fails_to_load_says_so_and_can_be_retried(page, service, expected_statuses):
    expected_statuses.add(503)
    page.route(
        "**/figures/scores*",
        lambda route: route.fulfill(status=503, json={"detail": "Away."}),
        times=1,
    )
    open_page(page, example(service, "noise"))
    scores = page.locator('[data-figure="scores"]')
    scores.scroll_into_view_if_needed()
    expect(scores.get_by_role("alert")).to_contain_text("Away.")
    scores.get_by_role("button", name="Try again").click()
    expect(scores.locator(".scatterlayer .point")).to_have_count(30)


def test_the_saved_report_opens_from_disk_with_no_request_and_prints(browser, service, tmp_path):
    path = tmp_path / "report.html"
    path.write_bytes(get(example(service, "studies"), "files/report.html").content)
    seen = []
    with browser.new_context(offline=True) as context:
        context.on("request", lambda request: seen.append(request.url))
        context.on("console", lambda message: seen.append(message.text))
        context.on("weberror", lambda error: seen.append(str(error.error)))
        page = context.new_page()
        page.goto(path.as_uri())
        expect(page).to_have_title(ATTACK)
        # With no scrolling, since printing does none.
        expect(page.locator("[data-figure]:not([data-drawn])")).to_have_count(0)
        assert page.pdf().startswith(b"%PDF")
    assert seen == [path.as_uri()]


def test_the_report_shown_from_the_api_has_none_of_the_users_rights(page, service):
    def inline(route):
        response = route.fetch()
        route.fulfill(
            response=response, headers=response.headers | {"content-disposition": "inline"}
        )

    page.route(
        path := f"/api/v1/jobs/{example(service, 'noise').job['id']}/files/report.html", inline
    )
    page.goto(path)
    figure(page, "scores")
    assert page.evaluate("window.origin") == "null"
