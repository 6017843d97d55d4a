"""Eigenvalues held as distances to both ends of the spectrum."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from optlti.core.checks import Array
from optlti.numerics.exact import Exact, rational


@dataclass(frozen=True, eq=False)
class Modes:
    """Points λ of [m, L], each with a weight: a multiplicity, or a quadrature weight.

    A tuned method is within m of instability at L, which λ itself cannot resolve once κ is
    large. So `low` = λ − m and `high` = L − λ are both kept, each to full relative precision.
    """

    m: float
    L: float
    low: Array
    high: Array
    weights: Array

    @classmethod
    def of(cls, values: Any, m: float, L: float, weights: Array | None = None) -> Self:
        """Hold `values`, which are taken as exact."""
        values = np.asarray(values, dtype=float)
        if weights is None:
            weights = np.broadcast_to(1.0, values.shape)
        return cls(m, L, values - m, L - values, weights)

    @classmethod
    def ends(cls, m: float, L: float) -> Self:
        """Hold m and L."""
        return cls.of([m, L], m, L)

    @property
    def upper_half(self) -> Self:
        """These, with only one of each conjugate pair."""
        return self[self.high >= 0]

    def __len__(self) -> int:
        return len(self.low)

    def __getitem__(self, index: Any) -> Self:
        """Select by a slice, a mask or a list of positions."""
        return type(self)(self.m, self.L, self.low[index], self.high[index], self.weights[index])

    @property
    def values(self) -> Array:
        """The points λ, rounded to floats."""
        return np.where(self.low <= self.high, self.m + self.low, self.L - self.high)

    def exact(self, index: int) -> Exact:
        """Return one λ as a rational, measured from the nearer end."""
        low, high = self.low[index], self.high[index]
        if low <= high:
            return rational(self.m) + rational(low)
        return rational(self.L) - rational(high)

    def shares(self) -> tuple[Array, Array]:
        """Return (s, t) with λ = s·m + t·L and s + t = 1.

        An affine f is then s·f(m) + t·f(L), which cannot cancel while f keeps its sign.
        """
        if self.m == self.L:
            return np.ones(len(self)), np.zeros(len(self))
        return self.high / (self.L - self.m), self.low / (self.L - self.m)

    def blend(self, at_m: Array, at_L: Array) -> Array:
        """Evaluate an array that is affine in λ from its values at the ends; modes on axis 0."""
        s, t = self.shares()
        return np.multiply.outer(s, at_m) + np.multiply.outer(t, at_L)
