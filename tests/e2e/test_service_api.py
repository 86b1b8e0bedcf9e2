"""The API's conventions, datasets and jobs, over HTTP."""

import gzip
import hashlib
import io
import json
import re
import zipfile
from contextlib import closing
from pathlib import Path

import httpx
import numpy as np
import pytest
from sqlalchemy import update

from jointpls_app.api import bodies
from jointpls_app.schemas.views import MAX_JSON_BYTES, DatasetView, JobView
from jointpls_app.services import tokens
from jointpls_app.store.backend import Backend
from jointpls_app.store.database.tables import jobs
from tests import small_study
from tests.service_harness import BROKER_URL, DATABASE_URL, Deployment, Service

MANUAL = (Path(__file__).parents[2] / "docs" / "api.md").read_text()


@pytest.fixture(scope="module")
def backend(service):
    with closing(Backend(service.deployment.settings())) as backend:
        yield backend


@pytest.fixture(scope="module")
def spec(service):
    return small_study.upload(service)


@pytest.fixture(scope="module")
def job(service, spec):
    return service.run(**spec)


@pytest.fixture(scope="module")
def openapi(service):
    return httpx.get(f"{service.url}/openapi.json").json()


@pytest.fixture
def newcomer(service, backend, request):
    token = tokens.create(backend, request.node.name)
    return Service(service.url, token, service.deployment, service.process)


def problem(response, status, code):
    assert (response.status_code, response.json()["code"]) == (status, code), response.text
    assert response.headers["content-type"] == "application/problem+json"
    assert response.json()["status"] == status
    assert f"`{code}`" in MANUAL
    return response.json()["detail"]


def test_health_and_docs_are_open_and_need_no_other_host(service):
    page = httpx.get(f"{service.url}/docs").text
    assets = re.findall(r'(?:src|href)="([^"]+)"', page)
    assert len(assets) == 3
    assert "://" not in page
    for path in ["/healthz", "/readyz", *assets]:
        assert httpx.get(service.url + path).status_code == 200


def test_the_openapi_document_is_whole_and_the_manual_has_every_route(openapi):
    named = set(re.findall(r'"#/components/schemas/([^"]+)"', json.dumps(openapi)))
    assert named == set(openapi["components"]["schemas"])
    routes = {
        f"{method.upper()} {re.sub(r'(dataset|job)_id', 'id', path.removeprefix('/api/v1'))}"
        for path, methods in openapi["paths"].items()
        for method in methods
        if path.startswith("/api/")
    }
    assert routes == set(re.findall(r"^\| `([A-Z]+ /\S+)`", MANUAL, re.M))


def test_an_upload_is_read_and_shown_as_understood(service):
    body = gzip.compress(small_study.X)
    response = service.client.post(
        "/datasets?kind=matrix&filename=../x.csv.gz&samples_in=rows",
        content=iter([body[:10], body[10:]]),
        headers={"Content-Type": "application/x-www-form-urlencoded"},
    )
    assert (response.status_code, response.json()["state"]) == (202, "pending")
    dataset = service.dataset(response.json()["id"])
    assert response.headers["location"] == f"/api/v1/datasets/{dataset['id']}"
    assert set(DatasetView.model_validate(dataset).model_dump()) == set(dataset)
    assert (dataset["state"], dataset["shape"]) == ("ready", [20, 12])
    assert dataset["sha256"] == hashlib.sha256(body).hexdigest()
    shown = service.client.get(f"/datasets/{dataset['id']}/data.csv").text
    assert shown.splitlines()[:2] == small_study.X.decode().splitlines()[:2]


def test_a_job_gives_its_files_singly_and_zipped(service, spec, job):
    assert job["state"] == "succeeded"
    assert set(JobView.model_validate(job).model_dump()) == set(job)
    assert job["spec"] == spec
    assert job["progress"]["done"] == job["progress"]["total"]
    archive = zipfile.ZipFile(
        io.BytesIO(service.client.get(f"/jobs/{job['id']}/results.zip").read())
    )
    assert sorted(archive.namelist()) == sorted(job["files"])
    for path in job["files"]:
        assert archive.read(path) == service.content(job, path)
    assert json.loads(service.file(job, "summary.json")) == job["summary"]
    missing = service.client.get(f"/jobs/{job['id']}/files/x_loading.csv")
    assert '"x_loadings.csv"?' in problem(missing, 404, "file_not_found")
    outside = service.client.get(f"/jobs/{job['id']}/files/..%2F..%2F..%2F..%2Fjointpls.db")
    problem(outside, 404, "file_not_found")


def test_a_job_fails_with_the_error_of_its_dataset(service, spec):
    broken = service.upload(small_study.BROKEN, "matrix", filename="broken.csv")
    early = service.run(**spec | {"x": broken})
    late = service.run(**spec | {"x": broken})
    assert (early["state"], late["state"]) == ("failed", "failed")
    assert early["error"] == late["error"] == service.dataset(broken)["error"]
    assert "broken.csv" in early["error"]["message"]
    problem(service.client.get(f"/datasets/{broken}/data.csv"), 409, "dataset_not_ready")
    problem(service.client.get(f"/jobs/{early['id']}/results.zip"), 409, "no_results")


@pytest.mark.parametrize(
    ("body", "code", "detail"),
    [
        ('{"x": "a", "y": "b", "componets": 2}', "unknown_field", 'Did you mean "components"?'),
        ('{"X": "a", "y": "b"}', "unknown_field", '"X" is not a known field. Did you mean "x"?'),
        ('{"y": "b"}', "invalid_request", "x is required: the first matrix."),
        ('{"x": "a"}', "invalid_request", "Give either y"),
        ('{"x": "a", "y": "b", "keep_x": 0}', "invalid_request", "keep_x must be a whole number"),
        ('{"x": "a", "y": "b", "alpha": NaN}', "invalid_json", "not valid JSON"),
        ('{"x": "a", "y": "b", "name": "\\ud800"}', "invalid_json", "not valid JSON"),
        ("[]", "invalid_json", "must be a JSON object"),
        pytest.param("[" * 100_000, "invalid_json", "not valid JSON", id="deeply nested"),
        ("", "invalid_json", "not valid JSON"),
    ],
)
def test_a_bad_job_is_refused_in_plain_words(service, body, code, detail):
    assert detail in problem(service.client.post("/jobs", content=body), 422, code)


def test_other_bad_requests_are_problems_too(service, spec):
    client = service.client
    groups = service.upload(small_study.GROUPS, "groups", filename="genes.csv")
    wrong_kind = client.post("/jobs", json=spec | {"y": groups})
    assert "y needs a dataset of kind matrix" in problem(wrong_kind, 422, "wrong_dataset_kind")
    misspelt = client.post("/datasets?kind=matrix&sample_in=rows")
    assert '"samples_in"?' in problem(misspelt, 422, "unknown_field")
    assert "kind is required" in problem(client.post("/datasets"), 422, "invalid_request")
    form = client.post("/datasets?kind=matrix", files={"file": small_study.X})
    assert "--data-binary" in problem(form, 415, "multipart_upload")
    problem(client.post("/jobs", content=b" " * (MAX_JSON_BYTES + 1)), 413, "request_too_large")
    for wait in ("61", "-1", "nan"):
        problem(client.get(f"/datasets/{groups}?wait={wait}"), 422, "invalid_request")
    problem(client.get("/nothing"), 404, "not_found")
    problem(client.put("/jobs"), 405, "method_not_allowed")


def test_nul_and_broken_text_are_kept_or_refused_but_break_nothing(service, spec):
    assert service.run(**spec, name="a\0b")["spec"]["name"] == "a\0b"
    failed = service.dataset(service.upload(b"", "matrix", filename="a\0b"))
    assert (failed["filename"], failed["state"]) == ("a\0b", "failed")
    client = service.client
    problem(client.post("/jobs", json=spec | {"x": "\0"}), 404, "dataset_not_found")
    problem(client.get("/jobs/%00%ed%a0%80?wait=1"), 404, "job_not_found")
    problem(client.get("/jobs?cursor=%00"), 422, "invalid_request")
    problem(client.get("/jobs", headers={b"Authorization": b"Bearer \xff"}), 401, "invalid_token")


def test_a_repeated_parameter_or_field_is_refused(service, spec):
    path = "/datasets?kind=matrix&samples_in=rows&samples_in=columns"
    answers = {"samples_in": service.client.post(path, content=small_study.X)}
    for field, twice in (("x", f'"x": "{spec["y"]}"'), ("folds", '"cv": {"folds": 3, "folds": 4}')):
        body = f"{json.dumps(spec)[:-1]}, {twice}}}"
        answers[field] = service.client.post("/jobs", content=body)
    for field, answer in answers.items():
        problem(answer, 422, "invalid_request")
        assert answer.json()["detail"] == f'"{field}" is given twice. Give it once.'


def test_a_repeated_idempotency_key_returns_that_users_first_job(service, newcomer, spec):
    key = {"Idempotency-Key": "nightly-1"}
    first, again = (service.client.post("/jobs", json=spec, headers=key).json() for _ in range(2))
    other = newcomer.client.post("/jobs", json=small_study.upload(newcomer), headers=key).json()
    assert first["id"] == again["id"] != other["id"]
    changed = service.client.post("/jobs", json=spec | {"seed": 1}, headers=key)
    problem(changed, 422, "idempotency_key_reused")


def test_lists_are_paged_newest_first(newcomer):
    ids = [newcomer.upload(small_study.GROUPS, "groups") for _ in range(4)]
    first = newcomer.client.get("/datasets?limit=2").json()
    newcomer.client.delete(f"/datasets/{ids[2]}")
    second = newcomer.client.get(f"/datasets?limit=2&cursor={first['next_cursor']}").json()
    assert [item["id"] for item in first["items"] + second["items"]] == ids[::-1]
    assert second["next_cursor"] is None


def test_results_outlast_their_datasets_and_deleting_removes_the_files(service):
    spec = small_study.upload(service)
    job = service.run(**spec)
    assert service.client.post(f"/jobs/{job['id']}/cancel").json() == job
    for path in (f"datasets/{spec['x']}", f"datasets/{spec['y']}", f"jobs/{job['id']}"):
        assert service.file(job, "x_scores.csv").startswith("sample,comp1")
        assert (service.deployment.home / "blobs" / path).is_dir()
        assert service.client.delete(f"/{path}").status_code == 204
        assert service.client.get(f"/{path}").status_code == 404
        assert not (service.deployment.home / "blobs" / path).exists()


def test_a_job_stored_by_another_release_is_served_as_it_is(service, backend, spec):
    job = service.run(**spec)
    foreign = {"spec": {"retired_field": 1}, "summary": {"variance": "of another shape"}}
    with backend.database.write() as connection:
        connection.execute(update(jobs).filter_by(id=job["id"]).values(foreign))
    assert service.wait(job) == job | foreign
    assert job | foreign in service.client.get("/jobs").json()["items"]


def test_files_are_private_and_hold_no_token(service, job):
    home = service.deployment.home
    assert [path for path in (home, *home.rglob("*")) if path.stat().st_mode & 0o077] == []
    for path in home.glob("jointpls.db*"):
        assert service.token.encode() not in path.read_bytes()
    assert service.token not in service.deployment.log()


@pytest.mark.skipif(not (DATABASE_URL and BROKER_URL), reason="needs Postgres and Redis")
def test_embedded_and_production_give_the_same_answer(service, job, tmp_path):
    with closing(Deployment(tmp_path, embedded=True)) as deployment:
        embedded = deployment.serve()
        twin = embedded.run(**small_study.upload(embedded))
        assert (twin["files"], twin["warnings"]) == (job["files"], job["warnings"])
        for path in ("x_loadings.csv", "y_loadings.csv", "x_scores.csv", "y_scores.csv"):
            ours, theirs = (
                np.loadtxt(io.StringIO(text), delimiter=",", skiprows=1, usecols=1)
                for text in (service.file(job, path), embedded.file(twin, path))
            )
            # The number of BLAS threads can change the last bits.
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-12)
        genes = "gene_lists/x_comp1.txt"
        assert service.file(job, genes) == embedded.file(twin, genes)


@pytest.mark.parametrize(
    "name", ["../../../escaped", '/tmp/escaped"\r\nSet-Cookie: a=b', "escaped€"]
)
def test_a_file_name_becomes_neither_a_path_nor_a_header(service, name):
    dataset = service.dataset(service.upload(small_study.X, "matrix", filename=name))
    assert (dataset["state"], dataset["filename"]) == ("ready", name)
    headers = service.client.get(f"/datasets/{dataset['id']}/data.csv").headers
    assert "escaped" not in str(headers)
    assert list(service.deployment.home.parent.rglob("*escaped*")) == []
    disposition = bodies.download(iter([]), "text/csv", name).headers["content-disposition"]
    assert re.fullmatch(r'attachment; filename="escaped[\w-]*"', disposition, re.ASCII)
