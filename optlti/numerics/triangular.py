"""Schur forms with accurate poles on the diagonal.

Rounding moves a double pole by 1e-8, and Aᵏ with it. In A = V T V⁻¹ with the true poles on the
diagonal of T, the remaining rounding no longer grows with k.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import scipy.linalg
from scipy.linalg import blas, lapack

from optlti.core.checks import Array
from optlti.numerics import deflation, exact
from optlti.numerics.compensated import Pair, product, total
from optlti.numerics.krylov import probe
from optlti.numerics.poles import EPS, TRUSTED, Poles

#: The rows of a triangle that are solved between two large products.
_PANEL = 48

#: Past so few states, a unitary basis is worth more than a balancing by less than this factor.
_FEW, EVEN = 24, 16

#: Units that span this many times more than they need to cost digits.
_WILD = 1e3


@dataclass(frozen=True, eq=False)
class Triangular:
    """A batch of factorizations A = basis · T · inverse, with `poles` in the order of T.

    A real T has a block [[a, b], [c, a]] on its diagonal for each pair of poles.
    """

    T: Array
    basis: Array
    inverse: Array
    poles: Poles
    #: Whether A is real, whatever T is.
    is_real: bool = True
    #: Where the rounding in T matters, the small matrix that T is short of.
    error: Array | None = None

    @classmethod
    def join(cls, forms: Sequence[Self]) -> Self:
        """Make one batch of several."""
        parts = [(f.T, f.basis, f.inverse, f.poles.values, f.poles.logs) for f in forms]
        T, basis, inverse, values, logs = map(np.concatenate, zip(*parts, strict=True))
        poles = Poles(values, logs, forms[0].poles.continuous)
        return cls(T, basis, inverse, poles, all(f.is_real for f in forms))

    def __getitem__(self, index: slice | Array) -> Self:
        parts = self.T[index], self.basis[index], self.inverse[index], self.poles[index]
        return type(self)(*parts, self.is_real, None if self.error is None else self.error[index])

    def transposed(self) -> Self:
        """Return the form of Aᵀ, whose poles come in the reverse order."""
        T = self.T.mT[:, ::-1, ::-1].copy()
        error = None if self.error is None else self.error.mT[:, ::-1, ::-1].copy()
        basis, inverse = self.inverse.mT[:, :, ::-1].copy(), self.basis.mT[:, ::-1].copy()
        old = self.poles
        poles = Poles(old.values[:, ::-1].copy(), old.logs[:, ::-1].copy(), old.continuous)
        return replace(self, T=T, basis=basis, inverse=inverse, poles=poles, error=error)

    def in_complex(self) -> Self:
        """Return the form whose T is truly triangular."""
        return self if np.iscomplexobj(self.T) else self._turned

    @cached_property
    def _turned(self) -> Self:
        T, basis, inverse = (part.astype(complex) for part in (self.T, self.basis, self.inverse))
        np.einsum("...ii->...i", T)[:] = 0  # its rounding would swamp a slow pair's coupling
        system, i = np.nonzero(np.diagonal(T, -1, 1, 2))
        x, y = T[system, i, i + 1], 1j * self.poles.values[system, i].imag
        x, y = (np.array([x, y]) / np.hypot(abs(x), abs(y)))[..., None]
        error = None if self.error is None else self.error.astype(complex)
        sides = [(T.mT, y), (basis.mT, y), (T, -y), (inverse, -y)]
        for matrix, turn in sides + ([] if error is None else [(error.mT, y), (error, -y)]):
            first, second = matrix[system, i], matrix[system, i + 1]
            matrix[system, i] = x * first + turn * second
            matrix[system, i + 1] = x * second + turn * first
        T[system, i + 1, i] = 0
        np.einsum("...ii->...i", T)[:] = self.poles.values
        return replace(self, T=T, basis=basis, inverse=inverse, error=error)

    @property
    def is_unitary(self) -> bool:
        """Whether no balancing has gone into the basis."""
        return np.array_equal(self.inverse, self.basis.conj().mT)

    @property
    def grades(self) -> Array:
        """How far undoing the units of each form may magnify its rounding."""
        return abs(self.basis).max(axis=(1, 2)) * abs(self.inverse).max(axis=(1, 2))

    @property
    def units(self) -> Array:
        """A column of powers of two for one matrix, which undo the units of its states."""
        return np.ldexp(1.0, np.frexp(abs(self.basis[0]).max(axis=1))[1])[:, None]

    def with_error(self, A: Pair) -> Self:
        """Return the form of one matrix with its `error`, from a residual in higher precision."""
        scale = self.units
        U, A = self.basis[0] / scale, (A[0] * scale.T / scale, A[1] * scale.T / scale)
        residual = total(product(A, (U, 0.0)), product((-U, 0.0), (self.T[0], 0.0)))
        return replace(self, error=(self.inverse * scale.T) @ residual)

    def corrected_poles(self) -> Poles | None:
        """Return the poles of one T + error to first order, unless the second order matters."""
        form = self.in_complex()
        assert form.error is not None
        values, left, right = scipy.linalg.eig(form.T[0], left=True)
        with np.errstate(all="ignore"):
            F = left.conj().T @ form.error[0] @ right / np.vecdot(left.T, right.T)[:, None]
            apart = abs(values[:, None] - values) + np.diag(np.full(len(F), np.inf))
            second = np.minimum(abs(F * F.T) / apart, np.sqrt(abs(F * F.T))).sum(axis=1)
            shifts = np.diag(F) if self.poles.continuous else np.diag(F) / values
        logs = self.poles.logs + np.nan_to_num(shifts, posinf=0, neginf=0)
        sharp = (
            np.array_equal(values, self.poles.values[0])
            and (second < TRUSTED * abs(logs.real)).all()
        )
        return Poles(values[None] + np.diag(F), logs, self.poles.continuous) if sharp else None

    def damped(self, growth: Array) -> Self:
        """Return the forms whose powers are those of A times exp(−growth·k)."""
        growth, poles = growth[:, None], self.poles
        if poles.continuous:
            T, values = self.T - growth[..., None] * np.eye(self.T.shape[-1]), poles.values - growth
        else:
            T, values = self.T * np.exp(-growth[..., None]), poles.values * np.exp(-growth)
        return replace(self, T=T, poles=Poles(values, poles.logs - growth, poles.continuous))

    def sensitivity(self, entrywise: bool = False) -> Array:
        """Estimate how far rounding moves each system's responses: ε‖A‖·‖(zI − A)⁻¹‖.

        The resolvent is taken where it is largest on the stability boundary: beside the slowest
        pole, at z = ±1 or s = 0, and for a lone system at its strongest resonance. One step of
        inverse iteration gives its norm. With `entrywise`, only the entries of T above its
        diagonal are rounded, each by its own size.
        """
        T, values = self.in_complex().T, self.poles.values
        slowest = np.take_along_axis(values, self.poles.logs.real.argmax(axis=1)[:, None], axis=1)
        start = probe(T.shape[-1]) + 0j
        if len(T) == 1:
            slowest = np.hstack([slowest, self._strongest(start)[None]])
        largest = abs(self.T).max(axis=(1, 2), initial=1e-300)
        size = largest * np.linalg.norm(self.T / largest[:, None, None], axis=1).max(axis=1)
        if self.poles.continuous:
            points, size = np.hstack([1j * slowest.imag, 0 * slowest[:, :1]]), size + (size == 0)
        else:
            points = np.hstack([np.exp(1j * np.angle(slowest)), np.tile([1, -1], (len(T), 1))])
            size = size + 1
        with np.errstate(all="ignore"):
            size = size[:, None, None]
            T, gaps = T / size, (points[..., None] - values[:, None]) / size
            x = _each_solved(T, gaps, start)
            if entrywise:
                y = _each_solved(T, gaps, start * (abs(x) @ abs(np.triu(T, 1)).mT))
            else:  # with the adjoint, in reverse and conjugate
                y = _each_solved(T.mT[:, ::-1, ::-1], gaps[..., ::-1], x[..., ::-1].conj())
            norms = np.sqrt(np.vecdot(y, y).real / np.vecdot(x, x).real)
        return EPS * np.where(np.isnan(norms), np.inf, norms).max(axis=1)

    def _strongest(self, start: Array) -> Array:
        """Return the ringing pole, if any, at whose frequency one system amplifies `start` most.

        In a cluster of poles that is not the least damped one.
        """
        values, logs = self.poles.values[0], self.poles.logs[0]
        poles = values[(2 * abs(logs.imag) > abs(logs.real)) & (self.is_real <= (values.imag > 0))]
        if len(poles) < 2:
            return poles
        points = 1j * poles.imag if self.poles.continuous else poles / abs(poles)
        with np.errstate(all="ignore"):
            x = substituted(self.in_complex().T[0], points - values[:, None], start[:, None])
            return poles[[abs(x).max(axis=0).argmax()]]


def substituted(T: Array, gaps: Array, right: Array) -> Array:
    """Solve (zI − T)x = right for an upper triangle, with a z for each column of gaps z − T_ii."""
    x = np.empty(gaps.shape, dtype=complex)
    x[:] = right
    if gaps.shape[1] * (len(T) + 30) < 2000:  # so few that they are quicker one by one
        shifted = np.negative(T.T, order="F", dtype=complex)
        diagonal = np.einsum("ii->i", shifted)
        for k in range(gaps.shape[1]):
            diagonal[:] = gaps[:, k]
            x[:, k] = blas.ztrsv(shifted, x[:, k], lower=1, trans=1)
        return x
    for stop in range(len(T), 0, -_PANEL):
        start = max(0, stop - _PANEL)
        x[start:stop] += T[start:stop, stop:] @ x[stop:]
        for i in reversed(range(start, stop)):
            row = x[i]
            row += T[i, i + 1 : stop].dot(x[i + 1 : stop])
            row /= gaps[i]
    return x


def all_substituted(T: Array, gaps: Array, right: Array) -> Array:
    """Do the same for many small triangles; the axes are (system, z, row, column)."""
    x = np.zeros((*gaps.shape, 1), complex) + right
    for i in reversed(range(T.shape[-1])):
        x[:, :, i] += np.einsum("sk,sfkm->sfm", T[:, i, i + 1 :], x[:, :, i + 1 :])
        x[:, :, i] /= gaps[..., i, None]
    return x


def _each_solved(T: Array, gaps: Array, right: Array) -> Array:
    """Solve for one column at each z, by the quicker of those two ways."""
    if len(T) > T.shape[-1]:
        return all_substituted(T, gaps, right[..., None])[..., 0]
    each = zip(T, gaps.mT, np.broadcast_to(right, gaps.shape).mT, strict=True)
    return np.array([substituted(*parts).T for parts in each])


def scaling(A: Array) -> Array:
    """Return the powers of two s that even out the entries of diag(s)⁻¹·A·diag(s)."""
    scale = (lapack.zgebal if np.iscomplexobj(A) else lapack.dgebal)(A, scale=1, permute=0)[3]
    return scale.clip(2.0**-500, 2.0**500)  # so that their ratios are floats


def tamed(A: Array, scale: Array) -> Array:
    """Return the `scale` of a discrete A, unless most of it goes to entries that are small anyway.

    Beside the z of zI − A, it gains nothing to shrink those, and undoing it magnifies rounding.
    """
    if scale.max() <= _WILD * scale.min():
        return scale
    mild = scaling(abs(A) + np.eye(len(A)))
    return mild if _WILD * (mild.max() / mild.min()) < scale.max() / scale.min() else scale


def balanced(A: Array, scale: Array | None = None) -> Array:
    """Return diag(s)⁻¹·A·diag(s), for the `scaling` of A unless another is given."""
    scale = scaling(A) if scale is None else scale
    return A * (scale[..., None, :] / scale[..., None])


def lapack_form(A: Array, continuous: bool, units: Array | None = None) -> Triangular:
    """Triangularize a batch in floats, real ones if it is, and balanced or else in these units."""
    is_real, n = not np.iscomplexobj(A), A.shape[-1]
    if units is None:
        units = np.array([scaling(x) if continuous else tamed(x, scaling(x)) for x in A])
    scales = units * np.ones((len(A), 1))
    if n > _FEW:
        scales[scales.max(axis=1) <= EVEN * scales.min(axis=1)] = 1
    schur = lapack.dgees if is_real else lapack.zgees
    parts = [schur(lambda *_: 0, matrix, lwork=128 * n) for matrix in balanced(A, scales)]
    T, _, *values, unitary, _, failed = map(np.array, zip(*parts, strict=True))
    if failed.any():
        raise np.linalg.LinAlgError("The Schur form did not converge; rescale the states.")
    poles = values[0] + 1j * values[1] if is_real else values[0]
    basis = scales[..., None] * unitary
    inverse = np.divide(unitary.conj().mT, scales[:, None], order="C")
    found = Poles.of(poles, continuous)
    if not continuous:  # |pole|² − 1 from the entries of T, which `abs` would round
        squares = poles.imag.astype(np.longdouble) ** 2
        if is_real:
            pairs = -np.diagonal(T, 1, 1, 2).astype(np.longdouble) * np.diagonal(T, -1, 1, 2)
            squares = np.pad(pairs, ((0, 0), (0, 1))) + np.pad(pairs, ((0, 0), (1, 0)))
        near, real = abs(found.logs.real) < 0.1, poles.real.astype(np.longdouble)
        found.logs.real[near] = np.log1p(((real - 1) * (real + 1) + squares)[near]) / 2
    return Triangular(T, basis, inverse, found, is_real)


def by_increments(
    steps: Array, poles: Poles, form_of: Callable[[Array, Poles], Triangular]
) -> Triangular:
    """Return the form of I + steps, whose `poles` are all near 1, from `form_of` the steps."""
    form = form_of(steps, Poles(np.expm1(poles.logs), poles.logs, True))
    found = Poles(1 + form.poles.values, form.poles.logs, False)
    return replace(form, T=form.T + np.eye(steps.shape[-1]), poles=found)


def low_order_form(A: Array, poles: Poles) -> Triangular:
    """Triangularize a batch of 1×1 or 2×2 matrices, given their poles."""
    if A.shape[-1] == 1:
        ones = np.ones(A.shape)
        return Triangular(poles.values[..., None], ones, ones, poles)
    first = poles.values[:, 0]
    by_row = np.array([[A[:, 0, 1], first - A[:, 0, 0]], [first - A[:, 1, 1], A[:, 1, 0]]])
    lengths = np.hypot(abs(by_row[:, 0]), abs(by_row[:, 1]))
    x, y = np.where(lengths[0] >= lengths[1], by_row[0], by_row[1])
    length = lengths.max(axis=0)
    scalar = length == 0  # a multiple of the identity: any vector will do
    x, y = (x + scalar) / (length + scalar), y / (length + scalar)
    basis = np.array([[x, -y.conj()], [y, x.conj()]]).transpose(2, 0, 1)
    inverse = basis.conj().mT
    T = inverse @ A @ basis
    T[:, 1, 0] = 0
    T[:, [0, 1], [0, 1]] = poles.values
    return Triangular(T, basis, inverse, poles)


def form_round(
    poles: Poles, entries: Array, floats: Poles, units: Array | None = None
) -> Triangular:
    """Triangularize an exact matrix round its accurate `poles`; LAPACK gave those in `floats`."""
    is_real = not exact.is_complex(entries)
    A, poles = (
        entries.astype(float if is_real else complex),
        poles[np.argsort(poles.logs.real, kind="stable")],
    )
    scale, values = scaling(A) if units is None else units, poles.values
    stiff = poles.continuous and abs(values).max() > 1e5 * abs(values).min()
    lost = abs(floats.values[:, None] - values)
    crowded = len(A) > 4 and lost.min(axis=1).max() > 1e-7 * abs(values).max()  # past a double pole
    # Two sharp resonances side by side turn each other's vectors by what floats lose of them.
    sharp = np.flatnonzero(abs(poles.logs.imag) > 1e4 * abs(poles.logs.real))
    apart = abs(values[sharp, None] - values[sharp]) + abs(poles.logs.real[sharp])
    np.fill_diagonal(apart, np.inf)
    crowded |= bool((lost.min(axis=0)[sharp] > TRUSTED / 10 * apart).any())
    if not (stiff or crowded):
        T, unitary = deflation.in_floats(balanced(A, scale), values)
        # Near z = ±1, what couples two slow poles may be as small as they are.
        slow = np.flatnonzero(abs(poles.logs) < 1e-5 * (not poles.continuous))
        stiff = (abs(T[np.ix_(slow, slow)][np.triu_indices(len(slow), 1)]) < 1e-5).any()
    if stiff or crowded:
        T, unitary = deflation.in_extended_precision(entries, scale, values)
    basis, inverse = scale[:, None] * unitary, unitary.conj().T / scale
    return Triangular(T[None], basis[None], inverse[None], poles[None], is_real)
