"""The list of datasets."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from jointpls_app.api.dependencies import TheBackend
from jointpls_app.schemas.views import Paging
from jointpls_app.services import datasets
from jointpls_app.web.rendering import SignedIn, page

router = APIRouter()


@router.get("/datasets")
def dataset_list(
    request: Request, paging: Annotated[Paging, Query()], backend: TheBackend, account: SignedIn
) -> Response:
    listed = datasets.page(backend, account.id, paging)
    return page(request, "datasets.html", paging=paging, **listed)
