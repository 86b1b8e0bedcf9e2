"""Fetching a job's results: files, tables, figures, and all of them as a page.

Arrow, NumPy and the templates are imported by the functions, since they would slow the start.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from typing import TYPE_CHECKING

from markupsafe import Markup

from jointpls.notices import quoted
from jointpls.report.queries import BadParameter, TableQuery
from jointpls.request.datasets import DatasetSpec
from jointpls.request.places import dataset_places
from jointpls.request.stored import JOB_FORMAT
from jointpls_app.schemas.views import FieldError
from jointpls_app.services import readings, records
from jointpls_app.services.errors import Conflict, Invalid, NotFound
from jointpls_app.services.records import View
from jointpls_app.store.backend import Backend
from jointpls_app.store.database.tables import jobs

if TYPE_CHECKING:
    from jointpls.report.figures.definition import Chosen, Figure
    from jointpls.report.finished import Finished


def file(backend: Backend, user_id: str, job_id: str, path: str) -> tuple[Iterator[bytes], str]:
    """The file's content and its media type."""
    from jointpls.io.archive import file_chunks
    from jointpls.io.contents import media_type

    job = _finished(backend, user_id, job_id)
    _require("file", path, job.files, "Its files field lists them all.")
    return file_chunks(job, path), media_type(path)


def archive(backend: Backend, user_id: str, job_id: str) -> Iterator[bytes]:
    from jointpls.io.archive import zip_chunks

    return zip_chunks(_finished(backend, user_id, job_id))


def section(backend: Backend, user_id: str, job_id: str) -> Markup:
    """The results as HTML, with headings from h2 down."""
    from jointpls.report import page

    job = _finished(backend, user_id, job_id)
    return page.section(job)


def table(backend: Backend, user_id: str, job_id: str, path: str, query: TableQuery) -> View:
    from jointpls.report import tables

    job = _finished(backend, user_id, job_id)
    _require("table", path, tables.table_names(job), "Each CSV in its files field is one.")
    with _checked():
        return tables.page(job, path, query)


def figure_list(backend: Backend, user_id: str, job_id: str) -> View:
    from jointpls.report import figures

    job = _finished(backend, user_id, job_id)
    every = figures.available(job).values()
    return {"items": [figures.entry(job, each, figures.choose(job, each, {})) for each in every]}


def figure(
    backend: Backend, user_id: str, job_id: str, name: str, asked: Mapping[str, str]
) -> View:
    from jointpls.report import figures

    job = _finished(backend, user_id, job_id)
    return figures.view(job, *_chosen_figure(job, name, asked))


def figure_csv(
    backend: Backend, user_id: str, job_id: str, name: str, asked: Mapping[str, str]
) -> Iterator[bytes]:
    from jointpls.io.csv_export import table_to_csv

    job = _finished(backend, user_id, job_id)
    definition, chosen = _chosen_figure(job, name, asked)
    return table_to_csv(definition.draw(job, chosen).table)


def _chosen_figure(job: "Finished", name: str, asked: Mapping[str, str]) -> "tuple[Figure, Chosen]":
    from jointpls.report import figures

    available = figures.available(job)
    _require("figure", name, list(available), f"/jobs/{job.id}/figures lists them all.")
    with _checked():
        return available[name], figures.choose(job, available[name], asked)


def _finished(backend: Backend, user_id: str, job_id: str) -> "Finished":
    from jointpls.io.bundle import open_bundle
    from jointpls.report.finished import Finished

    job = records.fetch(backend, jobs, user_id, job_id)
    if job["state"] != "succeeded":
        raise Conflict("no_results", f"This job has no results: its state is {job['state']}.")
    request = records.shown_spec(job, JOB_FORMAT)
    ids = {place.path: place.holder[place.key] for place in dataset_places(request)}
    specs = readings.parameters(backend, user_id, ids.values())
    with backend.blobs.open(job["blob_key"]) as folder:
        contents, summary_version = open_bundle(folder)
    return Finished(
        **records.columns(job, "id", "finished_at", "warnings"),
        request=request,
        inputs={place: DatasetSpec(**specs[each]) for place, each in ids.items() if each in specs},
        contents=contents,
        summary_version=summary_version,
    )


def _require(what: str, name: str, names: Sequence[str], where_listed: str) -> None:
    if name not in names:
        nearest = get_close_matches(name[:100], names, n=1)
        advice = f'Did you mean "{nearest[0]}"?' if nearest else where_listed
        raise NotFound(f"{what}_not_found", f"This job has no {what} {quoted(name)}. {advice}")


@contextmanager
def _checked() -> Iterator[None]:
    try:
        yield
    except BadParameter as error:
        fault = FieldError(field=error.field, message=str(error))
        raise Invalid("invalid_request", fault.message, [fault]) from None
