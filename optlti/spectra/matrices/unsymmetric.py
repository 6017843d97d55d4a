"""The eigenvalues of any square matrix, one strongly connected component at a time."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from optlti.core import checks
from optlti.core.checks import Array
from optlti.core.progress import progress
from optlti.numerics.poles import EPS
from optlti.spectra.matrices.eigen import RESOLUTION
from optlti.spectra.matrices.eigenvectors import Eigen, decomposed
from optlti.spectra.matrices.scattered import gathered


def deviations(x: Array, back: bool = False) -> Array:
    """Return the coordinates of columns in an orthonormal basis of those with a mean of zero.

    The basis is a reflection, less its first column. With `back`, x holds such coordinates.
    """
    x = np.concatenate([0 * x[:1], x]) if back else x
    v = np.ones(len(x))
    v[0] += np.sqrt(len(x))
    return (x - np.multiply.outer(v, 2 / (v @ v) * (v @ x)))[int(not back) :]


def deflated(laplacian: Array) -> Array:
    """Return a Laplacian on the deviations from the average, which leaves out its zero."""
    return deviations(deviations(laplacian).T).T


def components(M: sparse.csr_array) -> tuple[Array, Array]:
    """Return the strongly connected component of each row, and those that look at no other."""
    count, owner = csgraph.connected_components(M, connection="strong")
    i, j = M.nonzero()
    return owner, np.setdiff1d(np.arange(count), owner[i[owner[i] != owner[j]]])


def blocks(M: sparse.csr_array, owner: Array) -> Iterator[tuple[int, sparse.csr_array]]:
    """Yield each part that owns several rows, and its diagonal block."""
    sizes = np.bincount(owner)
    members = np.split(np.argsort(owner, kind="stable"), sizes.cumsum()[:-1])
    for part in progress(np.flatnonzero(sizes > 1).tolist(), "components"):
        checks.fits("A connected part", 6 * sizes[part] ** 2, "Analyse a smaller one.")
        yield part, M[members[part]][:, members[part]]


def eigenvalues(M: sparse.csr_array, is_network: bool) -> tuple[Array, Eigen | None]:
    """Return them, without a network's zero, and the whole decomposition if that came with them."""
    owner, closed = components(M)
    sizes, root = np.bincount(owner), closed[0] if is_network else -1
    found, whole = [M.diagonal()[(sizes[owner] == 1) & (owner != root)]], None
    for part, block in blocks(M, owner):
        values, whole = _of_component(block, part == root)
        found.append(values)
    values = np.concatenate(found).astype(complex)
    computed = values[len(found[0]) :].view(float)
    computed[abs(computed) <= RESOLUTION * abs(values).max()] = 0  # what rounding left of a zero
    return values if values.imag.any() else values.real, whole if len(sizes) == 1 else None


def _of_component(block: sparse.csr_array, has_zero: bool) -> tuple[Array, Eigen | None]:
    if (similar := _symmetrized(block)) is not None:
        values = np.linalg.eigvalsh(similar)
        return np.delete(values, abs(values).argmin()) if has_zero else values, None
    M = deflated(block.toarray()) if has_zero else block.toarray()
    whole = decomposed(M)
    return gathered(block, M, whole), whole


def _symmetrized(block: sparse.csr_array) -> Array | None:
    """Return the symmetric matrix that a scaling of the states makes of a block, if there is one.

    A chain whose links are stronger one way is such a block, and floats scatter its eigenvalues.
    """
    links, both = block.tocoo(), sparse.csr_array(block.multiply(block.T))
    if both.nnz < block.nnz or both.data.min() <= 0:
        return None
    order, parent = csgraph.breadth_first_order(block, 0)
    rises = np.log(block[order[1:], parent[order[1:]]] / block[parent[order[1:]], order[1:]])
    heights = np.zeros(len(order))
    for node, rise in zip(order[1:].tolist(), rises.tolist(), strict=True):
        heights[node] = heights[parent[node]] + rise
    misfit = (
        np.log(links.data / block[links.col, links.row]) - heights[links.row] + heights[links.col]
    )
    if abs(misfit).max() > 64 * EPS * (1 + abs(heights).max()):
        return None
    return np.sign(block.toarray()) * np.sqrt(both.toarray())
