"""A fitted model as stored for later predictions: plain arrays in one .npz file, no pickle."""

import io
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import BaseModel

from jointpls.io.versions import Format
from jointpls.request.steps import Step
from jointpls_engine.linalg.algebra import Indices
from jointpls_engine.methods.prediction import StudyPredictor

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


class ModelDescription(BaseModel):
    """The names behind a model's arrays."""

    study_column: str | None
    studies: list[str]
    covariates: ClassNames
    outcomes: ClassNames
    steps: list[Step]
    mends_wild_cells: bool


@dataclass(frozen=True)
class FittedModel:
    """All that a prediction needs."""

    description: ModelDescription
    feature_ids: pa.Array  # before the steps
    response_ids: pa.Array
    predictors: Sequence[StudyPredictor]  # one for each study
    learnt: Mapping[str, NDArray[Any]]  # by the steps
    columns: Indices  # the features that were fitted, among those that the steps leave
    alleles: pa.Table | None  # of genotypes, in ALLELES_SCHEMA


def _with_keys_by_role(stored: tuple[dict[str, Any], Arrays]) -> tuple[dict[str, Any], Arrays]:
    """Version 2 has names of its own for the arrays, and a table of alleles."""
    description, arrays = stored
    names = {"x_ids": "feature_ids", "y_ids": "response_ids", "x_means": "means"}
    names |= {"x_weights": "rotation", "y_weights": "slopes", "y_effects": "response_effects"}
    renamed: Arrays = {"columns": np.arange(len(unpack_table(arrays["x_ids"])))}
    for key, array in arrays.items():
        head, dot, name = key.rpartition(".")
        renamed[f"{head}{dot}{names.get(name, name)}"] = array
    if "alleles.counted" in arrays:
        keys = {"id": "x_ids", "counted": "alleles.counted", "other": "alleles.other"}
        columns = {name: unpack_table(arrays[key])["id"] for name, key in keys.items()}
        renamed["alleles"] = pack_table(pa.table(columns))
    return {"mends_wild_cells": False} | description, renamed


MODELS = Format([_with_keys_by_role])


def encode_model(model: FittedModel) -> bytes:
    """The content of `model.npz`."""
    description = {"format_version": MODELS.version, **model.description.model_dump(mode="json")}
    arrays: Arrays = {
        "description": np.frombuffer(json.dumps(description).encode(), np.uint8),
        "feature_ids": pack_table(pa.table({"id": model.feature_ids})),
        "response_ids": pack_table(pa.table({"id": model.response_ids})),
        "columns": model.columns,
        **{f"learnt.{key}": array for key, array in model.learnt.items()},
        **({} if model.alleles is None else {"alleles": pack_table(model.alleles)}),
    }
    for study, predictor in enumerate(model.predictors):
        for key, field in PREDICTOR_KEYS.items():
            arrays[f"study{study}.{key}"] = getattr(predictor, field)
    np.savez(content := io.BytesIO(), allow_pickle=False, **arrays)
    return content.getvalue()


def decode_model(content: bytes) -> FittedModel:
    """From the content of a `model.npz` of this version or an earlier one."""
    with np.load(io.BytesIO(content)) as stored:
        arrays = dict(stored)
    fields = json.loads(arrays.pop("description").tobytes())
    fields, arrays = MODELS.upgraded((fields, arrays), fields["format_version"])
    description = ModelDescription.model_validate(fields)
    return FittedModel(
        description,
        feature_ids=unpack_table(arrays["feature_ids"])["id"].combine_chunks(),
        response_ids=unpack_table(arrays["response_ids"])["id"].combine_chunks(),
        predictors=[
            StudyPredictor(
                **{field: arrays[f"study{study}.{key}"] for key, field in PREDICTOR_KEYS.items()}
            )
            for study in range(len(description.studies) or 1)
        ],
        learnt={
            key.removeprefix("learnt."): array
            for key, array in arrays.items()
            if key.startswith("learnt.")
        },
        columns=arrays["columns"],
        alleles=unpack_table(arrays["alleles"]) if "alleles" in arrays else None,
    )


def pack_table(table: pa.Table) -> NDArray[np.uint8]:
    """As bytes: NumPy's own strings would pad every id to the longest."""
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), table.schema) as writer:
        writer.write_table(table)
    return np.frombuffer(sink.getvalue(), np.uint8)


def unpack_table(packed: NDArray[np.uint8]) -> pa.Table:
    return pa.ipc.open_stream(packed.tobytes()).read_all().combine_chunks()
