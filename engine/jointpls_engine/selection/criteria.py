"""How components are judged on held-out samples. Every criterion is a loss: lower is better."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from jointpls_engine.data.pairs import Pair, block_views
from jointpls_engine.data.views import View
from jointpls_engine.linalg.algebra import Array, Indices, Mask, orthonormal_basis, reciprocal
from jointpls_engine.linalg.passes import PART_CELLS, chunks
from jointpls_engine.methods.components import JointComponent
from jointpls_engine.methods.signs import covariance_signs
from jointpls_engine.selection.resampling import Folds


@dataclass(frozen=True)
class Covariance:
    """Between two blocks: the held-out mean of t u, signed, so that noise earns nothing."""

    pairs: Sequence[Pair]
    folds: Folds
    both_ways: bool
    taken: Sequence[JointComponent] = ()

    @property
    def least_error(self) -> float:
        """The relative standard error of a covariance of normal scores is at least this.

        A few folds often agree by luck, and would then pass off noise as a gain from more features.
        """
        return float(np.sqrt(2 / np.sum(self.folds.weights[0] + self.folds.tests[0])))

    def after(self, component: JointComponent) -> Self:
        return replace(self, taken=[*self.taken, component])

    def model_losses(self) -> Array:
        """The error (B,) of predicting Y from the components taken, and X too if `both_ways`."""
        total, blocks = np.zeros(len(self.folds.weights)), block_views(self.pairs)
        for block in (1, 0) if self.both_ways else (1,):
            views, scores = blocks[block], (each.scores[1 - block] for each in self.taken)
            by_study = zip(views, zip(*scores, strict=True), strict=True)
            parts = [explained_squares(view, view, np.hstack(own)) for view, own in by_study]
            total += relative_error(np.hstack(parts), views, self.folds)
        return total


@dataclass(frozen=True)
class OutcomeError:
    """Against an outcome: the held-out relative squared error or, for classes, the Brier score.

    Every class counts alike in that. Unlike an error rate it is smooth, so candidates do not tie.
    """

    pairs: Sequence[Pair]
    folds: Folds
    held_out: Indices  # (B, n): each fold's samples, and others to fill its row
    shares: Array  # (B, n): how much each counts
    observed: Array  # (B, q, n): the standardised outcome, or the classes' indicators
    fitted: Array  # like `observed`, from the components taken
    spreads: Array | None  # of classes: (B, q, n), from standardised values to chances
    least_error: float = 0.0

    @classmethod
    def of(cls, pairs: Sequence[Pair], folds: Folds, classes: Indices | None) -> Self:
        views, counts = [pair.y for pair in pairs], folds.tests.sum(axis=1, keepdims=True)
        held_out = np.argsort(-folds.tests, kind="stable")[:, : int(counts.max())]
        shares = np.take_along_axis(folds.tests, held_out, axis=1) * reciprocal(counts)
        if classes is None:
            parts = (
                at_samples(np.dstack([view.take(run).columns() for view in views]), held_out[run])
                for run in chunks(len(counts), views[0].width * folds.tests.shape[1], PART_CELLS)
            )
            observed = np.concatenate(list(parts))
            shares *= reciprocal(variance(views))[:, None]
            return cls(pairs, folds, held_out, shares, observed, np.zeros_like(observed), None)
        # Sizes over all folds, so that a fold which lacks a class does not weigh it otherwise.
        sizes = 1.0 * np.bincount(classes, folds.weights[0] + folds.tests[0])
        shares *= sizes.sum() * reciprocal(sizes * np.count_nonzero(sizes))[classes[held_out]]
        belongs = 1.0 * (classes[held_out][:, None] == np.arange(sizes.size)[:, None])
        return cls(pairs, folds, held_out, shares, belongs, *units(views, held_out))

    def losses(self, component: JointComponent, members: slice) -> Array:
        return self._losses(self._fitted_with(component, members), members)

    def after(self, component: JointComponent) -> Self:
        return replace(self, fitted=self._fitted_with(component, slice(None))[:, 0])

    def model_losses(self) -> Array:
        return self._losses(self.fitted[:, None], slice(None))[:, 0]

    def _fitted_with(self, component: JointComponent, members: slice) -> Array:
        # A component's scores are orthogonal to the earlier ones', so its part simply adds.
        held_out, part, start = self.held_out[members], np.zeros(1), 0
        for pair, t in zip(self.pairs, component.scores[0], strict=True):
            own = (held_out - start).clip(0, t.shape[2] - 1)
            scores = at_samples(t, own) * (own == held_out - start)[:, None]
            part = part + slopes(pair.y.take(members), t)[..., None] * scores[:, :, None]
            start += t.shape[2]
        if self.spreads is not None:
            part *= self.spreads[members, None]
        return part + self.fitted[members, None]

    def _losses(self, fitted: Array, members: slice) -> Array:
        fitted = fitted if self.spreads is None else fitted.clip(0, 1)
        errors = fitted - self.observed[members, None]
        return np.vecdot(np.square(errors, out=errors).sum(axis=2), self.shares[members, None])


def held_out_products(
    component: JointComponent, pairs: Sequence[Pair], folds: Folds, members: slice
) -> Array:
    """(3, B, C): the held-out means of t u, signed as in training, of t² and of u²."""
    signs = covariance_signs(component, [pair.take(members) for pair in pairs])
    t = np.dstack([own * signs[..., study, None] for study, own in enumerate(component.scores[0])])
    u, own_folds = np.dstack(component.scores[1]), folds.take(members)
    return np.array([own_folds.held_out_means(product) for product in (t * u, t * t, u * u)])


def instability(selected: Mask, group_size: float) -> Array:
    """Minus each fold's agreement with the others' selections (B, C, p), beyond chance: (B, C).

    One group's worth of disagreement is assumed, so that of two selections that never change the
    larger wins. Selecting everything agrees only by chance.
    """
    batch, _, width = selected.shape
    counts, sizes = selected.sum(axis=0), selected.sum(axis=2)
    shared = (np.array([(counts * own).sum(axis=1) for own in selected]) - sizes) / (batch - 1)
    others = (sizes.sum(axis=0) - sizes) / (batch - 1)
    chance = sizes * others / width
    return -(shared - chance) / ((sizes + others) / 2 - chance + group_size)


def explained_squares(block: View, filtered: View, scores: Array) -> Array:
    """What predicting `block` from `scores` (B, K, N) takes off each sample's sum of squares.

    The coefficients are learnt on `filtered`: the block without its orthogonal part.
    """
    basis = orthonormal_basis(scores, block.weights)
    coefficients = filtered.covariances(basis)
    overlap = coefficients @ coefficients.mT
    return np.sum(basis * (2 * block.scores(coefficients) - overlap @ basis), axis=1)


def relative_error(explained: Array, views: Sequence[View], folds: Folds) -> Array:
    """The held-out squared error (B,), as a share of the block's variance in training."""
    return 1 - folds.held_out_means(explained[:, None])[:, 0] * reciprocal(variance(views))


def variance(views: Sequence[View]) -> Array:
    """The sum (B,) of the features' variances, in a block that may be split by study."""
    samples = sum(view.weights.sum(axis=1) for view in views)
    return sum(view.squares.sum(axis=1) for view in views) * reciprocal(np.asarray(samples - 1))


def slopes(view: View, scores: Array) -> Array:
    """Of a block's features on each of `scores` (B, C, N) alone: (B, C, p)."""
    squares = np.vecdot(scores * view.weights[:, None], scores)
    return view.covariances(scores) * reciprocal(squares)[..., None]


def units(views: Sequence[View], samples: Indices) -> tuple[Array, Array]:
    """The means and spreads (B, q, n) that turn standardised values of `samples` (B, n) back."""
    studies = [study for view in views for study in view.studies]
    own = np.repeat(np.arange(len(studies)), [study.raw.samples for study in studies])[samples]
    means = np.stack([study.means + study.raw.offsets for study in studies], axis=2)
    spreads = np.stack([reciprocal(study.factors) for study in studies], axis=2)
    return at_samples(means, own), at_samples(spreads, own)


def at_samples(values: Array, samples: Indices) -> Array:
    """(B, k, N) -> (B, k, n), for each member's own `samples` (B, n)."""
    return np.take_along_axis(values, samples[:, None], axis=2)
