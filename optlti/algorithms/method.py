"""A method with its noise and its output chosen, but no problem yet."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from optlti.algorithms import compose
from optlti.algorithms.algorithm import Algorithm
from optlti.algorithms.closed_loop import ClosedLoop
from optlti.algorithms.rest import rest_state, still_states, with_filters
from optlti.core.checks import Array
from optlti.numerics.exact import charpoly, rationals
from optlti.numerics.poles import exact_poles


class Decay(NamedTuple):
    """A weight decay, which is part of the algorithm, or else of the problem's f."""

    weight: float
    in_problem: bool
    #: The algorithm for the other of those two cases.
    otherwise: Algorithm


@dataclass(frozen=True, eq=False)
class Method:
    """What a system is made from, apart from its problem and its name."""

    algorithm: Algorithm
    parameters: dict[str, float]
    noise: str
    output: str
    #: Filters [[A, B], [C, D]] that white noise passes through before it enters.
    colours: tuple[Array, ...] = ()
    #: Filters that the output passes through.
    smoothers: tuple[Array, ...] = ()
    #: The sampling time of a discrete agent that states one.
    dt: float = True
    #: Whether the noise on an agent's measurement has a column of its own, as it needs where the
    #: controller differentiates it.
    has_own_measurement_noise: bool = False
    decay: Decay | None = None

    def changed(self, change: Callable[[Algorithm], Algorithm]) -> Self:
        """Return the method with a change made to its algorithm."""
        decay = self.decay and self.decay._replace(otherwise=change(self.decay.otherwise))
        return replace(self, algorithm=change(self.algorithm), decay=decay)

    def decaying(self, in_problem: bool) -> Self:
        """Return the method for a problem that holds its weight decay, or for one that does not."""
        if self.decay is None or self.decay.in_problem == in_problem:
            return self
        decay = Decay(self.decay.weight, in_problem, self.algorithm)
        return replace(self, algorithm=self.decay.otherwise, decay=decay)

    @cached_property
    def driven(self) -> Algorithm:
        """The algorithm with its noise model and its output filters in place."""
        algorithm = self.algorithm
        if self.noise in ("gradient", "measurement") and not self.has_own_measurement_noise:
            algorithm = algorithm.with_gradient_noise()
        for colour in self.colours:
            algorithm = compose.filtered(algorithm, colour, compose.NOISE)
        for smoother in self.smoothers:
            algorithm = compose.output_filtered(algorithm, smoother)
        return algorithm

    @cached_property
    def closed_loop(self) -> ClosedLoop:
        """The closed loop as a function of λ, which serves every problem."""
        return self.driven.closed()

    @property
    def is_agent(self) -> bool:
        """Whether it is an agent with its controller, which takes no gradient."""
        return self.output == "y"

    def rest_states(self) -> Array:
        """Return as columns the exact states in which it rests, with x or one output at 1."""
        if not self.is_agent:
            return rest_state(self.driven)[:, None]
        # An agent's own outputs set its rest, whatever filters come after them.
        own = self.algorithm
        still, C = still_states(own), own.matrix[own.places[1], : own.order]
        seen, terms = (C @ still).astype(float), (abs(C) @ abs(still)).astype(float)
        if not (seen := seen * (abs(seen) > 1e-13 * terms)).any():
            raise ValueError(
                "This agent has no integrator, so it rests only with an output of zero. Give "
                'the start a row for each of its states or, for a hump, use start="any".'
            )
        # Of several such states, it takes the shortest.
        units = np.linalg.inv(np.linalg.qr(still.astype(float), mode="r"))
        mix = rationals(units @ np.linalg.pinv(seen @ units, rtol=1e-9))
        return with_filters(self.driven, still @ mix)

    @cached_property
    def drifts(self) -> bool:
        """Whether the open loop, which a network's average follows, grows exponentially."""
        A, continuous = self.algorithm.parts[0], self.algorithm.continuous
        poles = exact_poles(charpoly(A), continuous)
        # Rounding splits the multiple pole of a chain of integrators, but keeps its mean.
        near = abs(poles.logs[:, None] - poles.logs) < 1e-4 * (not continuous)
        near |= np.eye(len(A), dtype=bool)
        size = abs(poles.values).max() if continuous else 1
        return bool((near @ poles.logs.real / near.sum(axis=1) > 1e-9 * size).any())

    def __reduce__(self) -> tuple[Any, ...]:
        return Method, tuple(getattr(self, field.name) for field in fields(self))
