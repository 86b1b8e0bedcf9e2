"""Matrices and data frames that R saved with `saveRDS` or `save`."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
import pyarrow as pa

from jointpls.io.readers.containers.binary import check_loaded_size, no_such_sheet
from jointpls.io.readers.containers.columns import ColumnFile
from jointpls.io.readers.containers.isolation import run_loader
from jointpls.io.readers.report import Report
from jointpls.io.readers.tables.names import names_ids
from jointpls.io.readers.tables.table import Table, check_held, check_rows
from jointpls.notices import quoted


@contextmanager
def open_table(
    path: Path, sheet: str | None, scratch: Path, report: Report, max_bytes: int
) -> Iterator[Table]:
    """Row names, if there are any, are a first column without a name, as in `write.csv`."""
    check_loaded_size("rds", size := path.stat().st_size, report)
    with TemporaryFile(dir=scratch) as output:
        run_loader(
            "rds",
            [str(path), sheet],
            output,
            report,
            what="an R data file",
            max_bytes=max_bytes,
            loaded_bytes=size,
        )
        output.seek(0)
        check_held(len(line := output.readline()), report)
        about = json.loads(line)
        if "choices" in about:
            raise no_such_sheet("the file holds several tables", sheet, about["choices"], report)
        if "found" in about:
            raise report.error(
                "unsupported_format",
                f"this is an R object of class {quoted(about['found'])}. Save a plain matrix or "
                "data frame, such as as.matrix(assay(x)) or as.data.frame(colData(x)).",
            )
        if not about["names"]:
            raise report.error("no_header", "the columns have no names. Set colnames in R.")
        height, labels = about["height"], [] if about["rows"] is None else [about["rows"]]
        check_rows(height, report)
        names = pa.array([""] * len(labels) + about["names"], pa.string()).fill_null("")
        texts = dict(enumerate(labels))
        texts |= {int(number) + len(labels): cells for number, cells in about["texts"].items()}
        others = {column: pa.array(cells, pa.string()) for column, cells in texts.items()}
        columns = ColumnFile(output, len(line), height, np.setdiff1d(range(len(names)), [*others]))
        with columns.as_table(names, others, scratch, report) as table:
            has_ids = labels or others
            yield table if has_ids else _named_by_numbers(table)


def _named_by_numbers(table: Table) -> Table:
    """Without row names or text, only a column that is named as ids can hold them."""
    named = (i for i, name in enumerate(table.leading_names()) if names_ids(name))
    if (column := next(named, None)) is None:
        raise table.report.error(
            "no_ids", "the rows have no names, and no column holds ids. Set rownames in R."
        )
    return replace(table, id_column=column)
