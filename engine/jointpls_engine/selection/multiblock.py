"""Tuning three blocks or more, one block at a time.

A block's sparsity is judged by how well its own scores predict the outcome or, without one, the
other blocks' scores. So each block is of use alone, and the cost is linear in their number.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from jointpls_engine.inference.dimensions import Principal, find_principal
from jointpls_engine.inference.signals import shared_signals
from jointpls_engine.linalg.algebra import Array, Mask, reciprocal
from jointpls_engine.linalg.passes import chunks, each, on_all_cores
from jointpls_engine.methods.components import ROUGH
from jointpls_engine.methods.fitting import Data, fit_members
from jointpls_engine.methods.multiblock import BlockDeflation, of_the_others, regressed
from jointpls_engine.methods.penalties import Penalty, shrink
from jointpls_engine.methods.starts import Starts
from jointpls_engine.selection.criteria import instability
from jointpls_engine.selection.filters import best_filter, try_filters
from jointpls_engine.selection.resampling import Folds, SamplingDesign
from jointpls_engine.selection.search import (
    MOST_COMPONENTS,
    CountTrial,
    Search,
    Trials,
    TunedValues,
    is_fixed,
)
from jointpls_engine.selection.stacking import block_figures, fold_errors, fold_ratios, fold_scores
from jointpls_engine.selection.tune import choose_count

# Neighbours in a grid that is left open differ by this ratio, or by more in a very wide block.
GRID_RATIO, MOST_STEPS = 1.6, 16
BATCH_CELLS = 1 << 20


class ModelTrial(NamedTuple):
    """One candidate for a setting of the whole model. `mean` is NaN if it cannot be fitted."""

    tuned: str | int  # "components", "link", or the block whose orthogonal count varies
    components: int
    orthogonal: Sequence[int]
    link: float
    mean: float
    se: float
    chosen: bool


class KeepTrial(NamedTuple):
    """One candidate for one level of one block."""

    component: int  # from 1
    block: int
    level: int  # from 1, which is the block's own
    keep: int
    mean: float
    se: float
    chosen: bool


class BlockTuning(NamedTuple):
    choice: TunedValues
    models: Sequence[ModelTrial] = ()
    sparsity: Sequence[KeepTrial] = ()


@on_all_cores()
def tune_blocks(
    data: Data,
    sampling: SamplingDesign,
    search: Search,
    seed: int,
    *,
    among: Mask | None = None,
    principal: Sequence[Principal] | None = None,
) -> BlockTuning:
    """As `tune` does for two blocks."""
    weights = np.ones((1, data.samples)) if among is None else among[None].astype(float)
    counts_signals = not data.has_outcome and not is_fixed(search.components)
    signals = Starts([np.empty((0, data.samples))] * len(data.blocks))
    if (search.sparse_starts or counts_signals) and data.outcome_dimensions != 1:
        found = principal or find_principal(data, weights)
        genes = search.template.groups
        signals = shared_signals(data, sampling, weights, found, genes, MOST_COMPONENTS).starts
    if search.sparse_starts:
        search = search.given(signals)
    if counts_signals:
        listed = search.components or range(1, MOST_COMPONENTS + 1)
        count = min((each for each in listed if each >= signals.dimensions), default=max(listed))
        search = replace(search, components=[count])
    if search.counts_are_fixed and search.sparsity_is_fixed and is_fixed(search.links):
        return BlockTuning(search.first_choice())
    subjects = np.unique(sampling.subjects[weights[0] > 0]).size
    search = replace(search, folds=min(search.folds, subjects))
    folds = sampling.folds(seed, search.folds, search.repeats, among=among)
    tuners = [_Tuner(data, folds, search, alpha) for alpha in search.alphas]
    tunings = [tuner.run() for tuner in tuners]
    if len(tunings) == 1:
        return tunings[0]
    return min(
        tunings,
        key=lambda tuning: np.nan_to_num(tuners[0].errors(tuning.choice).mean(), nan=np.inf),
    )


@on_all_cores()
def held_out_blocks(
    data: Data,
    sampling: SamplingDesign,
    search: Search,
    seed: int,
    folds: Folds,
    principal: Sequence[Principal] | None = None,
) -> Array:
    """As `held_out` does for two blocks. All folds' add up to the input of `block_performance`."""
    figures = []
    for fold in (folds.take(slice(n, n + 1)) for n in range(len(folds.weights))):
        among = fold.weights[0] > 0
        tuning = tune_blocks(data, sampling, search.nested, seed, among=among, principal=principal)
        params, are_classes = search.params(tuning.choice), search.target == "classes"
        figures.append(block_figures(data, sampling, params, seed, fold, are_classes=are_classes))
    return np.sum(figures, axis=0)


@dataclass
class _Tuner:
    data: Data
    folds: Folds
    search: Search
    alpha: float
    models: list[ModelTrial] = field(default_factory=list)

    def run(self) -> BlockTuning:
        """Filters come first, then sparsity under the weakest link, so that the outcome leads."""
        choice = self.search.first_choice()._replace(alpha=self.alpha)
        if not all(is_fixed(own.orthogonal) for own in self.search.blocks):
            choice = self._with_filters(choice)
        choice, sparsity = self._component_by_component(choice)
        return BlockTuning(self._with_link(choice), self.models, sparsity)

    def errors(self, choice: TunedValues) -> Array:
        """(B,), of the whole model in each fold; NaN if some fold cannot fit it."""
        views, batch = fit_members(self.data, self.folds.weights, self.search.params(choice), ROUGH)
        scores = fold_scores(list(batch.components))[: self.data.measured]
        if not all(own.scores.any(axis=2).all() for own in batch.orthogonal):
            return np.full(len(self.folds.weights), np.nan)
        outcome = views[-1][0].columns() if self.data.has_outcome else None
        return fold_errors(scores, outcome, self.folds)

    def _with_filters(self, choice: TunedValues) -> TunedValues:
        search = self.search
        joint = max(search.components or [search.fewest_components])
        penalties = self._penalties(choice, 0, open_to_all=True)
        params = replace(search.params(choice), penalties=[penalties] * joint)
        by_block = try_filters(self.data, self.folds, params, search)
        counts = list(choice.orthogonal)
        counts[: len(by_block)] = [int(own.candidates[best_filter(own)]) for own in by_block]
        for block, trials in enumerate(by_block):
            if not is_fixed(search.blocks[block].orthogonal):
                for count, *figures in trials.rows(best_filter(trials), gains=False):
                    varied = [*counts[:block], count, *counts[block + 1 :]]
                    self.models.append(ModelTrial(block, joint, varied, choice.link, *figures))
        return choice._replace(orthogonal=counts)

    def _with_link(self, choice: TunedValues) -> TunedValues:
        links = np.array(self.search.links)
        if links.size == 1:
            return choice
        errors = each(self.errors, [choice._replace(link=link) for link in self.search.links])
        trials = Trials(links, np.array(errors), self.search.folds)
        rows = trials.rows(chosen := trials.choose(links), gains=False)
        self.models += [
            ModelTrial("link", choice.components, choice.orthogonal, *own) for own in rows
        ]
        return choice._replace(link=float(links[chosen]))

    def _component_by_component(self, given: TunedValues) -> tuple[TunedValues, list[KeepTrial]]:
        search, folds, measured = self.search, self.folds, self.data.measured
        count = most = max(search.components or [MOST_COMPONENTS])
        choice = given._replace(keeps=search.first_choice(most).keeps)
        joint = most if search.components else search.fewest_components
        params = search.params(choice._replace(keeps=[own[:joint] for own in choice.keeps]))
        _, _, deflation = self.data.start_blocks(folds.weights, params)
        outcome, rows, errors, table = (
            deflation.outcome,
            list[KeepTrial](),
            list[Array](),
            list[CountTrial](),
        )
        earlier = np.empty((measured, len(folds.weights), 0, self.data.samples))
        for index in range(most):
            scores = deflation.start(self._penalties(choice, index, open_to_all=True))
            # Against one outcome alone, a block's choice does not depend on the others'.
            is_alone = self.data.outcome_dimensions == 1 and not choice.link
            # Nor does it from a shared signal, in which their scores are already sparse.
            is_alone |= outcome is None and deflation.has_sparse_start
            for _ in range(1 if is_alone else 2):
                tried = []
                for block in range(len(scores)):
                    covariances = deflation.covariances(block, scores)
                    if block < measured and covariances.any():
                        target = self._target(block, scores, outcome, earlier[block])
                        tried += self._tune_block(deflation, block, covariances, target, choice)
                    penalty = self._penalties(choice, index)[block]
                    scores[block] = deflation.scores(block, shrink(covariances, penalty))
            rows += tried
            if is_fixed(search.components) and index + 1 == most:
                break
            component = deflation.iterate(scores, self._penalties(choice, index), ROUGH)
            earlier = np.concatenate([earlier, fold_scores([component])[:measured]], axis=2)
            if not is_fixed(search.components):
                vanished = not np.count_nonzero(earlier[:, :, -1], axis=(0, 2)).all()
                errors.append(fold_errors(earlier, outcome, folds) + (np.nan if vanished else 0))
                count, table = choose_count(np.array(errors), search)
                if search.components is None and count <= index:
                    break
            deflation = deflation.after(component)
        self.models += [
            ModelTrial(
                "components",
                own.components,
                choice.orthogonal,
                choice.link,
                own.mean,
                own.se,
                own.chosen,
            )
            for own in table
        ]
        return choice._replace(keeps=[own[:count] for own in choice.keeps]), rows

    def _penalties(
        self, choice: TunedValues, index: int, *, open_to_all: bool = False
    ) -> list[Penalty]:
        """With `open_to_all`, what has yet to be tuned keeps its largest candidate."""
        keeps = [own[index].tolist() for own in choice.keeps]
        if open_to_all:
            keeps = self.search.by_block([own and max(own) for own in self.search.keeps(index)])
        return self.search.penalties(keeps, self.alpha)

    def _target(
        self, block: int, scores: Sequence[Array], outcome: Array | None, earlier: Array
    ) -> Array:
        """(B, q, N): what the block's next score is to predict, and 0 where that is unknown."""
        if outcome is not None:
            present = self.data.presence[block]
            return (outcome - regressed(outcome, earlier, self.folds.weights)) * present
        return of_the_others(np.array(scores), self.folds.weights)[block]

    def _tune_block(
        self,
        deflation: BlockDeflation,
        block: int,
        covariances: Array,
        target: Array,
        choice: TunedValues,
    ) -> list[KeepTrial]:
        """Writes the block's counts into `choice`: its own first, with every outer group kept."""
        index, search = deflation.taken, self.search
        template = replace(search.template.penalties[0][block], alpha=self.alpha)
        limits = [
            template.available(covariances.shape[3]),
            *(len(own.groups) for own in template.outer),
        ]
        given = search.by_block(search.keeps(index))[block]
        grids = [own or _grid(limit) for own, limit in zip(given, limits, strict=True)]
        keeps, rows = np.array(list(map(max, grids))), []
        for level, grid in enumerate(grids):
            if len(grid) > 1:
                candidates = np.tile(keeps[:, None], len(grid))
                candidates[level] = grid
                penalty = template.keeping(candidates[0], list(candidates[1:]))
                losses = self._losses(deflation, block, covariances, target, penalty)
                trials = Trials(np.array(grid), losses, search.folds)
                chosen = trials.choose(1.0 * np.array(grid), paired_errors=search.rule == "one_se")
                keeps[level] = grid[chosen]
                found = trials.rows(chosen, gains=search.rule == "stability")
                rows += [KeepTrial._make([index + 1, block, level + 1, *own]) for own in found]
        choice.keeps[block][index] = keeps
        return rows

    def _losses(
        self,
        deflation: BlockDeflation,
        block: int,
        covariances: Array,
        target: Array,
        penalty: Penalty,
    ) -> Array:
        """(C, B): each candidate's held-out squared error, as a share of the target's squares."""
        weights, tests = (own * target.any(axis=1) for own in self.folds)
        batch, width = len(weights), covariances.shape[3]
        totals = np.vecdot(np.square(target).sum(axis=1), tests)

        def losses(run: slice) -> Array:
            direction = shrink(covariances, penalty.only(run))
            if self.search.rule == "stability":
                return instability(
                    direction.loadings[:, :, 0] != 0, width / penalty.available(width)
                )
            scores = deflation.scores(block, direction)
            squares = np.vecdot(scores**2, weights[:, None])
            slopes = (scores * weights[:, None]) @ target.mT * reciprocal(squares)[..., None]
            agreement = np.vecdot(slopes, (scores * tests[:, None]) @ target.mT)
            spread = np.vecdot(slopes, slopes) * np.vecdot(scores**2, tests[:, None])
            return fold_ratios(totals - (2 * agreement - spread).T, totals).T

        cells = batch * (width + penalty.extra_memberships(width))
        return np.hstack(each(losses, chunks(penalty.counts(width).size, cells, BATCH_CELLS))).T


def _grid(limit: int) -> list[int]:
    steps = min(int(np.ceil(np.log(limit) / np.log(GRID_RATIO))), MOST_STEPS)
    return sorted({round(keep) for keep in np.geomspace(1, limit, steps + 1)})
