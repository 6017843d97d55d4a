"""The parameters of any family, as a box that a search can work in."""

import copy
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache

import numpy as np
from scipy.stats import qmc

from optlti.core.checks import Array
from optlti.design.family import Factory, Family, Point
from optlti.design.ranges import Range
from optlti.systems.plain import Model
from optlti.systems.system import System

#: A result within this share of the width of a range is tried on its end.
_SNAP = 1e-7


@cache
def cover(dimension: int) -> Array:
    """Return points that spread evenly over the unit cube, and a few that near its faces."""
    count = 8 * dimension * min(1 + dimension, 5)
    cube = qmc.Halton(dimension, scramble=False).random(1 + count)[1:]
    outer = cube[: 4 * dimension] + 0.07
    return np.vstack([cube, 1 / (1 + np.exp(9 - 16 * outer))])


class Box(Family):
    """Any factory, with a range for each parameter."""

    def __init__(self, factory: Factory, ranges: Mapping[str, Range]) -> None:
        self.factory = factory
        self._pinned = {k: r.low for k, r in ranges.items() if r.low == r.high}
        self._ranges = {k: r for k, r in ranges.items() if r.low < r.high} or dict(ranges)
        free = self._ranges.values()
        ends = np.array([[r.coordinate(r.low), r.coordinate(r.high)] for r in free])
        # On a face a method may lose a state, as `sgd` does without momentum.
        self.bounds = ends + np.ptp(ends, axis=1)[:, None] * [1e-14, -1e-14]
        self._usual = np.array([list(map(r.coordinate, r.usual or r[:2])) for r in free])

    def _parameters(self, x: Array) -> dict[str, float]:
        pairs = zip(self._ranges.items(), x.tolist(), strict=True)
        return {name: one.value(place) for (name, one), place in pairs} | self._pinned

    def place(self, parameters: Mapping[str, float]) -> Array:
        """Return the point that is nearest to these parameters."""
        x = [one.coordinate(float(parameters[name])) for name, one in self._ranges.items()]
        return np.clip(x, *self.bounds.T)

    def build(self, x: Array) -> Model:
        return self.factory(**self._parameters(x))

    def scan(self) -> list[Array]:
        low, high = self._usual.T
        return [(low + (high - low) * cover(len(low))).clip(*self.bounds.T)]

    def faster(self, growth: float) -> list[Array]:
        """Return SGD on a minibatch with critical damping at that rate."""
        factory, gap = self.factory, -np.expm1(growth)
        is_sgd = factory.batch_size and set(self._ranges) == {"lr", "momentum"}
        if is_sgd and factory.problem is not None:
            chosen = {"lr": gap**2 / factory.problem.m, "momentum": (1 - gap) ** 2}
            return [self.place(chosen)[None]]
        return []

    def results(self, point: Point) -> list[Model]:
        chosen, found = self._parameters(x := point.x), []
        near = abs(x[:, None] - self.bounds) <= _SNAP * np.ptp(self.bounds, axis=1)[:, None]
        pairs = zip(self._ranges.items(), near, strict=True)
        ends = {name: one[int(at[1])] for (name, one), at in pairs if at.any()}
        if ends:
            with suppress(ValueError):  # the method may refuse the very end
                found.append(self._labelled(self.factory(**chosen | ends), chosen | ends))
        return [*found, self._labelled(point.model, chosen)]

    def _labelled(self, model: Model, chosen: dict) -> Model:
        if isinstance(model, System):
            method = replace(model.method, parameters=model.method.parameters | chosen)
            labelled = System(method, model.problem, model.name, model.signals)
            labelled.results.update(model.results)  # the search has just checked it
            return self.factory.shared.join(labelled)
        model = copy.copy(model)
        model.parameters = chosen
        return model
