"""A table of numbers with ids on both sides, streamed to disk as it is read."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from jointpls.io.datafiles import VALUES_FILE, save_alleles, save_matrix_ids
from jointpls.io.readers.kinds.overlap import consume
from jointpls.io.readers.kinds.strays import refuse_strays
from jointpls.io.readers.kinds.values_file import (
    Variation,
    check_cells,
    finish_values,
    start_values,
)
from jointpls.io.readers.report import Report
from jointpls.io.readers.tables.annotation import (
    annotation_columns,
    are_summaries,
    are_unassigned_reads,
    count_label_rows,
    samples_side,
)
from jointpls.io.readers.tables.ids import (
    check_ids,
    choose_id_column,
    has_row_labels,
    numbered,
    require_header,
)
from jointpls.io.readers.tables.names import names_ids
from jointpls.io.readers.tables.numbers import NumberReader, are_simple_fractions, resemble_numbers
from jointpls.io.readers.tables.rows import RowBatch, TypedRows
from jointpls.io.readers.tables.table import HeldColumns, Table
from jointpls.io.readers.text.cells import Indices, Mask
from jointpls.notices import quoted
from jointpls.request.datasets import DatasetSpec, Orientation

_NOUNS = {
    "rows": ("sample id", "feature id"),
    "columns": ("feature id", "sample id"),
    None: ("row id", "column id"),
}


def read_matrix(table: Table, spec: DatasetSpec, folder: Path, max_bytes: int) -> None:
    """Store the values and their ids in `folder`, in at most `max_bytes`."""
    table.require_rows()
    table = replace(table, samples_in=spec.samples_in or table.samples_in)
    id_column = choose_id_column(table, spec.id_column)
    if not spec.id_column and table.id_column is None:
        require_header(table, id_column)
        _require_id_column(table, id_column)
    reader = _ValueReader(table, id_column)
    variation = Variation(table.samples_in)
    row_ids, lines, skipped = _stream(table, reader, variation, folder / VALUES_FILE, max_bytes)

    samples_in = variation.samples_in or _opposite_unassigned_reads(skipped, table.names)
    report, (row_noun, column_noun) = table.report, _NOUNS[samples_in]
    keep = reader.wanted & ~reader.has_text
    _refuse_shifted_header(table, keep)
    columns = np.flatnonzero(keep)
    column_ids = table.names.filter(keep)
    if table.repeats_features and samples_in == "rows":
        column_ids = _told_apart(column_ids, report)
    elif table.repeats_features:
        row_ids = _told_apart(row_ids, report)
    check_ids(
        column_ids,
        column_noun,
        lambda i: f"line {table.header_line}, column {columns[i] + 1}",
        report,
    )
    check_ids(row_ids, row_noun, lambda i: f"line {lines[i]}", report)
    left_out = table.names.filter(~keep & (np.arange(len(keep)) != id_column))
    report.warn_of("annotation_columns", "columns of text or annotation were left out", left_out)
    blank = table.names.filter(keep & ~reader.has_number)
    report.warn_of("empty_columns", "columns without any value were kept as missing", blank)
    variation.warn_of_constants(row_ids, column_ids, report, keep[reader.wanted])

    is_wide = len(column_ids) > len(row_ids)
    by_column = samples_in == "rows" if samples_in else is_wide
    finish_values(folder / VALUES_FILE, len(row_ids), keep[reader.wanted], by_column=by_column)
    corner = table.name(id_column)
    save_matrix_ids(
        folder, row_ids, column_ids, corner, samples_in, are_intensities=table.are_intensities
    )
    if table.alleles:
        save_alleles(folder, table.alleles())
    if table.annotation is None and (side := samples_side(table, id_column)):
        refuse_strays(folder, side, report)


def _told_apart(ids: pa.Array, report: Report) -> pa.Array:
    distinct = numbered(ids)
    finding = "features that repeat an earlier name were numbered"
    report.warn_of("features_numbered", finding, distinct.filter(pc.not_equal(ids, distinct)))
    return distinct


def _opposite_unassigned_reads(row_ids: pa.Array, column_ids: pa.Array) -> Orientation | None:
    if are_unassigned_reads(row_ids).any():
        return "columns"
    return "rows" if are_unassigned_reads(column_ids).any() else None


class _ValueReader:
    """Reads batches, and holds each column to being all numbers or all text."""

    def __init__(self, table: Table, id_column: int) -> None:
        self.table = table
        self.id_column = id_column
        self.numbers = NumberReader(table.separator, table.report)
        self.wanted = ~are_summaries(table.names)
        if self.wanted.sum() < 3:  # A "Total" of fewer than two columns is a measurement.
            self.wanted[:] = True
        annotation = table.annotation
        if annotation is None:
            annotation = annotation_columns(table, id_column)
        self.wanted[[id_column, *annotation]] = False
        self.wanted[0] &= not has_row_labels(table)
        self.has_number = np.zeros_like(self.wanted)
        self.has_text = np.zeros_like(self.wanted)
        # The cells that first showed a column to be text, should a number follow batches later.
        self._first_texts: list[tuple[Indices, pa.Array, pa.Array, Indices]] = []

    def read(self, rows: RowBatch) -> tuple[NDArray[np.float64], Mask]:
        """The values of a batch, and which cells are text."""
        if not isinstance(rows, TypedRows):
            return self._parse(rows, np.arange(rows.width), rows.cells)
        values = rows.numbers(self.wanted)
        is_text = np.zeros(values.shape, np.bool_)
        if (columns := np.flatnonzero(self.wanted & ~rows.is_number)).size:
            parsed = self._parse(rows, columns, rows.select(columns).cells)
            values[:, columns], is_text[:, columns] = parsed
        return values, is_text

    def _parse(
        self, rows: RowBatch, columns: Indices, cells: pa.Array
    ) -> tuple[NDArray[np.float64], Mask]:
        def place(index: int) -> str:
            row, column = divmod(index, len(columns))
            return self._place_of(rows, row * rows.width + columns[column])

        wanted, texts = (np.tile(each[columns], len(rows)) for each in (self.wanted, self.has_text))
        values, is_text = self.numbers.read(cells, wanted, texts, place)
        return values.reshape(-1, len(columns)), is_text.reshape(-1, len(columns))

    def check(
        self, rows: RowBatch, values: NDArray[np.float64], is_number: Mask, is_text: Mask
    ) -> None:
        if (is_infinite := np.isinf(values)).any():
            index = int(is_infinite.argmax())
            raise self.table.report.error(
                "infinite_value",
                f"{quoted(rows.cells[index].as_py())} is infinite, as the log of zero is. Add an "
                "offset before taking logs, or leave the cell empty to mark it as missing.",
                self._place_of(rows, index),
            )
        self.has_number |= is_number.any(axis=0)
        if is_text.any():
            self._note_texts(rows, is_text)
        if (is_mixed := self.has_number & self.has_text).any():
            columns, texts, ids, lines = next(t for t in self._first_texts if is_mixed[t[0]].any())
            i = int(is_mixed[columns].argmax())
            raise self.numbers.not_a_number(
                texts[i].as_py(), self._place(lines[i], ids[i].as_py(), columns[i])
            )

    def _note_texts(self, rows: RowBatch, is_text: Mask) -> None:
        columns = np.flatnonzero(is_text.any(axis=0) & ~self.has_text)
        if not columns.size:
            return
        first_rows = is_text[:, columns].argmax(axis=0)
        texts = rows.cells.take(first_rows * rows.width + columns)
        ids = rows.column(self.id_column).dictionary_encode().take(first_rows)
        self._first_texts.append((columns, texts, ids, rows.lines[first_rows]))
        self.has_text[columns] = True
        self.has_number[columns] |= are_simple_fractions(texts)  # Misspelt, but not annotation.

    def _place_of(self, rows: RowBatch, index: int) -> str:
        row, column = divmod(index, rows.width)
        return self._place(rows.lines[row], rows.cell(row, self.id_column), column)

    def _place(self, line: int, row_id: str, column: int) -> str:
        return f"line {line}, row {quoted(row_id)}, column {quoted(self.table.name(column))}"


def _stream(
    table: Table, reader: _ValueReader, variation: Variation, path: Path, max_bytes: int
) -> tuple[pa.Array, Indices, pa.Array]:
    """Write the rows of measurements to `path`; return their ids and lines, and the other ids."""
    report = table.report
    kept, left_out, empty = (HeldColumns(1, report) for _ in range(3))

    def labelled(rows: RowBatch) -> tuple[RowBatch, pa.Array, Mask]:
        ids = rows.column(reader.id_column)
        return rows, ids, are_summaries(ids)

    def store(batch: tuple[RowBatch, pa.Array, Mask]) -> None:
        rows, ids, skip = batch
        values, is_text = reader.read(rows)
        is_number = ~np.isnan(values)
        if rows is table.first:
            skip[: count_label_rows(table, reader.id_column, is_number, is_text)] = True
        values[skip], is_number[skip], is_text[skip] = np.nan, False, False
        reader.check(rows, values, is_number, is_text)
        is_empty = ~skip & ~is_number.any(axis=1)
        for held, chosen in ((kept, ~skip), (left_out, skip), (empty, is_empty)):
            held.add([ids.filter(chosen)], rows.lines[chosen])
        values = values.compress(reader.wanted, axis=1)
        values = values[~skip] if skip.any() else values
        variation.add(values)
        check_cells(file.tell() // values.itemsize + values.size, max_bytes, report)
        file.write(values.data)

    with path.open("wb") as file:
        start_values(file)
        consume(map(labelled, table.batches()), store)
    if not reader.has_number.any():
        raise report.error(
            "no_numbers",
            "no column holds numbers. A matrix has ids and then measurements; upload a sample "
            "sheet as kind=samples and a map as kind=groups.",
        )
    skipped, blank = (held.finish()[0][0] for held in (left_out, empty))
    report.warn_of("annotation_rows", "rows of labels, units or totals were left out", skipped)
    report.warn_of("empty_rows", "rows without any value were kept as missing", blank)
    (row_ids,), lines = kept.finish()
    return row_ids, lines, skipped


def _require_id_column(table: Table, id_column: int) -> None:
    """Without ids, the first column of measurements would be taken for them."""
    name, cells = table.name(id_column), pa.array(table.sample(id_column))
    if not name or names_ids(name) or resemble_numbers(cells).mean() <= 0.5:
        return
    found = f"column {quoted(name)} holds numbers, such as {quoted(cells[0].as_py())}"
    if are_simple_fractions(cells).any():
        raise table.report.error(
            "no_ids",
            f"{found}, where ids are expected. Add a first column of ids, or set id_column to "
            "the column that has them.",
        )
    table.report.warn("id_column_guessed", f"{found}. They were taken for ids, not for values.")


def _refuse_shifted_header(table: Table, keep: Mask) -> None:
    if keep[-1] and not table.name(len(keep) - 1) and table.name(0):
        raise table.report.error(
            "empty_id",
            "the last column has no name. Name or remove it. If the header is shifted, as when "
            "Excel opens a table from R, insert a cell before its first name.",
            f"line {table.header_line}, column {len(keep)}",
        )
