"""Linear maps that take positive semidefinite matrices to such matrices, known by their products.

The spectral radius of such a map is an eigenvalue, and its eigenvector is positive semidefinite
(Perron and Frobenius). SciPy's Krylov solvers restart blindly and cannot stop once a sign is
known, so both problems here share a short Arnoldi iteration.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np
import scipy.linalg

from optlti.core.checks import Array
from optlti.core.progress import progress
from optlti.numerics.norms import cholesky

Map = Callable[[Array], Array]

_TOLERANCE, _RESTARTS = 2e-14, 30

#: A radius is proved to this, at best. Its error is about the square.
_PROVED = 5e-9


def _arnoldi(T: Map, start: Array, dimension: int) -> Iterator[tuple[Array, Array]]:
    """Yield k + 1 orthonormal rows that span a Krylov space, and a Hessenberg matrix as high."""
    most = min(max(20, 50_000_000 // start.size), 200, dimension)
    rows, H = np.empty((most + 1, start.size), start.dtype), np.zeros((most + 1, most), start.dtype)
    rows[0] = start.ravel() / np.linalg.norm(start)
    for k in progress(range(1, most + 1), "passes over the samples"):
        image = T(rows[k - 1].reshape(start.shape))
        image = (image + image.T).ravel() / 2  # a matrix stays symmetric
        for _ in range(2):
            along = (rows[:k] @ image.conj()).conj()
            image -= along @ rows[:k]
            H[:k, k - 1] += along
        H[k, k - 1] = size = np.linalg.norm(image)
        spent = size <= _TOLERANCE * abs(H[:k, k - 1]).max()
        np.divide(image, size or 1, out=rows[k])
        if k < 24 or k % 8 == 0 or k == most or spent:
            yield rows[: k + 1], H[: k + 1, :k]
        if spent:
            return


def radius(T: Map, weights: Array, guess: Array | None) -> tuple[float, Array | None]:
    """Return the spectral radius, and perhaps its eigenvector as the `guess` for a nearby map.

    The radius is good to about 0.1% of its distance from 1.
    T is self-adjoint under the sum of weights ∘ X ∘ Y, which squares the error of an eigenvalue.
    A definite X with aX ⪯ T(X) ⪯ bX proves that the radius is from a to b (Collatz and Wielandt).
    If no such X is found, the iteration must start at I, which has a share of at least 1/√n in
    every positive semidefinite matrix, and go on until no larger eigenvalue can hide there.
    """
    n = len(weights)
    start, due = np.eye(n) if guess is None else guess, 0.05
    for _ in range(_RESTARTS):
        for rows, H in _arnoldi(T, start, n * (n + 1) // 2):
            values, vectors = np.linalg.eig(H[:-1])
            value, vector = values.real.max(), vectors[:, values.real.argmax()]
            distance, left = min(abs(value - 1), abs(value)), H[-1, -1] * abs(vector[-1])
            width = max(distance / 2, _PROVED * min(abs(value), 1))
            is_fine = left <= max(min(1e-3 * distance / math.sqrt(n), width / 100), _TOLERANCE)
            if left > due * width and not is_fine:
                continue
            vector = vector.real * math.copysign(1, vector[0].real)
            X, R = vector @ rows[:-1], H[-1, -1] * vector[-1] * rows[-1]
            if _within(R.reshape(n, n), width * X.reshape(n, n)):
                other = weights.ravel() * X
                if abs(other @ R) < width * (other @ X):
                    return value + (other @ R) / (other @ X), X.reshape(n, n)
            if guess is not None and (is_fine or due < 1e-4):
                return radius(T, weights, None)
            if is_fine and (len(H) > 3 or left <= _TOLERANCE * max(abs(value), 1)):
                return max(float(value), 0.0), None
            due = min(due, left / (width or 1)) / 10
        start = (vector.real @ rows[:-1]).reshape(n, n)
        start *= math.copysign(1, start.trace())
    raise stalled()


def _within(R: Array, X: Array) -> bool:
    """Return whether −X ≺ R ≺ X."""
    return all(cholesky(X + sign * R) is not None for sign in (1, -1))


def norm(X: Array) -> float:
    """Return the Frobenius norm, even if its square does not fit in a float."""
    return float(scipy.linalg.norm(X.ravel(), check_finite=False))


def fixed_point(T: Map, W: Array, enough: float = 0.0) -> Array:
    """Return the X with X = W + T(X) by GMRES, to rounding or to a residual of `enough`.

    Where T contracts, adding the last residual gains as much as one more product would.
    """
    if (unit := norm(W)) <= enough:
        return W
    X, residual = np.zeros_like(W), W / unit
    for _ in range(_RESTARTS):
        size, so_far = norm(residual), norm(X)
        for rows, H in _arnoldi(T, residual, W.size):
            shifted, target = np.eye(*H.shape) - H, size * np.eye(len(H))[0]
            y = np.linalg.lstsq(shifted, target)[0]
            left, gain = target - shifted @ y, 2 * np.linalg.norm(H, axis=0).max()
            goal = max(_TOLERANCE * (size + so_far + norm(y)), enough / unit)
            if norm(left) * min(gain, 1) <= goal:
                return (X + ((np.r_[y, 0] + left * (gain < 1)) @ rows).reshape(W.shape)) * unit
        X += (y @ rows[:-1]).reshape(W.shape)
        residual = W / unit + T(X) - X
    raise stalled()


def stalled() -> ArithmeticError:
    """Return the error for an iteration that has run out of steps."""
    return ArithmeticError(
        "The iteration for the second moments did not converge, as may happen at the very edge of "
        "stability in mean square. Take a smaller step or a larger batch, or use `simulate`."
    )
