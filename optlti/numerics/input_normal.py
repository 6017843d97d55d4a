"""Coordinates in which the inputs drive all the states alike, found in long numbers.

In a companion form with crowded poles the states are nearly equal, and the response is what their
differences leave. Where the states' covariance is the identity, A is a contraction and nothing
cancels. See Mullis and Roberts, "Synthesis of minimum roundoff noise fixed point digital filters".
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

import numpy as np

from optlti.core.checks import Array
from optlti.numerics import exact
from optlti.numerics.exact import Ball, BallMatrix, Exact
from optlti.numerics.triangular import Triangular, all_substituted

#: Past this `cancellation`, other coordinates are worth their cost.
CANCELS = 3e3

#: The bits of each try, and the most that are kept of each row's largest entry.
_BITS, _KEPT = (256, 768, 2560), 160

Result = TypeVar("Result")


def soundest(
    given: Result, measure: Callable[[Result], float], whiten: Callable[[int], Result]
) -> Result:
    """Return what is `given`, unless far less cancels once it is whitened with so many bits."""
    if (before := measure(other := given)) > CANCELS:
        for bits in _BITS if before > 1e9 else _BITS[:1]:
            with suppress(OverflowError):  # too few bits may give anything
                if measure(other := whiten(bits)) <= CANCELS:
                    break
    return other if 10 * measure(other) < min(before, 1e9) else given


@np.errstate(all="ignore")
def cancellation(form: Triangular, B: Array, C: Array) -> float:
    """Return the most by which the terms of a batch's responses exceed their peaks.

    They are taken at the frequency of each pole, and are those of either side and of the triangle.
    """
    poles, B, C = form.poles, form.inverse @ B, C @ form.basis
    nu = np.copysign(abs(poles.logs), poles.values.imag)
    points = 1j * nu if poles.continuous else np.exp(1j * nu.clip(-np.pi, np.pi))
    gaps = points[..., None] - poles.values[:, None]
    reached = all_substituted(form.T, gaps, B[:, None])
    seen = all_substituted(form.T.mT[:, ::-1, ::-1], gaps[..., ::-1], C.mT[:, None, ::-1])
    x, y, b, c, h = (
        np.hypot.reduce(abs(part), axis=(2, 3))
        for part in (reached, seen, B[:, None], C[:, None], C[:, None] @ reached)
    )
    terms = np.max([c * x, b * y, abs(gaps).min(axis=2) * x * y / 30], axis=0)
    peaks = np.fmax.reduce(h, axis=1)
    return float(np.nan_to_num(np.fmax.reduce(terms, axis=1) / peaks)[peaks != 0].max(initial=1))


def covariances(A: Array, sides: Sequence[Array], continuous: bool, bits: int) -> list[Array]:
    """Return the states' steady covariance under each of some B, or none if rounding takes over."""
    with exact.precision(bits):
        step, one, *driven = (BallMatrix(x.tolist()) for x in (A, np.eye(len(A)), *sides))
        if continuous:  # its image in the unit disc
            shift = max(map(abs, step.entries())).mid()
            inverse = (one * shift - step).solve(one, algorithm="approx")
            step = inverse * (step + one * shift)
            driven = [inverse * B * (2 * shift).sqrt() for B in driven]
        sums = [B * B.transpose() for B in driven]
        for _ in range(256):
            sums = [(X + step * X * step.transpose()).mid() for X in sums]
            step = (step * step).mid()
            if (size := max(map(abs, step.entries()))) < Ball(2) ** -bits:
                return [np.array(X.tolist()) for X in sums]
            if size > Ball(2) ** (4 * bits):
                break
    return []


def whitened(matrix: Array, covariance: Array, bits: int) -> Array:
    """Return [[A, B], [C, D]] in rationals, for states that have I in place of this covariance."""
    n = len(covariance)
    with exact.precision(bits):
        root, S = BallMatrix(_cholesky(covariance, bits).tolist()), matrix.astype(object)
        S[:, :n] = (BallMatrix(S[:, :n].tolist()) * root).mid().tolist()
        S[:n] = root.solve(BallMatrix(S[:n].tolist()), algorithm="approx").tolist()
        S[:n, :n] = _rounded(S[:n, :n], kept := min(bits // 2, _KEPT))
        S[:n, n:], S[n:, :n] = _rounded(S[:n, n:].T, kept).T, _rounded(S[n:, :n], kept)
    S[n:, n:] = exact.rationals(matrix[n:, n:])
    return S


def _cholesky(P: Array, bits: int) -> Array:
    """A state that the others fix, or that nothing drives, gets a unit too small to matter."""
    P, root, tiny = P.copy(), np.zeros(P.shape, object), Ball(2) ** (-3 * bits // 5)
    least = min((x for x in P.diagonal() if x > 0), default=Ball(1))
    floors = [(max(x, least) * tiny).mid() for x in P.diagonal()]
    for k in range(len(P)):
        root[k, k] = max(P[k, k].mid(), floors[k]).sqrt().mid()
        if P[k, k] > floors[k]:
            root[k + 1 :, k] = column = [(x / root[k, k]).mid() for x in P[k + 1 :, k]]
            P[k + 1 :, k + 1 :] -= np.multiply.outer(column, column)
    return root


def _rounded(rows: Array, kept: int) -> Array:
    """Round balls to a grid for each row, which gives back the zeros."""
    found = exact.zeros(*rows.shape)
    for place, row in zip(found, rows, strict=True):
        digits, power = max(abs(x.mid()) for x in row).man_exp()
        grid = Exact(2) ** int(np.clip(int(power) + digits.bit_length() - kept, -1200, 500))
        place[:] = [(x / grid + 0.5).mid().floor().mid().fmpq() * grid for x in row]
    return found
