"""The routes under /datasets."""

import asyncio
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from starlette.concurrency import run_in_threadpool

from jointpls.request.datasets import DatasetSpec
from jointpls_app.api import bodies
from jointpls_app.api.dependencies import TheBackend, TheWaitingRoom, User
from jointpls_app.schemas.layout import Layout
from jointpls_app.schemas.views import DatasetPage, DatasetView, Paging, Waiting
from jointpls_app.services import datasets, readings
from jointpls_app.services.errors import UnsupportedBody

router = APIRouter(prefix="/datasets", tags=["datasets"])


@router.post(
    "",
    status_code=202,
    response_model=DatasetView,
    openapi_extra=bodies.documented(
        "application/octet-stream", {"type": "string", "format": "binary"}
    ),
)
async def upload_dataset(
    request: Request, spec: Annotated[DatasetSpec, Query()], backend: TheBackend, user: User
) -> Response:
    """Upload a file, plain or gzipped, as the raw body. A job may name it straight away."""
    if request.headers.get("content-type", "").lower().startswith("multipart/"):
        raise UnsupportedBody(
            "multipart_upload",
            "Send the file itself as the body, not a form. "
            "With curl, use --data-binary @FILE in place of -F.",
        )
    upload = await run_in_threadpool(datasets.Upload, backend, user, spec)
    try:
        async for part in bodies.parts(request, upload.limit, upload.refusal):
            await run_in_threadpool(upload.write, part)
        return bodies.accepted(request, await run_in_threadpool(upload.commit))
    except BaseException:
        # In a thread, as storage may hang; and to the end, even if this request is cancelled.
        await asyncio.shield(asyncio.to_thread(upload.abandon))
        raise


@router.get("", response_model=DatasetPage)
def list_datasets(paging: Annotated[Paging, Query()], backend: TheBackend, user: User) -> Response:
    """Your datasets, newest first."""
    return bodies.answer(datasets.page(backend, user, paging))


@router.get("/{dataset_id}", response_model=DatasetView)
async def get_dataset(
    dataset_id: str,
    waiting: Annotated[Waiting, Query()],
    backend: TheBackend,
    room: TheWaitingRoom,
    user: User,
) -> Response:
    """A dataset: how it was read, or why it could not be."""
    look = partial(datasets.get, backend, user, dataset_id)
    return bodies.answer(await room.wait(dataset_id, waiting.wait, look))


@router.get(
    "/{dataset_id}/data.csv",
    response_class=Response,
    responses={200: {"content": {"text/csv": {}}}},
)
def download_dataset(dataset_id: str, backend: TheBackend, user: User) -> Response:
    """The dataset as it was understood."""
    return bodies.download(datasets.as_csv(backend, user, dataset_id), "text/csv", "data.csv")


@router.delete("/{dataset_id}", status_code=204)
def delete_dataset(dataset_id: str, backend: TheBackend, user: User) -> None:
    """Delete a dataset and its files. Refused while unfinished work needs it."""
    datasets.delete(backend, user, dataset_id)


@router.get("/{dataset_id}/layout")
def get_layout(dataset_id: str, backend: TheBackend, user: User) -> Layout:
    """Where a matrix has its samples, and a sample sheet's columns."""
    return readings.layout(backend, user, dataset_id)


@router.post("/{dataset_id}/reread", status_code=202, response_model=DatasetView)
def reread_dataset(
    dataset_id: str, spec: Annotated[DatasetSpec, Query()], backend: TheBackend, user: User
) -> Response:
    """Read the same file with these parameters, as a new dataset."""
    response = bodies.answer(readings.read_again(backend, user, dataset_id, spec))
    response.status_code = 202
    return response
