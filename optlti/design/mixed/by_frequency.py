"""The variance as an integral over frequency, for a matrix whose eigenvectors are of no use.

A mode's response is c/(λ − w), so the integrand is |c|²·‖C(M − w)⁻¹B‖², and only c and w depend on
the member. The integral is taken by Gauss rules on panels that are halved where need be.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.polynomial import legendre

from optlti.algorithms.boundary import half_plane
from optlti.algorithms.closed_loop import ClosedLoop
from optlti.core.checks import Array
from optlti.design.stability import roots
from optlti.spectra.base import Spectrum

#: The noise is scaled by this, so that an integrand overflows only long after its integral.
SCALE = 2.0**-160

#: The relative error that is allowed, by a cautious estimate.
_TOLERANCE = 1e-8

_ROUNDS, _MOST_PANELS = 30, 200

_NODES, _WEIGHTS = legendre.leggauss(16)

#: From the values at the nodes to the last two Legendre coefficients.
_TAIL = 15 * _WEIGHTS[:, None] * legendre.legvander(_NODES, 15)[:, -2:]

#: Both ends of a panel are looked at too, and compared with the polynomial through its nodes.
_ENDS = np.array([-1, 1]) * (1 - 1e-6)
_TO_ENDS = np.linalg.solve(legendre.legvander(_NODES, 15).T, legendre.legvander(_ENDS, 15).T)


def coefficients(loop: ClosedLoop) -> Array:
    """Return, in rows and ascending, those in the half plane of both parts of p and of each N."""
    parts = (half_plane(x, loop.order, loop.continuous) for pair in (loop.p, *loop.N) for x in pair)
    return np.array([[float(x[k]) for k in range(loop.order + 1)] for x in parts])


def on_axis(table: Array, nu: Array) -> Array:
    """Return the polynomials with these `coefficients` at each jν, a row for each."""
    return table @ (1j * nu) ** np.arange(table.shape[1])[:, None]


def by_frequency(
    norms: Callable[[Array], Array], spectrum: Spectrum, loop: ClosedLoop
) -> float | None:
    """Return the variance of a stable loop, or None if this way does not suit it.

    The `norms` are ‖C(M − w)⁻¹B·SCALE‖² at each of a column of w.
    """
    if any(N[1] for N in loop.N):
        return None
    table = coefficients(loop)

    def integrand(nu: Array) -> Array:
        fixed, moving, *N = on_axis(table, nu)
        gains = (abs(N[::2] / moving) ** 2).sum(axis=0) / np.pi
        return (
            norms((-fixed / moving)[:, None]) * gains * (1 if loop.continuous else 2 / (1 + nu**2))
        )

    poles = roots(table[0] + spectrum.sample(4)[0].values[:, None] * table[1]).ravel()
    with np.errstate(all="ignore"):
        poles = poles if loop.continuous else np.append(poles, -1)
        total = _integral(integrand, poles, spectrum.size**-0.5)
    return None if total is None else total / SCALE**2


def _integral(f: Callable[[Array], Array], poles: Array, finest: float) -> float | None:
    """Return the integral of a positive f over ν > 0, or None if it does not converge.

    The first panels follow the `poles`, down to the share `finest` of the slowest. The result is
    infinite if f overflows.
    """
    low, unit = finest * abs(poles).min(), 2 * abs(poles).max()
    steps = np.geomspace(low, unit, 1 + math.ceil(math.log(unit / low, 5)))
    resonances = poles.imag[poles.imag > 3 * abs(poles.real)]
    edges = np.arctan(np.unique(np.r_[0, steps, resonances, np.inf]) / unit)
    middle, half, done = (edges[1:] + edges[:-1]) / 2, np.diff(edges) / 2, 0.0
    for _ in range(_ROUNDS):
        slopes = np.tan(middle[:, None] + half[:, None] * np.r_[_NODES, _ENDS])
        values = f(unit * slopes.ravel()).reshape(slopes.shape)
        values *= unit * half[:, None] * (1 + slopes**2)
        values, ends = np.hsplit(values, [len(_NODES)])
        parts = values @ _WEIGHTS
        if not math.isfinite(total := done + parts.sum()):
            return math.inf
        # The flank of a spike may lie between an end and its first node.
        unseen = (ends - 2 * abs(values @ _TO_ENDS) - abs(values).max(axis=1)[:, None]).max(axis=1)
        if not (is_open := np.fmax(_errors(values, parts), unseen) > _TOLERANCE * total).any():
            return float(total)
        done += parts[~is_open].sum()
        middle, half = middle[is_open], half[is_open] / 2
        middle, half = np.r_[middle - half, middle + half], np.r_[half, half]
        if len(half) > _MOST_PANELS:
            break
    return None


def _errors(values: Array, parts: Array) -> Array:
    """Return how far each panel's sum may be off.

    A Gauss rule is exact to twice the degree of the polynomial through its nodes, but a ripple
    escapes that. And a long chain raises a resonance to a high power, of which a node may show
    only the foot.
    """
    tail, size = abs(values @ _TAIL).sum(axis=1), abs(parts) + 1e-300
    smooth = size * np.minimum(20 * tail / size, 1) ** 1.8
    beside = (values.argmax(axis=1)[:, None] + [-1, 1]).clip(0, len(_NODES) - 1)
    rise = values.max(axis=1) / np.take_along_axis(abs(values), beside, 1).min(axis=1)
    return np.maximum(smooth, tail / 100) * np.fmax(rise / 100, 1)
