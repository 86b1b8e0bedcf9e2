"""What a client does about uploads and outages, against a service that is only a function."""

import httpx
import pytest

import jointpls
from jointpls import client as module
from jointpls.request.datasets import DatasetSpec


class Scripted(httpx.BaseTransport):
    def __init__(self, *statuses):
        self.statuses, self.bodies = list(statuses), []

    def handle_request(self, request):
        self.bodies.append([len(part) for part in request.stream])
        if (status := self.statuses.pop(0)) is None:
            raise httpx.ConnectError("refused")
        return httpx.Response(status, json={"id": "new"})


def connected(transport, monkeypatch, notes):
    monkeypatch.setattr(module, "RETRY_SECONDS", 0)
    client = jointpls.Client("http://127.0.0.1", "token", on_outage=notes.append)
    monkeypatch.setattr(client._http, "_transport", transport)
    return client


def test_an_upload_is_streamed_and_sent_whole_again_after_an_outage(monkeypatch, tmp_path):
    (path := tmp_path / "x.csv").write_bytes(bytes(module.PART_BYTES + 1))
    client = connected(transport := Scripted(200, None, 503, 202), monkeypatch, notes := [])
    client.wait("job", 0)
    assert client.upload(path, DatasetSpec(kind="matrix")) == "new"
    assert transport.bodies[1:] == [[module.PART_BYTES, 1]] * 3
    assert len(notes) == 1


def test_an_address_that_never_answered_is_not_tried_again(monkeypatch):
    with pytest.raises(jointpls.ServiceError, match="No answer"):
        connected(Scripted(None), monkeypatch, []).wait("job", 0)
