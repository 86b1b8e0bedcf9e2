"""Small data as a notebook holds them."""

import numpy as np
import pandas as pd
from pandas.testing import assert_frame_equal

import jointpls
from tests.library.analyses import lab

X = pd.DataFrame(lab.X.values, lab.X.rows, lab.X.columns)
Y = pd.DataFrame(lab.Y.values, lab.Y.rows, lab.Y.columns)
SHEET = pd.DataFrame(lab.COLUMNS).set_index("sample").rename_axis(None)
GENES = pd.Series(lab.GENES, X.columns)
SETS = {"first, of two": sorted(set(GENES))[:6], "second; the rest": sorted(set(GENES))[6:]}
FIXED = {**lab.FIT_ONLY, "method": "pls", "components": 2}
TESTED = {"cv": {"folds": 3, "repeats": 1}, "bootstraps": 8, "permutations": 19, "components": 2}


def fit(x=X, y=None, **fields):
    return jointpls.analyse(x, y, **FIXED | fields)


def association():
    """The fields of an association job."""
    rng = np.random.default_rng(0)
    ids, snps = [f"S{n:03d}" for n in range(200)], [f"chr1:{1000 + 10 * n}" for n in range(12)]
    x = pd.DataFrame(rng.binomial(2, 0.3, (200, 12)), ids, snps)
    sheet = {"site": ["north", "south"] * 100, "level": x.iloc[:, 0] + rng.normal(size=200)}
    return {
        **{"kind": "association", "x": x, "samples": pd.DataFrame(sheet, ids)},
        **{"outcome": "level", "study": "site"},
        "x_groups": {snp: f"G{n // 4}" for n, snp in enumerate(snps)},
    }


def codes(result):
    return [each["code"] for each in result.warnings]


def assert_same_tables(result, expected, **tolerance):
    assert result.tables == expected.tables
    for name in expected.tables:
        exact = {} if tolerance else {"check_exact": True}
        assert_frame_equal(result.table(name), expected.table(name), obj=name, **tolerance | exact)
