"""The signals that three blocks or more share, and which blocks share each.

Each step tests every pair of blocks as two are tested, or each block against the outcome. The
strongest pair seeds a signal, which the other blocks join if they follow it. It is then taken out.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from jointpls_engine.constants import SIGNIFICANCE
from jointpls_engine.data.blocks import RawBlock
from jointpls_engine.data.groups import Groups
from jointpls_engine.data.views import View, standardise
from jointpls_engine.inference.dimensions import (
    Dimensions,
    Lead,
    Principal,
    Remainder,
    strongest_lead,
)
from jointpls_engine.inference.strata import NullModel
from jointpls_engine.inference.tails import cauchy
from jointpls_engine.linalg.algebra import Array, reciprocal, unit
from jointpls_engine.linalg.passes import on_all_cores
from jointpls_engine.methods.fitting import Data
from jointpls_engine.methods.multiblock import consensus
from jointpls_engine.methods.starts import Starts, supported_loadings
from jointpls_engine.selection.resampling import SamplingDesign

# A pair with fewer samples than this says nothing.
FEWEST_SHARED = 6
# Two signals of one pair come mixed. Rounds that keep only the strongest features part them.
SHARPENING_ROUNDS, SHARP_CUT = 3, 0.6
WIDENING_ROUNDS = 2
# A block that joins by chance would pull the signal towards its own factors.
JOINING = 0.01
# A strong factor is the block's own if it correlates less than this with a signal.
UNRELATED = 0.4
NO_PRINCIPAL = Principal(*np.empty((2, 0, 0)))


@dataclass(frozen=True)
class _Link:
    """What is left of two blocks, on the samples that have both."""

    ends: tuple[Remainder, Remainder]
    null: NullModel

    @cached_property
    def lead(self) -> Lead:
        return strongest_lead(*self.ends, self.null, single_pairs=False)

    @property
    def contrasts(self) -> int:
        """Of the outcome at its second end, that vary among its samples."""
        view = self.ends[1].view
        return int(np.linalg.matrix_rank(view.columns()[0] * view.weights[0], tol=1e-6))

    def without(self, scores: Array) -> Self:
        first, second = (end.without(scores) for end in self.ends)
        return type(self)((first, second), self.null.given(scores))


@on_all_cores()
def shared_signals(
    data: Data,
    sampling: SamplingDesign,
    weights: Array,
    principal: Sequence[Principal],
    genes: Sequence[Groups | None],
    most: int,
) -> Dimensions:
    """Up to `most`, among the samples with `weights` (1, N). `genes` are each block's.

    A start is zero in the blocks that do not share it. With an outcome only that has starts.
    """
    last, presence = len(data.blocks) - 1, data.presence
    are_classes = data.has_outcome and bool(sampling.classes.any())

    def remainder(block: int, among: Array) -> Remainder:
        view = data.standardised_block(block, among)
        return Remainder(
            view, [view], genes[block], principal[block], are_classes and block == last
        )

    whole = [remainder(block, weights) for block in range(last + 1)]
    links: dict[tuple[int, int], _Link] = {}
    for pair in data.linked:
        if (among := weights * presence[pair[0]] * presence[pair[1]]).sum() >= FEWEST_SHARED:
            first, second = (
                whole[n] if np.array_equal(among, whole[n].view.weights) else remainder(n, among)
                for n in pair
            )
            links[pair] = _Link(
                (first, second), NullModel.of(second.view, sampling, second.directions)
            )

    p_values, signals = [], list[Array]()
    while len(signals) < most:
        p_values.append(joined_p([link.lead.p for link in links.values()]))
        if p_values[-1] > SIGNIFICANCE:
            break
        pair = min(links, key=lambda pair: links[pair].lead.p)
        if are_classes and data.present is not None:
            # A block that lacks a class cannot place it, and the rest would pass for a new signal.
            clear = [own for own, link in links.items() if link.lead.p <= JOINING] or [pair]
            pair = min(clear, key=lambda own: (-links[own].contrasts, links[own].lead.p))
        scores = np.zeros((last + 1, data.samples))
        if data.has_outcome:
            scores[last] = _contrast(links[pair], whole[last].view)
        else:
            scores[list(pair)] = _sharpened(links[pair])
            scores = _spread(scores, whole, sampling)
        signals.append(scores)
        whole = [
            own.without(t[None]) if t.any() else own for own, t in zip(whole, scores, strict=True)
        ]
        links = {pair: _without(link, scores[list(pair)]) for pair, link in links.items()}
    starts = Starts(list(np.reshape(signals, (-1, last + 1, data.samples)).swapaxes(0, 1)))
    return Dimensions(np.maximum.accumulate(p_values), starts)


def joined_p(p_values: Sequence[float]) -> float:
    """That any of several tests is of a real effect. One near 1 must not count against the rest."""
    return float(cauchy(np.minimum(p_values, 0.5))) if len(p_values) else 1.0


def follows_p(block: Remainder, scores: Array, sampling: SamplingDesign) -> float:
    """That what is left of a block follows none of `scores` (k, N), which are 0 where unknown."""
    known = block.view.weights * scores.any(axis=0)
    if known.sum() < FEWEST_SHARED:
        return 1.0
    view = standardise([RawBlock.of(scores.T)], np.empty((scores.shape[1], 0)), known, scale=True)
    view = view.deflated(block.view.basis)
    null = NullModel.of(view, sampling, scores)
    other = Remainder(view, [view], None, NO_PRINCIPAL, are_classes=False)
    return strongest_lead(block, other, null, single_pairs=False).p


def _contrast(link: _Link, outcome: View) -> Array:
    """The outcome's score (N,) behind a block's lead, for the samples that lack the block too."""
    block, own = link.ends
    t = block.following(link.lead.other, link.lead.own)
    columns, used = outcome.columns()[0], own.view.weights[0]
    return (
        np.linalg.lstsq((columns * used).T, t * used, rcond=1e-8)[0] @ columns * outcome.weights[0]
    )


def _sharpened(link: _Link) -> list[Array]:
    scores = [link.lead.own, link.lead.other]
    ends = list(map(_without_own_factors, link.ends, scores))
    for side in (0, 1) * SHARPENING_ROUNDS:
        end = ends[side]
        supported, covariances = supported_loadings(
            [end.view], [scores[1 - side][None, None]], end.genes
        )
        if supported.any():
            sizes = (
                np.abs(covariances[:, :, 0])
                * reciprocal(np.sqrt(end.view.squares))
                * (supported[:, :, 0] != 0)
            )
            loadings = np.sign(covariances[:, :, 0]) * (sizes - SHARP_CUT * sizes.max()).clip(0)
            scores[side] = end.view.scores(unit(loadings))[0, 0] * end.view.weights[0]
    return scores


def _without_own_factors(block: Remainder, signal: Array) -> Remainder:
    """One that follows the `signal` (N,) by chance would bring in hundreds of features with it."""
    if block.is_narrow or not len(block.directions):
        return block
    known, factors = block.view.weights[0] * (signal != 0), block.factors
    own = factors[np.abs(unit(factors * known) @ unit(signal * known)) < UNRELATED]
    return block.without(own) if len(own) else block


def _spread(seed: Array, whole: Sequence[Remainder], sampling: SamplingDesign) -> Array:
    """The `seed` (J, N) with the blocks that follow it, each score from all features that do."""
    scores, everyone = seed.copy(), np.ones((1, seed.shape[1]))

    def of_others(block: int) -> Array:
        return consensus(np.delete(scores, block, axis=0)[:, None, None], everyone)[0, 0]

    signal = consensus(seed[:, None, None], everyone)[0, 0]
    blocks = [_without_own_factors(block, signal) for block in whole]
    members = [block for block, own in enumerate(seed) if own.any()]
    for _ in range(len(whole) - 1):  # A block may have no sample in common with the first two.
        for block in members:
            scores[block] = blocks[block].following(of_others(block), scores[block])
        outside = [block for block in range(len(blocks)) if block not in members]
        for n in outside:
            # On samples that the seed does not reach, the signal itself would pass for unrelated.
            has, reached = whole[n].view.weights[0], of_others(n)
            if 2 * has @ (signal != 0) < has @ (reached != 0):
                blocks[n] = _without_own_factors(whole[n], reached)
        joining = [
            n for n in outside if follows_p(blocks[n], of_others(n)[None], sampling) <= JOINING
        ]
        if not joining:
            break
        members = joining + members
    for block in members * WIDENING_ROUNDS:
        scores[block] = blocks[block].following(of_others(block), scores[block])
    return scores


def _without(link: _Link, scores: Array) -> _Link:
    """Less a signal with these `scores` (2, N), of which either or both may be zero."""
    if not scores.any(axis=1).all():
        return link.without(scores[scores.any(axis=1)]) if scores.any() else link
    # What a sparse score leaves of its signal would otherwise be found again.
    (first, second), (t, u) = link.ends, scores * link.ends[0].view.weights
    theirs = second.completed(u, first.completed(t, u))
    return link.without(np.array([theirs, first.completed(t, theirs)]))
