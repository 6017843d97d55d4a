"""What the spectra of all matrices have in common, and that of a dense array."""

import math
from functools import cached_property

import numpy as np
from scipy import sparse

from optlti.core import checks
from optlti.core.checks import Array
from optlti.spectra.base import Kernel, Spectrum
from optlti.spectra.matrices import eigen
from optlti.spectra.modes import Modes

#: Up to this many rows all eigenvalues take about a second, and are computed where they help.
LISTABLE = 2000

#: Up to this many rows they take minutes, and are computed on request.
MAX_DENSE = math.isqrt(checks.MAX_DENSE_ENTRIES)


class Matrix(Spectrum):
    """A symmetric array, sparse matrix or operator, whose eigenvalues are computed on demand."""

    def __init__(self, Q: eigen.Products, is_network: bool) -> None:
        self._Q, self.n, self.is_network = Q, Q.shape[0], is_network
        self.size = self.n - is_network

    def _set_ends(self, m: float, L: float) -> None:
        if m * eigen.MAX_KAPPA < L:
            raise ValueError(
                f"The condition number {L / m:.3g} is past the limit of {eigen.MAX_KAPPA:g} for "
                "a matrix. Rescale the variables, or give the eigenvalues to `spectrum`."
            )
        super()._set_ends(min(m, L), L)

    @property
    def listable(self) -> bool:
        return self.n <= LISTABLE

    def apply(self, x: Array) -> Array:
        """Return Qx, for a vector or for each column."""
        return self._Q @ x

    def project(self, x: Array) -> Array:
        """Remove a network's average from a vector, or from each column."""
        return x - x.mean(axis=0) if self.is_network else x

    def matrix(self) -> Array:
        """Return Q as a dense array."""
        checks.fits("The dense Hessian", self.n**2, "Multiply by it with `problem.apply`.")
        Q = self._Q
        return Q.toarray() if isinstance(Q, sparse.csr_array) else Q @ np.eye(self.n)

    def sparse_matrix(self) -> sparse.csr_array:
        """Return a copy of Q as a sparse array."""
        return sparse.csr_array(self._Q if sparse.issparse(self._Q) else self.matrix(), copy=True)

    def _dense(self) -> Array:
        if self.n > MAX_DENSE:
            raise ValueError(
                f"This takes all {self.size:,} eigenvalues, past the limit of {MAX_DENSE:,} rows "
                "for a dense decomposition. Use the analyses that need none, such as `variance`, "
                "`rate` and `hump`, or `sys.mode(lam)` for one eigenvalue."
            )
        return self.matrix()

    @cached_property
    def _decomposition(self) -> eigen.Decomposition:
        return eigen.Decomposition(self._dense(), self.is_network)

    @cached_property
    def _all(self) -> Modes:
        """Every eigenvalue, with those that differ only by rounding made equal."""
        values = np.clip(self._decomposition.values, self.m, self.L)
        values[0], values[-1] = self.m, self.L
        rounding = np.minimum(eigen.RESOLUTION * self.L, 1e-11 * values[1:])
        group = np.append(0, np.cumsum(np.diff(values) > rounding))
        distinct = values[np.unique(group, return_index=True)[1]]
        distinct[-1] = self.L
        values = distinct[group]
        values[0] = self.m
        return Modes.of(values, self.m, self.L)

    @cached_property
    def _distinct(self) -> Modes:
        low, high = self._all.low, self._all.high
        first = np.flatnonzero(np.append(True, (np.diff(low) != 0) | (np.diff(high) != 0)))
        counts = np.diff(first, append=self.size).astype(float)
        return Modes(self.m, self.L, low[first], high[first], counts)

    def modes(self) -> Modes:
        return self._distinct

    @cached_property
    def _vectors(self) -> Array:
        vectors = self._decomposition.vectors(self._dense())
        vectors.flags.writeable = False
        return vectors

    def eigenbasis(self) -> tuple[Modes, Array]:
        """Return every eigenvalue, ascending, and orthonormal eigenvectors as columns."""
        return self._all, self._vectors

    def diagonal(self, kernel: Kernel, B: eigen.Entries | None = None) -> Array | None:
        """Return the diagonal of kernel(Q), or of Bᵀ·kernel(Q)·B, if that needs no eigenvectors."""
        return None


class Dense(Matrix):
    """An array, held with all its eigenvalues."""

    _Q: Array
    listable = True

    def __init__(self, Q: Array, is_network: bool, gram: eigen.Gram | None = None) -> None:
        super().__init__(Q, is_network)
        self._decomposition = eigen.Decomposition(Q, is_network, gram)
        m, L = self._decomposition.values[[0, -1]]
        self._set_ends(L if m > L * (1 - eigen.RESOLUTION) else m, L)

    def short_list(self, most: int) -> Modes | None:
        return self._distinct if len(self._distinct) <= most else None

    def matrix(self) -> Array:
        return self._Q.copy()
