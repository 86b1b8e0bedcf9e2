"""Who gets what from the pages and with the cookie, over plain HTTP."""

import re
from contextlib import closing

import httpx
import pytest

from jointpls_app.services import tokens
from jointpls_app.store.backend import Backend
from jointpls_app.web import sign_in, site

OWN_PAGE = {"Accept": "text/html", "Sec-Fetch-Site": "same-origin"}
ROUTES = [
    (method, route.path)
    for pages in (sign_in, site)
    for route in pages.router.routes
    for method in route.methods
    if not route.path.startswith("/sign-")
]


def sign_in(user, headers=OWN_PAGE, **form):
    return httpx.post(f"{user.url}/sign-in", data={"token": user.token} | form, headers=headers)


def ask(user, method, path, cookies=None, headers=OWN_PAGE):
    return httpx.request(method, user.url + path, cookies=cookies, headers=headers, timeout=60)


def test_no_page_is_shown_without_signing_in_or_to_another_user(new_user):
    owner, other = new_user(), new_user()
    x = owner.upload(b"id,a,b\nS1,1,2\nS2,3,5\n", "matrix", filename="private.csv")
    job = owner.run(x=x, check_only=True, name="private job")["id"]
    own, others = sign_in(owner).cookies, sign_in(other).cookies
    assert len(ROUTES) >= 6
    for method, route in [*ROUTES, ("GET", "/new?like={job_id}"), ("GET", "/new?model={job_id}")]:
        path = route.format(job_id=job, question="trait")
        refused = ask(owner, method, path)
        assert (refused.status_code, refused.content) == (303, b"")
        assert refused.headers["location"].startswith("/sign-in")
        assert ask(owner, method, path, headers={}).status_code == 401
        if method == "GET":
            page = ask(owner, method, path, own)
            assert page.status_code == 200
            assert (
                "default-src 'none'; script-src 'self';" in page.headers["content-security-policy"]
            )
            foreign = ask(other, method, path, others)
            assert foreign.status_code == (404 if job in path else 200)
            assert "private" not in foreign.text
    assert ask(other, "GET", f"/api/v1/datasets/{x}/layout", others).status_code == 404
    assert ask(other, "POST", f"/api/v1/datasets/{x}/reread?kind=matrix", others).status_code == 404


def test_the_cookie_hides_the_token_and_is_named_for_the_port(user):
    cookie = sign_in(user).headers["set-cookie"]
    assert cookie.startswith(f"jointpls_{httpx.URL(user.url).port}=")
    assert {"HttpOnly", "SameSite=lax"} <= set(cookie.split("; "))
    assert "Secure" not in cookie
    assert user.token not in cookie
    assert user.token.encode().hex() not in cookie
    behind_tls = OWN_PAGE | {"Origin": "https://omics.example"}
    assert "Secure" in sign_in(user, behind_tls).headers["set-cookie"]


def test_a_cookie_works_in_another_process_until_its_token_is_revoked(deployment):
    first, second = deployment.serve(workers=0), deployment.serve(workers=0)
    (ticket,) = sign_in(first).cookies.values()
    cookies = {f"jointpls_{httpx.URL(second.url).port}": ticket}
    assert ask(second, "GET", "/api/v1/jobs", cookies).status_code == 200
    with closing(Backend(deployment.settings())) as backend:
        tokens.revoke(backend, tokens.FIRST_USER)
    assert ask(second, "GET", "/api/v1/jobs", cookies).status_code == 401
    assert ask(second, "GET", "/jobs", cookies).status_code == 303


def test_a_ticket_expires_and_cannot_be_prolonged_or_used_as_a_token(user):
    fresh, expired = tokens.ticket(user.token, 600), tokens.ticket(user.token, -1)
    assert sign_in(user, ticket=fresh).status_code == 303
    prolonged = re.sub(r"\.\d+\.", ".99999999999.", expired)
    for ticket in (expired, prolonged, fresh[:-2], "\0é"):
        assert sign_in(user, ticket=ticket).status_code == 401
    assert sign_in(user, token=fresh).status_code == 401


@pytest.mark.parametrize(
    "headers",
    [
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
)
def test_another_site_or_port_cannot_use_the_cookie(user, headers):
    cookies = sign_in(user).cookies
    posts = ["/api/v1/jobs", "/examples/trait", "/sign-out", "/sign-in"]
    for method, path in [("GET", "/api/v1/jobs"), *(("POST", path) for path in posts)]:
        assert ask(user, method, path, cookies, headers).json()["code"] == "cross_site"


def test_another_site_may_link_to_a_page_and_plain_http_goes_by_the_origin(user):
    cookies = sign_in(user, {"Origin": user.url}).cookies
    link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    assert ask(user, "GET", "/jobs", cookies, link).status_code == 200
    for headers in (link, {}):
        assert ask(user, "POST", "/examples/trait", cookies, headers).status_code == 401


def test_signing_in_never_leads_to_another_host(user):
    for target in ("//a.example", "https://a.example", "/\\a.example", "/\t/a.example", "/\n"):
        assert sign_in(user, next=target).headers["location"] == "/"
    assert sign_in(user, next="/new?like=1a").headers["location"] == "/new?like=1a"


def test_errors_are_pages_for_a_browser_and_problems_for_the_api(user):
    cookies = sign_in(user).cookies
    for path, status in [("/nowhere", 404), ("/jobs?cursor=<b>", 422), ("/jobs/<b>", 404)]:
        page = ask(user, "GET", path, cookies)
        assert (page.status_code, page.text[:15]) == (status, "<!doctype html>")
        assert "<b>" not in page.text
    assert ask(user, "GET", "/api/v1/jobs/0", cookies).json()["code"] == "job_not_found"


def test_plotly_comes_compressed_and_may_be_kept(service):
    script = httpx.get(f"{service.url}/static/plotly.min.js", timeout=60)
    assert script.num_bytes_downloaded < len(script.content) / 2
    assert "max-age=31536000" in script.headers["cache-control"]
