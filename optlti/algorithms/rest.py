"""The states in which an open loop stands still, in exact rationals."""

import numpy as np
from scipy import linalg

from optlti.algorithms.algorithm import Algorithm
from optlti.core.checks import Array
from optlti.numerics import exact
from optlti.numerics.exact import Exact
from optlti.numerics.poles import EPS
from optlti.numerics.triangular import balanced, scaling


def _moved(algorithm: Algorithm) -> Array:
    """Return the matrix that gives the change of the state."""
    A = algorithm.parts[0]
    return A if algorithm.continuous else A - np.eye(len(A), dtype=object)


def rest_state(algorithm: Algorithm) -> Array:
    """Return the state in which a method stands still at a zero gradient, with query 1."""
    if algorithm.iterates:
        return with_filters(algorithm, exact.rationals(np.ones((algorithm.iterates, 1))))[:, 0]
    n, query = algorithm.order, algorithm.parts[2][:1]
    equations = np.block([[_moved(algorithm), exact.zeros(n, 1)], [query, np.array([[Exact(1)]])]])
    (rows, pivots), state = exact.echelon(equations), exact.zeros(1, n)[0]
    state[pivots] = rows[:, -1]
    return state


def with_filters(algorithm: Algorithm, first: Array) -> Array:
    """Add rows for the later states, which have come to rest on the `first` if they can."""
    moved, n = _moved(algorithm), len(first)
    later = -moved[n:, :n] @ first
    if any(later.flat):
        rows, pivots = exact.echelon(np.hstack([moved[n:, n:], later]))
        later = exact.zeros(*later.shape)
        if pivots[-1] < len(later):  # else an integrator among them never rests
            later[pivots] = rows[:, len(later) :]
    return np.vstack([first, later])


def still_states(algorithm: Algorithm) -> Array:
    """Return columns that span the states which stay as they are, up to the rounding of A.

    That may be relative to each entry, as in a companion form, or to the largest. Floats only
    choose the equations to drop and the states to fix.
    """
    moved, n = _moved(algorithm), algorithm.order
    if n == 1 or not any(moved.flat):  # a lone state's output is all that there is to it
        return exact.rationals(np.eye(n))
    sizes = abs(algorithm.parts[0].astype(float)) + np.eye(n) * (not algorithm.continuous)
    dropped, fixed = _singular(_evened(moved.astype(float), sizes), n)
    most = algorithm.widths[2]
    if len(fixed) < most and len(fixed) < (most := min(most, _integrators(moved, sizes))):
        by_largest = _singular(moved.astype(float) / (sizes.max() or 1), most)
        dropped, fixed = max((dropped, fixed), by_largest, key=lambda found: len(found[0]))
    order = np.r_[np.delete(np.arange(n), fixed), fixed]
    rows, pivots = exact.echelon(np.delete(moved, dropped, axis=0)[:, order])
    free, still = np.delete(np.arange(n), pivots), exact.rationals(np.eye(n))
    still[pivots] = -rows
    return still[order.argsort()][:, free]


def _evened(matrix: Array, sizes: Array) -> Array:
    """Scale the rows and the columns of a matrix until the largest of its `sizes` in each is 1."""
    both = balanced(np.array([sizes, matrix]), scaling(sizes))
    for axis in 1, 0:
        largest = both[0].max(axis=axis, keepdims=True)
        both /= largest + (largest == 0)
    return both[1]


def _integrators(moved: Array, sizes: Array) -> int:
    """Count the poles whose polynomial is a power but for rounding, which scatters them."""
    poles = exact.nearest(exact.eigenvalues(moved))
    poles = poles[abs(poles).argsort()] / (max(abs(poles).max(), sizes.diagonal().max()) or 1)
    is_power = [abs(np.poly(poles[: k + 1])[1:]).max() <= 1e-13 for k in range(len(poles))]
    return int(np.flatnonzero([True, *is_power])[-1])


def _singular(matrix: Array, most: int) -> tuple[Array, Array]:
    """Return up to the `most` rows, and as many columns, that the others give but for rounding."""
    left, values, right = np.linalg.svd(matrix)
    count = min(int((values <= 8 * len(matrix) * EPS).sum()), most)
    rows, columns = (linalg.qr(x[::-1][: count or 1], pivoting=True)[-1] for x in (left.T, right))
    return rows[:count], columns[:count]
