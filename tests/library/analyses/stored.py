"""Datasets put straight into their stored form, for tests that need no service."""

from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import pyarrow as pa

from jointpls.data.dataset import REGIONS_SCHEMA
from jointpls.io import datafiles
from jointpls.request.datasets import DatasetSpec


class Store:
    def __init__(self, root):
        self.root = root

    def _stored(self, kind, filename, save, *parts):
        save(folder := Path(mkdtemp(dir=self.root)), *parts)
        return datafiles.open_dataset(folder, DatasetSpec(kind=kind, filename=filename))

    def regions(self, rows, filename="genes.bed"):
        """From rows of name, chromosome, start, end and strand."""
        table = pa.table([list(column) for column in zip(*rows, strict=True)], REGIONS_SCHEMA.names)
        return self._stored("regions", filename, datafiles.save_regions, table)

    def pairs(self, features, groups, kind="groups", filename="map.csv"):
        return self._stored(
            kind, filename, datafiles.save_groups, *map(pa.array, (features, groups))
        )

    def sheet(self, **columns):
        return self._stored("samples", "sheet.csv", datafiles.save_sheet, pa.table(columns))

    def matrix(self, rows, columns, values):
        def save(folder):
            np.save(folder / datafiles.VALUES_FILE, np.array(values, dtype=float))
            datafiles.save_matrix_ids(folder, pa.array(rows), pa.array(columns), "id")

        return self._stored("matrix", "matrix.csv", save)


def messages(ledger):
    return {notice.code: notice.message for notice in ledger.warnings}
