"""The variance as a weighted sum over frequencies, at each of which a mode is a fraction in λ."""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple, TypeAlias

import numpy as np

from optlti.algorithms.boundary import half_plane
from optlti.algorithms.closed_loop import ClosedLoop
from optlti.core.checks import Array
from optlti.numerics.exact import Polynomial, rational

#: The centre and half the length of a range of θ/π, and its number of nodes.
Panel: TypeAlias = tuple[float, float, int]

#: The most nodes of a panel, and the half length at which it is no longer split.
_POINTS, _SHORTEST = 16, 1e-14

_gauss = cache(np.polynomial.legendre.leggauss)


class Covariances(NamedTuple):
    """K, of each two modes, with its derivative by the first λ, and the `scales` of that change."""

    values: Array
    K: Array
    rising: Array
    scales: Array

    def gradient(self, B: Array, C: Array) -> tuple[float, Array]:
        """Return J = Σ K ∘ W ∘ M and its derivative by Λ, where W = BᵀB and M = CᵀC.

        All are in the eigenbasis. The divided differences of K enter.
        """
        values, K, rising, scales = self
        W, M, gaps = B.T @ B, C.T @ C, values[:, None] - values
        # Nearer than this, a derivative is more accurate than a difference.
        close = abs(gaps) <= 1e-5 * np.minimum.outer(scales, scales)
        found = (K * M) @ B.T @ B if 2 * len(B) < len(W) else (K * M) @ W
        found -= C.T @ (C @ (K * W)) if 2 * len(C) < len(M) else M @ (K * W)
        found /= np.where(close, 1, gaps)
        first, second, (i, j) = rising * M, rising * W, np.nonzero(close)
        if len(i) > 4 * len(values):
            found[i, j] = (first @ W + M @ second.T)[i, j] / 2
        else:
            found[i, j] = (np.vecdot(first[i], W[j]) + np.vecdot(M[i], second[j])) / 2
        return float((K * W * M).sum()), 2 * found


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

    def covariances(self, values: Array) -> Covariances:
        """Return those of the modes at these λ."""
        h, inverse = self.at(values)
        slopes = self.slope[:, None] * inverse**2
        parts = np.vstack([h.real, h.imag])
        K, rising = parts.T @ parts, np.vstack([slopes.real, slopes.imag]).T @ parts
        scales = np.sqrt(K.diagonal() / ((abs(slopes) ** 2).sum(axis=0) + 1e-300))
        return Covariances(values, K, rising, scales)


class Frequencies:
    """Gauss rules on panels, each with as many nodes as the nearest pole asks for.

    The frequency ν = unit·tan(θ/2) runs over the axis as θ goes from 0 to π.
    """

    def __init__(self, loop: ClosedLoop, typical: float) -> None:
        self.loop, self._panel = loop, cache(self._sample)
        #: The constant and the slope of p, and then of each N, in the half plane.
        self.polynomials = [
            half_plane(part, loop.order, loop.continuous)
            for pair in (loop.p, *loop.N)
            for part in pair
        ]
        self.unit = (abs(self._poles(np.array([typical]))).max() or 1.0) if loop.continuous else 1.0

    def _poles(self, values: Array) -> Array:
        n = self.loop.order
        return np.linalg.eigvals(self.loop.at_each(values)[:, :n, :n]).astype(complex)

    def angles(self, values: Array) -> Array:
        """Return the θ of the poles, with a row for each λ."""
        z = self._poles(values)
        if self.loop.continuous:
            z = (self.unit + z) / (self.unit - z)
        return abs(np.angle(z)) + 1j * abs(np.log(np.maximum(abs(z), 1e-3)))

    def swept(self, ranges: Sequence[Array], most: int) -> tuple[Array, bool]:
        """Return angles that stand for all λ in the ranges, each of which is given by a few.

        They are refined until a pole moves by about its damping from one to the next. Also return
        whether the `most` values of λ sufficed; if not, the poles count as more damped.
        """
        steps = np.vstack([np.c_[x[:-1], x[1:]] for x in ranges])
        ends = np.vstack([np.stack([x[:-1], x[1:]], 1) for x in map(self.angles, ranges)])
        found: list[Array] = []
        while True:
            moved = abs(ends[..., None] - ends[:, ::-1, None]).min(axis=-1) / 1.5
            wide = (moved > ends.imag).any(axis=(1, 2)) & (
                np.diff(steps)[:, 0] > 1e-9 * steps[:, 1]
            )
            if not wide.any() or sum(map(len, found)) + len(wide) + wide.sum() > most:
                found.append(ends.real + 1j * np.maximum(ends.imag, moved))
                return np.unique(np.vstack(found)), not wide.any()
            found.append(ends[~wide])
            middles = steps[wide].mean(axis=1)
            steps, ends = _halves(steps[wide], middles), _halves(ends[wide], self.angles(middles))

    def panels(self, angles: Array, accuracy: float) -> list[Panel]:
        """Return panels that integrate to this accuracy what has poles at these θ."""

        def split(centre: float, half: float, poles: Array) -> list[Panel]:
            # The error falls with the width of the ellipse that has its foci at the two ends.
            x, both = (
                np.append(poles / np.pi, centre + 1.3j / self.loop.order),
                1 + (centre == half),
            )
            axes = (abs(x - centre - half) + abs(x - centre + (2 * both - 1) * half)) / (
                2 * both * half
            )
            width = 2 * both * math.acosh(max(axes.min(), 1 + 1e-9))
            count = math.ceil(-math.log(accuracy) / width)
            if count <= _POINTS or half < _SHORTEST:
                return [(centre, half, min(max(count, 2), _POINTS))]
            near = poles[axes[:-1] < 3]
            return [x for k in (-half / 2, half / 2) for x in split(centre + k, half / 2, near)]

        return split(0.5, 0.5, angles.ravel())

    def nodes(self, panel: Panel) -> tuple[Array, Array]:
        """Return the ν, and the weights of dν/π."""
        centre, half, count = panel
        nodes, weights = _gauss(count)
        if centre == half:  # half of an even rule, which stays clear of a network's pole at 0
            centre, half, (nodes, weights) = 0, 2 * half, (x[count:] for x in _gauss(2 * count))
        slopes = np.tan(np.pi / 2 * (centre + half * nodes))
        return self.unit * slopes, half * weights * self.unit * (1 + slopes**2) / 2

    def rule(self, panels: Sequence[Panel]) -> Rule:
        """Return the rule on these panels."""
        p, *N = np.hstack([self._panel(x) for x in panels]).reshape(len(self.loop.N) + 1, 2, -1)
        return Rule(np.tile(p, len(N)), np.hstack(N))

    def _sample(self, panel: Panel) -> Array:
        """Evaluate the polynomials exactly, since those of a long delay cancel."""
        (nodes, weights), columns = self.nodes(panel), []
        for nu in nodes.tolist():
            x = rational(nu)
            rests = [part % Polynomial([x * x, 0, 1]) for part in self.polynomials]
            size = abs(rests[0][0]) + abs(rests[0][1]) * x + abs(rests[1][0])
            columns.append([complex(float(r[0] / size), float(r[1] * x / size)) for r in rests])
        samples = np.array(columns).T
        samples[2:] *= np.sqrt(weights if self.loop.continuous else 2 * weights / (1 + nodes**2))
        return samples


def _halves(ends: Array, middles: Array) -> Array:
    return np.vstack([np.stack(x, 1) for x in ((ends[:, 0], middles), (middles, ends[:, 1]))])


def eigenbasis(laplacian: Array, without_average: bool) -> tuple[Array, Array]:
    """Return the eigenvalues, ascending, and orthonormal eigenvectors as columns."""
    if not without_average:
        return np.linalg.eigh(laplacian)
    lift = 2 * abs(laplacian).sum(axis=1).max() / len(laplacian)
    values, vectors = np.linalg.eigh(laplacian + lift)
    return values[:-1], vectors[:, :-1]
