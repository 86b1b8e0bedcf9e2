"""The settings and the backend, with their faults put into words for the command line."""

import os
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from jointpls.request.validation import explain
from jointpls_app.cli.terminal import CommandError
from jointpls_app.settings import PREFIX, Settings

if TYPE_CHECKING:
    from jointpls_app.store.backend import Backend


def load_settings(**flags: Any) -> Settings:
    """The environment's settings, overridden by the flags that were given."""
    given = {name: value for name, value in flags.items() if value is not None}

    def label(field: str) -> str:
        return f"--{field}" if field in given else f"{PREFIX}{field.upper()}"

    try:
        return Settings(**given)
    except ValidationError as error:
        raise CommandError("\n".join(explain(e, label=label) for e in error.errors())) from None


@contextmanager
def opened_backend(settings: Settings) -> Iterator["Backend"]:
    """The backend for serving or working: up to date, and on its database's own storage."""
    from jointpls_app.store.blobs import pairing, sweeper

    with migrated_backend(settings) as backend:
        try:
            pairing.confirm(backend)
        except pairing.WrongStorage as error:
            raise CommandError(str(error)) from None
        pairing.restart_jobs_without_parts(backend)
        stop = threading.Event()
        if settings.s3_url:
            threading.Thread(target=sweeper.tend_cache, args=(backend, stop), daemon=True).start()
        try:
            yield backend
        finally:
            stop.set()
            with suppress(Exception):
                backend.database.erase_deleted()
                # So that a backup from this run's last minute is also known to be older.
                pairing.stamp(backend)


@contextmanager
def migrated_backend(settings: Settings) -> Iterator["Backend"]:
    """The backend with an up-to-date database. All that it writes is private to its owner."""
    from alembic.util import CommandError as MigrationError
    from sqlalchemy.exc import DBAPIError

    from jointpls_app.services.errors import Refusal
    from jointpls_app.store.backend import Backend
    from jointpls_app.store.blobs.storage import StorageUnavailable
    from jointpls_app.store.database import schema

    os.umask(0o077)
    try:
        with closing(Backend(settings)) as backend:
            backend.database.with_room(partial(schema.migrate, backend.database), urgent=True)
            yield backend
    except DBAPIError as error:
        raise CommandError(f"The database cannot be used: {error.orig}") from None
    except MigrationError as error:
        raise CommandError(f"{error}. Was this database made by a newer jointpls?") from None
    except StorageUnavailable as error:
        raise CommandError(f"{error} Check JOINTPLS_STORAGE_URL and the AWS_ variables.") from None
    except Refusal as refusal:
        raise CommandError(refusal.detail) from None
