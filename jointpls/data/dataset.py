"""A dataset once it has been read: what an analysis is given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from jointpls.notices import Notice
from jointpls.request.datasets import DatasetSpec, Orientation
from jointpls_engine.linalg.algebra import Array

# Chromosomes are in upper case, without "chr". Bases count from 1 and both ends are included.
# The strand is "+", "-" or null. A group may have several regions.
REGIONS_SCHEMA = pa.schema(
    {
        "group": pa.string(),
        "chromosome": pa.string(),
        "start": pa.int64(),
        "end": pa.int64(),
        "strand": pa.string(),
    }
)
# The allele that a cell counts, and the other. One that the file did not name is null.
ALLELES_SCHEMA = pa.schema(dict.fromkeys(["id", "counted", "other"], pa.string()))


@dataclass(frozen=True)
class Matrix:
    """Rows by columns as in the file, with NaN for missing cells and unique ids.

    Each feature's values are contiguous; while the orientation is open, the longer side is
    taken for the features.
    """

    read: Callable[[], Array]  # gives an array of the caller's own, which may be written to
    row_ids: pa.StringArray
    column_ids: pa.StringArray
    corner: str  # the heading of the row ids
    samples_in: Orientation | None  # as the user or the format settled it; None while open
    are_intensities: bool = False  # as its format says; they are then no counts, even if whole


@dataclass(frozen=True)
class Dataset:
    """Two are equal if they were read from the same bytes in the same way.

    Its kind says which parts it has; the others are None. Each column of a table is one chunk.
    """

    spec: DatasetSpec
    sha256: str
    matrix: Matrix | None = field(default=None, compare=False)
    # Text, with the column `sample` first. Missing cells are null, and `float` reads the numbers.
    sheet: pa.Table = field(default=None, compare=False)
    # Distinct pairs of `feature` and `group`, dictionary-encoded. The groups' dictionary is sorted.
    pairs: pa.Table = field(default=None, compare=False)
    # Genotypes have these too: their variants' regions, and alleles.
    regions: pa.Table = field(default=None, compare=False)
    alleles: pa.Table = field(default=None, compare=False)
    warnings: Sequence[Notice] = field(default=(), compare=False)  # of reading it
    has_row_numbers: bool = False  # a sheet's only ids were the row numbers of R or pandas
    holds_gene_sets: bool = False  # a map's groups are sets of genes, and so not genes themselves

    @property
    def filename(self) -> str:
        return self.spec.filename
