"""The limits per user, and idempotent submission, under requests that arrive together."""

from functools import partial

import pytest

from jointpls.request.datasets import DatasetSpec
from jointpls.request.spec import JobSpec
from jointpls_app.services import datasets, jobs, readings, status, tokens
from jointpls_app.services.errors import NotFound, Refusal, TooLarge, TooMany
from tests.app.queueing import at_once


def begin_upload(backend, user, size):
    upload = datasets.Upload(backend, user, DatasetSpec(kind="matrix"))
    upload.write(b"0" * size)
    return upload


def request(backend, user):
    x, y = (begin_upload(backend, user, 10).commit()["id"] for _ in "xy")
    return JobSpec(x=x, y=y)


def together(calls):
    """The id that each call gives, or the code of its refusal."""

    def outcome(call):
        try:
            return call()["id"]
        except Refusal as refusal:
            return refusal.code

    return at_once(*(partial(outcome, call) for call in calls))


def test_jobs_submitted_together_cannot_pass_the_limit(backend, user):
    backend.settings.max_unfinished_jobs = 3
    submit = partial(jobs.submit, backend, user, request(backend, user), None)
    outcomes = together([submit] * 8)
    assert outcomes.count("too_many_jobs") == 5
    assert status.describe(backend, user).usage.unfinished_jobs == 3

    other = tokens.authenticate(backend, tokens.create(backend, "grace"))
    jobs.submit(backend, other, request(backend, other), None)
    with pytest.raises(TooMany, match="may have 3 jobs"):
        submit()
    jobs.cancel(backend, user, min(outcomes))
    assert submit()["state"] == "queued"


def test_uploads_made_together_cannot_pass_the_limit(backend, user):
    backend.settings.max_stored_bytes = 1000
    outcomes = together([begin_upload(backend, user, 300).commit for _ in range(8)])
    assert outcomes.count("storage_limit_reached") == 5
    assert status.describe(backend, user).usage.stored_bytes == 900

    with pytest.raises(TooLarge, match=r"may store 1,000 bytes\. You store 900"):
        begin_upload(backend, user, 101).commit()
    datasets.delete(backend, user, min(outcomes))
    assert begin_upload(backend, user, 400).commit()["size_bytes"] == 400


def test_one_key_sent_together_makes_one_job_even_at_the_limits(backend, user):
    backend.settings.max_unfinished_jobs = 1
    spec = request(backend, user)
    (job_id,) = set(together([partial(jobs.submit, backend, user, spec, "key")] * 8))
    backend.settings.max_stored_bytes = 20
    assert jobs.submit(backend, user, spec, "key")["id"] == job_id
    with pytest.raises(TooLarge, match="no room for results"):
        jobs.submit(backend, user, spec, "another key")


def test_a_refusal_does_not_use_a_key_up_and_deleting_frees_it(backend, user):
    spec = request(backend, user)
    with pytest.raises(NotFound):
        jobs.submit(backend, user, JobSpec(x="0", y="1"), "key")
    first = jobs.submit(backend, user, spec, "key")["id"]
    jobs.delete(backend, user, first)
    assert jobs.submit(backend, user, spec, "key")["id"] != first


def test_a_reread_that_cannot_fit_is_refused_before_its_file_is_fetched(backend, user, monkeypatch):
    dataset = begin_upload(backend, user, 60).commit()["id"]
    monkeypatch.setattr(backend.settings, "max_stored_bytes", 100)
    monkeypatch.setattr(backend.blobs, "open", None)
    with pytest.raises(TooLarge, match="You store 60"):
        readings.read_again(backend, user, dataset, DatasetSpec(kind="matrix"))
