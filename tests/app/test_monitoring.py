"""/metrics, /readyz, and what an outage looks like to a client."""

import errno
import re
import threading
from pathlib import Path

import pytest
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import event, exc, update

from jointpls_app.server import create_app
from jointpls_app.services import status, tokens
from jointpls_app.store.blobs.storage import StorageUnavailable
from jointpls_app.store.database.tables import tasks
from jointpls_app.store.queue import workers

MANUAL = (Path(__file__).parents[2] / "docs" / "monitoring.md").read_text()
SCRAPER = {"Authorization": "Bearer scraper"}
SECRET = "postgresql://ada:hunter2@db"


@pytest.fixture
def client(backend):
    backend.settings.metrics_token = "scraper"
    headers = {"Authorization": f"Bearer {tokens.create(backend, 'ada')}"}
    return TestClient(create_app(backend), headers=headers, raise_server_exceptions=False)


def scrape(client):
    """The values by name and labels, the process left out."""
    response = client.get("/metrics", headers=SCRAPER)
    assert response.status_code == 200, response.text
    return {
        (sample.name, *(value for label, value in labels if label != "process")): sample.value
        for family in text_string_to_metric_families(response.text)
        for sample in family.samples
        for labels in [sorted(sample.labels.items())]
    }


def raising(error):
    def call(*_, **__):
        raise error

    return call


def test_the_metrics_token_and_users_tokens_open_different_doors(backend, client):
    assert client.get("/metrics").status_code == 401
    assert client.get("/metrics", headers={b"Authorization": b"Bearer \xff"}).status_code == 401
    assert client.get("/api/v1/service", headers=SCRAPER).status_code == 401
    assert client.get("/metrics", headers=SCRAPER).status_code == 200
    backend.settings.metrics_token = None
    for header in ("Bearer scraper", "Bearer None", "Bearer ", ""):
        assert client.get("/metrics", headers={"Authorization": header}).status_code == 401


def test_every_process_gives_the_same_gauges_and_its_own_requests(backend, client):
    x, y = (client.post("/api/v1/datasets?kind=matrix", content="12345").json() for _ in "xy")
    client.post("/api/v1/jobs", json={"x": x["id"], "y": y["id"]})
    workers.register(backend, workers.Pool("pool", processes=3, memory_bytes=10**9))
    with backend.database.write() as connection:
        connection.execute(update(tasks).values(created_at=tasks.c.created_at - 5000))

    ours, theirs = scrape(client), scrape(TestClient(create_app(backend)))
    for found in (ours, theirs):
        assert (found["jointpls_jobs", "queued"], found["jointpls_jobs", "failed"]) == (1, 0)
        assert found["jointpls_datasets", "pending"] == found["jointpls_tasks", "queued"] == 2
        assert (found["jointpls_workers",], found["jointpls_stored_bytes",]) == (3, 10)
        assert 5000 <= found["jointpls_oldest_queued_task_age_seconds",] < 6000
    uploads = ("POST", "/api/v1/datasets", "202")
    assert ours["jointpls_http_requests_total", *uploads] == 2
    assert ours["jointpls_http_request_duration_seconds_bucket", "+Inf", *uploads] == 2
    assert ("jointpls_http_requests_total", *uploads) not in theirs
    names = {re.sub("_(bucket|count|sum)$", "", name) for name, *_ in ours}
    assert names == set(re.findall(r"jointpls_\w+", MANUAL))


def test_no_label_holds_a_clients_text(backend, client, monkeypatch):
    client.get("/api/v1/jobs/patient/files/patient.csv?patient")
    client.get("/patient")
    client.request("PATIENT", "/healthz")
    monkeypatch.setattr(backend.blobs, "create", raising(ValueError(SECRET)))
    assert "hunter2" not in client.post("/api/v1/datasets?kind=matrix&filename=patient").text
    assert {key[1:] for key in scrape(client) if key[0] == "jointpls_http_requests_total"} == {
        ("GET", "/api/v1/jobs/{job_id}/files/{path:path}", "404"),
        ("GET", "other", "404"),
        ("other", "/healthz", "405"),
        ("POST", "/api/v1/datasets", "500"),
    }


def test_readiness_tells_of_workers_but_does_not_need_them(backend, client):
    assert client.get("/readyz").json() == {"status": "ok", "workers_alive": False}
    workers.register(backend, workers.Pool("pool", processes=1, memory_bytes=10**9))
    assert client.get("/readyz").json() == {"status": "ok", "workers_alive": True}


def test_a_check_that_hangs_is_named_and_not_started_again(backend, client, monkeypatch):
    release, calls = threading.Event(), []
    monkeypatch.setattr(status, "PATIENCE_SECONDS", 1)
    monkeypatch.setattr(backend.blobs, "check", lambda: (calls.append(1), release.wait()))
    monkeypatch.setattr(backend.broker, "check", raising(OSError(SECRET)))
    try:
        answers = [client.get("/readyz") for _ in range(3)]
    finally:
        release.set()
    for answer in answers:
        assert (answer.status_code, answer.headers["retry-after"]) == (503, "5")
        assert answer.json()["detail"].endswith(" broker, storage.")
        assert "hunter2" not in answer.text
    assert len(calls) == 1


@pytest.mark.parametrize(
    "error",
    [
        exc.OperationalError(None, None, OSError(SECRET)),
        exc.InternalError(None, None, OSError(SECRET), connection_invalidated=True),
        exc.TimeoutError(SECRET),
    ],
    ids=["refused", "cut off", "no connection free"],
)
def test_without_the_database_clients_are_asked_to_come_back(backend, client, error):
    event.listen(backend.database.engine, "checkout", raising(error))
    for answer in (client.get("/api/v1/jobs"), client.get("/readyz")):
        assert (answer.status_code, answer.headers["retry-after"]) == (503, "5")
        assert "database" in answer.json()["detail"]
        assert "hunter2" not in answer.text
    assert scrape(client)["jointpls_dependency_up", "database"] == 0


@pytest.mark.parametrize(
    ("error", "status", "code"),
    [
        (StorageUnavailable(SECRET), 503, "not_ready"),
        (OSError(errno.ENOSPC, SECRET), 507, "storage_full"),
    ],
)
def test_an_upload_that_cannot_be_stored_says_why(
    backend, client, monkeypatch, error, status, code
):
    monkeypatch.setattr(backend.blobs, "seal", raising(error))
    answer = client.post("/api/v1/datasets?kind=matrix", content="1")
    assert (answer.status_code, answer.json()["code"]) == (status, code)
    assert "hunter2" not in answer.text
    assert client.get("/api/v1/datasets").json()["items"] == []
