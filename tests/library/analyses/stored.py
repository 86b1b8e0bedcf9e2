"""Datasets put straight into their stored form, for tests that need no service."""

import numpy as np
import pyarrow as pa

from jointpls.data.dataset import Input
from jointpls.io import datafiles
from jointpls.request.datasets import DatasetSpec


class Store:
    def __init__(self, root):
        self.root = root

    def _new(self, kind, filename):
        folder = self.root / str(len(list(self.root.iterdir())))
        folder.mkdir()
        return Input(DatasetSpec(kind=kind, filename=filename), "", folder)

    def regions(self, rows, filename="genes.bed"):
        """From rows of name, chromosome, start, end and strand."""
        source = self._new("regions", filename)
        columns = [list(column) for column in zip(*rows, strict=True)]
        datafiles.save_regions(source.folder, pa.table(columns, datafiles.REGIONS_SCHEMA.names))
        return source

    def pairs(self, features, groups, kind="groups", filename="map.csv"):
        source = self._new(kind, filename)
        datafiles.save_groups(source.folder, pa.array(features), pa.array(groups))
        return source

    def sheet(self, **columns):
        source = self._new("samples", "sheet.csv")
        datafiles.save_sheet(source.folder, pa.table(columns))
        return source

    def matrix(self, rows, columns, values):
        source = self._new("matrix", "matrix.csv")
        np.save(source.folder / datafiles.VALUES_FILE, np.array(values, dtype=float))
        datafiles.save_matrix_ids(source.folder, pa.array(rows), pa.array(columns), "id")
        return source


def messages(ledger):
    return {notice.code: notice.message for notice in ledger.warnings}
