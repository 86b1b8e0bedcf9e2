"""HDF5 files, opened safely, and their matrices, dense or in compressed rows."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from jointpls import limits
from jointpls.io.datafiles import VALUES_FILE, save_matrix_ids
from jointpls.io.readers.containers.binary import damage_reported
from jointpls.io.readers.kinds.values_file import (
    Variation,
    check_cells,
    finish_values,
    start_values,
)
from jointpls.io.readers.report import Report
from jointpls.io.readers.tables.table import check_held, check_rows
from jointpls.io.readers.text.lines import check_size
from jointpls.notices import InputError, examples, quoted
from jointpls.request.datasets import Orientation

if TYPE_CHECKING:
    from h5py import Dataset, Group

WHAT = "an AnnData (.h5ad) or BIOM file"
_PARTS_READ = ("X", "layers", "obs", "var", "observation", "sample")


@contextmanager
def opened(path: Path, report: Report, max_bytes: int) -> Iterator["Group"]:
    """The file, unless it links to others, is too large unpacked, or cannot be unpacked."""
    import h5py

    def inspect(name: str, link: object) -> None:
        # HDF5 can point into other files, which would be the server's.
        item = file[name] if isinstance(link, h5py.HardLink) else None
        if item is None or (isinstance(item, h5py.Dataset) and (item.external or item.is_virtual)):
            linked.append(name)
        elif isinstance(item, h5py.Dataset) and name.split("/")[0] in _PARTS_READ:
            sizes.append(item.nbytes)
            creation = item.id.get_create_plist()
            for number, _, _, title in map(creation.get_filter, range(creation.get_nfilters())):
                if not h5py.h5z.filter_avail(number):
                    filters[number] = title.decode(errors="replace") or f"filter {number}"

    linked: list[str] = []
    sizes: list[int] = []
    filters: dict[int, str] = {}
    with damage_reported(WHAT, report):
        file = h5py.File(path, "r", locking=False)
    with file:
        with damage_reported(WHAT, report):
            file.visititems_links(inspect)
        if filters:
            import hdf5plugin  # noqa: F401  Importing it gives HDF5 zstd, LZ4, Blosc and others.
        unknown = [title for number, title in filters.items() if not h5py.h5z.filter_avail(number)]
        if linked or unknown:
            raise unsupported(
                f"links to {examples(linked)}"
                if linked
                else f"is compressed by {examples(unknown)}",
                report,
            )
        check_size(sum(sizes), max_bytes, report)
        yield file


def unsupported(problem: str, report: Report) -> InputError:
    return report.error(
        "unsupported_format",
        f"this HDF5 file {problem}. Write it with AnnData's write_h5ad, or as CSV.",
    )


def check_loadable(arrays: Sequence["Dataset"], report: Report) -> None:
    """Ids and columns are loaded whole, and a small file can declare them to be of any size."""
    check_rows(max((array.size for array in arrays), default=0), report)
    check_held(sum(array.nbytes for array in arrays), report)


def store_rows(
    values: "Group | Dataset",
    row_ids: pa.Array,
    column_ids: pa.Array,
    samples_in: Orientation | None,
    folder: Path,
    report: Report,
    max_bytes: int,
    corner: str = "",
) -> None:
    """Store `values` (rows, columns): an array, or a group of `data`, `indices` and `indptr`."""
    if not len(row_ids) or not len(column_ids):
        raise report.error("no_rows", "there are no samples or no features. Export it again.")
    check_cells(len(row_ids) * len(column_ids), max_bytes, report)
    variation = Variation(samples_in)
    blocks = _row_blocks(values, len(row_ids), len(column_ids), report)
    with (folder / VALUES_FILE).open("wb") as target, closing(blocks):
        start_values(target)
        for top, rows in blocks:
            _refuse_infinities(rows, row_ids[top:], column_ids, report)
            variation.add(rows)
            target.write(rows.data)
    variation.warn_of_constants(row_ids, column_ids, report)
    keep = np.ones(len(column_ids), np.bool_)
    by_column = samples_in == "rows" if samples_in else len(column_ids) > len(row_ids)
    finish_values(folder / VALUES_FILE, len(row_ids), keep, by_column=by_column)
    save_matrix_ids(folder, row_ids, column_ids, corner, samples_in)


def _row_blocks(
    values: "Group | Dataset", height: int, width: int, report: Report
) -> Generator[tuple[int, NDArray[np.float64]]]:
    """Dense rows, a few at a time, each block with the index of its first."""
    step = max(1, limits.BATCH_CELLS // width)
    with damage_reported(WHAT, report):
        starts = (
            values["indptr"][: height + 2].astype(np.int64) if hasattr(values, "keys") else None
        )
        shape = values.shape if starts is None else (len(starts) - 1, width)
        if shape != (height, width):
            raise ValueError("The values do not fit obs and var.")
        for top in range(0, height, step):
            if starts is None:
                yield top, np.ascontiguousarray(values[top : top + step], np.float64)
                continue
            bounds = starts[top : top + step + 1]
            stored, count = slice(bounds[0], bounds[-1]), len(bounds) - 1
            if not 0 <= bounds[0] <= bounds[-1] <= bounds[0] + 2 * count * width:
                raise ValueError("The rows hold far more values than there are columns.")
            rows = np.repeat(np.arange(count), np.diff(bounds))
            cells = np.ravel_multi_index((rows, values["indices"][stored]), (count, width))
            dense = np.bincount(cells, values["data"][stored].astype(np.float64), count * width)
            yield top, dense.astype(np.float64, copy=False).reshape(count, width)


def _refuse_infinities(
    rows: NDArray[np.float64], row_ids: pa.Array, column_ids: pa.Array, report: Report
) -> None:
    if (is_infinite := np.isinf(rows)).any():
        row, column = np.argwhere(is_infinite)[0]
        raise report.error(
            "infinite_value",
            "the value is infinite, as the log of zero is. Add an offset before taking logs.",
            f"{quoted(row_ids[row].as_py())}, {quoted(column_ids[column].as_py())}",
        )
