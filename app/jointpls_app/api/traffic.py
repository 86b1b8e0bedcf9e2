"""What is done for every request: its answer is marked as private, counted and timed."""

import time
from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass, field
from http import HTTPMethod

from starlette.datastructures import MutableHeaders
from starlette.routing import Mount
from starlette.types import ASGIApp, Message, Receive, Scope, Send

API_PREFIX = "/api/v1"
BUCKET_SECONDS = (0.005, 0.025, 0.1, 0.5, 2.5, 10, 65, float("inf"))


@dataclass
class Timings:
    """Plain numbers, so that the metrics library need not be loaded until someone asks."""

    counts: list[int] = field(default_factory=lambda: [0] * len(BUCKET_SECONDS))
    seconds: float = 0


# By method, route and status. Only the event loop touches it.
Traffic = defaultdict[tuple[str, str, str], Timings]


class Counted:
    """Times a request up to the start of its answer, which a slow download does not put off."""

    def __init__(self, app: ASGIApp, traffic: Traffic) -> None:
        self._app, self._traffic = app, traffic

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start, answered = time.perf_counter(), False

        async def counting(message: Message) -> None:
            nonlocal answered
            if message["type"] == "http.response.start":
                answered = True
                self._count(scope, message["status"], time.perf_counter() - start)
            await send(message)

        try:
            await self._app(scope, receive, counting)
        except Exception:
            if scope["type"] == "http" and not answered:  # The 500 is sent from further out.
                self._count(scope, 500, time.perf_counter() - start)
            raise

    def _count(self, scope: Scope, status: int, seconds: float) -> None:
        """No label is the client's own text, which could name a patient and has no bound."""
        method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
        route = getattr(scope.get("route"), "path", "other")
        if route != "other" and scope["path"].startswith(f"{API_PREFIX}/"):
            route = API_PREFIX + route  # A route does not know under what it was included.
        timings = self._traffic[method, route, str(status)]
        timings.counts[bisect_left(BUCKET_SECONDS, seconds)] += 1
        timings.seconds += seconds


class Private:
    """No answer is sniffed. None is cached, but for static files and those that ask to be."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def marking(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.setdefault("X-Content-Type-Options", "nosniff")
                if not isinstance(scope.get("route"), Mount):
                    headers.setdefault("Cache-Control", "no-store")
            await send(message)

        await self._app(scope, receive, marking)
