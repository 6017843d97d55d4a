"""The worst transient over a class of functions, beside that of its quadratics."""

import control as ct

from optlti.core.checks import Array
from optlti.plots.canvas import Canvas, below, tint
from optlti.plots.curves import Curve, draw_curves
from optlti.plots.scales import whole_ticks


def draw_worst_case(
    bound: Curve,
    attained: Array,
    quadratic: Curve,
    level: tuple[float, str],
    start: str,
    canvas: Canvas,
) -> ct.ControlPlot:
    """Draw both curves, a band from the first down to what is attained, and a labelled level."""
    plot = draw_curves([bound], canvas, "step $k$", rf"$\|x_k - x^\star\|$ {start}")
    ax, drawn = plot.axes[0, 0], list(plot.lines[:, 0])
    (line,) = drawn[0]
    drawn[0].append(ax.fill_between(bound.x, attained, bound.y, lw=0, **tint(line, 0.2)))
    drawn.append(ax.plot(quadratic.x, quadratic.y, "--", label=quadratic.label, **tint(line)))
    drawn.append([ax.axhline(level[0], linestyle=":", linewidth=1, label=level[1], **tint(line))])
    whole_ticks(ax)
    canvas.show("y", 0, max(ax.dataLim.y1, level[0]) * 1.08)
    return canvas.finish(drawn, **below(ax))
