"""GCT 1.2 and 1.3: a version, a size, then genes by samples with annotation of either."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from app.specs.datasets import DatasetSpec
from worker.readers.scan import Scan
from worker.readers.table import Rows, Table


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
        raise scan.report.error(
            "wrong_size",
            f"{samples:,} samples and {about_genes:,} columns of annotation are announced, but "
            f"{len(table.names) - 1:,} columns follow the ids. Correct this line.",
            f"line {scan.head.lines[version + 1]}",
        )
    if spec.kind == "samples":
        columns = {"sample": table.names[skipped:]}
        for row in range(about_samples):
            cells = first.cells.slice(row * first.width + skipped, samples)
            columns[first.cell(row, 0)] = cells
        return Table.of_columns(columns, scan.report, np.full(samples, table.header_line))
    if about_samples:
        left_out = first.column(0)[:about_samples]
        scan.report.warn_of("annotation_rows", "rows about the samples were left out", left_out)
    values = Rows(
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


def _counted(table: Table, announced: int) -> Iterator[Rows]:
    count = 0
    for rows in filter(len, table.batches()):
        count += len(rows)
        yield rows
    if count != announced:
        table.report.warn(
            "wrong_size",
            f"{announced:,} rows are announced but {count:,} follow. "
            "Check that the file was not cut short.",
        )
