"""GEO's series matrices, and its platform tables in SOFT and .annot files."""

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jointpls.io.readers.tables.numbers import matching
from jointpls.io.readers.tables.table import Table
from jointpls.io.readers.text.scan import Scan
from jointpls.request.datasets import DatasetSpec

_SAMPLE_FIELD = "(?i)^!Sample_(title|source_name_ch.|organism_ch.|platform_id|characteristics_ch.)$"


def find_table(scan: Scan, spec: DatasetSpec) -> Table | None:
    begin = scan.find("(?i)^!(series_matrix|platform|dataset)_table_begin")
    if begin is None:
        return None
    table = replace(scan.below(begin).until(r"(?i)^!\w+_table_end").table(header=0), id_column=0)
    if table.plain_names()[0] != "idref":
        return table
    if spec.kind == "samples":
        return _sample_sheet(scan, table)
    if not len(table.first):
        raise scan.report.error(
            "no_rows",
            "the table has no data rows. For sequencing studies, GEO keeps the counts in the "
            "series' supplementary files: upload those, and this file as kind=samples.",
        )
    return replace(table, samples_in="columns")


def assigned_symbols(cells: pa.Array) -> pa.Array:
    """Affymetrix lists `accession // symbol // title // ...` for each transcript."""
    entry = r"(^|///)[^/]* // ([^ ]+)( // ([^/]|/[^/]|// )*| ?)"
    return pc.replace_substring_regex(cells, entry, r"\1\2")


def _sample_sheet(scan: Scan, table: Table) -> Table:
    """The `!Sample_` lines. One characteristic may be on different lines for different samples."""
    ids = table.names[1:]
    fields: dict[tuple[str, str], list[str]] = defaultdict(lambda: [""] * len(ids))
    for row in np.flatnonzero(matching(scan.head.first_cells(), _SAMPLE_FIELD)).tolist():
        heading, *cells = scan.head.row(row).to_pylist()
        for sample, cell in enumerate(cells[: len(ids)]):
            name, channel, value = heading[len("!Sample_") :], "", cell
            if name.lower().startswith("characteristics") and ":" in cell:
                channel = name[-len("_ch1") :]
                name, value = map(str.strip, cell.split(":", 1))
            if value:
                values = fields[name, channel]
                values[sample] = "; ".join(filter(None, [values[sample], value]))
    # Each channel of an array holds a sample of its own.
    uses = Counter(name for name, _ in fields)
    columns = {"geo_accession": ids} | {
        name + channel * (uses[name] > 1): pa.array(cells)
        for (name, channel), cells in fields.items()
        if name != "geo_accession"
    }
    return Table.of_columns(columns, scan.report, np.full(len(ids), table.header_line))
