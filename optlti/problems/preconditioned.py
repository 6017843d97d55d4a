"""A Hessian Q on which a method steps along P∇f."""

from collections.abc import Hashable, Sequence
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from optlti.core import checks
from optlti.core.checks import Array, Entries
from optlti.numerics.structure import symmetric_root
from optlti.problems import entries, labels
from optlti.problems.base import Problem, Similarity
from optlti.problems.entries import MatrixLike
from optlti.problems.matrix import Labelled, from_matrix
from optlti.problems.samples import Samples
from optlti.spectra.matrices import eigen
from optlti.spectra.matrices.eigen import dense
from optlti.spectra.modes import Modes


class Preconditioned(Labelled):
    """The matrix PQ = R·(RᵀQR)·R⁻¹, with P = RRᵀ."""

    basis, is_normal = "original", False

    def __init__(
        self, Q: Entries, R: Entries, whitened: Problem, names: Sequence[Hashable] | None
    ) -> None:
        super().__init__(whitened.spectrum)
        self.hessian, self.R, self._whitened, self._labels = Q, R, whitened, names
        self.preconditioner = R @ R.T

    def __repr__(self) -> str:
        return super().__repr__().replace("(", "(preconditioned, ")

    def apply(self, x: Array) -> Array:
        return self.preconditioner @ self.gradient(x)

    def gradient(self, x: Array) -> Array:
        return self.hessian @ x

    def hessian_root(self) -> Array:
        checks.fits("The root of the Hessian", 4 * self.n**2, "Use a smaller problem.")
        return symmetric_root(np.linalg.cholesky(self.gradient(np.eye(self.n)) / 2)).T

    @cached_property
    def similarity(self) -> Similarity:
        R = self.R
        if isinstance(R, np.ndarray):
            return Similarity(
                self._whitened, R, linalg.solve_triangular(R, np.eye(self.n), lower=True)
            )
        return Similarity(self._whitened, R, sparse.diags_array(1 / R.diagonal(), format="csr"))

    def eigenbasis(self) -> tuple[Modes, Array]:
        modes, vectors = self._whitened.eigenbasis()
        return modes, self.R @ vectors


def from_hessian(
    Q: Entries, R: Entries | None, names: Sequence[Hashable] | None, samples: Samples | None = None
) -> Problem:
    """Return the problem for a clean symmetric Q, any preconditioner RRᵀ, and any data behind Q."""
    gram = None if samples is None else lambda W: samples.gram(W if R is None else R @ W)
    if R is None:
        problem = from_matrix(Q, False, names, gram)
    else:
        whitened = R.T @ Q @ R
        whitened = (whitened + whitened.T) / 2
        whitened = whitened if isinstance(whitened, np.ndarray) else sparse.csr_array(whitened)
        problem = Preconditioned(Q, R, from_matrix(whitened, False, None, gram), names)
    problem.samples = samples
    return problem


def factor(
    P: MatrixLike | str | None, Q: Entries, names: Sequence[Hashable] | None
) -> Entries | None:
    """Return a diagonal or lower triangular R with P = RRᵀ, for P as its user gave it."""
    if P is None:
        return None
    name, n = "preconditioner", Q.shape[0]
    given: Entries
    order: Sequence[Hashable] | None
    if isinstance(P, str):
        checks.option(name, P, ["jacobi"])
        if Q.diagonal().min() <= 0:
            eigen.refuse(Q, False)
        given, order = 1 / Q.diagonal(), None
    elif np.ndim(P) < 2:
        given, order = checks.real_array(name, P), list(P.keys()) if hasattr(P, "keys") else None
        given = given if given.ndim else np.full(n, given)
    else:
        given, order, eps = entries.read(name, P)
        given = entries.symmetric(given, eps, "preconditioner is not symmetric: {}.", False)
    if given.shape[0] != n:
        raise ValueError(f"preconditioner has shape {given.shape}, but Q has {n:,} rows.")
    if order is not None and (order != list(range(n)) or set(order) == set(names or ())):
        places = np.argsort(labels.positions(name, order, names or range(n)))
        given = given[places] if given.ndim == 1 else given[places][:, places]
    diagonal = given if given.ndim == 1 else given.diagonal()
    if diagonal.min() > 0 and (given != 0).sum() == n:
        return sparse.diags_array(np.sqrt(diagonal), format="csr")
    if diagonal.min() > 0:
        checks.fits("The factor of preconditioner", 4 * n * n, "Give a diagonal one.")
        root, failed = linalg.lapack.dpotrf(dense(given), lower=True)
        if not failed and (root.diagonal() ** 2 > eigen.RESOLUTION * diagonal).all():
            return root
    raise ValueError(
        "preconditioner is not positive definite. Give a matrix that is, the positive entries of "
        'a diagonal one, or "jacobi".'
    )
