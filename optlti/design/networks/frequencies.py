"""The variance as a weighted sum over frequencies, at each of which a mode is a fraction in λ."""

from functools import cache
from typing import NamedTuple

import numpy as np

from optlti.algorithms.boundary import half_plane
from optlti.algorithms.closed_loop import ClosedLoop
from optlti.core.checks import Array
from optlti.numerics.exact import Polynomial, rational

#: Bisections of a panel of frequencies, at most.
_DEPTH = 48


class Rule(NamedTuple):
    """Samples of h = (N[0] + λ·N[1])/(p[0] + λ·p[1]), scaled so that Σ|h|² is a mode's variance.

    The last axis is the frequency; each channel of the loop counts as further frequencies.
    """

    p: Array
    N: Array

    def at(self, values: Array) -> tuple[Array, Array]:
        """Return h and 1/p, with a row for each frequency and a column for each λ."""
        inverse = 1 / (self.p[0, :, None] + self.p[1, :, None] * values)
        return (self.N[0, :, None] + self.N[1, :, None] * values) * inverse, inverse

    @property
    def slope(self) -> Array:
        """The derivative of h by λ, times p²."""
        return self.N[1] * self.p[0] - self.N[0] * self.p[1]

    def gradient(self, values: Array, W: Array, M: Array) -> tuple[float, Array]:
        """Return J = Σ K ∘ W ∘ M and its derivative by Λ, where W = BBᵀ and M = CᵀC.

        All are in the eigenbasis. K is the covariance of two modes; its divided differences enter.
        """
        h, inverse = self.at(values)
        slopes = self.slope[:, None] * inverse**2
        parts = np.vstack([h.real, h.imag])
        K, rising = parts.T @ parts, np.vstack([slopes.real, slopes.imag]).T @ parts
        gaps = values[:, None] - values
        # Nearer than this, a derivative is more accurate than a difference.
        reach = 1e-5 * np.sqrt(K.diagonal() / ((abs(slopes) ** 2).sum(axis=0) + 1e-300))
        close = abs(gaps) <= np.minimum.outer(reach, reach)
        found = ((K * M) @ W - M @ (K * W)) / np.where(close, 1, gaps)
        first, second, (i, j) = rising * M, rising * W, np.nonzero(close)
        if len(i) > 4 * len(values):
            found[i, j] = (first @ W + M @ second.T)[i, j] / 2
        else:
            found[i, j] = (np.vecdot(first[i], W[j]) + np.vecdot(M[i], second[j])) / 2
        return float((K * W * M).sum()), 2 * found


class Frequencies:
    """Gauss rules with `points` nodes on panels that are short beside their distance to a pole."""

    def __init__(self, loop: ClosedLoop, typical: float, points: int) -> None:
        self._loop, self._gauss = loop, np.polynomial.legendre.leggauss(points)
        self._polynomials = [
            half_plane(part, loop.order, loop.continuous)
            for pair in (loop.p, *loop.N)
            for part in pair
        ]
        #: The frequency ν = unit·tan(θ/2) runs over the axis as θ goes from 0 to π.
        self._unit = (
            (abs(self._poles(np.array([typical]))).max() or 1.0) if loop.continuous else 1.0
        )
        self._panel = cache(self._sample)

    def _poles(self, values: Array) -> Array:
        n = self._loop.order
        return np.linalg.eigvals(self._loop.at_each(values)[:, :n, :n])

    def rule(self, values: Array) -> Rule:
        """Return a rule for the modes at these λ."""
        z = self._poles(values).ravel().astype(complex)
        if self._loop.continuous:
            z = z[z.real < 0]
            z = (self._unit + z) / (self._unit - z)
        z = z[(z.imag >= 0) & (abs(z) > 1e-3) & (abs(z) < 1)]
        singular, panels, open_ones = -1j * np.log(z), [], np.array([0.5])
        for depth in range(1, _DEPTH + 1):
            half = 0.5**depth
            distances = abs(np.pi * open_ones[:, None] - singular).min(axis=1, initial=np.inf)
            short = (2 * np.pi * half < distances) & (self._loop.order * half < 2)
            short |= depth == _DEPTH
            panels += [self._panel(centre, half) for centre in open_ones[short].tolist()]
            open_ones = np.add.outer(open_ones[~short], [-half / 2, half / 2]).ravel()
            if not len(open_ones):
                break
        p, *N = np.hstack(panels).reshape(len(self._polynomials) // 2, 2, -1)
        return Rule(np.tile(p, len(N)), np.hstack(N))

    def _sample(self, centre: float, half: float) -> Array:
        """Evaluate the polynomials exactly, since those of a long delay cancel."""
        nodes, weights = self._gauss
        slopes = np.tan(np.pi / 2 * (centre + half * nodes))
        weights = (
            half * weights * (self._unit * (1 + slopes**2) / 2 if self._loop.continuous else 1)
        )
        columns = []
        for nu in (self._unit * slopes).tolist():
            x = rational(nu)
            rests = [part % Polynomial([x * x, 0, 1]) for part in self._polynomials]
            size = abs(rests[0][0]) + abs(rests[0][1]) * x + abs(rests[1][0])
            columns.append([complex(float(r[0] / size), float(r[1] * x / size)) for r in rests])
        samples = np.array(columns).T
        samples[2:] *= np.sqrt(weights)
        return samples


def eigenbasis(laplacian: Array, without_average: bool) -> tuple[Array, Array]:
    """Return the eigenvalues, ascending, and orthonormal eigenvectors as columns."""
    if not without_average:
        return np.linalg.eigh(laplacian)
    lift = 2 * abs(laplacian).sum(axis=1).max() / len(laplacian)
    values, vectors = np.linalg.eigh(laplacian + lift)
    return values[:-1], vectors[:, :-1]
