"""A method as rows of weights, which a run evaluates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from optlti.algorithms.method import Method
from optlti.core.checks import Array
from optlti.simulation.parameter import Extrapolation
from optlti.simulation.schedules import Scheduled
from optlti.systems.system import System

#: A weighted sum of the signals (states, gradients, noises): their positions, and each one's
#: weight, which is a number or an array with a number for each step.
Row = list[tuple[int, float | Array]]


@dataclass(frozen=True, eq=False)
class Recurrence:
    """The rows of an `Algorithm` in floats, without their zeros, and possibly varying in time.

    Only an agent has several queries, iterates or outputs.
    """

    updates: list[Row]
    query: list[Row]
    #: The parameter θ, or else the newest iterate, or the unfiltered output of a method with none.
    iterate: list[Row]
    output: list[Row]
    #: How many leading states are consecutive iterates.
    iterates: int
    #: Gives as columns the states in which the method rests at the point 1.
    rest: Callable[[], Array]
    #: What the output measures, as in `Method`.
    kind: str = "iterate"
    #: For a method that reports its parameter θ in place of the newest iterate, how they relate.
    parameter: Extrapolation | None = None

    @classmethod
    def of(cls, method: System | Scheduled, steps: int) -> Self:
        """Return the recurrence for that many updates."""
        if isinstance(method, System):
            return cls._of_system(method)
        *updates, query, output = map(_row, method.rows(steps))
        rest = partial(np.ones, (method.order, 1))
        return cls(updates, [query], [output], [output], method.order, rest)

    @classmethod
    def _of_system(cls, system: System) -> Self:
        algorithm, method, parameter = system.algorithm, system.method, Extrapolation.of(system)
        rows, count = list(map(_row, algorithm.matrix.astype(float).tolist())), algorithm.iterates
        query, output = (rows[place] for place in algorithm.places)
        iterate: list[Row] = query
        if parameter:
            iterate = [[(count - 2, -parameter.delta), (count - 1, 1 + parameter.delta)]]
        elif count:
            iterate = [[(count - 1, 1.0)]]
        elif method.output != "velocity":
            bare = replace(method, smoothers=()).driven
            own = bare.matrix[bare.places[1]].astype(float)
            own = np.insert(own, [bare.order] * (algorithm.order - bare.order), 0, axis=1)
            iterate = list(map(_row, own.tolist()))
        updates, rest = rows[: algorithm.order], partial(_rest, method)
        return cls(updates, query, iterate, output, count, rest, method.output, parameter)

    def weights(self, rows: list[Row], signals: range) -> Array:
        """Return the constant weights that some rows give to these signals."""
        return np.array([[dict(row).get(index, 0.0) for index in signals] for row in rows])

    @property
    def level(self) -> float:
        """The output of a method that rests at the point 1."""
        if self.kind == "velocity":
            return 0.0
        return (self.weights(self.output, range(len(self.updates))) @ self.rest()).item()

    @property
    def noise_gain(self) -> float:
        """The largest weight with which the noise enters a state."""
        noise = len(self.updates) + len(self.query)
        entries = (weight for row in self.updates for index, weight in row if index >= noise)
        return max((float(np.abs(weight).max()) for weight in entries), default=0.0)


def _rest(method: Method) -> Array:
    return method.rest_states().astype(float)


def _row(weights: Sequence[Any]) -> Row:
    return [(index, weight) for index, weight in enumerate(weights) if np.any(weight)]
