"""A job's request, with the datasets and the model that the store holds for it."""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
from sqlalchemy import select

from jointpls.assemble.mapping.alleles import alleles_for
from jointpls.data.dataset import Dataset
from jointpls.io.contents import MODEL
from jointpls.io.datafiles import open_dataset
from jointpls.io.models import FittedModel, decode_model
from jointpls.io.readers import read_alleles
from jointpls.notices import InputError
from jointpls.request.analyses import Request, read_request
from jointpls.request.datasets import DatasetSpec
from jointpls.request.stored import JOB_FORMAT, dataset_spec, job_spec
from jointpls.runner import Runner
from jointpls_app.store.backend import Backend
from jointpls_app.store.blobs.storage import UPLOAD_FILE, FilesMissing, upload_key
from jointpls_app.store.database.tables import datasets, jobs
from jointpls_app.store.queue.lifecycle import inputs_of


def stored_request(backend: Backend, job: Any, held: ExitStack, runner: Runner) -> Request:
    """From the `job`'s row. Its datasets' blobs stay `held`."""
    spec, by_id = job_spec(job["spec"], job["spec_version"]), {}
    for row in backend.database.read(inputs_of(job["id"])):
        folder = held.enter_context(backend.blobs.open(row["blob_key"]))
        dataset = open_dataset(
            folder, dataset_spec(row["spec"], row["spec_version"]), row["sha256"]
        )
        if _lacks_its_alleles(dataset):
            alleles = runner.once(f"alleles_{row['id']}", partial(_alleles, backend, row["id"]))
            dataset = replace(dataset, alleles=alleles)
        by_id[row["id"]] = dataset
    named = {place: by_id[dataset_id] for place, (dataset_id, _) in spec.datasets().items()}
    return read_request(
        spec, named, _model(backend, spec.model, named.values()) if spec.model else None
    )


def stored_upload(
    backend: Backend, held: ExitStack, dataset_id: str
) -> tuple[Path, DatasetSpec] | None:
    """The file as it came, and how it is to be read. None if the dataset has been deleted."""
    for row in backend.database.read(select(datasets).filter_by(id=dataset_id)):
        folder = held.enter_context(backend.blobs.open(upload_key(dataset_id)))
        return folder / UPLOAD_FILE, dataset_spec(row["spec"], row["spec_version"])
    return None


def _model(backend: Backend, job_id: str, new: Iterable[Dataset]) -> FittedModel:
    def row() -> Any:
        for found in backend.database.read(select(jobs).filter_by(id=job_id)):
            return found
        raise InputError("model_deleted", "The job named as model has been deleted. Fit it again.")

    try:
        with backend.blobs.open((fit := row())["blob_key"]) as folder:
            model = decode_model((folder / MODEL).read_bytes())
    except (FileNotFoundError, FilesMissing):
        row()  # Raises the real cause if it has just been deleted.
        raise
    block = model.blocks.get("x")
    if (
        block
        and block.alleles is None
        and any(own.alleles is not None or own.spec.bim for own in new)
    ):
        fitted_on = JOB_FORMAT.upgraded(fit["spec"], fit["spec_version"]).get("x")
        if fitted_on and (alleles := _alleles(backend, fitted_on)) is not None:
            block = replace(block, alleles=alleles_for(block.feature_ids, alleles))
            return replace(model, blocks={**model.blocks, "x": block})
    return model


def _lacks_its_alleles(dataset: Dataset) -> bool:
    """Genotypes that 0.1.0 stored have none: a .bed, or one headed like a .raw or a .traw."""
    if not (matrix := dataset.matrix) or dataset.alleles is not None:
        return False
    return bool(dataset.spec.bim or (matrix.samples_in and matrix.corner in ("IID", "#IID", "SNP")))


def _alleles(backend: Backend, dataset_id: str) -> pa.Table | None:
    """From the uploads. None if they are not PLINK's, or one that is needed has been deleted."""
    try:
        with ExitStack() as held:
            upload = stored_upload(backend, held, dataset_id)
            if upload and (bim := upload[1].bim):
                upload = stored_upload(backend, held, bim)
            return upload and read_alleles(*upload, max_bytes=backend.settings.max_upload_bytes)
    except (InputError, FileNotFoundError):  # No text, or deleted just now.
        return None
