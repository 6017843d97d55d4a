"""The powers of a long chain that looks both ways, in its own coordinates.

There they are bands for some time, and a Schur form would fill them at once.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee

from optlti.core.checks import Array
from optlti.numerics import strips
from optlti.numerics.large_powers import LargePowers
from optlti.numerics.triangular import Triangular

#: The most diagonals on either side of a chain's own.
_REACH = 8

#: The entries of a power below this share of the largest are dropped.
_FAR = 1e-28


class BandPowers(LargePowers):
    """The powers of a real A itself, which needs no balancing, nor more than floats."""

    def __init__(self, form: Triangular, A: Array, left: Array, right: Array, coarse: bool) -> None:
        self._A = A[None]
        super().__init__(form, left, right, coarse, watched=False)

    def _sides(self, left: Array, right: Array) -> tuple[Array, Array]:
        return left[None], right[None]

    def _start_ladder(self, share: float) -> None:
        """No diagonal can be put back, so powers near the identity are squared without it."""
        step = self._A * self.tick if self.continuous else self._A - np.eye(self._A.shape[-1])
        step = strips.held(step, _FAR)
        self._first_step = self._step = step + step @ step / 2 if self.continuous else step
        self._ladder = [_plus_identity(self._step)]

    def drop_far_entries(self) -> float:
        return _FAR

    def power(self, level: int) -> Array:
        while len(self._ladder) <= level:
            if abs(self._step).max() < 0.5:
                self._step = _trimmed(self._step @ self._step + self._step * 2)
                self._ladder.append(_plus_identity(self._step))
            else:
                self._ladder.append(_trimmed(self._ladder[-1] @ self._ladder[-1]))
        return self._ladder[level]

    def difference(self) -> Array:
        step = self._first_step
        return step @ step + step * 2 if self.stride == 2 else step

    def in_form(self, rows: Array) -> tuple[Array, Array]:
        return rows @ self.form.basis, self.form.inverse @ self.right


def _plus_identity(step: Array) -> Array:
    return strips.with_diagonal(step * 1, step.diagonal(axis1=-2, axis2=-1) + 1)


def _trimmed(power: Array) -> Array:
    X = np.asarray(power)
    return strips.held(np.where(abs(X) > _FAR * abs(X).max(), X, 0), _FAR)


def along_chain(A: Array) -> Array | None:
    """Return an order of the states in which A is a narrow band, if there is one."""
    if np.count_nonzero(A) > _REACH * len(A):
        return None
    states = reverse_cuthill_mckee(sparse.csr_array(A))
    offsets = np.subtract(*np.argsort(states)[np.array(A.nonzero())])
    return states if abs(offsets).max(initial=0) <= _REACH else None


def two_way(
    form: Triangular, A: Array, left: Array, right: Array, coarse: bool
) -> BandPowers | None:
    """Return left·Aᵏ·right with all in their order along the chain, if A is a narrow band then."""
    if (states := along_chain(A)) is None:
        return None
    A = A[np.ix_(states, states)]
    form = replace(form, basis=form.basis[:, states], inverse=form.inverse[:, :, states])
    left, right = (x[:, states] for x in (left, right.T))
    left, right = (x[np.argsort((x != 0).argmax(axis=1), kind="stable")] for x in (left, right))
    return BandPowers(form, A, left, right.T, coarse)
