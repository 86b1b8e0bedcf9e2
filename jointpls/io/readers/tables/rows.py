"""A batch of a table's rows, as text or as a binary file's columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from jointpls.io.csv_export import remove_guard
from jointpls.io.readers.text.cells import Indices, Mask


@dataclass
class RowBatch:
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

    def select(self, columns: Indices) -> "RowBatch":
        places = np.arange(len(self))[:, None] * self.width + columns
        return RowBatch(self.cells.take(places.ravel()), self.lines, len(columns))

    def filter(self, keep: Mask) -> "RowBatch":
        return RowBatch(
            self.cells.filter(np.repeat(keep, self.width)), self.lines[keep], self.width
        )


class TypedRows(RowBatch):
    """From columns of any type. Null is empty, and numbers become text only on demand."""

    def __init__(self, columns: Sequence[pa.Array], lines: Indices) -> None:
        if any(len(column) != len(lines) for column in columns):
            raise ValueError("The columns differ in length.")
        self.lines, self.width = lines, len(columns)
        # Not narrower floats: their 0.1 means 0.1, which only its text says.
        self.is_number = np.array(
            [pa.types.is_float64(each.type) or pa.types.is_integer(each.type) for each in columns]
        )
        self._columns = [
            column if is_number else column.cast(pa.string())
            for column, is_number in zip(columns, self.is_number, strict=True)
        ]

    @cached_property
    def cells(self) -> pa.StringArray:
        cells = pa.concat_arrays([each.cast(pa.string()) for each in self._columns]).fill_null("")
        return cells.take(np.arange(len(cells)).reshape(self.width, len(self)).T.ravel())

    def texts(self, column: int, rows: slice) -> pa.StringArray:
        return self._columns[column][rows].cast(pa.string()).fill_null("")

    def select(self, columns: Indices) -> RowBatch:
        return TypedRows([self._columns[column] for column in columns], self.lines)

    def filter(self, keep: Mask) -> RowBatch:
        return TypedRows([column.filter(keep) for column in self._columns], self.lines[keep])

    def numbers(self, wanted: Mask) -> NDArray[np.float64]:
        """Rows x width, NaN in the columns that are not `wanted` or are text."""
        by_column = np.full((self.width, len(self)), np.nan)
        for column in np.flatnonzero(wanted & self.is_number):
            by_column[column] = self._columns[column].to_numpy(zero_copy_only=False)
        return np.ascontiguousarray(by_column.T)


class BlockRows(TypedRows):
    """Numbers in one array (rows x width), so that width costs nothing, and a few other columns."""

    def __init__(
        self, block: NDArray[np.float64], others: Mapping[int, pa.Array], lines: Indices
    ) -> None:
        self.lines, self.width, self._block = lines, block.shape[1], block
        self._others = {column: each.cast(pa.string()) for column, each in others.items()}
        self.is_number = np.ones(self.width, np.bool_)
        self.is_number[list(others)] = False

    @cached_property
    def cells(self) -> pa.StringArray:
        numbers = pa.array(self._block.ravel(), from_pandas=True).cast(pa.string())
        places = np.arange(len(numbers)).reshape(-1, self.width)
        for number, column in enumerate(self._others):
            places[:, column] = len(numbers) + number * len(self) + np.arange(len(self))
        cells = pa.concat_arrays([numbers, *self._others.values()])
        return cells.take(places.ravel()).fill_null("")

    def texts(self, column: int, rows: slice) -> pa.StringArray:
        return self._array(column)[rows].cast(pa.string()).fill_null("")

    def select(self, columns: Indices) -> RowBatch:
        return TypedRows([self._array(column) for column in columns], self.lines)

    def filter(self, keep: Mask) -> RowBatch:
        others = {column: each.filter(keep) for column, each in self._others.items()}
        return BlockRows(self._block[keep], others, self.lines[keep])

    def numbers(self, wanted: Mask) -> NDArray[np.float64]:
        return np.where(wanted & self.is_number, self._block, np.nan)

    def _array(self, column: int) -> pa.Array:
        if column in self._others:
            return self._others[column]
        return pa.array(self._block[:, column], from_pandas=True)
