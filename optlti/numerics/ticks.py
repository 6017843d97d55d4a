"""How to reach many times in few products of matrices, one for each binary digit."""

import numpy as np

from optlti.core.checks import Array

#: From this many times, an even grid is worth ticks of its own.
_EVEN = 24


def common_step(times: Array) -> float:
    """Return the step of many evenly spaced times that are multiples of it, or else 0."""
    if len(times) < _EVEN or not (step := float(times[-1] - times[0]) / (len(times) - 1)) > 1e-290:
        return 0.0
    step = float(times[-1] / round(times[-1] / step))
    return step if (abs(np.round(times / step) * step - times) <= 1e-15 * times).all() else 0.0


def ancestry(ticks: Array) -> tuple[list[tuple[int, Array]], Array]:
    """Plan how to make each tick from its parent, which is itself with the lowest bit cleared.

    Tick 0 has the place 0. Return each bit, highest first, with the places of the parents that
    it is added to, which fills the next places; and then the places of `ticks`.
    """
    needed = np.union1d(ticks, [0.0])
    while True:
        fraction, exponent = np.frexp(needed)
        digits = np.ldexp(fraction, 53).astype(np.int64)
        lowest = np.ldexp((digits & -digits).astype(float), exponent - 53)
        parents = np.searchsorted(needed, needed - lowest)
        if (needed[parents] == needed - lowest).all():
            break
        needed = np.union1d(needed, needed - lowest)
    order = np.argsort(-lowest[1:], kind="stable") + 1
    places, levels = np.zeros(len(needed), dtype=int), np.frexp(lowest[order])[1] - 1
    places[order] = np.arange(1, len(needed))
    generations = [
        (k, places[parents[order[levels == k]]]) for k in np.unique(levels)[::-1].tolist()
    ]
    return generations, places[np.searchsorted(needed, ticks)]
