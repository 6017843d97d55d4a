"""The range of a parameter, and those that the built-in methods have."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from optlti.algorithms import tunings
from optlti.core import checks
from optlti.problems.base import Problem
from optlti.systems import flows, learning, methods, robust

#: For each scale, the map from a value to its coordinate, and back.
_SCALES: dict[str, tuple[Callable[[float], float], Callable[[float], float]]] = {
    "linear": (float, float),
    "log": (math.log, math.exp),
    "atanh": (math.atanh, math.tanh),
    "asinh": (math.asinh, math.sinh),
}

_ROBUST: dict[Callable, Callable] = {
    robust.robust_momentum: tunings.robust_momentum,
    robust.robust_heavy_ball: tunings.robust_heavy_ball,
    robust.robust_accelerated: tunings.robust_accelerated,
}


class Range(NamedTuple):
    """The values of one parameter. A search starts within `usual`, and may go to the ends."""

    low: float
    high: float
    scale: str
    usual: tuple[float, float] | None = None

    def coordinate(self, value: float) -> float:
        """Return where a value lies on the scale."""
        return _SCALES[self.scale][0](min(max(value, self.low), self.high))

    def value(self, coordinate: float) -> float:
        """Return the value at a place on the scale."""
        return min(max(_SCALES[self.scale][1](coordinate), self.low), self.high)

    def is_at(self, value: float, end: float) -> bool:
        """Return whether a value is on an end of the range, but for the rounding of a search."""
        width = self.coordinate(self.high) - self.coordinate(self.low)
        return abs(self.coordinate(value) - self.coordinate(end)) <= 1e-9 * width


def slowest_gap(problem: Problem) -> float:
    """Return the least 1 − ρ that is searched when there is no limit on the rate."""
    return 1e-5 / min(problem.kappa, 1e40)


def given(bounds: Mapping[str, tuple[float, float]] | None) -> dict[str, Range]:
    """Return a user's bounds; a positive range of over two decades is searched in logs."""
    if not isinstance(bounds, Mapping) or not bounds:
        raise ValueError(
            "Give the parameters to tune and their ranges, as in bounds={'alpha': (0, 1)}; the "
            "method is called as method(problem, alpha=...). Only a built-in method that is "
            "given a problem, and has a parameter left free, needs none."
        )
    ends = checks.real_array("bounds", list(bounds.values()))
    if ends.shape != (len(bounds), 2) or (ends[:, 0] > ends[:, 1]).any():
        raise ValueError(f"bounds={bounds} must give each parameter a pair (low, high).")
    return {
        name: Range(low, high, "log" if 0 < 100 * low < high else "linear")
        for name, (low, high) in zip(bounds, ends.tolist(), strict=True)
    }


def built_in(method: Callable, problem: Problem, options: Mapping[str, Any]) -> dict[str, Range]:
    """Return the ranges of those parameters of a built-in method that `options` leave free."""
    gap, L = slowest_gap(problem), problem.L
    m, top = max(problem.m, 1e-40 * L), 1 - max(gap, 1e-15)
    if method in _ROBUST:
        fastest, slowest = map(float, robust.RATES[_ROBUST[method]](*methods.ends(problem)))
        return {} if "rate" in options else {"rate": Range(fastest, min(slowest, top), "atanh")}
    root, least = math.sqrt(L / m), gap**2 / m
    step = Range(least, 1e3 / L, "log", (0.01 / (L * root), 4 / L))
    beta = Range(-top, top, "atanh", (-0.6, 1 - 0.3 / root))
    mu = Range(0, top, "atanh", (0, 1 - 0.3 / root))
    ahead = Range(-1 / gap, 1 / gap, "asinh", (-0.5, 3))
    gain = Range(1e-18 / L, 1e18 / m, "log", (1e-2 / L, 1e2 / m))
    alpha = abs(checks.real("alpha", options.get("alpha", 1))) or 1
    slow, fast = math.sqrt(alpha * m), math.sqrt(alpha * L)
    known: dict[Callable, dict[str, Range]] = {
        methods.gradient_descent: {"alpha": step},
        methods.heavy_ball: {"alpha": step, "beta": beta},
        methods.nesterov: {"alpha": step, "beta": beta},
        methods.momentum: {"alpha": step, "beta": beta, "gamma": ahead},
        methods.triple_momentum: {"alpha": step, "beta": beta, "gamma": ahead},
        learning.sgd: {"lr": step, "momentum": mu},
        learning.quasi_hyperbolic: {
            "lr": Range(least, 1e3 / m, "log", (0.01 / L, 4 * root / L)),
            "momentum": mu,
            "nu": Range(0, 1, "linear"),
        },
        flows.gradient_flow: {"alpha": gain},
        flows.accelerated_flow: {
            "damping": Range(1e-9 * slow, 1e9 * fast, "log", (slow / 9, 9 * fast))
        },
    }
    return {name: one for name, one in known.get(method, {}).items() if name not in options}
