"""Rounding that spills from one mode of a cascade into another.

A state that rings strongly at one frequency is rounded at all of them. The states that it drives
may amplify another, or hold it longer, though the true signal hardly has it.
"""

import math
from typing import TYPE_CHECKING

import numpy as np

from optlti.core.checks import Array
from optlti.numerics.krylov import probe
from optlti.numerics.poles import Poles
from optlti.numerics.triangular import substituted

if TYPE_CHECKING:
    from optlti.numerics.powers import Powers

#: No spill matters while the powers stay below this.
_AMPLIFIES = 1e4

#: The share of a response by which two roundings of it may differ.
_AGREED = 3e-9

#: The most frequencies that are tried.
_SAMPLES = 48


class SpillError(ValueError):
    """Floats cannot give the figure."""

    def __str__(self) -> str:
        return (
            "Parts of this system in series amplify so strongly, and in such different modes, that "
            "rounding decides this figure. Use fewer of them, or more damping; `hinf_norm`, "
            "`gain_plot`, `rate`, `poles` and `margins` are not affected."
        )


def other_units(size: int) -> Array:
    """Return units near 1, in which every rounding falls otherwise."""
    return 1 + probe(size) / 3


def is_one_mode(poles: Poles) -> bool:
    """Return whether all the poles are one pole or its conjugate, so that nothing can spill."""
    values = poles.values.real + 1j * abs(poles.values.imag)
    return bool(abs(values - values.flat[0]).max() <= 1e-6 * abs(poles.logs.real).min())


def may_spill(powers: "Powers") -> bool:
    """Return whether some state of one triangle is reached best at one frequency, seen at another.

    The ratio that this estimates is the spill of two groups of nodes; more groups raise it to
    a power.
    """
    form, (left,), (right,) = powers.form, powers.left, powers.right
    left, right = probe(len(left)) @ left, right @ probe(len(right.T))
    (values,), (logs,), continuous = form.poles.values, form.poles.logs, form.poles.continuous
    if is_one_mode(form.poles) or logs.real.max() >= 0:
        return not is_one_mode(form.poles)
    nu = abs(logs) if continuous else np.hypot(np.angle(values), logs.real).clip(0, np.pi)
    nu = np.sort(np.copysign(nu, values.imag))
    points = 1j * np.unique(nu[np.linspace(0, len(nu) - 1, _SAMPLES).round().astype(int)])
    gaps, turned = (points if continuous else np.exp(points)) - values[:, None], form.in_complex()
    if turned is not form:
        left, right = left @ form.inverse[0] @ turned.basis[0], form.basis[0] @ right
        right = turned.inverse[0] @ right
    T, widths = turned.T[0], abs(gaps).min(axis=0)
    with np.errstate(all="ignore"):
        reached = abs(substituted(T, gaps, np.outer(right, widths)))
        seen = substituted(T.T[::-1, ::-1].copy(), gaps[::-1], np.outer(left[::-1], widths))
        seen = abs(seen[::-1])
        return bool((reached.max(axis=1) * seen.max(axis=1)).max() > 30 * (reached * seen).max())


class Watch:
    """Follows the powers of one triangle, and if they may spill, a twin in other units."""

    def __init__(self) -> None:
        #: The powers up to this level are sound.
        self.level = 0.0
        self._twin: Powers | None = None
        self._amplifies, self._height = False, 0.0

    @property
    def is_wary(self) -> bool:
        """Whether there may be a spill, which a Gramian would square."""
        return self._amplifies and math.isfinite(self.level)

    def follow(self, powers: "Powers", ladder: list[Array]) -> None:
        """Refuse a level at which the twins part, measured by the largest response so far."""
        for level in range(int(self.level) + 1, len(ladder)):
            self.level, ticks = level, {k << level >> 2 for k in (4, 5, 6, 7)}
            if not self._amplifies:
                if not (len(ladder[level]) and abs(ladder[level]).max() > _AMPLIFIES):
                    continue
                self._amplifies = True
                if not may_spill(powers):
                    self.level = math.inf
                    return
                ticks |= {0, *(1 << k for k in range(powers.first_level - 1, level))}
            sizes, changes = np.transpose([self._twice(powers, tick) for tick in ticks])
            self._height = max(self._height, sizes.max())
            if changes.max() > _AGREED * self._height:
                self.level = level - 1
                raise SpillError

    def confirm(self, powers: "Powers", time: float) -> None:
        """Refuse the response at a time, if it is what rounding has left of a far larger one."""
        if self._amplifies and not is_one_mode(powers.form.poles):
            size, change = self._twice(powers, int(time / powers.tick))
            if change > 1e-6 * size:
                raise SpillError

    def _twice(self, powers: "Powers", tick: int) -> tuple[float, float]:
        """Return the size of a mix of the outputs, and by how much the twin's differs."""
        self._twin = self._twin or powers.in_units(other_units(powers.left.shape[-1]))
        mix = probe(powers.left.shape[-2])
        with np.errstate(all="ignore"):
            own, other = (x.advanced(tick, mix @ x.left) @ x.right for x in (powers, self._twin))
            return abs(own).max(), abs(own - other).max()
