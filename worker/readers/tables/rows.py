"""A batch of a table's rows, as text or as a binary file's columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from app.store.csv_export import remove_guard
from worker.readers.text.cells import Indices, Mask


@dataclass
class Rows:
    """A batch of rows of one width, their cells end to end."""

    cells: pa.StringArray
    lines: Indices
    width: int

    def __len__(self) -> int:
        return len(self.lines)

    def texts(self, column: int, rows: slice) -> pa.StringArray:
        return self.cells.take(np.arange(*rows.indices(len(self))) * self.width + column)

    def cell(self, row: int, column: int) -> str:
        return self.texts(column, slice(row, row + 1))[0].as_py()

    def column(self, column: int) -> pa.StringArray:
        return remove_guard(self.texts(column, slice(None)))


class TypedRows(Rows):
    """From columns of any type. Null is empty, and numbers become text only on demand."""

    def __init__(self, columns: Sequence[pa.Array], lines: Indices) -> None:
        if any(len(column) != len(lines) for column in columns):
            raise ValueError("The columns differ in length.")
        self.lines, self.width = lines, len(columns)
        # Not narrower floats: their 0.1 means 0.1, which only its text says.
        self._is_number = np.array(
            [pa.types.is_float64(each.type) or pa.types.is_integer(each.type) for each in columns]
        )
        self._columns = [
            column if is_number else column.cast(pa.string())
            for column, is_number in zip(columns, self._is_number, strict=True)
        ]

    @cached_property
    def cells(self) -> pa.StringArray:
        cells = pa.concat_arrays([each.cast(pa.string()) for each in self._columns]).fill_null("")
        return cells.take(np.arange(len(cells)).reshape(self.width, len(self)).T.ravel())

    def texts(self, column: int, rows: slice) -> pa.StringArray:
        return self._columns[column][rows].cast(pa.string()).fill_null("")

    def numbers(self, wanted: Mask) -> NDArray[np.float64] | None:
        """Rows x width, NaN where not `wanted`; None if a wanted column is text."""
        if not self._is_number[wanted].all():
            return None
        by_column = np.full((self.width, len(self)), np.nan)
        for column in np.flatnonzero(wanted):
            by_column[column] = self._columns[column].to_numpy(zero_copy_only=False)
        return np.ascontiguousarray(by_column.T)
