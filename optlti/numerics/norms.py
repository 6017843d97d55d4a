"""Norms of batches of matrices.

They are taken between NumPy's products, and so by NumPy too. SciPy brings a BLAS of its own, and
the threads of the two stall each other when they take turns.
"""

import math

import numpy as np

from optlti.core.checks import Array
from optlti.numerics.krylov import probe
from optlti.numerics.strips import inner


def spectral_norms(matrices: Array) -> Array:
    """Return the largest singular value of each matrix."""
    if min(matrices.shape[-2:]) == 1:
        return np.hypot.reduce(abs(matrices).reshape(*matrices.shape[:-2], -1), axis=-1)
    if matrices.shape[-2:] == (2, 2) and not np.iscomplexobj(matrices):
        a, b, c, d = (matrices[..., i, j] for i in (0, 1) for j in (0, 1))
        return (np.hypot(a + d, b - c) + np.hypot(a - d, b + c)) / 2
    size = abs(matrices).max(axis=(-2, -1), initial=1e-300)
    with np.errstate(invalid="ignore"):
        X = matrices / size[..., None, None]
    X[~np.isfinite(size)] = 1
    gram = _gram(X.reshape(-1, *X.shape[-2:]))
    return size * np.sqrt(_largest_eigenvalues(gram)).reshape(size.shape)


def strongest(matrix: Array) -> tuple[float, Array]:
    """Return the largest singular value of one matrix, and a vector that it stretches most."""
    size = float(abs(matrix).max())
    if not 0 < size < math.inf:
        return size, matrix[0]
    X = matrix / size
    gram = _gram(X)
    value = np.linalg.eigvalsh(gram)[-1]
    gram.flat[:: len(gram) + 1] -= value * (1 + 1e-13)  # for one step of inverse iteration
    vector = np.linalg.solve(gram, probe(len(gram)))
    vector /= np.linalg.norm(vector)
    return size * math.sqrt(value), vector if len(X) >= X.shape[1] else X.conj().T @ vector


def _adjoint(X: Array) -> Array:
    return X.conj().mT if X.dtype.kind == "c" else X.mT  # one array twice is half the work


def _gram(X: Array) -> Array:
    return _adjoint(X) @ X if X.shape[-2] >= X.shape[-1] else X @ _adjoint(X)


def _largest_eigenvalues(gram: Array) -> Array:
    """Try power iteration first: a high power of a matrix is mostly close to rank one.

    Where a Rayleigh quotient is over half the trace, Temple's inequality bounds its error.
    """
    diagonal = np.einsum("...ii->...i", gram).real
    if diagonal.shape[1] == 2:
        a, d = diagonal.T / 2
        return a + d + np.hypot(a - d, abs(gram[:, 0, 1]))
    trace, v = diagonal.sum(axis=1), gram[np.arange(len(gram)), :, diagonal.argmax(axis=1), None]
    for _ in range(6):
        v = gram @ v / (trace + (trace == 0))[:, None, None]
    v = v / np.maximum(np.linalg.norm(v, axis=1, keepdims=True), 1e-300)
    image = gram @ v
    values = np.vecdot(v[..., 0], image[..., 0]).real
    residual = (abs(image - values[:, None, None] * v) ** 2).sum(axis=(1, 2))
    unsure = residual > 1e-15 * values * (2 * values - trace)
    values[unsure] = np.linalg.eigvalsh(gram[unsure])[:, -1]
    return values


def room_left(X: Array) -> Array | None:
    """Return the Cholesky factor of the conjugate of I − XᴴX, in a lower triangle, if ‖X‖ < 1."""
    return cholesky(-(_adjoint(X) @ X).T, 1)


def cholesky(X: Array, shift: float = 0.0) -> Array | None:
    """Add `shift` to the diagonal of X, and return its factor if it is then positive definite."""
    np.einsum("ii->i", X)[:] += shift
    try:
        factor = np.linalg.cholesky(X)
    except np.linalg.LinAlgError:
        return None
    return factor if factor[-1, -1].real > 0 else None  # LAPACK may pass a NaN


def squared_norms(rows: Array, gramians: Array) -> tuple[Array, Array]:
    """Return trace(rows·gramian·rowsᴴ), and what rounding may have cancelled of it."""
    sizes = np.sqrt(abs(gramians.diagonal(axis1=-2, axis2=-1)))
    rounding = ((abs(rows) @ sizes[..., None]) ** 2).sum(axis=(-2, -1))
    return abs(inner(rows, rows @ gramians)), 1e-15 * rounding


def energies(rows: Array, gramians: Array) -> Array:
    """Return an upper bound on that trace."""
    return np.add(*squared_norms(rows, gramians))


def contracts(A: Array, continuous: bool, growth: float = 0.0) -> Array:
    """Return whether ‖Aᵏ‖, or ‖e^{kA}‖, stays within exp(growth·k) from the start."""
    if continuous:
        return np.linalg.eigvalsh(A + A.conj().mT)[..., -1] <= 2 * growth
    return spectral_norms(A) <= math.exp(growth)
