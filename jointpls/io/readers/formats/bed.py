"""BED and its relatives, such as narrowPeak: no header, and starts that count from 0."""

import re
from dataclasses import replace

import pyarrow as pa

from jointpls.io.readers.kinds.groups import positions_are_no_map
from jointpls.io.readers.kinds.regions import span_names
from jointpls.io.readers.tables.names import CHROMOSOME, names_ids
from jointpls.io.readers.tables.table import Table
from jointpls.io.readers.text.scan import Scan
from jointpls.io.readers.text.separator import is_comment
from jointpls.request.datasets import DatasetSpec

POSITION = r"\d[\d.,' \u00a0\u202f]*(?:[eE]\+?\d+)?"

_FIELDS = ["chrom", "chromStart", "chromEnd", "name", "score", "strand"]
_USUAL_CHROMOSOME = r"(?i:(chr)?(\d\d?|[XYM]|MT)|chr([IVX]+|\d[LR]|Un))(_\w+)?"
_BROWSER_LINE = r"(?i)^(track|browser)( |$)"
_PEAK = re.compile(f"({CHROMOSOME}) (chrom)?start (chrom)?(end|stop)")
_FILENAME = re.compile(r"\.(bed\d*|narrowpeak|broadpeak)(\.gz)?$", re.IGNORECASE)


def find_positions(scan: Scan, spec: DatasetSpec, after_chromosome: str) -> int | None:
    """The first of rows that start with a chromosome. As a map, such a file is refused."""
    if spec.kind == "regions" and not _has_chromosomes_second(scan):
        start = scan.start_of(r"[^\t]+" + after_chromosome)
        while start and re.fullmatch(_USUAL_CHROMOSOME, scan.top[start - 1][0]):
            start -= 1  # A faulty first row is no title; it is refused in its turn.
        return start
    if spec.kind in ("groups", "gene_sets"):
        start = scan.start_of(_USUAL_CHROMOSOME + after_chromosome)
        if start is not None and not _is_under_names(scan, start):
            raise positions_are_no_map(scan.report)
    return None


def find_table(scan: Scan, spec: DatasetSpec) -> Table | None:
    start = find_positions(scan, spec, rf"\t{POSITION}\t{POSITION}(\t.*)?")
    if start is None:
        return None
    if _is_under_names(scan, start):
        return _table_with_header(scan, start - 1, spec)
    if all(row[2:3] == ["0"] for row in scan.top[start:]):
        return None  # A .bim whose variants are numbered.
    if start and re.match(_BROWSER_LINE, scan.top[start - 1][0]):
        scan, start = scan.below(start - 1), 0
    rows = [row for row in scan.top[start:] if not re.match(_BROWSER_LINE, row[0])]
    width = max(len(row) for row in rows if not is_comment(row[0]))
    fields = _FIELDS[:width]
    if width == 5 and all(row[-1] in ("+", "-", ".") for row in rows):
        fields[-1] = "strand"
    table = scan.without(_BROWSER_LINE, after=start).named(fields, start)
    return replace(table, id_column=3) if width > 3 else table


def interpret(table: Table, spec: DatasetSpec) -> Table:
    """A matrix of peaks that starts with their positions. Without names, those are the ids."""
    names = table.plain_names()
    if spec.kind != "matrix" or len(names) < 4 or not _PEAK.fullmatch(" ".join(names[:3])):
        return table
    if ids := [i for i in range(3, min(len(names), 6)) if names_ids(table.name(i))]:
        return replace(table, id_column=ids[0], samples_in="columns")

    named = table.with_ids(0, lambda rows: span_names(*map(rows.column, range(3))))
    return replace(named, samples_in="columns")


def _has_chromosomes_second(scan: Scan) -> bool:
    """As lists of genes have, after the name. Their numbers must not pass for a BED's."""
    first, second = (
        sum(bool(re.fullmatch(_USUAL_CHROMOSOME, "".join(row[i : i + 1]))) for row in scan.top)
        for i in (0, 1)
    )
    return second > first and second > len(scan.top) / 2 and scan.top[-1][1:2] != ["0"]


def _is_under_names(scan: Scan, start: int) -> bool:
    return scan.is_under_header(start) and not re.match(_BROWSER_LINE, scan.top[start - 1][0])


def _table_with_header(scan: Scan, header: int, spec: DatasetSpec) -> Table | None:
    """The columns are in BED's order, but a table from R counts from 1. A `#` marks a BED."""
    table = scan.table(header)
    if table.plain_names()[1] != "start":
        return table
    if table.name(0).startswith("#") or _FILENAME.search(spec.filename):
        names = table.names.to_pylist()
        return replace(table, names=pa.array([names[0], _FIELDS[1], *names[2:]]))
    scan.report.warn(
        "start_guessed",
        "the starts were taken to count from 1. If they count from 0, as in a BED file, "
        "name their column chromStart.",
    )
    return table
