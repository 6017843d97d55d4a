"""Curves against time, frequency or eigenvalue."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import control as ct
import numpy as np
from matplotlib.artist import Artist
from numpy.typing import ArrayLike
from scipy.ndimage import maximum_filter1d

from optlti.core.checks import Array
from optlti.plots.canvas import Canvas, tint
from optlti.plots.scales import (
    LARGEST,
    SMALLEST,
    check_range,
    log_scale,
    readable_ticks,
    whole_ticks,
)
from optlti.plots.style import Pen
from optlti.plots.toolbox import pass_on_colours

#: python-control's time plots give a legend entry to every line, and to all else but this.
_NO_KEY = "_nolegend_"


@dataclass(frozen=True, eq=False)
class Curve:
    """One line, and what is drawn with it."""

    x: Array
    y: Array
    #: As `Canvas.labels` has it: ready for Matplotlib.
    label: str
    #: Whether the points are all there is, so that a few of them get markers.
    dots: bool = False
    #: A point to mark, such as the peak.
    mark: tuple[float, float] | None = None
    #: A level that the curve tends to.
    level: float | None = None
    #: The half-width of a band round the curve.
    error: Array | None = None
    #: Multiplicities, which turn the line into markers of growing size.
    counts: Array | None = None
    #: The first and last index of each stretch whose least and greatest value make a band.
    spans: Array | None = None
    #: Whether a line joins the points.
    joined: bool = True


def marker_areas(counts: Array, most: float) -> Array:
    """Return marker areas that grow with the logarithm of a multiplicity."""
    return 22 + 70 * np.log(np.maximum(counts, 1)) / np.log(max(most, 8))


def draw_curves(
    curves: Sequence[Curve], canvas: Canvas, xlabel: str, ylabel: str, log: str = ""
) -> ct.ControlPlot:
    """Draw the curves; `log` names the logarithmic axes, as in "xy"."""
    check_range("on the x-axis", (curve.x for curve in curves), 0 if "x" in log else SMALLEST)
    check_range("on the y-axis", (curve.y for curve in curves), 0 if "y" in log else SMALLEST)
    ax = canvas.open()
    few = all(curve.dots and _active_span(curve) <= 60 * np.ptp(curve.x[:2]) for curve in curves)
    drawn = [_draw_curve(curve, canvas, index, few) for index, curve in enumerate(curves)]
    canvas.name_axes(xlabel, ylabel)
    if "x" in log:
        log_scale(ax, "x")
        readable_ticks(ax.xaxis)
    if "y" in log:
        log_scale(ax, "y")
        low, high = ax.dataLim.intervaly
        if 0 < low <= high < 1.01 * low:  # Matplotlib can't scale a range that is all rounding
            ax.set_ylim(low / 2, high * 2)
        readable_ticks(ax.yaxis)
    return canvas.finish(drawn)


def _draw_curve(curve: Curve, canvas: Canvas, index: int, dotted: bool) -> list[Artist]:
    """Draw one curve and its companions, and return the line and any band that stands for it."""
    ax, y = canvas.ax, np.where(np.isfinite(curve.y), curve.y, np.nan)
    spans = (
        np.empty((0, 2), dtype=int) if curve.spans is None else _swinging(curve.x, y, curve.spans)
    )
    counts = curve.counts if len(curve.x) <= 200 else None
    usual: Pen = {"label": curve.label + " (envelope)" * bool(len(spans)), "markersize": 3}
    usual |= {"marker": "o"} if dotted or not curve.joined else {}
    usual |= {} if curve.joined else {"linestyle": "none"}
    usual |= {} if counts is None else {"linewidth": 0.6}
    line = canvas.line(index, curve.x, y, **usual)
    drawn: list[Artist] = [line]
    if len(spans):
        outside, band = _band(curve.x, y, spans)
        line.set_ydata(outside)
        # A band lies under every line, and under any narrower band.
        zorder = 1.9 - np.log10(np.nanmax(band[2] - band[1]) + SMALLEST) / 1e4
        drawn.append(ax.fill_between(*band, lw=1.5, zorder=zorder, label=_NO_KEY, **tint(line)))
    if counts is not None:
        areas = marker_areas(counts, counts.max())
        ax.scatter(curve.x, y, s=areas, linewidths=0, label=_NO_KEY, **tint(line, 0.75))
    if curve.error is not None:
        low = np.where((y >= 0) & (y <= curve.error), y / 100, y - curve.error)  # for a log axis
        ax.fill_between(curve.x, low, y + curve.error, lw=0, label=_NO_KEY, **tint(line, 0.2))
    if curve.level is not None and np.isfinite(curve.level):
        across = ax.get_yaxis_transform()
        ax.hlines(curve.level, 0, 1, transform=across, ls=":", lw=1, label=_NO_KEY, **tint(line))
    if curve.mark is not None and np.isfinite(curve.mark).all():
        ring = ax.scatter(*curve.mark, 36, lw=1.5, zorder=4, label=_NO_KEY, **tint(line))
        ring.set(facecolor="white", edgecolor=line.get_color(), clip_on=False)
    return drawn


def _swinging(x: Array, y: Array, spans: Array) -> Array:
    """Return the spans in or near which a curve turns back more than once.

    A wide one must be about as high as the swings: a band would blot out a slope that only ripples.
    """
    parts = [np.nan_to_num(y[a : b + 1]) for a, b in spans]
    turns = np.array([np.count_nonzero(np.diff(np.sign(np.diff(part)))) for part in parts])
    paths, heights = np.array([(abs(np.diff(part)).sum(), np.ptp(part)) for part in parts]).T
    is_swing = (paths > 2.5 * heights) & (heights > 0.005 * abs(y[spans[:, 0]]))
    suits = heights < 2 * maximum_filter1d(heights * is_swing, 9)
    return spans[maximum_filter1d(turns > 1, 9) & (suits | (np.ptp(x[spans], axis=1) < x[-1] / 50))]


def _band(x: Array, y: Array, spans: Array) -> tuple[Array, Array]:
    """Return y without the inside of the spans, and rows x, low and high of a band over them."""
    outside, columns = y.copy(), list[tuple[float, float, float]]()
    for run in np.split(spans, np.flatnonzero(spans[1:, 0] > spans[:-1, 1]) + 1):
        outside[run[0, 0] + 1 : run[-1, 1]] = np.nan
        low, high = (
            np.array([pick.reduce(y[a : b + 1]) for a, b in run]) for pick in (np.fmin, np.fmax)
        )
        # Each corner takes the extremes of the spans on both sides, so that no point is left out.
        low, high = np.fmin(*_beside(low)), np.fmax(*_beside(high))
        columns += [*zip(x[np.r_[run[0, 0], run[:, 1]]], low, high, strict=True), (np.nan,) * 3]
    return outside, np.array(columns).T


def _beside(values: Array) -> tuple[Array, Array]:
    return np.r_[values[0], values], np.r_[values, values[-1]]


def draw_gains(curves: Sequence[Curve], canvas: Canvas, xlabel: str) -> ct.ControlPlot:
    """Draw gains on logarithmic axes, where the left edge stands for zero frequency."""
    ax, decibels = canvas.given, canvas.units.decibels
    edge, shown = min(curve.x[1] for curve in curves), []
    if ax is not None and ax.has_data() and ax.get_xscale() == "log":
        edge = min(edge, ax.get_xlim()[0])

    def height(gain: ArrayLike) -> Array:
        with np.errstate(divide="ignore"):
            return 20 * np.log10(gain) if decibels else np.asarray(gain)

    for curve in curves:
        mark = curve.mark and (
            float(np.clip(curve.mark[0], edge, curve.x[-1])),
            float(height(curve.mark[1])),
        )
        shown.append(replace(curve, x=np.maximum(curve.x, edge), y=height(curve.y), mark=mark))
    log = "xy" if any(curve.y.any() for curve in curves) and not decibels else "x"
    drawn = draw_curves(shown, canvas, xlabel, "gain" + " (dB)" * decibels, log).lines[:, 0]
    ax, peaks = canvas.ax, [curve.y.max() for curve in curves]
    canvas.show("x", edge, ax.get_xlim()[1])
    if min(peaks) and ax.get_ylim()[0] < height(floor := min(peaks) * 1e-8):
        # A zero on the boundary would take all the room.
        canvas.show("y", *height([floor, 3 * max(peaks)]))
    pass_on_colours(ax)
    return canvas.finish(drawn)


def draw_in_time(
    curves: Sequence[Curve], canvas: Canvas, xlabel: str, ylabel: str
) -> ct.ControlPlot:
    """Draw responses, on axes that turn logarithmic where their scales differ widely."""
    curves = [replace(curve, y=_until_overflow(curve.y)) for curve in curves]
    heights = [abs(c.y[np.isfinite(c.y)]).max(initial=0) for c in curves]
    heights = [height for height in heights if height > 0] or [1.0]
    signed = any((curve.y < 0).any() for curve in curves)
    disparate = max(heights) > 50 * min(heights) and not signed
    drawn = draw_curves(curves, canvas, xlabel, ylabel).lines[:, 0]
    ax, spans = canvas.ax, [_active_span(curve) for curve in curves]
    canvas.show("x", 0, max(spans))
    if canvas.units.toolbox:
        return canvas.finish(drawn)
    ax.set_xmargin(0)
    if disparate:
        log_scale(ax, "y", "mask")
        canvas.show("y", min(heights) / 300, max(heights) * 2)
    if max(spans) > 30 * min(spans):
        first = min(curve.x[curve.x > 0].min(initial=max(spans)) for curve in curves)
        first = max(first, max(curve.x[-1] for curve in curves) * 1e-200, SMALLEST)
        ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(first)), linscale=0.3)
    elif all(curve.dots for curve in curves):
        whole_ticks(ax)
    return canvas.finish(drawn)


def _until_overflow(y: Array) -> Array:
    """Blank what a divergence takes out of range, and refuse a curve that starts there."""
    check_range("on the y-axis", [y[y != 0][:1]])
    return np.where(abs(y) <= LARGEST, y, np.nan)


def _active_span(curve: Curve) -> float:
    """Return the time after which a curve stays within half a percent of where it ends."""
    y = np.nan_to_num(curve.y, posinf=0, neginf=0)
    moving = np.flatnonzero(abs(y - y[-1]) > 0.005 * abs(y).max())
    last = min(len(y) - 1, moving[-1] + 3) if len(moving) else len(y) - 1
    return float(curve.x[last]) or 1.0
