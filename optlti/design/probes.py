"""The few eigenvalues that stand in for a spectrum during a search."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.spatial import ConvexHull

from optlti.core.checks import Array
from optlti.design import stability
from optlti.numerics.exact import Polynomial
from optlti.problems.base import Problem
from optlti.problems.coupling import coupling
from optlti.problems.spectrum import spectrum
from optlti.problems.unsymmetric import rotations
from optlti.spectra.base import Kernel, Spectrum
from optlti.spectra.modes import Modes
from optlti.systems.form import Form
from optlti.systems.modal import ModalForm
from optlti.systems.system import System

#: The rate is followed at about this many eigenvalues, and every other worst case at fewer.
_MANY, _FEW = 48, 6


def is_isotropic(system: System) -> bool:
    """Return whether every figure is a plain sum or maximum over positive eigenvalues."""
    return (
        isinstance(system.form, ModalForm) and system.problem.is_normal and system.wiring.is_plain
    )


def coefficients(descending: Sequence[Polynomial], form: Form, modes: Modes) -> Array:
    """Return, ascending and with a row for each mode, coefficients that are affine in λ."""
    if not isinstance(form, ModalForm):
        parts = np.array([[float(c[0]), float(c[1])] for c in descending[::-1]])
        return parts[:, 0] + modes.values[:, None] * parts[:, 1]
    at_m, at_L = (np.array([float(c(end)) for c in descending[::-1]]) for end in form.ends)
    return modes.blend(at_m, at_L)


def _spread(modes: Modes, count: int) -> Modes:
    return modes[np.linspace(0, len(modes) - 1, count).round().astype(int)]


def _outermost(modes: Modes) -> Modes:
    """Return the corners of the hulls of λ and of 1/λ, for complex modes in the upper half plane.

    The rate is subharmonic in λ, so it peaks on the rim of any region. These corners have the least
    disc, or half plane, round the spectrum in any direction.
    """
    values = modes.values
    nonzero = np.where(values == 0, modes.L, values)
    corners = [
        ConvexHull(np.c_[z.real, z.imag], qhull_options="QJ").vertices % len(modes)
        for z in (np.r_[x, x.conj()] for x in (values / modes.L, abs(nonzero).min() / nonzero))
    ]
    return modes[np.union1d(*corners)]


class Probes:
    """Eigenvalues for the worst cases, to which more can be added, and a rule for the sums.

    If their number is `fixed`, it is the same on every problem.
    """

    def __init__(self, system: System, fixed: bool = False) -> None:
        form, self._order = system.form, system.algorithm.order
        self._spectrum, self._form = form.spectrum, form
        if isinstance(form, ModalForm) and form.is_low_order:
            self.many = self.few = form.spectrum.ends
            return
        modes = form.spectrum.sample(_MANY)[0]
        if not isinstance(form, ModalForm):  # a conjugate has the same rate
            modes = form.spectrum.modes().upper_half
        count = _MANY if form.order <= stability.ORDER else _FEW
        if (is_complex := np.iscomplexobj(modes.values)) and len(modes) > count:
            modes = _outermost(modes)
        self.many = _spread(modes, count if fixed else min(count, len(modes)))
        self.few = _spread(modes, min(_FEW * (1 + 2 * is_complex), len(modes)))

    def add(self, eigenvalue: complex | None) -> bool:
        """Follow one more eigenvalue; return whether it is new."""
        if eigenvalue is None or np.isclose(self.few.values, eigenvalue, 1e-12, 0).any():
            return False
        near = np.array([eigenvalue])
        self.few = self._form.modes_at(np.r_[self.few.values, near])
        if not self._spectrum.listable:  # the worst case will move a little
            near = eigenvalue.real * (1 + np.array([-1e-2, -1e-3, 0, 1e-3, 1e-2]))
            near = near.clip(self._spectrum.m, self._spectrum.L)
        self.many = self._form.modes_at(np.r_[self.many.values, near])
        vars(self).pop("problem", None)
        return True

    @cached_property
    def problem(self) -> Problem:
        """The `few` as a problem."""
        if self._spectrum.is_positive:
            return spectrum(self.few.values)
        return coupling(rotations(np.union1d(self.few.values, self.few.values.conj())))

    def polynomials(self, system: System) -> list[Array]:
        """Return the characteristic polynomials at the real eigenvalues, and those at the rest."""
        form, modes = system.form, self.many
        if form.order > stability.ORDER or not form.loop.is_siso:
            rows = stability.from_poles(np.linalg.eigvals(form.blocks(modes).A), form.continuous)
        else:
            rows = coefficients(form.loop.routh, form, modes)
        if not form.loop.is_affine:
            rows = rows / (rows[:, -1] if form.continuous else rows.sum(axis=1))[:, None]
        if isinstance(form, ModalForm):
            return [rows.real]
        return [rows[modes.high == 0].real, rows[modes.high != 0]]

    @cached_property
    def _sums(self) -> Spectrum:
        return self._spectrum.surrogate(self._order)

    @property
    def needs_formula(self) -> bool:
        """Whether a sum is quick only for a variance that is given as a rational function."""
        return self._sums is self._spectrum and self._spectrum.size > 1

    def summed(self, kernel: Kernel) -> Array:
        """Return the logarithm of a kernel's sum, or for one mode of its value at each probe."""
        terms = kernel(self.many) if self._spectrum.size == 1 else [self._sums.sum(kernel)]
        return np.log(np.maximum(np.abs(terms), 1e-300))
