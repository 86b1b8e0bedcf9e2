"""The rank test beside limma's `camera`, where R has it."""

import subprocess
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy import stats

from benchmarks.validation.designs import Draw
from benchmarks.validation.jobs import Lab, analyse
from benchmarks.validation.lists import LISTS_ONLY, Row
from jointpls_engine.linalg.algebra import Array

SAMPLES, SETS, SIZE, SHIFTED, SHIFT = 60, 100, 20, 5, 0.2
# Each set's p-value with the correlation estimated, and with limma's default of 0.01.
CAMERA = f"""
values <- as.matrix(read.table(commandArgs(TRUE)))
sets <- split(seq_len({SETS * SIZE}), rep(seq_len({SETS}), each = {SIZE}))
for (correlation in c(NA, 0.01)) cat(limma::camera(t(values[, -1]), sets, cbind(1, values[, 1]),
  inter.gene.cor = correlation, use.ranks = TRUE, sort = FALSE)$PValue, "\\n")
"""


def beside_camera(runs: int) -> Iterator[Row]:
    for name, correlation, factor in (
        ("independent genes", 0, 0),
        ("correlated 0.1 within sets", 0.1, 0),
        ("the same, and a batch factor", 0.1, 0.5),
    ):
        p = np.array([_p_values(Draw(seed), correlation, factor) for seed in range(runs)])
        agreement = stats.spearmanr(p[:, 0].ravel(), p[:, 1].ravel()).statistic
        false, power = (np.mean(own <= 0.05, axis=(0, 2)) for own in np.dsplit(p, [SHIFTED])[::-1])
        rates = (f"{ours:.1%}, {theirs:.0%}" for ours, theirs in zip(false, power, strict=True))
        yield [name, *rates, f"{agreement:.2f}"]


def _p_values(draw: Draw, correlation: float, factor: float) -> Array:
    labels, trait = np.arange(SETS * SIZE) // SIZE, draw.noise(SAMPLES)
    x = draw.modules(SAMPLES, labels, correlation) + draw.factors(SAMPLES, labels.size, 1, factor)
    x[:, labels < SHIFTED] += SHIFT * trait[:, None]
    sets = list(np.arange(labels.size).reshape(SETS, SIZE))
    lab = Lab(x, sheet={"trait": trait}, request={"outcome": "trait", "components": 1}, sets=sets)
    rows = analyse(lab, **LISTS_ONLY).tables["set_ranks.csv"].to_pylist()
    ours = [row["p"] for row in sorted(rows, key=lambda row: int(row["set"].removeprefix("set")))]
    with TemporaryDirectory() as folder:
        np.savetxt(path := Path(folder, "values.txt"), np.column_stack([trait, x]))
        command = ["Rscript", "-e", CAMERA, str(path)]
        lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return np.vstack([ours, np.loadtxt(lines.splitlines())])
