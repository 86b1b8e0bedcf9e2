"""What instruments' and laboratories' programs export.

A few shapes lie behind them, and each has a module that also meets tables of unknown origin:

| Shape                                 | Module                           |
| ------------------------------------- | -------------------------------- |
| Several measures for each sample      | `measures`, `crossed`            |
| A header of several rows              | `bands`                          |
| A line for each cell                  | `long`                           |
| Annotation beside or among the values | `tables.annotation`, `kinds.strays` |

The other modules say, field by field, which program has which shape.
"""

from jointpls.io.readers.exports import bands, long, measures, metabolomics, microbiome, proteomics
from jointpls.io.readers.tables.table import Table
from jointpls.request.datasets import ALL_VALUES, DatasetSpec

# As `jointpls.io.readers` has them for other formats.
LAYOUTS = (
    proteomics.find_perseus,
    proteomics.find_protein_groups,
    proteomics.find_somascan,
    proteomics.find_olink,
    metabolomics.find_mwtab,
    metabolomics.find_biocrates,
    metabolomics.find_nightingale,
    microbiome.find_metadata,
    bands.find_table,
)
_PROGRAMS = (
    proteomics.MAXQUANT,
    proteomics.FRAGPIPE,
    metabolomics.MZMINE,
    metabolomics.MZMINE_FULL,
)
_DIALECTS = (
    proteomics.tmt_integrator,
    metabolomics.metabolights,
    metabolomics.xcms,
    metabolomics.nightingale,
    microbiome.taxa,
)


def interpret(table: Table, spec: DatasetSpec, max_bytes: int) -> Table:
    """The table with its values told from the rest, as its program or `spec.values` says."""
    if spec.kind == "samples":
        return microbiome.sample_metadata(metabolomics.isa_samples(table, spec), spec)
    if spec.kind != "matrix":
        return microbiome.taxonomy(table)
    table.require_rows()
    if spec.values == ALL_VALUES:
        return table.with_values(range(len(table.names)))
    if pivoted := long.pivoted(table, spec, max_bytes):
        return pivoted
    if chosen := measures.with_range(table, spec):
        return chosen
    for program in _PROGRAMS:
        if program.wrote(table):
            return program.read(table, spec)
    for dialect in _DIALECTS:
        table = dialect(table, spec)
    return measures.of_unknown_origin(table, spec)
