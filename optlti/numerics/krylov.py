"""The norms of many large maps that are known by their products, found side by side."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from optlti.core.checks import Array

#: The relative residual of a converged eigenvalue. Its error is about the square of that, and
#: comes near it only if the two largest are as close.
_RESIDUAL = 1e-10

#: A random unit vector has less than exp(−this) of a given direction about once in 10¹² times.
UNSEEN = 32


def probe(size: int) -> Array:
    """Return a vector that favours no direction, far more quickly than a random one."""
    return np.cos(np.arange(size) ** 2)


def start_vector(size: int) -> Array:
    """Return a column of length 1 that is random, and the same each time."""
    start = np.random.default_rng(0).standard_normal((size, 1))
    return start / np.linalg.norm(start)


def largest_eigenvalues(
    apply: Callable[[Array, Array], Array], count: int, size: int, most: int | None = None, *,
    ceiling: float | None = None, share: float = 1.0, vectors: list[Array] | None = None,
    rounding: Array | float = 0,
) -> Array:  # fmt: skip
    """Return the largest eigenvalue of each positive semidefinite map, by Lanczos's recurrence.

    `apply(which, x)` multiplies each column of x by the map at that place of `which`. The result
    is NaN for a map that has not converged in the `most` steps, or in as many as it has rows.
    With a `ceiling`, it may be inf for an eigenvalue above that, and for one below it a bound that
    lies up to this `share` of the way to it. The eigenvector of a lone map is appended to
    `vectors`. No map has to converge beyond the relative `rounding` in its products.
    """
    vector, previous = np.tile(start_vector(size), count), np.zeros((size, count))
    side = _Side(ceiling, count) if ceiling is not None and share == 1 else None
    which, found, due = np.arange(count), np.full(count, np.nan), 32 if side else 4
    most, basis, residuals = most or size, [], np.fmax(np.full(count, _RESIDUAL), rounding)
    alphas, betas = np.zeros((2, count, most + 1))
    for step in range(1, most + 1):
        image = apply(which, vector)
        basis += [] if vectors is None else [vector]
        image -= previous * betas[which, step - 1]
        alphas[which, step] = alpha = _dots(vector, image)
        image -= vector * alpha
        betas[which, step] = beta = np.sqrt(_dots(image, image))
        image *= 1 / (beta + (beta == 0))
        previous, vector = vector, image
        if side:
            found[which] = side.after(which, alpha, betas[which, step - 1], beta)
        if step == due:
            due, taken = min(most, due + 4 + due // 8), slice(1, step + 1)
            for k in which[np.isnan(found[which])]:
                value, weights, residual = _largest(alphas[k, taken], betas[k, taken])
                if residual <= residuals[k] * value:
                    found[k] = value
                elif ceiling is not None and value > ceiling:
                    found[k] = np.inf
                elif ceiling is not None and not side:
                    bound = ceiling - (1 - share) * (ceiling - value)
                    found[k] = (
                        bound if _bounds(alphas[k, taken], betas[k, taken], bound) else np.nan
                    )
        if not (going := np.isnan(found[which])).all():
            which, vector, previous = which[going], vector[:, going], previous[:, going]
            if not len(which):
                break
    if vectors is not None:
        vectors.append(np.hstack(basis) @ weights)
    return found


def largest_singular_values(
    product: Callable[[Array, Array, bool], Array], count: int, size: int, most: int,
    ceilings: Array | None = None,
) -> Array:  # fmt: skip
    """Return the norm of each map, however large or small it is, as `largest_eigenvalues` does.

    `product(which, x, adjoint)` multiplies by the maps or by their adjoints.
    """
    if (units := ceilings) is None:
        units = abs(product(np.arange(count), np.tile(start_vector(size), count), False)).max(0)
    units, ceiling = np.where(units > 1e-280, units, np.nan), None if ceilings is None else 1.0

    def squared(which: Array, x: Array) -> Array:
        return product(which, product(which, x, False) / units[which], True) / units[which]

    return units * np.sqrt(largest_eigenvalues(squared, count, size, most, ceiling=ceiling))


def _dots(x: Array, y: Array) -> Array:
    return np.einsum("ij,ij->j", x.conj(), y).real


def _largest(alpha: Array, beta: Array) -> tuple[float, Array, float]:
    """Return the largest eigenpair of a tridiagonal matrix, and its residual in the map; or NaN."""
    if not np.isfinite(alpha + beta).all():
        return np.nan, alpha, np.nan
    if (scale := alpha.max()) <= 0:
        return 0.0, np.ones(len(alpha)), 0.0
    diagonal, off, k = alpha / scale, beta[:-1] / scale, len(alpha)
    _, values, blocks, splits, failed = lapack.dstebz(diagonal, off, 2, 0, 0, k, k, 0, "B")
    if failed:
        return np.nan, alpha, np.nan
    vector, failed = lapack.dstein(diagonal, off, values[:1], blocks, splits)
    return values[0] * scale, vector[:, 0], np.nan if failed else abs(beta[-1] * vector[-1, 0])


class _Side:
    """The test of `_bounds` at a fixed ceiling, for many maps and a step at a time."""

    def __init__(self, ceiling: float, count: int) -> None:
        self._ceiling, self._pivots, self._logs = ceiling, np.ones(count), np.zeros(count)

    def after(self, which: Array, alpha: Array, before: Array, beta: Array) -> Array:
        """Return the ceiling for a map that is within it, inf for one above, and else NaN."""
        with np.errstate(all="ignore"):
            self._pivots[which] = pivots = self._ceiling - alpha - before**2 / self._pivots[which]
            self._logs[which] += np.log(pivots / (beta + 1e-300))
        within = np.where(self._logs[which] > UNSEEN, self._ceiling, np.nan)
        return np.where(pivots < 0, np.inf, within)


def _bounds(alpha: Array, beta: Array, ceiling: float) -> bool:
    """Return whether it is shown that no eigenvalue of the map exceeds `ceiling`.

    The next vector is p(map)·start, with p = det(x − tridiagonal)/∏β, and has length 1. So the
    start has at most 1/p(ceiling) of any direction beyond the ceiling, after van Dorsselaer,
    Hochstenbach and van der Vorst, "Computing probabilistic bounds for extreme eigenvalues of
    symmetric matrices with the Lanczos method".
    """
    pivots, _, exceeds = lapack.dpttrf(ceiling - alpha, beta[:-1])
    return not exceeds and bool(np.log(pivots / (beta + 1e-300)).sum() > UNSEEN)
