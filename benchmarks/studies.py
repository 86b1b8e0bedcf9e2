"""The simulated data sets, as arrays for the engine and the peers, and as files for the service."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.csv

from jointpls_engine.linalg.algebra import Array, Indices
from jointpls_engine.simulation import BlockDesign, simulate, simulate_cohort


@dataclass(frozen=True)
class Study:
    x: Array
    y: Array  # a second block, or two classes
    labels: dict[str, Indices]  # each feature's group, by block
    sizes: tuple[int, ...] | None = None  # of a cohort's studies

    @property
    def studies(self) -> Indices:
        sizes = self.sizes or (len(self.x),)
        return np.repeat(np.arange(len(sizes)), sizes)


@dataclass(frozen=True)
class Design:
    samples: int
    components: int
    x: BlockDesign
    y: BlockDesign

    def tiny(self) -> Self:
        return replace(self, samples=min(self.samples, 40), x=_tiny(self.x), y=_tiny(self.y))

    def draw(self, seed: int) -> Study:
        x, y = simulate(np.random.default_rng(seed), self.samples, self.components, self.x, self.y)
        for values in (x.values, y.values):
            # Five or six digits, as instruments give, and the same values in memory and in files.
            values /= values[:, :500].std()
            values += 5
            np.round(values, 4, out=values)
        return Study(x.values, y.values, {"x": x.labels, "y": y.labels})


@dataclass(frozen=True)
class Cohort:
    sizes: tuple[int, ...]
    snps: BlockDesign

    def tiny(self) -> Self:
        return replace(self, sizes=(30, 30), snps=_tiny(self.snps))

    def draw(self, seed: int) -> Study:
        cohort = simulate_cohort(np.random.default_rng(seed), self.sizes, self.snps)
        classes = np.column_stack([1 - cohort.cases, cohort.cases])
        return Study(cohort.genotypes, classes, {"x": cohort.labels}, self.sizes)


def _tiny(block: BlockDesign) -> BlockDesign:
    groups = min(block.groups, 40)
    return replace(block, features=min(block.features, 120), groups=groups, active_groups=8)


def sample_ids(count: int) -> list[str]:
    return [f"S{number:05d}" for number in range(count)]


def feature_ids(prefix: str, count: int) -> list[str]:
    return [f"{prefix}{number:08d}" for number in range(count)]


def write_table(path: Path, columns: Mapping[str, object]) -> Path:
    options = pyarrow.csv.WriteOptions(quoting_style="none")
    pyarrow.csv.write_csv(pa.table(columns), path, options)
    return path


def write_matrix(path: Path, values: Array, *, samples_in_rows: bool = False) -> Path:
    samples, features = sample_ids(len(values)), feature_ids(path.stem, values.shape[1])
    if not samples_in_rows:
        return write_table(path, {"feature": features} | dict(zip(samples, values, strict=True)))
    with path.open("w") as file:
        print("sample", *features, sep=",", file=file)
        for sample, row in zip(samples, values, strict=True):
            print(sample, *pa.array(row).cast(pa.string()).to_pylist(), sep=",", file=file)
    return path


def write_map(path: Path, block: str, labels: list[int]) -> Path:
    groups = [f"GENE{label:05d}" for label in labels]
    return write_table(path, {"feature": feature_ids(block, len(labels)), "group": groups})
