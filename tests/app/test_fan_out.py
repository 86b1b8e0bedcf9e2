"""A job that runs as many tasks, with the test in the role of the workers."""

import json

import numpy as np
import psutil
import pytest
from sqlalchemy import select

from jointpls import runner
from jointpls.notices import Notice
from jointpls.request.spec import JobSpec
from jointpls_app.services import jobs
from jointpls_app.services import results as result_service
from jointpls_app.store.database.tables import tasks
from jointpls_app.store.queue import attempts, reaper
from jointpls_engine.selection import bootstrap
from jointpls_worker.cores import Cores
from jointpls_worker.parts import save_part
from jointpls_worker.runner import QueueRunner, Suspended
from jointpls_worker.tasks import run_task
from tests import small_study
from tests.app.queueing import at_once, task_ids, upload
from tests.storage.acting import without_identity

RESAMPLES = {"bootstraps": 6, "permutations": 6}


@pytest.fixture
def submit(backend, user, monkeypatch):
    """Submits small jobs whose every stage counts as worth sharing out."""
    monkeypatch.setattr(runner, "WORTH_SHARING_SECONDS", 0)
    monkeypatch.setattr(runner, "PIECE_SECONDS", 1e-9)
    monkeypatch.setattr(runner, "SHORTEST_RUN", 1)
    blocks = {"x": upload(backend, user), "y": upload(backend, user, small_study.Y)}
    drain(backend)

    def submit(**changes):
        spec = JobSpec(**blocks | small_study.SETTINGS | RESAMPLES | changes)
        return jobs.submit(backend, user, spec, None)["id"]

    return submit


def step(backend):
    """Run the task that has been queued longest, as a worker would. Returns its id."""
    waiting = select(tasks.c.id).filter_by(state="queued").order_by(tasks.c.created_at, tasks.c.id)
    if rows := backend.database.read(waiting):
        run_task(backend, rows[0]["id"], "w", Cores(1))
        return rows[0]["id"]
    return None


def drain(backend):
    while step(backend):
        pass


def claim_next(backend, worker="w"):
    return attempts.claim(backend, task_ids(backend, state="queued")[0], worker)


def blobs(backend, job):
    with backend.blobs.open(f"jobs/{job}") as folder:
        return list(folder.iterdir())


def results(backend, user, job):
    paths = jobs.get(backend, user, job)["files"]
    texts = {path: b"".join(result_service.file(backend, user, job, path)[0]) for path in paths}
    summary = json.loads(texts.pop("summary.json"))
    texts["result.json"] = without_identity(texts["result.json"])
    return texts | {"p_value": summary["p_value"], "performance": summary["performance"]}


def test_progress_counts_up_through_each_stage_and_parts_go_at_the_end(backend, user, submit):
    job, seen = submit(keep_x=None), {}
    while step(backend):
        progress = jobs.get(backend, user, job)["progress"]
        seen.setdefault(progress["stage"], []).append((progress["done"], progress["total"]))
    assert list(seen) == ["cv", "bootstrap", "permutation", "scores", "tables"]
    assert seen["bootstrap"] == seen["permutation"] == [(done, 6) for done in range(7)]
    assert seen["cv"] == sorted(set(seen["cv"]))
    assert seen["cv"][-1][0] == seen["cv"][-1][1]
    assert jobs.get(backend, user, job)["state"] == "succeeded"
    assert len(blobs(backend, job)) == 1


def test_pieces_that_end_together_queue_the_next_task_once(backend, submit):
    job = submit()
    step(backend)
    pieces = [claim_next(backend) for _ in range(6)]
    assert all(at_once(*[lambda each=each: attempts.suspend(backend, each) for each in pieces]))
    assert not attempts.suspend(backend, pieces[0])
    assert len(task_ids(backend, job_id=job)) == len(task_ids(backend, stage="prepare")) == 1


def test_a_piece_fetches_no_other_piece_of_its_stage(backend, submit, monkeypatch):
    job, fetched, fetch = submit(), [], backend.blobs.open
    for _ in range(6):
        step(backend)
    monkeypatch.setattr(backend.blobs, "open", lambda key: fetched.append(key) or fetch(key))
    step(backend)
    assert sum(job in key for key in fetched) == 1


def test_a_piece_of_a_later_stage_neither_fetches_nor_redoes_the_pieces_before(
    backend, user, submit, monkeypatch
):
    job, fetched, fetch = submit(bootstraps=12), [], backend.blobs.open
    while not task_ids(backend, stage="permutation"):
        step(backend)
    monkeypatch.setattr(backend.blobs, "open", lambda key: fetched.append(key) or fetch(key))
    monkeypatch.delattr(bootstrap, "resample")
    step(backend)
    assert sum(".bootstrap" in key for key in fetched) == 1
    drain(backend)
    assert jobs.get(backend, user, job)["state"] == "succeeded"


def test_repeated_and_killed_pieces_change_no_result(backend, user, submit):
    calm = submit()
    drain(backend)
    job = submit()
    step(backend)
    killed = claim_next(backend, "doomed")
    (backend.blobs.create(killed.blob_key) / "bootstrap0.x.features.npy").write_bytes(b"half")
    reaper.take_back_from(backend, "doomed", lost=True)
    assert not attempts.suspend(backend, killed)
    while task_id := step(backend):
        run_task(backend, task_id, "w", Cores(1))
    assert results(backend, user, job) == results(backend, user, calm)
    assert len(blobs(backend, job)) == 1


def test_a_job_in_pieces_gives_the_results_of_one_task(backend, user, submit, monkeypatch):
    pieces = submit(keep_x=None)
    drain(backend)
    monkeypatch.setattr(runner, "WORTH_SHARING_SECONDS", np.inf)
    whole = submit(keep_x=None)
    step(backend)
    ours, theirs = (results(backend, user, job) for job in (pieces, whole))
    assert ours["performance"] == pytest.approx(theirs["performance"])
    for path in ("x_stability.csv", "permutation.csv", "cv_sparsity.csv"):
        one, other = (
            np.genfromtxt(each[path].splitlines(), delimiter=",") for each in (ours, theirs)
        )
        np.testing.assert_allclose(one, other, atol=1e-6)


@pytest.mark.parametrize("state", ["failed", "cancelled"])
def test_a_job_that_ends_in_mid_bootstrap_leaves_no_task_and_no_file(backend, user, submit, state):
    job = submit()
    for _ in range(3):
        step(backend)
    running = claim_next(backend)
    assert len(blobs(backend, job)) == 3
    if state == "failed":
        attempts.fail(backend, running, Notice(code="out_of_memory", message=""))
    else:
        jobs.cancel(backend, user, job)
    assert not attempts.suspend(backend, running)
    assert jobs.get(backend, user, job)["state"] == state
    assert task_ids(backend) == blobs(backend, job) == []


def test_a_small_job_overtakes_a_long_one(backend, user, submit):
    long = submit(bootstraps=1000)
    step(backend)
    small = submit(check_only=True)
    for _ in range(2):
        step(backend)
    assert jobs.get(backend, user, small)["state"] == "succeeded"
    assert jobs.get(backend, user, long)["progress"]["done"] == 1


def test_a_prediction_fails_if_its_model_is_deleted_while_it_waits(backend, user, submit):
    model = submit(bootstraps=0, permutations=0)
    drain(backend)
    spec = JobSpec(kind="predict", model=model, x=jobs.get(backend, user, model)["spec"]["x"])
    job = jobs.submit(backend, user, spec, None)["id"]
    jobs.delete(backend, user, model)
    drain(backend)
    assert jobs.get(backend, user, job)["error"]["code"] == "model_deleted"


def test_stored_pieces_are_not_all_held_open(tmp_path):
    for number in range(30):
        save_part(tmp_path / f"bootstrap{number}.json", {"counts": np.full(1 << 17, float(number))})
    pieces = QueueRunner(tmp_path, [tmp_path]).map("bootstrap", [1] * 30, 1, lambda _: {})
    before = psutil.Process().num_fds()
    for number, piece in enumerate(pieces):
        assert piece["counts"][0] == number
        assert psutil.Process().num_fds() < before + 10


def test_slow_resamples_still_run_several_at_a_time(tmp_path):
    with pytest.raises(Suspended) as rest:
        QueueRunner(tmp_path).map_runs("bootstrap", 100, 60, lambda _: {})
    assert (sum(rest.value.sizes), min(rest.value.sizes)) == (100, runner.SHORTEST_RUN)
