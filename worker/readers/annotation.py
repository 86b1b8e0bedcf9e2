"""The parts of a matrix file that are not measurements, even where they are numbers."""

import re

import numpy as np
import pyarrow as pa

from worker.readers.cells import Mask
from worker.readers.names import map_level, plain
from worker.readers.numbers import matching
from worker.readers.table import Table

_LABEL = "label|class|group|condition|batch"
_ANNOTATION = re.compile(
    f"{_LABEL}|description|name|chr|chrom|chromosome|(gene|effective|transcript)length"
)
# These could name a trait or a sample, so they count only in a table of genes or positions.
_POSITION = re.compile("start|end|stop|strand|length|width|pos|position|mapinfo|bp|cm")
_SUMMARY = (
    "^(__(no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique)"
    "|N_(unmapped|multimapping|noFeature|ambiguous)|(?i:(grand )?totals?|sum|average)):?$"
)
_FAILED_MEASUREMENT = re.compile(r"[<>#].*|n\.?d\.?|l?lo[dq]|b[dq]l|\?", re.IGNORECASE)
_UNREAD_FORMATS = {
    ("fid", "iid", "pat", "mat", "sex", "phenotype"): (
        "a PLINK .raw file",
        "Keep IID and the SNP columns; remove FID, PAT, MAT, SEX and PHENOTYPE.",
    ),
    ("name", "length", "effectivelength", "tpm", "numreads"): (
        "Salmon's output for one sample",
        "Merge the samples into one table, with a column for each.",
    ),
}


def refuse_unread_formats(table: Table) -> None:
    """Formats whose other numbers would pass for measurements."""
    names = tuple(map(plain, table.leading_names()))
    found = [known for start, known in _UNREAD_FORMATS.items() if names[: len(start)] == start]
    if table.preamble[:1] == ["#1.3"]:
        found.append(("a GCT 1.3 file", "Save the ids and values alone as CSV."))
    for description, remedy in found:
        raise table.report.error(
            "unsupported_format", f"this is {description}, which cannot be read as it is. {remedy}"
        )


def annotation_columns(table: Table, id_column: int) -> list[int]:
    """The columns, before the first of values, whose names say that they describe the rows."""
    found: list[int] = []
    has_positions = map_level(table.name(id_column)) in (0, 1)
    for column, name in enumerate(map(plain, table.leading_names())):
        if column == id_column:
            continue
        is_position = has_positions and _POSITION.fullmatch(name)
        if is_position or _ANNOTATION.fullmatch(name) or map_level(name) == 1:
            found.append(column)
            has_positions |= name.startswith("chr")
        elif any(cell[-1:].isdigit() and not cell[0].isalpha() for cell in table.sample(column)):
            break
    return found


def count_label_rows(table: Table, id_column: int, is_number: Mask, is_text: Mask) -> int:
    """How many rows under the header hold class labels or units. The masks cover `table.first`."""
    numeric = is_number.any(axis=0)
    for row in range(len(is_text)):
        if re.fullmatch(_LABEL, plain(table.first.cell(row, id_column))):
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
