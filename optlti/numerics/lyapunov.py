"""Lyapunov equations of one large system: its steady covariance, and a bound on its powers."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import get_lapack_funcs

from optlti.core.checks import Array
from optlti.numerics import exact
from optlti.numerics.compensated import Pair, adjoint, leading_bits, product, total
from optlti.numerics.input_normal import covariances
from optlti.numerics.krylov import largest_eigenvalues
from optlti.numerics.norms import cholesky
from optlti.numerics.poles import EPS, TRUSTED
from optlti.numerics.strips import times
from optlti.numerics.triangular import Triangular

_REFINEMENTS = 4

#: Up to so many rows, LAPACK takes a triangle whole.
_UNCUT = 48


def refined(
    A: Pair, B: Pair, C: Pair, form: Triangular, sensitivity: float, first: Array | None = None
) -> Array | None:
    """Return CPCᴴ: solve in the Schur `form`, and correct by residuals in compensated arithmetic.

    `first` is that solution, if it is known. The result is None if the corrections do not settle,
    or if the residuals are too coarse to tell.
    """
    basis, inverse, continuous = form.basis[0], form.inverse[0], form.poles.continuous
    scale = form.units
    A, B, C = (
        (X[0] * factor, X[1] * factor if np.ndim(X[1]) else 0.0)
        for X, factor in ((A, scale.T / scale), (B, 1 / scale), (C, scale.T))
    )
    T, basis, inverse = form.T[0], basis / scale, inverse * scale.T
    seen, driven, solve = times(C[0], basis), times(inverse, B[0]), solver(T, continuous)
    step = solve(driven @ driven.conj().T) if first is None else first
    P, noise = _hermitian(basis @ step @ basis.conj().T), product(B, adjoint(B))
    Y, rest = total(product(product(C, (P, 0.0)), adjoint(C))), np.zeros_like(P)
    size, reach, largest = abs(np.trace(Y)), abs(T).max() + (not continuous), abs(P).max()
    cancellation = np.vdot(seen, seen).real * largest / size
    # The Lyapunov operator is worse conditioned than the resolvent by about the size of the hump.
    hump = max(sensitivity / EPS * -form.poles.growth[0] / reach, 1)
    # What a residual as large as the terms of the equation does to the trace, relatively.
    gain = max(sensitivity / EPS * hump, reach * largest / abs(noise[0]).max()) * cancellation
    floor = EPS / 2.0 ** leading_bits(len(P))
    if not floor * gain < TRUSTED:  # the dual equation says it more sharply
        weights = _observed(T, continuous, seen.conj().T @ seen)
        sharp = np.linalg.norm(weights * (reach ** (2 - continuous) * largest / size))
        if not floor * (sharp + cancellation) < TRUSTED:
            return None
    for _ in range(_REFINEMENTS):
        AP = product(A, (P, rest))
        terms = (AP, adjoint(AP)) if continuous else (product(AP, adjoint(A)), (-P, -rest))
        residual = total(*terms, noise)
        if gain * (floor + np.linalg.norm(residual / (reach * largest))) < TRUSTED / 10:
            return _hermitian(Y)
        step = solve(inverse @ residual @ inverse.conj().T)
        change = seen @ step @ seen.conj().T
        Y, relative = Y + change, abs(change).max() / size
        if relative * min(1, max(relative, 10 * sensitivity * cancellation)) < TRUSTED / 10:
            return _hermitian(Y)
        rest += _hermitian(basis @ step @ basis.conj().T)
    return None


def in_long_numbers(A: Array, B: Array, C: Array, continuous: bool) -> Array | None:
    """Return the steady covariance of a real system by doubling, once more bits change nothing."""
    last = np.full(len(C), np.nan)
    for bits in 128, 256, 512, 1024:
        if not (found := covariances(A, [B], continuous, bits)):
            continue
        with exact.precision(bits):
            seen, X = (exact.BallMatrix(x.tolist()) for x in (C, *found))
            Y = np.array((seen * X * seen.transpose()).tolist()).astype(float)
        if np.allclose(Y.diagonal(), last, 1e-12, 0):
            return Y
        last = Y.diagonal()
    return None


def bounds_all_powers(form: Triangular, rows: Array, right: Array) -> bool:
    """Return whether a Lyapunov function shows that ‖rows·Tᵏ·right‖ ≤ 1 for every k.

    The form G = rowsᴴ·rows falls along T in some directions, and rises in others. P adds to it all
    the rises that are to come, so P ⪰ G never rises. That is tight where they are small, as for a
    wave that travels down a chain. P is checked, so the solver's error does not matter.
    """
    T, continuous = form.T[0], form.poles.continuous

    def rise(P: Array) -> Array:
        moved = times(P, T)
        return moved + moved.conj().T if continuous else times(T.conj().T, moved) - P

    G = rows.conj().T @ rows
    if form.error is not None or not np.isfinite(change := rise(G)).all():
        return False
    rises, falls = largest_eigenvalues(
        lambda which, x: change @ x * (1 - 2 * which), 2, len(G), 40, rounding=0.03
    )
    if rises > 0.1 * falls:
        return False
    values, vectors = np.linalg.eigh(change)
    size, speed = np.linalg.norm(G, 1), max(np.linalg.norm(T, 1), np.linalg.norm(T, np.inf))
    rounding = 1e-13 * size * (speed if continuous else 1 + speed**2)
    added = _observed(T, continuous, (vectors * (values.clip(0) + 2 * rounding)) @ vectors.conj().T)
    P = G + (added := _hermitian(added))
    tests = (-right.conj().T @ P @ right, 1), (-rise(P), -rounding), (added, 0)
    return bool(np.linalg.norm(P, 1) < 10 * size) and all(cholesky(*x) is not None for x in tests)


def _observed(T: Array, continuous: bool, W: Array) -> Array:
    """Return the sum, or the integral, of TᴴᵏWTᵏ."""
    return solver(T[::-1, ::-1].conj().T, continuous)(W[::-1, ::-1])[::-1, ::-1]


def _hermitian(matrix: Array) -> Array:
    return (matrix + matrix.conj().T) / 2


def solver(T: Array, continuous: bool) -> Callable[[Array], Array]:
    """Return the map from W to the P with TP + PTᴴ + W = 0, or with TPTᴴ − P + W = 0."""
    if continuous:
        unit = abs(T).max()
        return lambda W: _sylvester(T / unit, T / unit, -W / unit)
    identity = np.eye(len(T))
    inverse = _inverse(T + identity)
    image = times(inverse, T - identity)
    return lambda W: _sylvester(image, image, -2 * times(times(inverse, W), inverse.conj().T))


def _half(T: Array) -> int:
    """Return where to cut a Schur form, so that a pair of poles stays together."""
    k = len(T) // 2
    return k + bool(T[k, k - 1])


def _inverse(T: Array) -> Array:
    if len(T) <= _UNCUT:
        return np.linalg.inv(T)
    k, found = _half(T), np.zeros_like(T)
    found[:k, :k], found[k:, k:] = _inverse(T[:k, :k]), _inverse(T[k:, k:])
    found[:k, k:] = -(found[:k, :k] @ T[:k, k:]) @ found[k:, k:]
    return found


def _sylvester(S: Array, T: Array, W: Array) -> Array:
    """Solve SX + XTᴴ = W for Schur forms by halves, so that most of the work is in products."""
    if len(S) < len(T):
        return _sylvester(T, S, W.conj().T).conj().T
    if len(S) <= _UNCUT:
        X, scale, _ = get_lapack_funcs("trsyl", (S, T, W))(S, T, W, tranb="C")
        return X / scale
    k = _half(S)
    lower = _sylvester(S[k:, k:], T, W[k:])
    return np.vstack([_sylvester(S[:k, :k], T, W[:k] - S[:k, k:] @ lower), lower])
