"""Claims, leases and fences, with the test in the role of the workers."""

import pytest

from jointpls.notices import Notice
from jointpls.summary import Progress
from jointpls_app.services import datasets, jobs
from jointpls_app.services.errors import Conflict, NotFound
from jointpls_app.store.queue import attempts, reaper
from jointpls_worker import tasks as worker_tasks
from jointpls_worker.cores import Cores, fair_share
from jointpls_worker.tasks import run_task
from tests.app.queueing import (
    at_once,
    claim,
    let_time_run_out,
    ready_dataset,
    submit,
    task_ids,
    upload,
)


def test_a_task_delivered_many_times_at_once_is_claimed_once(backend, user):
    (task_id,) = task_ids(backend, dataset_id=upload(backend, user))
    claims = at_once(*[lambda: attempts.claim(backend, task_id, "w")] * 6)
    assert [attempt.attempt for attempt in claims if attempt] == [1]


def test_a_task_delivered_again_after_its_end_does_nothing(backend, user):
    dataset = upload(backend, user)
    (task_id,) = task_ids(backend, dataset_id=dataset)
    run_task(backend, task_id, "w", Cores(1))
    first = datasets.get(backend, user, dataset)
    run_task(backend, task_id, "w", Cores(1))
    assert first["state"] == "ready"
    assert datasets.get(backend, user, dataset) == first


def test_a_stale_attempt_can_neither_renew_nor_fail_nor_commit(backend, user):
    job = submit(backend, user, ready_dataset(backend, user))
    stale = claim(backend, job_id=job)
    let_time_run_out(backend)
    reaper.take_back_expired(backend)
    current = claim(backend, job_id=job)

    assert stale.blob_key != current.blob_key
    assert not attempts.renew(backend, stale)
    attempts.fail(backend, stale, Notice(code="stale", message=""))
    assert not attempts.finish(backend, stale, {"summary": {"by": "stale"}})
    assert jobs.get(backend, user, job)["state"] == "running"
    assert attempts.finish(backend, current, {"summary": {"by": "current"}})
    assert not attempts.finish(backend, current, {"summary": {"by": "repeat"}})
    assert jobs.get(backend, user, job)["summary"] == {"by": "current"}


def test_a_renewed_lease_is_left_alone_and_shows_progress(backend, user):
    job = submit(backend, user, ready_dataset(backend, user))
    attempt = claim(backend, job_id=job)
    let_time_run_out(backend)
    assert attempts.renew(backend, attempt, Progress(stage="fit", done=2, total=5))
    reaper.take_back_expired(backend)
    assert attempts.still_counts(backend, attempt)
    assert jobs.get(backend, user, job)["progress"] == {"stage": "fit", "done": 2, "total": 5}


def test_a_task_that_keeps_losing_its_worker_fails_with_the_jobs_that_wait_for_it(backend, user):
    dataset = upload(backend, user)
    job = submit(backend, user, dataset)
    for _ in range(reaper.MAX_ATTEMPTS):
        folder = backend.blobs.create(claim(backend, dataset_id=dataset).blob_key)
        reaper.take_back_from(backend, "w", lost=True)
        assert not folder.exists()
    assert datasets.get(backend, user, dataset)["error"]["code"] == "worker_lost"
    assert jobs.get(backend, user, job)["error"]["code"] == "worker_lost"
    assert attempts.length(backend) == {"queued": 0, "running": 0}


def test_orderly_stops_do_not_use_up_a_tasks_attempts(backend, user):
    dataset = upload(backend, user)
    for _ in range(reaper.MAX_ATTEMPTS + 1):
        claim(backend, dataset_id=dataset)
        reaper.take_back_from(backend, "w", lost=False)
    assert datasets.get(backend, user, dataset)["state"] == "pending"
    assert attempts.length(backend) == {"queued": 1, "running": 0}


def test_a_job_submitted_as_its_datasets_finish_gets_exactly_one_task(backend, user):
    for _ in range(15):
        x, y = upload(backend, user), upload(backend, user)
        first, second = claim(backend, dataset_id=x), claim(backend, dataset_id=y)
        job, *_ = at_once(
            lambda x=x, y=y: submit(backend, user, x, y),
            lambda attempt=first: attempts.finish(backend, attempt, {}),
            lambda attempt=second: attempts.finish(backend, attempt, {}),
        )
        assert len(task_ids(backend, job_id=job)) == 1


def test_a_job_waits_for_all_its_datasets_and_carries_their_warnings(backend, user):
    warning = {"code": "guessed", "message": "x.csv: guessed."}
    x, y = ready_dataset(backend, user, warnings=[warning]), upload(backend, user)
    job = submit(backend, user, x, y)
    assert task_ids(backend, job_id=job) == []
    attempts.finish(backend, claim(backend, dataset_id=y), {})
    assert len(task_ids(backend, job_id=job)) == 1
    assert jobs.get(backend, user, job)["warnings"] == [warning]


def test_simultaneous_submissions_with_one_key_make_one_job(backend, user):
    x = upload(backend, user)
    assert len(set(at_once(*[lambda: submit(backend, user, x, key="once")] * 6))) == 1


def test_a_dataset_can_be_deleted_only_once_its_jobs_have_ended(backend, user):
    x = upload(backend, user)
    job = submit(backend, user, x)
    with pytest.raises(Conflict, match=job):
        datasets.delete(backend, user, x)
    jobs.cancel(backend, user, job)
    datasets.delete(backend, user, x)
    assert jobs.get(backend, user, job)["state"] == "cancelled"
    assert attempts.length(backend) == {"queued": 0, "running": 0}


def test_a_job_cancelled_while_it_waits_is_not_started_by_its_dataset(backend, user):
    x = upload(backend, user)
    job = submit(backend, user, x)
    jobs.cancel(backend, user, job)
    attempts.finish(backend, claim(backend, dataset_id=x), {})
    assert task_ids(backend, job_id=job) == []


def test_files_written_after_a_delete_are_removed(backend, user, monkeypatch):
    dataset = upload(backend, user)

    def outlive_the_dataset(backend, attempt, folder, heartbeat):
        datasets.delete(backend, user, attempt.dataset_id)
        folder.mkdir(parents=True)
        (folder / "late").touch()
        return lambda size: attempts.finish(backend, attempt, {}, size)

    monkeypatch.setattr(worker_tasks, "read", outlive_the_dataset)
    run_task(backend, *task_ids(backend, dataset_id=dataset), "w", Cores(1))
    assert list(backend.settings.storage_folder.glob("datasets/*")) == []
    with pytest.raises(NotFound):
        datasets.get(backend, user, dataset)


@pytest.mark.parametrize(
    ("error", "code"),
    [
        (MemoryError(), "out_of_memory"),
        (OSError(28, "No space left on device"), "storage_full"),
        (KeyError("a patient's id"), "internal_error"),
    ],
)
def test_a_task_that_raises_fails_once_and_leaves_no_files(backend, user, monkeypatch, error, code):
    def explode(backend, attempt, folder, heartbeat):
        (folder / "half").touch()
        raise error

    monkeypatch.setattr(worker_tasks, "analyse", explode)
    job = submit(backend, user, ready_dataset(backend, user))
    run_task(backend, *task_ids(backend, job_id=job), "w", Cores(1))
    failure = jobs.get(backend, user, job)["error"]
    assert failure["code"] == code
    assert "patient" not in failure["message"]
    assert list(backend.settings.storage_folder.glob("jobs/*/*")) == []
    assert task_ids(backend, job_id=job) == []


def test_a_running_task_shows_its_progress_and_stops_at_a_report_when_cancelled(
    backend, user, monkeypatch
):
    seen = []

    def report_for_ever(backend, attempt, folder, heartbeat):
        while True:
            heartbeat.report(Progress(stage="bootstrap", done=7, total=9))
            if not seen and jobs.get(backend, user, job)["progress"]["done"] == 7:
                seen.append(jobs.cancel(backend, user, job))

    monkeypatch.setattr(worker_tasks, "analyse", report_for_ever)
    job = submit(backend, user, ready_dataset(backend, user))
    run_task(backend, *task_ids(backend, job_id=job), "w", Cores(1))
    assert seen == [jobs.get(backend, user, job)]
    assert (seen[0]["state"], seen[0]["error"]) == ("cancelled", None)


@pytest.mark.parametrize(
    ("workers", "queued", "running", "threads"),
    [(8, 0, 1, 8), (8, 0, 2, 4), (8, 100, 1, 1), (1, 100, 1, 8), (16, 0, 16, 1), (2, 1, 1, 4)],
)
def test_eight_cores_are_shared_between_the_tasks_that_run(workers, queued, running, threads):
    assert fair_share(8, workers, queued=queued, running=running) == threads
