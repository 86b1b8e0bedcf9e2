"""Column names that cross samples with words: two measures, or a paired design?

`S1_Ct, S1_Tm` and `S1_pre, S1_post` are spelled alike, so the values decide.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from itertools import combinations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from jointpls.io.readers.tables.names import CONTROL
from jointpls.io.readers.tables.numbers import matching, nulled
from jointpls.io.readers.tables.table import Table

# By measure, its columns and the sample of each.
Measures = dict[str, dict[int, str]]

GAP = r"[\s._:|()\[\]-]"
REPLICATE = re.compile(r"(?i)(rep(licate)?|r)?[ _]?\d+")
MEAN = "(?i)mean|average|avg|median"

_SPLITS = [re.compile(rf"(.+{lazy}){GAP}+(.+?)[)\]]?") for lazy in ("", "?")]
_NO_CONDITION = re.compile(r"(?i)st\.?dev|stddev|sem|err(or)?|l?lo[dq]|npx|unmeth(ylated)?")
_SPREAD = re.compile("(?i)sd|std|min|max")
_MOST_MEASURES = 12
_FEWEST_FEATURES = 8
_COLUMNS_COMPARED = 24
_OTHER_SCALE = 10
_NEARLY_ALL = 0.8


def find_measures(table: Table, columns: Collection[int]) -> Measures:
    """The measures into which most of the `columns` fall, if they cannot all be samples."""
    names = table.names.to_pylist()
    for measures in _crossings({column: names[column] for column in columns}):
        if _are_named_as_measures(measures) or _differ_in_kind(table, measures):
            return measures
    return {}


def _crossings(names: Mapping[int, str]) -> Iterator[Measures]:
    for split in _SPLITS:
        parts = {i: match for i, name in names.items() if (match := split.fullmatch(name))}
        for word, sample in ((2, 1), (1, 2)):
            found: Measures = defaultdict(dict)
            for column, match in parts.items():
                if _can_be_measure(match[word]):
                    found[match[word]][column] = match[sample]
            samples = set(max(found.values(), key=len, default={}).values())
            full = {name: each for name, each in found.items() if {*each.values()} == samples}
            is_most = 2 * len(full) * len(samples) > len(names)
            # In Liver_1 and Brain_1, or WT_a and KO_a, the words are groups.
            are_replicates = all(len(each) == 1 or REPLICATE.fullmatch(each) for each in samples)
            if 1 < len(full) <= _MOST_MEASURES and is_most and not are_replicates:
                yield full


def _can_be_measure(word: str) -> bool:
    is_control = CONTROL.search(word) and not word.lower().startswith("std")
    return not word[-1].isdigit() and not is_control


def _are_named_as_measures(measures: Measures) -> bool:
    """A mean beside one other column, or beside its spread, is no summary of the others."""
    has_mean = any(re.fullmatch(MEAN, name) for name in measures)
    is_own = len(measures) == 2 or any(map(_SPREAD.fullmatch, measures))
    return (has_mean and is_own) or any(map(_NO_CONDITION.fullmatch, measures))


def _differ_in_kind(table: Table, measures: Measures) -> bool:
    samples = list(next(iter(measures.values())).values())
    if len(samples) <= len(measures) and not all(re.search(r"\d", each) for each in samples):
        return False  # The words may as well be the samples, of which one is shallow.
    blocks = [_numbers(table, list(each)[:_COLUMNS_COMPARED]) for each in measures.values()]
    return any(_are_unlike(*pair) for pair in combinations(blocks, 2))


def _numbers(table: Table, columns: list[int]) -> NDArray[np.float64]:
    """(columns, the first rows), roughly: with either decimal mark, and NaN for anything else."""
    cells = pa.array([cell for column in columns for cell in table.sample(column)], pa.string())
    cells = pc.replace_substring(cells, ",", ".")
    cells = nulled(cells, matching(cells, r"^-?\d{1,30}(\.\d+)?([eE][-+]?\d\d?)?$"))
    return cells.cast(pa.float64()).to_numpy(zero_copy_only=False).reshape(len(columns), -1)


def _are_unlike(first: NDArray[np.float64], second: NDArray[np.float64]) -> bool:
    """Samples of two conditions have one scale and kind of number, and overlap or go together."""
    known = np.isfinite(first).any(axis=0) & np.isfinite(second).any(axis=0)
    blocks = [each.compress(known, axis=1) for each in (first, second)]
    sizes = [np.abs(each[np.abs(each) > 0]) for each in blocks]
    if min(known.sum(), *map(len, sizes)) < _FEWEST_FEATURES:
        return False
    small, large = sorted(float(np.median(each)) for each in sizes)
    whole = [np.mean(each % 1 == 0) for each in sizes]
    if large >= _OTHER_SCALE * small or np.ptp(whole) >= _NEARLY_ALL:
        return True
    between = _agreement(*(np.nanmean(each, axis=0) for each in blocks))
    are_apart = max(_share_above(*blocks), _share_above(*blocks[::-1])) >= _NEARLY_ALL
    return bool(are_apart and between < 0.5)


def _share_above(high: NDArray[np.float64], low: NDArray[np.float64]) -> float:
    return float(np.mean(np.nanmin(high, axis=0) > np.nanmax(low, axis=0)))


def _agreement(first: NDArray[np.float64], second: NDArray[np.float64]) -> float:
    """The correlation of ranks, or 0 if there is none to speak of."""
    pair = first, second
    if not all(np.ptp(each) for each in pair):
        return 0
    ranks = [np.searchsorted(np.sort(each), each) for each in pair]
    return float(np.corrcoef(ranks[0], ranks[1])[0, 1])
