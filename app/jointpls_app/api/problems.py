"""Every error as an RFC 9457 problem."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from sqlalchemy.exc import DBAPIError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeout
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from jointpls.io.versions import Unreadable
from jointpls.report.queries import FigureQuery, TableQuery
from jointpls.request.datasets import DatasetSpec
from jointpls.request.validation import explain, field_of
from jointpls_app.schemas.views import FieldError, Paging, Problem, Waiting
from jointpls_app.services import errors
from jointpls_app.store.blobs.storage import OUTAGE_ERRNOS, StorageUnavailable
from jointpls_app.store.full_disk import STORAGE_FULL, is_full

MEDIA_TYPE = "application/problem+json"
MAX_FAULTS_SHOWN = 10
QUERIES: list[type[BaseModel]] = [DatasetSpec, Paging, Waiting, TableQuery, FigureQuery]
QUERY_FIELDS = [field for query in QUERIES for field in query.model_fields]
STATUSES: dict[type[errors.Refusal], int] = {
    errors.Unauthorized: 401,
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.TooLarge: 413,
    errors.UnsupportedBody: 415,
    errors.Invalid: 422,
    errors.TooMany: 429,
    errors.Unavailable: 503,
}
HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "30"},
    503: {"Retry-After": "5"},
}
DOCUMENTED: dict[int | str, dict[str, Any]] = {
    "default": {
        "description": "A problem, with a stable `code` and a `detail` for people.",
        "model": Problem,
        "content": {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}},
    }
}

log = logging.getLogger(__name__)


def invalid(faults: Sequence[Mapping[str, Any]], known: Iterable[str]) -> errors.Invalid:
    """Pydantic's errors as one refusal. A misspelt field comes first: it may explain the rest."""
    faults = sorted(faults, key=lambda fault: fault["type"] != "extra_forbidden")
    shown = [
        FieldError(field=field_of(fault) or None, message=explain(fault, known))
        for fault in faults[:MAX_FAULTS_SHOWN]
    ]
    code = "unknown_field" if faults[0]["type"] == "extra_forbidden" else "invalid_request"
    return errors.Invalid(code, " ".join(fault.message for fault in shown), shown)


def install(app: FastAPI) -> None:
    @app.exception_handler(errors.Refusal)
    async def refused(_: Request, refusal: errors.Refusal) -> Response:
        return _problem(STATUSES[type(refusal)], refusal.code, refusal.detail, refusal.errors)

    @app.exception_handler(RequestValidationError)
    async def bad_parameters(request: Request, error: RequestValidationError) -> Response:
        faults = [{**fault, "loc": fault["loc"][1:]} for fault in error.errors()]
        return await refused(request, invalid(faults, QUERY_FIELDS))

    @app.exception_handler(HTTPException)
    async def no_route(_: Request, error: HTTPException) -> Response:
        code = HTTPStatus(error.status_code).name.lower()
        detail = f"{error.detail}. The routes are listed at /docs."
        return _problem(error.status_code, code, detail, headers=error.headers)

    @app.exception_handler(ClientDisconnect)
    async def interrupted(_: Request, __: ClientDisconnect) -> Response:
        return _problem(400, "interrupted", "The connection closed before the body was complete.")

    @app.exception_handler(PoolTimeout)
    @app.exception_handler(DBAPIError)
    async def database_away(_: Request, error: DBAPIError | PoolTimeout) -> Response:
        if is_full(error):
            return _full()
        if isinstance(error, OperationalError | PoolTimeout) or error.connection_invalidated:
            return _away("database", getattr(error, "orig", error))
        raise error

    @app.exception_handler(StorageUnavailable)
    async def storage_away(_: Request, error: StorageUnavailable) -> Response:
        return _away("storage", error)

    @app.exception_handler(Unreadable)
    async def unreadable(_: Request, error: Unreadable) -> Response:
        log.warning("Stored files cannot be read", extra={"code": error.notice.code})
        return _problem(409, error.notice.code, error.notice.message)

    @app.exception_handler(OSError)
    async def disk_refuses(_: Request, error: OSError) -> Response:
        if is_full(error):
            return _full()
        if error.errno in OUTAGE_ERRNOS:
            return _away("storage", error)
        raise error

    @app.exception_handler(Exception)
    async def unexpected(_: Request, __: Exception) -> Response:
        return _problem(500, "internal_error", "The service failed. Its log has the details.")


def _full() -> Response:
    log.warning("The disk is full.")
    return _problem(507, STORAGE_FULL.code, STORAGE_FULL.message)


def _away(name: str, cause: object) -> Response:
    log.warning("The %s does not answer: %s", name, cause)
    return _problem(503, "not_ready", f"The {name} does not answer. Try again shortly.")


def _problem(
    status: int,
    code: str,
    detail: str,
    faults: Sequence[FieldError] = (),
    headers: Mapping[str, str] | None = None,
) -> Response:
    title = HTTPStatus(status).phrase
    problem = Problem(title=title, status=status, code=code, detail=detail, errors=list(faults))
    return Response(problem.model_dump_json(), status, headers or HEADERS.get(status), MEDIA_TYPE)
