"""The settings and the backend, with their faults put into words for the command line."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from app.cli.terminal import CommandError
from app.settings import PREFIX, Settings
from app.specs.validation import explain

if TYPE_CHECKING:
    from app.store.backend import Backend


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
    """The backend with an up-to-date database. All that it writes is private to its owner."""
    from alembic.util import CommandError as MigrationError
    from sqlalchemy.exc import DBAPIError

    from app.services.errors import Refusal
    from app.store import schema
    from app.store.backend import Backend

    os.umask(0o077)
    try:
        with closing(Backend(settings)) as backend:
            schema.migrate(backend.database)
            yield backend
    except DBAPIError as error:
        raise CommandError(f"The database cannot be used: {error.orig}") from None
    except MigrationError as error:
        raise CommandError(f"{error}. Was this database made by a newer jointpls?") from None
    except Refusal as refusal:
        raise CommandError(refusal.detail) from None
