"""An analysis in this process."""

import os
from collections.abc import Mapping
from numbers import Integral
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from jointpls.analyses import run_analysis
from jointpls.analyses.check import memory_bytes
from jointpls.data.dataset import Dataset
from jointpls.data.named_blocks import with_blocks
from jointpls.data.sources import Submission, gather, python_advice
from jointpls.limits import MAX_FILE_BYTES
from jointpls.machine import available_cores, available_memory
from jointpls.notices import InputError, counted
from jointpls.progress import ShowProgress, progress_bar
from jointpls.request.analyses import read_request
from jointpls.request.memory import too_large, too_large_here
from jointpls.request.places import BLOCKS
from jointpls.request.spec import JobSpec
from jointpls.result import Result, load, model_of
from jointpls.runner import Runner
from jointpls_engine.linalg.passes import on_all_cores


def analyse(
    x: Any = None,
    y: Any = None,
    *,
    blocks: Any = None,
    progress: bool | ShowProgress = True,
    workers: int | None = None,
    **fields: Any,
) -> Result:
    """Tune, fit and test a model, or run any other job, on this machine.

    Frames pair by their index, or by a column of ids if the index only numbers the rows. Bare
    arrays pair by position. No input is changed.

    Parameters
    ----------
    x, y : path, pandas or Polars frame, AnnData, or array of shape (samples, features)
        The blocks. For one block against a trait, give `samples` and `outcome` in place of `y`.
        With both and an `outcome`, the joint signal that the outcome follows comes first.
    blocks : dict or MuData
        In place of `x` and `y`: up to 16 blocks by name, which may hold different samples. Each is
        what `x` may be, or a dict of `data` and any of `groups`, `genes`, `window`, `prepare`,
        `keep`, `keep_outer`, `orthogonal` and how these are read, such as `samples_in`.
        A MuData's modalities are the blocks, and it may also be given as `x`. A block's option may
        be a field too, such as `rna_groups` for the block `rna`.
    progress : bool or callable
        Whether to show a bar in a terminal or a notebook; or a function of stage, done and total.
    workers : int, optional
        The cores to use. Left out, all. The result does not depend on it.
    **fields
        Any other field of a job. What is left out is tuned. The most used are:

        - `samples`: the sample sheet, as a path or a frame. Left out, the blocks' `obs`.
        - `outcome`, `covariates`, `study`, `subject`: columns of the sheet.
        - `x_groups`, `y_groups`: a path, a frame, or a Series or dict from feature to group.
        - `gene_sets`: a GMT file, or a dict from each set to its genes.
        - `x_prepare`, `y_prepare`: steps, such as `[{"step": "counts"}]`.
        - `method`, `components`, `keep_x`, `keep_y`, `link`, `fdr`, `seed`.

        How a dataset is read is given as `x_sheet`, `x_samples_in`, `samples_id_column` and so on.

    Returns
    -------
    Result

    Raises
    ------
    InputError
        For a fault in the data or the request. The message says what to do.
    """
    if workers is not None and not (isinstance(workers, Integral) and workers >= 1):
        raise InputError("invalid_request", "workers must be at least 1, or None for all cores.")
    fields, model = with_model({"x": x, "y": y, "blocks": blocks, **fields})
    if model:
        check_widths(fields, model)
    submission = gather(fields)
    with progress_bar(progress) as show, python_advice(submission):
        return run_here(submission, model, show, workers and int(workers))


def check_widths(fields: Mapping[str, Any], fit: Result) -> None:
    """An array's features are named by position, so one too few would shift all that follow."""
    fields, usages = with_blocks(fields), fit.summary["features"]
    blocks = fields.get("blocks") or {
        name: {"data": fields.get(name), "samples_in": fields.get(f"{name}_samples_in")}
        for name in BLOCKS
    }
    # A model of two sides predicts from its first block, which x stands for too.
    fitted = fit.blocks
    if len(fitted) + bool(fit.finished.outcomes) <= 2:
        usages = dict.fromkeys([*fitted[:1], "x"], usages[fitted[0]])
    for name, own in blocks.items():
        if own and (usage := usages.get(name)):
            count = usage["used"] + sum(each["count"] for each in usage["left_out"])
            _check_width(name, own.get("data"), own.get("samples_in"), count)


def _check_width(name: str, x: Any, samples_in: str | None, fitted: int) -> None:
    if isinstance(x, list | tuple) and x:
        shape: tuple[int, ...] = len(x), np.size(x[0])
    elif hasattr(x, "columns"):  # A frame that was made from an array has a range of them.
        shape = x.shape if isinstance(getattr(x.columns, "step", None), int) else ()
    else:
        shape = () if hasattr(x, "iloc") or hasattr(x, "obs") else getattr(x, "shape", ())
    if shape and (width := (*shape, 1)[samples_in != "columns"]) != fitted:
        raise InputError(
            "invalid_request",
            f"{name} has {counted(width, 'column')} without names, and the model was fitted on "
            f"{fitted:,}. Give the same features in the same order, or name them in a frame.",
        )


def with_model(fields: Mapping[str, Any]) -> tuple[dict[str, Any], Result | None]:
    """The fields with an id as `model`, and the result or saved folder that was given there."""
    if (model := fields.get("model")) is None:
        return dict(fields), None
    fit = load(model) if isinstance(model, str | os.PathLike) else model
    if not isinstance(fit, Result):
        raise InputError("invalid_request", "model must be a Result, or the path of a saved one.")
    return {"kind": "predict", **fields, "model": fit.id or "saved"}, fit


def run_here(
    submission: Submission,
    fit: Result | None,
    show: ShowProgress,
    workers: int | None = None,
    *,
    max_file_bytes: int = MAX_FILE_BYTES,
    max_memory_bytes: int | None = None,
) -> Result:
    """Read the `submission`'s datasets and analyse them. A prediction uses the model of `fit`."""
    model, datasets = model_of(fit) if fit else None, dict[str, Dataset]()
    cores = min(workers or available_cores(), available_cores())
    try:
        for place, source in submission.sources.items():
            show(f"reading {source.spec.filename}", len(datasets), len(submission.sources))
            with TemporaryDirectory(prefix="jointpls-") as scratch:
                datasets[place] = source.read(Path(scratch), max_file_bytes)
        request = read_request(JobSpec.model_validate(submission.fields), datasets, model)
        if (needed := memory_bytes(request)) > (room := max_memory_bytes or available_memory()):
            worded = too_large if max_memory_bytes else too_large_here
            raise InputError(**worded(needed, room).model_dump())
        with threadpool_limits(cores, "blas"), on_all_cores():
            return run_analysis(
                request, Runner(cores, lambda now: show(now.stage, now.done, now.total))
            )
    except InputError as error:
        error.warnings = [each for dataset in datasets.values() for each in dataset.warnings]
        raise
