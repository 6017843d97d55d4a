"""The local search: sequential quadratic programming on the smooth pieces of the figures."""

import math
from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize

from optlti.core.checks import Array
from optlti.design.family import Rank
from optlti.design.figures import unit
from optlti.design.landscape import Landscape, Levels

#: The gain below which a descent has converged. It aims ten times as far inside its limits.
FINE = 1e-11

#: The step of a finite difference, and the reach of one run, in units of the local scale.
_STEP, _REACH = 1e-7, 3.0

#: The most runs in one descent, and the most iterations in one run.
_RUNS, _ITERATIONS = 40, 60


class Descent:
    """The way down in one figure, from points that keep the `levels` of the others."""

    def __init__(
        self, land: Landscape, objective: str, levels: Levels, enough: float = -math.inf,
        is_strict: bool = True,
    ) -> None:  # fmt: skip
        self._is_strict = is_strict
        self._land, self._objective, self._levels, self._enough = land, objective, levels, enough
        self._low, self._high = land.family.bounds.T
        width = self._high - self._low
        self._scale = np.ones(len(width)) if land.family.is_scaled else width / 50
        self._targets = [
            (name, level, True)
            for name, level in levels.items()
            if name != objective and not (name == "rate" and land.family.keeps_rate)
        ]
        self._counts_steps = objective == "settling" and not land.surrogate.continuous
        #: The gain below which another polish is not worth its time.
        self.least_gain = 2e-4 if self._counts_steps else 1e-7

    def rank(self, x: Array) -> Rank:
        """Judge a point."""
        return self._land.rank(x, self._objective, self._levels)

    def gain(self, before: Rank, after: Rank) -> float:
        """Return by how much, relatively, one rank betters another."""
        if before[0] != after[0]:
            return math.copysign(math.inf, before[0] - after[0])
        return (before[1] - after[1]) / unit(self._objective, before[1])

    def __call__(self, x: Array, tolerance: float = FINE) -> tuple[Rank, Array]:
        """Run SLSQP again and again, each time scaled afresh, until it gains no more."""
        rank, reach = self.rank(x), _REACH
        if self._objective == "settling":  # it jumps, so the simplex finishes it
            tolerance = max(tolerance, 1e-6)
        is_coarse, runs = tolerance > FINE, 1 if self._land.family.is_quick else _RUNS
        stall = 1e-3 if is_coarse else 1e-4 if "settling" in self._levels else 1e-8
        stall = max(stall, 1e4 * self._land.surrogate.resolution)
        shortest = 0.1 if is_coarse else 1e-3
        for _ in range(runs if (self._high > self._low).all() else 0):
            if rank[0] or not max(self._enough, -1e299) <= rank[1] < math.inf:
                break
            trail, is_sure = self._run(x, rank[1], reach, tolerance)
            start, before, (rank, x) = x, rank, self._best_of(trail, rank, x)
            gain = self.gain(before, rank)
            if is_sure and (gain < 1e-3 or is_coarse or self._land.family.is_scaled):
                break
            if gain > 1e-8 and (abs(x - start) > 0.99 * reach * self._scale).any():
                reach *= 4
            elif gain <= stall and (reach := min(reach, _REACH) / 20) < shortest:
                break
        return rank, x

    def _best_of(self, trail: list[Array], rank: Rank, start: Array) -> tuple[Rank, Array]:
        """Return the best of the start and the trail, whose end may lie just past a limit."""
        project = self._land.family.project
        tried = (project(x, start) for x in trail[::-1])
        best = next(((found, x) for x in tried if (found := self.rank(x)) < rank), (rank, start))
        if trail and self.rank(project(trail[-1], start))[0]:
            for share in (1e-8, 1e-6, 1e-4, 1e-2, 0.1, 0.5):
                x = project(trail[-1] + share * (best[1] - trail[-1]), start)
                if (found := self.rank(x)) < best[0]:
                    return found, x
        return best

    def _level(self, start: float, y: float) -> float:
        """Return the level of the objective that is y units above `start`."""
        if self._objective != "rate":
            return start + y
        return start * math.exp(-y) if start < 0 else start + y * unit("rate", start)

    def _run(
        self, start: Array, value: float, reach: float, tolerance: float
    ) -> tuple[list[Array], bool]:
        """Minimize a level above every piece; return the iterates, and if it is sure."""
        land, is_scaled = self._land, self._land.family.is_scaled

        def conditions(x: Array, y: float) -> tuple[Array, Array] | None:
            own = self._objective, self._level(value, y), self._is_strict
            return land.slack(x, [*self._targets, own])

        if (first := conditions(start, 0)) is None:
            return [], True
        sizes = first[1]

        def slack(x: Array, y: float) -> Array | None:
            found = conditions(x, y)
            return found[0] / sizes if found and len(found[0]) == len(sizes) else None

        def slopes(x: Array, y: float) -> Array:
            here, columns = slack(x, y), np.zeros((len(x) + 1, len(sizes)))
            if here is None:
                raise StopIteration
            if (there := slack(x, y + _STEP)) is not None:
                columns[-1] = (there - here) / _STEP
            for i, step in enumerate(np.maximum(_STEP * self._scale, 4 * np.spacing(abs(x)))):
                for moved in (x[i] + step, x[i] - step):
                    near = np.where(np.arange(len(x)) == i, moved, x)
                    is_inside = self._low[i] <= moved <= self._high[i]
                    if is_inside and (there := slack(near, y)) is not None:
                        columns[i] = (there - here) / (moved - x[i])
                        break
            return columns.T

        known = slopes(start, 0)
        if not is_scaled:
            distance = np.maximum(abs(first[0] / sizes), 1)[:, None]
            steepest = (abs(known[:, :-1]) / distance).max(axis=0)
            self._scale = 1 / np.maximum(steepest, 4 / (self._high - self._low))
        scale, trail, least = self._scale, [], max(FINE, land.surrogate.resolution)
        heights = list[float]()
        far = math.inf if is_scaled and reach >= _REACH else reach
        floor = -min(far, 9 if self._objective == "rate" else 999)
        if self._enough > -math.inf and self._objective != "rate":
            floor = max(floor, _past(self._enough - value))
        elif -math.inf < self._enough < value < 0:
            floor = max(floor, _past(math.log(value / self._enough)))
        low = np.r_[np.maximum((self._low - start) / scale, -far), floor]
        high = np.r_[np.minimum((self._high - start) / scale, far), 1]

        def place(u: Array) -> Array:
            return (start + scale * u[:-1]).clip(self._low, self._high)

        def constraints(u: Array) -> Array:
            found = slack(place(u), min(max(u[-1], floor), 1))
            return np.full(len(sizes), -1e3) if found is None else found - 10 * least

        def jacobian(u: Array) -> Array:
            if not u.any():
                return known * np.r_[scale, 1]
            trail.append(place(u))
            heights.append(u[-1])
            if least > FINE and len(heights) > 3 and np.ptp(heights[-4:]) < 10 * least:
                raise StopIteration(constraints(u).min() > -1e-6)  # it circles a corner, or is lost
            return slopes(trail[-1], min(max(u[-1], floor), 1)) * np.r_[scale, 1]

        up, ends = np.eye(len(low))[-1], np.r_[low, -high]
        sides = np.vstack([np.eye(len(low)), -np.eye(len(low))])
        limits = [
            {"type": "ineq", "fun": constraints, "jac": jacobian},
            # As `bounds`, SciPy would warn whenever its own rounding oversteps them.
            {"type": "ineq", "fun": lambda u: sides @ u - ends, "jac": lambda u: sides},
        ]
        most = _ITERATIONS // (3 if tolerance > FINE else 1)
        options = {"ftol": max(tolerance, least), "maxiter": most}
        try:
            result = minimize(
                up.dot,
                0 * up,
                jac=lambda _: up,
                method="SLSQP",
                constraints=limits,
                options=options,
            )
        except StopIteration as stop:
            return trail, bool(stop.value)
        if not np.isfinite(result.x).all():
            return trail, False
        has_stayed = result.nit > 1 and abs(result.x).max() < 1e-8
        is_inside = abs(result.x).max() < 0.99 * far and result.x[-1] > 0.99 * floor
        return [*trail, place(result.x)], (result.success and is_inside) or has_stayed

    def polished(self, x: Array) -> tuple[Rank, Array]:
        """Go on by Nelder and Mead's simplex, which minds no kinks and no jumps."""
        start, project = self.rank(x), self._land.family.project

        def place(u: Array) -> Array:
            return project((x + self._scale * u).clip(self._low, self._high), x)

        def cost(u: Array) -> float:
            broken, value = self.rank(place(u))
            if broken:
                return 1e3 * broken + math.atan(value)
            return -self.gain(start, (0, min(value, 1e300)))

        sides = np.where(x + 0.1 * self._scale > self._high, -0.1, 0.1)
        tolerances = (1e-3, self.least_gain / 10) if self._counts_steps else (1e-6, 1e-8)
        found = place(simplex_search(cost, 0 * x, sides, *tolerances))
        return (rank, found) if (rank := self.rank(found)) < start else (start, x)


def simplex_search(
    cost: Callable[[Array], float],
    x: Array,
    sides: Array,
    xatol: float,
    fatol: float,
    bounds: Array | None = None,
    patience: int = 50,
) -> Array:
    """Return where Nelder and Mead's search ends, from a simplex with these sides at x."""
    simplex = np.vstack([x, x + np.diag(sides)])
    most = patience * len(x)
    options = {"initial_simplex": simplex, "xatol": xatol, "fatol": fatol, "maxfev": most}
    return minimize(cost, x, method="Nelder-Mead", bounds=bounds, options=options).x


def _past(y: float) -> float:
    """Return a level a little beyond the limit that lies at y < 0."""
    return y - min(0.05, 1e-6 - y)
