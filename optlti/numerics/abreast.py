"""The norms of a large response at many times, side by side, without forming it at any.

A block of vectors, one for each time, is multiplied by the powers T, T², T⁴, … that make up its
own time. That is a matrix product for each binary digit, whatever the number of times.
"""

from collections.abc import Sequence

import numpy as np

from optlti.core.checks import Array
from optlti.core.progress import progress
from optlti.numerics.krylov import largest_singular_values
from optlti.numerics.large_norms import Abreast
from optlti.numerics.powers import WORKSPACE
from optlti.numerics.snapshots import Snapshots

#: With fewer rows or columns, or fewer times, it is quicker to form each matrix.
FEWEST, _FEWEST_TIMES = 50, 8

#: A norm that takes more steps than this is left to be formed.
_STEPS = 64


def norms(snapshots: Snapshots, when: Array) -> Array:
    """Return the norm at each of these times."""
    found = quick_norms(snapshots, ticks := snapshots.ticks(when))
    for k in progress(np.flatnonzero(np.isnan(found)).tolist(), "times"):
        found[k] = snapshots.norm_at(ticks[k])
    return found


def suits(snapshots: Snapshots) -> bool:
    """Return whether this way is worth trying. The largest singular values of a band crowd."""
    if isinstance(snapshots.norm, Abreast):
        return True
    is_large = min(snapshots.left.shape[1], snapshots.right.shape[2]) >= FEWEST
    first = 1 << snapshots.powers.first_level
    return is_large and not snapshots.norm.own_sides and len(snapshots.held(first, 0)) == 1


def quick_norms(snapshots: Snapshots, ticks: Sequence[int]) -> Array:
    """Return the norm at each tick, or NaN where it is better had by forming the matrix."""
    if len(ticks) < _FEWEST_TIMES or not suits(snapshots):
        return np.full(len(ticks), np.nan)
    count = 1 + 8 * len(ticks) * snapshots.powers.logs.size // WORKSPACE
    runs = np.array_split(np.array(ticks, object), count)
    return np.hstack([_by_products(snapshots, run.tolist()) for run in progress(runs, "times")])


def _by_products(snapshots: Snapshots, ticks: list[int]) -> Array:
    if isinstance(snapshots.norm, Abreast):
        return snapshots.norm.sizes(np.array([snapshots.held(tick, tick) for tick in ticks]))
    powers, sides = snapshots.powers, (snapshots.left, snapshots.right)
    levels = range(max(ticks).bit_length())
    bits = np.array([[tick >> level & 1 for tick in ticks] for level in levels], bool, ndmin=2)
    powers.power(len(bits) - 1)  # which may take back what the lower ones dropped

    def product(which: Array, x: Array, adjoint: bool) -> Array:
        """The map is x ↦ conj(xᵀ·response), and so is its adjoint but for the transpose."""

        def times(matrix: Array, rows: Array) -> Array:
            return (matrix @ rows.mT).mT if adjoint else rows @ matrix

        rows = times(sides[adjoint], x.T[None])
        for level in levels:
            if (due := bits[level, which]).any():
                rows[:, due] = times(powers.power(level), rows[:, due])
        return powers.rounded(times(sides[not adjoint], rows)[0].T).conj()

    return largest_singular_values(product, len(ticks), sides[0].shape[1], _STEPS)
