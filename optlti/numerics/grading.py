"""Units for the states in which a faint response is not the remainder of far larger terms.

Down a chain that attenuates, the input hardly reaches the states that the output sees. A Schur form
mixes all the states, and its rounding then swamps the response. In the unit √(reach/sight), each
state is reached as well as it is seen, and both sides are about the root of the response.
"""

import numpy as np

from optlti.core.checks import Array
from optlti.numerics.krylov import probe
from optlti.numerics.triangular import Triangular, balanced, scaling, substituted

#: A response below this share of its terms is faint.
FAINT = 1e-5

#: Units may span this many times more than the powers of A do.
_SPANS = 1e4

#: How many random inputs stand for all, and how many frequencies are tried.
_COLUMNS, _FREQUENCIES = 32, 8

#: Every state is taken to be reached and seen by this share, so that each has a unit.
_LEAST = 1e-280


def frequencies(poles: Array) -> Array:
    """Return a few ν that span those of some poles of the half plane."""
    sizes = np.sort(abs(poles).ravel())
    return np.r_[0, sizes[np.linspace(0, len(sizes) - 1, _FREQUENCIES).astype(int)]]


def mixed(side: Array) -> Array:
    """Return a fixed but irregular combination of the columns, whose largest entry is 1."""
    column = side / (abs(side).max() or 1) @ probe(side.shape[1])
    return column / (abs(column).max() or 1)


def is_faint(form: Triangular, left: Array, right: Array) -> bool:
    """Return whether left·(zI − A)⁻¹·right is mostly what cancels in one Schur form."""
    units = form.units[:, 0]
    row, column = mixed(left.T * units[:, None]), mixed(right / units[:, None])
    if abs(row @ column) > 100 * FAINT or not (row.any() and column.any()):
        return False
    form = form.in_complex()
    with np.errstate(all="ignore"):
        nu = 1j * frequencies(form.poles.half_plane()[0])
        gaps = (nu if form.poles.continuous else (1 + nu) / (1 - nu)) - form.poles.values.T
        x = substituted(form.T[0], gaps, (form.inverse[0] * units) @ column[:, None])
        x = x[:, np.isfinite(x).all(axis=0)]  # a loop may have a pole on the boundary
        seen = row / units @ form.basis[0] @ x
    return bool(abs(seen).max(initial=0) < FAINT * abs(x).max(initial=0))


def grading(
    A: Array, left: Array, right: Array, continuous: bool, gain: float = 100
) -> Array | None:
    """Return such units for a stable A, as powers of two, if they shrink the sides by this `gain`.

    Reach and sight are summed by squaring A as it stands, which keeps the digits of small entries.
    """
    units, rng = scaling(A), np.random.default_rng(0)
    power, sides = balanced(A, units), [right / units[:, None], left.T * units[:, None]]
    sides = [side / (abs(side).max() or 1) for side in sides]
    reach, sight = (
        side @ rng.normal(size=(side.shape[1], _COLUMNS))
        + _LEAST * rng.normal(size=(len(A), _COLUMNS))
        for side in sides
    )
    with np.errstate(all="ignore"):
        if continuous:  # Cayley's transform has the same Gramians
            shift = 2 * abs(power).sum(axis=0).max()  # so large that no rows are exchanged
            inverse = np.linalg.inv(np.eye(len(A)) - power / shift)
            power, reach, sight = 2 * inverse - np.eye(len(A)), inverse @ reach, inverse.T @ sight
        for _ in range(64):
            turn = np.linalg.qr(rng.normal(size=(2 * _COLUMNS, _COLUMNS)))[0] * 2**0.5
            pairs = (reach, power @ reach), (sight, power.T @ sight)
            if all((abs(later) <= 1e-3 * _sizes(so_far)).all() for so_far, later in pairs):
                break
            reach, sight = (np.hstack(pair) @ turn for pair in pairs)
            power = power @ power
        scale = 2.0 ** np.round((np.log2(_sizes(reach)) - np.log2(_sizes(sight))) / 2)
        size = abs(sides[0] / scale).max() * abs(sides[1] * scale).max()
    return units * scale[:, 0] if np.isfinite(scale).all() and size * gain < 1 else None


def _sizes(rows: Array) -> Array:
    return np.hypot.reduce(abs(rows), axis=1, keepdims=True)


@np.errstate(all="ignore")
def for_powers(A: Array, grades: Array) -> dict[int, Array]:
    """Return milder units for each matrix of a batch whose `grades` span more than its powers.

    They even out the largest entries that the powers have, which squaring finds in any units.
    """
    which, n = np.flatnonzero(grades > _SPANS), A.shape[-1]
    power, total, sizes = A[which], np.eye(n) + A[which], np.eye(n) + abs(A[which])
    for _ in range(n.bit_length()):
        left = grades[which] > _SPANS * sizes.max(axis=(1, 2))
        which, power, total, sizes = which[left], power[left], total[left], sizes[left]
        power = power @ power
        total = total + power @ total
        sizes = np.maximum(sizes, np.maximum(abs(power), abs(total) / n))
    graded = zip(which.tolist(), sizes, sizes.max(axis=(1, 2)), strict=True)
    return {i: scaling(x + 1 / top) for i, x, top in graded if grades[i] > _SPANS * top}


def evened(A: Array) -> Array:
    """Return the units in which the logarithms of an irreducible A's entries vary least.

    LAPACK's balancing compares neighbours, and so stops short on a long chain or cycle. These
    units make A symmetric in size wherever some do.
    """
    links = (A != 0) & ~np.eye(len(A), dtype=bool)
    logs = np.log2(abs(A), where=links, out=np.zeros(A.shape))
    logs -= links * np.median(logs[links])
    both = links + links.T.astype(float)
    laplacian = np.diag(both.sum(axis=1)) - both
    shifts = np.linalg.solve(laplacian + 1, logs.sum(axis=1) - logs.sum(axis=0))
    return 2.0 ** np.round(shifts.clip(-500, 500))
