"""Checks that the OpenAPI document drives, so that a new route or field is covered unasked."""

import os
import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import httpx
import pytest

from jointpls.request.places import flat_options
from jointpls_app.services import tokens
from jointpls_app.store.backend import Backend
from tests import small_study
from tests.service_harness import Service, environment

OPEN_TO_ALL = {"/healthz", "/readyz"}
# For the parameters of paths that are not ids. A new one fails the walk until it is listed here.
PATH_VALUES = {"path": "x_scores.csv", "name": "scores"}
UNKNOWN_ID = "0" * 24
EXAMPLES = int(os.environ.get("JOINTPLS_TEST_EXAMPLES", 20))


def newcomer(service, name):
    with closing(Backend(service.deployment.settings())) as backend:
        token = tokens.create(backend, name)
    return Service(service.url, token, service.deployment, service.process)


def belongings(user):
    """One dataset of each kind, and a finished fit."""
    spec = small_study.upload(user)
    files = {
        "samples": ("sample,dose\n" + "".join(f"s{n},{n % 7}\n" for n in range(20))).encode(),
        "groups": small_study.GROUPS,
        "gene_sets": b"SET\tna\tGENE0\tGENE1\n",
        "regions": b"chr1\t1\t100\tGENE0\n",
    }
    ids = {kind: user.upload(content, kind) for kind, content in files.items()}
    job = user.run(**spec, bootstraps=10, permutations=9)
    assert job["state"] == "succeeded"
    return ids | {"x": spec["x"], "y": spec["y"], "job": job["id"]}


@pytest.fixture(scope="module")
def owner(service):
    return newcomer(service, "owner")


@pytest.fixture(scope="module")
def owned(owner):
    return belongings(owner)


@pytest.fixture(scope="module")
def document(service):
    return service.client.get(f"{service.url}/openapi.json").json()


@pytest.fixture(scope="module")
def routes(service, document, owned):
    """The method, template and URL of each, with the owner's ids. Those that delete come last."""
    values = PATH_VALUES | {"dataset_id": owned["x"], "job_id": owned["job"]}

    def query(operation):
        takes_kind = any(each["name"] == "kind" for each in operation.get("parameters", []))
        return "?kind=matrix" * takes_kind

    found = [
        (method.upper(), path, service.url + path.format(**values) + query(operation))
        for path, methods in document["paths"].items()
        for method, operation in methods.items()
        if path not in OPEN_TO_ALL
    ]
    return sorted(found, key=lambda route: route[0] == "DELETE")


@pytest.mark.parametrize(("header", "code"), [("", "missing"), ("Bearer jpls_guess", "invalid")])
def test_without_a_valid_token_no_route_gives_anything(routes, header, code):
    with httpx.Client(headers={"Authorization": header}, trust_env=False) as client:
        for method, _, url in routes:
            response = client.request(method, url)
            assert (response.status_code, response.json()["code"]) == (401, f"{code}_token"), url
            assert "jpls_guess" not in response.text


def test_another_users_ids_are_like_ids_that_never_existed(service, owner, owned, routes):
    stranger = newcomer(service, "stranger").client
    for method, template, url in routes:
        response = stranger.request(method, url)
        if real := next((each for each in owned.values() if each in url), None):
            unknown = stranger.request(method, url.replace(real, UNKNOWN_ID))
            assert response.status_code == 404, template
            assert response.text.replace(real, UNKNOWN_ID) == unknown.text
        else:
            assert not any(each in response.text for each in owned.values())
    assert owner.wait({"id": owned["job"]})["state"] == "succeeded"
    assert owner.dataset(owned["x"])["state"] == "ready"


def test_the_owner_gets_each_answer_and_no_cache_may_keep_it(owner, routes):
    for method, template, url in routes:
        if method == "GET" and template != "/metrics":
            response = owner.client.get(url)
            assert response.status_code == 200, response.text
            assert response.headers["cache-control"] == "no-store"
            assert response.headers["x-content-type-options"] == "nosniff"


def requests_naming_everything(ids):
    """Valid requests that between them have an id in every place that takes one."""
    fit = {"x": ids["x"], "y": ids["y"], "samples": ids["samples"], "gene_sets": ids["gene_sets"]}
    for block in "xy":
        fit |= {
            f"{block}_groups": [ids["regions"], ids["gene_sets"]],
            f"{block}_genes": ids["groups"],
            f"{block}_window": {"positions": ids["regions"]},
            f"{block}_prepare": [{"step": "counts", "unit": "rpkm", "lengths": ids["regions"]}],
        }
    blocks = {name: flat_options(fit, block) for name, block in zip("abc", "xyx", strict=True)}
    return [
        ("/jobs", "json", fit),
        ("/jobs", "json", {"blocks": blocks}),
        ("/jobs", "json", {"kind": "predict", "model": ids["job"], "x": ids["x"]}),
        ("/datasets", "params", {"kind": "matrix", "bim": ids["regions"], "fam": ids["samples"]}),
    ]


def with_one_id_swapped(value, swaps):
    if isinstance(value, str) and value in swaps:
        yield swaps[value]
    elif isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            for changed in with_one_id_swapped(value[key], swaps):
                copy = value.copy()
                copy[key] = changed
                yield copy


def takes_an_id(schema, document):
    if isinstance(schema, list):
        return any(takes_an_id(part, document) for part in schema)
    if not isinstance(schema, dict):
        return False
    if name := schema.get("$ref", "").rpartition("/")[2]:
        return takes_an_id(document["components"]["schemas"][name], document)
    is_id = schema.get("maxLength") == 64 or schema.get("pattern") == "^[0-9a-f]{1,32}$"
    return is_id or takes_an_id(list(schema.values()), document)


def test_another_users_id_in_a_body_or_query_is_not_found(service, owned, document):
    user = newcomer(service, "borrower")
    own = belongings(user)
    requests = requests_naming_everything(own)
    fields = document["components"]["schemas"]["JobSpec"]["properties"] | {
        each["name"]: each for each in document["paths"]["/api/v1/datasets"]["post"]["parameters"]
    }
    named = {field for _, _, request in requests for field in request}
    assert {name for name in fields if takes_an_id(fields[name], document)} == named - {"kind"}

    for path, place, request in requests:
        for borrowing in with_one_id_swapped(request, {own[name]: owned[name] for name in own}):
            assert user.client.post(path, **{place: borrowing}).status_code == 404, borrowing
        assert user.client.post(path, **{place: request}).status_code == 202


@pytest.mark.slow
@pytest.mark.parametrize("with_real_ids", [False, True], ids=["made-up ids", "real ids"])
def test_schemathesis_finds_no_failure_and_no_undocumented_answer(
    deployment, tmp_path, with_real_ids
):
    # One unfinished job at most: generated requests can ask for hours of work.
    service = deployment.serve(max_unfinished_jobs=1, metrics_token="scraper")
    options, config = [], ""
    if with_real_ids:
        ids = belongings(service)
        # So that the list of jobs holds every kind of summary.
        for request in (
            {"kind": "association", "samples": ids["samples"], "outcome": "dose"},
            {"kind": "predict", "model": ids["job"]},
            {"check_only": True},
        ):
            assert service.run(x=ids["x"], **request)["error"] is None
        blocks = {name: {"data": ids[block]} for name, block in zip("abc", "xyy", strict=True)}
        assert service.run(blocks=blocks, samples=ids["samples"], outcome="dose")["error"] is None
        options = ["--exclude-method", "DELETE"]
        config = f"""
            [dictionaries]
            datasets.values = {[ids[name] for name in ids if name != "job"]}
            matrices.values = {[ids["x"], ids["y"]]}
            paths.values = ["x_scores.csv", "x_selection", "summary.json", "x_stability.csv"]
            figures.values = {[each["name"] for each in figures(service, ids["job"])]}
            [parameters]
            "path.job_id" = "{ids["job"]}"
            "path.dataset_id" = {{dictionary = "datasets"}}
            "path.path" = {{dictionary = "paths", probability = 0.8}}
            "path.name" = {{dictionary = "figures", probability = 0.9}}
            "body.x" = {{dictionary = "matrices"}}
            "body.y" = {{dictionary = "matrices", probability = 0.7}}
            "query.wait" = 0
        """
    (tmp_path / "schemathesis.toml").write_text(config or '[parameters]\n"query.wait" = 0')
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,"
    checks += "response_headers_conformance,response_schema_conformance"
    run = subprocess.run(
        [
            *[Path(sys.executable).with_name("schemathesis"), "run", f"{service.url}/openapi.json"],
            *["--header", f"Authorization: Bearer {service.token}", "--checks", checks],
            *["--seed", "1", "--max-examples", str(EXAMPLES), "--phases", "examples,fuzzing"],
            *["--generation-database", "none", "--suppress-health-check", "all", *options],
        ],
        cwd=tmp_path,
        env=environment() | {"no_proxy": "127.0.0.1"},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert run.returncode == 0, run.stdout + run.stderr
    assert "Traceback" not in deployment.log()
    if with_real_ids:
        assert readable(service) <= answered_well(service)


def readable(service):
    paths = service.client.get(f"{service.url}/openapi.json").json()["paths"]
    return {path for path in paths if "get" in paths[path]} - {"/metrics"}


def answered_well(service):
    scraper = {"Authorization": "Bearer scraper"}
    metrics = service.client.get(f"{service.url}/metrics", headers=scraper).text
    return set(re.findall(r'route="([^"]+)",status="200"', metrics.replace(":path}", "}")))


def figures(service, job_id):
    return service.client.get(f"/jobs/{job_id}/figures").json()["items"]
