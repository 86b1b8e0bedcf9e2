"""Counts that lack a step are told from other whole numbers."""

import numpy as np
import pytest

from jointpls.assemble.preparation.raw_counts import are_raw_counts
from tests.library.analyses.lab import Matrix, run

RNG = np.random.default_rng(0)


def counts(features, mean, spread=2.0):
    """Negative binomial, in 30 libraries of unequal depth."""
    means = RNG.lognormal(np.log(mean), spread, features) * RNG.lognormal(0, 0.4, (30, 1))
    return 1.0 * RNG.poisson(means * RNG.gamma(10, 0.1, means.shape))


def estimated(values):
    return values + (
        RNG.random(values.shape) * (RNG.random(values.shape) < 0.4) * (values > 0)
    ).round(3)


def panel(features):
    """Each measure has its own level and a spread of 3 to 60%."""
    levels, spreads = RNG.uniform(5, 300, features), RNG.uniform(0.03, 0.6, features)
    return levels * RNG.lognormal(0, spreads, (30, features))


GENES = counts(800, 50)
COUNTS = {
    "genes": GENES,
    "with gaps": np.where(GENES == 0, np.nan, GENES),
    "the most expressed genes": counts(200, 5000, 1),
    "single cells": counts(1000, 0.05, 1.6),
    "estimated": estimated(GENES),
    "a dozen phyla": counts(12, 100) * (RNG.random((30, 12)) < 0.7),
    "a small panel of genes": counts(20, 1000, 1),
}
OTHERS = {
    "per million": GENES / GENES.sum(axis=1, keepdims=True) * 1e6,
    "per million, to one decimal": (GENES / GENES.sum(axis=1, keepdims=True) * 1e6).round(1),
    "logarithms": np.log2(GENES + 1),
    "centred": GENES - 50,
    "genotypes, with 9 for missing": np.where(
        RNG.random((30, 500)) < 0.02, 9, RNG.binomial(2, 0.3, (30, 500))
    ),
    "ratings": RNG.integers(0, 11, (30, 80)),
    "ratings beside a number": np.column_stack(
        [RNG.integers(1, 10**6, 30), RNG.geometric(0.3, (30, 9))]
    ),
    "percent methylated": (100 * RNG.beta(0.5, 0.5, (30, 500))).round(),
    "a clinic's whole numbers": panel(15).round(),
    "a large panel of whole numbers": panel(80).round(),
    "a large panel, some whole": np.where(np.arange(80) % 2, panel(80).round(), panel(80).round(1)),
    "intensities": RNG.lognormal(18, 2, (30, 500)).round(),
    "nothing": GENES * np.nan,
}


@pytest.mark.parametrize("name", [*COUNTS, *OTHERS])
def test_counts_are_told_from_other_numbers(name):
    assert are_raw_counts(1.0 * (COUNTS | OTHERS)[name]) == (name in COUNTS)


MATRIX = Matrix([f"S{n}" for n in range(30)], [f"g{n}" for n in range(800)], GENES, "sample")


@pytest.mark.parametrize(
    ("steps", "warned"),
    [([], True), ([{"step": "filter", "min_mean": 1}], True), ([{"step": "counts"}], False)],
)
def test_only_a_step_that_changes_the_values_ends_the_warning(service, steps, warned):
    result = run(service, x=MATRIX, x_prepare=steps, check_only=True)
    assert ('{"step": "counts"} to x_prepare' in result.warnings.get("raw_counts", "")) == warned


def test_peak_areas_are_no_counts_even_if_whole(service):
    areas = Matrix(range(800), [f"S{n} Peak area" for n in range(30)], GENES.T, "row ID")
    result = run(service, x=areas, check_only=True)
    assert result.summary["samples"]["used"] == 30
    assert "raw_counts" not in result.warnings


def test_clinical_chemistry_is_not_raw_counts(service, shared):
    x = (shared / "data/liver_toxicity/clinic.csv").read_bytes()
    result = run(service, x=x, check_only=True)
    assert result.summary["features"]["x"]["used"] == 10
    assert "raw_counts" not in result.warnings
