"""The region of complex λ in which a mode is stable."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple, Unpack

import control as ct
import numpy as np
from scipy import ndimage

from optlti.algorithms.algorithm import MAX_ORDER
from optlti.analysis.loci import Loci
from optlti.analysis.winding import Winding
from optlti.core import checks
from optlti.core.checks import Array
from optlti.core.docstrings import documented
from optlti.plots.canvas import Canvas
from optlti.plots.loops import Eigenvalues, Region, draw_regions
from optlti.plots.style import Outline
from optlti.plots.toolbox import Where
from optlti.problems.spectrum import spectrum
from optlti.systems.agents import multi_agent
from optlti.systems.plain import LTI, Model, as_list, as_lti, display_name
from optlti.systems.system import System

#: More positive eigenvalues than this are drawn as the segment [m, L].
_LISTED = 200

#: The view takes in the whole of a region that lies within this many times L.
_REACH = 6

#: Past this order, the loci are quicker than the poles at every point, unless they are this many.
_LONG, _WIDE = 8, 12

#: The most states of a plain loop with few loci, and with many.
_MOST_STATES = 2000, 200

#: The direction of the λ at which the loop is closed to find its loci.
_TURN = np.exp(0.7j)

#: The least and the greatest real part, and the greatest imaginary part.
Box = tuple[float, float, float]


@documented
def stability_region_plot(
    systems: LTI | Iterable[LTI],
    *,
    ax: Where = None,
    label: str | Sequence[str] | None = None,
    **style: Unpack[Outline],
) -> ct.ControlPlot:
    """Shade the complex λ at which a mode is stable, and draw the problem's eigenvalues on them.

    The region belongs to the method or the agent, and the eigenvalues to the problem. The system
    is stable exactly if they all lie inside; those that do not are crossed. An interval, or a long
    list of positive eigenvalues, is drawn as the segment [m, L].

    Parameters
    ----------
    systems : System, or a list of them
        The loop may be MIMO. A plain square system is taken as a loop, with the one λ = 1.
        It may have 2,000 states, or 200 if it has over 12 inputs.
    {ax} {label} {outline}

    Returns
    -------
    control.ControlPlot
        ``lines[i, 0]`` lists the artists of system i.

    Notes
    -----
    Gradient descent has the disc |1 − αλ| < 1. Heavy ball has an ellipse with the half-axes
    (1 + β)/α and (1 − β)/α: momentum buys length along the real axis with height, which the complex
    eigenvalues of a directed network need.

    See Also
    --------
    margins : How far a SISO loop is from the edge.

    Examples
    --------
    >>> import networkx as nx
    >>> ring = ol.network(nx.cycle_graph(10, nx.DiGraph), directed=True)
    >>> plot = ol.stability_region_plot(ol.heavy_ball(ring, alpha=0.5, beta=0.3))
    """
    found = list(map(_as_system, as_list(systems)))
    canvas = Canvas(ax, label, list(map(display_name, found)), style, Outline)
    sets = list(map(_eigenvalues, found))
    growths = [_growth(system, one.L or 1) for system, one in zip(found, sets, strict=True)]
    size = max(one.L for one in sets) or 1
    shown = [np.array(one[:2]) if one.points is None else one.points for one in sets]
    shown += [x.edge for x in growths if (abs(x.edge) < _REACH * size).all()]
    left, right, top = _box(np.concatenate([[0], *shown]))
    if len(shown) < 2 * len(found) or not top:  # some region runs out of the picture
        room = 0.2 * max(right - left, top) or size
        left, right, top = left - room, right + room, max(top + room, 2.5 * room)
    view = _widened((left, right, top))
    regions = [
        Region(*_sampled(growth, view), eigenvalues, name)
        for growth, eigenvalues, name in zip(growths, sets, canvas.labels, strict=True)
    ]
    return draw_regions(regions, canvas)


def _as_system(system: LTI) -> Model:
    """Close a plain loop round λ = 1, unless it is too long for a `System`."""
    model = as_lti(system)
    if isinstance(model, System):
        return model
    if model.ninputs != model.noutputs:
        raise ValueError(
            f"{display_name(model)} has {model.ninputs} inputs and {model.noutputs} outputs, so it "
            "is no loop. Give it a controller with `multi_agent`."
        )
    if (order := getattr(model, "nstates", 0) or 0) > MAX_ORDER:
        checks.whole("The order of a plain loop", order, most=_MOST_STATES[model.ninputs > _WIDE])
        return model
    return multi_agent(model, spectrum([1]), name=display_name(model))


def _eigenvalues(system: Model) -> Eigenvalues:
    if not isinstance(system, System):
        is_unstable = _by_poles(Loci(system, _TURN), np.array([1 + 1e-15j])) >= 0
        return Eigenvalues(1, 1, np.ones(1), is_unstable)
    own, form = system.problem.spectrum, system.form
    if (modes := own.short_list(_LISTED) if own.is_positive else own.modes()) is None:
        return Eigenvalues(own.m, own.L)
    modes = form.spectrum.modes()
    return Eigenvalues(own.m, own.L, modes.values, ~form.stable_among(modes))


class _Growth(NamedTuple):
    """A function of complex λ that is negative where they are stable, and passes through zero."""

    at: Callable[[Array], Array]
    #: Points of the loci with no other pole outside.
    edge: Array
    #: The lines of the first grid, and how often it is halved.
    grid: tuple[int, int] = 25, 4


def _growth(system: Model, L: float) -> _Growth:
    loci = Loci(system, L * _TURN)
    if (order := loci.order) > _LONG and loci.count <= _WIDE:
        winding = Winding(loci)
        return _Growth(winding, winding.edge)
    speed = abs(loci.poles(np.array([loci.reference]))).max() or 1 if loci.continuous else 1
    nu = speed * np.r_[np.geomspace(1e-8, 1e8, 640), np.tan(np.linspace(0.01, 1.56, 60))]
    points = loci(nu).ravel()
    points = points[abs(points) < 1e6 * L]
    edge = points[_by_poles(loci, points * (1 + 1e-15j)) < 1e-6 * speed]
    grid = (25, 4) if order <= 8 else (17, 3) if order <= 32 else (11, 2)
    return _Growth(partial(_by_poles, loci), edge, grid)


def _by_poles(loci: Loci, values: Array) -> Array:
    """Return how far the outermost pole at each λ lies beyond the stability boundary."""
    return loci.overshoot(loci.poles(values)).max(axis=1)


def _box(points: Array) -> Box:
    return points.real.min(), points.real.max(), abs(points.imag).max()


def _widened(box: Box) -> Box:
    left, right, top = box
    return left - 0.06 * (right - left or top), right + 0.06 * (right - left or top), 1.12 * top


def _sampled(given: _Growth, view: Box) -> tuple[Array, Array, Array]:
    """Return x, y and the growth on a grid, which is exact near the edge and interpolated beyond.

    Half of the lines cover the view, and half the region itself, which may be far smaller.
    """
    function, edge, (count, halvings) = given
    boxes = [view, _widened(_box(edge))] if len(edge) else [view]
    x = np.unique(np.clip([np.linspace(*box[:2], count) for box in boxes], *view[:2]))
    y = np.unique(np.clip([np.linspace(0, box[2], count // 2) for box in boxes], 0, view[2]))
    off_axis = 1e-12j * y[1]  # where a loop may be ill-posed
    growth = function((x + 1j * y[:, None] + off_axis).ravel()).reshape(len(y), len(x))
    known = np.ones(growth.shape, dtype=bool)
    for _ in range(halvings):
        x, y, growth = _halved(x), _halved(y), _halved(_halved(growth).T).T
        known, before = np.zeros(growth.shape, dtype=bool), known
        known[::2, ::2], stable = before, growth < 0
        near = ndimage.maximum_filter(stable, 5) != ndimage.minimum_filter(stable, 5)
        rows, columns = np.nonzero(near & ~known)
        growth[rows, columns] = function(x[columns] + 1j * y[rows] + off_axis)
        known |= near
    return x, np.r_[-y[:0:-1], y], np.vstack([growth[:0:-1], growth])


def _halved(values: Array) -> Array:
    """Put the mean of each two rows between them."""
    return np.insert(values, range(1, len(values)), (values[1:] + values[:-1]) / 2, axis=0)
