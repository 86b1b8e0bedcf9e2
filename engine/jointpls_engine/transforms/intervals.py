"""Overlaps between two sets of genomic intervals."""

from typing import Literal, NamedTuple

import numpy as np

from jointpls_engine.linalg.algebra import Indices

POSITION_BITS = 42


class Intervals(NamedTuple):
    chromosomes: Indices
    starts: Indices
    ends: Indices  # inclusive


def overlaps(first: Intervals, second: Intervals) -> tuple[Indices, Indices]:
    """The places in `first` and in `second` of every pair that shares a base, once each.

    Of two overlapping intervals one starts inside the other, so two binary searches find all
    pairs. The work follows the number of pairs, however long or nested the intervals are.
    """
    ours, theirs = _on_one_line(first), _on_one_line(second)
    holders, held = _starting_inside(ours, theirs[0], "left")
    their_holders, their_held = _starting_inside(theirs, ours[0], "right")
    return np.concatenate([holders, their_held]), np.concatenate([held, their_holders])


def _on_one_line(intervals: Intervals) -> Indices:
    """Starts and ends (2, n), with the chromosomes laid end to end."""
    bounds = np.clip([intervals.starts, intervals.ends], 0, (1 << POSITION_BITS) - 1)
    return bounds + (intervals.chromosomes.astype(np.intp) << POSITION_BITS)


def _starting_inside(
    bounds: Indices, starts: Indices, side: Literal["left", "right"]
) -> tuple[Indices, Indices]:
    """Pairs of an interval and a start in it; with "right", not a start equal to its own."""
    order = np.argsort(starts)
    ordered = starts[order]
    first = np.searchsorted(ordered, bounds[0], side)
    counts = np.maximum(np.searchsorted(ordered, bounds[1], "right") - first, 0)
    holders = np.repeat(np.arange(counts.size), counts)
    offsets = first - (np.cumsum(counts) - counts)
    return holders, order[np.arange(holders.size) + offsets[holders]]
