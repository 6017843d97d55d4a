"""The search for the member whose certificate is best.

A certified figure has kinks that no formula locates, a solver's noise in its sixth digit, and no
value at all on much of a family. So this search compares and never differentiates: a scan, and
then Nelder and Mead's simplex on the objective plus a penalty for each limit.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import ClassVar

import numpy as np

from optlti.algorithms import tunings
from optlti.analysis.hump import hump
from optlti.analysis.rate import Rate
from optlti.certificates.certify import Certificate, certify
from optlti.core.checks import Array
from optlti.core.progress import Bar, progress
from optlti.core.value import Value
from optlti.design.box import Box
from optlti.design.descent import simplex_search
from optlti.design.figures import Goal, Measure, logarithm
from optlti.design.search import Search
from optlti.numerics.exact import rational
from optlti.systems import methods, robust
from optlti.systems.plain import Model
from optlti.systems.system import own_system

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

#: The weight of the penalty and the size of the first simplex, in each of the runs.
_RUNS = (4.0, 1 / 15), (30.0, 1 / 100), (300.0, 1 / 500)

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
            costs = _Costs(box, goal, shown)
            if (x := costs.start([*self._known(box, goal), *scan])) is None:
                return None
            for weight, size in _RUNS:
                x = costs.descend(x, weight, size * np.ptp(scan, axis=0))
        found = (model for x in costs.admissible() for model in box.results(x))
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

    def __init__(self, box: Box, goal: Goal, shown: Bar) -> None:
        self._box, self._goal, self._shown = box, goal, shown
        self._names = [name for name in _FIGURES if name in (goal.objective, *goal.limits)]
        self._levels = {name: _level(name, limit) for name, limit in goal.limits.items()}
        self._weight, self._least = _RUNS[0][0], math.inf
        self._met: list[tuple[float, Array]] = []

    def admissible(self) -> list[Array]:
        """Return the best few points that met the limits, the best first."""
        return [x for _, x in sorted(self._met, key=lambda one: one[0])[:5]]

    def start(self, points: list[Array]) -> Array | None:
        """Return the best of these points, if any has a certificate."""
        hopes, refusals = [], []
        for x in points:
            try:
                hopes.append((self._total(self._quadratic(self._certificate(x))), x))
            except ValueError as refusal:
                refusals.append(refusal)
        if not hopes:
            raise refusals[0]
        ordered = [x for _, x in sorted(hopes, key=lambda one: one[0])]
        cost, x = min(((self(x), x) for x in ordered), key=lambda one: one[0])
        return x if cost < _NO_PROOF else None

    def descend(self, x: Array, weight: float, sides: Array) -> Array:
        """Return the end of a run from a simplex with these sides."""
        self._weight, self._least, bounds = weight, math.inf, self._box.bounds
        if not (sides > 0).all():
            return x
        inward = np.where(x + sides > bounds[:, 1], -sides, sides)
        return simplex_search(self, x, inward, 1e-2 * sides.min(), 1e-4, bounds)

    def __call__(self, x: Array) -> float:
        """Return the cost of a point, or less if even that is hopeless."""
        self._shown.update()
        with suppress(ValueError):  # the method or `certify` may refuse this member
            proved = self._certificate(x)
            levels = self._quadratic(proved)
            for name in self._names:
                if (cost := self._total(levels)) > min(self._least + _HOPELESS, _NO_PROOF / 2):
                    return cost
                levels[name] = _level(name, _FIGURES[name][0](_cheaper(proved, name)))
            self._least = min(self._least, cost := self._total(levels))
            if cost < _NO_PROOF and all(levels[key] <= top for key, top in self._levels.items()):
                self._met.append((cost, x.copy()))
            return cost
        return _NO_PROOF

    def _certificate(self, x: Array) -> Certificate:
        return certify(own_system(self._box.build(x), "certified=True"))

    def _quadratic(self, proved: Certificate) -> dict[str, float]:
        return {name: _level(name, _FIGURES[name][1](proved)) for name in self._names}

    def _total(self, levels: Mapping[str, float]) -> float:
        excess = sum(max(levels[name] - level, 0) for name, level in self._levels.items())
        return min(levels[self._goal.objective] + self._weight * excess, _NO_PROOF)


def _cheaper(proved: Certificate, name: str) -> Certificate:
    """Return the certificate that the search reads a figure from."""
    if name == "variance" and proved.system.algorithm.order < 16:
        return certify(proved.system, memory=_VARIANCE_MEMORY)
    return certify(proved.system, tol=_PEAK_TOL) if name == "hump" else proved


def _level(name: str, value: float | None) -> float:
    """Return the logarithm of a figure, or for a rate, that of its time constant."""
    if value is None:
        return math.inf
    level = logarithm(name, value)
    return level if name != "rate" else -math.log(-level) if level < 0 else math.inf
