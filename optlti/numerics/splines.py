"""Bounds on a ringing response at many times side by side, from the control points of a spline.

The response is a sum of terms eᶻˣ times a residue, at x samples from a start. The cubic B-spline
whose control points are eᶻᵏ·(z/2 / sinh(z/2))⁴ differs from eᶻˣ by its aliases alone, which are the
shares (z/(z + 2πjm))⁴ of it. So the norm is at most that of the four nearest control points, plus
what all the aliases can add. Single precision is enough to rule out most of those points.
"""

import math
from abc import ABC, abstractmethod

import numpy as np

from optlti.core.checks import Array
from optlti.numerics.stretches import LargeResponse

#: The most that a mode may turn between two samples. Its control points are then a third high.
_TURN = 1.3

#: As shares of the level: a mode that need not be followed, and an error that spoils the bounds.
_FAINT, _ROUGH = 1e-3, 0.05

#: The fewest and the most samples that are taken side by side.
_FEWEST, _MOST = 8, 512

#: How many lengths of a piece are tried.
_HALVINGS = 5


class Ringing(LargeResponse, ABC):
    """A response whose residues may be known. Arrays have an entry for each of its `_poles`."""

    @property
    @abstractmethod
    def _poles(self) -> Array:
        """Marks those of the form that stand for all."""

    @property
    @abstractmethod
    def _sizes(self) -> Array | None:
        """The norms of their residues, if those are good and the response is real."""

    @abstractmethod
    def _swing(self, shares: Array) -> float:
        """Bound the norm of a sum of these shares of the residues, at any phases."""

    @abstractmethod
    def _norms(self, weights: Array, ceiling: float | None) -> Array:
        """Return the `largest_singular_values` of a sum for each row of weights.

        With a `ceiling`, the products are in single precision.
        """

    def _at(self, start: int) -> tuple[Array, Array, Array]:
        """Return the logarithms of the poles, their powers, and which follow those by strides."""
        powers, kept = self.powers, self._poles
        logs, alternates = powers.logs[kept], powers.form.poles.values[kept].real < 0
        sign = np.where(alternates, (-1) ** (start % 2), 1)
        return logs, sign * np.exp(logs * start), ~(alternates & (powers.stride == 1))

    def pieces_by_modes(self, start: int, level: int, unit: float) -> tuple[int, Array] | None:
        """Pieces in doubt are halved, which takes three quarters off the excess of their points."""
        if self._sizes is None:
            return None
        (logs, phasors, is_smooth), least = self._at(start), self.powers.stride - 1
        shares = abs(phasors := phasors / unit)
        if not (fastest := abs(logs[is_smooth & (shares * self._sizes > _FAINT)]).max(initial=0)):
            return None
        first = max(math.floor(math.log2(_TURN / fastest)), least)
        if not _FEWEST <= (count := 2 ** (level - first)) <= _MOST:
            return None
        followed, pieces = is_smooth & (abs(logs) <= 1.01 * fastest), np.arange(count)
        rounding = 2e-6 * math.sqrt(len(logs)) * self._swing(shares)
        for short in range(first, last := max(first - _HALVINGS, least - 1), -1):
            # A sample at every stride leaves no time between, and is its own control point.
            z, between = np.where(followed, logs, 0) * 2.0**short, short > least
            aliases = 2.2 * (abs(z) / (math.tau - abs(z))) ** 4 if between else 0
            missed = np.where(followed, aliases, 1) + self.powers.residues.slack
            error = self._swing(shares * missed)
            if not (room := 1 - error - rounding) > 1 - _ROUGH or len(pieces) > 2 * _MOST:
                return None
            nearest = pieces[:, None] + (np.arange(-1, 3) if between else 0)
            samples, places = np.unique(nearest, return_inverse=True)
            weights = np.exp(samples[:, None] * z) * (phasors * followed)
            weights /= np.sinc(0.5j * z / math.pi) ** 4 if between else 1
            is_high = ~(self._norms(weights, room) <= room)
            doubtful = pieces[is_high[places := places.reshape(nearest.shape)].any(axis=1)]
            if short == last + 1 or not len(doubtful):
                break
            pieces = (2 * doubtful[:, None] + [0, 1]).ravel()
        norms, bounds = np.where(is_high, np.inf, 0), np.zeros(count)
        if self.seeks_peak and is_high.any():
            norms[is_high] = np.fmin(self._norms(weights[is_high], None) + error, np.inf)
        np.maximum.at(bounds, pieces >> (first - short), norms[places].max(axis=1))
        return first, unit * bounds
