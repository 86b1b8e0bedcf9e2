"""Reading and writing, alike on SQLite and on Postgres."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import (
    ColumnElement,
    Connection,
    Delete,
    Double,
    Executable,
    RowMapping,
    event,
    false,
    literal_column,
    make_url,
    select,
    update,
)
from sqlalchemy.exc import OperationalError

from jointpls_app.settings import Settings
from jointpls_app.store.database import sqlite
from jointpls_app.store.database.tables import datasets, jobs, storage, users
from jointpls_app.store.full_disk import Reserve

UserId = str | ColumnElement[Any]
Result = TypeVar("Result")

ENGINE_OPTIONS = {"pool_size": 10, "hide_parameters": True}

log = logging.getLogger(__name__)


class Database:
    def __init__(self, settings: Settings) -> None:
        url = make_url(settings.database_url or "sqlite://")
        self.sqlite_file: Path | None = None
        self.reserve: Reserve | None = None
        if url.drivername == "sqlite":
            self.sqlite_file = Path(url.database or settings.home / "jointpls.db")
            self.engine = sqlite.open_engine(self.sqlite_file, **ENGINE_OPTIONS)
            self.now = literal_column(sqlite.CLOCK, Double)
            self.reserve = Reserve(self.sqlite_file.with_suffix(".reserve"), self._empty_log)
            event.listen(self.engine, "after_execute", _note_deletion)
        else:
            from jointpls_app.store.database import (
                postgres,  # Brings in psycopg, which would slow the start.
            )

            self.engine = postgres.open_engine(url, **ENGINE_OPTIONS)
            self.now = literal_column(postgres.CLOCK, Double)

    def read(self, query: Executable) -> Sequence[RowMapping]:
        with self.engine.connect() as connection:
            return connection.execute(query).mappings().all()

    @contextmanager
    def write(self, user_id: UserId | None = None) -> Iterator[Connection]:
        """A transaction that runs alone among those on this user's datasets, jobs and tasks.

        One lock, taken first, rules out deadlocks and races such as a job being submitted just
        as its dataset becomes ready. SQLite has one writer at a time in any case.
        """
        with self.engine.begin() as connection:
            if self.sqlite_file:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            elif user_id is not None:
                user = select(users.c.id).where(users.c.id == user_id)
                connection.execute(user.with_for_update(key_share=True))
            yield connection
            deleted = connection.info.pop("deleted", False)
        if deleted and self.reserve and not self.reserve.is_being_drained:
            self.erase_deleted()

    def with_room(self, action: Callable[[], Result], *, urgent: bool = False) -> Result:
        """Get this done even if SQLite's disk is full. It may be called several times."""
        return self.reserve.backing(action, urgent=urgent) if self.reserve else action()

    def hold_room_back(self) -> None:
        if self.reserve:
            self.reserve.top_up()

    def check(self) -> None:
        """Raise unless the database takes writes. This changes nothing."""
        with self.write() as connection:
            connection.execute(update(storage).values(id=storage.c.id).where(false()))

    def erase_deleted(self) -> None:
        """Empty SQLite's log, which holds earlier states of the pages that a deletion zeroed."""
        if self.sqlite_file:
            self._empty_log(True)

    def _empty_log(self, erase: bool) -> None:
        try:
            sqlite.empty_log(self.engine, erase=erase)
        except OperationalError as error:
            log.warning("SQLite's log will be emptied later: %s", error.orig)


def _note_deletion(connection: Connection, statement: object, *_rest: object) -> None:
    if isinstance(statement, Delete) and statement.table in (datasets, jobs):
        connection.info["deleted"] = True
