"""The sequences left · Aᵏ · right of a batch of systems, at any k in log k products."""

import copy
import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, reduce
from operator import add
from typing import Self

import numpy as np

from optlti.core.checks import Array
from optlti.core.progress import progress
from optlti.numerics import strips
from optlti.numerics.norms import squared_norms
from optlti.numerics.residues import Residues
from optlti.numerics.spill import Watch
from optlti.numerics.ticks import ancestry, common_step
from optlti.numerics.triangular import Triangular

#: The most complex numbers that one working array holds.
WORKSPACE = 1 << 21

#: From this many states, an energy comes from a Gramian unless that would cancel.
_MANY_STATES = 200

#: A continuous tick is this many halvings shorter than the times that it resolves.
_RESOLUTION = 44


class Powers:
    """left · Aᵏ · right, or left · e^{tA} · right, for each system of a triangular batch.

    Time is counted in ticks. A discrete tick is one step. A continuous one is so short that
    rounding a time to whole ticks changes nothing in the first 13 digits.
    """

    def __init__(
        self,
        form: Triangular,
        left: Array,
        right: Array,
        shortest: float | None = None,
        coarse: bool = False,
        watched: bool = True,
    ) -> None:
        """Take continuous ticks that resolve the time `shortest`, or else the fastest pole.

        `coarse` ones do so to half as many digits, which is enough for the time of a peak.
        """
        self.continuous, self.form = form.poles.continuous, form
        self.left, self.right = self._sides(left, right)
        self.is_real = form.is_real and not (np.iscomplexobj(left) or np.iscomplexobj(right))
        self.residues = Residues(form)
        #: What refuses the powers of a lone system, if rounding decides them.
        self.watch = Watch() if watched and len(form.T) == 1 and form.T.shape[-1] > 2 else None
        #: A search takes the first 2^first_level ticks as one stretch.
        self.first_level = _RESOLUTION // (1 + coarse) if self.continuous else 1
        speed = abs(form.T).sum(axis=-1).max() if coarse else abs(form.poles.values).max()
        self._set_tick(self._resolving(shortest or 1 / (speed or 1.0)))

    def _sides(self, left: Array, right: Array) -> tuple[Array, Array]:
        return strips.times(left, self.form.basis), strips.times(self.form.inverse, right)

    def _resolving(self, shortest: float) -> float:
        return 2.0 ** (math.floor(math.log2(shortest)) - self.first_level)

    def _set_tick(self, tick: float) -> None:
        """Start afresh, with this tick if time is continuous."""
        self.tick, self.logs, first = 1.0, self.form.poles.logs, self.form.T
        if self.continuous:
            self.tick, self.logs, small = tick, self.logs * tick, first * tick
            first = np.eye(first.shape[-1]) + small + strips.times(small, small) / 2
        self._first, self._factors, self._gramians = first, dict[int, Array](), dict[int, Array]()
        self._start_ladder(0.0)

    def _start_ladder(self, share: float) -> None:
        first, error = strips.held(self._first, share), self.form.error
        error = None if error is None else error * self.tick
        #: The highest power of T itself, and what the same power of T + error adds to it.
        self._highest, self._share = (first, error), share
        self._ladder = [first if error is None else first + error]
        self.watch = self.watch and Watch()

    def in_units(self, units: Array) -> Self:
        """Return the same sequences, unwatched, with the states of T in these units."""
        other, ratios, form = copy.copy(self), units / units[:, None], self.form
        error = None if form.error is None else form.error * ratios
        other.form = replace(form, T=form.T * ratios, error=error)
        other._first = self._first * ratios
        other.left, other.right = self.left * units, self.right / units[:, None]
        other._factors, other._gramians = {}, {}
        other._start_ladder(self._share)
        other.watch = None
        return other

    def ticks(self, times: Array) -> Array:
        """Return `times` in whole ticks, which are first shortened if that would round one.

        Each binary digit of a tick costs a product, so the step of an even grid is made one digit.
        """
        if not self.continuous:
            return np.round(times)
        if step := common_step(times):
            fraction, _ = math.frexp(step)
            present, power = math.frexp(self.tick)
            if present != fraction or step < self.tick:
                self._set_tick(fraction * min(2 * self._resolving(step), math.ldexp(0.5, power)))
            return np.round(times / step) * (step / self.tick)
        rounded = abs(np.round(times / self.tick) * self.tick - times) > 1e-13 * times
        if rounded.any():
            self._set_tick(self._resolving(max(times[rounded].min(), 1e-100 * times.max())))
        return np.round(times / self.tick)

    def in_form(self, rows: Array) -> tuple[Array, Array]:
        """Return such rows as `left`, and `right`, in the coordinates of T."""
        return rows, self.right

    def rounded(self, values: Array) -> Array:
        """Return responses without the imaginary part that rounding gave a real system."""
        return values.real if self.is_real else values

    def _diagonal(self, values: Array) -> Array:
        """Return the diagonal of a function of T, from its values at the poles."""
        return values if np.iscomplexobj(self.form.T) else values.real

    def power(self, level: int) -> Array:
        """Return T to the power 2^level, by squaring and then putting the true diagonal back."""
        if len(self._ladder) <= level:
            exponents = 2.0 ** np.arange(len(self._ladder), level + 1)[:, None, None]
            for diagonal in self._diagonal(np.exp(exponents * self.logs)):
                self._highest = square, error = self._squared(*self._highest, diagonal)
                self._ladder.append(self._corrected(square, error))
                if self._share and not abs(square).max() < 1e5:  # it would amplify what was dropped
                    self._start_ladder(0.0)
                    return self.power(level)
        if self.watch and level > self.watch.level:
            self.watch.follow(self, self._ladder[: level + 1])
        return self._ladder[level]

    def _corrected(self, power: Array, error: Array | None) -> Array:
        return power if error is None else power + error

    @staticmethod
    def _squared(power: Array, error: Array | None, diagonal: Array) -> tuple[Array, Array | None]:
        square = strips.with_diagonal(power @ power, diagonal)
        return square, None if error is None else power @ error + error @ (power + error)

    def increment(self) -> Array:
        """Return T² − I, without the cancellation of that difference."""
        error = None if self.form.error is None else self.form.error * self.tick
        step, added = self._squared(self.power(0), error, self._diagonal(np.expm1(2 * self.logs)))
        if error is None or added is None:
            return step
        return step + np.eye(step.shape[-1]) * added  # off the diagonal, it is in the square

    def ladder(self, top: int) -> Array:
        """Return the powers at the levels 0 to `top`, along a new first axis."""
        self.power(top)
        return np.array([np.asarray(power) for power in self._ladder[: top + 1]])

    def advanced(self, ticks: float, rows: Array) -> Array:
        """Return `rows`, one matrix for each system, times T to the power `ticks`."""
        rows = rows.reshape(len(self.left), -1, self.left.shape[-1])
        for level in range(int(ticks).bit_length()):
            rows = rows @ self.power(level) if int(ticks) >> level & 1 else rows
        return rows

    def gramians(self, top: int, columns: Array, stride: int) -> Array:
        """Return Σ Tᵏ·columns·(Tᵏ·columns)ᴴ for every 2^stride-th k below 2^level, by level."""
        columns = columns.reshape(len(self.left), *columns.shape[-2:])
        sums = [columns @ columns.conj().mT] * (stride + 1)
        for level in range(stride, top):
            sums.append(self.doubled(sums[-1], level))
        return np.array(sums)

    def doubled(self, gramian: Array, level: int) -> Array:
        """Return the Gramian of twice as long, from that of 2^level ticks."""
        power = self.power(level)
        return gramian + power @ (power @ gramian).conj().mT

    def gramian(self, level: int) -> Array:
        """Return RRᴴ for the `_factor` R. Those of very short times are seldom wanted again."""
        known = self._gramians
        start = self._start_of(known, level)
        if (gramian := known.get(start)) is None:
            gramian = reduce(add, (x @ x.conj().mT for x in self._by_simpson(start)))
        for k in range(start + 1, level + 1):
            gramian = self.doubled(gramian, k - 1)
            if k >= min(level, self.first_level) - 4:
                known[k] = gramian
        return known.setdefault(level, gramian)

    def _start_of(self, known: dict[int, Array], level: int) -> int:
        shortest = max(min(level, self.first_level) - 13, 0)
        return max((k for k in known if k <= level), default=shortest)

    def _by_simpson(self, level: int) -> list[Array]:
        """Return weighted samples of Tᵏ·right over a time so short that three give its Gramian."""
        first = strips.held(math.sqrt(self.tick * 2.0**level / (6 if level else 1)) * self.right)
        if not level:
            return [first]
        return [first, self.power(level - 1) @ first * 2, self.power(level) @ first]

    def _factor(self, level: int) -> Array:
        """Return R with RRᴴ the sum, or integral, of Tᵏ·right·(Tᵏ·right)ᴴ over 2^level ticks.

        The Gramian itself would square the cancellation of a slow mode that is barely seen.
        """
        known = self._factors
        if (start := self._start_of(known, level)) not in known:
            known[start] = _compressed(self._by_simpson(start))
        for k in range(start, level):
            known[k + 1] = _compressed([known[k], self.power(k) @ known[k]])
        return known[level]

    @cached_property
    def amplitudes(self) -> Array:
        """The c with ‖left·Aᵏ·right‖ ≤ Σ cᵢ|poleᵢ|ᵏ."""
        return self.residues.amplitudes(self.left, self.right, self.is_real)

    def require_horizon(self) -> float:
        """Return the decay of the slowest pole in a tick, unless that is too slow to follow."""
        slowest = -float(self.logs.real.max())
        if slowest < 1e-60:
            raise ValueError(
                "The slowest pole takes over 1e60 steps, or 1e45 times the fastest one's time, to "
                "decay, which is past the limit for a transient. Check the step size and units."
            )
        return slowest

    def last_level(self, size: float) -> int:
        """Return a level from which no entry of the powers of stable systems exceeds `size`."""
        level = math.ceil(math.log2(-math.log(size) / self.require_horizon()))
        level = max(self.first_level, level)
        while size < abs(self.power(level)).max() < math.inf:
            level += 1
        return level

    def covariance(self, time: float = math.inf) -> Array:
        """Return Σ h_k h_kᵀ over k < `time`, with h_k = left·Aᵏ·right; shape (systems, p, p)."""
        if math.isinf(time):
            ticks = 2.0 ** self.last_level(1e-30)
        else:
            (ticks,) = self.ticks(np.array([time], dtype=float))
        rows, total = self.left, np.zeros(self.left.shape[:-1] + self.left.shape[-2:-1])
        for level in range(int(ticks).bit_length()):
            if int(ticks) >> level & 1:
                total = total + self.rounded(self._covered(rows, level, total))
                rows = rows @ self.power(level)
        return total

    def _covered(self, rows: Array, level: int, before: Array) -> Array:
        """Return what `gained` does, but between every two rows, and accurate for each."""
        if rows.shape[-1] >= _MANY_STATES and not self.is_wary:
            gramian = self.gramian(level)
            found = np.asarray(rows @ gramian @ rows.conj().mT)
            rounding = 1e-15 * np.vecdot(np.asarray(abs(rows) @ abs(gramian)), abs(rows))
            allowed = 1e-10 * np.einsum("sii->si", before + found).real
            if (rounding <= allowed).all() and not self.is_wary:
                return found
        seen = rows @ self._factor(level)
        return seen @ seen.conj().mT

    def at(self, times: Array) -> Iterator[Array]:
        """Yield h_k at `times`, in runs of shape (systems, times, p, m)."""
        if not self.continuous and 64 < times.max() < 2 * len(times) and self.right.shape[-1] == 1:
            yield self._every_step(int(times.max()) + 1)[:, times.astype(int)]
            return
        right = strips.held(self.right)
        for rows, _ in self._walk(times, with_energy=False):
            yield self.rounded(_times(rows, right))

    def _every_step(self, count: int) -> Array:
        """Return h₀, h₁, … for one input, as every 64th row left·Tᵏ times 64 columns Tʲ·right."""
        columns = self.right
        for level in range(6):
            columns = np.concatenate([columns, self.power(level) @ columns], axis=-1)
        rows = np.hstack([run for run, _ in self._walk(np.arange(0.0, count, 64), False)])
        if self.is_real and np.iscomplexobj(rows):  # half the work of the complex product
            rows = np.concatenate([rows.real, -rows.imag], axis=-1)
            columns = np.hstack([columns.real, columns.imag])
        h = _times(rows, columns)
        return h.mT.reshape(len(h), -1, h.shape[2], 1)

    def energies(self, times: Array) -> Array:
        """Return Σ ‖h_j‖² over j < k for each k of `times`; shape (systems, times)."""
        return np.hstack([energy for _, energy in self._walk(times, with_energy=True)])

    def _walk(self, times: Array, with_energy: bool) -> Iterator[tuple[Array, Array]]:
        """Build left·Tᵏ from the highest bit of k down, sharing what the ticks have in common."""
        ticks, systems = self.ticks(times), len(self.left)
        kind = np.result_type(self.left, self.form.T)
        run = max(1, WORKSPACE // (self.left.size * (16 if self.continuous else 1)))
        if run < 16:
            yield from self._tick_by_tick(ticks, with_energy)
            return
        for start in range(0, len(ticks), run):
            generations, found = ancestry(ticks[start : start + run])
            count, done = 1 + sum(len(parents) for _, parents in generations), 1
            rows = np.empty((systems, count, *self.left.shape[1:]), dtype=kind)
            rows[:, 0], energy = self.left, np.zeros((systems, count if with_energy else 0))
            for level, parents in generations:
                before, made = rows.take(parents, axis=1), slice(done, done := done + len(parents))
                rows[:, made] = _times(before, self.power(level))
                if with_energy:
                    so_far = energy.take(parents, axis=1)
                    energy[:, made] = so_far + self.gained(before, level, so_far)
            yield rows.take(found, axis=1), energy.take(found, axis=1) if with_energy else energy

    def _tick_by_tick(self, ticks: Array, with_energy: bool) -> Iterator[tuple[Array, Array]]:
        """Walk with rows so large that only the ancestors of the last tick are kept."""
        path = [(0, self.left[:, None], np.zeros((len(self.left), 1)))]
        for tick in progress(list(map(int, ticks)), "times"):
            while (at := path[-1][0]) and not at <= tick < at + (at & -at):
                path.pop()
            at, rows, energy = path[-1]
            while at < tick:
                level = (tick - at).bit_length() - 1
                energy = energy + self.gained(rows, level, energy) if with_energy else energy
                at, rows = at + (1 << level), _times(rows, self.power(level))
                path.append((at, rows, energy))
            yield rows, energy

    @property
    def is_wary(self) -> bool:
        """Whether there may be a spill, which a Gramian would square."""
        return self.watch is not None and self.watch.is_wary

    def gained(self, rows: Array, level: int, before: Array | float) -> Array:
        """Return the energy of the 2^level ticks that follow each of these rows.

        It is accurate once added to the energy `before` them.
        """
        # A factor takes a QR, so it waits until it is needed.
        if rows.shape[-1] >= _MANY_STATES and not self.is_wary:
            gramian = self.gramian(level)[:, None] if len(rows) > 1 else self.gramian(level)
            found, rounding = squared_norms(rows, gramian)
            if (rounding > (allowed := 1e-10 * (before + found))).any():  # one long row may do that
                rounding = 1e-15 * strips.inner(abs(rows), abs(rows) @ abs(gramian))
            if (rounding <= allowed).all() and not self.is_wary:  # the Gramian climbs the ladder
                return found
        return (abs(_times(np.asarray(rows), self._factor(level))) ** 2).sum(axis=(-2, -1))


def _compressed(parts: list[Array]) -> Array:
    """Return an R with few columns, whose RRᴴ is that of these side by side."""
    if len(parts) == 1:
        return np.asarray(parts[0])
    both = np.concatenate([np.asarray(part) for part in parts], axis=-1)
    return np.asarray(np.linalg.qr(both.mT, mode="r")).mT


def _times(rows: Array, matrices: Array) -> Array:
    """Multiply (systems, ticks, p, n) by (systems, n, m), with one large product a system."""
    flat = rows.reshape(len(rows), -1, rows.shape[-1])
    product = flat * matrices if matrices.shape[1] == 1 else flat @ matrices
    return product.reshape(*rows.shape[:-1], -1)
