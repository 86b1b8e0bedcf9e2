import subprocess
import sys
from pathlib import Path

from benchmarks.rows import ROWS


def test_the_benchmarks_still_run():
    command = [sys.executable, "-m", "benchmarks", "--tiny", "--no-peers"]
    result = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert all(f"| {row.title} |" in result.stdout for row in ROWS)
