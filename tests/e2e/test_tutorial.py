"""The tutorial's commands, run as they are printed."""

import csv
import json
import re
import shlex
from pathlib import Path

import pytest

from tests.service_harness import jointpls

ROOT = Path(__file__).parents[2]
COMMANDS = re.findall(r"```sh\njointpls (.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.S)


@pytest.mark.parametrize(
    ("command", "blocks", "left_out"),
    list(zip(COMMANDS, ["x", "xy"], [40, 200], strict=True)),
    ids=["methylation", "chip"],
)
def test_a_study_is_one_request_that_finds_the_planted_set(
    service, tmp_path, command, blocks, left_out
):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    words = shlex.split(command.replace("\\\n", ""))
    done = jointpls(*words, cwd=tmp_path, url=service.url, token=service.token)
    assert done.returncode == 0, done.stderr
    assert f"Left out {left_out} features" in done.stderr
    assert "raw counts" not in done.stderr
    out = tmp_path / words[-1]
    assert json.loads((out / "summary.json").read_text())["trust"] == "supported"
    rows = list(csv.DictReader((out / "enrichment.csv").read_text().splitlines()))
    for block in blocks:
        best = next(row for row in rows if (row["block"], row["component"]) == (block, "comp1"))
        assert best["set"] == "PLANTED"
        assert float(best["q"]) < 0.001
        listed = (out / f"gene_lists/{block}_comp1.txt").read_text().split()
        assert best["genes"].split(";") == listed
