"""The variance as a function of the weights, with its derivatives."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from optlti.core.checks import Array
from optlti.design.networks.frequencies import Frequencies, eigenbasis
from optlti.design.networks.mirrors import covariances
from optlti.design.networks.resolvents import PartialFractions, Resolvent, partial_fractions
from optlti.design.networks.secants import Expansion
from optlti.design.networks.variables import Variables
from optlti.numerics import exact
from optlti.numerics.poles import EPS
from optlti.spectra.base import Spectrum
from optlti.spectra.matrices.eigen import dense


class Terms(NamedTuple):
    """J, and the barrier −Σ log det that keeps the eigenvalues stable, each with its gradient."""

    J: float
    gradient: Array
    barrier: float
    barrier_gradient: Array


class Objective:
    """J and its gradient, by resolvents if the modes stay apart, and else by pairs of modes."""

    def __init__(self, variables: Variables) -> None:
        self._variables, setting = variables, variables.setting
        self._setting, self._kernel = setting, setting.kernel
        #: Whether a call also gives the second derivatives.
        self.has_hessian = self._fractions(setting.problem.spectrum) is not None
        if not self.has_hessian:
            self._frequencies = Frequencies(setting.loop, setting.problem.L)

    def __call__(
        self, w: Array, spectrum: Spectrum, H: Array | None = None, mu: float = 0.0,
        ends: Sequence[float] = (),
    ) -> Terms | None:  # fmt: skip
        """Evaluate at stable weights, and add to H what is known of the Hessian of J + μ·barrier.

        Each term trace(WR) has the slope −eᵀRWRe, and the Hessian 2·(EᵀRE) ∘ (EᵀRWRE). The barrier
        at one of the `ends` shares the resolvent of a pole that lies there.
        """
        variables, setting = self._variables, self._setting
        if not self.has_hessian:
            (J, gradient), terms = self._by_pairs(w), {}
        elif (fractions := self._fractions(spectrum)) is None:
            return None
        else:
            J, terms = fractions.constant * setting.energy(setting.leaderless), fractions.terms
            gradient = np.zeros(len(w))
        laplacian, barrier, outward = variables.laplacian(w), 0.0, np.zeros(len(w))
        walls = [
            next((x for x in terms if not x.imag and abs(x - end) < 4 * EPS * spectrum.L), end)
            for end in ends
        ]
        for pole in dict.fromkeys([*terms, *walls]):
            resolvent, other = Resolvent(laplacian, spectrum, pole), None
            if c := terms.get(pole):
                trace, other = resolvent.weighted(setting.shaped)
                J += (c * trace).real
                other *= 2 * c
                gradient -= variables.forms(other).real / 2
            if pole in walls:
                barrier -= resolvent.log_determinant
                outward -= variables.forms(resolvent.R)
                other = mu * resolvent.R if other is None else other + mu * resolvent.R
            if H is not None and other is not None:
                variables.add_product(H, resolvent.R, other)
            del resolvent, other
        return Terms(float(J), gradient, barrier, outward)

    def _fractions(self, spectrum: Spectrum) -> PartialFractions | None:
        """Fit a little beyond the ends, so that the slope is right there too."""
        if self._kernel is None:
            return None
        poles, m, L = np.append(exact.nearest(self._kernel.poles), 0), spectrum.m, spectrum.L
        low, high = m - abs(poles - m).min() / 8, L + abs(poles - L).min() / 8
        if (poles == m).any() or (poles == L).any():
            low, high = 0.97 * m, 1.03 * L
        return partial_fractions(self._kernel, low, high)

    def _by_pairs(self, w: Array) -> tuple[float, Array]:
        variables, setting = self._variables, self._setting
        values, V = eigenbasis(dense(variables.laplacian(w)), setting.leaderless)
        sides = setting.along(V)
        J, slope = covariances(self._frequencies, values).gradient(*sides)
        #: Where the modes mix, those of the last call.
        self.modes = Expansion(self._frequencies, values, V, sides, slope)
        return J, variables.products(V @ slope, V)
