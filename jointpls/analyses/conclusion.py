"""The last step of every analysis: its tables, summary and warnings become a result."""

import secrets
from datetime import UTC, datetime

import pyarrow as pa

from jointpls import __version__
from jointpls.assemble.ledger import Ledger
from jointpls.io.contents import MODEL, SUMMARY, Content, Tables, Wide
from jointpls.io.csv_export import needs_guard
from jointpls.io.models import FittedModel, encode_model
from jointpls.report.finished import Finished
from jointpls.request.analyses import BaseRequest
from jointpls.result import Result
from jointpls.runner import Runner
from jointpls.summary import Provenance, Summary


def provenance(request: BaseRequest, runner: Runner) -> Provenance:
    checksums = {place: dataset.sha256 for place, dataset in request.datasets.items()}
    return Provenance(version=__version__, inputs=checksums, seconds=runner.seconds())


def conclude(
    request: BaseRequest,
    summary: Summary,
    tables: Tables,
    ledger: Ledger,
    model: FittedModel | None = None,
) -> Result:
    tables = tables | {"left_out.csv": ledger.table()}
    _note_guarded_text(tables, ledger)
    contents: dict[str, Content] = {SUMMARY: summary.model_dump_json(indent=2).encode(), **tables}
    if model:
        contents[MODEL] = encode_model(model)
    read = [warning for dataset in request.datasets.values() for warning in dataset.warnings]
    # A column that is read twice, say, is reported once.
    warnings = {(each.code, each.message): each.model_dump() for each in read + ledger.warnings}
    return Result(
        Finished(
            id=secrets.token_hex(12),
            finished_at=datetime.now(UTC),
            request=request.spec.model_dump(mode="json", exclude_unset=True),
            inputs={place: dataset.spec for place, dataset in request.datasets.items()},
            warnings=list(warnings.values()),
            contents=contents,
        )
    )


def _note_guarded_text(tables: Tables, ledger: Ledger) -> None:
    for path, table in tables.items():
        columns = [table.sample_ids, table.column_ids] if isinstance(table, Wide) else table.columns
        texts = (column for column in columns if pa.types.is_string(column.type))
        if path.endswith(".csv") and any(map(needs_guard, texts)):
            ledger.warn(
                "csv_text_guarded",
                "Some ids start with =, +, - or @, which a spreadsheet would run as a formula. "
                "In the CSV files they have a leading apostrophe; gene lists have them unchanged.",
            )
            return
