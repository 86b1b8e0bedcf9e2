"""`jointpls run`: from flags to a folder of results, computed here or by a service."""

import os
from argparse import Namespace
from pathlib import Path
from typing import Any

from jointpls.data.sources import Submission, gather, reading_options
from jointpls.local import run_here, with_model
from jointpls.notices import InputError
from jointpls.progress import ShowProgress, progress_bar
from jointpls.report.text import summary_lines
from jointpls.request.places import DATASET_FIELDS, NESTED_FIELDS
from jointpls.request.spec import JobSpec
from jointpls.result import Result, load, request_again, write_result
from jointpls_app.cli.environment import load_settings
from jointpls_app.cli.flags import flag
from jointpls_app.cli.terminal import CommandError, complain, say
from jointpls_app.settings import Settings


def run(arguments: Namespace) -> None:
    settings, out = load_settings(), arguments.out
    if not (arguments.x or arguments.again):
        arguments.refuse("the following arguments are required: --x")
    if arguments.workers is not None and arguments.workers < 1:
        raise CommandError("--workers must be at least 1.")
    nearest = next(path for path in (out, *out.parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise CommandError(f"--out: {nearest} is not a folder that you can write to.")
    try:
        fields, fit = _with_saved_results(fields_from(arguments), arguments, settings)
        submission = gather(fields, flag)
        with progress_bar() as show:
            if is_remote := bool(settings.url and not fit):
                result = _on_the_service(submission, settings, show)
            else:
                result = run_here(
                    *(submission, fit, show, arguments.workers),
                    max_file_bytes=settings.max_upload_bytes,
                    max_memory_bytes=settings.worker_memory_bytes,
                )
    except InputError as error:
        for notice in error.warnings:
            complain(f"Warning: {notice.message}")
        raise CommandError(str(error)) from None
    for warning in result.warnings:
        complain(f"Warning: {warning['message']}")
    _write(result, out, submission.paths)
    for line in summary_lines(result.summary):
        say(line)
    say(
        f"Wrote {len(result.finished.files)} files to {out}" + f", from job {result.id}" * is_remote
    )


def fields_from(arguments: Namespace) -> dict[str, Any]:
    """The job's fields that the flags give, and how its files are to be read."""
    given = {name: value for name, value in vars(arguments).items() if value is not None}
    options = (f"{field}_{option}" for field in DATASET_FIELDS for option in reading_options(field))
    fields = {name: given[name] for name in options if name in given}
    for name in sorted(name for name in given if name.partition(".")[0] in JobSpec.model_fields):
        outer, _, inner = name.partition(".")
        if not inner:
            is_one_level = (
                outer in DATASET_FIELDS and isinstance(given[name], list) and not given[name][1:]
            )
            fields[name] = given[name][0] if is_one_level else given[name]
        elif not isinstance(holder := fields.setdefault(outer, {}), dict):
            raise CommandError(f"{flag(name)} contradicts the value given for {flag(outer)}.")
        elif inner in holder:
            raise CommandError(f"{flag(name)} repeats a field of {flag(outer)}. Give it once.")
        else:
            holder[inner] = given[name]
    return fields


def _with_saved_results(
    fields: dict[str, Any], arguments: Namespace, settings: Settings
) -> tuple[dict[str, Any], Result | None]:
    """With the request that `--again` names, and the fit that `--model` names if that is a path."""
    if arguments.again:
        fields = request_again(earlier := load(arguments.again), Path(), fields)
        # A flag for one part of an object, such as --cv-folds, leaves its other parts as they were.
        for name, was in earlier.finished.request.items():
            if isinstance(was, dict) and isinstance(fields.get(name), dict):
                fields[name] = {k: v for k, v in was.items() if k not in NESTED_FIELDS} | fields[
                    name
                ]
    if not (model := fields.get("model")) or (settings.url and not Path(model).exists()):
        return fields, None
    if not Path(model).exists():
        raise CommandError(
            f"--model: there is no folder {model}. If that is a job's id, set JOINTPLS_URL to the "
            "service that fitted it."
        )
    if arguments.out.exists() and arguments.out.samefile(model):
        raise CommandError("The predictions would replace the fit. Choose another --out.")
    return with_model(fields)


def _on_the_service(submission: Submission, settings: Settings, show: ShowProgress) -> Result:
    from jointpls.client import Client, ServiceError, is_local, run_there

    assert settings.url
    # The token that `serve` made up here is for this machine only.
    if not (token := settings.token or (is_local(settings.url) and settings.kept_token())):
        raise CommandError("JOINTPLS_URL is set, so set JOINTPLS_TOKEN to your token there.")
    try:
        with Client(settings.url, token, on_outage=complain) as client:
            return run_there(client, submission, show)
    except ServiceError as error:
        raise CommandError(str(error)) from None


def _write(result: Result, out: Path, inputs: list[Path]) -> None:
    out.mkdir(parents=True, exist_ok=True)
    try:
        notes = write_result(result, out, inputs)
    except InputError as error:
        result.save(archive := out / f"results-{result.id}.zip")
        raise CommandError(f"{error} The results are in {archive}.") from None
    for note in notes:
        complain(note)
