"""The tests of groups and of features, shared out among the workers."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from jointpls.analyses.association.cohort import Cohort
from jointpls.io.models import Arrays
from jointpls.notices import InputError, quoted
from jointpls.runner import Work
from jointpls_engine.association.errors import NotGenotypesError
from jointpls_engine.association.regression import Fits, fit_features
from jointpls_engine.association.skat import GroupTests, score_groups
from jointpls_engine.data.groups import Groups
from jointpls_engine.errors import LARGEST_VALUE, ValuesTooLargeError
from jointpls_engine.linalg.algebra import Array

GOLDEN_RATIO = (5**0.5 - 1) / 2


def gather_tests(
    cohort: Cohort, weights: Sequence[float], work: Work
) -> tuple[Fits, GroupTests | None]:
    """Groups go first, as it is they that refuse values which are not genotypes."""

    def fit(run: range) -> Arrays:
        return fit_features(cohort.read, np.array(run), cohort.nulls)._asdict()

    with _explained(cohort):
        scored = _score(cohort, cohort.groups.groups, weights, work) if cohort.groups else None
        count = len(cohort.block.features.ids)
        fits = _joined(work.gather_numbered("features", count, _feature_seconds(cohort), fit))
    if scored is None:
        return Fits(**fits), None
    tests = dict(_joined(scored))
    order = np.argsort(tests.pop("groups"))
    return Fits(**fits), GroupTests(**{name: p[order] for name, p in tests.items()})


def _score(
    cohort: Cohort, groups: Groups, weights: Sequence[float], work: Work
) -> Iterator[Arrays]:
    # Dealt so that the few large groups are spread evenly over the pieces.
    by_size = np.argsort(groups.sizes, kind="stable")
    dealt = by_size[np.argsort(np.arange(len(groups)) * GOLDEN_RATIO % 1)]

    def score(run: range) -> Arrays:
        chosen = np.sort(dealt[run])
        tests = score_groups(cohort.read, groups, chosen, cohort.nulls, weights)
        return tests._asdict() | {"groups": chosen}

    return work.gather_numbered("groups", len(groups), _group_seconds(cohort, groups).mean(), score)


def _joined(pieces: Iterable[Arrays]) -> Arrays:
    pieces = list(pieces)
    return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}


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
        after = "" if block.learnt is None else " after the steps"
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
