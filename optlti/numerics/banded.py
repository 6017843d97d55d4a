"""The steady covariance of a system whose triangle T is sparse."""

import numpy as np
from scipy import sparse
from scipy.linalg import get_lapack_funcs

from optlti.core.checks import Array
from optlti.numerics.lyapunov import solver
from optlti.numerics.poles import Poles

#: The widest band for which banded solves beat dense products.
_WIDEST = 64


def _band_of(T: sparse.csr_array) -> Array | None:
    """Return the diagonals of an upper triangle as LAPACK takes them, unless they are too many."""
    entries = T.tocoo()
    if (width := int((entries.col - entries.row).max(initial=0))) > _WIDEST:
        return None
    band = np.zeros((width + 1, T.shape[0]), dtype=T.dtype, order="F")
    band[width + entries.row - entries.col, entries.col] = entries.data
    return band


def covariance(T: sparse.csr_array, poles: Poles, W: Array) -> Array:
    """Return the steady covariance under W for a sparse, upper triangular T with these poles.

    If T is a narrow band, each row of the result takes one banded solve.
    """
    images, plus_one = (x[0] if np.iscomplexobj(T) else x[0].real for x in poles.half_plane())
    if (band := _band_of(other := T.conj())) is None:
        if poles.continuous:
            return solver(T.toarray(), True)(W)
        gaps = -(images[:, None] + images.conj()) * np.outer(plus_one, plus_one.conj()) / 2
        return _stein(T, other, W, gaps)
    width, n = len(band) - 1, T.shape[0]
    X, solve = W.astype(T.dtype), get_lapack_funcs("tbtrs", (band,))
    for i in reversed(range(n)):
        stored = slice(T.indptr[i], T.indptr[i + 1])
        later = T.indices[stored] > i
        known, sums = T.data[stored][later] @ X[T.indices[stored][later]], images[i] + images.conj()
        if poles.continuous:
            shifted, shifted[width] = -band, -sums
        else:  # 1 − z·conj(w), without its cancellation
            shifted, known = -band[width, i].conjugate() * band, other @ known
            shifted[width] = -sums * plus_one[i] * plus_one.conj() / 2
        X[i] = solve(shifted, X[i] + known)[0]
    return X


def _stein(S: sparse.csr_array, T: sparse.csr_array, W: Array, gaps: Array) -> Array:
    """Solve X − SXTᵀ = W for triangles by halves; `gaps` holds each 1 − S[i, i]·T[j, j].

    A map to the half plane would lose every digit where the nodes amplify.
    """
    if len(W) < W.shape[1]:
        return _stein(T, S, W.T, gaps.T).T
    if len(W) > _WIDEST:
        k = len(W) // 2
        lower = _stein(S[k:, k:], T, W[k:], gaps[k:])
        return np.vstack([_stein(S[:k, :k], T, W[:k] + S[:k, k:] @ lower @ T.T, gaps[:k]), lower])
    X, S, T = W.astype(S.dtype, order="C"), S.toarray(), T.toarray()
    solve = get_lapack_funcs("trtrs", (X,))
    for i in reversed(range(len(S))):
        np.fill_diagonal(shifted := -S[i, i] * T, gaps[i])
        X[i] = solve(shifted.T, X[i] + T @ (S[i, i + 1 :] @ X[i + 1 :]), lower=1, trans=1)[0]
    return X
