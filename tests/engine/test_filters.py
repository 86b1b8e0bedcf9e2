import numpy as np
import pytest
from numpy.testing import assert_allclose

from jointpls_engine.transforms import filters


def linked_genotypes(missing):
    """Each of 300 SNPs is the one before it, with a few calls redrawn."""
    rng = np.random.default_rng(0)
    cells = rng.integers(0, 3, (300, 60)).astype(float)
    for snp in range(1, len(cells)):
        copied = rng.random(60) > rng.choice([0, 0.02, 0.1])
        cells[snp, copied] = cells[snp - 1, copied]
    cells[7] = 0.1
    cells[200:210] = cells[20:30]
    return np.where(rng.random(cells.shape) < missing, np.nan, cells)


def plain_pruning(cells, r2, reach):
    def repeats(a, b):
        a, b = a[~np.isnan(a + b)], b[~np.isnan(a + b)]
        return np.ptp(a) > 0 and np.ptp(b) > 0 and np.corrcoef(a, b)[0, 1] ** 2 >= r2 - 1e-10

    kept = []
    for snp, calls in enumerate(cells):
        if not any(repeats(calls, cells[other]) for other in kept if snp - other <= reach):
            kept.append(snp)
    return kept


@pytest.mark.parametrize(("missing", "r2"), [(0, 1), (0, 0.8), (0.1, 0.8)])
def test_pruning_equals_the_plain_greedy_rule(missing, r2):
    cells = linked_genotypes(missing)
    near = np.flatnonzero(filters.prune_neighbours(cells, r2)).tolist()
    grouped = np.flatnonzero(filters.prune_groups(cells, [np.arange(300)], r2)).tolist()
    assert near == plain_pruning(cells, r2, filters.NEIGHBOURS)
    assert grouped == plain_pruning(cells, r2, 300)
    assert len(grouped) < len(near) < 300


def test_a_feature_stays_if_one_of_its_groups_needs_it():
    cells = np.tile([0.0, 1, 2, 1], (4, 1))
    kept = filters.prune_groups(cells, [np.array([0, 1]), np.array([1, 2])], 0.98)
    assert kept.tolist() == [True, True, False, True]


def test_a_few_shared_samples_do_not_make_a_repeat():
    cells = np.array([[1, 2, 3, 7, np.nan, np.nan], [np.nan, np.nan, 1, 2, 9, 4]])
    assert filters.prune_neighbours(cells, 0.98).all()


def test_moments_skip_missing_cells_and_survive_large_means():
    cells = linked_genotypes(0.2) + 1e9
    missing, means, variances = filters.moments(cells)
    assert_allclose(missing, np.isnan(cells).mean(axis=1))
    assert_allclose(means, np.nanmean(cells, axis=1), rtol=1e-14)
    assert_allclose(variances, np.nanvar(cells - 1e9, axis=1, ddof=1), atol=1e-12)


def test_ties_at_the_cut_are_all_kept():
    assert filters.largest(np.array([1.0, 2, 3, 2]), 2).tolist() == [False, True, True, True]
