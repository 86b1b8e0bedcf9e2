"""Style sheets and scripts, all served from the installed packages."""

import gzip
from functools import cache
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.staticfiles import StaticFiles

from jointpls.report.assets import STATIC

HERE = Path(__file__).parent


class _Revalidated(StaticFiles):
    """Browsers ask before reusing a file, so that an upgrade never mixes old and new modules."""

    def file_response(self, *arguments: Any, **options: Any) -> Response:
        response = super().file_response(*arguments, **options)
        response.headers["Cache-Control"] = "no-cache"
        return response


def install(app: FastAPI) -> None:
    app.add_route("/static/plotly.min.js", _plotly, include_in_schema=False)
    app.mount("/static/report", _Revalidated(directory=STATIC))
    app.mount("/static", _Revalidated(directory=HERE / "static"))


@cache
def plotly_version() -> str:
    from importlib.metadata import version

    return version("plotly")


def _plotly(request: Request) -> Response:
    """Pages add the version to its address, so it can be kept for good."""
    headers = {"Cache-Control": "public, max-age=31536000, immutable", "Vary": "Accept-Encoding"}
    if "gzip" not in request.headers.get("accept-encoding", ""):
        return Response(gzip.decompress(_packed_plotly()), 200, headers, "text/javascript")
    headers["Content-Encoding"] = "gzip"
    return Response(_packed_plotly(), 200, headers, "text/javascript")


@cache
def _packed_plotly() -> bytes:
    from jointpls.report.assets import plotly_script

    return gzip.compress(plotly_script().read_bytes(), compresslevel=4)
