"""`jointpls run`: upload, submit, follow, unpack. It can do only what the API can."""

import os
import sys
from argparse import Namespace
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from typing import TYPE_CHECKING

from jointpls_app.cli.display import ShowProgress, progress_bar, summary_lines
from jointpls_app.cli.environment import load_settings
from jointpls_app.cli.request import Request, Upload, request_from
from jointpls_app.cli.temporary import temporary_service
from jointpls_app.cli.terminal import CommandError, complain, say
from jointpls_app.settings import Settings, available_cores, is_local

if TYPE_CHECKING:
    from jointpls_app.cli.client import Client, Job


def run(arguments: Namespace) -> None:
    request, out = request_from(arguments), arguments.out
    workers = available_cores() if arguments.workers is None else arguments.workers
    if workers < 1:
        raise CommandError("--workers must be at least 1.")
    nearest = next(path for path in (out, *out.parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise CommandError(f"--out: {nearest} is not a folder that you can write to.")

    settings = load_settings()
    if request.fields.get("model") and not settings.url:
        raise CommandError("A model lives in the service that fitted it. Set JOINTPLS_URL to that.")

    with _service(settings, workers) as (url, token):
        # Imported while a temporary service starts.
        from jointpls_app.cli.client import Client
        from jointpls_app.cli.output import unpack

        with closing(Client(url, token)) as client, progress_bar() as show:
            job = _finished_job(client, request, show)
            archive = out / f"results-{job['id']}.zip"
            if job["state"] == "succeeded":
                show("downloading", 0, 1)
                out.mkdir(parents=True, exist_ok=True)
                client.download_results(job["id"], archive)

    for warning in job["warnings"]:
        complain(f"Warning: {warning['message']}")
    if job["state"] != "succeeded":
        raise CommandError(job["error"]["message"] if job["error"] else "The job was cancelled.")
    files = unpack(archive, out, request.paths)
    for line in summary_lines(job["summary"]):
        say(line)
    say(f"Wrote {len(files)} files to {out}" + (f", from job {job['id']}" if settings.url else ""))


def _service(settings: Settings, workers: int) -> AbstractContextManager[tuple[str, str]]:
    if not settings.url:
        return temporary_service(workers)
    # The token that `serve` made up here is for this machine only.
    token = settings.token or (is_local(settings.url) and settings.kept_token())
    if not token:
        raise CommandError("JOINTPLS_URL is set, so set JOINTPLS_TOKEN to your token there.")
    return nullcontext((settings.url, token))


def _finished_job(client: "Client", request: Request, show: ShowProgress) -> "Job":
    ids: dict[str, str] = {}
    for field, upload in request.uploads.items():
        show(f"uploading {upload.spec.filename}", len(ids), len(request.uploads))
        ids[field] = _uploaded(client, upload)
    job = client.submit(request.with_ids(ids))
    try:
        while not job["finished_at"]:
            show(job["progress"]["stage"], job["progress"]["done"], job["progress"]["total"])
            job = client.wait(job["id"], 0.25 if sys.stderr.isatty() else 30)
    except KeyboardInterrupt:
        with suppress(CommandError):
            client.cancel(job["id"])
        raise
    return job


def _uploaded(client: "Client", upload: Upload) -> str:
    ids = {name: _uploaded(client, each) for name, each in upload.companions.items()}
    return client.upload(upload.path, upload.spec.model_copy(update=ids))
