"""The gain from noise to output against frequency."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Unpack

import control as ct
import numpy as np

from optlti.analysis.hinf import PeakGain, hinf_norm
from optlti.analysis.route import route
from optlti.analysis.timebase import in_common_frequency
from optlti.core.checks import Array
from optlti.core.docstrings import documented
from optlti.numerics import frequency
from optlti.plots.canvas import Canvas
from optlti.plots.curves import Curve, draw_gains
from optlti.plots.style import Style
from optlti.plots.toolbox import Where
from optlti.systems.blocks import Blocks
from optlti.systems.indexed import with_modes
from optlti.systems.plain import LTI, as_list, display_name

#: The share by which a gain may lie off the line between its neighbours. The drawn line then
#: strays by about a quarter of that.
_BEND = 0.01

#: The most modes whose resonances are on the grid, and the most halvings of a step at a notch.
_MOST_CRESTS, _HALVINGS = 3000, 10


@dataclass(frozen=True, eq=False)
class GainCurve:
    """The largest singular value of the transfer function against frequency.

    Attributes
    ----------
    omega, gain : ndarray
        Radians a step, from 0 to π, or radians a unit of time; and the gain there.
    peak : PeakGain
        The H∞ norm.
    bound : bool
        Whether the gain is the worst over all of [m, L], since the eigenvalues can't be listed.
    """

    omega: Array
    gain: Array
    peak: PeakGain
    bound: bool
    name: str
    dt: Any
    engine = "modal"

    @documented
    def plot(
        self, *, ax: Where = None, label: str | None = None, **style: Unpack[Style]
    ) -> ct.ControlPlot:
        """Draw the gain against frequency, with its peak marked.

        Parameters
        ----------
        {ax} {one_label} {style}

        Returns
        -------
        control.ControlPlot
            ``lines[0, 0]`` lists the curve's artists.

        See Also
        --------
        gain_plot : Draws several systems.

        Examples
        --------
        >>> plot = ol.gain_response(ol.heavy_ball(ol.torus(16))).plot(linestyle="--")
        """
        return gain_plot([self], ax=ax, label=label, **style)


def gain_response(system: LTI) -> GainCurve:
    """Return the gain max_λ |H(e^{jω}, λ)| on a grid that holds the resonances, and π.

    Past 3,000 distinct eigenvalues, it holds those of some hundreds, spread over the spectrum.

    Parameters
    ----------
    system : LTI system
        It must be stable; an unstable one has no steady response.

    Returns
    -------
    GainCurve

    See Also
    --------
    hinf_norm : Its peak.
    gain_plot : Draws it.

    Examples
    --------
    >>> curve = ol.gain_response(ol.heavy_ball(ol.spectrum([1, 1e4])))
    >>> print(curve.omega[-1], curve.gain[-1].round(2))
    3.141592653589793 2550.25
    """
    system = with_modes(system)
    parts, peak = route(system, "modal", "transfer"), hinf_norm(system)
    if np.isinf(peak):
        raise ValueError(
            f"{display_name(system)} is unstable, so it has no gain at any frequency. See "
            "`pole_plot` or `margins`; `control.bode_plot` draws the formal response."
        )
    continuous, (batches, whole) = parts.continuous, parts.sample(300)
    at_peak = peak.frequency if continuous else np.tan(peak.frequency / 2)
    marked = batches if whole else [batches[0][np.array([0])], batches[-1][np.array([-1])]]
    nu = _grid(_marks(marked), at_peak, continuous)
    first = np.r_[nu[:: 8 if parts.is_wide else 1], nu[1], nu[-1], at_peak]
    if not (whole or parts.is_enclosed or parts.is_worst_case):
        # Many modes mostly make a smooth ridge, so their flanks are wanted only where it bends.
        crests = frequency.distinct_resonances(_marks(parts.sample(_MOST_CRESTS)[0]))
        first, nu = np.r_[first, crests.imag], np.union1d(nu, frequency.across(crests, 9))

    def gains(at: Array) -> Array:
        return parts.gains(batches, whole, at)

    kept = np.isin(nu, first)
    omega = frequency.radians(nu, continuous)
    kept, gain = _where_it_bends(omega, kept, lambda at: gains(nu[at]))
    nu, gain = (nu[kept], gain) if parts.is_wide else _into_notches(nu[kept], gain, gains)
    omega = frequency.radians(nu, continuous)
    return GainCurve(omega, gain, peak, parts.is_enclosed, display_name(system), system.dt)


def _where_it_bends(
    omega: Array, kept: Array, gains: Callable[[Array], Array]
) -> tuple[Array, Array]:
    """Keep also the frequencies between the `kept` that a line misses, and return their gains."""
    gain, new = np.zeros(len(omega)), np.flatnonzero(kept)
    while len(new):
        gain[new], kept[new] = gains(new), True
        at = np.flatnonzero(kept)[1:]
        x, y = np.log(omega[at]), np.log(np.maximum(gain[at], 1e-300))
        with np.errstate(invalid="ignore", divide="ignore"):
            chord = y[:-2] + (y[2:] - y[:-2]) * (x[1:-1] - x[:-2]) / (x[2:] - x[:-2])
        bent = abs(y[1:-1] - chord) > _BEND
        new = np.setdiff1d((at[1:] + at[:-1])[np.r_[bent, False] | np.r_[False, bent]] // 2, at)
    return kept, gain[kept]


def _into_notches(nu: Array, gain: Array, gains: Callable[[Array], Array]) -> tuple[Array, Array]:
    """Halve the steps beside each sharp minimum, which a zero near the boundary makes."""
    for _ in range(_HALVINGS):
        sides = np.sort([gain[1:-3], gain[3:-1]], axis=0)
        at = 2 + np.flatnonzero((gain[2:-2] <= sides[0]) & (gain[2:-2] < 0.8 * sides[1]))
        if not len(at := at[gain[at] > 1e-12 * gain.max()]):
            break
        new = (nu[np.r_[at - 1, at + 1]] + nu[np.r_[at, at]]) / 2
        nu, order = np.unique(np.r_[nu, new], return_index=True)
        gain = np.r_[gain, gains(new)][order]
    return nu, gain


def _marks(batches: list[Blocks]) -> Array:
    return np.concatenate([np.empty(0), *(one.poles.half_plane()[0].ravel() for one in batches)])


def _grid(marks: Array, at_peak: float, continuous: bool) -> Array:
    nu = frequency.dense_grid(marks if continuous and len(marks) else np.r_[marks, -1.0], 1000)
    nu = nu[nu < 100 * abs(marks).max(initial=nu[0])] if continuous else nu
    return np.union1d(nu, [0, at_peak] if at_peak < nu[-1] else [0])


@documented
def gain_plot(
    systems: LTI | GainCurve | Iterable[LTI | GainCurve],
    *,
    ax: Where = None,
    label: str | Sequence[str] | None = None,
    **style: Unpack[Style],
) -> ct.ControlPlot:
    """Draw the gain from noise to output against frequency, with the H∞ norm marked.

    The left edge stands for zero frequency. Hertz and decibels are used where the axes of a Bode
    plot have them, or python-control's defaults ask for them.

    Parameters
    ----------
    systems : LTI system, GainCurve, or a list of them
        Any mix of stable optlti, python-control and `scipy.signal` systems.
    {ax} {label} {style}

    Returns
    -------
    control.ControlPlot
        ``lines[i, 0]`` lists the artists of system i.

    See Also
    --------
    gain_response : The curve.
    hinf_norm : Its peak.

    Examples
    --------
    >>> bode = ct.bode_plot(ct.tf(1, [1, 0.4, 1]), dB=True)
    >>> plot = ol.gain_plot(ol.heavy_ball(ol.interval(1, 100)), ax=bode.axes)
    """
    found = [s if isinstance(s, GainCurve) else gain_response(s) for s in as_list(systems)]
    canvas, curves = Canvas(ax, label, [one.name for one in found], style), []
    for one, name in zip(found, canvas.labels, strict=True):
        text = name + " (bound over [m, L])" * one.bound
        curves.append(Curve(one.omega, one.gain, text, mark=(one.peak.frequency, float(one.peak))))
    curves, xlabel = in_common_frequency(curves, [one.dt for one in found], canvas.units)
    return draw_gains(curves, canvas, xlabel)
