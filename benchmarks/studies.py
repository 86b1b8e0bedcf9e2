"""The simulated data sets, as arrays for the engine and the peers, and as files for the service."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.csv

from engine.algebra import Array
from engine.simulation import BlockDesign, SimulatedBlock, simulate


@dataclass(frozen=True)
class Design:
    samples: int
    components: int
    x: BlockDesign
    y: BlockDesign
    noise: float = 0.5

    def tiny(self) -> Self:
        def small(block: BlockDesign) -> BlockDesign:
            groups = min(block.groups, 40)
            return replace(block, features=min(block.features, 120), groups=groups, active_groups=8)

        return replace(self, samples=min(self.samples, 40), x=small(self.x), y=small(self.y))


@dataclass(frozen=True)
class Study:
    x: SimulatedBlock
    y: SimulatedBlock

    @classmethod
    def draw(cls, design: Design, seed: int) -> Self:
        rng = np.random.default_rng(seed)
        blocks = simulate(
            rng, design.samples, design.components, design.x, design.y, noise=design.noise
        )
        for block in blocks:
            # Five or six digits, as instruments give, and the same values in memory and in files.
            np.divide(block.values, block.values[:, :500].std(), out=block.values)
            np.add(block.values, 5, out=block.values)
            np.round(block.values, 4, out=block.values)
        return cls(*blocks)


def sample_ids(count: int) -> list[str]:
    return [f"S{number:05d}" for number in range(count)]


def feature_ids(prefix: str, count: int) -> list[str]:
    return [f"{prefix}{number:08d}" for number in range(count)]


def write_table(path: Path, columns: dict[str, object]) -> Path:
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
