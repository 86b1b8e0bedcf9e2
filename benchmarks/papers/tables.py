"""Markdown tables of means with their Monte Carlo errors."""

from collections.abc import Iterable, Sequence

import numpy as np

from jointpls_engine.linalg.algebra import Array


def estimate(values: Array, digits: int) -> str:
    """The mean over the runs, and its standard error."""
    error = values.std(ddof=1) / np.sqrt(len(values))
    return f"{values.mean():z.{digits}f} ± {error:.{digits}f}"


def table(title: str, header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return f"{title}:\n\n" + "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)
