"""Named stretches of chromosomes, from any table whose column names say which is which."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from jointpls.io.datafiles import save_regions
from jointpls.io.readers.report import Report
from jointpls.io.readers.tables.ids import check_id_lengths, has_row_labels, warn_of_dates
from jointpls.io.readers.tables.labels import composed
from jointpls.io.readers.tables.names import CHROMOSOME, map_level, names_ids, plain
from jointpls.io.readers.tables.numbers import are_missing, matching, whole_numbers
from jointpls.io.readers.tables.table import Table
from jointpls.io.readers.text.cells import Indices
from jointpls.notices import examples, quoted
from jointpls.request.datasets import DatasetSpec

_EDGE = "(gene|chrom|tx|cpg|peak|region)?({})(position|pos)?(bp)?"
_START, _END = _EDGE.format("start|begin|beg"), _EDGE.format("end|stop")
_POINT = "(pos|position|mapinfo|coordinate|basepair(location|position)?)(bp)?|bp"
# As BED, UCSC's tables and SeSAMe's manifests name a start that counts from 0.
_FROM_ZERO = "chromstart|txstart|cpgbeg"
_SYMBOL = "(gene|hgnc|hugo|mgi)?symbol|(external)?genename|name2"
_REFSEQ = {
    f"NC_{first + number:06}": str(name)
    for first, autosomes in ((1, 22), (67, 19))  # human, mouse
    for number, name in enumerate([*range(1, autosomes + 1), "X", "Y"])
} | {"NC_012920": "MT", "NC_005089": "MT"}
_STRANDS = {
    **dict.fromkeys(["+", "1", "+1", "1.0", "f", "plus", "forward"], "+"),
    **dict.fromkeys(
        ["-", "\u2212", "\u2013", "-1", "\u22121", "-1.0", "r", "minus", "reverse"], "-"
    ),
}


@dataclass(frozen=True)
class _Columns:
    name: int | None
    chromosome: int
    start: int
    end: int
    strand: int | None


def read_regions(table: Table, spec: DatasetSpec, folder: Path) -> None:
    report, at = table.report, _choose_columns(table, spec)
    table.require_rows()
    wanted = [column for column in vars(at).values() if column is not None]
    held, lines = table.hold(wanted)
    cells = dict(zip(wanted, held, strict=True))
    names = _names(cells, at)
    chromosomes = plain_chromosomes(cells[at.chromosome])
    starts, ends = (read_positions(cells[i], lines, report) for i in (at.start, at.end))

    is_placed = are_placed(chromosomes, starts, ends)
    keep = is_placed & _is_named(names)
    if not keep.any():
        raise report.error("no_regions", "no row has both a name and a position. Fill them in.")
    report.warn_of("unplaced", "rows without a position were left out", names.filter(~is_placed))
    if len(unnamed := lines[is_placed & ~keep]):
        message = f"rows without a name were left out: {len(unnamed):,}, this one first."
        report.warn("unnamed", message, f"line {unnamed[0]}")
    names, lines, starts, ends = names.filter(keep), lines[keep], starts[keep], ends[keep]
    if re.fullmatch(_FROM_ZERO, plain(table.name(at.start))):
        starts += starts != ends  # An insertion point has no base; it gets the one before it.
    _check_order(starts, ends, lines, report)
    check_id_lengths(names, "name", lambda row: f"line {lines[row]}", report)
    warn_of_dates(names, report)
    strands = pa.repeat("", len(keep)) if at.strand is None else cells[at.strand]
    regions = {
        "group": composed(names),
        "chromosome": chromosomes.filter(keep),
        "start": starts,
        "end": ends,
        "strand": _strands(strands.filter(keep), report),
    }
    save_regions(folder, pa.table(regions))


def plain_chromosomes(cells: pa.Array) -> pa.Array:
    """In upper case, without "chr", and by name in place of a human or mouse accession."""
    names = pc.replace_substring_regex(pc.utf8_upper(cells), r"^CHR(OMOSOME)?[ _]?|\.0$", "")
    accessions = (name for name in pc.unique(names).to_pylist() if name[:9] in _REFSEQ)
    return renamed(names, {accession: _REFSEQ[accession[:9]] for accession in accessions})


def renamed(cells: pa.Array, new_names: Mapping[str, str]) -> pa.Array:
    if not new_names:
        return cells
    places = pc.index_in(cells, pa.array(list(new_names)))
    return pc.coalesce(pa.array(list(new_names.values())).take(places), cells)


def are_placed(
    chromosomes: pa.Array, starts: NDArray[np.float64], ends: NDArray[np.float64]
) -> NDArray[np.bool_]:
    """Manifests and PLINK put what they cannot place on chromosome 0, or at base 0."""
    return ~are_missing(chromosomes, "0", "*", "---") & ~np.isnan(starts) & (ends > 0)


def read_positions(cells: pa.Array, lines: Indices, report: Report) -> NDArray[np.float64]:
    """Whole numbers, with NaN for missing cells."""
    values = whole_numbers(cells)
    odd = np.flatnonzero(np.isnan(values))
    odd = odd[~are_missing(cells.take(odd), "---")]
    if odd.size:
        raise report.error(
            "not_a_position",
            f"{quoted(cells[odd[0]].as_py())} is not a position. Give one whole number of bases.",
            f"line {lines[odd[0]]}",
        )
    return values


def _choose_columns(table: Table, spec: DatasetSpec) -> _Columns:
    names, place = table.plain_names(), f"line {table.header_line}"

    def find(*patterns: str) -> int | None:
        found = (i for p in patterns for i, name in enumerate(names) if re.fullmatch(p, name))
        return next(found, None)

    chromosome, start, end = find(CHROMOSOME), find(_START), find(_END)
    if start is None or end is None:
        start = end = find(_POINT, _START) if end is None else find(_POINT)
    if chromosome is None or start is None or end is None:
        raise table.report.error(
            "no_positions",
            "this is not a BED, GTF, GFF or .bim file, and its columns "
            f"({examples(table.leading_names(), len(table.names), shown=8)}) do not say where the "
            "regions are. Give it a header with name, chromosome, and start and end or position.",
            place,
        )
    if start == end and re.fullmatch(_START, names[start]):
        table.report.warn("no_end", "no column is named end, so each region is one base.", place)
    strand = find("strand")
    used = (chromosome, start, end, strand)
    free = [i for i in range(int(has_row_labels(table)), len(names)) if i not in used]
    return _Columns(_name_column(table, spec, free), chromosome, start, end, strand)


def _name_column(table: Table, spec: DatasetSpec, free: list[int]) -> int | None:
    """A feature's id if there is one; else a gene's symbol, as that is what gene sets list."""
    if requested := spec.group_column or spec.id_column:
        return table.find_column(requested, "group_column" if spec.group_column else "id_column")
    if table.id_column is not None:
        return table.id_column
    names = table.plain_names()
    ids = [i for i in free if not names[i] or names_ids(table.name(i))]
    features = [i for i in ids if not names[i] or map_level(names[i]) == 0]
    symbols = [i for i in free if re.fullmatch(_SYMBOL, names[i])]
    choices = [*(i for i in features if i == ids[0]), *symbols, *ids] or free
    if len(set(choices)) > 1 or (choices and not ids and not symbols):
        table.report.warn(
            "group_column_guessed",
            f"the regions are named by column {quoted(table.name(choices[0]))}. "
            "Set group_column to choose another.",
        )
    return next(iter(choices), None)


def _names(cells: dict[int, pa.Array], at: _Columns) -> pa.Array:
    """Where nothing has a name, as in a BED of three columns, it is `chr1:100-200` as written."""
    if at.name is not None and _is_named(cells[at.name]).any():
        return cells[at.name]
    return span_names(cells[at.chromosome], cells[at.start], cells[at.end])


def span_names(chromosomes: pa.Array, starts: pa.Array, ends: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(chromosomes, ":", starts, "-", ends, "")


def _is_named(names: pa.Array) -> NDArray[np.bool_]:
    return ~matching(names, r"^(|\.|NA|-+)$")


def _check_order(
    starts: NDArray[np.float64], ends: NDArray[np.float64], lines: Indices, report: Report
) -> None:
    for is_wrong, message in (
        (starts > ends, "the region ends before it starts. Put the lower position first."),
        (
            starts < 1,
            "the region starts before base 1. If the starts count from 0, as in a BED file, "
            "name their column chromStart.",
        ),
    ):
        if is_wrong.any():
            raise report.error("bad_region", message, f"line {lines[is_wrong.argmax()]}")


def _strands(cells: pa.Array, report: Report) -> pa.Array:
    known = pc.index_in(pc.utf8_lower(cells), pa.array(list(_STRANDS)))
    others = pc.unique(cells.filter(known.is_null()))
    others = others.filter(~are_missing(others, "*", "?", "0"))
    report.warn_of("unknown_strand", "strands that are not + or - count as unknown", others)
    return pa.array(list(_STRANDS.values())).take(known)
