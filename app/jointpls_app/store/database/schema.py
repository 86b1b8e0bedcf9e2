"""Bringing a database up to date."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from alembic import command
from alembic.config import Config
from sqlalchemy import Connection, func, select
from sqlalchemy.exc import OperationalError

from jointpls_app.store import folders
from jointpls_app.store.database.connection import Database

EXCLUSIVE_LOCK = int.from_bytes(b"jointpls")
MIGRATION_SECONDS = 3600

log = logging.getLogger(__name__)


def migrate(database: Database) -> None:
    """Apply the missing migrations in one transaction. Concurrent callers take turns."""
    with exclusively(database, seconds=MIGRATION_SECONDS) as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", "jointpls_migrations:.")
        command.upgrade(config, "head")
    if database.sqlite_file:
        _vacuum_if_asked(database)


@contextmanager
def exclusively(database: Database, seconds: float | None = None) -> Iterator[Connection]:
    """A transaction for what happens at a start, when several processes may want the same.

    `seconds` is how long Postgres may take over a statement, if longer than usual.
    """
    if database.sqlite_file is None:
        with database.write() as connection:
            driver: Any = connection.connection.driver_connection
            driver.patience = seconds or driver.patience
            connection.execute(select(func.pg_advisory_xact_lock(EXCLUSIVE_LOCK)))
            yield connection
        return
    # Switching to WAL fails at once beside another writer, so SQLite's own lock is not enough.
    with folders.taking_turns(database.sqlite_file.with_suffix(".lock")):
        with database.engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        with database.write() as connection:
            yield connection


def _vacuum_if_asked(database: Database) -> None:
    """A migration asks by setting user_version, which no crash can make it forget."""
    assert database.sqlite_file
    lock = database.sqlite_file.with_suffix(".lock")
    try:
        with folders.taking_turns(lock), database.engine.connect() as connection:
            if connection.exec_driver_sql("PRAGMA user_version").scalar():
                connection.exec_driver_sql("VACUUM")
                connection.exec_driver_sql("PRAGMA user_version = 0")
                database.erase_deleted()
    except OperationalError as error:
        log.warning("Copies of older rows will be erased at the next start: %s", error.orig)
