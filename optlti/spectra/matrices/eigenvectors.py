"""The eigenvectors of a dense matrix that is not symmetric, and how well they span."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from optlti.core import checks
from optlti.core.checks import Array
from optlti.numerics.poles import EPS


class Eigen(NamedTuple):
    """The eigenvalues of a matrix, its eigenvectors V and V⁻¹, and the condition of each."""

    values: Array
    vectors: Array
    inverse: Array
    conditions: Array


def decomposed(M: Array) -> Eigen:
    """Return the decomposition; the conditions are huge or infinite where M is defective."""
    checks.fits("The eigenvectors", 6 * M.size, "Analyse a smaller part of the network.")
    values, V = np.linalg.eig(M)
    first, real = np.flatnonzero(values.imag > 0), V.real.copy()
    real[:, first + 1] = V[:, first].imag  # the same span, at a quarter of the work
    factors, pivots, _ = linalg.lapack.dgetrf(real)
    inverse, singular = linalg.lapack.dgetri(factors, pivots, lwork=64 * len(M))
    if singular:  # `dgetrf` may overlook a pivot that has underflowed
        return Eigen(values, V, np.full(M.shape, np.inf), np.full(len(M), np.inf))
    with np.errstate(all="ignore"):
        inverse = inverse.astype(V.dtype)
        if len(first):
            inverse[first] = (inverse[first] - 1j * inverse[first + 1]) / 2
            inverse[first + 1] = inverse[first].conj()
        return Eigen(values, V, inverse, np.nan_to_num(np.linalg.norm(inverse, axis=1), nan=np.inf))


def is_normal(M: Array, found: Eigen | None = None) -> bool:
    """Return whether the eigenvectors of M are those of its transpose too, to within rounding."""
    values, V, _, _ = found or decomposed(M)
    own, other = (abs(X @ V - V * w).max() for X, w in ((M, values), (M.T, values.conj())))
    return bool(other <= 8 * own + 64 * EPS * abs(values).max())
