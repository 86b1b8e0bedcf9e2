"""A clock that is set back an hour. Moving every stored time an hour ahead comes to the same."""

import threading
import time
from contextlib import contextmanager
from types import SimpleNamespace

from sqlalchemy import select, update

from jointpls_app.services import status
from jointpls_app.store.database.tables import metadata, tasks, users
from jointpls_app.store.queue import reaper, workers
from jointpls_app.store.queue.turns import next_task
from tests import small_study
from tests.app.queueing import claim, let_time_run_out, ready_dataset, submit, task_ids, upload
from tests.service_harness import eventually

HOUR = 3600
POOL = workers.Pool("pool", 1, 10**12)


def set_back(backend):
    with backend.database.write() as connection:
        for table in metadata.sorted_tables:
            if times := {each: each + HOUR for each in table.c if each.name.endswith("_at")}:
                connection.execute(update(table).values(times))


@contextmanager
def reaping(backend):
    stop = threading.Event()
    (thread := threading.Thread(target=reaper.run, args=(backend, stop))).start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def test_queued_jobs_run(deployment, backend):
    service = deployment.serve(workers=0)
    job = service.submit(**small_study.upload(service))
    set_back(backend)
    deployment.start("worker", "--workers", 1)
    assert service.wait(job)["state"] == "succeeded"


def test_waiting_tasks_keep_their_place_and_their_users_their_turn(backend, user):
    x = ready_dataset(backend, user)
    first = submit(backend, user, x)
    set_back(backend)
    assert status.totals(backend).oldest_queued_seconds == 0
    with reaping(backend):
        eventually(lambda: next_task(backend, POOL))
    submit(backend, user, x)
    assert [next_task(backend, POOL)] == task_ids(backend, job_id=first)
    assert not backend.database.read(select(users).where(users.c.served_at > backend.database.now))


def test_a_dead_worker_loses_its_task_and_stops_counting_as_live(backend, user):
    backend.settings.lease_seconds = 1
    workers.register(backend, POOL)
    claim(backend, dataset_id=upload(backend, user))
    set_back(backend)
    with reaping(backend):
        eventually(lambda: task_ids(backend, state="queued") and not workers.live_workers(backend))


def test_another_machines_longer_lease_is_left_alone(backend, user):
    backend.settings.lease_seconds = HOUR
    workers.register(backend, POOL)
    claim(backend, dataset_id=upload(backend, user))
    backend.settings.lease_seconds = 1
    before = backend.database.read(select(tasks))
    reaper.clock.pull_back_future_times(backend)
    assert backend.database.read(select(tasks)) == before


def test_the_reaper_goes_on_when_its_own_clock_is_set_back(backend, user, monkeypatch):
    backend.settings.lease_seconds, readings = 1, []

    def wall_clock():
        readings.append(time.time() - HOUR * (len(readings) > 3))
        return readings[-1]

    monkeypatch.setattr(reaper, "time", SimpleNamespace(time=wall_clock, monotonic=time.monotonic))
    claim(backend, dataset_id=upload(backend, user))
    let_time_run_out(backend)
    with reaping(backend):
        eventually(lambda: len(readings) > 4 and task_ids(backend, state="queued"))
