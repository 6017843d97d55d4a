"""The crossovers of a loop from its exact polynomials."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from optlti.algorithms.algorithm import Algorithm
from optlti.algorithms.boundary import OnBoundary
from optlti.algorithms.method import Method
from optlti.analysis.hinf import peak_gain
from optlti.analysis.route import route
from optlti.numerics import exact
from optlti.numerics.exact import Exact, Polynomial
from optlti.numerics.poles import Poles, exact_poles
from optlti.problems.unsymmetric import Diagonal
from optlti.spectra.base import Spectrum
from optlti.spectra.search import Maximum
from optlti.systems.system import System

OUT_OF_RANGE = (
    "A gain, a pole or a frequency of this loop lies outside the range of a float. Rescale its "
    "gain or its unit of time."
)


@dataclass(frozen=True, eq=False)
class ExactLoop:
    """G = n/d in negative feedback with each λ of a spectrum, which is 1 for a plain loop."""

    d: Polynomial
    n: Polynomial
    continuous: bool
    spectrum: Spectrum
    name: str
    #: The system whose loop this is, unless it is a plain one.
    system: System | None = None
    #: The relative error of its figures, and of the ends of its stable ranges.
    error = range_error = 0.0

    @property
    def order(self) -> int:
        """The number of states."""
        return int(self.d.degree())

    @property
    def feedthrough(self) -> float:
        """G at infinity."""
        return rounded(self.n[self.order] / self.d[self.order])

    @cached_property
    def boundary(self) -> OnBoundary:
        """G on the stability boundary."""
        return OnBoundary(self.d, self.n, self.continuous)

    def poles(self, lam: float) -> Poles:
        """Return the closed loop's finite poles, which at λ = 0 are those of G."""
        return roots_of(self.d + self.n * exact.rational(lam), self.continuous)

    sharp_poles = poles

    def unstable_poles(self, lam: Exact) -> int:
        """Count the closed-loop poles on or outside the boundary."""
        closed = self.d + self.n * lam
        growths = roots_of(closed, self.continuous).logs.real
        at_infinity = self.d.degree() - closed.degree()
        return int((growths >= 0).sum()) + at_infinity

    @cached_property
    def stable_ranges(self) -> list[tuple[float, float]]:
        """The open intervals of λ that are stable."""
        edges = self.boundary.crossings()
        if not edges:
            return [] if self.unstable_poles(Exact(1)) else [(-math.inf, math.inf)]
        beyond = max(map(abs, edges)) or Exact(1)
        inner = [edges[0] - beyond, *((a + b) / 2 for a, b in pairwise(edges)), edges[-1] + beyond]
        ranges = zip(pairwise([-math.inf, *edges, math.inf]), inner, strict=True)
        on = self.boundary
        stable = [
            (rounded(a), rounded(b))
            for (a, b), lam in ranges
            if not (exact.is_clearly_unstable(on.d + on.n * lam) or self.unstable_poles(lam))
        ]
        return [(low, high) for low, high in stable if low < high]

    @cached_property
    def stable(self) -> bool:
        """Whether the loop is stable at every λ of its spectrum."""
        half = self.half_sensitivity
        return not self.unstable_poles(Exact(1)) if half is None else half.form.stable

    def ends(self, lam: Exact) -> tuple[Exact | float, Exact | float]:
        """Return λG at the lowest and at the highest frequency."""
        on = self.boundary
        low, high = (on.n[k] * lam / on.d[k] if on.d[k] else math.inf for k in (0, on.degree))
        return low, high

    def crossovers(self, lam: Exact) -> list[tuple[float, float, int]]:
        """Return (ω, phase of −λG in (−π, π], sign) where |λG| = 1; the sign is 1 if it falls."""
        on = self.boundary
        excess, found = on.above * lam**2 - on.below, []
        for x in exact.positive_roots(excess):
            nu, size = exact.sqrt(x), on.below(x) / lam
            phase = math.atan2(float(-nu * on.imaginary(x) / size), float(-on.real(x) / size))
            slope = excess.derivative()(x)
            omega = rounded(nu) if self.continuous else 2 * math.atan(float(min(nu, Exact(2**99))))
            found.append((omega, phase, int(slope < 0) - int(slope > 0)))
        return found

    def peak_sensitivity(self) -> Maximum:
        """Return the largest ‖S − ½‖∞ over the spectrum."""
        if self.half_sensitivity is not None:
            return peak_gain(route(self.half_sensitivity, "modal", "transfer"))
        # |S − ½|² is a ratio of polynomials in ν², and peaks at an end or where it is stationary.
        on = self.boundary
        above, below = (on.below + on.above + on.real * sign for sign in (-2, 2))
        turns = exact.positive_roots(above.derivative() * below - above * below.derivative())
        squares = [exact.evaluated(above, x) / exact.evaluated(below, x) for x in turns]
        squares += [above[k] / below[k] for k in (0, on.degree)]
        return Maximum(rounded(exact.sqrt(max(squares))) / 2)

    @cached_property
    def half_sensitivity(self) -> System | None:
        """S − ½, which leads from noise on the gradient to that gradient plus half the noise."""
        if (system := self.system) is None:
            return None
        algorithm = system.method.algorithm
        if algorithm.widths[0] > 1:  # the loop is broken at a signal inside it
            matrix = exact.companion(-self.n, self.d)
            ports = [*range(len(matrix)), -1]
            algorithm = Algorithm(matrix[np.ix_(ports, ports)], self.continuous)
        halved = algorithm.with_gradient_noise().reading(np.r_[np.zeros(self.order), 1, 0.5])
        # Margins belong to the eigenvalues alone, whatever the problem's coordinates are.
        modes = Diagonal(self.spectrum, self.spectrum.ends)
        return System(Method(halved, {}, "plant", "iterate"), modes, "S")


def rounded(value: Exact | float) -> float:
    """Return the nearest float, and refuse a rational that has none but zero or infinity."""
    if isinstance(value, Exact) and value and not -1074 < exact.log2(value) < 1023:
        raise OverflowError(OUT_OF_RANGE)
    return float(value)


def roots_of(polynomial: Polynomial, continuous: bool) -> Poles:
    """Return the roots, or say what to do if a float cannot hold them."""
    try:
        return exact_poles(polynomial, continuous)
    except OverflowError:
        raise OverflowError(OUT_OF_RANGE) from None
