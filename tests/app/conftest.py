from contextlib import closing

import pytest

from app.store.backend import Backend
from app.store.schema import migrate


@pytest.fixture
def backend(deployment):
    """A migrated, empty backend with no process working on it."""
    with closing(Backend(deployment.settings())) as backend:
        migrate(backend.database)
        yield backend
