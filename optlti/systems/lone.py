"""A batch of one block, whose gain takes other ways if it is large."""

import math
from functools import cached_property
from typing import Self

import numpy as np

from optlti.core.checks import Array
from optlti.numerics import curvature, large_norms
from optlti.numerics.discs import Pencil, is_too_faint
from optlti.numerics.gains import Transfer
from optlti.numerics.norms import spectral_norms
from optlti.numerics.pairs import WIDE
from optlti.numerics.sparse_gain import SparseSystem
from optlti.systems.blocks import Blocks


class Lone(Blocks):
    """A subclass may offer its transfer function in sparse matrices."""

    def __getitem__(self, index: Array) -> Self:
        return self

    @property
    def _sparse(self) -> SparseSystem | None:
        return None

    def _transfer(self, index: int) -> Transfer:
        return self._quickest

    @cached_property
    def _quickest(self) -> Transfer:
        system = self._sparse if self.B.shape[2] >= WIDE else None
        is_quicker = system and system.fill <= self.order * (16 + self.order / 20)
        return system if system and is_quicker else super()._transfer(0)

    def crossings(self, index: int, level: float) -> Array:
        """Those of a large system may be any ν round the first gain above the level that is met."""
        found = None
        if self.order >= large_norms.LARGE and self.is_real:
            found = self._by_discs(level)
            found = self._by_curvature(level) if found is None else found
        return super().crossings(index, level) if found is None else found

    def _by_discs(self, level: float) -> Array | None:
        """These suit a chain, whose largest singular values may crowd."""
        system = self._sparse
        if not system or is_too_faint(system, level):
            return None
        if not (pencil := Pencil(system, level)).is_sparse():
            return None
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
            A, B, C = (np.linalg.norm(x) for x in (self.A, self.B, self.C))
            last = float(A + B * C / (level - spectral_norms(self.D).item()))
        nu = curvature.excess(self._quickest, level, last, 2.0 * self.order**3)
        if nu is None or not len(nu):
            return nu
        # The search has ended early, so it proves nothing if that excess is only rounding.
        return nu if self.gain(np.array([0]), nu[None, nu > 0]).max() > level else None
