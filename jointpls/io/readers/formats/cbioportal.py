"""cBioPortal's tables: genes by samples, and clinical data under four rows of descriptions."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow as pa

from jointpls.io.readers.tables.names import plain
from jointpls.io.readers.tables.numbers import matching
from jointpls.io.readers.tables.rows import RowBatch
from jointpls.io.readers.tables.table import Table
from jointpls.io.readers.text.scan import Scan
from jointpls.notices import quoted
from jointpls.request.datasets import DatasetSpec

_CLINICAL_IDS = ("SAMPLE_ID", "PATIENT_ID")  # A patient may have several samples.
_FEATURE_IDS = ("hugosymbol", "entrezgeneid", "compositeelementref", "entitystableid")


def find_clinical_table(scan: Scan, spec: DatasetSpec) -> Table | None:
    header = next((i for i, row in enumerate(scan.top) if not row[0].startswith("#")), 0)
    names = {name.upper() for name in scan.top[header]}
    if spec.kind != "samples" or not header or names.isdisjoint(_CLINICAL_IDS):
        return None
    return scan.below(header - 1).table(header=0)


def interpret(table: Table, spec: DatasetSpec) -> Table:
    names = table.plain_names()
    is_clinical = table.name(0).removeprefix("OTHER_") in _CLINICAL_IDS
    ids = [names.index(plain(name)) for name in _CLINICAL_IDS if plain(name) in names]
    if spec.kind == "samples" and is_clinical and ids:
        return replace(table, id_column=ids[0])
    if spec.kind != "matrix" or names[0] not in _FEATURE_IDS:
        return table
    if names[:2] == ["hugosymbol", "entrezgeneid"] and not spec.id_column:
        table = _with_repeats_told_apart(_with_entrez_ids_for_missing_symbols(table))
    return replace(table, id_column=0, samples_in="columns")


def _with_entrez_ids_for_missing_symbols(table: Table) -> Table:
    def filled(rows: RowBatch) -> pa.StringArray:
        unnamed = np.flatnonzero(matching(rows.column(0), "^(NA)?$"))
        if not unnamed.size:
            return rows.cells
        table.report.warn_once(
            "symbols_missing",
            "this gene has no symbol. It and any like it are named by their Entrez ids.",
            f"line {rows.lines[unnamed[0]]}",
        )
        sources = np.arange(len(rows.cells))
        sources[unnamed * rows.width] += 1
        return rows.cells.take(sources)

    return table.rewritten(filled)


def _with_repeats_told_apart(table: Table) -> Table:
    """The first row keeps a symbol. Later ones are SYMBOL|ENTREZ, numbered if that repeats too."""
    seen: Counter[str] = Counter()

    def distinct(symbol: str, entrez: str, line: int) -> str:
        seen[symbol] += 1
        if seen[symbol] == 1 or not symbol:
            return symbol
        seen[name := f"{symbol}|{entrez}"] += 1
        table.report.warn_once(
            "symbols_repeated",
            f"{quoted(symbol)} has an earlier row. This one is kept as {quoted(name)}, and other "
            "repeats likewise. Gene sets will match only each symbol's first row.",
            f"line {line}",
        )
        return name if seen[name] == 1 else f"{name}|{seen[name]}"

    def renamed(rows: RowBatch) -> pa.StringArray:
        symbols = rows.column(0).to_pylist()
        names = map(distinct, symbols, rows.column(1).to_pylist(), rows.lines.tolist())
        return pa.array(names, pa.string())

    return table.with_ids(0, renamed)
