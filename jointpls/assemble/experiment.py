"""A job's files, paired, mapped and prepared into arrays that the engine can fit."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from jointpls.assemble.design import Design, read_design
from jointpls.assemble.leakage import without_outcome
from jointpls.assemble.ledger import Ledger
from jointpls.assemble.mapping.features import MappedFeatures
from jointpls.assemble.mapping.maps import Maps
from jointpls.assemble.orientation import Oriented, orient
from jointpls.assemble.pairing import pair_samples, unmeasured
from jointpls.assemble.preparation.preparing import Learnt
from jointpls.assemble.preparation.raw_counts import warn_of_raw_counts
from jointpls.assemble.preparation.steps import prepare_block
from jointpls.assemble.sheet import Sheet
from jointpls.notices import InputError
from jointpls.request.analyses import AssociationRequest, BlockRequest, DesignedRequest
from jointpls.request.datasets import Orientation
from jointpls.request.steps import Clr, Counts
from jointpls.runner import Runner
from jointpls.summary import BlockUsage
from jointpls_engine.data.blocks import RawBlock
from jointpls_engine.data.views import runs
from jointpls_engine.errors import LARGEST_VALUE, ValuesTooLargeError
from jointpls_engine.linalg.algebra import Array, Indices, Mask
from jointpls_engine.methods.fitting import Data
from jointpls_engine.transforms.filters import compact

OUTCOME = "y"  # its name in files and summaries
FEATURES_GLANCED_AT = 64
FEW_INCOMPLETE = 0.25  # of the features


class StepsTaken(NamedTuple):
    """What a block's steps were given and what they learnt, to replay them on new samples."""

    columns: Indices  # the features that they leave
    learnt: Learnt
    library_sizes: Array | None  # of counts, for every sample of the file
    ledger: Ledger


@dataclass(frozen=True)
class NamedBlock:
    """A matrix, or the outcome."""

    name: str
    title: str  # for messages
    features: MappedFeatures
    samples_in: Orientation | None = None  # None for an outcome
    given_ids: pa.Array | None = None  # the features before any steps
    steps: StepsTaken | None = None

    @property
    def is_outcome(self) -> bool:
        return self.samples_in is None

    def usage(self, ledger: Ledger, varies: Mask, missing_cells: int) -> BlockUsage:
        return BlockUsage(
            used=len(self.features.ids),
            left_out=ledger.left_out(self.name),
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
class Experiment:
    blocks: Mapping[str, NamedBlock]  # in the engine's order: the predicted one last
    design: Design
    data: Data
    sheet: Sheet | None

    @property
    def predictor(self) -> NamedBlock:
        return next(iter(self.blocks.values()))

    @property
    def predicted(self) -> NamedBlock:
        return list(self.blocks.values())[-1]

    @property
    def measured(self) -> list[NamedBlock]:
        return [block for block in self.blocks.values() if not block.is_outcome]


def pair_blocks(request: DesignedRequest, ledger: Ledger, runner: Runner) -> Paired:
    """The request's blocks on the samples that all its files have, mapped and prepared."""
    sheet = Sheet(request.samples, ledger) if request.samples else None
    matrices = orient(request.blocks, request.samples, ledger)
    ids = {name: matrix.sample_ids for name, matrix in matrices.items()}
    samples = pair_samples(
        ids | ({"samples": sheet.ids} if sheet else {}), request.datasets, ledger
    )
    for name, matrix in matrices.items():
        empty = unmeasured(matrix.values(), samples.places[name])
        samples = samples.without(empty, ledger, f"with no value in {matrix.source.filename}")
    design = read_design(request, sheet, samples, ledger)
    is_scan = isinstance(request, AssociationRequest)
    matrices |= without_outcome(matrices, design, ledger, runner, spares_calls=is_scan)
    blocks: dict[str, NamedBlock] = {}
    values: dict[str, Callable[[], Array]] = {}
    for name, block in request.blocks.items():
        blocks[name], values[name] = _block(block, matrices[name], design, ledger, runner)
    return with_outcome(Paired(design, blocks, values, sheet))


def with_outcome(paired: Paired) -> Paired:
    """With the design's outcome, if it has one, as the last block."""
    if not (response := paired.design.response):
        return paired
    block = NamedBlock(
        OUTCOME, "the outcome", MappedFeatures(response.ids, np.arange(len(response.ids)))
    )
    blocks, values = (
        {**paired.blocks, OUTCOME: block},
        {**paired.values, OUTCOME: response.values.copy},
    )
    return replace(paired, blocks=blocks, values=values)


def build_experiment(paired: Paired, runner: Runner) -> Experiment:
    design = paired.design
    sizes = design.studies.sizes.tolist() if design.studies else [len(design.samples)]

    def check() -> list[tuple[Array | None, list[RawBlock]]]:
        """The values, unless they are still the dataset's own; and all else of each study."""
        values = [load() for load in paired.values.values()]
        try:
            data = Data.of(values, study_sizes=sizes, covariates=design.covariates, overwrite=True)
        except ValuesTooLargeError:
            titles = " or ".join(block.title for block in paired.blocks.values())
            raise InputError(
                "values_too_large",
                f"{titles} holds values beyond {LARGEST_VALUE:g}. If they stand for "
                "missing values, empty those cells; if not, take their logarithm.",
            ) from None
        checked = []
        for own, studies in zip(values, data.blocks, strict=True):
            is_changed = any(each.missing is not None or each.offsets.any() for each in studies)
            kept = np.asarray(own) if is_changed or not isinstance(own, np.memmap) else None
            checked.append((kept, [replace(each, values=np.empty(0)) for each in studies]))
        return checked

    blocks = []
    # So that the tasks of a job share one copy of each block.
    for load, (kept, studies) in zip(
        paired.values.values(), runner.once("data", check), strict=True
    ):
        values = np.asarray(load()) if kept is None else kept
        by_study = zip(studies, runs(sizes), strict=True)
        blocks.append([replace(each, values=values[run].T) for each, run in by_study])
    data = Data(blocks, design.covariates, _log_depths(paired))
    return Experiment(paired.blocks, design, data, paired.sheet)


def _log_depths(paired: Paired) -> Array | None:
    """(N, 2). However they are normalised, low counts follow the depth, which two blocks share."""
    depths, places = [], paired.design.samples.places
    for name, block in paired.blocks.items():
        if not block.steps or block.steps.library_sizes is None:
            return None
        depths.append(np.log1p(block.steps.library_sizes[places[name]]))
    return np.column_stack(depths)


def _block(
    request: BlockRequest, matrix: Oriented, design: Design, ledger: Ledger, runner: Runner
) -> tuple[NamedBlock, Callable[[], Array]]:
    name, ids, title = request.name, matrix.feature_ids, matrix.source.filename
    maps, rows = Maps(request, ledger), design.samples.places[name]
    groups = maps.groups(ids)
    warn_of_raw_counts(request.steps, matrix, name, ledger)
    if not request.steps:
        features = maps.features(ids, np.arange(len(ids)), groups)
        cells = partial(_cells, matrix, rows, features.columns)
        return NamedBlock(name, title, features, matrix.samples_in), cells

    prepared: list[Array] = []

    def run_steps() -> StepsTaken:
        notes, given, sizes = Ledger(), matrix.copied(rows, np.arange(len(ids))), None
        if any(isinstance(step, Counts | Clr) for step in request.steps):
            sizes = np.zeros(len(matrix.sample_ids))
            sizes[rows] = np.sum(given, axis=1, where=given > 0)
        values, columns, learnt = prepare_block(
            request.steps,
            given,
            design.samples.ids,
            ids,
            name=name,
            filename=title,
            ledger=notes,
            lengths=request.lengths,
            groups=groups.groups if groups else None,
        )
        prepared.append(values)
        return StepsTaken(columns, learnt, sizes, notes)

    steps = runner.once(f"{name}_steps", run_steps)
    ledger.extend(steps.ledger)
    features = maps.features(ids, steps.columns, groups)
    block = NamedBlock(name, title, features, matrix.samples_in, ids, steps)
    return block, lambda: compact(prepared.pop().T, features.columns).T


def _cells(matrix: Oriented, rows: Indices, columns: Indices) -> Array:
    """The dataset's own values where all are used in their order, and few are missing; else a copy.

    An incomplete feature is rewritten, and writing to a mapping costs a fault for each small page.
    """
    samples, features = len(matrix.sample_ids), len(matrix.feature_ids)
    if columns.size == features and np.array_equal(rows, np.arange(samples)):
        missing = np.isnan(matrix.values()[:, :: max(features // FEATURES_GLANCED_AT, 1)])
        if missing.any(axis=0).mean() < FEW_INCOMPLETE:
            return matrix.values()
    return matrix.copied(rows, columns)
