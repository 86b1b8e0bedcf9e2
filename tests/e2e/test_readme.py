"""The examples of the README and of the library's pages, run as written."""

import io
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import jointpls
from tests.manual import ROOT, TRUE_GENES, examples
from tests.service_harness import JOINTPLS, environment

RUN, _, CURL = examples("README.md", "sh")


@pytest.fixture
def shell(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    path = f"{Path(JOINTPLS).parent}{os.pathsep}{os.environ['PATH']}"

    def shell(script, **settings):
        variables = environment(**settings) | {"PATH": path, "no_proxy": "127.0.0.1"}
        command = ["bash", "-euo", "pipefail", "-c", script]
        result = subprocess.run(
            command, cwd=tmp_path, env=variables, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return shell


def test_the_curl_example_lists_planted_genes(shell, service):
    verdict, *genes = shell(CURL, url=service.url, token=service.token).splitlines()
    assert "are related" in verdict
    assert len(genes) >= 4
    assert set(genes) <= TRUE_GENES


def test_the_command_line_example_lists_planted_genes(shell, tmp_path):
    assert "are related" in shell(RUN)
    genes = (tmp_path / "results" / "gene_lists" / "x_comp1.txt").read_text().split()
    assert len(genes) >= 4
    assert set(genes) <= TRUE_GENES


def test_the_python_example_lists_planted_genes(shell, tmp_path):
    (tmp_path / "example.py").write_text(*examples("README.md", "python"))
    verdict, genes = shell("python example.py").splitlines()
    assert "are related" in verdict
    assert len(genes.split()) >= 4
    assert set(genes.split()) <= TRUE_GENES


def test_the_librarys_page_runs_from_top_to_bottom(shell, service, tmp_path):
    script = [*examples("docs/library.md", "python"), "print(*genes, *kept, *same.genes())"]
    (tmp_path / "example.py").write_text("\n".join(script))
    verdict, genes = shell("python example.py", url=service.url, token=service.token).splitlines()
    assert "are related" in verdict
    assert set(genes.split()) == TRUE_GENES


def test_the_commands_page_predicts_and_runs_again(shell, tmp_path):
    (tmp_path / "examples").unlink()  # `..` must lead back here.
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    shell("".join(each for each in examples("docs/commands.md", "sh") if "jointpls run" in each))
    assert len(jointpls.load(tmp_path / "predicted").table("predictions")) == 60
    assert jointpls.load(tmp_path / "stricter").summary["settings"]["fdr"] == 0.01


def test_the_worked_example_of_coefficients_is_right():
    data, table = (pd.read_csv(io.StringIO(each)) for each in examples("docs/results.md", "csv"))
    data = data.set_index("sample")
    fixed = {"method": "pls", "components": 1, "cv": False, "bootstraps": 0, "permutations": 0}
    result = jointpls.analyse(data[["a", "b"]], samples=data[["level"]], outcome="level", **fixed)
    assert_frame_equal(result.table("coefficients"), table, check_dtype=False, atol=1e-4)

    new = pd.DataFrame({"a": [4, 4], "b": [20, np.nan]}, index=["whole", "lacking"])
    predicted = result.predict(new).table("predictions")["level"]
    lines = examples("docs/results.md", "text")[-1].splitlines()
    for line, expected in zip(lines, predicted, strict=True):
        assert list(map(eval, line.split("="))) == pytest.approx([expected] * 2, abs=1e-3)


def test_the_architecture_names_paths_that_exist():
    page = (ROOT / "docs/architecture.md").read_text()
    paths = re.findall(r"`((?:app|engine|jointpls|migrations|tests|worker)/[\w/.]*)`", page)
    assert paths
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\(docs/([\w-]+\.md)", (ROOT / "README.md").read_text()))
    assert listed == {page.name for page in (ROOT / "docs").glob("*.md")}


def test_every_link_in_the_manual_leads_to_a_file():
    pages = [ROOT / "README.md", ROOT / "CHANGELOG.md", *(ROOT / "docs").glob("*.md")]
    links = [
        (page, link)
        for page in pages
        for link in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text())
    ]
    assert links
    assert [link for page, link in links if not (page.parent / link).exists()] == []
