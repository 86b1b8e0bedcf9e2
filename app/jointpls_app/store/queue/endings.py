"""Telling the API that some dataset or job has ended, so that `?wait=` can answer at once.

This is a hint and names nothing: the listener asks the database what has ended.
"""

from collections.abc import Generator
from contextlib import closing
from typing import Any

from jointpls_app.store.database.connection import Database
from jointpls_app.store.queue import doorbell

CHANNEL = "jointpls_endings"


def announce(database: Database) -> None:
    if database.sqlite_file:
        doorbell.ring(database.sqlite_file.with_suffix(".bell"))
        return
    with database.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        connection.exec_driver_sql(f"NOTIFY {CHANNEL}")


def listen(database: Database, timeout: float) -> Generator[None]:
    """Yield after each announcement, and every `timeout` seconds in case one was missed."""
    if database.sqlite_file:
        with closing(doorbell.Doorbell(database.sqlite_file.with_suffix(".bell"))) as bell:
            while True:
                yield
                bell.wait(timeout, rings=4096)
    pooled = database.engine.raw_connection()
    connection: Any = pooled.driver_connection
    pooled.detach()
    with closing(connection):
        connection.autocommit = True
        connection.execute(f"LISTEN {CHANNEL}")
        while True:
            yield
            list(connection.notifies(timeout=timeout, stop_after=1))
