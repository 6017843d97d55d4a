"""Pictures of the loop that λ closes: root loci, Nyquist curves and stability regions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import control as ct
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba
from matplotlib.typing import ColorType

from optlti.core.checks import Array
from optlti.plots.canvas import Canvas, below, outline, tint
from optlti.plots.plane import plane
from optlti.plots.scales import asinh_scale, check_range
from optlti.plots.style import Pen
from optlti.plots.toolbox import pass_on_colours


@dataclass(frozen=True, eq=False)
class Locus:
    """Branches of shape (gains, order) against ascending gains, of which [m, L] is a part."""

    gains: Array
    branches: Array
    m: float
    L: float
    label: str
    #: The system's poles, if the gains are factors on a whole coupling and not eigenvalues.
    poles: Array | None = None


def draw_loci(loci: Sequence[Locus], canvas: Canvas, continuous: bool) -> ct.ControlPlot:
    """Draw root loci, bold from m to L and thin outside."""
    check_range("among the poles", (locus.branches for locus in loci))
    ax, drawn = plane(canvas, continuous), []
    for index, locus in enumerate(loci):
        within = (locus.gains >= locus.m) & (locus.gains <= locus.L)
        # A biproper loop can send a pole through infinity, and the picture does not follow it.
        anchors = locus.branches[[0, *np.flatnonzero(within)[:1], *np.flatnonzero(within)[-1:]]]
        far = 10 * abs(anchors).max(initial=0 if continuous else 1)
        branches = np.where(abs(locus.branches) <= far, locus.branches, np.nan)
        inside = branches[within]
        key = canvas.line(index, [], [], linewidth=2.2, label=locus.label)
        outside = LineCollection([np.c_[z.real, z.imag] for z in branches.T])
        outside.set(linewidth=0.7, **tint(key, 0.6))
        ax.add_collection(outside, autolim=continuous)
        width = 2.2 if locus.poles is None else 1.2
        pen: Pen = {"linewidth": width} | canvas.pens[index] | tint(key)
        drawn.append(ax.plot(inside.real, inside.imag, **pen))
        shrink = float(np.clip(20 / max(inside.shape[1], 1), 0.25, 1)) ** 0.5
        style: Pen = tint(key) | {"mfc": "white", "ms": 6 * shrink, "mew": 1.4 * shrink}
        ends = [(inside[:1], "o"), (inside[-1:], "s")]
        if locus.poles is not None:
            ends, style = [], style | {"ms": 6, "mew": 1.4}
            at, size = locus.poles, _dot_size(locus.poles)
            drawn[-1] += ax.plot(at.real, at.imag, "o", ms=size, mec="k", mew=0.4, **tint(key))
        for points, marker in ((locus.branches[0], "x"), *ends):
            ax.plot(points.real.ravel(), points.imag.ravel(), marker, zorder=3, **style)
    by_eigenvalue = any(locus.poles is None for locus in loci)
    for marker, text in (("x", "0"), ("o", "m"), ("s", "L"))[: 3 if by_eigenvalue else 1]:
        ax.plot([], [], marker, color="0.3", mfc="white", label=rf"$\lambda = {text}$")
    if any(locus.poles is not None for locus in loci):
        ax.plot([], [], "o", color="0.3", ms=5, label="poles")
        ax.plot([], [], color="0.3", linewidth=0.7, label="coupling up to 1.5 times")
    pass_on_colours(ax)
    return canvas.finish(drawn, **below(ax))


def _dot_size(points: Array) -> float:
    return float(np.clip(40 / np.sqrt(len(points) + 1), 2.5, 5))


class Eigenvalues(NamedTuple):
    """Points, with those marked whose mode is unstable, or else all of a segment from m to L."""

    m: float
    L: float
    points: Array | None = None
    unstable: Array | None = None


def _draw_points(
    ax: Axes, sets: Sequence[Eigenvalues], drawn: list[list[Artist]], colors: Sequence[ColorType],
    name: str,
) -> None:  # fmt: skip
    """Add points to each system's artists, black if all share them, and cross the unstable ones."""
    listed = [one.points for one in sets if one.points is not None]
    shared = all(np.array_equal(points, listed[0]) for points in listed)
    crossed: list[tuple[str, ColorType]] = []
    for one, artists, color in zip(sets, drawn, colors, strict=True):
        if (at := one.points) is not None and one.unstable is not None:
            size, fill = _dot_size(at), "black" if shared else color
            artists += ax.plot(at.real, at.imag, "o", color=fill, ms=size, mew=0, zorder=3)
            at, size = at[one.unstable], 2 * size + 3 * min(len(crossed), 2)
            marker, color = "x+"[len(crossed) % 2], color if len(sets) > 1 else "tab:red"
            artists += ax.plot(at.real, at.imag, marker, color=color, ms=size, mew=1.8, zorder=4)
            if len(at):
                crossed.append((marker, color))
    if listed:
        ax.plot([], [], "o", color="black", ms=5, mew=0, label=name)
    for marker, color in crossed:
        ax.plot([], [], marker, color=color, mew=1.8, label="unstable")


class NyquistCurve(NamedTuple):
    """G at positive frequencies, and the eigenvalues, whose points are −1/λ."""

    values: Array
    eigenvalues: Eigenvalues
    label: str


def draw_nyquist(loops: Sequence[NyquistCurve], canvas: Canvas) -> ct.ControlPlot:
    """Draw loops G for ω from 0 to π and their mirror images, with each segment [−1/m, −1/L].

    Both axes are linear near the origin and logarithmic beyond, to show both ends of a segment.
    """
    ax, drawn, sets = canvas.open((6.0, 5.0)), list[list[Artist]](), [one[1] for one in loops]
    near, far, colors = min(1 / one.L for one in sets), max(1 / one.m for one in sets), []
    segments = [one[:2] for one in sets if one.points is None]
    # What lies far outside the view is moved in along its ray, so that the scales do not overflow.
    curves = [(values / np.fmax(abs(values) / 1e20 / far, 1), label) for values, _, label in loops]
    plain = not segments and far < 12 * near  # linear axes show all the points, and bend nothing
    plain |= canvas.units.toolbox
    for index, (values, label) in enumerate(curves):
        line = canvas.line(index, values.real, values.imag, label=label)
        colors.append(line.get_color())
        thin = 0.6 * line.get_linewidth()
        drawn.append([line, *ax.plot(values.real, -values.imag, "--", lw=thin, **tint(line))])
        k = np.nanargmin(abs(abs(values[:-1]) - (1.3 * far if plain else 3 * np.sqrt(near * far))))
        tip, tail = ((point.real, point.imag) for point in values[[k + 1, k]])
        ax.annotate("", tip, tail, arrowprops={"arrowstyle": "-|>"} | tint(line))
    for index, (m, L) in enumerate(dict.fromkeys(segments)):
        text = "" if index else "$-1$" if m == L == 1 else "$[-1/m, -1/L]$"
        ax.plot([-1 / m, -1 / L], [0, 0], "|-", color="black", lw=2.5, ms=9, label=text, zorder=1.9)
    _draw_points(ax, sets, drawn, colors, r"$-1/\lambda$")
    canvas.name_axes("Re $G$", "Im $G$")
    if plain:
        canvas.show("x", -1.6 * far, 1.6 * far)
        canvas.show("y", -1.6 * far, 1.6 * far)
        return canvas.finish(drawn)
    reached = [values for values, _ in curves] + [x.points for x in sets if x.points is not None]
    right = np.clip(3 * np.concatenate(reached).real.max(), near, 10 * far)
    asinh_scale(ax, "x", near, -10 * far, right)
    asinh_scale(ax, "y", near, -10 * far, 10 * far)
    canvas.show("x", -10 * far, right)
    canvas.show("y", -10 * far, 10 * far)
    return canvas.finish(drawn)


class Region(NamedTuple):
    """A growth on the grid x + jy, which is negative where λ is stable, and the eigenvalues."""

    x: Array
    y: Array
    growth: Array
    eigenvalues: Eigenvalues
    label: str


def draw_regions(regions: Sequence[Region], canvas: Canvas) -> ct.ControlPlot:
    """Shade each region; the grids all cover the same rectangle."""
    ax, drawn, colors = canvas.open((6.4, 5.2)), list[list[Artist]](), []
    for index, (x, y, growth, _, label) in enumerate(regions):
        key, empty = canvas.line(index, [], [], linewidth=1.3), growth.min() >= 0
        colors.append(color := key.get_color())
        shade = to_rgba(color, tint(key, 0.18)["alpha"])
        label += " (none in view)" * int(empty)
        ax.fill([], [], fc=shade, ec=color, ls=key.get_linestyle(), label=label)
        drawn.append([])
        if not empty:
            drawn[-1].append(ax.contourf(x, y, growth, [2 * growth.min(), 0], colors=[shade]))
        if growth.min() < 0 < growth.max():
            edge = ax.contour(x, y, growth, [0], colors=[color])
            drawn[-1].append(outline(edge, key, canvas.pens[index]))
    sets = [region.eigenvalues for region in regions]
    _draw_points(ax, sets, drawn, colors, "eigenvalues")
    for index, ends in enumerate(dict.fromkeys(one[:2] for one in sets if one.points is None)):
        text = "" if index else "$[m, L]$"
        ax.plot(ends, [0, 0], "|-", color="black", lw=2.5, ms=9, label=text, zorder=2.5)
    canvas.show("x", x[0], x[-1])
    canvas.show("y", y[0], y[-1])
    canvas.name_axes(r"Re $\lambda$", r"Im $\lambda$")
    if 0.3 < np.ptp(y) / np.ptp(x) < 3:
        ax.set_aspect("equal")
    return canvas.finish(drawn, **below(ax))
