"""How many orthogonal components each of three blocks or more has.

A candidate is judged by the features that follow the outcome, or the other blocks' signals, once it
is filtered out. So sparsity need not be known yet, and one fit serves a candidate of every block.
"""

from dataclasses import replace

import numpy as np

from jointpls_engine.linalg.algebra import Array
from jointpls_engine.methods.fitting import Data
from jointpls_engine.methods.method import Hyperparameters
from jointpls_engine.methods.multiblock import of_the_others
from jointpls_engine.methods.starts import sparse_or_dense, supported_loadings
from jointpls_engine.selection.resampling import Folds
from jointpls_engine.selection.search import MOST_COMPONENTS, Candidates, Search, Trials
from jointpls_engine.selection.stacking import one_to_one_errors


def try_filters(data: Data, folds: Folds, params: Hyperparameters, search: Search) -> list[Trials]:
    """For each measured block, the `search`'s counts or a run from 0."""
    targets, split = _targets(data, folds, params), search.folds
    given = [own.orthogonal for own in search.blocks]
    joint = max(search.components or [MOST_COMPONENTS])
    room = [
        min(view.free_samples, int(np.count_nonzero(view.squares, axis=1).min())) - joint
        for (view,) in data.views(folds.weights, replace(params, low_rank=False))
    ]
    tried: list[dict[int, Array]] = [{} for _ in targets]
    while waiting := {
        block: count
        for block, own in enumerate(tried)
        if (count := _next_count(given[block], own, split, room[block])) is not None
    }:
        counts = [waiting.get(block, 0) for block in range(len(data.blocks))]
        _, filters, state = data.start_blocks(folds.weights, replace(params, orthogonal=counts))
        for block, count in waiting.items():
            view = state.views[block]
            found = supported_loadings([view], [targets[block]], params.groups[block])
            scores = view.scores(sparse_or_dense(*found)[:, :, 0])
            errors = one_to_one_errors(scores, targets[block], folds)
            tried[block][count] = errors + (
                0 if filters[block].scores.any(axis=2).all() else np.nan
            )
    return [_trials(own, split) for own in tried]


def best_filter(trials: Trials) -> int:
    """Its place. A filter that is too small costs more than one that is too large."""
    return trials.choose(trials.candidates.astype(float))


def _targets(data: Data, folds: Folds, params: Hyperparameters) -> Array:
    """(J, B, k, N), with 0 where unknown."""
    batch = len(folds.weights)
    if data.has_outcome:
        return data.view(-1, folds.weights, params).columns() * data.presence[:-1, None, None]
    if params.starts and params.starts.dimensions:
        scores = np.repeat(np.array(params.starts.scores)[:, None], batch, axis=1)
    else:
        unfiltered = replace(params, orthogonal=[0] * len(data.blocks))
        scores = np.array(
            data.start_blocks(folds.weights, unfiltered)[2].start(params.penalties[0])
        )
    return of_the_others(scores, folds.weights)


def _next_count(given: Candidates, tried: dict[int, Array], split: int, room: int) -> int | None:
    if given is not None:
        return next((count for count in given if count not in tried), None)
    # A count that is left open grows until one more has not helped.
    best = best_filter(_trials(tried, split)) if tried else 0
    return len(tried) if len(tried) <= min(best + 1, MOST_COMPONENTS, max(room, 0)) else None


def _trials(tried: dict[int, Array], split: int) -> Trials:
    return Trials(np.array(list(tried)), np.array(list(tried.values())), split)
