"""QIIME's text files: sample metadata, feature tables, and the CSV behind a bar plot of taxa."""

import re
from dataclasses import replace

import numpy as np

from jointpls.io.readers.tables.numbers import matching
from jointpls.io.readers.tables.table import Table
from jointpls.io.readers.text.header import COLUMNS_SAMPLED
from jointpls.io.readers.text.scan import Scan
from jointpls.request.datasets import DatasetSpec

_HASHED_HEADER = "(?i)^#(Sample ?ID|OTU ?ID)$"
_DIRECTIVE = "^#q2:"
# From the domain down, as `a__1` may well be a sample.
_TAXON = r"(?i)^([dk]__[a-z]|D_0__|(Bacteria|Archaea|Eukaryota);|Unassigned;)"
_REST = ";__$|^(Bacteria|Archaea|Eukaryota|others?|unassigned|unclassified|unknown|unmapped)$"


def find_metadata(scan: Scan, spec: DatasetSpec) -> Table | None:
    """In these, every line that starts with # is a comment or a directive, but for the header."""
    header = scan.find(_HASHED_HEADER)
    if header is None and (directive := scan.find(_DIRECTIVE)):
        above = (row for row, cells in enumerate(scan.top[:directive]) if cells[0][:1] != "#")
        header = max(above, default=None)
    if header is None:
        return None
    if re.match("(?i)#OTU", scan.cells(header)[0]) and spec.kind == "matrix":
        return replace(scan.table(header), id_column=0, samples_in="columns")
    return replace(scan.without("^#", after=header).table(header), id_column=0)


def taxa(table: Table, _: DatasetSpec) -> Table:
    """A bar plot's CSV has a column for each taxon, and then the samples' metadata."""
    if table.annotation is not None or not (columns := _find_taxa(table)):
        return table
    ids = 0 if table.name(0) == "index" else table.id_column
    return replace(table.with_values(columns), id_column=ids, samples_in="rows")


def sample_metadata(table: Table, spec: DatasetSpec) -> Table:
    """The same file as a sample sheet."""
    columns = _find_taxa(table)
    if spec.id_column or not columns or columns.start != 1 or columns.stop == len(table.names):
        return table
    return table.selected([0, *range(columns.stop, len(table.names))])


def taxonomy(table: Table) -> Table:
    names = table.plain_names()
    is_own = "featureid" in names and "taxon" in names
    return replace(table, id_column=names.index("featureid")) if is_own else table


def _find_taxa(table: Table) -> range:
    """The columns from the first lineage to the last, if most of those are lineages."""
    if not matching(table.names[:COLUMNS_SAMPLED], _TAXON).any():
        return range(0)
    found = np.flatnonzero(matching(table.names, f"{_TAXON}|{_REST}"))
    span = range(found[0], found[-1] + 1)
    is_table = table.name(0) == "index" or 2 * len(found) > len(table.names)
    return span if is_table and 2 * len(found) > len(span) else range(0)
