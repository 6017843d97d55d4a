"""Sums over frequencies as sums over poles, whose cost does not depend on the damping.

The inner product of a stable f with r/(s − pole) is r·f(−pole): one sample, at the mirror image.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyval
from scipy import sparse

from optlti.core.checks import Array
from optlti.design.networks.frequencies import Covariances, Frequencies
from optlti.numerics.exact import Polynomial

#: With more states in a mode than this, frequencies are mostly fewer than poles.
LOW_ORDER = 6

#: A mode whose poles nearly merge is taken as the mean of two whose p is off by up to this share.
_NUDGE = 1e-6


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
        peaks = 1j * np.c_[z.imag, np.zeros(len(z))][merged]
        least = abs(polyval(peaks.T, rows[merged].T, tensor=False)).min(axis=0)
        nudged[:, 0] += np.outer(least, [-_NUDGE, _NUDGE]).ravel()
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
        count = len(self.owner)
        entries = np.ones(count), self.owner, np.arange(count + 1)
        return (sparse.csc_array(entries, shape=(len(terms), count)) @ terms.real.T).T


def covariances(frequencies: Frequencies, values: Array) -> Covariances:
    """Return those of the stable modes at these λ."""
    if frequencies.loop.order <= LOW_ORDER:
        return Mirrors(frequencies, values).covariances()
    panels = frequencies.panels(frequencies.angles(values), 1e-14)
    return frequencies.rule(panels).covariances(values)


def _roots(rows: Array) -> Array:
    """Return those of each polynomial, whose coefficients ascend."""
    companions = np.zeros((len(rows), 1, 1)) + np.eye(rows.shape[1] - 1, k=-1)
    companions[:, 0] = -rows[:, -2::-1] / rows[:, -1:]
    return np.linalg.eigvals(companions).astype(complex)
