"""Eigenvalues anywhere in the complex plane, of which nothing is known but the list."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from optlti.core.checks import Array
from optlti.spectra.base import MAX_SCALE, Spectrum
from optlti.spectra.modes import Modes


@dataclass(frozen=True, eq=False)
class Points(Modes):
    """Modes whose `low` and `high` are the real and the imaginary part of λ."""

    @classmethod
    def of(cls, values: ArrayLike, m: float, L: float, weights: Array | None = None) -> Self:
        values = np.asarray(values)
        weights = np.ones(len(values)) if weights is None else weights
        return cls(m, L, values.real.astype(float), values.imag.astype(float), weights)

    @property
    def values(self) -> Array:
        """The points λ, which are complex only if one of them is."""
        return self.low + 1j * self.high if self.high.any() else self.low


class Enumerated(Spectrum):
    """A spectrum of which every mode is visited. m and L are the least and the greatest modulus."""

    listable, is_positive = True, False

    def __init__(self, values: Array, multiplicities: Array | None = None) -> None:
        values, owner = np.unique(values, return_inverse=True)
        counts, order = np.bincount(owner, multiplicities), np.argsort(abs(values), kind="stable")
        self.m, self.L = abs(values)[order[[0, -1]]].tolist()
        self.size = round(counts.sum())
        if self.L > MAX_SCALE:
            self._set_ends(self.m, self.L)
        self._modes = Points.of(values[order], self.m, self.L, counts[order].astype(float))
        self.ends, self._rules = self._modes[[0, -1]], [self._modes]

    def modes(self) -> Modes:
        return self._modes

    def short_list(self, most: int) -> Modes | None:
        return self._modes if len(self._modes) <= most else None

    def sample(self, most: int) -> tuple[Modes, bool]:
        count = len(self._modes)
        chosen = np.linspace(0, count - 1, min(most, count)).round().astype(int)
        return self._modes[chosen], count <= most
