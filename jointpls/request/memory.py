"""The memory that a job needs, judged beforehand, and whether any worker has it."""

import math
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from jointpls.limits import MAX_CLASSES
from jointpls.notices import Notice
from jointpls.request.places import BLOCKS, flat_options
from jointpls.request.spec import DENSE, FOLDS
from jointpls_engine.constants import (
    BLEND_FOLDS,
    FEWEST_PREDICTIONS,
    MAX_GRAM_SAMPLES,
    MOST_INTERVALS,
    MOST_REPEATS,
)

PROCESS_BYTES = 250_000_000
# Working arrays, as a multiple of the data.
DATA_OVERHEAD = 1.3
# An association job holds a chunk of the matrix at a time, and a row of results for each feature.
CHUNK_BYTES, RESULT_ROW_BYTES = 250_000_000, 500
# What a fold holds for each feature and sample. All of a tuning's folds are held at once.
FOLD_BYTES = 100
# Among three blocks or more it also holds what their filters and starts are made from.
BLOCKS_FOLD_BYTES = 250
# A fold of a blend, which tries several starts but no candidates.
BLEND_FOLD_BYTES = 120
# Between two wide blocks, five folds hold four N x N matrices each.
GRAM_BYTES = 5 * 4 * 8
# For each feature and component; and in a dense model each bootstrap.
LOADING_BYTES, RESAMPLED_LOADING_BYTES = 200, 10
# For each sample, and each class or column of the outcome, the covariates and the study.
DESIGN_BYTES = 130
# Without a sheet, the samples of all blocks together, as a multiple of the largest block's.
UNION_ALLOWANCE = 1.25
# A matrix's shorter side is taken for its samples if it has this share of the cohort's.
LEAST_COHORT_SHARE = 0.1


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
    blocks = request.get("blocks") or {
        name: flat_options(request, name) for name in BLOCKS if name in datasets
    }
    is_multiblock = len(blocks) + bool(request.get("outcome")) > 2
    stored, sheet = [datasets[name].shape for name in blocks], datasets.get("samples")
    # Two sides use the samples in every file, and either side of a matrix may hold them.
    samples = min([*map(max, stored), *(sheet.shape[:1] if sheet else ())])
    united = _united_shapes(stored, sheet) if is_multiblock else []
    data, spread, shapes = 0, 0, []
    for index, (name, block) in enumerate(blocks.items()):
        rows, columns = stored[index]
        features, groups = max(rows, columns), datasets.get(f"{name}_groups")
        has_steps = bool(block.get("prepare"))
        # Steps see every feature. Without them, only those in the map are copied.
        if groups and groups.kind == "groups" and request.get("ungrouped") != "keep":
            features = features if has_steps else min(features, groups.shape[0])
        sides = [(min(rows, samples), columns), (min(columns, samples), rows)]
        sides = [united[index]] if united else sides
        shapes.append(max(((a, min(b, features)) for a, b in sides), key=math.prod))
        size = 8 * math.prod(shapes[-1])
        if request.get("kind") == "association" and not has_steps:
            size = min(size, CHUNK_BYTES) + RESULT_ROW_BYTES * max(rows, columns)
        if has_steps and shapes[-1][0] not in (rows, columns) and united:
            # One block at a time is prepared on its own samples, and then copied among all.
            spread = max(spread, min(size, 8 * rows * columns))
        data += size
    fitting = 0
    if request.get("kind", "fit") == "fit":
        # The folds are gone by the time that the results are made.
        fitting = max(
            _tuning_bytes(request, shapes, BLOCKS_FOLD_BYTES if is_multiblock else FOLD_BYTES),
            _blend_bytes(shapes) if is_multiblock and request.get("outcome") else 0,
            _result_bytes(request, shapes),
        )
        fitting += _design_bytes(request, datasets.get("samples"))
    return round(DATA_OVERHEAD * data) + max(spread, fitting) + PROCESS_BYTES


def _united_shapes(stored: Sequence[Sequence[int]], sheet: Outline | None) -> list[tuple[int, int]]:
    """Each block's samples and features, where every block has a row for the samples of any."""

    def distance(side: int, cohort: int) -> float:
        return abs(math.log((side + 1) / (cohort + 1)))

    def misfit(cohort: int) -> float:
        return sum(min(distance(side, cohort) for side in shape) for shape in stored)

    # The ids are not read, so the samples are the sides whose lengths agree best.
    lengths = sorted(side for shape in stored for side in shape)
    cohort = sheet.shape[0] if sheet else min(lengths, key=misfit)
    own = []
    for short, long in map(sorted, stored):
        is_few = short < LEAST_COHORT_SHARE * cohort
        is_tall = is_few and distance(long, cohort) < distance(short, cohort)
        own.append((long, short) if is_tall else (short, long))
    counts = [count for count, _ in own]
    samples = min(sum(counts), cohort if sheet else round(UNION_ALLOWANCE * max(counts)))
    return [(samples, features) for _, features in own]


def _tuning_bytes(
    request: Mapping[str, Any], shapes: Sequence[tuple[int, int]], fold_bytes: int
) -> int:
    if (cv := request.get("cv", {})) is False:
        return 0
    folds = min(cv.get("folds") or FOLDS, min(map(max, shapes))) * (cv.get("repeats") or 1)
    # Each block is paired with the largest other, so two blocks count once.
    sides = sorted(map(min, shapes))[:-1]
    grams = sum(GRAM_BYTES * side**2 for side in sides if side <= MAX_GRAM_SAMPLES)
    return fold_bytes * folds * sum(map(sum, shapes)) + grams


def _blend_bytes(shapes: Sequence[tuple[int, int]]) -> int:
    """How the blocks' predictions are joined is learnt from folds, even where nothing is tuned."""
    repeats = min(math.ceil(FEWEST_PREDICTIONS / max(shapes[0][0], 1)), MOST_REPEATS)
    return BLEND_FOLD_BYTES * BLEND_FOLDS * repeats * sum(map(sum, shapes))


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
