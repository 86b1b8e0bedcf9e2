"""How the service is doing."""

import logging
from collections.abc import Callable
from importlib.metadata import version

from sqlalchemy import select

from app.services.errors import Unavailable
from app.specs.views import Limits, QueueLength, ServiceView
from app.store import queue
from app.store.backend import Backend
from app.store.tables import users

VERSION = version("jointpls")

log = logging.getLogger(__name__)


def describe(backend: Backend) -> ServiceView:
    return ServiceView(
        version=VERSION,
        limits=Limits(max_upload_bytes=backend.settings.max_upload_bytes),
        queue=QueueLength(**queue.length(backend)),
    )


def check_ready(backend: Backend) -> None:
    checks: dict[str, Callable[[], object]] = {
        "database": lambda: backend.database.read(select(users.c.id).limit(1)),
        "broker": backend.broker.check,
        "storage": backend.blobs.check,
    }
    down = []
    for name, check in checks.items():
        try:
            check()
        except Exception as error:
            # The cause can name hosts and paths, so it goes to the log and not to the public.
            log.warning("The %s does not answer: %s", name, error)
            down.append(name)
    if down:
        raise Unavailable("not_ready", f"Not answering: {', '.join(down)}.")
