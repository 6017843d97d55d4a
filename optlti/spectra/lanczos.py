"""The Lanczos recurrence, and the Ritz pairs and quadrature rules that it yields."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import linalg

from optlti.core.checks import Array
from optlti.core.progress import progress

Map = Callable[[Array], Array]


def recurrence(
    apply: Map, start: Array, steps: int, project: Map = lambda x: x
) -> Iterator[tuple[Array, Array, Array]]:
    """Yield `steps` basis vectors, each with its diagonal entry and the off-diagonal that follows.

    `start` is a vector, or columns that run side by side. `project` keeps the basis in a subspace.
    """
    vector = project(start)
    vector = vector / np.sqrt(_dots(vector, vector))
    previous, beta = np.zeros_like(vector), np.zeros(())
    for _ in range(steps):
        image = apply(vector)
        image -= previous * beta
        alpha = _dots(vector, image)
        image -= vector * alpha
        image = project(image)
        beta = np.sqrt(_dots(image, image))
        yield vector, alpha, beta
        image /= beta + (beta == 0)
        previous, vector = vector, image


def _dots(x: Array, y: Array) -> Array:
    """Return the inner product of two vectors, or of each pair of columns."""
    return np.einsum("i...,i...->...", x, y)


def tridiagonals(apply: Map, probes: Array, project: Map, steps: int) -> list[tuple[Array, Array]]:
    """Return the diagonal and the off-diagonal, `steps` entries each, for each column."""
    run = progress(recurrence(apply, probes, steps, project), "Probing", steps)
    alphas, betas = np.array([entries for _, *entries in run]).transpose(1, 2, 0)
    # A probe that lies in a small invariant subspace ends early.
    spent = betas <= 1e-15 * abs(alphas).max(axis=1, keepdims=True)
    lengths = np.where(spent.any(axis=1), spent.argmax(axis=1) + 1, steps)
    return [(a[:k], b[:k]) for a, b, k in zip(alphas, betas, lengths, strict=True)]


def ritz(alpha: Array, beta: Array, first: int, last: int) -> tuple[Array, Array]:
    """Return the eigenpairs first to last of the tridiagonal matrix, which omits the last beta."""
    scale = abs(alpha).max() or 1.0
    values, vectors = linalg.eigh_tridiagonal(
        alpha / scale, beta[:-1] / scale, select="i", select_range=(first, last), tol=1e-18
    )
    return values * scale, vectors


def gauss(alpha: Array, beta: Array) -> tuple[Array, Array]:
    """Return the nodes of Gauss's rule for a probe, and weights that sum to one."""
    scale = abs(alpha).max()
    nodes, vectors = linalg.eigh_tridiagonal(alpha / scale, beta[:-1] / scale, check_finite=False)
    return nodes * scale, vectors[0] ** 2


def lobatto(alpha: Array, beta: Array, low: float, high: float) -> tuple[Array, Array]:
    """Return the rule that has nodes at `low` and `high`, which enclose the spectrum.

    For 1/(λ − s) with s outside, it errs on the other side from Gauss's rule (Golub and Meurant,
    "Matrices, moments and quadrature").
    """
    ends = np.array([low, high])
    pivots = alpha[0] - ends
    for diagonal, off in zip(alpha[1:], beta[:-1], strict=True):
        pivots = diagonal - ends - off * (off / pivots)
    square = (high - low) / (1 / pivots[0] - 1 / pivots[1])
    return gauss(np.append(alpha, low + square / pivots[0]), np.r_[beta[:-1], square**0.5, 0])
