import json
import logging
import subprocess
import sys

import pytest
from sqlalchemy import create_engine, text

from jointpls_app.logs import Formatter
from tests import small_study
from tests.service_harness import eventually

PRIVATE = "Jane-Doe-1961"
each_format = pytest.mark.parametrize("as_json", [False, True])


def line(as_json, message, *arguments, error=None, **fields):
    trace = error and (type(error), error, error.__traceback__)
    record = logging.LogRecord("app", logging.ERROR, "", 0, message, arguments, trace)
    vars(record).update(fields)
    return Formatter(as_json=as_json).format(record)


def bad_cell():
    float(PRIVATE)


def missing_file():
    open(f"/nowhere/{PRIVATE}.csv")  # noqa: PTH123, SIM115


def bad_query():
    with create_engine("sqlite://").connect() as connection:
        connection.execute(text("SELECT :name FROM absent"), {"name": PRIVATE})


def grouped_and_chained():
    try:
        bad_cell()
    except ValueError as error:
        error.add_note(PRIVATE)
        raise ExceptionGroup(PRIVATE, [error]) from None


@each_format
@pytest.mark.parametrize(
    ("fault", "shown"),
    [
        (bad_cell, "ValueError"),
        (missing_file, "No such file"),
        (bad_query, "no such table"),
        (grouped_and_chained, "ValueError"),
    ],
)
def test_an_exception_is_shown_without_the_data_in_it(as_json, fault, shown):
    with pytest.raises(Exception, match=PRIVATE) as caught:
        fault()
    traced = line(as_json, f"Failed with {caught.value!r}", error=caught.value)
    assert fault.__name__ in traced
    for written in (traced, line(as_json, "Failed: %s", caught.value), line(as_json, caught.value)):
        assert shown in written
        assert PRIVATE not in written


@each_format
def test_a_url_is_shown_without_its_password(as_json):
    urls = "redis://:s3cr@t@cache:6379/0", "postgresql://db/jointpls?password=s3cret&sslmode=allow"
    written = line(as_json, "No answer from %s or %s", *urls)
    assert "s3cr" not in written
    assert "cache:6379" in written


def test_an_event_is_one_line_with_its_ids():
    written = line(False, "Two\nlines", job="j1", dataset=None, attempt=2)
    assert written.endswith(" ERROR Two lines job=j1 attempt=2")


def test_warnings_and_crashes_go_through_the_log_too():
    script = """if True:
        import sys, threading, warnings
        from jointpls_app import logs
        logs.configure("json", 20)
        warnings.warn(sys.argv[1])
        thread = threading.Thread(target=int, args=sys.argv[1:])
        thread.start(), thread.join()
        float(sys.argv[1])"""
    said = subprocess.run([sys.executable, "-c", script, PRIVATE], capture_output=True, text=True)
    levels = [json.loads(each)["level"] for each in said.stderr.splitlines()]
    assert levels == ["warning", "critical", "critical"]
    assert PRIVATE not in said.stderr


def test_a_job_can_be_followed_by_its_id_and_nothing_private_is_logged(deployment):
    service = deployment.serve(log_format="json")
    greeting = deployment.log()
    broken = small_study.X.replace(b"\ns3,", f"\ns3,{PRIVATE}".encode())
    dataset = service.dataset(service.upload(broken, "matrix", filename=f"{PRIVATE}.csv"))
    assert dataset["error"]["message"].count(PRIVATE) > 1
    spec = small_study.upload(service) | {"name": PRIVATE, "bootstraps": 0, "permutations": 0}
    job = service.run(**spec)

    def events(**ids):
        lines = [each for each in deployment.log().splitlines() if each.startswith("{")]
        return [each for each in map(json.loads, lines) if ids.items() <= each.items()]

    eventually(lambda: events(job=job["id"], message="Task finished"))
    story = events(job=job["id"])
    assert [each["message"] for each in story] == [
        *("Job submitted", "Task queued", "Task started", "Job succeeded", "Task finished")
    ]
    assert (story[2]["task"], story[2]["attempt"]) == (story[1]["task"], 1)
    assert events(dataset=dataset["id"])[-1]["code"] == dataset["error"]["code"]
    assert PRIVATE not in deployment.log()
    assert deployment.log().count(service.token) == greeting.count(service.token)
    assert service.token not in json.dumps(events())
