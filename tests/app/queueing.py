"""Acting on the queue directly, with no process working on it."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

from sqlalchemy import select, update

from jointpls.request.datasets import DatasetSpec
from jointpls.request.spec import JobSpec
from jointpls_app.services import datasets, jobs
from jointpls_app.store.database.tables import tasks
from jointpls_app.store.queue import attempts
from tests import small_study


def upload(backend, user, content=small_study.X):
    upload = datasets.Upload(backend, user, DatasetSpec(kind="matrix"))
    upload.write(content)
    return upload.commit()["id"]


def task_ids(backend, **subject):
    return [row["id"] for row in backend.database.read(select(tasks).filter_by(**subject))]


def at_once(*actions):
    barrier = Barrier(len(actions))

    def act(action):
        barrier.wait()
        return action()

    with ThreadPoolExecutor(len(actions)) as threads:
        return list(threads.map(act, actions))


def claim(backend, worker="w", **subject):
    (task_id,) = task_ids(backend, **subject)
    return attempts.claim(backend, task_id, worker)


def ready_dataset(backend, user, **values):
    """One that was never read, so that a test can give it any shape."""
    dataset = upload(backend, user)
    assert attempts.finish(backend, claim(backend, dataset_id=dataset), values)
    return dataset


def submit(backend, user, x, y=None, key=None):
    return jobs.submit(backend, user, JobSpec(x=x, y=y or x), key)["id"]


def let_time_run_out(backend):
    with backend.database.write() as connection:
        connection.execute(update(tasks).values(due_at=0))
