"""The tests of groups and of features, shared out among the workers."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from jointpls.analyses.association.cohort import Cohort
from jointpls.notices import InputError, quoted
from jointpls.runner import Runner
from jointpls_engine.association.regression import FeatureFits, fit_features
from jointpls_engine.association.skat import GroupTests, score_groups
from jointpls_engine.data.groups import Groups
from jointpls_engine.errors import LARGEST_VALUE, NotGenotypesError, ValuesTooLargeError
from jointpls_engine.linalg.algebra import Array, Indices

GOLDEN_RATIO = (5**0.5 - 1) / 2


def gather_tests(
    cohort: Cohort, weights: Sequence[float], runner: Runner
) -> tuple[FeatureFits, GroupTests | None]:
    """Groups go first, as it is they that refuse values which are not genotypes."""

    def fit(run: range) -> FeatureFits:
        return fit_features(cohort.read, np.array(run), cohort.nulls)

    with _explained(cohort):
        scored = _score(cohort, cohort.groups.groups, weights, runner) if cohort.groups else ()
        count = len(cohort.block.features.ids)
        fitted = runner.map_runs("features", count, _feature_seconds(cohort), fit)
        pieces = list(scored)
        fits = FeatureFits._make(_joined(fitted))
    if not pieces:
        return fits, None
    order = np.argsort(np.concatenate([chosen for chosen, _ in pieces]))
    return fits, GroupTests._make(p[order] for p in _joined(tests for _, tests in pieces))


def _score(
    cohort: Cohort, groups: Groups, weights: Sequence[float], runner: Runner
) -> Iterator[tuple[Indices, GroupTests]]:
    # Dealt so that the few large groups are spread evenly over the pieces.
    by_size = np.argsort(groups.sizes, kind="stable")
    dealt = by_size[np.argsort(np.arange(len(groups)) * GOLDEN_RATIO % 1)]

    def score(run: range) -> tuple[Indices, GroupTests]:
        chosen = np.sort(dealt[run])
        return chosen, score_groups(cohort.read, groups, chosen, cohort.nulls, weights)

    return runner.map_runs("groups", len(groups), _group_seconds(cohort, groups).mean(), score)


def _joined(pieces: Iterable[Sequence[Any]]) -> Iterator[Array]:
    return map(np.concatenate, zip(*pieces, strict=True))


def _feature_seconds(cohort: Cohort) -> float:
    """Roughly, on one core. Estimates only size the pieces."""
    columns = 1 + cohort.design.covariates.shape[1]
    iterated = cohort.trait.model == "logistic" and columns > 1
    per_cell = 20 + columns + columns**2 / 25 if iterated else 4 + columns**2 / 100
    return 1e-9 * per_cell * cohort.outcome.size + 2e-6 * len(cohort.nulls)


def _group_seconds(cohort: Cohort, groups: Groups) -> Array:
    samples, sizes = cohort.outcome.size, groups.sizes.astype(float)
    ranks = np.minimum(sizes[:, None], [samples, *cohort.study_sizes])
    reading = sizes * samples * (8e-9 + 3e-11 * ranks[:, 0])
    return 3e-4 + reading + (8e-6 * ranks + 2e-10 * ranks**3).sum(axis=1)


@contextmanager
def _explained(cohort: Cohort) -> Iterator[None]:
    """Puts the engine's refusals in the researcher's words."""
    block = cohort.block
    try:
        yield
    except NotGenotypesError as error:
        sample, feature = cohort.design.samples.ids[error.sample], block.features.ids[error.feature]
        after = "" if block.steps is None else " after the steps"
        raise InputError(
            "not_genotypes",
            f"{block.title}, sample {quoted(sample.as_py())}, feature {quoted(feature.as_py())}: "
            f"the value is {error.value:.10g}{after}, "
            "but gene tests need genotypes or dosages from 0 to 2. If it stands for a missing "
            "call, empty those cells. If these are not genotypes, leave out x_groups.",
        ) from None
    except ValuesTooLargeError:
        raise InputError(
            "values_too_large",
            f"{block.title} holds values beyond {LARGEST_VALUE:g}. If they stand for missing "
            "values, empty those cells; if not, take their logarithm.",
        ) from None
