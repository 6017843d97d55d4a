"""A few matrices Xₖ = fₖ(M)·B whose combinations give (M − z)⁻¹·B at every z of a curve.

This is Arnoldi's process with whole matrices for its vectors, after Jbilou, Messaoudi and Sadok,
"Global FOM and GMRES algorithms for matrix equations". Each fₖ is rational, with its poles where
the residual was largest, after Druskin and Simoncini, "Adaptive rational Krylov subspaces for
large-scale dynamical systems". All inner products are taken on a few random combinations of the
columns, since the Xₖ need only be far from dependent.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from optlti.core.checks import Array
from optlti.core.progress import progress
from optlti.numerics.sparse_lu import Factoring
from optlti.numerics.triangular import substituted

#: How many combinations of the columns stand for all.
PROBES = 4

#: The columns that are solved for at once, which fit in a cache.
_RUN = 32

#: The residual at which the process ends, and the one from which it may stall.
_FINE, _ROUGH = 1e-13, 2e-11

#: A residual that has hardly fallen after so many matrices is that of a long chain.
_PATIENCE = 56

#: The fractional parts of its multiples stay far apart.
_GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True, eq=False)
class Span:
    """f(M)·B is Σ cₖXₖ with c = f(H)·start, if f has its poles on the curve or beyond it."""

    #: The axes are a column of B, k, and a row.
    X: Array
    H: Array
    start: Array
    #: The largest residual on the curve, as a share of B.
    residual: float


def span(M: sparse.csr_array, B: Array, curve: Callable[[float], Array], most: int) -> Span | None:
    """Return up to the `most` real matrices that serve a curve and its conjugate, if any do.

    `curve(share)` gives a point that far along each of its pieces. The residual vanishes wherever
    a pole has been put, so it is taken at fresh points each time.
    """
    size = abs(M).sum(axis=1).max()
    M = M / size
    process, last = Process(M, B, most), np.inf
    with progress(None, "basis") as shown, np.errstate(all="ignore"):  # a chain may overflow
        while True:
            points = curve(process.count * _GOLDEN % 1) / size
            residuals = process.solved(points)[1]
            residual, count = float(residuals.max()), process.count
            if residual <= _FINE or last / 2 < residual <= _ROUGH:
                break
            if count + 2 <= most and residual < (np.inf if count < _PATIENCE else 1e-3):
                process.add_pole(points[residuals.argmax()], 1 + (most - count >= 4 and count > 16))
            if process.count == count:
                break
            last = residual
            shown.update(process.count - count)
    if not residual <= _ROUGH:
        return None
    return Span(process.X[:, :count], process.H * size, np.eye(count, 1) * process.length, residual)


class Process:
    """The matrices so far, and their products with the probes as rows, which are orthonormal."""

    def __init__(self, M: sparse.csr_array, B: Array, most: int) -> None:
        (n, width), rng = B.shape, np.random.default_rng(0)
        self._M, self._tests = M, rng.normal(0, 8**-0.5, (n * min(width, PROBES), 8))
        self._probes = rng.normal(0, PROBES**-0.5, (width, PROBES))
        self._probes = self._probes if width > PROBES else np.eye(width)
        self.X, self._rows = np.empty((width, most, n)), np.empty((most, len(self._tests)))
        self._factoring = Factoring(n)
        self.count, self.length = 0, linalg.norm(self._sketch(B.T))
        self.add(B.T[:, None])
        self.add((M @ self.X[:, 0].T).T[:, None])

    def _sketch(self, X: Array) -> Array:
        return (X.T @ self._probes).ravel()

    def add(self, Y: Array) -> None:
        """Take in what is new of a few matrices, laid out as `X` is."""
        first, count = self.count, Y.shape[1]
        vars(self).pop("_projected", None)
        rows, weights = self._rows, np.zeros((count, first + count))
        for j in range(count):
            k, row, weight = self.count, self._sketch(Y[:, j]), np.eye(first + count)[first + j]
            length, along = linalg.norm(row, check_finite=False), np.zeros(k)
            for _ in range(2):
                along += (part := rows[:k] @ row)
                row -= part @ rows[:k]
            if (left := linalg.norm(row, check_finite=False)) > 1e-14 * length:
                weight[:first] = -along[:first]
                weights[k - first] = (weight - along[first:] @ weights[: k - first]) / left
                rows[k], self.count = row / left, k + 1
        self.X[:, first : first + count] = Y
        self.X[:, first : self.count] = weights[: self.count - first] @ self.X[:, : first + count]
        for k in range(first, self.count):  # with the rounding of what has cancelled
            rows[k] = row = self._sketch(self.X[:, k])
            if not np.linalg.norm(rows[:k] @ row) < np.linalg.norm(row) / 2:
                self.count = k  # nothing is new, as once the span holds all that M reaches
                break

    def cut(self, count: int) -> None:
        """Keep only so many matrices."""
        self.count = count
        vars(self).pop("_projected", None)

    def add_pole(self, z: complex, times: int) -> None:
        """Solve with the last matrix, and take in the real and the imaginary part."""
        M, n = self._M, self.X.shape[2]
        factors = self._factoring(sparse.csr_array(M - z * sparse.eye_array(n)))
        for _ in range(times):
            Y = np.empty((len(self.X), 2, n))
            for start in range(0, len(Y), _RUN):
                x = self.X[start : start + _RUN, self.count - 1].T
                y = factors.solve(M @ x if abs(z) > 1 else x).T  # else it is near x
                Y[start : start + _RUN, 0], Y[start : start + _RUN, 1] = y.real, y.imag
            self.add(Y)

    @cached_property
    def _projected(self) -> tuple[Array, Array, Array, Array]:
        """H, its Schur form and basis, and what a few tests see of the residual of that basis."""
        rows, n = self._rows[: self.count], self.X.shape[2]
        images = self._M @ rows.T.reshape(n, -1)
        images = images.reshape(-1, self.count)
        H = np.linalg.solve(rows @ rows.T, rows @ images)
        T, U = linalg.rsf2csf(*linalg.schur(np.nan_to_num(H, posinf=0, neginf=0)))
        return H, T, U, self._tests.T @ (images - rows.T @ H) @ U

    @property
    def H(self) -> Array:
        """The matrix that stands for M."""
        return self._projected[0]

    @np.errstate(all="ignore")
    def solved(self, points: Array) -> tuple[Array, Array]:
        """Return (z − H)⁻¹e₁ at each z, and the residual; past ‖M‖ it is that of z·(M − z)⁻¹."""
        _, T, U, tested = self._projected
        c = substituted(T, points - T.diagonal()[:, None], U[0, :, None].conj())
        missed = np.linalg.norm(tested @ c, axis=0) * np.maximum(1, abs(points))
        return U @ c, np.where(np.isnan(missed), np.inf, missed)
