"""Which column holds the ids, and what ids must satisfy."""

from collections.abc import Callable
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.specs import limits
from app.specs.notices import examples, quoted
from worker.readers.report import Report
from worker.readers.tables.annotation import are_unassigned_reads
from worker.readers.tables.names import names_ids
from worker.readers.tables.numbers import matching, resembles_number
from worker.readers.tables.table import Table
from worker.readers.text.header import COLUMNS_SAMPLED, id_pattern, looks_like_data

# What R, readr and pandas call a column of row numbers, also after reading it back.
_UNNAMED = ("", "X", "...1", "Unnamed: 0")
_MONTH = "(jan|feb|mar|mär|mrz|apr|may|jun|jul|aug|sep|sept|oct|okt|nov|dec|dez)"
_DATE = (
    rf"(?i)^(\d\d?[-./ ] ?{_MONTH}([-./ ]\d+)?|{_MONTH}[-/ ]\d\d"
    r"|\d{4}-\d\d-\d\d( 00:00:00)?|\d\d?[/.]\d\d?[/.]\d{4})$"
)
_DATE_CAUSE = "gene symbols that Excel turned into dates (SEPT2 into 2-Sep)"


def choose_id_column(table: Table, requested: str | None) -> int:
    """The first column, unless the user names another or the first cannot be meant."""
    if requested:
        return table.find_column(requested, "id_column")
    if table.id_column is not None:
        return table.id_column
    if names_ids(table.name(0)):
        return 0
    top = table.sample(0)
    if has_row_labels(table):
        following = table.sample(1)
        is_count = any(top == [str(i + start) for i in range(len(top))] for start in (0, 1))
        is_text = not any(map(resembles_number, following))
        is_named, is_unique = names_ids(table.name(1)), is_distinct(following)
        if (is_named and (is_count or is_unique)) or (is_count and is_unique and is_text):
            return _chosen(table, 1)
        if is_count:
            table.report.warn(
                "id_column_guessed",
                "the first column looks like row numbers but was taken for the ids. "
                "Set id_column if another column holds them.",
            )
    elif table.name(0) and (not is_distinct(top) or _has_numbers(top)):
        for column in (*range(1, min(len(table.names), COLUMNS_SAMPLED)), len(table.names) - 1):
            if names_ids(table.name(column)) and is_distinct(table.sample(column)):
                return _chosen(table, column)
    return 0


def has_row_labels(table: Table) -> bool:
    """Whether the first column is one that R or pandas added: row numbers, or the ids again."""
    if len(table.names) < 3 or table.name(0) not in _UNNAMED:
        return False
    top = table.sample(0)
    return all(map(str.isdecimal, top)) or (names_ids(table.name(1)) and top == table.sample(1))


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
        raise report.error(
            "duplicate_id", f"{message} Rename, merge or remove the repeats.", place(second)
        )
    warn_of_dates(ids, report)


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
    dates = pc.unique(ids.filter(is_date := matching(ids, _DATE)))
    if len(dates) and not is_date.all():  # Samples may well be named by their dates.
        report.warn(
            "date_like_ids",
            f"{examples(dates[:10].to_pylist(), len(dates), shown=10)} look like {_DATE_CAUSE}. "
            "They were kept as they are and will match no gene; restore the symbols.",
        )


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
