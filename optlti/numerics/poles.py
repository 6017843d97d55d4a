"""Poles whose distance to the stability boundary keeps its relative precision."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from optlti.core.checks import Array
from optlti.numerics import exact
from optlti.numerics.exact import Exact, Polynomial

EPS = float(np.finfo(float).eps)

#: Floats are trusted while rounding A moves its responses by less than this, relatively.
TRUSTED = 3e-10

#: Stands for log 0: its exponential is zero, and unlike −inf it survives complex products.
_LOG_ZERO = -1e4


@dataclass(frozen=True, eq=False)
class Poles:
    """The poles of a batch of systems, as arrays of shape (systems, order).

    A discrete pole is ``sign * exp(log)`` with |Im log| ≤ π/2, so a pole near 1 or near −1 has
    a small `log` that is good to the last digit. A continuous pole is its own `log`.
    """

    values: Array
    logs: Array
    continuous: bool

    @classmethod
    def of(cls, values: Array, continuous: bool) -> Self:
        """Hold poles that are taken as exact."""
        values = np.array(values, dtype=complex)
        if continuous:
            return cls(values, values.copy(), True)
        turned = np.where(values.real < 0, -values, values)
        return cls(values, log_modulus(abs(values), 1 - abs(values)) + 1j * np.angle(turned), False)

    @classmethod
    def join(cls, batches: Sequence[Self]) -> Self:
        """Return all the poles of several batches as those of one system."""
        values = np.concatenate([batch.values.ravel() for batch in batches])
        logs = np.concatenate([batch.logs.ravel() for batch in batches])
        return cls(values, logs, batches[0].continuous)

    def __getitem__(self, index: Any) -> Self:
        return type(self)(self.values[index], self.logs[index], self.continuous)

    def conjugate(self) -> Self:
        """Return those of the conjugate systems."""
        return type(self)(self.values.conj(), self.logs.conj(), self.continuous)

    @property
    def growth(self) -> Array:
        """The logarithm of each system's rate, which is negative if it is stable."""
        return self.logs.real.max(axis=-1, initial=-np.inf)

    def half_plane(self) -> tuple[Array, Array]:
        """Return the poles w = (z − 1)/(z + 1) of stable systems, and z + 1 beside them.

        The unit circle becomes the axis w = jν, with ν = tan(ω/2). Continuous poles stay.
        """
        if self.continuous:
            return self.values, np.ones(self.values.shape)
        less, more = np.expm1(self.logs), np.exp(self.logs) + 1
        plus_one = np.where(self.values.real < 0, -less, more)
        return (np.expm1(2 * self.logs.real) + 2j * self.values.imag) / abs(plus_one) ** 2, plus_one


def log_modulus(modulus: Array, gap: Array) -> Array:
    """Return log(modulus), given gap = 1 − modulus, from whichever of the two is smaller."""
    logs = np.full(modulus.shape, _LOG_ZERO)
    np.log(modulus, out=logs, where=modulus > 0)
    return np.log1p(-gap, out=logs, where=(modulus > 0.5) & (gap < 1))


def exact_poles(polynomial: Polynomial, continuous: bool) -> Poles:
    """Return the roots of one exact polynomial, rounded only at the end."""
    return from_roots(exact.roots(polynomial), continuous)


def from_roots(roots: list[tuple[Exact, Exact]], continuous: bool) -> Poles:
    """Return the poles with these real and imaginary parts, of `exact.BITS` bits."""
    poles = Poles.of(exact.nearest(roots), continuous)
    for index, (real, imaginary) in enumerate(roots):
        excess = real if continuous else real * real + imaginary * imaginary - 1
        if abs(excess) * 2 ** (exact.BITS - 16) < abs(imaginary):  # on the boundary
            poles.logs.real[index] = 0.0
        elif not continuous and abs(excess) < Exact(1, 2):
            poles.logs.real[index] = math.log1p(float(excess)) / 2
    return poles
