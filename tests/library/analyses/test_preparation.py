import tracemalloc
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pydantic import TypeAdapter, ValidationError
from threadpoolctl import threadpool_limits

from jointpls.assemble.ledger import Ledger
from jointpls.assemble.preparation.steps import prepare_block, replay
from jointpls.notices import InputError
from jointpls.request.steps import Step
from jointpls_engine.data.groups import Groups
from tests.library.analyses.stored import Store, messages

EDGER = Path(__file__).parents[2] / "data" / "normalise"
STEPS = TypeAdapter(list[Step])
RPKM = {"step": "counts", "unit": "rpkm", "lengths": "L"}


def edger(name):
    return np.genfromtxt(EDGER / f"{name}.csv", delimiter=",", skip_header=1)[:, 1:]


COUNTS, LENGTHS = edger("counts"), edger("gene_lengths")[:, 0].astype(int).tolist()
GENES = [f"f{place}" for place in range(len(LENGTHS))]


def labelled(values):
    values = np.array(values, dtype=float, order="F")
    samples, features = (range(count) for count in values.shape)
    return values, pa.array([f"s{n}" for n in samples]), pa.array([f"f{n}" for n in features])


def prepared(values, *steps, ledger=None, **options):
    where = {"name": "x", "filename": "x.csv", "ledger": ledger or Ledger()}
    return prepare_block(STEPS.validate_python(steps), *labelled(values), **where, **options)


def replayed(values, learnt, *steps):
    steps = STEPS.validate_python(steps)
    return replay(steps, learnt, *labelled(values), filename="new.csv", ledger=Ledger())


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path)


@pytest.fixture
def lengths(store):
    return {"L": store.matrix(GENES, ["bases"], np.c_[LENGTHS])}


@pytest.mark.parametrize(
    "answer", ["cpm_raw", "cpm_tmm", "logcpm_tmm", "rpkm_raw", "rpkm_tmm", "logrpkm_raw"]
)
def test_counts_equal_edger(answer, lengths):
    step = RPKM if "rpkm" in answer else {"step": "counts"}
    step = step | {"tmm": "tmm" in answer, "log": "log" in answer}
    values = prepared(COUNTS, step, lengths=lengths).values
    assert_allclose(values, edger(answer), rtol=1e-10, atol=1e-10 * step["log"])


def test_the_reference_library_is_that_of_edger():
    reference = prepared(COUNTS, {"step": "counts"}).learnt["step1_reference"]
    assert_array_equal(reference, COUNTS[edger("tmm_factors")[:, 2].argmax()])


def test_tmm_undoes_a_change_of_composition_in_sparse_counts():
    counts = np.zeros((3, 100))
    counts[:, :20] = np.arange(10, 30)
    counts[0, 20:], counts[1, 0] = np.nan, 5000
    counts = np.hstack([counts, np.eye(3).repeat(60, axis=1)])
    values = prepared(counts, {"step": "counts", "log": False}).values
    assert_allclose(values[1:, 1:20], values[[0, 0], 1:20])


def test_lengths_come_from_any_kind_of_table_in_any_order(store):
    genes, bases = GENES[::-1], LENGTHS[::-1]
    text = [str(length) for length in bases]
    for source in (
        store.matrix(["length"], genes, [bases]),
        store.matrix(genes, ["Start", "Length"], np.c_[np.ones(400), bases]),
        store.pairs(genes, text),
        store.sheet(sample=genes, bases=text),
        store.regions([(g, "1", 11, 10 + n, None) for g, n in zip(genes, bases, strict=True)]),
    ):
        values = prepared(COUNTS, RPKM | {"log": False}, lengths={"L": source}).values
        assert_allclose(values, edger("rpkm_tmm"), rtol=1e-10)


@pytest.mark.parametrize(
    ("features", "bases", "said"),
    [
        (["f0"], ["5"], 'no positive length for 1 feature of x.csv: "f1"'),
        (["f0", "f1"], ["0", "long"], "no positive length for 2 features"),
        (["f0", "f1", "f1"], ["5", "6", "7"], '"f1" several lengths'),
    ],
)
def test_unusable_lengths_are_refused(store, features, bases, said):
    with pytest.raises(InputError, match=said):
        prepared([[1, 2], [3, 4]], RPKM, lengths={"L": store.pairs(features, bases)})


def test_median_quotient_undoes_dilution_despite_gaps_and_an_outlier():
    values = np.outer([0.5, 1, 1, 1, 4], [1.0, 2, 3, 4, 5])
    values[4, 0], values[0, 1] = 400, np.nan
    result = prepared(values, {"step": "median_quotient"}).values
    assert_allclose(result[[0, 4]], [[1, np.nan, 3, 4, 5], [100, 2, 3, 4, 5]])


def test_transforms_follow_their_definitions():
    assert_allclose(prepared([[0, 7]], {"step": "log", "offset": 1}).values, [[0, 3]])
    assert_allclose(prepared([[0.2, 0.5, 0.8]], {"step": "logit"}).values, [[-2, 0, 2]])
    assert_allclose(prepared(np.exp([[1, np.nan, 5]]), {"step": "clr"}).values, [[-2, np.nan, 2]])


def test_proportions_of_exactly_0_and_1_stay_the_extremes_with_a_warning():
    ledger = Ledger()
    (values,) = prepared([[0, 1e-4, 0.5, 1]], {"step": "logit"}, ledger=ledger).values
    assert_allclose(values, np.log2(9999) * np.array([-1, -1, 0, 1]))
    assert 'feature "f0": the value is 0 (one of 2' in messages(ledger)["proportions_moved"]


@pytest.mark.parametrize(
    ("step", "value", "remedy"),
    [
        ({"step": "log"}, 0, '"offset": 1'),
        ({"step": "log", "offset": 1}, -2.5, "already centred"),
        ({"step": "clr"}, 0, '"offset": 1'),
        ({"step": "logit"}, 45, "percentages"),
        ({"step": "counts"}, -0.3, "raw counts"),
        ({"step": "median_quotient"}, -1, "never negative"),
        ({"step": "filter", "min_maf": 0.05}, 9, "missing calls"),
    ],
)
def test_a_step_that_cannot_apply_names_the_cell(step, value, remedy):
    values = np.full((600, 700), 0.5)
    values[3, 650] = value
    with pytest.raises(InputError, match=remedy) as error:
        prepared(values, step)
    assert f'x.csv, sample "s3", feature "f650": the value is {value},' in str(error.value)


@pytest.mark.parametrize("step", ["counts", "median_quotient"])
def test_an_empty_sample_is_named(step):
    with pytest.raises(InputError, match='nothing to divide by: "s1"'):
        prepared([[1, 2], [0, np.nan], [3, 4]], {"step": step})


@pytest.mark.parametrize(
    ("criteria", "kept"),
    [
        ({"max_missing": 0.25}, [0, 1, 2, 3]),
        ({"min_mean": 1}, [1, 2, 4]),
        ({"min_maf": 0.125}, [0, 2, 3, 4]),
        ({"top_variance": 0.2}, [4]),
        ({"top_variance": 2}, [2, 4]),
        ({"max_missing": 0, "top_variance": 0.3}, [2]),
    ],
)
def test_filters_keep_what_passes_and_report_the_rest(criteria, kept):
    gap = np.nan
    features = [[0, 0, 0, 1], [2] * 4, [0, 2, 0, 2], [0, 1, 1, gap], [0, 2, gap, gap], [gap] * 4]
    values, ledger = np.transpose(features), Ledger()
    result = prepared(values, {"step": "filter", **criteria}, ledger=ledger)
    assert result.columns.tolist() == kept
    assert_array_equal(result.values, values[:, kept])
    assert sorted(ledger.table()["id"].to_pylist()) == [f"f{n}" for n in range(6) if n not in kept]


def test_a_filter_that_leaves_nothing_is_refused():
    with pytest.raises(InputError, match="Relax min_mean"):
        prepared(COUNTS, {"step": "filter", "min_mean": 1e9})


def test_pruning_keeps_to_the_groups_after_a_filter():
    a, b = np.random.default_rng(0).normal(5, 1, (2, 30))
    values = np.c_[a - 9, a, a, 10 - a, b, a]
    steps = {"step": "filter", "min_mean": 0}, {"step": "prune"}
    groups = Groups.from_labels(np.array([2, 0, 1, 0, 0, 1]))
    assert prepared(values, *steps).columns.tolist() == [1, 4]
    assert prepared(values, *steps, groups=groups).columns.tolist() == [1, 2, 4]


@pytest.mark.parametrize(
    "steps",
    [
        [RPKM, {"step": "filter", "top_variance": 0.5}, {"step": "prune", "r2": 0.6}],
        [{"step": "filter", "min_mean": 20}, {"step": "counts"}],
        [{"step": "median_quotient"}, {"step": "log", "offset": 1}],
        [{"step": "clr", "offset": 0.5}],
    ],
)
def test_replay_gives_training_samples_their_training_values(steps, lengths):
    counts = np.where(np.random.default_rng(0).random(COUNTS.shape) < 0.03, np.nan, COUNTS)
    values, columns, learnt = prepared(counts, *steps, lengths=lengths)
    assert values.flags.f_contiguous
    assert_array_equal(np.isnan(values), np.isnan(counts[:, columns]))
    assert all(array.dtype.kind in "if" for array in learnt.values())

    again = replayed(counts, learnt, *steps)
    assert_array_equal(again.values, values)
    assert_array_equal(again.columns, columns)
    assert_allclose(replayed(counts[8:9], learnt, *steps).values, values[8:9], atol=1e-12)


def test_replayed_tmm_is_little_moved_by_absent_features():
    values, _, learnt = prepared(COUNTS, {"step": "counts"})
    partial = np.where(np.arange(400) < 100, np.nan, COUNTS)
    again = replayed(partial, learnt, {"step": "counts"}).values
    assert np.isnan(again[:, :100]).all()
    assert np.median(np.abs(again - values)[:, 100:]) < 0.05


def test_steps_work_in_place():
    values, *ids = labelled(np.random.default_rng(0).integers(1, 99, (400, 20_000)))
    steps = [{"step": "counts"}, {"step": "median_quotient"}, {"step": "clr"}]
    steps = STEPS.validate_python([*steps, {"step": "filter", "top_variance": 0.9}])
    tracemalloc.start()
    with threadpool_limits(1):
        result = prepare_block(steps, values, *ids, name="x", filename="x", ledger=Ledger())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.shares_memory(result.values, values)
    assert peak < 0.2 * values.nbytes


@pytest.mark.parametrize(
    "step",
    [
        {"step": "scale"},
        {"step": "log", "base": 10},
        {"step": "log", "offset": float("inf")},
        {"step": "counts", "unit": "rpkm"},
        {"step": "counts", "lengths": "L"},
        {"step": "filter"},
        {"step": "filter", "top_variance": 2.5},
        {"step": "prune", "r2": 0},
    ],
)
def test_impossible_steps_are_invalid(step):
    with pytest.raises(ValidationError):
        STEPS.validate_python([step])
