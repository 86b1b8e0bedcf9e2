"""How many dimensions two blocks share, by a test that uses nothing tuned and draws nothing.

As in Bartlett's test of canonical correlations, each step asks whether the blocks are still related
once the dimensions found so far are taken out of both. It looks in three ways, from dense signals
to a single pair of features, and the way that sees most gives the next pair of scores.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from jointpls_engine.constants import SIGNIFICANCE
from jointpls_engine.data.blocks import RawBlock
from jointpls_engine.data.groups import Groups
from jointpls_engine.data.principal import principal_scores, sparse_principal_scores
from jointpls_engine.data.views import CONSTANT, View, runs, standardise
from jointpls_engine.inference.genes import feature_values, related_genes
from jointpls_engine.inference.scores import overlap_p, without_spikes
from jointpls_engine.inference.strata import ABSENT, NullModel
from jointpls_engine.inference.tails import cauchy
from jointpls_engine.linalg.algebra import (
    Array,
    Indices,
    lengths,
    orthonormal_basis,
    project_out,
    reciprocal,
    unit,
)
from jointpls_engine.linalg.passes import chunks, each, on_all_cores
from jointpls_engine.methods.fitting import Data
from jointpls_engine.methods.method import Hyperparameters
from jointpls_engine.methods.starts import Starts, chi_square_deviates, chi_squares, supported_score
from jointpls_engine.selection.resampling import SamplingDesign

# How many principal scores of each block are compared. A block no wider is compared whole.
RANKS = (3, 10)
# More are kept, since each dimension that is found uses up about one.
PRINCIPAL_SCORES = 12
# The share of the level for each way of looking is in proportion to its weight, which is 1 but for
# a narrow block's own features against the other's genes.
NARROW_WEIGHT, PAIRS_WEIGHT = 7, 1
# Only so many genes, or pairs, are tested in full. The others count as tested and not found.
SHORTLIST = 40
# The search for single pairs may take this many multiplications, and clips values at this size.
PAIR_WORK, PAIR_CLIP = 1e10, 3
MOSTLY_LEFT = 0.6
# A principal score is a strong factor if it is this much longer than the last.
STRONG = 1.5
ROUNDS = 2


class Dimensions(NamedTuple):
    p_values: Array  # that there are at least 1, 2, …; up to the first that fails
    starts: Starts  # a pair for each that passes


class Principal(NamedTuple):
    """One block's principal scores, each (k, N). A narrow block has none."""

    dense: Array  # times their singular values
    sparse: Array


class Lead(NamedTuple):
    p: float
    own: Array  # (N,): a score of the block that was searched
    other: Array

    def swapped(self) -> Self:
        return type(self)(self.p, self.other, self.own)


@dataclass(frozen=True)
class Remainder:
    """What is left of one block."""

    view: View
    parts: Sequence[View]  # the same, split where studies have loadings of their own
    genes: Groups | None
    principal: Principal
    are_classes: bool

    @property
    def is_narrow(self) -> bool:
        return self.view.width <= RANKS[-1]

    @cached_property
    def directions(self) -> Array:
        """A narrow block's features, or the principal scores of what is left of a wide one."""
        view = self.view
        if self.is_narrow:
            return view.columns()[0][view.squares[0] > 0] * view.weights
        _, values, scores = np.linalg.svd(self._left(self.principal.dense), full_matrices=False)
        scores = (scores * values[:, None])[values > ABSENT * lengths(self.principal.dense).max()]
        # Scores that filled the sample space would lie close to anything.
        return scores[: min(RANKS[-1], max(1, view.free_samples // 3))]

    @property
    def factors(self) -> Array:
        """The `directions` that stand out."""
        return self.directions[lengths(self.directions) > STRONG * lengths(self.directions[-1])]

    @cached_property
    def regressors(self) -> Array:
        """A narrow block's features, or the sparse scores that are mostly left of a wide one."""
        if self.is_narrow:
            return self.robust(self.directions)
        left = self._left(self.principal.sparse)
        shares = lengths(left) * reciprocal(lengths(self.principal.sparse * self.view.weights))
        return self.robust(left[shares >= min(shares.max(), MOSTLY_LEFT)][: len(self.directions)])

    @property
    def plausibility(self) -> Array:
        """A weight for each regressor, falling with its rank. They sum to 1."""
        weights = np.arange(2.0, len(self.regressors) + 2) ** (0 if self.is_narrow else -1)
        return weights / weights.sum()

    def robust(self, scores: Array) -> Array:
        return scores if self.are_classes else without_spikes(scores, self.view.weights[0] > 0)

    def leading(self, rank: int) -> Array:
        return self.regressors if self.is_narrow else self.robust(self.directions[:rank])

    def split(self, scores: Array) -> list[Array]:
        """(k, N) -> (1, k, n) for each of the parts."""
        return [scores[None, :, run] for run in runs([part.samples for part in self.parts])]

    def apart(self, scores: Array) -> Array:
        """(k, N) -> (parts x k, N), each zero outside its part."""
        owners = np.repeat(np.arange(len(self.parts)), [part.samples for part in self.parts])
        return np.vstack([scores * (owners == part) for part in range(len(self.parts))])

    def following(self, score: Array, otherwise: Array) -> Array:
        """This block's score from the features that follow `score` (N,), if any do."""
        found = supported_score(self.parts, score, self.genes)
        return found if found.any() else otherwise

    def completed(self, own: Array, other: Array) -> Array:
        """The nearest to `other` that this block's score `own` and its main directions come."""
        basis = self.apart(np.vstack([own, self.directions]))[None]
        basis = orthonormal_basis(basis, self.view.weights)[0]
        return other @ basis.T @ basis

    def without(self, scores: Array) -> Self:
        view = _deflated(self.view, self.apart(scores)[None])
        parts = list(map(_deflated, self.parts, self.split(scores))) if self.parts[1:] else [view]
        return replace(self, view=view, parts=parts)

    def _left(self, scores: Array) -> Array:
        return project_out(scores[None], self.view.basis, self.view.weights)[0] * self.view.weights


@on_all_cores()
def find_principal(data: Data, weights: Array) -> list[Principal]:
    """Under `weights` (1, N). Each block's are learnt from that block alone."""

    def of(view: View) -> Principal:
        if view.width <= RANKS[-1]:
            return Principal(*np.empty((2, 0, view.samples)))
        dense = principal_scores(view, PRINCIPAL_SCORES)
        values = lengths(view.covariances(dense))[..., None]
        return Principal((dense * values)[0], sparse_principal_scores(view, dense)[0])

    return list(map(of, data.standardised(weights)))


@on_all_cores()
def shared_dimensions(
    data: Data,
    sampling: SamplingDesign,
    params: Hyperparameters,
    weights: Array,
    principal: Sequence[Principal],
    *,
    genes: Sequence[Groups | None],
    y_is_outcome: bool,
    most: int,
) -> Dimensions:
    """Up to `most`, among the samples with `weights` (1, N). `genes` are each block's."""
    views = data.standardised(weights)
    parts = [[view] for view in views]
    if params.per_study:
        parts = data.views(weights, replace(params, scale=True, low_rank=False))
    are_classes = False, y_is_outcome and bool(sampling.classes.any())
    x, y = map(Remainder, views, parts, genes, principal, are_classes)
    null = NullModel.of(y.view, sampling, y.directions, per_study=params.per_study)

    p_values, pairs = [], list[tuple[Array, Array]]()
    while len(pairs) < most:
        p, t, u = strongest_lead(x, y, null)
        p_values.append(p)
        if p > SIGNIFICANCE:
            break
        for _ in range(ROUNDS):
            t = x.following(u, t)
            u = y.following(t, u)
        pairs.append((t, u))
        # What a sparse score leaves of its signal would otherwise be found again.
        theirs = y.completed(u, x.completed(t, u))
        found = [y.completed(u, t)] if y_is_outcome else [theirs, x.completed(t, theirs)]
        x, y = x.without(np.array(found)), y.without(np.array(found))
        null = null.given(x.apart(np.array(found)))
    starts = Starts(list(np.reshape(pairs, (-1, 2, data.samples)).swapaxes(0, 1)))
    return Dimensions(np.maximum.accumulate(p_values), starts)


def strongest_lead(
    x: Remainder, y: Remainder, null: NullModel, *, single_pairs: bool = True
) -> Lead:
    """The ways of looking share the level, by weight. `single_pairs` is costly, and comes last."""
    if not (null.pooled and len(x.directions) and len(y.directions)):
        return Lead(1.0, *np.zeros((2, x.view.samples)))
    if x.view.width < y.view.width:
        return strongest_lead(y, x, null, single_pairs=single_pairs).swapped()
    ways = [(1, _canonical(x, y, null)), (1, _regressors(x, y, null))]
    if y.is_narrow:
        ways.append((NARROW_WEIGHT, _genes(x, y.regressors, null)))
    else:
        ways += [(1, _genes(x, y.regressors, null)), (1, _genes(y, x.regressors, null).swapped())]
    single_pairs &= not y.is_narrow
    total = sum(weight for weight, _ in ways) + PAIRS_WEIGHT * single_pairs

    def joined() -> float:
        weights = [weight for weight, _ in ways]
        # Simes's p-values pile up at 1, where the Cauchy rule would hold them against the others.
        p = cauchy([min(lead.p, 0.5) for _, lead in ways], weights)
        return min(float(p) * total / sum(weights), 1)

    if joined() > SIGNIFICANCE and single_pairs:
        ways.append((PAIRS_WEIGHT, _pairs(x, y, null)))
    _, best = min(ways, key=lambda way: way[1].p / way[0])
    return Lead(joined(), *unit(np.array([best.own, best.other])) * np.sqrt(null.free))


def _canonical(x: Remainder, y: Remainder, null: NullModel) -> Lead:
    """The leading principal scores of one block, all together, against the other's."""
    sets = [(x.leading(rank), y.leading(rank)) for rank in RANKS]
    p_values = np.array([overlap_p(null, *pair) for pair in sets])
    t, u = (orthonormal_basis(own[None], x.view.weights)[0] for own in sets[p_values.argmin()])
    left, _, right = np.linalg.svd(t @ u.T)
    p = cauchy(p_values)
    return Lead(float(p), left[:, 0] @ t, right[0] @ u)


def _regressors(x: Remainder, y: Remainder, null: NullModel) -> Lead:
    """Each block's regressors against the other's. Stronger ones are likelier to matter."""
    block, none = RawBlock.of(x.regressors.T), np.empty((x.view.samples, 0))
    view = standardise([block], none, x.view.weights, scale=True)
    tests = related_genes(view, null, y.regressors, None)
    weights = np.outer(y.plausibility, x.plausibility)
    theirs, ours = np.unravel_index(np.argmin(tests.p / weights), weights.shape)
    p = cauchy(tests.p.ravel(), weights.ravel())
    sign = np.copysign(1, tests.effects[theirs, ours])
    return Lead(float(p), sign * x.regressors[ours], y.regressors[theirs])


def _genes(block: Remainder, regressors: Array, null: NullModel) -> Lead:
    """One block's genes against the other's regressors."""
    scores = block.split(regressors)
    by_study = [part.covariances(own) for part, own in zip(block.parts, scores, strict=True)]
    statistics = chi_squares(block.parts, scores, np.stack(by_study, axis=2))[0]
    genes, features = block.genes, _shortlist(statistics.max(axis=0))
    count = block.view.width if genes is None else len(genes)
    if genes is not None:
        by_member, degrees = genes.gather(statistics), np.array(len(scores))
        sums = chi_square_deviates(genes.sums(by_member), genes.sizes * degrees)
        bests = chi_square_deviates(np.maximum.reduceat(by_member, genes.starts, axis=1), degrees)
        owners, members = genes.expand(_shortlist(np.maximum(sums, bests).max(axis=0)))
        features, members = np.unique(members, return_inverse=True)
        genes = Groups.from_pairs(members, owners)
    return _best_of(block.view.only(features), genes, regressors, null, count * len(regressors))


def _pairs(x: Remainder, y: Remainder, null: NullModel) -> Lead:
    """X's features against Y's, once the strong factors of both are out of the way."""
    if len(strong := np.vstack([x.factors, y.factors])):
        x, y, null = x.without(strong), y.without(strong), null.given(x.apart(strong))
    # Where not all pairs are affordable, Y's most variable features stand for it.
    affordable = max(int(PAIR_WORK / (x.view.width * x.view.samples)), SHORTLIST)
    scales = sum(study.factors[0] for study in y.view.studies)
    searched = np.sort(np.argsort(np.where(y.view.squares[0] > 0, scales, np.inf))[:affordable])
    theirs = _clipped(y.view, searched)

    def best_partners(rows: slice) -> Array:
        sizes = np.abs(_clipped(x.view, np.arange(rows.start, rows.stop)) @ theirs.T)
        partners = sizes.argmax(axis=1)
        return np.array([sizes[np.arange(partners.size), partners], partners])

    parts = chunks(x.view.width, max(searched.size, x.view.samples), 1 << 20)
    sizes, partners = np.hstack(each(best_partners, parts))
    features = _shortlist(sizes)
    regressors = y.view.only(searched[np.unique(partners[features].astype(np.intp))]).columns()[0]
    count = x.view.width * searched.size
    return _best_of(x.view.only(features), None, y.robust(regressors * y.view.weights), null, count)


def _clipped(view: View, features: Indices) -> Array:
    """In single precision. A feature that is mostly one spike is left short, and so ranks low."""
    values = project_out(feature_values(view, features)[None], view.basis, view.weights)[0]
    values = unit(values * view.weights) * np.sqrt(view.weights.sum())
    return values.clip(-PAIR_CLIP, PAIR_CLIP).astype(np.float32)


def _best_of(
    view: View, genes: Groups | None, regressors: Array, null: NullModel, count: int
) -> Lead:
    """Simes's test of a shortlist from `count` tests."""
    tests = related_genes(view, null, regressors, genes)
    p = np.min(np.sort(tests.p, axis=None) * count / np.arange(1, tests.p.size + 1))
    best = np.argmax(np.abs(tests.effects) * (tests.p == tests.p.min()))
    regressor, gene = np.unravel_index(best, tests.p.shape)
    feature = view.only(tests.leads[regressor, gene, None]).columns()[0, 0] * view.weights[0]
    sign = np.copysign(1, tests.effects[regressor, gene])
    return Lead(float(p), sign * feature, regressors[regressor])


def _shortlist(strengths: Array) -> Indices:
    return np.sort(np.argsort(-strengths)[:SHORTLIST])


def _deflated(view: View, scores: Array) -> View:
    """With the sums of squares that are left, too."""
    left = view.deflated(scores)
    removed = np.square(view.covariances(left.basis[:, -scores.shape[1] :])).sum(axis=1)
    squares = view.squares - removed
    return replace(left, squares=squares * (squares > np.sqrt(CONSTANT) * view.squares))
