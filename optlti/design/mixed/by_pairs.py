"""The variance Σ G[i, j]·K(λᵢ, λⱼ), where only the rational function K depends on the member."""

import math
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from optlti.algorithms.boundary import half_plane
from optlti.algorithms.closed_loop import ClosedLoop, Pair, determinant
from optlti.core.checks import Array
from optlti.numerics.exact import Exact, Polynomial, rational
from optlti.numerics.poles import EPS
from optlti.spectra.modes import Modes
from optlti.spectra.points import Points
from optlti.systems.form import Weight
from optlti.systems.wiring import Wiring

Ends: TypeAlias = tuple[tuple[Exact, Exact], tuple[Exact, Exact]]

#: A sum is given up if rounding may have moved it by more than this share.
_ACCURATE = 1e-9

#: The pairs are taken about this many at a time, which stay in the cache.
_TILE = 2**14


class Channels(NamedTuple):
    """The transfer functions N/p of a loop, as a `ClosedLoop` has them."""

    p: Pair
    N: list[Pair]
    order: int
    continuous: bool


class Covariance:
    """K(λ, μ) = (U·above·Uᴴ)/(U·below·Uᴴ), for modes with these `affine` ends and shares."""

    def __init__(self, loop: ClosedLoop | Channels, ends: Ends, shares: list[Array]) -> None:
        self.above, self.below = above, below = _covariance(loop, ends)
        U = np.vander(shares[1], len(below), True) * np.vander(shares[0], len(below))
        self.U, V, size = U, U.conj(), abs(U)
        bottom = (U @ below * V).sum(axis=1).real
        #: K of each mode with itself, and its error. No pair is worse than its two modes are.
        self.own = own = (U @ above * V).sum(axis=1).real / bottom
        spread = (size @ abs(above) * size + abs(own)[:, None] * (size @ abs(below)) * size).sum(1)
        self.errors = EPS * abs(spread / bottom)


class PairSums:
    """The weights G that a wiring gives the pairs of distinct modes, each pair and its mirror once.

    If only one side mixes the modes, or neither, G is diagonal.
    """

    def __init__(self, wiring: Wiring, weight: Weight) -> None:
        general = [side for side in wiring.normal if side.power is None]
        modes = general[0].coordinates[0] if general else wiring.problem.spectrum.modes()
        is_real = not isinstance(modes, Points)
        _, first, owner = np.unique(
            modes.low + 1j * abs(modes.high), return_index=True, return_inverse=True
        )
        self._ends, self._shares = affine(modes[first])
        self._tiles: list[tuple[slice, bool, Array]] = []
        if len(general) < 2:
            own = (abs(general[0].coordinates[1]) ** 2).sum(axis=1) if general else modes.weights
            self._own = self._sizes = np.bincount(owner, own * weight.root(modes.values) ** 2)
            return
        G = wiring.mixing.gram * np.outer(*[weight.root(modes.values)] * 2)
        self._own, self._sizes = 0 * first, np.bincount(owner, abs(G).sum(axis=1))
        is_below = modes.high < 0
        P, F = (
            sparse.csr_array((1.0 * marks, (owner, np.arange(len(owner)))))
            for marks in (~is_below, is_below)
        )
        same = P @ G @ P.T + (F @ G @ F.T).conj()
        self._add(same.real if is_real else same, False)
        if is_below.any():
            self._add(P @ G @ F.T + (F @ G @ P.T).conj(), True)

    def _add(self, G: Array, is_mirrored: bool) -> None:
        """Keep the upper triangle of the weights of K(λ, μ), or those of K(λ, μ̄)."""
        upper, start = np.triu(G) + np.triu(G.T if is_mirrored else G.conj().T, 1), 0
        while start < len(G):
            rows = slice(start, start + max(1, _TILE // (len(G) - start)))
            self._tiles.append((rows, is_mirrored, upper[rows, start:].copy()))
            start = rows.stop

    def __call__(self, loop: ClosedLoop) -> float | None:
        """Return the variance of a stable loop, or None if too much cancels."""
        K = Covariance(loop, self._ends, self._shares)
        U, V, left, total = K.U, K.U.conj(), K.U @ K.below, float(self._own @ K.own)
        for rows, is_mirrored, G in self._tiles:
            right = (U if is_mirrored else V)[rows.start :]
            shares = left[rows] @ right.T
            np.divide(G, shares, out=shares)
            total += (U[rows] @ K.above * (shares @ right)).sum().real
        return total if self._sizes @ K.errors < _ACCURATE * total < math.inf else None


def affine(modes: Modes) -> tuple[Ends, list[Array]]:
    """Return two pairs, and for each mode the shares of them that add up to (1, λ)."""
    m, L = rational(modes.m), rational(modes.L)
    if isinstance(modes, Points):
        upper = modes.low + 1j * abs(modes.high)
        return ((Exact(1), Exact(0)), (Exact(0), L)), [np.ones(len(modes)), upper / modes.L]
    return ((Exact(1), m), (Exact(1), L)), list(modes.shares())


def _covariance(loop: ClosedLoop | Channels, ends: Ends) -> list[Array]:
    """Return K as a fraction of two tables of coefficients, in the second share over the first.

    In the half plane, N(w)·N′(−w) = x(w)·p′(−w) + y(w)·p(w), and K is the leading coefficient of x
    over that of p. Cramer's rule gives it. The two variables are packed into the powers of one.
    """
    p, n = loop.p, loop.order
    if not loop.continuous and any(part[n] for N in loop.N for part in N):
        p, n = (p[0].left_shift(1), p[1].left_shift(1)), n + 1  # a step later, with no feedthrough

    def both(pair: Pair, degree: int) -> tuple[list[Polynomial], list[Polynomial]]:
        at = [half_plane(pair[0] * c + pair[1] * d, degree, loop.continuous) for c, d in ends]
        terms = [(at[0][k], at[1][k]) for k in range(degree + 1)]
        other = (Polynomial([a, *[0] * n, b]) * (-1) ** k for k, (a, b) in enumerate(terms))
        return [Polynomial(list(term)) for term in terms], list(other)

    zero = Polynomial()
    product = [zero] * (2 * n - 1)
    for first, second in (both(N, n - 1) for N in loop.N):
        for i, j in np.ndindex(n, n):
            product[i + j] = product[i + j] + first[i] * second[j]
    own, other = ([[zero] * k + x + [zero] * (n - 1 - k) for k in range(n)] for x in both(p, n))
    minor = [row[: 2 * n - 1] for row in (*other[:-1], product, *own[:-1])]
    above, below = determinant(minor) * (1 if loop.continuous else 2), determinant(other + own)
    unit = max(map(abs, below.coeffs()))
    return [
        np.array([float(part[k] / unit) for k in range((n + 1) ** 2)]).reshape(n + 1, n + 1).T
        for part in (above, below)
    ]
