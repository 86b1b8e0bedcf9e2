"""The log: a line of text or JSON for each event, with ids and never with users' data.

An exception's message can quote a cell, a file name or a query's parameters. So an exception is
shown by its type and its place in the code, whoever logs it.
"""

import json
import logging
import os
import re
import sys
import threading
import traceback
import warnings
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

FIELDS = ("job", "dataset", "task", "attempt", "stage", "user", "worker", "code", "seconds")
URL_CREDENTIALS = re.compile(r"(?<=://)[^\s/]*@|(?<=[?&]password=)[^\s&]+")
# Their messages are about servers and installations, which an operator needs to hear.
TELLING_ERRORS = {
    "jointpls_app.store.blobs.storage.StorageUnavailable",
    "jointpls_app.store.blobs.pairing.WrongStorage",
    "builtins.ImportError",
    "builtins.ModuleNotFoundError",
    "kombu.exceptions.OperationalError",
    "psycopg.OperationalError",
    "psycopg.errors.ConnectionTimeout",
    "psycopg.errors.ReadOnlySqlTransaction",
    "redis.exceptions.AuthenticationError",
    "redis.exceptions.ConnectionError",
    "redis.exceptions.OutOfMemoryError",
    "redis.exceptions.ReadOnlyError",
    "redis.exceptions.ResponseError",
    "sqlite3.OperationalError",
}

log = logging.getLogger(__name__)


def configure(log_format: str, level: int) -> None:
    """Log to standard error: our own events from `level` up, and libraries' warnings."""
    handler = logging.StreamHandler()
    handler.setFormatter(Formatter(as_json=log_format == "json"))
    logging.basicConfig(handlers=[handler], force=True)
    for package in ("jointpls_app", "jointpls_worker"):
        logging.getLogger(package).setLevel(level)
    # Python's own hooks would print the messages.
    sys.excepthook = lambda _type, error, _trace: log.critical("Crashed", exc_info=error)
    threading.excepthook = lambda end: log.critical("A thread crashed", exc_info=end.exc_value)
    warnings.showwarning = _show_warning


class Formatter(logging.Formatter):
    def __init__(self, *, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        message = _message(record)
        fields = {name: found for name in FIELDS if (found := vars(record).get(name)) is not None}
        error = record.exc_info[1] if record.exc_info else None
        trace = {"traceback": _traceback(error)} if error else {}
        if self._as_json:
            head = {"time": time, "level": record.levelname.lower(), "logger": record.name}
            return json.dumps(head | {"message": message} | fields | trace, default=str)
        pairs = (f"{name}={value}" for name, value in fields.items())
        return "\n".join([" ".join([time, record.levelname, message, *pairs]), *trace.values()])


def _message(record: logging.LogRecord) -> str:
    def safe(value: object) -> object:
        if isinstance(value, BaseException):
            return ", from ".join(map(_describe, _chain(value)))
        return value

    message = str(safe(record.msg))
    if record.args:
        message %= tuple(map(safe, record.args)) if isinstance(record.args, tuple) else record.args
    # asyncio and Celery write the exception into the text as well.
    for error in _chain(record.exc_info[1] if record.exc_info else None):
        message = message.replace(repr(error), _describe(error))
    return " ".join(URL_CREDENTIALS.sub("", message).split())


def _traceback(error: BaseException) -> str:
    parts = [
        "".join([*traceback.format_tb(each.__traceback__), _describe(each)])
        for each in _chain(error)
    ]
    return "Traceback (most recent call last):\n" + "\nwhich led to:\n".join(reversed(parts))


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    """An exception and what led to it, the latest first."""
    seen = set()
    while error and id(error) not in seen:
        seen.add(id(error))
        yield error
        if isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        else:
            error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)


def _describe(error: BaseException) -> str:
    name = f"{type(error).__module__}.{type(error).__qualname__}"
    shown = name.removeprefix("builtins.")
    if name in TELLING_ERRORS:
        return f"{shown}: {URL_CREDENTIALS.sub('', str(error))}"
    if isinstance(error, OSError) and isinstance(error.errno, int):
        return f"{shown}: {os.strerror(error.errno)}"
    return shown


def _show_warning(
    message: Any,
    category: type[Warning],
    filename: str,
    lineno: int,
    file: Any = None,
    line: str | None = None,
) -> None:
    log.warning("%s at %s:%d", category.__name__, filename, lineno)
