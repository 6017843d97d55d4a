"""A plain LTI model as a block: its responses, and the units that keep their digits."""

import math
from functools import cached_property

import numpy as np
from scipy import sparse

from optlti.core.checks import Array
from optlti.numerics import grading, lyapunov
from optlti.numerics.compensated import pair
from optlti.numerics.poles import EPS, TRUSTED
from optlti.numerics.sparse_gain import SparseSystem, is_sparse
from optlti.systems.blocks import Blocks
from optlti.systems.plain import Model, stored_matrix
from optlti.systems.rounded import CORRECTABLE, Rounded, key_of

#: Past this order `control.gram`, which works column by column, takes as long as the Schur form.
#: `control.linfnorm` takes many times that, and longer with many signals.
_TOOLBOX_ORDER = 500


class Stored(Rounded):
    """A batch of one."""

    def graded(self, left: Array, right: Array) -> "Stored":
        if not (self.order > 2 and self.stable):
            return self
        if (key := (key_of(left), key_of(right))) not in self._gradings:
            gain = 0 if self.is_lost else 100
            is_due = self.is_lost or grading.is_faint(self.floats, left, right)
            self._gradings[key] = self.in_graded_units(left, right, gain) if is_due else None
        return self._gradings[key] or self

    @cached_property
    def _gradings(self) -> "dict[object, Stored | None]":
        return {}

    def in_graded_units(self, left: Array, right: Array, gain: float = 100) -> "Stored | None":
        """Return a stable block in the units that suit two sides, if it then has a Schur form."""
        if (units := grading.grading(self.A[0], left, right, self.continuous, gain)) is None:
            return None
        other = self.in_units(units)
        is_good = other.sensitivity[0] < CORRECTABLE and other.stable and not other.is_lost
        return other if is_good else None

    @cached_property
    def _sparse(self) -> SparseSystem | None:
        """Sparse factors bear a resolvent that is large down a chain, but no poles that crowd."""
        (A,), units = self.A, self.floats.units
        if not (self.is_real and is_sparse(A) and self.sensitivity[0] <= TRUSTED * self.excess):
            return None
        A, B, C = sparse.csr_array(A * (units.T / units)), self.B[0] / units, self.C[0] * units.T
        system = SparseSystem.of(A, self.schur.poles, B, C, self.D[0], is_schur=False)
        return None if system.rounding() > TRUSTED else system

    @property
    def _decay(self) -> float:
        poles = self.floats.poles if self.sensitivity[0] < CORRECTABLE else self.poles
        return min(-float(poles.growth[0]), math.inf if self.continuous else 1)

    @property
    def is_as_stored(self) -> bool:
        return bool(self.trusted[0]) and self.floats.is_unitary

    @property
    def excess(self) -> float:
        return self._excess(self.sensitivity[0]) if self.order > 2 else 1.0

    def _excess(self, sensitivity: float) -> float:
        size = abs(self.floats.T).max() + (not self.continuous)
        return float(np.clip(sensitivity / EPS * self._decay / size, 1, 1e50))

    @property
    def amplitudes(self) -> tuple[float, float]:
        if self.order <= 2 or not self.stable:
            return 0.0, 0.0
        size, decay = self._size * self._magnified, self._decay
        is_confirmed = vars(self).get("_steady") is not None  # by its residual
        return 0.0 if is_confirmed else size / math.sqrt(decay), size / decay

    @cached_property
    def _magnified(self) -> float:
        if self.units is not None:  # a state may be reached at one frequency and seen at another
            return self.excess**2
        # A delicate form is exact, but its product with a side is rounded.
        return self._excess(self.schur.sensitivity()[0]) if self.delicate[0] else 1.0

    def reordered(self) -> "Stored":
        states = np.random.default_rng(0).permutation(self.order)
        rows, columns = (np.r_[states, self.order : size] for size in self.matrices.shape[1:])
        units = None if self.units is None else self.units[states]
        return self._like(self.matrices[:, rows][..., columns], units)

    def _refined(self, first: Array | None = None) -> Array | None:
        S, n = self.matrices[0], self.order
        if not (self.sensitivity[0] < CORRECTABLE and self.B.any() and self.C.any()):
            return None
        with np.errstate(all="ignore"):
            sides = pair(S[:n, :n]), pair(S[:n, n:]), pair(S[n:, :n])
            return lyapunov.refined(*sides, self.floats, self.sensitivity[0], first)

    _steady = cached_property(_refined)

    def covariance(self, time: float = math.inf, each: bool = False) -> Array:
        steady = self._steady if math.isinf(time) else None
        return super().covariance(time, each) if steady is None else steady[None]

    @property
    def trusted(self) -> Array:
        return super().trusted & (self.units is None)

    def confirms(self, gramian: Array, variance: float) -> bool:
        seen = self.C[0] @ self.floats.basis[0]
        first = gramian * (variance / np.vdot(seen, seen @ gramian))
        self._steady = steady = self._refined(first)
        return steady is not None and abs(variance / np.trace(steady) - 1) < self.tolerance / 10

    def suits(self, conditioned: Blocks, feedthrough: bool) -> Array:
        quick = self.order + feedthrough * max(self.D.shape) // 2 <= _TOOLBOX_ORDER
        return quick & (self.sensitivity < 100 * self.tolerance)  # each norm is checked afterward


def stored_block(matrix: Array, order: int, continuous: bool, count: float = 1) -> Stored:
    """Return one [[A, B], [C, D]], which occurs `count` times, as a batch."""
    return Stored(matrix[None], order, continuous, np.array([float(count)]))


def whole_block(system: Model) -> Blocks:
    """Return a python-control model as one block."""
    return stored_block(*stored_matrix(system), system.isctime(strict=True))
