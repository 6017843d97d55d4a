"""Poles that a transfer function holds more than once, as sums and rounded coefficients leave them.

No feedback can move such a copy, so it would set the rate of the loop, or make it unstable.
"""

from collections.abc import Iterator
from itertools import product

import control as ct
import numpy as np

from optlti.algorithms.algorithm import MAX_ORDER
from optlti.algorithms.integrator import cancel_integrators
from optlti.core.checks import Array
from optlti.numerics import exact
from optlti.numerics.exact import Polynomial
from optlti.numerics.poles import EPS, Poles, from_roots
from optlti.systems import transfer

#: The share of an entry by which a smaller realization may miss it.
_SAME = 1e-7

#: How far rounding may scatter the copies of a pole, beside the distances between poles.
_SCATTER = 1e-4

#: A transfer matrix with more states than this, copies and all, is left to be refused for its size.
_MOST = 4 * MAX_ORDER


def minimal(model: ct.TransferFunction) -> tuple[Array, int]:
    """Return the exact [[A, B], [C, D]] and the order, with each pole just once."""
    continuous = model.isctime(strict=True)
    if model.issiso():
        S = exact.companion(*_lowest_terms(*transfer.polynomials(model), continuous))
        return S, len(S) - 1
    S, n = transfer.exact_form(model)
    if not 0 < n <= _MOST:
        return exact.rationals(S), n
    logs = _poles(S := exact.rationals(S), n, continuous).logs
    sizes = abs(logs).clip(max=np.inf if continuous else 3)
    # The others may be integrators, which rounding scatters further if they are sampled.
    sizes = sizes[sizes > max(1e-5 * sizes.max(), 0 if continuous else min(1e-4, sizes.max() / 50))]
    usual_size = np.quantile(sizes, 0.25) if len(sizes) else 1.0
    points = np.r_[sizes, usual_size / 9] * (0.3 + 0.7j)
    points = points if continuous else np.exp(points)
    with np.errstate(all="ignore"):
        values = model(points, squeeze=False, warn_infinite=False)
        for other in _reductions(model, S, n):
            if other.nstates < n and _agree(values, other(points, squeeze=False)):
                parts = other.A, other.B, other.C, other.D
                A, B, C, D = (x * (abs(x) > 8 * EPS * abs(x).max(initial=0)) for x in parts)
                S, n = exact.rationals(np.block([[A, B], [C, D]])), other.nstates
    if n <= MAX_ORDER and _has_fixed_pole(model, S, n, abs(values[..., -1]), usual_size):
        raise ValueError(
            "The entries of this transfer matrix seem to share a pole that is not stable, but "
            "their rounded coefficients make several of it. Give it as a StateSpace."
        )
    return S, n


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


def _reductions(model: ct.TransferFunction, S: Array, n: int) -> Iterator[ct.StateSpace]:
    """Yield `control.ss`, and then ever looser minimal forms of it and of the exact realization."""
    if (usual := transfer.toolbox_form(model)) is None:
        return
    yield usual
    S = transfer.rounded(S)
    own = ct.ss(S[:n, :n], S[:n, n:], S[n:, :n], S[n:, n:], model.dt)
    for tolerance, one in product((1e-12, 1e-10, 1e-8, 1e-6), (usual, own)):
        yield one.minreal(tolerance)


def _agree(ours: Array, theirs: Array) -> bool:
    sizes = abs(ours) + 1e-6 * abs(ours).max(axis=(0, 1))
    return bool((abs(ours - theirs) <= _SAME * sizes).all())


def _poles(S: Array, n: int, continuous: bool) -> Poles:
    return from_roots(exact.eigenvalues(S[:n, :n]), continuous)


def _blur(model: ct.TransferFunction, poles: Array) -> Array:
    """Return how far from each pole rounding has a large part in some denominator."""
    steps = np.outer(abs(poles), np.geomspace(1e-14, 0.1, 53))
    points = poles[:, None] + steps * (0.6 + 0.8j)
    is_blurred = np.zeros(steps.shape, bool)
    for d in model.den_array.flat:
        is_blurred |= abs(np.polyval(d, points)) < 1e3 * EPS * np.polyval(abs(d), abs(points))
    return (steps * is_blurred).max(axis=1)


def _has_fixed_pole(
    model: ct.TransferFunction, S: Array, n: int, gains: Array, size: float
) -> bool:
    """Return whether a pole that is not stable stays put under random feedback of loop gain 1."""
    if not (n and np.isfinite(gains).all()):
        return False
    poles = _poles(S, n, continuous := model.isctime(strict=True))
    near = np.maximum(_blur(model, poles.values), size * (_SAME if continuous else _SCATTER))
    is_fixed = poles.logs.real > -np.minimum(near, size / 100)
    rows = gains.max(axis=1, keepdims=True) + (gains.max(axis=1, keepdims=True) == 0)
    columns = (gains / rows).max(axis=0) + ~gains.any(axis=0)
    for seed in range(2) if is_fixed.any() else ():
        K = np.random.default_rng(seed).normal(size=gains.shape) / rows / columns
        moved = _poles(S[:n, :n] + S[:n, n:] @ exact.rationals(K.T) @ S[n:, :n], n, continuous)
        is_fixed &= abs(poles.values[:, None] - moved.values).min(axis=1) < near
    return bool(is_fixed.any())
