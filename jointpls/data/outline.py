"""A dataset as it was understood: as CSV, and by its size and first cells."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from jointpls.data.dataset import Dataset, Matrix
from jointpls.io.csv_export import csv_cells, header_line, matrix_lines, table_to_csv
from jointpls_engine.linalg.algebra import Array

PREVIEW_ROWS, PREVIEW_COLUMNS, PREVIEW_CHARACTERS = 5, 6, 200
FEW_CLASSES = 20
_NUMBER = r"^[-+]?[\d.]+([eE][-+]?\d+)?$"


def render_csv(dataset: Dataset) -> Iterator[bytes]:
    """The dataset as it was understood, in chunks."""
    if not dataset.matrix:
        yield from table_to_csv(_shown_table(dataset))
        return
    values, row_ids, header = _shown_matrix(dataset.matrix)
    yield header_line(header)
    yield from matrix_lines(row_ids, values)


def shape_of(dataset: Dataset) -> tuple[int, int]:
    """The rows and value columns of `render_csv`."""
    rows, columns = (
        _shown_matrix(dataset.matrix)[0] if dataset.matrix else _shown_table(dataset)
    ).shape
    return rows, columns - (not dataset.matrix)


def preview(dataset: Dataset) -> list[list[str]]:
    """The first cells of `render_csv`, header first."""
    if dataset.matrix:
        values, row_ids, header = _shown_matrix(dataset.matrix)
        names = header[:PREVIEW_COLUMNS].to_pylist()
        corner = values[:PREVIEW_ROWS, : PREVIEW_COLUMNS - 1]
        columns = [row_ids[:PREVIEW_ROWS], *(csv_cells(pa.array(c)) for c in corner.T)]
    else:
        table = _shown_table(dataset)
        names = table.column_names[:PREVIEW_COLUMNS]
        columns = [table[name][:PREVIEW_ROWS].cast(pa.string()) for name in names]
    rows = zip(*(column.to_pylist() for column in columns), strict=True)
    return [[_shortened(cell or "") for cell in row] for row in (names, *rows)]


def class_counts(dataset: Dataset) -> dict[str, int]:
    """The columns of a sheet that hold many different words, by their case-folded names."""
    if dataset.spec.kind != "samples":
        return {}
    sheet, counts = dataset.sheet, {}
    for name, column in zip(sheet.column_names[1:], sheet.columns[1:], strict=True):
        if len(cells := column.unique()) > FEW_CLASSES:
            words = len(cells) - pc.sum(pc.match_substring_regex(cells, _NUMBER)).as_py()
            counts[_shortened(name.casefold())] = words
    return {name: count for name, count in counts.items() if count > FEW_CLASSES}


def _shortened(cell: str) -> str:
    """A preview lives in the database, and is part of every list of datasets."""
    return cell if len(cell) <= PREVIEW_CHARACTERS else f"{cell[:PREVIEW_CHARACTERS]}…"


def _shown_matrix(matrix: Matrix) -> tuple[Array, pa.Array, pa.Array]:
    """Values, row ids and header, with the samples in rows if we know where they are."""
    values, row_ids, column_ids = matrix.read(), matrix.row_ids, matrix.column_ids
    if matrix.samples_in == "columns":
        values, row_ids, column_ids = values.T, column_ids, row_ids
    corner = pa.array(["sample" if matrix.samples_in else "id"])
    return values, row_ids, pa.concat_arrays([corner, column_ids])


def _shown_table(dataset: Dataset) -> pa.Table:
    if (regions := dataset.regions) is not None:
        # A strand is no formula. As bytes, it is exported without the apostrophe that text gets.
        strands = regions["strand"].cast(pa.binary())
        return regions.drop_columns("strand").append_column("strand", strands)
    return dataset.sheet if dataset.spec.kind == "samples" else dataset.pairs
