"""All eigenvalues of a dense symmetric matrix, as accurately as its entries determine them."""

from collections.abc import Callable
from typing import NoReturn, Protocol, TypeAlias

import numpy as np
from scipy import linalg

from optlti.core.checks import Array, Entries
from optlti.numerics.poles import EPS

#: An eigenvalue below this fraction of the entries that make it up is rounding, and so is zero.
RESOLUTION = 16 * EPS

#: The largest condition number, which only a matrix with very unequal diagonal entries reaches.
MAX_KAPPA = 1e24


#: The map W ↦ WᵀQW, computed from data of which Q is only the rounded Gram matrix.
Gram: TypeAlias = Callable[[Array], Array]


class Products(Protocol):
    """A square array, sparse matrix or operator."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __matmul__(self, x: Array, /) -> Array: ...


class NotDefinite(ValueError):
    """A matrix is indefinite, or singular to within rounding."""


class Decomposition:
    """The ascending eigenvalues without a network's zero, if they are all positive.

    The usual solver finds m only to within ε·L. Where the variables are in unlike units, or the
    data behind Q are at hand, more is known, and the singular values of a Cholesky factor keep it.
    """

    def __init__(self, Q: Array, is_network: bool, gram: Gram | None = None) -> None:
        self.values = linalg.eigvalsh(Q, check_finite=False, driver="evd")[int(is_network) :]
        self._root: Array | None = None
        self._is_network, self._grading = is_network, Q.diagonal().max() / Q.diagonal().min()
        worthwhile = self.values[0] * (1e5 if len(Q) <= 1000 else 1e8) < self.values[-1]
        if worthwhile and not is_network and (gram or self._grading > 1e3):
            root, self._order = self._cholesky(Q, gram)
            self._root, self.values = root, linalg.svdvals(root)[::-1] ** 2
            # Each variable's own curvature, over what is left when all the others adjust to it.
            inflation = linalg.lapack.dtrtri(root / np.linalg.norm(root, axis=0))[0] ** 2
            if inflation.sum() * RESOLUTION < 1:
                return
        if self.values[0] <= RESOLUTION * self.values[-1]:
            refuse(Q, is_network, self.values[0])

    def _cholesky(self, Q: Array, gram: Gram | None) -> tuple[Array, Array]:
        """Return the triangular factor under diagonal pivoting, and the column of each variable."""
        root, pivots, _, failed = linalg.lapack.dpstrf(Q, tol=0)
        root, order = np.triu(root), np.argsort(pivots)
        if (
            gram and not failed
        ):  # a second pass over the data makes it their QR factor (CholeskyQR2)
            correction, failed = linalg.lapack.dpotrf(gram(linalg.lapack.dtrtri(root)[0][order]))
            root = correction @ root
        if failed:
            refuse(Q, False, self.values[0])
        return root, order

    def vectors(self, Q: Array) -> Array:
        """Return orthonormal eigenvectors as columns, in the order of the values."""
        if self._is_network:
            # Lifting the average above the spectrum keeps it out of the slowest modes.
            return np.linalg.eigh(Q + 2 * self.values[-1] / len(Q))[1][:, :-1]
        if self._root is None:
            return np.linalg.eigh(Q)[1]
        # Divide and conquer is many times faster, but loses ε times the root of the grading.
        rows = linalg.svd(self._root, lapack_driver="gesvd" if self._grading > 1e8 else "gesdd")[2]
        return rows[::-1].T[self._order]


def refuse(Q: Products, is_network: bool, smallest: float | None = None) -> NoReturn:
    """Say why a matrix or an operator, which is not positive definite, cannot be a problem."""
    if is_network:
        raise NotDefinite(
            "The Laplacian is indefinite, or has a second eigenvalue of zero to within rounding, "
            "so the nodes would never agree. Remove the negative weights, or the edges that are "
            "too weak to count."
        )
    if annihilates_ones(Q):
        raise NotDefinite(
            "Q is not positive definite: its rows sum to zero, as those of a graph's Laplacian "
            "do. Use `network(laplacian=Q)`, which leaves out the average."
        )
    found = "" if smallest is None else f" (its smallest eigenvalue is about {smallest:.3g})"
    raise NotDefinite(
        f"Q is not positive definite{found}: it is indefinite, or singular to within rounding. "
        "Add a ridge term, Q + δI, or pass an adjacency matrix to `network`."
    )


def dense(matrix: Entries) -> Array:
    """Return an array as it is, and a sparse matrix as an array."""
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def annihilates_ones(Q: Products, tolerance: float = 1e-6) -> bool:
    """Return whether the rows of a matrix or an operator sum to zero, up to rounding."""
    n = Q.shape[0]
    typical = abs(Q @ np.random.default_rng(0).standard_normal(n)).max()
    return bool(abs(Q @ np.ones(n)).max() < tolerance * typical)
