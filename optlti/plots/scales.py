"""Scales and ticks that stay inside the range of a float."""

import math
from collections.abc import Iterable
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import LogNorm, Normalize
from matplotlib.ticker import (
    FixedLocator,
    LogLocator,
    MaxNLocator,
    NullFormatter,
    NullLocator,
    StrMethodFormatter,
)

from optlti.core.checks import Array

#: Past this, Matplotlib's margins and ticks overflow.
LARGEST = 1e304

#: A linear axis takes numbers for zeros if all are below this.
SMALLEST = 1e-285


def check_range(what: str, arrays: Iterable[Array], least: float = 0.0) -> None:
    """Refuse numbers whose largest finite one is above `LARGEST`, or between zero and `least`."""
    size = max((abs(values[np.isfinite(values)]).max(initial=0) for values in arrays), default=0)
    if size > LARGEST or 0 < size < least:
        raise ValueError(
            f"The largest value {what} is {size:.3g}, and Matplotlib draws sizes from "
            f"{SMALLEST:g} to {LARGEST:g}. Rescale the system's gain or its unit of time."
        )


class _FiniteDecades(LogLocator):
    """Matplotlib's own places a tick beyond each end of the axis, where it may overflow."""

    def tick_values(self, vmin: float, vmax: float) -> list[float]:
        with np.errstate(over="ignore"):
            return [tick for tick in super().tick_values(vmin, vmax) if 0 < tick < math.inf]


def log_scale(ax: Axes, name: Literal["x", "y"], nonpositive: str = "clip") -> None:
    """Make an axis logarithmic, with margins no wider than the range of a float leaves room for."""
    low, high = getattr(ax.dataLim, f"minpos{name}"), getattr(ax.dataLim, f"{name}1")
    if 0 < low < high / 10:
        bottom, top = math.log10(low), math.log10(high)
        room = max(min(305 - top, bottom + 320), 0) / (top - bottom)
        ax.set(**{f"{name}margin": min(getattr(ax, f"get_{name}margin")(), room)})
    getattr(ax, f"set_{name}scale")("log", nonpositive=nonpositive)
    getattr(ax, f"{name}axis").set_major_locator(_FiniteDecades())


def asinh_scale(ax: Axes, name: Literal["x", "y"], width: float, low: float, high: float) -> None:
    """Make an axis linear within `width` of zero and logarithmic beyond, with no kink between."""
    getattr(ax, f"set_{name}lim")(low, high, auto=None)  # first, since the data may overflow it
    getattr(ax, f"set_{name}scale")("asinh", linear_width=width / 2)
    stride = math.ceil(np.ptp(np.arcsinh(np.array([low, high]) / width)) / math.log(10) / 7)
    decades = 10.0 ** np.arange(math.log10(width * 10 ** (0.7 * stride)) // 1, 305, stride)
    axis = getattr(ax, f"{name}axis")
    axis.set_major_locator(FixedLocator([*-decades[:20], 0, *decades[:20]]))
    axis.set_minor_locator(NullLocator())


def whole_ticks(ax: Axes) -> None:
    """Keep the ticks of a linear x-axis on whole steps."""
    if ax.get_xscale() == "linear":
        ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))


def readable_ticks(axis: Axis) -> None:
    """Label a logarithmic axis that spans few decades at 1, 2, 5, in plain numbers."""
    low, high = axis.get_view_interval()
    if axis.get_scale() == "log" and high / 300 < low < high / 4:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axis.set_minor_formatter(NullFormatter())
    elif axis.get_scale() == "log" and high / 4 <= low < high / 1.01:
        axis.set_major_locator(MaxNLocator(5, steps=(1, 2, 5, 10)))
        axis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axis.set_minor_locator(NullLocator())


def colour_scale(values: Array) -> Normalize:
    """Return a scale for the finite values, logarithmic if they are positive and span widely."""
    finite = values[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if len(finite) else (0.0, 1.0)
    if high - low <= 1e-9 * abs(high):  # differences that are all rounding get no colours
        low, high = sorted((low / 2, 1.5 * high)) if high else (-1, 1)
    return LogNorm(low, high) if 0 < 30 * low < high else Normalize(low, high)
