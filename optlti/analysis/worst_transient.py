"""The proof that no λ has a higher hump, or a later settling time, than the worst one found.

The bounds of `between_modes` rule out a stretch of λ, one octave of k at a time, and a stretch that
they leave is split. A settling time K holds if no norm from K on exceeds the tolerance.
"""

import math
from functools import cached_property

import numpy as np

from optlti.analysis import second_order
from optlti.analysis.between_modes import (
    Octaves,
    by_curvature,
    by_ringing,
    curvature_reach,
    envelope_reach,
)
from optlti.analysis.rate import slowest_pole
from optlti.core.checks import Array
from optlti.numerics.norms import strongest
from optlti.numerics.perturbation import curvature, envelope
from optlti.numerics.powers import Powers
from optlti.numerics.transient import Transient
from optlti.spectra.base import Kernel
from optlti.spectra.compression import odds
from optlti.spectra.modes import Modes
from optlti.spectra.search import Objective
from optlti.systems.blocks import Blocks
from optlti.systems.modal import ModalForm, ModeBlocks
from optlti.systems.plain import Model


class WorstTransient(Objective):
    """The hump of a stable `system`, or with a `tol` its settling time, as a function of λ."""

    def __init__(
        self, form: ModalForm, kernel: Kernel, system: Model, left: Array, right: Array,
        tol: float | None = None,
    ) -> None:  # fmt: skip
        self._form, self._system, self._sides, self._tol = form, system, (left, right), tol
        at_ends = form.order == 1 or second_order.never_rises(form, left, right) or self._angle <= 0
        super().__init__(kernel, at_ends)
        self.budget = max(400, 120_000 // form.order)

    @cached_property
    def _angle(self) -> float:
        return second_order.dominant_angle(self._form, *self._sides)

    def _set_up(self) -> None:
        """Fix the octaves that all modes share, and the first step that is not affine in λ."""
        (left, right), form, ends = self._sides, self._form, self._form.end_blocks
        self._growth = 0.0
        if self._tol and (rate := slowest_pole(self._system)).kind in ("exact", "upper bound"):
            self._growth = min(rate.value, 0)
        # A mode that rings for very long takes more steps to search, so fewer are afforded.
        turns = abs(ends.poles.logs.imag / ends.poles.logs.real).max()
        self.budget = max(400, int(self.budget / max(1, turns / 3e7)))
        self._slowest, self._shortest, self._affine = ends.poles.growth.max(), 1.0, 0
        slope = form.loop.slope[: form.order, : form.order] * (form.ends[1] - form.ends[0])
        slope = slope.astype(float)
        i, j = np.unravel_index(abs(slope).argmax(), slope.shape)
        self._b, self._c = slope[:, [j]], slope[[i]] / (slope[i, j] or 1)
        self._waits = [0, 0, 0]
        links = (ends.A != 0).any(axis=0)
        #: The sides with the rows, or else the columns, that λ moves scaled by √2, unless all move.
        self._stressed: tuple[Array, Array] | None = None
        if not (rows := _moved(links, self._b, left)).all():
            self._stressed = left * np.sqrt(1 + rows)[:, None], right
        elif not (columns := _moved(links.T, self._c.T, right.T)).all():
            self._stressed = left, right * np.sqrt(1 + columns)
        if form.continuous:
            self._shortest = 2.0 ** (math.floor(-math.log2(abs(ends.poles.values).max())) - 20)
        else:  # λ enters twice only after the steps from right to c, from b to c, from b to left
            paths = (right, self._c), (self._b, self._c), (self._b, left)
            self._waits = [_steps(links, *path) for path in paths]
            self._affine = 2 + sum(self._waits)
        first = self._shortest if form.continuous else 2.0
        count = 1 if self._tol else max(2, math.ceil(math.log2(40 / -self._slowest / first)))
        self._starts = np.r_[0, first * 2.0 ** np.arange(count - 1)]
        #: Where each stretch of λ ends, and the octaves that are not yet ruled out on it.
        self._edges, self._unsure = np.empty(0), np.ones((1, count), dtype=bool)

    def evaluate(self, modes: Modes, level: float | None) -> Array:
        early = np.zeros((len(modes), 2))
        if level is None and not self._tol and math.isfinite(self._angle):
            early = self.kernel(modes)
            if second_order.after_crest(self._form, *self._sides, self._angle) <= early[:, 0].max():
                return early
        if level is None:
            self._set_up()
            if not (self._tol or early.any()):  # the other modes skip these steps
                early = np.array(
                    [_first_peak(A, *self._sides, self._affine) for A in self._form.end_blocks.A]
                )
        tables, width = [], 2 + len(Octaves._fields) * len(self._starts)
        for blocks in self._form.batches(modes):
            tables.append(np.full((len(blocks), width), np.inf))
            if blocks.stable.all():
                tables[-1] = self._rows(blocks, level or early[:, 0].max())
            else:  # the search has strayed into a gap of the spectrum, and ends there
                tables[-1][blocks.stable] = 0
        table = np.vstack(tables)
        sooner = early[:, :1] * (1 + 4e-16) >= table[:, :1]
        table[:, :2] = np.where(sooner, early, table[:, :2])
        return table

    def _rows(self, blocks: ModeBlocks, level: float) -> Array:
        ticks = self._shortest, not self._tol
        powers, growth = Powers(blocks.state_schur, *self._sides, *ticks), blocks.poles.growth
        search, after = Transient(powers), float(self._affine)
        wanted = self._unsure[np.searchsorted(self._edges, odds(blocks.modes))]
        if self._tol:
            values = times = search.settling(self._tol, level)
            after = max(level, values.max())
            bounds = np.minimum(search.profile(after, self._tol, wanted)[2], self._tol)
            bend, gain = self._late_curvature(blocks, after, self._tol)
        else:
            values, times, bounds = search.profile(after, level, wanted)
            horizons = after + np.r_[self._starts[1:], np.inf]
            bend, gain = curvature(powers, self._b, self._c, horizons, self._waits)
        moved = np.full(bounds.shape, np.inf)
        if blocks is self._form.end_blocks and np.ptp(values) > 1e-2 * values.max():
            self._stressed = None  # no filter sets a figure that differs between m and L
        if self._stressed:
            search = Transient(Powers(blocks.state_schur, *self._stressed, *ticks))
            higher = search.profile(after, self._tol or level, wanted)[2]
            moved = np.sqrt(np.maximum(higher - bounds, 0)) * np.sqrt(higher + bounds)
        bounds[~wanted] = -1
        ringing = (blocks.order == 2) & (blocks.poles.values[:, 0].imag != 0)
        amplitude = np.where(ringing, powers.amplitudes.sum(axis=1), np.inf)
        above = envelope(powers, self._b, self._c, self._growth, after + self._starts)
        known = Octaves(bounds, moved, bend, gain, *above, amplitude[:, None], growth[:, None])
        return np.column_stack([values, times, known.columns()])

    def _late_curvature(self, blocks: Blocks, K: float, tol: float) -> tuple[Array, Array]:
        """Take the bound for A/r, with r above the mode's rate, so that it decays as rᵏ."""
        growth = blocks.poles.growth
        self._slowest = max(self._slowest, growth.max())
        slow = max(self._slowest, (math.log(min(tol, 1)) - 20) / K) if K else 0
        log_r = np.maximum(growth + 1.5 / (K or 1), (np.maximum(growth, 3 * slow) + slow) / 2)
        log_r = np.minimum(log_r, slow / 2)
        b = self._b * np.exp(0 if blocks.continuous else -log_r[:, None, None])
        damped = Powers(blocks.state_schur.damped(log_r), *self._sides, self._shortest)
        bend, gain = curvature(damped, b, self._c, np.array([np.inf]))
        return bend * np.exp(log_r * K)[:, None], gain

    def suspects(self, modes: Modes, table: Array) -> Modes | None:
        if table.shape[1] == 2:  # the first crest has decided
            return modes[:0]
        best, (rests, shares) = table[:, 0].max(), modes.shares()
        level, after = (self._tol, best) if self._tol else (best, self._affine)
        level *= 1 + self._form.accuracy
        ends = Octaves.of_neighbours(table[:, 2:])
        width = np.where(shares[:-1] < 0.5, np.diff(shares), -np.diff(rests))[:, None]
        with np.errstate(all="ignore"):
            covered = envelope_reach(ends, level)
            ruled_out = (
                (ends.norm < 0).any(axis=0)
                | (by_curvature(ends, width) <= level)
                | (by_ringing(ends, after + self._starts) <= level)
                | (covered.sum(axis=0) > width)
            )
            self._edges, self._unsure = odds(modes)[1:-1], ~ruled_out
            # The first step from each end is about what the bounds there can span.
            reach = np.fmax(curvature_reach(ends, level, width), covered)
            steps = np.where(self._unsure, reach, np.inf).min(axis=-1) / width.T
            hopeless = self._form.order > 2 and len(modes) > 2
            if hopeless and not (1 / steps.max(axis=0)).sum() < 3 * self.budget:
                return None
        return _split(modes, np.flatnonzero(self._unsure.any(axis=1)), steps)


def _first_peak(A: Array, left: Array, right: Array, steps: int) -> tuple[float, int]:
    """Return the largest ‖left·Aᵏ·right‖ with k < `steps`, and its first k."""
    columns, ceilings, best = right, [], (0.0, 0)
    for _ in range(steps):
        sizes = abs(columns if left is right else left @ columns)
        ceilings.append(math.sqrt(sizes.sum(axis=0).max()) * math.sqrt(sizes.sum(axis=1).max()))
        columns = A @ columns
    for k in np.argsort(-np.array(ceilings), kind="stable").tolist():
        if ceilings[k] >= best[0]:
            best = max(best, (strongest(left @ np.linalg.matrix_power(A, k) @ right)[0], -k))
    return best[0], -best[1]


def _split(modes: Modes, stretches: Array, steps: Array) -> Modes:
    """Return the middle of these stretches, and points at growing distances from each end."""
    offsets = np.fmax(steps[:, stretches, None], 1e-15) * (1.7 ** np.arange(1, 66) - 1) / 0.7
    end, stretch, _ = np.nonzero(offsets < 0.4)
    near = np.r_[stretches[stretch] + end, stretches]
    far = np.r_[stretches[stretch] + 1 - end, stretches + 1]
    offsets = np.r_[offsets[offsets < 0.4], np.full(len(stretches), 0.5)]
    low, high = (x[near] + offsets * (x[far] - x[near]) for x in (modes.low, modes.high))
    return Modes(modes.m, modes.L, low, high, np.ones(len(low)))


def _steps(links: Array, columns: Array, rows: Array) -> int:
    """Return the first k at which rows·Aᵏ·columns can be nonzero, from the nonzero entries of A."""
    reached, seen = columns.any(axis=1), rows.any(axis=0)
    for steps in range(len(links)):
        if (reached & seen).any():
            return steps
        reached = links @ reached
    return len(links)


def _moved(links: Array, columns: Array, rows: Array) -> Array:
    """Mark the rows in which rows·Aᵏ·columns can be nonzero at some k."""
    reached = columns.any(axis=1)
    for _ in links:
        reached = reached | links @ reached
    return (rows != 0) @ reached
