"""The routes that serve a job's results."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic_core import to_json

from jointpls.report.queries import FigureList, FigureQuery, FigureView, TablePage, TableQuery
from jointpls_app.api import bodies
from jointpls_app.api.dependencies import TheBackend, User
from jointpls_app.services import results
from jointpls_app.services.records import View

router = APIRouter(prefix="/jobs", tags=["results"])

# A browser that shows report.html from here gives it an origin of its own, without the sign-in.
SANDBOX = "sandbox allow-scripts allow-downloads allow-modals"

FigureOptions = Annotated[FigureQuery, Query()]


@router.get(
    "/{job_id}/files/{path:path}",
    response_class=Response,
    responses={200: {"content": {"*/*": {}}}},
)
def download_result(job_id: str, path: str, backend: TheBackend, user: User) -> Response:
    """One of the job's `files`."""
    content, media_type = results.file(backend, user, job_id, path)
    response = bodies.download(content, media_type, path)
    response.headers["Content-Security-Policy"] = SANDBOX
    return response


@router.get(
    "/{job_id}/results.zip",
    response_class=Response,
    responses={200: {"content": {"application/zip": {}}}},
)
def download_results(job_id: str, backend: TheBackend, user: User) -> Response:
    """All of the job's files."""
    content = results.archive(backend, user, job_id)
    return bodies.download(content, "application/zip", "results.zip")


@router.get("/{job_id}/tables/{path:path}", response_model=TablePage)
def read_table(
    job_id: str, path: str, query: Annotated[TableQuery, Query()], backend: TheBackend, user: User
) -> Response:
    """A page of one of the job's CSV files, or of a block's selection, such as `x_selection`.

    That is the selected features with their stability.
    """
    return _numbers(results.table(backend, user, job_id, path, query))


@router.get("/{job_id}/figures", response_model=FigureList)
def list_figures(job_id: str, backend: TheBackend, user: User) -> Response:
    """The figures that this job has, with the options of each."""
    return bodies.answer(results.figure_list(backend, user, job_id))


@router.get("/{job_id}/figures/{name}", response_model=FigureView)
def read_figure(
    job_id: str, name: str, options: FigureOptions, backend: TheBackend, user: User
) -> Response:
    """A figure as Plotly JSON, with how to read it and the table that it draws."""
    asked = options.model_dump(exclude_none=True)
    return _numbers(results.figure(backend, user, job_id, name, asked))


@router.get(
    "/{job_id}/figures/{name}/data.csv",
    response_class=Response,
    responses={200: {"content": {"text/csv": {}}}},
)
def download_figure_data(
    job_id: str, name: str, options: FigureOptions, backend: TheBackend, user: User
) -> Response:
    """Exactly what the figure draws with these options."""
    content = results.figure_csv(backend, user, job_id, name, options.model_dump(exclude_none=True))
    return bodies.download(content, "text/csv; charset=utf-8", f"{name}.csv")


def _numbers(view: View) -> Response:
    """JSON has no NaN, so a gap is null."""
    return Response(to_json(view, inf_nan_mode="null"), media_type="application/json")
