"""The weights of least rate.

The rate is below a level if the eigenvalues lie where one mode's rate is. So a semidefinite
program pushes m and L inward along those ranges, and its multipliers rule out the lower levels.
"""

import math
from collections.abc import Iterator
from functools import partial

from optlti.analysis.rate import slowest
from optlti.core.checks import Array
from optlti.design.networks import levels
from optlti.design.networks.levels import Range
from optlti.design.networks.newton import Solution
from optlti.design.networks.semidefinite import Cut, Limit, Squeeze
from optlti.design.networks.variables import Variables

_ROUNDS = 16

#: The relative gap in the logarithm of the rate that is sought.
_GAP = 1e-7

#: Within this gap, a program is solved to its end.
_STALE = 1e-6


class Fastest:
    """The search for the least growth, which is the logarithm of the rate."""

    def __init__(self, variables: Variables) -> None:
        self._variables, self._setting = variables, variables.setting
        self._loop, self._start = variables.setting.system.form.loop, variables.even()
        stable = self._setting.stable
        if variables.total is None and variables.gains.any() and stable:
            self._start *= max(stable[-1][1] - variables.gains.max(), stable[-1][1] / 10) / 2.6
        spectrum = variables.spectrum(self._start)
        assert spectrum is not None
        self._ends, self._programs = (spectrum.m, spectrum.L), Squeeze(variables, self._start)

    def _growth(self, w: Array) -> float:
        system = self._variables.system(w)
        return math.inf if system is None else slowest(system).value

    def solve(self) -> Solution:
        """Return the best weights, with their growth and a lower bound on it."""
        if self._variables.total is None and not self._variables.gains.any():
            return self._by_scaling()
        w, growth, bound = self._start, self._growth(self._start), -math.inf
        for _ in range(_ROUNDS):
            if (limits := self._limits(w, growth, bound)) is None:
                bound = max(bound, levels.least(self._loop, lambda _: 1.0, growth)[0])
                break
            earlier, width, is_finished = growth - bound, math.inf, False
            for found, cuts in self._squeeze(limits):
                if (value := self._growth(found)) < growth:
                    w, growth = found, value
                bound = max(bound, least := self._bound(cuts, growth))
                # If a better solution of the program is no better for the rate, its limits are off.
                if value - least > max(width / 2, _STALE * abs(growth)):
                    break
                width = value - least
            else:
                is_finished = True
            has_stalled = is_finished and growth - bound > 0.9 * earlier
            if has_stalled or growth - bound <= _GAP * abs(growth):
                break
        return Solution(w, growth, min(bound, growth), True)

    def _by_scaling(self) -> Solution:
        """Where any multiple of Λ will do, minimize κ, and slide the spectrum to its best place."""
        m, L = self._ends
        *_, (w, cuts) = self._squeeze([Limit(1, 0.0, m), Limit(-1, 1.3 * L, 0.0)])
        spectrum = self._variables.spectrum(w)
        assert spectrum is not None

        def fit(each: Range) -> float:
            return _excess(each[1], spectrum.kappa * each[0])

        guess = -1 / spectrum.kappa
        level = levels.least(self._loop, lambda ranges: max(map(fit, ranges)), guess)[1]
        low, high = max(levels.below(self._loop, level), key=fit)
        w = w * (math.sqrt(low * high / (spectrum.m * spectrum.L)) or high / spectrum.L)
        growth = self._growth(w)
        return Solution(w, growth, min(self._bound(cuts, max(level, growth)), growth), True)

    def _squeeze(self, limits: list[Limit]) -> Iterator[tuple[Array, list[Cut]]]:
        ends = dict(zip((1, -1), self._ends, strict=True))
        rooms = (
            (x.sign * (ends[x.sign] - x.start) - ends[x.sign] / 3) / x.speed
            for x in limits
            if x.speed
        )
        return self._programs(limits, min(rooms))

    def _limits(self, w: Array, growth: float, bound: float) -> list[Limit] | None:
        """Return limits that lead from the range of this growth to that of a lower one, if any."""
        spectrum, scale = self._variables.spectrum(w), abs(growth) or 1.0
        assert spectrum is not None
        m, L, largest = spectrum.m, spectrum.L, self._variables.largest

        def window(level: float) -> Range | None:
            ranges = levels.below(self._loop, level)
            return max(ranges, key=lambda x: min(x[1], L) / max(x[0], m), default=None)

        drops = [(growth - bound) * (1 - 1e-6)] * (bound > -math.inf)
        drops += [scale / 4**k for k in range(1, 14) if scale / 4**k < growth - bound]
        far = next(filter(None, (window(growth - drop) for drop in drops)), None)
        if far is None or (near := window(growth + 1e-10 * scale)) is None:
            return None
        low, high = min(near[0], m), min(max(near[1], L), largest)
        rise, fall = max(far[0] - low, 0), max(high - far[1], 0)
        if not (size := max(rise / max(m, far[0]), fall / high)):
            return None
        floor = Limit(1, low, max(rise / size, 1e-9 * m))
        return [floor, Limit(-1, high, fall / size)] if fall else [floor]

    def _bound(self, cuts: list[Cut], growth: float) -> float:
        """Return a growth that the tightest of the cuts shows no weights to beat."""
        ranges = levels.below(self._loop, growth + 1e-9 * (abs(growth) or 1))
        if not ranges:
            return -math.inf
        low, high = ranges[0][0], min(ranges[-1][1], self._variables.largest)

        def room(cut: Cut, ranges: list[Range]) -> float:
            # Weights with a lower growth have their eigenvalues between the ends of these ranges.
            L = min(ranges[-1][1], high)
            most = cut.constant - self._variables.least(-cut.slopes, L)
            return _excess(cut.high * L + max(most, 0), cut.low * ranges[0][0] - min(most, 0))

        tightest = min(cuts, key=lambda cut: room(cut, [(low, high)]))
        return levels.least(self._loop, partial(room, tightest), growth)[0]


def _excess(a: float, b: float) -> float:
    """Return a number from −1 to 1 with the sign of a − b."""
    return 1.0 if a == math.inf else (a - b) / (abs(a) + abs(b) or 1)
