"""Adds the API to an application."""

from collections import defaultdict
from typing import get_origin

from fastapi import Depends, FastAPI, Request

from jointpls_app.api import datasets, jobs, metrics, problems, results, status, traffic
from jointpls_app.services.errors import without_repeats

LIST_PARAMETERS = {
    name
    for query in problems.QUERIES
    for name, field in query.model_fields.items()
    if get_origin(field.annotation) is list
}


def install(app: FastAPI) -> None:
    problems.install(app)
    app.state.traffic = defaultdict(traffic.Timings)
    app.add_middleware(traffic.Private)
    app.add_middleware(traffic.Counted, app.state.traffic)
    for part in (datasets, jobs, results, status):
        app.include_router(
            part.router, prefix=traffic.API_PREFIX, dependencies=[Depends(_refuse_repeats)]
        )
    app.include_router(status.public)
    app.include_router(metrics.router)


async def _refuse_repeats(request: Request) -> None:
    given = request.query_params.multi_items()
    without_repeats([(name, value) for name, value in given if name not in LIST_PARAMETERS])
