"""The yardstick for recall: Benjamini-Hochberg on held-out scores, written as plainly as can be.

It is told how many signals there are, and how many features each has.
"""

import numpy as np
from scipy import stats

from benchmarks.validation.designs import Truth
from jointpls_engine.linalg.algebra import Array, Indices, unit

FOLDS, ROUNDS = 5, 15


def plain_lists(truth: Truth) -> list[set[int]]:
    """The genes found with any signal: those of X, and those of Y if it is a block."""
    lab, request = truth.lab, truth.lab.request
    outcomes = np.atleast_1d(request.get("outcome", []))
    y = lab.y if lab.y is not None else np.hstack([_coded(lab.sheet[name]) for name in outcomes])
    x = lab.x
    if request.get("x_prepare"):
        x = np.log((x + 1) / (x + 1).sum(axis=1, keepdims=True))
    studies = np.unique(
        lab.sheet.get(request.get("study", ""), np.zeros(len(x))), return_inverse=True
    )[1]
    covariates = [_coded(lab.sheet[name]) for name in request.get("covariates", [])]
    design = np.hstack([np.eye(studies.max() + 1)[studies], *covariates])
    if "subject" in request:
        subjects = np.eye(len(x))[np.asarray(lab.sheet[request["subject"]])]
        means = np.linalg.pinv(subjects[:, subjects.any(axis=0)])
        if lab.y is None and np.ptp(means @ y, axis=0).max() < 1e-9:
            design = np.hstack([design, subjects])
        elif lab.y is None:
            x, y, design, studies = means @ x, means @ y, means @ design, studies[: len(means)]
        else:
            design = np.hstack([design, subjects])
    free = len(x) - np.linalg.matrix_rank(design)
    x, y = (_standardised(block, design, studies) for block in (x, y))

    labels = np.arange(x.shape[1]) if lab.genes is None else lab.genes
    x_keeps = [int(np.isin(labels, genes).sum()) for genes in truth.x]
    t, u = _held_out(
        x, y, x_keeps, [genes.size for genes in truth.y] or [y.shape[1]] * len(x_keeps)
    )
    if np.linalg.matrix_rank(y) == 1:
        u = y[:, :1].T
    u, t = (_standardised(np.linalg.qr(own.T).Q, design, studies).T for own in (u, t))
    found = [set().union(*(_listed(x, score, labels, studies, free) for score in u))]
    if lab.y is not None:
        every = np.arange(y.shape[1])
        found.append(set().union(*(_listed(y, score, every, studies, free) for score in t)))
    return found


def _coded(cells: object) -> Array:
    values = np.asarray(cells)
    if values.dtype.kind == "f":
        return values[:, None]
    return np.asarray(values[:, None] == np.unique(values), dtype=float)


def _standardised(block: Array, design: Array, studies: Indices) -> Array:
    block = np.where(np.isnan(block), np.nanmean(block, axis=0), block)
    block = block - design @ np.linalg.lstsq(design, block)[0]
    for study in np.unique(studies):
        block[studies == study] /= block[studies == study].std(axis=0).clip(1e-9)
    return block


def _held_out(x: Array, y: Array, x_keeps: list[int], y_keeps: list[int]) -> Array:
    whole, scores = _sparse_pls(x, y, x_keeps, y_keeps), np.zeros((2, len(x_keeps), len(x)))
    for fold in range(FOLDS):
        held = np.arange(len(x)) % FOLDS == fold
        w, c = _sparse_pls(x[~held], y[~held], x_keeps, y_keeps)
        cosines = whole[0] @ w.T + whole[1] @ c.T
        match = np.abs(cosines).argmax(axis=1)
        signs = np.sign(cosines[np.arange(match.size), match])[:, None]
        scores[:, :, held] = signs * w[match] @ x[held].T, signs * c[match] @ y[held].T
    return scores


def _sparse_pls(x: Array, y: Array, x_keeps: list[int], y_keeps: list[int]) -> tuple[Array, Array]:
    def largest(values: Array, keep: int) -> Array:
        return unit(values * (np.abs(values) >= np.sort(np.abs(values))[-keep]))

    x, y, ws, cs = x - x.mean(axis=0), y - y.mean(axis=0), [], []
    for x_keep, y_keep in zip(x_keeps, y_keeps, strict=True):
        cross = x.T @ y
        c = np.eye(y.shape[1])[np.sum(np.sort(cross**2, axis=0)[-5:], axis=0).argmax()]
        for _ in range(ROUNDS):
            w = largest(cross @ c, x_keep)
            c = largest(w @ cross, y_keep)
        t, u = unit(x @ w), unit(y @ c)
        x, y = x - np.outer(t, t @ x), y - np.outer(u, u @ y)
        ws.append(w)
        cs.append(c)
    return np.array(ws), np.array(cs)


def _listed(block: Array, score: Array, labels: Indices, studies: Indices, free: int) -> set[int]:
    """A gene's sum of squared correlations, over the studies too, by three moments."""
    sums, moments = np.zeros(labels.max() + 1), np.zeros((3, labels.max() + 1))
    for study in np.unique(studies):
        own = studies == study
        features, dimensions = unit(block[own].T), free * own.mean()
        squares = np.square(features @ unit(score[own]))
        sums += np.bincount(labels, -(dimensions - 1.5) * np.log1p(-squares.clip(max=1 - 1e-12)))
        for gene in range(sums.size):
            gram = features[labels == gene] @ features[labels == gene].T
            moments[:, gene] += np.trace(gram), np.sum(gram**2), np.sum(gram @ gram * gram)
    first, second, third = moments.clip(1e-12)
    degrees = second**3 / third**2
    p = stats.chi2.sf((sums - first) * second / third + degrees, degrees)
    return set(np.flatnonzero(stats.false_discovery_control(p) <= 0.05).tolist())
