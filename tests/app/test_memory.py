"""Estimating a job's memory, and giving it only to a machine that can hold it."""

import signal

import pytest
from sqlalchemy import update

from jointpls.request.memory import PROCESS_BYTES, Outline, estimate
from jointpls.request.places import dataset_places
from jointpls_app.services import jobs, tokens
from jointpls_app.store.database import tables
from jointpls_app.store.queue import attempts, reaper, workers
from jointpls_app.store.queue.turns import next_task
from tests import small_study
from tests.app.queueing import at_once, let_time_run_out, ready_dataset, submit, task_ids

GB = 10**9
SMALL, LARGE = workers.Pool("small", 2, 2 * GB), workers.Pool("large", 4, 12 * GB)
DATASETS = {
    "epic": Outline("matrix", (1000, 850_000)),
    "epic_tall": Outline("matrix", (850_000, 1000)),
    "glycans": Outline("matrix", (1000, 22)),
    "sheet": Outline("samples", (1000, 5)),
    "few_samples": Outline("samples", (100, 5)),
    "manifest": Outline("groups", (1_100_000, 1)),
    "candidates": Outline("groups", (5000, 1)),
}
STEPS = {"x_prepare": [{"step": "logit"}]}


@pytest.mark.parametrize(
    ("request_", "least", "most"),
    [
        ({"y": "glycans"}, 6.8, 12),
        ({"x": "epic_tall", "y": "glycans"}, 6.8, 12),
        ({"y": "glycans", "x_groups": "manifest", **STEPS}, 6.8, 12),
        ({"y": "epic_tall"}, 13.6, 24),
        ({"samples": "few_samples"}, 0.68, 2),
        ({"samples": "sheet", "x_groups": "candidates"}, 0.04, 0.5),
        ({"samples": "sheet", "x_groups": ["candidates", "manifest"]}, 0.04, 0.5),
        ({"samples": "sheet", "x_groups": "candidates", "ungrouped": "keep"}, 6.8, 12),
        ({"samples": "sheet", "x_groups": "candidates", **STEPS}, 6.8, 12),
        ({"samples": "sheet", "kind": "association"}, 0.25, 2),
        ({"samples": "sheet", "kind": "association", **STEPS}, 6.8, 12),
    ],
)
def test_the_estimate_follows_what_the_job_will_hold(request_, least, most):
    request_ = {"x": "epic"} | request_
    named = {place.path: DATASETS[place.holder[place.key]] for place in dataset_places(request_)}
    assert least * GB + PROCESS_BYTES < estimate(request_, named) < most * GB


def large_job(backend, user):
    x = ready_dataset(backend, user, shape=(1000, 850_000))
    return submit(backend, user, x, ready_dataset(backend, user, shape=(1000, 22)))


def take(backend, pool):
    return (task_id := next_task(backend, pool)) and attempts.claim(backend, task_id, "w", pool)


def change_pools(backend, **values):
    with backend.database.write() as connection:
        connection.execute(update(tables.workers).values(values))


def test_a_job_that_no_worker_can_hold_fails_at_once_with_both_figures(backend, user):
    workers.register(backend, SMALL)
    error = jobs.get(backend, user, large_job(backend, user))["error"]
    assert error["code"] == "not_enough_memory"
    assert "9.5 GB" in error["message"]
    assert "2.0 GB" in error["message"]
    assert task_ids(backend) == []


def test_a_job_waits_while_no_worker_is_alive_and_is_judged_when_they_have_joined(backend, user):
    workers.register(backend, SMALL)
    change_pools(backend, joined_at=0, seen_at=0, due_at=30)
    assert workers.live_workers(backend) == []
    job = large_job(backend, user)
    reaper.fail_oversized(backend)
    assert jobs.get(backend, user, job)["state"] == "queued"
    workers.register(backend, SMALL)
    reaper.fail_oversized(backend)
    assert jobs.get(backend, user, job)["error"]["code"] == "not_enough_memory"


def test_every_task_of_a_large_job_goes_to_the_large_machine(backend, user):
    workers.register(backend, SMALL)
    workers.register(backend, LARGE)
    job = large_job(backend, user)
    for sizes in ([1, 1], [], [], []):
        (task_id,) = task_ids(backend, state="queued")
        assert take(backend, SMALL) is attempts.claim(backend, task_id, "w", SMALL) is None
        attempt = take(backend, LARGE)
        assert attempt.job_id == job
        attempts.suspend(backend, attempt, "bootstrap", sizes)


def test_a_job_that_keeps_dying_on_a_small_machine_has_its_last_go_on_a_large_one(backend, user):
    workers.register(backend, SMALL)
    workers.register(backend, LARGE)
    job = submit(backend, user, ready_dataset(backend, user, shape=(20, 20)))
    for _ in range(reaper.MAX_ATTEMPTS - 1):
        assert take(backend, SMALL).job_id == job
        reaper.worker_ended(backend, "w", -signal.SIGKILL)
    assert take(backend, SMALL) is None
    assert take(backend, LARGE).job_id == job


def test_a_begun_job_waits_a_while_for_its_machine_to_return(backend, user):
    workers.register(backend, SMALL)
    workers.register(backend, LARGE)
    change_pools(backend, joined_at=0)
    job = large_job(backend, user)
    take(backend, LARGE)
    reaper.worker_ended(backend, "w", None)
    workers.leave(backend, LARGE)
    reaper.fail_oversized(backend)
    assert jobs.get(backend, user, job)["state"] == "running"
    let_time_run_out(backend)
    reaper.fail_oversized(backend)
    assert jobs.get(backend, user, job)["error"]["code"] == "not_enough_memory"


def test_large_jobs_that_do_not_fit_together_take_turns_and_small_ones_pass(backend, user):
    workers.register(backend, LARGE)
    other = tokens.authenticate(backend, tokens.create(backend, "grace"))
    rivals = [task_ids(backend, job_id=large_job(backend, each))[0] for each in (user, other)]
    claims = at_once(
        *[lambda each=each: attempts.claim(backend, each, "w", LARGE) for each in rivals]
    )
    (first,) = filter(None, claims)
    assert take(backend, LARGE) is None
    small = submit(backend, user, ready_dataset(backend, user, shape=(20, 20)))
    assert take(backend, LARGE).job_id == small
    attempts.finish(backend, first, {})
    assert take(backend, LARGE).id in rivals


def test_overlapping_jobs_do_not_keep_a_larger_one_out_for_ever(backend, user):
    other = tokens.authenticate(backend, tokens.create(backend, "grace"))
    x = ready_dataset(backend, other, shape=(1000, 400_000))
    y = ready_dataset(backend, other, shape=(1000, 22))
    large = large_job(backend, user)
    first, *_ = [submit(backend, other, x, y) for _ in range(9)]
    running = [attempts.claim(backend, task_ids(backend, job_id=first)[0], "w", LARGE)]
    for _ in range(3):
        running.append(take(backend, LARGE))
        attempts.finish(backend, running.pop(0), {})
    assert jobs.get(backend, user, large)["state"] == "queued"

    let_time_run_out(backend)
    with backend.database.write() as connection:
        connection.execute(update(tables.users).filter_by(id=user).values(served_at=0))
    assert take(backend, LARGE) is None
    small = submit(backend, other, y)
    assert take(backend, LARGE).job_id == small
    attempts.finish(backend, running.pop(), {})
    assert take(backend, LARGE).job_id == large


def test_the_pieces_of_one_large_job_run_side_by_side(backend, user):
    job = large_job(backend, user)
    attempts.suspend(backend, take(backend, LARGE), "bootstrap", [1] * 4)
    assert [take(backend, LARGE).job_id for _ in range(4)] == [job] * 4


def test_check_only_reports_the_figure_by_which_the_job_is_refused(service, deployment):
    checked = service.run(**small_study.upload(service), check_only=True)
    needed = checked["summary"]["memory_bytes"]
    cramped = deployment.serve(worker_memory_bytes=needed - 1)
    message = cramped.run(**small_study.upload(cramped))["error"]["message"]
    assert f"{needed:,} bytes" in message
    assert f"{needed - 1:,} bytes" in message
