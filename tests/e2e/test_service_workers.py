"""Jobs big enough to be shared out between real workers."""

import pytest

from tests.library.analyses.lab import noise, run
from tests.service_harness import eventually

REQUEST = {"x": noise(40, 1500), "y": noise(40, 30, seed=1), "components": 1}


def test_one_worker_and_two_give_the_same_results(service, deployment):
    request = REQUEST | {"method": "spls", "keep_y": "all", "cv": {"repeats": 1, "keep_x": [5, 50]}}
    request |= {"bootstraps": 600, "permutations": 1499}
    alone, shared = run(deployment.serve(workers=1), **request), run(service, **request)
    assert shared.summary["performance"] == pytest.approx(alone.summary["performance"])
    assert shared.summary["p_value"] == alone.summary["p_value"]
    for path, name in (
        ("x_loadings.csv", "comp1"),
        ("x_stability.csv", "rate"),
        ("cv_sparsity.csv", "mean"),
        ("permutation.csv", "statistic"),
    ):
        one, two = ([float(row[name]) for row in each.rows(path)] for each in (alone, shared))
        assert two == pytest.approx(one)


def test_a_long_bootstrap_lets_a_small_job_through_and_can_be_cancelled(service):
    small = run(service, **REQUEST, method="pls", cv=False, bootstraps=0, permutations=0)
    long = service.submit(**small.job["spec"] | {"bootstraps": 100_000})

    def progress():
        return service.client.get(f"/jobs/{long['id']}").json()["progress"]

    eventually(lambda: progress()["stage"] == "bootstrap")
    assert service.run(**small.job["spec"])["state"] == "succeeded"
    assert service.client.post(f"/jobs/{long['id']}/cancel").json()["state"] == "cancelled"
    assert progress()["done"] < progress()["total"] == 100_000
    folder = service.deployment.home / "blobs" / "jobs" / long["id"]
    eventually(lambda: not list(folder.iterdir()))
