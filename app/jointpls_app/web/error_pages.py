"""The API's problems as pages, for a browser that asked for one."""

import json
from functools import partial
from typing import Any
from urllib.parse import urlencode

from fastapi import FastAPI, Request, Response
from fastapi.responses import RedirectResponse

from jointpls_app.web.rendering import page

HEADINGS = {401: "That request was refused", 404: "There is nothing here"}
NO_SUCH_PAGE = "No page has this address. It may have been mistyped or cut short."


def install(app: FastAPI) -> None:
    """Call it after the API has installed its handlers."""
    for error, handler in list(app.exception_handlers.items()):
        app.add_exception_handler(error, partial(_shown, handler))


async def _shown(handler: Any, request: Request, error: Exception) -> Response:
    response = await handler(request, error)
    path = request.url.path
    if path.startswith("/api/") or "text/html" not in request.headers.get("accept", ""):
        return response
    status, problem = response.status_code, json.loads(response.body)
    if problem["code"] in ("missing_token", "invalid_token") and path != "/metrics":
        here = f"{path}?{request.url.query}".removesuffix("?")
        query = f"?{urlencode({'next': here})}" if request.method == "GET" and here != "/" else ""
        return RedirectResponse(f"/sign-in{query}", 303)
    no_route = problem["code"] in ("not_found", "method_not_allowed")
    detail = NO_SUCH_PAGE if no_route else problem["detail"]
    heading = HEADINGS.get(status, "That did not work")
    return page(request, "error.html", status=status, heading=heading, detail=detail)
