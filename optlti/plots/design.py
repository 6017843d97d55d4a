"""Pareto fronts, and maps over the plane of two parameters."""

from collections.abc import Sequence
from itertools import cycle

import control as ct
import numpy as np
from matplotlib.colors import Normalize
from scipy.ndimage import distance_transform_edt

from optlti.core.checks import Array
from optlti.plots.canvas import MARKERS, Canvas, below, colour_bar, outline
from optlti.plots.curves import Curve, draw_curves
from optlti.plots.style import literal


def draw_fronts(
    fronts: Sequence[Curve],
    named: Sequence[tuple[float, float, str]],
    bound: Curve | None,
    in_steps: bool,
    canvas: Canvas,
) -> ct.ControlPlot:
    """Draw variance against time constant: fronts, named points, and what no method can reach."""
    ax = canvas.open((6.4, 5.2))
    for (T, J, name), marker in zip(named, cycle(MARKERS)):
        ax.plot(T, J, marker, color="black", mfc="none", ms=7, zorder=3, label=literal(name))
    if bound is not None:
        ax.plot(bound.x, bound.y, color="0.5", linestyle="--", linewidth=1, label=bound.label)
        ax.axvline(bound.x[0], color="0.5", linestyle="--", linewidth=1)
    canvas.pens = [{"marker": ".", "markersize": 3} | pen for pen in canvas.pens]
    xlabel = "time constant" + r" $1/(1-\rho)$" * in_steps
    plot = draw_curves(fronts, canvas, xlabel, "variance $J$", "xy")
    return canvas.finish(plot.lines[:, 0], **below(ax))


def draw_map(
    alpha: Array,
    beta: Array,
    values: Array,
    rates: Array,
    tuned: tuple[float, float] | None,
    labels: tuple[str, str],
    canvas: Canvas,
) -> ct.ControlPlot:
    """Draw filled contours of `values` where the rate is below 1, and the boundary of that."""
    stable = (rates < 1) & np.isfinite(values)
    if min(values.shape) < 2 or not stable.any():
        raise ValueError("A map needs two or more values of each parameter, and a stable point.")
    ax = canvas.open((6.4, 4.6))
    # The figures soar at the boundary, so the colours stop short of the highest.
    low, high = values[stable].min(), np.quantile(values[stable], 0.93)
    high = max(high, low + 1e-9 * abs(low) + 1e-300)
    wide = low > 0 and high > 4 * low
    if wide:  # in logarithms, since a chain's figures span hundreds of decades, and overflow
        low, high, values = np.log(low), np.log(high), np.log(values.clip(low, np.finfo(float).max))
        stable |= (rates < 1) & ~np.isnan(values)
    levels, shown = np.linspace(low, high, 16), np.exp if wide else float
    # Carried on past the boundary, and covered there, the contours have no ragged edge.
    filled, lost = (
        x[tuple(distance_transform_edt(~known, return_indices=True)[1])]
        for x, known in ((values, stable), (np.isnan(values), rates < 1))
    )
    norm = Normalize(low, high)
    contours = ax.contourf(alpha, beta, filled, levels, norm=norm, cmap=canvas.cmap, extend="max")
    bar = colour_bar(ax, contours, canvas.labels[0])
    bar.set_ticks(levels[::3].tolist())
    bar.ax.yaxis.set_major_formatter(lambda x, _: f"{float(f'{shown(x):.3g}'):g}")
    bar.minorticks_off()
    if lost.any():
        ax.contourf(alpha, beta, lost * 1.0, [0.5, 1], colors="0.8")
        ax.fill([], [], color="0.8", label="no value")
    if rates.max() > 1:
        ax.contourf(alpha, beta, rates, [1, rates.max()], colors="white")
        key = canvas.line(0, [], [], color="black", linewidth=1.2, label="stability boundary")
        outline(ax.contour(alpha, beta, rates, [1], colors="black"), key, canvas.pens[0])
    if tuned is not None:
        star = ax.plot(*tuned, "*", color="white", mec="black", ms=12, scalex=False, scaley=False)
        star[0].set_label("fastest tuning")
    canvas.name_axes(*labels)
    return canvas.finish([[contours]], loc="lower right")
