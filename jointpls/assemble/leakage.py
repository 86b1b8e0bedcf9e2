"""Features that are the outcome itself, as when a sheet's column was left in the matrix."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from jointpls.assemble.coverage import linked_pairs
from jointpls.assemble.design import MIN_SAMPLES, Design, Response
from jointpls.assemble.ids import ABSENT
from jointpls.assemble.ledger import Ledger, some
from jointpls.assemble.orientation import COPIED_CELLS, Oriented
from jointpls.notices import InputError, examples
from jointpls.runner import Runner
from jointpls_engine.linalg.algebra import Array, Indices, Mask
from jointpls_engine.linalg.passes import chunks

# A copy may have been rounded: 1 - r² is 0.0004 for ages in whole years.
ROUNDING = 1e-3
# As close as measured features come: 1 - r² at r = 0.99.
STRONG_FEATURE = 0.02
# A match must be unlikely to have arisen among all the features by chance.
CHANCE = 0.05
FEWEST_VALUES = 5  # With fewer different ones, values agree too easily.
FEW_SHARED = 20
SCREENED_SAMPLES = 12
SAMPLED_FEATURES = 500


class Leak(NamedTuple):
    block: str
    other: str | None  # the later block that has the features too; None for the outcome
    features: Indices


def without_outcome(
    matrices: Mapping[str, Oriented],
    design: Design,
    ledger: Ledger,
    runner: Runner,
    *,
    spares_calls: bool,
) -> dict[str, Oriented]:
    """Each block anew of which features repeat an outcome, or are also in a later block.

    With `spares_calls`, cells of 0, 1 and 2 are taken for genotypes, whatever their format.
    """
    if len(matrices) == 1 and not design.response:
        return {}
    leaks = runner.once("leaks", lambda: list(_leaks(matrices, design, spares_calls=spares_calls)))
    kept: dict[str, Indices] = {}
    for name, other, features in leaks:
        matrix = matrices[name]
        if other and 2 * features.size >= len(matrix.feature_ids):
            # A block that is given as both x and y was meant to be.
            if len(matrices) + bool(design.response) > 2:
                ledger.warn(
                    "repeated_block",
                    f"{other} repeats {features.size:,} of the {len(matrix.feature_ids):,} "
                    f"features of {name}, by name and by values, so the two share even their "
                    "noise. Check that each block has its own file, or leave one out.",
                )
            continue
        left = kept.get(name, np.arange(len(matrix.feature_ids)))
        if not (found := np.intersect1d(features, left)).size:
            continue
        if other:
            what, remedy = f"{matrices[other].source.filename} by name and by values", ""
        else:
            assert design.response
            what = f"the outcome {examples(list(design.response.columns))} by name or by values"
            remedy = " If only the names agree, rename the sheet's column."
        ids, filename = matrix.feature_ids.take(found), matrix.source.filename
        finding = f"In {filename}, {some(ids)} repeats {what}"
        if found.size == left.size:
            raise InputError("outcome_in_x", f"{finding}, and no other feature remains.")
        ledger.leave_out(name, ids, f"of {filename} repeating what is to be predicted")
        ledger.warn(
            "outcome_in_x", f"{finding}, and was left out, as it would predict itself.{remedy}"
        )
        kept[name] = np.setdiff1d(left, found)
    return {name: replace(matrices[name], kept=own) for name, own in kept.items()}


def _leaks(
    matrices: Mapping[str, Oriented], design: Design, *, spares_calls: bool
) -> Iterator[Leak]:
    samples = design.samples
    if response := design.response:
        for name, matrix in matrices.items():
            has = samples.has(name)
            rows, own = samples.places[name][has], replace(response, values=response.values[has])
            if (found := _find_outcomes(matrix, rows, own, spares_calls=spares_calls)).size:
                yield Leak(name, None, found)
    for name, other, both in linked_pairs({name: samples.has(name) for name in matrices}):
        ours, theirs = (samples.places[each][both] for each in (name, other))
        if (found := _find_shared(matrices[name], matrices[other], ours, theirs)).size:
            yield Leak(name, other, found)


def _find_outcomes(
    x: Oriented, rows: Indices, response: Response, *, spares_calls: bool
) -> Indices:
    found, start = _are_named(x, list(response.columns)), 0
    # A variant that gives the trait away is a finding.
    are_variants = x.source.alleles is not None or (spares_calls and _holds_calls(x, rows))
    for classes in () if are_variants else response.columns.values():
        values = response.values[:, start : (start := start + len(classes or [""]))]
        outcome = values.argmax(axis=1).astype(float) if classes else values[:, 0]
        found[_find_copies(x, rows, outcome, is_measured=not classes)] = True
    return np.flatnonzero(found)


def _find_shared(x: Oriented, y: Oriented, x_rows: Indices, y_rows: Indices) -> Indices:
    """A gene and its protein share only a name. A column that was merged into both is equal."""
    twins = pc.index_in(x.feature_ids, y.feature_ids).fill_null(ABSENT).to_numpy()
    shared, found = np.flatnonzero(twins != ABSENT), [np.zeros(0, np.intp)]
    # Among many sparse counts or calls, some are equal by chance.
    fewest = 2 if shared.size <= FEW_SHARED else FEWEST_VALUES
    for part in chunks(shared.size, x_rows.size, COPIED_CELLS):
        ours = x.copied(x_rows, shared[part]).T
        theirs = y.copied(y_rows, twins[shared[part]].astype(np.intp)).T
        is_equal = np.isclose(ours, theirs, rtol=1e-4, atol=0, equal_nan=True).all(axis=1)
        steps = np.diff(np.sort(ours[is_equal], axis=1), axis=1) > 0
        found.append(shared[part][is_equal][steps.sum(axis=1) + 1 >= fewest])
    return np.concatenate(found)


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
    if order.size < MIN_SAMPLES:
        return order[:0]
    rows, outcome, count = rows[order], outcome[order], len(matrix.feature_ids)
    has_ties = 2 * np.unique(outcome).size <= outcome.size
    is_measured = is_measured and np.unique(outcome).size >= FEWEST_VALUES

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
    if has_ties and (recoded := passing(partial(_are_recoded, is_measured))).size:
        found = recoded if _chance_matches(matrix, rows, outcome, recoded) < CHANCE else found
    if is_measured:
        rarest = STRONG_FEATURE * (CHANCE / count) ** (2 / (rows.size - 2))
        found = np.union1d(found, passing(partial(_are_rescaled, min(ROUNDING, rarest))))
    return found


def _are_recoded(in_order: bool, values: Array, outcome: Array, is_final: bool) -> Mask:
    """Which of `values` (features, samples) vary, but not within a run of equal `outcome`.

    A measurement's codes are `in_order`. Otherwise its ties may only mark a repeated subject.
    """
    starts = np.flatnonzero(np.diff(outcome, prepend=np.nan) != 0)
    low, high = (extreme.reduceat(values, starts, axis=1) for extreme in (np.fmin, np.fmax))
    is_level = ~np.logical_or.reduce(low < high, axis=1)
    if in_order:
        steps = np.diff(low, axis=1)
        is_level &= ~((steps > 0).any(axis=1) & (steps < 0).any(axis=1))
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
