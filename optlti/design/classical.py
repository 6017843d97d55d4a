"""The classical families, in coordinates in which the limit on the rate is smooth."""

import math
from collections.abc import Callable
from itertools import combinations, groupby, pairwise
from typing import Any

import numpy as np
from scipy.special import expit

from optlti.algorithms import tunings
from optlti.algorithms.closed_loop import squared_norm
from optlti.core.checks import Array
from optlti.design.box import cover
from optlti.design.family import Factory, Family, Rank
from optlti.design.ranges import slowest_gap
from optlti.numerics.exact import Exact, Polynomial, rational, real_roots
from optlti.spectra.modes import Modes
from optlti.systems import methods
from optlti.systems.plain import Model

#: The classical families, by the values that γ/β may start from.
CLASSICAL: dict[Callable, tuple[int, ...]] = {
    methods.gradient_descent: (),
    methods.heavy_ball: (0,),
    methods.nesterov: (1,),
    methods.momentum: (0, 1),
}


class Classical(Family):
    """x⁺ = x + βv − α∇f(x + γv), in coordinates (t, −2 atanh β, asinh γ), as many as it has.

    With t = logit(α/α_max), every point is stable, and the distance to instability is resolved
    at any κ. The rate is at most r exactly where, at λ = m and λ = L, the polynomial
    p(z) = z² − az + b has p(r) ≥ 0, p(−r) ≥ 0 and b ≤ r². These are linear in α, so the kinks
    of the rate become corners between smooth constraints.
    """

    is_scaled = True

    def __init__(
        self, factory: Factory, rate: float | None, keeps_rate: bool, is_quick: bool
    ) -> None:
        problem = factory.problem
        assert problem is not None
        self.factory, self.keeps_rate, self.is_quick = factory, keeps_rate, is_quick
        self._ends, self._slopes = methods.ends(problem), CLASSICAL[factory.method]
        self._options, self._kappa = factory.options, problem.kappa
        self._latest: tuple[tuple[float, ...], tuple[Exact, list[Exact]]] | None = None
        if factory.transform is None and not factory.options.get("delta"):
            self.variances = None if self._options.get("output") == "velocity" else self._variances
        gap = rational(slowest_gap(problem)) if rate is None else 1 - rational(rate)
        self._rate = 1 - gap * (1 + Exact(1, 10**13))
        reach = 3 - math.log(min(float(gap), 1 / problem.kappa)) + math.log(problem.kappa)
        wide = math.log(4 / float(gap))
        if rate is not None:  # critical damping at that rate takes a step of gap²/m
            reach = max(reach, 2 * wide)
        self.bounds = np.outer([reach, wide, wide][: 1 + len(self._slopes)], [-1, 1])

    def named(self) -> list[Model]:
        if self.factory.method is methods.momentum:
            fastest = tunings.heavy_ball(*self._ends)
            return [self.factory(alpha=fastest.alpha, beta=fastest.beta)]
        return [self.factory()]

    def _momentum(self, x: Array) -> tuple[Exact, Exact]:
        odds = rational(math.exp(x[1])) if len(x) > 1 else Exact(1)
        beta = (1 - odds) / (1 + odds)
        return beta, rational(math.sinh(x[2])) if len(x) > 2 else beta * sum(self._slopes)

    def _conditions(self, beta: Any, gamma: Any, r: Exact) -> list[tuple[Any, Any]]:
        """Return p(r), p(−r) and r² − b, at m and at L, each as the (c, d) of c + dα."""
        pairs = [
            ((r - 1) * (r - beta), r * (1 + gamma) - gamma),
            ((r + 1) * (r + beta), -r * (1 + gamma) - gamma),
            (r * r - beta, gamma),
        ]
        return [(c, d * lam) for c, d in pairs for lam in self._ends]

    def _step(self, x: Array) -> tuple[Exact, list[Exact]]:
        """Return α, and the six conditions for r = 1, which are all positive."""
        if self._latest is None or self._latest[0] != tuple(x):
            conditions = self._conditions(*self._momentum(x), Exact(1))
            share = rational(expit(-abs(x[0])))
            alpha = _largest(conditions) * (share if x[0] < 0 else 1 - share)
            self._latest = tuple(x), (alpha, [c + d * alpha for c, d in conditions])
        return self._latest[1]

    def build(self, x: Array) -> Model:
        values = (self._step(x)[0], *self._momentum(x))
        chosen = dict(zip(("alpha", "beta", "gamma"), values[: len(x)], strict=False))
        return self.factory(**chosen)

    def _variances(self, x: Array, modes: Modes) -> Array:
        """Return the variance of each mode, without building a system."""
        (alpha, margins), output = self._step(x), self._options.get("output")
        ends = np.array([float(margin) for margin in margins]).reshape(3, 2)
        at_one, at_minus_one, damping = ends @ modes.shares()
        delta = float(self._momentum(x)[1]) if output == "query" else 0
        # These are (1 + δ)z − δ and p(z) in the half plane.
        numerator = np.array([[1 + 2 * delta], [1.0]])
        terms = np.divide(*squared_norm(list(numerator), [at_minus_one, 2 * damping, at_one]))
        if self._options.get("noise") == "gradient":
            terms *= float(alpha) ** 2
        return terms * modes.values / 2 if output == "objective" else terms

    def slack(self, x: Array) -> Array:
        """Return six numbers of order one, none negative where the rate limit holds."""
        (alpha, margins), limited = self._step(x), self._conditions(*self._momentum(x), self._rate)
        return np.array(
            [float((c + d * alpha) / one) for (c, d), one in zip(limited, margins, strict=True)]
        )

    def _steps_allowed(self, x: Array) -> tuple[float, float] | None:
        """Return the range of t that meets the rate limit with the momentum of `x`, if any."""
        momentum = self._momentum(x)
        conditions = self._conditions(*momentum, self._rate)
        top = _largest(self._conditions(*momentum, Exact(1)))
        low = max([top / 10**100] + [-c / d for c, d in conditions if d > 0])
        high = min([top] + [-c / d for c, d in conditions if d < 0])
        if low > high or high == top or any(c < 0 for c, d in conditions if d == 0):
            return None
        first, last = (math.log(float(alpha / (top - alpha))) for alpha in (low, high))
        inward = min((last - first) / 2, 1e-15 * (4 + abs(first) + abs(last)))
        return first + inward, last - inward

    def _clipped(self, x: Array) -> Array | None:
        """Return `x` with the nearest step that meets the rate limit, if there is one."""
        allowed = self._steps_allowed(x)
        return None if allowed is None else np.r_[min(max(x[0], allowed[0]), allowed[1]), x[1:]]

    def project(self, x: Array, inside: Array) -> Array:
        if (found := self._clipped(x)) is not None:
            return found
        for _ in range(45):
            middle = (x + inside) / 2
            x, inside = (middle, inside) if self._steps_allowed(middle) is None else (x, middle)
        return inside if (found := self._clipped(inside)) is None else found

    def starts(self, points: Array, ranks: list[Rank]) -> list[int]:
        """A plain variance needs only the best point, and a close rival at another momentum."""
        if not self.is_quick:
            return super().starts(points, ranks)
        leader, *rest = sorted(range(len(points)), key=ranks.__getitem__)
        far = abs(points[:, -1] - points[leader, -1]) > 0.4 * np.ptp(points[:, -1])
        return [leader, *[i for i in rest if far[i] and ranks[i][1] < ranks[leader][1] + 0.1][:1]]

    def faster(self, growth: float) -> list[Array]:
        gap = -math.expm1(growth)
        return Classical(self.factory, 1 - gap, True, True).scan() if 1e-15 < gap < 1 else []

    def scan(self) -> list[Array]:
        regions = []
        for slope in self._slopes or (None,):
            for momenta in [[np.zeros(1)]] if slope is None else self._momenta(slope):
                allowed = [(x, steps) for x in momenta if (steps := self._steps_allowed(x))]
                rows = [np.r_[t, x[1:]] for x, steps in allowed for t in np.linspace(*steps, 3)]
                regions += [np.array(rows)] * bool(rows)
        if regions and len(self.bounds) == 3:
            regions[0] = np.array([*regions[0], *self._far_ahead()])
        if self.is_quick or not regions:
            return regions
        # Other figures have their optima among the usual momenta, and at any step.
        size, count = math.log(self._kappa), len(self.bounds)
        low, high = np.array([[-2 - size / 2, -2 - size / 2, -0.5], [2 + size, 1, 1.5]])[:, :count]
        usual = map(self._clipped, low + (high - low) * cover(count)[: 12 * count])
        return [np.unique([*np.vstack(regions), *(x for x in usual if x is not None)], axis=0)]

    def _far_ahead(self) -> list[Array]:
        """Return critically damped points with a large γ; the way there is all but level."""
        squared, (low, high) = self._rate**2, self.bounds.T
        place = math.log(float((1 - squared) / (1 + squared)))
        points = (np.array([low[0], place, ahead]) for ahead in np.linspace(0, high[2], 8)[2:])
        return [x for x in map(self._clipped, points) if x is not None]

    def _momenta(self, slope: int) -> list[list[Array]]:
        """Return points with γ = slope·β across each stretch of β where some step meets the limit.

        A stretch begins, ends or has a cusp only where two conditions meet: at the root of a
        quadratic in β. Nesterov's method has a second stretch, with β < 0.
        """

        def point(place: float) -> Array:
            x = np.array([0, place, math.asinh(-slope * math.tanh(place / 2))])
            return x[: len(self.bounds)]

        beta, (first, last) = Polynomial([0, 1]), self.bounds[1]
        pairs = combinations(self._conditions(beta, beta * slope, self._rate), 2)
        meets = {root for (c, d), (e, f) in pairs for root in real_roots(c * f - e * d)}
        places = {math.log(float((1 - b) / (1 + b))) for b in meets if abs(b) < 1}
        pieces = pairwise(sorted({first, last} | {x for x in places if first < x < last}))
        stretches = []
        for feasible, run in groupby(
            pieces, lambda ends: bool(self._steps_allowed(point(sum(ends) / 2)))
        ):
            if feasible:
                edges = np.unique(list(run))
                inside = np.linspace(edges[0], edges[-1], 5)
                inside[[0, -1]] += np.array([1e-9, -1e-9]) * (edges[-1] - edges[0])
                stretches.append([point(place) for place in np.union1d(inside, edges[1:-1])])
        return stretches


def _largest(conditions: list[tuple[Exact, Exact]]) -> Exact:
    """Return the largest α with c + dα ≥ 0 in every condition."""
    return min(-c / d for c, d in conditions if d < 0)
