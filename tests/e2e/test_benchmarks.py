import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks import memory
from benchmarks.blocks import BLOCK_ROWS
from benchmarks.rows import ROWS

pytestmark = pytest.mark.slow


def output_of(module, *flags):
    command = [sys.executable, "-m", module, "--tiny", *flags]
    result = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_the_benchmarks_still_run():
    printed = output_of("benchmarks", "--no-peers")
    assert all(f"| {row.title} |" in printed for row in (*ROWS, *BLOCK_ROWS))
    assert all(f"| `{name}" in printed for name in ("PLS.fit", "jointpls run", "import jointpls"))


def test_the_survey_still_runs():
    printed = output_of("benchmarks.survey", "--only", "pathways")
    assert all(text in printed for text in ("in pathways", "Parquet", "prune", "planted genes"))


@pytest.mark.parametrize(
    "job",
    [
        "those sets and an outcome",
        "1,000 classes, 3,000 x 200",
        "1,000 folds, with an outcome",
        "those blocks and an outcome, not tuned",
    ],
)
def test_the_estimate_of_memory_is_true(job, monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    estimate, peak = memory.measure(memory.JOBS[job]())
    assert peak / 1.5 < estimate < 1.5 * peak
