import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from jointpls_engine.data.groups import Groups
from jointpls_engine.methods.penalties import Penalty, shrink


def shrunk(values, keep, labels=None, alpha=0.0):
    groups = None if labels is None else Groups.from_labels(np.array(labels))
    return shrink(
        np.array([[[values]]], dtype=float), Penalty(keep, groups, alpha)
    ).loadings.ravel()


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    seed=st.integers(0, 10**6),
    sizes=st.lists(st.integers(1, 12), min_size=2, max_size=10),
    studies=st.integers(1, 3),
    alpha=st.sampled_from([0, 0.1, 0.5, 0.9, 0.99]),
    data=st.data(),
)
def test_the_result_meets_the_optimality_conditions(seed, sizes, studies, alpha, data):
    rng = np.random.default_rng(seed)
    keep = data.draw(st.integers(1, len(sizes) - 1))
    labels = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    z = rng.standard_normal((studies, labels.size)) * rng.lognormal(size=labels.size)
    result = shrink(z[None, None], Penalty(keep, Groups.from_labels(labels), alpha))
    weights, level = result.loadings[0, 0], np.sort(result.importance[0, 0])[-keep - 1]
    assert_allclose(np.linalg.norm(weights, axis=1), 1)
    assert np.unique(labels[weights.any(axis=0)]).size == keep

    # Normalising lost each study's length. The largest row's stationarity gives it back.
    row = np.argmax(np.abs(weights[0]))
    ratios = weights[:, row] / z[:, row]
    direction = weights / ratios[:, None]
    in_group = np.linalg.norm(direction[:, labels == labels[row]]) / np.sqrt(sizes[labels[row]])
    u = direction * (1 - level * (alpha / np.linalg.norm(z[:, row]) + (1 - alpha) / in_group))

    for group, size in enumerate(sizes):
        z_g, u_g = z[:, labels == group], u[:, labels == group]
        rows, z_rows = np.linalg.norm(u_g, axis=0), np.linalg.norm(z_g, axis=0)
        group_weight, live = (1 - alpha) * level * np.sqrt(size), rows > 0
        if not live.any():
            outside = np.linalg.norm(np.maximum(z_rows - alpha * level, 0))
            assert outside <= group_weight * (1 + 1e-9)
            continue
        pull = alpha * level / rows[live] + group_weight / np.linalg.norm(u_g)
        assert_allclose(z_g[:, live] - u_g[:, live], pull * u_g[:, live], atol=1e-8)
        assert np.all(z_rows[~live] <= alpha * level * (1 + 1e-9))


def test_features_are_soft_thresholded_at_the_first_one_dropped():
    assert_allclose(shrunk([5, -6, 1, 2], keep=2), [0.6, -0.8, 0, 0])


@pytest.mark.parametrize("labels", [None, [0, 1, 2, 3]])
def test_ties_at_the_cut_go_together(labels):
    assert_allclose(shrunk([3, 2, -2 - 4e-16, 1], keep=2, labels=labels), [1, 0, 0, 0])


@pytest.mark.parametrize("labels", [None, [0, 1, 2, 3]])
def test_ties_at_the_top_all_stay(labels):
    assert_allclose(shrunk([2, -2, 2, 1], 1, labels, alpha=0.5), np.array([1, -1, 1, 0]) / 3**0.5)
    assert_allclose(shrunk([2, -2, 2, 2], 1, labels, alpha=0.5), [0.5, -0.5, 0.5, 0.5])


def test_nothing_shrinks_to_nothing():
    assert not shrunk([0, 0, 0], keep=1, labels=[0, 0, 1], alpha=0.5).any()


def test_a_feature_takes_the_mildest_shrinkage_of_its_groups():
    groups = Groups.from_pairs(np.array([0, 1, 1, 2, 3]), np.array([0, 0, 1, 1, 2]))
    z = np.array([8.0, 4, 4, 1])
    strong, weak = 1 - 1 / np.sqrt(40), 1 - 1 / 4
    expected = z * [strong, strong, weak, 0]
    weights = shrink(z[None, None, None], Penalty(2, groups)).loadings.ravel()
    assert_allclose(weights, expected / np.linalg.norm(expected))
