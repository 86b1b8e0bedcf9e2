"""A whole fit job on arrays, in this process."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from jointpls.analyses import run_analysis
from jointpls.data.dataset import Dataset, Matrix
from jointpls.io.datafiles import distinct_pairs
from jointpls.request.analyses import Request, read_request
from jointpls.request.datasets import DatasetKind, DatasetSpec
from jointpls.request.spec import JobSpec
from jointpls.runner import Runner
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
    # Further blocks, each named by one letter. A sample lacks a block in which its row is all NaN.
    others: Mapping[str, Array] = field(default_factory=dict)

    @property
    def blocks(self) -> dict[str, Array]:
        return {"x": self.x, **({} if self.y is None else {"y": self.y}), **self.others}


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


def analyse(lab: Lab, **fields: Any) -> Answer:
    """Run the lab's request, with these fields added."""
    result = run_analysis(request_of(lab, **fields), Runner())
    contents = result.finished.contents.items()
    tables = {path: table for path, table in contents if isinstance(table, pa.Table)}
    return Answer(
        result.summary, {each["code"]: each["message"] for each in result.warnings}, tables
    )


def request_of(lab: Lab, **fields: Any) -> Request:
    datasets = dict(datasets_of(lab))
    given: dict[str, Any] = {name: name for name in datasets}
    if lab.others:
        given["blocks"] = {name: {"data": given.pop(name)} for name in lab.blocks}
        given["blocks"]["x"]["groups"] = given.pop("x_groups", None)
    spec = JobSpec(**given | dict(lab.request) | fields)
    return read_request(
        spec, {place: datasets[name] for place, (name, _) in spec.datasets().items()}
    )


def datasets_of(lab: Lab) -> Iterator[tuple[str, Dataset]]:
    def dataset(name: str, kind: DatasetKind, **parts: Any) -> tuple[str, Dataset]:
        return name, Dataset(DatasetSpec(kind=kind, filename=f"{name}.csv"), "", **parts)

    samples = _named("s", np.arange(len(lab.x)))
    for name, values in lab.blocks.items():
        features, own = _named(name, np.arange(values.shape[1])), samples
        read: Callable[[], Array] = partial(np.array, values, dtype=float, order="F")
        if isinstance(values, np.memmap) and values.filename:  # as a stored dataset is
            read = partial(np.load, values.filename, mmap_mode="c")
        elif (absent := np.isnan(values).all(axis=1)).any():
            read, own = partial(np.array, values[~absent], order="F"), samples.filter(~absent)
        yield dataset(name, "matrix", matrix=Matrix(read, own, features, "sample", "rows"))
    if lab.sheet:
        columns = {name: list(map(str, cells)) for name, cells in lab.sheet.items()}
        yield dataset("samples", "samples", sheet=pa.table({"sample": samples, **columns}))
    if lab.genes is not None:
        pairs = distinct_pairs(_named("x", np.arange(lab.genes.size)), _named("g", lab.genes))
        yield dataset("x_groups", "groups", pairs=pairs)
    if lab.sets:
        members = _named("x" if lab.genes is None else "g", np.concatenate(lab.sets))
        owners = np.repeat(np.arange(len(lab.sets)), [each.size for each in lab.sets])
        pairs = distinct_pairs(members, _named("set", owners))
        yield dataset("gene_sets", "gene_sets", pairs=pairs, holds_gene_sets=True)


def _named(prefix: str, numbers: Indices) -> pa.Array:
    return pa.array([f"{prefix}{number}" for number in numbers.tolist()])
