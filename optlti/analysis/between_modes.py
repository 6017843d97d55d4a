"""Three bounds on ‖left·Aᵏ·right‖ for every λ between two modes, from what is known at those.

Each stands alone, and holds for one octave of k. A distance in λ is a share of L − m.
"""

from typing import NamedTuple, Self

import numpy as np

from optlti.core.checks import Array


class Octaves(NamedTuple):
    """What is known of some modes; the last two axes of each array are the mode and the octave."""

    #: A bound on the norm, or −1 where the octave was ruled out on a wider stretch.
    norm: Array
    #: √(B² − norm²), where B is the norm with the rows that λ moves scaled by √2; or infinite.
    moved: Array
    #: The two results of `perturbation.curvature`.
    bend: Array
    loop_gain: Array
    #: The three results of `perturbation.envelope`.
    envelope: Array
    envelope_slope: Array
    envelope_gain: Array
    #: The amplitude of a ringing mode of second order, or infinite; and the log of its rate.
    amplitude: Array
    growth: Array

    def columns(self) -> Array:
        """Return a row for each mode, which is how a search keeps them in order."""
        return np.hstack(np.broadcast_arrays(*self))

    @classmethod
    def of_neighbours(cls, columns: Array) -> Self:
        """Return the two ends of each stretch between ascending modes, along a new first axis."""
        return cls(*np.split(np.array([columns[:-1], columns[1:]]), len(cls._fields), axis=-1))


def by_curvature(ends: Octaves, width: Array) -> Array:
    """Bound the norm: with a second derivative M, it is within M·(λ − a)(b − λ)/2 of the chord.

    Where a filter sets the norm B, it hardly depends on λ, which moves only the other rows. Its
    square is convex in that of their scale, so a move of ε raises it by at most ε(moved + ε)/B.
    """
    bow = (ends.bend / np.maximum(1 - width / 2 * ends.loop_gain, 0) ** 3).max(0) * width**2 / 2
    bow *= np.fmin(1, (ends.moved.max(axis=0) + bow / 4) / abs(ends.norm).min(axis=0))
    rise = np.maximum(bow - abs(ends.norm[1] - ends.norm[0]), 0)
    return ends.norm.max(axis=0) + np.where(rise == 0, 0, rise / 4 * (rise / bow))


def by_ringing(ends: Octaves, times: Array) -> Array:
    """Bound it from these times on: of two ringing modes, an end has the amplitude and the rate."""
    return ends.amplitude.max(axis=0) * np.exp(ends.growth.max(axis=0) * times)


def envelope_reach(ends: Octaves, level: float) -> Array:
    """Return how far from each end its envelope keeps the norm within `level`."""
    room = level - ends.envelope
    reach = room / (ends.envelope_slope + ends.envelope_gain * room)
    return np.where(room > 0, np.fmax(reach, 0), 0)


def curvature_reach(ends: Octaves, level: float, width: Array) -> Array:
    """Guess how far from each end `by_curvature` would keep it within `level`."""
    bend = ends.bend * np.fmin(1, ends.moved / level + np.sqrt(1 - ends.norm / level))
    reach = np.fmax(np.sqrt(2 * (level - ends.norm) / bend), width / 40)
    return np.fmin(0.6 / ends.loop_gain, reach)
