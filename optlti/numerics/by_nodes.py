"""The Schur form of a loop round a matrix M, from that of M and those of its modes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from optlti.core.checks import Array
from optlti.numerics.krylov import start_vector
from optlti.numerics.poles import Poles
from optlti.numerics.triangular import EVEN, Triangular, lapack_form


@dataclass(frozen=True, eq=False)
class Nodes:
    """A real M, and the `round_each` of a loop whose nodes have so many states."""

    M: Array
    round_each: Callable[[Array], Array]
    order: int

    def form(self, A: Array, continuous: bool, units: Array) -> Triangular | None:
        """Return the `lapack_form` of that loop's A, whose states come a coordinate at a time.

        The result is None if the units are not nearly those of a node times those of a coordinate,
        or if A is so much smaller than its terms that the rounding of M would show.
        """
        order, n = self.order, len(self.M)
        logs = np.log2(units).reshape(order, n)
        logs *= np.ptp(logs) > np.log2(EVEN)
        of_node = logs.mean(axis=0).round()
        of_state = (logs - of_node).mean(axis=1, keepdims=True).round()
        if np.ptp(logs - of_node - of_state) > np.log2(EVEN):
            return None
        outer = lapack_form(self.M[None], True, 2.0**of_node)
        X = self.round_each(outer.T)[0, :order, :, :order].transpose(1, 0, 3, 2)
        X = (X * 2.0 ** (of_state.T - of_state)[:, None]).reshape(A.shape)
        U, poles, T = _triangular(X, order, outer.T[0].diagonal(-1) != 0, continuous)
        sides = (
            np.kron(x, np.diag(2.0 ** (sign * of_state[:, 0])))
            .reshape(n, order, -1)
            .swapaxes(0, 1)
            .reshape(A.shape)
            @ U
            for x, sign in ((outer.basis[0], 1), (outer.inverse[0].T, -1))
        )
        basis, inverse, x = np.ascontiguousarray(next(sides)), next(sides).T, start_vector(len(A))
        missed = np.linalg.norm((inverse @ (A @ (basis @ x)) - T @ x) / (abs(T).max() or 1))
        return Triangular(T[None], basis[None], inverse[None], poles) if missed < 5e-14 else None


def _triangular(
    X: Array, order: int, is_paired: Array, continuous: bool
) -> tuple[sparse.csr_array, Poles, Array]:
    """Return U, the poles and UᵀXU, for a block triangle with a block for each mode or pair."""
    starts = order * np.flatnonzero(np.r_[True, ~is_paired])
    sizes, parts = np.diff(starts, append=len(X)), []
    for size in np.unique(sizes):
        states = starts[sizes == size, None] + np.arange(size)
        i, j = np.broadcast_arrays(states[:, :, None], states[:, None])
        parts.append((i, j, lapack_form(X[i, j], continuous, np.ones(size))))
    rows, columns, turns, diagonal = (
        np.concatenate([x.ravel() for x in each])
        for each in zip(*((i, j, form.basis, form.T) for i, j, form in parts), strict=True)
    )
    U = sparse.csr_array((turns, (rows, columns)), X.shape)
    T = np.triu(U.T @ X @ U)
    T[rows, columns] = diagonal
    place = np.argsort(np.concatenate([i[..., 0].ravel() for i, _, _ in parts]))
    return U, Poles.join([form.poles for *_, form in parts])[None, place], T
