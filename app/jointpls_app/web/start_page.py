"""The start page, and the examples that it runs."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from jointpls_app.api.dependencies import TheBackend
from jointpls_app.schemas.views import Paging
from jointpls_app.web.examples import catalogue
from jointpls_app.web.form.words import QUESTIONS
from jointpls_app.web.job_pages import rows
from jointpls_app.web.rendering import SignedIn, page

RECENT_JOBS = 3

router = APIRouter()


@router.get("/")
def start_page(request: Request, backend: TheBackend, account: SignedIn) -> Response:
    recent = rows(backend, account.id, Paging(limit=10))
    return page(
        request,
        "start.html",
        questions=QUESTIONS,
        examples=catalogue.EXAMPLES,
        items=recent["items"][:RECENT_JOBS],
        uploads=recent["uploads"],
    )


@router.post("/examples/{question}")
def run_example(question: str, backend: TheBackend, account: SignedIn) -> Response:
    return RedirectResponse(f"/jobs/{catalogue.run(backend, account.id, question)['id']}", 303)
