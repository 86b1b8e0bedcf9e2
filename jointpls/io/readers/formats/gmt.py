"""GMT: a line for each gene set, with its name, a description and its members."""

import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jointpls import limits
from jointpls.io.csv_export import remove_guard
from jointpls.io.readers.kinds.groups import store_groups
from jointpls.io.readers.report import Report
from jointpls.io.readers.tables.labels import composed
from jointpls.io.readers.tables.names import CHROMOSOME, map_level, names_ids, plain
from jointpls.io.readers.tables.numbers import matching
from jointpls.io.readers.tables.table import HeldColumns
from jointpls.io.readers.text.cells import Indices, Records
from jointpls.io.readers.text.header import Row, is_filled
from jointpls.io.readers.text.scan import Scan
from jointpls.io.readers.text.separator import COMMENT, WHITESPACE, is_comment
from jointpls.request.datasets import DatasetSpec

_HEADER = re.compile(r"\w*\t(description|desc|url)\t(gene|member)s?\d?(\t.*)?")
_FILENAME = re.compile(r"\.gmt(\.txt)?(\.gz)?$", re.IGNORECASE)
_PLACEHOLDER = re.compile("na|https?://.*", re.IGNORECASE)
_ENRICHR_WEIGHT = r",\d+\.\d+$"


def is_gmt(scan: Scan, spec: DatasetSpec) -> bool:
    """Gene sets are a GMT unless they have a header. A map is one if it could not be a table."""
    if spec.kind not in ("groups", "gene_sets") or spec.id_column or spec.group_column:
        return False
    rows = [row for row in scan.top if not is_comment(row[0])]
    if spec.kind == "gene_sets" and rows and _is_gmt_header(rows[0]):
        return True
    widest = max(map(len, scan.top))
    if any(_names_columns(row) and len(row) >= widest - 1 for row in scan.top[:30]):
        return False
    if spec.kind == "gene_sets" or _FILENAME.search(spec.filename):
        return True
    sets = [row for row in rows if len(row) > 2 and all(row[2:])]
    if scan.separator != b"\t" or len(sets) <= 0.8 * len(rows):
        return False
    is_ragged = len(set(map(len, sets[1:]))) > 1 or len(set(scan.head.widths[1:].tolist())) > 1
    is_ragged |= len(sets) == 2 and len(sets[0]) != len(sets[1])
    if not is_ragged and not all(_PLACEHOLDER.fullmatch(row[1]) for row in sets):
        return False
    scan.report.warn(
        "read_as_gmt",
        "each line was read as a gene set: a name, a description and the members. "
        "If this is a table of features and groups, give it the header feature,group.",
    )
    return True


def read_gene_sets(scan: Scan, folder: Path) -> None:
    report = scan.report
    if _is_gmt_header(scan.top[0]):
        scan = scan.below(0)
    sets, pairs, count = HeldColumns(2, report), HeldColumns(1, report), 0
    for records in scan.batches():
        records = records[~matching(records.first_cells(), COMMENT)]
        second = records.cells.take(pa.array(records.starts + 1, mask=records.widths < 2))
        sets.add([records.first_cells(), second.fill_null("")], records.lines)
        members, lines = _members(records)
        pairs.add([members], lines)
        if (count := count + len(members)) > limits.MAX_MEMBERSHIPS:
            raise report.error(
                "too_large", f"over {limits.MAX_MEMBERSHIPS:,} members are listed. Keep fewer sets."
            )
    (names, descriptions), set_lines = sets.finish()
    (members,), lines = pairs.finish()
    if not count or scan.separator == WHITESPACE:
        raise report.error(
            "no_groups",
            "no gene set was found. A GMT has a line for each: its name, a description and its "
            "members, separated by tabs. A table needs a header such as gene,pathway.",
        )
    names, owners = composed(remove_guard(names)), np.searchsorted(set_lines, lines)
    is_listed = np.bincount(owners, minlength=len(names)) > 0
    report.warn_of("empty_sets", "lines without members were left out", names.filter(~is_listed))
    _warn_of_slips(names.filter(is_listed), descriptions.filter(is_listed), members, report)
    groups = names.take(owners)
    store_groups(
        folder, members, groups, "name", lambda i: f"line {lines[i]}", report, are_sets=True
    )


def _members(records: Records) -> tuple[pa.StringArray, Indices]:
    """The cells from the third on, with their lines."""
    counts = np.maximum(records.widths - 2, 0)
    shifts = records.starts + 2 - (np.cumsum(counts) - counts)
    cells = records.cells.take(np.repeat(shifts, counts) + np.arange(counts.sum()))
    keep = is_filled(cells)
    members = pc.replace_substring_regex(remove_guard(cells.filter(keep)), _ENRICHR_WEIGHT, "")
    return members, np.repeat(records.lines, counts)[keep]


def _warn_of_slips(
    names: pa.Array, descriptions: pa.Array, members: pa.Array, report: Report
) -> None:
    counts = pc.value_counts(names)
    repeated = counts.field("values").filter(pc.greater(counts.field("counts"), 1))
    report.warn_of("sets_merged", "sets that share a name were merged", repeated)
    genes = descriptions.filter(pc.is_in(descriptions, pc.unique(members)))
    if len(genes) > len(descriptions) / 2:
        finding = "the second column is for descriptions and was skipped, yet it holds members"
        report.warn_of("descriptions_missing", finding, genes)


def _is_gmt_header(row: Row) -> bool:
    return bool(_HEADER.fullmatch("\t".join(map(plain, row))))


def _names_columns(row: Row) -> bool:
    """Whether two cells, or one of only two, are words such as `gene` and `pathway`."""
    known = sum(names_ids(cell) or map_level(cell) is not None for cell in set(row))
    known += any(re.fullmatch(CHROMOSOME, plain(cell)) for cell in row)
    return known >= (1 if len(row) == 2 else 2)
