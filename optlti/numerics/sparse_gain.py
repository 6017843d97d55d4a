"""The gain of a large system whose A is sparse, by products with vectors."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
from scipy import sparse

from optlti.core.checks import Array, Entries
from optlti.numerics import frequency
from optlti.numerics.gains import Solve, Transfer
from optlti.numerics.krylov import start_vector
from optlti.numerics.poles import EPS, Poles
from optlti.numerics.sparse_lu import Factoring, Factors, of_triangle

#: An entry of the factors counts as this many of the workspace, so that they fit in a cache.
_COSTLY = 32


@dataclass(frozen=True, eq=False)
class SparseSystem(Transfer):
    """The real transfer function C·(diag(gaps) − links)⁻¹·B + D.

    The last unknowns are states, with the gaps z − diagonal. Any before them are sums, with the gap
    1. If the `diagonal` is the `poles`, all the links are above it.
    """

    links: sparse.csc_array
    diagonal: Poles
    poles: Poles
    B: Entries
    C: Entries
    D: Entries

    @classmethod
    def of(
        cls, A: sparse.csr_array, poles: Poles, B: Entries, C: Entries, D: Entries, is_schur: bool
    ) -> Self:
        """Hold any A, or if it `is_schur` a triangle with the poles on its diagonal in their order.

        Outputs that are measured from an average are sparse once that is an unknown too.
        """
        links, diagonal = sparse.triu(A, 1, format="csc"), poles
        if not is_schur:
            links += sparse.tril(A, -1, format="csc")
            diagonal = Poles.of(A.diagonal()[None], poles.continuous)
        if isinstance(C, np.ndarray) and isinstance(D, np.ndarray):
            mean, direct, unit = typical_row(C), typical_row(D), abs(C).max() or 1.0
            links = sparse.block_array(
                [[np.zeros((1, 1)), mean / unit], [None, links]], format="csc"
            )
            B = sparse.vstack([sparse.csr_array(direct / unit), sparse.csr_array(B)])
            C, D = np.hstack([np.full((len(C), 1), unit), C - mean]), D - direct
        return cls(links, diagonal, poles, *map(as_suits, (B, C, D)))

    def gaps(self, nu: Array) -> Array:
        """Return a row for each ν."""
        diagonal, w = self.diagonal, 1j * nu[:, None]
        if diagonal is self.poles or diagonal.continuous:
            (found,) = frequency.differences(diagonal.half_plane(), nu[None], diagonal.continuous)
        else:  # an entry may be −1, which has no image in the half plane
            found = (1 - diagonal.values + w * (1 + diagonal.values)) / (1 - w)
        return np.hstack([np.ones((len(nu), self.sums)), found])

    @property
    def _most_steps(self) -> int:
        return 4 * self.B.shape[1]

    def cost(self, solves: int) -> float:
        return (100 + solves) * (1.2 * self.fill + 10 * self.B.shape[0])

    def _held(self, columns: int) -> int:
        return max(super()._held(columns), _COSTLY * self.fill)

    def solver(self, nu: Array) -> Solve:
        gaps = self.gaps(nu)

        @lru_cache(1)
        def factored(*which: int) -> Factors:
            return self._factored(gaps[list(which)])

        def solve(which: Array, x: Array, adjoint: bool) -> Array:
            long = x.swapaxes(0, 1).reshape(len(x) * len(which), -1)
            long = factored(*which).solve(long, adjoint)
            return long.reshape(len(which), len(x), *x.shape[2:]).swapaxes(0, 1)

        return solve

    def _factored(self, gaps: Array) -> Factors:
        """Return the factors of one long matrix, in which no two frequencies are linked."""
        links = sparse.block_diag([self.links] * len(gaps), format="csr")
        matrix = sparse.diags_array(gaps.ravel(), format="csr") - links
        return of_triangle(matrix) if self.diagonal is self.poles else self._factoring(matrix)

    @np.errstate(all="ignore")
    def rounding(self) -> float:
        """Return how far the last digit of the links moves the gain, beside the slowest pole."""
        slowest = self.poles.half_plane()[0].flat[self.poles.logs.real.argmax()]
        solve, both = self.solver(abs(np.array([slowest.real, slowest.imag]))), np.arange(2)
        x = solve(both, self.B @ np.tile(start_vector(self.B.shape[1]), 2), False)
        moved = solve(both, self.links @ (x := x / abs(x).max()), False)
        return float(EPS * abs(self.C @ moved).max() / abs(self.C @ x).max())

    @cached_property
    def _factoring(self) -> Factoring:
        return Factoring(self.B.shape[0])

    @cached_property
    def fill(self) -> int:
        """How many entries the factors have at one frequency."""
        return self._factored(self.gaps(np.array([1 / math.e]))).lu.nnz


def is_sparse(A: Entries) -> bool:
    """Return whether a square matrix has so few entries that sparse factors are worth trying."""
    return bool((A != 0).sum() < A.shape[0] * min(A.shape[0] / 16, 24))


def typical_row(side: Array) -> Array:
    """Return the row whose removal makes outputs sparse, if they are measured from an average."""
    return np.sort(side, axis=0)[len(side) // 2, None]


def product_with(C: Entries) -> Callable[[Array], Array]:
    """Return the quickest way to multiply columns by C."""
    row = typical_row(C) if isinstance(C, np.ndarray) else np.zeros((1, C.shape[1]))
    if not (row.any() and sparse.issparse(rest := as_suits(C - row))):
        return as_suits(C).__matmul__
    return lambda X: rest @ X + row @ X


def as_suits(side: Entries) -> Entries:
    """Return a matrix in the sparse or the dense form, whichever multiplies more quickly."""
    entries = sparse.csr_array(side)
    return entries if entries.nnz < 0.1 * np.prod(side.shape) else entries.toarray()
