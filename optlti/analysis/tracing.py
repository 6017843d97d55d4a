"""Times at which a line follows a ringing response, or else shows how far it swings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.ndimage import minimum_filter1d

from optlti.analysis.sampling import VERY_COSTLY, affordable
from optlti.core.checks import Array
from optlti.numerics.poles import Poles

#: Returns a row for each curve, with a column for each of the ascending times.
Measure = Callable[[Array], Array]

#: The share of a curve's height by which its line may stray: under half a line's width.
_STRAY = 2e-3

#: The same for a spline through a very costly curve.
_ROUGH = 5e-3

#: The most radians between two points; a chord then strays from a sine by `_STRAY`.
_TURN = 0.126

#: The fewest and the most points that may be added to a curve, unless each is very costly.
_FEWEST, _MOST = 1_500, 40_000

#: The work that those points may take, in units of `cost_of`; about a tenth of a second.
_WORK = 1e8

#: An interval that needs more points than this may become a span of an envelope.
_NARROW = 48

#: From this cost of a point, an envelope has fewer spans and fewer trials in each.
_COSTLY = 1e5

#: The most points that are looked at for the extremes of an envelope.
_SCANNED = 500_000


@dataclass(frozen=True, eq=False)
class Trace:
    """True values at ascending times, a row for each curve."""

    times: Array
    values: Array
    #: The first and last index of each stretch that swings too often for a line, as rows.
    spans: Array | None = None


def cost_of(systems: int, rows: int, order: int) -> float:
    """Return roughly the nanoseconds that one point of left·Aᵏ takes, if `left` has these rows."""
    return systems * rows * order * (10 + order / 4)


def traced(
    measure: Measure, coarse: Trace, poles: Poles, order: int, cost: float,
    estimate: bool = False, also: Sequence[float] = (),
) -> Trace:  # fmt: skip
    """Add points to a coarse curve until a line through them follows the response.

    Where that would take too many, add those that show its local extremes. One point has this
    `cost`. If the curve is an `estimate`, its last row is the error of the others. The
    times `also` are added in any case.
    """
    times, curve = coarse.times, _Tracer(measure, coarse, poles.continuous, estimate)
    if len(times) < 3 or not (poles.continuous or (np.diff(times) > 1).any()):
        curve.add(np.array(also))
        return Trace(curve.times, curve.values)
    # A line is worth a longer wait than an envelope, and takes what a thin grid has saved.
    fewest = affordable(cost / 10, max(_FEWEST, 2 * _FEWEST - 4 * len(times)))
    budget = int(np.clip(_WORK / max(cost, 1), fewest, _MOST))
    with np.errstate(over="ignore", invalid="ignore"):
        starts, widths, steps = times[:-1], np.diff(times), _spacings(poles, order, times)
        counts = np.ceil(widths / steps) - 1
        few = affordable(cost, budget)
        thrift = 1 + (cost > _COSTLY)
        if counts.sum() > few / 2 and cost > VERY_COSTLY:
            counts[~curve.outruns(steps, counts > 0, 2 * budget)] = 0
        elif counts.sum() > few / 2:
            counts[~curve.rings(steps, counts > 0, 2 // thrift)] = 0
        if counts.sum() > budget:
            steps = curve.widened(steps, counts > 0, 6 * thrift)
            counts = np.where(counts > 0, np.ceil(widths / steps) - 1, 0)
        wide = (counts > _NARROW / thrift**2) & (counts.sum() > budget)
        owner, rank = _ranks(counts * ~wide)
        curve.add(starts[owner] + steps[owner] * (rank + 1))
        ends = np.column_stack([starts, times[1:]])[wide]
        if wide.any():
            budget, steps = few, steps[wide]
            ends, steps = _merged(ends, steps, max(44, few // 16)) if thrift > 1 else (ends, steps)
            # A scattered point takes a product for each binary digit that it shares with no other.
            digits = max(1, np.log2(counts.max()) / 13) ** 2
            most = min(3 * _WORK / max(cost, 1), _SCANNED) / digits
            curve.scan(ends, steps, int(max(most, budget)))
            rounds = np.clip(budget / 8 / len(ends) / len(coarse.values), 2 // thrift, 7)
            curve.climb(ends, steps, int(rounds))
        curve.add(np.array(also))
        curve.smooth(ends, budget // 2)
    return Trace(curve.times, curve.values, curve.times.searchsorted(ends) if len(ends) else None)


def _spacings(poles: Poles, order: int, times: Array) -> Array:
    """Return for each interval a power of two that resolves every pole that still rings in it."""
    turns = abs(poles.values.imag if poles.continuous else np.angle(poles.values)).ravel()
    decays = -poles.logs.real.ravel()
    by_decay = np.argsort(decays)
    fastest = np.r_[0, np.maximum.accumulate(turns[by_decay])]
    with np.errstate(divide="ignore"):
        # A chain of states can pass a pulse on for as many time constants as it has links.
        alive = np.searchsorted(decays[by_decay], (14 + order) / times[:-1])
        steps = 2.0 ** np.floor(np.log2(_TURN / fastest[alive]))
    return np.clip(steps, np.maximum(np.spacing(times[1:]), not poles.continuous), np.diff(times))


def _merged(ends: Array, steps: Array, most: int) -> tuple[Array, Array]:
    """Join spans that touch, most of all the early ones, which a plot hardly shows."""
    group = np.floor(most * np.cbrt(ends[:, 0] / ends[-1, 1]))
    first = np.flatnonzero(np.r_[True, (np.diff(group) > 0) | (ends[1:, 0] > ends[:-1, 1])])
    joined = np.column_stack([ends[first, 0], np.maximum.reduceat(ends[:, 1], first)])
    return joined, np.minimum.reduceat(steps, first)


def _ranks(counts: Array) -> tuple[Array, Array]:
    """Return for so many points in each interval their interval, and their place in it."""
    counts = counts.astype(int)
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]


def _jitter(count: int) -> Array:
    """Return fixed but irregular shares, so that no period of a response can hide between them."""
    return np.random.default_rng(0).random(count)


class _Tracer:
    """The points so far."""

    def __init__(self, measure: Measure, coarse: Trace, continuous: bool, estimate: bool) -> None:
        self._measure, self._continuous, self._estimate = measure, continuous, estimate
        self.times, self.values, self._coarse = coarse.times, coarse.values, coarse.times

    def add(self, times: Array) -> None:
        """Evaluate the response at those of these times that are new."""
        if len(times := np.setdiff1d(times, self.times)):
            self._insert(times, self._measure(times))

    def _insert(self, times: Array, values: Array) -> None:
        at = self.times.searchsorted(times)
        self.times = np.insert(self.times, at, times)
        self.values = np.insert(self.values, at, values, axis=1)

    def _parts(self) -> tuple[Array, Array, Array]:
        """Return the curves, their heights, and the error of an estimate at each time."""
        rows = self.values[:-1] if self._estimate else self.values
        heights = np.where(abs(rows) < 1e300, abs(rows), 0).max(axis=1, keepdims=True)
        return rows, heights, self.values[-1] if self._estimate else np.zeros(len(self.times))

    def rings(self, steps: Array, chosen: Array, trials: int) -> Array:
        """Mark the chosen intervals near which a few trial points stray from a smooth curve."""
        owner, rank = _ranks(trials * chosen)
        widths, (rows, heights, _) = np.diff(self.times)[owner], self._parts()
        shares = (rank + 0.1 + 0.8 * _jitter(len(owner))) / trials
        offsets = np.round(shares * widths / steps[owner]) * steps[owner]
        stray = self._strays(owner, offsets, self._measure(self.times[owner] + offsets))
        # A logarithmic axis shows what rings far below the height of the curve.
        local = 0.02 * np.maximum(abs(rows[:, owner]), abs(rows[:, owner + 1])) + 1e-6 * heights
        loud = (stray > np.minimum(_STRAY / 2 * heights, local)).any(axis=0)
        near = np.convolve(np.bincount(owner, loud, len(chosen)), np.ones(9))[4:-4]
        return chosen & (near > 0)

    def _strays(self, owner: Array, offsets: Array, found: Array) -> Array:
        """Return how far values, this far into these intervals, are from a line or a spline."""
        rows, heights, errors = self._parts()
        found, before, after = found[: len(rows)], rows[:, owner], rows[:, owner + 1]
        # Both are scaled, so that no power of a time or of a value overflows.
        times, unit = self.times / self.times[-1], heights + (heights == 0)
        cubic = CubicSpline(times, np.nan_to_num(rows / unit).clip(-1, 1), axis=1)
        chord = before + (after - before) * (offsets / np.diff(self.times)[owner])
        smooth = cubic(times[owner] + offsets / self.times[-1]) * unit
        return np.fmin(abs(found - chord), abs(found - smooth)) - errors[owner]

    def outruns(self, steps: Array, chosen: Array, budget: int) -> Array:
        """Cut chosen intervals until a spline foretells each new point; mark all from a failure on.

        That is for a very costly curve, which keeps every trial.
        """
        owner = np.flatnonzero(chosen)
        while 0 < len(owner) <= budget:
            starts, widths = self.times[owner], np.diff(self.times)[owner]
            step = steps[self._coarse.searchsorted(starts, "right") - 1]
            grain = np.maximum(step, 2.0 ** np.floor(np.log2(widths / 8)))
            shares = 0.25 + 0.5 * _jitter(budget)[-len(owner) :]
            offsets = np.round(shares * widths / grain).clip(1) * grain
            found, marks = self._measure(starts + offsets), np.zeros(len(self.times))
            strays = self._strays(owner, offsets, found) > _ROUGH * self._parts()[1]
            marks[owner] = strays.any(axis=0)
            self._insert(starts + offsets, found)
            # A point of a ringing curve may be right by chance.
            loud = np.convolve(marks, np.ones(3), "same")[owner] > 0
            halves = self.times.searchsorted(np.hstack([starts[loud], (starts + offsets)[loud]]))
            is_long = np.diff(self.times)[halves] > np.tile(step[loud], 2)
            owner, budget = np.sort(halves[is_long]), budget - len(owner)
        return chosen & (self._coarse[1:] > self.times[owner].min(initial=np.inf))

    def widened(self, steps: Array, chosen: Array, every: int) -> Array:
        """Return longer steps where the fastest poles are too faint to bend the line.

        One interval in `every` is tried at each doubling of its step, and stands for those nearby.
        """
        widths, (rows, heights, errors) = np.diff(self._coarse), self._parts()
        tried = np.flatnonzero(chosen)[::every]
        owner, rank = _ranks(np.clip(np.log2(widths[tried] / steps[tried]), 0, 14))
        at = tried[owner]
        starts = self._coarse[at] + np.floor(_jitter(len(tried))[owner] * 64) * steps[at]
        lengths = steps[at] * 2.0**rank
        times, place = np.unique(starts + np.outer([0, 1, 2], lengths), return_inverse=True)
        if not len(times):
            return steps
        first, middle, last = self._measure(times)[: len(rows), place.reshape(3, -1)].swapaxes(0, 1)
        local = 0.05 * np.fmax(abs(first), abs(last)) + 1e-6 * heights
        errors = errors[self.times.searchsorted(self._coarse[at])]
        bent = abs(first - 2 * middle + last) - errors > np.minimum(3 * _STRAY * heights, local)
        longest = np.minimum(widths, steps * 2**13)[tried]
        np.minimum.at(longest, owner[bent.any(axis=0)], lengths[bent.any(axis=0)] / 2)
        near = minimum_filter1d(longest, 7)[np.searchsorted(tried, range(len(steps)), "right") - 1]
        return np.where(chosen, np.maximum(steps, 2.0 ** np.floor(np.log2(near))), steps)

    def scan(self, ends: Array, steps: Array, most: int) -> None:
        """Look at all the steps of each span, or at runs of them, and keep the extreme ones."""
        counts = np.ceil(np.diff(ends)[:, 0] / steps) - 1
        # The spans share `most` points equally, but for what the short ones leave over.
        ordered = np.sort(counts)
        shares = (most - np.cumsum(ordered) + ordered) / np.arange(len(counts), 0, -1)
        taken = np.minimum(counts, max(shares.max(), 8)).astype(int)
        owner, rank = _ranks(taken)
        run = int(np.clip(taken.max() // 128, 1, 4))  # neighbours cost less than scattered points
        lots = _jitter(len(owner))[np.arange(len(owner)) - rank % run]
        left = np.floor(
            (counts - taken)[owner] * (rank - rank % run + run * lots) / (taken[owner] + run)
        )
        times, first = np.unique(
            ends[owner, 0] + steps[owner] * (1 + rank + left), return_index=True
        )
        values, kept = self._measure(times), rank[first] % (taken // 12 + 1)[owner[first]] == 0
        for a, b in times.searchsorted(ends):
            order = np.argsort(values[: len(values) - self._estimate, a:b])
            kept[a + order[:, :4]] = kept[a + order[:, -4:]] = True
        kept &= ~np.isin(times, self.times)
        self._insert(times[kept], values[:, kept])

    def climb(self, ends: Array, steps: Array, rounds: int) -> None:
        """Look for higher and lower points in each span, starting from the best so far.

        Small moves find the crest beside a point. The time between two high points is nearly a
        period of all that rings, so a move by that much finds the crests further off.
        """
        reach = 8 * steps
        for _ in range(rounds):
            first, last = self.times.searchsorted(ends).T
            places = first[:, None] + np.arange(max((last - first).max() + 1, 4))
            rows = self._parts()[0]
            table = np.vstack([rows, -rows])[:, np.minimum(places, last[:, None])]
            ranks = np.argsort(np.where(places <= last[:, None], -table, np.inf))[..., :4]
            best, *others = np.moveaxis(
                self.times[np.minimum(first[:, None] + ranks, last[:, None])], -1, 0
            )
            moves = [
                reach if self._continuous else np.ceil(reach),
                others[0] - others[1],
                others[0] - others[2],
            ]
            trials = np.array([best + sign * move for move in moves for sign in (1, -1)])
            self.add(trials.clip(ends[0, 0], ends[-1, 1]).ravel())
            reach = np.maximum(reach / 2, steps / 4)

    def smooth(self, ends: Array, budget: int) -> None:
        """Quarter the intervals beside each bend, such as the cusp of a norm at zero."""
        for _ in range(5):
            t, (rows, heights, errors) = self.times, self._parts()
            widths = np.diff(t)
            # A bend is the change of slope at a point, times the width of an interval beside it.
            rises, ratios = np.diff(rows), widths[1:] / widths[:-1]
            bends = np.zeros(rises.shape)
            bends[:, 1:] = abs(rises[:, 1:] - rises[:, :-1] * ratios)
            bends[:, :-1] = np.fmax(bends[:, :-1], abs(rises[:, 1:] / ratios - rises[:, :-1]))
            # A chord strays by an eighth of a smooth bend, and by up to half of a cusp.
            peaks = np.pad(bends, ((0, 0), (2, 2)), "edge")
            cusp = bends > 1.5 * np.minimum(peaks[:, :-4], peaks[:, 4:])
            stray = bends / np.where(cusp, 3, 8) - errors[1:]
            excess = np.nan_to_num(stray / np.maximum(heights, 1e-300), posinf=0).max(axis=0)
            excess[widths <= np.maximum(4 * np.spacing(t[1:]), not self._continuous)] = 0
            excess[np.searchsorted(ends.ravel(), t[:-1], "right") % 2 == 1] = 0
            at = np.flatnonzero(excess > _STRAY)
            at = at[np.argsort(-excess[at])[: budget // 3]]
            if not len(at):
                break
            quarter = 2.0 ** np.ceil(np.log2(widths[at] / 4))
            quarter = quarter if self._continuous else np.maximum(quarter, 1)
            # Round times take few products, and `also` may not be one.
            new = (t[at] // quarter + np.c_[1:4]) * quarter
            self.add(new[new < t[at + 1]])
            budget -= 3 * len(at)
