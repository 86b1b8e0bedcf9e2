"""PLINK's text files: .raw and .traw genotypes, .fam, .psam and phenotype files, .bim and .map."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jointpls import limits
from jointpls.data.dataset import ALLELES_SCHEMA
from jointpls.io.readers.formats.bed import find_positions
from jointpls.io.readers.report import Report
from jointpls.io.readers.tables.ids import are_repeated
from jointpls.io.readers.tables.names import names_ids, plain
from jointpls.io.readers.tables.numbers import is_missing, matching, resembles_number
from jointpls.io.readers.tables.rows import RowBatch
from jointpls.io.readers.tables.table import HeldColumns, Table
from jointpls.io.readers.text.cells import Mask, Records
from jointpls.io.readers.text.scan import Scan
from jointpls.io.readers.text.separator import WHITESPACE
from jointpls.notices import examples
from jointpls.request.datasets import DatasetSpec

PEDIGREE = ["FID", "IID", "PAT", "MAT", "SEX", "PHENOTYPE"]
VARIANT_COLUMNS = ["chromosome", "name", "cM", "position"]
_WIDTH = 6  # of a .fam and of a .bim
_TRANSPOSED = ["chr", "snp", "cm", "pos", "counted", "alt"]
_NUMBER = r"-?[\d.,]+(?:[eE][-+]?\d+)?"
_FAMILY_ROW = rf"(?:[^\t]+\t){{4}}(?:[012]|-9|NA)\t(?:{_NUMBER}|(?i:na|nan))"
_VARIANT_ROW = rf"\t[^\t]+\t{_NUMBER}\t{_NUMBER}(\t[^\t]+\t[^\t]+)?"
_COUNTED_ALLELE = r"_(?P<counted>[ACGTNIDacgt]+|[0-4.*-]|<[^>]*>)(?:\(/(?P<other>[^)]*)\))?$"
# What PLINK 2 calls the columns of a file without a header, by the file's ending.
_UNNAMED_COLUMNS = {"phen?o?": "PHENO", "q?cov(ar)?": "COVAR", "eigenvec": "PC"}
_MISSING_STATUS = r"^([012]|-9)(\.0*)?$|^(?i:na|nan|)$"


def find_named_variants(scan: Scan, spec: DatasetSpec) -> Table | None:
    """By its cells alone, a .bim with numbers for ids can pass for a BED file."""
    if spec.kind != "regions":
        return None
    if table := find_pvar(scan):
        return replace(table, id_column=table.find_column("ID", "the header"))
    table = _by_name(scan, spec, "bim", VARIANT_COLUMNS)
    return table and replace(table, id_column=1)


def find_pvar(scan: Scan) -> Table | None:
    """A .pvar's header is that of a VCF."""
    header = scan.find("^#CHROM$")
    if header is None or not {"ID", "REF"} <= {*(names := scan.cells(header))}:
        return None
    return scan.headed(["CHROM", *names[1:]], header, header + 1)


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
    if table := find_psam(scan):
        return table
    start = scan.start_of(_FAMILY_ROW)
    if start is None or scan.is_under_header(start):
        return None
    has_founder = any(row[2:4] == ["0", "0"] for row in scan.top)
    return scan.named(PEDIGREE, start) if has_founder else None


def find_psam(scan: Scan) -> Table | None:
    """Its header is the last line that starts with #, and may name nothing but the ids."""
    header = scan.find("^#[FI]ID$")
    if header is None or header >= len(scan.top) or "IID" not in "".join(scan.top[header][:2]):
        return None
    if len(scan.top[header]) > 1:
        return scan.headed(scan.cells(header), header, header + 1)
    held = HeldColumns(1, scan.report)
    for records in scan.below(header).batches():
        held.add([records.first_cells()], records.lines)
    (ids,), lines = held.finish()
    return Table.of_columns(
        {"IID": ids, "SEX": pa.nulls(len(ids), pa.string())}, scan.report, lines
    )


def find_phenotypes(scan: Scan, spec: DatasetSpec) -> Table | None:
    """FID, IID and values without a header, known by the file's name or by FID being IID."""
    first = scan.top[0]
    if spec.kind not in ("matrix", "samples") or len(first) < 3 or len(scan.top) < 2:
        return None
    stem = _stem(spec)
    is_twice = all(row[:1] == row[1:2] for row in scan.top)
    has_values = all(resembles_number(cell) or is_missing(cell) for cell in first[2:])
    if has_header(scan) or names_ids(first[0]) or not (is_twice or (stem and has_values)):
        return None
    count = int(np.median(scan.head.widths)) - 2
    return scan.named(["FID", "IID", *(f"{stem or 'PHENO'}{n + 1}" for n in range(count))], 0)


def _stem(spec: DatasetSpec) -> str | None:
    endings = _UNNAMED_COLUMNS.items()
    name = spec.filename.lower()
    return next(
        (stem for end, stem in endings if re.search(rf"\.{end}(\.txt)?(\.gz)?$", name)), None
    )


def _by_name(scan: Scan, spec: DatasetSpec, ending: str, names: list[str]) -> Table | None:
    """Real files put all sorts in the columns that PLINK ignores, so the name counts too."""
    if not spec.filename.lower().removesuffix(".gz").endswith(f".{ending}"):
        return None
    scan = respaced(scan)
    return None if has_header(scan) or len(scan.top[0]) < _WIDTH else scan.named(names, 0)


def has_header(scan: Scan) -> bool:
    first, *others = (cell.lstrip("#").upper() for cell in scan.top[0])
    return first in ("FID", "IID", "CHR", "CHROM", "CHROMOSOME") or bool(
        {"SEX", "GENDER"} & {*others}
    )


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


def sample_ids(families: pa.Array, ids: pa.Array, report: Report) -> pa.Array:
    """PLINK knows a sample by both, and many pedigrees number their members from 1."""
    if are_repeated(ids).any():
        ids = pc.binary_join_element_wise(families, ids, "_")
        report.warn_of("family_ids_joined", "IIDs repeat, so the samples are named FID_IID", ids)
    return ids


def allele_table(ids: pa.Array, counted: pa.Array, other: pa.Array) -> pa.Table:
    """For `save_alleles`. PLINK writes 0 or a full stop for an allele that it has not seen."""
    known = (
        pc.if_else(matching(cells, r"^[0.]?$"), None, pc.utf8_upper(cells))
        for cells in (counted, other)
    )
    return pa.table([ids, *known], ALLELES_SCHEMA.names)


def interpret(table: Table, spec: DatasetSpec) -> Table:
    names = table.plain_names()
    if spec.kind == "matrix" and names[:6] == _TRANSPOSED:
        return _transposed_genotypes(table)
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
        table = replace(table.selected(pedigree), id_column=table.id_column)
    relatives = [i for i in pedigree if names[i] in ("fid", "sid", "pat", "mat")]
    return _without_missing_codes(replace(table, annotation=relatives), spec)


def _transposed_genotypes(table: Table) -> Table:
    held = HeldColumns(3, table.report)

    def noted(rows: RowBatch) -> pa.StringArray:
        held.add([rows.column(column) for column in (1, 4, 5)], rows.lines)
        return rows.cells

    return replace(
        table.rewritten(noted),
        id_column=1,
        annotation=range(len(_TRANSPOSED)),
        samples_in="columns",
        alleles=lambda: allele_table(*held.finish()[0]),
    )


def _genotypes(table: Table, skipped: int) -> Table:
    """Variants lose their counted allele, so that they match a .bim, if they stay distinct."""
    is_count = ~matching(table.names, "_HET$")  # --recode AD adds whether it is heterozygous.
    is_count[:skipped] = False
    table = replace(table, annotation=np.flatnonzero(~is_count).tolist())
    counts = table.names.filter(is_count)
    if not matching(counts, _COUNTED_ALLELE).all():
        return table
    variants = pc.replace_substring_regex(counts, _COUNTED_ALLELE, "")
    is_shared = are_repeated(variants)
    finding = "variants that share an id keep their counted allele"
    table.report.warn_of("alleles_kept", finding, counts.filter(is_shared))
    ids = pc.if_else(is_shared, counts, variants)
    return replace(
        table,
        names=pc.replace_with_mask(table.names, is_count, ids),
        alleles=lambda: allele_table(ids, *pc.extract_regex(counts, _COUNTED_ALLELE).flatten()),
    )


def _is_phenotype_file(table: Table, spec: DatasetSpec) -> bool:
    """A lab's own sheet may head its ids IID too, and its 0, 1 and 2 are then counts or grades."""
    if stem := _stem(spec):
        return stem == "PHENO"
    return table.separator in (b"\t", WHITESPACE) and table.name(0).upper() != "IID"


def _without_missing_codes(table: Table, spec: DatasetSpec) -> Table:
    """-9 is missing. So is 0 for sex, and for a status, which PLINK knows by its 0, 1 and 2."""
    is_value = np.arange(len(table.names)) > (table.id_column or 0)
    is_coded = np.zeros_like(is_value)
    # In a matrix, or among covariates, 0, 1 and 2 are counts.
    holds_traits = spec.kind == "samples" and _is_phenotype_file(table, spec)
    for column in np.flatnonzero(is_value[: limits.MAX_SHEET_COLUMNS]).tolist():
        name = plain(table.name(column))
        is_named = bool(re.fullmatch(r"sex|pheno(type)?\d*", name))
        if is_named or (holds_traits and name not in ("pat", "mat", "sid")):
            cells = table.first.column(column)
            has_cases = matching(cells, r"^2(\.0*)?$").any()
            has_cases |= is_named and "PAT" in table.leading_names()
            is_coded[column] = has_cases and matching(cells, _MISSING_STATUS).all()

    def are_codes(rows: RowBatch) -> Mask:
        is_zero = matching(rows.cells, r"^0(\.0*)?$") & np.tile(is_coded, len(rows))
        return (is_zero | matching(rows.cells, r"^-9(\.0*)?$")) & np.tile(is_value, len(rows))

    meaning = "as in PLINK, -9 was read as missing."
    if is_coded.any():
        meaning += (
            f" So was 0 in {examples(table.names.filter(is_coded).to_pylist(), shown=8)}, where 1 "
            "and 2 are controls and cases, or the sexes. If one of these is a count, name the file "
            "as covariates (.cov)."
        )
    return table.blanked(are_codes, meaning)
