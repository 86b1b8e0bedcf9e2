"""An upload in, a stored dataset out.

Bytes become lines (`text`), cells (`separator`, `cells`, `scan`) and a table with a header
(`header`, `layout`, `table`). The modules in `formats` say what a program's layout means.
One module for each kind of dataset then reads that table.
"""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from app.specs.datasets import DatasetSpec, Reading
from app.store.datafiles import shape_and_preview
from worker.readers.containers import anndata, parquet, workbook
from worker.readers.containers.binary import unpacked
from worker.readers.formats import (
    bed,
    cbioportal,
    counts,
    gct,
    geo,
    gmt,
    gtf,
    illumina,
    metaboanalyst,
)
from worker.readers.genotypes import plink, plink_binary
from worker.readers.kinds.groups import read_groups
from worker.readers.kinds.matrix import read_matrix
from worker.readers.kinds.regions import read_regions
from worker.readers.kinds.sheet import read_sheet
from worker.readers.report import Report
from worker.readers.tables.table import Table
from worker.readers.text.lines import read_lines
from worker.readers.text.scan import Scan, scan_lines

# Formats that place the table in their own way. Each gives None for a file that is not its own.
_LAYOUTS = (
    gct.find_table,
    geo.find_table,
    illumina.find_table,
    cbioportal.find_clinical_table,
    gtf.find_table,
    plink.find_named_variants,
    bed.find_table,
    plink.find_variants,
    plink.find_family,
)
# Formats that are known by their column names. Each leaves another's table as it is.
_DIALECTS = (
    counts.interpret,
    bed.interpret,
    cbioportal.interpret,
    plink.interpret,
    metaboanalyst.interpret,
)
_READERS = {
    "matrix": read_matrix,
    "samples": read_sheet,
    "groups": read_groups,
    "gene_sets": read_groups,
    "regions": read_regions,
}


def read_dataset(
    source: Path,
    spec: DatasetSpec,
    folder: Path,
    *,
    max_bytes: int,
    companions: Sequence[plink_binary.Companion] = (),
) -> Reading:
    """Store the plain or gzipped `source` in the empty `folder`, or raise `InputError`."""
    report = Report(spec.filename)
    with unpacked(source, folder, report, max_bytes) as (container, path):
        if spec.sheet and container not in ("workbook", "hdf5"):
            report.warn("sheet_ignored", "this is not a workbook, so sheet was not needed.")
        if container == "plink":
            plink_binary.read_genotypes(path, companions, folder, report, max_bytes)
        elif companions:
            raise report.error("not_plink", "this is not a PLINK .bed. Leave out bim and fam.")
        elif container == "hdf5" and spec.kind == "matrix":
            anndata.read_values(path, spec, folder, report, max_bytes)
        elif container == "hdf5":
            _read_table(anndata.open_annotation(path, spec, report, max_bytes), spec, folder)
        elif container == "parquet":
            _read_table(parquet.open_table(path, report, max_bytes), spec, folder)
        elif container == "workbook":
            lines = workbook.read_csv_lines(path, spec.sheet, report, max_bytes)
            _read_rows(scan_lines(lines, report, b","), spec, folder)
        else:
            with closing(read_lines(path, report, max_bytes=max_bytes)) as blocks:
                _read_rows(scan_lines(blocks, report), spec, folder)
                for _ in blocks:  # A table may end early, but gzip's checksum comes last.
                    pass
    shape, preview = shape_and_preview(folder, spec)
    return Reading(shape=shape, preview=preview, warnings=report.warnings)


def _read_rows(scan: Scan, spec: DatasetSpec, folder: Path) -> None:
    table = next(filter(None, (find(scan, spec) for find in _LAYOUTS)), None)
    if table is None and gmt.is_gmt(scan, spec):
        gmt.read_gene_sets(scan, folder)
    else:
        _read_table(table or scan.table(), spec, folder)


def _read_table(table: Table, spec: DatasetSpec, folder: Path) -> None:
    for interpret in _DIALECTS:
        table = interpret(table, spec)
    _READERS[spec.kind](table, spec, folder)
