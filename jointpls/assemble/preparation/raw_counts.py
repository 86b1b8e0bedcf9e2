"""Counts that were given without a step to even out their sequencing depth."""

import numpy as np

from jointpls.assemble.ledger import Ledger
from jointpls.assemble.orientation import Oriented
from jointpls.request.analyses import BlockRequest
from jointpls.request.steps import Filter, Prune
from jointpls_engine.linalg.algebra import Array, Indices

CELLS_GLANCED_AT = 48, 1000  # samples, features
FEWEST_FEATURES = 8
MANY_FEATURES = 50  # Fewer may be a clinic's panel.
# Genotypes, their code for a missing call (9) and rating scales all stay below these.
TELLING_COUNT, TELLING_AMONG_MANY = 30, 12
# Salmon and RSEM split only the ambiguous reads, so many of their counts stay whole.
TELLING_WHOLE_SHARE = 0.3
INTENSITY = 100_000  # No library gives its typical feature so many reads.


def warn_of_raw_counts(
    block: BlockRequest, matrix: Oriented, among: Indices, ledger: Ledger
) -> None:
    """Judge by a grid of cells of the samples `among`, unless a step changes their values."""
    if matrix.stored.are_intensities or not all(isinstance(s, Filter | Prune) for s in block.steps):
        return
    sizes = among.size, len(matrix.feature_ids)
    rows, columns = (
        np.arange(0, size, -(-size // most))
        for size, most in zip(sizes, CELLS_GLANCED_AT, strict=True)
    )
    if are_raw_counts(matrix.copied(among[rows], columns)):
        ledger.warn(
            "raw_counts",
            f"{matrix.source.filename} looks like raw counts: whole numbers, none negative, that "
            'vary as counts do. Sequencing depth would dominate the fit. Add {"step": "counts"} to '
            f"{block.spelled['prepare']}, for log-CPM with TMM, or for a microbiome "
            '{"step": "clr", "offset": 1}.',
        )


def are_raw_counts(values: Array) -> bool:
    """Whether `values` (samples, features), with NaN for missing cells, are counts of reads."""
    is_many, positive = values.shape[1] >= MANY_FEATURES, values[values > 0]
    if values.shape[1] < FEWEST_FEATURES or (values < 0).any() or not positive.size:
        return False
    # Among few features, one large one may be a patient's number.
    highest = np.nan_to_num(values).max(axis=0)
    is_large = np.mean(highest >= TELLING_COUNT) >= 0.25
    if not (is_large or (is_many and highest.max() >= TELLING_AMONG_MANY)):
        return False
    if np.median(positive) > INTENSITY or _are_percentages(positive):
        return False
    seen = values[:, (np.count_nonzero(~np.isnan(values), axis=0) > 1) & (values > 0).any(axis=0)]
    if not seen.size:
        return bool(is_many and (positive % 1 == 0).all())
    means, variances = np.nanmean(seen, axis=0), np.nanvar(seen, axis=0, ddof=1)
    if not _are_whole(positive, estimated=is_many) or _are_steady(means, variances, len(seen)):
        return False
    return is_many or _vary_as_libraries(seen, means, variances)


def _are_percentages(positive: Array) -> bool:
    return bool(positive.max() <= 100 and np.mean(positive > 80) > 0.1)


def _are_whole(positive: Array, *, estimated: bool) -> bool:
    """Rounding to three digits makes large measurements whole too, so the small ones must be."""
    is_whole = positive % 1 == 0
    if is_whole.all() or not estimated:
        return bool(is_whole.all())
    small = is_whole[positive <= np.quantile(positive, 0.5)]
    # A panel's fractions have one decimal, and those of estimated counts more.
    tenths = 10 * positive[~is_whole]
    is_rounded = np.mean(np.abs(tenths - tenths.round()) < 1e-6) > 0.5
    return bool(small.mean() >= TELLING_WHOLE_SHARE and not is_rounded)


def _are_steady(means: Array, variances: Array, samples: int) -> bool:
    """Counting alone gives a variance as large as the mean. Heights, scores and calls have less."""
    # Poisson counts fall below this in about 1 of 700 features (Wilson and Hilferty 1931).
    spread = 2 / (9 * (samples - 1))
    least = max(1 - spread - 3 * spread**0.5, 0) ** 3
    return bool(np.mean(variances < least * means) > 0.03)


def _vary_as_libraries(values: Array, means: Array, variances: Array) -> bool:
    """Every panel has measures that the body keeps within a few tens of percent, and apart."""
    if np.quantile(np.sqrt(variances) / means, 0.25) >= 0.35:
        return True
    logs = np.log1p(np.where(np.isnan(values), means, values))
    logs -= logs.mean(axis=0)
    depths = logs.sum(axis=1, keepdims=True) - logs
    products = np.vecdot(logs.T, depths.T)
    follow = products > 0.6 * np.linalg.norm(logs, axis=0) * np.linalg.norm(depths, axis=0)
    return bool(follow.mean() >= 0.9)
