"""The last step of every job: its tables and summary go into the store."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version

import pyarrow as pa

from jointpls.assemble.ledger import Ledger
from jointpls.data.dataset import Input
from jointpls.io.bundle import Wide, save_results
from jointpls.io.csv_export import needs_guard
from jointpls.notices import Notice
from jointpls.runner import Work
from jointpls.summary import Provenance, Summary

VERSION = version("jointpls")

Tables = dict[str, pa.Table | Wide]


@dataclass(frozen=True)
class Outcome:
    summary: Summary
    warnings: list[Notice]
    files: list[str]


def provenance(inputs: Mapping[str, Input], work: Work) -> Provenance:
    checksums = {field: source.sha256 for field, source in inputs.items()}
    return Provenance(version=VERSION, inputs=checksums, seconds=work.seconds())


def conclude(summary: Summary, tables: Tables, ledger: Ledger, work: Work) -> Outcome:
    tables = tables | {"left_out.csv": ledger.table()}
    _note_guarded_text(tables, ledger)
    files = save_results(work.folder, tables, summary.model_dump_json(indent=2))
    # A column that is read twice, say, is reported once.
    warnings = {(each.code, each.message): each for each in ledger.warnings}
    return Outcome(summary, list(warnings.values()), files)


def _note_guarded_text(tables: Tables, ledger: Ledger) -> None:
    for path, table in tables.items():
        columns = table[:2] if isinstance(table, Wide) else table.columns
        texts = (column for column in columns if pa.types.is_string(column.type))
        if path.endswith(".csv") and any(map(needs_guard, texts)):
            ledger.warn(
                "csv_text_guarded",
                "Some ids start with =, +, - or @, which a spreadsheet would run as a formula. "
                "In the CSV files they have a leading apostrophe; gene lists have them unchanged.",
            )
            return
