"""`jointpls simulate`, and the command that it prints."""

import csv
import shlex

import numpy as np
import pytest
from numpy.testing import assert_allclose

from jointpls_app.cli import build_parser, simulate
from jointpls_app.cli.terminal import CommandError
from jointpls_engine.simulation.papers import gu_scenario_2
from tests.service_harness import jointpls


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def write(flags, out):
    words = ["simulate", *flags.split(), "--out", str(out)]
    simulate.simulate(build_parser(words).parse_args(words))
    return {path.name: path.read_bytes() for path in out.iterdir()}


def analysed(flags, service, tmp_path):
    """The folder of a scenario, once the printed command has been run."""
    made = jointpls("simulate", *flags.split(), "--out", "my data", cwd=tmp_path)
    assert made.returncode == 0, made.stderr
    program, *words = shlex.split(made.stdout)
    assert program == "jointpls"
    done = jointpls(*words, cwd=tmp_path, url=service.url, token=service.token)
    assert done.returncode == 0, done.stderr
    return tmp_path / "my data"


def selected_groups(folder, block="x", component="comp1"):
    found = rows(folder / f"results/{block}_selected.csv")
    return {row["group"] for row in found if row["component"] == component}


def true_groups(path, column):
    return {row["group"] for row in rows(path) if float(row[column])}


def test_the_printed_command_finds_the_ten_groups_of_scenario_1(service, tmp_path):
    folder = analysed("gu1", service, tmp_path)
    truth = true_groups(folder / "true_x_loadings.csv", "comp1")
    assert len(truth) == 10
    assert selected_groups(folder) == truth


@pytest.mark.slow
def test_the_printed_command_finds_both_components_of_scenario_2(service, tmp_path):
    folder = analysed("gu2 --samples 60", service, tmp_path)
    for block in "xy":
        for component in ("comp1", "comp2"):
            truth = true_groups(folder / f"true_{block}_loadings.csv", component)
            assert len(truth) == 50
            assert len(selected_groups(folder, block, component) & truth) >= 40


def test_the_printed_command_finds_genes_with_opposite_effects(service, tmp_path):
    folder = analysed("broc --case 8 --samples 3000", service, tmp_path)
    effects = {row["feature"]: row for row in rows(folder / "true_effects.csv")}
    truth = true_groups(folder / "true_effects.csv", "study1")
    assert len(truth) == 5
    assert truth <= selected_groups(folder)
    ranked = sorted(
        rows(folder / "results/x_groups.csv"), key=lambda row: -float(row["importance"])
    )
    assert {row["group"] for row in ranked[:5]} == truth
    loadings = rows(folder / "results/x_loadings.csv")
    for study in ("study1", "study2"):
        own = [row for row in loadings if row["study"] == study]
        pairs = [(float(row["comp1"]), float(effects[row["feature"]][study])) for row in own]
        assert np.corrcoef(np.transpose(pairs))[0, 1] > 0.7


def test_the_files_hold_the_scenario_that_the_flags_ask_for(tmp_path):
    write("gu2 --seed 3 --samples 12 --noise 0.2 --orthogonal-strength 4 --lean 0.5", tmp_path)
    rng = np.random.default_rng(3)
    _, y = gu_scenario_2(rng, samples=12, noise=0.2, orthogonal_strength=4, lean=0.5)

    def numbers(name, columns):
        return np.loadtxt(tmp_path / name, delimiter=",", skiprows=1, usecols=columns).T

    assert_allclose(numbers("y.csv", range(1, 13)), y.values, rtol=1e-6)
    assert_allclose(numbers("true_y_scores.csv", [1, 2, 3]), [*y.scores, *y.orthogonal_scores])
    assert_allclose(
        numbers("true_y_loadings.csv", [2, 3, 4]), [*y.loadings, *y.orthogonal_loadings]
    )


def test_the_seed_fixes_the_files(tmp_path):
    first = write("broc --case 1", tmp_path / "first")
    assert write("broc --case 1 --seed 0", tmp_path / "again") == first
    assert write("broc --case 1 --seed 1", tmp_path / "other")["x.csv"] != first["x.csv"]


def test_a_file_in_the_way_is_kept_and_nothing_is_written(tmp_path):
    (tmp_path / "samples.csv").write_text("mine")
    with pytest.raises(CommandError, match=r"already has samples\.csv"):
        write("broc --case 1", tmp_path)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"samples.csv": "mine"}


def test_a_write_that_fails_leaves_no_files(tmp_path):
    (tmp_path / "true_effects.csv").symlink_to("nowhere")
    with pytest.raises(FileExistsError):
        write("broc --case 1", tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["true_effects.csv"]


@pytest.mark.parametrize(
    "flags",
    [
        "gu1 --noise 1",
        "gu1 --noise nan",
        "gu1 --seed -1",
        "gu2 --samples 3",
        "gu2 --samples 1000000",
        "gu2 --orthogonal-strength much",
        "broc --case 9",
    ],
)
def test_an_impossible_value_is_refused_by_name(tmp_path, capsys, flags):
    with pytest.raises(SystemExit):
        write(flags, tmp_path)
    assert f"argument {flags.split()[1]}:" in capsys.readouterr().err
