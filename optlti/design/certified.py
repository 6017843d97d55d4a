"""The search for the member whose certificate is best.

A certified figure has kinks that no formula locates, a solver's noise in its sixth digit, and no
value at all on much of a family. So after a scan, Nelder and Mead's simplex finds a valley of the
objective plus a penalty for each limit. Sequential quadratic programming then follows the limits,
on which a simplex stalls, and a simplex goes on from any kink.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache, partial
from itertools import tee
from typing import ClassVar

import numpy as np
from scipy.optimize import minimize

from optlti.algorithms import tunings
from optlti.analysis.hump import hump
from optlti.analysis.rate import Rate
from optlti.certificates.bracket import Reach, Tried
from optlti.certificates.certify import Certificate, certify, peak_search
from optlti.core.checks import Array
from optlti.core.progress import Bar, progress
from optlti.core.value import Value
from optlti.design import family
from optlti.design.box import Box
from optlti.design.descent import simplex_search
from optlti.design.figures import Goal, Measure, logarithm
from optlti.design.search import Search
from optlti.numerics.exact import rational
from optlti.systems import methods, robust
from optlti.systems.plain import Model
from optlti.systems.system import own_system

Point = tuple[float, ...]

#: Each figure as a certificate proves it, cheapest first, and as the worst quadratic has it.
_FIGURES: dict[
    str, tuple[Callable[[Certificate], Value | None], Callable[[Certificate], Value]]
] = {
    "rate": (lambda proved: proved.rate, lambda proved: proved.quadratic_rate),
    "variance": (lambda proved: proved.variance, lambda proved: proved.quadratic_variance),
    "hump": (Certificate.hump, lambda proved: hump(proved.system, start="rest", engine="modal")),
}

#: While it searches, it takes these cheaper bounds, which are at most a little above the real ones.
_VARIANCE_MEMORY, _PEAK_TOL = 3, 1e-3

#: Where 1 − ρ is above this, the solver's claim for a peak is checked only on the result.
_SURE = 1e-4

#: The weight of the penalty at first, and where no point has met the limits.
_WEIGHT, _STRICT = 4.0, 300.0

#: The side of a first simplex as a share of the scan, and a finite difference as a share of that.
_SIDE, _STEP = 1 / 15, 2e-3

#: The sizes of the simplex in turn, where it has to settle on a kink.
_SIZES = 1, 0.15, 0.03

#: The relative gain that is worth going on for, and about how many steps may bring less.
_GAIN, _PATIENCE = 1e-4, 4

#: A point whose quadratics are worse than the best cost by this much is not worth a certificate.
_HOPELESS = 0.2

#: The cost of a point with no certificate.
_NO_PROOF = 1e9


def _measure(name: str, model: Model) -> Value:
    """Return a certified figure, which is infinite if there is no certificate."""
    system = own_system(model, "certified=True")
    if "certificate" not in system.results:
        system.results["certificate"] = certify(system)
    if (value := _FIGURES[name][0](system.results["certificate"])) is not None:
        return value
    if name != "rate":
        return Value(math.inf, "upper bound")
    unknown = Rate(math.inf, "upper bound")
    unknown.gap, unknown.growth = -math.inf, math.inf
    return unknown


class CertifiedSearch(Search):
    """A family whose members are judged by `certify`: its rate, its variance and its hump."""

    measures: ClassVar[Mapping[str, Measure]] = {name: partial(_measure, name) for name in _FIGURES}

    def best(self, goal: Goal) -> Model | None:
        if other := [name for name in (goal.objective, *goal.limits) if name not in _FIGURES]:
            raise ValueError(
                f"A certificate bounds the rate, the variance and the hump, but not {other[0]}. "
                "Leave that out, or tune for quadratics without certified=True."
            )
        if not goal.must_be_stable:
            raise ValueError(
                "No tuning with a certificate was found. Include smaller steps, or try a method "
                "with less momentum or delay."
            )
        box = Box(self.factory, self.ranges)
        (scan,) = box.scan()
        with progress(None, "certified tuning") as shown:
            costs = _Costs(box, goal, shown, _SIDE * np.ptp(scan, axis=0))
            costs.search([*self._known(box, goal), *scan])
        found = (model for x in costs.admissible() for model in box.results(family.Point(box, x)))
        return next((model for model in found if goal.is_met(model, self.measures)), None)

    def _known(self, box: Box, goal: Goal) -> Iterator[Array]:
        """Yield the tunings that were made for this class, if the family has their parameters."""
        problem, names = self.factory.problem, set(self.ranges)
        if problem is None or not problem.spectrum.is_positive:
            return
        m, L = methods.ends(problem)
        # A certificate falls just short of the true rate, so these aim a little inside the limit.
        rate = 1 - (1 - rational(goal.limits.get("rate", 0))) * rational(1 + 1e-5)
        known = [tunings.gradient_descent(m, L), tunings.standard_nesterov(m, L)]
        for rule in tunings.robust_momentum, tunings.robust_accelerated:
            fastest, slowest = robust.RATES[rule](m, L)
            known.append(rule(m, L, min(max(rate, fastest), slowest)))
        if names <= {"alpha", "beta", "gamma"}:
            yield from (box.place(one._asdict()) for one in known)


class _Costs:
    """The points of a family as one goal sees them, with every one that met its limits."""

    def __init__(self, box: Box, goal: Goal, shown: Bar, sides: Array) -> None:
        self._box, self._goal, self._shown, self._sides = box, goal, shown, sides
        self._names = [name for name in _FIGURES if name in (goal.objective, *goal.limits)]
        self._levels = {name: _level(name, limit) for name, limit in goal.limits.items()}
        self._weight, self._least = _WEIGHT, math.inf
        self._met: dict[Point, float] = {}
        self._certificate = cache(self._certify)
        #: Each is left at its start, and copies of it replay what has been worked out.
        self._proved = cache(lambda x, name: tee(self._prove(x, name), 1)[0])

    def admissible(self) -> list[Array]:
        """Return the best few points that met the limits, the best first."""
        return [np.array(x) for x in sorted(self._met, key=self._met.__getitem__)[:5]]

    def search(self, points: list[Array]) -> None:
        """Descend from the best of these points."""
        starts = self._ranked(points, _WEIGHT)
        if not starts or not (self._sides > 0).all():
            return
        x = starts[0]
        if self._levels:
            self._along_limits(points, x)
            if not self._met or self._goal.objective != "rate":
                return
            levels, self._weight = self._judged(self.admissible()[0], math.inf), _WEIGHT
            if any(levels[name] > level - 0.01 for name, level in self._levels.items()):
                return
        for size in _SIZES:  # no limit binds, so the best point is mostly a kink
            x = self._simplex(x, size, 0.01, _GAIN, 50)

    def _along_limits(self, points: list[Array], start: Array) -> None:
        """Descend from the start, then from a fast point in another valley, and from any kink."""
        self._follow(self._simplex(start, 1, 0.2, 2e-2))
        is_free = self._goal.objective == "rate" and self._met
        starts = self._ranked(points, 1 / _STRICT if is_free else _STRICT) or [start]
        if not self._met:
            self._follow(self._simplex(starts[0], 1, 0.05, 1))
        found, self._weight = (self.admissible() or starts)[0], _WEIGHT
        far = (x for x in starts if (abs(x - found) > 2 * self._sides).any())
        if (other := next(far, None)) is not None:
            self._follow(self._simplex(other, 1, 0.5, 0.2))
        self._weight = 3 * _WEIGHT
        for size in (1 / 4, 1 / 20) if self._met else ():
            before = min(self._met.values())
            self._simplex(self.admissible()[0], size, 0.02, _GAIN)
            if min(self._met.values()) > before - _GAIN:
                break
            self._follow(self.admissible()[0])

    def _ranked(self, points: list[Array], weight: float) -> list[Array]:
        """Return the points that may have a certificate, the most promising first."""
        self._weight, self._least, hopes, refusals = weight, math.inf, [], []
        for x in points:
            try:
                hopes.append((self._total(self._quadratic(tuple(x))), x))
            except ValueError as refusal:
                refusals.append(refusal)
        if not hopes:
            raise refusals[0]
        costs = [(self._cost(x), x) for _, x in sorted(hopes, key=lambda one: one[0])]
        return [x for cost, x in sorted(costs, key=lambda one: one[0]) if cost < _NO_PROOF]

    def _simplex(
        self, x: Array, size: float, shrunk: float, gain: float, patience: int = 15
    ) -> Array:
        """Return the end of a run from a simplex of this size, which has `shrunk` by then."""
        self._least, bounds, sides = math.inf, self._box.bounds, size * self._sides
        inward = np.where(x + sides > bounds[:, 1], -sides, sides)
        return simplex_search(self._cost, x, inward, shrunk * sides.min(), gain, bounds, patience)

    def _follow(self, x: Array) -> None:
        """Run SLSQP on the logarithms, but on 1 − ρ itself, which falls evenly to no proof."""
        (low, high), objective = self._box.bounds.T, self._goal.objective
        #: For each point so far, the least cost by then, and the least within the limits.
        history: dict[Point, tuple[float, float]] = {}

        def room(u: Array, name: str, level: float) -> float:
            levels = self._judged((x + self._sides * u).clip(low, high), 5 * _HOPELESS)
            history.setdefault(tuple(u), (self._least, min(self._met.values(), default=_NO_PROOF)))
            recent = list(history.values())[-_PATIENCE * (len(x) + 1) :]
            if len(history) > len(recent) and np.ptp(recent, axis=0).max() < _GAIN / 2:
                raise StopIteration  # its own test is upset by the noise
            spare = float(np.clip(level - levels[name], -10, 50))
            return (math.expm1(spare) if name == "rate" else spare) - 2e-5

        self._least = math.inf
        if not math.isfinite(level := self._judged(x, 0)[objective]):
            return
        limits = [{"type": "ineq", "fun": room, "args": limit} for limit in self._levels.items()]
        bounds = np.c_[low - x, high - x] / self._sides[:, None]
        options = {"eps": _STEP, "ftol": _GAIN / 5, "maxiter": 30}
        with suppress(StopIteration):
            minimize(
                lambda u: -room(u, objective, level),
                0 * x,
                method="SLSQP",
                bounds=bounds,
                constraints=limits,
                options=options,
            )

    def _cost(self, x: Array) -> float:
        return self._total(self._judged(x, _HOPELESS))

    def _judged(self, x: Array, margin: float) -> dict[str, float]:
        """Return the levels of a point, or lower ones if even those cost `margin` too much."""
        with suppress(ValueError):  # the method or `certify` may refuse this member
            levels = self._quadratic(point := tuple(x))
            for name in self._names:
                rising, is_bound = tee(self._proved(point, name))[1], False
                while not is_bound:
                    if self._total(levels) > min(self._least + margin, _NO_PROOF / 2):
                        return levels
                    levels[name], is_bound = next(rising, (math.inf, True))
            self._least = min(self._least, cost := self._total(levels))
            if cost < _NO_PROOF and all(levels[key] <= top for key, top in self._levels.items()):
                self._met[point] = cost
            return levels
        return dict.fromkeys(self._names, math.inf)

    def _certify(self, x: Point) -> Certificate:
        self._shown.update()
        return certify(own_system(self._box.build(np.array(x)), "certified=True"))

    def _prove(self, x: Point, name: str) -> Iterator[tuple[float, bool]]:
        """Yield levels that some f attains, and then that of the bound, which is marked.

        A high peak takes seconds to close in on, and the first runs may show it to be too high.
        """
        proved = self._certificate(x)
        if name == "variance" and proved.system.algorithm.order < 16:
            proved = certify(proved.system, memory=_VARIANCE_MEMORY)
        if name != "hump":
            yield _level(name, _FIGURES[name][0](proved)), True
        elif bracket := peak_search(proved, "rest", _PEAK_TOL):
            quadratic, tried = hump(proved.system, start="rest", engine="modal"), Tried()
            for reach in bracket.runs(Reach(float(quadratic), int(quadratic.step)), tried):
                yield _level(name, reach.distance), False
            least = min(horizon.peak(proposal) for horizon, proposal in tried)
            claim = max(least, math.sqrt(max(bracket.course.early)))
            is_sure = claim >= reach.distance and proved.quadratic_rate.gap > _SURE
            yield _level(name, claim if is_sure else bracket.proved(tried)), True

    def _quadratic(self, x: Point) -> dict[str, float]:
        return {name: _level(name, _FIGURES[name][1](self._certificate(x))) for name in self._names}

    def _total(self, levels: Mapping[str, float]) -> float:
        excess = sum(max(levels[name] - level, 0) for name, level in self._levels.items())
        return min(levels[self._goal.objective] + self._weight * excess, _NO_PROOF)


def _level(name: str, value: float | None) -> float:
    """Return the logarithm of a figure, or for a rate, that of its time constant."""
    if value is None:
        return math.inf
    level = logarithm(name, value)
    return level if name != "rate" else -math.log(-level) if level < 0 else math.inf
