"""The Frobenius norms of the response of one system with many outputs."""

import math
from collections.abc import Iterator

import numpy as np

from optlti.core.checks import Array
from optlti.core.progress import progress
from optlti.numerics.large_norms import DenseNorm
from optlti.numerics.large_powers import LargePowers
from optlti.numerics.norms import squared_norms
from optlti.numerics.powers import Powers
from optlti.numerics.snapshots import PROBES, Snapshots, recent
from optlti.numerics.triangular import Triangular

#: The share of a squared norm that the rows of a snapshot may leave out.
_MISSED = 1e-12

#: The fewest even times that are worth giant steps, and the most entries that those may hold.
_MANY, _HELD = 48, 70_000_000


class Mirrored(Powers):
    """Walks from the inputs, if they are far fewer than the outputs."""

    def __init__(self, form: Triangular, C: Array, B: Array) -> None:
        super().__init__(form.transposed(), B.mT, C.mT)

    def at(self, times: Array) -> Iterator[Array]:
        return (h.mT for h in super().at(times))


class Turned(Snapshots):
    """Stands in for `Powers`, with inputs and outputs that are turned and perhaps fewer."""

    _sees_near_entries = False

    def __init__(self, powers: LargePowers) -> None:
        super().__init__(powers, DenseNorm())

    def _start_afresh(self) -> None:
        super()._start_afresh()
        self._energy, self._short_of = recent(self._new_energy, None), [self.powers.power(0)]

    def _new_rows(self, tick: int, origin: int) -> Array:
        """A discrete response is wanted a step short of a round time, which has many bits."""
        ones = ((tick - origin + 1) & (origin - tick - 1)).bit_length() - 1
        if ones < 2:
            return super()._new_rows(tick, origin)
        while (level := len(self._short_of)) < ones:
            self._short_of.append(self._short_of[-1] @ self.powers.power(level))
        return self._rows(tick + 1 - (1 << ones), origin) @ self._short_of[ones - 1]

    def at(self, times: Array) -> Iterator[Array]:
        """Yield a matrix for each time, with the axes (system, time, row, column)."""
        height, ticks = 0.0, self.ticks(times)
        known = self._by_giant_steps(ticks, summed=False)
        for tick in progress(ticks, "times"):
            if tick in known:
                yield np.sqrt(np.full((1, 1, 1, 1), known[tick]))
                continue
            h = self.held(tick, tick)
            height = max(height, size := abs(h).max())
            allowed = max(1e-8 * size, 1e-15 * height)  # rounding has left as much already
            if self._origin(tick) and not abs(h[:, -PROBES:]).max() <= allowed:
                h = self._held(tick, 0)
            yield h[None].copy()

    def energies(self, times: Array) -> Array:
        """Return Σ ‖h_j‖² over j < k for each k of `times`, as a batch of one."""
        known = self._by_giant_steps(ticks := self.ticks(times), summed=True)
        return np.array([[known.get(k) or self._before(k) for k in progress(ticks, "times")]])

    def _before(self, tick: int) -> float:
        total, missed = self._energy(tick, self._origin(tick))
        return total if missed <= _MISSED * total else self._energy(tick, 0)[0]

    def _by_giant_steps(self, ticks: list[int], summed: bool) -> dict[int, float]:
        """Return the squared norms or the energies at those ticks of an even grid that are costly.

        With R = left·Tᵃ and X = Tᵇ·right, ‖RX‖² is the inner product of RᴴR and XXᴴ. So N times
        take about 4√N products.
        """
        powers, step = self.powers, math.gcd(*ticks)
        full = [tick for tick in ticks if not self._origin(tick)] if len(ticks) >= _MANY else []
        most = min(math.isqrt(len(full)), _HELD // powers.form.T.size)
        is_real_part = powers.is_real and np.iscomplexobj(powers.form.T)
        if most < 6 or is_real_part or step & step - 1 or max(full) > 2 * step * len(full):
            return {}
        count, level = 1 << most.bit_length() - 1, step.bit_length() - 1
        babies, found = self._babies(level, count, summed), dict[int, float]()
        roots = np.sqrt(abs(babies.diagonal(axis1=1, axis2=2)))
        for start in progress(sorted({tick - tick % (count * step) for tick in full}), "times"):
            rows, before = self._rows(start, 0), self._energy(start, 0)[0] if summed else 0
            (giant,) = np.asarray(rows.conj().mT @ rows)
            values = before + (babies.reshape(count, -1) @ giant.conj().ravel()).real
            rounding = 1e-15 * (roots @ np.sqrt(abs(giant.diagonal()))) ** 2
            is_sound = (rounding < 1e-11 * values) & (values > 1e-280) & (values < math.inf)
            found |= {start + k * step: values[k] for k in np.flatnonzero(is_sound).tolist()}
        return {} if powers.is_wary else found

    def _babies(self, level: int, count: int, summed: bool) -> Array:
        """Return XXᴴ after each of so many steps of 2^level ticks, or its sum up to there."""
        power, X = self.powers.power(level), self.right
        square = self.powers.gramian(level) if summed else X @ X.conj().mT
        found = np.zeros((count, *square.shape[1:]), np.result_type(square.dtype, power.dtype))
        for k in range(int(summed), count):
            found[k] = np.asarray(square)[0] + (found[k - 1] if summed else 0)
            X = power @ (square if summed else X)
            square = (power if summed else X) @ X.conj().mT
        return found

    def _new_energy(self, tick: int, origin: int) -> tuple[float, float]:
        """Return the energy before a tick, and what the probes have of it."""
        if tick == origin:
            return self._energy(tick, 0) if tick else (0.0, 0.0)
        lowest = (tick - origin) & (origin - tick)
        (total, missed), level = self._energy(tick - lowest, origin), lowest.bit_length() - 1
        rows = self._rows(tick - lowest, origin)
        if origin:
            missed += squared_norms(rows[:, -PROBES:], self.powers.gramian(level))[0].item()
        return total + self.powers.gained(rows, level, total).item(), missed
