"""Tails of sums of weighted chi-squares, accurate in relative terms however small they are.

The weights are the eigenvalues of diag(d) ± a aᵀ. They are never computed: the determinant lemma
gives the moment generating function M from d and a², so one eigendecomposition serves all the
mixtures of SKAT-O. M is inverted along a contour through its saddle point.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from jointpls_engine.linalg.algebra import Array, Mask, Members, reciprocal
from jointpls_engine.linalg.passes import chunks

# The midpoint rule along s(t) = c + sigma (i sinh t + (cosh t - 1) / 2) keeps about seven digits.
STEP = 0.15
_T = STEP * (np.arange(32) + 0.5)
PATH = 1j * np.sinh(_T) + (np.cosh(_T) - 1) / 2
TANGENT = 1j * np.cosh(_T) + np.sinh(_T) / 2
SADDLE_BISECTIONS, ROOT_BISECTIONS = 12, 30
PATH_CELLS = 1 << 16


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
