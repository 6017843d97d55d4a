"""The crests of a gain over frequency, as pieces that are each smooth in the parameters."""

from abc import ABC, abstractmethod

import numpy as np

from optlti.core.checks import Array
from optlti.design.mixed.by_frequency import coefficients
from optlti.design.stability import roots
from optlti.systems.system import System

#: The crests that are followed, beside both ends of the axis.
CRESTS = 4

#: This far beyond the poles, ν stands for zero or infinity.
_FAR = 1e7


class Gains(ABC):
    """A quick lower bound on the gain of a family's members, which improves as it is taught."""

    #: The eigenvalues whose poles set the grid.
    _marked: Array

    def __init__(self, below: float = 20) -> None:
        """Take the factor by which a crest may lie `below` the slowest pole."""
        self._below = below
        #: Frequencies round the latest crests that were found, which a plain grid may step over.
        self._beside: list[Array] = []

    @abstractmethod
    def _reduced(self, table: Array, nu: Array) -> Array:
        """Return the bound at each ν, for the loop with these `coefficients`."""

    @abstractmethod
    def learn(self, system: System, nu: float | None = None) -> bool:
        """Take in a member's true peak at ν, or else any that is easily seen to be missed.

        Return whether the peak was higher than it seemed.
        """

    def _remember(self, nu: float, ends: Array) -> None:
        if ends[0] < nu < ends[1]:
            others = [x for x in self._beside if abs(x[1] / nu - 1) > 0.05]
            self._beside = [*others[-2 * CRESTS :], nu * np.array([0.92, 1, 1.08])]

    def _poles(self, table: Array) -> Array:
        """Return those that set the grid, in the half plane."""
        return roots(table[0] + self._marked[:, None] * table[1]).ravel()

    def _crests(self, table: Array) -> tuple[Array, Array]:
        """Return both ends of the axis and the highest crests between, with their gains."""
        poles = self._poles(table)
        low, high = abs(poles).min(), abs(poles).max()
        sharp = abs(poles.imag)[abs(poles.imag) > abs(poles.real)]
        grid = np.r_[
            0, np.geomspace(low / self._below, 20 * high, 24), sharp, *self._beside, np.inf
        ]
        grid = np.sort(np.log(grid.clip(low / _FAR, high * _FAR)))
        grid = grid[np.diff(grid, prepend=-np.inf) > 1e-9]
        found = self._reduced(table, np.exp(grid))
        inner = 1 + np.flatnonzero((found[1:-1] > found[:-2]) & (found[1:-1] >= found[2:]))
        inner = np.sort(inner[np.argsort(-found[inner])[:CRESTS]])
        t, y = (x[inner[:, None] + np.arange(-1, 2)] for x in (grid, found))
        for _ in range(8 if len(inner) else 0):
            # Near a resonance 1/gain² is a parabola. Its vertex comes with a point on either side.
            a, b = t[:, :1] - t[:, 1:2], t[:, 2:] - t[:, 1:2]
            fa, fb = np.hsplit((y[:, 1:2] / y[:, ::2]) ** 2 - 1, 2)
            step = np.nan_to_num((fa * b * b - fb * a * a) / (fa * b - fb * a) / 2)
            if (abs(fa / a - fb / b) / (b - a) * (step**2 + (a * b) ** 2)).max() < 1e-14:
                break
            more = t[:, 1:2] + step + np.c_[(a - step) / 6, 0 * a, (b - step) / 6]
            t, y = np.c_[t, more], np.c_[y, self._reduced(table, np.exp(more))]
            t, y = (np.take_along_axis(x, t.argsort(axis=1), 1) for x in (t, y))
            best = y[:, 1:-1].argmax(axis=1)[:, None] + np.arange(3)
            t, y = (np.take_along_axis(x, best, 1) for x in (t, y))
        return np.exp(np.r_[grid[[0, -1]], t[:, 1]]), np.r_[found[[0, -1]], y[:, 1]]

    def pieces(self, system: System) -> Array:
        """Return the gains of which a stable member's peak is the largest; always as many."""
        found = self._crests(coefficients(system.form.loop))[1]
        return np.r_[found, np.full(2 + CRESTS - len(found), found.min())]

    def peak(self, system: System) -> float:
        """Return a stable member's peak gain to about four digits, from below; or else NaN."""
        return float(self.pieces(system).max())
