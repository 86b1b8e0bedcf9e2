"""From raw arrays to a fitted model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

import numpy as np

from jointpls_engine.data.blocks import Block
from jointpls_engine.data.imputation import low_rank_fills
from jointpls_engine.data.pairs import Pair, cross_pays
from jointpls_engine.data.views import View, runs, standardise
from jointpls_engine.errors import NoVariationError, Part, TooManyComponentsError
from jointpls_engine.linalg.algebra import Array
from jointpls_engine.linalg.passes import on_all_cores
from jointpls_engine.methods.components import EXACT, Component, Path, Precision
from jointpls_engine.methods.model import Model, describe
from jointpls_engine.methods.o2pls import O2plsPath, Orthogonal, dense_components, find_orthogonal
from jointpls_engine.methods.penalties import Penalty
from jointpls_engine.methods.pls import PlsPath
from jointpls_engine.methods.signs import oriented
from jointpls_engine.methods.starts import Starts

ORTHOGONAL_PARTS: Sequence[Part] = ("x_orthogonal", "y_orthogonal")


@dataclass(frozen=True)
class Settings:
    """A method is a family and its penalties: one (X, Y) pair for each joint component."""

    family: Literal["regression", "canonical", "o2pls"]
    penalties: Sequence[tuple[Penalty, Penalty]]
    x_orthogonal: int = 0
    y_orthogonal: int = 0
    scale: bool = True
    per_study: bool = False  # joint-sgPLS: each study has its own loadings
    low_rank: bool = False  # fill gaps from a few components, not by the mean
    starts: Starts | None = None  # None: each component starts from the dense one, as in the papers


@dataclass(frozen=True)
class Data:
    """Two blocks, split by study. Every fold and resample shares them."""

    x: Sequence[Block]
    y: Sequence[Block]
    covariates: Array  # (N, c)
    nuisance: Array | None = None  # (N, d): what the tests also adjust for, but not the model

    @classmethod
    @on_all_cores()
    def of(
        cls,
        x: Array,
        y: Array,
        *,
        study_sizes: Sequence[int] | None = None,
        covariates: Array | None = None,
        overwrite: bool = False,
    ) -> Self:
        """From x (N, p) and y (N, q), with NaN where missing and one study after another.

        Column-major arrays are fastest. They are left unchanged unless `overwrite` is set, which
        saves a copy when there are gaps.
        """
        studies = runs(study_sizes or [len(x)])
        covariates = np.empty((len(x), 0)) if covariates is None else covariates
        y_blocks, probes = [Block.of(y[study], overwrite=overwrite) for study in studies], None
        if (
            len(studies) == 1
            and y.shape[1] < x.shape[1]
            and cross_pays(len(x), x.shape[1], y.shape[1])
        ):
            # Y's residuals, so that checking X also gives X'Y for the fit to all samples.
            residuals = standardise(y_blocks, covariates, np.ones((1, len(x))), scale=False)
            probes = residuals.columns()[0]
        x_blocks = [Block.of(x[study], probes=probes, overwrite=overwrite) for study in studies]
        return cls(x_blocks, y_blocks, covariates)

    @property
    def samples(self) -> int:
        return len(self.covariates)

    def views(self, weights: Array, settings: Settings) -> list[tuple[View, View]]:
        """The standardised blocks under `weights` (B, N): one pair, or one for each study."""
        fill = low_rank_fills if settings.low_rank else Block.mean_fills

        def view(blocks: Sequence[Block], run: slice) -> View:
            covariates = self.covariates[run]
            return standardise(blocks, covariates, weights[:, run], scale=settings.scale, fill=fill)

        if not settings.per_study:
            return [(view(self.x, slice(None)), view(self.y, slice(None)))]
        studies = zip(self.x, self.y, runs([block.samples for block in self.x]), strict=True)
        return [(view([x], run), view([y], run)) for x, y, run in studies]

    def standardised(self, weights: Array) -> tuple[View, View]:
        """The blocks as tests see them, whatever the model: scaled, with the mean in each gap."""
        known = self.covariates
        known = known if self.nuisance is None else np.hstack([known, self.nuisance])
        x, y = (standardise(own, known, weights, scale=True) for own in (self.x, self.y))
        return x, y

    def pairs(self, weights: Array, settings: Settings) -> list[Pair]:
        views = self.views(weights, settings)
        whole = len(weights) == 1 and np.all(weights == 1) and not settings.low_rank
        if whole and self.x[0].products.size:
            ((x_view, y_view),) = views
            cross = self.x[0].products * x_view.studies[0].factors
            cross *= y_view.studies[0].factors.T
            return [Pair(x_view, y_view, cross.T[None])]
        return [Pair.of(*pair) for pair in views]


class Fits(NamedTuple):
    """A batch of fits. What a member's data cannot support is zero in that member."""

    orthogonal: Orthogonal
    components: Iterator[Component]  # worked out as they are asked for


def start_path(
    pairs: Sequence[Pair], settings: Settings, *, overwrite: bool = False
) -> tuple[Orthogonal, Path]:
    """Everything that comes before the first joint component. It does not depend on `keep`.

    With `overwrite`, the pairs' cross-products are deflated in place: walk the path only once.
    """
    groups = [penalty.groups for penalty in settings.penalties[0]]
    starts = settings.starts
    if settings.family != "o2pls":
        none = Orthogonal.none(len(pairs[0].x.weights), sum(pair.x.samples for pair in pairs))
        canonical = settings.family == "canonical"
        return none, PlsPath.of(pairs, starts, groups, 0, canonical=canonical, overwrite=overwrite)
    orthogonal, filtered = _filter(pairs[0], settings, overwrite=overwrite)
    return orthogonal, O2plsPath.of(
        filtered, len(settings.penalties), starts, groups, overwrite=overwrite
    )


def fit_batch(
    pairs: Sequence[Pair],
    settings: Settings,
    precision: Precision = EXACT,
    *,
    overwrite: bool = False,
) -> Fits:
    """Fit every member of `pairs`. The components' signs are arbitrary."""
    p, q = pairs[0].x.width, pairs[0].y.width
    sparse = any(x.shrinks(p) or y.shrinks(q) for x, y in settings.penalties)
    if settings.family == "o2pls" and not sparse:
        orthogonal, filtered = _filter(pairs[0], settings, overwrite=overwrite)
        return Fits(orthogonal, dense_components(filtered, settings.penalties))

    def walk(path: Path) -> Iterator[Component]:
        for number, penalties in enumerate(settings.penalties, start=1):
            yield (component := path.component(*penalties, precision))
            if number < len(settings.penalties):
                path = path.after(component)

    orthogonal, path = start_path(pairs, settings, overwrite=overwrite)
    return Fits(orthogonal, walk(path))


@on_all_cores()
def fit(data: Data, settings: Settings) -> Model:
    """Fit all samples, or raise TooManyComponentsError if the data cannot support the settings."""
    pairs = data.pairs(np.ones((1, data.samples)), settings)
    _check_dimensions([(pair.x, pair.y) for pair in pairs], settings)
    orthogonal, found = fit_batch(pairs, settings)
    for part, scores in zip(ORTHOGONAL_PARTS, orthogonal, strict=False):
        if not scores[0].any(axis=1).all():
            raise _too_many_orthogonal(part, pairs[0], settings, len(scores[0]) - 1)
    components: list[Component] = []
    for component in found:
        if not (component.x.weights.any() and component.y.weights.any()):
            raise TooManyComponentsError("components", len(components))
        components.append(oriented(component, pairs))
    return describe(pairs, components, orthogonal, y_follows_x=settings.family == "regression")


@on_all_cores()
def check_dimensions(data: Data, settings: Settings) -> None:
    """Raise as `fit` would for what the numbers of samples and varying features rule out."""
    _check_dimensions(
        data.views(np.ones((1, data.samples)), replace(settings, low_rank=False)), settings
    )


def _filter(pair: Pair, settings: Settings, *, overwrite: bool) -> tuple[Orthogonal, Pair]:
    counts = len(settings.penalties), settings.x_orthogonal, settings.y_orthogonal
    orthogonal = find_orthogonal(pair, *counts)
    return orthogonal, pair.deflated(orthogonal.x_scores, orthogonal.y_scores, overwrite=overwrite)


def _check_dimensions(views: Sequence[tuple[View, View]], settings: Settings) -> None:
    if not any(x.squares.any() for x, _ in views):
        raise NoVariationError("x")
    if not any(y.squares.any() for _, y in views):
        raise NoVariationError("y")
    room = max(_dimensions(x, y, settings) for x, y in views)
    joint = len(settings.penalties)
    if joint > room:
        raise TooManyComponentsError("components", room)
    for part in ORTHOGONAL_PARTS:
        if joint + getattr(settings, part) > room:
            raise _too_many_orthogonal(part, Pair.of(*views[0]), settings, room - joint)


def _too_many_orthogonal(
    part: Part, pair: Pair, settings: Settings, most: int
) -> TooManyComponentsError:
    """With the most that works. Each also widens the joint part, which leaves less beside it."""
    side, joint = ORTHOGONAL_PARTS.index(part), len(settings.penalties)
    room = min(pair.x.width, pair.y.width, pair.x.free_samples) - joint
    counts = [min(getattr(settings, each), room) for each in ORTHOGONAL_PARTS]
    for count in range(most, 0, -1):
        counts[side] = count
        if find_orthogonal(pair, joint, *counts)[side][0].any(axis=1).all():
            return TooManyComponentsError(part, counts[side])
    return TooManyComponentsError(part, 0)


def _dimensions(x: View, y: View, settings: Settings) -> int:
    # Regression deflates Y on X's scores, which does not use up Y's own dimensions.
    views = [x] if settings.family == "regression" else [x, y]
    return min(x.free_samples, *(int(np.count_nonzero(view.squares)) for view in views))
