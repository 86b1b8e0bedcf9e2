"""A job's files, paired and mapped into arrays that the engine can fit."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from app.specs.datasets import Orientation
from app.specs.jobs import JobSpec
from app.specs.notices import InputError
from engine.algebra import Array, Indices
from engine.errors import LARGEST_VALUE, ValuesTooLargeError
from engine.model import Data
from engine.passes import chunks
from worker.analyses.design import Design, read_design
from worker.analyses.features import Features, map_features
from worker.analyses.inputs import BlockName, Input
from worker.analyses.ledger import Ledger
from worker.analyses.orientation import Oriented, orient
from worker.analyses.pairing import pair_samples, unmeasured
from worker.analyses.sheet import Sheet

COPIED_CELLS = 1 << 21


@dataclass(frozen=True)
class NamedBlock:
    name: BlockName
    title: str  # for messages
    features: Features
    samples_in: Orientation | None  # None for an outcome

    @property
    def is_outcome(self) -> bool:
        return self.samples_in is None


@dataclass(frozen=True)
class Problem:
    x: NamedBlock
    y: NamedBlock
    design: Design
    data: Data


def prepare(spec: JobSpec, inputs: Mapping[str, Input], ledger: Ledger) -> Problem:
    sheet = Sheet(inputs["samples"], ledger) if spec.samples else None
    matrices = orient(inputs, sheet.ids if sheet else None)
    ids_by_field = {str(name): matrix.sample_ids for name, matrix in matrices.items()}
    samples = pair_samples(ids_by_field | ({"samples": sheet.ids} if sheet else {}), inputs, ledger)

    blocks = {}
    for name, matrix in matrices.items():
        keep, title = spec.ungrouped == "keep", matrix.source.filename
        features = map_features(name, matrix.feature_ids, inputs, ledger, keep_ungrouped=keep)
        blocks[name] = NamedBlock(name, title, features, matrix.samples_in)
        empty = unmeasured(matrix.values(), samples.places[name], features.columns)
        samples = samples.without(empty, ledger, f"with no value in {title}")

    design = read_design(spec, sheet, samples, ledger)
    values = {
        name: _cells(matrix, design.samples.places[name], blocks[name].features.columns)
        for name, matrix in matrices.items()
    }
    if response := design.response:
        features = Features(response.ids, np.arange(len(response.ids)))
        blocks["y"], values["y"] = NamedBlock("y", "the outcome", features, None), response.values
    try:
        data = Data.of(
            values["x"],
            values["y"],
            study_sizes=design.studies.sizes.tolist() if design.studies else None,
            covariates=design.covariates,
            overwrite=True,
        )
    except ValuesTooLargeError:
        raise InputError(
            "values_too_large",
            f"{blocks['x'].title} or {blocks['y'].title} holds values beyond {LARGEST_VALUE:g}. "
            "If they stand for missing values, empty those cells; if not, take their logarithm.",
        ) from None
    return Problem(blocks["x"], blocks["y"], design, data)


def _cells(matrix: Oriented, rows: Indices, columns: Indices) -> Array:
    """The stored values themselves where all are used in their order; else a copy."""
    values = matrix.values()
    if columns.size == values.shape[1] and np.array_equal(rows, np.arange(len(values))):
        return values
    by_feature = np.empty((columns.size, rows.size))
    for part in chunks(columns.size, len(values), COPIED_CELLS):
        # Mapped anew for each part, so that the file and its copy are never both in memory.
        np.take(matrix.values().T[columns[part]], rows, axis=1, out=by_feature[part], mode="clip")
    return by_feature.T
