"""Zeros, poles and a gain as a cascade of small sections, so that no root is multiplied out."""

import math
from dataclasses import dataclass

import numpy as np

from optlti.core.checks import Array
from optlti.numerics import exact
from optlti.numerics.exact import Exact, Polynomial
from optlti.numerics.poles import EPS

#: Roots that are this near, relatively, are the same but for rounding.
_ROUNDING = 100 * EPS

#: One real root, or a conjugate pair; in a complex model, any one root.
Group = tuple[complex, ...]


@dataclass(frozen=True, eq=False)
class Factors:
    """The transfer function gain·Π(s − zero)/Π(s − pole), with no more zeros than poles."""

    zeros: Array
    poles: Array
    gain: complex
    continuous: bool

    def without_cancelled_integrators(self) -> "Factors":
        """Return a discrete model without the factors z − 1 that are both above and below."""
        above, below = (np.flatnonzero(abs(r - 1) <= _ROUNDING) for r in (self.zeros, self.poles))
        zeros = np.delete(self.zeros, above[: len(below)])
        return Factors(zeros, np.delete(self.poles, below[: len(above)]), self.gain, False)

    def matrix(self) -> Array:
        """Return [[A, B], [C, D]]: exact if the model is real, and else in complex floats.

        A is block triangular, with the poles as given in its diagonal blocks. The signal that
        leaves each section is scaled by a power of two to a peak gain near 1.
        """
        zeros, poles = _conjugates(self.zeros), _conjugates(self.poles)
        n, is_real = len(self.poles), not self.gain.imag
        if zeros is None or poles is None or not is_real:
            zeros, poles, is_real = _singly(self.zeros), _singly(self.poles), False
        matrix = exact.zeros(n + 1, n + 1) if is_real else np.zeros((n + 1, n + 1), complex)
        signal, done, level = matrix[n].copy(), 0, 0
        signal[n] += 1
        two = Exact(2) if is_real else 2.0
        for (above, below), peak in self._in_order(self._paired(zeros, poles)):
            section = (_real if is_real else _complex)(above, below, [*map(self._width, below)])
            own = slice(done, done := done + len(below))
            matrix[own] = np.multiply.outer(section[:-1, -1], signal)
            matrix[own, own] = section[:-1, :-1]
            signal = signal * section[-1, -1]
            signal[own] = section[-1, :-1]
            signal, level = signal * two ** (level - peak), peak
        gain = exact.rational(self.gain.real) if is_real else self.gain
        matrix[n] = signal * (gain * two ** (level // 2) * two ** (level - level // 2))
        return matrix

    def _margin(self, root: complex) -> float:
        return abs(root.real) if self.continuous else abs(1 - abs(root))

    def _width(self, pole: complex) -> float:
        """Return a pole's distance from the stability boundary, or a stand-in if it has none."""
        if self._margin(pole) > _ROUNDING * abs(pole):
            return self._margin(pole)
        apart = abs(np.r_[self.zeros, self.poles] - pole)
        apart = apart[apart > _ROUNDING * abs(pole)]
        return float(apart.min()) if len(apart) else 1.0

    def _paired(self, zeros: list[Group], poles: list[Group]) -> list[tuple[Group, Group]]:
        """Give the sharpest poles the nearest zeros; a pair of zeros may take two real poles."""
        zeros, poles = list(zeros), sorted(poles, key=lambda group: self._margin(group[0]))
        sections = []
        while poles:
            below: Group = poles.pop(0)
            above: Group = ()
            while len(above) < len(below):
                pairs = sum(len(group) == 2 for group in zeros)
                lone: list[Group] = [group for group in poles if len(group) == 1]
                # What this section leaves must still have room for the pairs of zeros.
                crowded = pairs > len(poles) - len(lone) + len(lone) // 2
                sizes = (1,) if above else (2,) if crowded else (1, 2)[: len(below)]
                if not (fitting := [group for group in zeros if len(group) in sizes]):
                    break
                nearest = _take(zeros, fitting, below[0])
                above += nearest
                if len(above) > len(below):
                    below += _take(poles, lone, nearest[0])
            sections.append((above, below))
        return sections

    def _in_order(
        self, sections: list[tuple[Group, Group]]
    ) -> list[tuple[tuple[Group, Group], int]]:
        """Return the sections in order, each with log₂ of the peak gain up to its output.

        Rounding at a joint is magnified by the peak gain before it times the one after it, so
        the next section is the one that keeps that product least.
        """
        if not sections:
            return []
        widths = np.array([self._width(pole) for pole in self.poles])
        centres = self.poles.imag if self.continuous else np.angle(self.poles)
        omega = np.r_[centres, centres + widths, centres - widths, 0]
        if self.continuous:
            points = 1j * np.r_[omega, 2 * abs(np.r_[self.zeros, self.poles]).max()]
        else:
            points = np.exp(1j * np.r_[omega, np.linspace(-np.pi, np.pi, 9)])
        logs = np.zeros((len(sections), len(points)))
        for row, (above, below) in zip(logs, sections, strict=True):
            row += sum(np.log2(np.maximum(abs(points - zero), 1e-300)) for zero in above)
            row -= sum(np.log2(np.maximum(abs(points - p), self._width(p))) for p in below)
        before, total = np.zeros(len(points)), logs.sum(axis=0)
        left, ordered = list(range(len(sections))), []
        while left:
            trials = before + logs[left]
            best = int((trials.max(axis=1) + (total - trials).max(axis=1)).argmin())
            before = trials[best]
            ordered.append((sections[left.pop(best)], round(before.max())))
        return ordered


def in_sections(d: Polynomial, n: Polynomial, continuous: bool) -> Array:
    """Return the cascade of the exact zeros and poles of n/d, in which crowded ones do no harm."""
    zeros, poles = (exact.nearest(exact.roots(p)) for p in (n, d))
    return Factors(zeros, poles, float(n.leading_coefficient()), continuous).matrix()


def _take(groups: list[Group], among: list[Group], root: complex) -> Group:
    """Remove from `groups`, and return, the one of `among` that is nearest to `root`."""
    nearest = min(among, key=lambda group: abs(group[0] - root))
    groups.remove(nearest)
    return nearest


def _singly(roots: Array) -> list[Group]:
    return [(root,) for root in roots.tolist()]


def _conjugates(roots: Array) -> list[Group] | None:
    """Return the real roots and the conjugate pairs, or None if some root has no conjugate."""
    real = abs(roots.imag) <= _ROUNDING * abs(roots)
    groups, lower = _singly(roots.real[real]), _singly(roots[~real & (roots.imag < 0)].conj())
    for root in roots[~real & (roots.imag > 0)].tolist():
        if not lower or abs(_take(lower, lower, root)[0] - root) > _ROUNDING * abs(root):
            return None
        groups.append((root, root.conjugate()))
    return None if lower else groups


def _power_of_two(size: float) -> float:
    return math.ldexp(0.5, math.frexp(size)[1])


def _real(zeros: Group, poles: Group, widths: list[float]) -> Array:
    """Return one section of first or second order, whose states have peak gains near 1."""
    above, below = _polynomial(zeros), _polynomial(poles)
    direct, rest = divmod(above, below)
    first, drive = exact.rational(poles[-1].real), exact.rational(_power_of_two(widths[0]))
    if len(poles) == 1:
        return exact.rationals([[first, drive], [rest[0] / drive, direct[0]]])
    # A sharp pair is a rotation. One that is nearly real, or real, is nearly a chain.
    turn = exact.rational(poles[0].imag)
    link = max(turn, exact.rational(_power_of_two(widths[1])))
    return exact.rationals(
        [
            [first, link, 0],
            [-turn * turn / link, poles[0].real, drive],
            [rest(first) / link / drive, rest[1] / drive, direct[0]],
        ]
    )


def _polynomial(roots: Group) -> Polynomial:
    product = math.prod(
        (Polynomial([-exact.rational(r.real), 1]) for r in roots), start=Polynomial(1)
    )
    return product + exact.rational(roots[0].imag) ** 2 if roots else product


def _complex(zeros: Group, poles: Group, widths: list[float]) -> Array:
    """Return one complex section of first order."""
    drive, residue = _power_of_two(widths[0]), poles[0] - zeros[0] if zeros else 1
    return np.array([[poles[0], drive], [residue / drive, len(zeros)]], dtype=complex)


def complex_roots(coefficients: Array) -> Array:
    """Return the roots of a polynomial with complex coefficients, highest first, rounded last."""
    real, imaginary = (
        Polynomial(list(exact.rationals(part[::-1])))
        for part in (coefficients.real, coefficients.imag)
    )
    return exact.nearest(exact.complex_roots(real, imaginary))
