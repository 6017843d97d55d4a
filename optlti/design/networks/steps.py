"""What the two interior-point methods share: the Newton system, and the longest step."""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.linalg import blas, lapack
from scipy.sparse.linalg import LinearOperator, cg

from optlti.core.checks import Array

#: From this many unknowns on, conjugate gradient is mostly quicker than a factorization.
_ITERATIVE = 1200


def reach(x: Array, step: Array) -> float:
    """Return the multiple of the step, up to ten, that takes some positive x to zero."""
    return 1 / max(0.1, (-step / np.where(x > 0, x, 1)).max())


def step_length(x: Array, step: Array) -> float:
    """Return the share of the step, up to all of it, that keeps x positive."""
    return min(1, 0.99 * reach(x, step))


def solver(
    H: Array, diagonal: Array, border: Array | None, may_iterate: bool = False
) -> Callable[[Array], Array]:
    """Return the solver of (H + diagonal)·x = b among the x with borderᵀx = 0.

    Only H's lower triangle is read, and its diagonal is overwritten. The matrix is shifted until it
    is positive definite. If it is known to be, and three digits will do, one `may_iterate`.
    """
    raised = H.diagonal() + diagonal
    sizes = np.maximum(abs(raised), 1e-30 * abs(raised).max()) + 1e-300
    np.fill_diagonal(H, raised)
    may_iterate, unit = may_iterate and len(H) >= _ITERATIVE, sizes**-0.5
    scaled = LinearOperator(H.shape, lambda x: unit * blas.dsymv(1, H.T, unit * x), dtype=float)

    @cache
    def factor() -> Array:
        for shift in (0, *(10.0**k for k in range(-14, 13))):
            np.fill_diagonal(H, raised + shift * sizes)
            root, failed = lapack.dpotrf(H.T, clean=False)
            if not failed:
                break
        return root

    def solve(b: Array) -> Array:
        nonlocal may_iterate
        if may_iterate:
            x, failed = cg(scaled, unit * b, rtol=1e-3, maxiter=max(len(H) // 25, 50))
            if may_iterate := not failed:
                return unit * x
        return blas.dtrsv(factor(), blas.dtrsv(factor(), b, trans=1))

    if border is None:
        return solve
    level = solve(border)
    share = level / (level @ border)

    def constrained(b: Array) -> Array:
        x = solve(b - border * (share @ b))
        return x - share * (border @ x)

    return constrained
