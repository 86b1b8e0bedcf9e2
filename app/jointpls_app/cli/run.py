"""`jointpls run`: from flags to a folder of results, computed here or by a service."""

import os
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jointpls.data.named_blocks import reading_options, with_blocks
from jointpls.data.sources import Submission, gather
from jointpls.local import run_here, with_model
from jointpls.notices import InputError, examples
from jointpls.progress import ShowProgress, progress_bar
from jointpls.repeating import request_again
from jointpls.report.text import summary_lines
from jointpls.request.places import DATASET_FIELDS, NESTED_FIELDS
from jointpls.request.spec import JobSpec
from jointpls.result import Result, load, write_result
from jointpls_app.cli.environment import load_settings
from jointpls_app.cli.flags import flag, with_flags
from jointpls_app.cli.terminal import CommandError, complain, say
from jointpls_app.settings import Settings


def run(arguments: Namespace) -> None:
    settings, out = load_settings(), arguments.out
    has_matrix = any(map(vars(arguments).get, ("x", "block.data", "blocks", "again")))
    if not (has_matrix or (arguments.y and arguments.model)):
        arguments.refuse("the following arguments are required: --x, or --block")
    if arguments.workers is not None and arguments.workers < 1:
        raise CommandError("--workers must be at least 1.")
    nearest = next(path for path in (out, *out.parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise CommandError(f"--out: {nearest} is not a folder that you can write to.")
    try:
        fields, fit = _with_saved_results(fields_from(arguments), arguments, settings)
        _require_blocks(fields)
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
        raise CommandError(with_flags(str(error))) from None
    for warning in result.warnings:
        complain(f"Warning: {with_flags(warning['message'])}")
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
    for name in sorted(given, key=lambda name: (name != "blocks", name)):
        outer, *inner = name.split(".")
        if outer == "block":
            for block, value in given[name].items():
                _put(fields, ["blocks", block, *inner], value)
        elif outer in JobSpec.model_fields:
            _put(fields, [outer, *inner], given[name])
            fields = with_blocks(fields) if name == "blocks" else fields
    return fields


def _put(fields: dict[str, Any], path: list[str], value: Any) -> None:
    """At this `path`, which may lead into an object that another flag gave as JSON."""
    holder, name = fields, flag(".".join(path))
    for depth, key in enumerate(path[:-1], 1):
        outer = "--blocks" if path[0] == "blocks" and depth < 3 else flag(".".join(path[:depth]))
        if not isinstance(holder := holder.setdefault(key, {}), dict):
            raise CommandError(f"{name} contradicts the value given for {outer}.")
        if depth == len(path) - 1 and path[-1] in holder:
            raise CommandError(f"{name} repeats a field of {outer}. Give it once.")
    is_one_level = path[-1].endswith("groups") and isinstance(value, list) and not value[1:]
    holder[path[-1]] = value[0] if is_one_level else value


def _require_blocks(fields: dict[str, Any]) -> None:
    """An option under a name that no --block has is most likely under a misspelt one."""
    blocks = fields.get("blocks") or {}
    named = [name for name, own in blocks.items() if own and "data" in own]
    for name, own in blocks.items():
        if name not in named and own:
            known = f"Use one of {examples(named, shown=20)}, or add" if named else "Add"
            raise CommandError(
                f"{flag(f'blocks.{name}.{next(iter(own))}')}: no block has that name. "
                f"{known} --block {name}=FILE."
            )


def _with_saved_results(
    fields: dict[str, Any], arguments: Namespace, settings: Settings
) -> tuple[dict[str, Any], Result | None]:
    """With the request that `--again` names, and the fit that `--model` names if that is a path."""
    if arguments.again:
        earlier = load(arguments.again).finished
        fields = _completed(request_again(earlier, Path(), fields), earlier.request)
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


def _completed(fields: dict[str, Any], earlier: Mapping[str, Any]) -> dict[str, Any]:
    """A flag for one part of an object, such as --cv-folds, leaves its other parts as they were."""
    for name, was in earlier.items():
        if not (isinstance(was, dict) and isinstance(now := fields.get(name), dict)):
            continue
        if name == "blocks":  # These are whole already, but for the parts of their windows.
            fields[name] = {key: _completed(own, was.get(key, {})) for key, own in now.items()}
        else:
            kept = {key: each for key, each in was.items() if key not in NESTED_FIELDS}
            fields[name] = kept | _completed(now, was)
    return fields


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
