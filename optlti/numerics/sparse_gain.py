"""The gain of a large system whose triangle T is sparse, by products with vectors."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import SuperLU, splu

from optlti.core.checks import Array, Entries
from optlti.core.progress import progress
from optlti.numerics import frequency
from optlti.numerics.krylov import largest_eigenvalues, start_vector
from optlti.numerics.poles import EPS, Poles

#: The most entries of T, for all the frequencies that are solved for at once.
_RUN = 1 << 16


@dataclass(frozen=True, eq=False)
class SparseSystem:
    """The real transfer function C·(diag(gaps) − links)⁻¹·B + D, with `links` above the diagonal.

    The last unknowns are states, with the gaps z − pole. Any before them are sums, with the gap 1.
    """

    links: sparse.csc_array
    poles: Poles
    B: Entries
    C: Entries
    D: Entries

    @classmethod
    def of(cls, T: sparse.csr_array, poles: Poles, B: Entries, C: Entries, D: Entries) -> Self:
        """Outputs that are measured from an average are sparse once that is an unknown too."""
        links = sparse.triu(T, 1, format="csc")
        if isinstance(C, np.ndarray) and isinstance(D, np.ndarray):
            mean, direct = (np.sort(side, axis=0)[len(side) // 2, None] for side in (C, D))
            links = sparse.block_array([[np.zeros((1, 1)), mean], [None, links]], format="csc")
            B = sparse.vstack([sparse.csr_array(direct), sparse.csr_array(B)])
            C, D = np.hstack([np.ones((len(C), 1)), C - mean]), D - direct
        return cls(links, poles, *map(_as_suits, (B, C, D)))

    @property
    def sums(self) -> int:
        """How many unknowns are no states."""
        return self.links.shape[0] - self.poles.values.size

    def gaps(self, nu: Array) -> Array:
        """Return a row for each ν."""
        found = frequency.differences(self.poles.half_plane(), nu[None], self.poles.continuous)[0]
        return np.hstack([np.ones((len(nu), self.sums)), found])

    def gains(self, nu: Array) -> Array:
        """Return the largest singular value at each ν, or NaN where it does not converge."""
        size = self.links.nnz + self.links.shape[0]
        with np.errstate(all="ignore"):
            runs = np.array_split(nu, min(len(nu), len(nu) * size // _RUN + 1))
            squares = np.concatenate([self._squares(part) for part in progress(runs, "gains")])
        return np.sqrt(np.where(squares > 1e-140, squares, np.nan))

    def _squares(self, nu: Array) -> Array:
        B, C, D, gaps = self.B, self.C, self.D, self.gaps(nu)
        Bh, Ch, Dh = (side.conj().T for side in (B, C, D))

        @lru_cache(1)
        def factored(*which: int) -> SuperLU:
            """One long triangle, in which no two frequencies are linked."""
            links = sparse.block_diag([self.links] * len(which), format="csc")
            triangle = sparse.diags_array(gaps[list(which)].ravel(), format="csc") - links
            in_order = {"permc_spec": "NATURAL", "options": {"SymmetricMode": True}}
            return splu(triangle, diag_pivot_thresh=0, relax=1, panel_size=1, **in_order)

        def solved(which: Array, x: Array, how: str = "N") -> Array:
            return factored(*which).solve(x.T.ravel() + 0j, how).reshape(len(which), -1).T

        def squared(which: Array, w: Array) -> Array:
            z = C @ solved(which, B @ w) + D @ w
            return Bh @ solved(which, Ch @ z, "H") + Dh @ z

        # Far above the poles, the terms of a strictly proper output cancel.
        w = np.tile(start_vector(B.shape[1]), len(nu))
        x = solved(np.arange(len(nu)), B @ w)
        terms, total = (np.linalg.norm(z, axis=0) for z in (abs(C) @ abs(x), C @ x + D @ w))
        return largest_eigenvalues(
            squared, len(nu), len(w), 4 * len(w), rounding=4 * EPS * terms / total
        )


def _as_suits(side: Entries) -> Entries:
    entries = sparse.csr_array(side)
    return entries if entries.nnz < 0.1 * np.prod(side.shape) else entries.toarray()
