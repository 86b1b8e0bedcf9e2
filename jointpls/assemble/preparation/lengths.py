"""Each feature's length in bases, from whichever kind of dataset holds it."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jointpls.assemble.ids import ABSENT, match_ids, report_rewritten
from jointpls.assemble.ledger import Ledger, some
from jointpls.data.dataset import Dataset
from jointpls.notices import InputError, counted, examples, quoted
from jointpls_engine.linalg.algebra import Array

NUMBER = r"^\d+(\.\d*)?([eE][-+]?\d+)?$"


def feature_lengths(source: Dataset, ids: pa.Array, matrix: str, ledger: Ledger) -> Array:
    names, known = _read(source)
    match = match_ids(ids, names)
    report_rewritten(ledger, match, ids, names, (matrix, source.filename))
    lengths = np.where(match.places == ABSENT, np.nan, known[match.places])
    if len(lacking := ids.filter(~(lengths > 0))):
        raise InputError(
            "missing_length",
            f"{source.filename} gives no positive length for {counted(len(lacking), 'feature')} "
            f"of {matrix}: {some(lacking)}. It lists {some(names)}. RPKM needs every feature's "
            'length in bases: add those, or use unit "cpm".',
        )
    return lengths


def _read(source: Dataset) -> tuple[pa.Array, Array]:
    """Distinct names, and their lengths or NaN."""
    if source.spec.kind == "regions":
        regions = source.regions
        names = regions["group"].combine_chunks().dictionary_encode()
        spans = regions["end"].to_numpy() - regions["start"].to_numpy() + 1
        return names.dictionary, np.bincount(names.indices.to_numpy(), spans).astype(np.float64)
    if stored := source.matrix:
        values, rows, columns = stored.read(), stored.row_ids, stored.column_ids
        if len(rows) < len(columns):
            values, rows, columns = values.T, columns, rows
        return rows, values[:, _length_column(source, columns.to_pylist())]
    if source.spec.kind == "samples":
        sheet = source.sheet
        column = 1 + _length_column(source, sheet.column_names[1:])
        return sheet["sample"].combine_chunks(), _numbers(sheet[column])
    pairs = source.pairs
    features = pairs["feature"].combine_chunks()
    codes = features.indices.to_numpy()
    if (repeated := np.flatnonzero(np.bincount(codes) > 1)).size:
        raise InputError(
            "ambiguous_length",
            f"{source.filename} gives {quoted(features.dictionary[repeated[0]].as_py())} several "
            "lengths. Give each feature one line, with its id and its length in bases.",
        )
    return features.dictionary.take(codes), _numbers(pairs["group"].cast(pa.string()))


def _length_column(source: Dataset, names: list[str]) -> int:
    named = [place for place, name in enumerate(names) if name.casefold() == "length"]
    if len(names) == 1 or len(named) == 1:
        return named[0] if named else 0
    raise InputError(
        "ambiguous_length",
        f"{source.filename} has the columns {examples(names)}, and it is not clear which holds "
        'the lengths. Name that one "length".',
    )


def _numbers(cells: pa.ChunkedArray) -> Array:
    numbers = pc.if_else(pc.match_substring_regex(cells, NUMBER), cells, None)
    return numbers.cast(pa.float64()).to_numpy()
