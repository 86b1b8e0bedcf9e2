"""Deleting and working while the bucket refuses, or the share is not mounted."""

import asyncio
import os
from pathlib import Path

import pytest
from sqlalchemy import select
from starlette.requests import ClientDisconnect

from jointpls_app.api import bodies
from jointpls_app.services import datasets, jobs
from jointpls_app.services.errors import NotFound
from jointpls_app.services.quotas import usage
from jointpls_app.store.blobs import strays
from jointpls_app.store.blobs.cache import Cache
from jointpls_app.store.blobs.storage import FilesMissing, StorageUnavailable, upload_key
from jointpls_app.store.database.tables import tasks
from jointpls_app.store.queue import reaper
from jointpls_worker.cores import Cores
from jointpls_worker.tasks import run_task
from tests.app.queueing import task_ids
from tests.storage.acting import (
    files_holding,
    finish,
    folder_only,
    ready_dataset,
    submit,
    sweep_now,
    upload,
)

s3_only = pytest.mark.parametrize("storage", ["s3"], indirect=True)


def work(backend):
    run_task(backend, task_ids(backend, state="queued")[0], "w", Cores(1))


def test_a_deleted_blob_is_missing_and_no_outage(backend, user):
    datasets.delete(backend, user, dataset := upload(backend, user))
    with pytest.raises(FilesMissing), backend.blobs.open(upload_key(dataset)):
        pass


@s3_only
def test_what_is_deleted_in_an_outage_is_gone_for_the_user_and_swept_later(backend, user, s3):
    x = ready_dataset(backend, user)
    job = submit(backend, user, x=x, y=x)
    finish(backend)
    s3.refuses = lambda method, path: True
    for service, each in ((jobs, job), (datasets, x)):
        service.delete(backend, user, each)
        with pytest.raises(NotFound):
            service.get(backend, user, each)
    with backend.database.engine.connect() as connection:
        assert usage(connection, user).stored_bytes == 0
    assert files_holding(backend.settings.cache_folder, b"") == []
    s3.refuses = lambda method, path: False
    assert len(strays.survey(backend)) == 3
    sweep_now(backend)
    assert backend.blobs.sizes() == {}


@s3_only
@pytest.mark.parametrize("refused", ["GET", "PUT"])
def test_a_task_that_the_bucket_refuses_costs_no_attempt(backend, user, s3, refused):
    dataset = upload(backend, user)
    backend.blobs.cache.drop([upload_key(dataset)])
    s3.refuses = lambda method, path: method == refused
    with pytest.raises(StorageUnavailable):
        work(backend)
    reaper.postpone(backend, "w")
    assert backend.database.read(select(tasks.c.losses)) == [{"losses": 0}]
    s3.refuses = lambda method, path: False
    work(backend)
    assert datasets.get(backend, user, dataset)["state"] == "ready"
    assert strays.survey(backend) == {}


@s3_only
def test_an_interrupted_task_leaves_no_draft_in_its_machines_cache(backend, user, s3):
    backend.blobs.cache.drop([upload_key(dataset := upload(backend, user))])
    s3.refuses = lambda method, path: True
    with pytest.raises(StorageUnavailable):
        work(backend)
    assert list(backend.settings.cache_folder.glob(f"datasets/{dataset}/*")) == []


@folder_only
def test_a_share_that_is_unmounted_takes_no_upload_and_fails_no_task(backend, user, tmp_path):
    dataset, mount_point = upload(backend, user), backend.settings.storage_folder
    share = mount_point.rename(tmp_path / "share")
    mount_point.mkdir()
    for call in (lambda: upload(backend, user), lambda: work(backend), backend.blobs.check):
        with pytest.raises(StorageUnavailable, match="mounted"):
            call()
    reaper.postpone(backend, "w")
    share.replace(mount_point)
    work(backend)
    assert datasets.get(backend, user, dataset)["state"] == "ready"


@s3_only
def test_a_download_outlasts_eviction_and_lets_go_when_its_client_leaves(backend, user):
    async def gone(_message):
        raise OSError

    def held():
        """Files of the cache that take space, even once they are removed."""
        links = map(os.path.realpath, Path("/proc/self/fd").iterdir())
        lines = [*links, *Path("/proc/self/maps").read_text().splitlines()]
        return [line for line in lines if str(backend.settings.cache_folder) in line]

    dataset, tiny = upload(backend, user), Cache(backend.settings.cache_folder, 1)
    work(backend)
    whole = b"".join(datasets.as_csv(backend, user, dataset))
    chunks = datasets.as_csv(backend, user, dataset)
    response = bodies.download(datasets.as_csv(backend, user, dataset), "text/csv", "data.csv")
    tiny.trim()
    assert not tiny.sizes()
    assert b"".join(chunks) == whole
    assert held()
    with pytest.raises(ClientDisconnect):
        asyncio.run(response({"type": "http", "asgi": {"spec_version": "2.4"}}, None, gone))
    assert not held()
