"""SQLite's connections, and its write-ahead log."""

import sqlite3
import time
from pathlib import Path
from typing import Any

from pydantic_core import to_json
from sqlalchemy import URL, Engine, ExceptionContext, create_engine, event

from jointpls_app.store import folders
from jointpls_app.store.full_disk import DatabaseFull, is_full, try_writing

CLOCK = "((julianday('now') - 2440587.5) * 86400.0)"
SETUP = ("PRAGMA foreign_keys = ON", "PRAGMA synchronous = FULL", "PRAGMA secure_delete = ON")
TIMEOUT_SECONDS = 30
# Emptying the log holds up all writers while it waits for readers, so it waits briefly and often.
LOG_WAIT_SECONDS, LOG_TRIES = 0.05, 10


def open_engine(file: Path, **options: Any) -> Engine:
    for suffix in ("", "-wal", "-shm"):
        folders.make_private(Path(f"{file}{suffix}"))
    for suffix in (".lock", ".bell", ".reserve"):
        folders.make_private(file.with_suffix(suffix))
    engine = create_engine(
        URL.create("sqlite", database=str(file)),
        # With isolation_level None, sqlite3 leaves it to us to begin a transaction.
        connect_args={"timeout": TIMEOUT_SECONDS, "isolation_level": None},
        json_serializer=lambda value: to_json(value, inf_nan_mode="null").decode(),
        **options,
    )

    @event.listens_for(engine, "connect")
    def set_up(connection: sqlite3.Connection, _record: object) -> None:
        for statement in SETUP:
            connection.execute(statement)

    @event.listens_for(engine, "handle_error")
    def tell_a_full_disk(context: ExceptionContext) -> None:
        error = context.original_exception
        if isinstance(error, sqlite3.OperationalError) and _lacks_room(error, file.parent):
            raise DatabaseFull(None, None, error)

    return engine


def _lacks_room(error: sqlite3.OperationalError, folder: Path) -> bool:
    """To SQLite, a quota is an I/O error, and so is having no room for the log's index."""
    if error.sqlite_errorname.startswith(("SQLITE_IOERR", "SQLITE_CANTOPEN")):
        try:
            try_writing(folder)
        except OSError as cause:
            return is_full(cause)
    return error.sqlite_errorname == "SQLITE_FULL"


def empty_log(engine: Engine, *, erase: bool) -> None:
    """Move the log into the file, unless a reader such as a backup stays.

    Erasing cuts it to nothing. Otherwise it keeps its room, for later writes to use again.
    """
    checkpoint = f"PRAGMA wal_checkpoint({'TRUNCATE' if erase else 'RESTART'})"
    with engine.connect() as connection:
        connection.exec_driver_sql(f"PRAGMA busy_timeout = {1000 * LOG_WAIT_SECONDS:.0f}")
        try:
            for _ in range(LOG_TRIES):
                # The first does the copying, and holds up nobody.
                connection.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)").scalar()
                if not connection.exec_driver_sql(checkpoint).scalar():
                    return
                time.sleep(LOG_WAIT_SECONDS)
        finally:
            connection.exec_driver_sql(f"PRAGMA busy_timeout = {1000 * TIMEOUT_SECONDS}")
