"""The routes for how a dataset is read."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from jointpls.request.datasets import DatasetSpec
from jointpls_app.api import bodies
from jointpls_app.api.dependencies import TheBackend, User
from jointpls_app.schemas.layout import Layout
from jointpls_app.schemas.views import DatasetView
from jointpls_app.services import readings

router = APIRouter(prefix="/datasets", tags=["datasets"])


@router.get("/{dataset_id}/layout")
def get_layout(dataset_id: str, backend: TheBackend, user: User) -> Layout:
    """Where a matrix has its samples, and a sample sheet's columns."""
    return readings.layout(backend, user, dataset_id)


@router.post("/{dataset_id}/reread", status_code=202, response_model=DatasetView)
def reread_dataset(
    dataset_id: str, spec: Annotated[DatasetSpec, Query()], backend: TheBackend, user: User
) -> Response:
    """Read the same file with these parameters, as a new dataset."""
    response = bodies.answer(readings.read_again(backend, user, dataset_id, spec))
    response.status_code = 202
    return response
