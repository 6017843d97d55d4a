"""The response of a shallow network, such as a tree, in which few states ever reach each other."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from optlti.core.checks import Array
from optlti.numerics.band_norms import is_shorter_transposed
from optlti.numerics.large_norms import DenseNorm
from optlti.numerics.large_powers import LargePowers
from optlti.numerics.snapshots import Snapshots
from optlti.numerics.triangular import Triangular

#: The largest share of the entries of a power of T that may be nonzero.
_FILL = 1 / 8


class PatternNorm(DenseNorm):
    """left·X·right is held as the entries of X on a fixed pattern."""

    def __init__(
        self, left: LinearOperator, pattern: sparse.csr_array, right: LinearOperator, size: float,
        is_whole: bool,
    ) -> None:  # fmt: skip
        """The `size` bounds the product of the norms of the two sides."""
        self._fewest, self._size, self.own_sides = 0, size, (is_whole, is_whole)
        self._left, self._pattern, self._right = left, pattern, right
        self._places = pattern.nonzero()

    @cached_property
    def condition(self) -> float:
        return self._size

    def held(self, batch: Array) -> Array:
        return np.asarray(batch)[0][self._places][None, None]

    def _operator(self, matrix: Array) -> LinearOperator:
        X = sparse.csr_array((matrix[0, 0], self._pattern.indices, self._pattern.indptr))
        return self._left @ aslinearoperator(X) @ self._right

    def images(self, matrices: Array, vector: Array) -> Array:
        return np.array([self._operator(matrix) @ vector for matrix in matrices])

    def _coimage(self, matrix: Array, vector: Array) -> Array:
        return self._operator(matrix).rmatvec(vector)

    def _formed(self, matrix: Array) -> Array:
        return self._operator(matrix) @ np.eye(self._right.shape[1])

    def _shape(self, matrix: Array) -> tuple[int, ...]:
        return self._left.shape[0], self._right.shape[1]


def shallow(
    form: Triangular, bases: tuple[LinearOperator, LinearOperator], left: Array, right: Array,
    coarse: bool,
) -> Snapshots | None:  # fmt: skip
    """Return left·Aᵏ·right with its sides inside the norm, if the powers of T stay sparse.

    The `bases` multiply quickly by the basis of the form, and by its inverse.
    """
    n = form.T.shape[-1]
    pattern, known = sparse.csr_array(form.T[0] != 0) + sparse.eye_array(n, dtype=bool), 0
    while known < pattern.nnz <= _FILL * n * n:
        pattern, known = pattern @ pattern, pattern.nnz
    if known < pattern.nnz:
        return None
    parts, identity = (left, form.basis[0], form.inverse[0], right), np.eye(n)
    size = math.prod(math.sqrt(np.linalg.norm(x, 1) * np.linalg.norm(x, np.inf)) for x in parts)
    out = aslinearoperator(sparse.csr_array(left)) @ bases[0]
    into = bases[1] @ aslinearoperator(sparse.csr_array(right))
    form = replace(form, basis=identity[None], inverse=identity[None], is_real=False)
    if is_shorter_transposed(form, identity, identity):
        back = aslinearoperator(sparse.csr_array(identity[::-1]))
        form = replace(form.transposed(), basis=form.basis, inverse=form.basis)
        out, pattern, into = into.T @ back, sparse.csr_array(pattern.T[::-1, ::-1]), back @ out.T
    norm = PatternNorm(out, pattern, into, size, is_whole=left is right)
    return Snapshots(LargePowers(form, identity, identity, coarse), norm)
