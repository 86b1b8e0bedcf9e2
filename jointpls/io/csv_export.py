"""Arrow columns as CSV, without a Python step per cell."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

CELLS_PER_CHUNK = 500_000

_FORMULA_START = r"[=+\-@\t\r]"
_PLAIN_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_STARTS_FORMULA = np.isin(np.arange(256), list(b"=+-@\t\r"))


def table_to_csv(table: pa.Table) -> Iterator[bytes]:
    """The table with its header, in chunks. Numbers round-trip; null and NaN are empty."""
    yield header_line(pa.array(table.column_names, pa.string()))
    for batch in table.to_batches(max(1, CELLS_PER_CHUNK // table.num_columns)):
        yield join_lines([csv_cells(column) for column in batch.columns])


def matrix_lines(row_ids: pa.Array, values: NDArray[np.float64]) -> Iterator[bytes]:
    """Rows of numbers after their ids, in chunks. It is quick however many columns there are."""
    width = values.shape[1]
    step = max(1, CELLS_PER_CHUNK // width)
    for start in range(0, len(values), step):
        cells = csv_cells(pa.array(values[start : start + step].ravel()))
        yield join_lines([csv_cells(row_ids[start : start + step]), join_cells(cells, width)])


def header_line(names: pa.Array) -> bytes:
    return join_lines([join_cells(csv_cells(names), len(names))])


def csv_cells(column: pa.Array) -> pa.Array:
    """Each value as it stands between the commas."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
    cells = column.cast(pa.string()).fill_null("")
    is_text = pa.types.is_string(column.type) or pa.types.is_large_string(column.type)
    return _quote(_guard(cells)) if is_text else cells


def join_cells(cells: pa.Array, width: int) -> pa.Array:
    """Every `width` cells joined by commas."""
    starts = np.arange(0, len(cells) + 1, width, dtype=np.int32)
    return pc.binary_join(pa.ListArray.from_arrays(starts, cells), ",")


def join_lines(columns: list[pa.Array]) -> bytes:
    """Columns of finished cells as lines."""
    *leading, last = columns
    if not leading:
        last = pc.if_else(pc.equal(last, ""), '""', last)  # Readers skip a blank line.
    last = pc.binary_join_element_wise(last, "\n", "")
    return text_bytes(pc.binary_join_element_wise(*leading, last, ","))


def text_bytes(texts: pa.Array) -> bytes:
    """All the texts end to end."""
    offsets, data = text_buffers(texts)
    return data[offsets[0] : offsets[-1]].tobytes()


def needs_guard(texts: pa.Array) -> bool:
    """Whether the CSV puts an apostrophe before any of these texts."""
    if isinstance(texts, pa.ChunkedArray):
        return any(needs_guard(chunk) for chunk in texts.chunks)
    if pa.types.is_dictionary(texts.type):
        return needs_guard(texts.dictionary) and needs_guard(texts.dictionary_decode())
    texts = texts.cast(pa.string())
    offsets, data = text_buffers(texts)
    if not data.size:
        return False
    # An empty text shows its neighbour's first byte; the exact test below clears it.
    suspect = _STARTS_FORMULA.take(data.take(offsets[:-1], mode="clip"))
    return bool(suspect.any() and pc.any(_is_formula(texts.filter(suspect))).as_py())


def remove_guard(texts: pa.Array) -> pa.Array:
    """Texts from one of our own exports, as they were before it."""
    if b"'" not in text_bytes(texts):
        return texts
    return pc.replace_substring_regex(texts, f"^'({_FORMULA_START})", r"\1")


def _is_formula(texts: pa.Array) -> pa.Array:
    return pc.and_not(
        pc.match_substring_regex(texts, f"^{_FORMULA_START}"),
        pc.match_substring_regex(texts, _PLAIN_NUMBER),
    )


def _guard(texts: pa.Array) -> pa.Array:
    if not needs_guard(texts):
        return texts
    return pc.if_else(_is_formula(texts), pc.binary_join_element_wise("'", texts, ""), texts)


def _quote(texts: pa.Array) -> pa.Array:
    content = text_bytes(texts)
    if not any(special in content for special in b',"\r\n'):
        return texts
    enclosed = pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(texts, r'[,"\r\n]'), enclosed, texts)


def text_buffers(texts: pa.Array) -> tuple[NDArray[np.int32], NDArray[np.uint8]]:
    """Views of a string array: text i is `data[offsets[i] : offsets[i + 1]]`."""
    if not len(texts):
        return np.zeros(1, np.int32), np.zeros(0, np.uint8)
    _, offsets, data = texts.buffers()
    return (
        np.frombuffer(offsets, np.int32, len(texts) + 1, 4 * texts.offset),
        np.frombuffer(data or b"", np.uint8),
    )
