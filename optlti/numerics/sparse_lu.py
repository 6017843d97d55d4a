"""The factors of many complex, sparse matrices that have their entries in the same places."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from scipy.sparse.linalg import SuperLU, splu

from optlti.core.checks import Array

#: A pivot stays on the diagonal if it has this share of the largest in its column.
_PIVOT = 0.01

_lu = partial(splu, relax=1, panel_size=1, options={"SymmetricMode": True})


class Factors(NamedTuple):
    """The factors of a matrix with its rows and its columns in these orders."""

    lu: SuperLU
    rows: Array | slice
    columns: Array | slice

    def solve(self, x: Array, adjoint: bool = False) -> Array:
        """Solve with the matrix, or with its adjoint."""
        into, out = (self.columns, self.rows) if adjoint else (self.rows, self.columns)
        found = np.empty(x.shape, complex)
        found[out] = self.lu.solve(np.asarray(x[into], complex), "H" if adjoint else "N")
        return found


def of_triangle(matrix: sparse.csr_array) -> Factors:
    """Return an upper triangle as its own factor."""
    return Factors(_lu(matrix.tocsc(), "NATURAL", 0.0), slice(None), slice(None))


class Factoring:
    """Factors matrices that have square blocks of one size along their diagonal.

    The order that keeps the factors sparse takes longer to find than they do, so it is kept.
    """

    def __init__(self, size: int) -> None:
        self._size, self._orders = size, dict[bytes, Array]()

    def __call__(self, matrix: sparse.csr_array) -> Factors:
        """Return the factors, in an order in which few pivots leave the diagonal."""
        size, starts = self._size, range(0, matrix.shape[0], self._size)
        matched = [_heaviest(matrix[k : k + size, k : k + size]) for k in starts]
        keys, shifts = [one.tobytes() for one in matched], np.repeat(starts, size)
        rows = np.hstack(matched) + shifts
        if all(key in self._orders for key in keys):
            columns = np.hstack([self._orders[key] for key in keys]) + shifts
            lu = _lu(matrix[rows[columns]].tocsc()[:, columns], "NATURAL", _PIVOT)
            return Factors(lu, rows[columns], columns)
        lu = _lu(matrix[rows].tocsc(), "MMD_AT_PLUS_A", _PIVOT)
        self._orders.update(zip(keys, lu.perm_c.reshape(-1, size).argsort(), strict=True))
        return Factors(lu, rows, slice(None))


def _heaviest(matrix: sparse.csr_array) -> Array:
    """Return the order of the rows that gives the diagonal about its largest product.

    After Duff and Koster, "On algorithms for permuting large entries to the diagonal of a sparse
    matrix". An integrator's own entry is zero at rest.
    """
    costs = sparse.csr_array(abs(matrix.T))
    costs.eliminate_zeros()
    costs.data = 1100.0 - np.frexp(costs.data)[1]
    return min_weight_full_bipartite_matching(costs)[1]
