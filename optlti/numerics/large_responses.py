"""The two large responses: that of one matrix, and that of a matrix with good eigenvectors."""

import math
from functools import cached_property

import numpy as np
from scipy.linalg import norm

from optlti.core.checks import Array
from optlti.numerics.large_norms import DenseNorm, MixedNorm
from optlti.numerics.lyapunov import bounds_all_powers
from optlti.numerics.norms import room_left
from optlti.numerics.shallow import PatternNorm
from optlti.numerics.snapshots import Snapshots
from optlti.numerics.stretches import CONTROL, NODES, REMAINDER, LargeResponse


class DenseResponse(LargeResponse):
    """A batch of one."""

    def stays_within(self, start: int, level: float) -> bool:
        (rows,), (right,) = self.powers.in_form(np.asarray(self.snapshots.rows(start)))
        return bounds_all_powers(self.powers.form, rows / level, right)

    @cached_property
    def _residues(self) -> tuple[Array, Array, Array]:
        """Which poles stand for all, and for each the rows u and v, of one length, of uᵀv."""
        powers = self.powers
        turn = np.sign(powers.form.poles.values[0].imag) * powers.is_real
        sides = powers.residues.by_pole(*powers.in_form(powers.left))
        u, v = (side[0, turn >= 0] for side in sides)
        of_u, of_v = (norm(side, axis=1, check_finite=False) + 1e-150 for side in (u, v))
        size = np.sqrt(of_u * of_v * (1 + turn[turn >= 0]))
        return turn >= 0, u * (size / of_u)[:, None], v * (size / of_v)[:, None]

    def is_within_by_modes(self, start: int, length: float, level: float) -> bool:
        """The response is P + Σ θᵢeᵢuᵢᵀvᵢ, with P the quartic of the slow modes and |θᵢ| ≤ 1.

        That is within γ if ‖F⁻¹PG⁻ᴴ‖ ≤ 1, where FFᴴ = γ − Σ eᵢuᵢᵀūᵢ and GGᴴ = γ − Σ eᵢvᵢᴴvᵢ.
        """
        if not self.powers.residues.are_good:
            return False
        powers, (kept, u, v) = self.powers, self._residues
        logs = powers.logs[0, kept]
        alternates = powers.form.poles.values[0, kept].real < 0
        sign = np.where(alternates, (-1) ** (start % 2), 1)
        phasors, errors = sign * np.exp(logs * start), REMAINDER[4] * (abs(logs) * length) ** 5
        slow = (errors < 0.1) & ~(alternates & (powers.stride == 1))
        roots = np.sqrt(abs(phasors) * (np.where(slow, errors, 1) + powers.residues.slack) / level)[
            :, None
        ]
        F, G = (room_left(self._parts(side * roots)) for side in (u, v))
        if F is None or G is None:
            return False
        if not slow.any():
            return True
        # SciPy's triangular solve would stall the threads of NumPy's BLAS.
        u, v = np.linalg.solve(F, u[slow].T).T, np.linalg.solve(G, v[slow].T).T
        points = CONTROL[4] @ np.exp(logs[slow] * length * NODES[:, None]) * phasors[slow]
        left, plain = self._parts(u.conj()).conj().T, DenseNorm()
        return all(
            plain.within((left @ self._parts(p[:, None] * v))[None, None], level)
            for p in points[::-1]
        )

    def _parts(self, rows: Array) -> Array:
        return np.vstack([rows.real, rows.imag]) if self.powers.is_real else rows


class MixedResponse(LargeResponse):
    """The modes of a real matrix, which its eigenvectors mix."""

    norm: MixedNorm

    def is_within_by_modes(self, start: int, length: float, level: float) -> bool:
        """A mode whose envelope is below the error of its quartic is left out of that."""
        powers = self.powers
        envelopes = (powers.amplitudes * np.exp(powers.logs.real * start)).sum(axis=1) / level
        if math.isinf(length):
            return bool(self.norm.condition * envelopes.max() <= 1)
        doublings = int(length).bit_length() - 1
        errors = self._errors(start, doublings, 4, level)
        fast = envelopes < errors
        fast &= fast[self.norm.conjugates]
        room = 1 - self.norm.condition * np.where(fast, envelopes, errors).max()
        slow = self._nodes(start, doublings, 4) * ~fast[:, None, None]
        return self.norm.within(self.norm.combined(CONTROL[4], slow), level * room)


def response_of(snapshots: Snapshots) -> LargeResponse:
    """Return the response whose tests suit the way that its matrices are held."""
    kinds = {MixedNorm: MixedResponse, PatternNorm: LargeResponse}
    return kinds.get(type(snapshots.norm), DenseResponse)(snapshots)
