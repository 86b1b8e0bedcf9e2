"""PLINK's text files: .raw and .traw genotypes, .fam and phenotype files, .bim and .map."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.specs.datasets import DatasetSpec
from worker.readers.formats.bed import find_positions
from worker.readers.report import Report
from worker.readers.tables.numbers import matching
from worker.readers.tables.rows import Rows
from worker.readers.tables.table import Table
from worker.readers.text.cells import Mask, Records
from worker.readers.text.scan import Scan

PEDIGREE = ["FID", "IID", "PAT", "MAT", "SEX", "PHENOTYPE"]
VARIANT_COLUMNS = ["chromosome", "name", "cM", "position"]
_WIDTH = 6  # of a .fam and of a .bim
_TRANSPOSED = ["chr", "snp", "cm", "pos", "counted", "alt"]
_NUMBER = r"-?[\d.,]+(?:[eE][-+]?\d+)?"
_FAMILY_ROW = rf"(?:[^\t]+\t){{4}}(?:[012]|-9|NA)\t(?:{_NUMBER}|(?i:na|nan))"
_VARIANT_ROW = rf"\t[^\t]+\t{_NUMBER}\t{_NUMBER}(\t[^\t]+\t[^\t]+)?"
_COUNTED_ALLELE = r"_([ACGTNIDacgt]+|[0-4.*-]|<[^>]*>)(\(/[^)]*\))?$"


def find_named_variants(scan: Scan, spec: DatasetSpec) -> Table | None:
    """By its cells alone, a .bim with numbers for ids can pass for a BED file."""
    table = _by_name(scan, spec, "bim", VARIANT_COLUMNS) if spec.kind == "regions" else None
    return table and replace(table, id_column=1)


def find_variants(scan: Scan, spec: DatasetSpec) -> Table | None:
    start = find_positions(scan, spec, _VARIANT_ROW)
    if start is None or scan.is_under_header(start):
        return None
    return replace(scan.named(VARIANT_COLUMNS, start), id_column=1)


def find_family(scan: Scan, spec: DatasetSpec) -> Table | None:
    if spec.kind != "samples":
        return None
    if table := _by_name(scan, spec, "fam", PEDIGREE):
        return table
    start = scan.start_of(_FAMILY_ROW)
    if start is None or scan.is_under_header(start):
        return None
    has_founder = any(row[2:4] == ["0", "0"] for row in scan.top)
    return scan.named(PEDIGREE, start) if has_founder else None


def _by_name(scan: Scan, spec: DatasetSpec, ending: str, names: list[str]) -> Table | None:
    """Real files put all sorts in the columns that PLINK ignores, so the name counts too."""
    if not spec.filename.lower().removesuffix(".gz").endswith(f".{ending}"):
        return None
    scan = respaced(scan)
    return None if has_header(scan) or len(scan.top[0]) < _WIDTH else scan.named(names, 0)


def has_header(scan: Scan) -> bool:
    first, *others = (cell.lstrip("#").upper() for cell in scan.top[0])
    return first in ("FID", "CHR", "CHROM", "CHROMOSOME") or bool({"SEX", "GENDER"} & {*others})


def respaced(scan: Scan) -> Scan:
    """PLINK takes tabs and spaces alike, and awk leaves spaces in the lines that it edits."""

    def split(records: Records) -> Records:
        if (records.widths >= _WIDTH).all():
            return records
        words = pc.ascii_split_whitespace(records.cells)
        offsets = words.offsets.to_numpy().astype(np.intp)
        starts, ends = offsets[records.starts], offsets[records.starts + records.widths]
        return Records(words.values, starts, ends - starts, records.lines)

    return replace(scan, head=split(scan.head), rest=map(split, scan.rest))


def are_repeated(ids: pa.Array) -> Mask:
    codes = ids.dictionary_encode().indices.to_numpy()
    return np.bincount(codes)[codes] > 1


def sample_ids(families: pa.Array, ids: pa.Array, report: Report) -> pa.Array:
    """PLINK knows a sample by both, and many pedigrees number their members from 1."""
    if are_repeated(ids).any():
        ids = pc.binary_join_element_wise(families, ids, "_")
        report.warn_of("family_ids_joined", "IIDs repeat, so the samples are named FID_IID", ids)
    return ids


def interpret(table: Table, spec: DatasetSpec) -> Table:
    names = table.plain_names()
    if spec.kind == "matrix" and names[:6] == _TRANSPOSED:
        return replace(table, id_column=1, annotation=range(6), samples_in="columns")
    if spec.kind not in ("matrix", "samples") or not (
        names[0] == "iid" or names[:2] == ["fid", "iid"]
    ):
        return table
    pedigree = [i for i, name in enumerate(names[:7]) if name.upper() in (*PEDIGREE, "SID")]
    is_raw = "pat" in names and "phenotype" in names[:7] and len(table.names) > len(pedigree)
    table = replace(table, id_column=names.index("iid"), samples_in="rows")
    if spec.kind == "matrix" and is_raw:
        return _genotypes(table, len(pedigree))
    if is_raw and matching(table.names[len(pedigree) :], f"{_COUNTED_ALLELE}|_HET$").all():
        table = table.narrowed(len(pedigree))
    relatives = [i for i in pedigree if names[i] in ("fid", "sid", "pat", "mat")]
    return _without_missing_codes(replace(table, annotation=relatives))


def _genotypes(table: Table, skipped: int) -> Table:
    """Variants lose their counted allele, so that they match a .bim, if they stay distinct."""
    is_count = ~matching(table.names, "_HET$")  # --recode AD adds whether it is heterozygous.
    is_count[:skipped] = False
    counts, names = table.names.filter(is_count), table.names
    if matching(counts, _COUNTED_ALLELE).all():
        variants = pc.replace_substring_regex(counts, _COUNTED_ALLELE, "")
        is_shared = are_repeated(variants)
        finding = "variants that share an id keep their counted allele"
        table.report.warn_of("alleles_kept", finding, counts.filter(is_shared))
        names = pc.replace_with_mask(names, is_count, pc.if_else(is_shared, counts, variants))
    return replace(table, names=names, annotation=np.flatnonzero(~is_count).tolist())


def _without_missing_codes(table: Table) -> Table:
    """-9 is missing. So is 0 for sex and for a status, where these are coded 1 and 2."""
    can_be_zero = np.ones(len(table.names), np.bool_)
    for column, name in enumerate(table.plain_names()):
        if re.fullmatch(r"sex|pheno(type)? ?\d*", name):
            cells = table.first.column(column)
            is_coded = "PAT" in table.leading_names() or matching(cells, "^2$").any()
            can_be_zero[column] = not (is_coded and matching(cells, "^([012]|-9|NA|)$").all())
    is_value = np.arange(len(table.names)) > (table.id_column or 0)

    def blanked(rows: Rows) -> pa.StringArray:
        is_code = matching(rows.cells, r"^-9(\.0*)?$")
        is_code |= matching(rows.cells, "^0$") & ~np.tile(can_be_zero, len(rows))
        is_code &= np.tile(is_value, len(rows))
        if is_code.any():
            table.report.warn_once(
                "missing_codes",
                "as in PLINK, -9 was read as missing, and so was 0 for sex or disease status "
                "(controls are 1, and cases 2).",
            )
        return pc.if_else(is_code, "", rows.cells)

    return table.rewritten(blanked)
