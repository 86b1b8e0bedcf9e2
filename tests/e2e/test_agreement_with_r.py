"""Over HTTP, the service gives the answers of OmicsPLS, mixOmics, sgPLS and joint-sgPLS."""

import csv
import json
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from jointpls.request.places import dataset_places

SIMULATED = Path(__file__).parents[1] / "data" / "reference"
SIMULATED_CASES = json.loads((SIMULATED / "cases.json").read_text())
REAL_CASES = [
    "nutrimouse_o2pls",
    "nutrimouse_spls",
    "liver_spls",
    "liver_so2pls",
    "tcga_so2pls",
    "tcga_splsda",
]
BLOCKS = SIMULATED / "blocks"
BLOCK_CASES = json.loads((BLOCKS / "cases.json").read_text())


def numbers(text):
    header, *rows = csv.reader(text.splitlines())
    return header[1:], [row[0] for row in rows], np.array([row[1:] for row in rows], dtype=float)


def selected(text):
    return {(row["feature"], row["group"]) for row in csv.DictReader(text.splitlines())}


def assert_agrees(service, case, inputs, expected):
    spec = {key: value for key, value in deepcopy(case).items() if key not in ("peer", "compare")}
    for place in dataset_places(spec):
        place.holder[place.key] = service.upload(inputs / place.holder[place.key], place.kinds[0])
    job = service.run(**spec, cv=False, bootstraps=0, permutations=0)
    assert job["state"] == "succeeded", job["error"]
    assert all(component["converged"] for component in job["summary"]["components"])

    files = sorted(path for path in expected.iterdir() if path.name != "y_predicted.csv")
    assert files
    for path in files:
        if path.name == "variance.json":
            shares = json.loads(path.read_text())
            ours = {name: job["summary"]["variance"][name] for name in shares}
            assert ours == pytest.approx(shares, abs=1e-6)
        elif path.name == "selected.csv":
            assert selected(service.file(job, "x_selected.csv")) == selected(path.read_text())
        else:
            name = "x_vip.csv" if path.name == "vip.csv" else path.name
            *labels, ours = numbers(service.file(job, name))
            *r_labels, theirs = numbers(path.read_text())
            assert labels == r_labels
            ours *= np.sign(np.sum(ours * theirs, axis=0))
            size = np.abs(theirs).max(axis=0) if "scores" in name else 1
            assert_allclose(ours / size, theirs / size, rtol=0, atol=1e-5, err_msg=name)
            if "loadings" in name:
                assert np.array_equal(ours != 0, theirs != 0)


@pytest.mark.parametrize("case", SIMULATED_CASES, ids=lambda case: case["name"])
def test_simulated_data(service, case):
    assert_agrees(service, case, SIMULATED, SIMULATED / "expected" / case["name"])


@pytest.mark.parametrize("name", REAL_CASES)
def test_real_data(service, shared, name):
    cases = json.loads((shared / "reference/pls/cases.json").read_text())
    (case,) = (case for case in cases if case["name"] == name)
    assert_agrees(service, case, shared, shared / "reference/pls/expected" / name)


@pytest.mark.parametrize("case", BLOCK_CASES, ids=lambda case: case["name"])
def test_simulated_blocks(service, case):
    assert_agrees(service, case, BLOCKS, BLOCKS / "expected" / case["name"])


@pytest.mark.parametrize("name", ["breast_tcga_subtype", "nutrimouse_genotype"])
def test_real_blocks(service, shared, name):
    cases = json.loads((shared / "reference/blocks/cases.json").read_text())
    (case,) = (case for case in cases if case["name"] == name)
    assert_agrees(service, case, shared, shared / "reference/blocks/expected" / name)
