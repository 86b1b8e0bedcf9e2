"""The cookie that stands for a token in a browser, and which requests may use it."""

from fastapi import Request, Response

from jointpls_app.services import tokens
from jointpls_app.services.errors import Unauthorized

LIFETIME_SECONDS = 14 * 24 * 3600


def give(request: Request, response: Response, token: str) -> None:
    # Behind a proxy that ends TLS, only the browser's Origin tells of it.
    secure = request.url.scheme == "https" or request.headers.get("origin", "").startswith("https:")
    ticket = tokens.ticket(token, LIFETIME_SECONDS)
    response.set_cookie(
        _name(request), ticket, LIFETIME_SECONDS, secure=secure, httponly=True, samesite="lax"
    )


def take_back(request: Request, response: Response) -> None:
    response.delete_cookie(_name(request), httponly=True)


def ticket_in(request: Request) -> str | None:
    if ticket := request.cookies.get(_name(request)):
        refuse_other_sites(request)
    return ticket


def refuse_other_sites(request: Request) -> None:
    """Another site may link to us and do no more. SameSite alone would trust our other ports."""
    headers, reads = request.headers, request.method in ("GET", "HEAD")
    if site := headers.get("sec-fetch-site"):
        follows_link = reads and headers.get("sec-fetch-dest") == "document"
        allowed = site in ("same-origin", "none") or follows_link
    elif origin := headers.get("origin"):  # Over plain HTTP, only localhost gets Sec-Fetch-Site.
        allowed = origin.partition("://")[2] == headers.get("host")
    else:
        allowed = reads
    if not allowed:
        raise Unauthorized("cross_site", "This request came from another site, and was refused.")


def _name(request: Request) -> str:
    """Browsers share a host's cookies among its ports, so each port needs its own name."""
    port = request.headers.get("host", "").rpartition(":")[2]
    return f"jointpls_{port}" if port.isascii() and port.isdigit() else "jointpls"
