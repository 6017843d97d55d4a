"""Rounding that spills from one mode of a cascade into another.

A state that rings strongly at one frequency is rounded at all of them. The states that it drives
may amplify another, or hold it longer, though the true signal hardly has it.
"""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from optlti.core.checks import Array, RoundingError
from optlti.numerics.krylov import probe
from optlti.numerics.norms import spectral_norms
from optlti.numerics.poles import Poles
from optlti.numerics.triangular import substituted

if TYPE_CHECKING:
    from optlti.numerics.powers import Powers

#: While the powers stay below this, their tail and their growth are safe.
_AMPLIFIES = 1e4

#: The share of a response by which two roundings of it may differ.
AGREED = 3e-9

#: The most frequencies that are tried, and the most states of a short cascade.
_SAMPLES, _SHORT = 48, 8


class SpillError(RoundingError):
    """It is a spill that decides it."""

    def __str__(self) -> str:
        return (
            "Parts of this system in series favour such different modes that one passes on the "
            "rounding of another, and rounding decides this figure. Use fewer of them, or more "
            "damping; `hinf_norm`, `gain_plot`, `rate`, `poles` and `margins` are not affected."
        )


def other_units(size: int) -> Array:
    """Return units near 1, in which every rounding falls otherwise."""
    return 1 + probe(size) / 3


def size_of_sides(powers: "Powers") -> float:
    """Return the size of a response that nothing amplifies, which sets that of plain rounding."""
    return abs(powers.left).max() * abs(powers.right).max()


def is_one_mode(poles: Poles) -> bool:
    """Return whether all the poles are one pole or its conjugate, so that nothing can spill."""
    values = poles.values.real + 1j * abs(poles.values.imag)
    return bool(abs(values - values.flat[0]).max() <= 1e-6 * abs(poles.logs.real).min())


class _Amplitudes(NamedTuple):
    """About how far each state is reached and seen at any frequency, and the response's height."""

    reached: Array
    seen: Array
    shown: float

    @np.errstate(all="ignore")
    def may_spill(self, power: Array | None = None) -> bool:
        """Return whether rounding in a state, or in a `power`, gains far more than the response.

        That is the spill between two groups of nodes, or three; more groups make it larger still.
        """
        if power is None:
            through = (self.seen * self.reached).max()
        else:
            through = (self.seen * (abs(np.asarray(power)[0]) * self.reached).max(axis=1)).max()
        return not through <= 30 * self.shown < math.inf


def may_spill(powers: "Powers") -> bool:
    """Return whether the response of one triangle is at risk."""
    return not is_one_mode(powers.form.poles) and _amplitudes(powers).may_spill()


def _amplitudes(powers: "Powers") -> _Amplitudes:
    form, (left,), (right,) = powers.form, powers.left, powers.right
    (values,), (logs,), continuous = form.poles.values, form.poles.logs, form.poles.continuous
    if logs.real.max() >= 0:
        return _Amplitudes(np.ones(len(logs)), np.ones(len(logs)), math.inf)
    nu = abs(logs) if continuous else np.hypot(np.angle(values), logs.real).clip(0, np.pi)
    nu = np.sort(np.copysign(nu, values.imag))
    points = 1j * np.unique(nu[np.linspace(0, len(nu) - 1, _SAMPLES).round().astype(int)])
    gaps, turned = (points if continuous else np.exp(points)) - values[:, None], form.in_complex()
    left, right = probe(len(left)) @ left, right @ probe(len(right.T))
    if turned is not form:
        left = left @ form.inverse[0] @ turned.basis[0]
        right = turned.inverse[0] @ (form.basis[0] @ right)
    T, widths = turned.T[0], abs(gaps).min(axis=0)
    with np.errstate(all="ignore"):
        reached = substituted(T, gaps, np.outer(right, widths))
        seen = substituted(T.T[::-1, ::-1].copy(), gaps[::-1], np.outer(left[::-1], widths))
        shown = float(abs(left @ reached).max())
        return _Amplitudes(abs(reached).max(axis=1), abs(seen[::-1]).max(axis=1), shown)


class Watch:
    """Follows the powers of one triangle, and if they may spill, a twin in other units."""

    def __init__(self) -> None:
        #: The powers up to this level are sound.
        self.level = 0.0
        #: Whether there may be a spill, which a Gramian would square.
        self.is_wary = False
        self._twin: Powers | None = None
        self._amplitudes: _Amplitudes | None = None
        self._height = 0.0

    @property
    def is_exposed(self) -> bool:
        """Whether there may be a spill into some entry of the response, if only a faint one."""
        return self._amplitudes is not None

    def follow(self, powers: "Powers", ladder: list[Array]) -> None:
        """Refuse a level at which the twins part, measured by the largest response so far."""
        for level in range(max(int(self.level) + 1, powers.first_level), len(ladder)):
            self.level, ticks = level, {k << level >> 2 for k in (4, 5, 6, 7)}
            if not self.is_wary:
                is_due = level == powers.first_level and _is_cascade(powers)
                if not (is_due or _amplifies(ladder[level])):
                    continue
                if is_one_mode(powers.form.poles):
                    self.level = math.inf
                    return
                self._amplitudes = found = self._amplitudes or _amplitudes(powers)
                if not (found.may_spill() or found.may_spill(ladder[level])):
                    continue
                self.is_wary = True
                ticks |= {0, *(1 << k for k in range(powers.first_level - 1, level))}
                # A response that has yet to arrive is only what the rounding of its sides leaves.
                self._height = min(size_of_sides(powers), found.shown)
            sizes, changes = np.transpose([self._twice(powers, tick) for tick in ticks])
            self._height = max(self._height, sizes.max())
            if changes.max() > AGREED * self._height:
                self.level = level - 1
                raise SpillError

    def confirm(self, powers: "Powers", time: float, tol: float) -> None:
        """Refuse a settling time, if what rounding has left of a far larger norm decides it."""
        tick = int(time / powers.tick)
        levels = range(powers.first_level, tick.bit_length())
        if is_one_mode(powers.form.poles) or not any(_amplifies(powers.power(k)) for k in levels):
            return
        size, change = self._twice(powers, tick)
        if not change > 1e-6 * size:
            return
        if powers.continuous:
            raise SpillError
        # Whole steps may leave more room, on both sides of the tolerance.
        sizes, changes = np.transpose([self._twice(powers, tick - 1), (size, change)])
        norms = spectral_norms(np.hstack(list(powers.at(np.array([time - 1, time])))))[0]
        if not (10 * changes / sizes < abs(np.log(norms / tol)).clip(max=1)).all():
            raise SpillError

    def confirm_each(self, powers: "Powers", time: float, covariance: Array) -> None:
        """Refuse a covariance, if rounding decides the variance of one output."""
        own = covariance.diagonal().real
        if not (self.is_exposed and own.max() > 10 * own.min()):
            return
        plain = size_of_sides(powers) ** 2
        plain /= abs(powers.form.poles.values).max() if powers.continuous else 1
        again = self.twin(powers).covariance(time)[0].diagonal().real
        if not np.allclose(own, again, AGREED, 1e-14 * min(plain, own.max())):
            raise SpillError

    def twin(self, powers: "Powers") -> "Powers":
        """Return the same sequences, in units in which every rounding falls otherwise."""
        self._twin = self._twin or powers.in_units(other_units(powers.left.shape[-1]))
        return self._twin

    def _twice(self, powers: "Powers", tick: int) -> tuple[float, float]:
        """Return the size of a mix of the outputs, and by how much the twin's differs."""
        mix, twins = probe(powers.left.shape[-2]), (powers, self.twin(powers))
        with np.errstate(all="ignore"):
            own, other = (x.advanced(tick, mix @ x.left) @ x.right for x in twins)
            return abs(own).max(), abs(own - other).max()


def _is_cascade(powers: "Powers") -> bool:
    """Return whether a stable form has kept many parts apart, whose weak links may hide a spill."""
    basis = powers.form.basis
    is_long = powers.logs.size > _SHORT and powers.logs.real.max() < 0
    return bool(is_long and 3 * np.count_nonzero(basis) < 2 * basis.size)


def _amplifies(power: Array) -> bool:
    return len(power) > 0 and abs(power).max() > _AMPLIFIES
