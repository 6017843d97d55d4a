"""Exact rational arithmetic, for the scalar algebra that float64 would cancel away.

This is the one module that imports python-flint. Matrices are held as NumPy object arrays of
`Exact`, which pickle where an `ExactMatrix` does not. A ball is a long float with an error bound.
"""

import math
import numbers
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise, zip_longest
from typing import Any

import numpy as np
from flint import acb as ComplexBall
from flint import acb_mat as ComplexBallMatrix
from flint import arb as Ball
from flint import arb_mat as BallMatrix
from flint import arb_poly as BallPolynomial
from flint import ctx, nmod, nmod_mat
from flint import fmpq as Exact
from flint import fmpq_mat as ExactMatrix
from flint import fmpq_poly as Polynomial

from optlti.core.checks import Array

__all__ = ["Ball", "BallMatrix", "ComplexBall", "ComplexBallMatrix", "Exact", "ExactMatrix"]

#: Bits to which roots are found: 1 − |root| keeps 16 digits down to 1e-40.
BITS = 192

_PRIME = 10**18 + 3

_precision_lock = threading.RLock()


@contextmanager
def precision(bits: int = BITS) -> Iterator[None]:
    """Work at `bits` in flint's ball arithmetic, whose precision all threads share."""
    with _precision_lock, ctx.workprec(bits):
        yield


def rational(value: Any) -> Exact:
    """Return a finite float, an integer or a fraction as the rational that it is."""
    if isinstance(value, Exact):
        return value
    if isinstance(value, numbers.Rational):
        return Exact(int(value.numerator), int(value.denominator))
    return Exact(*float(value).as_integer_ratio())


def rationals(values: Any) -> Array:
    """Return an array of finite numbers as an object array of rationals."""
    if isinstance(values, np.ndarray) and values.dtype == float and not values.all():
        found = np.full(values.shape, Exact(0), dtype=object)
        found[values != 0] = rationals(values[values != 0])
        return found
    array = np.asarray(values, dtype=object)
    return np.array([rational(entry) for entry in array.flat], dtype=object).reshape(array.shape)


def zeros(rows: int, columns: int) -> Array:
    """Return a matrix of exact zeros."""
    return np.full((rows, columns), Exact(0), dtype=object)


def sqrt(value: Exact) -> Exact:
    """Return a square root to `BITS` significant bits, and exactly if it is rational."""
    product = int(value.p * value.q)
    shift = max(0, BITS - product.bit_length() // 2)
    return Exact(math.isqrt(product << 2 * shift), value.q << shift)


def log2(value: Exact) -> int:
    """Return log₂|value| to within one."""
    return int(value.p.bit_length() - value.q.bit_length())


def short(value: Exact) -> Exact:
    """Round a rational with a long numerator to `BITS` significant bits."""
    scale = Exact(2) ** (BITS - log2(value))
    return (value * scale).round() / scale


def charpoly(matrix: Array) -> Polynomial:
    """Return det(zI − matrix) for a square array of rationals."""
    return ExactMatrix(matrix.tolist()).charpoly() if matrix.size else Polynomial([1])


def _residue(x: Exact) -> nmod:
    return nmod(x.p, _PRIME) / nmod(x.q, _PRIME)


class Multiplicities:
    """How often the eigenvalues of a sparse n×n matrix repeat.

    They are counted modulo a prime, which gives too high a count about once in 10¹⁸ times.
    """

    def __init__(self, entries: dict[tuple[int, int], Exact], n: int) -> None:
        matrix = nmod_mat(n, n, _PRIME)
        for place, entry in entries.items():
            matrix[place] = _residue(entry)
        self._factors = matrix.charpoly().factor_squarefree()[1]

    def of(self, value: Exact) -> int:
        """Return how often a value is an eigenvalue."""
        x = _residue(value)
        return sum(count for factor, count in self._factors if factor(x) == 0)

    def have(self, multiplicity: int) -> int:
        """Return how many distinct eigenvalues occur just that often."""
        return sum(factor.degree() for factor, count in self._factors if count == multiplicity)


def inverse(matrix: Array) -> Array:
    """Return the inverse of a square array of rationals."""
    return np.array(ExactMatrix(matrix.tolist()).inv().tolist())


def echelon(matrix: Array) -> tuple[Array, list[int]]:
    """Return the rows of the reduced row echelon form that are not zero, and their pivots."""
    reduced, rank = ExactMatrix(matrix.tolist()).rref()
    rows = np.array(reduced.tolist()[:rank]).reshape(rank, matrix.shape[1])
    return rows, [int(np.argmax(row != 0)) for row in rows]


def _krylov(S: Array, kind: Callable[[list[list[Any]]], Any], count: int) -> Array:
    """Return so many of B, AB, … side by side, for S = [A, B], by one of flint's matrices."""
    A, columns = kind(S[:, : len(S)].tolist()), [kind(S[:, len(S) :].tolist())]
    for _ in range(count - 1):
        columns.append(A * columns[-1])
    return np.hstack([np.array(one.tolist(), object) for one in columns])


def _modular(rows: list[list[Any]]) -> nmod_mat:
    return nmod_mat(rows, _PRIME)


def _krylov_pivots(S: Array) -> list[int]:
    """Return the places of the first of those that are independent, as a prime shows them."""
    vectors = _krylov(np.frompyfunc(_residue, 1, 1)(rationals(S)), _modular, len(S))
    reduced, rank = _modular(vectors.tolist()).rref()
    return [next(k for k, x in enumerate(row) if x) for row in reduced.tolist()[:rank]]


def change_between(ours: Array, theirs: Array) -> Array | None:
    """Return in floats the T that takes the Krylov vectors of one [A, B] to those of another.

    It is None unless the inputs of both reach every state.
    """
    if len(pivots := _krylov_pivots(ours)) < (n := len(ours)):
        return None
    with precision(BITS + 64 * n):
        first, second = (
            BallMatrix(_krylov(S, BallMatrix, n)[:, pivots].T.tolist()) for S in (ours, theirs)
        )
        change = np.array(first.solve(second, nonstop=True).tolist(), float).T
        if second.det().contains(0) or not np.isfinite(change).all():
            return None
    return change * (abs(change) > 2.0**-BITS * abs(change).max())


def reachable(matrix: Array, order: int) -> tuple[Array, int]:
    """Return [[A, B], [C, D]] on the states that the inputs reach, and how many those are."""
    if len(found := _krylov_pivots(matrix[:order])) == order:
        return matrix, order
    count = max(found, default=0) // (matrix.shape[1] - order) + 1
    basis, pivots = echelon(_krylov(matrix[:order], ExactMatrix, count)[:, found or [0]].T)
    whole = np.hstack([matrix[:, :order] @ basis.T, matrix[:, order:]])
    return whole[[*pivots, *range(order, len(matrix))]], len(basis)


def companion(numerator: Polynomial, denominator: Polynomial) -> Array:
    """Realize a proper transfer function as [[A, B], [C, D]], in controller canonical form."""
    n, lead = denominator.degree(), denominator.leading_coefficient()
    direct, rest = divmod(numerator, denominator)
    matrix = zeros(n + 1, n + 1)
    matrix[range(n), range(1, n + 1)] = Exact(1)
    matrix[n - 1, :n] = [-denominator[k] / lead for k in range(n)]
    matrix[n] = [*(rest[k] / lead for k in range(n)), direct[0]]
    return matrix


def roots(polynomial: Polynomial) -> list[tuple[Exact, Exact]]:
    """Return every root, as often as it repeats, as real and imaginary parts to `BITS` bits.

    A real root has an imaginary part of exactly zero, and a rational root is exact.
    """
    found: list[tuple[Exact, Exact]] = []
    if polynomial.degree() < 1:
        return found
    zero = Exact(0)
    for factor, count in polynomial.factor()[1]:
        if factor.degree() == 1:
            found += [(-factor[0] / factor[1], zero)] * count
        elif factor.degree() == 2:
            found += _quadratic_roots(-factor[1] / factor[2] / 2, factor[0] / factor[2]) * count
        else:
            with precision():
                balls = [ball for ball, _ in factor.complex_roots()]
                found += [(b.real.mid().fmpq(), b.imag.mid().fmpq()) for b in balls] * count
    return found


def complex_roots(real: Polynomial, imaginary: Polynomial) -> list[tuple[Exact, Exact]]:
    """Return the `roots` of real + j·imaginary."""
    if (common := real.gcd(imaginary)) == 0:
        return []
    real, imaginary, found = real // common, imaginary // common, roots(common)
    # Each other root is one of a conjugate pair of roots of real² + imaginary².
    for x, y in roots(real**2 + imaginary**2):
        if y > 0:
            pair = Polynomial([x * x + y * y, -2 * x, 1])
            a, b = real % pair, imaginary % pair
            found.append((x, y if a(x) * b[1] > a[1] * b(x) else -y))
    return found


def complex_balls(real: Array, imaginary: Array) -> Array:
    """Return real + j·imaginary for two arrays of rationals, to twice `BITS` bits."""
    with precision(2 * BITS):
        return np.frompyfunc(lambda x, y: ComplexBall(x, y).mid(), 2, 1)(real, imaginary)


def is_complex(matrix: Array) -> bool:
    """Return whether a matrix has complex floats or balls, and not real floats or rationals."""
    return np.iscomplexobj(matrix) or (matrix.size > 0 and isinstance(matrix.flat[0], ComplexBall))


def eigenvalues(matrix: Array) -> list[tuple[Exact, Exact]]:
    """Return the `roots` of det(zI − matrix), for rationals or for complex floats or balls."""
    if not is_complex(matrix):
        return roots(charpoly(matrix))
    with precision((2200 + 2 * BITS) * len(matrix)):  # floats span 2,098 bits; nothing is rounded
        balls = ComplexBallMatrix(matrix.tolist()).charpoly().coeffs()
        real, imaginary = [b.real.mid().fmpq() for b in balls], [b.imag.mid().fmpq() for b in balls]
    return complex_roots(Polynomial(real), Polynomial(imaginary))


def nearest(found: list[tuple[Exact, Exact]]) -> Array:
    """Return roots as complex floats."""
    return np.array([complex(float(x), float(y)) for x, y in found], dtype=complex)


def _quadratic_roots(mean: Exact, product: Exact) -> list[tuple[Exact, Exact]]:
    """Solve in closed form: root isolation crawls on the near-double roots of a tuned method."""
    discriminant = mean * mean - product
    half = sqrt(abs(discriminant))
    if discriminant < 0:
        return [(mean, half), (mean, -half)]
    larger = mean + half if mean >= 0 else mean - half
    return [(larger, Exact(0)), (product / larger, Exact(0))]


def real_roots(polynomial: Polynomial) -> list[Exact]:
    """Return the distinct real roots in ascending order."""
    return sorted({real for real, imaginary in roots(polynomial) if imaginary == 0})


def positive_roots(polynomial: Polynomial) -> list[Exact]:
    """Return the distinct positive roots in ascending order, isolated by Descartes' rule of signs.

    Roots within 2⁻¹⁰⁰ of each other count as one, even if they are a complex pair.
    """
    if not _sign_changes(polynomial):
        return []
    if polynomial.degree() <= 2:
        return [root for root in real_roots(polynomial) if root > 0]
    p = polynomial // polynomial.gcd(polynomial.derivative())
    sizes = [(k, abs(c).bit_length()) for k, c in enumerate(p.numer().coeffs()) if c]
    (first, least), (last, most) = sizes[0], sizes[-1]
    below = max((size - least + 1) // (k - first) for k, size in sizes[1:])
    above = max((size - most + 1) // (last - k) for k, size in sizes[:-1])
    found, stack = [], [(Exact(2) ** (-below - 2), Exact(2) ** (above + 2))]
    while stack:
        a, b = stack.pop()
        stretched = p(Polynomial([a, b - a])).numer()
        count = _sign_changes(Polynomial(stretched.coeffs()[::-1])(Polynomial([1, 1])))
        if count == 1:
            found.append(_root_between(p, a, b))
        elif count and (b - a) * 2**100 < a:
            found.append(a)
        elif count:
            middle = _middle(a, b)
            while p(middle) == 0:
                middle = (a + 15 * middle) / 16
            stack += [(middle, b), (a, middle)]
    return found


def is_clearly_unstable(polynomial: Polynomial) -> bool:
    """Return whether Routh's test, in balls, shows a root in the right half plane."""
    coefficients = polynomial.coeffs()[::-1]
    with precision(2 * BITS + 16 * len(coefficients)):
        upper, lower = ([Ball(c / coefficients[0]) for c in coefficients[k::2]] for k in (0, 1))
        while lower and lower[0] > 0:
            ratio, pairs = upper[0] / lower[0], zip_longest(upper[1:], lower[1:], fillvalue=Ball(0))
            upper, lower = lower, [a - ratio * b for a, b in pairs]
        return bool(lower and lower[0] < 0)


def evaluated(polynomial: Polynomial, x: Exact) -> Exact:
    """Return polynomial(x) to `BITS` bits, which at a high degree is far cheaper than exactly."""
    if polynomial.degree() > 8:
        with precision(2 * BITS + 2 * polynomial.degree()):
            ball = BallPolynomial(polynomial.numer())(x) / polynomial.denom()
            if ball.rel_accuracy_bits() > BITS:
                return ball.mid().fmpq()
    return polynomial(x)


def _sign_changes(polynomial: Polynomial) -> int:
    return sum(a != b for a, b in pairwise(c > 0 for c in polynomial.numer().coeffs() if c))


def _middle(a: Exact, b: Exact) -> Exact:
    """Return the mean, or about the geometric mean if they are far apart."""
    return a * 2 ** ((b / a).floor().bit_length() // 2) if b > 4 * a else (a + b) / 2


def _root_between(p: Polynomial, a: Exact, b: Exact) -> Exact:
    """Return the one root in (a, b), by Newton's method, or by bisection while that is slow."""
    with precision(2 * BITS + 2 * p.degree()):
        f, rising, x, last = BallPolynomial(p.numer()), p(b) > 0, _middle(a, b), b - a
        slope = f.derivative()
        for _ in range(4 * BITS):
            value = f(x).mid()
            a, b = (a, x) if (value > 0) == rising else (x, b)
            step = (value / slope(x)).mid()
            step = step.fmpq() if step.is_finite() else b
            if abs(step) * 2 ** (BITS // 2 + 16) < x:
                return short(x - step)
            newton = a < x - step < b and 2 * abs(step) < last
            x, last = (short(x - step), abs(step)) if newton else (_middle(a, b), b - a)
    return x
