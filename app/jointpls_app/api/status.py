"""The routes that say how the service is doing."""

import asyncio

from fastapi import APIRouter

from jointpls_app.api.dependencies import TheBackend, User
from jointpls_app.schemas.views import Readiness, ServiceView
from jointpls_app.services import status

router = APIRouter(tags=["service"])
public = APIRouter(tags=["service"])


@router.get("/service")
def describe_service(backend: TheBackend, user: User) -> ServiceView:
    """The version, the limits, what you use of them, and the length of the queue."""
    return status.describe(backend, user)


@public.get("/healthz")
async def check_health() -> dict[str, str]:
    """The process is up."""
    return {"status": "ok"}


@public.get("/readyz")
async def check_readiness(backend: TheBackend) -> Readiness:
    """The database, the broker and the storage take writes. If not, a 503 names what is down."""
    # Not on the routes' threads, which may all be waiting for a database that hangs.
    return await asyncio.to_thread(status.check_ready, backend)
