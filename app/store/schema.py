"""Bringing a database up to date."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager

from alembic import command
from alembic.config import Config
from sqlalchemy import Connection, func, select

from app.store.database import Database

EXCLUSIVE_LOCK = int.from_bytes(b"jointpls")


def migrate(database: Database) -> None:
    """Apply the missing migrations in one transaction. Concurrent callers take turns."""
    with exclusively(database) as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", "migrations:.")
        command.upgrade(config, "head")


@contextmanager
def exclusively(database: Database) -> Iterator[Connection]:
    """A transaction for what happens at a start, when several processes may want the same."""
    if database.sqlite_file is None:
        with database.write() as connection:
            connection.execute(select(func.pg_advisory_xact_lock(EXCLUSIVE_LOCK)))
            yield connection
        return
    # Switching to WAL fails at once beside another writer, so SQLite's own lock is not enough.
    with database.sqlite_file.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with database.engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        with database.write() as connection:
            yield connection
