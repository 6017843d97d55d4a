"""The eigenvalues of any square matrix, one strongly connected component at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.sparse import csgraph

from optlti.core import checks
from optlti.core.checks import Array
from optlti.core.progress import progress
from optlti.numerics import exact
from optlti.numerics.poles import EPS, exact_poles
from optlti.numerics.triangular import scaling
from optlti.spectra.matrices import repeated
from optlti.spectra.matrices.eigen import RESOLUTION
from optlti.spectra.matrices.polishing import polished

#: The most rows of a component whose eigenvalues come from its exact polynomial, where floats
#: scatter them a little, and where they scatter them widely.
_QUICK_EXACT, MAX_EXACT = 60, 300

#: The most rows from which repeated eigenvalues are deflated, at some dozens of SVDs.
_MAX_STAIRCASE = 1500

#: The most entries that the polishing of scattered eigenvalues may update.
_MOST_WORK = 5e10

#: Floats serve for an eigenvalue up to this condition number, and for a slow one up to the second.
_CONDITION, _HARMLESS = 1e5, 1e3


class Eigen(NamedTuple):
    """The eigenvalues of a matrix, its eigenvectors V and V⁻¹, and the condition of each."""

    values: Array
    vectors: Array
    inverse: Array
    conditions: Array


class Rounded(NamedTuple):
    """Eigenvalues of M as floats give them, the condition of each, and the exact multiplicities."""

    M: Array
    values: Array
    conditions: Array
    repeats: repeated.Repeats

    def only(self, which: Array) -> "Rounded":
        """Return some of the values."""
        return self._replace(values=self.values[which], conditions=self.conditions[which])


def decomposed(M: Array) -> Eigen:
    """Return the decomposition; the conditions are huge or infinite where M is defective."""
    checks.fits("The eigenvectors", 6 * M.size, "Analyse a smaller part of the network.")
    values, V = np.linalg.eig(M)
    first, real = np.flatnonzero(values.imag > 0), V.real.copy()
    real[:, first + 1] = V[:, first].imag  # the same span, at a quarter of the work
    factors, pivots, _ = linalg.lapack.dgetrf(real)
    inverse, singular = linalg.lapack.dgetri(factors, pivots, lwork=64 * len(M))
    if singular:  # `dgetrf` may overlook a pivot that has underflowed
        return Eigen(values, V, np.full(M.shape, np.inf), np.full(len(M), np.inf))
    with np.errstate(all="ignore"):
        inverse = inverse.astype(V.dtype)
        if len(first):
            inverse[first] = (inverse[first] - 1j * inverse[first + 1]) / 2
            inverse[first + 1] = inverse[first].conj()
        return Eigen(values, V, inverse, np.nan_to_num(np.linalg.norm(inverse, axis=1), nan=np.inf))


def is_normal(M: Array, found: Eigen | None = None) -> bool:
    """Return whether the eigenvectors of M are those of its transpose too, to within rounding."""
    values, V, _, _ = found or decomposed(M)
    own, other = (abs(X @ V - V * w).max() for X, w in ((M, values), (M.T, values.conj())))
    return bool(other <= 8 * own + 64 * EPS * abs(values).max())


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
    M = block.toarray()
    whole = decomposed(reduced := deflated(M) if has_zero else M)
    values, conditions = whole.values.astype(complex), whole.conditions
    if not has_zero and conditions.max() > _CONDITION:  # it may only be the units of the states
        scale = scaling(M)[:, None]
        with np.errstate(all="ignore"):
            sides = whole.vectors / scale, whole.inverse.T * scale
            conditions = np.fmin(conditions, np.prod(np.linalg.norm(sides, axis=1), axis=0))
    # A slow eigenvalue needs digits of its own, where more than its size costs it some.
    slowness = 1 / (100 * abs(values) / (abs(values).max() or 1) + EPS)
    with np.errstate(over="ignore"):
        conditions = conditions * np.where(conditions > _HARMLESS, slowness.clip(1), 1)
    rounded = Rounded(reduced, values, conditions, repeated.Repeats(block, has_zero))
    if conditions.max() <= _CONDITION or len(M) > _QUICK_EXACT:
        for attempt in (_in_floats, _with_repeated):
            if (found := attempt(rounded)) is not None:
                return found, whole
    if len(M) > MAX_EXACT:
        raise ValueError(
            f"Rounding decides the eigenvalues of a strongly connected part of over {MAX_EXACT} "
            "nodes, where exact arithmetic stops. Analyse a smaller one."
        )
    entries = exact.rationals(M)
    if has_zero:
        entries[np.diag_indices(len(M))] -= entries.sum(axis=1)
    return exact_poles(exact.charpoly(entries).right_shift(has_zero), True).values, whole


def _in_floats(rounded: Rounded) -> Array | None:
    """Return the values with each repeated one at its mean, or None if rounding scatters others."""
    M, values, conditions, repeats = rounded
    values, size = values.astype(complex), abs(values).max(initial=0)
    scales = np.where(conditions > _HARMLESS, np.minimum(100 * abs(values), size), size)
    values.imag[abs(values.imag) <= 30 * EPS * np.minimum(conditions, _CONDITION) * scales] = 0
    if not len(doubtful := np.flatnonzero(conditions > _CONDITION)):
        return values
    radii = np.minimum(30 * EPS * conditions[doubtful], 1e-2) * size
    near = abs(values[doubtful, None] - values[doubtful]) <= np.minimum.outer(radii, radii)
    cluster = csgraph.connected_components(near)[1]
    means = np.array([values[doubtful[cluster == k]].mean() for k in range(cluster.max() + 1)])
    counts = np.bincount(cluster)
    single = (counts > 1) & (counts < 50)  # whether a cluster may be one eigenvalue
    for k in np.flatnonzero(counts >= 50):  # so many only if each has its own eigenvector
        shifted = M - np.real_if_close(means[k]) * np.eye(len(M))
        single[k] = len(M) - np.linalg.matrix_rank(shifted, 1e3 * EPS * size) >= counts[k]
    spreads = np.zeros(len(means))
    np.maximum.at(spreads, cluster, abs(values[doubtful] - means[cluster]))
    single &= spreads < 1e-3 * size
    # Slow nodes in a cycle look just like one eigenvalue that rounding has scattered.
    wide = np.flatnonzero(single & (counts < 50) & (spreads > 1e-7 * abs(means)))
    members = abs(values - means[wide, None]) <= 1.001 * spreads[wide, None]
    if len(wide):
        single[wide] = repeats.include(members.sum(axis=1), _repeats(values[~members.any(axis=0)]))
    tight = single[cluster]
    values[doubtful[tight]] = means[cluster[tight]]  # rounding keeps the mean of a cluster
    return values if (tight | (conditions[doubtful] < 100 * _CONDITION)).all() else None


def _repeats(values: Array) -> Array:
    """Return how often each distinct value occurs, as far as floats tell."""
    same = abs(values[:, None] - values) <= 2e-7 * abs(values)
    return np.bincount(csgraph.connected_components(sparse.csr_array(same))[1])


def _with_repeated(rounded: Rounded) -> Array | None:
    """Return the eigenvalues, if floats serve for all but those that equal degrees repeat."""
    M, repeats = rounded.M, rounded.repeats
    known, is_large = repeats.known(), repeats.block.shape[0] > MAX_EXACT
    certain = np.repeat(list(known), list(known.values()))
    for value, count in known.items():
        rounded = rounded.only(np.argsort(abs(rounded.values - value))[count:])
    if is_large and rounded.conditions.max(initial=0) < 100 * _CONDITION:
        found = _in_floats(rounded)
    else:
        found = _polished(rounded, certain)
    deflates = found is None and known and is_large and len(M) <= _MAX_STAIRCASE
    if deflates and (rest := repeated.without(M, known)) is not None:
        values, _, _, conditions = decomposed(rest)
        found = _in_floats(Rounded(rest, values, conditions, repeats))
    return None if found is None else np.r_[certain, found]


def _polished(rounded: Rounded, certain: Array) -> Array | None:
    """Find the scattered values anew, unless exact arithmetic would be quicker."""
    block, sound = rounded.repeats.block, rounded.conditions <= _CONDITION
    kept, n = _in_floats(rounded.only(sound)), block.shape[0]
    known = np.r_[certain, kept, np.zeros(n - len(rounded.M))]
    found = polished(block, known, rounded.values[~sound], min(2 * n**4, _MOST_WORK))
    return None if found is None else np.r_[kept, found]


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
