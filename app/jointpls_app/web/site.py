"""The pages of a signed-in user: the start, the form, datasets and jobs."""

from typing import Annotated, Any

from fastapi import APIRouter, FastAPI, Query, Request, Response
from fastapi.responses import RedirectResponse

from jointpls.request.combinations import RESERVED
from jointpls.request.datasets import KINDS_BY_ENDING
from jointpls.request.places import BLOCK_FIELDS
from jointpls.request.spec import ANY_BLOCKS, MAX_BLOCKS
from jointpls_app.api.dependencies import TheBackend
from jointpls_app.schemas.views import Paging
from jointpls_app.services import datasets, jobs, readings, results
from jointpls_app.services.records import View
from jointpls_app.store.backend import Backend
from jointpls_app.web import assets, commands, sign_in, wording
from jointpls_app.web.examples import catalogue
from jointpls_app.web.form import fields, words
from jointpls_app.web.rendering import SignedIn, page

RECENT_JOBS = 3

router = APIRouter()


@router.get("/")
def start_page(request: Request, backend: TheBackend, account: SignedIn) -> Response:
    recent = _rows(backend, account.id, Paging(limit=10))
    return page(
        request,
        "start.html",
        questions=words.QUESTIONS,
        examples=catalogue.EXAMPLES,
        items=recent["items"][:RECENT_JOBS],
        uploads=recent["uploads"],
    )


@router.post("/examples/{question}")
def run_example(question: str, backend: TheBackend, account: SignedIn) -> Response:
    return RedirectResponse(f"/jobs/{catalogue.run(backend, account.id, question)['id']}", 303)


@router.get("/new")
def form_page(
    request: Request,
    backend: TheBackend,
    account: SignedIn,
    question: str = "blocks",
    like: str | None = None,
    model: str | None = None,
) -> Response:
    """Empty, filled in like an earlier job, or to predict from a model."""
    earlier = jobs.to_repeat(backend, account.id, like) if like else None
    spec: dict[str, Any] = dict(earlier["spec"]) if earlier else {}
    if model:
        spec = {"kind": "predict", "model": model}
    if "seed" in spec:
        spec["seed"] = str(spec["seed"])  # JavaScript would round a long one.
    if spec:
        question = wording.question_of(spec)
    elif question not in words.QUESTIONS:
        question = "blocks"
    fit = jobs.shown(backend, account.id, spec["model"]) if spec.get("model") else None
    blocks = fields.blocks_to_predict(fit["spec"], spec) if fit else fields.blocks_of(spec)
    return page(
        request,
        "form.html",
        words=words,
        fields=fields.of_job(),
        steps=fields.of_steps(),
        sections=fields.advanced(),
        outer_level=fields.OUTER_LEVEL,
        block_name=fields.BLOCK_NAME,
        error=earlier and earlier["error"],
        model=fit,
        setup={
            "user": account.id,
            "question": question,
            "spec": spec,
            "blocks": blocks,
            "blockFields": BLOCK_FIELDS,
            "blockMethods": sorted(ANY_BLOCKS),
            "maxBlocks": MAX_BLOCKS,
            "reservedNames": RESERVED,
            "maxUploadBytes": backend.settings.max_upload_bytes,
            "kindsByEnding": KINDS_BY_ENDING,
            "kindNames": wording.KINDS,
            "presets": {name: steps for name, (_, steps) in words.PRESETS.items()},
            "checkName": words.CHECK_NAME,
        },
    )


@router.get("/datasets")
def dataset_list(
    request: Request, paging: Annotated[Paging, Query()], backend: TheBackend, account: SignedIn
) -> Response:
    listed = datasets.page(backend, account.id, paging)
    return page(request, "datasets.html", paging=paging, **listed)


@router.get("/jobs")
def job_list(
    request: Request, paging: Annotated[Paging, Query()], backend: TheBackend, account: SignedIn
) -> Response:
    return page(request, "jobs.html", paging=paging, **_rows(backend, account.id, paging))


@router.get("/jobs/{job_id}")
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


def _rows(backend: Backend, user_id: str, paging: Paging) -> View:
    """A page of jobs and their uploads, less the checks that a form is running and will delete."""
    listed = jobs.shown_page(backend, user_id, paging)
    items = [
        job
        for job in listed["items"]
        if not (job["spec"].get("check_only") and job["spec"].get("name") == words.CHECK_NAME)
    ]
    ids = {each for job in items for each in wording.matrices(job["spec"]).values()}
    return listed | {"items": items, "uploads": readings.parameters(backend, user_id, ids)}


def install(app: FastAPI) -> None:
    for pages in (sign_in.router, router):
        app.include_router(pages, include_in_schema=False)
    assets.install(app)
