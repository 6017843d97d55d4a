"""The moments under a minibatch on their way: by single steps, or by leaps if those cost less."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from itertools import repeat

import numpy as np

from optlti.core.checks import Array
from optlti.numerics.expansion import Expansion
from optlti.systems.blocks import Blocks
from optlti.systems.leaps import Leaps
from optlti.systems.minibatch import mean_squares
from optlti.systems.moments import Moments

#: A shift of an expansion costs about as much as this many steps, and none pays for the second.
_STEPS, _FEW = 3, 50

#: The limit on the shifts is that on the work, but from the first of these to the second.
_SHIFTS = 150, 1200

#: Leaps are taken only where their estimated error is below this share of the curve.
_ACCURATE = 1e-9

#: Leaps lose digits as the inverse square of the rate, so they need its logarithm above this.
_FASTEST = -4.0

#: Below this share of its start, a curve is lost in the error of the part that is linear in that.
_FAR = 1e-9

Curve = Callable[[Array], Array]


class Course:
    """The output Cz of the method with this `Algorithm` matrix and these closed `modes`.

    `growth` gives the logarithm of its root-mean-square rate to three digits, which a short run
    does not need. The error that is allowed may be `looser` by a factor.
    """

    def __init__(
        self, moments: Moments, matrix: Array, modes: Blocks, growth: Callable[[], float], C: Array,
        looser: float = 1.0,
    ) -> None:  # fmt: skip
        self._moments, self._matrix, self._modes = moments, matrix, modes
        self._growth, self._C, self._looser = growth, C, looser
        self._known: tuple[int, Curve] = (-1, np.zeros_like)

    def mean_squares(self, steps: Array, state: Array | None = None) -> Array:
        """Return E‖Cz‖² after so many updates, from the minimizer or from this `state`."""
        with np.errstate(over="ignore", invalid="ignore"):
            if state is not None:
                return self._curve(int(steps.max()), state)(steps)
            if self._known[0] < (last := self._settled(int(steps.max()))):  # a plot asks again
                self._known = last, self._curve(last, None)
            return self._known[1](np.minimum(steps, float(last)))

    def matrix(self, step: int) -> Array:
        """Return E[zzᵀ] at one step, from the minimizer."""
        last = self._settled(step)
        for part in self._planned(last, None):
            Y, near = part.run(self._allowed(last), True), np.ceil(np.linspace(0.8, 1, 5) * last)
            if not self._doubtful([(part.curve, last)], near).any():
                return Y
        return deque(self._follow(last), 1)[0]

    def _settled(self, step: int) -> int:
        """Return that step, or an earlier one from which the moments no longer change."""
        if step > _FEW and self._moments.stable:
            return min(step, max(_FEW, 2 * self._modes.order + math.ceil(30 / -self._growth())))
        return step

    def _follow(self, last: int, state: Array | None = None) -> Iterator[Array]:
        return self._moments.transient(repeat(self._matrix), self._modes.order, last, state)

    def _worth(self, last: int) -> float:
        """Return the most shifts that are within the limits, and quicker than single steps."""
        most = np.clip(self._moments.most_steps(self._modes.order) / _STEPS, *_SHIFTS)
        return min(most, last / _STEPS)

    def _allowed(self, last: int) -> float:
        """Return the shifts after which an expansion is given up; a forecast may be short."""
        return min(3 * self._worth(last), _SHIFTS[1])

    def _planned(self, last: int, state: Array | None) -> list[Leaps]:
        """Return the leaps from the minimizer and those for any `state`, if they are worth it."""
        if last <= _FEW or not _FASTEST < self._growth() < math.inf:
            return []
        leaps = partial(
            Leaps, self._moments, self._matrix, self._modes.schur, self._growth(),
            self._C.T @ self._C,
        )  # fmt: skip
        if state is None:
            parts = [leaps(self._looser, self._settled(last))]
        else:
            steady, left = self._floors(state, last)
            # A curve that does not fall far has digits to spare.
            looser = self._looser * min(max(1e5 * (steady + left), 1), 1e4)
            if 0 < steady < _FAR - left:
                parts = [
                    leaps(looser, last, state, self._moments.noise, "rest"),
                    leaps(self._looser * 1e3, last, state, None, "linear"),
                ]
            elif 0 < steady < 100:
                parts = [leaps(looser, last, state, self._moments.noise)]
            else:
                parts = [leaps(self._looser, self._settled(last)), leaps(looser, last, state)]
        worth = self._worth(last)
        needed = [part.forecast(worth) for part in parts]
        return parts if max(needed) <= worth and sum(needed) <= last / _STEPS else []

    def _floors(self, state: Array, last: int) -> tuple[float, float]:
        """Return about how large any steady state is against a start, and what is left of that."""
        moments, seen = self._moments, np.vecdot(self._C.T, self._C.T)
        away = seen * ((moments.frame.inverse @ state.T) ** 2).max(axis=1)
        left = away @ np.exp(2.0 * last * self._modes.poles.growth.clip(max=0))
        steady, size = seen @ moments.spread if moments.stable else 0.0, away.sum() or math.inf
        return steady / size, left / size

    def _doubtful(self, parts: list[tuple[Expansion, int]], steps: Array) -> Array:
        """Mark the steps at which the error may be too large."""
        allowed = _ACCURATE * self._looser
        if not all(part.left < allowed for part, _ in parts):  # no error can be told
            return np.ones(len(steps), dtype=bool)
        errors, values = (_total(of, parts, steps) for of in (Expansion.errors, Expansion.at))
        return errors > allowed * abs(values) + 1e-290

    def _curve(self, last: int, state: Array | None) -> Curve:
        """Return the curve by leaps, but by single steps as far as their error is in doubt."""
        parts, head = [], last
        for part in self._planned(last, state):
            part.run(self._allowed(last))
            parts.append((part.curve, part.last))
        if parts:
            tried = np.unique(np.round(np.geomspace(1, float(last), 8 * last.bit_length())))
            head = int(
                np.r_[tried[1:] - 1, float(last)][self._doubtful(parts, tried)].max(initial=0)
            )
        first = mean_squares(self._follow(head, state), self._C, head)

        def curve(steps: Array) -> Array:
            found = first[np.minimum(steps, head).astype(int)]
            if (late := steps > head).any():
                values = _total(Expansion.at, parts, steps[late].astype(float))
                found[late] = np.where(np.isfinite(values), values.clip(0), np.inf)
            return found

        return curve


def _total(
    of: Callable[[Expansion, Array], Array], parts: list[tuple[Expansion, int]], steps: Array
) -> Array:
    """Add up a figure of expansions that each stay as they are from their last step on."""
    return np.sum([of(part, np.minimum(steps, float(last))) for part, last in parts], axis=0)
