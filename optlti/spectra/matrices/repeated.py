"""The eigenvalues that a sparse directed graph repeats, and that floats scatter.

Nodes of one degree that measure in a row, or that measure the same nodes, make that degree a
repeated eigenvalue; if they also measure each other, the degree plus that weight is one. Its
multiplicity is counted exactly, and so it can be set aside.
"""

from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from optlti.core.checks import Array
from optlti.core.progress import progress
from optlti.numerics import exact
from optlti.numerics.poles import EPS


class Repeats:
    """The exact multiplicities of a block's eigenvalues, found when they are first wanted.

    If the block `has_zero`, its diagonal is taken to make the rows sum to zero exactly.
    """

    def __init__(self, block: sparse.csr_array, has_zero: bool) -> None:
        self.block, self._has_zero = block, has_zero

    @cached_property
    def _entries(self) -> dict[tuple[int, int], exact.Exact]:
        links = self.block.tocoo()
        places = zip(links.row.tolist(), links.col.tolist(), strict=True)
        entries = dict(zip(places, exact.rationals(links.data), strict=True))
        for (i, _), entry in list(entries.items()) if self._has_zero else ():
            entries[i, i] = entries.get((i, i), 0) - entry
        return entries

    @cached_property
    def _counts(self) -> exact.Multiplicities:
        return exact.Multiplicities(self._entries, self.block.shape[0])

    def known(self) -> dict[float, int]:
        """Return the repeated eigenvalues of those two kinds, each with its multiplicity."""
        entries = self._entries
        likely = {entries.get((i, i), 0) - x * int(i != j) for (i, j), x in entries.items()}
        return {float(x): count for x in sorted(likely) if (count := self._counts.of(x)) > 1}

    def include(self, sizes: Array, others: Array) -> Array:
        """Mark the sizes of clusters for which the `others` leave enough of that multiplicity."""
        every = np.r_[sizes, others]
        return np.array([self._counts.have(k) >= (every == k).sum() for k in sizes.tolist()])


def without(M: Array, known: dict[float, int]) -> Array | None:
    """Return a matrix with the other eigenvalues, or None if rounding hides a null space.

    This is the staircase reduction of Kublanovskaya.
    """
    level = 1e3 * EPS * np.linalg.norm(M)
    for value, left in known.items():
        for _ in progress(range(left), "repeated eigenvalues"):
            _, sizes, rows = linalg.svd(M - value * np.eye(len(M)))
            if not (count := min(int((sizes < level).sum()), left)):
                return None
            M, left = rows[:-count] @ M @ rows[:-count].T, left - count
            if not left:
                break
    return M
