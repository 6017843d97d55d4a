"""The gain of a large system whose A is sparse, by products with vectors."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import SuperLU, splu

from optlti.core.checks import Array, Entries
from optlti.core.progress import progress
from optlti.numerics import frequency
from optlti.numerics.poles import Poles

#: The most entries of the factors, for all the frequencies that are solved for at once.
_RUN = 1 << 16


@dataclass(frozen=True, eq=False)
class SparseSystem:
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
            mean, direct = typical_row(C), typical_row(D)
            links = sparse.block_array([[np.zeros((1, 1)), mean], [None, links]], format="csc")
            B = sparse.vstack([sparse.csr_array(direct), sparse.csr_array(B)])
            C, D = np.hstack([np.ones((len(C), 1)), C - mean]), D - direct
        return cls(links, diagonal, poles, *map(as_suits, (B, C, D)))

    @property
    def sums(self) -> int:
        """How many unknowns are no states."""
        return self.links.shape[0] - self.poles.values.size

    def gaps(self, nu: Array) -> Array:
        """Return a row for each ν."""
        diagonal = self.diagonal
        (found,) = frequency.differences(diagonal.half_plane(), nu[None], diagonal.continuous)
        return np.hstack([np.ones((len(nu), self.sums)), found])

    def gains(self, nu: Array) -> Array:
        """Return the largest singular value at each ν, or NaN where it does not converge."""
        with np.errstate(all="ignore"):
            runs = np.array_split(nu, min(len(nu), len(nu) * self.fill // _RUN + 1))
            return np.concatenate([self._gains(part) for part in progress(runs, "gains")])

    def _gains(self, nu: Array) -> Array:
        gaps = self.gaps(nu)

        @lru_cache(1)
        def factored(*which: int) -> SuperLU:
            return self._factored(gaps[list(which)])

        def solved(which: Array, x: Array, adjoint: bool) -> Array:
            found = factored(*which).solve(x.T.ravel() + 0j, "H" if adjoint else "N")
            return found.reshape(len(which), -1).T

        return frequency.by_products(self.B, self.C, self.D, solved, len(nu), 4 * self.B.shape[1])

    def _factored(self, gaps: Array) -> SuperLU:
        """Return the factors of one long matrix, in which no two frequencies are linked."""
        links = sparse.block_diag([self.links] * len(gaps), format="csc")
        matrix = sparse.diags_array(gaps.ravel(), format="csc") - links
        order, pivot = ("NATURAL", 0.0) if self.diagonal is self.poles else ("MMD_AT_PLUS_A", 0.1)
        return splu(matrix, order, pivot, relax=1, panel_size=1, options={"SymmetricMode": True})

    @cached_property
    def fill(self) -> int:
        """How many entries the factors have at one frequency."""
        return self._factored(self.gaps(np.array([1 / math.e]))).nnz


def typical_row(side: Array) -> Array:
    """Return the row whose removal makes outputs sparse, if they are measured from an average."""
    return np.sort(side, axis=0)[len(side) // 2, None]


def as_suits(side: Entries) -> Entries:
    """Return a matrix in the sparse or the dense form, whichever multiplies more quickly."""
    entries = sparse.csr_array(side)
    return entries if entries.nnz < 0.1 * np.prod(side.shape) else entries.toarray()
