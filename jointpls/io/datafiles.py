"""A dataset as stored once read: flat .npy and Arrow files that open by memory mapping."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from jointpls.io.csv_export import csv_cells, header_line, matrix_lines, table_to_csv
from jointpls.io.versions import NewerFormat
from jointpls.request.datasets import DatasetSpec, Orientation

FORMAT_VERSION = b"1"
PREVIEW_ROWS = 5
PREVIEW_COLUMNS = 6
FEW_CLASSES = 20
_NUMBER = r"^[-+]?[\d.]+([eE][-+]?\d+)?$"
PREVIEW_CHARACTERS = 200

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

REGIONS_SCHEMA = pa.schema(
    {
        "group": pa.string(),
        "chromosome": pa.string(),
        "start": pa.int64(),
        "end": pa.int64(),
        "strand": pa.string(),
    }
)
ALLELES_SCHEMA = pa.schema(dict.fromkeys(["id", "counted", "other"], pa.string()))


@dataclass(frozen=True)
class StoredMatrix:
    """Rows by columns as uploaded, with NaN for missing cells and unique ids.

    Each feature's values are contiguous; while the orientation is open, the longer side is
    taken for the features. Writing to `values` never changes the file.
    """

    values: NDArray[np.float64]
    row_ids: pa.StringArray
    column_ids: pa.StringArray
    corner: str  # the heading of the row ids
    samples_in: Orientation | None  # as the upload or its format settled it; None while open
    are_intensities: bool = False  # as its format says; they are then no counts, even if whole


def load_matrix(folder: Path) -> StoredMatrix:
    rows, columns = (_read_table(folder / name) for name in (_ROW_IDS_FILE, _COLUMN_IDS_FILE))
    values = load_values(folder)
    heading = rows.field(0)
    samples_in = heading.metadata[_SAMPLES_IN_KEY].decode() or None
    ids = rows[0].chunk(0), columns[0].chunk(0)
    return StoredMatrix(
        values, *ids, heading.name, samples_in, _INTENSITIES_KEY in heading.metadata
    )


def load_values(folder: Path) -> NDArray[np.float64]:
    """A new mapping of `StoredMatrix.values`."""
    return np.load(folder / VALUES_FILE, mmap_mode="c")


def load_sheet(folder: Path) -> pa.Table:
    """String columns, `sample` first. Missing cells are null and `float` reads the numbers."""
    return _read_table(folder / _SHEET_FILE)


def has_row_numbers(folder: Path) -> bool:
    """Whether a sheet's only ids were the row numbers that R or pandas had written."""
    return _ROW_NUMBERS_KEY in (load_sheet(folder).field(0).metadata or {})


def load_groups(folder: Path) -> pa.Table:
    """A map or gene sets: distinct `feature`, `group` pairs.

    Both are dictionary-encoded, and the group dictionary is sorted.
    """
    return _read_table(folder / _GROUPS_FILE)


def holds_gene_sets(folder: Path) -> bool:
    """Whether the file showed that its groups are sets of genes, and so not genes themselves."""
    return _SETS_KEY in (load_groups(folder).field("group").metadata or {})


def load_regions(folder: Path) -> pa.Table:
    """A row for each region, in `REGIONS_SCHEMA`, each column one chunk. A `group` may repeat.

    Chromosomes are in upper case, without "chr". Bases count from 1 and both ends are included.
    The strand is "+", "-" or null.
    """
    return _read_table(folder / _REGIONS_FILE)


def has_positions(folder: Path) -> bool:
    """Whether a matrix came with its features' regions, as a PLINK .bed does."""
    return (folder / _REGIONS_FILE).exists()


def load_alleles(folder: Path) -> pa.Table | None:
    """A row for each variant, in `ALLELES_SCHEMA`: the allele that a cell counts, and the other.

    An allele that the file did not name is null. None for what are not genotypes, and for
    genotypes that 0.1.0 stored.
    """
    return _read_table(path) if (path := folder / _ALLELES_FILE).exists() else None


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
    """Store each pair once, in order of first appearance."""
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
    table = pa.table(columns)
    marked = table.field("group").with_metadata({_SETS_KEY: b""} if are_sets else {})
    _write_table(folder / _GROUPS_FILE, pa.table(columns, table.schema.set(1, marked)))


def save_regions(folder: Path, regions: pa.Table) -> None:
    _write_table(folder / _REGIONS_FILE, regions.cast(REGIONS_SCHEMA))


def render_csv(folder: Path, spec: DatasetSpec) -> Iterator[bytes]:
    """The dataset as it was understood, in chunks."""
    if spec.kind != "matrix":
        yield from table_to_csv(_load_table(folder, spec))
        return
    values, row_ids, header = _shown_matrix(folder)
    yield header_line(header)
    yield from matrix_lines(row_ids, values)


def shape_and_preview(folder: Path, spec: DatasetSpec) -> tuple[tuple[int, int], list[list[str]]]:
    """The rows and value columns of `render_csv`, and its first cells, header first."""
    if spec.kind == "matrix":
        values, row_ids, header = _shown_matrix(folder)
        shape = len(row_ids), len(header) - 1
        names = header[:PREVIEW_COLUMNS].to_pylist()
        corner = values[:PREVIEW_ROWS, : PREVIEW_COLUMNS - 1]
        columns = [row_ids[:PREVIEW_ROWS], *(csv_cells(pa.array(c)) for c in corner.T)]
    else:
        table = _load_table(folder, spec)
        shape = table.num_rows, table.num_columns - 1
        names = table.column_names[:PREVIEW_COLUMNS]
        columns = [table[name][:PREVIEW_ROWS].cast(pa.string()) for name in names]
    rows = zip(*(column.to_pylist() for column in columns), strict=True)
    return shape, [[_shortened(cell or "") for cell in row] for row in (names, *rows)]


def class_counts(folder: Path, spec: DatasetSpec) -> dict[str, int]:
    """The columns of a sheet that hold many different words, by their case-folded names."""
    if spec.kind != "samples":
        return {}
    sheet, counts = load_sheet(folder), {}
    for name, column in zip(sheet.column_names[1:], sheet.columns[1:], strict=True):
        if len(cells := column.unique()) > FEW_CLASSES:
            words = len(cells) - pc.sum(pc.match_substring_regex(cells, _NUMBER)).as_py()
            counts[_shortened(name.casefold())] = words
    return {name: count for name, count in counts.items() if count > FEW_CLASSES}


def _shortened(cell: str) -> str:
    """A preview lives in the database, and is part of every list of datasets."""
    return cell if len(cell) <= PREVIEW_CHARACTERS else f"{cell[:PREVIEW_CHARACTERS]}…"


def _shown_matrix(folder: Path) -> tuple[NDArray[np.float64], pa.Array, pa.Array]:
    """Values, row ids and header, with the samples in rows if we know where they are."""
    matrix = load_matrix(folder)
    values, row_ids, column_ids = matrix.values, matrix.row_ids, matrix.column_ids
    if matrix.samples_in == "columns":
        values, row_ids, column_ids = values.T, column_ids, row_ids
    corner = pa.array(["sample" if matrix.samples_in else "id"])
    return values, row_ids, pa.concat_arrays([corner, column_ids])


def _load_table(folder: Path, spec: DatasetSpec) -> pa.Table:
    if spec.kind == "regions":
        regions = load_regions(folder)
        # A strand is no formula. As bytes, it is exported without the apostrophe that text gets.
        strands = regions["strand"].cast(pa.binary())
        return regions.drop_columns("strand").append_column("strand", strands)
    return load_sheet(folder) if spec.kind == "samples" else load_groups(folder)


def _write_table(path: Path, table: pa.Table) -> None:
    table = table.combine_chunks().replace_schema_metadata({_VERSION_KEY: FORMAT_VERSION})
    with pa.ipc.new_file(str(path), table.schema) as writer:
        writer.write_table(table)


def _read_table(path: Path) -> pa.Table:
    with pa.memory_map(str(path)) as source:
        table = pa.ipc.open_file(source).read_all()
    version = (table.schema.metadata or {}).get(_VERSION_KEY)
    if version != FORMAT_VERSION:
        raise NewerFormat
    return table.replace_schema_metadata()
