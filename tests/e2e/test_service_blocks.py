"""Named blocks over HTTP, on real workers."""

import io
import json
import re
import zipfile

import numpy as np
import pyarrow.csv
import pytest

from jointpls.analyses import run_analysis
from jointpls.data.sources import Source
from jointpls.io.archive import file_chunks
from jointpls.io.models import decode_model
from jointpls.request.analyses import read_request
from jointpls.request.datasets import DatasetSpec
from jointpls.request.places import dataset_places
from jointpls.request.spec import MAX_BLOCKS, JobSpec
from jointpls.runner import Runner
from jointpls_app.schemas.views import JobView
from tests.library.analyses.lab import FIT_ONLY, Result, columns_csv
from tests.library.blocks.assays import (
    COLUMNS,
    EARLY,
    LATE,
    MIRNA,
    PROTEIN,
    RNA,
    SIGNAL,
    assay,
)
from tests.service_harness import eventually

STATUS = np.where(np.median(SIGNAL) < SIGNAL, "case", "control").tolist()
FILES = {
    "rna": (RNA, "matrix"),
    "mirna": (MIRNA.take(LATE), "matrix"),
    "protein": (PROTEIN.take(EARLY).transposed(), "matrix"),
    "wide": (assay("cg", 3000).take(LATE), "matrix"),
    "first": (MIRNA.take(slice(30)), "matrix"),
    "last": (PROTEIN.take(slice(28, None)), "matrix"),
    "sheet": (columns_csv(**COLUMNS | {"status": STATUS, "level": SIGNAL.tolist()}), "samples"),
    "map": (columns_csv(feature=RNA.columns, group=[f"G{n // 4}" for n in range(120)]), "groups"),
}
ONE_FIT = FIT_ONLY | {"method": "block_spls", "components": 1}
FIXED = ONE_FIT | {"samples": "sheet", "outcome": "status"}


def blocks(*names, **options):
    return {name: {"data": name, **options} for name in names}


THREE = blocks("rna", "protein", "mirna", keep=10)


class Bench:
    """Runs a request, which names its files, on the service or in this process."""

    def __init__(self, service, folder):
        self.service, self.ids, self.datasets = service, {}, {}
        for name, (content, kind) in FILES.items():
            (path := folder / f"{name}.csv").write_bytes(bytes(content))
            (folder / name).mkdir()
            self.ids[name] = service.upload(path, kind)
            source = Source(path, DatasetSpec(kind=kind, filename=path.name))
            self.datasets[self.ids[name]] = source.read(folder / name, 10**9)

    def spec(self, **request):
        request = json.loads(json.dumps(request))
        for place in dataset_places(request):
            name = place.holder[place.key]
            place.holder[place.key] = self.ids.get(name, name)
        return request

    def served(self, **request):
        return Result(self.service, self.service.run(**self.spec(**request)))

    def local(self, model=None, **request):
        spec = JobSpec(**self.spec(**request), model=model and "model")
        named = {place: self.datasets[each] for place, (each, _) in spec.datasets().items()}
        fitted = model and decode_model(model.finished.text("model.npz"))
        return run_analysis(read_request(spec, named, fitted), Runner())

    def refusal(self, body):
        response = self.service.client.post("/jobs", content=body)
        assert response.status_code == 422, response.text
        return response.json()["detail"]


@pytest.fixture(scope="module")
def bench(service, tmp_path_factory):
    return Bench(service, tmp_path_factory.mktemp("blocks"))


def cells(content):
    table = pyarrow.csv.read_csv(io.BytesIO(content))
    return [*table.column_names, *(cell for each in table.columns for cell in each.to_pylist())]


def assert_same(served, local):
    assert served.job["state"] == "succeeded", served.job["error"]
    JobView.model_validate(served.job)
    assert served.job["files"] == local.finished.files
    assert served.summary["samples"] == local.summary["samples"]
    assert served.summary.get("verdict") == local.summary.get("verdict")
    assert served.warnings.keys() == {each["code"] for each in local.warnings}
    for path in served.job["files"]:
        if path.endswith(".csv") or path.startswith("gene_lists/"):
            ours = served.service.content(served.job, path)
            theirs = b"".join(file_chunks(local.finished, path))
            assert ours == theirs or cells(ours) == pytest.approx(cells(theirs), nan_ok=True), path


@pytest.mark.parametrize(
    "request_",
    [
        {"samples": "sheet", "outcome": "status"},
        {"samples": "sheet", "outcome": "level", "study": "site", "covariates": ["age"]},
        {"method": "block_o2pls"},
    ],
    ids=["classes", "studies", "no outcome"],
)
def test_a_job_that_is_shared_out_gives_what_one_process_gives(bench, request_):
    rna = {"data": "rna", "groups": "map", "prepare": [{"step": "log"}]}
    request_ |= {"blocks": blocks("wide", "protein") | {"rna": rna}, "cv": {"folds": 3}}
    request_ |= {"bootstraps": 200, "permutations": 1999}
    served, local = bench.served(**request_), bench.local(**request_)
    assert_same(served, local)
    assert list(served.summary["samples"]["blocks"].items()) == [
        ("wide", 48),
        ("protein", 48),
        ("rna", 60),
    ]
    log = bench.service.deployment.log()
    stages = re.findall(rf"Task finished job={served.job['id']} .*stage=(\w+)", log)
    assert all(stages.count(stage) > 1 for stage in ("cv", "bootstrap", "permutation"))

    for names in (["protein"], ["rna", "wide"]):
        new = {"kind": "predict", "blocks": blocks(*names), "samples": "sheet"}
        assert_same(bench.served(**new, model=served.job["id"]), bench.local(local, **new))


@pytest.mark.parametrize(
    "request_",
    [
        FIXED | {"blocks": THREE, "check_only": True},
        FIXED | {"blocks": THREE, "permutations": 1999, "bootstraps": 400},
        FIXED | {"x": "rna", "y": "mirna", "keep_x": 5, "keep_y": 5},
        FIXED | {"blocks": blocks("rna", keep=5)},
        FIT_ONLY | {"blocks": blocks("rna", "mirna"), "method": "pls", "components": 1},
    ],
    ids=["check only", "resamples", "x, y and an outcome", "one block", "two blocks"],
)
def test_every_form_of_request_gives_what_one_process_gives(bench, request_):
    assert_same(bench.served(**request_), bench.local(**request_))


def test_the_archive_holds_each_blocks_files(bench):
    job = bench.served(**FIXED, blocks=THREE).job
    archive = bench.service.client.get(f"/jobs/{job['id']}/results.zip").raise_for_status()
    names = set(zipfile.ZipFile(io.BytesIO(archive.content)).namelist())
    assert names >= {*job["files"], *(f"gene_lists/{name}_comp1.txt" for name in THREE)}
    page = bench.service.client.get(f"/jobs/{job['id']}/tables/mirna_scores.csv")
    assert page.raise_for_status().json()["total"] == 48


def test_a_blocks_dataset_is_kept_while_its_job_runs_and_the_model_outlives_it(bench, service):
    own = service.upload(bytes(MIRNA), "matrix")
    request = FIXED | {"blocks": THREE | {"mirna": {"data": own, "keep": 5}}}
    model = bench.served(**request).job["id"]
    long = service.submit(**bench.spec(**request | {"bootstraps": 100_000}))
    assert service.client.delete(f"/datasets/{own}").json()["code"] == "dataset_in_use"
    assert service.client.delete(f"/jobs/{long['id']}").status_code == 204
    assert service.client.delete(f"/datasets/{own}").status_code == 204
    predicted = bench.served(kind="predict", model=model, blocks=blocks("mirna"))
    assert len(predicted.rows("predictions.csv")) == 48


def test_a_prediction_whose_model_is_deleted_says_so(deployment):
    service = deployment.serve(workers=0)
    worker, _ = deployment.start("worker", "--workers", 1)
    named = {name: {"data": service.upload(bytes(FILES[name][0]), "matrix")} for name in THREE}
    kept = {name: own | {"keep": 5} for name, own in named.items()}
    model = service.run(**ONE_FIT, blocks=kept)["id"]
    worker.terminate()
    eventually(lambda: worker.poll() is not None)
    waiting = service.submit(kind="predict", model=model, blocks=named)
    assert service.client.delete(f"/jobs/{model}").status_code == 204
    deployment.start("worker", "--workers", 1)
    assert service.wait(waiting)["error"]["code"] == "model_deleted"


def test_a_block_that_the_model_lacks_is_refused_with_those_that_it_has(bench):
    model = bench.served(**FIXED, blocks=THREE).job["id"]
    message = bench.served(kind="predict", model=model, blocks=blocks("wide")).error(
        "unknown_block"
    )
    assert all(name in message for name in ("wide", *THREE))


def test_a_block_that_shares_too_few_samples_fails_the_job(bench):
    message = bench.served(**FIXED, blocks=blocks("first", "last", keep=5)).error(
        "block_too_isolated"
    )
    assert all(text in message for text in ("first.csv", "last.csv", "2 samples", "spell them"))


def test_two_blocks_of_one_name_are_refused(bench):
    body = '{"blocks": {"rna": {"data": "a"}, "mirna": {"data": "b"}, "%s": {"data": "c"}}}'
    assert bench.refusal(body % "rna") == 'Two blocks are named "rna". Rename one.'
    assert "but for letter case. Rename one." in bench.refusal(body % "RNA")


@pytest.mark.parametrize("name", ["../rna", "a/b", "a.b", "", "-a", "rna\n", "é", "a\0", "a" * 33])
def test_a_name_that_is_unsafe_in_a_path_is_refused(bench, name):
    assert "Use up to 32 letters" in bench.refusal(json.dumps({"blocks": blocks("rna", name)}))


def test_the_most_blocks_are_fitted_and_one_more_is_refused(bench, service):
    assert service.client.get("/service").json()["limits"]["max_blocks"] == MAX_BLOCKS
    most = {f"b{number}": {"data": "mirna", "keep": 5} for number in range(MAX_BLOCKS)}
    assert list(bench.served(**FIXED, blocks=most).summary["samples"]["blocks"]) == list(most)
    message = bench.refusal(json.dumps({"blocks": most | blocks("rna")}))
    assert all(text in message for text in ("16", "17", "Join"))


def test_a_blocks_dataset_must_exist_and_be_of_its_kind(bench, service):
    wrong = bench.spec(blocks=THREE | {"rna": {"data": "rna", "groups": "sheet"}})
    assert bench.refusal(json.dumps(wrong)).startswith("blocks.rna.groups needs a dataset of kind")
    missing = service.client.post("/jobs", json=bench.spec(blocks=THREE | blocks("lost")))
    assert missing.status_code == 404
    assert missing.json()["detail"].startswith("blocks.lost.data: ")


def test_a_key_tells_a_retry_from_another_request(bench, service):
    def submit(**changes):
        request = bench.spec(**FIXED | {"blocks": THREE} | changes)
        return service.client.post("/jobs", json=request, headers={"Idempotency-Key": "blocks"})

    def differences(**changes):
        return [each["field"] for each in submit(**changes).json()["errors"]]

    again = service.upload(bytes(RNA), "matrix")
    first = submit(link=0.5).json()["id"]
    assert (
        submit(link=0.5, blocks=THREE | {"rna": {"data": again, "keep": 10}}).json()["id"] == first
    )
    assert differences() == ["link"]
    assert differences(link=0.5, blocks=dict(reversed(THREE.items()))) == ["blocks"]
    other = THREE | {"rna": {"data": "wide", "keep": 10}}
    assert differences(link=0.5, blocks=other) == ["blocks.rna.data"]
    assert "blocks" in differences(blocks=None, x="rna", keep_x=5)


def test_a_job_is_admitted_by_the_figure_that_check_only_reports(bench, deployment):
    needed = bench.served(**FIXED, blocks=THREE, check_only=True).summary["memory_bytes"]
    cramped = deployment.serve(worker_memory_bytes=needed - 1)
    ids = {name: cramped.upload(bytes(own), kind) for name, (own, kind) in FILES.items()}
    named = {name: own | {"data": ids[name]} for name, own in THREE.items()}
    error = cramped.run(**FIXED | {"samples": ids["sheet"]}, blocks=named)["error"]
    assert error["code"] == "not_enough_memory"
    assert f"{needed:,} bytes" in error["message"]
