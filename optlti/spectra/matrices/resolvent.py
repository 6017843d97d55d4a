"""Shifted inverses of a sparse symmetric matrix: their products, traces and diagonals."""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from optlti.core.checks import Array
from optlti.spectra.matrices.fronts import FrontalFactor, Fronts
from optlti.spectra.matrices.ordering import Ordering, inverse

#: Up to this many multiplications a row, SuperLU's scalar loops beat dense fronts.
_LIGHT = 1500

#: The largest backward error of an indefinite factorization that is still trusted.
_STABLE = 1e-11


class ShiftedMatrix:
    """The matrices ±(Q − sI) for all shifts s, analysed once."""

    def __init__(self, Q: sparse.csr_array, ordering: Ordering, is_network: bool) -> None:
        self.Q, self.ordering, self.is_network = Q, ordering, is_network
        self.diagonal = Q.diagonal()
        self.is_light = ordering.work <= _LIGHT

    @cached_property
    def fronts(self) -> Fronts:
        """The structure of a multifrontal factorization."""
        return Fronts(self.Q, self.ordering)

    @cached_property
    def permuted(self) -> tuple[sparse.csc_array, Array]:
        """Q in the order of elimination, and which of its stored entries are diagonal."""
        order = self.ordering.order
        Q = sparse.csc_array(self.Q[order][:, order])
        return Q, np.flatnonzero(Q.indices == np.repeat(np.arange(len(order)), np.diff(Q.indptr)))

    def project(self, x: Array) -> Array:
        """Remove a network's average from a vector, or from each column."""
        return x - x.mean(axis=0) if self.is_network else x


class ScalarFactor:
    """SuperLU's factors of a real matrix A that needs no pivoting, taken at A + ihI.

    For a tiny h, the imaginary part of each pivot is h times its derivative, with no difference
    taken. So the pivots give tr A⁻¹, the derivative of log det A, to full precision.
    """

    def __init__(self, matrix: ShiftedMatrix, sign: int, diagonal: Array) -> None:
        Q, on_diagonal = matrix.permuted
        self._order, self._step = matrix.ordering.order, 1e-50 * abs(Q.data).max()
        self._place = inverse(self._order)
        values = Q.data * complex(sign)
        values[on_diagonal] = diagonal[self._order] + 1j * self._step
        self._factors = splu(
            sparse.csc_array((values, Q.indices, Q.indptr), shape=Q.shape),
            permc_spec="NATURAL",
            diag_pivot_thresh=0,
            panel_size=2,
            relax=1,
            options={"SymmetricMode": True},
        )
        self._pivots = self._factors.U.diagonal()
        if not self._pivots.real.all():
            raise np.linalg.LinAlgError("A pivot is zero.")
        self.negatives = int((self._pivots.real < 0).sum())

    def solve(self, right: Array) -> Array:
        """Return the inverse times `right`, a vector or columns; two go as one complex column."""
        right = right.take(self._order, axis=0)
        if right.ndim == 2 and right.shape[1] % 2 == 0 and right.dtype == float:
            squares = np.einsum("ij,ij->j", right, right)
            if squares.min(initial=1) > 1e-20 * squares.max(initial=1):  # so h does not mix them
                both = self._factors.solve(np.ascontiguousarray(right).view(complex))
                return np.ascontiguousarray(both).view(float).take(self._place, axis=0)
        return self._factors.solve(right).real.take(self._place, axis=0)

    @property
    def trace(self) -> float:
        """The trace of the inverse."""
        return (self._pivots.imag / self._step / self._pivots.real).sum()


class Resolvent:
    """The inverse of sign·(Q − shift·I), for a network on the vectors of zero mean.

    With the projector P on those vectors, that is PGP, where G is the plain inverse. At a shift
    of zero one node is tied to the ground, which makes G exist and leaves PGP as it is.

    `frontal` asks for the factorization that pivots, and that has a diagonal to give.
    `remainder` is added to the diagonal: the part of the shift that a float could not hold.
    """

    def __init__(
        self,
        matrix: ShiftedMatrix,
        sign: int,
        shift: complex,
        frontal: bool = False,
        remainder: complex = 0,
    ) -> None:
        self._matrix, self.sign, self.shift = matrix, sign, shift
        diagonal = sign * (matrix.diagonal - shift) + remainder
        if matrix.is_network and shift == 0:
            diagonal[matrix.diagonal.argmax()] *= 2
        self._factor: FrontalFactor | ScalarFactor = (
            FrontalFactor(matrix.fronts, sign, diagonal)
            if frontal or not matrix.is_light
            else ScalarFactor(matrix, sign, diagonal)
        )

    @property
    def eigenvalues_passed(self) -> int:
        """How many eigenvalues lie below a real shift, or above it if the sign is negative."""
        average = self._matrix.is_network and self.sign * self.shift.real > 0
        return self._factor.negatives - average

    def __call__(self, x: Array) -> Array:
        return self._matrix.project(self._factor.solve(self._matrix.project(x)))

    def verify(self) -> None:
        """Raise `LinAlgError` if a small pivot has spoilt the factors."""
        Q = self._matrix.Q
        right = self._matrix.project(np.random.default_rng(0).standard_normal(Q.shape[0]))
        x = self(right)
        residual = self.sign * (Q @ x - self.shift * x) - right
        if not abs(residual).max() <= _STABLE * (abs(Q) @ abs(x) + abs(self.shift * x)).max():
            raise np.linalg.LinAlgError("The factorization is unstable.")

    def _row_means(self) -> Array:
        n = len(self._matrix.diagonal)
        return self._factor.solve(np.full(n, 1 / n)) if self._matrix.is_network else np.zeros(n)

    def trace(self) -> complex:
        """Return the trace."""
        return self._factor.trace - self._row_means().sum()

    def diagonal(self) -> Array:
        """Return the diagonal, which takes a frontal factorization."""
        assert isinstance(self._factor, FrontalFactor)
        means = self._row_means()
        return self._factor.diagonal - 2 * means + means.mean()
