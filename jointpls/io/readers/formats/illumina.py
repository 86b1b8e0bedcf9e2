"""Illumina's sample sheets and manifests: one table among sections such as `[Header]`."""

from dataclasses import replace

from jointpls.io.readers.tables.ids import is_distinct
from jointpls.io.readers.tables.table import Table
from jointpls.io.readers.text.scan import Scan
from jointpls.request.datasets import DatasetSpec

_TABLE_SECTION = r"(?i)^\[((\w+_)?Data|Assay|Probes)\]$"
_ID_NAMES = ("sampleid", "samplename", "ilmnid", "probeid")


def find_table(scan: Scan, _: DatasetSpec) -> Table | None:
    section = scan.find(_TABLE_SECTION)
    if section is None:
        return None
    table = replace(scan.below(section).until(r"^\[\w+\]$").table(), has_header=True)
    named = (column for column, name in enumerate(table.plain_names()) if name in _ID_NAMES)
    return replace(table, id_column=next((i for i in named if is_distinct(table.sample(i))), None))
