"""Run as a script, this prints the rates that docs/enrichment.md reports."""

from itertools import combinations, product
from math import comb

import numpy as np
import pytest
from numpy.testing import assert_allclose

from jointpls_engine.association.significance import benjamini_hochberg
from jointpls_engine.data.groups import Groups
from jointpls_engine.inference.enrichment import (
    over_representation,
    size_strata,
)

GENES, SETS, LISTED = 20_000, 2400, 500
# A gene's chance of selection is proportional to its size to this power.
TRENDS = {"rising": 1, "flat": 0, "falling": -1}


def as_groups(sets):
    owners = np.repeat(np.arange(len(sets)), [len(members) for members in sets])
    return Groups.from_pairs(np.concatenate(sets), owners)


@pytest.fixture(scope="module")
def genome():
    return simulated_genome()


def simulated_genome():
    """Log-normal gene sizes, and sets that lean towards small genes, large genes or neither."""
    rng = np.random.default_rng(0)
    sizes = np.ceil(rng.lognormal(2.5, 1, GENES)).astype(int)
    leanings = [np.cumsum(sizes**power) for power in (-1.0, 0.0, 1.0)]
    sets = []
    for number, count in enumerate(np.geomspace(10, 500, SETS).astype(int)):
        weights = leanings[number % 3]
        sets.append(np.unique(np.searchsorted(weights, rng.random(count) * weights[-1])))
    return sizes, as_groups(sets)


def selection(rng, sizes, trend, planted=()):
    weights = sizes ** float(trend)
    weights[list(planted)] *= 8
    return rng.random(GENES) < LISTED * weights / weights.sum()


def null_p(genome, trend, lists, *, corrected=True):
    (sizes, sets), rng = genome, np.random.default_rng(1)
    strata = size_strata(sizes if corrected else np.ones(GENES, int))
    drawn = (selection(rng, sizes, trend) for _ in range(lists))
    return np.array([over_representation(sets, selected, strata) for selected in drawn])


def power(genome, trend, lists):
    """How often a set of about 100 genes, each 8 times as likely to be selected, has q < 0.05."""
    (sizes, sets), rng, found = genome, np.random.default_rng(2), 0
    for planted in 1411 + 3 * (np.arange(lists) % 10):
        selected = selection(rng, sizes, trend, sets.expand(np.array([planted]))[1])
        p = over_representation(sets, selected, size_strata(sizes))
        found += benjamini_hochberg(p)[planted] < 0.05
    return found / lists


def test_one_feature_a_gene_gives_the_hypergeometric_test_far_into_the_tail():
    shapes = [(5, 0), (5, 1), (40, 3), (100, 90), (1500, 100), (1990, 95), (2000, 100)]
    sets = as_groups([np.arange(100 - hits, 100 - hits + size) for size, hits in shapes])
    p = over_representation(sets, np.arange(2000) < 100, size_strata(np.ones(2000, int)))
    ways = [sum(comb(m, k) * comb(2000 - m, 100 - k) for k in range(x, 101)) for m, x in shapes]
    assert_allclose(p, [count / comb(2000, 100) for count in ways], rtol=1e-10)


def test_p_is_the_share_of_all_selections_with_the_same_counts_in_each_stratum():
    strata, selected = np.repeat([0, 1, 2, 3], 5), [0, 1, 5, 10, 11, 12]
    sets = [[0, 1, 2, 5], [0, 6, 7, 10, 19], [1, 5, 10, 11, 12, 13, 14], [15, 16]]
    draws = [combinations(range(5 * s, 5 * s + 5), count) for s, count in enumerate([2, 1, 3])]
    every = [set().union(*parts) for parts in product(*draws)]
    expected = [
        np.mean([len(other & set(genes)) >= len(set(selected) & set(genes)) for other in every])
        for genes in sets
    ]
    mask = np.isin(np.arange(20), selected)
    assert_allclose(over_representation(as_groups(sets), mask, strata), expected)


@pytest.mark.parametrize("trend", TRENDS.values(), ids=TRENDS)
def test_p_is_calibrated_when_only_size_drives_selection(genome, trend):
    p = null_p(genome, trend, 8)
    for leaning in range(3):
        assert np.mean(p[:, leaning::3] < 0.05) < 0.05
        assert np.mean(p[:, leaning::3] < 0.01) < 0.01
    assert np.mean(p < 0.05) > 0.015


@pytest.mark.parametrize("trend", [1, -1])
def test_that_null_misleads_the_plain_test(genome, trend):
    leaning_with_the_trend = null_p(genome, trend, 3, corrected=False)[:, trend + 1 :: 3]
    assert np.mean(leaning_with_the_trend < 0.05) > 0.3


@pytest.mark.parametrize("trend", TRENDS.values(), ids=TRENDS)
def test_a_planted_set_is_found(genome, trend):
    assert power(genome, trend, 10) >= 0.7


def test_strata_hold_enough_genes_of_neighbouring_sizes():
    sizes = np.repeat([1, 2, 3, 40, 44, 300, 5000], [3, 50, 10, 6, 6, 9, 1])
    assert size_strata(sizes).tolist() == np.repeat([3, 2, 1, 0], [53, 10, 12, 10]).tolist()


def test_benjamini_hochberg_steps_up():
    assert_allclose(benjamini_hochberg(np.array([0.04, 0.01, 1, 0.03])), [4 / 75, 0.04, 1, 4 / 75])


if __name__ == "__main__":
    simulated = simulated_genome()
    print("rate | plain p < 0.05 | p < 0.05 | p < 0.01 | p < 0.001 | any q < 0.05 | power")
    for label, exponent in TRENDS.items():
        plain, ours = (null_p(simulated, exponent, 200, corrected=each) for each in (False, True))
        rates = [np.mean(plain < 0.05), *(np.mean(ours < level) for level in (0.05, 0.01, 0.001))]
        rates.append(np.mean([benjamini_hochberg(each).min() < 0.05 for each in ours]))
        print(label, *(f"{rate:.2%}" for rate in [*rates, power(simulated, exponent, 200)]))
