"""What one more edge or leader does to the transfer function, summed mostly over poles."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from optlti.core.checks import Array
from optlti.design.networks.frequencies import Frequencies, Panel
from optlti.design.networks.mirrors import LOW_ORDER, Mirrors, Samples
from optlti.numerics.pairs import applied

#: Simple fractions cancel if the poles of a mode, but for one, multiply to this far from the unit.
_SPREAD = 1e5

#: The entries of a table over frequencies that are formed at a time.
_ENTRIES = 2**19


def suits(frequencies: Frequencies, values: Array, leaders: bool) -> bool:
    """Return whether `Resonant` serves for modes like those at `values`."""
    loop = frequencies.loop
    passes = leaders and any(slope for _, slope in loop.N)
    if loop.order > LOW_ORDER or (passes and not loop.continuous):  # 0/0 for a pole at 0
        return False
    speeds = abs(np.tan(frequencies.angles(values) / 2)) + 1e-300
    return bool(np.sort(abs(np.log(speeds)))[:, :-1].sum(axis=1).max() < math.log(_SPREAD))


class Resonant:
    """The scores of `Quadrature`, at a cost for each candidate of n·(poles + frequencies).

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
        self._sides = W, M

    @property
    def variance(self) -> float:
        """The variance as it is now, without the modes that are apart."""
        K = self._mirrors.K * ~self._mirrors.apart[:, None]
        return float(np.vdot(K, np.multiply(*self._sides)))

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
            (p, N, *_), below = samples, applied(squares, v)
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
        x, y = (applied(E * ~mirrors.apart, table) for table in self._tables[1:])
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
                across = [applied(E * Su, v) for Su in both]
                found += 2 * _summed(across[0] * across[1] / below, _dot(above, f, weights))
                for u, g in zip(directions, phi, strict=True):
                    found += _dot(f, g, weights).sum().real * np.vecdot(both, u).prod(axis=0)
                if k < len(apart):
                    own = np.outer(E[:, apart[k]], v[apart[k]].conj())
                    for power, whole, Su in zip(powers, across, both, strict=True):
                        power += (own * (2 * whole - (E[:, apart] * Su[:, apart]) @ v[apart])).real
            size = abs(below)
            found += _summed(powers[0] / size * powers[1] / size, _dot(above, above, weights).real)
        return found


def _summed(X: Array, weights: Array) -> Array:
    """Return the real part of X·weights, in the precision of X whatever the size of the weights."""
    size = abs(weights).max(initial=0) or 1.0
    return size * (X @ (weights / size).astype(X.dtype)).real.astype(float)


def _dot(first: Array, second: Array, weights: Array) -> Array:
    return (first * second.conj()).sum(axis=0) * weights
