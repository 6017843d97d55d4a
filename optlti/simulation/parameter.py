"""The parameter θ of `sgd` and `quasi_hyperbolic`, and the iterates x that their state holds.

With v = x − x₋ they run v⁺ = βv − αg(θ) and x⁺ = x + v⁺, where θ = x + δv and
g(θ) = ∇f(θ) + weight_decay·θ. The step v is the momentum buffer, times −lr.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from optlti.core.checks import Array
from optlti.simulation.landscapes import Landscape
from optlti.systems.system import System


@dataclass(frozen=True)
class Extrapolation:
    """The coefficients that relate θ to x."""

    alpha: float
    beta: float
    delta: float
    decay: float
    #: The weight β − δ(1 − β) of v in θ⁺ − θ.
    inertia: float
    #: Whether the gradient is applied at once, with no delay and no filter.
    direct: bool

    @classmethod
    def of(cls, system: System) -> Self | None:
        """Return them for a method that takes a learning rate, unless its θ is x itself."""
        given = system.parameters
        if "lr" not in given or not given["delta"]:
            return None
        inertia = system.beta * given.get("nu", system.beta)
        own, direct = system.method.decay, system.method.algorithm.order == 2
        decay = own.weight if own and not own.in_problem else 0.0
        return cls(system.alpha, system.beta, system.delta, decay, inertia, direct)

    def iterates(self, points: Array, f: Landscape) -> Array:
        """Return the x of the state that has just led through these consecutive θ.

        Where θ has not moved, no update has been made, and the buffer is empty.
        """
        if (points == points[-1]).all():
            return points
        if not self.direct:
            raise ValueError(
                "With a delay or a filter, consecutive parameters do not give this method's "
                "momentum buffer. Give one point as `start`."
            )
        before, now = points
        gradient = f.preconditioned(f.gradient(before)) + self.decay * before
        step = self.beta * (now - before) + self.delta * self.alpha * gradient
        step = step / self.inertia if self.inertia else 0 * step
        return np.array([now - (1 + self.delta) * step, now - self.delta * step])
