"""A limit on the rate as conditions that are smooth in the parameters.

The rate is not: it has a kink where two poles tie, and an infinite slope where they meet, and that
is where its optimum lies. But the poles are within a radius exactly where a polynomial passes the
test of Liénard and Chipart, whose conditions are polynomials in its coefficients.

Each row of coefficients is ascending, and in the half plane w = (z − 1)/(z + 1) if it is discrete.
"""

import math
from functools import cache, lru_cache

import numpy as np

from optlti.core.checks import Array

#: Up to so many poles are all tested; of more, only so many of the slowest.
ORDER, _KEPT = 12, 6

#: Where two complex poles meet at the least rate, two opposite conditions leave no room between
#: them, and a descent can't follow the cusp. They get this much.
_GIVE = 1e-9


def from_poles(poles: Array, continuous: bool) -> Array:
    """Return the coefficients for each row of poles; of a long row, for its slowest few."""
    if poles.shape[1] > ORDER:
        slowness = poles.real if continuous else abs(poles)
        order = np.argsort(-slowness, axis=1, kind="stable")[:, :_KEPT]
        poles, slowness = (np.take_along_axis(x, order, 1) for x in (poles, slowness))
        # Where the cut parts a pair, a real pole that is as slow takes the place of its half.
        is_parted = poles[:, -1] != poles[:, -2].conj()
        poles[:, -1] = np.where(is_parted, slowness[:, -1], poles[:, -1])
    rows = np.zeros((len(poles), poles.shape[1] + 1), dtype=complex)
    rows[:, 0] = 1
    for pole in poles.T[:, :, None]:
        constant, slope = (-pole, 1) if continuous else (1 - pole, 1 + pole)
        rows = rows * constant + np.roll(rows, 1, axis=1) * slope
    return rows


def roots(rows: Array) -> Array:
    """Return the roots of each row; one that is at infinity comes out as merely huge."""
    n = rows.shape[1] - 1
    tiny = 1e-30 * abs(rows).max(axis=1, keepdims=True) + 1e-300
    lead = np.where(rows[:, -1:] == 0, tiny, rows[:, -1:])
    companion = np.zeros((len(rows), n, n), dtype=rows.dtype)
    companion[:, :1] = (-rows[:, -2::-1] / lead)[:, None]
    companion[:, range(1, n), range(n - 1)] = 1
    return np.linalg.eigvals(companion)


def growths(rows: Array, continuous: bool) -> Array:
    """Return the logarithm of the rate of each pole."""
    return _growths(roots(rows), continuous)


def _growths(w: Array, continuous: bool) -> Array:
    if continuous:
        return w.real
    return np.log1p(np.maximum(4 * w.real / np.maximum(abs(1 - w) ** 2, 1e-300), 1e-16 - 1)) / 2


def conditions(
    rows: Array, growth: float, continuous: bool, is_strict: bool = True
) -> tuple[Array, Array]:
    """Return numbers that are positive where the rows have a log rate below `growth`.

    Beside them come the sizes that they would have if nothing cancelled. Unless the growth
    `is_strict`, it may be exceeded by a trifle where complex poles meet.
    """
    if np.iscomplexobj(rows):
        return _on_complex_poles(roots(rows), growth, continuous, is_strict)
    n = rows.shape[1] - 1
    shift = _shift(n, -growth if continuous else math.tanh(-growth / 2), continuous)
    moved, sizes = rows @ shift, abs(rows) @ abs(shift)
    values, scales = [moved], [sizes]
    if n > 2:
        places, present = _hurwitz(n)
        matrices = moved[:, places] * present
        for k in range(n - 1, 1, -2):
            values.append(np.linalg.det(matrices[:, :k, :k])[:, None])
            scales.append(sizes[:, 1 : k + 1].prod(axis=1)[:, None] / math.factorial(k - 1))
    return np.hstack(values).ravel(), np.hstack(scales).ravel() + 1e-300


def _on_complex_poles(
    w: Array, growth: float, continuous: bool, is_strict: bool
) -> tuple[Array, Array]:
    """Limit the three slowest poles of each row; the first two as a pair, where they are close.

    The pair's logarithms are s ± √δ, in which s and δ are smooth even where the poles meet. With
    u = growth − Re s, both are within the limit if u ≥ 0 and |Im δ| ≤ 2u·√(u² − Re δ).
    """
    logs = w if continuous else _growths(w, False) + 1j * np.angle((1 + w) * (1 - w).conj())
    logs = np.take_along_axis(logs, np.argsort(-logs.real)[:, :3], 1)
    size = abs(growth or logs.real.max()) or 1
    each = (growth - logs.real.T) / size
    if len(each) > 1:
        half, u = (logs[:, 0] - logs[:, 1]) / 2, each[:2].mean(axis=0)
        if not continuous:
            half -= 1j * np.pi * np.round(half.imag / np.pi)
        delta = (half / size) ** 2
        square = u * abs(u) - delta.real
        width = 2 * u * np.sqrt(np.maximum(square, 0)) + _GIVE * (not is_strict)
        # A search keeps a margin in each condition, and here that costs its square root.
        paired = [u, *100 * np.array([square, width - delta.imag, width + delta.imag])]
        each = np.vstack([np.where(abs(delta) < 1, paired, [*each[:2], u, u]), each[2:]])
    return each.ravel(), np.ones(each.size)


@lru_cache(8)
def _shift(n: int, e: float, continuous: bool) -> Array:
    """Return the matrix that puts v − e, or (v − e)/(1 − ev), in the place of w."""
    return _shift_by_power(n, continuous) @ e ** np.arange(n + 1)


@cache
def _shift_by_power(n: int, continuous: bool) -> Array:
    table = np.zeros((n + 1,) * 3)
    for j in range(n + 1):
        for a in range(j + 1):
            for b in range(1 if continuous else n - j + 1):
                table[j, j - a + b, a + b] += (
                    (-1) ** (a + b) * math.comb(j, a) * math.comb(n - j, b)
                )
    return table


@cache
def _hurwitz(n: int) -> tuple[Array, Array]:
    places = 2 * np.arange(n) + 1 - np.arange(n)[:, None]
    return places.clip(0, n), (places >= 0) & (places <= n)
