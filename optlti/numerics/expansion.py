"""Long sequences as short sums of orthonormal rational functions, whose poles are called shifts.

For a stable L and a shift ξ, let Y = (I − ξ̄L)⁻¹W and W′ = (L − ξ)Y. Then LᵏW is exactly
(1 − |ξ|²)·ξᵏ·Y, plus LᵏW′ passed through the all-pass filter (1 − ξ̄z)/(z − ξ). Repeated on W′,
this is the ADI iteration, and the terms are the functions of Takenaka and Malmquist. What is left
out is the sequence from the last W, delayed but not magnified. Poles and shifts are held as their
logarithms, with an angle from 0 to π.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from optlti.core.checks import Array
from optlti.numerics.poles import EPS, Poles
from optlti.numerics.powers import Powers
from optlti.numerics.triangular import Triangular

#: W′ is found by a division by the shift, so none is smaller than the exponential of this.
_SMALLEST = -4.0

#: Poles count as one within about this share of their distance from the unit circle.
_CLOSE = 0.04

#: A shift is taken to leave at least this share of a pole, which is not known exactly.
_BLUR = 0.01


def distinct(logs: Array, coarser: float = 1.0) -> Array:
    """Return a few stable poles that stand for all of these, and for their conjugates."""
    decay = np.minimum(-logs.real, -_SMALLEST).ravel()
    angle = abs(logs.imag - math.tau * np.round(logs.imag / math.tau)).ravel()
    level = np.round(np.log(decay) / (close := _CLOSE * coarser))
    cells = level + 1j * np.round(angle / (close * np.exp(level * close)))
    return (1j * angle - decay)[np.unique(cells, return_index=True)[1]]


def shifts(poles: Array) -> Iterator[tuple[complex, float]]:
    """Yield without end a shift at the pole that is least reduced, and what is then left of any.

    A shift that is not real stands for its conjugate too.
    """
    left, at = np.zeros(len(poles)), poles.real.argmax()
    while True:
        shift = complex(poles[at])
        if min(shift.imag, math.pi - shift.imag) < -0.1 * shift.real * math.exp(-shift.real):
            shift = complex(shift.real, math.pi * (shift.imag > math.pi / 2))
        for one in members(shift):
            share = math.exp(one.real) * abs(np.expm1(poles - one) / np.expm1(poles + np.conj(one)))
            left += np.log(np.maximum(share, _BLUR))
        at = left.argmax()
        yield shift, math.exp(left[at])


def members(shift: complex) -> tuple[complex, ...]:
    """Return a real shift alone, and any other with its conjugate."""
    return (shift, shift.conjugate()) if 0 < shift.imag < math.pi else (shift,)


class Term(NamedTuple):
    """A shift, what is seen of its Y, the sizes that this is a sum of, and the W `left` before."""

    shift: complex
    value: complex
    bulk: float
    left: float


class Expansion:
    """A sequence that is `first` plus e^(growth·k) times a sum of terms, one for each shift.

    If `summed`, that product is summed over the steps before k.
    """

    def __init__(self, growth: float, summed: bool, first: float) -> None:
        self.growth, self._summed, self._first = growth, summed, first
        self._terms = list[Term]()
        #: The share of the first W that the terms leave out.
        self.left = 0.0

    def __len__(self) -> int:
        return len(self._terms)

    def add(self, term: Term) -> None:
        """Take in the next term."""
        self._terms.append(term)

    def at(self, steps: Array) -> Array:
        """Return the sequence, once all its terms are in."""
        if not self._terms:
            return np.full(len(steps), self._first)
        return self._first + np.hstack(list(self._powers.at(steps))).real.ravel()

    def shares(self, step: int, count: int) -> Array:
        """Return the factors that the newest `count` terms have at a step."""
        (found,) = self._functions(np.eye(len(self))[:, -count:]).at(np.array([float(step)]))
        return found.ravel()

    def errors(self, steps: Array) -> Array:
        """Estimate the error from rounding, and from the terms that gave the last two digits."""
        if not self._terms:
            return np.zeros(len(steps))
        _, values, bulks, lefts = map(np.array, zip(*self._terms, strict=True))
        cut = np.searchsorted(-np.minimum.accumulate(lefts), -100 * self.left)
        cut = np.flatnonzero(lefts == lefts[cut - 1])[0]
        parts = np.hstack(list(self._functions(np.eye(len(self))).at(steps)))[0, :, 0]
        tail = abs(parts[:, cut:] @ values[cut:]) * self.left / lefts[cut]
        return 3 * tail + EPS * abs(parts) @ (bulks + abs(values)) + EPS * abs(self._first)

    @cached_property
    def _powers(self) -> Powers:
        return self._functions(np.array([[term.value] for term in self._terms]))

    def _functions(self, terms: Array) -> Powers:
        """Return the sequence for each column of `terms`, by the filters in series."""
        logs, count = np.array([term.shift for term in self._terms]), len(self)
        values, sizes = np.exp(logs), np.sqrt(-np.expm1(2 * logs.real))
        # The first state is the sum. Each is linked to the later ones, past the filters between.
        passed = np.where(np.tri(count + 1, dtype=bool), 1, np.r_[1, -values.conj()])
        T = np.zeros((count + 1, count + 1), dtype=complex)
        T[:, 1:] = np.triu(passed.cumprod(axis=1))[:, :-1] * np.outer(np.r_[1, sizes], sizes)
        T[1:, 1:] = (T[1:, 1:] + np.diag(values)) * np.exp(self.growth)
        logs = np.r_[0, logs + self.growth - 1j * math.pi * np.round(logs.imag / math.pi)]
        T[0, 0], left, right = (
            1,
            np.eye(1, len(T)),
            np.vstack([0 * terms[0], sizes[:, None] * terms]),
        )
        if not self._summed:
            left, T, right, logs = T[:1, 1:], T[1:, 1:], right[1:], logs[1:]
        identity, poles = np.eye(len(T))[None], Poles(T.diagonal()[None], logs[None], False)
        form = Triangular(T[None], identity, identity, poles, False)
        return Powers(form, left, right, watched=False)  # `errors` tells what rounding does
