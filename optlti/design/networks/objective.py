"""The variance as a function of the weights, with its derivatives."""

import numpy as np

from optlti.core.checks import Array
from optlti.design.networks.frequencies import Frequencies, eigenbasis
from optlti.design.networks.resolvents import PartialFractions, Resolvent, partial_fractions
from optlti.design.networks.variables import Variables
from optlti.numerics import exact
from optlti.spectra.base import Spectrum
from optlti.spectra.matrices.eigen import dense


class Objective:
    """J and its gradient, by resolvents if the modes stay apart, and else by pairs of modes."""

    def __init__(self, variables: Variables) -> None:
        self._variables, setting = variables, variables.setting
        self._setting, self._kernel = setting, setting.kernel
        #: Whether a call also gives the second derivatives.
        self.has_hessian = self._fractions(setting.problem.spectrum) is not None
        if not self.has_hessian:
            self._frequencies = Frequencies(setting.loop, setting.problem.L, 11)

    def __call__(self, w: Array, spectrum: Spectrum, H: Array | None) -> tuple[float, Array] | None:
        """Return J and its gradient at stable weights, and add the Hessian to H."""
        if not self.has_hessian:
            return self._by_pairs(w)
        fractions = self._fractions(spectrum)
        return None if fractions is None else self._by_resolvents(w, spectrum, fractions, H)

    def _fractions(self, spectrum: Spectrum) -> PartialFractions | None:
        """Fit a little beyond the ends, so that the slope is right there too."""
        if self._kernel is None:
            return None
        poles, m, L = np.append(exact.nearest(self._kernel.poles), 0), spectrum.m, spectrum.L
        low, high = m - abs(poles - m).min() / 8, L + abs(poles - L).min() / 8
        if (poles == m).any() or (poles == L).any():
            low, high = 0.97 * m, 1.03 * L
        return partial_fractions(self._kernel, low, high)

    def _by_resolvents(
        self, w: Array, spectrum: Spectrum, fractions: PartialFractions, H: Array | None
    ) -> tuple[float, Array]:
        """Each term trace(WR) has the slope −eᵀRWRe, and the Hessian 2·(EᵀRE) ∘ (EᵀRWRE)."""
        variables, setting = self._variables, self._setting
        laplacian, gradient = variables.laplacian(w), np.zeros(variables.count)
        J = fractions.constant * setting.energy(setting.leaderless)
        for pole, c in fractions.terms.items():
            resolvent = Resolvent(laplacian, spectrum, pole)
            trace, squared = resolvent.weighted(setting.shaped)
            J += (c * trace).real
            gradient -= (c * variables.forms(squared)).real
            if H is not None:
                variables.add_product(H, 2 * c, resolvent.R, squared)
            del resolvent, squared
        return float(J), gradient

    def _by_pairs(self, w: Array) -> tuple[float, Array]:
        variables, setting = self._variables, self._setting
        values, V = eigenbasis(dense(variables.laplacian(w)), setting.leaderless)
        W, M = ((along := V.T @ S) @ along.T for S in setting.factors)
        J, gradient = self._frequencies.rule(values).gradient(values, W, M)
        return J, variables.forms(V @ gradient @ V.T)
