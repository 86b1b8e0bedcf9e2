"""Whatever dies in the middle of a bootstrap, the job ends with the undisturbed result.

The worker is held still, with one piece done and another running, until the fault has struck.
"""

import json
import sqlite3
from contextlib import ExitStack, closing

import psutil
import psycopg
import pytest
from sqlalchemy import select

from jointpls_app.store.backend import Backend
from jointpls_app.store.database.tables import jobs, tasks
from tests import small_study
from tests.servers import Postgres, Redis
from tests.service_harness import Deployment, eventually, has_ended
from tests.storage.acting import without_identity

pytestmark = pytest.mark.slow

# More are kept than carry the signal, so that every resample shows in the rates.
REQUEST = {"method": "spls", "components": 1, "keep_x": 6, "keep_y": "all", "cv": False}
RESAMPLES = {"bootstraps": 40_000, "permutations": 19}
LEASE_SECONDS = 2

on_servers = pytest.mark.parametrize("site", ["servers"], indirect=True)
on_both = pytest.mark.parametrize("site", ["embedded", "servers"], indirect=True)


def submit(service):
    blocks = small_study.upload(service)
    return service.submit(x=blocks["x"], y=blocks["y"], **REQUEST, **RESAMPLES)


def files(service, job):
    """Every result, less the ids and times that no two jobs share."""
    job = service.wait(job)
    assert job["state"] == "succeeded", (job["error"], service.deployment.log())
    found = {path: service.content(job, path) for path in job["files"]}
    found["result.json"] = without_identity(found["result.json"])
    summary = json.loads(found["summary.json"])
    del summary["provenance"]["seconds"], summary["settings"]["x"], summary["settings"]["y"]
    # The report is drawn from the other files, and shows the times.
    return found | {"summary.json": summary, "report.html": bool(found.get("report.html"))}


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    with closing(Deployment(tmp_path_factory.mktemp("calm"), embedded=True)) as deployment:
        service = deployment.serve(workers=2)
        found = files(service, submit(service))
    rates = {line.split(b",")[2] for line in found["x_stability.csv"].splitlines()}
    assert len(rates) > 6
    return found


@pytest.fixture(scope="module")
def servers():
    with closing(Postgres()) as postgres, closing(Redis()) as redis:
        yield postgres, redis


class Site:
    """An API and a machine with one worker, which is held in the middle of a bootstrap."""

    def __init__(self, deployment, backend):
        self.deployment, self.backend, self.held = deployment, backend, []
        self.machine = self.add_machine()
        self.service = self.start_api()
        self.job = submit(self.service)

    def add_machine(self):
        settings = {"lease_seconds": LEASE_SECONDS, "log_format": "json"}
        return self.deployment.start("worker", "--workers", 1, **settings)[0]

    def start_api(self):
        return self.deployment.serve(workers=0, lease_seconds=LEASE_SECONDS, log_format="json")

    def hold(self):
        def caught():
            if self.has_succeeded():  # A busy machine kept the test from looking in time.
                self.job = self.service.submit(**self.job["spec"])
            if not self.running_piece():
                return None
            self.held = [self.machine, *self.machine.children()]
            for process in self.held:
                process.suspend()
            eventually(lambda: all(each.status() == psutil.STATUS_STOPPED for each in self.held))
            if self.nothing_is_locked() and (piece := self.running_piece()):
                return piece
            return self.release()

        self.piece = eventually(caught)
        self.child = self.held[1]

    def release(self):
        for process in reversed(self.held):
            if not has_ended(process):
                process.resume()

    def has_succeeded(self):
        succeeded = select(jobs.c.id).filter_by(id=self.job["id"], state="succeeded")
        return bool(self.backend.database.read(succeeded))

    def running_piece(self):
        query = select(tasks, jobs.c.progress).join(jobs).where(tasks.c.state == "running")
        for task in self.backend.database.read(query):
            if task["stage"] == "bootstrap" and task["progress"]["done"]:
                return task
        return None

    def nothing_is_locked(self):
        """A worker held inside a transaction would hold up the others as well."""
        try:
            if path := self.backend.database.sqlite_file:
                with closing(sqlite3.connect(path, timeout=0)) as connection:
                    connection.execute("BEGIN IMMEDIATE")
            else:
                with psycopg.connect(self.deployment.values["database_url"]) as connection:
                    connection.execute("SELECT FROM users FOR UPDATE NOWAIT")
        except (sqlite3.OperationalError, psycopg.errors.LockNotAvailable):
            return False
        return True

    def events(self, message, **fields):
        lines = [line for line in self.deployment.log().splitlines() if line.endswith("}")]
        return [
            event
            for event in map(json.loads, lines)
            if event["message"].startswith(message) and fields.items() <= event.items()
        ]

    def attempts(self, message):
        """Those of the interrupted piece for which this was logged."""
        return [event["attempt"] for event in self.events(message, task=self.piece["id"])]

    def assert_result(self, undisturbed, *, redone):
        assert files(self.service, self.job) == undisturbed
        (attempt,) = self.attempts("Task finished")
        if redone is not None:
            assert (attempt > self.piece["attempt"]) == redone
        finished = [event["task"] for event in self.events("Task finished")]
        assert len(finished) == len(set(finished))
        folder = self.deployment.home / "blobs" / "jobs" / self.job["id"]
        eventually(lambda: len(list(folder.iterdir())) == 1)


@pytest.fixture
def site(request, tmp_path, undisturbed):
    embedded = request.param == "embedded"
    urls = None if embedded else [server.url for server in request.getfixturevalue("servers")]
    with ExitStack() as stack:
        deployment = Deployment(tmp_path, embedded=embedded, servers=urls)
        stack.callback(deployment.close)
        site = Site(deployment, stack.enter_context(closing(Backend(deployment.settings()))))
        stack.callback(site.release)
        site.hold()
        yield site


def kill(*processes):
    for process in processes:
        process.kill()
    eventually(lambda: all(map(has_ended, processes)))


@on_both
def test_a_killed_child_is_replaced(site, undisturbed):
    kill(site.child)
    site.release()
    site.assert_result(undisturbed, redone=True)
    assert site.machine.poll() is None


@on_both
def test_a_killed_machine_is_stood_in_for_by_one_that_joins(site, undisturbed):
    kill(site.machine, site.child)
    site.add_machine()
    site.assert_result(undisturbed, redone=True)


@on_both
def test_a_terminated_machine_hands_its_piece_back_at_no_cost(site, undisturbed):
    site.machine.terminate()
    site.machine.resume()
    assert site.machine.wait(60) == 0
    (task,) = site.backend.database.read(select(tasks).filter_by(id=site.piece["id"]))
    assert (task["state"], task["losses"]) == ("queued", site.piece["losses"])
    site.add_machine()
    site.assert_result(undisturbed, redone=True)


@on_both
def test_the_job_ends_while_the_api_is_dead(site, undisturbed):
    kill(site.service.process)
    site.release()
    eventually(site.has_succeeded)
    site.service = site.start_api()
    site.assert_result(undisturbed, redone=None)


@on_both
def test_the_job_outlives_the_killing_of_everything(site, undisturbed, request):
    kill(site.service.process, site.machine, site.child)
    if not site.backend.database.sqlite_file:
        for server in request.getfixturevalue("servers"):
            server.crash()
            server.start()
    site.add_machine()
    site.service = site.start_api()
    site.assert_result(undisturbed, redone=True)


@on_both
def test_a_machine_frozen_past_its_lease_wakes_to_find_its_piece_taken(site, undisturbed):
    site.add_machine()
    eventually(lambda: site.piece["attempt"] + 1 in site.attempts("Task started"))
    site.release()
    eventually(lambda: site.attempts("Task dropped") or site.attempts("Task ended by force"))
    site.assert_result(undisturbed, redone=True)


@on_both
def test_a_task_delivered_twice_runs_once(site, undisturbed):
    site.add_machine()
    for _ in range(3):
        assert site.backend.broker.send(site.piece["id"])
    site.release()
    site.assert_result(undisturbed, redone=None)
    assert len(site.attempts("Task started")) == 1 + len(site.attempts("Task lost"))


@on_servers
def test_redis_may_restart_empty(site, undisturbed, servers):
    servers[1].crash()
    site.release()
    eventually(lambda: site.events("The broker does not answer"))
    servers[1].start()
    site.assert_result(undisturbed, redone=None)
    assert_still_in_service(site)


@on_servers
def test_postgres_may_crash(site, undisturbed, servers):
    servers[0].crash()
    site.release()
    assert site.service.client.get(f"/jobs/{site.job['id']}").status_code == 503
    eventually(lambda: site.events("Waiting out an outage"))
    servers[0].start()
    site.assert_result(undisturbed, redone=None)
    assert site.events("Task lost") == []
    assert_still_in_service(site)


def assert_still_in_service(site):
    """The same processes take new work, for which the idle worker has to be woken."""
    spec = site.job["spec"] | {"bootstraps": 0}
    assert site.service.run(**spec)["state"] == "succeeded"
    assert not has_ended(site.child)
    assert site.events("A thread crashed") == []
