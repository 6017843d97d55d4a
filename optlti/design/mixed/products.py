"""The sums Σ K[i, j]·V[i, j]·V′[i, j] for every two of a few symmetric matrices, under many K.

K is a smooth function of two eigenvalues. Where a polynomial of low degree interpolates it, the
sums are read from tables, at a cost that does not depend on the number of eigenvalues.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.linalg import solve_triangular

from optlti.core.checks import Array
from optlti.numerics.stein import strips

#: Returns K between the chosen eigenvalues.
Kernel = Callable[[Array | slice], Array]

#: The first and the last number of nodes, and how many of them only confirm the others.
_FEWEST, _MOST, _SPARE = 32, 162, 4

#: No interpolant is asked to miss less than this share of K's usual size.
FINEST = 2e-11


class Products:
    """Up to `most` symmetric matrices, with a row for each of these positive eigenvalues."""

    def __init__(self, values: Array, most: int) -> None:
        n, self._values, self.count = len(values), values, 0
        self._strips = [
            (i, j, np.empty((most, len(values[i]), n - j.start)), 1 + (np.arange(n)[j] >= i.stop))
            for i, j in strips(n)
        ]
        self._pairs, self._distinct = np.tril_indices(most), np.unique(_stretched(values))
        self._tabled = self._misses = 0
        self._interpolate(_FEWEST if n > 3 * _FEWEST else 0)

    def append(self, V: Array) -> None:
        """Take in one more matrix."""
        for i, j, held, _ in self._strips:
            held[self.count] = V[i, j]
        self.count += 1

    def keep(self, count: int) -> None:
        """Drop all but the first matrices."""
        self.count, self._tabled = count, min(count, self._tabled)

    def combined(self, weights: Array) -> Array:
        """Return the sum of the matrices, each times its weight."""
        total = np.empty((len(self._values),) * 2)
        for i, j, held, _ in self._strips:
            total[i, j] = part = np.tensordot(weights, held[: self.count], 1)
            total[j, i] = part.T
        return total

    def under(self, kernel: Kernel, error: float, first_only: bool = False) -> Callable[[], Array]:
        """Return what gives the sums for the matrices of the moment, or their first column."""
        if (C := self._coefficients(kernel, max(error, FINEST))) is None:
            return partial(self._by_entries, kernel(slice(None)), first_only)
        return partial(self._by_tables, C, first_only)

    def _by_entries(self, K: Array, first_only: bool) -> Array:
        total = np.zeros((self.count, 1 if first_only else self.count))
        for i, j, held, twice in self._strips:
            V = held[: self.count].reshape(self.count, -1)
            total += V @ (V[: total.shape[1]] * (K[i, j] * twice).ravel()).T
        return total

    def _by_tables(self, C: Array, first_only: bool) -> Array:
        starts = np.arange(self.count + 1).cumsum()
        for k in range(self._tabled, self.count):
            self._tables[starts[k] : starts[k + 1]], self._tabled = self._table(k), k + 1
        if first_only:
            return self._tables[starts[:-1], : len(C)] @ C[:, None]
        total, (a, b) = np.empty((self.count,) * 2), (x[: starts[-1]] for x in self._pairs)
        total[a, b] = total[b, a] = self._tables[: starts[-1], : len(C)] @ C
        return total

    def _table(self, k: int) -> Array:
        P = self._polynomials
        half = np.empty((k + 1, *P.shape))
        for i, j, held, twice in self._strips:
            both = (held[: k + 1] * (held[k] * twice)).reshape(-1, len(twice))
            half[:, i] = (both @ P[j]).reshape(k + 1, -1, P.shape[1])
        whole, (a, b) = P.T @ half, np.tril_indices(P.shape[1])
        return (whole[:, a, b] + whole[:, b, a]) / (1 + (a == b))

    def _coefficients(self, kernel: Kernel, error: float) -> Array | None:
        """Return the lower triangle of those of K that matter, or None if the nodes are too few."""
        if not (count := len(self._nodes)):
            return None
        K = kernel(self._nodes)
        usual = np.sort(K.diagonal() / self._values[self._nodes])[count // 2]
        C = self._inverse @ K @ self._inverse.T
        needed = np.flatnonzero(~(abs(C).max(axis=1) <= error * usual)).max(initial=0) + 1
        if needed <= count - _SPARE or count == len(self._distinct):
            return C[:needed][np.tri(needed, count, dtype=bool)]
        # Larger tables are made once doing without them has cost about as much, if they may do.
        most = min(_MOST, 0.6 * len(self._values))
        self._misses += abs(C[-_SPARE:]).max() <= usual * error ** (count / most)
        if self._misses > count / 6 and count * 3 // 2 <= most:
            self._interpolate(count * 3 // 2)
        return None

    def _interpolate(self, count: int) -> None:
        """Take Newton's polynomials at Leja's points, times √λ."""
        lam, count = self._values, min(count, len(self._distinct))
        u, column, P = _stretched(lam), np.ones(len(lam)), list[Array]()
        self._nodes = np.zeros(count, dtype=int)
        for k in range(count):
            self._nodes[k] = node = abs(column).argmax()
            P.append(column / column[node])
            column = P[-1] * (u - u[node])
        self._polynomials = np.reshape(P, (count, len(lam))).T * np.sqrt(lam)[:, None]
        if count:
            self._inverse = solve_triangular(
                self._polynomials[self._nodes], np.eye(count), lower=True
            )
        #: For each pair of matrices, their sum under the product of every two polynomials.
        self._tables = np.empty((len(self._pairs[0]), count * (count + 1) // 2))
        self._tabled = self._misses = 0


def _stretched(values: Array) -> Array:
    """Return the variable of the polynomials. A damped K has poles just below the least value."""
    return (values - 0.98 * values.min()) ** 0.125
