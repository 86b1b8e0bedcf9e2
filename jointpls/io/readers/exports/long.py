"""Tables with a line for each cell: a sample, a feature and a value."""

from collections.abc import Callable
from dataclasses import replace
from itertools import combinations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from jointpls.io.readers.exports import proteomics
from jointpls.io.readers.kinds.values_file import check_cells
from jointpls.io.readers.tables.ids import check_id_lengths, is_distinct, is_numbering
from jointpls.io.readers.tables.names import names_features, names_samples, plain
from jointpls.io.readers.tables.numbers import NumberReader
from jointpls.io.readers.tables.table import HeldColumns, Table
from jointpls.io.readers.text.cells import Indices
from jointpls.io.readers.text.header import ROWS_SAMPLED
from jointpls.notices import InputError, examples, quoted
from jointpls.request.datasets import DatasetSpec

_MOST_COLUMNS = 200
_FEW_VALUES = 3
_MOST_LABELS = 6
# Most telling first.
_SAMPLES = ("sampleid", "sample", "samplename", "run", "rfilename")
_FEATURES = ("olinkid", "feature", "variable", "assay")
_VALUES = ("npx", "quantifiedvalue", "value")


def pivoted(table: Table, spec: DatasetSpec, max_bytes: int) -> Table | None:
    """Samples by features, each in order of first appearance. None for a table of another shape."""
    is_open = table.annotation is None and 3 <= len(table.names) <= _MOST_COLUMNS
    if not (spec.feature_column or is_open):
        return None
    names = [plain(name) for name in table.names[:_MOST_COLUMNS].to_pylist()]
    if not (keys := _key_columns(table, names, spec)):
        return None
    table = replace(table, id_column=keys[0])
    if "olinkid" in names:
        table = proteomics.without_olink_controls(table, names)
    return _pivot(table, *keys, _value_column(table, names, keys, spec), max_bytes)


def _key_columns(table: Table, names: list[str], spec: DatasetSpec) -> tuple[int, int] | None:
    """Those of the samples and of the features."""

    def named(known: tuple[str, ...], is_alike: Callable[[str], bool]) -> int | None:
        alike = (i for i, name in enumerate(names) if is_alike(name))
        return next((names.index(name) for name in known if name in names), next(alike, None))

    samples, features = named(_SAMPLES, names_samples), named(_FEATURES, names_features)
    if spec.id_column and (column := table.find_column(spec.id_column, "id_column")) != features:
        is_features = samples is not None and names_features(spec.id_column)
        samples, features = (samples, column) if is_features else (column, features)
    if spec.feature_column:
        features = table.find_column(spec.feature_column, "feature_column")
        if samples is None or samples == features:
            raise _question(table, "the samples", "id_column")
        return samples, features
    features = None if features == samples else features
    if samples is not None and features is not None and set(names) & set(_VALUES):
        is_long = "olinkid" in names or _are_keys(table, samples, features)
        return (samples, features) if is_long else None
    if _has_own_ids(table, samples, features, spec):
        return None
    ids = int(_is_numbered(table)) if samples is None else samples
    if not _repeats(table, ids):
        return None
    if samples is not None and features is not None and _are_crossed(table, ids, features):
        return ids, features
    if any(
        _repeats(table, column) and _are_crossed(table, ids, column)
        for column in np.flatnonzero(~table.are_numeric()).tolist()
    ):
        raise _question(
            table, "the features", "feature_column", also="id_column to that of the samples"
        )
    return None


def _are_keys(table: Table, samples: int, features: int) -> bool:
    """Not if each sample has one line, unless a large table may start with its first feature."""
    if _count(table, samples) == len(table.first):
        return _count(table, features) == 1 and len(table.first) >= ROWS_SAMPLED
    return _repeats(table, samples) or _repeats(table, features)


def _has_own_ids(
    table: Table, samples: int | None, features: int | None, spec: DatasetSpec
) -> bool:
    """Whether each line has an id of its own, which may stand after labels."""
    if spec.id_column:
        return not _repeats(table, table.find_column(spec.id_column, "id_column"))
    if not _is_numbered(table) and not _repeats(table, 0):
        return True
    if samples is not None and _count(table, samples) == 1:
        return False  # These are the first sample's lines, where no feature repeats yet.
    is_numeric = table.are_numeric()
    if samples is not None and features is not None and is_numeric[1:].sum() == 1:
        return False  # Whatever else is distinct describes a cell, as its well does.
    for column, name in enumerate(table.leading_names()[1:], 1):
        is_id = not is_numeric[column] or names_samples(name) or plain(name).endswith("id")
        if is_id and is_distinct(table.first.column(column).to_pylist()):
            return True
    if not _is_numbered(table) or (samples is not None and not table.name(0)):
        return False
    # Numbered lines are samples, unless two labels tell them apart and few numbers follow.
    most = 1 if samples is None or features is None else _FEW_VALUES
    pairs = combinations(np.flatnonzero(~is_numeric)[:_MOST_LABELS].tolist(), 2)
    is_grid = any(_count_pairs(table, *pair) == len(table.first) for pair in pairs)
    return not is_grid or is_numeric[1:].sum() > most


def _is_numbered(table: Table) -> bool:
    """Whether the first column counts the lines, and is not said to hold samples or features."""
    name = table.name(0)
    is_neutral = not (names_samples(name) or names_features(name))
    top = table.sample(0)
    # Sorted by value, the top of a large table has row numbers from all over it.
    is_scattered = not name and all(map(str.isdecimal, top)) and names_features(table.name(1))
    return is_neutral and (is_scattered or is_numbering(top))


def _count(table: Table, column: int) -> int:
    return len(pc.unique(table.first.column(column)))


def _repeats(table: Table, column: int) -> bool:
    return 2 * _count(table, column) <= len(table.first)


def _are_crossed(table: Table, first: int, second: int) -> bool:
    """Whether the two columns together tell far more rows apart than the first alone."""
    return _count_pairs(table, first, second) >= 2 * _count(table, first)


def _count_pairs(table: Table, first: int, second: int) -> int:
    cells = [table.first.column(column) for column in (first, second)]
    return len(pc.unique(pc.binary_join_element_wise(*cells, "\n")))


def _value_column(table: Table, names: list[str], keys: tuple[int, int], spec: DatasetSpec) -> int:
    if spec.values:
        return table.find_column(spec.values, "values")
    numeric = [i for i in np.flatnonzero(table.are_numeric()).tolist() if i not in keys]
    numeric = [i for i in numeric if names[i] and (i or not _is_numbered(table))]
    known = [names.index(name) for name in _VALUES if name in names]
    if not known and len(numeric) != 1:
        raise _question(table, "the values", "values", among=numeric)
    return (known or numeric)[0]


def _question(
    table: Table, role: str, option: str, *, also: str = "", among: list[int] | None = None
) -> InputError:
    names = table.names.take(among) if among else table.names
    choices = examples(names[:10].to_pylist(), len(names), shown=10)
    return table.report.error(
        "long_table",
        "the table seems to be long, with a line for each cell, and it is unclear which column "
        f"holds {role}. Set {option} to one of {choices}{also and ', and '}{also}. If each line "
        "is a sample or a feature, give each its own id.",
    )


def _pivot(table: Table, samples: int, features: int, values: int, max_bytes: int) -> Table:
    report = table.report
    (sample_ids, feature_ids), cells, lines = _read_lines(table, samples, features, values)
    height, width = len(sample_ids.dictionary), len(feature_ids.dictionary)
    check_cells(height * width, max_bytes, report)
    places = sample_ids.indices.to_numpy().astype(np.int64) * width + feature_ids.indices.to_numpy()
    order = np.argsort(places, kind="stable")
    places, cells = places[order], cells[order]
    # Reports by peptide repeat their protein's value.
    is_repeat = np.diff(places) == 0
    differs = is_repeat & ~np.isclose(cells[1:], cells[:-1], rtol=0, atol=0, equal_nan=True)
    if differs.any():
        first, second = order[differs.argmax() :][:2]
        raise report.error(
            "duplicate_id",
            f"in this long table, sample {quoted(sample_ids[first].as_py())} has another value of "
            f"{quoted(feature_ids[first].as_py())} at line {lines[first]}. Keep one line for each "
            "cell, or set id_column and feature_column to columns that tell them apart.",
            f"line {lines[second]}",
        )
    absent = height * width - len(places) + int(is_repeat.sum())
    sample, feature, value = (quoted(table.name(i)) for i in (samples, features, values))
    gaps = f" Cells without a line are missing: {absent:,}." if absent else ""
    report.warn(
        "long_table_pivoted",
        f"each line was read as one cell: the sample in {sample}, the feature in {feature} and the "
        f"value in {value}.{gaps} Set id_column, feature_column and values to choose others.",
    )

    def block(rows: slice) -> NDArray[np.float64]:
        start, stop = np.searchsorted(places, [rows.start * width, rows.stop * width])
        dense = np.full((rows.stop - rows.start, 1 + width), np.nan)
        row, column = np.divmod(places[start:stop], width)
        dense[row - rows.start, 1 + column] = cells[start:stop]
        return dense

    names = pa.concat_arrays([table.names[samples : samples + 1], feature_ids.dictionary])
    wide = Table.of_blocks(names, height, block, {0: sample_ids.dictionary}, report)
    return replace(wide, id_column=0, annotation=(), samples_in="rows")


def _read_lines(
    table: Table, samples: int, features: int, values: int
) -> tuple[list[pa.DictionaryArray], NDArray[np.float64], Indices]:
    report, numbers = table.report, NumberReader(table.separator, table.report)
    held, parts = HeldColumns(2, report), []
    for rows in table.batches():
        held.add([rows.column(samples), rows.column(features)], rows.lines)
        cells, everywhere = rows.column(values), np.ones(len(rows), np.bool_)

        def place(row: int, lines: Indices = rows.lines) -> str:
            return f"line {lines[row]}, column {quoted(table.name(values))}"

        part, is_text = numbers.read(cells, everywhere, ~everywhere, place)
        if is_text.any():
            raise numbers.not_a_number(
                cells[is_text.argmax()].as_py(), place(int(is_text.argmax()))
            )
        parts.append(part)
    ids, lines = held.finish()
    for cells, noun in zip(ids, ("sample id", "feature id"), strict=True):
        check_id_lengths(cells, noun, lambda row: f"line {lines[row]}", report)
    return [cells.dictionary_encode() for cells in ids], np.concatenate(parts), lines
