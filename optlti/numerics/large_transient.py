"""The peak of f(k) = ‖left · Aᵏ · right‖ and its last excess over a level, for one large matrix.

Time is cut into octaves, and a stretch that the tests of `stretches` do not rule out is halved.
Once a polynomial has the response there to all the digits wanted, it stands in for it, and the
search takes no more products. If `right` is the identity, the octaves end at a K with ‖Aᴷ‖ ≤ 1,
since then f(k + K) ≤ f(k). They also end where all that follows is within the level, by the modes'
envelope, a Lyapunov function or the energy that is left. Even and odd k may be searched apart.
"""

import heapq
import math
from itertools import pairwise

import numpy as np
from scipy.optimize import brentq

from optlti.core.checks import Array
from optlti.core.progress import progress
from optlti.numerics import abreast
from optlti.numerics.stretches import Interpolant, LargeResponse
from optlti.numerics.transient import overflow, still_rings

#: The most stretches that one search may take up.
MAX_STRETCHES = 1_000_000


class _LeftOutError(Exception):
    """What the snapshots leave out of their rows has come to matter."""


class LargeTransient:
    """One search on one stable system: for the peak, or with a `level` for the last excess."""

    def __init__(
        self, response: LargeResponse, tolerance: float, level: float | None = None
    ) -> None:
        self._response, self._tolerance = response, tolerance
        self._powers, self._for_peak, self._level = self._response.powers, level is None, level or 0
        self._snapshots, response.seeks_peak = response.snapshots, self._for_peak
        self._snapshots.depth *= self._for_peak
        self._phases = range(1 if self._powers.continuous else self._powers.stride)
        #: The tick of the peak so far, or the last one at which f is known to exceed the level.
        self._found = -1.0
        #: By tick, f and the vector that attains it.
        self._values: dict[float, tuple[float, Array]] = {}
        #: The ticks at which f is only known to be within the level.
        self._cleared: set[float] = set()
        #: The curve that has the peak so far. It is proved last, since another may top it.
        self._held: Interpolant | None = None
        self._queue: list[tuple[float, int, int]] = []
        #: By start and level, the bounds that some stretches of the queue have.
        self._bounds: dict[tuple[int, int], float] = {}
        #: The first tick at which a Lyapunov function may be tried again.
        self._next_bound = 0
        is_large = self._powers.logs.size >= 2 * abreast.FEWEST and not self._powers.continuous
        #: Whether the steps of a short stretch are quicker side by side than by a polynomial.
        self._is_abreast = is_large and abreast.suits(self._snapshots)

    def run(self) -> tuple[float, float]:
        """Return the peak and its first time, or the level and the time from which it holds."""
        try:
            return self._search()
        except _LeftOutError:
            self._snapshots.thins = False
            level = None if self._for_peak else self._level
            return LargeTransient(self._response, self._tolerance, level).run()

    def _search(self) -> tuple[float, float]:
        with np.errstate(over="ignore", invalid="ignore"), progress(None, "transient") as shown:
            end, period = self._climb()
            if self._for_peak and all(self._snapshots.is_identity):
                self._skip_rise(end)
            for _ in range(MAX_STRETCHES):
                if self._queue:
                    self._examine(*heapq.heappop(self._queue)[1:])
                    shown.update(1)
                elif self._held:
                    self._prove(self._held)
                    self._held = None
                elif not self._for_peak and end < self._found + period:
                    end = self._add_octave(end)
                else:
                    later = not self._for_peak and not self._powers.continuous
                    return self._level, max(self._found + later, 0) * self._powers.tick
        raise still_rings(MAX_STRETCHES)

    def _climb(self) -> tuple[int, float]:
        """Queue the octaves up to the horizon; return that, and a K with ‖Aᴷ‖ ≤ 1."""
        end, period = self._add_octave(0), math.inf
        while True:
            if math.isinf(period) and self._contracts(end):
                period = end
            if period <= end and self._value(end) <= self._level:
                return end, period
            start, end = end, self._add_octave(end)
            if self._for_peak and self._peak_has_passed(start, end):
                return end, period

    def _skip_rise(self, horizon: int) -> None:
        """Drop the first octaves if f(j + k) ≤ f(j)·f(k) keeps them within the level."""
        end = first = 1 << (level := self._response.first)
        ends = max(self._value(k + phase) for k in (0, first) for phase in self._phases)
        room = self._level
        while end < horizon and (less := room / max(self._value(end), 1)) > 1.2 * ends:
            room, end = less, 2 * end
        if end > 2 * first and all(
            self._error_unless_within(phase, level, (room - ends) / self._level, room) is None
            for phase in self._phases
        ):
            self._queue = sorted(stretch for stretch in self._queue if stretch[1] >= end)

    def _contracts(self, tick: int) -> bool:
        """Return whether f cannot be larger so many ticks later, which are a power of two."""
        (whole, repeats), form = self._snapshots.is_identity, self._powers.form
        if whole or not repeats:
            return repeats and self._value(tick) <= 1
        power = form.basis @ self._powers.power(tick.bit_length() - 1) @ form.inverse
        return self._response.norm.within(np.asarray(self._powers.rounded(power))[None], 1)

    def _peak_has_passed(self, start: int, end: int) -> bool:
        """Return whether f stays within the level after an octave."""
        response, level = self._response, self._level
        if response.rings(start, start) and response.is_within_by_modes(end, math.inf, level):
            return True
        # Octaves of few rows, well below the level, are quicker to search than to bound.
        is_quick = self._value(end) < 0.97 * level and self._snapshots.is_thinned(end)
        is_slow = 0.9 * self._value(start) < self._value(end) < self._value(start)
        if is_slow and not is_quick and end >= self._next_bound:
            self._next_bound = 16 * end  # an attempt costs as much as several early octaves
            return response.stays_within(end, level)
        return not self._snapshots.is_identity[1] and all(
            response.tail(end + phase) <= level for phase in self._phases
        )

    def _add_octave(self, start: int) -> int:
        level = max(start.bit_length() - 1, self._response.first)
        for phase in self._phases:
            self._add(start + phase, level)
        return start + (1 << level)

    def _add(self, start: int, level: int) -> None:
        """Queue a stretch: the highest comes first for a peak, and the latest for an excess."""
        highest = max(self._value(start), self._value(start + (1 << level)))
        heapq.heappush(self._queue, (-highest if self._for_peak else -start, start, level))

    def _value(self, tick: int) -> float:
        return (self._values.get(tick) or self._record(tick, self._snapshot(tick)))[0]

    def _snapshot(self, tick: int) -> Array:
        self._snapshots.floor = self._level
        return self._snapshots.held(tick, tick)

    def _record(self, tick: float, matrix: Array) -> tuple[float, Array]:
        self._values[tick] = value, direction = self._response.norm.strongest(matrix)
        if not math.isfinite(value):
            raise overflow()
        if value > self._level * (1 + 4e-16 * self._for_peak):
            least = min(
                value * (1 - self._tolerance / 10), math.inf if self._for_peak else self._level
            )
            if least > self._snapshots.below_peak and not self._snapshots.reaches(
                matrix, direction, least
            ):
                raise _LeftOutError
            self._found = tick if self._for_peak else max(self._found, tick)
            self._level = value if self._for_peak else self._level
        return value, direction

    def _examine(self, start: int, level: int) -> None:
        """Rule out a stretch of 2^level ticks, or settle it, or queue its halves."""
        length, response = 1 << level, self._response
        if self._is_past(start + length) or self._bounds.pop((start, level), np.inf) <= self._level:
            return
        if level <= (5 if self._is_abreast else 3):
            self._step_through(range(start, start + length, self._powers.stride))
            return
        unit = self._level or 1
        gap = 1 - max(self._value(start), self._value(start + length)) / unit
        if (error := self._error_unless_within(start, level, gap, unit)) is None:
            return
        if error < 1e-4 and response.error(start, level, 8, unit) <= self._tolerance / 2:
            self._settle(response.curve(start, level))
            return
        rings = error > gap > 0 and response.rings(start, length)
        if rings and response.is_within_by_modes(start, length, unit):
            return
        if rings and (pieces := response.pieces_by_modes(start, level, unit)):
            self._add_bounded(start, *pieces)
            return
        self._add(start, level - 1)
        self._add(start + length // 2, level - 1)

    def _add_bounded(self, start: int, level: int, bounds: Array) -> None:
        """Queue the pieces that their bounds do not rule out, two at a time."""
        bounds, level = bounds.reshape(-1, 2).max(axis=1), level + 1
        for k in np.flatnonzero(bounds > self._level).tolist():
            self._bounds[(first := start + (k << level)), level] = bounds[k]
            heapq.heappush(self._queue, (-bounds[k] if self._for_peak else -first, first, level))

    def _error_unless_within(self, start: int, level: int, gap: float, room: float) -> float | None:
        """Return the error of a quartic on a stretch, unless that shows it to be within `room`.

        The error, and the `gap` that the ends leave, are shares of the level.
        """
        response, unit = self._response, self._level or 1
        # A parabola is worth trying only well below the level, and where nothing rings.
        for degree in (2, 4) if gap > 0.03 and not response.rings(start, 16 << level) else (4,):
            error = response.error(start, level, degree, unit)
            if error <= gap and response.is_within(start, level, degree, room - unit * error):
                return None
        return error

    def _step_through(self, ticks: range) -> None:
        """Record what exceeds the level: the highest first for a peak, and else the latest."""
        sizes = np.full(len(ticks), np.inf)
        if self._is_abreast:
            sizes = np.fmin(sizes, abreast.quick_norms(self._snapshots, ticks))
        tied = np.minimum(sizes, (1 - 1e-9) * sizes.max(where=sizes < np.inf, initial=0))
        order = np.argsort(-tied, kind="stable") if self._for_peak else range(len(ticks))[::-1]
        for k in order:
            if sizes[k] >= self._level * (1 - 1e-9) and not self._is_past(ticks[k]):
                self._value(ticks[k])

    def _settle(self, curve: Interpolant) -> None:
        if self._for_peak:
            self._find_crest(curve, *curve.ends)
        if not (self._for_peak and abs(self._found - curve.middle) <= curve.ends[1]):
            self._prove(curve)
            return
        topped, self._held = self._held, curve
        if topped:
            self._prove(topped)

    def _find_crest(self, curve: Interpolant, low: float, high: float) -> None:
        """Record a crest, if the norm rises at one end of this piece and falls at the other."""

        def slope(tick: float) -> float:
            self._on(curve, tick := curve.rounded(tick))
            return curve.slope(tick, self._values[curve.middle + tick][1])

        if slope(low) > 0 > slope(high):
            near = max(curve.grain, curve.ends[1] * math.sqrt(self._tolerance))
            brentq(slope, low, high, xtol=near, disp=False)

    def _prove(self, curve: Interpolant) -> None:
        """Cut a curve into pieces that are within the level, and record what exceeds it."""
        # Beside a crest, a piece passes if its length is a few times its distance.
        offsets = 16 * math.sqrt(self._tolerance) * curve.ends[1] * 8.0 ** np.arange(8)
        stack = [curve.ends] if self._for_peak else self._round_crossing(curve)
        while stack:
            (low, high), before = stack.pop(), self._level
            if self._is_past(curve.middle + high):
                continue
            ends = [self._check(curve, low), self._check(curve, high)]
            room = self._level * (1 + self._tolerance / 2)
            if high - low <= curve.grain or (all(ends) and curve.is_within(low, high, room)):
                continue
            fence = self._found - curve.middle + np.r_[-offsets[::-1], offsets]
            fence = fence[(low + curve.grain <= fence) & (fence <= high - curve.grain)]
            if self._for_peak and len(fence) and high - low > 64 * curve.grain:
                cuts = [low, *sorted(set(map(curve.rounded, fence))), high]
                stack += curve.doubtful(list(pairwise(cuts)), room)
                continue
            self._check(curve, cut := curve.rounded((low + high) / 2))
            for piece in (low, cut), (cut, high):
                stack.append(piece)
                if self._level > before * (1 + self._tolerance):
                    self._find_crest(curve, *piece)

    def _round_crossing(self, curve: Interpolant) -> list[tuple[float, float]]:
        """Cut a curve that falls through the level where it does, which is quicker than halving."""
        (low, high), above, below = curve.ends, list[float](), list[float]()

        def excess(tick: float) -> float:
            value = self._on(curve, tick := curve.rounded(tick))
            (above if value > self._level else below).append(tick)
            return value - self._level

        if not (self._found >= curve.middle + low and excess(low) > 0 > excess(high)):
            return [curve.ends]
        brentq(excess, low, high, xtol=curve.grain, disp=False)
        last = max(above)
        cut = min(tick for tick in below if tick > last)
        return [(last, cut), (cut, high)]

    def _on(self, curve: Interpolant, tick: float) -> float:
        """Return the norm at a tick of a curve, and record it."""
        known = self._values.get(curve.middle + tick)
        return (known or self._record(curve.middle + tick, curve.at(tick)))[0]

    def _check(self, curve: Interpolant, tick: float) -> bool:
        """Return whether the norm at a tick of a curve is within the level; if not, record it."""
        if (when := curve.middle + tick) not in self._values and when not in self._cleared:
            if self._response.norm.within((matrix := curve.at(tick))[None], self._level):
                self._cleared.add(when)
            else:
                self._record(when, matrix)
        return when in self._cleared or self._values[when][0] <= self._level * (1 + 4e-16)

    def _is_past(self, end: float) -> bool:
        """Return whether an excess is known after a stretch, which then does not matter."""
        return not self._for_peak and end <= self._found
