"""A fitted model as stored for later predictions: plain arrays in one .npz file, no pickle."""

import io
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import BaseModel, TypeAdapter

from jointpls.io.versions import Format
from jointpls.request.steps import Step
from jointpls_engine.linalg.algebra import Array, Indices
from jointpls_engine.methods.prediction import StudyPredictor
from jointpls_engine.selection.blend import Blend

Arrays = dict[str, NDArray[Any]]
# For each column of the sheet, the names of its classes; None for a measurement.
ClassNames = dict[str, list[str] | None]

# The stored name of each field of a study's predictor. The engine is free to rename its own.
PREDICTOR_KEYS = {
    "means": "x_means",
    "rotation": "x_weights",
    "covariate_means": "covariate_means",
    "score_effects": "score_effects",
    "slopes": "y_weights",
    "response_effects": "y_effects",
    "fill_spreads": "fill_spreads",
    "fill_loadings": "fill_loadings",
    "fill_ridge": "fill_ridge",
}
BLEND_KEYS = ("products", "agreement", "class_means", "covariances", "priors")


class ModelDescription(BaseModel):
    """The names behind a model's arrays."""

    study_column: str | None
    studies: list[str]
    covariates: ClassNames
    outcomes: ClassNames
    mends_wild_cells: bool


@dataclass(frozen=True)
class BlockModel:
    """From one block's file to its scores, and to what they predict."""

    feature_ids: pa.Array  # before the steps
    steps: Sequence[Step]
    learnt: Mapping[str, NDArray[Any]]  # by the steps
    columns: Indices  # the features that were fitted, among those that the steps leave
    alleles: pa.Table | None  # of genotypes, in ALLELES_SCHEMA
    predictors: Sequence[StudyPredictor]  # one for each study
    spreads: Array  # (K,): of its scores. They put several blocks' on one scale
    shifts: Array  # (S, 1 + c, q): added to its part of a blend; else empty


@dataclass(frozen=True)
class FittedModel:
    """All that a prediction needs."""

    description: ModelDescription
    blocks: Mapping[str, BlockModel]  # one, unless three or more were fitted together
    response_ids: pa.Array
    blend: Blend | None  # of several blocks' predictions of an outcome


def _by_block(stored: tuple[dict[str, Any], Arrays]) -> tuple[dict[str, Any], Arrays]:
    """Version 2 has named blocks, names of its own for the arrays, and a table of alleles."""
    description, arrays = stored
    names = {"x_ids": "feature_ids", "x_means": "means", "x_weights": "rotation"}
    names |= {"y_weights": "slopes", "y_effects": "response_effects"}
    renamed: Arrays = {
        "response_ids": arrays["y_ids"],
        "block0.columns": np.arange(len(unpack_table(arrays["x_ids"]))),
        "block0.spreads": np.empty(0),
        "block0.shifts": np.empty(0),
    }
    for key, array in arrays.items():
        head, dot, name = key.rpartition(".")
        renamed[f"block0.{head}{dot}{names.get(name, name)}"] = array
    if "alleles.counted" in arrays:
        keys = {"id": "x_ids", "counted": "alleles.counted", "other": "alleles.other"}
        columns = {name: unpack_table(arrays[key])["id"] for name, key in keys.items()}
        renamed["block0.alleles"] = pack_table(pa.table(columns))
    return {"mends_wild_cells": False, **description, "steps": {"x": description["steps"]}}, renamed


MODELS = Format([_by_block])


def encode_model(model: FittedModel) -> bytes:
    """The content of `model.npz`."""
    steps = {name: [step.model_dump() for step in own.steps] for name, own in model.blocks.items()}
    description = {
        "format_version": MODELS.version,
        **model.description.model_dump(),
        "steps": steps,
    }
    arrays: Arrays = {
        "description": np.frombuffer(json.dumps(description).encode(), np.uint8),
        "response_ids": pack_table(pa.table({"id": model.response_ids})),
        **{f"blend.{key}": getattr(model.blend, key) for key in BLEND_KEYS if model.blend},
    }
    for number, block in enumerate(model.blocks.values()):
        own: Arrays = {
            "feature_ids": pack_table(pa.table({"id": block.feature_ids})),
            "columns": block.columns,
            "spreads": block.spreads,
            "shifts": block.shifts,
            **{f"learnt.{key}": array for key, array in block.learnt.items()},
            **({} if block.alleles is None else {"alleles": pack_table(block.alleles)}),
        }
        for study, predictor in enumerate(block.predictors):
            own |= {
                f"study{study}.{key}": getattr(predictor, field)
                for key, field in PREDICTOR_KEYS.items()
            }
        arrays |= {f"block{number}.{key}": array for key, array in own.items()}
    np.savez(content := io.BytesIO(), allow_pickle=False, **arrays)
    return content.getvalue()


def decode_model(content: bytes) -> FittedModel:
    """From the content of a `model.npz` of this version or an earlier one."""
    with np.load(io.BytesIO(content)) as stored:
        arrays = dict(stored)
    fields = json.loads(arrays.pop("description").tobytes())
    fields, arrays = MODELS.upgraded((fields, arrays), fields["format_version"])
    description, blocks = ModelDescription.model_validate(fields), {}
    for number, (name, steps) in enumerate(fields["steps"].items()):
        own = _under(f"block{number}", arrays)
        studies = (_under(f"study{n}", own) for n in range(len(description.studies) or 1))
        blocks[name] = BlockModel(
            feature_ids=unpack_table(own["feature_ids"])["id"].combine_chunks(),
            steps=TypeAdapter(list[Step]).validate_python(steps),
            learnt=_under("learnt", own),
            columns=own["columns"],
            alleles=unpack_table(own["alleles"]) if "alleles" in own else None,
            predictors=[
                StudyPredictor(**{field: study[key] for key, field in PREDICTOR_KEYS.items()})
                for study in studies
            ],
            spreads=own["spreads"],
            shifts=own["shifts"],
        )
    response_ids, blend = unpack_table(arrays["response_ids"])["id"], _under("blend", arrays)
    return FittedModel(
        description, blocks, response_ids.combine_chunks(), Blend(**blend) if blend else None
    )


def _under(prefix: str, arrays: Arrays) -> Arrays:
    start = f"{prefix}."
    return {key.removeprefix(start): own for key, own in arrays.items() if key.startswith(start)}


def pack_table(table: pa.Table) -> NDArray[np.uint8]:
    """As bytes: NumPy's own strings would pad every id to the longest."""
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), table.schema) as writer:
        writer.write_table(table)
    return np.frombuffer(sink.getvalue(), np.uint8)


def unpack_table(packed: NDArray[np.uint8]) -> pa.Table:
    return pa.ipc.open_stream(packed.tobytes()).read_all().combine_chunks()
