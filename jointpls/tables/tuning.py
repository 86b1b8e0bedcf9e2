"""What tuning tried."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from jointpls_engine.selection.multiblock import BlockTuning
from jointpls_engine.selection.search import Search, Tuning


def tuning_tables(
    names: Sequence[str], search: Search, tuning: Tuning
) -> Iterator[tuple[str, pa.Table]]:
    """`names` are the blocks'."""
    error = "brier_score" if search.target == "classes" else "relative_error"
    if counts := tuning.components:
        columns = _columns(counts, "components")
        for index, name in enumerate(names):
            columns[f"{name}_orthogonal"] = [trial.orthogonal[index] for trial in counts]
        columns |= _columns(counts, "mean", "se", "chosen")
        columns["criterion"] = ["score_r2" if search.template.method.has_filter else error] * len(
            counts
        )
        yield "cv_components.csv", pa.table(columns)
    if trials := tuning.sparsity:
        columns, outer = {"component": [f"comp{trial.component}" for trial in trials]}, {}
        for index, name in enumerate(names):
            keeps = np.array([trial.keeps[index] for trial in trials], dtype=int)
            columns[f"keep_{name}"] = keeps[:, 0]
            if keeps.shape[1] > 1:  # As text, such as "20,3" for two levels.
                outer[f"keep_{name}_outer"] = [",".join(map(str, row)) for row in keeps[:, 1:]]
        columns |= _columns(trials, "alpha", "mean", "se", "chosen", "correlation")
        criterion = "covariance" if search.target == "block" else error
        columns["criterion"] = ["stability" if search.rule == "stability" else criterion] * len(
            trials
        )
        yield "cv_sparsity.csv", pa.table(columns | outer)


def block_tuning_tables(
    names: Sequence[str], search: Search, tuning: BlockTuning
) -> Iterator[tuple[str, pa.Table]]:
    """For three blocks or more. `names` are those of the measured ones."""
    if models := tuning.models:
        columns = _columns(models, "components")
        for index, name in enumerate(names):
            columns[f"{name}_orthogonal"] = [trial.orthogonal[index] for trial in models]
        columns |= _columns(models, "link", "mean", "se", "chosen")
        columns["criterion"] = ["relative_error"] * len(models)
        tuned = (trial.tuned for trial in models)
        columns["tuned"] = [
            own if isinstance(own, str) else f"{names[own]}_orthogonal" for own in tuned
        ]
        yield "cv_components.csv", pa.table(columns)
    if trials := tuning.sparsity:
        columns = {
            "component": [f"comp{trial.component}" for trial in trials],
            "block": [names[trial.block] for trial in trials],
            **_columns(trials, "level", "keep", "mean", "se", "chosen"),
            "criterion": ["stability" if search.rule == "stability" else "relative_error"]
            * len(trials),
        }
        yield "cv_sparsity.csv", pa.table(columns)


def _columns(trials: Sequence[Any], *fields: str) -> dict[str, Any]:
    return {field: [getattr(trial, field) for trial in trials] for field in fields}
