"""A batch of one block, which takes its gain by sparse solves if it is large and sparse."""

import math
from functools import cache, cached_property
from typing import Self

import numpy as np

from optlti.core.checks import Array
from optlti.numerics import large_norms
from optlti.numerics.crests import Function
from optlti.numerics.discs import Pencil, is_too_faint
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

    @cached_property
    def gain(self) -> Function:
        system = self._sparse if self.B.shape[2] >= WIDE else None
        if system is None or system.fill > self.order * (16 + self.order / 100):
            return self._dense_gain()
        fallback = cache(self._dense_gain)

        def gain(which: Array, nu: Array) -> Array:
            found = system.gains(nu.ravel())
            if (lost := np.isnan(found)).any():
                found[lost] = fallback()(which[:1], nu.ravel()[None, lost])[0]
            return found.reshape(nu.shape)

        return gain

    def crossings(self, index: int, level: float) -> Array:
        """Those of a long chain end with the first two that have a higher gain between them."""
        system = self._sparse if self.order >= large_norms.LARGE else None
        if (
            not system
            or is_too_faint(system, level)
            or not (pencil := Pencil(system, level)).is_sparse()
        ):
            return super().crossings(index, level)
        found: list[float] = []
        for nu in pencil.crossings():
            found.append(nu)
            between = np.array([[math.sqrt(nu) * math.sqrt(found[-2:][0])]])
            if self.gain(np.array([index]), between).item() > level:
                break
        return np.array(found)
