"""Products of large matrices that skip their zeros, as those of a triangle or a band."""

import numpy as np

from optlti.core.checks import Array

#: The side of a tile. Smaller ones would skip more, but BLAS is slower on them.
_TILE = 100


def times(A: Array, B: Array) -> Array:
    """Return A @ B, for two matrices or two batches of them."""
    if not type(A) is type(B) is np.ndarray or min(*A.shape[-2:], B.shape[-1]) < 2 * _TILE:
        return A @ B
    left, right = _occupied(A), _occupied(B)
    first, last = right.argmax(axis=1), right.shape[1] - right[:, ::-1].argmax(axis=1)
    left &= right.any(axis=1)
    if (left * (last - first)).sum() > 0.7 * left.size * right.shape[1]:
        return A @ B
    batch = np.broadcast_shapes(A.shape[:-2], B.shape[:-2])
    found = np.zeros((*batch, A.shape[-2], B.shape[-1]), np.result_type(A, B))
    for k in np.flatnonzero(left.any(axis=0)):
        used = np.flatnonzero(left[:, k])
        rows, inner, columns = (
            slice(_TILE * start, _TILE * stop)
            for start, stop in ((used[0], used[-1] + 1), (k, k + 1), (first[k], last[k]))
        )
        found[..., rows, columns] += A[..., rows, inner] @ B[..., inner, columns]
    return found


def _occupied(X: Array) -> Array:
    """Mark the tiles that hold something in any matrix of a batch."""
    marks = (X != 0).reshape(-1, *X.shape[-2:]).any(axis=0)
    rows = [marks[start : start + _TILE].any(axis=0) for start in range(0, len(marks), _TILE)]
    return np.logical_or.reduceat(rows, range(0, X.shape[-1], _TILE), axis=1)
