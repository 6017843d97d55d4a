"""The weights of least variance, by an interior-point method that proves its own gap."""

import math
from typing import NamedTuple

import numpy as np

from optlti.core.checks import Array
from optlti.core.progress import progress
from optlti.design.networks.objective import Objective
from optlti.design.networks.resolvents import rounding
from optlti.design.networks.secants import Secants
from optlti.design.networks.steps import LIGHT, Solver, step_length
from optlti.design.networks.variables import Variables
from optlti.numerics import exact

#: The most steps with second derivatives, and without.
_STEPS, _SECANT_STEPS = 200, 3000

#: The relative gap that is sought where it can be proved, and elsewhere.
_GAP, _LOCAL_GAP = 1e-10, 1e-7

#: A search that finds no further step has settled if it expected to gain less than this.
_SETTLED = 10 * _LOCAL_GAP

#: A local search has also settled if this many steps in a row have together gained less than that.
_PATIENCE = 10

#: Weights that differ by this share, and whose J is higher by less than that, have one optimum.
_ALIKE, _AS_LOW = 1e-2, 1e-3


class Solution(NamedTuple):
    """Weights, their figure, a lower bound on its least value, and whether the search settled."""

    w: Array
    value: float
    bound: float | None
    converged: bool


class _Point(NamedTuple):
    w: Array
    J: float
    gradient: Array
    #: The barrier −Σ log det that keeps the eigenvalues stable, and its gradient.
    barrier: float
    barrier_gradient: Array
    #: How far m and L are from the ends of the stable range.
    clearances: tuple[float, float]
    #: The relative error of J.
    noise: float


class Newton:
    """Minimize J + μ·barrier for a falling μ, with dual variables for w ≥ 0.

    Most variances rise without bound at an end of the stable range, and so need no barrier there.
    """

    def __init__(self, variables: Variables, objective: Objective) -> None:
        self._variables, self._objective, setting = variables, objective, variables.setting
        self._setting, self._ceiling = setting, setting.stable[-1][1]
        ends = [setting.stable[0][0]] + [self._ceiling] * (self._ceiling < variables.largest)
        if objective.has_hessian and setting.kernel is not None and setting.counts_every_mode:
            poles = exact.nearest(setting.kernel.poles)
            ends = [end for end in ends if not np.isclose(poles, end, 1e-12, 0).any()]
        self._ends, self._rank = ends, len(ends) * (setting.size - setting.leaderless)
        #: The evaluations of J so far.
        self.calls = 0
        self._light = LIGHT if ends else 1.0
        self._degree = max(1, self._rank + self._light * variables.count * (not variables.signed))

    def value(self, w: Array) -> float:
        """Return J, which is infinite at weights that are not allowed."""
        point = self._at(w, 0.0, None)
        return math.inf if point is None else point.J

    def _at(
        self,
        w: Array,
        mu: float,
        H: Array | None,
        last: _Point | None = None,
        most: float = math.inf,
    ) -> _Point | None:
        """Evaluate, unless the merit is above `most`; set H to what is known of the Hessian."""
        variables, setting = self._variables, self._setting
        if (spectrum := variables.spectrum(w)) is None or not setting.is_stable(spectrum):
            return None
        clearances = spectrum.m - setting.stable[0][0], self._ceiling - spectrum.L
        if last:
            if min(clearances) < min(1e-10 * spectrum.L, *last.clearances):  # rounding takes over
                return None
            # Next to a curved boundary only short steps are possible, so it is neared by degrees.
            if self._ends and (8 * np.array(clearances) < last.clearances).any():
                return None
        if H is not None:
            H[:] = 0
        self.calls += 1
        found = self._objective(w, spectrum, H, mu, self._ends if mu else ())
        if found is None or (mu and not self._merit(w, found.J, found.barrier, mu) <= most):
            return None
        return _Point(w, *found, clearances, rounding(spectrum.L / min(clearances)))

    def _bound(self, point: _Point, mu: float) -> float:
        """Return the least of the Lagrangian's tangent plane, which lies below a convex J."""
        slopes = point.gradient + mu * point.barrier_gradient
        gap = mu * self._rank + slopes @ point.w - self._variables.least(slopes, self._ceiling)
        return float(point.J * (1 - point.noise) - gap)

    def _merit(self, w: Array, J: float, barrier: float, mu: float) -> float:
        return J + mu * (barrier - (0 if self._variables.signed else self._light * np.log(w).sum()))

    def solve(self, w: Array, J: float, known: Solution | None = None) -> Solution:
        """Descend from stable weights with the variance J, positive ones unless signed.

        A descent that is bound for a `known` solution ends there.
        """
        variables, is_exact = self._variables, self._objective.has_hessian
        convex, signed = is_exact and self._setting.is_convex, variables.signed
        if J <= 0:
            return Solution(w, 0.0, 0.0, True)
        H, floor, light = np.empty((len(w),) * 2), 1e-6 * J, self._light
        mu = (1 if self._ends and is_exact else 0.03) * J / self._degree
        point = self._at(w, mu, H)
        assert point is not None
        secants = None if is_exact else Secants(variables, self._ends, self._objective.modes)
        z, bound, converged = np.zeros(len(w)) if signed else light * mu / w, 0.0, False
        checked, last, self._longest, may_iterate = math.inf, [], 1.0, convex
        for _ in progress(range(_STEPS if is_exact else _SECANT_STEPS), "weights", math.inf):
            w, scale = point.w, max(point.J, floor)
            inverse = np.zeros(len(w)) if signed else 1 / w
            if convex:
                bound = max(bound, self._bound(point, mu), self._bound(point, 0))
                if converged := point.J - bound <= 2 * point.noise * scale:
                    break
            if known and _leads_to(point, known):
                return known
            if secants:
                secants.add_to(H)
            solve = Solver(H, z * inverse, variables.summed, may_iterate)
            outward = point.barrier_gradient - light * inverse
            slopes = point.gradient + mu * outward
            step = solve(-slopes)
            least = max(_GAP if convex else _LOCAL_GAP, point.noise / 8) * scale / self._degree
            decrement = -float(slopes @ step)
            if not convex and mu <= 2 * least:
                last.append(point.J)
                is_slow = len(last) > _PATIENCE and last[-_PATIENCE] - point.J < _SETTLED * scale
                converged = is_slow or decrement <= _LOCAL_GAP / 10 * scale
            if converged:
                if not secants or checked - _SETTLED * scale < point.J:
                    break
                # The secant matrix may only overstate the curvature, so try again with far less.
                secants.soften()
                checked, converged, last, self._longest = point.J, False, [], 4e-3
            mu, earlier = min(mu, max(self._lowered(mu, decrement, scale), least)), mu
            if mu < earlier and outward.any():
                step += (earlier - mu) * solve(outward)
            may_iterate = solve.may_iterate
            del solve
            if (found := self._search(point, step, mu, outward, H)) is None:
                converged = decrement + mu * self._degree <= _SETTLED * scale
                break
            moved, length, gain = found
            change = (light * mu - z * step) * inverse - z
            z = z + step_length(z, change) * change
            if not signed:
                z = z.clip(mu / moved.w / 1e6, mu / moved.w * 1e6)
            if secants:
                change = moved.gradient - point.gradient
                secants.learn(w, moved.w - w, change, self._objective.modes)
                secants.judge(length, gain, point.J / max(moved.J, floor) - 1)
            point = moved
        return Solution(point.w, point.J, bound if convex else None, bool(converged))

    def _lowered(self, mu: float, decrement: float, J: float) -> float:
        """Return the next μ. With a barrier it falls slowly, and only once a point is centred."""
        gap = mu * self._degree
        if self._ends:
            return mu * min(max((gap / J) ** 0.25, 0.02), 0.15) if decrement <= mu / 2 else mu
        return mu * min(max((gap / J) ** 0.7, 1e-3), 0.1) if decrement <= 10 * gap else mu

    def _search(
        self, point: _Point, step: Array, mu: float, outward: Array, H: Array
    ) -> tuple[_Point, float, float] | None:
        """Backtrack along the step until the merit falls, as far as rounding lets one tell.

        Return that point, its share of the step, and the fall over that of a whole Newton step.
        """
        length = min(self._longest, 1.0 if self._variables.signed else step_length(point.w, step))
        slope = float((point.gradient + mu * outward) @ step)
        merit = self._merit(point.w, point.J, point.barrier, mu)
        merit += point.noise * point.J / (20 if self._objective.has_hessian else 2000)
        # Where the modes cancel, J can be too coarse to show the last of the gain.
        is_last = not self._objective.has_hessian and mu * self._degree - slope < _SETTLED * point.J
        for _ in range(30):
            if trial := self._at(point.w + length * step, mu, H, point, merit + length * slope / 5):
                if not self._objective.has_hessian:  # a secant step that was too long will be again
                    self._longest = 4 * length
                fall = merit - self._merit(trial.w, trial.J, trial.barrier, mu)
                return trial, length, 2 * fall / (-slope or 1)
            length /= 2
            if is_last and -length * slope < _LOCAL_GAP / 100 * point.J:
                break
        return None


def _leads_to(point: _Point, known: Solution) -> bool:
    is_near = np.linalg.norm(point.w - known.w) <= _ALIKE * np.linalg.norm(known.w)
    return bool(known.converged and is_near and 0 <= point.J - known.value <= _AS_LOW * point.J)
