"""The Nyquist curve of the loop that λ closes."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Unpack

import control as ct
import numpy as np

from optlti.analysis.complex_loop import encircled, upper_half
from optlti.analysis.exact_loop import OUT_OF_RANGE, ExactLoop, roots_of, rounded
from optlti.analysis.float_loop import FloatLoop
from optlti.analysis.loop import Loop, encirclements, loop_of
from optlti.core.checks import Array
from optlti.core.docstrings import documented
from optlti.numerics import exact, frequency
from optlti.plots.canvas import Canvas
from optlti.plots.loops import Eigenvalues, NyquistCurve, draw_nyquist
from optlti.plots.style import Style
from optlti.plots.toolbox import Where
from optlti.systems.plain import LTI, as_list

#: The most points that one round of halving adds to a Nyquist curve.
_MOST_POINTS = 20_000


@dataclass(frozen=True, eq=False)
class Nyquist:
    """The loop G on the stability boundary.

    Attributes
    ----------
    omega, response : ndarray
        Frequencies up to and including π if discrete, and G there.
    count : int
        The clockwise encirclements of −1/L, counted from the poles; the contour passes outside
        any pole on the boundary, such as the integrator. If the eigenvalues are not all positive,
        it is the largest of `counts`. Stability needs minus the number of G's unstable poles.
    points, counts : ndarray or None
        If the eigenvalues are not all positive, −1/λ for each but zero, and the clockwise
        encirclements of that point as the frequency runs through both signs.
    """

    omega: Array
    response: Array
    count: int
    m: float
    L: float
    name: str
    points: Array | None = None
    counts: Array | None = None
    #: Marks the points whose mode is unstable.
    unstable: Array | None = None
    engine = "modal"

    @documented
    def plot(
        self, *, ax: Where = None, label: str | None = None, **style: Unpack[Style]
    ) -> ct.ControlPlot:
        """Draw the curve, with the points −1/λ that it must avoid.

        Parameters
        ----------
        {ax} {one_label} {style}

        Returns
        -------
        control.ControlPlot
            ``lines[0, 0]`` lists the curve's artists.

        See Also
        --------
        nyquist_plot : Draws several loops.

        Examples
        --------
        >>> plot = ol.nyquist_response(ol.nesterov(ol.interval(1, 100))).plot(lw=2)
        """
        return nyquist_plot([self], ax=ax, label=label, **style)


@documented
def nyquist_response(system: LTI) -> Nyquist:
    """Return G(e^{jω}), and how often it encircles −1/L, or each −1/λ of a complex spectrum.

    Parameters
    ----------
    {loop}

    Returns
    -------
    Nyquist

    See Also
    --------
    nyquist_plot : Draws it.
    margins : How far it stays from those points.

    Examples
    --------
    >>> ol.nyquist_response(ol.heavy_ball(ol.interval(1, 100))).count
    0
    """
    loop = loop_of(system)
    marks, G = _in_floats(loop) if isinstance(loop, FloatLoop) else _in_factors(loop)
    (m, L), marks = _sizes(loop), marks[marks != 0]
    marks = marks if loop.continuous and len(marks) else np.r_[marks, -1.0]
    nu = frequency.dense_grid(marks, 1000, 25 if len(marks) < 200 else 7)
    nu = np.r_[nu[0] / 100, nu]  # so that the curve meets its mirror image at G(0)
    response = G(nu)
    # Chords are halved until they are short, both in the plane and on the axes of the plot.
    for _ in range(8):
        with np.errstate(over="ignore", invalid="ignore"):
            size = np.maximum(abs(response[1:]), abs(response[:-1]))
            long = abs(np.diff(response)) > 0.1 * size + 0.01 / L
            for part in (response.real, response.imag):
                long |= abs(np.diff(np.arcsinh(part.clip(-10 / m, 10 / m) * L))) > 0.15
        at = np.flatnonzero(long & (nu[1:] > nu[:-1] * (1 + 1e-12)))[:_MOST_POINTS]
        if not len(at):
            break
        middle = np.sqrt(nu[at]) * np.sqrt(nu[at + 1])
        nu, response = np.insert(nu, at + 1, middle), np.insert(response, at + 1, G(middle))
    omega, kept = frequency.radians(nu, loop.continuous), np.isfinite(response)
    if kept.sum() < 2:
        raise OverflowError(OUT_OF_RANGE)
    if isinstance(loop, FloatLoop) or loop.spectrum.is_positive:
        return Nyquist(omega[kept], response[kept], encirclements(loop), m, L, loop.name)
    points, counts, unstable = encircled(loop)
    count = int(max(counts, default=0))
    return Nyquist(omega[kept], response[kept], count, m, L, loop.name, points, counts, unstable)


def _sizes(loop: Loop) -> tuple[float, float]:
    """Return the least and the greatest |λ| that is not zero."""
    m, L = loop.spectrum.m, loop.spectrum.L
    return (m, L) if m else (min(filter(None, abs(upper_half(loop).values)), default=1), L or 1)


def _in_floats(loop: FloatLoop) -> tuple[Array, Callable[[Array], Array]]:
    """Return the half-plane poles near which G turns, and G as a function of ν."""
    opened, closed = (loop.in_half_plane(loop.poles(lam)) for lam in (0, 1))

    def G(nu: Array) -> Array:
        found = loop.gain.rough(nu)
        coarse = np.isfinite(found.errors) & (found.errors > 1e-4 * (abs(found.values) + 1e-2))
        if coarse.any():
            found[coarse] = loop.gain.refined(nu[coarse])
        at_poles = np.isinf(found.errors)
        if (found.errors > 1e-3 * (abs(found.values) + 0.1))[~at_poles].any():
            raise ValueError(
                f"Rounding decides the frequency response of {loop.name}. Reduce the model, or "
                "give it in better scaled coordinates."
            )
        found.values[at_poles] = loop.gain.values(nu[at_poles])
        return found.values

    return np.r_[opened, -abs(closed).min(), -abs(closed).max()], G


def _in_factors(loop: ExactLoop) -> tuple[Array, Callable[[Array], Array]]:
    """Return the same from the exact zeros and poles."""
    on, ends = loop.boundary, map(exact.rational, _sizes(loop))
    polynomials = [on.n, on.d, *(on.d + on.n * lam for lam in ends)]
    zeros, poles, *closed = (roots_of(p, True).values for p in polynomials)
    scale = rounded(on.n.leading_coefficient() / on.d.leading_coefficient())

    def G(nu: Array) -> Array:
        with np.errstate(all="ignore"):
            above, below = (np.log(1j * nu[:, None] - x).sum(axis=1) for x in (zeros, poles))
            return np.sign(scale) * np.exp(above - below + np.log(abs(scale)))

    return np.concatenate([zeros, poles, *closed]), G


@documented
def nyquist_plot(
    systems: LTI | Nyquist | Iterable[LTI | Nyquist],
    *,
    ax: Where = None,
    label: str | Sequence[str] | None = None,
    **style: Unpack[Style],
) -> ct.ControlPlot:
    """Draw the Nyquist curve of G with the segment [−1/m, −1/L] that it must avoid.

    Eigenvalues that are not all positive are drawn as points −1/λ, crossed where they are unstable.
    The axes turn logarithmic away from the origin where that is needed to show them all.

    Parameters
    ----------
    systems : System, SISO LTI system, Nyquist, or a list of them
        A plain model is the loop G itself, closed with λ = 1.
    {ax} {label} {style}

    Returns
    -------
    control.ControlPlot
        ``lines[i, 0]`` lists the artists of system i.

    See Also
    --------
    nyquist_response : The curve and its encirclements.
    margins : How far it stays from the segment.

    Examples
    --------
    >>> plot = ol.nyquist_plot(ol.nesterov(ol.interval(1, 100)))
    """
    found = [s if isinstance(s, Nyquist) else nyquist_response(s) for s in as_list(systems)]
    canvas = Canvas(ax, label, [one.name for one in found], style)
    curves = [
        NyquistCurve(one.response, Eigenvalues(one.m, one.L, one.points, one.unstable), name)
        for one, name in zip(found, canvas.labels, strict=True)
    ]
    return draw_nyquist(curves, canvas)
