"""BED and its relatives, such as narrowPeak: no header, and starts that count from 0."""

import re
from dataclasses import replace

import pyarrow as pa

from app.specs.datasets import DatasetSpec
from worker.readers.groups import positions_are_no_map
from worker.readers.scan import Scan
from worker.readers.table import Table

POSITION = r"\d[\d.,' \u00a0\u202f]*(?:[eE]\+?\d+)?"

_FIELDS = ["chrom", "chromStart", "chromEnd", "name", "score", "strand"]
_USUAL_CHROMOSOME = r"(?i:chr\w+|\d\d?|[XY]|MT)"
_BROWSER_LINE = r"(?i)^(track|browser)( |$)"
_FILENAME = re.compile(r"\.(bed\d*|narrowpeak|broadpeak)(\.gz)?$", re.IGNORECASE)


def find_positions(scan: Scan, spec: DatasetSpec, after_chromosome: str) -> int | None:
    """The first of rows that start with a chromosome. As a map, such a file is refused."""
    if spec.kind == "regions":
        return scan.start_of(r"[^\t]+" + after_chromosome)
    if spec.kind in ("groups", "gene_sets"):
        start = scan.start_of(_USUAL_CHROMOSOME + after_chromosome)
        if start is not None and not _is_under_names(scan, start):
            raise positions_are_no_map(scan.report)
    return None


def find_table(scan: Scan, spec: DatasetSpec) -> Table | None:
    start = find_positions(scan, spec, rf"\t{POSITION}\t{POSITION}(\t.*)?")
    if start is None:
        return None
    if start and len(scan.top[start - 1]) > 2 and re.fullmatch(POSITION, scan.top[start - 1][1]):
        start -= 1  # A faulty region is no header; it is refused in its turn.
    elif _is_under_names(scan, start):
        return _table_with_header(scan, start - 1, spec)
    if all(row[2:3] == ["0"] for row in scan.top[start:]):
        return None  # A .bim whose variants are numbered.
    if start and re.match(_BROWSER_LINE, scan.top[start - 1][0]):
        scan, start = scan.below(start - 1), 0
    width = max(map(len, scan.top[start : start + 10]))
    fields = _FIELDS[:width]
    if width == 5 and all(row[-1] in "+-." for row in scan.top[start : start + 10]):
        fields[-1] = "strand"
    scan = scan.without(_BROWSER_LINE) if not start else scan
    table = scan.named(fields, start)
    return replace(table, id_column=3) if width > 3 else table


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
