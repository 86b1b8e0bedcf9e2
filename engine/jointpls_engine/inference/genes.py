"""Each gene of one block against a score: is any of its features correlated with it?"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jointpls_engine.association.significance import normal_p, normal_z
from jointpls_engine.constants import SIGNIFICANCE
from jointpls_engine.data.groups import Groups
from jointpls_engine.data.views import View
from jointpls_engine.inference.strata import ABSENT, NullModel, Strata
from jointpls_engine.inference.tails import (
    Cumulants,
    Ratios,
    across_studies,
    cauchy,
    normal_deviates,
    normalised,
    simes,
    sum_of_squares_p,
)
from jointpls_engine.linalg.algebra import Array, Indices, lengths, reciprocal, unit
from jointpls_engine.linalg.passes import PART_CELLS, chunks, each, on_all_cores

# Of a gene's two tests: the sum over its features, and its best feature.
SHARES = (0.8, 0.2)
# Genes whose sizes differ by less are padded to one size, and decomposed together.
SIZE_RATIO = 1.3


class GeneTests(NamedTuple):
    """Each is (k, G), for k scores."""

    effects: Array  # the lead feature's correlation with the score
    p: Array
    leads: Indices  # the feature that follows the score most closely
    directions: Array  # the effect's sign; 0 if studies disagree, or leave it unclear

    @property
    def deviates(self) -> Array:
        """The normal deviates of `p`, with the effects' signs."""
        return np.copysign(normal_z(self.p), self.effects)


class _Correlations(NamedTuple):
    """Of k scores with m features."""

    effects: Array  # (k, m), over the observed cells
    normalised: Array  # (k, m): as rare as they are, were all values normal
    deviates: Array  # (k, m)


@on_all_cores()
def related_genes(view: View, null: NullModel, scores: Array, genes: Groups | None) -> GeneTests:
    """Test the features of `view`, a batch of one, against `scores` (k, N).

    The scores must not have been learnt from this block. Without `genes`, each feature is one.
    """
    pooled, *by_study = (_Part(view, own, scores) for own in (null.pooled, *null.by_study))
    strengths = sum(np.square(part.features.deviates) for part in by_study or [pooled])
    assert isinstance(strengths, np.ndarray)
    leads = _leads(strengths, genes)
    p = across_studies(
        pooled.gene_p(genes),
        [part.gene_p(genes) for part in by_study],
        independent=null.studies_are_independent,
    )
    effects = np.take_along_axis(pooled.features.effects, leads, axis=1)
    directions = np.sign(effects)
    if by_study:
        own = np.array([np.take_along_axis(part.features.deviates, leads, 1) for part in by_study])
        clear = np.where(normal_p(own) <= SIGNIFICANCE / max(len(own) - 1, 1), np.sign(own), 0)
        overall = normal_p(np.take_along_axis(pooled.features.deviates, leads, 1)) <= SIGNIFICANCE
        directions *= overall & (clear * directions >= 0).all(axis=0)
    return GeneTests(effects, p, leads, directions)


def feature_values(view: View, features: Indices) -> Array:
    """(len(features), N): centred and scaled within studies, with the covariates still in them."""
    return view.only(features).features.part(0, slice(0, features.size))


class _Part:
    """One block and the scores, on all samples or on one study's."""

    def __init__(self, view: View, strata: Strata, scores: Array) -> None:
        self._view, self._strata = view, strata
        self._free = sum(stratum.free for stratum in strata)
        self._scores, shares = in_strata(strata, scores)
        # Each stratum counts by how much of the score lies in it: (strata, k).
        self._weights = unit(shares.T).T
        self._cumulants = [Cumulants.of(own) for own in self._scores]
        self._used = np.zeros(view.samples)
        for stratum in strata:
            self._used[stratum.samples] = 1
        self._squares = np.square(unit(scores * self._used))
        runs = chunks(view.width, view.samples, max(PART_CELLS // 2, 512 * len(scores)))
        self.features = self._joined(np.concatenate(each(self._correlate, runs), axis=3))

    def gene_p(self, genes: Groups | None) -> Array:
        p = normal_p(self.features.deviates)
        if genes is None:
            return p
        p = simes(genes.gather(p), genes)
        if (several := np.flatnonzero(genes.sizes > 1)).size and self._strata:
            genes = genes.only(several)
            sums = genes.sums(genes.gather(np.square(self.features.normalised)))
            weightings, which = np.unique(self._weights.T.round(2), axis=0, return_inverse=True)
            for number, weights in enumerate(weightings):
                own, eigenvalues = which == number, self._eigenvalues(genes, unit(weights))
                sums[own] = sum_of_squares_p(sums[own], eigenvalues, genes, self._free)
            p[:, several] = cauchy([sums, p[:, several]], SHARES)
        return p

    def _correlate(self, rows: slice) -> Array:
        """(strata, 5, k, m): effects, normalised correlations, the `Ratios`, and presence."""
        units, shares = in_strata(self._strata, self._view.features.part(0, rows))
        result = np.zeros((len(units), 5, len(self._squares), rows.stop - rows.start))
        observed, seen = self._observed(rows)
        # Where the score is larger on a feature's observed cells, chance does more.
        caution = np.sqrt(np.minimum(observed * reciprocal(seen), 1))
        for number, (stratum, features) in enumerate(zip(self._strata, units, strict=True)):
            own, scores, cumulants = result[number], self._scores[number], Cumulants.of(features)
            raw = scores @ features.T
            own[0] = raw * reciprocal(np.sqrt(seen))
            own[1] = normalised(raw * caution, stratum.free, self._cumulants[number], cumulants)
            own[2:4] = Ratios.of(stratum, scores, features, cumulants.kurtosis)
            own[4] = shares[number] > 0
        return result

    def _joined(self, by_stratum: Array) -> _Correlations:
        effects, pooled, deviates, present = np.zeros((4, *by_stratum.shape[2:]))
        for stratum, weights, own in zip(
            self._strata, self._weights[..., None], by_stratum, strict=True
        ):
            tempered = Ratios(own[2], own[3]).tempered(own[1], stratum.free)
            effects += weights**2 * own[0]
            pooled += weights * np.sqrt(stratum.free / self._free) * tempered
            deviates += weights * normal_deviates(tempered, stratum.free)
            # A feature that is constant within subjects has nothing to say there.
            present += weights**2 * own[4]
        effects = np.clip(effects * reciprocal(present), -1, 1)
        return _Correlations(effects, pooled, deviates * reciprocal(np.sqrt(present)))

    def _observed(self, rows: slice) -> tuple[Array, Array]:
        """The shares of the samples (m,), and of each score's squares (k, m), that have a value."""
        vectors = np.vstack([self._used * reciprocal(np.array(self._used.sum())), self._squares])
        shares = np.ones((len(vectors), 1))
        for study in self._view.studies:
            if study.raw.missing is not None:
                shares = shares - vectors[:, study.samples] @ study.raw.missing[rows].T
        return shares[0].clip(0), shares[1:].clip(0)

    def _eigenvalues(self, genes: Groups, weights: Array) -> Array:
        """Of each gene's correlation matrix under the null, by member."""
        result = np.zeros(genes.members.size)

        def decompose(chosen: Indices) -> None:
            owners, members = genes.expand(chosen)
            places = np.arange(owners.size) - np.searchsorted(owners, owners)
            units, _ = in_strata(self._strata, feature_values(self._view, members))
            joined = np.hstack([weight * own for weight, own in zip(weights, units, strict=True)])
            stack = np.zeros((chosen.size, genes.sizes[chosen].max(), joined.shape[1]))
            stack[owners, places] = joined
            grams = stack @ stack.mT if stack.shape[1] <= stack.shape[2] else stack.mT @ stack
            values = np.zeros(stack.shape[:2])
            values[:, : grams.shape[1]] = np.linalg.eigvalsh(grams)[:, ::-1]
            result[genes.starts[chosen][owners] + places] = values[owners, places].clip(0)

        each(decompose, list(_alike_in_size(genes.sizes, self._view.samples)))
        return result


def in_strata(strata: Strata, vectors: Array) -> tuple[list[Array], Array]:
    """`vectors` (k, N) in each stratum, of length 1 or 0; and their lengths there, (strata, k)."""
    parts = [stratum.coordinates(vectors) for stratum in strata]
    sizes = np.reshape([lengths(part) for part in parts], (len(parts), len(vectors)))
    sizes *= sizes > ABSENT * lengths(vectors)
    for part, own in zip(parts, sizes, strict=True):
        part *= reciprocal(own)[:, None]
    return parts, sizes


def _alike_in_size(sizes: Indices, samples: int) -> Iterator[Indices]:
    bands = np.ceil(np.log(sizes.clip(4)) / np.log(SIZE_RATIO))
    for band in np.unique(bands):
        own = np.flatnonzero(bands == band)
        yield from (own[run] for run in chunks(own.size, sizes[own].max() * samples, PART_CELLS))


def _leads(strengths: Array, genes: Groups | None) -> Indices:
    if genes is None:
        return np.tile(np.arange(strengths.shape[1]), (len(strengths), 1))
    by_member = genes.gather(strengths)
    largest = np.repeat(np.maximum.reduceat(by_member, genes.starts, axis=1), genes.sizes, axis=1)
    leading = np.where(by_member == largest, genes.members, strengths.shape[1])
    return np.minimum.reduceat(leading, genes.starts, axis=1)
