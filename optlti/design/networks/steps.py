"""What the two interior-point methods share: the Newton system, and the longest step."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
from scipy import linalg

from optlti.core.checks import Array


def step_length(x: Array, step: Array) -> float:
    """Return the share of the step, up to all of it, that keeps x positive."""
    return 1 / max(1, (-step / np.where(x > 0, x, 1)).max() / 0.99)


def solver(H: Array, diagonal: Array, border: Array | None) -> Callable[[Array], Array]:
    """Return the solver of (H + diagonal)·x = b among the x with borderᵀx = 0.

    Only H's lower triangle is read, and its diagonal is overwritten. The matrix is shifted until it
    is positive definite.
    """
    raised = H.diagonal() + diagonal
    sizes = np.maximum(abs(raised), 1e-30 * abs(raised).max()) + 1e-300
    factor = H
    for shift in (0, *(10.0**k for k in range(-14, 13))):
        np.fill_diagonal(H, raised + shift * sizes)
        with suppress(np.linalg.LinAlgError):  # NumPy's, whose threads have just formed H
            factor = np.linalg.cholesky(H.T, upper=True).T
            break

    def solve(b: Array) -> Array:
        return linalg.lapack.dpotrs(factor, b, lower=True)[0]

    if border is None:
        return solve
    level = solve(border)
    share = level / (level @ border)

    def constrained(b: Array) -> Array:
        x = solve(b - border * (share @ b))
        return x - share * (border @ x)

    return constrained
