"""Accidents make no finding and lose none, and a warning names the cause."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.validation.designs import Draw
from benchmarks.validation.jobs import Lab, analyse
from jointpls.assemble.columns import is_technical

QUICK = {"cv": {"performance": False}, "bootstraps": 0, "permutations": 39}
FIXED = {"components": 1, "x_orthogonal": 0, "y_orthogonal": 0, "keep_x": 20, "keep_y": 10}


def blocks(seed, size, samples=150, widths=(200, 40)):
    draw = Draw(seed)
    truth = draw.linked(*(draw.noise(samples, width) for width in widths), (20, 6), [size])
    return draw, truth.lab, set(truth.x[0].tolist()) if size else set()


def listed(answer):
    return set().union(*answer.listed("x"))


def assert_right(answer, planted):
    found = listed(answer)
    assert len(found & planted) >= 0.85 * len(planted)
    assert len(found - planted) <= 0.2 * len(planted)
    assert (answer.summary["trust"] == "supported") == bool(planted)


@pytest.mark.parametrize("size", [0, 0.7])
@pytest.mark.parametrize("kind", ["low", "high in one block", "of a pattern"])
def test_three_failed_specimens_are_left_out(kind, size):
    draw, lab, planted = blocks(1, size)
    for block in (lab.x, lab.y)[: 1 if "one" in kind else 2]:
        block[:3] += {"l": -2, "h": 2, "o": 3 * draw.noise(block.shape[1])}[kind[0]]
    answer = analyse(lab, **QUICK)
    assert_right(answer, planted)
    assert '"s0", "s1", "s2"' in answer.warnings["failed_specimens"]
    assert answer.summary["samples"]["left_out"][0]["ids"] == ["s0", "s1", "s2"]


@pytest.mark.parametrize(("width", "code"), [(15, "failed_specimens"), (10, "rests_on_outliers")])
def test_low_specimens_among_few_features_make_no_finding_either(width, code):
    _, lab, _ = blocks(1, 0, widths=(20, 8))
    lab = replace(lab, x=lab.x[:, :width])
    lab.x[:3] -= 4
    lab.y[:3] -= 4
    answer = analyse(lab, **QUICK)
    assert_right(answer, set())
    assert '"s0", "s1", "s2"' in answer.warnings[code]


def test_a_whole_rack_of_failed_specimens_is_left_out():
    _, lab, _ = blocks(1, 0, samples=80)
    lab.x[:12] -= 3
    lab.y[:12] -= 3
    answer = analyse(lab, **QUICK)
    assert_right(answer, set())
    assert answer.summary["samples"]["used"] == 68


def test_an_overall_level_that_moves_every_feature_is_not_supported():
    draw, lab, _ = blocks(1, 0, samples=80)
    levels = draw.noise(80, 1)
    summary = analyse(Lab(lab.x + levels, lab.y + levels), **QUICK).summary
    assert summary["trust"] == "partly_supported"
    assert "Nearly every feature of x.csv moves the same way" in summary["verdict"]


@pytest.mark.parametrize("seed", range(3))
def test_a_shared_sequencing_depth_is_no_finding(seed):
    draw = Draw(seed)
    depths = np.exp(0.7 * draw.noise(60, 1))
    means = (depths * np.exp(1 + 1.5 * draw.noise(width)) for width in (400, 150))
    x, y = (1.0 * draw.rng.negative_binomial(2, 2 / (2 + own)) for own in means)
    steps = {f"{block}_prepare": [{"step": "counts"}] for block in "xy"}
    assert_right(analyse(Lab(x, y), **steps, **QUICK), set())


def test_a_small_class_that_is_low_in_everything_is_a_finding():
    x, classes = Draw(0).noise(60, 100), ["ill"] * 4 + ["well"] * 56
    x[:4] -= 3
    answer = analyse(Lab(x, sheet={"status": classes}, request={"outcome": "status"}), **QUICK)
    assert (answer.summary["samples"]["used"], answer.warnings) == (60, {})
    assert len(listed(answer)) > 90


@pytest.mark.parametrize(("copies", "error"), [(2, 0), (3, 0), (3, 0.4)])
@pytest.mark.parametrize("side", ["block", "trait", "classes"])
def test_copies_of_noise_are_one_subject(side, copies, error):
    draw, lab, _ = blocks(2, 0, samples=60 // copies)
    x, y = (np.repeat(block, copies, axis=0) for block in (lab.x, lab.y))
    x += error * draw.noise(*x.shape)
    lab = Lab(x, y + error * draw.noise(*y.shape))
    if side != "block":
        outcome = y[:, 0] if side == "trait" else y[:, 0] > 0
        lab = Lab(x, sheet={"outcome": outcome}, request={"outcome": "outcome"})
    answer = analyse(lab, **QUICK)
    assert_right(answer, set())
    assert f"leaves {60 // copies}." in answer.warnings["duplicate_samples"]


@pytest.mark.parametrize(("widths", "missing"), [((25, 20), 0), ((200, 100), 0.3)])
def test_copies_are_found_in_narrow_blocks_and_among_gaps(widths, missing):
    draw, lab, _ = blocks(2, 0, samples=30, widths=widths)
    x, y = (np.repeat(block, 3, axis=0) for block in (lab.x, lab.y))
    for block in (x, y):
        block += 0.2 * draw.noise(*block.shape)
        block[draw.rng.random(block.shape) < missing] = np.nan
    answer = analyse(Lab(x, y), **QUICK)
    assert_right(answer, set())
    assert "leaves 30." in answer.warnings["duplicate_samples"]


def test_copies_lose_no_finding():
    _, lab, planted = blocks(0, 0.9, samples=70)
    answer = analyse(Lab(np.tile(lab.x, (2, 1)), np.tile(lab.y, (2, 1))), **QUICK)
    assert_right(answer, planted)


def test_the_replicates_of_a_treatment_are_no_copies():
    draw, classes = Draw(0), np.repeat(np.arange(4), 4)
    x = draw.noise(16, 300) + 3 * draw.noise(4, 300)[classes]
    lab = Lab(x, sheet={"diet": [f"d{each}" for each in classes]}, request={"outcome": "diet"})
    assert "duplicate_samples" not in analyse(lab, **QUICK).warnings


@pytest.mark.parametrize("value", [-999, 9999, 4321.5])
@pytest.mark.parametrize("where", ["x", "trait", "age"])
def test_one_wild_cell_is_taken_as_missing(where, value):
    draw = Draw(0)
    columns = {
        "x": 10 + draw.noise(120, 300),
        "trait": draw.noise(120),
        "age": 50 + 9 * draw.noise(120),
    }
    draw.plant(columns["x"], np.arange(25), columns["trait"], 0.6)
    columns[where].flat[5] = value
    lab = Lab(columns.pop("x"), sheet=columns, request={"outcome": "trait", "covariates": ["age"]})
    answer = analyse(lab, scale=False, **QUICK)
    assert_right(answer, set(range(25)))
    assert f"{value:g}" in answer.warnings["wild_cells"]


def test_many_cells_of_one_code_do_not_hide_each_other():
    _, lab, planted = blocks(0, 0.7, widths=(200, 8))
    lab.y[::10, :4] = -999
    answer = analyse(lab, **QUICK)
    assert_right(answer, planted)
    assert answer.summary["features"]["y"]["missing_cells"] == 60


def test_rare_alleles_and_a_gene_of_one_sex_are_not_wild():
    draw = Draw(0)
    x = draw.genotypes(100, np.arange(60) // 3, 0.005)
    x[:, 0] = draw.rng.poisson(np.where(np.arange(100) < 20, 9000, 2))
    lab = Lab(x, sheet={"trait": draw.noise(100)}, request={"outcome": "trait"})
    assert "wild_cells" not in analyse(lab, **QUICK).warnings


def with_plates(name, size, **request):
    draw, lab, planted = blocks(3, size, samples=160)
    plates = draw.classes(*[20] * 8) + 1
    for block in (lab.x, lab.y):
        block += 0.6 * draw.noise(9, block.shape[1])[plates]
    sheet = {name: plates, "age": draw.rng.integers(20, 30, 160)}
    return analyse(replace(lab, sheet=sheet), **QUICK, **request), planted


@pytest.mark.parametrize("size", [0, 0.7])
@pytest.mark.parametrize("name", ["Plate", "box"])
def test_numbered_plates_are_removed_as_classes(name, size):
    answer, planted = with_plates(name, size, covariates=[name, "age"])
    assert_right(answer, planted)
    assert f'"{name}" seem to label 8 groups' in answer.warnings["numbered_classes"]


def test_a_fixed_fit_is_to_the_data_as_they_are_and_says_so():
    _, lab, _ = blocks(1, 0.7)
    lab.x[:3] -= 2
    answer = analyse(lab, **FIXED, bootstraps=20)
    assert (answer.summary["samples"]["used"], answer.summary["trust"]) == (150, "partly_supported")
    assert 'set repair to "all"' in answer.warnings["failed_specimens"]
    assert analyse(lab, **FIXED, repair="all").summary["samples"]["used"] == 147


def test_the_settings_of_a_mended_job_give_its_model_again():
    _, lab, _ = blocks(1, 0.7)
    lab.x[:3] -= 2
    lab.y[9, 0] = -999
    first = analyse(lab, **QUICK)
    again = analyse(lab, **first.summary["settings"])
    assert again.tables["x_loadings.csv"] == first.tables["x_loadings.csv"]
    assert again.listed("x") == first.listed("x")


def test_values_near_zero_give_the_same_answer_unscaled():
    _, lab, planted = blocks(0, 0.7)
    usual, tiny = (
        analyse(Lab(lab.x * size, lab.y * size), scale=False, **QUICK) for size in (1, 1e-9)
    )
    assert_right(tiny, planted)
    assert tiny.summary["settings"] == usual.summary["settings"]


@pytest.mark.parametrize(
    "name",
    ["Batch_RNA", "plateID", "study_site", "seq_run", "PC1", "processing_day", "tumor_batch"],
)
def test_technical_columns_are_known_by_name(name):
    assert is_technical(name)


@pytest.mark.parametrize("name", ["study_arm", "tumor_site", "lab_glucose", "well_being", "age"])
def test_biological_columns_are_not_called_technical(name):
    assert not is_technical(name)
