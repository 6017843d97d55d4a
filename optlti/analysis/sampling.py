"""Which times a curve shows."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from optlti.core import checks
from optlti.core.checks import Array
from optlti.numerics.poles import Poles

#: A response up to this long is given at every step.
DENSE_STEPS = 4096

#: From so many nanoseconds a point, a default grid has only two points in each octave.
VERY_COSTLY = 5e7

MAX_TIMES = 10_000_000
MAX_HORIZON = 1e60


def times_up_to(horizon: float, unit: float, dense: int = DENSE_STEPS, octave: int = 64) -> Array:
    """Return the multiples of `unit` to `horizon`; past `dense` of them, `octave` a doubling.

    A horizon of many doublings gets fewer in each.
    """
    if not (unit > 1e-305 and horizon < 1e305 and horizon / unit < 1e305):
        raise ValueError(
            "The times of this response do not fit between 1e-305 and 1e305. Rescale the system's "
            "unit of time."
        )
    count = math.ceil(horizon / unit)
    if count <= dense:
        return unit * np.arange(count + 1.0)
    while octave > 8 and octave * math.log2(count / octave) > 800:
        octave //= 2
    spacings = 2.0 ** np.arange(1, math.log2(count / octave))
    steps = np.r_[: 2 * octave, np.outer(spacings, np.arange(octave, 2 * octave)).ravel()]
    return unit * np.r_[steps[steps < count], float(count)]


def affordable(cost: float, most: int) -> int:
    """Return how many points of so many nanoseconds fit in half a second, up to `most`.

    It is at least 100, or for the very costly as many as fit in five seconds, down to 16.
    """
    return int(np.clip(5e8 / max(cost, 1), np.clip(5e9 / max(cost, 1), 16, 100), most))


def remembered(
    curve: Callable[[Array], Array], cost: float, known: dict[float, float]
) -> Callable[[Array], Array]:
    """Return a curve that is evaluated once at each time, if its `cost` makes that worthwhile."""

    def at(times: Array) -> Array:
        if new := sorted(set(times.tolist()).difference(known)):
            known.update(zip(new, curve(np.array(new)).tolist(), strict=True))
        return np.array([known[time] for time in times.tolist()])

    return at if cost > 1e5 else curve


def is_even(times: Array) -> bool:
    """Return whether ascending times are evenly spaced."""
    return len(times) < 3 or not np.ptp(np.diff(times))


def time_unit(poles: Poles, horizon: float) -> float:
    """Return one step, or a power of two that resolves the fastest continuous pole."""
    if not poles.continuous:
        return 1.0
    fastest = float(abs(poles.values).max(initial=0))
    longest = min(horizon / 500, 0.1 / fastest if fastest else math.inf)
    return 2.0 ** math.floor(math.log2(min(max(longest, 1e-306), 1e306)))


def default_times(poles: Poles, order: int, end: Callable[[Array], int], cost: float = 0) -> Array:
    """Return times that show a whole response, or the onset of a divergence.

    `end` is given a coarse grid that is surely long enough, and says at which index to stop.
    Both grids are thinner if a point has a high `cost`.
    """
    dense = affordable(cost, DENSE_STEPS)
    octave = 64 if dense >= 1024 else 16 if dense >= 256 else 8 if cost <= VERY_COSTLY else 2
    growth, lead = float(poles.growth.max()), 0 if poles.continuous else order + 1
    if growth >= 0 or math.isinf(growth):
        speeds = abs(poles.logs)[poles.logs != 0]
        settles = max(100, 10 / float(speeds.min(initial=np.inf))) if growth == 0 else 1
        horizon = lead + (7 / growth if growth > 0 else settles)
    else:
        horizon = lead + (15 + 4 * order) / -growth
        coarse = times_up_to(
            horizon, time_unit(poles, horizon), min(32, dense), min(16, octave // 2)
        )
        horizon = float(coarse[min(end(coarse) + 1, len(coarse) - 1)])
    return times_up_to(max(horizon, lead), time_unit(poles, horizon), dense, octave)


def chosen_times(T: ArrayLike, poles: Poles) -> Array:
    """Return the times that a caller asks for with a horizon or a list."""
    times = checks.real_array("T", T)
    if (
        times.ndim > 1
        or not 0 < times.size <= MAX_TIMES
        or not 0 <= times.min() <= times.max() <= MAX_HORIZON
    ):
        raise ValueError(
            f"T must be a horizon, or a flat list of up to {MAX_TIMES:,} times, "
            f"from 0 to {MAX_HORIZON:g}."
        )
    if not poles.continuous and (times % 1).any():
        raise ValueError(
            "T counts steps for a discrete system, whatever its dt; give whole numbers."
        )
    return times if times.ndim else times_up_to(float(times), time_unit(poles, float(times) or 1))
