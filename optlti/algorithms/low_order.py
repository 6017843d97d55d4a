"""Closed-form poles of first- and second-order polynomials that are affine in λ.

Each quantity that could cancel is worked out exactly at m and at L, and then blended.
"""

import numpy as np

from optlti.core.checks import Array
from optlti.numerics.exact import Polynomial
from optlti.numerics.poles import Poles, log_modulus
from optlti.spectra.modes import Modes


class LowOrder:
    """The monic polynomial of degree one or two that is `at_m` at λ = m and `at_L` at λ = L."""

    def __init__(self, at_m: Polynomial, at_L: Polynomial, continuous: bool) -> None:
        self.order, self.continuous = at_m.degree(), continuous
        rows = (
            (p[0], p[1] / 2, p(1), p(-1), 1 - p[0], 1 + p[1] / 2, 1 - p[1] / 2)
            for p in (at_m, at_L)
        )
        self._ends = np.array([list(map(float, row)) for row in rows])
        self._discriminant = [
            float(p[1] * q[1] / 4 - (p[0] + q[0]) / 2)
            for p, q in ((at_m, at_m), (at_m, at_L), (at_L, at_L))
        ]

    def poles(self, modes: Modes) -> Poles:
        """Return the roots on each mode, the slower one last."""
        s, t = modes.shares()
        table = self._ends[0, :, None] * s + self._ends[1, :, None] * t
        if self.order == 1:
            values = (-table[0] + 0j)[:, None]
            if self.continuous:
                return Poles(values, values, True)
            logs = log_modulus(abs(table[0]), np.where(table[0] < 0, table[2], -table[3]))
            return Poles(values, (logs + 0j)[:, None], False)
        first, cross, last = self._discriminant
        discriminant = s * (s * first + 2 * cross * t) + t * t * last
        root, pair = np.sqrt(abs(discriminant)), discriminant < 0
        if self.continuous:
            slow = _larger_root(table[1], table[0], root)
            slow = np.where(pair, 1j * root - table[1], slow)
            values = np.column_stack([np.where(pair, slow.conj(), -table[1] - root), slow])
            return Poles(values, values, True)
        return _discrete_roots(table, root, pair)


def _larger_root(half: Array, product: Array, root: Array) -> Array:
    """Return the larger root of x² + 2·half·x + product, with root = √(half² − product)."""
    return np.divide(-product, half + root, out=root - half, where=half > 0)


def _discrete_roots(table: Array, root: Array, pair: Array) -> Poles:
    """Solve z² + 2·half·z + product for the distance of each root to the nearer of 1 and −1."""
    product, half, at_plus, at_minus, one_less_product, from_plus, from_minus = table
    negative = half > 0
    sign = np.where(negative, -1.0, 1.0)
    near, far = np.where(negative, [at_minus, at_plus], [at_plus, at_minus])
    distance = np.where(negative, from_minus, from_plus)

    slow = abs(half) + root
    fast = np.divide(product, slow, out=np.zeros_like(slow), where=slow > 0)
    fast_gap = np.where(fast < 0, far / (1 + slow), distance + root)
    gaps = fast_gap, -_larger_root(distance, near, root), np.where(pair, one_less_product, 0)
    logs = log_modulus(np.array([abs(fast), slow, product]), np.array(gaps))
    turn = np.array([[-1j], [1j]])
    values = sign * np.where(pair, abs(half) + turn * root, [fast, slow])
    logs = np.where(pair, logs[2] / 2 + turn * np.arctan2(root, abs(half)), logs[:2])
    return Poles(values.T, logs.T, False)
