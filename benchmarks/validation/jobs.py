"""A whole fit job on arrays, in this process."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa

from jointpls.analyses import Input, Work, run_fit
from jointpls.io import datafiles
from jointpls.io.bundle import load_table
from jointpls.io.models import Arrays
from jointpls.request.datasets import DatasetKind, DatasetSpec
from jointpls.request.spec import JobSpec
from jointpls_engine.linalg.algebra import Array, Indices


@dataclass(frozen=True)
class Lab:
    """What a lab would upload. Features are named x0, x1, … and genes g0, g1, …"""

    x: Array
    y: Array | None = None
    sheet: Mapping[str, Sequence[Any] | Array | Indices] = field(default_factory=dict)
    request: Mapping[str, Any] = field(default_factory=dict)
    genes: Indices | None = None  # of X's features
    sets: Sequence[Indices] = ()  # of X's genes


@dataclass(frozen=True)
class Answer:
    summary: dict[str, Any]
    warnings: dict[str, str]
    tables: dict[str, pa.Table]

    def listed(self, block: str, suffix: str = "") -> list[set[int]]:
        """The numbers of the genes in each component's list."""
        paths = (
            f"gene_lists/{block}_{each['component']}{suffix}.txt"
            for each in self.summary["components"]
        )
        return [{int(name[1:]) for name in self.tables[path]["gene"].to_pylist()} for path in paths]


class Alone(Work):
    def gather(
        self, stage: str, sizes: Sequence[int], seconds: float, compute: Callable[[int], Arrays]
    ) -> Iterator[Arrays]:
        return super().gather(stage, sizes, 0, compute)


def analyse(lab: Lab, **request: Any) -> Answer:
    """Run the lab's request, with these fields added."""
    with TemporaryDirectory() as folder:
        inputs = dict(stored(lab, Path(folder)))
        spec = JobSpec(**{name: name for name in inputs} | dict(lab.request) | request)
        outcome = run_fit(spec, inputs, Alone(Path(folder)))
        paths = (path for path in outcome.files if not path.endswith((".json", ".html")))
        tables = {path: load_table(Path(folder), path)[0] for path in paths}
    warnings = {each.code: each.message for each in outcome.warnings}
    return Answer(json.loads(outcome.summary.model_dump_json()), warnings, tables)


def stored(lab: Lab, root: Path) -> Iterator[tuple[str, Input]]:
    def new(name: str, kind: DatasetKind) -> Input:
        (root / name).mkdir()
        return Input(DatasetSpec(kind=kind, filename=f"{name}.csv"), "", root / name)

    samples = _named("s", np.arange(len(lab.x)))
    for name, values in (("x", lab.x), ("y", lab.y)):
        if values is not None:
            yield name, (source := new(name, "matrix"))
            np.save(source.folder / datafiles.VALUES_FILE, np.asfortranarray(values, dtype=float))
            features = _named(name, np.arange(values.shape[1]))
            datafiles.save_matrix_ids(source.folder, samples, features, "sample", "rows")
    if lab.sheet:
        yield "samples", (source := new("samples", "samples"))
        columns = {name: list(map(str, cells)) for name, cells in lab.sheet.items()}
        datafiles.save_sheet(source.folder, pa.table({"sample": samples, **columns}))
    if lab.genes is not None:
        yield "x_groups", (source := new("x_groups", "groups"))
        features = _named("x", np.arange(lab.genes.size))
        datafiles.save_groups(source.folder, features, _named("g", lab.genes))
    if lab.sets:
        yield "gene_sets", (source := new("gene_sets", "gene_sets"))
        members = _named("x" if lab.genes is None else "g", np.concatenate(lab.sets))
        owners = np.repeat(np.arange(len(lab.sets)), [each.size for each in lab.sets])
        datafiles.save_groups(source.folder, members, _named("set", owners))


def _named(prefix: str, numbers: Indices) -> pa.Array:
    return pa.array([f"{prefix}{number}" for number in numbers.tolist()])
