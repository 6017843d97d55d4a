"""A problem given by its data."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from optlti.core import checks
from optlti.core.checks import Array, Entries
from optlti.problems import entries
from optlti.problems.base import Problem
from optlti.problems.entries import MatrixLike
from optlti.problems.preconditioned import factor, from_hessian
from optlti.problems.quadratic import plus_diagonal
from optlti.problems.samples import Samples
from optlti.spectra.matrices.eigen import NotDefinite


def least_squares(
    X: MatrixLike,
    y: ArrayLike,
    ridge: float = 0.0,
    *,
    preconditioner: MatrixLike | str | None = None,
) -> Problem:
    """Return the problem of minimizing f(x) = ‖Xx − y‖²/2N + ridge·‖x‖²/2 over N samples.

    It is the `quadratic` with the Hessian XᵀX/N + ridge·I, moved to its `.minimizer`. It keeps its
    samples, so a method on it can draw minibatches.

    Parameters
    ----------
    X : array_like, sparse matrix or DataFrame
        A row for each sample and a column for each feature. A DataFrame's columns name the
        coordinates. No intercept is added: centre the data, or give a column of ones.
    y : array_like or Series
        A target for each sample. If X and y both have an index, they are matched by it.
    ridge : float
        The weight of the penalty; scikit-learn's ``Ridge(alpha)`` has ridge = alpha/N.
    preconditioner : "jacobi", array_like, sparse matrix or pandas object, optional
        A positive definite P, or its diagonal; "jacobi" inverts the Hessian's diagonal. A method
        then steps along P∇f.

    Returns
    -------
    Problem

    See Also
    --------
    System.with_minibatch : The noise of a batch of these samples.

    Examples
    --------
    >>> problem = ol.least_squares([[1, 0], [0, 2], [1, 0], [0, 2]], [1, 2, 3, 6])
    >>> problem, problem.minimizer
    (least_squares(4 samples, n=2, m=0.5, L=2), array([2., 2.]))
    """
    if (ridge := checks.real("ridge", ridge)) < 0:
        raise ValueError(f"ridge is {ridge:g}; give zero or more.")
    data, names = _features(X)
    targets, (count, n) = _targets(y, X, data.shape[0]), data.shape
    if count < n and not ridge:
        raise _singular(f"X has {count:,} samples of {n:,} features")
    if isinstance(data, np.ndarray):
        checks.fits("XᵀX", n * n, "Give X as a sparse matrix, or with fewer features.")
    else:
        filled = min(n * n, np.square(np.diff(data.indptr), dtype=float).sum())
        checks.fits("XᵀX", filled, "Give X with fewer features.")
    gram = data.T @ data
    Q = plus_diagonal((gram + gram.T) / (2 * count), ridge)
    entries.require_scale("XᵀX/N + ridge·I", Q.diagonal())
    if Q.diagonal().min() <= 0:
        raise _singular(f"Column {(names or range(n))[int(Q.diagonal().argmin())]!r} of X is zero")
    R = factor(preconditioner, Q, names)
    try:
        return from_hessian(Q, R, names, Samples(data, targets, ridge, Q))
    except NotDefinite:
        raise _singular("The columns of X are linearly dependent, to within rounding") from None


def _singular(cause: str) -> NotDefinite:
    return NotDefinite(
        f"{cause}, so there is no one minimizer. Give a larger `ridge` (which is what weight decay "
        "is), or drop the features that repeat others."
    )


def _features(X: Any) -> tuple[Entries, Sequence[Hashable] | None]:
    if isinstance(X, LinearOperator):
        raise TypeError(
            "`least_squares` needs the rows of X. Give a matrix, or the Hessian to `quadratic`."
        )
    names = list(X.columns) if hasattr(X, "columns") else None
    if names is not None and len(set(names)) < len(names):
        raise ValueError("Some columns of X have the same name; give each its own.")
    if names and all(getattr(kind, "fill_value", None) == 0 for kind in getattr(X, "dtypes", [0])):
        X = X.sparse.to_coo()
    if sparse.issparse(X) and np.ndim(X) == 2:
        data = entries.sparse_copy("X", X)
    else:
        data = np.ascontiguousarray(checks.real_array("X", X))
        data = data[:, None] if data.ndim == 1 else data
        entries.require_scale("X", data)
    if data.ndim != 2 or 0 in data.shape:
        raise ValueError(
            f"X has shape {data.shape}; give a row for each sample and a column for each feature."
        )
    return data, names


def _targets(y: Any, X: Any, count: int) -> Array:
    if hasattr(X, "loc") and hasattr(y, "loc") and not X.index.equals(y.index):
        rows, own = X.index, y.index
        if not (own.is_unique and rows.isin(own).all()):
            raise ValueError(
                "The index of y must hold each label in the index of X once. To match them by "
                "position, give `y.to_numpy()`."
            )
        y = y.loc[rows]
    targets = checks.real_array("y", y.toarray() if sparse.issparse(y) else y)
    if targets.shape not in ((count,), (count, 1)):
        raise ValueError(
            f"y has shape {targets.shape}, but X has {count:,} samples; give one target for each."
        )
    entries.require_scale("y", targets)
    return targets.ravel()
