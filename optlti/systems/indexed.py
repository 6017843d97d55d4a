"""The plain model `sys[i, j]`, which remembers the system with modes that it stands for."""

from collections.abc import Callable
from typing import NamedTuple

import control as ct
import numpy as np
from scipy import sparse

from optlti.problems.shaping import Step
from optlti.systems.plain import LTI, Model, as_lti


class Origin(NamedTuple):
    """The whole system, the places of the chosen signals, and how to build it with just those."""

    whole: ct.StateSpace
    outputs: list[int]
    inputs: list[int]
    build: Callable[[], ct.StateSpace]

    def describes(self, part: ct.StateSpace) -> bool:
        """Return whether the matrices and the time base of the part have been left alone."""
        whole, i, j = self.whole, self.outputs, self.inputs
        own = whole.A, whole.B[:, j], whole.C[i], whole.D[np.ix_(i, j)], whole.dt
        return all(map(np.array_equal, own, (part.A, part.B, part.C, part.D, part.dt)))


def choice(name: str, places: list[int], count: int) -> tuple[Step, ...]:
    """Return the steps that keep these of so many signals."""
    matrix = sparse.eye_array(count, format="csc")[:, places]
    return () if places == list(range(count)) else (Step(name, matrix=matrix),)


def with_modes(system: LTI) -> Model:
    """Return a model as `as_lti` does, or the optlti system that it was indexed from."""
    model = as_lti(system)
    origin: Origin | None = getattr(model, "_origin", None)
    if origin is None or not origin.describes(model):
        return model
    known = origin.build()
    known.name = model.name
    return known
