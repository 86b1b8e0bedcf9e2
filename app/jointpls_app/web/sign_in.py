"""Signing in, with a token or the link that `serve` prints, and signing out."""

import re
from contextlib import suppress
from urllib.parse import parse_qsl

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse
from starlette.concurrency import run_in_threadpool

from jointpls_app.api import bodies, cookie
from jointpls_app.api.dependencies import TheBackend
from jointpls_app.services import tokens
from jointpls_app.services.errors import TooLarge, Unauthorized
from jointpls_app.store.backend import Backend
from jointpls_app.web.rendering import page

MAX_FORM_BYTES = 8192
# No second slash, backslash or control character, with which a path could name another host.
OWN_PATH = re.compile(r"/(?!/)[\w/-]*(\?[\w=&-]*)?", re.ASCII)

router = APIRouter()


@router.get("/sign-in")
def sign_in_page(request: Request, backend: TheBackend, next: str = "/") -> Response:
    # Someone else's link must not move a signed-in user into that person's account.
    with suppress(Unauthorized):
        tokens.redeem(backend, cookie.ticket_in(request) or "")
        return RedirectResponse(f"{_own(next)}#", 303)  # An empty fragment replaces the link's.
    return page(request, "sign_in.html", next=_own(next), error=None)


@router.post("/sign-in")
async def sign_in(request: Request, backend: TheBackend) -> Response:
    cookie.refuse_other_sites(request)
    refusal = TooLarge("request_too_large", "That is too long to be a token.")
    body = b"".join([part async for part in bodies.parts(request, MAX_FORM_BYTES, refusal)])
    form = dict(parse_qsl(body.decode(errors="replace")))
    onward = _own(form.get("next", "/"))
    try:
        token = await run_in_threadpool(_token, backend, form)
    except Unauthorized as refused:
        return page(request, "sign_in.html", status=401, next=onward, error=refused.detail)
    response = RedirectResponse(onward, 303)
    cookie.give(request, response, token)
    return response


@router.post("/sign-out")
def sign_out(request: Request) -> Response:
    cookie.refuse_other_sites(request)
    response = RedirectResponse("/sign-in", 303)
    cookie.take_back(request, response)
    return response


def _token(backend: Backend, form: dict[str, str]) -> str:
    if "ticket" in form:
        return tokens.redeem(backend, form["ticket"])[0]
    token = form.get("token", "").strip()
    tokens.authenticate(backend, token)
    return token


def _own(path: str) -> str:
    return path if OWN_PATH.fullmatch(path) else "/"
