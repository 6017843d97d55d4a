"""The two large responses: that of one matrix, and that of a matrix with good eigenvectors."""

import math
from functools import cached_property

import numpy as np
from scipy.linalg import norm

from optlti.core.checks import Array
from optlti.numerics.krylov import largest_singular_values
from optlti.numerics.large_norms import DenseNorm, MixedNorm
from optlti.numerics.lyapunov import bounds_all_powers
from optlti.numerics.norms import room_left, spectral_norms
from optlti.numerics.powers import WORKSPACE
from optlti.numerics.shallow import PatternNorm
from optlti.numerics.snapshots import Snapshots
from optlti.numerics.splines import Ringing
from optlti.numerics.stretches import CONTROL, NODES, REMAINDER, LargeResponse

#: A norm that takes more products than this is left to other tests.
_STEPS = 100


class DenseResponse(Ringing):
    """A batch of one."""

    def stays_within(self, start: int, level: float) -> bool:
        (rows,), (right,) = self.powers.in_form(np.asarray(self.snapshots.rows(start)))
        return bounds_all_powers(self.powers.form, rows / level, right)

    @cached_property
    def _poles(self) -> Array:
        return self.powers.form.poles.values.imag * self.powers.is_real >= 0

    @cached_property
    def _residues(self) -> tuple[Array, Array]:
        """For each pole the rows u and v, of one length, of its residue uᵀv."""
        powers = self.powers
        turn = np.sign(powers.form.poles.values[0].imag) * powers.is_real
        sides = powers.residues.by_pole(*powers.in_form(powers.left))
        u, v = (side[0, turn >= 0] for side in sides)
        of_u, of_v = (norm(side, axis=1, check_finite=False) + 1e-150 for side in (u, v))
        size = np.sqrt(of_u * of_v * (1 + turn[turn >= 0]))
        return u * (size / of_u)[:, None], v * (size / of_v)[:, None]

    @cached_property
    def _sizes(self) -> Array | None:
        is_known = self.powers.is_real and self.powers.residues.are_good
        return norm(self._residues[0], axis=1, check_finite=False) ** 2 if is_known else None

    def _swing(self, shares: Array) -> float:
        roots = np.sqrt(shares)[:, None]
        return math.prod(float(spectral_norms(self._parts(x * roots))) for x in self._residues)

    def _norms(self, weights: Array, ceiling: float | None) -> Array:
        kind, real = (complex, float) if ceiling is None else (np.complex64, np.float32)
        used, (u, v) = weights.any(axis=0), self._residues
        roots = np.sqrt(top := abs(weights[:, used]).max(axis=0))
        sides = [np.ascontiguousarray(x[used].T * roots, kind) for x in (v, u)]
        into, out = [x.view(real) for x in sides], [x.conj().view(real).T for x in sides[::-1]]
        weights = np.ascontiguousarray(weights[:, used] / top, kind)

        def product(which: Array, x: Array, adjoint: bool) -> Array:
            along = (x.T.astype(real) @ into[adjoint]).view(kind)
            along *= weights[which]
            return (along.view(real) @ out[adjoint]).T

        ceilings = None if ceiling is None else np.full(len(weights), ceiling)
        return largest_singular_values(product, len(weights), v.shape[1], _STEPS, ceilings)

    def is_within_by_modes(self, start: int, length: float, level: float) -> bool:
        """The response is P + Σ θᵢeᵢuᵢᵀvᵢ, with P the quartic of the slow modes and |θᵢ| ≤ 1.

        That is within γ if ‖F⁻¹PG⁻ᴴ‖ ≤ 1, where FFᴴ = γ − Σ eᵢuᵢᵀūᵢ and GGᴴ = γ − Σ eᵢvᵢᴴvᵢ.
        """
        if not self.powers.residues.are_good:
            return False
        powers, (u, v), (logs, phasors, is_smooth) = self.powers, self._residues, self._at(start)
        errors = REMAINDER[4] * (abs(logs) * length) ** 5
        slow = (errors < 0.1) & is_smooth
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


class MixedResponse(Ringing):
    """The modes of a real matrix, which its eigenvectors mix."""

    norm: MixedNorm

    @cached_property
    def _poles(self) -> Array:
        return np.ones(self.powers.logs.shape, bool)

    @cached_property
    def _sizes(self) -> Array | None:
        return sizes.ravel() if np.isfinite(sizes := self.powers.amplitudes).all() else None

    def _swing(self, shares: Array) -> float:
        return self.norm.reach(np.vecdot(shares.reshape(self._poles.shape), self.powers.amplitudes))

    def _norms(self, weights: Array, ceiling: float | None) -> Array:
        powers, found = self.powers, []
        u, v = powers.residues.by_pole(powers.left, powers.right)
        residues = (u[..., None] * v[:, :, None]).reshape(*self._poles.shape, -1)
        for run in np.array_split(weights, 1 + len(weights) * residues[:, 0].size // WORKSPACE):
            h = powers.rounded(run.reshape(-1, *self._poles.shape).swapaxes(0, 1) @ residues)
            h = h.swapaxes(0, 1).reshape(len(run), len(u), u.shape[-1], -1)
            found.append(self.norm.rough_sizes(h, ceiling) if ceiling else self.norm.sizes(h))
        return np.hstack(found)

    def is_within_by_modes(self, start: int, length: float, level: float) -> bool:
        """A mode whose envelope is below the error of its quartic is left out of that."""
        powers = self.powers
        envelopes = (powers.amplitudes * np.exp(powers.logs.real * start)).sum(axis=1) / level
        if math.isinf(length):
            return self.norm.reach(envelopes) <= 1
        doublings = int(length).bit_length() - 1
        errors = self._errors(start, doublings, 4, level)
        fast = envelopes < errors
        fast &= fast[self.norm.conjugates]
        if not (room := 1 - self.norm.reach(np.where(fast, envelopes, errors))) > 0:
            return False
        slow = self._nodes(start, doublings, 4) * ~fast[:, None, None]
        return self.norm.within(self.norm.combined(CONTROL[4], slow), level * room)


def response_of(snapshots: Snapshots) -> LargeResponse:
    """Return the response whose tests suit the way that its matrices are held."""
    kinds = {MixedNorm: MixedResponse, PatternNorm: LargeResponse}
    return kinds.get(type(snapshots.norm), DenseResponse)(snapshots)
