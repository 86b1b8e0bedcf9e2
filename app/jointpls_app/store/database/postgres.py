"""Postgres's connections, none of which waits for ever or stays with a read-only server."""

import json
import time
from typing import Any, TypeVar

import psycopg
from psycopg.abc import PQGen
from pydantic_core import to_json
from sqlalchemy import URL, Engine, ExceptionContext, create_engine, event

CLOCK = "CAST(extract(epoch FROM clock_timestamp()) AS double precision)"
# A process frozen in the middle of a transaction must not keep its lock for ever.
SETUP = "SET idle_in_transaction_session_timeout = '20s'"
# For connecting, and for the ping with which each use of a connection begins.
GREETING_SECONDS = 5
# Longer than such a lock can last.
STATEMENT_SECONDS = 30

Result = TypeVar("Result")


class TimedConnection(psycopg.Connection[Any]):
    """Gives up on a silent server.

    A frozen one enforces no statement_timeout, and its kernel still answers TCP's keepalives.
    """

    patience: float = GREETING_SECONDS

    def wait(self, gen: PQGen[Result], *arguments: Any, **options: Any) -> Result:
        return super().wait(self._timed(gen), *arguments, **options)

    def _timed(self, exchange: PQGen[Result]) -> PQGen[Result]:
        """psycopg resumes this when the socket is ready, and every tenth of a second if not."""
        heard_at = time.monotonic()
        try:
            awaited = next(exchange)
            while True:
                if ready := (yield awaited):
                    heard_at = time.monotonic()
                elif time.monotonic() - heard_at > self.patience:
                    self.pgconn.finish()
                    raise psycopg.OperationalError(f"no answer for {self.patience:g} seconds")
                awaited = exchange.send(ready)
        except StopIteration as end:
            return end.value


def open_engine(url: URL, **options: Any) -> Engine:
    engine = create_engine(
        url.set(drivername="postgresql+psycopg"),
        connect_args={"connect_timeout": GREETING_SECONDS, "client_encoding": "UTF8"},
        pool_pre_ping=True,
        json_serializer=_ascii_json,
        **options,
    )

    @event.listens_for(engine, "do_connect")
    def connect(_dialect: object, _record: object, arguments: Any, named: Any) -> TimedConnection:
        connection = TimedConnection.connect(*arguments, **named)
        connection.execute(SETUP)
        connection.commit()
        return connection

    @event.listens_for(engine, "checkout")
    def after_the_ping(connection: TimedConnection, *_rest: object) -> None:
        connection.patience = STATEMENT_SECONDS

    @event.listens_for(engine, "checkin")
    def before_the_ping(connection: TimedConnection | None, _record: object) -> None:
        if connection:
            connection.patience = GREETING_SECONDS

    @event.listens_for(engine, "handle_error")
    def leave_if_read_only(context: ExceptionContext) -> None:
        """A session stays read-only after the setting is lifted, or another server takes over."""
        if isinstance(context.original_exception, psycopg.errors.ReadOnlySqlTransaction):
            context.is_disconnect = True

    return engine


def _ascii_json(value: object) -> str:
    """With escapes, which a json column holds whatever the database's encoding."""
    text = to_json(value, inf_nan_mode="null").decode()
    return text if text.isascii() else json.dumps(json.loads(text))
