"""Burden, SKAT and SKAT-O p-values from a group's scores (Lee et al. 2012, 2013).

They are tails of sums of weighted chi-squares, accurate in relative terms however small they are.
The weights are the eigenvalues of diag(d) ± a aᵀ. They are never computed: the determinant lemma
gives the moment generating function M from d and a², so one eigendecomposition serves all the
mixtures of SKAT-O. M is inverted along a contour through its saddle point.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from jointpls_engine.association.interpolation import chebyshev, gauss_legendre, interpolate
from jointpls_engine.association.significance import SMALLEST_P, normal_p, p_from_log
from jointpls_engine.linalg.algebra import Array, Mask, Members, reciprocal
from jointpls_engine.linalg.passes import chunks

# The midpoint rule along s(t) = c + sigma (i sinh t + (cosh t - 1) / 2) keeps about seven digits.
STEP = 0.15
_T = STEP * (np.arange(32) + 0.5)
PATH = 1j * np.sinh(_T) + (np.cosh(_T) - 1) / 2
TANGENT = 1j * np.cosh(_T) + np.sinh(_T) / 2
SADDLE_BISECTIONS, ROOT_BISECTIONS = 12, 30
PATH_CELLS = 1 << 16
RHO = np.array([0, 0.01, 0.04, 0.09, 0.25, 0.5, 0.999])
# An eigenvalue below this share of the largest is taken for 0.
LEAST_EIGENVALUE = 1e-8
TAIL_NODES, PANEL_NODES = 28, 24
# Most groups are far from significant, and so need less of the tail and fewer nodes.
PLAIN_P, PLAIN_TAIL_NODES = 0.01, 18
# A mixture falls this many standard deviations below its mean less than once in 1e8.
LOWEST_DEVIATIONS = 6.1
# A tail that is smaller than the least p-value by e to this power adds nothing to SKAT-O's.
NEGLIGIBLE_LOG = 18
BATCH_CELLS = 1 << 12


@dataclass(frozen=True)
class Mixtures:
    """One for each row. Rows are padded with leading zeros."""

    diagonal: Array  # (rows, d), ascending
    update: Array  # (rows, d): ± a², with one sign in a row. Minus projects a direction out
    largest: Array  # (rows,): the largest weight, or just above it

    @classmethod
    def of(cls, diagonal: Array, update: Array) -> Self:
        """With d of at least 2."""
        total, top = update.sum(axis=1), diagonal[:, -1]
        # The eigenvalues interlace with the diagonal.
        low, high = np.where(total < 0, diagonal[:, -2], top), top + total.clip(0)
        with np.errstate(divide="ignore", invalid="ignore"):
            for _ in range(ROOT_BISECTIONS):
                middle = np.sqrt(low * high)
                excess = (update / (middle[:, None] - diagonal)).sum(axis=1) - 1
                below = excess * total > 0
                low, high = np.where(below, middle, low), np.where(below, high, middle)
        return cls(diagonal, update, high)

    def take(self, rows: Members) -> Self:
        return type(self)(self.diagonal[rows], self.update[rows], self.largest[rows])

    def log_tail(self, q: Array) -> Array:
        """log P(mixture > q), for one q a row."""
        # Below this the tail is 1, and beyond it 0, to all the digits that are kept.
        mean = (self.diagonal + self.update).sum(axis=1)
        q = q.clip(1e-14 * self.largest, 4 * mean + 3000 * self.largest)
        centre, width = self._saddle(q, upper=q >= mean)
        s = centre[:, None] + width[:, None] * PATH
        parts = chunks(len(q), PATH.size * self.diagonal.shape[1], PATH_CELLS)
        logs = np.vstack([self.take(part)._log_mgf(s[part]) for part in parts]) - s * q[:, None]
        scale = logs[:, 0].real
        terms = (np.exp(logs - scale[:, None]) * TANGENT / s).imag
        integral = terms.sum(axis=1) * width * STEP / np.pi
        # Left of the pole at 0, the integral is minus the lower tail.
        result = scale + np.log(np.abs(integral))
        result[centre < 0] = np.log1p(-np.exp(result[centre < 0]))
        return np.minimum(result, 0)

    def _lemma(self) -> tuple[Array, Array]:
        """The update multiplies the determinant by base - sum(ratios / (1 - 2 s d)).

        A projection's base is exactly 0, which keeps the digits where s is large.
        """
        ratios = self.update * reciprocal(self.diagonal)
        total = ratios.sum(axis=1)
        return np.where(total < 0, 0, 1 + total), ratios

    def _saddle(self, q: Array, upper: Mask) -> tuple[Array, Array]:
        """Near the minimum of M(c) exp(-c q) / |c|; and the width of that minimum."""
        diagonal, update, (base, ratios) = self.diagonal, self.update, self._lemma()
        low = np.where(upper, -9.0, -np.log(diagonal.shape[1] / 2 + 1))
        high = np.where(upper, 10.0, 0.0)
        for _ in range(SADDLE_BISECTIONS):
            middle = (low + high) / 2
            growth = np.exp(-middle)
            c = np.where(upper, 0.5 / self.largest / (1 + growth), -growth / q)
            inverse = 1 / (1 - 2 * c[:, None] * diagonal)
            shares = update * inverse
            lemma = base - np.vecdot(ratios, inverse)
            pull = np.vecdot(shares, inverse) / lemma
            short = np.vecdot(diagonal, inverse) + pull - 1 / c < q
            low, high = np.where(short, middle, low), np.where(short, high, middle)
        scaled = diagonal * inverse
        curvature = np.vecdot(scaled, 2 * scaled + 4 * shares * inverse / lemma[:, None])
        return c, (np.abs(curvature + 2 * pull**2) + c**-2.0) ** -0.5

    def _log_mgf(self, s: Array) -> Array:
        """In real arithmetic, which NumPy vectorises, and factor by factor, to keep the branch."""
        diagonal, (base, ratios) = -2 * self.diagonal[:, None], self._lemma()
        real, imaginary = s.real[..., None] * diagonal, s.imag[..., None] * diagonal
        real += 1
        squares = real * real
        squares += imaginary * imaginary
        ones = np.ones(diagonal.shape[2])
        logs = np.log(squares) @ ones / 2 + 1j * (np.arctan2(imaginary, real) @ ones)
        shares = np.divide(ratios[:, None], squares, out=squares)
        lemma = base[:, None] - np.vecdot(shares, real) + 1j * np.vecdot(shares, imaginary)
        return -(logs + np.log(np.abs(lemma)) + 1j * np.angle(lemma)) / 2


class Spectrum(NamedTuple):
    """All that the tests need of scores U with covariance V."""

    squares: float  # UᵀU
    total: float  # the sum of U
    values: Array  # V's eigenvalues
    burdens: Array  # each eigenvector's part in the variance of the total


def p_values(spectra: Sequence[Spectrum]) -> Array:
    """Burden, SKAT and SKAT-O, (len(spectra), 3). All are 1 where nothing varies."""
    result = np.ones((len(spectra), 3))
    trimmed = [_trimmed(spectrum) for spectrum in spectra]
    ranks = np.array([spectrum.values.size for spectrum in trimmed])
    single = np.flatnonzero(ranks == 1)
    result[single] = normal_p(np.sqrt([trimmed[each].squares for each in single]))[:, None]
    # Groups of like rank go together, so that the few large ones do not pad the many small.
    bands = np.ceil(2 * np.log2(ranks.clip(4))) * (ranks > 1)
    for band in np.unique(bands[bands > 0]):
        alike = np.flatnonzero(bands == band)
        for part in chunks(alike.size, ranks[alike].max(), BATCH_CELLS):
            result[alike[part]] = _batch([trimmed[each] for each in alike[part]])
    return result


def _trimmed(spectrum: Spectrum) -> Spectrum:
    """With its eigenvalues ascending to 1."""
    squares, total, values, burdens = spectrum
    top = values.max()
    order = np.argsort(values)
    kept = order[values[order] > LEAST_EIGENVALUE * abs(top)]
    top = top if kept.size else 1
    return Spectrum(squares / top, total / top**0.5, values[kept] / top, burdens[kept] / top)


def _batch(spectra: Sequence[Spectrum]) -> Array:
    values, burdens = np.zeros((2, len(spectra), max(each.values.size for each in spectra)))
    for row, (_, _, own, parts) in enumerate(spectra):
        values[row, -own.size :], burdens[row, -own.size :] = own, parts
    squares, totals = np.array([(own.squares, own.total) for own in spectra]).T

    diagonal, update = values[:, None] * (1 - RHO[:, None]), burdens[:, None] * RHO[:, None]
    mixtures = Mixtures.of(*(each.reshape(-1, values.shape[1]) for each in (diagonal, update)))
    statistics = np.outer(squares, 1 - RHO) + np.outer(totals**2, RHO)
    by_rho = p_from_log(mixtures.log_tail(statistics.ravel())).reshape(statistics.shape)
    # Where the alleles cancel exactly there is no burden to test, and SKAT-O is SKAT.
    variance = burdens.sum(axis=1)
    has_burden = variance > LEAST_EIGENVALUE
    burden = normal_p(totals * np.sqrt(reciprocal(variance * has_burden)))
    optimal, least = by_rho[:, 0].copy(), by_rho.min(axis=1)
    limits, plain = _thresholds(diagonal, update, least), least > PLAIN_P
    for rows, nodes in ((has_burden & plain, PLAIN_TAIL_NODES), (has_burden & ~plain, TAIL_NODES)):
        if rows.any():
            optimal[rows] = _any_exceeds(
                limits[rows], least[rows], values[rows], burdens[rows], nodes
            )
    optimal = np.where(least > SMALLEST_P, optimal.clip(least, RHO.size * least), least)
    return np.column_stack([burden, by_rho[:, 0], optimal.clip(max=1)])


def _thresholds(diagonal: Array, update: Array, p: Array) -> Array:
    """The upper p-quantile of each mixture, by matching its mean, variance and kurtosis."""
    from scipy.special import chdtri

    # The traces of the powers of diag(d) + a aᵀ.
    m0, m1, m2, m3 = ((update * diagonal**power).sum(axis=-1) for power in range(4))
    squares = np.square(diagonal)
    first = diagonal.sum(axis=-1) + m0
    second = squares.sum(axis=-1) + 2 * m1 + m0**2
    fourth = np.vecdot(squares, squares) + 4 * (m3 + m0 * m2 + m0**2 * m1) + 2 * m1**2 + m0**4
    freedom = second**2 / fourth
    return first + (chdtri(freedom, p[:, None]) - freedom) * np.sqrt(second / freedom)


def _any_exceeds(
    thresholds: Array, least: Array, values: Array, burdens: Array, tail_nodes: int
) -> Array:
    """The chance that some rho's statistic passes the threshold that it has for p = `least`.

    Each statistic is tau u² + (1 - rho) R, where the standard normal u is the burden score and R
    is a mixture that is taken to be independent of it.
    """
    variance = burdens.sum(axis=1, keepdims=True)
    shares = burdens / variance
    taken = values * shares
    along, left = taken.sum(axis=1, keepdims=True), values - taken
    mean = left.sum(axis=1, keepdims=True)
    # Sums of positive terms, as the burden may take nearly all there is.
    pairs = np.vecdot(taken[:, 1:], taken.cumsum(axis=1)[:, :-1])
    deviation = np.sqrt(2 * np.vecdot(left, left) + 4 * pairs)[:, None]
    extra = 4 * np.vecdot(shares, np.square(values - along))[:, None]
    shrinkage = deviation / np.sqrt(deviation**2 + extra)

    # R must pass the least of the lines heights - slopes u². Below `floor`, it is sure to.
    floor = np.maximum(mean - LOWEST_DEVIATIONS * deviation, 0)
    heights = mean + (thresholds / (1 - RHO) - mean) * shrinkage - floor
    slopes = (RHO / (1 - RHO) * variance + along) * shrinkage
    end = (heights / slopes).min(axis=1, keepdims=True).clip(0)
    # It has no real chance to pass `ceiling` (Laurent and Massart 2000, lemma 1).
    rest, depth = Mixtures.of(values, -taken), NEGLIGIBLE_LOG - np.log(least[:, None])
    ceiling = mean + deviation * np.sqrt(2 * depth) + 2 * rest.largest[:, None] * depth
    span = heights.min(axis=1, keepdims=True).clip(1e-6 * deviation, ceiling - floor)
    start = ((heights - span) / slopes).min(axis=1, keepdims=True).clip(0)

    # R's log tail is smooth in the square root of its argument, so a few values of it serve.
    nodes, to_coefficients = chebyshev(tail_nodes)
    rest = rest.take(np.repeat(np.arange(len(values)), tail_nodes))
    tails = rest.log_tail((floor + span * np.square((nodes + 1) / 2)).ravel())
    coefficients = tails.reshape(-1, tail_nodes) @ to_coefficients

    u, weights = _panels(heights, slopes, start, end)
    lowest = (heights[..., None] - slopes[..., None] * u**2).reshape(len(values), -1)
    logs = interpolate(coefficients, 2 * np.sqrt((lowest / span).clip(0, 1)) - 1)
    inside = (np.exp(logs.reshape(u.shape) - u**2 / 2) * weights).sum(axis=(1, 2))
    return normal_p(np.sqrt(end[:, 0])) + np.sqrt(2 / np.pi) * inside


def _panels(heights: Array, slopes: Array, start: Array, end: Array) -> tuple[Array, Array]:
    """Nodes and weights (G, rho, nodes) in u, where each line is the least and u² is in range."""
    # The slopes rise with rho, so a line gives way at its first crossing with a later one.
    later = np.triu(np.ones((RHO.size, RHO.size), bool), 1)
    rise, run = heights[:, None] - heights[..., None], slopes[:, None] - slopes[..., None]
    crossings = np.divide(rise, run, out=np.full(rise.shape, np.inf), where=later)
    stops = np.sqrt(np.maximum.accumulate(crossings.min(axis=2), axis=1).clip(start, end))
    widths = np.diff(stops, axis=1, prepend=np.sqrt(start))[..., None]
    # Nodes crowd towards a panel's end, where the tail can have a square-root corner.
    steps, weights = gauss_legendre(PANEL_NODES)
    return stops[..., None] - widths * steps**2, widths * 2 * steps * weights
