"""QIIME's text files: sample metadata, feature tables, and the CSV behind a bar plot of taxa."""

import re
from dataclasses import replace

import numpy as np

from app.specs.datasets import DatasetSpec
from worker.readers.tables.names import LINEAGE
from worker.readers.tables.numbers import matching
from worker.readers.tables.table import Table
from worker.readers.text.scan import Scan

_HASHED_HEADER = "(?i)^#(Sample ?ID|OTU ?ID)$"
_DIRECTIVE = "^#q2:"


def find_metadata(scan: Scan, spec: DatasetSpec) -> Table | None:
    """In these, every line that starts with # is a comment or a directive, but for the header."""
    header = scan.find(_HASHED_HEADER)
    if header is None and (directive := scan.find(_DIRECTIVE)):
        above = (row for row, cells in enumerate(scan.top[:directive]) if cells[0][:1] != "#")
        header = next(above, None)
    if header is None:
        return None
    if re.match("(?i)#OTU", scan.cells(header)[0]) and spec.kind == "matrix":
        return replace(scan.table(header), id_column=0, samples_in="columns")
    return replace(scan.without("^#", after=header).table(header), id_column=0)


def taxa(table: Table, _: DatasetSpec) -> Table:
    """A bar plot's CSV has a column for each taxon, and then the samples' metadata."""
    if table.annotation is not None or not (count := _count_taxa(table)):
        return table
    return replace(table.with_values(range(1, 1 + count)), id_column=0, samples_in="rows")


def sample_metadata(table: Table, spec: DatasetSpec) -> Table:
    """The same file as a sample sheet."""
    count = _count_taxa(table)
    if spec.id_column or not 0 < count < len(table.names) - 1:
        return table
    return table.selected([0, *range(1 + count, len(table.names))])


def _count_taxa(table: Table) -> int:
    """Up to the last lineage. At the first level, only the heading of the ids shows the format."""
    if not re.search(LINEAGE, table.name(1)) and table.name(0) != "index":
        return 0
    pattern = f"{LINEAGE}|;__$|^(Bacteria|Archaea|Eukaryota)$"
    found = np.flatnonzero(matching(table.names[1:], pattern))
    return int(found[-1]) + 1 if found.size and 2 * found.size > found[-1] else 0
