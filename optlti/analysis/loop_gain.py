"""A SISO loop G on the stability boundary, in floats and with a bound on the error.

The frequency is ν = ω, or tan(ω/2) for a discrete loop, so that ν = ∞ stands for ω = π.
"""

import math
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import numpy as np

from optlti.core.checks import Array
from optlti.numerics import exact, grading
from optlti.numerics.compensated import two_sum
from optlti.numerics.pairs import applied
from optlti.numerics.poles import EPS
from optlti.numerics.powers import WORKSPACE
from optlti.numerics.triangular import balanced, substituted
from optlti.systems.blocks import Blocks
from optlti.systems.stored import Stored

#: Where rounding changes the state by this share, a pole counts as on the boundary.
_SINGULAR = 1e-4


@dataclass(frozen=True, eq=False)
class Sweep:
    """G at some frequencies, and its absolute error, which is infinite at a pole."""

    nu: Array
    values: Array
    errors: Array

    def __len__(self) -> int:
        return len(self.nu)

    def __getitem__(self, index: Array | slice) -> Self:
        return type(self)(self.nu[index], self.values[index], self.errors[index])

    def __setitem__(self, index: Array, other: Self) -> None:
        self.nu[index], self.values[index], self.errors[index] = (
            other.nu,
            other.values,
            other.errors,
        )

    def merged(self, other: Self) -> Self:
        """Return the points of both, by ascending frequency."""
        parts = (np.concatenate([getattr(x, f.name) for x in (self, other)]) for f in fields(self))
        both = type(self)(*parts)
        return both[np.unique(both.nu, return_index=True)[1]]


class LoopGain:
    """G = C(zI − A)⁻¹B + D of one real block, at n² operations a frequency."""

    def __init__(self, block: Blocks) -> None:
        form = block.floats.in_complex()
        self.continuous, self.poles, self._T = block.continuous, form.poles[0], form.T[0]
        # In the balanced coordinates the basis is unitary.
        scale = np.ldexp(1.0, np.frexp(1.5 * np.hypot.reduce(abs(form.basis[0]), axis=1))[1] - 1)
        self._basis, self._inverse = form.basis[0] / scale[:, None], form.inverse[0] * scale
        self.A, self.D = balanced(block.A[0], scale), float(block.D[0, 0, 0])
        self.B, self.C = block.B[0, :, 0] / scale, block.C[0, 0] * scale
        self.size = float(
            np.sqrt(abs(self.A).sum(axis=0).max()) * np.sqrt(abs(self.A).sum(1).max())
        )
        # What the floats leave out of exact entries, in the same coordinates.
        self._remainder = np.zeros(block.matrices[0].shape)
        if (S := block.matrices[0]).dtype == object:
            at, sizes = np.nonzero(S.astype(float)), np.append(scale, 1)
            self._remainder[at] = S[at] - exact.rationals(S[at].astype(float))
            self._remainder *= sizes / sizes[:, None]
        self._flipped = np.ascontiguousarray(self._T[::-1, ::-1].T)
        self._bits = (51 - len(self.A).bit_length()) // 2

    def _point(self, nu: Array) -> tuple[Array, Array]:
        """Return z as the nearer of ±1 and the way from there, or s as 0 and itself."""
        if self.continuous:
            return np.zeros(len(nu)), 1j * nu
        side, w = np.where(nu <= 1, 1.0, -1.0), 1j * np.where(nu <= 1, nu, -1 / nu)
        return side, side * 2 * w / (1 - w)

    def _gaps(self, nu: Array) -> Array:
        centre, offset = self._point(nu)
        return (centre - self.poles.values[:, None]) + offset

    def _sides(self, gaps: Array) -> tuple[Array, Array]:
        """Return (zI − T)⁻¹B and C(zI − T)⁻¹ in Schur coordinates, a column for each z."""
        x = substituted(self._T, gaps, (self._inverse @ self.B)[:, None])
        return x, substituted(self._flipped, gaps[::-1], (self.C @ self._basis)[::-1, None])[::-1]

    def _runs(self, nu: Array) -> list[Array]:
        return np.array_split(nu, 4 * len(nu) * len(self.A) // WORKSPACE + 1)

    def values(self, nu: Array) -> Array:
        """Return G as the triangular form gives it."""
        left, right = self.C @ self._basis, (self._inverse @ self.B)[:, None]
        with np.errstate(all="ignore"):
            runs = [left @ substituted(self._T, self._gaps(run), right) for run in self._runs(nu)]
            return np.concatenate(runs) + self.D

    def rough(self, nu: Array) -> Sweep:
        """Return the same with the effect that an error of ε‖A‖ in the form can have."""
        return self._by_runs(nu, refined=False)

    def refined(self, nu: Array) -> Sweep:
        """Return G for the matrices as stored: an error of the form enters only squared."""
        return self._by_runs(nu, refined=True)

    def _by_runs(self, nu: Array, refined: bool) -> Sweep:
        with np.errstate(all="ignore"):
            runs = [(self._refined if refined else self._rough)(run) for run in self._runs(nu)]
        values, errors = map(np.concatenate, zip(*runs, strict=True))
        known = np.isfinite(values) & np.isfinite(errors)
        return Sweep(nu.copy(), np.where(known, values, 0), np.where(known, errors, np.inf))

    def _rough(self, nu: Array) -> tuple[Array, Array]:
        gaps = self._gaps(nu)
        x, y = self._sides(gaps)
        reach = 16 * EPS * (self.size + (nu if self.continuous else 1))
        errors = reach * np.linalg.norm(x, axis=0) * np.linalg.norm(y, axis=0)
        errors[reach > _SINGULAR * abs(gaps).min(axis=0)] = np.inf
        return self.C @ self._basis @ x + self.D, errors + EPS * abs(self.D)

    def _refined(self, nu: Array) -> tuple[Array, Array]:
        """With the residuals r of x and q of y, G = Cx + D + yr + q(zI − A)⁻¹r."""
        gaps, (centre, offset) = self._gaps(nu), self._point(nu)
        x, y = self._sides(gaps)
        x, y = self._basis @ x, self._inverse.T @ y
        r, seen, lost = self._residual(x, centre, offset)
        step = self._basis @ substituted(self._T, gaps, self._inverse @ r)
        q = self.C[:, None] + applied(self.A.T, y) - (centre + offset) * y
        values = seen + (y * r).sum(axis=0)
        weights = abs(y)
        errors = 4 * (abs(q) * abs(step) + EPS * weights * abs(r)).sum(axis=0)
        errors += (weights * lost[:-1]).sum(axis=0) + lost[-1]
        if not self.continuous:  # the rounded z lies beside the circle
            errors += EPS * abs(offset.real) * abs((x * y).sum(axis=0))
        singular = abs(step).max(axis=0) > _SINGULAR * abs(x).max(axis=0)
        singular |= abs(gaps).min(axis=0) <= 64 * EPS * abs(centre + offset)
        return values, np.where(singular, np.inf, errors)

    @cached_property
    def _rows(self) -> tuple[Array, ...]:
        rows = np.vstack([self.A, self.C])
        first, second, rest = _slices(rows, abs(rows).max(axis=1, keepdims=True), self._bits)
        return first, second, rest + self._remainder[:, :-1]

    def _residual(self, x: Array, centre: Array, offset: Array) -> tuple[Array, Array, Array]:
        """Return B + Ax − zx and Cx + D to about 28 digits, and the rounding left in each row.

        Each factor is cut into slices so short that the leading products round nothing, after
        Ozaki, Ogita, Oishi and Rump, "Error-free transformations of matrix multiplication".
        """
        (A1, A2, A3), z = self._rows, centre + offset
        x1, x2, x3 = _slices(x, abs(x).max(axis=0), self._bits)
        z1, z2, _ = _slices(z, abs(z), self._bits)
        z3 = ((centre - z1) + offset) - z2
        pairs = [(A1, z1, x1), (A1, z1, x2), (A2, z2, x1)]
        small = [(A1, z1, x3), (A2, z2, x2 + x3), (A3, z3, x)]
        total = np.append(self.B, self.D)[:, None] + np.zeros(x.shape[1], dtype=complex)
        rest, lost = np.zeros(total.shape, dtype=complex), np.zeros(total.shape)
        for rows, point, part in pairs:
            for place, term in ((np.s_[:], applied(rows, part)), (np.s_[:-1], -point * part)):
                total[place], error = two_sum(total[place], term)
                rest[place] += error
        for rows, point, part in small:
            rest += applied(rows, part)
            rest[:-1] -= point * part
            lost += abs(rows) @ abs(part)
            lost[:-1] += abs(point) * abs(part)
        total += rest + self._remainder[:, -1:]
        return total[:-1], total[-1], 2 * EPS * lost


def graded(block: Stored) -> Stored:
    """Return a loop in units that keep the digits of G, whether it is stable or not."""
    (A,), (right,), (left,) = block.A, block.B, block.C
    if not grading.is_faint(block.floats, left, right):
        return block
    if not (block.poles.growth < 0):  # it is damped by little more than it has to be
        logs = block.poles.logs.real
        shift = 1.1 * logs.max() + abs(logs[abs(logs) >= 1e-9 * abs(logs).max()]).min() / 1e3
        A = A - shift * np.eye(len(A)) if block.continuous else A * np.exp(-shift)
    units = grading.grading(A, left, right, block.continuous)
    return block if units is None else block.in_units(units)


def _slices(values: Array, largest: Array, bits: int) -> tuple[Array, Array, Array]:
    """Return two slices of so many bits, on a grid that `largest` sets, and what is left."""
    pivot = np.ldexp(1.5, np.frexp(largest)[1] + 52 - bits)
    pivot = pivot * (1 + 1j) if np.iscomplexobj(values) else pivot
    first = (values + pivot) - pivot
    rest, pivot = values - first, pivot * math.ldexp(1, -bits)
    second = (rest + pivot) - pivot
    return first, second, rest - second
