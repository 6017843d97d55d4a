"""Sums over frequencies as sums over poles, whose cost does not depend on the damping.

The inner product of a stable f with r/(s − pole) is r·f(−pole): one sample, at the mirror image.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyval
from scipy import sparse

from optlti.algorithms.closed_loop import ClosedLoop
from optlti.core.checks import Array
from optlti.design.networks.frequencies import Covariances, Frequencies, Panel
from optlti.numerics.exact import Polynomial

#: With more states in a mode than this, frequencies are mostly fewer than poles.
LOW_ORDER = 6

#: A mode whose poles nearly merge is taken as the mean of two whose p(0) is off by this share.
_NUDGE = 1e-6

#: The entries of a table over frequencies that are formed at a time.
_ENTRIES = 2**19


def suits(loop: ClosedLoop, leaders: bool) -> bool:
    """Return whether `Resonant` serves. In the case left out, it would be 0/0 for a pole at 0."""
    passes = leaders and any(slope for _, slope in loop.N)
    return loop.order <= LOW_ORDER and (loop.continuous or not passes)


class Samples(NamedTuple):
    """p, N by channel and v by mode, in units that make the largest v, which is `sizes`, one.

    The last axis is the point.
    """

    p: Array
    N: Array
    v: Array
    sizes: Array


class Mirrors:
    """The poles of the modes at `values`, in the half plane, but for those of the modes `apart`.

    A mode is h = (N[0] + λ·N[1])·v in each channel, with v = 1/(p[0] + λ·p[1]). All of these are
    divided by a power of s + unit, so that v falls as 1/s. One pole stands for a conjugate pair.
    """

    def __init__(self, frequencies: Frequencies, values: Array, apart: Array | None = None) -> None:
        self.frequencies, self.values = frequencies, values
        self.apart = np.zeros(len(values), dtype=bool) if apart is None else apart
        p, N, order = frequencies.polynomials[:2], frequencies.polynomials[2:], 0
        if not (loop := frequencies.loop).continuous:  # the measure of the circle is 2/|1 ± s|²
            if order := int(any(x(1) != 0 for x in N)):
                p = [x * Polynomial([1, 1]) for x in p]
            else:
                N = [x // Polynomial([1, -1]) for x in N]
        order += loop.order
        self._table = np.array([[float(x[k]) for x in (*p, *N)] for k in range(order + 1)])
        self._table[:, 2:] *= 1 if loop.continuous else 2**0.5

        owner = np.flatnonzero(~self.apart)
        rows = self._table[:, 0] + values[owner, None] * self._table[:, 1]
        z = _roots(rows)
        distances = abs(z[..., None] - z[:, None]) / abs(z[..., None] + z[:, None].conj())
        merged = (distances + np.eye(order)).prod(axis=2).min(axis=1) < _NUDGE**0.5 / 2
        nudged = np.repeat(rows[merged], 2, axis=0)
        nudged[:, 0] *= np.resize([1 - _NUDGE, 1 + _NUDGE], len(nudged))
        leading = np.r_[rows[~merged, -1], nudged[:, -1]][:, None]
        z, owner = (
            np.vstack([z[~merged], _roots(nudged)]),
            np.r_[owner[~merged], owner[merged].repeat(2)],
        )
        slopes = leading * (z[..., None] - z[:, None] + np.eye(order)).prod(axis=2)
        kept = z.imag >= 0
        #: The poles, and the mode of each.
        self.poles, self.owner = z[kept], owner[kept.nonzero()[0]]
        shares = (1 + (self.poles.imag > 0)) / np.bincount(owner)[self.owner] / slopes[kept]
        own = (leading * (-z[..., None] - z[:, None]).prod(axis=2))[kept]
        self._own = own / (frequencies.unit - self.poles) ** (order - 1)
        #: The residues of v, and of h in each channel.
        self.residues = shares * (self.poles + frequencies.unit) ** (order - 1)
        N = polyval(self.poles, self._table[:, 2:])
        self.weights = shares * (N[::2] + values[self.owner] * N[1::2])

    def at(self, points: Array) -> Samples:
        """Return the samples at these points."""
        found = polyval(points, self._table)
        found /= (points + self.frequencies.unit) ** (len(self._table) - 2)
        v = self.values[:, None] * found[1]
        v += found[0]
        sizes = abs(v).min(axis=0)
        found /= sizes
        N = np.array([found[2::2], found[3::2]])
        return Samples(found[:2], N, np.divide(sizes, v, out=v), 1 / sizes)

    @cached_property
    def images(self) -> Samples:
        """The samples at the mirror images."""
        found, own = self.at(-self.poles), self.values[self.owner]
        # Near a mode's own λ, p cancels as far as it is lightly damped, unless it is a product.
        j, k = np.nonzero(abs(self.values[:, None] - own) < 1e-4 * own)
        moved = (self.values[j] - own[k]) * found.p[1, k]
        found.v[j, k] = 1 / (self._own[k] * found.sizes[k] + moved)
        return found

    @cached_property
    def K(self) -> Array:
        """The covariance of each two modes; zero in the columns of those that are apart."""
        constant, slope = (self.weights * self.images.N).sum(axis=1)
        return self._by_mode((constant + self.values[:, None] * slope) * self.images.v)

    def covariances(self) -> Covariances:
        """Return those of the modes."""
        (p, N, v, _), scales = self.images, np.full(len(self.values), np.inf)
        rising = self._by_mode((self.weights * (N[1] * p[0] - N[0] * p[1])).sum(axis=0) * v * v)
        own = abs(p[1] * v[self.owner, np.arange(len(self.owner))])
        np.minimum.at(scales, self.owner, 1 / (own + 1e-300))
        return Covariances(self.values, (self.K + self.K.T) / 2, rising, scales)

    def _by_mode(self, terms: Array) -> Array:
        return terms.real @ sparse.eye_array(len(terms), format="csr")[self.owner]


class Resonant:
    """The scores of `Transfer`, at a cost for each candidate of n·(poles + frequencies).

    With a change D to H, the variance gains 2⟨D, H⟩ + ‖D‖². The first is a sum over the mirror
    images. The second needs frequencies, but only |Bᵀv|² and |Cᵀv|² there, and those are sums of
    simple fractions whose residues the mirror images give too. The modes that are apart are
    unstable, or a network's average; they count as a part of D, which cancels them.
    """

    def __init__(
        self, mirrors: Mirrors, panels: Sequence[Panel], W: Array, M: Array, is_rough: bool
    ) -> None:
        self._mirrors, self.covariances = mirrors, mirrors.covariances
        self._nu, self._weights = np.hstack([*map(mirrors.frequencies.nodes, panels)])
        self._type = np.float32 if is_rough and not mirrors.apart.any() else np.float64
        units = [S.diagonal().max() or 1.0 for S in (W, M)]
        self._sides, self._unit = (W / units[0], M / units[1]), math.prod(units)

    @property
    def variance(self) -> float:
        """The variance as it is now, without the modes that are apart."""
        K = self._mirrors.K * ~self._mirrors.apart[:, None]
        return self._unit * float(np.vdot(K, np.multiply(*self._sides)))

    def _low(self, Z: Array) -> Array:
        return np.ascontiguousarray(Z, np.result_type(self._type, np.complex64))

    @cached_property
    def _tables(self) -> list[Array]:
        """The v of the mirror images, and that times the pole's column of W, and of M."""
        v, owner = self._mirrors.images.v, self._mirrors.owner
        return [self._low(x) for x in (v, *(S.take(owner, axis=1) * v for S in self._sides))]

    def changes(self, E: Array, leaders: bool) -> Array:
        """Return what each row e of E adds to the `variance`, as an edge or as a leader."""
        mirrors, E, z = self._mirrors, E.astype(self._type), self._mirrors.poles
        images, owner, apart = mirrors.images, mirrors.owner, np.flatnonzero(mirrors.apart)
        # D is gain·Cᵀv·vᵀB with v = e/p, plus a term φ·Cᵀu·uᵀB for each of these directions u.
        passes, squares = bool(leaders and images.N[1].any()), E * E
        directions = [np.eye(1, E.shape[1], k) for k in apart.tolist()] + [E] * passes
        seen = [[u @ S for S in self._sides] for u in directions]

        def gains(samples: Samples, v: Array) -> tuple[Array, Array, list[Array]]:
            """Return the gain as a fraction, and each φ."""
            (p, N, *_), below = samples, _times(squares, v)
            phi = [(N[0] + mirrors.values[k] * N[1]) * v[k] for k in apart]
            if not leaders:
                size = 1 + abs(p[1])
                below *= self._low(p[1] / size)
                below += self._low(1 / size)
                return (N[1] * p[0] - N[0] * p[1]) / size, below, phi
            if passes:
                return N[1] * p[0] / p[1] - N[0], below, [*phi, -N[1] / p[1]]
            return -N[0], below, phi

        above, below, phi = gains(images, self._tables[0])
        x, y = (_times(E * ~mirrors.apart, table) for table in self._tables[1:])
        along = E.take(owner, axis=1)
        residues = (along * x).view(self._type), (along * y).view(self._type)
        if len(apart):
            x += E[:, apart] @ self._tables[1][apart]
            y += E[:, apart] @ self._tables[2][apart]
        found = 2 * _summed(x * y / below, (mirrors.weights * above).sum(axis=0))
        for (Wu, Mu), f in zip(seen, phi, strict=True):
            found += 2 * (Wu * Mu)[:, owner] @ (mirrors.weights * f).sum(axis=0).real

        tops = (-2 * z * mirrors.residues * images.sizes).conj()
        for start in range(0, len(self._nu), run := _ENTRIES // max(E.shape)):
            nu, weights = self._nu[start : start + run], self._weights[start : start + run]
            samples = mirrors.at(1j * nu)
            above, below, phi = gains(samples, v := self._low(samples.v))
            fractions = tops / ((nu[:, None] ** 2 + (z * z).conj()) * samples.sizes[:, None] ** 2)
            fractions = self._low(fractions).view(self._type).T
            powers = [x @ fractions for x in residues]
            for k, (both, f) in enumerate(zip(seen, phi, strict=True)):
                across = [_times(E * Su, v) for Su in both]
                found += 2 * _summed(across[0] * across[1] / below, _dot(above, f, weights))
                for u, g in zip(directions, phi, strict=True):
                    found += _dot(f, g, weights).sum().real * np.vecdot(both, u).prod(axis=0)
                if k < len(apart):
                    own = np.outer(E[:, apart[k]], v[apart[k]].conj())
                    for power, whole, Su in zip(powers, across, both, strict=True):
                        power += (own * (2 * whole - (E[:, apart] * Su[:, apart]) @ v[apart])).real
            size = abs(below)
            found += _summed(powers[0] / size * powers[1] / size, _dot(above, above, weights).real)
        return self._unit * found


def _times(X: Array, Z: Array) -> Array:
    return (X.astype(Z.real.dtype, copy=False) @ Z.view(Z.real.dtype)).view(Z.dtype)


def _summed(X: Array, weights: Array) -> Array:
    """Return the real part of X·weights, in the precision of X whatever the size of the weights."""
    size = abs(weights).max(initial=0) or 1.0
    return size * (X @ (weights / size).astype(X.dtype)).real.astype(float)


def _dot(first: Array, second: Array, weights: Array) -> Array:
    return (first * second.conj()).sum(axis=0) * weights


def _roots(rows: Array) -> Array:
    """Return those of each polynomial, whose coefficients ascend."""
    companions = np.zeros((len(rows), 1, 1)) + np.eye(rows.shape[1] - 1, k=-1)
    companions[:, 0] = -rows[:, -2::-1] / rows[:, -1:]
    return np.linalg.eigvals(companions).astype(complex)
