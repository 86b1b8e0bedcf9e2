"""/metrics, for Prometheus."""

import asyncio
import secrets
from collections.abc import Iterator, Mapping
from itertools import accumulate
from types import SimpleNamespace
from typing import TYPE_CHECKING, Annotated

from fastapi import APIRouter, Depends, Request, Response
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from jointpls_app.api.dependencies import TheBackend
from jointpls_app.api.traffic import BUCKET_SECONDS, Traffic
from jointpls_app.services import status
from jointpls_app.services.errors import Unauthorized
from jointpls_app.store.backend import Backend

if TYPE_CHECKING:
    from prometheus_client import Metric

# Keeps the counters of API processes apart, even when one address leads to them all in turn.
PROCESS = secrets.token_hex(4)

router = APIRouter(tags=["service"])
_scheme = HTTPBearer(
    scheme_name="MetricsToken", description="JOINTPLS_METRICS_TOKEN", auto_error=False
)


async def _admitted(
    backend: TheBackend, bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(_scheme)]
) -> None:
    token, given = backend.settings.metrics_token, bearer.credentials if bearer else ""
    if not (token and secrets.compare_digest(given.encode(), token.encode())):
        raise Unauthorized(
            "invalid_token" if bearer else "missing_token",
            "The metrics open to the service's JOINTPLS_METRICS_TOKEN, if it has one, "
            "and to no other token.",
        )


@router.get(
    "/metrics",
    dependencies=[Depends(_admitted)],
    response_class=Response,
    responses={200: {"content": {"text/plain": {}}}},
)
async def read_metrics(request: Request, backend: TheBackend) -> Response:
    """Figures for Prometheus. They have a token of their own."""
    from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

    # Not on the routes' threads, which may all be waiting for a database that hangs.
    families = await asyncio.to_thread(list, _of_the_service(backend))
    families += _of_this_process(request.app.state.traffic)
    text = generate_latest(SimpleNamespace(collect=lambda: families))
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)


def _of_the_service(backend: Backend) -> Iterator["Metric"]:
    from prometheus_client.core import GaugeMetricFamily as Gauge

    def labelled(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Gauge:
        gauge = Gauge(name, meaning, labels=[label])
        for key, value in values.items():
            gauge.add_metric([key], value)
        return gauge

    answers, workers = status.probes(backend).ask()
    yield labelled("jointpls_dependency_up", "1 if it answers.", "dependency", answers)
    if not answers["database"]:
        return
    totals = status.totals(backend)
    yield labelled("jointpls_jobs", "Jobs that exist.", "state", totals.jobs)
    yield labelled("jointpls_datasets", "Datasets that exist.", "state", totals.datasets)
    yield labelled("jointpls_tasks", "Unfinished tasks.", "state", totals.tasks)
    yield Gauge(
        "jointpls_oldest_queued_task_age_seconds",
        "The longest that a queued task has waited.",
        totals.oldest_queued_seconds,
    )
    yield Gauge("jointpls_workers", "Live worker processes.", workers)
    yield Gauge("jointpls_stored_bytes", "Uploads, datasets and results.", totals.stored_bytes)


def _of_this_process(traffic: Traffic) -> list["Metric"]:
    from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily
    from prometheus_client.utils import floatToGoString

    labels = ["process", "method", "route", "status"]
    requests = CounterMetricFamily("jointpls_http_requests", "Requests answered.", labels=labels)
    durations = HistogramMetricFamily(
        "jointpls_http_request_duration_seconds", "Until the answer began.", labels=labels
    )
    for key, timings in traffic.items():
        buckets = zip(map(floatToGoString, BUCKET_SECONDS), accumulate(timings.counts), strict=True)
        requests.add_metric([PROCESS, *key], sum(timings.counts))
        durations.add_metric([PROCESS, *key], list(buckets), timings.seconds)
    return [requests, durations]
