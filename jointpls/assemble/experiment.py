"""A job's files, paired, mapped and prepared into arrays that the engine can fit."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from jointpls.assemble.design import Design, read_design
from jointpls.assemble.leakage import without_outcome
from jointpls.assemble.ledger import Ledger
from jointpls.assemble.mapping.features import Features
from jointpls.assemble.mapping.maps import Maps
from jointpls.assemble.orientation import Oriented, orient
from jointpls.assemble.pairing import pair_samples, unmeasured
from jointpls.assemble.preparation.raw_counts import warn_of_raw_counts
from jointpls.assemble.preparation.steps import prepare_block
from jointpls.assemble.sheet import Sheet
from jointpls.data.dataset import BlockName, Input
from jointpls.io.models import Arrays
from jointpls.notices import InputError
from jointpls.request.datasets import Orientation
from jointpls.request.spec import JobSpec
from jointpls.request.steps import Clr, Counts
from jointpls.runner import Work, nested, under
from jointpls.summary import BlockUsage
from jointpls_engine.data.blocks import Block
from jointpls_engine.data.views import runs
from jointpls_engine.errors import LARGEST_VALUE, ValuesTooLargeError
from jointpls_engine.linalg.algebra import Array, Indices, Mask
from jointpls_engine.methods.fitting import Data
from jointpls_engine.transforms.filters import compact

FEATURES_GLANCED_AT = 64
FEW_WITH_GAPS = 0.25  # of the features


@dataclass(frozen=True)
class NamedBlock:
    name: BlockName
    title: str  # for messages
    features: Features
    samples_in: Orientation | None = None  # None for an outcome
    # What its steps were given and what they learnt, to replay them on new samples.
    given_ids: pa.Array | None = None
    learnt: Arrays | None = None
    library_sizes: Array | None = None  # of counts, for every sample of the file

    @property
    def is_outcome(self) -> bool:
        return self.samples_in is None

    def usage(self, ledger: Ledger, varies: Mask, missing_cells: int) -> BlockUsage:
        return BlockUsage(
            used=len(self.features.ids),
            left_out=ledger.left_out("x_feature" if self.name == "x" else "y_feature"),
            samples_in=self.samples_in,
            constant=int(np.count_nonzero(~varies)),
            missing_cells=missing_cells,
            groups=len(self.features.groups.names) if self.features.groups else None,
        )


@dataclass(frozen=True)
class Paired:
    design: Design
    blocks: Mapping[str, NamedBlock]
    values: Mapping[str, Callable[[], Array]]  # each block's, for the first task to ask once
    sheet: Sheet | None


@dataclass(frozen=True)
class Problem:
    x: NamedBlock
    y: NamedBlock
    design: Design
    data: Data
    sheet: Sheet | None

    @property
    def measured(self) -> list[NamedBlock]:
        return [block for block in (self.x, self.y) if not block.is_outcome]


def pair_inputs(spec: JobSpec, inputs: Mapping[str, Input], ledger: Ledger, work: Work) -> Paired:
    sheet = Sheet(inputs["samples"], ledger) if spec.samples else None
    matrices = orient(inputs, sheet.ids if sheet else None, ledger)
    ids_by_field = {str(name): matrix.sample_ids for name, matrix in matrices.items()}
    samples = pair_samples(ids_by_field | ({"samples": sheet.ids} if sheet else {}), inputs, ledger)
    for name, matrix in matrices.items():
        empty = unmeasured(matrix.values(), samples.places[name])
        samples = samples.without(empty, ledger, f"with no value in {matrix.source.filename}")
    design = read_design(spec, sheet, samples, ledger)
    matrices["x"] = without_outcome(spec, matrices, design, ledger, work)

    blocks: dict[str, NamedBlock] = {}
    values: dict[str, Callable[[], Array]] = {}
    for name, matrix in matrices.items():
        blocks[name], values[name] = _block(Maps(name, spec, inputs, ledger), matrix, design, work)
    return with_outcome(Paired(design, blocks, values, sheet))


def with_outcome(paired: Paired) -> Paired:
    """With the design's outcome, if it has one, as the block y."""
    if not (response := paired.design.response):
        return paired
    block = NamedBlock("y", "the outcome", Features(response.ids, np.arange(len(response.ids))))
    blocks, values = {**paired.blocks, "y": block}, {**paired.values, "y": response.values.copy}
    return replace(paired, blocks=blocks, values=values)


def build_problem(paired: Paired, work: Work) -> Problem:
    """Later tasks map what the first one checked and repaired, so they share one copy."""
    design, x, y = paired.design, paired.blocks["x"], paired.blocks["y"]
    sizes = design.studies.sizes.tolist() if design.studies else [len(design.samples)]

    def check() -> Arrays:
        values = {name: load() for name, load in paired.values.items()}
        try:
            data = Data.of(
                *values.values(), study_sizes=sizes, covariates=design.covariates, overwrite=True
            )
        except ValuesTooLargeError:
            raise InputError(
                "values_too_large",
                f"{x.title} or {y.title} holds values beyond {LARGEST_VALUE:g}. If they stand for "
                "missing values, empty those cells; if not, take their logarithm.",
            ) from None
        arrays: dict[str, Any] = {}
        for name, blocks in (("x", data.x), ("y", data.y)):
            for study, block in enumerate(blocks):
                parts = {key: each for key, each in vars(block).items() if each is not None}
                arrays |= nested(
                    f"{name}{study}", {key: parts[key] for key in parts.keys() - {"values"}}
                )
            stored = isinstance(values[name], np.memmap)
            if not stored or any(each.gaps is not None or each.offsets.any() for each in blocks):
                arrays[name] = np.asarray(values[name])
        return arrays

    arrays = work.once("data", check)

    def blocks(name: str) -> list[Block]:
        values = arrays[name] if name in arrays else np.asarray(paired.values[name]())
        parts: list[dict[str, Any]] = [
            {"gaps": None, **under(f"{name}{study}", arrays)} for study in range(len(sizes))
        ]
        return [Block(values[run].T, **part) for run, part in zip(runs(sizes), parts, strict=True)]

    data = Data(blocks("x"), blocks("y"), design.covariates, _log_depths(paired))
    return Problem(x, y, design, data, paired.sheet)


def _log_depths(paired: Paired) -> Array | None:
    """(N, 2). However they are normalised, low counts follow the depth, which two blocks share."""
    depths, places = [], paired.design.samples.places
    for name, block in paired.blocks.items():
        if block.library_sizes is None:
            return None
        depths.append(np.log1p(block.library_sizes[places[name]]))
    return np.column_stack(depths)


def _block(
    maps: Maps, matrix: Oriented, design: Design, work: Work
) -> tuple[NamedBlock, Callable[[], Array]]:
    name, ids, title = maps.name, matrix.feature_ids, matrix.source.filename
    steps, rows = maps.spec.steps(name), design.samples.places[name]
    groups = maps.groups(ids)
    warn_of_raw_counts(steps, matrix, name, maps.ledger)
    if not steps:
        features = maps.features(ids, np.arange(len(ids)), groups)
        return NamedBlock(name, title, features, matrix.samples_in), partial(
            _cells, matrix, rows, features.columns
        )

    prepared: list[Array] = []

    def run_steps() -> Arrays:
        ledger, given = Ledger(), matrix.copied(rows, np.arange(len(ids)))
        sizes = {}
        if any(isinstance(step, Counts | Clr) for step in steps):
            sizes["library_sizes"] = np.zeros(len(matrix.sample_ids))
            sizes["library_sizes"][rows] = np.sum(given, axis=1, where=given > 0)
        values, columns, learnt = prepare_block(
            steps,
            given,
            design.samples.ids,
            ids,
            name=name,
            filename=title,
            ledger=ledger,
            lengths={each: maps.inputs[field] for field, (each, _) in maps.spec.datasets().items()},
            groups=groups.groups if groups else None,
        )
        prepared.append(values)
        parts = {**nested("learnt", learnt), **nested("ledger", ledger.packed())}
        return {"columns": columns, **sizes, **parts}

    record = work.once(f"{name}_steps", run_steps)
    maps.ledger.extend(Ledger.unpacked(under("ledger", record)))
    features = maps.features(ids, record["columns"], groups)
    learnt, sizes = under("learnt", record), record.get("library_sizes")
    block = NamedBlock(name, title, features, matrix.samples_in, ids, learnt, sizes)
    return block, lambda: compact(prepared.pop().T, features.columns).T


def _cells(matrix: Oriented, rows: Indices, columns: Indices) -> Array:
    """The stored values themselves where all are used in their order, with few gaps; else a copy.

    A feature with gaps is rewritten, and writing to a mapping costs a fault for each small page.
    """
    samples, features = len(matrix.sample_ids), len(matrix.feature_ids)
    if columns.size == features and np.array_equal(rows, np.arange(samples)):
        gaps = np.isnan(matrix.values()[:, :: max(features // FEATURES_GLANCED_AT, 1)])
        if gaps.any(axis=0).mean() < FEW_WITH_GAPS:
            return matrix.values()
    return matrix.copied(rows, columns)
