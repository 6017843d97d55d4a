"""On which side of the stability boundary the poles of a closed loop lie, in floating point."""

import math

import numpy as np
import scipy.linalg

from optlti.core.checks import Array
from optlti.numerics.poles import EPS, Poles
from optlti.numerics.triangular import balanced, scaling

#: The error of a well-conditioned eigenvalue, as a share of the largest entry.
_ROUNDING = 1e-13

#: An inverse places the slow poles while rounding the entries changes it by less than this share.
_DOUBT = 1e-3


def placed(A: Array, feedback: Array, continuous: bool, integrates: bool) -> tuple[Poles, float]:
    """Return the poles of a closed loop A, and how many are unstable.

    `feedback` is the term of A that closes the loop, and `integrates` says whether the open loop
    has a pole at zero frequency. The count is infinite if a pole is on the boundary, and NaN if
    floats cannot tell. The slow poles come from the inverse, which holds them if the small entries
    of A do.
    """
    scale, rest = scaling(A), float(not continuous)
    A, sizes = balanced(A, scale), balanced(feedback, scale)
    poles, doubt = Poles.of(np.linalg.eigvals(A), continuous), 0.0
    errors, moved = _ROUNDING * abs(A).max(), A - rest * np.eye(len(A))
    clear = (abs(poles.logs.real) > errors).all()
    if not clear or integrates:
        inverse, doubt = doubted_inverse(moved, abs(A) + abs(sizes))
        # Rounding moves a pole beside a second one far, but A is still nearly singular.
        if doubt < _DOUBT and not (clear and abs(inverse).max() * errors < 1):
            (values, errors), (slow, blur) = _eigenvalues(moved), _eigenvalues(inverse)
            with np.errstate(all="ignore"):
                slow, share = 1 / slow[::-1], doubt + (blur / abs(slow))[::-1]
                better = (share < 1) & (share * abs(slow) < errors)
                errors = np.where(better, share * abs(slow), errors)
            poles = Poles.of(np.where(better, slow, values) + rest, continuous)
    unsure = abs(poles.logs.real) <= errors
    if doubt > 0.05 or (unsure & (errors < 1e-9 * abs(poles.values - rest))).any():
        count = math.inf
    else:
        count = math.nan if doubt >= _DOUBT or unsure.any() else (poles.logs.real > 0).sum()
    return poles, count


def _eigenvalues(A: Array) -> tuple[Array, Array]:
    """Return the eigenvalues by ascending size, and how far rounding may have moved each."""
    A = balanced(A)
    values, left, right = scipy.linalg.eig(A, left=True)
    errors = _ROUNDING * abs(A).max() / np.maximum(abs(np.vecdot(left.T, right.T)), 1e-100)
    return values[order := abs(values).argsort()], errors[order]


def doubted_inverse(A: Array, sizes: Array) -> tuple[Array, float]:
    """Return X ≈ A⁻¹, and the share by which it is off once entries of these `sizes` are rounded.

    That is the spectral radius of |I − XA| + ε·|X|·sizes, which is 1 or more if A may be singular.
    """
    try:
        X = np.linalg.inv(A)
    except np.linalg.LinAlgError:
        return A, math.inf
    with np.errstate(all="ignore"):
        residual, x = abs(np.eye(len(A)) - X @ A), np.ones(len(A))
        for _ in range(8):
            x = x / x.max()
            x = residual @ x + EPS * (abs(X) @ (sizes @ x))
    return X, float(np.nan_to_num(x.max(), nan=np.inf))
