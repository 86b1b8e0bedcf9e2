"""Real processes, capped in memory, refuse what is too large and go on working."""

import gzip
import io
import json
import re
import zipfile
from contextlib import closing
from itertools import repeat
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pytest

from jointpls_engine.constants import MAX_STUDIES
from tests import small_study
from tests.library.readers.binary_files import h5ad, parquet, xlsx
from tests.service_harness import Deployment

MANUAL = (Path(__file__).parents[2] / "docs" / "limits.md").read_text()
MIB = 2**20
MEMORY_BYTES = 2048 * MIB  # Arrow's allocator reserves half of this at its first use.
UPLOAD_BYTES = 300 * MIB


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    if not hasattr(psutil.Process, "rlimit"):
        pytest.skip("This system cannot cap another process's memory.")
    with closing(Deployment(tmp_path_factory.mktemp("capped"))) as deployment:
        service = deployment.serve(max_upload_bytes=UPLOAD_BYTES)
        assert service.dataset(service.upload(small_study.X, "matrix"))["state"] == "ready"
        processes = [service.process, *service.process.children(recursive=True)]
        for process in processes:
            process.rlimit(psutil.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
        yield service
        assert service.run(**small_study.upload(service))["state"] == "succeeded"
        assert all(process.is_running() for process in processes)
        assert "Traceback" not in deployment.log()


def quotes(text, service, limit):
    value = service.client.get("/service").json()["limits"][limit]
    return bool(re.search(rf"\b({value}|{value:,})\b", text))


def test_the_manual_lists_the_limits_that_the_service_publishes(service):
    limits = service.client.get("/service").json()["limits"]
    listed = dict(re.findall(r"^\| `(max_\w+)` \| ([\d,]*)", MANUAL, re.M))
    fixed = {name: f"{value:,}" for name, value in limits.items() if name != "max_memory_bytes"}
    assert listed == fixed | {"max_memory_bytes": ""}


def test_the_published_number_of_studies_is_the_engines(service):
    assert service.client.get("/service").json()["limits"]["max_studies"] == MAX_STUDIES


def test_the_limits_leave_room_for_a_whole_methylation_array(service):
    limits = service.client.get("/service").json()["limits"]
    samples, probes, cell = 1000, 850_000, len("0.12345678901234567,")
    assert samples * probes * cell < limits["max_upload_bytes"]
    assert samples * probes * (cell + 8) < limits["max_stored_bytes"]
    assert probes * cell < limits["max_line_bytes"]
    assert probes < min(limits["max_lines"], limits["max_columns"])


@pytest.mark.slow
@pytest.mark.parametrize("turn", [list, lambda rows: zip(*rows, strict=True)], ids=["wide", "tall"])
def test_every_probe_of_an_array_is_read_under_the_cap(capped, turn):
    rows = [["id", *(f"cg{number:08}" for number in range(850_000))]]
    rows += [[f"s{n}", *[f"0.{n}2345678901234567"] * 850_000] for n in range(3)]
    dataset = capped.dataset(capped.upload("\n".join(map(",".join, turn(rows))).encode(), "matrix"))
    assert sorted(dataset["shape"] or []) == [3, 850_000], dataset["error"]


def swollen(start, unit, mebibytes=4096):
    """Gzip members may follow one another, so one is compressed and then repeated."""
    return gzip.compress(start) + gzip.compress(unit * (MIB // len(unit))) * mebibytes


def workbook(replaced):
    """A workbook in which some parts are replaced, each by a list of pieces."""
    source, target = zipfile.ZipFile(io.BytesIO(xlsx(Data=[["id"]]))), io.BytesIO()
    parts = {name: [source.read(name)] for name in source.namelist()} | replaced
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, pieces in parts.items():
            with archive.open(name, "w") as part:
                part.writelines(pieces)
    return target.getvalue()


def sheet(*pieces):
    start, end = b"<worksheet><sheetData><row>", b"</row></sheetData></worksheet>"
    return {"xl/worksheets/Data.xml": [start, *pieces, end]}


def one_text_in_every_cell():
    strings = {"xl/sharedStrings.xml": [b"<sst><si><t>", b"x" * MIB, b"</t></si></sst>"]}
    return workbook(strings | sheet(b'<c t="s"><v>0</v></c>' * 16_000))


def endless_samples(file):
    del file["obs/_index"]
    file.create_dataset("obs/_index", (200_000_000,), "S1", chunks=True)


BOMBS = {
    "one endless line": (lambda: swollen(b"id,", b"a"), "max_line_bytes"),
    "endless cells": (lambda: swollen(b"id", b",1", 40), "max_columns"),
    "endless blank lines": (lambda: swollen(b"id,a\ns,1\n", b"\n"), "max_lines"),
    "endless rows": (
        lambda: swollen(b"id,a\n", b"s,0." + b"1" * 1019 + b"\n"),
        "max_upload_bytes",
    ),
    "gzipped hdf5": (lambda: swollen(b"\x89HDF\r\n\x1a\n", b"\0"), "max_upload_bytes"),
    "zipped blanks": (lambda: workbook(sheet(*[b" " * MIB] * 301)), "max_upload_bytes"),
    "a far cell": (lambda: xlsx(Data={"A1": "id", "XFD1048576": 1}), "max_workbook_cells"),
    "a far cell in other quotes": (
        lambda: workbook(sheet(b"<c r='A1'><v>1</v></c><c r='XFD5000'><v>1</v></c>")),
        None,
    ),
    "one text in every cell": (one_text_in_every_cell, None),
    "declared samples": (lambda: h5ad(np.ones((2, 2)), change=endless_samples), "max_lines"),
    "repeated parquet text": (
        lambda: parquet(
            pa.table(
                {"id": pa.DictionaryArray.from_arrays([0] * 9000, ["x" * MIB]), "a": [0] * 9000}
            )
        ),
        "max_upload_bytes",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", BOMBS)
def test_a_small_file_that_unpacks_without_bound_is_refused(capped, name):
    make, limit = BOMBS[name]
    error = capped.dataset(capped.upload(make(), "matrix"))["error"]
    assert error["code"] == "too_large", error
    assert quotes(error["message"], capped, limit) if limit else "memory" in error["message"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "limit"), [("/jobs", "max_json_bytes"), ("/datasets?kind=matrix", "max_upload_bytes")]
)
def test_a_chunked_body_is_refused_at_the_limit(capped, path, limit):
    response = capped.client.post(path, content=repeat(b" " * MIB, UPLOAD_BYTES // MIB + 1))
    assert response.status_code == 413
    assert quotes(response.json()["detail"], capped, limit)


FIFTY = list(range(1, 51))
REQUESTS = {
    "max_components": {"components": 51},
    "max_candidates": {"cv": {"keep_x": [1] * 300_000}},
    "max_grid_size": {"cv": {"components": FIFTY, "x_orthogonal": FIFTY, "y_orthogonal": FIFTY}},
    "max_group_levels": {"x_groups": ["a"] * 5},
    "max_folds": {"cv": {"folds": 10**9}},
    "max_repeats": {"cv": {"repeats": 10**9}},
    "max_bootstraps": {"bootstraps": 10**12},
    "max_permutations": {"permutations": 10**12},
}


@pytest.mark.parametrize("limit", REQUESTS)
def test_a_request_for_too_much_is_refused_with_the_limit(service, limit):
    response = service.client.post("/jobs", json={"x": "a", "y": "b", **REQUESTS[limit]})
    assert response.status_code == 422
    assert quotes(response.json()["detail"], service, limit)


JSON_BODIES = {
    "deep lists": "[" * 1_000_000,
    "deep objects": '{"cv":' * 150_000,
    "a long number": '{"seed": ' + "9" * 1_000_000 + "}",
    "many fields": json.dumps(dict.fromkeys(map(str, range(80_000)), 0)),
    "many faults": json.dumps({"x": "a", "x_prepare": [{}] * 200_000}),
    "a long name": json.dumps({"x": "a", "x_prepare": [{"step": "s" * 1_000_000}]}),
    "a long field": json.dumps({"x": "a", "s" * 1_000_000: 1}),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", JSON_BODIES)
def test_awkward_json_is_refused_in_few_words(capped, name):
    response = capped.client.post("/jobs", content=JSON_BODIES[name])
    assert response.status_code == 422
    assert len(response.content) < 5000


def test_limits_per_user_are_published_with_the_usage_and_enforced(deployment):
    service = deployment.serve(workers=0, max_unfinished_jobs=1, max_stored_bytes=5000)
    spec = small_study.upload(service)
    service.submit(**spec)
    stored = len(small_study.X + small_study.Y)
    usage = service.client.get("/service").json()["usage"]
    assert usage == {"unfinished_jobs": 1, "stored_bytes": stored}

    refusal = service.client.post("/jobs", json=spec)
    assert (refusal.status_code, refusal.headers["retry-after"]) == (429, "30")
    assert quotes(refusal.json()["detail"], service, "max_unfinished_jobs")
    for content in (b"0" * (5001 - stored), iter([b"0" * 2000] * 2)):
        refusal = service.client.post("/datasets?kind=matrix", content=content)
        assert (refusal.status_code, refusal.json()["code"]) == (413, "storage_limit_reached")
        assert quotes(refusal.json()["detail"], service, "max_stored_bytes")
    assert len(list((deployment.home / "blobs" / "datasets").iterdir())) == 2
