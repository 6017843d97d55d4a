"""Poles that a transfer function holds more than once, as sums and rounded coefficients leave them.

No feedback can move such a copy, so it would set the rate of the loop, or make it unstable.
"""

from functools import partial

import control as ct
import numpy as np
from scipy.linalg import block_diag

from optlti.algorithms.algorithm import MAX_ORDER
from optlti.algorithms.integrator import cancel_integrators
from optlti.core.checks import Array
from optlti.numerics import exact
from optlti.numerics.exact import Polynomial
from optlti.numerics.poles import EPS
from optlti.systems import gilbert, transfer

#: How near a zero must be to a pole, beside its distance from instability, to be tested.
_SCATTER = 1e-4

#: A transfer matrix with more states than this, copies and all, is left to be refused for its size.
_MOST = 4 * MAX_ORDER

#: The share by which a realization may miss the entries whose rounding it has taken out.
_MISSED = 1e-3

_CROWDED = (
    "The entries of this transfer matrix seem to share poles, but these are so crowded that "
    "rounding its coefficients hides how many there are. Give it as a StateSpace."
)


def minimal(model: ct.TransferFunction) -> tuple[Array, int]:
    """Return the exact [[A, B], [C, D]] and the order, with each pole just once."""
    continuous = model.isctime(strict=True)
    if model.issiso():
        S = exact.companion(*_lowest_terms(*transfer.polynomials(model), continuous))
        return S, len(S) - 1
    S, n = transfer.exact_form(model)
    with np.errstate(all="ignore"):
        if 0 < n <= _MOST and (less := _without_copies(model, transfer.rounded(S), n)):
            S, n = less
    return exact.rationals(S), n


def _without_copies(model: ct.TransferFunction, S: Array, n: int) -> tuple[Array, int] | None:
    """Return a better realization of a transfer matrix than its exact one, if there is one.

    That is the one of `control.ss` where it is as good as any, since its states are the documented.
    """
    continuous, D = model.isctime(strict=True), S[n:, n:]
    ratios = {place: transfer.polynomials(model, place) for place in np.ndindex(model.shape)}
    entries = [
        gilbert.Entry.of(place, *_lowest_terms(*ratio, continuous))
        for place, ratio in ratios.items()
        if ratio[0]
    ]
    usual, scale = transfer.toolbox_form(model), gilbert.Scale.of(entries)
    clusters = gilbert.clusters(entries, scale, continuous)
    parts = [one.realization(entries, model.shape) for one in clusters if not one.is_blurred]
    least = sum(len(A) for A, *_ in parts) + sum(one.fewest for one in clusters if one.is_blurred)
    is_scattered = continuous and any(entry.is_scattered(scale) for entry in entries)
    if is_scattered or len(parts) < len(clusters):
        if least < n or (is_scattered and usual and usual.nstates < n):
            raise ValueError(_CROWDED)
        return None
    if not least:
        return D, 0

    far = scale.size * (0.1 + 0.25j) + (not continuous)
    missed = partial(_error, D, entries, np.array([far, *(one.circle[16] for one in clusters)]))
    A, B, C = zip(*parts, strict=True)
    error = missed(*(own := [block_diag(*A), np.vstack(B), np.hstack(C)]))
    if usual and 0 < usual.nstates <= least:
        clean = [x * (abs(x) > 8 * EPS * abs(x).max()) for x in (usual.A, usual.B, usual.C)]
        other = missed(*clean)
        if other <= max(30 * error, 1e-9 if usual.nstates == least else _MISSED / 10):
            own, error = clean, min(error, other)
    if len(own[0]) >= n and not missed(S[:n, :n], S[:n, n:], S[n:, :n]) > max(30 * error, 1e-9):
        return None
    if not error < _MISSED:
        raise ValueError(_CROWDED)
    return np.block([[own[0], own[1]], [own[2], D]]), len(own[0])


def _error(
    D: Array, entries: list[gilbert.Entry], points: Array, A: Array, B: Array, C: Array
) -> float:
    """Return the most by which A, B and C miss the entries, in the units of their signals."""
    true = np.zeros((len(points), *D.shape), complex)
    for entry in entries:
        true[:, *entry.place] = entry(points)
    found = C @ np.linalg.solve(points[:, None, None] * np.eye(len(A)) - A, B) + D
    scale = np.multiply(*gilbert.units(abs(true).max(axis=0)))
    missed, sizes = ((abs(x) / scale).max(axis=(1, 2)) for x in (found - true, true))
    return float((missed / sizes).max())


def _lowest_terms(n: Polynomial, d: Polynomial, continuous: bool) -> tuple[Polynomial, Polynomial]:
    """Drop the common factors, and the real roots that both have but for rounding."""
    if not n:
        return n, d
    common = n.gcd(d)
    n, d = cancel_integrators(n // common, d // common, continuous)
    for _ in range(n.degree()):
        zeros, poles = (np.roots(transfer.rounded(np.array(p.coeffs()[::-1]))) for p in (n, d))
        gaps = abs(zeros.real if continuous else 1 - abs(zeros.real))
        is_near = abs(zeros.real[:, None] - poles).min(axis=1) < _SCATTER * gaps
        found = ([_deflated(p, root) for p in (n, d)] for root in zeros.real[is_near].tolist())
        if not (both := next(filter(all, found), None)):
            break
        n, d = both
    return n, d


def _deflated(p: Polynomial, root: float) -> Polynomial:
    """Return p/(x − root) if rounding its largest term makes that exact, and else zero."""
    x = exact.rational(root)
    terms = [abs(c * x**k) for k, c in enumerate(p.coeffs())]
    if not x or abs(p(x)) > sum(terms) / 2**48:
        return Polynomial()
    k = terms.index(max(terms))
    rest = (p - Polynomial([p(x) / x**k]).left_shift(k)) // Polynomial([-x, 1])
    return Polynomial([exact.rational(float(c)) for c in rest.coeffs()])
