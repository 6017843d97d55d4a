"""The complex plane with its stability boundary, and pole maps on it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle

import control as ct
import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.markers import MarkerStyle

from optlti.core.checks import Array
from optlti.plots.canvas import MARKERS, Canvas, below, colour_bar, tint
from optlti.plots.curves import marker_areas
from optlti.plots.scales import SMALLEST, check_range, colour_scale
from optlti.plots.style import Pen
from optlti.plots.toolbox import pass_on_colours

_CIRCLE = np.exp(2j * np.pi * np.linspace(0, 1, 721))

_COLOURED = "_poles by eigenvalue"


@dataclass(frozen=True, eq=False)
class PoleSet:
    """The poles of one system; `eigenvalues` and `counts` have an entry for each."""

    poles: Array
    eigenvalues: Array | None
    counts: Array
    #: The radius of the rate circle, or the abscissa of the slowest pole.
    reach: float
    label: str


def plane(canvas: Canvas, continuous: bool, width: float = 5.6) -> Axes:
    """Return axes that show the stability boundary."""
    ax = canvas.open((width, 5.6))
    if continuous:
        ax.axvline(0, color="black", linewidth=0.9)
    else:
        ax.plot(_CIRCLE.real, _CIRCLE.imag, color="black", linewidth=0.9)
    if canvas.units.toolbox:
        return ax
    if not continuous:
        ax.set_aspect("equal", anchor="SW")  # so that layout leaves room for the labels
    ax.locator_params("x" if continuous else "both", nbins=5)
    variable = "s" if continuous else "z"
    ax.set(xlabel=f"Re ${variable}$", ylabel=f"Im ${variable}$")
    return ax


def _merged(poles: Array, counts: Array, cell: complex) -> tuple[Array, Array]:
    """Return one pole for each cell of a grid that holds any, and the count of that cell."""
    cells = np.round(poles.real / cell.real) + 1j * np.round(poles.imag / cell.imag)
    _, first, owner = np.unique(cells, return_index=True, return_inverse=True)
    return first, np.bincount(owner, counts)


def draw_poles(sets: Sequence[PoleSet], canvas: Canvas, continuous: bool) -> ct.ControlPlot:
    """Draw poles coloured by eigenvalue and sized by multiplicity, with the rate circles."""
    every = np.concatenate([one.poles for one in sets])
    by_modulus = any(np.iscomplexobj(np.asarray(one.eigenvalues)) for one in sets)
    check_range("among the poles", (every.real, every.imag))
    # A marker that has no face, or a face of the caller's choice, can't show the eigenvalue.
    by_eigenvalue = {
        index: abs(one.eigenvalues) if by_modulus else one.eigenvalues
        for index, (one, pen) in enumerate(zip(sets, canvas.pens, strict=True))
        if one.eigenvalues is not None
        and "markerfacecolor" not in pen
        and MarkerStyle(pen.get("marker", "o")).is_filled()
    }
    known = list(by_eigenvalue.values())
    ax, drawn = plane(canvas, continuous, 6.5 if known else 5.6), []
    least = SMALLEST if continuous else 1
    extent = complex(*(abs(part).max(initial=least) for part in (every.real, every.imag)))
    # Markers that would hide each other are merged; where there are many, dots show them all.
    merged = [
        _merged(one.poles, one.counts, extent * (0.07 if len(one.poles) > 200 else 1e-3))
        for one in sets
    ]
    most = max(counts.max(initial=1) for _, counts in merged)
    norm: Normalize | None = None
    if known:
        # Poles that are on these axes already share the colour scale.
        earlier = [marks for marks in ax.collections if marks.get_label() == _COLOURED]
        known += [np.asarray(marks.get_clim()) for marks in earlier]
        low, high = float(min(map(np.min, known))), float(max(map(np.max, known)))
        if low <= 0:
            norm = colour_scale(np.array([low, high]))
        else:
            norm = LogNorm(low, high) if high > 1.01 * low else LogNorm(low / 2, high * 2)
        for collection in earlier:
            collection.set_norm(norm)
    for index, (one, (kept, counts), marker) in enumerate(zip(sets, merged, cycle(MARKERS))):
        usual: Pen = {"linestyle": "--", "linewidth": 0.9, "marker": marker, "markerfacecolor": "w"}
        key, pen = canvas.line(index, [], [], label=one.label, **usual), canvas.pens[index]
        dashed: Pen = usual | pen | tint(key) | {"marker": ""}
        if continuous and np.isfinite(one.reach):
            ax.axvline(one.reach, **dashed)
        elif not continuous:
            ax.plot(one.reach * _CIRCLE.real, one.reach * _CIRCLE.imag, **dashed)
        if len(one.poles) > 200:
            dots = one.poles[_merged(one.poles, one.counts, extent * 2e-3)[0]]
            ax.plot(dots.real, dots.imag, ".", markersize=1.5, **tint(key))
        points, scale = one.poles[kept], key.get_markersize() / mpl.rcParams["lines.markersize"]
        shape = MarkerStyle(key.get_marker())
        marks = ax.scatter(
            points.real, points.imag, marker_areas(counts, most) * scale**2, marker=shape,
            zorder=pen.get("zorder", 3), alpha=key.get_alpha(), visible=key.get_visible(),
            linewidths=pen.get("markeredgewidth", 0.7 if shape.is_filled() else 1.5),
        )  # fmt: skip
        marks.set(facecolor=key.get_markerfacecolor(), edgecolor=key.get_markeredgecolor())
        if index in by_eigenvalue:
            marks.set(facecolor=None, array=by_eigenvalue[index][kept], norm=norm, label=_COLOURED)
        drawn.append([marks])
    if norm is not None:
        text = r"modulus $|\lambda|$" if by_modulus else r"eigenvalue $\lambda$"
        colour_bar(ax, drawn[min(by_eigenvalue)][0], text)
    for count in [1, most] if most > 1 else []:
        text = (f"{count:,.0f}" if count < 1e6 else f"{count:.2g}") + " pole" + "s" * int(count > 1)
        size = np.sqrt(marker_areas(np.array(count), most))
        ax.plot([], [], "o", color="0.6", markersize=size, markeredgewidth=0, label=text)
    pass_on_colours(ax)
    return canvas.finish(drawn, **below(ax))
