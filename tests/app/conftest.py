from contextlib import closing

import pytest

from jointpls_app.services import tokens
from jointpls_app.store.backend import Backend
from jointpls_app.store.database.schema import migrate


@pytest.fixture
def backend(deployment):
    """A migrated, empty backend with no process working on it."""
    with closing(Backend(deployment.settings())) as backend:
        migrate(backend.database)
        yield backend


@pytest.fixture
def user(backend):
    return tokens.authenticate(backend, tokens.create(backend, "ada"))
