"""Outages and workers' deaths, with the test in the role of the launcher."""

import errno
import signal

import pytest
from sqlalchemy import select, update
from sqlalchemy.exc import OperationalError

from jointpls.notices import InputError
from jointpls.request.spec import JobSpec
from jointpls_app.services import datasets, jobs, results
from jointpls_app.services.quotas import usage
from jointpls_app.store.blobs.storage import StorageUnavailable
from jointpls_app.store.database.tables import tasks
from jointpls_app.store.queue import attempts, reaper, workers
from jointpls_worker import tasks as worker_tasks
from jointpls_worker.cores import Cores
from tests import small_study
from tests.app.queueing import claim, let_time_run_out, ready_dataset, submit, task_ids, upload

DATABASE_AWAY = OperationalError("SELECT", {}, ConnectionError())
QUICK = small_study.SETTINGS | {"cv": False, "bootstraps": 0, "permutations": 0}


@pytest.fixture
def drain(backend, monkeypatch):
    monkeypatch.setattr(worker_tasks, "RETRY_SECONDS", 0)

    def drain():
        let_time_run_out(backend)
        worker_tasks.drain(backend, "w", workers.Pool("pool", 1, 10**12), Cores(1))

    return drain


def break_down(monkeypatch, owner, name, error, times, *, afterwards=False):
    """Makes the next calls raise, before or after they have their effect. Returns those left."""
    real, left = getattr(owner, name), [error] * times

    def call(*arguments):
        if not left:
            return real(*arguments)
        if afterwards:
            real(*arguments)
        raise left.pop()

    monkeypatch.setattr(owner, name, call)
    return left


def fit(backend, user):
    blocks = {"x": upload(backend, user), "y": upload(backend, user, small_study.Y)}
    return jobs.submit(backend, user, JobSpec(**blocks, **QUICK), None)["id"]


@pytest.mark.parametrize("call", ["create", "open", "seal"])
def test_a_storage_outage_costs_no_attempt(backend, user, drain, monkeypatch, call):
    dataset = upload(backend, user)
    left = break_down(monkeypatch, backend.blobs, call, StorageUnavailable(), 5)
    while left:
        drain()
        assert [task["losses"] for task in backend.database.read(select(tasks))] in ([0], [])
    drain()
    assert datasets.get(backend, user, dataset)["state"] == "ready"
    assert len(backend.blobs.keys_of(f"datasets/{dataset}")) == 2


def damage(cause):
    error = InputError("broken_file", "It may be damaged.")
    error.__cause__ = cause
    return error


@pytest.mark.parametrize("error", [OSError("600 requested and 496 written"), damage(OSError())])
@pytest.mark.parametrize("cause", [errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.ESTALE])
def test_a_failing_disk_is_known_whatever_a_library_calls_it(
    backend, user, drain, monkeypatch, error, cause
):
    dataset = upload(backend, user)
    break_down(monkeypatch, worker_tasks, "read", error, 1)
    break_down(monkeypatch, backend.blobs, "check", OSError(cause, "refused"), 1)
    drain()
    drain()
    found = datasets.get(backend, user, dataset)
    outcome = found["error"]["code"] if found["error"] else found["state"]
    assert outcome == ("storage_full" if cause in (errno.ENOSPC, errno.EDQUOT) else "ready")


def test_an_outage_that_never_ends_fails_the_job_at_last(backend, user, drain, monkeypatch):
    job = submit(backend, user, ready_dataset(backend, user))
    break_down(monkeypatch, backend.blobs, "create", StorageUnavailable(), 1000)
    drain()
    assert jobs.get(backend, user, job)["error"] is None
    with backend.database.write() as connection:
        long_ago = tasks.c.stalled_at - backend.settings.task_seconds - 1
        connection.execute(update(tasks).values(stalled_at=long_ago))
    drain()
    assert jobs.get(backend, user, job)["error"]["code"] == "service_unavailable"


def test_finished_work_waits_for_the_database(backend, user, drain, monkeypatch):
    dataset = upload(backend, user)
    break_down(monkeypatch, attempts, "finish", DATABASE_AWAY, 5)
    drain()
    assert datasets.get(backend, user, dataset)["state"] == "ready"
    assert any(key.endswith("-1") for key in backend.blobs.keys_of(f"datasets/{dataset}"))


def test_a_commit_whose_answer_is_lost_keeps_its_files(backend, user, drain, monkeypatch):
    job = fit(backend, user)
    left = break_down(monkeypatch, attempts, "finish", DATABASE_AWAY, 6, afterwards=True)
    drain()
    assert len(left) < 6
    assert b"cg0" in b"".join(results.file(backend, user, job, "x_loadings.csv")[0])


def test_a_claim_whose_answer_is_lost_is_put_back(backend, user, drain, monkeypatch):
    dataset = upload(backend, user)
    break_down(monkeypatch, attempts, "claim", DATABASE_AWAY, 1, afterwards=True)
    drain()
    assert task_ids(backend, state="running") == []
    drain()
    assert datasets.get(backend, user, dataset)["state"] == "ready"


def test_a_model_deleted_under_a_running_prediction_is_named(backend, user, drain, monkeypatch):
    model = fit(backend, user)
    drain()
    spec = JobSpec(kind="predict", model=model, x=jobs.get(backend, user, model)["spec"]["x"])
    job, real = jobs.submit(backend, user, spec, None)["id"], backend.blobs.open

    def delete_once_found(key):
        if key.startswith(f"jobs/{model}"):
            jobs.delete(backend, user, model)
        return real(key)

    monkeypatch.setattr(backend.blobs, "open", delete_once_found)
    drain()
    assert jobs.get(backend, user, job)["error"]["code"] == "model_deleted"


@pytest.mark.parametrize(
    ("status", "tries", "words"),
    [
        (-signal.SIGKILL, 3, "SIGKILL. The usual cause is too little memory"),
        (-signal.SIGSEGV, 3, "SIGSEGV"),
        (1, 3, "status 1"),
        (0, 3, "status 0"),
        (-signal.SIGTERM, 12, "SIGTERM"),
        (-signal.SIGALRM, 1, "limit of 43,200 seconds"),
    ],
)
def test_a_task_that_always_ends_its_process_fails_with_the_cause(
    backend, user, status, tries, words
):
    dataset = upload(backend, user)
    for _ in range(tries):
        claim(backend, dataset_id=dataset)
        assert reaper.worker_ended(backend, "w", status)
    assert words in datasets.get(backend, user, dataset)["error"]["message"]
    assert not reaper.worker_ended(backend, "w", status)


def test_usage_is_the_bytes_on_disk_and_the_unfinished_jobs(backend, user, drain):
    job = fit(backend, user)
    with backend.database.engine.connect() as connection:
        assert usage(connection, user) == (1, len(small_study.X + small_study.Y))
    drain()
    assert jobs.get(backend, user, job)["state"] == "succeeded"
    files = backend.settings.storage_folder.glob("*/*/*/*")
    with backend.database.engine.connect() as connection:
        assert usage(connection, user) == (0, sum(path.stat().st_size for path in files))
        assert usage(connection, "nobody") == (0, 0)
