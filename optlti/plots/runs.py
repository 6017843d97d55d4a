"""A simulated curve over its prediction."""

from dataclasses import replace

import control as ct
import numpy as np

from optlti.core.checks import Array
from optlti.plots.canvas import Canvas
from optlti.plots.curves import Curve, draw_curves
from optlti.plots.scales import LARGEST, log_scale, whole_ticks

#: A longer curve is thinned to the extremes of about this many pieces.
PIECES = 4000


def draw_run(curve: Curve, prediction: Array | None, canvas: Canvas, ylabel: str) -> ct.ControlPlot:
    """Draw a run; the scale turns logarithmic if it spans over two decades after its onset."""
    ax, shown = canvas.open(), _outline(curve.y)
    shown = shown[curve.y[shown] < LARGEST]
    y, error = curve.y[shown], None if curve.error is None else curve.error[shown]
    positive = y[y > 0]
    wide = len(positive) > 0 and positive.max() / 100 > positive.min()
    thinned = replace(curve, x=curve.x[shown], y=y, error=error)
    drawn = draw_curves([thinned], canvas, "step $k$", ylabel).lines[0, 0]
    if prediction is not None:
        predicted = np.minimum(prediction[shown], LARGEST)
        drawn += ax.plot(thinned.x, predicted, "k--", linewidth=0.9, label="prediction")
    if wide and not canvas.units.toolbox:
        log_scale(ax, "y", "mask")
    whole_ticks(ax)
    return canvas.finish([drawn])


def _outline(y: Array) -> Array:
    """Return the first steps, the last, and where each piece has its least and greatest value."""
    width = max(1, len(y) // PIECES)
    pieces = y[: len(y) // width * width].reshape(-1, width)
    extremes = np.array([pieces.argmin(axis=1), pieces.argmax(axis=1)])
    extremes += width * np.arange(len(pieces))
    return np.unique(np.r_[: min(len(y), PIECES), extremes.ravel(), len(y) - 1])
