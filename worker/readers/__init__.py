"""An upload in, a stored dataset out.

Bytes become lines (`text`), cells (`separator`, `cells`) and a table with a header (`header`,
`table`). One module for each kind of dataset reads that table.
"""

from contextlib import closing
from pathlib import Path

from app.specs.datasets import DatasetSpec, Reading
from app.store.datafiles import shape_and_preview
from worker.readers.groups import read_groups
from worker.readers.matrix import read_matrix
from worker.readers.report import Report
from worker.readers.sheet import read_sheet
from worker.readers.table import open_table
from worker.readers.text import read_lines

_READERS = {"matrix": read_matrix, "samples": read_sheet, "groups": read_groups}


def read_dataset(source: Path, spec: DatasetSpec, folder: Path, *, max_bytes: int) -> Reading:
    """Store the plain or gzipped `source` in the empty `folder`, or raise `InputError`."""
    report = Report(spec.filename)
    with closing(read_lines(source, report, max_bytes=max_bytes)) as blocks:
        _READERS[spec.kind](open_table(blocks, report), spec, folder)
    shape, preview = shape_and_preview(folder, spec)
    return Reading(shape=shape, preview=preview, warnings=report.warnings)
