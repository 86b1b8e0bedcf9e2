"""A dataset as stored once read: flat .npy and Arrow files that open by memory mapping."""

import weakref
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from jointpls.data.dataset import ALLELES_SCHEMA, REGIONS_SCHEMA, Dataset, Matrix
from jointpls.io.versions import Format
from jointpls.request.datasets import DatasetSpec, Orientation

VALUES_FILE = "values.npy"
_ROW_IDS_FILE = "row_ids.arrow"
_COLUMN_IDS_FILE = "column_ids.arrow"
_SHEET_FILE = "sheet.arrow"
_GROUPS_FILE = "groups.arrow"
_REGIONS_FILE = "regions.arrow"
_ALLELES_FILE = "alleles.arrow"
_VERSION_KEY = b"jointpls_format"
_SAMPLES_IN_KEY = b"samples_in"
_INTENSITIES_KEY = b"intensities"
_ROW_NUMBERS_KEY = b"row_numbers"
_SETS_KEY = b"gene_sets"

# A step is given each of a dataset's Arrow tables.
DATASETS: Format[pa.Table] = Format()


def open_dataset(folder: Path, spec: DatasetSpec, sha256: str = "") -> Dataset:
    """What a reader stored in `folder`. The values of a matrix are mapped when they are read."""

    def table(name: str) -> pa.Table | None:
        return _read_table(path) if (path := folder / name).exists() else None

    match spec.kind:
        case "matrix":
            regions, alleles = table(_REGIONS_FILE), table(_ALLELES_FILE)
            return Dataset(spec, sha256, load_matrix(folder), regions=regions, alleles=alleles)
        case "regions":
            return Dataset(spec, sha256, regions=_read_table(folder / _REGIONS_FILE))
        case "samples":
            sheet = _read_table(folder / _SHEET_FILE)
            is_marked = _ROW_NUMBERS_KEY in (sheet.field(0).metadata or {})
            return Dataset(spec, sha256, sheet=sheet, has_row_numbers=is_marked)
    pairs = _read_table(folder / _GROUPS_FILE)
    is_marked = _SETS_KEY in (pairs.field("group").metadata or {})
    return Dataset(spec, sha256, pairs=pairs, holds_gene_sets=is_marked or spec.kind == "gene_sets")


def load_matrix(folder: Path) -> Matrix:
    rows, columns = (_read_table(folder / name) for name in (_ROW_IDS_FILE, _COLUMN_IDS_FILE))
    heading = rows.field(0)
    return Matrix(
        _ValuesFile(folder / VALUES_FILE).mapped,
        row_ids=rows[0].chunk(0),
        column_ids=columns[0].chunk(0),
        corner=heading.name,
        samples_in=heading.metadata[_SAMPLES_IN_KEY].decode() or None,
        are_intensities=_INTENSITIES_KEY in heading.metadata,
    )


class _ValuesFile:
    """Held open, so that it can still be mapped once its folder has been removed."""

    def __init__(self, path: Path) -> None:
        self._like = np.load(path, mmap_mode="r")
        self._file = path.open("rb")
        weakref.finalize(self, self._file.close)

    def mapped(self) -> NDArray[np.float64]:
        """Writing to it never changes the file, and its memory is given back when it is dropped."""
        like = self._like
        return np.memmap(
            self._file,
            like.dtype,
            "c",
            like.offset,
            like.shape,
            "C" if like.flags.c_contiguous else "F",
        )


def save_alleles(folder: Path, alleles: pa.Table) -> None:
    _write_table(folder / _ALLELES_FILE, alleles.cast(ALLELES_SCHEMA))


def save_matrix_ids(
    folder: Path,
    row_ids: pa.Array,
    column_ids: pa.Array,
    corner: str,
    samples_in: Orientation | None = None,
    *,
    are_intensities: bool = False,
) -> None:
    """Label the values that a reader has streamed into `VALUES_FILE`."""
    about = {_SAMPLES_IN_KEY: samples_in or ""} | (
        {_INTENSITIES_KEY: ""} if are_intensities else {}
    )
    heading = pa.field(corner, pa.string(), metadata=about)
    _write_table(folder / _ROW_IDS_FILE, pa.table([row_ids], schema=pa.schema([heading])))
    _write_table(folder / _COLUMN_IDS_FILE, pa.table({"id": column_ids}))


def save_sheet(folder: Path, sheet: pa.Table, *, by_row_number: bool = False) -> None:
    ids = sheet.field(0).with_metadata({_ROW_NUMBERS_KEY: b""} if by_row_number else {})
    _write_table(folder / _SHEET_FILE, sheet.set_column(0, ids, sheet[0]))


def save_groups(
    folder: Path, features: pa.Array, groups: pa.Array, *, are_sets: bool = False
) -> None:
    table = distinct_pairs(features, groups)
    marked = table.field("group").with_metadata({_SETS_KEY: b""} if are_sets else {})
    _write_table(folder / _GROUPS_FILE, table.set_column(1, marked, table["group"]))


def distinct_pairs(features: pa.Array, groups: pa.Array) -> pa.Table:
    """As `Dataset.pairs` has them, in order of first appearance."""
    features, groups = features.dictionary_encode(), groups.dictionary_encode()
    names = groups.dictionary.sort()
    feature_codes = features.indices.to_numpy()
    group_codes = pc.index_in(groups.dictionary, names).take(groups.indices).to_numpy()
    pairs = feature_codes.astype(np.int64) * len(names) + group_codes
    first = np.sort(np.unique(pairs, return_index=True)[1])
    columns = {
        "feature": pa.DictionaryArray.from_arrays(feature_codes[first], features.dictionary),
        "group": pa.DictionaryArray.from_arrays(group_codes[first], names),
    }
    return pa.table(columns)


def save_regions(folder: Path, regions: pa.Table) -> None:
    _write_table(folder / _REGIONS_FILE, regions.cast(REGIONS_SCHEMA))


def _write_table(path: Path, table: pa.Table) -> None:
    table = table.combine_chunks().replace_schema_metadata({_VERSION_KEY: str(DATASETS.version)})
    with pa.ipc.new_file(str(path), table.schema) as writer:
        writer.write_table(table)


def _read_table(path: Path) -> pa.Table:
    with pa.memory_map(str(path)) as source:
        table = pa.ipc.open_file(source).read_all()
    version = int(table.schema.metadata[_VERSION_KEY])
    return DATASETS.upgraded(table.replace_schema_metadata(), version)
