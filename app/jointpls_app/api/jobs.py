"""The routes under /jobs."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Header, Query, Request, Response
from starlette.concurrency import run_in_threadpool

from jointpls.request.spec import JobSpec
from jointpls_app.api import bodies
from jointpls_app.api.dependencies import TheBackend, TheWaitingRoom, User
from jointpls_app.schemas.views import JobPage, JobView, Paging, Waiting
from jointpls_app.services import jobs

router = APIRouter(prefix="/jobs", tags=["jobs"])

EXAMPLES = [
    {"x": "ID", "y": "ID"},
    {
        "blocks": {name: {"data": "ID"} for name in ("mrna", "mirna", "protein")},
        "samples": "ID",
        "outcome": "subtype",
    },
]
IdempotencyKey = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        min_length=1,
        max_length=255,
        description="Sent again with the same request, it returns the first job.",
    ),
]


@router.post(
    "",
    status_code=202,
    response_model=JobView,
    openapi_extra=bodies.documented(
        "application/json",
        {"$ref": "#/components/schemas/JobSpec", "examples": EXAMPLES},
    ),
)
async def submit_job(
    request: Request, backend: TheBackend, user: User, key: IdempotencyKey = None
) -> Response:
    """Queue an analysis. It starts when its datasets have been read."""
    spec = await bodies.parsed(request, JobSpec)
    return bodies.accepted(request, await run_in_threadpool(jobs.submit, backend, user, spec, key))


@router.get("", response_model=JobPage)
def list_jobs(paging: Annotated[Paging, Query()], backend: TheBackend, user: User) -> Response:
    """Your jobs, newest first."""
    return bodies.answer(jobs.page(backend, user, paging))


@router.get("/{job_id}", response_model=JobView)
async def get_job(
    job_id: str,
    waiting: Annotated[Waiting, Query()],
    backend: TheBackend,
    room: TheWaitingRoom,
    user: User,
) -> Response:
    """A job: its progress, and then its summary and files, or its error."""
    look = partial(jobs.get, backend, user, job_id)
    return bodies.answer(await room.wait(job_id, waiting.wait, look))


@router.post("/{job_id}/cancel", response_model=JobView)
def cancel_job(job_id: str, backend: TheBackend, user: User) -> Response:
    """Stop a job. One that has already ended stays as it is."""
    return bodies.answer(jobs.cancel(backend, user, job_id))


@router.delete("/{job_id}", status_code=204)
def delete_job(job_id: str, backend: TheBackend, user: User) -> None:
    """Delete a job and its results, stopping it if need be."""
    jobs.delete(backend, user, job_id)
