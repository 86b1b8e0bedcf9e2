"""A small job of every kind, whose every name holds markup."""

from functools import cache

import numpy as np

from tests.library.analyses import lab
from tests.library.analyses.lab import COLUMNS, Matrix, columns_csv, run

# HTML, the end of the report's data, an entity, and what Plotly's templates would expand.
MARKUP = "<b>%{x}&lt</script>"
ATTACK = '<img src=x onerror="window.attacked=1"><a href="//a.invalid">'
LOOKALIKES = ["2021-03-01", "1e5", "007", "=1+1"]

SAMPLES = [f"{number}{MARKUP}" for number in range(30)]
X = Matrix(SAMPLES, [f"{MARKUP}{number}" for number in range(60)], lab.X.values)
Y = Matrix(SAMPLES, [*LOOKALIKES, ATTACK, *lab.Y.columns[5:]], lab.Y.values)
GENES = [f"{MARKUP}G{label}" for label in lab.TRUTH.labels]
STATUS, SITE, AGE = (f"{name}{MARKUP}" for name in ("status", "site", "age"))
SHEET = columns_csv(
    sample=SAMPLES,
    **{STATUS: [each + MARKUP for each in COLUMNS["status"]]},
    **{SITE: [each + MARKUP for each in COLUMNS["site"]]},
    **{AGE: ["", *COLUMNS["age"][1:]]},
    patient=[f"Patient name {number}" for number in range(30)],
)
GENE_MAP = columns_csv(feature=X.columns, group=GENES)
SETS = "".join(
    f"{MARKUP}set{start}\t-\t" + "\t".join(sorted(set(GENES))[start : start + 5]) + "\n"
    for start in range(0, 12, 3)
).encode()
PATHWAYS = columns_csv(feature=sorted(set(GENES)), group=[f"{MARKUP}P{n % 4}" for n in range(12)])
GENOTYPES = Matrix(SAMPLES, X.columns, np.digitize(X.values / X.values.std(axis=0), [0, 1]))
NOISE = Matrix(SAMPLES, Y.columns, np.random.default_rng(5).normal(size=(30, 8)))

QUICK = {"bootstraps": 20, "permutations": 39, "name": ATTACK, "x": X, "samples": SHEET}
BY_SITE = {"outcome": STATUS, "study": SITE, "x_groups": GENE_MAP}
FIXED = {"components": 1, "x_orthogonal": 0, "y_orthogonal": 0}
REQUESTS = {
    "blocks": QUICK
    | {"y": Y, "x_groups": GENE_MAP, "gene_sets": SETS, "components": 2, "y_orthogonal": 0}
    | {"keep_y": "all", "cv": {"x_orthogonal": [1, 2], "keep_x": [2, 4], "repeats": 1}},
    "studies": QUICK | BY_SITE | {"components": 1, "keep_x": 3, "alpha": 0.1},
    "noise": QUICK | FIXED | {"y": NOISE, "keep_x": 20, "keep_y": 3},
    "bare": lab.FIT_ONLY | {"x": X, "y": Y, "method": "pls", "components": 1},
    "association": {"kind": "association", "x": GENOTYPES, "samples": SHEET, **BY_SITE},
    "check": {"check_only": True, "x": X, "samples": SHEET, "x_groups": GENE_MAP},
}
KINDS = [*REQUESTS, "nested", "several", "classes_predicted", "block_predicted"]


@cache
def example(service, kind):
    """Run once for each service. Tests only read it."""
    if kind.endswith("predicted"):
        model = example(service, "studies" if kind == "classes_predicted" else "bare").job["id"]
        request = {"kind": "predict", "model": model, "x": X, "samples": SHEET}
    elif kind == "nested":
        levels = [service.upload(each, "groups") for each in (GENE_MAP, PATHWAYS)]
        request = QUICK | {"outcome": STATUS, "components": 1, "alpha": 0.1, "keep_x": 2}
        request["x"], request["samples"] = (
            service.upload(bytes(X), "matrix"),
            service.upload(SHEET, "samples"),
        )
        return lab.Result(service, service.run(**request, x_groups=levels))
    elif kind == "several":
        partial = Matrix(SAMPLES[6:], Y.columns, Y.values[6:])
        matrices = {"rna": X, "notes": partial, "007": GENOTYPES}
        blocks = {
            name: {"data": service.upload(bytes(each), "matrix")} for name, each in matrices.items()
        }
        request = QUICK | {"x": None, "blocks": blocks, "outcome": STATUS, "components": 2}
        request["cv"] = {"folds": 3, "keep": {name: [3, 6] for name in blocks}}
    else:
        request = REQUESTS[kind]
    result = run(service, {"x": {"filename": "<b>%{x}&lt.csv"}}, **request)
    assert result.job["state"] == "succeeded", result.job["error"]
    return result


def get(result, path, status=200, **query):
    response = result.service.client.get(f"/jobs/{result.job['id']}/{path}", params=query)
    assert response.status_code == status, response.text
    return response


def records(table):
    names = [column["name"] for column in table["columns"]]
    return [dict(zip(names, row, strict=True)) for row in table["rows"]]
