import os
from contextlib import closing

import pytest

from jointpls_app.services import tokens
from jointpls_app.store.backend import Backend
from jointpls_app.store.blobs import pairing
from jointpls_app.store.database.schema import migrate
from tests.storage.s3_server import S3Server


@pytest.fixture
def s3(monkeypatch):
    """An S3 server on loopback. This process and its children know of no other, nor other keys."""
    for name in list(os.environ):
        if name.upper().startswith("AWS_") or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    with closing(S3Server()) as server:
        for name, value in server.variables.items():
            monkeypatch.setenv(name, value)
        server.start()
        yield server
    assert not [path for _, path in server.requests if path.startswith("/latest/")]


@pytest.fixture(params=["folder", "s3"])
def storage(request, deployment):
    """Runs a test on both kinds of storage."""
    if request.param == "s3":
        deployment.values["storage_url"] = request.getfixturevalue("s3").url
    return request.param


@pytest.fixture
def backend(deployment, storage):
    """A migrated, empty backend with no process working on it."""
    with closing(Backend(deployment.settings())) as backend:
        migrate(backend.database)
        pairing.confirm(backend)
        yield backend


@pytest.fixture
def user(backend):
    return tokens.authenticate(backend, tokens.create(backend, "ada"))
