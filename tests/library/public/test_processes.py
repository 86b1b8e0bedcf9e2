"""Helpers change no result, and never outlive the analysis."""

import multiprocessing
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import joblib
import psutil
import pytest

import jointpls
from jointpls import pool, runner
from tests.library.public.notebook import TESTED, X, Y, assert_same_tables, association
from tests.service_harness import eventually, has_ended

SERVICE = {"alembic", "celery", "fastapi", "obstore", "pydantic_settings", "sqlalchemy", "uvicorn"}
# Two pools at once, each of whose helpers inherits whatever the other has open.
ENDLESS = """
import threading, time
from jointpls.pool import in_parallel

def run():
    list(in_parallel(lambda _: time.sleep(600), 4, 2))

threading.Thread(target=run, daemon=True).start()
try:
    run()
except KeyboardInterrupt:
    pass
"""
linux = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux forks.")


@pytest.fixture
def always_shared(monkeypatch):
    monkeypatch.setattr(runner, "WORTH_SHARING_SECONDS", 0)
    monkeypatch.setattr("jointpls.local.available_cores", lambda: 3)


def analysed(workers=None):
    return jointpls.analyse(X, Y, method="spls", keep_y="all", workers=workers, **TESTED)


def squares():
    return [value for value, _ in pool.in_parallel(lambda number: number**2, 9, 2)]


def test_results_depend_on_neither_the_workers_nor_forks(always_shared, monkeypatch):
    alone = analysed(1)
    assert_same_tables(analysed(3), alone)
    with ThreadPoolExecutor(2) as threads:
        for result in threads.map(analysed, [2, 2]):
            assert_same_tables(result, alone)
    monkeypatch.setattr(pool, "_can_fork", lambda: False)
    assert_same_tables(analysed(2), alone)


def test_an_error_in_a_piece_arrives_as_it_was_raised(always_shared):
    def piece(number):
        if number == 3:
            raise jointpls.InputError("own_code", "Its own words.")
        return bytes(1 << 20)

    before = set(psutil.Process().children())
    with pytest.raises(jointpls.InputError, match="Its own words"):
        list(pool.in_parallel(piece, 20, 3))
    fields = association()
    with pytest.raises(jointpls.InputError, match="genotypes"):
        jointpls.analyse(**fields | {"x": fields["x"] * 7.5})
    assert set(psutil.Process().children()) <= before


@linux
def test_a_helper_that_is_killed_is_reported():
    with pytest.raises(MemoryError, match="was killed"):
        list(pool.in_parallel(lambda _: os.kill(os.getpid(), signal.SIGKILL), 4, 2))


@linux
def test_it_works_inside_the_workers_of_other_pools():
    with multiprocessing.get_context("fork").Pool(1) as others:
        assert others.apply(squares) == squares() == [number**2 for number in range(9)]
    pieces = joblib.delayed(lambda: [value for value, _ in pool.in_parallel(abs, 3, 2)])
    assert joblib.Parallel(2)([pieces()]) == [[0, 1, 2]]


@linux
@pytest.mark.parametrize("how", ["interrupted", "killed"])
def test_no_helper_outlives_its_parent(how):
    command = [sys.executable, "-c", ENDLESS]
    with psutil.Popen(command, stderr=subprocess.PIPE, start_new_session=True) as parent:
        helpers = eventually(lambda: len(found := parent.children()) == 4 and found)
        if how == "interrupted":
            os.killpg(parent.pid, signal.SIGINT)
        else:
            parent.kill()
        eventually(lambda: all(map(has_ended, [parent, *helpers])))
        assert parent.stderr.read() == b""


def test_a_plain_script_prints_nothing_and_loads_little(tmp_path):
    X.to_csv(tmp_path / "x.csv"), Y.to_csv(tmp_path / "y.csv")
    (tmp_path / "script.py").write_text(f"""
import sys, jointpls
assert not {SERVICE | {"pandas", "sklearn", "plotly"}} & set(sys.modules)
import jointpls.runner
jointpls.runner.WORTH_SHARING_SECONDS = 0
jointpls.analyse("x.csv", "y.csv", method="pls", **{TESTED})
assert not {SERVICE} & set(sys.modules)
""")
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
