"""A SISO loop closed round eigenvalues that are complex, negative or zero.

An eigenvalue |λ|·exp(jθ) is the real gain |λ| with the loop's phase turned by θ. Its negative
frequencies are the positive ones of its conjugate, where the phase is turned by −θ.
"""

import math
from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np

from optlti.analysis.exact_loop import ExactLoop, roots_of, rounded
from optlti.analysis.loop import Loop, unstable_open_poles
from optlti.core.checks import Array
from optlti.core.progress import progress
from optlti.numerics import exact
from optlti.numerics.exact import Exact, Polynomial, rational
from optlti.spectra.modes import Modes
from optlti.spectra.search import Maximum, best_of

_X = Polynomial([0, 1])

#: An open interval of factors on the coupling, and the eigenvalue that sets its upper end.
FactorRange = tuple[float, float, complex | None]


def upper_half(loop: Loop) -> Modes:
    """Return the distinct eigenvalues, with one for each conjugate pair."""
    return loop.spectrum.modes().upper_half


def _parts(lam: complex) -> tuple[Exact, Exact]:
    return rational(lam.real), rational(lam.imag)


def turned_crossovers(loop: Loop, size: Exact, turn: float) -> list[tuple[float, float, float]]:
    """Return `crossovers` for λ = size·exp(j·turn); each sign of frequency has half the count."""
    found = loop.crossovers(size)
    if not turn:
        return list(found)
    return [
        (omega, math.remainder(phase + shift, math.tau), sign / 2)
        for omega, phase, sign in found
        for shift in (turn, -turn)
    ]


def worst_reciprocal(loop: Loop, margin: Callable[[Exact, float], float]) -> Maximum:
    """Return the largest 1/margin(|λ|, θ) over the eigenvalues."""
    modes = upper_half(loop)
    values = np.full(len(modes), np.inf)
    for index, lam in enumerate(progress(modes.values.tolist(), "margins")):
        if lam:
            a, b = _parts(lam)
            values[index] = margin(exact.sqrt(a * a + b * b), math.atan2(lam.imag, lam.real))
    with np.errstate(divide="ignore"):
        return best_of(modes, np.column_stack([1 / values, values]))


def stable_factors(loop: ExactLoop) -> list[FactorRange]:
    """Return the intervals of k > 0 on which the loop is stable at kλ for every eigenvalue."""
    kept: list[FactorRange] = [(0.0, math.inf, None)]
    for lam in progress(upper_half(loop).values.tolist()[::-1], "gain margins"):
        edges, pieces = sorted(set(map(rounded, _edges(loop, lam)))), list[FactorRange]()
        for low, high, setter in kept:
            inside = [k for k in edges if low < k < high]
            pieces += [
                (a, b, setter if b == high else lam)
                for a, b in pairwise([low, *inside, high])
                if (a < 1 < b and loop.stable) or _is_stable(loop, lam, a, b)
            ]
        if not (kept := pieces):
            break
    return kept


def _edges(loop: ExactLoop, lam: complex) -> Iterator[Exact]:
    """Yield each k > 0 that puts a pole on the boundary, where kλG = −1."""
    on, (a, b) = loop.boundary, _parts(lam)
    if not b:
        yield from (edge / a for edge in on.crossings() if edge * a > 0)
        return
    real, imaginary = on.real(_X * _X), on.imaginary(_X * _X) * _X
    for sign in (1, -1):
        for nu in exact.positive_roots(real * b + imaginary * (a * sign)):
            along = a * real(nu) - sign * b * imaginary(nu)
            if along < 0 and not _vanishes(on.above * on.below, nu * nu):
                yield -on.below(nu * nu) / along


def _vanishes(square: Polynomial, x: Exact) -> bool:
    """Whether x is a root but for its own error, as it is at a pole or a zero of G."""
    return bool(abs(square(x)) <= abs(square.derivative()(x)) * x / 2**150)


def _is_stable(loop: ExactLoop, lam: complex, low: float, high: float) -> bool:
    """Test one factor between two edges, on the real polynomial of the conjugate pair."""
    k = rational(low) * 2 + 1 if high == math.inf else (rational(low) + rational(high)) / 2
    a, b = (part * k for part in _parts(lam))
    if not b:
        return not loop.unstable_poles(a)
    pair = (loop.d + loop.n * a) ** 2 + (loop.n * b) ** 2
    return bool(roots_of(pair, loop.continuous).growth < 0)


def encircled(loop: ExactLoop) -> tuple[Array, Array, Array]:
    """Return −1/λ for each λ but zero, the clockwise turns of G round it, and if it is unstable."""
    assert loop.half_sensitivity is not None
    modes = loop.spectrum.modes()
    modes = modes[modes.values != 0]
    found = [blocks.poles.logs.real for blocks in loop.half_sensitivity.form.batches(modes)]
    growths = np.vstack([np.empty((0, loop.order)), *found])
    counts = (growths > 0).sum(axis=1) - unstable_open_poles(loop)
    return -1 / modes.values, counts, growths.max(axis=1) >= 0
