"""Submitting, following, cancelling and deleting jobs."""

from pydantic import ValidationError
from sqlalchemy import Connection, RowMapping, insert

from jointpls.request.spec import JobSpec
from jointpls.request.stored import JOB_FORMAT, job_spec
from jointpls.summary import Progress
from jointpls_app.schemas.views import FieldError, Paging
from jointpls_app.services import inputs, quotas, records, retries
from jointpls_app.services.errors import Conflict, Invalid
from jointpls_app.services.records import View
from jointpls_app.store.backend import Backend, even_on_a_full_disk
from jointpls_app.store.blobs.storage import job_prefix
from jointpls_app.store.database.tables import job_inputs, jobs, new_id
from jointpls_app.store.queue import lifecycle


def submit(backend: Backend, user_id: str, spec: JobSpec, key: str | None) -> View:
    """Queue a job, or return the one that this Idempotency-Key has already queued."""
    with backend.change(user_id) as change:
        connection = change.connection
        if key and (first := retries.first_job(connection, user_id, spec, key)):
            return _view(first)
        named = {inputs.spelled(spec, place): own for place, own in spec.datasets().items()}
        inputs.check(connection, user_id, named)
        if spec.model:
            _check_model(connection, user_id, spec.model)
        quotas.check_job(backend.settings, connection, user_id)
        job_id = new_id()
        connection.execute(
            insert(jobs).values(created_at=change.now),
            {
                "id": job_id,
                "user_id": user_id,
                "idempotency_key": retries.stored_key(key) if key else None,
                "sources": retries.sources(connection, user_id, spec) if key else None,
                "state": "queued",
                "spec": spec.model_dump(mode="json", exclude_unset=True),
                "spec_version": JOB_FORMAT.version,
                "progress": Progress(stage="queued", done=0, total=1),
                "warnings": [],
            },
        )
        dataset_ids = {dataset_id for dataset_id, _ in spec.datasets().values()}
        links = [{"job_id": job_id, "dataset_id": dataset_id} for dataset_id in dataset_ids]
        connection.execute(insert(job_inputs), links)
        lifecycle.start_when_ready(change, job_id)
        return _view(records.owned(connection, jobs, user_id, job_id))


def get(backend: Backend, user_id: str, job_id: str) -> View:
    return _view(records.fetch(backend, jobs, user_id, job_id))


def page(backend: Backend, user_id: str, paging: Paging) -> View:
    return records.page(backend, jobs, user_id, paging, _view)


def shown(backend: Backend, user_id: str, job_id: str) -> View:
    """Like `get`, for a page."""
    return _shown(records.fetch(backend, jobs, user_id, job_id))


def shown_page(backend: Backend, user_id: str, paging: Paging) -> View:
    return records.page(backend, jobs, user_id, paging, _shown)


def to_repeat(backend: Backend, user_id: str, job_id: str) -> View:
    """The job, with the request that would run it again."""
    row = records.fetch(backend, jobs, user_id, job_id)
    try:
        spec = job_spec(row["spec"], row["spec_version"])
    except ValidationError:  # Rules can tighten, and the form is where to mend it.
        return _shown(row)
    return _view(row) | {"spec": spec.model_dump(mode="json", exclude_unset=True)}


@even_on_a_full_disk
def cancel(backend: Backend, user_id: str, job_id: str) -> View:
    """Stop a job. One that has already ended stays as it is."""
    with backend.change(user_id) as change:
        records.owned(change.connection, jobs, user_id, job_id)
        lifecycle.end_job(change, job_id, "cancelled", {})
        return _view(records.owned(change.connection, jobs, user_id, job_id))


@even_on_a_full_disk
def delete(backend: Backend, user_id: str, job_id: str) -> None:
    with backend.change(user_id) as change:
        records.owned(change.connection, jobs, user_id, job_id)
        change.something_ended = True
        change.blobs_to_delete.append(job_prefix(job_id))
        change.connection.execute(jobs.delete().filter_by(id=job_id))


def _check_model(connection: Connection, user_id: str, job_id: str) -> None:
    model = records.owned(connection, jobs, user_id, job_id)
    # Not validated: a model stays usable even if its request would now be refused.
    spec = JOB_FORMAT.upgraded(model["spec"], model["spec_version"])
    if spec.get("kind", "fit") != "fit" or spec.get("check_only"):
        detail = "model must be the id of a job that fitted one, and that job did not."
        raise Invalid("not_a_model", detail, [FieldError(field="model", message=detail)])
    if model["state"] != "succeeded":
        raise Conflict("no_results", f"The job named as model is {model['state']}, not succeeded.")


def _shown(row: RowMapping) -> View:
    return _view(row) | {"spec": records.shown_spec(row, JOB_FORMAT)}


def _view(row: RowMapping) -> View:
    return {
        **records.columns(row, "id", "state", "progress", "spec", "warnings", "error"),
        **records.columns(row, "summary", "files", "created_at", "started_at", "finished_at"),
    }
