"""The extreme eigenpairs of a sparse matrix that can be factored, to full precision.

ARPACK runs on the inverse of Q − sI. Where eigenvalues crowd and it stalls, s moves toward the end
of the spectrum, and the signs of the pivots prove that it is still outside.
"""

import inspect
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigsh

from optlti.core.checks import Array
from optlti.core.progress import progress
from optlti.numerics.poles import EPS
from optlti.spectra.matrices.eigen import RESOLUTION
from optlti.spectra.matrices.resolvent import Resolvent, ShiftedMatrix

#: The Lanczos steps in one call of `eigsh`; it has stalled if the residual falls less than this.
_STEPS, _GAIN = 14, 10

#: The most calls at one shift, and the most shifts.
_MAX_CALLS, _MAX_SHIFTS = 16, 64

#: ARPACK draws a new vector at an invariant subspace; before SciPy 1.17, from a fixed seed.
_SEED = {"rng": 0} if "rng" in inspect.signature(eigsh).parameters else {}


class End(NamedTuple):
    """An extreme eigenvalue, its vector, and the least distance from it that Q resolves."""

    value: float
    vector: Array
    resolution: float


def smallest(matrix: ShiftedMatrix, inverse: Resolvent) -> End:
    """Return m, from the resolvent at a shift of zero."""
    return _end(matrix, _shift_invert(matrix, inverse, _start(matrix)))


def largest(matrix: ShiftedMatrix) -> End:
    """Return L: by products with Q if it stands apart, and by shifted inverses otherwise."""
    rounding = EPS * (16 + np.diff(matrix.Q.indptr).max() / 8)  # of a product with the longest row
    value, residual, vector = _dominant(matrix.Q.dot, _start(matrix), lambda _: rounding)
    if residual > rounding:
        gershgorin = abs(matrix.Q).sum(axis=1).max() * (1 + 1e-12)
        inverse = _next_shift(matrix, -1, value, residual * value, gershgorin)
        vector = _shift_invert(matrix, inverse, vector)
    return _end(matrix, vector)


def _start(matrix: ShiftedMatrix) -> Array:
    return matrix.project(np.random.default_rng(0).standard_normal(len(matrix.diagonal)))


def _end(matrix: ShiftedMatrix, vector: Array) -> End:
    """Take the Rayleigh quotient in extended precision, where the platform has it."""
    wide = vector.astype(np.longdouble)
    value = float((wide * (matrix.Q.astype(np.longdouble) @ wide)).sum() / (wide * wide).sum())
    return End(value, vector, RESOLUTION * float(matrix.diagonal @ vector**2))


def _dominant(
    apply: Callable[[Array], Array], vector: Array, tolerance: Callable[[float], float]
) -> tuple[float, float, Array]:
    """Return the largest Ritz value, its relative residual and its vector, converged or stalled.

    `eigsh` returns nothing unless it converges, so it is asked for no accuracy and called again.
    """
    operator, residual = LinearOperator((len(vector),) * 2, apply, dtype=float), 1.0
    for _ in progress(range(_MAX_CALLS), "Iterating"):
        (value,), vectors = eigsh(
            operator, 1, which="LA", v0=vector, ncv=_STEPS, maxiter=1, tol=1e100, **_SEED
        )
        # The product that measures the residual also damps rounding along the far modes.
        vector, before = apply(vectors[:, 0]) / value, residual
        residual = float(np.linalg.norm(vector - vectors[:, 0]))
        vector /= np.linalg.norm(vector)
        if residual <= tolerance(value) or residual * _GAIN > before:
            break
    return value, residual, vector


def _shift_invert(matrix: ShiftedMatrix, inverse: Resolvent, vector: Array) -> Array:
    """Return the eigenvector nearest a shift outside the spectrum, moving closer as needed."""
    sign, shift = inverse.sign, inverse.shift.real

    def tolerance(value: float) -> float:
        return 1e-13 + EPS * (4 * abs(shift * value + sign) + value * matrix.diagonal.min() / 8)

    for _ in range(_MAX_SHIFTS):
        value, residual, vector = _dominant(inverse, vector, tolerance)
        if residual <= tolerance(value) or 1 / value <= RESOLUTION * matrix.diagonal @ vector**2:
            return vector
        del inverse
        margin = min(residual, 0.25) / value
        inverse = _next_shift(matrix, sign, shift + sign / value, margin, shift)
        if inverse.shift == shift:
            return vector
        shift = inverse.shift.real
    raise ValueError(
        f"An end of the spectrum, near {shift:.6g}, did not converge in {_MAX_SHIFTS} "
        "factorizations. Rescale the variables, or give the eigenvalues to `spectrum`."
    )


def _next_shift(
    matrix: ShiftedMatrix, sign: int, inside: float, margin: float, outside: float
) -> Resolvent:
    """Return the inverse at a shift proved to be outside the spectrum, and near to `inside`."""
    margin = max(margin, RESOLUTION * abs(inside))
    for _ in range(_MAX_SHIFTS):
        room = abs(outside - inside)
        if margin >= room:
            break
        shift = inside - sign * margin
        try:
            if not (inverse := Resolvent(matrix, sign, shift)).eigenvalues_passed:
                return inverse
        except np.linalg.LinAlgError:
            pass  # a zero pivot, so the shift is no further out than an eigenvalue
        inside, margin = shift, min(4 * margin, (room - margin) / 2)
    return Resolvent(matrix, sign, outside)
