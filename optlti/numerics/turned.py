"""The Frobenius norms of the response of one system with many outputs."""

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
        height = 0.0
        for tick in progress(self.ticks(times), "times"):
            h = self.held(tick, tick)
            height = max(height, size := abs(h).max())
            allowed = max(1e-8 * size, 1e-15 * height)  # rounding has left as much already
            if self._origin(tick) and not abs(h[:, -PROBES:]).max() <= allowed:
                h = self._held(tick, 0)
            yield h[None].copy()

    def energies(self, times: Array) -> Array:
        """Return Σ ‖h_j‖² over j < k for each k of `times`, as a batch of one."""
        found = []
        for tick in progress(self.ticks(times), "times"):
            total, missed = self._energy(tick, self._origin(tick))
            found.append(total if missed <= _MISSED * total else self._energy(tick, 0)[0])
        return np.array([found])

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
