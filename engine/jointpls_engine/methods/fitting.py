"""From raw arrays to a fitted model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np

from jointpls_engine.data.blocks import RawBlock
from jointpls_engine.data.imputation import low_rank_fills
from jointpls_engine.data.pairs import Pair, block_views, cross_pays
from jointpls_engine.data.principal import principal_scores
from jointpls_engine.data.views import View, runs, standardise
from jointpls_engine.errors import NoVariationError, TooManyComponentsError
from jointpls_engine.linalg.algebra import Array, lengths
from jointpls_engine.linalg.passes import on_all_cores
from jointpls_engine.methods.components import EXACT, JointComponent, Precision, extract
from jointpls_engine.methods.method import BatchFit, Hyperparameters, Orthogonal
from jointpls_engine.methods.model import Model, describe, describe_blocks
from jointpls_engine.methods.multiblock import BlockDeflation, start_blocks
from jointpls_engine.methods.o2pls import find_orthogonal
from jointpls_engine.methods.signs import oriented, oriented_together

FILTER_SCORES = 10


@dataclass(frozen=True)
class Data:
    """Blocks on the same samples, split by study. Every fold and resample shares them."""

    blocks: Sequence[Sequence[RawBlock]]  # by block, then by study
    covariates: Array  # (N, c)
    nuisance: Array | None = None  # (N, d): what the tests also adjust for, but not the model
    # (J, N): 1 where a sample has a block. Elsewhere the block holds any finite values.
    present: Array | None = None
    has_outcome: bool = False  # the last block is one

    @classmethod
    @on_all_cores()
    def of(
        cls,
        blocks: Sequence[Array],
        *,
        study_sizes: Sequence[int] | None = None,
        covariates: Array | None = None,
        overwrite: bool = False,
    ) -> Self:
        """From `blocks` (N, width), with NaN where missing and one study after another.

        Column-major arrays are fastest. They are left unchanged unless `overwrite` is set, which
        saves a copy when cells are missing.
        """
        first, *others = blocks
        samples, p = first.shape
        studies = runs(study_sizes or [samples])
        covariates = np.empty((samples, 0)) if covariates is None else covariates

        def checked(values: Array, against: Array | None = None) -> list[RawBlock]:
            return [RawBlock.of(values[n], against=against, overwrite=overwrite) for n in studies]

        rest, residuals, q = list(map(checked, others)), None, others[0].shape[1]
        if len(studies) == len(others) == 1 and q < p and cross_pays(samples, p, q):
            # Y's residuals, so that checking X also gives X'Y for the fit to all samples.
            y = standardise(rest[0], covariates, np.ones((1, samples)), scale=False)
            residuals = y.columns()[0]
        return cls([checked(first, residuals), *rest], covariates)

    @property
    def samples(self) -> int:
        return len(self.covariates)

    @property
    def widths(self) -> list[int]:
        return [len(studies[0].values) for studies in self.blocks]

    @property
    def study_sizes(self) -> list[int]:
        return [study.samples for study in self.blocks[0]]

    @property
    def is_multiblock(self) -> bool:
        return len(self.blocks) > 2

    @property
    def measured(self) -> int:
        """The number of blocks, less an outcome."""
        return len(self.blocks) - self.has_outcome

    @property
    def presence(self) -> Array:
        return np.ones((len(self.blocks), self.samples)) if self.present is None else self.present

    @property
    def linked(self) -> list[tuple[int, int]]:
        """The pairs of blocks whose relation is in question: all, or each with the outcome."""
        pairs = combinations(range(len(self.blocks)), 2)
        return [pair for pair in pairs if not self.has_outcome or pair[1] == self.measured]

    @cached_property
    def outcome_dimensions(self) -> int:
        """Two classes have one, as a measurement has. Without an outcome, 0."""
        if not self.has_outcome:
            return 0
        columns = self.standardised_block(-1, np.ones((1, self.samples))).columns()[0]
        return int(np.linalg.matrix_rank(columns, rtol=1e-8))

    def view(
        self, block: int, weights: Array, params: Hyperparameters, study: int | None = None
    ) -> View:
        """A block, or one study's part of it, standardised under `weights` (B, N)."""
        studies, run = self.blocks[block], slice(None)
        if study is not None:
            studies, run = [studies[study]], runs(self.study_sizes)[study]
        fill = low_rank_fills if params.low_rank else RawBlock.mean_fills
        own = self._having(block, weights)[:, run]
        return standardise(studies, self.covariates[run], own, scale=params.scale, fill=fill)

    def views(self, weights: Array, params: Hyperparameters) -> list[list[View]]:
        """Each block standardised under `weights` (B, N): one view, or one for each study."""
        studies = range(len(self.study_sizes)) if params.per_study else [None]
        blocks = range(len(self.blocks))
        return [[self.view(block, weights, params, study) for study in studies] for block in blocks]

    def standardised_block(self, block: int, weights: Array) -> View:
        """A block as tests see it, whatever the model: scaled, with the mean where missing."""
        known = self.covariates
        known = known if self.nuisance is None else np.hstack([known, self.nuisance])
        return standardise(self.blocks[block], known, self._having(block, weights), scale=True)

    def standardised(self, weights: Array) -> list[View]:
        return [self.standardised_block(block, weights) for block in range(len(self.blocks))]

    def start_blocks(
        self, weights: Array, params: Hyperparameters
    ) -> tuple[list[list[View]], list[Orthogonal], BlockDeflation]:
        """For three blocks or more: the `views`, and all that precedes the first component."""
        views = self.views(weights, params)
        return views, *start_blocks(
            *([view for (view,) in views], self.presence, weights, params),
            has_outcome=self.has_outcome,
            principal=self._principal if any(params.orthogonal) else (),
        )

    @cached_property
    def _principal(self) -> list[Array]:
        """What stands for each measured block in the others' filters, learnt from it alone."""
        found = []
        for block in range(self.measured):
            view = self.standardised_block(block, np.ones((1, self.samples)))
            scores = principal_scores(view, FILTER_SCORES) * view.weights
            found.append((scores * lengths(view.covariances(scores))[..., None])[0])
        return found

    def _having(self, block: int, weights: Array) -> Array:
        return weights if self.present is None else weights * self.present[block]

    def pairs(self, weights: Array, params: Hyperparameters) -> list[Pair]:
        """The `views` of two blocks with their cross-products: one pair, or one for each study."""
        views, products = self.views(weights, params), self.blocks[0][0].products
        if len(weights) == 1 and np.all(weights == 1) and not params.low_rank and products.size:
            (x,), (y,) = views
            cross = products * x.studies[0].factors
            cross *= y.studies[0].factors.T
            return [Pair(x, y, cross.T[None])]
        return [Pair.of(x, y) for x, y in zip(*views, strict=True)]


class Fitted(NamedTuple):
    model: Model
    views: Sequence[Sequence[View]]  # what it was fitted on, as from `Data.views`


def fit_members(
    data: Data, weights: Array, params: Hyperparameters, precision: Precision
) -> tuple[Sequence[Sequence[View]], BatchFit]:
    """A fit under each of `weights` (B, N), with the views that it was made on."""
    if not data.is_multiblock:
        pairs = data.pairs(weights, params)
        return block_views(pairs), params.method.fit(pairs, params, precision, overwrite=True)
    views, orthogonal, deflation = data.start_blocks(weights, params)
    return views, BatchFit(orthogonal, extract(deflation, params.penalties, precision))


class Decomposition(NamedTuple):
    pairs: Sequence[Pair]  # before any deflation
    components: Sequence[JointComponent]
    orthogonal: Sequence[Orthogonal]


@on_all_cores()
def fit(data: Data, params: Hyperparameters) -> Fitted:
    """Fit all samples, or raise TooManyComponentsError if `data` cannot support `params`."""
    if data.is_multiblock:
        return _fit_blocks(data, params)
    found = decompose(data, params)
    model = describe(*found, is_symmetric=params.method.is_symmetric)
    return Fitted(model, block_views(found.pairs))


def decompose(data: Data, params: Hyperparameters) -> Decomposition:
    """`fit`, without the figures that describe it."""
    pairs = data.pairs(np.ones((1, data.samples)), params)
    _check_dimensions(block_views(pairs), params)
    batch = params.method.fit(pairs, params)
    for block, own in enumerate(batch.orthogonal):
        if not own.scores[0].any(axis=1).all():
            raise _too_many_orthogonal(block, pairs[0], params, own.scores.shape[1] - 1)
    components: list[JointComponent] = []
    for component in batch.components:
        if not all(direction.loadings.any() for direction in component.directions):
            raise TooManyComponentsError(len(components))
        components.append(oriented(component, pairs))
    return Decomposition(pairs, components, batch.orthogonal)


@on_all_cores()
def check_dimensions(data: Data, params: Hyperparameters) -> None:
    """Raise as `fit` would for what the numbers of samples and varying features rule out."""
    views = data.views(np.ones((1, data.samples)), replace(params, low_rank=False))
    if data.is_multiblock:
        _check_blocks(views, data, params)
    else:
        _check_dimensions(views, params)


def _fit_blocks(data: Data, params: Hyperparameters) -> Fitted:
    views, batch = fit_members(data, np.ones((1, data.samples)), params, EXACT)
    _check_blocks(views, data, params)
    for block, own in enumerate(batch.orthogonal):
        if (found := int(own.scores[0].any(axis=1).sum())) < params.orthogonal[block]:
            raise TooManyComponentsError(found, block)
    components: list[JointComponent] = []
    for component in batch.components:
        if sum(direction.loadings.any() for direction in component.directions) < 2:
            raise TooManyComponentsError(len(components))
        components.append(oriented_together(component))
    own_views = [view for (view,) in views]
    link = params.link if data.has_outcome else None
    return Fitted(describe_blocks(own_views, components, batch.orthogonal, link), views)


def _check_blocks(views: Sequence[Sequence[View]], data: Data, params: Hyperparameters) -> None:
    for block, (view,) in enumerate(views):
        if not view.squares.any():
            raise NoVariationError(block)
    rooms = [
        min(view.free_samples, int(np.count_nonzero(view.squares)))
        for (view,) in views[: data.measured]
    ]
    # A block that is used up takes no part in later components, but some must be left to.
    if (joint := len(params.penalties)) > (room := sorted(rooms)[-1 if data.has_outcome else -2]):
        raise TooManyComponentsError(room)
    for block, (count, room) in enumerate(zip(params.orthogonal, rooms, strict=False)):
        if count and joint + count > room:
            raise TooManyComponentsError(max(room - joint, 0), block)


def _check_dimensions(views: Sequence[Sequence[View]], params: Hyperparameters) -> None:
    for block, own in enumerate(views):
        if not any(view.squares.any() for view in own):
            raise NoVariationError(block)
    # Deflating a block on the first one's scores does not use up its own dimensions.
    spent = views if params.method.is_symmetric else views[:1]
    room = max(
        min(study[0].free_samples, *(int(np.count_nonzero(view.squares)) for view in study))
        for study in zip(*spent, strict=True)
    )
    if (joint := len(params.penalties)) > room:
        raise TooManyComponentsError(room)
    for block, count in enumerate(params.orthogonal):
        if joint + count > room:
            pair = Pair.of(*(own[0] for own in views))
            raise _too_many_orthogonal(block, pair, params, room - joint)


def _too_many_orthogonal(
    block: int, pair: Pair, params: Hyperparameters, most: int
) -> TooManyComponentsError:
    """With the most that works. Each also widens the joint part, which leaves less beside it."""
    joint = len(params.penalties)
    room = min(*pair.widths, pair.x.free_samples) - joint
    counts = [min(count, room) for count in params.orthogonal]
    for count in range(most, 0, -1):
        counts[block] = count
        if find_orthogonal(pair, joint, counts)[block].scores[0].any(axis=1).all():
            return TooManyComponentsError(count, block)
    return TooManyComponentsError(0, block)
