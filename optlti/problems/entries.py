"""Turn a matrix, as a user has it, into a clean symmetric one."""

import math
import os
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator

from optlti.core import checks
from optlti.core.checks import Array, Entries
from optlti.problems import rounding
from optlti.spectra.base import MAX_SCALE
from optlti.spectra.matrices.eigen import RESOLUTION

#: A DataFrame is array-like too.
MatrixLike: TypeAlias = ArrayLike | sparse.sparray | sparse.spmatrix | LinearOperator

#: The most rows of a sparse matrix or an operator.
MAX_ROWS = 100_000_000


class Reading(NamedTuple):
    """A float64 copy of a square matrix, a table's labels, and the epsilon of the given type."""

    matrix: Entries
    labels: Sequence[Hashable] | None
    eps: float


def read(name: str, value: Any) -> Reading:
    """Return a square matrix as an array or in CSR."""
    if isinstance(value, str | bytes | os.PathLike):
        raise TypeError(
            f"{name} must be a matrix, not {value!r}. Read a file with SciPy, NetworkX or pandas "
            "first, for example with `scipy.io.mmread`."
        )
    if sparse.issparse(value):
        require_square(name, value.shape)
        return Reading(sparse_copy(name, value), None, rounding.epsilon([value.dtype]))
    if len(getattr(value, "shape", ())) == 2:
        require_square(name, value.shape)
        checks.fits(name, value.shape[0] ** 2, "Give it as a sparse matrix or a LinearOperator.")
    labels = None
    if hasattr(value, "columns") and hasattr(value, "loc"):
        labels = list(value.index)
        if value.index.is_unique and set(labels) == set(value.columns):
            value = value.loc[:, labels]
    matrix = np.atleast_2d(checks.real_array(name, value))
    require_square(name, matrix.shape)
    require_scale(name, matrix)
    dtypes = [np.asarray(value).dtype] if labels is None else value.dtypes
    return Reading(matrix, labels, rounding.epsilon(dtypes))


def sparse_copy(name: str, value: sparse.sparray | sparse.spmatrix) -> sparse.csr_array:
    """Return a sparse matrix of any format and type in float64 CSR."""
    checks.whole(f"The number of rows of {name}", value.shape[0], most=MAX_ROWS)
    listed = value.tocoo()
    data = checks.real_array(name, listed.data, most=math.inf)
    require_scale(name, data)
    matrix = sparse.csr_array((data, (listed.row, listed.col)), shape=value.shape)
    matrix.eliminate_zeros()
    if value.dtype == bool:
        matrix.data[:] = 1
    return matrix


def require_square(name: str, shape: tuple[int, ...]) -> None:
    """Refuse any shape but n×n, with n from 1 to the limit."""
    if 0 in shape:
        raise ValueError(f"{name} is empty; give a matrix with at least one row.")
    if len(shape) != 2 or shape[0] != shape[1]:
        raise ValueError(
            f"{name} has shape {shape}, but must be square. Give eigenvalues to `spectrum`, data X "
            "as X.T @ X, and a list of edges as `networkx.Graph(edges)`."
        )
    if shape[0] > MAX_ROWS:
        raise ValueError(
            f"{name} has {shape[0]:,} rows, past the limit of {MAX_ROWS:,}. If these are node "
            "identifiers, number the nodes consecutively."
        )


def require_scale(name: str, values: Array) -> None:
    """Refuse entries whose squares would overflow or vanish."""
    largest = max(values.max(initial=0), -values.min(initial=0))
    if largest and not 1 / MAX_SCALE <= largest <= MAX_SCALE:
        raise ValueError(
            f"{name} has entries of size {largest:g}, past the limits of {1 / MAX_SCALE:g} and "
            f"{MAX_SCALE:g}. Rescale the problem."
        )


def symmetric(matrix: Entries, eps: float, complaint: str, of_graph: bool) -> Entries:
    """Return the symmetric part of a matrix that is symmetric up to rounding.

    A Hessian's entry is judged against its row and column, since it may be what is left of a
    cancellation, or a finite difference. An edge counts however light it is beside its neighbours,
    so a graph is allowed less, and a one-way edge only if the other edges show such rounding too.
    """
    is_dense = isinstance(matrix, np.ndarray)
    if linalg.issymmetric(matrix) if is_dense else not (matrix != matrix.T).sum():
        return matrix
    error = rounding.tolerance(matrix, eps)
    if of_graph:
        two_way = error / 10
        one_way = min(two_way, RESOLUTION + 100 * _two_way_mismatch(matrix))
    else:
        two_way, one_way = error and rounding.SINGLE, error / 10
    for rows, columns, entry, opposite, size in _pairs(matrix):
        allowed = np.where(
            (entry == 0) | (opposite == 0), one_way * size, two_way * size + error * abs(entry)
        )
        if (uneven := abs(entry - opposite) > allowed).any():
            i, j = (np.broadcast_to(index, uneven.shape)[uneven][0] for index in (rows, columns))
            where = (
                f"entry ({i}, {j}) is {matrix[i, j]:.12g}, but ({j}, {i}) is {matrix[j, i]:.12g}"
            )
            raise ValueError(complaint.format(where))
    mean = matrix + matrix.T
    mean /= 2
    return mean if is_dense else sparse.csr_array(mean)


def _two_way_mismatch(matrix: Entries) -> float:
    """Return the largest difference between opposite nonzero entries, relative to their rows."""
    largest = 0.0
    for *_, entry, opposite, size in _pairs(matrix):
        both = (entry != 0) & (opposite != 0)
        largest = (abs(entry - opposite)[both] / size[both]).max(initial=largest)
    return largest


def _pairs(matrix: Entries) -> Iterator[tuple[Array, Array, Array, Array, Array]]:
    """Yield batches of i, j, the entries (i, j) and (j, i), and the size of those two rows."""
    if isinstance(matrix, np.ndarray):
        root = np.sqrt(np.maximum(matrix.max(axis=1), -matrix.min(axis=1)))
        index = np.arange(len(matrix))
        for start in range(0, len(matrix), 32):
            band, later = slice(start, start + 32), slice(start, None)
            size = np.outer(root[band], root[later])
            yield index[band, None], index[later], matrix[band, later], matrix[later, band].T, size
    else:
        root = np.sqrt(abs(matrix).max(axis=1).toarray().ravel())
        i, j = (matrix - matrix.T).nonzero()
        yield i, j, matrix[i, j], matrix[j, i], root[i] * root[j]
