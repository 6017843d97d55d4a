"""The plain model `sys[i, j]`, which remembers the system with modes that it stands for."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import control as ct
import numpy as np
from scipy import sparse

from optlti.algorithms.method import Method
from optlti.core.checks import Array
from optlti.problems.shaping import Step
from optlti.systems.plain import LTI, Model, as_lti
from optlti.systems.wiring import Signals, Wiring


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


def with_last(key: object) -> object:
    """Return an index with each −1 as a slice, since python-control takes it for none at all."""
    if not isinstance(key, tuple):
        return key
    return tuple(slice(-1, None) if np.array_equal(np.ravel(one), [-1]) else one for one in key)


def chosen(
    method: Method, signals: Signals, wiring: Wiring, outputs: list[int], inputs: list[int]
) -> tuple[Method, Signals] | None:
    """Return what leaves only these signals, if each of their nodes has the same channels."""
    algorithm = method.driven
    (width, noise, output), n = algorithm.widths, algorithm.order
    if not ((seen := _by_node(outputs, output)) and (driven := _by_node(inputs, noise))):
        return None
    if noise * output > 1:
        rows, columns = (np.r_[: n + width, n + width + side[1]] for side in (seen, driven))
        widths = width, len(driven[1]), len(seen[1])
        algorithm = replace(
            algorithm, matrix=algorithm.matrix[np.ix_(rows, columns)], widths=widths
        )
        method = Method(algorithm, {}, "plant", method.output, dt=method.dt)
    first = signals.noise if signals.batch is None else (Step("B", matrix=wiring.noise.matrix()),)
    return method, Signals(
        first + _steps("B", driven[0], wiring.noise.count),
        signals.output + _steps("C", seen[0], wiring.output.count),
    )


def _by_node(places: list[int], width: int) -> tuple[Array, Array] | None:
    """Return the nodes and the channels whose every pair, in order, makes up these places."""
    nodes, channels = (np.array(list(dict.fromkeys(x))) for x in np.divmod(places, width))
    is_product = places and np.array_equal(np.add.outer(nodes * width, channels).flat, places)
    return (nodes, channels) if is_product else None


def _steps(name: str, nodes: Array, count: int) -> tuple[Step, ...]:
    matrix = sparse.eye_array(count, format="csc")[:, nodes]
    return () if np.array_equal(nodes, range(count)) else (Step(name, matrix=matrix),)


def with_modes(system: LTI) -> Model:
    """Return a model as `as_lti` does, or the optlti system that it was indexed from."""
    model = as_lti(system)
    origin: Origin | None = getattr(model, "_origin", None)
    if origin is None or not origin.describes(model):
        return model
    known = origin.build()
    known.name = model.name
    return known
