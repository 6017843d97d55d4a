"""What all plots share: the axes, the text, the pens and the result."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import control as ct
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import Collection
from matplotlib.colorbar import Colorbar
from matplotlib.colors import to_hex
from matplotlib.lines import Line2D
from matplotlib.transforms import offset_copy
from numpy.typing import ArrayLike

from optlti.plots.scales import readable_ticks
from optlti.plots.style import Colours, Pen, Style, literal, mathematics, pens
from optlti.plots.toolbox import Where, colours_on, one_axes, units_of

MARKERS = "osD^vP*X"

_BAR = "<colorbar>"


def labels(label: str | Sequence[str] | None, names: Sequence[str]) -> list[str]:
    """Return the caller's labels, one for each system, or else the systems' names."""
    if label is None:
        return list(names)
    chosen = [label] if isinstance(label, str) or not np.iterable(label) else list(label)
    if len(chosen) != len(names):
        raise ValueError(f"There are {len(chosen)} labels for {len(names)} systems; give one each.")
    return list(map(str, chosen))


class Canvas:
    """One call of a plot: where it draws, and how. It checks all that, and opens no figure yet.

    `kind` is the type of `style`, and `sizes` the number of lines of each system, if not one.
    `labels` and `title` are ready for Matplotlib, and may be extended with plain words.
    """

    ax: Axes

    def __init__(
        self, ax: Where, label: str | Sequence[str] | None, names: Sequence[str],
        style: Mapping[str, Any], kind: type = Style, sizes: Sequence[int] | None = None,
        cmap: Colours = None,
    ) -> None:  # fmt: skip
        self.pens = pens(style, kind, sizes or [1] * len(names))
        written = mathematics if style.get("parse_math") else literal
        self.labels = list(map(literal if label is None else written, labels(label, names)))
        self.title = None if style.get("title") is None else written(style["title"])
        self.cmap = plt.get_cmap(cmap)
        self.given = one_axes(ax)
        self.units = units_of(self.given)
        #: The ranges that were in view before, and those that this plot asks for, by axis.
        self._before: dict[str, tuple[float, float]] = {}
        self._wanted: dict[str, tuple[float, float]] = {}

    def open(self, size: tuple[float, float] = (6.4, 4.0)) -> Axes:
        """Return the caller's axes, or those of a new figure in python-control's layout."""
        if hasattr(self, "ax"):
            return self.ax
        self.ax = ax = self.given or plt.subplots(figsize=size, layout="tight")[1]
        for name, shared, limits in (
            ("x", ax.get_shared_x_axes(), ax.get_xlim()),
            ("y", ax.get_shared_y_axes(), ax.get_ylim()),
        ):
            fixed = not getattr(ax, f"get_autoscale{name}_on")()
            if fixed or any(one.has_data() for one in shared.get_siblings(ax)):
                self._before[name] = limits
        if self.units.toolbox and ax.has_data():  # it fixes its view, and may draw far outside it
            ax.dataLim.set_points(ax.viewLim.get_points().copy())
            ax.set_autoscale_on(True)
        return ax

    def name_axes(self, xlabel: str, ylabel: str) -> None:
        """Label the axes, unless python-control has."""
        if not self.units.toolbox:
            self.ax.set(xlabel=xlabel, ylabel=ylabel)

    def line(self, index: int, x: ArrayLike, y: ArrayLike, **usual: Any) -> Line2D:
        """Draw with a pen over the `usual` keywords, by default in the next free colour."""
        pen, taken, tried = usual | self.pens[index], colours_on(self.ax), set()
        while True:
            (line,) = self.ax.plot(x, y, **pen)
            color = to_hex(line.get_color())
            if "color" in pen or color not in taken or color in tried:
                return line
            tried.add(color)
            line.remove()

    def show(self, name: Literal["x", "y"], low: float, high: float) -> None:
        """Ask for a range in view, in place of all the data; what was in view before stays."""
        self._wanted[name] = low, high

    def finish(self, drawn: Iterable[Sequence[Artist]], **legend: Any) -> ct.ControlPlot:
        """Add the title, grid and legend. ``lines[i, 0]`` of the result lists entry i's artists."""
        ax, drawn = self.ax, list(drawn)
        for name, wanted in self._wanted.items():
            ends = [*wanted, *self._before.get(name, ())]
            if getattr(ax, f"get_{name}scale")() == "log":
                ends = [end if end > 0 else getattr(ax.dataLim, f"minpos{name}") for end in ends]
            # Autoscaling stays on, from this view, so that a later plot can widen it.
            setattr(ax.dataLim, f"interval{name}", (min(ends), max(ends)))
            getattr(ax, f"set_{name}lim")(min(ends), max(ends), auto=None)
        if self.title is not None:
            ax.set_title(self.title)
        if not self.units.toolbox:
            ax.grid(True, color="0.92", linewidth=0.6)
            ax.set_axisbelow(True)
        lines = np.empty((len(drawn), 1), dtype=object)
        for index, artists in enumerate(drawn):
            lines[index, 0] = list(artists)
        keys = list({_look(key): key for key in ax.get_legend_handles_labels()[0]}.values())
        shown = ax.legend(handles=keys, fontsize="small", **legend) if keys else None
        return ct.ControlPlot(lines, np.array([[ax]]), ax.figure, shown)


def _look(key: Artist) -> object:
    """Return what tells two entries of a legend apart."""
    if not isinstance(key, Line2D):
        return key
    return key.get_label(), to_hex(key.get_color()), key.get_linestyle(), str(key.get_marker())


def tint(line: Line2D, alpha: float = 1.0) -> dict[str, Any]:
    """Return the keywords that make another artist go with a line."""
    own = line.get_alpha()
    faded = {} if own is None and alpha == 1 else {"alpha": alpha * (1 if own is None else own)}
    return {"color": line.get_color(), "visible": line.get_visible()} | faded


def outline(contour: Collection, key: Line2D, pen: Pen) -> Collection:
    """Give a contour the look of its key in the legend."""
    contour.set(**{"linewidth": key.get_linewidth(), "linestyle": "-"} | pen | tint(key))
    contour.set_facecolor("none")
    return contour


def below(ax: Axes) -> dict[str, Any]:
    """Return the options that put a legend under the axis label, clear of the data."""
    if ax.figure.figure.get_layout_engine() is None:  # nothing would make room for it there
        return {}
    anchor = offset_copy(ax.transAxes, ax.get_figure(root=True), y=-32, units="points")
    place = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "bbox_transform": anchor}
    return place | {"ncols": 2, "frameon": False}


def colour_bar(ax: Axes, colours: ScalarMappable, label: str) -> Colorbar:
    """Add a colour bar to the right of the axes, in place of any that it gave them before.

    It is an inset, and so not among the figure's axes. python-control counts those, and would
    take a plot and its bar for the two panels of a Bode plot.
    """
    earlier = [child for child in ax.child_axes if child.get_label() == _BAR]
    for child in earlier:
        child.remove()
    cell, laid_out = ax.get_subplotspec(), ax.figure.figure.get_layout_engine() is not None
    if cell is not None and not (laid_out or earlier):  # nothing else makes room for it
        ax.set_subplotspec(cell.subgridspec(1, 2, wspace=0, width_ratios=(4, 1))[0])
    inset = ax.inset_axes((1.04, 0.05, 0.04, 0.9), label=_BAR)
    bar = ax.figure.colorbar(colours, cax=inset, label=label)
    readable_ticks(inset.yaxis)
    return bar
