"""Triangularization round known poles: one left eigenvector after another, the last pole first.

The slow poles come last, so that a row of Tᵏ loses its fast entries altogether as k grows.
"""

import numpy as np

from optlti.core.checks import Array
from optlti.core.progress import progress
from optlti.numerics import exact
from optlti.numerics.exact import Ball, ComplexBall, ComplexBallMatrix, Exact


def in_floats(A: Array, values: Array) -> tuple[Array, Array]:
    """Return T and a unitary U with A = UTUᴴ and `values` on the diagonal of T."""
    T, unitary = A.astype(complex), np.eye(len(A), dtype=complex)
    for size in range(len(A), 1, -1):
        turn = np.linalg.svd(T[:size, :size] - values[size - 1] * np.eye(size))[0]
        T[:size] = turn.conj().T @ T[:size]
        T[:, :size] = T[:, :size] @ turn
        unitary[:, :size] = unitary[:, :size] @ turn
    return np.triu(T, 1) + np.diag(values), unitary


def in_extended_precision(A: Array, scale: Array, values: Array) -> tuple[Array, Array]:
    """Do the same for an exact A in units of `scale`, whose crowded poles magnify rounding."""
    T, unitary = (np.array(M.tolist()).astype(complex) for M in in_long_numbers(A, scale, values))
    return np.triu(T, 1) + np.diag(values), unitary


def in_long_numbers(
    A: Array, scale: Array, values: Array
) -> tuple[ComplexBallMatrix, ComplexBallMatrix]:
    """Return those two before they are rounded."""
    n, rng = len(A), np.random.default_rng(0)
    rounded = exact.nearest(roots := exact.eigenvalues(A))
    with exact.precision(2 * exact.BITS):
        into, out, unitary = (ComplexBallMatrix(np.diag(scale**k).tolist()) for k in (-1.0, 1, 0))
        T = (into * ComplexBallMatrix(A.tolist()) * out).mid()
        for size in progress(range(n, 1, -1), "Schur form"):
            real, imaginary = roots[abs(rounded - values[size - 1]).argmin()]
            # The nudge and the random border keep the equations of the eigenvector regular.
            pole = ComplexBall(real * (1 + Exact(1, 2**180)) + Exact(1, 2**600), imaginary)
            bordered = rng.normal(size=(size + 1, size + 1)).astype(object)
            bordered[:size, :size] = np.array(T.tolist())[:size, :size].T
            bordered[range(size), range(size)] -= pole
            bordered[size, size] = 0
            last = ComplexBallMatrix(np.eye(size + 1)[:, [size]].tolist())
            row = (
                ComplexBallMatrix(bordered.tolist())
                .solve(last, algorithm="approx")
                .entries()[:size]
            )
            v = _mirror([entry.conjugate() for entry in row], n)
            across = v.conjugate().transpose()
            T = (T - v * (across * T)).mid()
            T, unitary = ((M - (M * v) * across).mid() for M in (T, unitary))
    return T, unitary


def _mirror(vector: list[ComplexBall], n: int) -> ComplexBallMatrix:
    """Return the v of length n for which I − vvᴴ turns `vector` onto its own last axis."""
    length = sum((abs(entry) ** 2 for entry in vector), Ball(0)).sqrt().mid()
    last = vector[-1].mid()
    phase = last / abs(last) if last != 0 else 1
    column = [*vector[:-1], last + phase * length] + [ComplexBall(0)] * (n - len(vector))
    return (ComplexBallMatrix(n, 1, column) / (length * (length + abs(last))).sqrt()).mid()
