"""The tutorials' commands, run as they are printed."""

import csv
import json
import re
import shlex
from pathlib import Path

import pytest

from tests.service_harness import jointpls

ROOT = Path(__file__).parents[2]


def commands(page):
    found = re.findall(r"```sh\njointpls (.*?)```", (ROOT / "docs" / page).read_text(), re.S)
    return [shlex.split(command.replace("\\\n", "")) for command in found]


def table(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.mark.parametrize(
    ("words", "blocks", "left_out"),
    list(zip(commands("tutorial.md"), ["x", "xy"], [40, 200], strict=True)),
    ids=["methylation", "chip"],
)
def test_a_study_is_one_request_that_finds_the_planted_set(
    service, tmp_path, words, blocks, left_out
):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    done = jointpls(*words, cwd=tmp_path, url=service.url, token=service.token)
    assert done.returncode == 0, done.stderr
    assert f"Left out {left_out} features" in done.stderr
    assert "raw counts" not in done.stderr
    out = tmp_path / words[-1]
    assert json.loads((out / "summary.json").read_text())["trust"] == "supported"
    rows = table(out / "enrichment.csv")
    for block in blocks:
        best = next(row for row in rows if (row["block"], row["component"]) == (block, "comp1"))
        assert best["set"] == "PLANTED"
        assert float(best["q"]) < 0.001
        listed = (out / f"gene_lists/{block}_comp1.txt").read_text().split()
        # At a false discovery rate of 5%, one chance gene trails the ten of the RNA.
        assert best["genes"].split(";") == listed[:10]
        assert len(listed) == 10 + (block == "y")


def test_opposite_effects_are_found_by_the_methods_that_allow_for_them(service, tmp_path):
    for words in commands("tutorial-studies.md"):
        done = jointpls(*words, cwd=tmp_path, url=service.url, token=service.token)
        assert done.returncode == 0, done.stderr
    out = tmp_path / "results"
    effects = table(out / "cohort/true_effects.csv")
    causal = [row for row in effects if float(list(row.values())[-1])]
    genes, snps = {row["group"] for row in causal}, {row["feature"] for row in causal}
    assert {row["group"] for row in table(out / "joint/x_groups.csv")[:5]} == genes
    rows = table(out / "joint/pleiotropy.csv")
    own = [row for row in rows if row["component"] == "comp1" and row["id"] in genes]
    assert {row["directions"] for row in own} == {"opposite"}

    tests = table(out / "tests/metaskat.csv")
    passed = {(row["model"], row["group"]) for row in tests if float(row["q_skato"]) < 0.01}
    assert passed == {("het", gene) for gene in genes}
    own = [row for row in table(out / "tests/asset.csv") if row["feature"] in snps]
    assert sum(float(row["q_two_sided"]) < 0.05 for row in own) > len(snps) / 2
    assert not any(float(row["q_fixed"]) < 0.05 for row in own)


def test_three_assays_give_the_outcomes_signal_all_that_they_share_and_a_prediction(tmp_path):
    for words in commands("tutorial-blocks.md"):
        done = jointpls(*words, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
    out = tmp_path / "results"
    loadings = table(out / "assays/true_block1_loadings.csv")
    planted = {row["feature"] for row in loadings if float(row["signal2"])}
    listed = set((out / "guided/gene_lists/rna_comp1.txt").read_text().split())
    assert (len(planted), len(planted & listed), len(listed - planted)) == (24, 23, 2)
    parts = table(out / "shared/components.csv")
    apart = [(row["component"], row["block"]) for row in parts if row["takes_part"] == "false"]
    assert (len(parts), apart) == (9, [("comp3", "protein")])
    assert len(table(out / "predicted/predictions.csv")) == 120
