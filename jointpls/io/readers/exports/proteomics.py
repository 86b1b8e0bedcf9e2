"""MaxQuant, Perseus, FragPipe, Olink and SomaScan."""

import re
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from jointpls.io.readers.exports.bands import Band, without_controls
from jointpls.io.readers.exports.crossed import Measures
from jointpls.io.readers.exports.measures import Program
from jointpls.io.readers.tables.names import plain
from jointpls.io.readers.tables.numbers import matching
from jointpls.io.readers.tables.table import Table
from jointpls.io.readers.text.scan import Scan
from jointpls.request.datasets import DatasetSpec


def _maxquant_measures(measures: Measures) -> tuple[str, ...]:
    """With SILAC's labels, none is the usual one."""
    if any(plain(name).startswith("ratio") for name in measures):
        return ()
    return "Reporter intensity corrected", "Reporter intensity", "LFQ intensity", "Intensity"


# R turns the spaces in names into dots.
MAXQUANT = Program(
    marks=" majorityproteinids | leading(razorprotein|proteins) "
    r"| proteinids .*(reverse|intensity\w)|intensity\w.* proteinids |( lfqintensity\w.*){2}"
    r"| (reporter)?intensity\w.* (reverse|potentialcontaminant|onlyidentifiedbysite) ",
    ids=("proteinids", "majorityproteinids", "sequence", "id"),
    column=r"(?P<measure>LFQ.intensity|Reporter.intensity(.corrected|.count)?|Intensity|iBAQ|Top3"
    r"|MS.MS.count|(Razor...)?(unique.)?peptides"
    r"|Ratio.[HM].[LM](.normalized)?(?!.(variability|(iso.)?count|type)([ ._]|$)))[ ._]"
    r"(?!(peptides|normalized|corrected|count)$|_)"
    r"(?P<sample>.+(?<!___\d))",
    preferred=_maxquant_measures,
    unwanted={
        **dict.fromkeys(["reverse", "decoy", "onlyidentifiedbysite"], r"\+"),
        **dict.fromkeys(["potentialcontaminant", "contaminant"], r"\+"),
        **dict.fromkeys(["proteinids", "majorityproteinids"], "^(REV|CON)__"),
    },
    overall=r"Reporter.intensity(.corrected|.count)?.\d+|Intensity.[LMH]",
    zero_is_missing=True,
)
FRAGPIPE = Program(
    marks=" protein proteinid .*(entryname|proteinprobability)",
    ids=("modifiedsequence", "peptidesequence", "protein"),
    column=r"(?!(Combined|Summarized)[ .]|(Total|Unique|Razor|MaxLFQ).(Intensity|Spectral.Count)$)"
    # One gap throughout, as `A_Total Intensity` is the intensity of A_Total.
    r"(?P<sample>.+?)(?P<gap>[ ._])(?P<measure>(MaxLFQ(?P=gap))?((Total|Unique|Razor)(?P=gap))?"
    r"(Intensity|Spectral.Count))",
    preferred=lambda _: (
        "MaxLFQ Intensity",
        "MaxLFQ Razor Intensity",
        "Intensity",
        "Razor Intensity",
        "Spectral Count",
    ),
    unwanted={"protein": "^(rev|contam|Cont)_"},
    zero_is_missing=True,
)

_OLINK_FOOT = (
    r"(?i)^((plate |max )?L?LO[DQ]|ULOQ|Missing Data freq\.?|Normalization|Assay warning"
    "|Lowest quantifiable level)$"
)
_OLINK_CONTROL = (
    r"(?i)control[ _]sample|^(neg(ative)?|plate|sample)[ _]?(ctrl|control)|^IPC|^empty well"
)
_OLINK_CONTROL_ASSAY = r"(?i)\b(inc|det|ext|amp)[a-z]*[ _](ctrl|control)"
_OLINK_CODES = r"(?i)^(no data|[<>] ?[UL]?LO[DQ]|[<>] ?.?LQL)$"


def find_protein_groups(scan: Scan, _: DatasetSpec) -> Table | None:
    """MaxQuant's and FragPipe's rows end in lists that are often empty, and then often absent."""
    if scan.top[0][0] not in ("Protein IDs", "Protein", "Protein Group", "Proteins", "Sequence"):
        return None
    names = scan.cells(0)
    lists = [
        i
        for i, name in enumerate(names)
        if name in ("Peptide IDs", "Indistinguishable Proteins", "Mod. peptide IDs")
    ]
    is_last = lists and not any(
        re.search("(?i)intensity|count", name) for name in names[lists[0] :]
    )
    return scan.padded(0, lists[0]).table(header=0) if is_last else None


def find_perseus(scan: Scan, spec: DatasetSpec) -> Table | None:
    """Rows that start with `#!{` describe the columns. Type E is a value, and T is text."""
    if spec.kind != "matrix" or not (row := scan.find(r"^#!\{Type\}")):
        return None
    types = [cell.removeprefix("#!{Type}") for cell in scan.cells(row)]
    table = scan.without(r"^#!\{", after=0).table(header=0)
    if len(types) != len(table.names) or not {"E", "T"} <= {*types}:
        return table
    table = table.with_values([i for i, each in enumerate(types) if each == "E"])
    return replace(table, id_column=types.index("T"), samples_in="columns")


def tmt_integrator(table: Table, _: DatasetSpec) -> Table:
    """FragPipe's TMT reports: the samples follow the reference channel."""
    if "referenceintensity" not in (names := table.plain_names()):
        return table
    values = range(names.index("referenceintensity") + 1, len(table.names))
    return replace(table.with_values(values), samples_in="columns") if values else table


def find_somascan(scan: Scan, spec: DatasetSpec) -> Table | None:
    """An ADAT file. As a map, it gives each SeqId's annotation."""
    if scan.find(r"^\^(HEADER|COL_DATA)$") is None:
        return None
    scan = scan.reaching(r"^\^TABLE_BEGIN")
    if (begin := scan.find(r"^\^TABLE_BEGIN")) is None:
        return None
    scan = scan.below(begin).reaching(".")
    if not (header := scan.find(".")):
        return None
    rows = [scan.cells(row) for row in range(header)]
    labels = next(i for i, cell in enumerate(rows[0]) if cell)
    about = {row[labels]: row[labels + 1 :] for row in rows if len(row) > labels}
    names, features = scan.cells(header)[:labels], about.get("SeqId", [])
    if "SampleId" not in names or not (count := sum(map(bool, features))):
        return None
    if spec.kind in ("groups", "gene_sets"):
        return _aptamers(about, count, scan)
    types = names.index("SampleType") if "SampleType" in names else None
    values = range(labels + 1, labels + 1 + count)
    band = Band([*names, "", *features], header, header + 1, names.index("SampleId"), values, types)
    return replace(band.table(scan, spec), are_intensities=True)


def _aptamers(about: dict[str, list[str]], count: int, scan: Scan) -> Table:
    about = {"feature": about["SeqId"]} | about  # To the readers of maps, a seqid is a chromosome.
    columns = {name: pa.array((cells + [""] * count)[:count]) for name, cells in about.items()}
    if (symbols := columns.get("EntrezGeneSymbol")) is not None:
        columns["EntrezGeneSymbol"] = pc.replace_substring_regex(symbols, "[ ,|]+", ";")
    return Table.of_columns(columns, scan.report)


def find_olink(scan: Scan, spec: DatasetSpec) -> Table | None:
    """The wide export, of NPX or of concentrations. Features are named by their assay."""
    labels = [plain(row[0]) for row in scan.top[:20]]
    if "assay" not in labels or not {"olinkid", "uniprotid"} & {*labels}:
        return None
    header = labels.index("assay")
    start = 1 + max(i for i, name in enumerate(labels) if name in ("olinkid", "uniprotid", "unit"))
    names, codes = (
        scan.cells(header),
        scan.cells(labels.index("olinkid" if "olinkid" in labels else "uniprotid")),
    )
    values = [
        column
        for column, (name, code) in enumerate(zip(names, codes, strict=False))
        if column and code and not re.search(f"{_OLINK_CONTROL_ASSAY}|^QC |^Plate ID$", name)
    ]
    if not values or spec.kind not in ("matrix", "samples"):
        return None
    table = Band(["SampleID", *names[1:]], header, start, 0, values).table(
        scan.until(_OLINK_FOOT), spec
    )
    table = without_controls(table, 0, _OLINK_CONTROL)
    return _without_olink_codes(table) if spec.kind == "matrix" else table


def without_olink_controls(table: Table, names: list[str]) -> Table:
    """The long export's lines for control samples and control assays. `names` are `plain`."""
    table = without_controls(table, table.id_column or 0, _OLINK_CONTROL)
    if "sampletype" in names:
        table = without_controls(table, names.index("sampletype"), "^([A-Z]+_)?CONTROL$")
    if "assay" in names:
        assays, samples = names.index("assay"), table.id_column
        table = replace(table, id_column=assays).without_rows(
            lambda rows: matching(rows.column(assays), _OLINK_CONTROL_ASSAY),
            "controls_left_out",
            "control assays were left out",
        )
        table = replace(table, id_column=samples)
    return _without_olink_codes(table)


def _without_olink_codes(table: Table) -> Table:
    meaning = 'cells that say "No Data", or that a value is beyond a limit, were read as missing.'
    return table.without_codes(_OLINK_CODES, meaning)
