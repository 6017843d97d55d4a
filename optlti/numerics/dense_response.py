"""The response of one dense matrix, whose norm a Cholesky factor shows to be within a level."""

from functools import cached_property

import numpy as np
from scipy.linalg import norm, solve_triangular

from optlti.core.checks import Array
from optlti.numerics.lyapunov import bounds_all_powers
from optlti.numerics.norms import room_left, strongest, within
from optlti.numerics.stretches import CONTROL, NODES, REMAINDER, LargeResponse


class DenseResponse(LargeResponse):
    """A batch of one."""

    def strongest(self, matrix: Array) -> tuple[float, Array]:
        return strongest(matrix[0])

    def within(self, matrices: Array, level: float) -> bool:
        return within(matrices[:, 0], level)

    def images(self, matrices: Array, vector: Array) -> Array:
        return matrices[:, 0] @ vector

    def stays_within(self, start: int, level: float) -> bool:
        return bounds_all_powers(self.powers.form, self._rows(start)[0] / level, self._right[0])

    @cached_property
    def _residues(self) -> tuple[Array, Array, Array]:
        """Which poles stand for all, and for each the rows u and v, of one length, of uᵀv."""
        powers = self.powers
        turn = np.sign(powers.form.poles.values[0].imag) * powers.is_real
        u, v = (side[0, turn >= 0] for side in powers.by_pole(powers.left, powers.right))
        of_u, of_v = (norm(side, axis=1, check_finite=False) + 1e-150 for side in (u, v))
        size = np.sqrt(of_u * of_v * (1 + turn[turn >= 0]))
        return turn >= 0, u * (size / of_u)[:, None], v * (size / of_v)[:, None]

    def is_within_by_modes(self, start: int, length: float, level: float) -> bool:
        """The response is P + Σ θᵢeᵢuᵢᵀvᵢ, with P the quartic of the slow modes and |θᵢ| ≤ 1.

        That is within γ if ‖F⁻¹PG⁻ᴴ‖ ≤ 1, where FFᴴ = γ − Σ eᵢuᵢᵀūᵢ and GGᴴ = γ − Σ eᵢvᵢᴴvᵢ.
        """
        powers, (kept, u, v) = self.powers, self._residues
        logs = powers.logs[0, kept]
        sign = np.where(powers.form.poles.values[0, kept].real < 0, (-1) ** (start % 2), 1)
        phasors, errors = sign * np.exp(logs * start), REMAINDER[4] * (abs(logs) * length) ** 5
        slow = errors < 0.1
        roots = np.sqrt(abs(phasors) * (np.where(slow, errors, 1) + powers.slack) / level)[:, None]
        factors = [room_left(self._parts(side * roots)) for side in (u, v)]
        if any(factor is None for factor in factors):
            return False
        if not slow.any():
            return True
        u, v = (
            solve_triangular(factor, side[slow].T, lower=True, check_finite=False).T
            for factor, side in zip(factors, (u, v), strict=True)
        )
        points = CONTROL[4] @ np.exp(logs[slow] * length * NODES[:, None]) * phasors[slow]
        left = self._parts(u.conj()).conj().T
        return all(within((left @ self._parts(p[:, None] * v))[None], level) for p in points[::-1])

    def _parts(self, rows: Array) -> Array:
        return np.vstack([rows.real, rows.imag]) if self.powers.is_real else rows
