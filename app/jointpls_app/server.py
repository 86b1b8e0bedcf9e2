"""The application, its background threads, and the server that runs it."""

import asyncio
import socket
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import uvicorn
from fastapi import FastAPI
from fastapi_offline import FastAPIOffline

from jointpls_app.api import problems, routes
from jointpls_app.api.waiting import WaitingRoom
from jointpls_app.services.status import VERSION
from jointpls_app.store.backend import Backend
from jointpls_app.store.blobs import sweeper
from jointpls_app.store.queue import reaper
from jointpls_app.web import error_pages, site

SHUTDOWN_SECONDS = 5
# Longer than clients keep an idle connection, so that none sends a request into a closing one.
KEEP_ALIVE_SECONDS = 75


def create_app(backend: Backend) -> FastAPI:
    app = FastAPIOffline(
        title="jointpls",
        version=VERSION,
        summary="Sparse and group PLS and O2PLS for omics data.",
        description="Press **Authorize** and paste a token. Then upload datasets and submit a job.",
        redoc_url=None,
        # By default Swagger UI sends the address of this page to a public validator.
        swagger_ui_parameters={"validatorUrl": None},
        responses=problems.DOCUMENTED,
        generate_unique_id_function=lambda route: route.name,
        lifespan=_background_threads,
    )
    app.state.backend = backend
    app.state.waiting_room = WaitingRoom(backend)
    site.install(app)
    routes.install(app)
    error_pages.install(app)
    return app


@asynccontextmanager
async def _background_threads(app: FastAPI) -> AsyncIterator[None]:
    stop, loop = threading.Event(), asyncio.get_running_loop()
    for run in (reaper.run, sweeper.run):
        threading.Thread(target=run, args=(app.state.backend, stop), daemon=True).start()
    threading.Thread(target=app.state.waiting_room.watch, args=(loop, stop), daemon=True).start()
    try:
        yield
    finally:
        stop.set()


class Server(uvicorn.Server):
    def __init__(self, backend: Backend) -> None:
        self._app = create_app(backend)
        config = uvicorn.Config(
            self._app,
            ws="none",
            log_config=None,
            # Addresses hold file names, which can identify patients.
            access_log=False,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=SHUTDOWN_SECONDS,
        )
        super().__init__(config)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._app.state.waiting_room.close()
        await super().shutdown(sockets)
