"""Three assays of one cohort, and what a fit would be given of them."""

from dataclasses import replace

import numpy as np

from jointpls.assemble.accidents import check_for_accidents
from jointpls.assemble.experiment import build_experiment, pair_blocks
from jointpls.assemble.ledger import Ledger
from jointpls.runner import Runner
from tests.library.analyses.lab import Matrix, columns_csv

IDS = [f"S-{number:02d}" for number in range(60)]
SIGNAL = np.random.default_rng(0).normal(size=60)
COLUMNS = {
    "sample": IDS,
    "status": ["case", "control"] * 30,
    "grade": ["low", "mid", "high"] * 20,
    "site": ["north"] * 30 + ["south"] * 30,
    "age": [20 + 7 * number % 41 for number in range(60)],
    "shift": [1 + number // 2 % 5 for number in range(60)],
}
SHEET = columns_csv(**COLUMNS)


def assay(prefix, width):
    random = np.random.default_rng(width)
    values = 10 + random.normal(size=(60, width)) + np.outer(SIGNAL, random.normal(size=width)) / 3
    return Matrix(IDS, [f"{prefix}{number}" for number in range(width)], values)


def counts(prefix, width):
    values = np.random.default_rng(width).negative_binomial(5, 0.03, size=(60, width))
    return replace(assay(prefix, width), values=values.astype(float))


def with_feature(matrix, name, values):
    own = np.array(values, dtype=float)[[IDS.index(each) for each in matrix.rows]]
    return Matrix(matrix.rows, [*matrix.columns, name], np.column_stack([matrix.values, own]))


RNA, MIRNA, PROTEIN = assay("gene", 120), assay("mir", 80), assay("prot", 70)
LATE, EARLY = slice(12, None), slice(48)


class Assembled:
    def __init__(self, request):
        ledger, runner = Ledger(), Runner()
        paired = check_for_accidents(pair_blocks(request, ledger, runner), request, ledger, runner)
        self.experiment = build_experiment(paired, runner)
        self.data, self.samples = self.experiment.data, self.experiment.design.samples
        self.ids, self.names = self.samples.ids.to_pylist(), list(self.experiment.blocks)
        self.codes = [each.code for each in ledger.warnings]
        self.warnings = {
            code: " ".join(each.message for each in ledger.warnings if each.code == code)
            for code in self.codes
        }

    def raw(self, name):
        return self.data.blocks[self.names.index(name)]

    def values(self, name, ids):
        whole = np.vstack([each.values.T + each.offsets for each in self.raw(name)])
        return whole[[self.ids.index(each) for each in ids]]

    def lacking(self, name):
        return sorted(np.array(self.ids)[self.data.present[self.names.index(name)] == 0])

    def features(self, name):
        return self.experiment.blocks[name].features.ids.to_pylist()
