"""Restarting, cancelling and deleting on Postgres, Redis and S3, with workers on two machines."""

from contextlib import closing

import pytest
from sqlalchemy import select

from jointpls_app.store.backend import Backend
from jointpls_app.store.blobs import strays, sweeper
from jointpls_app.store.database.tables import jobs, tasks
from tests import small_study
from tests.servers import Postgres, Redis
from tests.service_harness import Deployment, eventually, has_ended
from tests.storage.acting import files_holding, tables

pytestmark = pytest.mark.slow

REQUEST = {"method": "spls", "components": 1, "keep_x": 6, "keep_y": "all", "cv": False}
PIECES = {"bootstraps": 60_000, "permutations": 19}
ENDLESS = {"bootstraps": 100_000, "permutations": 1_000_000}


class Cluster:
    """An API and two machines, each with a home and a cache of its own."""

    def __init__(self, deployment, backend, servers):
        self.deployment, self.backend, self.servers = deployment, backend, servers
        self.homes = [deployment.home.with_name(name) for name in ("api", "one", "two")]
        self.start()
        x = self.service.upload(small_study.X.replace(b"cg1,", b"SECRETPROBE,"), "matrix")
        self.request = {"x": x, "y": self.service.upload(small_study.Y, "matrix"), **REQUEST}

    def start(self):
        front, *others = self.homes
        self.machines = [self.deployment.start("worker", "--workers", 2, home=h)[0] for h in others]
        self.service = self.deployment.serve(workers=0, home=front)
        eventually(lambda: self.service.client.get("/service").json()["workers"] >= 4)

    def job_on_both_machines(self, **resamples):
        """A job that has pieces running on each machine."""
        job = self.service.submit(**self.request, **resamples)

        def is_spread():
            nonlocal job
            (row,) = self.backend.database.read(select(jobs).filter_by(id=job["id"]))
            if row["finished_at"]:  # A busy machine kept the test from looking in time.
                assert row["state"] == "succeeded", row["error"]
                job = self.service.submit(**job["spec"])
            running = select(tasks.c.pool_id).filter_by(job_id=job["id"], state="running")
            pools = self.backend.database.read(running.distinct())
            return len(pools) == 2

        eventually(is_spread)
        return job

    def stored(self, job):
        return self.backend.blobs.keys_of(f"jobs/{job['id']}")

    def assert_stopped(self, job):
        """Every task that began has ended, nothing of the job is stored, and others run."""

        def count(*messages):
            lines = [line for line in self.deployment.log().splitlines() if job["id"] in line]
            return sum(f" Task {message}" in line for line in lines for message in messages)

        assert self.backend.database.read(select(tasks)) == []
        eventually(lambda: count("started") <= count("finished", "dropped", "ended by force"))
        eventually(lambda: not self.stored(job))
        assert self.service.run(**self.request, bootstraps=0)["state"] == "succeeded"
        assert "Traceback" not in self.deployment.log()


@pytest.fixture(scope="module")
def servers():
    with closing(Postgres()) as postgres, closing(Redis()) as redis:
        yield postgres, redis


@pytest.fixture
def cluster(servers, s3, tmp_path):
    with closing(Deployment(tmp_path, servers=[each.url for each in servers])) as deployment:
        deployment.values |= {"storage_url": s3.url, "lease_seconds": 5}
        with closing(Backend(deployment.settings())) as backend:
            yield Cluster(deployment, backend, servers)


@pytest.mark.parametrize("ending", ["terminate", "kill"])
def test_a_job_outlives_a_restart_of_everything(cluster, ending):
    job = cluster.job_on_both_machines(**PIECES)
    launchers = [*cluster.machines, cluster.service.process]
    workers = [worker for each in launchers for worker in each.children()]
    for launcher in launchers:
        getattr(launcher, ending)()
    eventually(lambda: all(map(has_ended, [*launchers, *workers])))
    for server in cluster.servers:
        server.crash()
        server.start()
    # Whatever the job needs must come from the bucket.
    cluster.homes = [home.with_suffix(".new") for home in cluster.homes]
    cluster.start()

    service = cluster.service
    job, undisturbed = service.wait(job), service.run(**job["spec"])
    assert job["state"] == "succeeded", cluster.deployment.log()
    assert tables(service, job) == tables(service, undisturbed)
    assert cluster.deployment.log().count(f"Job succeeded job={job['id']}") == 1
    sweeper.sweep(cluster.backend, grace_seconds=0)
    assert len(cluster.stored(job)) == 1


def test_cancelling_stops_every_machine_and_leaves_no_piece(cluster):
    job = cluster.job_on_both_machines(**ENDLESS)
    assert cluster.service.client.post(f"/jobs/{job['id']}/cancel").json()["state"] == "cancelled"
    cluster.assert_stopped(job)
    assert cluster.service.wait(job)["state"] == "cancelled"
    assert strays.survey(cluster.backend) == {}


def test_deleting_stops_every_machine_and_leaves_nothing_in_the_bucket_or_a_cache(cluster):
    job, client = cluster.job_on_both_machines(**ENDLESS), cluster.service.client
    assert client.delete(f"/datasets/{cluster.request['x']}").status_code == 409
    assert client.delete(f"/jobs/{job['id']}").status_code == 204
    cluster.assert_stopped(job)
    assert any(files_holding(home, b"SECRETPROBE") for home in cluster.homes[1:])

    for kind in ("jobs", "datasets"):
        for each in client.get(f"/{kind}").json()["items"]:
            assert client.delete(f"/{kind}/{each['id']}").status_code == 204
    eventually(lambda: cluster.backend.blobs.sizes() == {})
    for home in cluster.homes:
        # The two rounds that each machine makes within a minute.
        with closing(Backend(cluster.deployment.settings(home=home))) as machine:
            sweeper.sweep_cache(machine, sweeper.sweep_cache(machine, set()))
        assert files_holding(home / "cache", b"") == []
