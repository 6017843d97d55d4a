"""A closed loop as a function of λ, in exact polynomials, and its variance."""

from collections.abc import Sequence
from functools import cached_property
from itertools import product
from typing import Self, TypeAlias, TypeVar

import numpy as np

from optlti.algorithms.boundary import half_plane
from optlti.core.checks import Array
from optlti.numerics import exact, input_normal
from optlti.numerics.exact import Exact, Polynomial
from optlti.numerics.structure import paths
from optlti.spectra.rational import RationalFunction

#: A coefficient that depends on λ: exactly, or by its values on some modes.
Coefficient = TypeVar("Coefficient", Polynomial, Array)

#: A polynomial in z that is affine in λ, as (constant, slope).
Pair: TypeAlias = tuple[Polynomial, Polynomial]


class ClosedLoop:
    """The system [[A, B], [C, D]] = constant + λ·left·(I − λ·direct)⁻¹·right.

    Where the loop `is_siso`, each channel has the transfer function N(z, λ)/p(z, λ), and both
    polynomials are affine in λ. Each is held as the pair (constant, slope); the loop that λ closes
    is G = p[1]/p[0].
    """

    def __init__(
        self, constant: Array, left: Array, direct: Array, right: Array, order: int,
        continuous: bool, is_siso: bool = True,
    ) -> None:  # fmt: skip
        self.constant, self._left, self.direct, self._right = constant, left, direct, right
        self.order, self.continuous, self.is_siso = order, continuous, is_siso
        self.outputs, self.inputs = (size - order for size in constant.shape)
        #: Whether the matrix is constant + λ·slope, as it is if the loop is strictly proper.
        self.is_affine, self.slope = not any(direct.flat), left @ right
        #: Whether there is one channel too, and a monic p, as for every optimization method.
        self.is_scalar = self.is_affine and is_siso and self.outputs == self.inputs == 1

    def matrix(self, lam: Exact) -> Array:
        """Return the exact [[A, B], [C, D]] at λ."""
        if self.is_affine:
            return self.constant + self.slope * lam
        return self.constant + self._left @ exact.inverse(self._return(lam)) @ self._right * lam

    @cached_property
    def has_rank_one(self) -> bool:
        """Whether A is a constant plus λ times a matrix of rank one."""
        moved = self.slope[: self.order, : self.order].tolist()
        return self.is_affine and (len(self.direct) == 1 or exact.ExactMatrix(moved).rank() <= 1)

    def _return(self, lam: Exact) -> Array:
        """Return I − λ·direct, which is singular where the loop is ill-posed."""
        return np.eye(len(self.direct), dtype=object) - self.direct * lam

    @cached_property
    def ill_posed_at(self) -> Array:
        """The λ at which the loop has no solution."""
        values = np.linalg.eigvals(self.direct.astype(float))
        return 1 / values[values != 0]

    @cached_property
    def _floats(self) -> list[Array]:
        return [x.astype(float) for x in (self.constant, self._left, self.direct, self._right)]

    def round_each(self, M: Array) -> Array:
        """Return in floats the loop closed round each of a batch of square matrices.

        The axes are the batch, a row of [[A, B], [C, D]] and one of M, and then the two columns.
        """
        (constant, left, _, right), n = self._floats, M.shape[-1]
        if self.is_affine:
            S = (left @ right)[:, None, :, None] * M[:, None, :, None]
        else:
            S = np.einsum("ab,sbicj,cd->saidj", left, self._gains(M), right)
        S[:, :, range(n), :, range(n)] += constant
        return S

    def _gains(self, M: Array) -> Array:
        """Return (I − direct ⊗ M)⁻¹(I ⊗ M), with its axes as in `round_each`."""
        direct = self._floats[2]
        n, q = M.shape[-1], len(direct)
        gain = np.linalg.solve(np.eye(q * n) - np.kron(direct, M), np.kron(np.eye(q), M))
        # Pivoting leaves rounding where no path leads, which would close a chain into a ring.
        return gain.reshape(-1, q, n, q, n) * paths(M)[:, None, :, None]

    def exactly_round(self, M: Array) -> Array:
        """Return A round one matrix in rationals. Only the gains between the nodes are rounded."""
        n, order = len(M), self.order
        if self.is_affine:
            terms = [(self.slope, M)]
        else:
            gains, channels = self._gains(M[None])[0], np.ndindex(self.direct.shape)
            terms = [
                (np.outer(self._left[:, p], self._right[q]), gains[p, :, q]) for p, q in channels
            ]
        A = exact.zeros(order * n, order * n).reshape(order, n, order, n)
        for weights, links in [(self.constant, np.eye(n)), *terms]:
            i, j = np.nonzero(links)
            A[:, i, :, j] += exact.rationals(links[i, j])[:, None, None] * weights[:order, :order]
        return A.reshape(order * n, -1)

    def at_each(self, values: Array) -> Array:
        """Return [[A, B], [C, D]] in floats at each λ."""
        return self.round_each(values[:, None, None])[:, :, 0, :, 0]

    def increments(self, values: Array) -> Array:
        """Return A − I at each λ, with the digits that A itself rounds away under fast sampling."""
        n, constant = self.order, self.constant.copy()
        constant[range(n), range(n)] -= 1
        moved = ClosedLoop(constant, self._left, self.direct, self._right, n, self.continuous)
        return moved.at_each(values)[:, :n, :n]

    def with_conjugate(self, real: Exact, imaginary: Exact) -> Array:
        """Return the exact, real A of the two modes real ± j·imaginary together."""
        M, n = np.array([[real, imaginary], [-imaginary, real]]), self.order
        two, each = np.eye(2, dtype=object), np.eye(len(self.direct), dtype=object)
        gain = exact.inverse(np.kron(each, two) - np.kron(self.direct, M))
        moved = np.kron(self._left[:n], M) @ gain @ np.kron(self._right[:, :n], two)
        return np.kron(self.constant[:n, :n], two) + moved

    @cached_property
    def _polynomials(self) -> list[Pair]:
        """p, and then N for each channel."""
        n, tried = self.order, map(Exact, range(1, len(self.direct) + 2))
        lam = Exact(1) if self.is_affine else next(filter(self._determinant, tried))
        found = []
        for S in (self.constant, self.matrix(lam)):
            p = exact.charpoly(S[:n, :n])
            channels = product(range(n, n + self.outputs), range(n, n + self.inputs))
            found.append(
                [p, *(numerator(S[[*range(n), i]][:, [*range(n), j]], p) for i, j in channels)]
            )
        scale = Exact(1) if self.is_affine else self._determinant(lam)
        return [
            (first, (second * scale - first) / lam) for first, second in zip(*found, strict=True)
        ]

    def _determinant(self, lam: Exact) -> Exact:
        return exact.ExactMatrix(self._return(lam).tolist()).det()

    @property
    def p(self) -> Pair:
        """det(zI − A), times det(I − λ·direct)."""
        return self._polynomials[0]

    @property
    def N(self) -> list[Pair]:
        """The numerator of each channel."""
        return self._polynomials[1:]

    def charpoly(self, lam: Exact) -> Polynomial:
        """Return p(z, λ) at λ."""
        return self.p[0] + self.p[1] * lam

    def without_hidden_modes(self) -> Self:
        """Return the same transfer function without the poles that cancel at every λ."""
        if not self.is_scalar:
            return self._minimal()
        common = self.p[0].gcd(self.p[1]).gcd(self.N[0][0]).gcd(self.N[0][1])
        if common.degree() in (0, self.order) or self.slope[-1, -1] != 0:
            return self
        p, N = [x // common for x in self.p], [x // common for x in self.N[0]]
        constant = exact.companion(N[0], p[0])
        slope, n = exact.companion(N[0] + N[1], p[0] + p[1]) - constant, len(constant)
        parts = constant, np.eye(n, dtype=object), exact.zeros(n, n), slope
        return type(self)(*parts, n - 1, self.continuous)

    def _minimal(self) -> Self:
        """Drop the states that neither the noise nor the loop reaches, or that neither sees."""
        S, n = exact.reachable(self.opened, self.order)
        S, n = exact.reachable(S.T, n)
        return self._closed(S.T, n) if n else self

    @property
    def opened(self) -> Array:
        """[[A, B], [C, D]] with the signals of the loop last."""
        return np.block([[self.constant, self._left], [self._right, self.direct]])

    def _closed(self, S: Array, order: int) -> Self:
        q = len(self.direct)
        parts = S[:-q, :-q], S[:-q, -q:], S[-q:, -q:], S[-q:, :-q]
        return type(self)(*parts, order, self.continuous, self.is_siso)

    def whitened(self, values: Array, bits: int) -> Self:
        """Return the same loop in states that are about white at these stable λ.

        They are driven by the noise, and by a neighbour whose query is as large as their own.
        """
        n, total = self.order, np.zeros((), object)
        for lam in values.tolist():
            real, imaginary = exact.rational(lam.real), exact.rational(lam.imag)
            A = self.with_conjugate(real, imaginary) if imaginary else self.matrix(real)[:n, :n]
            own, k = (self.constant + self.slope * exact.rational(abs(lam)))[:n, n:], len(A) // n
            sides = [np.kron(B, np.eye(k, dtype=object)) for B in (own, self._left[:n])]
            if not (found := input_normal.covariances(A, sides, self.continuous, bits)):
                return self
            (by_noise, by_loop), query = (X[::k, ::k] for X in found), self._right[:, :n]
            with exact.precision(bits):
                size = (query @ by_noise * query).sum() * abs(lam) ** 2
                total = total + by_noise + by_loop * size
        other = self._closed(input_normal.whitened(self.opened, total, bits), n)
        if self.is_siso:
            other._polynomials = self._polynomials
        return other

    def with_white_states(self, values: Array, bits: int) -> tuple[Self, Array]:
        """Return the `whitened` loop, and the matrix that takes its states to these."""
        n, S = self.order, self.opened
        shown = np.insert(S, [n] * n, exact.rationals(np.eye(n, S.shape[1])), axis=0)
        (both := self._closed(shown, n)).is_siso = False
        S = both.whitened(values, bits).opened
        return self._closed(np.delete(S, slice(n, 2 * n), axis=0), n), S[n : 2 * n, :n].astype(
            float
        )

    @cached_property
    def routh(self) -> list[Polynomial]:
        """The coefficients of p in the half plane, highest first; a stable λ gives all one sign."""
        return self._descending(self.p, self.order)

    @cached_property
    def numerators(self) -> list[list[Polynomial]]:
        """The coefficients of each N in the half plane, highest first."""
        return [self._descending(N, self.order) for N in self.N]

    @cached_property
    def proper_numerators(self) -> list[list[Polynomial]]:
        """The same without the feedthrough of an affine loop, and so of one degree less."""
        n, p = self.order, self.p
        by_power_of_lam = (
            [N[0] - p[0] * N[0][n], N[1] - p[1] * N[0][n] - p[0] * N[1][n], -p[1] * N[1][n]]
            for N in self.N
        )
        return [self._descending(parts, n - 1) for parts in by_power_of_lam]

    def variance(self, weight: Polynomial) -> RationalFunction:
        """Return weight(λ) times the squared H2 norm, which it is wherever the loop is stable."""
        n, routh, numerators = self.order, self.routh, self.proper_numerators
        direct = sum(Polynomial([N[0][n], N[1][n]]) ** 2 for N in self.N)
        if not (self.is_affine or self.continuous):  # one step later, it has no feedthrough
            routh = self._descending([part.left_shift(1) for part in self.p], n + 1)
            numerators, direct = self.numerators, Polynomial()
        fractions = [squared_norm(b, routh) for b in numerators]
        below = fractions[0][1] * (2 if self.continuous else 1)
        above = sum(part for part, _ in fractions) + direct * below
        return RationalFunction(above * weight, below)

    def _descending(self, by_power_of_lam: Sequence[Polynomial], degree: int) -> list[Polynomial]:
        """Return the half-plane coefficients, highest first, each a polynomial in λ."""
        mapped = [half_plane(part, degree, self.continuous) for part in by_power_of_lam]
        return [Polynomial([part[k] for part in mapped]) for k in range(degree, -1, -1)]


def transfer_function(matrix: Array) -> tuple[Polynomial, Polynomial]:
    """Return the denominator and the numerator of an exact SISO [[A, B], [C, D]]."""
    p = exact.charpoly(matrix[:-1, :-1])
    return p, numerator(matrix, p)


def numerator(matrix: Array, p: Polynomial) -> Polynomial:
    """Return the numerator of an exact SISO [[A, B], [C, D]] over p = det(zI − A)."""
    closed = matrix[:-1, :-1] - np.multiply.outer(matrix[:-1, -1], matrix[-1, :-1])
    return exact.charpoly(closed) + p * (matrix[-1, -1] - 1)


def squared_norm(
    b: Sequence[Coefficient], a: Sequence[Coefficient]
) -> tuple[Coefficient, Coefficient]:
    """Return 2‖b/a‖² as a fraction, from the coefficients of a stable a and of b, highest first.

    It is (−1)ⁿ⁺¹ det M / (a₀·det H), where H is the Hurwitz matrix of a, and M is H with the
    coefficients of b(w)b(−w) for its first row. Arrays will do up to second order.
    """
    n, zero = len(b), 0 * a[0]
    hurwitz: list[list[Coefficient]] = [
        [a[2 * j + 1 - i] if 0 <= 2 * j + 1 - i <= n else zero for j in range(n)] for i in range(n)
    ]
    square = [
        sum((b[i] * b[2 * j - i] * (-1) ** i for i in range(n) if 0 <= 2 * j - i < n), zero)
        for j in range(n)
    ]
    return determinant([square, *hurwitz[1:]]), a[0] * determinant(hurwitz)


def determinant(rows: list[list[Coefficient]]) -> Coefficient:
    """Eliminate without fractions, after Bareiss."""
    previous = None
    while len(rows) > 1:
        index = next((i for i, row in enumerate(rows) if np.any(row[0] != 0)), None)
        if index is None:
            return rows[0][0]
        pivot = [entry * (-1) ** index for entry in rows[index]]
        rows = [
            [x * pivot[0] - row[0] * y for x, y in zip(row[1:], pivot[1:], strict=True)]
            for row in rows[:index] + rows[index + 1 :]
        ]
        if previous is not None:
            rows = [[entry // previous for entry in row] for row in rows]
        previous = pivot[0]
    return rows[0][0]
