"""Reading request bodies and writing answers.

FastAPI would read a body whole and before checking the token, so routes read theirs here.
"""

import json
import re
from collections.abc import AsyncIterator, Generator, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import PurePosixPath
from typing import Any, TypeVar

from fastapi import Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, ValidationError
from pydantic_core import from_json, to_json
from starlette.types import Receive, Scope, Send

from jointpls_app.api import problems
from jointpls_app.schemas.views import MAX_JSON_BYTES
from jointpls_app.services.errors import Invalid, TooLarge, without_repeats

PART_BYTES = 2**20

Model = TypeVar("Model", bound=BaseModel)


async def parts(request: Request, limit: int, refusal: TooLarge) -> AsyncIterator[bytes]:
    """The body in parts of about a megabyte, refused as soon as it is known to pass `limit`."""
    if int(request.headers.get("content-length", 0)) > limit:
        raise refusal
    chunks: list[bytes] = []
    received = passed_on = 0
    async for chunk in request.stream():
        received += len(chunk)
        if received > limit:
            raise refusal
        chunks.append(chunk)
        if received - passed_on >= PART_BYTES:
            yield b"".join(chunks)
            chunks, passed_on = [], received
    yield b"".join(chunks)


async def parsed(request: Request, model: type[Model]) -> Model:
    """The body as JSON, whatever its content type says: curl's -d calls everything a form."""
    refusal = TooLarge(
        "request_too_large",
        f"A JSON body may have {MAX_JSON_BYTES:,} bytes. Upload data to /datasets and name its id.",
    )
    body = b"".join([part async for part in parts(request, MAX_JSON_BYTES, refusal)])
    try:
        fields = from_json(body, allow_inf_nan=False)
    except ValueError as error:
        raise Invalid("invalid_json", f"The body is not valid JSON: {error}.") from None
    if not isinstance(fields, dict):
        raise Invalid("invalid_json", 'The body must be a JSON object, as in {"x": ID, "y": ID}.')
    json.loads(body, object_pairs_hook=without_repeats)
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise problems.invalid(error.errors(), model.model_fields) from None


def documented(media_type: str, schema: dict[str, Any]) -> dict[str, Any]:
    """The OpenAPI description of a body that a route reads itself."""
    return {"requestBody": {"required": True, "content": {media_type: {"schema": schema}}}}


def answer(view: dict[str, Any]) -> Response:
    """A view as it stands, without validation against today's models."""
    return Response(to_json(view), media_type="application/json")


def accepted(request: Request, view: dict[str, Any]) -> Response:
    response = answer(view)
    response.status_code = 202
    response.headers["Location"] = f"{request.url.path}/{view['id']}"
    return response


def download(content: Iterator[bytes], media_type: str, path: str) -> Response:
    # Whatever a file is called, its name must not end the quotes or the header.
    name = re.sub(r"[^\w.-]", "_", PurePosixPath(path).name, flags=re.ASCII)
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return _Download(content, media_type, headers)


class _Download(StreamingResponse):
    """Its content may hold a blob, which must be let go even if the client leaves early."""

    def __init__(self, content: Iterator[bytes], media_type: str, headers: dict[str, str]) -> None:
        self._content = content
        # Opens the files while a failure can still be told, and not look like an empty download.
        first = next(content, b"")
        super().__init__(chain([first], content), media_type=media_type, headers=headers)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            if isinstance(self._content, Generator):
                with suppress(ValueError):  # At a shutdown, a thread may still be in it.
                    self._content.close()
