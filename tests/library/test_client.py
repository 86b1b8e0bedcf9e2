"""What the client tries again, and what it does not."""

import httpx
import pytest

from jointpls import InputError, ServiceError, client
from jointpls.request.datasets import DatasetSpec

REFUSED = httpx.ConnectError("refused")


@pytest.fixture
def scripted(monkeypatch):
    """A client that gets these statuses or errors in turn, and the requests that it made."""

    def scripted(*outcomes):
        requests, remaining = [], iter(outcomes)

        def answer(_, request):
            request.read()
            requests.append(request)
            if isinstance(outcome := next(remaining), Exception):
                raise outcome
            headers = {"content-type": "application/problem+json"} if outcome >= 400 else {}
            job = {"finished_at": None, "progress": {"stage": "queued", "done": 0, "total": 0}}
            body = {"code": "refused", "detail": "No."} if headers else {"id": "1", **job}
            return httpx.Response(outcome, headers=headers, json=body)

        monkeypatch.setattr(httpx.HTTPTransport, "handle_request", answer)
        monkeypatch.setattr(client, "RETRY_SECONDS", 0.001)
        return client.Client("http://127.0.0.1", "token"), requests

    return scripted


def test_a_submission_is_repeated_with_one_key(scripted):
    service, requests = scripted(503, REFUSED, 502, 202)
    assert service.submit({})["id"] == "1"
    assert len({request.headers["idempotency-key"] for request in requests}) == 1


def test_an_upload_is_repeated_from_its_start(scripted, tmp_path):
    (tmp_path / "x.csv").write_bytes(b"whole")
    service, requests = scripted(503, 202)
    service.upload(tmp_path / "x.csv", DatasetSpec(kind="matrix"))
    assert [request.content for request in requests] == [b"whole"] * 2


@pytest.mark.parametrize(
    ("outcome", "error"), [(REFUSED, ServiceError), (422, InputError), (500, ServiceError)]
)
def test_a_wrong_address_or_a_refusal_is_reported_at_once(scripted, outcome, error):
    service, requests = scripted(outcome)
    with pytest.raises(error):
        service.submit({})
    assert len(requests) == 1


def test_patience_has_an_end(scripted, monkeypatch):
    monkeypatch.setattr(client, "OUTAGE_SECONDS", 0)
    service, _ = scripted(503, REFUSED)
    with pytest.raises(ServiceError, match="No answer"):
        service.wait("1", 0)


def test_an_outage_that_lasts_names_the_job_that_was_submitted(scripted, monkeypatch):
    monkeypatch.setattr(client, "OUTAGE_SECONDS", 0)
    service, _ = scripted(202, 202, 202, REFUSED, REFUSED)
    with pytest.raises(ServiceError, match=r"Job 1 was submitted.*No answer"):
        service.analyse([[1, 2], [3, 5]], [1, 2], progress=False)
