"""A batch of one block, which may take slower or larger ways than many can."""

import math
from functools import cached_property
from typing import Self

import numpy as np
from scipy import linalg

from optlti.core.checks import Array
from optlti.numerics import curvature, large_norms, lyapunov
from optlti.numerics.crests import Function, Gains, alone, survey
from optlti.numerics.discs import Pencil, is_too_faint
from optlti.numerics.gains import Transfer, both_ways, one_by_one
from optlti.numerics.norms import spectral_norms
from optlti.numerics.pairs import WIDE
from optlti.numerics.sparse_gain import SparseSystem
from optlti.numerics.spill import SpillError
from optlti.systems.blocks import Blocks

#: The most states whose steady covariance is found in long numbers, if floats cannot give it.
_MAX_LONG = 128


class Lone(Blocks):
    """A subclass may offer its transfer function in sparse matrices."""

    def __getitem__(self, index: Array) -> Self:
        return self

    def covariance(self, time: float = math.inf, each: bool = False) -> Array:
        try:
            return super().covariance(time, each)
        except SpillError:
            logs = self.poles.logs  # the rounding of A itself must not move them
            is_damped = abs(logs.real).min() > 1e-6 * (abs(logs).max() if self.continuous else 1)
            if not (math.isinf(time) and self.is_real and is_damped and self.order <= _MAX_LONG):
                raise
            Y = lyapunov.in_long_numbers(self.A[0], self.B[0], self.C[0], self.continuous)
            if Y is None:
                raise
            return Y[None]

    @cached_property
    def _sparse(self) -> SparseSystem | None:
        return None

    @cached_property
    def _gains(self) -> Gains:
        return self._quickest.gains

    @cached_property
    def gain(self) -> Function:
        return alone(self._gains) if self.is_real else both_ways(one_by_one(self._transfer))

    def survey(self, grid: Array) -> Array:
        is_wide = self.is_real and min(self.D.shape[1:]) >= WIDE
        return survey(self._gains, grid) if is_wide else super().survey(grid)

    def _transfer(self, index: int) -> Transfer:
        return self._quickest

    @cached_property
    def _quickest(self) -> Transfer:
        system = self._sparse if min(self.D.shape[1:]) >= WIDE else None
        is_quicker = system and system.fill <= self.order * (16 + self.order / 20)
        return system if system and is_quicker else super()._transfer(0)

    def crossings(self, index: int, level: float) -> Array:
        """Those of a large system may be any ν round the first gain above the level that is met."""
        if self.order < large_norms.LARGE or not self.is_real:
            return super().crossings(index, level)
        system = self._sparse
        pencil = Pencil(system, level) if system and not is_too_faint(system, level) else None
        # Discs suit a chain, whose largest singular values may crowd.
        is_chain = pencil and pencil.is_sparse(60 * self.order)
        if not is_chain and (found := self._by_curvature(level)) is not None:
            return found
        if pencil and (is_chain or pencil.is_sparse(self.order**2 / 8)):
            return self._by_discs(pencil, level)
        return super().crossings(index, level)

    def _by_discs(self, pencil: Pencil, level: float) -> Array:
        found: list[float] = []
        for nu in pencil.crossings():
            found.append(nu)
            between = np.array([math.sqrt(nu) * math.sqrt(found[-2:][0])])
            if self._quickest.gains(between).item() > level:
                break
        return np.array(found)

    def _by_curvature(self, level: float) -> Array | None:
        """It may take as long as the eigenvalues of the Hamiltonian matrix would."""
        last = math.pi
        if self.continuous:  # past this, ‖C‖‖B‖/(ω − ‖A‖) is within what ‖D‖ leaves of the level
            A, B, C = (linalg.norm(x.ravel()) for x in (self.A, self.B, self.C))  # no squares
            last = float(A + B * C / (level - spectral_norms(self.D).item()))
        nu = curvature.excess(self._quickest, level, last, 2.0 * self.order**3)
        if nu is None or not len(nu):
            return nu
        # The search has ended early, so it proves nothing if that excess is only rounding.
        return nu if self.gain(np.array([0]), nu[None, nu > 0]).max() > level else None
