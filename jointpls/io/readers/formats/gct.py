"""GCT 1.2 and 1.3: a version, a size, then genes by samples with annotation of either."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from jointpls.io.readers.tables.numbers import matching
from jointpls.io.readers.tables.rows import RowBatch
from jointpls.io.readers.tables.table import Table
from jointpls.io.readers.text.scan import Scan
from jointpls.request.datasets import DatasetSpec


def find_table(scan: Scan, spec: DatasetSpec) -> Table | None:
    version = scan.find(r"^#1[.,][23]$")
    if version is None or version + 1 >= len(scan.top):
        return None
    size = " ".join(scan.top[version + 1]).split()
    if len(size) not in (2, 4) or not all(n.isdecimal() and len(n) < 10 for n in size):
        return None
    # Version 1.2 always has one column of descriptions, and no rows about the samples.
    genes, samples, about_genes, about_samples = map(int, [*size, "1", "0"][:4])
    table = scan.below(version + 1).table(header=0)
    first, skipped = table.first, 1 + about_genes
    if len(table.names) != skipped + samples or len(first) < about_samples:
        place = f"line {scan.head.lines[version + 1]}"
        message = "the table is not of the size that this line announces. Correct one of them."
        # In version 1.3, nothing else tells annotation from samples.
        if len(size) == 4 or table.plain_names()[1] != "description":
            raise scan.report.error("wrong_size", message, place)
        scan.report.warn("wrong_size", message, place)
        samples = len(table.names) - skipped
    _require_ids_first(table, skipped)
    if len(size) == 4:
        table = replace(table, annotation=range(skipped))
        table = table.without_codes(r"^-666(\.0*)?$", "as in CMap, -666 was read as missing.")
        first = table.first
    if spec.kind == "samples":
        columns = {"sample": table.names[skipped:]}
        for row in range(about_samples):
            cells = first.cells.slice(row * first.width + skipped, samples)
            columns[first.cell(row, 0)] = cells
        return Table.of_columns(columns, scan.report, np.full(samples, table.header_line))
    if about_samples:
        left_out = first.column(0)[:about_samples]
        scan.report.warn_of("annotation_rows", "rows about the samples were left out", left_out)
    values = RowBatch(
        first.cells[about_samples * first.width :], first.lines[about_samples:], first.width
    )
    batches = _counted(replace(table, first=values), genes)
    return replace(
        table,
        first=next(batches, values),
        rest=batches,
        id_column=0,
        annotation=range(skipped),
        samples_in="columns",
    )


def _require_ids_first(table: Table, skipped: int) -> None:
    """A GCT's columns are known by place, so moved ones would turn values into ids."""
    is_moved = matching(table.names[skipped:], "(?i)^(id|name|description)$").any()
    if is_moved or table.plain_names()[0] == "description":
        raise table.report.error(
            "no_ids",
            "the columns are not in the order of a GCT. Put the ids first, then the descriptions, "
            "then the samples.",
            f"line {table.header_line}",
        )


def _counted(table: Table, announced: int) -> Iterator[RowBatch]:
    count = 0
    for rows in filter(len, table.batches()):
        count += len(rows)
        yield rows
    if count != announced:
        table.report.warn_once(
            "wrong_size",
            f"{announced:,} rows are announced but {count:,} follow. "
            "Check that the file was not cut short.",
        )
