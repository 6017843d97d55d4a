"""The maximum of a function near the crests that a grid shows."""

from collections.abc import Callable

import numpy as np

from optlti.core.checks import Array

#: f(rows, x): for each listed function, its values at its own row of x.
Function = Callable[[Array, Array], Array]

#: f(x, level): one function, which may give a bound for a value within the level, and inf for one
#: above it.
Gains = Callable[[Array, float | None], Array]

_ZOOM = np.linspace(0, 1, 17)

#: How many crests of one function are refined, and how often; each time gains a factor of 8.
_CRESTS, _ROUNDS = 6, 24


#: A crest on the grid is refined if it has over this share of the highest value there.
HIGH = 0.7


def alone(values: Gains) -> Function:
    """Return one function as a batch."""
    return lambda _, x: values(x.ravel(), None).reshape(x.shape)


def survey(values: Gains, x: Array) -> Array:
    """Return a costly function at the points of one row, as well as `zoom` needs it."""
    found, top = np.full(x.shape[1], np.nan), 0.0
    for stride in x.shape[1], 16, 1:  # each round may raise the level of the next
        places = np.flatnonzero(np.isnan(found[::stride])) * stride
        if top and len(places):
            found[places] = values(x[0, places], 0.99 * HIGH * top)
        if len(places := places[~np.isfinite(found[places])]):
            found[places] = values(x[0, places], None)
        top = found[::stride].max()
    return found[None]


def zoom(
    f: Function, x: Array, which: Array | None = None, values: Array | None = None
) -> tuple[Array, Array]:
    """Return the largest value of each function, none negative, and the x at which it is taken.

    `x` has a row of ascending positive points for each function, or for each of `which`. A tie
    goes to the first point, and then to the last. The `values` at `x` may be known.
    """
    which = np.arange(len(x)) if which is None else which
    values = f(which, x) if values is None else values
    peaks, where = values.max(axis=1), x[np.arange(len(x)), values.argmax(axis=1)]
    middle, before, after = values[:, 1:-1], values[:, :-2], values[:, 2:]
    crest = (middle >= np.maximum(before, after)) & (middle > HIGH * peaks[:, None])
    heights = np.where(crest & (middle * (1 - 1e-14) > np.minimum(before, after)), middle, 0)
    highest = np.argsort(-heights, axis=1)[:, :_CRESTS]
    owner, rank = np.nonzero(np.take_along_axis(heights, highest, axis=1))
    low, high = x[owner, highest[owner, rank]], x[owner, highest[owner, rank] + 2]
    for _ in range(_ROUNDS):
        if not len(owner):
            break
        fine = low[:, None] * (high / low)[:, None] ** _ZOOM
        zoomed, rows = f(which[owner], fine), np.arange(len(owner))
        best = zoomed.argmax(axis=1)
        top = zoomed[rows, best]
        order = np.argsort(top)
        order = order[top[order] > peaks[owner[order]]]
        peaks[owner[order]], where[owner[order]] = top[order], fine[rows, best][order]
        # An end and its neighbour may be level, with the crest between them.
        sides = best.clip(1, len(_ZOOM) - 2) + np.array([[-1], [1]])
        low, high = fine[rows, sides]
        with np.errstate(invalid="ignore"):
            drop = top - zoomed[rows, sides].min(axis=0)
        going = (drop > 1e-13 * top) & (high > low * (1 + 4e-15)) & (top + 4 * drop > peaks[owner])
        owner, low, high = owner[going], low[going], high[going]
    for end in (-1, 0):
        where = np.where(values[:, end] >= peaks * (1 - 1e-13), x[:, end], where)
    return peaks, where
