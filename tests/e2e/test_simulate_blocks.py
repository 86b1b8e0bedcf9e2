"""`jointpls simulate blocks`: the files hold what the truth says."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jointpls_engine.simulation import simulate_blocks
from tests.e2e.test_simulate import analysed, rows, write


def test_the_outcome_follows_a_signal_that_is_not_the_strongest():
    study = simulate_blocks(np.random.default_rng(0), 4000, [200, 100, 50, 15])
    assert_allclose(np.corrcoef(study.trait, study.scores)[0, 1:] ** 2, [0, 0.8, 0], atol=0.02)
    shares = [block.loadings.any(axis=1).tolist() for block in study.blocks]
    assert shares == [[True, True, True]] * 2 + [[True, True, False]] * 2
    for block in study.blocks:
        strongest, followed, _ = np.sum(block.loadings**2, axis=1)
        assert strongest > 2 * followed
        assert np.sum(block.own_loadings**2) == pytest.approx(2 * strongest)
        own = np.outer(block.own_scores, block.own_loadings)
        noise = block.values - study.scores.T @ block.loadings - own
        assert_allclose(noise.std(axis=0), 1, atol=0.05)


@pytest.mark.parametrize(("absent", "count"), [(0, 0), (0.29, 29), (0.5, 50)])
def test_each_block_lacks_its_share_and_no_sample_lacks_all(absent, count):
    study, whole = (
        simulate_blocks(np.random.default_rng(0), 100, [20, 15], absent=share)
        for share in (absent, 0)
    )
    present = np.array([block.present for block in study.blocks])
    assert (~present).sum(axis=1).tolist() == [count, count]
    assert present.any(axis=0).all()
    assert_array_equal(study.blocks[1].values, whole.blocks[1].values)


def test_the_files_hold_the_blocks_that_the_flags_ask_for(tmp_path):
    flags = "--seed 3 --samples 20 --features 30,15 --absent 0.25 --orthogonal-strength 4"
    write(f"blocks {flags}", tmp_path)
    study = simulate_blocks(np.random.default_rng(3), 20, [30, 15], absent=0.25, own_strength=4)
    block, sheet = study.blocks[1], rows(tmp_path / "samples.csv")

    def numbers(name):
        return np.array([list(row.values())[1:] for row in rows(tmp_path / name)], float).T

    has = [row["sample"] in rows(tmp_path / "block2.csv")[0] for row in sheet]
    assert_array_equal(has, block.present)
    assert_array_equal([row["status"] == "case" for row in sheet], study.cases)
    assert_allclose(numbers("block2.csv"), block.values[block.present], rtol=1e-6)
    assert_allclose(numbers("true_block2_loadings.csv"), [*block.loadings, block.own_loadings])
    assert_allclose(numbers("true_scores.csv")[[0, 1, 2, 4]], [*study.scores, block.own_scores])


@pytest.mark.slow
def test_the_printed_command_finds_the_signal_that_the_outcome_follows(service, tmp_path):
    folder = analysed("blocks --features 100,60,30", service, tmp_path)
    truth = {row["sample"]: float(row["signal2"]) for row in rows(folder / "true_scores.csv")}
    found = rows(folder / "results/scores.csv")
    assert len(found) == 150
    pairs = [(float(row["comp1"]), truth[row["sample"]]) for row in found]
    assert abs(np.corrcoef(np.transpose(pairs))[0, 1]) > 0.8


@pytest.mark.parametrize("flags", ["--features 100", "--features 100,14", "--absent 0.6"])
def test_an_impossible_design_is_refused_by_name(tmp_path, capsys, flags):
    with pytest.raises(SystemExit):
        write(f"blocks {flags}", tmp_path)
    assert f"argument {flags.split()[0]}:" in capsys.readouterr().err
