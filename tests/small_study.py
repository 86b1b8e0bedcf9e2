"""A few small files with one shared signal, for tests of the service rather than the method."""

import numpy as np

SAMPLES = [f"s{number}" for number in range(20)]
SETTINGS = {"components": 1, "x_orthogonal": 0, "y_orthogonal": 0, "keep_x": 3, "keep_y": "all"}

_signal = np.random.default_rng(0).normal(size=len(SAMPLES))


def _matrix(prefix, features):
    values = np.random.default_rng(features).normal(size=(len(SAMPLES), features))
    values[:, :3] += 3 * _signal[:, None]
    rows = [["sample", *(f"{prefix}{number}" for number in range(features))]]
    rows += [[name, *map(str, row.round(3))] for name, row in zip(SAMPLES, values, strict=True)]
    return "".join(",".join(row) + "\n" for row in rows).encode()


X = _matrix("cg", 12)
Y = _matrix("glycan", 5)
GROUPS = ("feature,gene\n" + "".join(f"cg{n},GENE{n // 3}\n" for n in range(12))).encode()
BROKEN = X.replace(b"\ns3,", b"\ns3,oops")


def upload(service):
    """Upload x and y, and return a whole request for them."""
    x = service.upload(X, "matrix", filename="x.csv")
    y = service.upload(Y, "matrix", filename="y.csv")
    return {"x": x, "y": y, **SETTINGS}
