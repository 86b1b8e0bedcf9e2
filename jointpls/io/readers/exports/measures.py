"""Tables with several measures for each sample, such as `S1 Intensity` and `S1 Peptides`."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jointpls import limits
from jointpls.io.readers.exports import crossed
from jointpls.io.readers.exports.crossed import GAP, MEAN, REPLICATE, Measures
from jointpls.io.readers.report import Report
from jointpls.io.readers.tables.annotation import MOST_SAMPLES, annotation_columns, samples_side
from jointpls.io.readers.tables.names import plain
from jointpls.io.readers.tables.numbers import matching
from jointpls.io.readers.tables.rows import RowBatch
from jointpls.io.readers.tables.table import Table
from jointpls.io.readers.text.cells import Mask
from jointpls.io.readers.text.header import COLUMNS_SAMPLED
from jointpls.notices import InputError, examples, quoted
from jointpls.request.datasets import DatasetSpec

_QUANTITY = (
    "intensit(?:y|ies)|abundances?|area|height|counts?|quantity|signal|amount|lfq|ibaq|top3|tpm"
    "|[fr]pkm|cpm|reads|peptides|psms?|coverage|conc(?:entration)?|normali[sz]ed|avg[ ._]beta"
)
_QUALIFIER = (
    "peak|raw|norm|total|unique|razor|spectral|max|ms1|ms2|log2?|scaled|grouped|corrected|read"
    "|reporter|expected|sequence|avg|relative|pg"
)
_MEASURE = rf"(?:(?:{_QUALIFIER}){GAP}*)*(?:{_QUANTITY})(?:{GAP}+(?:{_QUANTITY}|{_QUALIFIER}))*"
_BEFORE = re.compile(rf"(?i)(?P<measure>{_MEASURE}[)\]]?){GAP}+(?P<sample>.+)")
_AFTER = re.compile(rf"(?i)(?P<sample>.+?){GAP}+(?P<measure>{_MEASURE})[)\]]?")
# No trait is measured so, as it may be by an area or a count.
_OF_INSTRUMENTS = re.compile(
    "(?i)intensit|abundance|peak|lfq|ibaq|top3|[tc]pm|pkm|read|peptide|psm"
)
# Numbered, but as visits, markers and fatty acids are.
_NO_SAMPLE = re.compile(r"(?i)(v|t|visit|day|week|month|year|wave|cd|il)[ ._-]?\d.*|.*\d:\d.*")
_FEWEST_SAMPLES = 4
_LONGEST_NAME = 300
_UNNAMED = "plain"  # The measure in columns that bear only the sample's name.
_COUNTS = re.compile("(?i)count|peptides")
_DECOYS = "decoys, contaminants and proteins identified only by a site were left out"
_RANGE = re.compile(r"(?=\.\.)")


@dataclass(frozen=True)
class Program:
    """One that writes a row for each feature, and names each column by a measure and a sample.

    Columns are named as `plain` gives them.
    """

    marks: str  # a pattern that matches if given the names, each between spaces
    ids: Sequence[str]  # the first of these that the table has
    column: str  # a pattern with the groups `measure` and `sample`
    preferred: Callable[[Measures], Sequence[str]]  # the first of these that the table has
    unwanted: Mapping[str, str] = field(default_factory=dict)  # column -> the cells that mark a row
    overall: str = ""  # a pattern for columns that sum those whose names go on from theirs
    zero_is_missing: bool = False

    def wrote(self, table: Table) -> bool:
        edges = pa.concat_arrays([table.names[:COLUMNS_SAMPLED], table.names[-COLUMNS_SAMPLED:]])
        return bool(re.search(self.marks, f" {' '.join(map(plain, edges.to_pylist()))} "))

    def read(self, table: Table, spec: DatasetSpec) -> Table:
        """With the columns of one measure named by their samples, and the rest as annotation."""
        names = table.names.to_pylist()
        places = {plain(name): i for i, name in reversed(list(enumerate(names)))}
        ids = next((places[name] for name in self.ids if name in places), table.id_column)
        table = replace(table, id_column=ids)
        if ids is not None:
            table = table.with_ids(ids, lambda rows: _shortened(rows.column(ids), table.report))
        if marking := {places[n]: cells for n, cells in self.unwanted.items() if n in places}:

            def unwanted(rows: RowBatch) -> Mask:
                return np.any([matching(rows.column(i), each) for i, each in marking.items()], 0)

            table = table.without_rows(unwanted, "decoys_left_out", _DECOYS)
        patterns = [re.compile(self.column, re.IGNORECASE)]
        if not (measures := _by_measure(self._without_overall(names), patterns)):
            return of_unknown_origin(table, spec)
        # A quantification that was switched off leaves its columns full of zeros.
        filled = {plain(name) for name, each in measures.items() if _has_values(table, each)}
        preferred = sorted(self.preferred(measures), key=lambda name: plain(name) not in filled)
        measure = _chosen(table, measures, spec.values, preferred)
        is_intensity = not _COUNTS.search(measure)
        table = replace(_named(table, measures[measure]), are_intensities=is_intensity)
        if self.zero_is_missing and is_intensity:
            meaning = "a value of 0 means that none was measured, and was read as missing."
            table = table.without_codes(r"^0([.,]0*)?([eE]\+?0+)?$", meaning)
        return replace(table, samples_in="columns", repeats_features=True)

    def _without_overall(self, names: list[str]) -> list[str]:
        starts = (re.match(f"(?i)({self.overall})[ ._].", name) for name in names if self.overall)
        overall = {match[1] for match in starts if match}
        return ["" if name in overall else name for name in names]


def _has_values(table: Table, columns: Iterable[int]) -> bool:
    return any(matching(table.first.column(column), "^[^eE]*[1-9]").any() for column in columns)


def _shortened(ids: pa.Array, report: Report) -> pa.Array:
    """In metaproteomics, a group can list thousands of proteins."""
    is_long = pc.greater(pc.binary_length(ids), limits.MAX_ID_BYTES)
    if not is_long.true_count:
        return ids
    report.warn_once("ids_shortened", "very large protein groups are named by their first protein.")
    return pc.if_else(is_long, pc.replace_substring_regex(ids, ";.*", ""), ids)


def with_range(table: Table, spec: DatasetSpec) -> Table | None:
    """If `spec.values` is FIRST..LAST, the table with those columns for its values."""
    wanted = spec.values or ""
    names = table.names.to_pylist() if ".." in wanted else []
    for dots in _RANGE.finditer(wanted):
        first, last = wanted[: dots.start()].strip(), wanted[dots.start() + 2 :].strip()
        if first in names and last in names[(start := names.index(first)) :]:
            return table.with_values(range(start, names.index(last, start) + 1))
    return None


def of_unknown_origin(table: Table, spec: DatasetSpec) -> Table:
    """Several measures are asked about. Beside one, the other columns are annotation."""
    ids = table.id_column or 0
    side = spec.samples_in or samples_side(table, ids)
    is_open = table.annotation is None and side != "rows" and len(table.names) <= MOST_SAMPLES
    measures: Measures = {}
    if spec.values or (is_open and matching(table.names, f"(?i){_QUANTITY}").any()):
        measures = _find_measures(table, ids, spec.values)
    if not spec.values and not side and _may_be_traits(measures):
        measures = {}
    if not spec.values and is_open and len(measures) < 2:
        measures = _find_crossed(table, ids, has_features=bool(side)) or measures
    if spec.values or len(measures) > 1:
        measure = _chosen(table, measures, spec.values, ())
        return replace(_named(table, measures[measure]), samples_in="columns")
    if side == "columns" and measures:
        (columns,) = measures.values()
        # Samples such as Area_1 have a known word in the name of their group.
        is_group = all(map(REPLICATE.fullmatch, columns.values()))
        if 2 * len(columns) > table.are_numeric().sum() and not is_group:
            return table.with_values(columns)
    return table


def _may_be_traits(measures: Measures) -> bool:
    """`Leaf area` and `Root area` need not be one measure of two samples."""
    if any(map(_OF_INSTRUMENTS.search, measures)):
        return False
    samples = {sample for each in measures.values() for sample in each.values()}
    return 2 * sum(map(_is_like_sample, samples)) <= len(samples)


def _is_like_sample(name: str) -> bool:
    """With a number or a letter for its replicate."""
    return bool(re.search(r"\d|(^|[ ._-])[A-Za-z]$", name)) and not _NO_SAMPLE.fullmatch(name)


def _find_crossed(table: Table, ids: int, *, has_features: bool) -> Measures:
    """Measures under unknown words. Traits are as unlike each other, so the samples must show."""
    if not matching(table.names, f".{GAP}.").any():
        return {}
    is_value = table.are_numeric()
    is_mean = matching(table.names, MEAN) & is_value
    is_value[[ids, *annotation_columns(table, ids)]] = False
    # Means of the other columns are annotation, but those may instead be the means' errors.
    measures = crossed.find_measures(table, np.flatnonzero(is_value | is_mean).tolist())
    samples = {sample for each in measures.values() for sample in each.values()}
    return measures if has_features or _are_series(samples) else {}


def _are_series(names: set[str]) -> bool:
    """S1, S2, S3, S4, and not TP53, BRCA1, CD4, IL6."""
    stems = {re.sub(r"\d+|(?<=[ ._-])[A-Za-z]$", "", name) for name in names}
    is_few = len(names) >= max(_FEWEST_SAMPLES, 2 * len(stems))
    return is_few and 2 * sum(map(_is_like_sample, names)) > len(names)


def _find_measures(table: Table, ids: int, wanted: str | None) -> Measures:
    """Those with a known word in their names, then any other that has the same samples."""
    is_value = table.are_numeric()
    is_value[[ids, *annotation_columns(table, ids)]] = False
    if wanted:  # Even what passes for annotation, such as means.
        is_value |= pc.match_substring(table.names, wanted, ignore_case=True).to_numpy(False)
    names = table.names.to_pylist()
    patterns = [_BEFORE, _AFTER]
    if wanted:
        measure = f"(?P<measure>{re.escape(wanted)})"
        forms = rf"{measure}{GAP}+(?P<sample>.+)", rf"(?P<sample>.+?){GAP}+{measure}[)\]]?"
        patterns += [re.compile(form, re.IGNORECASE) for form in forms]
    found = _by_measure(names, patterns)
    found = {
        name: each for name, each in found.items() if len(each) > 1 and is_value[[*each]].any()
    }
    if not found:
        return {}
    samples = set(max(found.values(), key=len).values())
    # Samples such as area_1 and control_1 share nothing but a number.
    if all(map(REPLICATE.fullmatch, samples)):
        return found
    taken = {column for each in found.values() for column in each}
    others: Measures = defaultdict(dict)
    for column in np.flatnonzero(is_value).tolist():
        if column not in taken and (split := _around(names[column], samples)):
            others[split[0]][column] = split[1]
    whole = {name: each for name, each in others.items() if len(each) == len(samples)}
    # Area_a to Area_d beside Edge_a to Edge_c are two groups, and nothing is annotation.
    is_grouped = len(found) == 1 and not whole and any(len(each) > 1 for each in others.values())
    return {} if is_grouped and not wanted else found | whole


def _around(name: str, samples: set[str]) -> tuple[str, str] | None:
    """What a name has before or after one of the `samples`, and that sample."""
    if name in samples:
        return _UNNAMED, name
    gaps = list(re.finditer(f"{GAP}+", name[:_LONGEST_NAME]))
    splits = [(name[gap.end() :], name[: gap.start()]) for gap in reversed(gaps)]
    splits += [(name[: gap.start()], name[gap.end() :]) for gap in gaps]
    return next((split for split in splits if split[1] in samples), None)


def _by_measure(names: list[str], patterns: Sequence[re.Pattern[str]]) -> Measures:
    measures: Measures = defaultdict(dict)
    for column, name in enumerate(names):
        matches = (each.fullmatch(name) for each in patterns if len(name) <= _LONGEST_NAME)
        if match := next(filter(None, matches), None):
            measures[match["measure"]][column] = match["sample"]
    return dict(measures)


def _chosen(table: Table, measures: Measures, wanted: str | None, preferred: Sequence[str]) -> str:
    by_plain_name = {plain(name): name for name in measures}
    choices = [wanted] if wanted else [*preferred, *(measures if len(measures) == 1 else ())]
    measure = next(filter(None, (by_plain_name.get(plain(each)) for each in choices)), None)
    if measure is None:
        raise _question(table, list(measures), wanted)
    if not wanted and (others := [name for name in measures if name != measure]):
        table.report.warn(
            "measure_chosen",
            f"of each sample's measures, {quoted(measure)} was read. To read another, set values "
            f"to one of {examples(others, shown=8)}.",
        )
    return measure


def _question(table: Table, measures: list[str], wanted: str | None) -> InputError:
    choices = f"Set values to one of {examples([*measures[:9], 'all'], shown=10)}."
    if wanted:
        problem = (
            f"{quoted(wanted)} is no measure of this table, and no range FIRST..LAST of columns"
        )
        return table.report.error("unknown_column", f"{problem}. {choices}")
    return table.report.error(
        "measure_needed",
        # The form offers the choices that end the message.
        "each sample seems to have several measures, each in a column of its own (but if the rows "
        f"are the samples, set samples_in=rows). {choices}",
    )


def _named(table: Table, samples: dict[int, str]) -> Table:
    names = [samples.get(column, name) for column, name in enumerate(table.names.to_pylist())]
    return replace(table.with_values(samples), names=pa.array(names))
