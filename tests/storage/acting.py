"""Playing the user and the workers on a backend, and reading a service whole."""

import io
import json
import zipfile
from contextlib import suppress

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import select

from jointpls.request.datasets import DatasetSpec
from jointpls.request.places import dataset_places
from jointpls.request.spec import JobSpec
from jointpls_app.services import datasets, jobs
from jointpls_app.store.blobs import sweeper
from jointpls_app.store.database import schema
from jointpls_app.store.database.tables import tasks
from jointpls_app.store.queue import attempts
from tests import small_study

folder_only = pytest.mark.parametrize("storage", ["folder"], indirect=True)


def execute(backend, statement):
    with backend.database.write() as connection:
        connection.execute(statement)


def migrate_to(backend, revision):
    with schema.exclusively(backend.database) as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", "jointpls_migrations:.")
        command.upgrade(config, revision)


def sweep_now(backend):
    sweeper.sweep(backend, grace_seconds=0)


def upload(backend, user, content=small_study.X, **spec):
    upload = datasets.Upload(backend, user, DatasetSpec(kind="matrix", **spec))
    upload.write(content)
    return upload.commit()["id"]


def submit(backend, user, **spec):
    return jobs.submit(backend, user, JobSpec(**spec), None)["id"]


def put(blobs, key, content=b"some bytes"):
    (blobs.create(key) / "file").write_bytes(content)
    return blobs.seal(key)


def contents(blobs, key):
    with blobs.open(key) as folder:
        return {path.name: path.read_bytes() for path in folder.iterdir()}


def begin(backend):
    """Claim a task, and store a blob for it."""
    waiting = backend.database.read(select(tasks.c.id).filter_by(state="queued").limit(1))
    attempt = attempts.claim(backend, waiting[0]["id"], "w")
    put(backend.blobs, attempt.blob_key)
    return attempt


def finish(backend):
    assert attempts.finish(backend, begin(backend), {})


def ready_dataset(backend, user):
    dataset = upload(backend, user)
    finish(backend)
    return dataset


def result_files(service, job):
    response = service.client.get(f"/jobs/{job['id']}/results.zip")
    assert response.status_code == 200, response.text
    with zipfile.ZipFile(io.BytesIO(response.content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def without_identity(manifest):
    """A result.json without the time, and the ids of the job and its datasets."""
    fields = json.loads(manifest)
    for place in dataset_places(fields["request"]):
        place.holder[place.key] = place.path
    return fields | {"id": None, "finished_at": None}


def tables(service, job):
    """The result files that hold no timings."""
    files = result_files(service, job)
    files["result.json"] = without_identity(files["result.json"])
    return {name: files[name] for name in files.keys() - {"summary.json", "report.html"}}


def everything(service):
    """All that the user can read."""
    found = {}
    for dataset in service.client.get("/datasets").json()["items"]:
        data = service.client.get(f"/datasets/{dataset['id']}/data.csv")
        assert data.status_code == (200 if dataset["state"] == "ready" else 409), data.text
        found[dataset["id"]] = dataset, data.content
    for job in service.client.get("/jobs").json()["items"]:
        found[job["id"]] = job, result_files(service, job) if job["state"] == "succeeded" else {}
    return found


def stop(service):
    service.process.terminate()
    service.process.wait(60)


def files_holding(folder, *needles):
    def holds(path):
        with suppress(FileNotFoundError):  # A running service has just removed or renamed it.
            return path.is_file() and any(each in path.read_bytes() for each in needles)

    return list(filter(holds, folder.rglob("*")))
