"""Backup and restore as docs/deployment.md gives them: the database first, then the files."""

import shutil
import sqlite3
import subprocess
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest
from obstore.store import S3Store

from jointpls_app.store.backend import Backend
from jointpls_app.store.blobs import sweeper
from tests import small_study
from tests.service_harness import Deployment, eventually
from tests.storage.acting import everything, stop, tables

pytestmark = pytest.mark.slow


def postgres(program, *arguments):
    found = shutil.which(program) or max(Path("/usr/lib/postgresql").glob(f"*/bin/{program}"))
    subprocess.run([found, *arguments], check=True)


def dump(deployment, file):
    if url := deployment.values.get("database_url"):
        postgres("pg_dump", "--format=custom", f"--file={file}", url)
        return
    with closing(sqlite3.connect(deployment.home / "jointpls.db")) as database:
        database.execute("VACUUM INTO ?", [str(file)])


def load(deployment, file):
    deployment.home.mkdir(exist_ok=True)
    if url := deployment.values.get("database_url"):
        postgres("pg_restore", "--no-owner", "--single-transaction", f"--dbname={url}", file)
    else:
        shutil.copy(file, deployment.home / "jointpls.db")


def copy_files(source, target):
    if url := source.values.get("storage_url"):
        target.values["storage_url"] = f"{url}-restored"
        connect = partial(S3Store.from_url, client_options={"allow_http": True})
        old, new = connect(url), connect(target.values["storage_url"])
        for each in old.list().collect():
            new.put(each["path"], old.get(each["path"]).bytes())
    else:
        shutil.copytree(source.home / "blobs", target.home / "blobs")


@pytest.fixture
def restored(deployment, tmp_path_factory):
    with closing(Deployment(tmp_path_factory.mktemp("restored"))) as restored:
        restored.values["token"] = deployment.values["token"]
        yield restored


@pytest.mark.usefixtures("storage")
def test_a_backup_made_while_serving_reads_the_same_and_ends_its_jobs(
    deployment, restored, tmp_path
):
    service = deployment.serve(workers=0)
    worker, _ = deployment.start("worker", "--workers", 1)
    spec = small_study.upload(service)
    fit = service.run(**spec)
    service.dataset(service.upload(small_study.BROKEN, "matrix"))
    before = everything(service)

    # This job is running in the dump, and has deleted its parts when the files are copied.
    late = service.submit(**spec, bootstraps=3000)
    path = f"/jobs/{late['id']}"
    eventually(lambda: service.client.get(path).json()["progress"]["stage"] == "bootstrap")
    worker.terminate()
    worker.wait()
    dump(deployment, tmp_path / "dump")
    deployment.start("worker", "--workers", 1)
    expected = tables(service, service.wait(late))
    with closing(Backend(deployment.settings())) as backend:
        eventually(lambda: len(backend.blobs.keys_of(f"jobs/{late['id']}")) == 1)
    copy_files(deployment, restored)

    load(restored, tmp_path / "dump")
    again = restored.serve()
    assert tables(again, again.wait(late)) == expected
    assert "starts again" in restored.log()
    assert before.items() <= everything(again).items()
    assert again.run(kind="predict", model=fit["id"], x=spec["x"])["state"] == "succeeded"


def test_an_older_database_on_todays_files_removes_none(deployment, restored, tmp_path):
    service = deployment.serve()
    dump(deployment, tmp_path / "dump")
    service.run(**small_study.upload(service))
    stop(service)
    files = set(deployment.home.glob("blobs/*/*/*/*"))

    load(restored, tmp_path / "dump")
    with closing(Backend(restored.settings(storage_url=str(deployment.home / "blobs")))) as older:
        sweeper.sweep(older, grace_seconds=0)
    assert set(deployment.home.glob("blobs/*/*/*/*")) == files != set()
