"""An upload in, a stored dataset out.

Bytes become a table with a header (`text`, `containers`, `tables`). The modules in `formats`,
`exports` and `genotypes` say what a program's layout means. One module for each kind of dataset
(`kinds`) then reads that table.
"""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import pyarrow as pa

from jointpls.data.dataset import Dataset
from jointpls.io.datafiles import open_dataset
from jointpls.io.readers import exports
from jointpls.io.readers.containers import anndata, hdf5, parquet, qiime, rds, workbook
from jointpls.io.readers.containers.binary import Container, unpacked
from jointpls.io.readers.formats import (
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
from jointpls.io.readers.genotypes import plink, plink_binary, vcf
from jointpls.io.readers.kinds.groups import read_groups
from jointpls.io.readers.kinds.matrix import read_matrix
from jointpls.io.readers.kinds.regions import read_regions
from jointpls.io.readers.kinds.sheet import read_sheet
from jointpls.io.readers.report import Report
from jointpls.io.readers.tables.table import Table
from jointpls.io.readers.text.lines import read_lines
from jointpls.io.readers.text.scan import Scan, scan_lines
from jointpls.request.datasets import DatasetSpec

# Formats that place the table in their own way. Each gives None for a file that is not its own.
_LAYOUTS = (
    gct.find_table,
    geo.find_table,
    illumina.find_table,
    cbioportal.find_clinical_table,
    *exports.LAYOUTS,
    gtf.find_table,
    plink.find_named_variants,
    bed.find_table,
    plink.find_variants,
    plink.find_family,
    plink.find_phenotypes,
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
) -> Dataset:
    """Store the plain or compressed `source` in the empty `folder`, or raise `InputError`.

    `max_bytes` bounds its content, and its values as stored. `companions` label PLINK's genotypes.
    """
    report = Report(spec.filename)
    with (
        qiime.unwrapped(source, folder, report, max_bytes) as content,
        unpacked(content, folder, report, max_bytes) as (container, path),
    ):
        if spec.sheet and container not in ("workbook", "hdf5", "rds"):
            report.warn("sheet_ignored", "this is not a workbook, so sheet was not needed.")
        if (spec.values or spec.feature_column) and container in ("hdf5", "plink"):
            report.warn("values_ignored", "values and feature_column do not apply to this format.")
        if container == "plink":
            plink_binary.read_genotypes(path, companions, folder, report, max_bytes)
        elif companions:
            raise report.error(
                "not_plink", "this is not a PLINK .bed or .pgen. Leave out bim and fam."
            )
        else:
            _Intake(spec, folder, report, max_bytes).read(container, path)
    return replace(open_dataset(folder, spec), warnings=report.warnings)


def read_alleles(source: Path, spec: DatasetSpec, *, max_bytes: int) -> pa.Table | None:
    """The alleles of a .bim (regions), .raw or .traw, in ALLELES_SCHEMA; else None."""
    report = Report(spec.filename)
    if spec.kind == "regions":
        return plink_binary.read_variants((source, spec), report, max_bytes).alleles
    with closing(read_lines(source, report, max_bytes=max_bytes)) as blocks:
        table = plink.interpret(scan_lines(blocks, report).table(), spec)
        for _ in table.rest if table.samples_in == "columns" else ():  # A .traw's are in its rows.
            pass
    return table.alleles() if table.alleles else None


@dataclass(frozen=True)
class _Intake:
    spec: DatasetSpec
    folder: Path
    report: Report
    max_bytes: int

    def read(self, container: Container | None, path: Path) -> None:
        spec, folder, report, max_bytes = self.spec, self.folder, self.report, self.max_bytes
        if container == "bcf":
            vcf.read_genotypes(path, spec, folder, report, max_bytes)
        elif container == "hdf5":
            self._read_hdf5(path)
        elif container == "parquet":
            with parquet.open_table(path, spec, folder, report, max_bytes) as table:
                self._read_table(table)
        elif container == "rds":
            with rds.open_table(path, spec.sheet, folder, report, max_bytes) as table:
                self._read_table(table)
        elif container == "workbook":
            lines = workbook.read_csv_lines(path, spec.sheet, report, max_bytes)
            self._read_rows(scan_lines(lines, report, b","))
        else:
            self._read_text(path)

    def _read_hdf5(self, path: Path) -> None:
        spec, folder, report, max_bytes = self.spec, self.folder, self.report, self.max_bytes
        with hdf5.opened(path, report, max_bytes) as file:
            if qiime.is_biom(file, report):
                qiime.read_biom(file, spec, folder, report, max_bytes)
            elif spec.kind == "matrix":
                anndata.read_values(file, spec, folder, report, max_bytes)
            else:
                self._read_table(anndata.open_annotation(file, spec, report))

    def _read_text(self, path: Path) -> None:
        with closing(read_lines(path, self.report, max_bytes=self.max_bytes)) as rest:
            blocks = chain([first := next(rest, b"")], rest)
            if self.spec.kind != "regions" and vcf.is_vcf(first):
                vcf.read_text(blocks, self.spec, self.folder, self.report, self.max_bytes)
                return
            self._read_rows(scan_lines(filter(None, blocks), self.report))
            for _ in rest:  # A table may end early, but gzip's checksum comes last.
                pass

    def _read_rows(self, scan: Scan) -> None:
        table = next(filter(None, (find(scan, self.spec) for find in _LAYOUTS)), None)
        if table is None and gmt.is_gmt(scan, self.spec):
            gmt.read_gene_sets(scan, self.folder)
        else:
            self._read_table(table or scan.table())

    def _read_table(self, table: Table) -> None:
        for interpret in _DIALECTS:
            table = interpret(table, self.spec)
        table = exports.interpret(table, self.spec, self.max_bytes)
        if self.spec.kind == "matrix":
            read_matrix(table, self.spec, self.folder, self.max_bytes)
        else:
            _READERS[self.spec.kind](table, self.spec, self.folder)
