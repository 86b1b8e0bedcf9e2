"""The files of a result before they are text, and the text that each is rendered as."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Self, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jointpls.io.csv_export import header_line, matrix_lines, table_to_csv, text_bytes
from jointpls_engine.linalg.algebra import Array, Indices

SUMMARY, MODEL = "summary.json", "model.npz"
# These two are made from the others when they are asked for.
REPORT, MANIFEST = "report.html", "result.json"
WIDE_CELLS = 1 << 22
COLUMNS_GATHERED = 512
MEDIA_TYPES = {
    ".csv": "text/csv; charset=utf-8",
    ".html": "text/html; charset=utf-8",
    ".json": "application/json",
    ".npz": "application/octet-stream",
}


@dataclass(frozen=True)
class Wide:
    """A table of samples with too many columns to hold each on its own."""

    sample_ids: pa.Array
    column_ids: pa.Array
    runs: Callable[[], Iterator[Array]]  # of rows

    @classmethod
    def of(
        cls,
        sample_ids: pa.Array,
        column_ids: pa.Array,
        values: Array,
        order: Indices,
    ) -> Self:
        """From `values` (samples, columns), whose rows are to come in this `order`."""

        def runs() -> Iterator[Array]:
            step = max(1, WIDE_CELLS // len(column_ids))
            for own in (order[start : start + step] for start in range(0, order.size, step)):
                cells = np.empty((own.size, len(column_ids)))
                # A few columns at a time, which stay in cache where a row's cells lie far apart.
                for left in range(0, len(column_ids), COLUMNS_GATHERED):
                    columns = slice(left, left + COLUMNS_GATHERED)
                    cells[:, columns] = values[own, columns]
                yield cells

        return cls(sample_ids.take(order), column_ids, runs)

    @property
    def header(self) -> pa.Array:
        return pa.concat_arrays([pa.array(["sample"]), self.column_ids])

    def leading(self, count: int) -> pa.Table:
        """The samples' ids and the first `count` columns."""
        cells = np.vstack([rows[:, :count] for rows in self.runs()])
        return pa.table([self.sample_ids, *cells.T.copy()], self.header[: count + 1].to_pylist())

    def labelled_runs(self) -> Iterator[tuple[pa.Array, Array]]:
        start = 0
        for rows in self.runs():
            yield self.sample_ids[start : (start := start + len(rows))], rows


Content: TypeAlias = pa.Table | Wide | bytes
Tables = dict[str, pa.Table | Wide]


class LazyContents(Mapping[str, Content]):
    """Files that are loaded when they are first asked for."""

    def __init__(self, loaders: Mapping[str, Callable[[], Content]]) -> None:
        self._loaders, self._loaded = loaders, dict[str, Content]()

    def __getitem__(self, path: str) -> Content:
        if path not in self._loaded:
            self._loaded[path] = self._loaders[path]()
        return self._loaded[path]

    def __contains__(self, path: object) -> bool:
        return path in self._loaders

    def __iter__(self) -> Iterator[str]:
        return iter(self._loaders)

    def __len__(self) -> int:
        return len(self._loaders)


def media_type(path: str) -> str:
    return MEDIA_TYPES.get(PurePosixPath(path).suffix, "text/plain; charset=utf-8")


def render(path: str, content: Content) -> Iterator[bytes]:
    """The file at `path`, in chunks."""
    if isinstance(content, bytes):
        yield content
    elif isinstance(content, Wide):
        yield header_line(content.header)
        for run in content.labelled_runs():
            yield from matrix_lines(*run)
    elif path.endswith(".csv"):
        yield from table_to_csv(content)
    else:
        if path.endswith(".rnk"):
            content = content.sort_by([("score", "descending"), ("gene", "ascending")])
        for batch in content.to_batches():
            line = pc.binary_join_element_wise(*map(_tab_cells, batch.columns), "\t")
            yield text_bytes(pc.binary_join_element_wise(line, "\n", ""))


def _tab_cells(column: pa.Array) -> pa.Array:
    """Gene list formats cannot quote, so a tab or line break inside an id becomes a space."""
    if pa.types.is_list(column.type):
        cells = pa.ListArray.from_arrays(column.offsets, _tab_cells(column.values))
        return pc.binary_join(cells, "\t")
    return pc.replace_substring_regex(column.cast(pa.string()), r"[\t\r\n]", " ")
