"""Jobs and requests that outlive the version that began them."""

import json
import re

import pytest
from fastapi.testclient import TestClient
from sqlalchemy import select, update

from jointpls.request import stored
from jointpls.request.datasets import DatasetSpec
from jointpls.request.spec import JobSpec
from jointpls_app.server import create_app
from jointpls_app.services import datasets, jobs, readings, tokens
from jointpls_app.services.errors import Invalid
from jointpls_app.store.database import tables
from jointpls_app.store.queue import attempts, workers
from jointpls_app.store.queue.turns import next_task
from jointpls_app.store.queue.workers import Pool
from jointpls_worker import stages
from jointpls_worker.cores import Cores
from jointpls_worker.tasks import run_task
from tests import small_study
from tests.app.queueing import at_once, task_ids, upload
from tests.app.test_fan_out import blobs, claim_next, drain, results, step, submit  # noqa: F401
from tests.storage.acting import execute

# ruff: noqa: F811

OLD, NEW = "0.0.9/1", workers.CODE_VERSION
POOLS = {OLD: Pool("a", 1, 10**10), NEW: Pool("b", 1, 10**10)}


@pytest.fixture
def run_as(monkeypatch):
    def run_as(version):
        for module in (workers, attempts):
            monkeypatch.setattr(module, "CODE_VERSION", version)

    return run_as


def row(backend, job):
    return backend.database.read(select(tables.jobs).filter_by(id=job))[0]


def restarts(caplog):
    return caplog.text.count("Job starts again")


def begun_by(version, backend, submit):
    """A job in the middle of its bootstrap."""
    job = submit()
    for _ in range(3):
        step(backend)
    execute(backend, update(tables.jobs).filter_by(id=job).values(code_version=version))
    return job


def take_turn(backend, pool):
    if task_id := next_task(backend, pool):
        run_task(backend, task_id, pool.id, Cores(1), pool)
    return task_id


@pytest.mark.parametrize("version", [None, OLD, "99.0/1"])
def test_a_job_with_parts_of_other_code_starts_again_once(backend, user, submit, caplog, version):
    calm = submit()
    drain(backend)
    job = begun_by(version, backend, submit)
    for part in blobs(backend, job):
        for path in part.iterdir():
            path.write_bytes(b"another layout")
    step(backend)
    assert blobs(backend, job) == []
    assert task_ids(backend) == task_ids(backend, stage="prepare") != []
    assert (row(backend, job)["state"], row(backend, job)["progress"]["done"]) == ("running", 0)
    drain(backend)
    assert results(backend, user, job) == results(backend, user, calm)
    assert restarts(caplog) == 1


def test_claims_at_once_restart_a_job_once_and_its_running_pieces_no_longer_count(
    backend, submit, run_as, caplog
):
    run_as(OLD)
    job = begun_by(OLD, backend, submit)
    running = [claim_next(backend), claim_next(backend)]
    execute(backend, update(tables.tasks).filter_by(state="held").values(state="queued"))
    run_as(NEW)
    waiting = task_ids(backend, state="queued") * 2
    claims = at_once(*[lambda each=each: attempts.claim(backend, each, "w") for each in waiting])
    assert claims == [None] * 4
    assert not attempts.suspend(backend, running[0])
    assert not attempts.renew(backend, running[1])
    assert (restarts(caplog), len(task_ids(backend)), row(backend, job)["parts"]) == (1, 1, None)


def test_a_piece_whose_parts_go_as_it_runs_fails_nothing(backend, submit, run_as, monkeypatch):
    run_as(OLD)
    job, real = begun_by(OLD, backend, submit), stages.run_analysis

    def overtaken(*arguments):
        monkeypatch.setattr(stages, "run_analysis", real)
        run_as(NEW)
        assert claim_next(backend) is None
        return real(*arguments)

    monkeypatch.setattr(stages, "run_analysis", overtaken)
    drain(backend)
    assert (row(backend, job)["state"], row(backend, job)["code_version"]) == ("succeeded", NEW)
    assert len(blobs(backend, job)) == 1


def test_two_versions_that_share_the_queue_each_finish_what_they_began(
    backend, submit, run_as, caplog
):
    begun = {}
    for version, pool in POOLS.items():
        run_as(version)
        workers.register(backend, pool)
        begun[submit()] = version
        take_turn(backend, pool)
    for _ in range(40):
        for version, pool in POOLS.items():
            run_as(version)
            take_turn(backend, pool)
    assert {job: row(backend, job)["code_version"] for job in begun} == begun
    assert [row(backend, job)["state"] for job in begun] == ["succeeded"] * 2
    assert restarts(caplog) == 0


@pytest.mark.parametrize("fate", [{"due_at": 0, "seen_at": 0}, {"memory_bytes": 1}])
def test_a_job_is_taken_over_when_its_own_version_cannot_finish_it(
    backend, submit, run_as, caplog, fate
):
    run_as(OLD)
    workers.register(backend, POOLS[OLD])
    job = begun_by(OLD, backend, submit)
    run_as(NEW)
    assert next_task(backend, POOLS[NEW]) is claim_next(backend) is None
    assert restarts(caplog) == 0
    execute(backend, update(tables.workers).values(fate))
    while take_turn(backend, POOLS[NEW]):
        pass
    assert (row(backend, job)["state"], restarts(caplog)) == ("succeeded", 1)


def test_workers_that_check_no_version_are_never_given_parts_to_misread(backend, user, submit):
    workers.register(backend, POOLS[OLD])
    execute(backend, update(tables.workers).values(code_version=None))
    job, dataset = submit(), upload(backend, user)
    assert [take_turn(backend, POOLS[NEW]) is None for _ in range(2)] == [False, True]
    assert datasets.get(backend, user, dataset)["state"] == "ready"
    workers.leave(backend, POOLS[OLD])
    assert [next_task(backend, POOLS[NEW])] == task_ids(backend, job_id=job)


@pytest.fixture
def client(backend):
    token = tokens.create(backend, "ada")
    return TestClient(create_app(backend), headers={"Authorization": f"Bearer {token}"})


@pytest.fixture
def add_step():
    """Makes the next version of a format, in which a field has a new name."""
    before = []

    def add_step(stored_as, old, new):
        def rename(spec):
            return {new if name == old else name: value for name, value in spec.items()}

        before.append((stored_as, stored_as.steps))
        object.__setattr__(stored_as, "steps", [*stored_as.steps, rename])

    yield add_step
    for stored_as, steps in before:
        object.__setattr__(stored_as, "steps", steps)


def rename_stored(backend, table, column, new, old):
    for each in backend.database.read(select(table)):
        value = json.loads(json.dumps(each[column]).replace(f'"{new}":', f'"{old}":'))
        execute(backend, update(table).filter_by(id=each["id"]).values({column: value}))


def request(backend, user):
    def stored_as_rows(content):
        spec = DatasetSpec(kind="matrix", samples_in="rows")
        return readings.store(backend, user, spec, [content])["id"]

    x, y = map(stored_as_rows, (small_study.X, small_study.Y))
    return JobSpec(x=x, y=y, **small_study.SETTINGS)


def test_an_older_request_is_upgraded_for_all_but_the_api(backend, user, client, add_step):
    spec = request(backend, user)
    job = jobs.submit(backend, user, spec, "key")["id"]
    rename_stored(backend, tables.jobs, "spec", "x", "first")
    rename_stored(backend, tables.jobs, "sources", "samples_in", "way")
    rename_stored(backend, tables.datasets, "spec", "samples_in", "way")
    add_step(stored.JOB_FORMAT, "first", "x")
    add_step(stored.DATASET_FORMAT, "way", "samples_in")
    drain(backend)

    served = client.get(f"/api/v1/jobs/{job}").json()
    assert (served["state"], served["spec"]["first"]) == ("succeeded", spec.x)
    assert client.get(f"/api/v1/datasets/{spec.x}").json()["spec"]["way"] == "rows"
    assert client.get(f"/api/v1/datasets/{spec.x}/data.csv").status_code == 200
    for path in (f"/new?like={job}", f"/jobs/{job}"):
        page = client.get(path).text.replace("&#34;", '"')
        assert re.search(f'"x": ?"{spec.x}"', page)

    again = request(backend, user)
    assert jobs.submit(backend, user, again, "key")["id"] == job
    with pytest.raises(Invalid, match="differs in x"):
        jobs.submit(backend, user, again.model_copy(update={"x": upload(backend, user)}), "key")
    new = row(backend, jobs.submit(backend, user, again, None)["id"])
    (new_x,) = backend.database.read(select(tables.datasets).filter_by(id=again.x))
    assert new["spec_version"] == stored.JOB_FORMAT.version
    assert new_x["spec_version"] == stored.DATASET_FORMAT.version


@pytest.mark.parametrize("tasks_before", [0, 2])
def test_a_newer_request_is_served_but_never_run(backend, user, client, tasks_before):
    spec = request(backend, user)
    job = jobs.submit(backend, user, spec, None)["id"]
    for _ in range(tasks_before):
        step(backend)
    execute(backend, update(tables.jobs).values(spec_version=99))
    drain(backend)
    assert client.get(f"/api/v1/jobs/{job}").json()["error"]["code"] == "newer_format"
    assert datasets.get(backend, user, spec.y)["state"] == "ready"
    assert client.get(f"/new?like={job}").json()["code"] == "newer_format"
    assert [client.get(path).status_code for path in ("/jobs", f"/jobs/{job}")] == [200, 200]


def test_a_newer_dataset_is_served_and_deleted_but_never_read(backend, user):
    unread, read = upload(backend, user), upload(backend, user)
    execute(backend, update(tables.datasets).filter_by(id=unread).values(spec_version=99))
    datasets.delete(backend, user, unread)
    execute(backend, update(tables.datasets).values(spec_version=99))
    drain(backend)
    assert datasets.get(backend, user, read)["error"]["code"] == "newer_format"
