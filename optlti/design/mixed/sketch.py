"""A sketch of a minibatch in O(n), on which a search finds where to start.

It follows only the variance of each mode. The map S from those of the query to those of the batch's
error is taken to be uuᵀ + diag(d), which it is on Gaussian data. Correlations between the modes
add noise, so the sketch is optimistic, and it is relied on only if it holds at its own optimum.
"""

import math
from contextlib import suppress
from functools import cached_property
from typing import Self

import numpy as np
from scipy.optimize import brentq

from optlti.analysis.by_batches import ByBatches
from optlti.analysis.by_modes import ByModes
from optlti.analysis.rate import slowest_pole
from optlti.analysis.variance import VARIANCE
from optlti.core.checks import Array
from optlti.design.family import Point, Rank
from optlti.design.figures import MEASURES, Goal, logarithm, unit
from optlti.design.landscape import Landscape
from optlti.design.surrogate import Surrogate
from optlti.systems.moments import Moments
from optlti.systems.system import System

#: A sketch pays from this many features, and up to this order.
_FEATURES, _ORDER = 50, 6

#: A sketch holds if it misses by less than the first; optima within the second count as one.
_HOLDS, _SAME = 0.1, 1e-3


class Sketch(Moments):
    """The `Moments` of a system, with the diagonal of each matrix alone."""

    def __init__(self, system: System, u: Array, d: Array) -> None:
        assert system.signals.batch is not None
        super().__init__(system.method, system.problem, system.form, system.signals.batch)
        self._u, self._d = u, d

    def _gramian(self, growth: float) -> Array:
        powers = self._responses(growth)
        form = powers.form.in_complex()
        c = (powers.left @ powers.form.inverse @ form.basis)[:, 0]
        b = (form.inverse @ powers.form.basis @ powers.right)[..., 0]
        count, logs, turned = len(c), form.poles.logs, form.poles.values.real < 0
        # I − T ⊗ T̄ is triangular, and its diagonal is taken from the logarithms of the poles.
        shifted = np.einsum("sij,skl->sikjl", form.T, -form.T.conj(), order="C")
        opposite = 1j * math.pi * (turned[..., None] ^ turned[:, None])
        gaps = -np.expm1(logs[..., None] + logs[:, None].conj() + opposite)
        np.einsum("sijij->sij", shifted)[:] = gaps
        shifted = shifted.reshape(count, gaps[0].size, -1)
        X = np.linalg.solve(shifted, (b[..., None] * b[:, None].conj()).reshape(count, -1, 1))
        K = np.einsum("si,sij,sj->s", c, X.reshape(form.T.shape), c.conj()).real
        return K * (self.share * math.exp(-2 * growth))

    def _radius(self, K: Array, warm: bool = True, share: float = math.inf) -> float:
        own, shared = self._d * K, self._u**2 * K
        if not 0 < (total := shared.sum() + own.max()) < math.inf:
            return 0.0 if total == 0 else math.inf
        own, shared = own / total, shared / total
        if (shared / ((low := own.max() + 1e-15) - own)).sum() <= 1:
            return total * low
        return total * brentq(lambda r: 1 / (shared / (r - own)).sum() - 1, low, 2, xtol=1e-16)

    @cached_property
    def noise(self) -> Array:
        """The steady variance of the batch's error along each mode."""
        K, u, first = self._steady_gramian, self._u, self.frame.scatter.at_minimizer.diagonal()
        gains = 1 / (1 - self._d * K)
        shared = (u * K * gains) @ first / (1 - (u * K * gains) @ u)
        return self.share * gains * (first + u * shared)


class Sketched(Surrogate):
    """The rate and the variance of a family's members under a `Sketch` of their minibatch."""

    def __init__(self, first: System, moments: Moments) -> None:
        super().__init__(first, True)
        self._problem, self._modes = first.problem, moments.frame.modes
        F = moments.frame.scatter.between_modes()
        sums = F.sum(axis=1) - F.diagonal()
        self._u = sums.clip(0) / math.sqrt(max(sums.sum(), 1e-300) * (1 - 1 / len(F)))
        self._d = (F.diagonal() - self._u**2).clip(0)
        seen = (ByBatches(first, "transfer", "modal").view_of_modes ** 2).sum(axis=0)
        self._weights = (
            seen * (self._modes.values / first.form.weight.root(self._modes.values)) ** 2
        )

    @classmethod
    def of(cls, point: Point, goal: Goal) -> Self | None:
        """Return it for the family of this point, if that has a minibatch on many features."""
        problem = point.family.factory.problem
        if problem is None or not {goal.objective, *goal.limits} <= {"rate", "variance"}:
            return None
        with suppress(ValueError):
            if (
                isinstance(first := point.model, System)
                and (moments := first.wiring.moments) is not None
                and first.problem is problem
                and problem.n >= _FEATURES
                and first.algorithm.order <= _ORDER
            ):
                return cls(first, moments)
        return None

    def _moments(self, point: Point) -> Sketch:
        if "sketch" not in point.known:
            point.known["sketch"] = Sketch(point.system, self._u, self._d)
        return point.known["sketch"]

    def _whole(self, point: Point, name: str) -> float:
        sketch, mean = self._moments(point), point.system.mean
        if name == "rate":
            return max(sketch.growth, slowest_pole(mean).value)
        if not sketch.stable:
            return math.inf
        each = ByModes(mean, "transfer", "modal").kernel(VARIANCE)(self._modes)
        return logarithm(name, float(self._weights * each @ sketch.noise))

    def confirmed(self, land: Landscape, ends: list[tuple[Rank, Array]], goal: Goal) -> list[Array]:
        """Return those of the sketch's optima that may be the real one, or none if it is wrong."""
        ends = sorted((end for end in ends if not end[0][0]), key=lambda end: end[0])
        if not ends:
            return []
        point, miss = land.at(ends[0][1]), _SAME
        for name in dict.fromkeys(["rate", *goal.limits, goal.objective]):
            own, real = self._whole(point, name), logarithm(name, MEASURES[name](point.model))
            if not (miss := max(abs(real - own) / unit(name, own), miss)) < _HOLDS:
                return []
        gaps = np.array([rank[1] - ends[0][0][1] for rank, _ in ends])
        gaps /= unit(goal.objective, ends[0][0][1])
        kept = (np.diff(gaps, prepend=-1) > _SAME) & (gaps < 2 * miss)
        return [ends[index][1] for index in np.flatnonzero(kept)]
