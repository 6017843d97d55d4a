"""Points of the stability boundary, in the frequency ν = tan(ω/2) or ν = ω."""

import numpy as np

from optlti.core.checks import Array
from optlti.numerics.triangular import Triangular, all_substituted

#: Where to look beside a pole, in units of its damping. Its conjugate covers the other side.
_OFFSETS = np.array([0.04, 0.2, 0.55, 1.2, 2.7, 7, 22])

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
    beside = across(distinct_resonances(poles), each)
    between = np.geomspace(low / 100, high * 1e4, count)
    return np.unique(np.r_[between, beside[beside > low / 100], min(max(high, 1) * FAR**2, 1e307)])


def distinct_resonances(poles: Array) -> Array:
    """Return upper half-plane poles; one stands for those that overlap, as a shared filter's do."""
    poles = poles[poles.imag > 0]
    width = np.exp2(np.round(np.log2(np.maximum(abs(poles.real), 1e-16 * poles.imag))))
    return poles[np.unique(width + 1j * np.round(2 * poles.imag / width), return_index=True)[1]]


def across(poles: Array, each: int) -> Array:
    """Return so many frequencies across each resonance. Flanks that overlap share theirs."""
    near = np.sinh(np.linspace(-4, 4, each))
    beside = abs(poles.imag[:, None] + poles.real[:, None] * near)
    grain = np.ldexp(1.0, np.frexp(poles.real[:, None] * near / 8)[1])
    return np.where(abs(near) > 2, np.round(beside / grain) * grain, beside).ravel()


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


def response(form: Triangular, B: Array, C: Array, D: Array, nu: Array) -> Array:
    """Return C(zI − A)⁻¹B + D for many small systems, each at every ν or at its own row of them."""
    pivots = differences(form.poles.half_plane(), np.atleast_2d(nu), form.poles.continuous)
    x = all_substituted(form.T, pivots, (form.inverse @ B)[:, None])
    return np.einsum("spk,sfkm->sfpm", C @ form.basis, x) + D[:, None]


def crossings(form: Triangular, B: Array, C: Array, D: Array, levels: Array) -> Array:
    """Return every ν at which the gain of each stable system may equal its level, among NaNs.

    The levels exceed ‖D‖. The jν are the imaginary eigenvalues of a Hamiltonian matrix, after Boyd,
    Balakrishnan and Kabamba, "A bisection method for computing the H∞ norm of a transfer matrix".
    """
    levels, n = levels[:, None, None], B.shape[1]
    A, B, C, D = form.T, form.inverse @ B, C @ form.basis / levels, D / levels
    if not form.poles.continuous:
        shifted = A + np.eye(n)
        if np.iscomplexobj(A):
            np.einsum("sii->si", shifted)[:] = form.poles.half_plane()[1]
        inverse = np.linalg.inv(shifted)
        A, B, C, D = np.eye(n) - 2 * inverse, inverse @ B, 2 * C @ inverse, D - C @ inverse @ B
    into, out = (np.sqrt(abs(side).max(axis=(1, 2), keepdims=True)) for side in (B, C))
    B, C, Dh = B / (into / out), C * (into / out), D.conj().mT
    driven = np.linalg.solve(np.eye(D.shape[2]) - Dh @ D, np.dstack([Dh @ C, B.conj().mT]))
    top = B @ driven + np.dstack([A, 0 * A])
    seen = C.conj().mT @ (C + D @ driven[..., :n])
    values = np.linalg.eigvals(np.hstack([top, -np.dstack([seen, top[..., :n].conj().mT])]))
    near = abs(values.real) <= 1e-4 * abs(values) + 1e-10 * abs(values).max(axis=1, keepdims=True)
    return np.where(near, abs(values.imag), np.nan)
