"""What the two interior-point methods share: factors, the Newton system, and the longest step."""

from functools import cached_property

import numpy as np
from scipy.linalg import blas, lapack
from scipy.sparse.linalg import LinearOperator, cg

from optlti.core.checks import Array, Entries

#: From this many unknowns on, conjugate gradient is mostly quicker than a factorization.
_ITERATIVE = 1200

#: The weight of the barrier of w ≥ 0, beside one on the eigenvalues. At 1 its many terms rule the
#: path, and press the eigenvalues against their limit, where only short steps are possible.
LIGHT = 0.06


def reach(x: Array, step: Array) -> float:
    """Return the multiple of the step, up to ten, that takes some positive x to zero."""
    return 1 / max(0.1, (-step / np.where(x > 0, x, 1)).max())


def step_length(x: Array, step: Array) -> float:
    """Return the share of the step, up to all of it, that keeps x positive."""
    return min(1, 0.99 * reach(x, step))


def times(A: Entries, B: Entries) -> Array:
    """Return A @ B by SciPy's BLAS, like the factors. Its threads and NumPy's stall each other."""
    if not (isinstance(A, np.ndarray) and isinstance(B, np.ndarray)):
        return A @ B
    if B.ndim == 1:
        return blas.dgemv(1, A.T, B, trans=1)
    (first, turn_a), (second, turn_b) = (
        (X, 1) if X.flags.f_contiguous else (X.T, 0) for X in (B, A)
    )
    return blas.get_blas_funcs("gemm", (A, B))(1, first, second, trans_a=turn_a, trans_b=turn_b).T


def inner(A: Array, B: Array) -> float:
    """Return the sum of the products of their entries, by the same BLAS."""
    return float(blas.ddot(A.ravel(), B.ravel()))


def inverted(root: Array) -> Array:
    """Return the inverse of the matrix with this lower Cholesky factor."""
    lower = lapack.dpotri(root, lower=True)[0]
    whole = lower.T + lower
    np.fill_diagonal(whole, lower.diagonal())
    return whole


class Solver:
    """The solver of (H + diagonal)·x = b among the x with borderᵀx = 0.

    Only H's lower triangle is read, and its diagonal is overwritten. The matrix is shifted until it
    is positive definite. If it is known to be, and three digits will do, one `may_iterate`; that
    turns false once a factorization has proved the quicker.
    """

    def __init__(
        self, H: Array, diagonal: Array, border: Array | None, may_iterate: bool = False
    ) -> None:
        self._H, self._raised, self._border = H, H.diagonal() + diagonal, border
        self._sizes = np.maximum(abs(self._raised), 1e-30 * abs(self._raised).max()) + 1e-300
        np.fill_diagonal(H, self._raised)
        self.may_iterate = may_iterate and len(H) >= _ITERATIVE
        if border is not None:
            level = self._free(border)
            self._share = level / (level @ border)

    def __call__(self, b: Array) -> Array:
        """Return x."""
        if (border := self._border) is None:
            return self._free(b)
        x = self._free(b - border * (self._share @ b))
        return x - self._share * (border @ x)

    def _free(self, b: Array) -> Array:
        if self.may_iterate:
            H, unit = self._H, self._sizes**-0.5
            scaled = LinearOperator(
                H.shape, lambda x: unit * blas.dsymv(1, H.T, unit * x), dtype=float
            )
            x, failed = cg(scaled, unit * b, rtol=1e-3, maxiter=max(len(H) // 35, 50))
            self.may_iterate = not failed
            if not failed:
                return unit * x
        return blas.dtrsv(self._factor, blas.dtrsv(self._factor, b, trans=1))

    @cached_property
    def _factor(self) -> Array:
        for shift in (0, *(10.0**k for k in range(-14, 13))):
            np.fill_diagonal(self._H, self._raised + shift * self._sizes)
            root, failed = lapack.dpotrf(self._H.T, clean=False)
            if not failed:
                break
        return root
