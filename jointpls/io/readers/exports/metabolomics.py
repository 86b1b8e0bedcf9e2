"""MZmine, XCMS, Biocrates, Nightingale, mwTab and MetaboLights. For MS-DIAL, see `bands`."""

import re
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jointpls import limits
from jointpls.io.readers.exports.bands import MOST_ROWS, Band, find_row
from jointpls.io.readers.exports.measures import Program
from jointpls.io.readers.tables.annotation import annotation_columns
from jointpls.io.readers.tables.ids import is_distinct, numbered
from jointpls.io.readers.tables.names import plain
from jointpls.io.readers.tables.numbers import matching, whole_numbers
from jointpls.io.readers.tables.rows import RowBatch
from jointpls.io.readers.tables.table import Table
from jointpls.io.readers.text.cells import Records
from jointpls.io.readers.text.scan import Scan
from jointpls.request.datasets import DatasetSpec

MZMINE = Program(
    marks=" (rowid|rowmz|rowretentiontime) .*peak(area|height) ",
    ids=("rowid",),
    column=r"(?P<sample>.+?)[ ._](filtered.)?(?P<measure>Peak.(area|height))",
    preferred=lambda _: ("Peak area",),
)
MZMINE_FULL = Program(
    marks=r" datafile\w+(area|height) ",
    ids=("id",),
    column=r"datafile[:.](?P<sample>.+)[:.](?P<measure>area|height)",
    preferred=lambda _: ("area",),
)

_XCMS_COLUMNS = "^(ms_level|peakidx|pcgroup|isotopes|adduct|fold|tstat|anova)$"
_BIOCRATES_CODES = (
    r"(?i)^([<>] ?[UL]?LO[DQ]|<\s*threshold|no intercept(ion)?|invalid|∞|-?inf(inity)?)$"
)
_NIGHTINGALE_LABELS = re.compile("|units?|success|(sub)?group")
_NIGHTINGALE_BIOMARKER = r"(?i)^(X?X?[LS]|M)[-_.]V?[LH]DL[-_.]"
_NIGHTINGALE_TAG = (
    r"(?i)^(EDTA|citrate.plasma|low|medium|high|isopropyl|[1N].methyl|polysaccharides|aminocaproic"
    r"|gluconolactone|unexpected|unidentified|below.limit|abnormal|plasma|serum|sample|informed)"
    "([^a-z]|$)"
)
_MWTAB_START = r"^(MS|NMR)_(METABOLITE|BINNED)_DATA_START"
_MWTAB_END = "^[A-Z_]+_END$"
# The columns of MetaboLights' assignment files that can name a row, best first.
_MAF_NAMES = ("metaboliteidentification", "description", "databaseidentifier", "identifier")
_MAF_PLACES = ("masstocharge", "retentiontime", "chemicalshift")
_UNIDENTIFIED = r"(?i)^(unknown|unidentified|unassigned|n/?a|null|-|)$"


def xcms(table: Table, _: DatasetSpec) -> Table:
    """After `npeaks`, a column for each class counts its samples that have the peak."""
    names = table.plain_names()
    if table.annotation is not None or not {"mzmin", "mzmed"} & {*names} or "npeaks" not in names:
        return table
    table = replace(table, samples_in="columns", are_intensities=True)
    others = annotation_columns(table, table.id_column or 0)
    others += np.flatnonzero(matching(table.names, _XCMS_COLUMNS)).tolist()
    peaks = whole_numbers(table.first.column(names.index("npeaks")))
    for column in range(names.index("npeaks") + 1, len(table.names)):
        if not (whole_numbers(table.first.column(column)) <= peaks).all():
            break
        others.append(column)
    return replace(table, annotation=others)


def find_biocrates(scan: Scan, spec: DatasetSpec) -> Table | None:
    """MetIDQ's and WebIDQ's exports: the samples, below rows of classes and limits."""
    found = find_row(scan, "samplebarcode")
    if spec.kind not in ("matrix", "samples") or not found:
        return None
    header, codes = found
    names = scan.cells(header)
    plains = [plain(name) for name in names]
    if "measurementtime" not in plains[codes:]:
        return None
    below = (scan.cells(row) for row in range(header + 1, min(len(scan.head), header + MOST_ROWS)))
    labels = next(
        (row.index("Class") for row in below if "Class" in row), plains.index("measurementtime")
    )
    values = [i for i in range(labels + 1, len(names)) if names[i] and "status" not in plains[i]]
    rows = range(header + 1, len(scan.head))
    start = next(
        (row for row in rows if "".join(scan.cells(row)[codes : codes + 1])[:1].isdigit()), None
    )
    if start is None or not values:
        return None
    types = plains.index("sampletype") if "sampletype" in plains else None
    band = Band(names, header, start, codes, values, types)
    if header and re.match("#?MetIDQ.* Concentration", scan.top[0][0]):
        scan = _without_further_measures(scan, band)
    if "sampleidentification" in plains:
        band = replace(band, ids=_own_ids(scan, band, plains.index("sampleidentification")))
    table = band.table(scan, spec)
    meaning = 'cells that say "< LOD", or that there is no valid value, were read as missing.'
    return table.without_codes(_BIOCRATES_CODES, meaning) if spec.kind == "matrix" else table


def _without_further_measures(scan: Scan, band: Band) -> Scan:
    """Below the concentrations, MetIDQ can list every well again for intensities and areas."""
    seen: set[tuple[str, ...]] = set()

    def first_of_each(records: Records, start: int = 0) -> Records:
        keep = np.ones(len(records), np.bool_)
        for row in range(start, len(records)):
            keep[row] = (well := tuple(records.row(row)[: band.values[0]].to_pylist())) not in seen
            seen.add(well)
        if not keep.all():
            scan.report.warn_once(
                "measure_chosen",
                "the concentrations were read, and the further measures from here on left out.",
                f"line {records.lines[keep.argmin()]}",
            )
        return records[keep]

    return replace(
        scan, head=first_of_each(scan.head, band.start), rest=map(first_of_each, scan.rest)
    )


def _own_ids(scan: Scan, band: Band, column: int) -> int:
    """The laboratory's bar codes serve only where the customer's ids would not."""
    rows = (scan.cells(row) + [""] * len(band.names) for row in range(band.start, len(scan.head)))
    ids = [row[column] for row in rows if band.types is None or plain(row[band.types]) == "sample"]
    return column if is_distinct(ids) else band.ids


def find_nightingale(scan: Scan, spec: DatasetSpec) -> Table | None:
    """The sheet of results: flags to the left of the ids, and units and success rates below."""
    found = find_row(scan, "sampleid")
    if spec.kind not in ("matrix", "samples") or not found:
        return None
    header, ids = found
    labels = [plain("".join(row[ids : ids + 1])) for row in scan.top[header + 1 : header + 8]]
    count = next((i for i, name in enumerate(labels) if not _NIGHTINGALE_LABELS.fullmatch(name)), 0)
    if "success" not in labels[:count]:
        return None
    names = scan.cells(header)
    values = [i for i in range(ids + 1, len(names)) if names[i]]
    band = Band(names, header, header + 1 + count, ids, values)
    return _without_nightingale_codes(band.table(scan, spec)) if values else None


def nightingale(table: Table, _: DatasetSpec) -> Table:
    """The results as CSV, where the quality tags are columns of 0 and 1."""
    is_own = table.annotation is None and table.plain_names()[0] == "sampleid"
    if not is_own or matching(table.names[:400], _NIGHTINGALE_BIOMARKER).sum() < 5:
        return table
    is_tag = matching(table.names, _NIGHTINGALE_TAG)
    for column in np.flatnonzero(is_tag).tolist():  # A biomarker may be named like one: Serum_TG.
        is_tag[column] = not matching(table.first.column(column), r"^\d*[.,]\d*[1-9]").any()
    values = np.flatnonzero(~is_tag).tolist()
    table = replace(table.with_values(values), id_column=0, samples_in="rows")
    return _without_nightingale_codes(table)


def _without_nightingale_codes(table: Table) -> Table:
    meaning = "TAG and NDEF, for values that could not be quantified, were read as missing."
    return table.without_codes("^(TAG|NDEF)$", meaning)


def find_mwtab(scan: Scan, spec: DatasetSpec) -> Table | None:
    """Metabolomics Workbench: the values between START and END, or the samples' factors."""
    if scan.find("^#METABOLOMICS WORKBENCH") is None:
        return None
    scan = scan.reaching(_MWTAB_START)
    if spec.kind == "samples":
        return _mwtab_samples(scan)
    marker = _MWTAB_START if spec.kind == "matrix" else "^METABOLITES_START"
    if (start := (scan := scan.reaching(marker)).find(marker)) is None:
        raise scan.report.error(
            "no_rows",
            "this mwTab file describes a study but holds no such table. Upload the study's "
            "results file, and this file as kind=samples.",
        )
    scan = scan.below(start).reaching(_MWTAB_END)
    # Only a table that is seen to end is known not to be cut short.
    is_whole = scan.find(_MWTAB_END) is not None
    scan = scan.until(_MWTAB_END).padded(0, 1) if is_whole else scan.until(_MWTAB_END)
    if len(scan.top) > 1 and scan.top[1][0] == "Factors":
        table = scan.headed(scan.cells(0), 0, 2)
    else:
        table = scan.table(header=0)
    table = replace(table, id_column=0, annotation=(), samples_in="columns")
    return replace(table, repeats_features=True, are_intensities=True)


def _mwtab_samples(scan: Scan) -> Table:
    """Each line has a subject, a sample, `name:value | ...` and `name=value; ...`."""
    rows = np.flatnonzero(matching(scan.head.first_cells(), "^SUBJECT_SAMPLE_FACTORS"))
    columns: dict[str, list[str]] = defaultdict(lambda: [""] * len(rows))
    for number, row in enumerate(rows.tolist()):
        _, subject, sample, factors, more, *_ = scan.cells(row) + [""] * 4
        pairs = [factor.partition(":") for factor in factors.split("|")]
        pairs += [entry.partition("=") for entry in more.split(";")]
        columns["Sample ID"][number] = sample
        if subject != "-":
            columns["Subject ID"][number] = subject
        for name, mark, value in pairs:
            if mark and name.strip() != "Sample ID":
                columns[name.strip()][number] = value.strip()
    arrays = {name: pa.array(cells) for name, cells in columns.items()}
    return Table.of_columns(arrays, scan.report, scan.head.lines[rows])


def metabolights(table: Table, spec: DatasetSpec) -> Table:
    """An assignment file (MAF). Rows are named by their metabolite, or else by their signal."""
    names = table.plain_names()
    ends = [i for i, name in enumerate(names) if name.startswith("smallmoleculeabundance")]
    if not ends:
        return table
    if ends[-1] + 1 == len(table.names):
        raise table.report.error("no_numbers", "this assignment file has no column for any sample.")
    table = replace(table, samples_in="columns", repeats_features=True, are_intensities=True)
    # Submitters may add columns of their own, such as a retention index, before the samples.
    added = annotation_columns(table, 0)
    table = table.with_values({*range(ends[-1] + 1, len(table.names))}.difference(added))
    choices, places = (
        [names.index(n) for n in each if n in names] for each in (_MAF_NAMES, _MAF_PLACES)
    )
    if spec.id_column or not choices:
        return table

    def named(rows: RowBatch) -> pa.Array:
        candidates = [rows.column(column) for column in choices]
        if signals := [_known(rows.column(column)) for column in places]:
            signals = [pa.repeat("", len(rows)), *signals]
            joined = pc.binary_join_element_wise(*signals, "_", null_handling="skip")
            candidates.append(pc.utf8_ltrim(joined, "_"))
        return pc.coalesce(*map(_known, candidates), "unknown")

    return table.with_ids(choices[0], named)


def _known(cells: pa.Array) -> pa.Array:
    return pc.if_else(matching(cells, _UNIDENTIFIED), None, cells)


def isa_samples(table: Table, spec: DatasetSpec) -> Table:
    """An ISA-Tab study or assay file, without the references to ontologies after each column."""
    names = list(map(plain, table.names[: limits.MAX_SHEET_COLUMNS].to_pylist()))
    is_own = "termsourceref" in names or "protocolref" in names
    if not is_own or "samplename" not in names or len(names) < len(table.names):
        return table
    ids = table.find_column(spec.id_column or "Sample Name", "id_column")
    references = ("termsourceref", "termaccessionnumber")
    table = table.selected(
        [ids, *(i for i, n in enumerate(names) if i != ids and n not in references)]
    )
    return replace(table, names=numbered(table.names))
