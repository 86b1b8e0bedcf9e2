"""The memory that a job needs, judged beforehand, and whether any worker has it."""

import math
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from jointpls.limits import MAX_CLASSES
from jointpls.notices import Notice
from jointpls.request.places import BLOCKS
from jointpls.request.spec import DENSE, FOLDS
from jointpls_engine.constants import MAX_GRAM_SAMPLES, MOST_INTERVALS

PROCESS_BYTES = 250_000_000
# Working arrays, as a multiple of the data.
DATA_OVERHEAD = 1.3
# An association job holds a chunk of the matrix at a time, and a row of results for each feature.
CHUNK_BYTES, RESULT_ROW_BYTES = 250_000_000, 500
# What a fold holds for each feature and sample. All of a tuning's folds are held at once.
FOLD_BYTES = 100
# Between two wide blocks, five folds hold four N x N matrices each.
GRAM_BYTES = 5 * 4 * 8
# For each feature and component; and in a dense model each bootstrap.
LOADING_BYTES, RESAMPLED_LOADING_BYTES = 200, 10
# For each sample, and each class or column of the outcome, the covariates and the study.
DESIGN_BYTES = 130


class Outline(NamedTuple):
    """What is known of a dataset without opening it."""

    kind: str
    shape: Sequence[int]
    class_counts: Mapping[str, int] = MappingProxyType({})


def estimate(request: Mapping[str, Any], datasets: Mapping[str, Outline]) -> int:
    """Bytes for one worker to run a job. `datasets` are those that it names, by their places.

    Each block counts once. It is either mapped from its file, or copied in parts because of gaps,
    reordering, steps or groups; the job then uses only the copy, and the file's pages can go.
    """
    # Samples must be in every file, and either side of a matrix may turn out to hold them.
    samples = min(
        each.shape[0] if field == "samples" else max(each.shape)
        for field, each in datasets.items()
        if field in (*BLOCKS, "samples")
    )
    data, shapes = 0, []
    for block in datasets.keys() & BLOCKS:
        rows, columns = datasets[block].shape
        features, groups = max(rows, columns), datasets.get(f"{block}_groups")
        has_steps = bool(request.get(f"{block}_prepare"))
        # Steps see every feature. Without them, only those in the map are copied.
        if groups and groups.kind == "groups" and request.get("ungrouped") != "keep":
            features = features if has_steps else min(features, groups.shape[0])
        sides = (rows, columns), (columns, rows)
        shapes.append(max(((min(a, samples), min(b, features)) for a, b in sides), key=math.prod))
        size = 8 * math.prod(shapes[-1])
        if request.get("kind") == "association" and not has_steps:
            size = min(size, CHUNK_BYTES) + RESULT_ROW_BYTES * max(rows, columns)
        data += size
    fitting = 0
    if request.get("kind", "fit") == "fit":
        # The folds are gone by the time that the results are made.
        fitting = max(_tuning_bytes(request, shapes), _result_bytes(request, shapes))
        fitting += _design_bytes(request, datasets.get("samples"))
    return round(DATA_OVERHEAD * data) + fitting + PROCESS_BYTES


def _tuning_bytes(request: Mapping[str, Any], shapes: Sequence[tuple[int, int]]) -> int:
    if (cv := request.get("cv", {})) is False:
        return 0
    folds = min(cv.get("folds") or FOLDS, min(map(max, shapes))) * (cv.get("repeats") or 1)
    side = min(map(min, shapes)) if len(shapes) > 1 else 0
    grams = GRAM_BYTES * side**2 if side <= MAX_GRAM_SAMPLES else 0
    return FOLD_BYTES * folds * sum(map(sum, shapes)) + grams


def _result_bytes(request: Mapping[str, Any], shapes: Sequence[tuple[int, int]]) -> int:
    widths = list(map(max, shapes))
    tracked = sum(min(width, MOST_INTERVALS) for width in widths)
    resampled = tracked * request.get("bootstraps", 0) if request.get("method") in DENSE else 0
    each = LOADING_BYTES * sum(widths) + RESAMPLED_LOADING_BYTES * resampled
    return (request.get("components") or 1) * each


def _design_bytes(request: Mapping[str, Any], sheet: Outline | None) -> int:
    if sheet is None:
        return 0

    def width(field: str) -> int:
        given = request.get(field) or []
        names = [given] if isinstance(given, str) else given
        counts = (sheet.class_counts.get(name.strip().casefold(), 1) for name in names)
        return sum(min(count, MAX_CLASSES) for count in counts)

    columns = width("outcome") + (width("covariates") + 1) * max(width("study"), 1)
    return DESIGN_BYTES * sheet.shape[0] * columns


def too_large(needed: int, largest: int) -> Notice:
    return Notice(
        code="not_enough_memory",
        message=f"This job needs about {_in_words(needed)} of memory, and the largest worker has "
        f"{_in_words(largest)}. Upload fewer features or samples, or ask for a worker with more "
        "memory (JOINTPLS_WORKER_MEMORY_BYTES).",
    )


def too_large_here(needed: int, available: int) -> Notice:
    return Notice(
        code="not_enough_memory",
        message=f"This analysis needs about {_in_words(needed)} of memory, and this machine allows "
        f"{_in_words(available)}. Give fewer features or samples, or use a larger machine.",
    )


def _in_words(size: int) -> str:
    rounded = f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.0f} MB"
    return f"{rounded} ({size:,} bytes)"
