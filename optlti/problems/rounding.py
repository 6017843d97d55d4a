"""How far rounding may have moved a matrix's entries, judged by their type and their digits."""

from collections.abc import Iterable

import numpy as np
from scipy import sparse

from optlti.core.checks import Array, Entries
from optlti.numerics.poles import EPS

#: The relative errors that are put down to float32 and to float64 arithmetic.
SINGLE, DOUBLE = 1e-5, 1e-10

_SINGLE_EPS = float(np.finfo(np.float32).eps)

#: A rounded number fills its significand. One that leaves this many bits empty is taken as exact.
_SPARE_BITS = 5


def epsilon(dtypes: Iterable[np.dtype]) -> float:
    """Return the machine epsilon of the coarsest of these types, or of float64 if that is more."""
    kinds = {dtype.type for dtype in dtypes}
    return max([EPS, *(float(np.finfo(k).eps) for k in kinds if np.issubdtype(k, np.inexact))])


def _fills(values: Array, eps: float) -> Array:
    """Mark the numbers that use the last bits of a type with this epsilon."""
    return np.frexp(values)[0] * (2 / eps / 2**_SPARE_BITS) % 1 != 0


def is_single(values: Array) -> Array:
    """Mark the numbers that float32 holds exactly."""
    with np.errstate(over="ignore", under="ignore"):
        return values.astype(np.float32) == values


def tolerance(matrix: Entries, eps: float) -> float:
    """Return `SINGLE` or `DOUBLE`, or zero if the off-diagonal entries are exact whole numbers.

    A float64 matrix gets `SINGLE` if its entries show that they were cast from float32.
    """
    diagonal = matrix.diagonal()
    if sparse.issparse(matrix):
        listed = sparse.coo_array(matrix)
        values = listed.data[listed.row != listed.col]
    else:
        values = matrix[(matrix != 0) & ~np.eye(len(matrix), matrix.shape[1], dtype=bool)]
    whole = np.array_equal(values, np.rint(values))
    exact = whole and max(abs(values).max(initial=0), abs(diagonal).max()) * eps <= 2
    if eps > EPS:
        return 0 if exact else SINGLE
    if is_single(values).all():
        # A whole number below 2²⁴ shows nothing, and one large one, such as 10⁹, may fit by chance.
        signs = values[abs(values) > 2**24] if whole else np.r_[values, diagonal]
        signs = signs[is_single(signs) & _fills(signs, _SINGLE_EPS)]
        if len(signs) and (not whole or np.ptp(np.frexp(abs(signs))[0])):
            return SINGLE
    return 0 if exact else DOUBLE


def resolution(eps: float, values: Array | None = None) -> float:
    """Return the share of the diagonal below which an eigenvalue is rounding in a coarse type.

    It is zero for float64, whose limit the eigensolvers apply, and if all `values` look exact.
    """
    if eps <= EPS or (values is not None and not _fills(values, eps).any()):
        return 0
    # Summing the Gram matrix of a million float32 rows errs by about ten times their epsilon.
    return eps + 15 * _SINGLE_EPS
