"""Rows of numbers streamed into a .npy file in bounded memory, and which features never vary."""

import io
import os
from pathlib import Path
from typing import IO, BinaryIO

import numpy as np
import pyarrow as pa
from numpy.lib.format import write_array_header_1_0
from numpy.typing import NDArray

from jointpls.io.readers.report import Report
from jointpls.io.readers.text.cells import Mask
from jointpls.request.datasets import Orientation

TILE_SIDE = 1024
_HEADER_BYTES = 128
_ITEM_BYTES = 8


def check_cells(count: int, max_bytes: int, report: Report) -> None:
    """However few bytes a cell had in the upload, it is stored in eight."""
    if count * _ITEM_BYTES > max_bytes:
        raise report.error(
            "too_large",
            f"at {_ITEM_BYTES} bytes a cell, the values are over the limit of {max_bytes:,} bytes. "
            "Remove features that you do not need, or ask for a higher limit.",
        )


def start_values(file: BinaryIO) -> None:
    """Leave room for the header, which needs the final shape. Then write float64 rows."""
    file.write(bytes(_HEADER_BYTES))


def finish_values(path: Path, rows: int, keep: Mask, *, by_column: bool) -> None:
    """Keep only the columns in `keep`, and make columns contiguous if `by_column`."""
    if by_column or not keep.all():
        streamed = path.rename(path.with_suffix(".rows"))
        with streamed.open("rb", buffering=0) as source, path.open("wb") as target:
            copy_tiles(source.fileno(), target, rows, keep, by_column=by_column)
        streamed.unlink()
    header = io.BytesIO()
    shape = rows, int(keep.sum())
    write_array_header_1_0(header, {"descr": "<f8", "fortran_order": by_column, "shape": shape})
    assert header.tell() == _HEADER_BYTES
    with path.open("r+b") as file:
        file.write(header.getvalue())


def copy_tiles(
    source: int,
    target: IO[bytes],
    rows: int,
    keep: Mask,
    *,
    by_column: bool,
    start: int = _HEADER_BYTES,
) -> None:
    """Copy the columns in `keep`, transposed if `by_column`. Values begin at byte `start`."""
    # Read and written rather than mapped: mapped pages would count as the process's memory.
    columns, kept = len(keep), int(keep.sum())
    height = min(rows, max(TILE_SIDE, TILE_SIDE**2 // columns))
    width = TILE_SIDE**2 // height
    for top in range(0, rows, height):
        done = 0
        for left in range(0, columns, width):
            wanted = keep[left : left + width]
            tile = np.empty((min(height, rows - top), len(wanted)))
            for run, offset in _runs(tile, top, left, columns):
                if os.preadv(source, [run.data], start + offset) < run.nbytes:
                    raise OSError("The streamed values are incomplete.")
            tile = tile if wanted.all() else tile[:, wanted]
            if by_column:
                runs = _runs(np.ascontiguousarray(tile.T), done, top, rows)
            else:
                runs = _runs(np.ascontiguousarray(tile), top, done, kept)
            for run, offset in runs:
                target.seek(start + offset)
                target.write(run.data)
            done += tile.shape[1]


def _runs(
    tile: NDArray[np.float64], top: int, left: int, stride: int
) -> list[tuple[NDArray[np.float64], int]]:
    """A tile's contiguous pieces in a file of `stride` values a row, with their offsets."""
    pieces = [tile.ravel()] if tile.shape[1] == stride else tile
    return [
        (piece, ((top + row) * stride + left) * _ITEM_BYTES) for row, piece in enumerate(pieces)
    ]


class Variation:
    """The least and the greatest value of each feature, if it is known where the features are."""

    def __init__(self, samples_in: Orientation | None) -> None:
        self.samples_in = samples_in
        self._lows: list[NDArray[np.float64]] = []
        self._highs: list[NDArray[np.float64]] = []

    def add(self, rows: NDArray[np.float64]) -> None:
        if not self.samples_in or not rows.size:
            return
        for extremes, extreme in ((self._lows, np.fmin), (self._highs, np.fmax)):
            found = extreme.reduce(rows, axis=0 if self.samples_in == "rows" else 1)
            if self.samples_in == "rows" and extremes:
                found = extreme(found, extremes.pop())
            extremes.append(found)

    def warn_of_constants(
        self, row_ids: pa.Array, column_ids: pa.Array, report: Report, kept: Mask | None = None
    ) -> None:
        """`kept` marks the columns that have `column_ids`, if not all do."""
        by_row = self.samples_in == "rows"
        samples, features = (row_ids, column_ids) if by_row else (column_ids, row_ids)
        if not self._lows or len(samples) < 2:
            return
        is_constant = ~(np.concatenate(self._lows) < np.concatenate(self._highs))
        report.warn_of(
            "constant_features",
            "features that do not vary were kept, but cannot be scaled or selected",
            features.filter(is_constant[kept] if by_row and kept is not None else is_constant),
        )
