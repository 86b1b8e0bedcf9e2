"""Which column holds the ids, and what ids must satisfy."""

import re
from collections import Counter
from collections.abc import Callable
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jointpls import limits
from jointpls.io.readers.report import Report
from jointpls.io.readers.tables.annotation import are_unassigned_reads
from jointpls.io.readers.tables.names import (
    names_features,
    names_ids,
    names_row_numbers,
    names_samples,
    plain,
)
from jointpls.io.readers.tables.numbers import matching, resembles_number
from jointpls.io.readers.tables.table import Table
from jointpls.io.readers.text.cells import Mask
from jointpls.io.readers.text.header import COLUMNS_SAMPLED, id_pattern, is_filled, looks_like_data
from jointpls.notices import examples, quoted

# What R, readr and pandas call a column of row numbers, also after reading it back.
_UNNAMED = ("", "X", "...1", "Unnamed: 0")
_WIDEST_GAP = 10  # between row numbers, on average, once a table is filtered
_MONTH = "(jan|feb|mar|mär|mrz|apr|may|jun|jul|aug|sep|sept|oct|okt|nov|dec|dez)"
_DATE = (
    rf"(?i)^(\d\d?[-./ ] ?{_MONTH}([-./ ]\d+)?|{_MONTH}[-/ ]\d\d"
    r"|\d{4}-\d\d-\d\d( 00:00:00)?|\d\d?[/.]\d\d?[/.]\d{4})$"
)
# By month, the highest number in a symbol: FEB11, MARCH11, APR3, SEPT15, OCT11, NOV1, DEC2.
_LAST_SYMBOLS = np.array([0, 11, 11, 3, 0, 0, 0, 0, 15, 11, 1, 2])
_DATE_CAUSE = "gene symbols that Excel turned into dates (SEPT2 into 2-Sep)"


def choose_id_column(table: Table, requested: str | None) -> int:
    """The first column, unless the user names another or the first cannot be meant."""
    if requested:
        return table.find_column(requested, "id_column")
    if table.id_column is not None:
        return table.id_column
    if has_row_labels(table):
        return _beside_row_labels(table)
    top = table.sample(0)
    if names_ids(table.name(0)):
        return 0 if is_distinct(top) else _distinct_samples(table)
    if table.name(0) and (not is_distinct(top) or _has_numbers(top)):
        for column in (*range(1, min(len(table.names), COLUMNS_SAMPLED)), len(table.names) - 1):
            if names_ids(table.name(column)) and is_distinct(table.sample(column)):
                return _chosen(table, column)
    return 0


def _beside_row_labels(table: Table) -> int:
    top, following = table.sample(0), table.sample(1)
    is_count, is_unique = _is_count(top), is_distinct(following)
    if names_ids(table.name(1)) and is_unique:
        return _chosen(table, 1)
    if is_numbering(top):
        if column := _distinct_samples(table):
            return column
        if is_unique and not any(map(resembles_number, following)):
            return _chosen(table, 1)
    # Ids that repeat are then refused by name.
    if is_count and names_ids(table.name(1)) and table.name(0) in _UNNAMED:
        return _chosen(table, 1)
    if is_count:
        table.report.warn(
            "id_column_guessed",
            "the first column looks like row numbers but was taken for the ids. "
            "Set id_column if another column holds them.",
        )
    return 0


def _distinct_samples(table: Table) -> int:
    """A study's or a patient's id may come before that of the sample."""
    names = table.leading_names()
    if names_features(names[0]) or plain(names[0]).startswith("sample"):
        return 0
    found = [i for i, name in enumerate(names) if names_samples(name)]
    found = [i for i in found if is_distinct(table.sample(i))]
    found.sort(key=lambda i: not plain(names[i]).startswith("sample"))
    return _chosen(table, found[0]) if found else 0


def has_row_labels(table: Table) -> bool:
    """Whether the first column is row numbers, or the ids again as R or pandas add them."""
    if len(table.names) < 3:
        return False
    if table.name(0) not in _UNNAMED:
        return holds_row_numbers(table, 0)
    top = table.sample(0)
    return all(map(str.isdecimal, top)) or (names_ids(table.name(1)) and top == table.sample(1))


def holds_row_numbers(table: Table, column: int) -> bool:
    """Whether a column counts the rows, under no name or one such as `No` that no format set."""
    name = table.name(column)
    is_counter = table.id_column != column and names_row_numbers(name)
    return bool(name in _UNNAMED or is_counter) and is_numbering(table.sample(column))


def is_numbering(cells: list[str]) -> bool:
    """1, 2, 3..., or what sorting and filtering leave of them: they start low and lie close."""
    if not cells or not all(re.fullmatch(r"0|[1-9][0-9]{0,8}", cell) for cell in cells):
        return False
    numbers = sorted(map(int, cells))
    gap = max(1, (numbers[-1] - numbers[0]) / max(1, len(numbers) - 1))
    return is_distinct(cells) and gap <= _WIDEST_GAP and numbers[0] <= _WIDEST_GAP * gap


def _is_count(cells: list[str]) -> bool:
    return any(cells == [str(i + start) for i in range(len(cells))] for start in (0, 1))


def require_header(table: Table, id_column: int) -> None:
    """Refuse a table whose first row is data, as that row would be lost."""
    header, *below = table.top_rows(id_column)
    if table.has_header or not looks_like_data(header, below):
        return
    place = f"line {table.header_line}"
    found = examples(header, len(table.names))
    # A word above numbered ids is a header, even if the other names look like values.
    is_word = not any(map(str.isdigit, header[0]))
    if is_word and is_distinct(header) and id_pattern([row[0] for row in below]):
        table.report.warn("header_guessed", f"{found} were taken for column names.", place)
        return
    ids = chain([table.names], (rows.column(id_column) for rows in table.batches()))
    if any(are_unassigned_reads(part).any() for part in ids):
        raise table.report.error(
            "no_header",
            "these are counts as HTSeq or STAR writes them, which name no sample. Merge the "
            "samples into one table with a column for each, under a header such as gene,S01,S02.",
            place,
        )
    raise table.report.error(
        "no_header",
        f"this looks like data, not a header: {found}. Add a header row that names the columns. "
        f"If this is the header, set id_column to {quoted(header[0])}.",
        place,
    )


def check_ids(ids: pa.Array, noun: str, place: Callable[[int], str], report: Report) -> None:
    """Refuse empty, overlong and repeated ids. `place` says where the id at an index is."""
    check_id_lengths(ids, noun, place, report)
    if len(pc.unique(ids)) < len(ids):
        codes = ids.dictionary_encode().indices.to_numpy()
        repeated = np.flatnonzero(np.bincount(codes) > 1)
        first, second = np.flatnonzero(codes == repeated[0])[:2].tolist()
        names = pc.unique(ids).take(repeated)
        message = f"duplicate {noun} {quoted(ids[first].as_py())}, also at {place(first)}."
        if len(names) > 1:
            message += f" Repeated too: {examples(names[1:4].to_pylist(), len(names) - 1)}."
        if matching(names, _DATE).any():
            message += f" These look like {_DATE_CAUSE}; import the original column as text."
        message += " Rename, merge or remove the repeats."
        if len(ids) >= 4 * len(pc.unique(ids)):
            message += (
                " But if the table is long, with a line for each cell, set id_column to its "
                "samples, feature_column to its features and values to its values."
            )
        raise report.error("duplicate_id", message, place(second))
    warn_of_dates(ids, report)


def are_repeated(ids: pa.Array) -> Mask:
    codes = ids.dictionary_encode().indices.to_numpy()
    return np.bincount(codes)[codes] > 1


def numbered(ids: pa.Array) -> pa.Array:
    """The second of an id gets _2, and so on, skipping names that are taken."""
    if not (repeated := are_repeated(ids) & is_filled(ids)).any():
        return ids
    taken, names = set(ids.filter(matching(ids, r"_\d+$")).to_pylist()), []
    seen: Counter[str] = Counter()
    for name in ids.filter(repeated).to_pylist():
        seen[name] += 1
        while seen[name] > 1 and f"{name}_{seen[name]}" in taken:
            seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name}_{seen[name]}")
    return pc.replace_with_mask(ids, repeated, pa.array(names, ids.type))


def check_id_lengths(ids: pa.Array, noun: str, place: Callable[[int], str], report: Report) -> None:
    lengths = pc.binary_length(ids).to_numpy()
    if not lengths.all():
        raise report.error(
            "empty_id",
            f"the {noun} is empty. Fill it in, or remove what it should name.",
            place(int(lengths.argmin())),
        )
    if lengths.max(initial=0) > limits.MAX_ID_BYTES:
        raise report.error(
            "too_large",
            f"the {noun} is longer than {limits.MAX_ID_BYTES:,} bytes. "
            "Shorten it, or look for a misplaced quotation mark.",
            place(int(lengths.argmax())),
        )


def warn_of_dates(ids: pa.Array, report: Report) -> None:
    dates = pc.unique(ids.filter(is_date := matching(ids, _DATE) | _are_day_numbers(ids)))
    if len(dates) and not is_date.all():  # Samples may well be named by their dates.
        report.warn(
            "date_like_ids",
            f"{examples(dates[:10].to_pylist(), len(dates), shown=10)} look like {_DATE_CAUSE}. "
            "They were kept as they are and will match no gene; restore the symbols.",
        )


def _are_day_numbers(ids: pa.Array) -> Mask:
    """Excel's numbers, from 2000 to 2036, for the days that symbols such as MARCH1 become."""
    lengths = pc.binary_length(ids).to_numpy()
    found = pc.ascii_is_decimal(ids).to_numpy(zero_copy_only=False)
    if not 0 < 2 * found.sum() < len(ids):  # Among numbers, they are numbers.
        return np.zeros_like(found)
    found = found & (lengths == 5)
    serials = ids.filter(found).cast(pa.int64()).to_numpy()
    days = np.datetime64("1899-12-30") + serials
    months = days.astype("datetime64[M]")
    last_days = _LAST_SYMBOLS[months.astype(np.int64) % 12]
    is_symbol = ((days - months).astype(np.int64) < last_days) & (serials >= 36_526)
    is_symbol &= serials < 50_000
    # Entrez ids that stand in for symbols fall on such days only now and then.
    found[found] = is_symbol & (2 * is_symbol.sum() > len(serials))
    return found


def _chosen(table: Table, column: int) -> int:
    table.report.warn(
        "id_column_guessed",
        f"the ids were taken from column {quoted(table.name(column))}, as the first column "
        "does not seem to be meant. Set id_column to choose another.",
    )
    return column


def is_distinct(cells: list[str]) -> bool:
    return all(cells) and len(set(cells)) == len(cells)


def _has_numbers(cells: list[str]) -> bool:
    return sum(map(resembles_number, cells)) > len(cells) / 2
