"""Features of x that are the outcome itself, as when a sheet's column was left in the matrix."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow.compute as pc

from app.specs.jobs import JobSpec
from app.specs.notices import InputError, examples
from app.store.datafiles import load_alleles
from engine.algebra import Array, Indices, Mask
from engine.passes import chunks
from worker.analyses.design import Design
from worker.analyses.ledger import Ledger, some
from worker.analyses.orientation import COPIED_CELLS, Oriented
from worker.analyses.work import Work

# A copy may have been rounded: 1 - r² is 0.0004 for ages in whole years.
ROUNDING = 1e-3
# As close as measured features come: 1 - r² at r = 0.99.
STRONG_FEATURE = 0.02
# A match must be unlikely to have arisen among all the features by chance.
CHANCE = 0.05
SCREENED_SAMPLES = 24
SAMPLED_FEATURES = 500


def without_outcome(
    spec: JobSpec, matrix: Oriented, design: Design, ledger: Ledger, work: Work
) -> Oriented:
    """The matrix less the features that bear an outcome's name, or its values in any unit."""
    if not (response := design.response):
        return matrix
    columns, rows = list(response.levels), design.samples.places["x"]

    def find() -> dict[str, Indices]:
        found, start = _are_named(matrix, columns), 0
        # A variant that gives the trait away is a finding.
        are_variants = load_alleles(matrix.source.folder) is not None
        are_variants |= spec.kind == "association" and _holds_calls(matrix, rows)
        for classes in () if are_variants else response.levels.values():
            values = response.values[:, start : (start := start + len(classes or [""]))]
            outcome = values.argmax(axis=1).astype(float) if classes else values[:, 0]
            found[_find_copies(matrix, rows, outcome, is_measured=not classes)] = True
        return {"features": np.flatnonzero(found)}

    if not (found := work.once("outcome_in_x", find)["features"]).size:
        return matrix
    ids, filename = matrix.feature_ids.take(found), matrix.source.filename
    finding = (
        f"In {filename}, {some(ids)} repeats the outcome {examples(columns)} by name or by values"
    )
    if found.size == len(matrix.feature_ids):
        raise InputError("outcome_in_x", f"{finding}, and no other feature remains.")
    ledger.leave_out("x_feature", ids, f"of {filename} repeating the outcome")
    ledger.warn(
        "outcome_in_x",
        f"{finding}, and was left out so that the outcome does not predict itself. If only the "
        "names agree, rename the sheet's column.",
    )
    return replace(matrix, kept=np.setdiff1d(np.arange(len(matrix.feature_ids)), found))


def _are_named(matrix: Oriented, columns: list[str]) -> Mask:
    """Whatever the case, and whatever stands between the words. CD4+ is not CD4."""
    forms = ("[ ._]*".join(map(re.escape, re.split("[ ._]+", column))) for column in columns)
    found = pc.match_substring_regex(matrix.feature_ids, f"(?i)^({'|'.join(forms)})$")
    return found.to_numpy(zero_copy_only=False, writable=True)


def _sampled(matrix: Oriented) -> Indices:
    count = len(matrix.feature_ids)
    return np.arange(0, count, -(-count // SAMPLED_FEATURES))


def _holds_calls(matrix: Oriented, rows: Indices) -> bool:
    cells = matrix.copied(rows[:SAMPLED_FEATURES], _sampled(matrix))
    return bool(np.isin(cells[~np.isnan(cells)], (0, 1, 2)).all())


def _find_copies(matrix: Oriented, rows: Indices, outcome: Array, *, is_measured: bool) -> Indices:
    """`outcome` (rows,) is a measurement, or the numbers of classes."""
    order = np.argsort(outcome)[: np.count_nonzero(~np.isnan(outcome))]
    rows, outcome, count = rows[order], outcome[order], len(matrix.feature_ids)
    has_ties = 2 * np.unique(outcome).size <= outcome.size
    is_measured = is_measured and np.unique(outcome).size >= 5

    # Pairs of neighbours, from the lowest outcome to the highest, rule out nearly every feature.
    starts = np.linspace(0, rows.size - 2, SCREENED_SAMPLES // 2).astype(np.intp)
    screen = np.union1d(starts, starts + 1)

    def passing(test: Callable[[Array, Array, bool], Mask]) -> Indices:
        features = np.arange(count)
        for among, is_final in ((screen, False), (np.arange(rows.size), True)):
            parts = (features[part] for part in chunks(features.size, among.size, COPIED_CELLS))
            kept = [
                part[test(matrix.copied(rows[among], part).T, outcome[among], is_final)]
                for part in parts
            ]
            features = np.concatenate([features[:0], *kept])
        return features

    found = np.zeros(0, np.intp)
    if has_ties and (recoded := passing(_are_recoded)).size:
        found = recoded if _chance_matches(matrix, rows, outcome, recoded) < CHANCE else found
    if is_measured:
        rarest = STRONG_FEATURE * (CHANCE / count) ** (2 / (rows.size - 2))
        found = np.union1d(found, passing(partial(_are_rescaled, min(ROUNDING, rarest))))
    return found


def _are_recoded(values: Array, outcome: Array, is_final: bool) -> Mask:
    """Which of `values` (features, samples) vary, but not within a run of equal `outcome`."""
    starts = np.flatnonzero(np.diff(outcome, prepend=np.nan) != 0)
    low, high = (extreme.reduceat(values, starts, axis=1) for extreme in (np.fmin, np.fmax))
    is_level = ~np.logical_or.reduce(low < high, axis=1)
    if not is_final:
        return is_level
    # Where most outcomes are unique, one odd sample would pass for a class.
    usual = np.median(np.nan_to_num(values), axis=1, keepdims=True)
    differs = np.count_nonzero(np.abs(values - usual) > 0, axis=1) > 1
    varies = np.fmin.reduce(low, axis=1) < np.fmax.reduce(high, axis=1)
    return is_level & varies & differs & _are_mostly_present(values)


def _are_rescaled(tolerance: float, values: Array, outcome: Array, is_final: bool) -> Mask:
    """Which of `values` (features, samples) are linear in the outcome, maybe after a log."""
    with np.errstate(all="ignore"):
        forms = (values, outcome), (values, np.log(outcome)), (np.log(values), outcome)
        unexplained = np.fmin.reduce([_unexplained(*form) for form in forms])
    if not is_final:
        return ~(unexplained > 10 * ROUNDING)
    return (unexplained < tolerance) & _are_mostly_present(values)


def _unexplained(values: Array, outcome: Array) -> Array:
    """1 - r² over the samples that have both; NaN if under half do, or either is constant."""
    present = np.isfinite(values + outcome)
    sizes = present.sum(axis=1, keepdims=True)
    first, second = (np.where(present, each, 0) for each in (values, outcome))
    for each in (first, second):
        each -= present * (each.sum(axis=1, keepdims=True) / sizes)
    squares = np.vecdot(first, first) * np.vecdot(second, second)
    shares = np.square(np.vecdot(first, second)) / squares
    return np.where(2 * sizes[:, 0] > outcome.size, 1 - shares, np.nan)


def _are_mostly_present(values: Array) -> Mask:
    return 2 * np.isnan(values).sum(axis=1) < values.shape[1]


def _chance_matches(matrix: Oriented, rows: Indices, outcome: Array, found: Indices) -> float:
    """How many features as coarse as the `found` ones would match a shuffled outcome.

    Among few samples, some of many sparse counts or calls are bound to.
    """
    count, others = len(matrix.feature_ids), np.setdiff1d(_sampled(matrix), found)
    sizes = np.unique(outcome, return_counts=True)[1]
    chances = []
    for values in matrix.copied(rows, others).T:
        shares = np.unique(values[~np.isnan(values)], return_counts=True)[1]
        if 1 < shares.size <= sizes.size + 1:
            draws = (shares / shares.sum()) ** sizes[:, None]
            # Each class level, but not all at one value.
            chances.append(draws.sum(axis=1).prod() - draws.prod(axis=0).sum())
    return count * sum(chances) / max(others.size, 1)
