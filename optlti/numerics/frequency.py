"""Gains on the stability boundary, in the frequency ν = tan(ω/2) or ν = ω."""

import math
from collections.abc import Callable
from itertools import product

import numpy as np
from scipy import sparse

from optlti.core.checks import Array, Entries
from optlti.numerics.crests import Function
from optlti.numerics.krylov import largest_eigenvalues, start_vector
from optlti.numerics.norms import spectral_norms
from optlti.numerics.poles import EPS
from optlti.numerics.powers import WORKSPACE
from optlti.numerics.triangular import Triangular, substituted

#: Where to look beside a pole, in units of its damping. Its conjugate covers the other side.
_OFFSETS = np.array([0.04, 0.2, 0.55, 1.2, 2.7, 7, 22])

#: From this many inputs and outputs, products with vectors beat forming a dense response.
_WIDE = 150

#: This far beyond every pole, ν stands for zero or infinity.
FAR = 1e13


def candidates(poles: Array) -> Array:
    """Return ascending frequencies that bracket every crest, for half-plane `poles`."""
    order = poles.shape[1]
    low, high = _extent(abs(poles))
    # Staggered, so that repeated poles do not repeat frequencies.
    offsets = _OFFSETS * np.linspace(1, 1.3, order)[:, None]
    beside = abs(poles.imag[..., None] - poles.real[..., None] * offsets).reshape(len(poles), -1)
    shares = np.linspace(0, 1, 24)
    between = (low / 50) ** (1 - shares) * (50 * high) ** shares
    last = np.minimum(high, 1e307 / FAR) * FAR
    return np.maximum(np.sort(np.hstack([low / FAR, beside, between, last]), axis=1), low / FAR)


def _extent(sizes: Array) -> tuple[Array, Array]:
    """Return the least and the greatest size along the last axis, if a grid can reach past them."""
    if sizes.min() < 1e-303 or sizes.max() > 1e303:
        raise ValueError(
            "The frequencies of this system do not fit between 1e-303 and 1e303. Rescale its unit "
            "of time."
        )
    return sizes.min(axis=-1, keepdims=True), sizes.max(axis=-1, keepdims=True)


def dense_grid(poles: Array, count: int, each: int = 25) -> Array:
    """Return frequencies for a smooth curve round half-plane `poles`; the last stands for ∞.

    There are `count` in all decades, and `each` more across every resonance.
    """
    low, high = (end.item() for end in _extent(abs(poles)))
    near = np.sinh(np.linspace(-4, 4, each))
    # Resonances that overlap, such as those of a filter that every mode has, share their points.
    poles = poles[poles.imag > 0]
    width = np.exp2(np.round(np.log2(np.maximum(abs(poles.real), 1e-16 * poles.imag))))
    poles = poles[np.unique(width + 1j * np.round(2 * poles.imag / width), return_index=True)[1]]
    beside = abs(poles.imag[:, None] + poles.real[:, None] * near).ravel()
    between = np.geomspace(low / 100, high * 1e4, count)
    return np.unique(np.r_[between, beside[beside > low / 100], min(max(high, 1) * FAR**2, 1e307)])


def with_true_ends(nu: Array, grid: Array) -> Array:
    """Return ν with the first and the last point of its `grid` as 0 and ∞, which they stand for."""
    return np.select([nu == grid[..., 0], nu == grid[..., -1]], [0, np.inf], nu)


def radians(nu: Array, continuous: bool) -> Array:
    """Return ω, in radians a step or a unit of time."""
    return nu if continuous else 2 * np.arctan(nu)


def differences(half_plane: tuple[Array, Array], nu: Array, continuous: bool) -> Array:
    """Return z − pole on the boundary, without cancellation; shape (systems, ν, order)."""
    poles, plus_one = half_plane
    w = 1j * nu[..., None]
    away = w - poles[:, None]
    return away if continuous else away * plus_one[:, None] / (1 - w)


def matrix_gain(form: Triangular, B: Array, C: Array, D: Array) -> Function:
    """Return the largest singular value of C(zI − A)⁻¹B + D, as a function of ν.

    That of a complex system is the larger of those at ν and at −ν.
    """
    left, right, (poles, plus_one) = C @ form.basis, form.inverse @ B, form.poles.half_plane()

    is_wide = min(D.shape[1:]) >= _WIDE
    if is_wide:
        flipped, direct = form.transposed(), [x if x.any() else sparse.csr_array(x) for x in D]

    def solved(form: Triangular, k: int, gaps: Array, x: Array) -> Array:
        x = step = substituted(form.T[k], gaps, x)
        for error in [] if form.error is None else [form.error[k]] * 2:
            x = x + (step := substituted(form.T[k], gaps, error @ step))
        return x

    def formed(k: int, gaps: Array) -> Array:
        count = gaps.shape[1]
        x = solved(form, k, gaps.repeat(B.shape[2], 1), np.tile(right[k], count))
        return spectral_norms((left[k] @ x).reshape(C.shape[1], count, -1).swapaxes(0, 1) + D[k])

    def run(k: int, nu: Array) -> Array:
        gaps = differences((poles[[k]], plus_one[[k]]), nu[None], form.poles.continuous)[0].T
        found = np.full(len(nu), np.nan)

        def each(which: Array, x: Array, adjoint: bool) -> Array:
            if adjoint:
                return solved(flipped, k, gaps[::-1, which], x[::-1].conj())[::-1].conj()
            return solved(form, k, gaps[:, which], x)

        if is_wide:
            with np.errstate(all="ignore"):
                found = by_products(right[k], left[k], direct[k], each, len(nu), B.shape[2] // 4)
        lost = np.flatnonzero(np.isnan(found))
        for part in filter(len, np.array_split(lost, len(lost) * B[k].size // WORKSPACE + 1)):
            found[part] = formed(k, gaps[:, part])
        return found

    def gain(which: Array, nu: Array) -> Array:
        gains = np.zeros(nu.shape)
        for k, sign in product(set(which.tolist()), (1,) if form.is_real else (1, -1)):
            own = sign * nu[which == k].ravel()
            runs = np.array_split(own, own.size * 4 * B.shape[1] // WORKSPACE + 1)
            found = np.concatenate([run(k, part) for part in runs]).reshape(-1, nu.shape[1])
            gains[which == k] = np.maximum(gains[which == k], found)
        return gains

    return gain


def by_products(
    B: Entries, C: Entries, D: Entries, solved: Callable[[Array, Array, bool], Array], count: int,
    most: int,
) -> Array:  # fmt: skip
    """Return ‖C·R·B + D‖ for several resolvents R, or NaN if the `most` steps do not find it.

    `solved(which, x, adjoint)` multiplies each column of x by the R at that place of `which`.
    """
    Bh, Ch, Dh = (side.conj().T for side in (B, C, D))

    def squared(which: Array, w: Array) -> Array:
        z = C @ solved(which, B @ w, False) + D @ w
        return Bh @ solved(which, Ch @ z, True) + Dh @ z

    # Far above the poles, the terms of a strictly proper output cancel.
    w = np.tile(start_vector(B.shape[1]), count)
    x = solved(np.arange(count), B @ w, False)
    terms, total = (np.linalg.norm(z, axis=0) for z in (abs(C) @ abs(x), C @ x + D @ w))
    squares = largest_eigenvalues(squared, count, len(w), most, rounding=4 * EPS * terms / total)
    return np.sqrt(np.where(squares > 1e-140, squares, np.nan))


def response(form: Triangular, B: Array, C: Array, D: Array, nu: Array) -> Array:
    """Return C(zI − A)⁻¹B + D for many small systems at once, each at every ν."""
    pivots = differences(form.poles.half_plane(), nu[None], form.poles.continuous)
    x = np.repeat((form.inverse @ B)[:, None], len(nu), axis=1).astype(complex)
    for i in reversed(range(B.shape[1])):
        x[:, :, i] += np.einsum("sk,sfkm->sfm", form.T[:, i, i + 1 :], x[:, :, i + 1 :])
        x[:, :, i] /= pivots[..., i, None]
    return np.einsum("spk,sfkm->sfpm", C @ form.basis, x) + D[:, None]


def crossings(form: Triangular, B: Array, C: Array, D: Array, level: float) -> Array:
    """Return every ν at which the gain of one stable system may equal `level`, which exceeds ‖D‖.

    They are the imaginary eigenvalues jν of a Hamiltonian matrix, after Boyd, Balakrishnan and
    Kabamba, "A bisection method for computing the H∞ norm of a transfer matrix".
    """
    A, B, C, D = form.T[0], form.inverse[0] @ B, C @ form.basis[0] / level, D / level
    if not form.poles.continuous:
        identity = np.eye(len(A))
        shifted = A + identity
        if np.iscomplexobj(A):
            np.fill_diagonal(shifted, form.poles.half_plane()[1])
        inverse = np.linalg.inv(shifted)
        A, B, C, D = identity - 2 * inverse, inverse @ B, 2 * C @ inverse, D - C @ inverse @ B
    unit = math.sqrt(abs(B).max()) / math.sqrt(abs(C).max())
    B, C, Dh = B / unit, C * unit, D.conj().T
    driven = np.linalg.solve(np.eye(len(Dh)) - Dh @ D, np.hstack([Dh @ C, B.conj().T]))
    top = B @ driven + np.hstack([A, 0 * A])
    seen = C.conj().T @ (C + D @ driven[:, : len(A)])
    values = np.linalg.eigvals(np.vstack([top, -np.hstack([seen, top[:, : len(A)].conj().T])]))
    near = abs(values.real) <= 1e-4 * abs(values) + 1e-10 * abs(values).max()
    return np.unique(abs(values[near].imag))
