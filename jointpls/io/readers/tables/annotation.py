"""The parts of a matrix file that are not measurements, even where they are numbers."""

import re

import numpy as np
import pyarrow as pa

from jointpls.io.readers.tables.names import (
    CHROMOSOME,
    LABEL,
    ends_in_id,
    map_level,
    names_features,
    names_samples,
    plain,
)
from jointpls.io.readers.tables.numbers import matching
from jointpls.io.readers.tables.table import Table
from jointpls.io.readers.text.cells import Mask
from jointpls.io.readers.text.header import COLUMNS_SAMPLED
from jointpls.request.datasets import Orientation

MOST_SAMPLES = 20_000  # More columns than this are features, and their names are not studied.
MANY_FEATURES = 10  # Fewer columns of numbers may as well be traits or covariates.

_ANNOTATION = re.compile(
    f"{LABEL}|{CHROMOSOME}|description|name|rowmz|(row)?retentiontime"
    "|(gene|effective|transcript)length|averagemz|averagertmin"
)
# These could name a trait or a sample, so they count only in a table of genes or positions.
_POSITION = re.compile(
    "(chrom)?(start|end)|stop|strand|length|width|pos|position|mapinfo|bp|cm|mz|rt"
)
# These could name a trait, so they count only as the first row or before many features.
_OUTCOME = re.compile("phenotype|treatment|diagnosis")
_DETECTION = r"(?i)detection[ ._]?p([ ._-]?val|$)"
# HTSeq's, also before it added the underscores and after R added an X, and STAR's.
_UNASSIGNED = (
    "(?i:(X?__)?(no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique)"
    "|N_(unmapped|multimapping|noFeature|ambiguous))"
)
# What laboratories put among the samples to describe each feature.
_ABOUT_FEATURES = (
    r"(?i:mean|median|stdev|std\.? ?dev\.?|standard deviation|(injection|run)[ ._]order|success ?%"
    r"|missing( data)? freq.*|(lower |upper )?limit of (detection|quanti).*|detection limit.*)"
    r"|((?i:plate|max) )?(L?LO[DQ]|ULOQ)( *[(\[].*)?|%CV|CV ?\(?%\)?"
)
_SUMMARY = f"^({_UNASSIGNED}|(?i:(grand )?totals?|sum|average)|{_ABOUT_FEATURES}):?$"
_WORD = r"(?i)(^|[^a-z0-9])({})([^a-z]|$)"
# No sample is named so. They show that the rows are features.
_RESULT = _WORD.format(
    "[pq][ ._-]?val(ue)?s?|p[ ._]?adj(ust(ed)?)?|adj(usted)?[ ._]*p|fdr([ ._(-]+[a-z]+|$)"
    "|log[ ._(]?(2|10)?[ ._(]?(fc|fold)|(log2)?fold[ ._-]?change|basemean|lfcse|logcpm|aveexpr"
    "|numberpsm|maxpepprob|referenceintensity|mz(med|min|max)"
)
# These count only in a table of features.
_DERIVED = _WORD.format("mean|average|avg|median|stdev|stddev")
_COMPARISON = _WORD.format("ratio|fc[ ._(]+[a-z]+|fc$|vs|sd|sem?|cv|vip|stat(istic)?")
_NUMBERED_WORD = re.compile(r"(?i)[a-z]{2,}?([ ._-]?(rep)?\d+)")
_PROPERTY = re.compile(
    "(average|avg|row|calc|precursor|exact|neutral|monoisotopic|total|sequence|protein|n|no|num"
    "|number|of|unique|razor|stripped|proteotypic)*"
    "(mz|rt|ri|ccs|retention(time|index)|mass(tocharge)?|mw|mol(ecular)?weight|charge|score|pi|aas"
    "|coverage|peptides|sequences|psms|peaks|proteins|probability|length|sd|sem?|cv|fc|variance)"
    "(min|max|med|sec|minutes|k?da)?"
)
_FAILED_MEASUREMENT = re.compile(r"[<>#].*|n\.?d\.?|l?lo[dq]|b[dq]l|\?", re.IGNORECASE)


def annotation_columns(table: Table, id_column: int) -> list[int]:
    """The columns, on either side of the values, whose names say that they describe the rows."""
    if len(table.names) == 2 and plain(table.name(1)).endswith("length"):
        return []  # A table of lengths has no other values.
    found: list[int] = np.flatnonzero(matching(table.names, _DETECTION)).tolist()
    of_features = samples_side(table, id_column) == "columns"
    found += _described(table, id_column)
    columns = range(len(table.names))
    for side in (columns[:COLUMNS_SAMPLED], columns[::-1][:COLUMNS_SAMPLED]):
        names = {column: plain(table.name(column)) for column in side if column != id_column}
        has_positions = any(re.fullmatch(CHROMOSOME, name) for name in names.values())
        has_positions |= of_features and side.step > 0
        for column, name in names.items():
            is_position = has_positions and bool(_POSITION.fullmatch(name))
            is_position |= of_features and name == "length"
            is_id = map_level(name) == 1 or (name.isalpha() and ends_in_id(table.name(column)))
            is_class = column == 1 and len(columns) > MANY_FEATURES and _OUTCOME.fullmatch(name)
            if is_position or is_id or is_class or _ANNOTATION.fullmatch(name):
                found.append(column)
            elif any(c[-1:].isdigit() and not c[0].isalpha() for c in table.sample(column)):
                break
    return found


def samples_side(table: Table, id_column: int) -> Orientation | None:
    """As it is known, or else as the heading of the ids suggests."""
    heading = table.name(id_column)
    if table.samples_in:
        return table.samples_in
    return "columns" if names_features(heading) else "rows" if names_samples(heading) else None


def _described(table: Table, id_column: int) -> list[int]:
    """In a table of features, the columns of test results, means and properties, wherever."""
    side = samples_side(table, id_column)
    if side == "rows" or len(table.names) > MOST_SAMPLES:
        return []
    is_result = matching(table.names, _RESULT)
    if not side and not is_result.any():
        return []
    names = table.names.to_pylist()
    found = np.array([bool(_PROPERTY.fullmatch(plain(name))) for name in names])
    # Among initials or tissues, such as AB and CB, RT and FC are samples too.
    is_short = matching(table.names, "^[A-Z]{2,3}$") & (np.arange(len(names)) != id_column)
    found &= ~is_short | (not (is_short & ~found & ~is_result).any())
    found |= ("AveExpr" in names) & np.isin(names, ["t", "B", "F"])  # limma's
    is_derived = matching(table.names, _DERIVED)
    if is_derived.any():
        is_derived &= ~_are_replicates(names, is_derived)
    is_comparison = matching(table.names, _COMPARISON) & ~matching(table.names, r"(?i)^sd.?\d+$")
    families = [is_result, is_derived, is_comparison & (is_result.any() or is_derived.any())]
    if np.any(families):
        is_value = table.are_numeric() & (np.arange(len(names)) != id_column)
        for family in families:
            # If nothing else is left, these are the values: ratios to a reference, say.
            found |= family & (is_value & ~found & ~family).any()
    return np.flatnonzero(found).tolist()


def _are_replicates(names: list[str], suspects: Mask) -> Mask:
    """`Average_1` is a sample where `Poor_1` is one."""
    matches = [_NUMBERED_WORD.fullmatch(name) for name in names]
    tails = [match[1] if match else None for match in matches]
    known = {tail for tail, is_suspect in zip(tails, suspects, strict=True) if not is_suspect}
    return np.array([tail is not None and tail in known for tail in tails])


def count_label_rows(table: Table, id_column: int, is_number: Mask, is_text: Mask) -> int:
    """How many rows under the header hold class labels or units. The masks cover `table.first`."""
    numeric = is_number.any(axis=0)
    for row in range(len(is_text)):
        name = table.first.cell(row, id_column)
        if re.fullmatch(f"{LABEL}|{_OUTCOME.pattern}", plain(name)) or re.fullmatch(_SUMMARY, name):
            continue
        texts = np.flatnonzero(is_text[row] & numeric)
        if is_number[row].any() or len(texts) < max(2, numeric.sum() / 2):
            return row
        if _FAILED_MEASUREMENT.fullmatch(table.first.cell(row, int(texts[0]))):
            return row
    return len(is_text)


def are_summaries(ids: pa.Array) -> Mask:
    """Rows of totals, and the counts of unassigned reads that HTSeq and STAR add."""
    return matching(ids, _SUMMARY)


def are_unassigned_reads(ids: pa.Array) -> Mask:
    """These stand among the genes, and so show which side the genes are on."""
    return matching(ids, f"^({_UNASSIGNED})$")
