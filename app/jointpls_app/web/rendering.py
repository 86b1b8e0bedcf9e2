"""A template as a response, with the headers that every page carries."""

from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any

from fastapi import Depends, Request, Response
from fastapi.responses import HTMLResponse

from jointpls_app.api.dependencies import TheBackend, User
from jointpls_app.services import tokens
from jointpls_app.services.status import VERSION
from jointpls_app.web import assets, wording

if TYPE_CHECKING:
    from jinja2 import Environment

POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; form-action 'self'; "
    "base-uri 'none'; frame-ancestors 'none'; "
)
PLAIN = "style-src 'self'; img-src 'self'"
# Plotly exports a figure by way of an image.
WITH_FIGURES = "style-src 'self'; img-src 'self' data: blob:"
HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


@dataclass(frozen=True)
class Account:
    id: str
    name: str


def _account(request: Request, backend: TheBackend, user: User) -> Account:
    request.state.account = Account(user, tokens.user_name(backend, user))
    return request.state.account


SignedIn = Annotated[Account, Depends(_account)]


def page(
    request: Request, template: str, *, status: int = 200, figures: bool = False, **values: Any
) -> Response:
    account = getattr(request.state, "account", None)
    html = _templates().get_template(template).render(values, account=account, url=request.url)
    policy = POLICY + (WITH_FIGURES if figures else PLAIN)
    return HTMLResponse(html, status, HEADERS | {"Content-Security-Policy": policy})


@cache
def _templates() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined  # Not needed by `jointpls run`.

    templates = Environment(
        loader=PackageLoader("jointpls_app.web"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(version=VERSION, plotly=assets.plotly_version(), wording=wording)
    return templates
