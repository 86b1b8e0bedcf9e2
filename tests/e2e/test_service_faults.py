"""What happens when processes die, hang or are stopped, and when uploads go wrong."""

import gzip
import os
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

import httpx
import pytest
from sqlalchemy import select

from jointpls_app.store.backend import Backend
from jointpls_app.store.database.tables import tasks
from tests import small_study
from tests.service_harness import eventually, has_ended


@contextmanager
def stuck_job(service):
    """A running job whose worker hangs, as on a dead network disk, until the block is left."""
    spec = small_study.upload(service)
    assert [service.dataset(spec[block])["state"] for block in "xy"] == ["ready", "ready"]
    folder = service.deployment.home / "blobs" / "datasets" / spec["x"]
    contents = {path: path.read_bytes() for path in folder.glob("*/*")}
    for path in contents:
        path.unlink()
        os.mkfifo(path)
    job = service.submit(**spec)
    eventually(lambda: (service.deployment.home / "blobs" / "jobs" / job["id"]).exists())
    yield job
    for path, content in contents.items():
        path.with_name("restored").write_bytes(content)
        path.with_name("restored").replace(path)


def assert_undisturbed(service, job):
    job = service.wait(job)
    assert job["state"] == "succeeded", job["error"]
    assert len(list((service.deployment.home / "blobs" / "jobs" / job["id"]).iterdir())) == 1
    assert service.file(job, "x_scores.csv") == service.file(
        service.run(**job["spec"]), "x_scores.csv"
    )


def test_a_killed_worker_is_replaced_and_its_job_finished(deployment):
    service = deployment.serve(lease_seconds=3600)
    with stuck_job(service) as job:
        (worker,) = service.process.children()
        worker.suspend()
    worker.kill()
    assert_undisturbed(service, job)


def test_a_job_survives_the_killing_of_the_whole_service(deployment):
    service = deployment.serve(lease_seconds=1)
    with stuck_job(service) as job:
        (worker,) = service.process.children()
        service.process.kill()
        eventually(lambda: has_ended(worker))
    assert_undisturbed(deployment.serve(lease_seconds=1), job)


def test_a_stopped_service_hands_its_job_back_and_leaves_no_process(deployment):
    service = deployment.serve(lease_seconds=3600)
    with stuck_job(service) as job:
        (worker,) = service.process.children()
        service.process.terminate()
        assert service.process.wait(30) == 0
        assert has_ended(worker)
    assert_undisturbed(deployment.serve(lease_seconds=3600), job)


def test_a_busy_worker_keeps_its_lease_and_holds_up_no_other_task(deployment):
    service = deployment.serve(workers=2, lease_seconds=4)
    with closing(Backend(deployment.settings())) as backend, stuck_job(service) as job:
        (claimed,) = backend.database.read(select(tasks).filter_by(job_id=job["id"]))
        for _ in range(3):
            assert service.run(**small_study.upload(service))["state"] == "succeeded"
        renewed = select(tasks).where(
            tasks.c.id == claimed["id"], tasks.c.due_at > claimed["due_at"]
        )
        assert eventually(lambda: backend.database.read(renewed))[0]["attempt"] == 1


@pytest.mark.parametrize(("method", "suffix"), [("POST", "/cancel"), ("DELETE", "")])
def test_cancel_and_delete_stop_even_a_task_that_never_reports(deployment, method, suffix):
    service = deployment.serve()
    with stuck_job(service) as job:
        (worker,) = service.process.children()
        in_use = service.client.delete(f"/datasets/{job['spec']['x']}")
        assert (in_use.status_code, in_use.json()["code"]) == (409, "dataset_in_use")
        assert service.client.request(method, f"/jobs/{job['id']}{suffix}").is_success
        eventually(lambda: has_ended(worker))
    assert list((deployment.home / "blobs" / "jobs").glob("*/*")) == []
    assert service.run(**job["spec"])["state"] == "succeeded"


def test_many_waiters_block_nothing_and_are_answered_when_a_worker_joins(deployment):
    service = deployment.serve(workers=0)
    job = service.submit(**small_study.upload(service))
    assert service.client.get(f"/jobs/{job['id']}?wait=0.05").json()["state"] == "queued"
    # More than the API has threads or database connections.
    waiters = [send(service, f"GET /api/v1/jobs/{job['id']}?wait=60") for _ in range(60)]
    assert service.client.get("/service").json()["queue"] == {"queued": 2, "running": 0}
    deployment.start("worker", "--workers", 1)
    for waiter in waiters:
        with waiter, waiter.makefile("rb") as answer:
            assert b'"state":"succeeded"' in answer.read()


def test_work_accepted_while_the_broker_is_down_is_done_later(deployment):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        cut_off = deployment.serve(
            workers=0, broker_url=f"redis://127.0.0.1:{closed.getsockname()[1]}"
        )
        job = cut_off.submit(**small_study.upload(cut_off))
        readiness = httpx.get(f"{cut_off.url}/readyz")
        assert (readiness.status_code, readiness.json()["detail"]) == (
            503,
            "Not answering: broker.",
        )
        with ThreadPoolExecutor(1) as thread:
            waiting = thread.submit(cut_off.wait, job)
            deployment.serve()
            assert waiting.result()["state"] == "succeeded"


def test_refused_and_interrupted_uploads_leave_nothing(deployment):
    service = deployment.serve(max_upload_bytes=5000)
    stored = deployment.home / "blobs" / "datasets"
    assert service.client.get("/service").json()["limits"]["max_upload_bytes"] == 5000

    with send(service, "POST /api/v1/datasets?kind=matrix", "Content-Length: 4000") as upload:
        upload.sendall(small_study.X)
        eventually(lambda: list(stored.glob("*")))
    eventually(lambda: not list(stored.glob("*")))
    for content in (b"0" * 5001, iter([b"0" * 3000] * 2)):
        refusal = service.client.post("/datasets?kind=matrix", content=content)
        assert (refusal.status_code, refusal.json()["code"]) == (413, "upload_too_large")
        assert "5,000 bytes" in refusal.json()["detail"]
    assert list(stored.glob("*")) == service.client.get("/datasets").json()["items"] == []

    rows = "".join(f"s{number},1,1,1,1,1,1,1,1\n" for number in range(500))
    swollen = service.upload(gzip.compress(f"id,a,b,c,d,e,f,g,h\n{rows}".encode()), "matrix")
    assert "5,000" in service.dataset(swollen)["error"]["message"]
    assert "Traceback" not in deployment.log()


def send(service, line, *headers):
    """An open connection on which the head of a request has been sent."""
    address = urlsplit(service.url)
    connection = socket.create_connection((address.hostname, address.port), timeout=120)
    head = [f"{line} HTTP/1.1", "Host: test", f"Authorization: Bearer {service.token}", *headers]
    connection.sendall("\r\n".join([*head, "Connection: close", "", ""]).encode())
    return connection


def stuck_upload(deployment):
    """A dataset whose reading hangs, and the service that holds it, which has no worker."""
    service = deployment.serve(workers=0)
    dataset = service.upload(small_study.X, "matrix")
    (path,) = (deployment.home / "blobs" / "datasets" / dataset / "raw").iterdir()
    path.unlink()
    os.mkfifo(path)
    return service, dataset


def reader_of(deployment, machine, dataset, attempt=1):
    """The worker process, once it is at this attempt."""
    folder = deployment.home / "blobs" / "datasets" / dataset
    eventually(lambda: list(folder.glob(f"*-{attempt}")))
    (worker,) = machine.children()
    return worker


@pytest.mark.slow
def test_the_time_limit_stops_a_stuck_job_and_the_worker_lives_on(deployment):
    service = deployment.serve(task_seconds=4)
    with stuck_job(service) as job:
        (worker,) = service.process.children()
        assert service.wait(job)["error"]["code"] == "time_limit"
        assert has_ended(worker)
    assert service.dataset(service.upload(small_study.X, "matrix"))["state"] == "ready"


@pytest.mark.slow
def test_a_reading_that_always_kills_its_process_fails_with_its_job(deployment):
    service, dataset = stuck_upload(deployment)
    job = service.submit(x=dataset, y=dataset)
    machine, _ = deployment.start("worker", "--workers", 1)
    for attempt in (1, 2, 3):
        reader_of(deployment, machine, dataset, attempt).kill()
    error = service.wait(job)["error"]
    assert error == service.dataset(dataset)["error"]
    assert error["code"] == "worker_lost"
    assert "SIGKILL" in error["message"]
    assert service.run(**small_study.upload(service))["state"] == "succeeded"


@pytest.mark.slow
def test_deleting_a_dataset_stops_its_reading(deployment):
    service, dataset = stuck_upload(deployment)
    machine, _ = deployment.start("worker", "--workers", 1)
    worker = reader_of(deployment, machine, dataset)
    assert service.client.delete(f"/datasets/{dataset}").is_success
    eventually(lambda: has_ended(worker))
    assert list((deployment.home / "blobs" / "datasets").iterdir()) == []
