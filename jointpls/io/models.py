"""A fitted model as stored for later predictions: plain arrays in one .npz file, no pickle."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import BaseModel

from jointpls.io.versions import NewerFormat
from jointpls.request.steps import Step

FORMAT_VERSION = 1
MODEL_FILE = "model.npz"

Arrays = Mapping[str, NDArray[Any]]


class ModelDescription(BaseModel):
    """The names behind a model's arrays. Class names are None for a numeric column."""

    format_version: int = FORMAT_VERSION
    study_column: str | None
    studies: list[str]
    covariates: dict[str, list[str] | None]
    outcomes: dict[str, list[str] | None]
    steps: list[Step]
    mends_wild_cells: bool = False


def save_model(folder: Path, description: ModelDescription, arrays: Arrays) -> None:
    text = np.frombuffer(description.model_dump_json().encode(), np.uint8)
    np.savez(folder / MODEL_FILE, allow_pickle=False, description=text, **arrays)


def load_model(folder: Path) -> tuple[ModelDescription, Arrays]:
    with np.load(folder / MODEL_FILE) as stored:
        arrays = dict(stored)
    fields = json.loads(arrays.pop("description").tobytes())
    # First, as another format may have other fields.
    if fields["format_version"] != FORMAT_VERSION:
        raise NewerFormat
    return ModelDescription.model_validate(fields), arrays


def pack_ids(ids: pa.Array) -> NDArray[np.uint8]:
    """As bytes: NumPy's own strings would pad every id to the longest."""
    sink, table = pa.BufferOutputStream(), pa.table({"id": ids})
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return np.frombuffer(sink.getvalue(), np.uint8)


def unpack_ids(packed: NDArray[np.uint8]) -> pa.Array:
    return pa.ipc.open_stream(packed.tobytes()).read_all()["id"].combine_chunks()
