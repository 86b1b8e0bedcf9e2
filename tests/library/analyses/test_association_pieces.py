"""An association job in pieces, with the test in the role of the workers."""

import io
import tracemalloc
from contextlib import suppress
from itertools import count

import numpy as np
import pyarrow.csv
import pytest
from numpy.testing import assert_allclose

from jointpls import runner
from jointpls.analyses import run_analysis
from jointpls.request.analyses import read_request
from jointpls.request.spec import JobSpec
from jointpls_engine.association import regression
from jointpls_worker.runner import QueueRunner, Suspended
from tests.library.analyses.stored import Store

TABLES = ("per_study.csv", "asset.csv", "metaskat.csv")


@pytest.fixture
def prepared(tmp_path):
    """Makes a cohort, and a function that runs a job on it: the stages shared, and the files."""
    store, tasks = Store(tmp_path), count()

    def prepared(samples, snps, **request):
        rng = np.random.default_rng(0)
        values = 1.0 * rng.binomial(2, 0.2, (snps, samples))
        values[rng.random(values.shape) < 0.01] = np.nan
        ids, names = [f"S{n}" for n in range(samples)], [f"rs{n}" for n in range(snps)]
        columns = {
            name: rng.integers(0, most, samples).astype(str)
            for name, most in (("ill", 2), ("site", 3), ("age", 50))
        }
        inputs = {
            "x": store.matrix(names, ids, values),
            "samples": store.sheet(sample=ids, **columns),
            "x_groups": store.pairs(names, [f"G{int(n**0.6)}" for n in range(snps)]),
        }
        fields = {"kind": "association", "outcome": "ill", "study": "site"}
        spec = JobSpec(**dict.fromkeys(inputs, "id") | fields | request)

        def task(done, piece=None):
            (folder := tmp_path / f"task{next(tasks)}").mkdir()
            worker = QueueRunner(folder, list(done), piece)
            done.append(folder)
            return run_analysis(read_request(spec, inputs), worker)

        def run(order=list):
            done, stages = [], []
            while True:
                try:
                    return stages, list(map(task(done).finished.text, TABLES))
                except Suspended as rest:
                    stages.append(rest.stage)
                    for number in order(range(len(rest.sizes))):
                        with suppress(Suspended):
                            task(done, (rest.stage, number))

        return run

    return prepared


@pytest.mark.parametrize("steps", [[], [{"step": "log", "offset": 1}]])
def test_the_results_do_not_depend_on_how_the_work_is_shared(prepared, monkeypatch, steps):
    run = prepared(150, 90, covariates=["age"], x_prepare=steps)
    stages, whole = run()
    assert not stages
    monkeypatch.setattr(runner, "WORTH_SHARING_SECONDS", 0)
    monkeypatch.setattr(runner, "PIECE_SECONDS", 2e-3)
    stages, shared = run()
    assert stages == ["groups", "features"]
    assert run(order=reversed)[1] == shared
    for texts in zip(whole, shared, strict=True):
        for ours, theirs in zip(*(pyarrow.csv.read_csv(io.BytesIO(t)) for t in texts), strict=True):
            if ours.type == "double":
                assert_allclose(ours, theirs, rtol=1e-5)
            else:
                assert ours == theirs


def test_the_matrix_is_never_copied_whole(prepared, monkeypatch):
    monkeypatch.setattr(regression, "READ_CELLS", 1 << 17)
    run = prepared(2000, 3000)
    prepared(60, 10)()  # what is imported on first use
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2000 * 3000 * 8 / 2
