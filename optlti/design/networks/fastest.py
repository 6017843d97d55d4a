"""The weights of least rate.

The rate is below a level if the eigenvalues lie where one mode's rate is. So a semidefinite
program pushes m and L inward along those ranges, and its multipliers rule out the lower levels.
The ends of the ranges are curves in the level, so its straight limits are aimed anew at each step.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial

from optlti.analysis.rate import slowest
from optlti.core.checks import Array
from optlti.core.progress import progress
from optlti.design.networks import levels
from optlti.design.networks.levels import Range
from optlti.design.networks.newton import Solution
from optlti.design.networks.semidefinite import Cut, Limit, Program
from optlti.design.networks.variables import Variables

_STEPS = 120

#: The gap that is sought: in the ends of the spectrum, or in the logarithm of the rate.
_GAP = 1e-8

#: The gap at which weights are first worth a look.
_FIRST = 3e-2

#: The share of its gap that a program is expected to gain: with a ceiling, and where it would need
#: a new one, which makes each step half as costly again.
_HOPE, _DOUBT = 0.5, 0.1

#: A ceiling is aimed at no further than this multiple of where it is.
_FURTHEST = 4.0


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
        self._m, self._L = spectrum.m, spectrum.L
        self._floor = Limit(1, spectrum.m / 1.5, spectrum.m)

    def _growth(self, w: Array) -> float:
        system = self._variables.system(w)
        return math.inf if system is None else slowest(system).value

    def solve(self) -> Solution:
        """Return the best weights, with their growth and a lower bound on it."""
        if self._variables.total is None and not self._variables.gains.any():
            return self._by_scaling()
        self._least = growth = self._growth(w := self._start)
        bound = levels.least(self._loop, lambda _: 1.0, growth)[0]
        # A mode can be fast on several ranges of λ that are apart. Each gets a program.
        tried = (growth - (abs(growth) or 1) / 4**k for k in range(-1, 8))
        valleys = max((levels.below(self._loop, level) for level in tried), key=len)
        for valley in valleys if len(valleys) > 1 else [(0.0, math.inf)]:
            if growth - bound <= _GAP * abs(growth):
                break
            program, self._target = Program(self._variables, self._start, self._floor), growth
            for cuts in _squeeze(program, partial(self._limits, program, valley), _GAP / 1e4):
                if (value := self._growth(program.w)) < growth:
                    w, growth, self._least = program.w, value, value
                if value - self._target <= 1e3 * _GAP * abs(value):
                    bound = max(bound, self._bound(cuts, growth))
                    if growth - bound <= _GAP * abs(growth):
                        break
            else:
                bound = max(bound, self._bound(cuts, growth))
        return Solution(w, growth, min(bound, growth), True)

    def _by_scaling(self) -> Solution:
        """Where any multiple of Λ will do, minimize κ, and slide the spectrum to its best place."""
        program = Program(self._variables, self._start, self._floor)
        program.add(ceiling := Limit(-1, 1.3 * self._L, 0.0))
        *_, cuts = _squeeze(program, lambda: [self._floor, ceiling], _GAP)
        spectrum = self._variables.spectrum(program.w)
        assert spectrum is not None

        def fit(each: Range) -> float:
            return _excess(each[1], spectrum.kappa * each[0])

        guess = -1 / spectrum.kappa
        level = levels.least(self._loop, lambda ranges: max(map(fit, ranges)), guess)[1]
        low, high = max(levels.below(self._loop, level), key=fit)
        w = program.w * (math.sqrt(low * high / (spectrum.m * spectrum.L)) or high / spectrum.L)
        growth = self._growth(w)
        return Solution(w, growth, min(self._bound(cuts, max(level, growth)), growth), True)

    def _window(self, ranges: list[Range], valley: Range) -> Range | None:
        """Return the range in the valley that best fits the first eigenvalues, if there is one."""
        met = [
            (a, min(b, self._variables.largest))
            for a, b in ranges
            if a < valley[1] and valley[0] < b
        ]
        return max(met, key=lambda x: min(x[1], self._L) / max(x[0], self._m), default=None)

    def _limits(self, program: Program, valley: Range) -> list[Limit]:
        """Return limits that touch the ends of the range at the growth that is likely in reach."""
        cut, (m, *ceiling), variables = program.cut(), program.ends, self._variables
        gain = program.gap * (_HOPE if ceiling else _DOUBT)

        def room(ranges: list[Range]) -> float:
            if (window := self._window(ranges, valley)) is None:
                return -1.0
            freed = cut.high * (window[1] - ceiling[0]) if ceiling else 0.0
            return math.tanh(
                (gain + cut.low * (m - window[0]) + freed) / (gain + cut.low * self._m)
            )

        target = min(levels.least(self._loop, room, self._target)[1], self._least)
        self._target, scale = target, abs(target) or 1
        (low, high), (lower, higher) = (
            self._window(levels.below(self._loop, target + x * scale), valley) or valley
            for x in (1e-10, 1e-4)
        )
        unit = max(low, m, self._m)
        if not ceiling:
            most = abs(variables.laplacian(program.w)).sum(axis=1).max()
            if high >= min(_FURTHEST * most, variables.largest) and variables.total is not None:
                return [Limit(1, m, unit)]
            program.add(Limit(-1, 1.3 * most, 0.0))
            return self._limits(program, valley)
        high, higher = (min(x, _FURTHEST * ceiling[0]) for x in (high, higher))
        # They lead there from where the levels are, and at last along the ends of the ranges.
        rise, fall = max(low - min(lower, m), 0), max(max(higher, ceiling[0]) - high, 0)
        if not (size := max(rise / unit, fall / high)):
            return [Limit(1, low, unit), Limit(-1, high, 0.0)]
        return [Limit(1, low, max(rise / size, 1e-9 * unit)), Limit(-1, high, fall / size)]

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


def _squeeze(
    program: Program, limits: Callable[[], list[Limit]], least: float
) -> Iterator[list[Cut]]:
    """Advance to the `least` gap. Yield the last few cuts as it falls tenfold, and at the end."""
    cuts, due = [program.cut()], _FIRST
    for _ in progress(range(_STEPS), "weights", math.inf):
        program.aim(limits())
        earlier = program.gap
        if not program.advance():
            break
        cuts, gap = [*cuts[-3:], program.cut()], program.gap
        if gap < least or 0.8 * earlier < gap < 100 * _GAP:
            break
        if gap < due:
            due = gap / 10
            yield cuts
    yield cuts


def _excess(a: float, b: float) -> float:
    """Return a number from −1 to 1 with the sign of a − b."""
    return 1.0 if a == math.inf else (a - b) / (abs(a) + abs(b) or 1)
