"""The way from a start to the iterate x_k, through the state of one node."""

from dataclasses import replace

import numpy as np

from optlti.algorithms.algorithm import Algorithm
from optlti.algorithms.method import Method
from optlti.algorithms.rest import rest_state
from optlti.core.checks import Array
from optlti.numerics.exact import rationals, zeros
from optlti.systems.system import System


def exact_sides(method: Method) -> tuple[Array, dict[str, Array]]:
    """Return the row that reads x_k from the state, and the columns that span each named start."""
    algorithm = method.driven
    return reading(method), {"rest": rest_state(algorithm)[:, None], "any": settable(algorithm)}


def settable(algorithm: Algorithm) -> Array:
    """Return a column for each state that a start may set: the iterates, or else all."""
    return rationals(np.eye(algorithm.order, algorithm.iterates or None))


def reading(method: Method) -> Array:
    """Return the rows that read x_k. Filters on the noise or the output have no part in it."""
    algorithm, order = method.algorithm, method.driven.order
    if algorithm.iterates:
        return rationals(np.eye(1, order))
    gradient, output = algorithm.places
    output = gradient if method.output == "velocity" else output
    if any(algorithm.matrix[output, gradient].flat):
        raise ValueError(
            "This system's output depends on the gradient directly, and `start` follows a fixed "
            "view of the state. Leave `start` out, or run `simulate(sys, start=..., sigma=0)`."
        )
    return algorithm.matrix[output, : algorithm.order] @ rationals(np.eye(algorithm.order, order))


def sides_in_floats(system: System, right: Array) -> tuple[System, Array, Array]:
    """Return the system, its `reading` and these exact starts; in other states if poles crowd."""
    algorithm, left, form = system.algorithm, reading(system.method), system.form
    n, width = algorithm.order, algorithm.widths[0]

    def closed(S: Array) -> System:
        """Return the system whose noise sets the start, and whose output is x_k."""
        own = replace(algorithm, matrix=S, iterates=0, widths=(width, right.shape[1], len(left)))
        method = Method(own, {}, "plant", "iterate", dt=system.method.dt)
        return System(method, system.problem, system.name)

    if n > 2 and form.stable and form.end_blocks.may_cancel:
        k = n + width
        S = zeros(k + len(left), k + right.shape[1])
        S[:k, :k], S[:n, k:], S[k:, :n] = algorithm.matrix[:k, :k], right, left
        if (other := (form := closed(S).form).sound) is not form:
            S = other.loop.opened
            rows, columns = (np.r_[:n, size - width : size, n : size - width] for size in S.shape)
            system, left, right = closed(S[np.ix_(rows, columns)]), S[n:-width, :n], S[:n, n:-width]
    return system, left.astype(float), right.astype(float)
