"""Whether the gain of a large, real system stays within a level, by a bound on how it bends.

The frequencies are cut into bands, on each of which the Taylor series of (zI − A)⁻¹B converges to
rounding. Its terms bound ‖G″‖ by some K. The gain then lies below a parabola through its values
f and g at the ends of any piece, and a piece of width h is within the level if

    √(level − f) + √(level − g) ≥ h·√(K/2).
"""

import math

import numpy as np

from optlti.core.checks import Array
from optlti.numerics.gains import Transfer
from optlti.numerics.poles import EPS

#: The terms of a series, and how many radii a band lies from the poles so that they are enough.
_TERMS, _AWAY = 32, 3.2

#: Random complex columns stand for more inputs. Times the factor, their image is below the norm
#: of a matrix once in 10¹² times.
_PROBES, _SAFETY = 8, 2.9

#: About how many solves one gain takes; and the most pieces that one is cut into at a time.
_SOLVES, _PIECES = 30, 48


class _TooCostlyError(Exception):
    """The search has used up its time, or the digits of its frequencies."""


def excess(transfer: Transfer, level: float, last: float, budget: float) -> Array | None:
    """Return ν round a gain above the level, for ω up to `last`, or an empty array if none is.

    The result is None if that would take more nanoseconds than the `budget`.
    """
    try:
        with np.errstate(all="ignore"):
            return _Search(transfer, level, budget).run(last)
    except _TooCostlyError:
        return None


class _Search:
    def __init__(self, transfer: Transfer, level: float, budget: float) -> None:
        self._transfer, self._level, self._budget = transfer, level, budget
        self._continuous, inputs = transfer.poles.continuous, transfer.B.shape[1]
        self._probes = np.eye(inputs, dtype=complex)
        if inputs > _PROBES:
            draws = np.random.default_rng(0).normal(0, _SAFETY / 2**0.5, (inputs, 2 * _PROBES))
            self._probes = draws.view(complex)
        self._band_cost = transfer.cost(_TERMS * self._probes.shape[1])

    def run(self, last: float) -> Array:
        ends, bends = self._bands(last)
        known, rooms = np.empty((2, 0))
        while len(ends):
            new = np.setdiff1d(ends, known)
            self._spend(len(new) * self._transfer.cost(min(_SOLVES, *self._transfer.D.shape)))
            gains = self._transfer.gains(self._nu(new), self._level)
            known, order = np.unique(np.r_[known, new], return_index=True)
            rooms = np.r_[rooms, np.sqrt(1 - gains / self._level)][order]
            if (is_above := ~(rooms > 0)).any():
                return self._nu(known[np.convolve(is_above, np.ones(3))[1:-1] > 0])
            ends, bends = _uncleared(ends, bends, rooms[np.searchsorted(known, ends)])
        return np.empty(0)

    def _spend(self, cost: float) -> None:
        self._budget -= cost
        if self._budget < 0:
            raise _TooCostlyError

    def _nu(self, omega: Array) -> Array:
        return omega if self._continuous else np.tan(omega / 2)

    def _bands(self, last: float) -> tuple[Array, Array]:
        """Return the ends of each band that may pass the level, and its K as a share of that."""
        ends, kept, bends = self._clear_of_poles(last), [], []
        while len(ends):
            self._spend(len(ends) * self._band_cost)
            runs = self._transfer.runs(len(ends), 2 * self._probes.shape[1])
            reach, height, bend = np.hstack([self._series(ends[run]) for run in runs])
            is_open = (reach >= 1) & (height > 1)
            kept.append(ends[is_open])
            bends.append(bend[is_open])
            is_wide = ~(reach >= 1)
            ends = _cut(ends[is_wide], np.fmin(np.ceil(1.1 / reach[is_wide]), 8))[0]
        return np.vstack(kept), np.concatenate(bends)

    def _clear_of_poles(self, last: float) -> Array:
        """Return bands that each lie `_AWAY` radii from every pole."""
        poles, marks = np.unique(self._transfer.poles.values), [0.0]
        while (low := marks[-1]) < last:
            if len(marks) * self._band_cost > self._budget / 2:
                raise _TooCostlyError
            half = 0.0
            for _ in range(3):
                z = 1j * (low + half) if self._continuous else np.exp(1j * (low + half))
                half = abs(poles - z).min() / _AWAY
            marks.append(min(low + 2 * half, last))
        return np.column_stack([marks[:-1], marks[1:]])

    def _series(self, ends: Array) -> Array:
        """Return how many radii each band's series reaches, and its bounds on ‖G‖ and ‖G″‖.

        What it leaves of each state's equation must be no more than rounding does.
        """
        transfer, half, count = self._transfer, np.diff(ends)[:, 0] / 2, len(ends)
        solve, which = transfer.solver(self._nu(ends.mean(axis=1))), np.arange(count)
        x = (transfer.B @ self._probes)[:, None].repeat(count, 1)
        terms, states = np.zeros((_TERMS, count)), np.zeros(x.shape[:2])
        for k in range(_TERMS):
            x = solve(which, x, False)
            seen = (transfer.C @ x.reshape(len(x), -1)).reshape(-1, *x.shape[1:])
            if not k:
                seen += (transfer.D @ self._probes)[:, None]
            terms[k] = np.linalg.norm(seen / self._level, axis=(0, 2))
            x[: transfer.sums] = 0
            if k < 3:  # one term may have a zero here
                states += abs(x).max(axis=2)
            x *= half[:, None]
        speed = np.maximum(abs(transfer.poles.values).max() + (not self._continuous), ends[:, 1])
        left = (abs(x).max(axis=2) / (4 * EPS * speed * states + 1e-290)).max(axis=0)
        degrees = np.arange(_TERMS)
        bend = degrees * (degrees - 1) @ terms / half**2
        if not self._continuous:  # the circle bends too
            bend += degrees @ terms / half
        reach = np.where(np.isfinite(bend), left ** (-1 / _TERMS), 0)
        return np.array([reach, terms.sum(axis=0), bend])


def _uncleared(ends: Array, bends: Array, rooms: Array) -> tuple[Array, Array]:
    """Cut the pieces that their √(1 − gain/level) does not clear, as if that ran straight."""
    needed = np.diff(ends)[:, 0] * np.sqrt(bends / 2)
    is_open = rooms.sum(axis=1) < needed
    ends, bends, needed, (first, last) = (
        ends[is_open], bends[is_open], needed[is_open], rooms[is_open].T
    )  # fmt: skip
    growth = np.log(last / first) + 1e-9
    counts = np.ceil(0.6 * needed / first * growth / np.expm1(growth)).clip(2, _PIECES)
    pieces, owner = _cut(ends, counts, growth)
    return pieces, bends[owner]


def _cut(ends: Array, counts: Array, growth: Array | float = 1e-9) -> tuple[Array, Array]:
    """Return so many pieces of each, whose widths grow by exp(`growth`), and their owners."""
    marks = []
    for (low, high), count, rate in zip(ends, counts, growth + 0 * counts, strict=True):
        shares = np.expm1(rate * np.arange(count) / count) / math.expm1(rate)
        marks.append(own := np.r_[low + (high - low) * shares, high])
        if not (np.diff(own) > 0).all():
            raise _TooCostlyError
    pieces = [np.column_stack([own[:-1], own[1:]]) for own in marks]
    return np.vstack([ends[:0], *pieces]), np.repeat(np.arange(len(ends)), counts.astype(int))
