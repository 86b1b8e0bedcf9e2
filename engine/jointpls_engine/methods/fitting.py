"""From raw arrays to a fitted model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from jointpls_engine.data.blocks import RawBlock
from jointpls_engine.data.imputation import low_rank_fills
from jointpls_engine.data.pairs import Pair, block_views, cross_pays
from jointpls_engine.data.views import View, runs, standardise
from jointpls_engine.errors import NoVariationError, TooManyComponentsError
from jointpls_engine.linalg.algebra import Array
from jointpls_engine.linalg.passes import on_all_cores
from jointpls_engine.methods.components import JointComponent
from jointpls_engine.methods.method import Hyperparameters, Orthogonal
from jointpls_engine.methods.model import Model, describe
from jointpls_engine.methods.o2pls import find_orthogonal
from jointpls_engine.methods.signs import oriented


@dataclass(frozen=True)
class Data:
    """Blocks on the same samples, split by study. Every fold and resample shares them."""

    blocks: Sequence[Sequence[RawBlock]]  # by block, then by study
    covariates: Array  # (N, c)
    nuisance: Array | None = None  # (N, d): what the tests also adjust for, but not the model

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

    def views(self, weights: Array, params: Hyperparameters) -> list[list[View]]:
        """Each block standardised under `weights` (B, N): one view, or one for each study."""
        fill = low_rank_fills if params.low_rank else RawBlock.mean_fills

        def view(studies: Sequence[RawBlock], run: slice) -> View:
            covariates = self.covariates[run]
            return standardise(studies, covariates, weights[:, run], scale=params.scale, fill=fill)

        if not params.per_study:
            return [[view(studies, slice(None))] for studies in self.blocks]
        parts = list(enumerate(runs(self.study_sizes)))
        return [[view([studies[n]], run) for n, run in parts] for studies in self.blocks]

    def standardised(self, weights: Array) -> list[View]:
        """The blocks as tests see them, whatever the model: scaled, with the mean where missing."""
        known = self.covariates
        known = known if self.nuisance is None else np.hstack([known, self.nuisance])
        return [standardise(studies, known, weights, scale=True) for studies in self.blocks]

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


class Decomposition(NamedTuple):
    pairs: Sequence[Pair]  # before any deflation
    components: Sequence[JointComponent]
    orthogonal: Sequence[Orthogonal]


@on_all_cores()
def fit(data: Data, params: Hyperparameters) -> Fitted:
    """Fit all samples, or raise TooManyComponentsError if `data` cannot support `params`."""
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
    _check_dimensions(views, params)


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
