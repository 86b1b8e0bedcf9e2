"""Read counts, genes by samples: featureCounts, and the merged tables of Salmon and RSEM."""

import re
from dataclasses import replace
from pathlib import PureWindowsPath

import pyarrow as pa

from jointpls.io.readers.tables.ids import is_distinct
from jointpls.io.readers.tables.table import Table
from jointpls.notices import examples
from jointpls.request.datasets import DatasetSpec

_POSITIONS = ["chr", "start", "end", "strand", "length"]
_ID_COLUMN = re.compile("gene(id|name|symbol)|tx|transcriptids?")
_ALIGNMENT = re.compile(r"\.(bam|sam|cram)$", re.IGNORECASE)
# The columns in which Salmon, kallisto, RSEM and STAR describe one sample.
_ONE_SAMPLE = re.compile(
    "tpm|fpkm|numreads|estcounts|expectedcount|eff(ective)?length|unstranded|stranded(first|second)"
)


def interpret(table: Table, spec: DatasetSpec) -> Table:
    if spec.kind != "matrix":
        return table
    names = table.plain_names()
    measures = [table.name(i) for i, name in enumerate(names) if _ONE_SAMPLE.fullmatch(name)]
    if len(measures) > 1:
        raise table.report.error(
            "one_sample",
            f"this is the quantification of one sample: {examples(measures)} are not samples. "
            "Merge the samples into one table with a column for each, as `salmon quantmerge` "
            "and tximport do.",
        )
    has_alignments = any(map(_ALIGNMENT.search, table.leading_names()))
    if "geneid" in names and (names[1:6] == _POSITIONS or has_alignments):
        ids = names.index("geneid")
        return replace(table, names=_without_paths(table), id_column=ids, samples_in="columns")
    if all(map(_ID_COLUMN.fullmatch, names[:2])):
        return replace(table, id_column=0, samples_in="columns")
    return table


def _without_paths(table: Table) -> pa.StringArray:
    """Each alignment's file name, or its folder's if an aligner gave all files one name."""
    names = table.names.to_pylist()
    paths = {i: PureWindowsPath(name) for i, name in enumerate(names) if _ALIGNMENT.search(name)}
    ids = [path.stem for path in paths.values()]
    if len(ids) > 1 and len(set(ids)) == 1:
        folders = [path.parent.name for path in paths.values()]
        if is_distinct(folders):
            ids = folders
            finding = "all alignments have one file name, so their folders name the samples"
            table.report.warn_of("ids_from_folders", finding, pa.array(ids))
    for column, sample in zip(paths, ids, strict=True):
        names[column] = sample
    return pa.array(names)
