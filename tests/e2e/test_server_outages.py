"""Postgres and Redis that are up, but refuse to write or do not answer at all."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import psycopg
import pytest
import redis
from sqlalchemy import func, select
from sqlalchemy.exc import OperationalError

from jointpls_app.store.backend import Backend
from tests import small_study
from tests.servers import Postgres, Redis
from tests.service_harness import PATIENCE_SECONDS, Deployment, eventually, has_ended
from tests.storage.s3_server import deaf_endpoint

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def postgres():
    with closing(Postgres()) as server:
        yield server


@pytest.fixture(scope="module")
def broker():
    with closing(Redis()) as server:
        yield server


@pytest.fixture
def site(postgres, broker, tmp_path):
    with closing(Deployment(tmp_path, servers=(postgres.url, broker.url))) as deployment:
        yield deployment


@contextmanager
def read_only(postgres, site):
    """As after a failover to a standby: new sessions are read-only, and stay so."""
    name = site.values["database_url"].rpartition("/")[2]
    with psycopg.connect(postgres.url, autocommit=True) as admin:
        admin.execute(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
        ending = "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE datname = %s"
        admin.execute(ending, [name])
        yield
        admin.execute(f"ALTER DATABASE {name} RESET default_transaction_read_only")


@contextmanager
def refusing_writes(broker, cause):
    reserved, _ = deaf_endpoint()
    start, end = {
        "replica": (["REPLICAOF", *reserved.getsockname()], ["REPLICAOF", "NO", "ONE"]),
        "out of memory": (["CONFIG", "SET", "maxmemory", 1], ["CONFIG", "SET", "maxmemory", 0]),
    }[cause]
    with reserved, redis.Redis.from_url(broker.url) as client:
        client.execute_command(*start)
        try:
            yield
        finally:
            client.execute_command(*end)


def test_a_read_only_postgres_is_an_outage_that_ends_by_itself(site, postgres):
    service = site.serve(workers=0)
    spec = small_study.upload(service)
    job = service.submit(**spec)
    with read_only(postgres, site):
        assert service.readiness() == "Not answering: database."
        refusal = service.client.post("/jobs", json=spec)
        assert (refusal.status_code, refusal.json()["code"]) == (503, "not_ready")
        assert service.client.get(f"/jobs/{job['id']}").json()["state"] == "queued"
        site.start("worker", "--workers", 1)
        eventually(lambda: "Waiting out an outage" in site.log())
    eventually(lambda: service.readiness() == "ready")
    assert service.wait(job)["state"] == "succeeded"
    assert "read-only transaction" in site.log()
    assert "Traceback" not in site.log()


@pytest.mark.parametrize("cause", ["replica", "out of memory"])
def test_workers_sit_out_a_redis_that_refuses_writes(site, broker, cause):
    service = site.serve(workers=1)
    spec = small_study.upload(service)
    assert service.run(**spec)["state"] == "succeeded"
    with refusing_writes(broker, cause):
        assert service.readiness() == "Not answering: broker."
        # One that starts now, beside the one that was waiting.
        machine, log = site.start("worker", "--workers", 1)
        job = service.submit(**spec)
        eventually(lambda: log.read_text().count("Trying to reconnect") > 1 or has_ended(machine))
    assert service.wait(job)["state"] == "succeeded"
    assert service.readiness() == "ready"
    assert "A worker ended" not in site.log()
    assert "Traceback" not in site.log()


def test_no_connection_stays_with_a_redis_that_has_become_a_replica(site, broker):
    with closing(Backend(site.settings())) as backend, redis.Redis.from_url(broker.url) as admin:

        def connections():
            return {each["id"] for each in admin.client_list() if each["cmd"] == "lpush"}

        assert backend.broker.send("task")
        before = connections()
        with refusing_writes(broker, "replica"):
            assert not backend.broker.send("task")
        assert backend.broker.send("task")
        assert before
        assert not before & connections()


def test_a_frozen_postgres_holds_up_neither_requests_nor_a_stop(site, postgres):
    service, stopping = site.serve(workers=0), site.serve(workers=1)
    machine, _ = site.start("worker", "--workers", 1)
    spec = small_study.upload(service)
    eventually(lambda: service.client.get("/service").json()["workers"] == 2)
    with ThreadPoolExecutor(3) as threads, postgres.frozen():
        answers = [
            threads.submit(service.client.get, "/jobs"),
            threads.submit(service.client.post, "/jobs", json=spec),
        ]
        for process in (stopping.process, machine):
            process.terminate()
        assert service.readiness() == "Not answering: database."
        assert [each.result(PATIENCE_SECONDS).status_code for each in answers] == [503, 503]
        assert [each.wait(PATIENCE_SECONDS) for each in (stopping.process, machine)] == [0, 0]
    site.start("worker", "--workers", 1)
    eventually(lambda: service.readiness() == "ready")
    assert service.run(**spec)["state"] == "succeeded"


def test_a_statement_that_meets_with_silence_ends_and_the_next_one_works(site, monkeypatch):
    monkeypatch.setattr("jointpls_app.store.database.postgres.STATEMENT_SECONDS", 0.5)
    with closing(Backend(site.settings())) as backend:
        with pytest.raises(OperationalError, match="no answer"):
            backend.database.read(select(func.pg_sleep(PATIENCE_SECONDS)))
        monkeypatch.undo()
        assert backend.database.read(select(func.abs(-1).label("one"))) == [{"one": 1}]
