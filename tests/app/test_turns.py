"""The order in which workers take tasks, with the test in the role of the workers."""

import pytest

from jointpls_app.services import tokens
from jointpls_app.store.queue import attempts, reaper, workers
from jointpls_app.store.queue.broker import MOST_UNREAD, QUEUE
from jointpls_app.store.queue.turns import next_task
from tests.app.queueing import claim, let_time_run_out, ready_dataset, submit, upload

POOL = workers.Pool("pool", 8, 10**12)


@pytest.fixture
def other(backend):
    return tokens.authenticate(backend, tokens.create(backend, "grace"))


def take(backend):
    return attempts.claim(backend, next_task(backend, POOL), "w", POOL)


def unread(backend):
    with backend.broker.celery.connection_for_write() as connection:
        return connection.default_channel.queue_declare(QUEUE).message_count


def test_one_worker_serves_users_in_turn_and_each_users_jobs_in_order(backend, user, other):
    x, y = ready_dataset(backend, user), ready_dataset(backend, other)
    many = [submit(backend, user, x) for _ in range(100)]
    few = [submit(backend, other, y) for _ in range(2)]
    order = []
    for _ in range(6):
        order.append((attempt := take(backend)).job_id)
        attempts.finish(backend, attempt, {})
    assert order == [many[0], few[0], many[1], few[1], many[2], many[3]]


def test_a_free_worker_goes_to_the_user_who_has_fewest(backend, user, other):
    x, y = ready_dataset(backend, user), ready_dataset(backend, other)
    for _ in range(10):
        submit(backend, user, x)
    assert [take(backend).user_id for _ in range(3)] == [user] * 3
    for _ in range(10):
        submit(backend, other, y)
    assert [take(backend).user_id for _ in range(6)] == [other] * 3 + [user, other, user]


def test_a_huge_bootstrap_holds_up_neither_an_upload_nor_a_job(backend, user, other):
    job = submit(backend, user, ready_dataset(backend, user))
    attempts.suspend(backend, claim(backend, job_id=job), "bootstrap", [1] * 2000)
    attempts.suspend(backend, take(backend))
    dataset = upload(backend, other)
    small = submit(backend, other, dataset)
    order = []
    for _ in range(5):
        order.append((attempt := take(backend)).subject_id)
        if attempt.piece is None:
            attempts.finish(backend, attempt, {})
        else:
            attempts.suspend(backend, attempt)
    assert order == [dataset, job, small, job, job]


def test_a_backlog_does_not_fill_the_broker(backend, user):
    x = ready_dataset(backend, user)
    for _ in range(MOST_UNREAD + 5):
        submit(backend, user, x)
    reaper.wake_for_unclaimed(backend)
    assert unread(backend) == MOST_UNREAD


def test_every_idle_worker_is_woken_for_a_task_left_waiting(backend, user):
    workers.register(backend, POOL)
    claim(backend, dataset_id=upload(backend, user))
    reaper.wake_for_unclaimed(backend)
    assert unread(backend) == 1
    upload(backend, user)
    let_time_run_out(backend)
    reaper.wake_for_unclaimed(backend)
    assert unread(backend) == 2 + POOL.processes - 1
