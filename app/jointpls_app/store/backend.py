"""The three things that the API and the workers share: database, blobs and broker."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial, wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from sqlalchemy import ColumnElement, Connection
from sqlalchemy.exc import DBAPIError

from jointpls_app.settings import Settings
from jointpls_app.store import folders
from jointpls_app.store.blobs.storage import Blobs, StorageUnavailable, subject_of
from jointpls_app.store.database.connection import Database, UserId
from jointpls_app.store.full_disk import DatabaseFull
from jointpls_app.store.queue import endings
from jointpls_app.store.queue.broker import Broker

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

log = logging.getLogger(__name__)


@dataclass
class Change:
    """A transaction, and what must be made known once it has committed."""

    connection: Connection
    now: ColumnElement[Any]
    tasks_to_send: list[str] = field(default_factory=list)
    blobs_to_delete: list[str] = field(default_factory=list)
    something_ended: bool = False


class Backend:
    def __init__(self, settings: Settings) -> None:
        _prepare_home(settings)
        self.settings = settings
        self.database = Database(settings)
        self.blobs = _blobs(settings)
        self.broker = Broker(settings, self.database.with_room)

    @contextmanager
    def change(self, user_id: UserId) -> Iterator[Change]:
        """Change one user's datasets, jobs and tasks; then tell the workers and the waiters."""
        doomed: list[str] = []
        try:
            with self.database.write(user_id) as connection:
                change = Change(connection, self.database.now, blobs_to_delete=doomed)
                yield change
        except DatabaseFull:
            if self.database.reserve and not self.database.reserve.size:
                # The last room that a deletion can get is that of its own files.
                self.blobs.delete(*(key for key in doomed if key == subject_of(key)))
            raise
        for task_id in change.tasks_to_send:
            if not self.broker.send(task_id):
                break
        if change.something_ended:
            try:
                endings.announce(self.database)
            except DBAPIError as error:
                log.warning("Could not announce an ending: %s", error.orig)
        if change.blobs_to_delete:
            try:
                self.blobs.delete(*change.blobs_to_delete)
            except (StorageUnavailable, OSError) as error:
                log.warning("Some files are left for the sweeper: %s", error)

    def close(self) -> None:
        self.broker.celery.close()
        self.database.engine.dispose()


Action = Callable[Concatenate[Backend, Arguments], Result]


def even_on_a_full_disk(action: Action[Arguments, Result]) -> Action[Arguments, Result]:
    """For what frees room or lets users in. It must be safe to repeat."""
    return _with_room(action, urgent=True)


def with_spare_room(action: Action[Arguments, Result]) -> Action[Arguments, Result]:
    """The same for what brings accepted work to an end, which can wait if it has to."""
    return _with_room(action, urgent=False)


def _with_room(action: Action[Arguments, Result], *, urgent: bool) -> Action[Arguments, Result]:
    @wraps(action)
    def call(backend: Backend, /, *given: Arguments.args, **named: Arguments.kwargs) -> Result:
        return backend.database.with_room(partial(action, backend, *given, **named), urgent=urgent)

    return call


def _prepare_home(settings: Settings) -> None:
    """Make it private. It may have been made by hand, or unpacked from a backup."""
    home = settings.home
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    folders.make_private(home, with_contents=False)
    for path in (home / "blobs", home / "spool", settings.cache_folder, settings.token_file):
        folders.make_private(path)


def _blobs(settings: Settings) -> Blobs:
    if not settings.s3_url:
        return Blobs(settings.storage_folder)
    from jointpls_app.store.blobs.s3 import S3Blobs

    return S3Blobs(settings.s3_url, settings.cache_folder, settings.cache_bytes)
