"""The routes that say how the service is doing."""

from fastapi import APIRouter
from fastapi.responses import RedirectResponse

from app.api.dependencies import TheBackend, User
from app.services import status
from app.specs.views import ServiceView

router = APIRouter(tags=["service"])
public = APIRouter(tags=["service"])


@router.get("/service")
def describe_service(backend: TheBackend, _: User) -> ServiceView:
    """The version, the limits and the length of the queue."""
    return status.describe(backend)


@public.get("/healthz")
async def check_health() -> dict[str, str]:
    """The process is up."""
    return {"status": "ok"}


@public.get("/readyz")
def check_readiness(backend: TheBackend) -> dict[str, str]:
    """The database, the broker and the storage answer. If not, a 503 names what is down."""
    status.check_ready(backend)
    return {"status": "ok"}


@public.get("/", include_in_schema=False)
async def front_door() -> RedirectResponse:
    return RedirectResponse("docs")
