"""The norm ‖C(M − w)⁻¹B‖² of a platoon or a tree, at a cost in proportion to its nodes."""

from collections.abc import Callable, Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import get_lapack_funcs
from scipy.sparse.csgraph import reverse_cuthill_mckee

from optlti.core.checks import Array
from optlti.design.mixed.by_frequency import SCALE
from optlti.numerics.structure import triangular_order
from optlti.spectra.matrices.unsymmetric import components
from optlti.systems.wiring import Wiring

#: The widest band of a stage, and the most noises that may enter at several nodes each.
_BAND, _SHARED = 12, 4

#: The frequencies are taken in runs of about this many unknowns, which stay in the cache.
_RUN = 2**15


class _Stage(NamedTuple):
    rows: slice
    earlier: sparse.csr_array
    band: Array


class Recursion:
    """The equations x = r ∘ (given + Kx) for a sparse, strictly lower triangular K, and many r.

    The unknowns come in stages, within each of which K is a narrow band.
    """

    def __init__(self, K: sparse.csr_array) -> None:
        starts, self._stages = [0], []
        for i, row in enumerate(np.split(K.indices, K.indptr[1:-1])):
            if ((starts[-1] <= row) & (row < i - _BAND)).any():
                starts.append(i)
        for rows in map(slice, starts, [*starts[1:], K.shape[0]]):
            own = K[rows, rows].tocoo()
            band = np.zeros((own.shape[0], (own.row - own.col).max(initial=0)))
            band[own.row, own.col - own.row] = -own.data
            self._stages.append(_Stage(rows, K[rows, : rows.start], band))

    def __call__(self, r: Array, given: Array) -> Array:
        """Return x, with a row for each row of r."""
        x = r * given
        for rows, earlier, band in self._stages:
            own = r[:, rows]
            if earlier.nnz:
                x[:, rows] += own * (earlier @ x[:, : rows.start].T).T
            if width := band.shape[1]:
                # One long band, in which no row is linked to the next.
                long = np.empty((*own.shape, width + 1), dtype=x.dtype)
                for k in range(width):
                    np.multiply(own, band[:, k], out=long[..., k])
                solve = get_lapack_funcs("tbtrs", (x,))
                found = solve(long.reshape(-1, width + 1).T, x[:, rows].ravel(), "U", "T", "U", 1)
                x[:, rows] = found[0].reshape(own.shape)
        return x


def chain_norms(wiring: Wiring) -> Callable[[Array], Array] | None:
    """Return the norms for a wiring, if its graph is of such a kind, and they save time."""
    problem, n = wiring.problem, wiring.problem.n
    M = problem.sparse_matrix()
    owner, closed = components(M)
    B, C = sparse.csc_array(wiring.B()), sparse.csr_array(wiring.output.matrix().T)
    most, is_shared, reads = 200 + n * n // 60, np.diff(B.indptr) > 1, np.diff(C.indptr)
    if owner.max() + 1 < n:
        nodes = reverse_cuthill_mckee(sparse.csr_array(abs(M) + abs(M.T)), symmetric_mode=True)
        M = M[nodes][:, nodes]
        if (
            problem.is_network
            or is_shared.any()
            or max(reads.max(), *np.ptp(M.nonzero(), axis=0)) > 1
        ):
            return None
        return BothWays(M, (B**2).sum(axis=1)[nodes], (C**2).sum(axis=0)[nodes])
    if is_shared.sum() > _SHARED or (reads**2).sum() > 4 * most:
        return None
    own, shared = (B[:, ~is_shared] ** 2).sum(axis=1), B[:, is_shared].toarray()
    nodes = np.array(triangular_order(n, np.transpose(M.nonzero())[:, ::-1]))
    mean = None
    if problem.is_network:  # go by the differences from the node that all the others follow
        root = np.argmax(owner == closed[0])
        shared = np.c_[shared - shared[root], np.full(n, np.sqrt(own[root]))]
        nodes, mean = nodes[nodes != root], C.sum(axis=1) / n
    M, C = M[nodes][:, nodes], C[:, nodes]
    links = _links(sparse.csr_array(sparse.tril(M, -1)), C.T @ C, most)
    return OneWay(M, links, own[nodes], shared[nodes], C, mean) if links else None


Links = dict[tuple[int, int], list[tuple[tuple[int, int], float]]]


def _links(lower: sparse.csr_array, needed: sparse.csr_array, most: int) -> Links | None:
    """Return what the `needed` covariances are made of, and those in turn, unless too many."""
    cuts = lower.indptr[1:-1]
    rows = zip(np.split(lower.indices, cuts), np.split(lower.data, cuts), strict=True)
    followed = [list(zip(k.tolist(), m.tolist(), strict=True)) for k, m in rows]
    links: Links = {}
    due = [(i, j) for i, j in np.transpose(needed.nonzero()).tolist()]
    while due and len(links) <= most:
        if (pair := due.pop()) not in links:
            i, j = pair
            first, second = (followed[k] if k == max(pair) else [(k, -1.0)] for k in (i, j))
            links[pair] = [((k, h), a * b) for (k, a), (h, b) in product(first, second)]
            due += [other for other, _ in links[pair]]
    return None if due else links


class OneWay:
    """A lower triangular M, with its `own` variance at each node and some `shared` noises.

    The output is Cx, less `mean` times the sum of x. A node's own noise has not reached those that
    it follows, so the norm needs only a few covariances a node, each found from earlier ones.
    """

    def __init__(
        self, M: sparse.csr_array, links: Links, own: Array, shared: Array, C: sparse.csr_array,
        mean: Array | None,
    ) -> None:  # fmt: skip
        self._values, kind = np.unique(M.diagonal(), return_inverse=True)
        place = {pair: k for k, pair in enumerate(sorted(links, key=lambda x: (max(x), x)))}
        entries = [(place[pair], place[other], m) for pair in links for other, m in links[pair]]
        rows, columns, data = np.reshape(entries, (-1, 3)).T
        K = sparse.csr_array((data, (rows.astype(int), columns.astype(int))), (len(place),) * 2)
        i, j = np.transpose(list(place))
        self._covariances, self._kind = Recursion(K), kind
        self._which = kind[np.maximum(i, j)] + len(self._values) * (np.sign(i - j) % 3)
        self._own, self._shared = own * SCALE**2, shared[:, shared.any(axis=0)] * SCALE
        self._given, self._seen = self._own[i] * (i == j), sparse.csr_array(C.T @ C)[i, j]
        self._C, self._mean = C, mean if mean is not None and mean.any() else None
        lower = -sparse.csr_array(sparse.tril(M, -1))
        self._forward = Recursion(lower)
        self._backward = Recursion(sparse.csr_array(lower.T[::-1, ::-1]))

    def __call__(self, w: Array) -> Array:
        """Return the squared norm at each of a column of w."""
        runs = np.array_split(w, min(len(w), len(w) * len(self._seen) // _RUN + 1))
        return np.concatenate([sum(self._terms(run)) for run in runs])

    def _terms(self, w: Array) -> Iterator[Array]:
        """Yield numbers that add up to the squared norm at each of a column of w."""
        squares = 1 / ((self._values - w.real) ** 2 + w.imag**2)
        is_real = self._which.max() < len(self._values)
        if is_real and self._mean is None and not self._shared.size:
            yield self._covariances(squares.take(self._which, 1), self._given) @ self._seen
            return
        r = squares * (self._values - w.conj())
        table = squares if is_real else np.hstack([squares, r, r.conj()])
        yield self._covariances(table.take(self._which, 1), self._given).real @ self._seen
        for noise in self._shared.T:
            x = self._forward(r.take(self._kind, 1), noise)
            z = self._C @ x.T - (0 if self._mean is None else np.outer(self._mean, x.sum(axis=1)))
            yield np.vecdot(z.T, z.T).real
        if (mean := self._mean) is not None:
            r, along = r.take(self._kind[::-1], 1), (mean @ self._C)[::-1]
            total = self._backward(r, np.ones(1))
            other = self._backward(r, along) if np.ptp(along) else total * along[0]
            yield np.vecdot(total * self._own[::-1], total * (mean @ mean) - 2 * other).real


class BothWays:
    """A tridiagonal M, with its `own` variance at each node, and how much of each is `seen`.

    Eliminate from either end. The resolvent's diagonal follows from the two pivots, and each entry
    beside it from its neighbour and one pivot.
    """

    def __init__(self, M: sparse.csr_array, own: Array, seen: Array) -> None:
        self._diagonal, self._own, self._seen = M.diagonal(), own * SCALE**2, seen
        below, above = M.diagonal(-1), M.diagonal(1)[::-1]
        self._products = np.c_[below * above[::-1], below[::-1] * above][..., None]
        self._down, self._up = (
            Recursion(sparse.diags_array(x**2, offsets=-1, format="csr")) for x in (below, above)
        )

    def __call__(self, w: Array) -> Array:
        """Return the squared norm at each of a column of w."""
        pivots = np.c_[self._diagonal, self._diagonal[::-1]][..., None] - w.T
        for before, now, product_ in zip(pivots, pivots[1:], self._products, strict=False):
            now -= product_ / before
        found = []
        for run in np.array_split(np.arange(len(w)), len(w) * len(pivots) // _RUN + 1):
            first, last = pivots[:, 0, run].T, pivots[::-1, 1, run].T
            sizes = [
                x.real**2 + x.imag**2 for x in (first, last, first + last + w[run] - self._diagonal)
            ]
            direct = self._own / sizes[2]
            down = self._down(1 / sizes[1], direct * sizes[1])
            up = self._up(1 / sizes[0][:, ::-1], (direct * sizes[0])[:, ::-1])[:, ::-1]
            found.append((down + up - direct) @ self._seen)
        return np.concatenate(found)
