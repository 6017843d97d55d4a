"""Matrix products with about six more digits than floats have, from three ordinary ones.

The leading bits of the factors multiply without error, after Ozaki, Ogita, Oishi and Rump,
"Error-free transformations of matrix multiplication by using fast routines of matrix
multiplication and its applications".
"""

import numpy as np

from optlti.core.checks import Array
from optlti.numerics import exact
from optlti.numerics.strips import times

#: A matrix as the sum of its rounded entries and what is left of them.
Pair = tuple[Array, Array | float]


def leading_bits(length: int) -> int:
    """Return how many bits of each factor an inner product of this length keeps exactly."""
    return (52 - length.bit_length()) // 2


def pair(matrix: Array) -> Pair:
    """Return a matrix of floats, or of exact rationals, as a pair."""
    if matrix.dtype != object:
        return matrix, 0.0
    rounded, rest = matrix.astype(float), np.zeros(matrix.shape)
    used = rounded != 0
    rest[used] = matrix[used] - exact.rationals(rounded[used])
    return rounded, rest


def product(left: Pair, right: Pair) -> Pair:
    """Return left @ right."""
    (X, x), (Y, y) = left, right
    bits = leading_bits(len(Y))
    X1, Y1 = _leading(X, 1, bits), _leading(Y, 0, bits)
    return times(X1, Y1), times(X1, Y - Y1 + y) + times(X - X1 + x, Y + y)


def adjoint(matrix: Pair) -> Pair:
    """Return the conjugate transpose."""
    return matrix[0].conj().T, np.conj(matrix[1]).T


def two_sum(first: Array, second: Array) -> tuple[Array, Array]:
    """Return the rounded sum and its rounding error, which is itself a float (Knuth)."""
    both = first + second
    share = both - first
    return both, (first - (both - share)) + (second - share)


def total(*terms: Pair) -> Array:
    """Return the rounded sum of terms that nearly cancel."""
    high, low = terms[0]
    for term, rest in terms[1:]:
        high, error = two_sum(high, term)
        low = low + rest + error
    return high + low


def _leading(matrix: Array, axis: int, bits: int) -> Array:
    unit = np.ldexp(1.0, np.frexp(abs(matrix).max(axis, keepdims=True, initial=1e-280))[1] - bits)
    return np.rint(matrix / unit) * unit
