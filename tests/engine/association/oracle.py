"""The association tests written the obvious, slow way."""

from itertools import combinations

import numpy as np
from scipy import integrate, optimize, special, stats

NODES, WEIGHTS = np.polynomial.legendre.leggauss(96)
RHO = np.array([0, 0.01, 0.04, 0.09, 0.25, 0.5, 0.999])


def regression(g, y, covariates, binary):
    """beta, se and p from the samples that have a call."""
    seen = ~np.isnan(g)
    design, y = np.column_stack([np.ones(len(g)), covariates, g])[seen], y[seen]
    if not binary:
        beta, _, rank, _ = np.linalg.lstsq(design, y)
        variance = np.sum((y - design @ beta) ** 2) / (len(y) - rank)
        se = np.sqrt(variance * np.linalg.pinv(design.T @ design, 1e-12)[-1, -1])
        return beta[-1], se, 2 * stats.t.sf(abs(beta[-1]) / se, len(y) - rank)
    beta, variance, deviance = logistic(design, y)
    wald, ratio = beta**2 / variance, logistic(design[:, :-1], y)[2] - deviance
    statistic = ratio if ratio > max(wald + 2 * np.log(10), 1.25 * wald) else wald
    return beta, abs(beta) / np.sqrt(statistic), stats.chi2.sf(statistic, 1)


def logistic(design, y):
    """The last coefficient, its variance, and the deviance."""
    beta = np.zeros(design.shape[1])
    for _ in range(40):
        mu = special.expit(design @ beta)
        inverse = np.linalg.pinv(design.T * (mu * (1 - mu)) @ design, 1e-12)
        beta += inverse @ design.T @ (y - mu)
    odds = design @ beta
    return beta[-1], inverse[-1, -1], 2 * np.sum(np.logaddexp(0, odds) - y * odds)


def subsets(studies):
    return [
        set(each) for size in studies for each in combinations(studies, 1 + studies.index(size))
    ]


def best_subset(z, sizes, studies):
    def statistic(subset):
        chosen = list(subset)
        return abs(np.sqrt(sizes[chosen]) @ z[chosen]) / np.sqrt(sizes[chosen].sum())

    best = max(subsets(studies), key=statistic)
    return statistic(best), best


def local_maxima(t, sizes, studies, signed, lone_factor=2):
    z, total = t + 4.5 * (NODES + 1), 0
    for subset in subsets(studies):
        term = np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
        term *= 2 if not signed or len(studies) == 1 else lone_factor if len(subset) == 1 else 1
        for study in studies:
            if not (other := subset ^ {study}):
                continue
            own, theirs = sizes[list(subset)].sum(), sizes[list(other)].sum()
            if signed:
                a = abs(np.sqrt(theirs) - np.sqrt(own)) / np.sqrt(sizes[study])
                term *= 2 * special.ndtr(a * z) - (study in other)
            else:
                r = np.sqrt(min(own, theirs) / max(own, theirs))
                root = np.sqrt(1 - r * r)
                term *= special.ndtr(z * (1 - r) / root) - special.ndtr(-z * (1 + r) / root)
        total += 4.5 * WEIGHTS @ term
    return min(total, 1)


def asset(z, cases, controls, as_in_r=False):
    """One- and two-sided p, and the positive and negative subsets. R has two defects."""
    sizes = cases * controls / (cases + controls)
    studies = np.flatnonzero(~np.isnan(z)).tolist()
    first = controls[studies[0]]
    correlated = cases * first / (cases + first) if as_in_r else sizes
    one_sided = local_maxima(best_subset(z, sizes, studies)[0], correlated, studies, False)
    parts, chosen = [], []
    for side in ([j for j in studies if z[j] >= 0], [j for j in studies if z[j] < 0]):
        t, subset = best_subset(z, sizes, side) if side else (0, set())
        chosen.append(subset)
        parts += [local_maxima(t, sizes, side, True, 1 if as_in_r else 2)] if side else []
    return one_sided, stats.chi2.sf(-2 * np.log(parts).sum(), 2 * len(parts)), *chosen


def mixture_tail(q, weights):
    """From explicit eigenvalues, with an exact saddle point and a fine rule."""
    if q <= 0:
        return 1.0
    top = 0.5 / weights.max()
    ends = (
        (1e-9 * top, top * (1 - 1e-12)) if q >= weights.sum() else (-len(weights) * 9 / q, -1 / q)
    )
    c = optimize.brentq(lambda c: np.sum(weights / (1 - 2 * weights * c)) - q - 1 / c, *ends)
    sigma = (np.sum(2 * (weights / (1 - 2 * weights * c)) ** 2) + c**-2) ** -0.5
    t = np.arange(0.03, 7, 0.06)
    s = c + sigma * (1j * np.sinh(t) + (np.cosh(t) - 1) / 2)
    logs = -np.log(1 - 2 * np.outer(s, weights)).sum(axis=1) / 2 - s * q
    terms = np.exp(logs) * sigma * (1j * np.cosh(t) + np.sinh(t) / 2) / s
    return (c < 0) + 0.06 * terms.imag.sum() / np.pi


def eigenvalues(matrix):
    values = np.linalg.eigvalsh(matrix)
    return values[values > 1e-11 * values.max()]


def skat(u, v):
    """Burden, SKAT and SKAT-O for scores u with covariance v."""
    d, each, spectra = len(u), [], []
    for rho in RHO:
        root = np.sqrt(1 - rho) * np.eye(d) + (np.sqrt(1 - rho + d * rho) - np.sqrt(1 - rho)) / d
        spectra.append(eigenvalues(root @ v @ root))
        each.append(mixture_tail((1 - rho) * u @ u + rho * u.sum() ** 2, spectra[-1]))
    c1, c2, c4 = (np.array([np.sum(values**k) for values in spectra]) for k in (1, 2, 4))
    nu, least = c2**2 / c4, min(each)
    limits = c1 + (stats.chi2.isf(least, nu) - nu) * np.sqrt(c2 / nu)
    row, b = v.sum(axis=1), v.sum()
    rest = v - np.outer(row, row) / b
    kappa, tau = eigenvalues(rest), RHO * b + (1 - RHO) * (row @ row) / b
    m, s0 = kappa.sum(), 2 * kappa @ kappa
    ratio = np.sqrt(s0 / (s0 + 4 * row @ rest @ row / b))

    def integrand(x):
        h = np.min((limits - tau * x**2) / (1 - RHO))
        return mixture_tail(m + (h - m) * ratio, kappa) * np.exp(-(x**2) / 2) * np.sqrt(2 / np.pi)

    end = np.sqrt(max(0, np.min((limits - (1 - RHO) * (m - m / ratio)) / tau)))
    inside = integrate.quad(integrand, 0, end, epsabs=0, epsrel=1e-6, limit=200, full_output=1)[0]
    optimal = np.clip(inside + 2 * special.ndtr(-end), least, 7 * least)
    return stats.chi2.sf(u.sum() ** 2 / b, 1), each[0], optimal
