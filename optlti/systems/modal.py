"""A SISO loop on a positive spectrum, and its modes as blocks that know their exact polynomials."""

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from optlti.algorithms.boundary import OnBoundary, half_plane
from optlti.algorithms.closed_loop import ClosedLoop
from optlti.algorithms.level_sets import GainLevels
from optlti.algorithms.low_order import LowOrder
from optlti.core.checks import Array
from optlti.numerics import exact, frequency
from optlti.numerics.crests import Function
from optlti.numerics.exact import Exact, Polynomial, rational
from optlti.numerics.poles import Poles, exact_poles
from optlti.numerics.triangular import Triangular, by_increments, low_order_form
from optlti.spectra.base import Spectrum
from optlti.spectra.modes import Modes
from optlti.spectra.rational import RationalFunction
from optlti.spectra.search import TIE
from optlti.systems.blocks import Blocks
from optlti.systems.form import Form, Weight

#: Up to this order the variance is worked out as an exact rational function of λ.
RATIONAL_ORDER = 24


class ModalForm(Form):
    """A SISO loop on a real, positive spectrum, where polynomials spare a visit to each mode."""

    def __init__(self, loop: ClosedLoop, spectrum: Spectrum, weight: Weight) -> None:
        super().__init__(loop, spectrum, weight)
        self.spectrum, self.ends = spectrum, (rational(spectrum.m), rational(spectrum.L))
        #: Whether p is monic and of degree one or two, so that its roots have closed forms.
        self.is_low_order = self.order <= 2 and loop.is_affine

    def modes_at(self, values: Array) -> Modes:
        m, L = self.spectrum.m, self.spectrum.L
        if m == L and (values != m).any():
            raise ValueError(
                "This problem has the one eigenvalue m = L; use `sys.mode(lam)` for others."
            )
        return Modes.of(values, m, L)

    def blocks(self, modes: Modes) -> "ModeBlocks":
        return (LowOrderBlocks if self.is_low_order else ModeBlocks)(self, modes)

    def batches(self, modes: Modes, each: int = 0) -> Iterator["ModeBlocks"]:
        if modes is self.spectrum.ends:
            return iter([self.end_blocks])
        return map(self.blocks, self._runs(modes, each))

    @property
    def passes_white_noise(self) -> bool:
        n = self.order
        return self.continuous and any(S[n:, n:].any() for S in self.end_matrices)

    @cached_property
    def end_blocks(self) -> "ModeBlocks":
        """The modes m and L."""
        return self.blocks(self.spectrum.ends)

    @cached_property
    def accuracy(self) -> float:
        """The relative error of the kernels at m and L, below which two modes count as tied."""
        if self.is_low_order:
            return TIE
        return max(TIE, 2 * self.end_blocks.sensitivity[~self.end_blocks.delicate].max(initial=0))

    @cached_property
    def end_matrices(self) -> list[Array]:
        """[[A, B], [C, D]] at m and at L, without the weight."""
        return [self.loop.matrix(end).astype(float) for end in self.ends]

    @cached_property
    def low_order(self) -> LowOrder:
        """The closed form of the poles, up to second order."""
        at_m, at_L = map(self.loop.charpoly, self.ends)
        return LowOrder(at_m, at_L, self.continuous)

    def exact_poles(self, lam: Exact) -> Poles:
        """Return the poles at any one λ, from the exact polynomial."""
        return self.kept_poles(lam, lambda: exact_poles(self.loop.charpoly(lam), self.continuous))

    @cached_property
    def unstable_ranges(self) -> list[tuple[Exact, Exact]]:
        """The stretches of λ strictly inside [m, L] that are unstable.

        There are none up to second order, where the stable coefficients form a convex set.
        """
        if self.is_low_order:
            return []
        crossings = OnBoundary(*self.loop.p, self.continuous).crossings()
        inside = [lam for lam in crossings if self.ends[0] < lam < self.ends[1]]
        return [(a, b) for a, b in pairwise(inside) if self.exact_poles((a + b) / 2).growth >= 0]

    @cached_property
    def stable(self) -> bool:
        if self.is_low_order:  # Routh's test is exact here, and quicker than any root
            return all(entry(end) > 0 for entry in self.loop.routh for end in self.ends)
        by_roots = (self.exact_poles(end).growth < 0 for end in self.ends)  # quick at a low order
        if not all(by_roots if self.order <= 6 else self.end_blocks.stable):
            return False
        return not any(self.spectrum.has_eigenvalue_in(*ends) for ends in self.unstable_ranges)

    def stable_among(self, modes: Modes) -> Array:
        if self.stable and not self.unstable_ranges:
            return np.ones(len(modes), dtype=bool)
        return super().stable_among(modes)

    @cached_property
    def variance(self) -> RationalFunction | None:
        weight = Polynomial([rational(self.weight.scale)]).left_shift(self.weight.power)
        return self.loop.variance(weight) if self.order <= RATIONAL_ORDER else None

    @cached_property
    def gain_levels(self) -> GainLevels:
        """Where the gain takes a given value."""
        return GainLevels(self.loop, rational(self.weight.scale), self.weight.power)

    def resonant_modes(self, nu: Array) -> Modes:
        """Return for each ν the λ that makes |p| least, or the eigenvalues before and after it."""
        on, (m, L), offsets = OnBoundary(*self.loop.p, self.continuous), self.ends, []
        for x in (rational(value) ** 2 for value in nu):
            lam = min(max(-on.real(x) / on.above(x), m), L) if on.above(x) else m
            offsets.append((float(lam - m), float(L - lam)))
        (low, high), spectrum = np.array(offsets).T, self.spectrum
        if not spectrum.listable:
            return Modes(spectrum.m, spectrum.L, low, high, np.ones(len(nu)))
        after = np.searchsorted(spectrum.modes().low, low)
        return spectrum.modes()[np.r_[after - 1, after].clip(0, len(spectrum.modes()) - 1)]

    @cached_property
    def end_numerators(self) -> list[Array]:
        """The half-plane coefficients of N at m and L, without the pure delay that they share."""
        ends = [self.loop.N[0][0] + self.loop.N[0][1] * end for end in self.ends]
        if not self.continuous and any(ends):
            delay = min(next(k for k, c in enumerate(N.coeffs()) if c) for N in ends if N)
            ends = [N.right_shift(delay) for N in ends]
        degree = max(0, *(N.degree() for N in ends))
        mapped = [half_plane(N, degree, self.continuous) for N in ends]
        return [np.array([float(N[k]) for k in range(degree + 1)]) for N in mapped]


def form_of(loop: ClosedLoop, spectrum: Spectrum, objective: bool) -> Form:
    """Return a loop on a spectrum, unless it is ill-posed at one of the eigenvalues."""
    kind = ModalForm if spectrum.is_positive and loop.is_siso else Form
    for lam in () if loop.is_affine else loop.ill_posed_at.tolist():
        if not lam.imag and spectrum.m < lam.real < spectrum.L and spectrum.listable:
            kind = Form  # no search can pass the λ at which a pole goes through infinity
        if spectrum.is_positive and not spectrum.listable:
            low, high = (rational(lam.real * (1 + slack)) for slack in (-1e-13, 1e-13))
            inside = not lam.imag and low <= rational(spectrum.L) and high >= rational(spectrum.m)
            at_an_end = np.isclose([spectrum.m, spectrum.L], lam, 1e-13, 0).any()
            hit = inside and (at_an_end or spectrum.has_eigenvalue_in(low, high))
        else:
            hit = np.isclose(spectrum.modes().values, lam, 1e-13, 0).any()
        if hit:
            raise ValueError(
                f"The loop is ill-posed: at the eigenvalue λ = {lam:.6g}, I + λ·controller·agent "
                "is singular at infinite frequency, so no input solves it. Change the gain, or "
                "make the loop strictly proper."
            )
    return kind(loop, spectrum, Weight(0.5, 1) if objective else Weight())


class ModeBlocks(Blocks):
    """Modes of one closed loop. Their entries are exact, so their figures can have 12 digits."""

    tolerance = 1e-12
    modes: Modes

    def __init__(self, form: ModalForm, modes: Modes) -> None:
        self._form, self.modes, self._scale = form, modes, form.weight.root(modes.values)
        if form.loop.is_affine:
            S = modes.blend(*form.end_matrices)
        elif np.isclose(modes.values[:, None], form.loop.ill_posed_at, 1e-13, 0).any():
            raise ValueError(
                "The loop is ill-posed at a λ between m and L, and this figure depends on the "
                "eigenvalues beside it, which are too many to list. Change the gain, or make the "
                "loop strictly proper."
            )
        else:
            S = form.loop.at_each(modes.values)
        S[:, form.order :] *= self._scale[:, None, None]
        super().__init__(S, form.order, form.continuous, modes.weights)

    def __getitem__(self, index: Array) -> Self:
        return type(self)(self._form, self.modes[index])

    def exact_A(self, index: int) -> Array:
        return self._form.loop.matrix(self.modes.exact(index))[: self.order, : self.order]

    def exact_poles(self, index: int) -> Poles:
        return self._form.exact_poles(self.modes.exact(index))

    def sharp_poles(self, slowest_only: bool = False) -> Poles:
        if not slowest_only:
            return super().sharp_poles()
        # Rounding scatters a cluster of poles outward, so only the leaders need a closer look.
        poles, sharp = self.poles, self.delicate.copy()
        for _ in range(len(self)):
            if sharp[leader := poles.growth.argmax()]:
                break
            sharp[leader], poles = True, self._with_exact(poles, np.arange(len(self)) == leader)
        return poles

    @cached_property
    def gain(self) -> Function:
        """|N|/∏|z − pole|, in which nothing cancels."""
        if not self._form.loop.is_scalar:
            return super().gain
        poles, plus_one = self.poles.half_plane()
        numerators = self.modes.blend(*self._form.end_numerators) * self._scale[:, None]

        @np.errstate(over="ignore", invalid="ignore")  # far above a long filter's band
        def gain(which: Array, nu: Array) -> Array:
            shrink = 1 if self.continuous else 1 / (1 - 1j * nu)
            above, power = numerators[which, -1:], shrink
            for coefficient in numerators[which, -2::-1].T:
                above = above * (1j * nu * shrink) + coefficient[:, None] * power
                power = power * shrink
            below = frequency.differences((poles[which], plus_one[which]), nu, self.continuous)
            return abs(above) / abs(below).prod(axis=-1)

        return gain

    def crossings(self, index: int, level: float) -> Array:
        if not self._form.loop.is_scalar:
            return super().crossings(index, level)
        return np.array(self._form.gain_levels.frequencies(self.modes.exact(index), level))

    def images(self, feedthrough: bool) -> tuple[Blocks, Array, Array] | None:
        """Map to the half plane and scale exactly, and round the companion form last."""
        loop, n = self._form.loop, self.order
        if not loop.is_scalar:
            return None
        numerator = (
            loop.numerators[0] if feedthrough else [Polynomial(), *loop.proper_numerators[0]]
        )
        matrices, (gains, speeds) = np.zeros((len(self), n + 1, n + 1)), np.ones((2, len(self)))
        matrices[:, range(1, n), range(n - 1)] = matrices[:, 0, n] = 1
        for index, S in enumerate(matrices):
            lam = self.modes.exact(index)
            a, b = ([part(lam) for part in parts] for parts in (loop.routh, numerator))
            speed = Exact(2) ** round(exact.log2(a[n] / a[0]) / n)
            a, b = ([c / (a[0] * speed**k) for k, c in enumerate(row)] for row in (a, b))
            gain = max(map(abs, b)) or Exact(1)
            S[0, :n] = [-float(c) for c in a[1:]]
            S[n] = [float(c / gain) for c in (*(b[k] - b[0] * a[k] for k in range(1, n + 1)), b[0])]
            gains[index], speeds[index] = float(gain), float(speed)
        gains *= self._scale * (1 if feedthrough or self.continuous else math.sqrt(2))
        return Blocks(matrices, n, True), gains, speeds


class LowOrderBlocks(ModeBlocks):
    """Modes of order one or two, whose poles and Schur forms are accurate in closed form."""

    @cached_property
    def poles(self) -> Poles:
        return self._form.low_order.poles(self.modes)

    def sharp_poles(self, slowest_only: bool = False) -> Poles:
        return self.poles

    @cached_property
    def floats(self) -> Triangular:
        form = low_order_form(self.A, self.poles)
        if self.order == 2 and (fast := self.creeping).any():
            steps = self._form.loop.increments(self.modes.values[fast])
            better = by_increments(steps, self.poles[fast], low_order_form)
            form.T[fast], form.basis[fast], form.inverse[fast] = (
                better.T,
                better.basis,
                better.inverse,
            )
        return form

    @property
    def schur(self) -> Triangular:
        return self.floats

    def suits(self, conditioned: Blocks, feedthrough: bool) -> Array:
        """LAPACK solves a 2×2 companion form entry by entry, so it keeps even a tiny damping."""
        return abs(np.log10(-conditioned.A[:, 0, 0])) < (6 if feedthrough else 12)
