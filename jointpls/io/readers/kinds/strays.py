"""Annotation under names that we do not know, which would pass for samples."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from jointpls.io.datafiles import load_matrix
from jointpls.io.readers.report import Report
from jointpls.io.readers.tables.names import CONTROL
from jointpls.io.readers.tables.numbers import matching
from jointpls.notices import examples, quoted
from jointpls.request.datasets import Orientation

_FEWEST_SAMPLES = 4
_FEWEST_FEATURES = 8
_GLANCED_AT = 200
_UNLIKE_SHARE = 0.8  # of the features. Of four samples, a fifth lies outside their range in 40%.


def refuse_strays(folder: Path, samples_in: Orientation, report: Report) -> None:
    """Ask about words that stand beside numbered samples, if their values are of another kind."""
    matrix = load_matrix(folder)
    by_row = samples_in == "rows"
    ids, values = (
        (matrix.row_ids, matrix.read()) if by_row else (matrix.column_ids, matrix.read().T)
    )
    numbered = np.flatnonzero(matching(ids, r"\d"))
    if len(numbered) < max(_FEWEST_SAMPLES, len(ids) / 4) or values.shape[1] < _FEWEST_FEATURES:
        return
    edges = [*range(numbered[0]), *range(numbered[-1] + 1, len(ids))]
    if not (words := [i for i in edges if not CONTROL.search(ids[i].as_py())]):
        return
    features = np.arange(0, values.shape[1], -(-values.shape[1] // _GLANCED_AT))
    samples = values[np.ix_(numbered[:: -(-len(numbered) // _GLANCED_AT)], features)]
    if not any(_is_unlike(values[i, features], samples) for i in words[:_GLANCED_AT]):
        return
    first, last = (ids[i].as_py() for i in numbered[[0, -1]])
    remedy = (
        "Remove those rows, or set samples_in=columns if the rows are features"
        if by_row
        else f"Set values to {quoted(f'{first}..{last}')} to read only those columns"
    )
    raise report.error(
        "samples_unclear",
        f"{examples(ids.take(words).to_pylist(), shown=8)} may be annotation: the names and values "
        f"are unlike those of {quoted(first)} to {quoted(last)}. {remedy}. If all are samples, "
        "set values to all.",
    )


def _is_unlike(values: NDArray[np.float64], samples: NDArray[np.float64]) -> bool:
    """`values` (features,) against `samples` (samples, features)."""
    low, high = np.fmin.reduce(samples), np.fmax.reduce(samples)
    if (known := ~np.isnan(values + low)).sum() < _FEWEST_FEATURES:
        return False
    values, low, high, samples = values[known], low[known], high[known], samples[:, known]
    # A deep or a shallow library also lies outside the others' range, but follows them.
    levels = np.nanmean(samples, axis=0)
    order, usual = (each.argsort().argsort() for each in (values, levels))
    follows = np.ptp(values) > 0 and np.corrcoef(order, usual)[0, 1] > 0.5
    is_outside = np.mean((values < low) | (values > high)) >= _UNLIKE_SHARE
    positive = [each[each > 0] for each in (values, samples)]
    whole = [np.mean(each % 1 == 0) for each in positive if each.size]
    return bool((is_outside and not follows) or np.ptp(whole or [0]) >= _UNLIKE_SHARE)
