"""The eigenvalues of a strongly connected part, by the cheapest way that rounding leaves sound."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from optlti.core.checks import Array, RoundingError
from optlti.numerics import exact
from optlti.numerics.poles import EPS, exact_poles
from optlti.numerics.triangular import scaling
from optlti.spectra.matrices import repeated
from optlti.spectra.matrices.eigenvectors import Eigen, decomposed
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


class Placed(NamedTuple):
    """Eigenvalues of M as floats give them, the condition of each, and the exact multiplicities."""

    M: Array
    values: Array
    conditions: Array
    repeats: repeated.Repeats

    def only(self, which: Array) -> "Placed":
        """Return some of the values."""
        return self._replace(values=self.values[which], conditions=self.conditions[which])


def gathered(block: sparse.csr_array, M: Array, whole: Eigen) -> Array:
    """Return the eigenvalues of M, which is the block, or that without its zero."""
    n, has_zero = block.shape[0], len(M) < block.shape[0]
    conditions = _conditions(whole, None if has_zero else M)
    placed = Placed(M, whole.values, conditions, repeated.Repeats(block, has_zero))
    if conditions.max() <= _CONDITION or n > _QUICK_EXACT:
        for attempt in (_in_floats, _with_repeated):
            if (found := attempt(placed)) is not None:
                return found
    if n > MAX_EXACT:
        raise RoundingError(
            f"Rounding decides the eigenvalues of a strongly connected part of over {MAX_EXACT} "
            "nodes, where exact arithmetic stops. Analyse a smaller one."
        )
    entries = exact.rationals(block.toarray())
    if has_zero:
        entries[np.diag_indices(n)] -= entries.sum(axis=1)
    return exact_poles(exact.charpoly(entries).right_shift(has_zero), True).values


def _conditions(whole: Eigen, scalable: Array | None) -> Array:
    """Return how hard each eigenvalue is for floats to place."""
    sizes, conditions = abs(whole.values), whole.conditions
    with np.errstate(all="ignore"):
        if scalable is not None and conditions.max() > _CONDITION:  # it may only be the units
            scale = scaling(scalable)[:, None]
            sides = whole.vectors / scale, whole.inverse.T * scale
            conditions = np.fmin(conditions, np.prod(np.linalg.norm(sides, axis=1), axis=0))
        # A slow eigenvalue needs digits of its own, where more than its size costs it some.
        slowness = 1 / (100 * sizes / (sizes.max() or 1) + EPS)
        return conditions * np.where(conditions > _HARMLESS, slowness.clip(1), 1)


def _in_floats(placed: Placed) -> Array | None:
    """Return the values with each repeated one at its mean, or None if rounding scatters others."""
    M, values, conditions, repeats = placed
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


def _with_repeated(placed: Placed) -> Array | None:
    """Return the eigenvalues, if floats serve for all but those that equal degrees repeat."""
    M, repeats = placed.M, placed.repeats
    known, is_large = repeats.known(), repeats.block.shape[0] > MAX_EXACT
    certain = np.repeat(list(known), list(known.values()))
    for value, count in known.items():
        placed = placed.only(np.argsort(abs(placed.values - value))[count:])
    if is_large and placed.conditions.max(initial=0) < 100 * _CONDITION:
        found = _in_floats(placed)
    else:
        found = _polished(placed, certain)
    deflates = found is None and known and is_large and len(M) <= _MAX_STAIRCASE
    if deflates and (rest := repeated.without(M, known)) is not None:
        values, _, _, conditions = decomposed(rest)
        found = _in_floats(Placed(rest, values, conditions, repeats))
    return None if found is None else np.r_[certain, found]


def _polished(placed: Placed, certain: Array) -> Array | None:
    """Find the scattered values anew, unless exact arithmetic would be quicker."""
    block, sound = placed.repeats.block, placed.conditions <= _CONDITION
    kept, n = _in_floats(placed.only(sound)), block.shape[0]
    known = np.r_[certain, kept, np.zeros(n - len(placed.M))]
    found = polished(block, known, placed.values[~sound], min(2 * n**4, _MOST_WORK))
    return None if found is None else np.r_[kept, found]
