"""Acting on the queue directly, with no process working on it."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

from sqlalchemy import select

from app.services import datasets
from app.specs.datasets import DatasetSpec
from app.store.tables import tasks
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
