"""The root locus of the loop that λ closes."""

from collections.abc import Iterable, Sequence
from typing import Unpack

import control as ct
import numpy as np

from optlti.analysis.branches import Branches
from optlti.analysis.complex_loop import upper_half
from optlti.analysis.exact_loop import ExactLoop
from optlti.analysis.float_loop import FloatLoop
from optlti.analysis.loop import QUICK_ORDER, Loop, loop_of
from optlti.analysis.poles import pole_map
from optlti.core.checks import Array
from optlti.core.docstrings import documented
from optlti.core.progress import progress
from optlti.numerics import exact
from optlti.plots.canvas import Canvas
from optlti.plots.loops import Locus, draw_loci
from optlti.plots.style import Style
from optlti.plots.toolbox import Where
from optlti.spectra import search
from optlti.systems.plain import LTI, as_list

#: The most directions of complex eigenvalues whose branches are followed.
_DIRECTIONS = 16


@documented
def root_locus_plot(
    systems: LTI | Iterable[LTI],
    *,
    ax: Where = None,
    label: str | Sequence[str] | None = None,
    **style: Unpack[Style],
) -> ct.ControlPlot:
    """Draw the roots of 1 + λG = 0 from λ = 0 to 1.5·L, bold over [m, L] and with its ends marked.

    Where the eigenvalues are not all positive, it marks the system's poles, and draws the roots of
    1 + kλG = 0 as the factor k on the whole coupling goes from 0 to 1.5.

    Parameters
    ----------
    systems : System, SISO LTI system, or a list of them
        A plain model is the loop G itself, with m = L = 1.
    {ax} {label} {style}

    Returns
    -------
    control.ControlPlot
        ``lines[i, 0]`` lists the artists of system i.

    See Also
    --------
    pole_plot : The poles at the problem's own eigenvalues.
    margins : How far the loop is from instability.

    Examples
    --------
    >>> plot = ol.root_locus_plot(ol.nesterov(ol.interval(1, 100)), color="tab:green")
    """
    loops = [loop_of(system) for system in as_list(systems)]
    if len({loop.continuous for loop in loops}) > 1:
        raise ValueError(
            "Discrete and continuous loops have their loci in different planes; draw them on "
            "two axes, or discretize with `control.c2d`."
        )
    canvas = Canvas(ax, label, [loop.name for loop in loops], style)
    loci = [_locus(loop, name) for loop, name in zip(loops, canvas.labels, strict=True)]
    return draw_loci(loci, canvas, loops[0].continuous)


def _locus(loop: Loop, name: str) -> Locus:
    m, L = loop.spectrum.m, loop.spectrum.L
    if isinstance(loop, FloatLoop) or (loop.system is None and loop.order > QUICK_ORDER):
        return Locus(*Branches(loop).traced(), m, L, name)
    if not loop.spectrum.is_positive:
        return _of_coupling(loop, name)
    inside = search.at(np.linspace(-1, 1, 700) * np.log(1e3 * L / m), m, L).values.clip(m, L)
    even = np.linspace(0, 1, 150)
    gains = np.unique(np.r_[m * even**2, inside, m + (L - m) * even[:-1], L + L / 2 * even**2])
    gains = _with_meetings(loop, gains, 1.0)
    gains = gains[1 + gains * loop.feedthrough != 0]
    return Locus(gains, Branches(loop).along(gains / L), m, L, name)


def _with_meetings(loop: ExactLoop, gains: Array, lam: float) -> Array:
    """Add gains round those at which branches meet: where gain·lam is a stationary −d/n."""
    turns = exact.real_roots(loop.d.derivative() * loop.n - loop.d * loop.n.derivative())
    stationary = (-loop.d(z) / loop.n(z) / exact.rational(lam) for z in turns if loop.n(z))
    meets = np.array([float(k) for k in stationary if 0 < k < 2 * exact.rational(gains[-1])])
    near = np.outer(meets, 1 + 0.02 * np.linspace(-1, 1, 41) ** 3).ravel()
    return np.union1d(gains, near[(near > 0) & (near < gains[-1])])


def _of_coupling(loop: ExactLoop, name: str) -> Locus:
    """Eigenvalues in one direction share their branches, so the largest stands for them all."""
    assert loop.half_sensitivity is not None
    values, branches = upper_half(loop).values[::-1], Branches(loop)
    values = values[values != 0] if values.any() else values
    values = values[np.unique(np.angle(values).round(6), return_index=True)[1]]
    values = values[np.unique(np.linspace(0, len(values) - 1, _DIRECTIONS).round().astype(int))]
    shares = values / (loop.spectrum.L or 1)
    gains = np.r_[np.linspace(0, 1, 120) ** 2, np.linspace(1, 1.5, 30)[1:]]
    for lam in filter(None, values[values.imag == 0].real):
        gains = _with_meetings(loop, gains, lam)
    gains = gains[(1 + np.outer(gains, values) * loop.feedthrough).all(axis=1)]
    parts = [branches.along(gains * share) for share in progress(shares, "root locus")]
    mirrored = [part.conj() for part, share in zip(parts, shares, strict=True) if share.imag]
    poles = pole_map(loop.half_sensitivity, engine="modal").poles
    return Locus(gains, np.hstack(parts + mirrored), 0, 1, name, poles)
