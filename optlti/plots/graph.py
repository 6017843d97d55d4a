"""A graph with figures on its nodes and edges."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import control as ct
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection

from optlti.core.checks import Array
from optlti.plots.canvas import Canvas, colour_bar
from optlti.plots.scales import colour_scale
from optlti.plots.style import literal

#: Up to this many nodes are named, and in a large graph this many are enlarged.
_NAMED, _ENLARGED = 60, 12

_MARK = "tab:red"

#: Of more edges than this that look alike in a dense graph, those that others bury are not drawn.
_CROWD = 20_000

#: The cells across the picture, and the length of edges, in cells, that inks one over many times.
_CELLS, _INKED = 128, 50


@dataclass(frozen=True, eq=False)
class Graph:
    """Nodes at complex `places`, and edges from `first` to `second`, which index the nodes."""

    places: Array
    labels: Sequence[Hashable]
    first: Array
    second: Array
    directed: bool
    #: Whether each node is a leader.
    leaders: Array
    #: The way each edge sets out. If that does not lead to its other end, it is drawn as two stubs.
    steps: Array | None = None


def draw_graph(
    graph: Graph,
    canvas: Canvas,
    *,
    nodes: Array | None = None,
    edges: Array | None = None,
    widths: Array | None = None,
    marked_nodes: Sequence[int] | None = None,
    marked_edges: Sequence[int] | None = None,
    title: str = "",
) -> ct.ControlPlot:
    """Draw the graph, with its nodes or its edges coloured by figures, or with some of them marked.

    A figure is NaN where there is none, and `title` is plain text that the caller's replaces.

    An edge's width follows the size of its entry in `widths`; it is dotted where that is zero and
    dashed where it is negative. The result's ``lines[0, 0]`` lists the followers' and the leaders'
    markers, and ``lines[1, 0]`` the edges and any arrowheads. The canvas's pen is for the marks, if
    there are any, and else for the edges; its label is for the marks or the colour bar.
    """
    ax, count = canvas.open((6.4, 5.2)), len(graph.places)
    size = float(np.clip(110 / np.sqrt(count), 1.2, 15))  # of a node, in points
    figures, (label,), (pen,) = edges if nodes is None else nodes, canvas.labels, canvas.pens
    scale = None if figures is None else ScalarMappable(colour_scale(figures), canvas.cmap)
    paths = _paths(graph)
    alike = (
        edges is None and widths is None and not pen.keys() & {"alpha", "linewidth", "linestyle"}
    )
    shown = paths[_unburied(graph)] if alike and len(paths) > max(_CROWD, 20 * count) else paths
    links = _draw_edges(ax, graph, shown, size, edges, widths, scale)
    dots = _draw_nodes(ax, graph, size, nodes, scale)
    if marked_edges is None and marked_nodes is None:
        links[0].set(**pen)
        if "color" in pen:
            links[0].set(array=None, color=pen["color"])
    if marked_edges:
        chosen = LineCollection(list(paths[np.asarray(marked_edges)]), label=label)
        zorder = 2.5 if size > 5 else 5  # small nodes would bury it
        chosen.set(**{"color": _MARK, "linewidth": 2.2, "zorder": zorder} | pen)
        links.append(ax.add_collection(chosen))
    if marked_nodes:
        at = graph.places[np.asarray(marked_nodes)]
        rings = ax.scatter(at.real, at.imag, (size + 7) ** 2)
        rings.set(**{"color": _MARK, "linewidth": 2, "zorder": 6} | pen)
        rings.set_facecolor("none")
        dots.append(rings)
        ax.plot([], [], "o", ms=9, mfc="none", mew=2, color=pen.get("color", _MARK), label=label)
    if scale is not None and (nodes is not None or "color" not in pen):
        colour_bar(ax, scale, label)
    ax.set_aspect("equal", adjustable="datalim")
    ax.set_axis_off()
    # Room for the outermost nodes; an equal aspect would take a margin back.
    ax.update_datalim(ax.dataLim.expanded(1.08, 1.08).get_points())
    if title:
        ax.set_title(literal(title))
    place = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "ncols": 3, "frameon": False}
    return canvas.finish([dots, links], **place)


def _paths(graph: Graph) -> Array:
    """Return the points (x, y) of each edge, with a gap in those that are drawn as stubs."""
    start, end = graph.places[graph.first], graph.places[graph.second]
    points = np.c_[start, end]
    if graph.directed:  # an edge and its reverse each keep to their own side
        bow = 0.07j * (end - start) * _has_reverse(graph)
        points = np.c_[start, (start + end) / 2 - bow, end]
    elif graph.steps is not None:
        whole, half = np.isclose(end - start, graph.steps), 0.4 * graph.steps
        points = np.c_[start, start + half, np.where(whole, start + half, np.nan), end - half, end]
    return np.stack([points.real, points.imag], axis=-1)


def _unburied(graph: Graph) -> Array:
    """Mark each edge, in a random order, that crosses a cell which those before left uninked."""
    places, random = graph.places, np.random.default_rng(0)
    places = places - complex(places.real.min(), places.imag.min())
    places = (places * (_CELLS - 1) / (places.view(float).max() or 1)).astype("F")
    ink, kept = np.zeros(_CELLS**2), np.zeros(len(graph.first), dtype=bool)
    for run in np.array_split(random.permutation(len(kept)), len(kept) // 1000):
        start, end = places[graph.first[run], None], places[graph.second[run], None]
        shares = (np.arange(32, dtype="f") + random.random(start.shape, np.float32)) / 32
        points = start + (end - start) * shares
        cells = points.real.astype(int) * _CELLS + points.imag.astype(int)
        kept[run] = seen = ink[cells].min(axis=1) < _INKED
        ink += np.bincount(cells[seen].ravel(), abs(end - start)[seen].repeat(32) / 32, len(ink))
    return kept


def _has_reverse(graph: Graph) -> Array:
    first, second, count = graph.first.astype(int), graph.second.astype(int), len(graph.places)
    return np.isin(first * count + second, second * count + first)


def _draw_edges(
    ax: Axes, graph: Graph, paths: Array, size: float, colours: Array | None,
    widths: Array | None, scale: ScalarMappable | None,
) -> list[Artist]:  # fmt: skip
    usual = float(np.clip(size / 11, 0.3, 1.2))
    lines = LineCollection(list(paths), linewidths=usual, colors="0.7", zorder=1)
    if colours is not None and scale is not None:
        plain = LineCollection(list(paths[np.isnan(colours)]), zorder=0.9)
        plain.set(color="0.8", linewidth=usual)
        ax.add_collection(plain)
        lines.set(
            array=colours, norm=scale.norm, cmap=scale.cmap, color=None, linewidth=2.5 * usual
        )
    if widths is not None and len(widths):
        shares = widths / (abs(widths).max() or 1)
        gone = abs(shares) < 1e-6
        lines.set_linewidth(list(usual * np.where(gone, 0.6, 0.4 + 3.6 * abs(shares))))
        if gone.any() or (shares < 0).any():
            lines.set_linestyle(np.where(gone, ":", np.where(shares < 0, "--", "-")).tolist())
        if colours is None:
            lines.set_color("0.45")
    drawn: list[Artist] = [ax.add_collection(lines)]
    if graph.directed and len(paths):
        way = paths[:, 2] - paths[:, 0]
        way /= np.maximum(np.hypot(*way.T), np.finfo(float).tiny)[:, None]
        head = max(size / 2, 2.5)
        heads = ax.quiver(
            *paths[:, 1].T, *way.T, color="0.4", pivot="mid", units="inches", scale=72 / head,
            width=head / 720, headwidth=8, headlength=10, headaxislength=8, minshaft=0.1, zorder=2,
        )  # fmt: skip
        drawn.append(heads)
        ax.plot([], [], "->", color="0.5", lw=1, ms=5, label="points to the node it measures")
    return drawn


def _draw_nodes(
    ax: Axes, graph: Graph, size: float, colours: Array | None, scale: ScalarMappable | None
) -> list[Artist]:
    count = len(graph.places)
    values = np.full(count, np.nan) if colours is None else colours
    order = np.argsort(np.nan_to_num(values, nan=-np.inf), kind="stable")  # the largest on top
    drawn, dark = list[Artist](), np.zeros(count, dtype=bool)
    large = np.full(count, size > 5) | graph.leaders
    # In a crowd, the few largest figures would be specks.
    large[order[-_ENLARGED:]] |= values[order[-_ENLARGED:]] > values[order[count // 2]] * (1 + 1e-6)
    areas = np.where(large, np.maximum(size, 6 + graph.leaders), size) ** 2
    for leads, marker in ((False, "o"), (True, "s")):
        chosen = order[graph.leaders[order] == leads]
        if leads and not len(chosen):
            break
        at, outlined = graph.places[chosen], leads or size > 5
        marks = ax.scatter(
            at.real, at.imag, areas[chosen], values[chosen], marker=marker, plotnonfinite=True,
            edgecolors="black" if leads else "0.3",
            linewidths=1.6 if leads else 0.6 * large[chosen],
            zorder=3 + leads if outlined or colours is not None else 0.8,
        )  # fmt: skip
        if colours is not None and scale is not None:
            marks.set(norm=scale.norm, cmap=scale.cmap)
        marks.set_cmap(marks.get_cmap().with_extremes(bad="white" if outlined else "0.6"))
        known = chosen[np.isfinite(values[chosen])]
        dark[known] = marks.to_rgba(values[known])[:, :3] @ [0.3, 0.59, 0.11] < 0.5
        drawn.append(marks)
    if graph.leaders.any():
        ax.plot([], [], "s", mfc="white", mec="black", mew=1.6, label="leader")
    for node in range(count if count <= _NAMED else 0):
        text, at = str(graph.labels[node]), graph.places[node]
        inside = len(text) <= 2
        ax.annotate(
            literal(text), (at.real, at.imag), (0, -0.5 if inside else size / 2 + 1),
            textcoords="offset points", ha="center", va="center" if inside else "bottom", zorder=7,
            fontsize=7, color="white" if inside and dark[node] else "black",
        )  # fmt: skip
    return drawn
