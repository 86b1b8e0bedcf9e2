"""Small labelled tables, and jobs on them through the real service."""

import csv
import io
from dataclasses import dataclass, replace

import numpy as np

from jointpls.request.places import DATASET_FIELDS
from jointpls_engine.simulation import BlockDesign, simulate

FIT_ONLY = {"cv": False, "bootstraps": 0, "permutations": 0}
O2PLS = {"components": 1, "x_orthogonal": 1, "y_orthogonal": 0}


@dataclass(frozen=True)
class Matrix:
    rows: list
    columns: list
    values: np.ndarray
    corner: str = ""

    def take(self, rows=slice(None), columns=slice(None)):
        ids = np.array(self.rows)[rows].tolist(), np.array(self.columns)[columns].tolist()
        return Matrix(*ids, self.values[rows][:, columns], self.corner)

    def with_cells(self, where, value):
        values = self.values.copy()
        values[where] = value
        return replace(self, values=values)

    def transposed(self):
        return Matrix(self.columns, self.rows, self.values.T, self.corner)

    def __bytes__(self):
        body = ([row, *cells] for row, cells in zip(self.rows, self.values.tolist(), strict=True))
        return as_csv([[self.corner, *self.columns], *body])


def as_csv(rows):
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode()


def columns_csv(**columns):
    return as_csv([list(columns), *zip(*columns.values(), strict=True)])


def simulated(seed=0, samples=30, components=1, noise=0.3):
    """X, Y, and the truth behind X. X's 60 features lie in 12 genes, 2 of them active."""
    designs = BlockDesign(60, 12, 2, orthogonal=1), BlockDesign(8, 8, 4)
    x, y = simulate(np.random.default_rng(seed), samples, components, *designs, noise=noise)
    ids = [f"S{number:02d}" for number in range(samples)]
    cpgs, glycans = [f"cg{n:02d}" for n in range(60)], [f"GP{n}" for n in range(8)]
    return Matrix(ids, cpgs, x.values), Matrix(ids, glycans, y.values), x


X, Y, TRUTH = simulated()
GENES = [f"GENE{label:02d}" for label in TRUTH.labels]
GENE_MAP = columns_csv(feature=X.columns, group=GENES)
_LEVEL = Y.values @ np.linalg.svd(Y.values - Y.values.mean(axis=0))[2][0]
# `level`, `status` and `grade` follow the signal that X and Y share. The others do not.
COLUMNS = {
    "sample": X.rows,
    "level": _LEVEL.tolist(),
    "status": np.where(np.median(_LEVEL) < _LEVEL, "case", "control").tolist(),
    "grade": [("low", "mid", "high")[rank // 10] for rank in _LEVEL.argsort().argsort()],
    "site": ["north", "south"] * 15,
    "sex": ["F", "F", "M"] * 10,
    "age": [20 + 7 * number % 31 for number in range(30)],
    "family": [number // 2 for number in range(30)],
}


def sheet(**changes):
    return columns_csv(**COLUMNS | changes)


def noise(rows, columns, seed=0):
    values = np.random.default_rng([seed, rows, columns]).normal(size=(rows, columns))
    ids = [f"S{n:02d}" for n in range(rows)], [f"f{seed}_{n}" for n in range(columns)]
    return Matrix(*ids, values)


# The least that each method needs beside X.
METHODS = {
    "pls": {"y": Y},
    "spls": {"y": Y},
    "gpls": {"y": Y, "x_groups": GENE_MAP},
    "sgpls": {"y": Y, "x_groups": GENE_MAP},
    "joint_sgpls": {"samples": sheet(), "outcome": "status", "study": "site", "x_groups": GENE_MAP},
    "o2pls": {"y": Y},
    "so2pls": {"y": Y},
    "go2pls": {"y": Y, "x_groups": GENE_MAP},
}


class Result:
    def __init__(self, service, job):
        self.service, self.job, self.summary = service, job, job["summary"]
        self.warnings = {}
        for each in job["warnings"]:
            self.warnings[each["code"]] = self.warnings.get(each["code"], "") + each["message"]

    def text(self, path):
        return self.service.file(self.job, path)

    def rows(self, path):
        return list(csv.DictReader(io.StringIO(self.text(path))))

    def genes(self, name):
        return self.text(f"gene_lists/{name}.txt").splitlines()

    def column(self, path, name="comp1"):
        """By the id in the first column."""
        return {next(iter(row.values())): float(row[name]) for row in self.rows(path)}

    def numbers(self, path):
        """The columns after the first, in the order of its ids."""
        rows = sorted(list(row.values()) for row in self.rows(path))
        return np.array([row[1:] for row in rows], dtype=float)

    def error(self, code):
        assert self.job["state"] == "failed"
        assert self.job["error"]["code"] == code, self.job["error"]
        return self.job["error"]["message"]


def run(service, options=None, **request):
    """Upload what is not an id yet, as FIELD.csv, and run the job."""
    for field in request.keys() & DATASET_FIELDS:
        if not isinstance(request[field], str | list | None):
            parameters = {"filename": f"{field}.csv"} | (options or {}).get(field, {})
            source = bytes(request[field])
            request[field] = service.upload(source, DATASET_FIELDS[field], **parameters)
    return Result(service, service.run(**request))


def assert_finite(result):
    """The job succeeded, and no number that it reports is NaN or missing."""
    assert result.job["state"] == "succeeded", result.job["error"]
    for path in result.job["files"]:
        if path.endswith(("scores.csv", "loadings.csv", "vip.csv", "edges.csv", "predictions.csv")):
            cells = {cell.lower() for row in result.rows(path) for cell in row.values()}
            assert not cells & {"", "na", "nan", "inf", "-inf"}, path
    # JSON has no NaN, so one would show as null.
    summary = result.summary
    numbers = [*summary.get("variance", {}).values()]
    numbers += [each["correlation"] for each in summary.get("components", [])]
    if performance := summary.get("performance"):
        numbers += [performance["q2"], performance["correlation"]]
    assert None not in numbers
