"""MetaSKAT: the weighted scores of a group's SNPs, summed over studies (hom) or stacked (het)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jointpls_engine.association.newton import COLLINEAR
from jointpls_engine.association.optimal import Spectrum, p_values
from jointpls_engine.association.regression import NullFit, Reader
from jointpls_engine.data.groups import Groups
from jointpls_engine.data.views import runs
from jointpls_engine.errors import NotGenotypesError
from jointpls_engine.linalg.algebra import Array, Indices, reciprocal
from jointpls_engine.linalg.passes import chunks, each, on_all_cores

MODELS = ("hom", "het")
# A SNP with more of a study's calls missing has no weight there; with the second share, it is
# also left out of the pooled frequency.
MOST_MISSING, UNTYPED = 0.15, 0.9
# Imputation programs write dosages a rounding error outside 0 to 2.
DOSAGE_SLACK = 0.01
READ_CELLS = 1 << 18
GROUPS_AT_ONCE = 256


class GroupTests(NamedTuple):
    """p-values (G, 2), with a column for each of MODELS."""

    burden: Array
    skat: Array
    skato: Array


class _ScaledNull(NamedTuple):
    """A null model, scaled so that the scores' covariance is a plain cross-product."""

    samples: slice | Indices
    scale: Array  # (n,)
    basis: Array  # (k, n), orthonormal
    residuals: Array  # (n,), of unit variance


@on_all_cores()
def score_groups(
    read: Reader,
    groups: Groups,
    chosen: Indices,
    nulls: Sequence[NullFit],
    beta: Sequence[float],
    *,
    pooled: bool = True,
) -> GroupTests:
    """A SNP's weight is the `beta` density at its minor allele's frequency, `pooled` or not."""
    studies = [_standardised(null) for null in nulls]
    samples = sum(null.outcome.size for null in nulls)

    def work(part: slice) -> Array:
        own, spectra = chosen[part], []
        blocks = np.cumsum(groups.sizes[own]) * samples // READ_CELLS
        for block in np.split(own, np.flatnonzero(np.diff(blocks)) + 1):
            rows, frequencies, usable = _adjusted(read, groups.expand(block)[1], studies)
            sizes = np.array([study.scale.size for study in studies]) * ~np.isnan(frequencies)
            if pooled:
                total = np.vecdot(sizes, np.nan_to_num(frequencies))
                frequencies = (total * reciprocal(sizes.sum(axis=1)))[:, None]
            weights = _weights(frequencies, usable, groups.sizes[block], beta)
            for run in runs(groups.sizes[block].tolist()):
                spectra += _spectra(rows[run], weights[run], studies)
        return p_values(spectra).reshape(own.size, len(MODELS), 3)

    tests = np.vstack(each(work, chunks(chosen.size, 1, GROUPS_AT_ONCE)))
    return GroupTests(*np.moveaxis(tests, 2, 0))


def _standardised(null: NullFit) -> _ScaledNull:
    deviations = np.sqrt(null.variances)
    scale = deviations if null.binary else 1 / deviations
    basis = np.linalg.qr((null.basis.rows * scale).T).Q.T
    return _ScaledNull(null.samples, scale, basis, null.residuals * reciprocal(deviations))


def _adjusted(
    read: Reader, features: Indices, studies: Sequence[_ScaledNull]
) -> tuple[Array, Array, Array]:
    """Genotypes (d, N), scaled and freed of the covariates, with a missing call at the mean.

    Also, both (d, K): allele frequencies, NaN if untyped; and 1 where a SNP is usable, else 0.
    """
    places = runs([study.scale.size for study in studies])
    rows = np.empty((features.size, places[-1].stop))
    frequencies, usable = np.empty((2, features.size, len(studies)))
    for part in chunks(features.size, rows.shape[1], READ_CELLS):
        values = read(features[part])
        _require_genotypes(values, features[part])
        for number, (study, place) in enumerate(zip(studies, places, strict=True)):
            own = np.array(values[:, study.samples], dtype=float, order="C")
            missing, missing_share = np.isnan(own), np.zeros(len(own))
            if any_missing := missing.any():
                own[missing], missing_share = 0, np.count_nonzero(missing, axis=1) / own.shape[1]
            means = own.mean(axis=1) * reciprocal(1 - missing_share)
            own -= means[:, None]
            if any_missing:
                own[missing] = 0
            own *= study.scale
            total = np.vecdot(own, own)
            loadings = own @ study.basis.T
            np.subtract(own, np.dot(loadings, study.basis), out=rows[part, place])
            varies = total - np.vecdot(loadings, loadings) > COLLINEAR * total
            frequencies[part, number] = np.where(missing_share > UNTYPED, np.nan, means / 2)
            usable[part, number] = varies & (missing_share <= MOST_MISSING)
    return rows, frequencies, usable


def _require_genotypes(values: Array, features: Indices) -> None:
    if (outside := (values < -DOSAGE_SLACK) | (values > 2 + DOSAGE_SLACK)).any():
        row, sample = np.argwhere(outside)[0]
        raise NotGenotypesError(int(features[row]), int(sample), float(values[row, sample]))


def _weights(frequencies: Array, usable: Array, sizes: Indices, beta: Sequence[float]) -> Array:
    """(d, K), signed to count the minor allele. Each group's largest is 1, so none underflows."""
    minor = np.minimum(frequencies, 1 - frequencies)
    counted = (minor > 0) & (usable > 0)
    minor = np.where(counted, minor, 0.5)
    logs = np.where(counted, (beta[0] - 1) * np.log(minor) + (beta[1] - 1) * np.log1p(-minor), -1e9)
    largest = np.maximum.reduceat(logs.max(axis=1), np.cumsum(sizes) - sizes)
    signs = np.where(frequencies > 0.5, -1, 1)
    return np.exp(logs - np.repeat(largest, sizes)[:, None]) * signs * counted


def _spectra(rows: Array, weights: Array, studies: Sequence[_ScaledNull]) -> list[Spectrum]:
    """One group's, for each of MODELS. Its `rows` are overwritten."""
    blocks = [rows[:, place] for place in runs([study.scale.size for study in studies])]
    scores = np.empty(weights.T.shape)
    for number, block in enumerate(blocks):
        block *= weights[:, number, None]
        scores[number] = block @ studies[number].residuals
    if len(blocks) == 1:
        hom = het = _decomposed(rows)
    elif len(rows) <= min(block.shape[1] for block in blocks):
        covariances = [block @ block.T for block in blocks]
        hom = _from_covariance(np.sum(covariances, axis=0))
        het = np.hstack([_from_covariance(covariance) for covariance in covariances])
    else:
        hom, het = _decomposed(rows), np.hstack([_decomposed(block) for block in blocks])
    summed, total = scores.sum(axis=0), scores.sum()
    return [Spectrum(summed @ summed, total, *hom), Spectrum(np.sum(scores**2), total, *het)]


def _decomposed(rows: Array) -> Array:
    """A Spectrum's values and burdens, through the smaller of the two cross-products."""
    if len(rows) <= rows.shape[1]:
        return _from_covariance(rows @ rows.T)
    values, vectors = np.linalg.eigh(rows.T @ rows)
    return np.array([values, np.square(rows.sum(axis=0) @ vectors)])


def _from_covariance(covariance: Array) -> Array:
    values, vectors = np.linalg.eigh(covariance)
    return np.array([values, values * np.square(vectors.sum(axis=0))])
