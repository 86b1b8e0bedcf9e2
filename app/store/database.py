"""Connections to SQLite or Postgres, and the few things that differ between the two."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic_core import to_json
from sqlalchemy import (
    URL,
    ColumnElement,
    Connection,
    Double,
    Executable,
    RowMapping,
    create_engine,
    event,
    literal_column,
    make_url,
    select,
)

from app.settings import Settings
from app.store.tables import users

UserId = str | ColumnElement[Any]

SQLITE_CLOCK = "((julianday('now') - 2440587.5) * 86400.0)"
POSTGRES_CLOCK = "CAST(extract(epoch FROM clock_timestamp()) AS double precision)"
SQLITE_SETUP = ("PRAGMA foreign_keys = ON", "PRAGMA synchronous = FULL")
# A process frozen in the middle of a transaction must not keep its lock for ever.
POSTGRES_SETUP = ("SET idle_in_transaction_session_timeout = '20s'",)


class Database:
    def __init__(self, settings: Settings) -> None:
        if settings.database_url:
            url = make_url(settings.database_url)
        else:
            url = URL.create("sqlite", database=str(settings.home / "jointpls.db"))
        sqlite = url.drivername == "sqlite"
        self.sqlite_file = Path(str(url.database)) if sqlite else None
        self.now = literal_column(SQLITE_CLOCK if sqlite else POSTGRES_CLOCK, Double)
        # With isolation_level None, sqlite3 leaves it to `write` to begin a transaction.
        options = {"timeout": 30, "isolation_level": None} if sqlite else {"connect_timeout": 5}
        self.engine = create_engine(
            url if sqlite else url.set(drivername="postgresql+psycopg"),
            connect_args=options,
            pool_size=10,
            pool_pre_ping=not sqlite,
            hide_parameters=True,
            json_serializer=lambda value: to_json(value, inf_nan_mode="null").decode(),
        )

        @event.listens_for(self.engine, "connect")
        def set_up(connection: Any, _record: object) -> None:
            for statement in SQLITE_SETUP if sqlite else POSTGRES_SETUP:
                connection.execute(statement)
            connection.commit()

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
