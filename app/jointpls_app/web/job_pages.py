"""The list of jobs, and a job's own page."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from jointpls_app.api.dependencies import TheBackend
from jointpls_app.schemas.views import Paging
from jointpls_app.services import jobs, readings, results
from jointpls_app.services.records import View
from jointpls_app.store.backend import Backend
from jointpls_app.web import commands
from jointpls_app.web.form.words import CHECK_NAME
from jointpls_app.web.rendering import SignedIn, page

router = APIRouter(prefix="/jobs")


@router.get("")
def job_list(
    request: Request, paging: Annotated[Paging, Query()], backend: TheBackend, account: SignedIn
) -> Response:
    return page(request, "jobs.html", paging=paging, **rows(backend, account.id, paging))


@router.get("/{job_id}")
def job_page(request: Request, job_id: str, backend: TheBackend, account: SignedIn) -> Response:
    job = jobs.shown(backend, account.id, job_id)
    uploads = readings.parameters(backend, account.id, commands.dataset_ids(job["spec"]))
    address = str(request.base_url).rstrip("/")
    succeeded = job["state"] == "succeeded"
    return page(
        request,
        "job.html",
        figures=succeeded,
        job=job,
        uploads=uploads,
        curl=commands.curl(address, job["spec"]),
        run=commands.run(address, job["spec"], uploads),
        caveats=list(commands.caveats(job["spec"], uploads)),
        results=results.section(backend, account.id, job_id) if succeeded else None,
    )


def rows(backend: Backend, user_id: str, paging: Paging) -> View:
    """A page of jobs and their uploads, less the checks that a form is running and will delete."""
    listed = jobs.shown_page(backend, user_id, paging)
    items = [
        job
        for job in listed["items"]
        if not (job["spec"].get("check_only") and job["spec"].get("name") == CHECK_NAME)
    ]
    ids = {job["spec"].get(block) for job in items for block in "xy"} - {None}
    return listed | {"items": items, "uploads": readings.parameters(backend, user_id, ids)}
