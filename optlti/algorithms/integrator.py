"""The integrator that lets a method rest at the minimizer, wherever that is."""

from dataclasses import replace

import numpy as np

from optlti.algorithms.algorithm import Algorithm
from optlti.core.checks import Array
from optlti.numerics import exact
from optlti.numerics.exact import Polynomial

_Z_MINUS_ONE = Polynomial([-1, 1])


def _vanishes_at_one(polynomial: Polynomial) -> bool:
    return bool(abs(polynomial(1)) <= sum(map(abs, polynomial.coeffs())) / 2**48)


def _integrates(d: Polynomial) -> bool:
    """Return whether a denominator has a root at 1, and not just many that crowd round it."""
    rest = d // _Z_MINUS_ONE
    return _vanishes_at_one(d) and (abs(d(1)) * 10**6 <= abs(rest(1)) or _vanishes_at_one(rest))


def cancel_integrators(
    numerator: Polynomial, denominator: Polynomial, continuous: bool
) -> tuple[Polynomial, Polynomial]:
    """Drop the factors s, or z − 1, that a sum of transfer functions leaves above and below."""

    def is_shared(n: Polynomial, d: Polynomial) -> bool:
        if continuous:
            return not (n[0] or d[0])
        # Sampling finds a numerator as the difference of two far larger polynomials.
        is_near = abs(n(1)) * 10**10 <= abs(n.derivative()(1))
        return (is_near or _vanishes_at_one(n)) and _integrates(d)

    factor = Polynomial([0, 1]) if continuous else _Z_MINUS_ONE
    while numerator != 0 and is_shared(numerator, denominator):
        numerator, denominator = numerator // factor, denominator // factor
    return numerator, denominator


def restored_denominator(denominator: Polynomial) -> Polynomial:
    """Give back the factors z − 1, up to three, that rounding the coefficients has spoilt."""
    rest, count = denominator, 0
    while count < 3 and _integrates(rest):
        rest, count = rest // _Z_MINUS_ONE, count + 1
    return rest * _Z_MINUS_ONE**count


def restored(matrix: Array, order: int) -> Array:
    """Put a pole that rounding moved off 1 back, by the least relative change of one entry of A.

    That is a pole within 1e-10 of 1, or one that a few roundings of each entry would put there.
    """
    A = matrix[:order, :order]
    rounded, d = A.astype(float), exact.charpoly(A)
    if d(1) == 0 or not A.any():
        return matrix
    single = abs(rounded).max() < 1e38 and (rounded.astype(np.float32) == rounded).all()
    inverse = exact.inverse(np.eye(order, dtype=object) - A).T
    leverage = abs(inverse * A)
    if leverage.sum() < 2 ** (22 if single else 48) and abs(d.derivative()(1) / d(1)) < 10**10:
        return matrix
    entry, matrix = np.unravel_index(leverage.argmax(), A.shape), matrix.copy()
    matrix[entry] += 1 / inverse[entry]
    return matrix


def has_integrator(algorithm: Algorithm) -> bool:
    """Return whether a discrete method can rest only where the gradient is zero."""
    d, n = algorithm.closed().p
    return bool((d // d.gcd(n))(1) == 0)


def with_exact_integrator(algorithm: Algorithm) -> Algorithm:
    """Return the algorithm with its integrator `restored`, or refuse one that has none."""
    algorithm = replace(algorithm, matrix=restored(algorithm.matrix, algorithm.order))
    if not has_integrator(algorithm):
        raise ValueError(
            "The method has no integrator: from gradient to query there is no pole at z = 1, so "
            "it would not come to rest at the minimizer. Give the loop a factor 1/(z − 1), and "
            "no zero at z = 1."
        )
    return algorithm
