"""The alleles of genotypes that 0.1.0 read, which stored none. The uploads still have them."""

import pyarrow as pa
from sqlalchemy import select

from jointpls.io.readers import read_alleles
from jointpls.io.versions import FilesMissing
from jointpls.notices import InputError
from jointpls.request.datasets import DatasetSpec
from jointpls.request.spec import JobSpec
from jointpls.request.stored import JOB_FORMAT, dataset_spec
from jointpls_app.store.backend import Backend
from jointpls_app.store.blobs.storage import UPLOAD_FILE, upload_key
from jointpls_app.store.database.tables import datasets, jobs


def recover_alleles(backend: Backend, request: JobSpec, field: str) -> pa.Table | None:
    """Those of the request's `x`, or for `model` those of the data that it was fitted on.

    None if they are not PLINK's genotypes, or an upload that is needed has been deleted.
    """
    dataset_id = request.x
    if field == "model":
        fits = backend.database.read(select(jobs).filter_by(id=request.model))
        dataset_id = (
            JOB_FORMAT.upgraded(fits[0]["spec"], fits[0]["spec_version"])["x"] if fits else ""
        )
    spec = _spec(backend, dataset_id)
    if spec and spec.bim:
        dataset_id, spec = spec.bim, _spec(backend, spec.bim)
    if not spec:
        return None
    try:
        with backend.blobs.open(upload_key(dataset_id)) as folder:
            limit = backend.settings.max_upload_bytes
            return read_alleles(folder / UPLOAD_FILE, spec, max_bytes=limit)
    except (InputError, FileNotFoundError, FilesMissing):  # No text, or deleted just now.
        return None


def _spec(backend: Backend, dataset_id: str) -> DatasetSpec | None:
    rows = backend.database.read(select(datasets).filter_by(id=dataset_id))
    return dataset_spec(rows[0]["spec"], rows[0]["spec_version"]) if rows else None
