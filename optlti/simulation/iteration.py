"""The iteration itself, written once for every method, on many trials at a time."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from optlti.analysis import starts
from optlti.core import checks
from optlti.core.checks import Array, Entries
from optlti.simulation.landscapes import Custom, Landscape, Quadratic, column_products
from optlti.simulation.recurrence import Recurrence, Row

#: Past this, the squares of a start would overflow.
MAX_START = 1e150


def given_points(start: Any, f: Landscape, needed: int, spare: bool) -> Array:
    """Return one point, the `needed` ones, or if `spare` even more, as columns on axis 0."""
    if start is None:
        return f.minimizer[None]
    labels = f.problem.labels if isinstance(f, Quadratic) else range(f.n)
    points = starts.points(start, labels, needed, spare)
    if abs(points).max() > MAX_START:
        raise ValueError(f"start has entries past the limit of {MAX_START:g}; rescale it.")
    return f.project(points.T).T[..., None]


@dataclass(frozen=True, eq=False)
class Iteration:
    """A recurrence on a function, from a start. Every point is counted from `f.origin`.

    Attributes
    ----------
    state : list of ndarray
        Each state at the start, as a column.
    history : ndarray
        The points x₀, x₁, … of the start that come before its newest.
    points : ndarray
        The start as it was given.
    view : matrix or float
        The C of `with_output`; a matrix includes the root that measures an objective.
    """

    recurrence: Recurrence
    f: Landscape
    state: list[Array]
    history: Array
    points: Array
    view: Entries | float

    @classmethod
    def of(cls, recurrence: Recurrence, f: Landscape, start: Any, view: Entries | float) -> Self:
        """Start from rest at one point, or from consecutive iterates, as `hump` does."""
        count, order = recurrence.iterates, len(recurrence.updates)
        if recurrence.kind == "objective" and not f.has_values:
            raise ValueError('With output="objective" the run measures f, so give `objective=`.')
        points = given_points(start, f, count or order, spare=count > 0)
        if f.origin.any():
            whole = len(points) > 1 and not count
            points = points - f.origin * (recurrence.rest()[..., None] if whole else 1)
        if len(points) > 1 and not count:
            return cls(recurrence, f, list(points), points[:0], points, view)
        rest = recurrence.rest() if points.any() else np.ones((order, 1))
        if rest.shape[1] > 1:
            raise ValueError(
                f"One point does not set an agent with {rest.shape[1]} outputs. Give a row for "
                f"each of its {order} states."
            )
        state = [points[-1] if weight == 1 else points[-1] * weight for weight in rest[:, 0]]
        if len(points) == 1:
            history = np.broadcast_to(points, (max(count - 1, 0), f.n, 1))
        else:
            history, latest, parameter = points[:-1], points[-count:], recurrence.parameter
            state[:count] = parameter.iterates(latest, f) if parameter else latest
        return cls(recurrence, f, state, history, points, view)

    @cached_property
    def _algebraic_loop(self) -> Array | None:
        """For agents that respond at once, the map from My to g = M(y + Dg)."""
        method, order = self.recurrence, len(self.state)
        D = method.weights(method.query, range(order, order + len(method.query)))
        if not (D.any() and isinstance(self.f, Quadratic)):
            return None
        size = len(D) * self.f.n
        checks.fits("The loop of agents with feedthrough", 3 * size**2, "Use fewer agents.")
        return np.linalg.inv(np.eye(size) - np.kron(D, self.f.problem.matrix()))

    def run(
        self,
        steps: int,
        trials: int,
        noise: Callable[[], list[Array | None]],
        sampled: Callable[[Array], Array] | None = None,
    ) -> Iterator[tuple[Array, Array, Array | float, Array]]:
        """Yield the iterate x, ‖x − x*‖², f(x) − f* and the output's measure, each step.

        A `sampled` gradient takes the place of ∇f in the updates.
        """
        method, f, order = self.recurrence, self.f, len(self.state)
        state = [np.repeat(one, trials, axis=1) for one in self.state]
        # On a quadratic, one product with each new iterate gives both its value and the gradient.
        count = method.iterates if isinstance(f, Quadratic) and sampled is None else 0
        linear = count and all(index < count for index, _ in method.query[0])
        products: deque[Any] = deque(
            map(f.gradient, state[: count - 1] if linear else []), maxlen=count
        )
        seen = not method.iterates and sampled is None and method.query == method.iterate
        as_it_is = isinstance(self.view, float) and method.output == method.iterate
        for k in range(steps + 1):
            signals: list[Any] = [*state, *[None] * len(method.query), *noise()]
            if linear:
                products.append(f.gradient(state[count - 1]))
                gradients = [self._sum(method.query[0], list(products), k, kept=False)]
                at_x: Array | None = self._sum(method.iterate[0], list(products), k, kept=False)
            else:
                queries = (self._sum(row, signals, k, kept=False) for row in method.query)
                gradients = list(map(sampled or f.gradient, queries))
                at_x = gradients[0] if seen else None
            gradients = list(map(f.preconditioned, gradients))
            if self._algebraic_loop is not None:
                gradients = np.split(self._algebraic_loop @ np.vstack(gradients), len(gradients))
            signals[order : order + len(gradients)] = gradients
            x, *others = (self._sum(row, signals, k) for row in method.iterate)
            x = np.stack([x, *others], axis=1).reshape(-1, trials) if others else x
            square, excess = self.measure(x, at_x)
            measure: Any
            if as_it_is:
                measure = (excess if method.kind == "objective" else square) * self.view**2
            else:
                measure = sum(self._seen(self._sum(row, signals, k)) for row in method.output)
            yield x, square, excess, measure
            state = [self._sum(row, signals, k) for row in method.updates]

    def measure(self, x: Array, gradient: Array | None = None) -> tuple[Array, Array | float]:
        """Return ‖x − x*‖² and f(x) − f* for each column; the second is 0 if f is unknown."""
        offset = self.f.offset(x)
        excess = self.f.suboptimality(x, gradient) if self.f.has_values else 0.0
        return column_products(offset, offset), excess

    @cached_property
    def _shift(self) -> Array | None:
        """What takes the output at rest to the minimizer, as a velocity's zero must be taken."""
        if isinstance(self.f, Custom) and (level := self.recurrence.level) != 1:
            return (1 - level) * self.f.minimizer
        return None

    def _seen(self, z: Array) -> Array:
        """Return the square of one output, from its value at rest; or the objective there."""
        z = z if self._shift is None else z + self._shift
        if isinstance(self.view, float) and self.recurrence.kind == "objective":
            return self.f.suboptimality(z, None) * self.view**2
        offset = self.f.offset(z)
        if isinstance(self.view, float):
            return column_products(offset, offset) * self.view**2
        offset = self.view @ offset
        return column_products(offset, offset)

    def _sum(self, row: Row, signals: list[Any], k: int, kept: bool = True) -> Array:
        """Evaluate a row. What is `kept` loses a network's average, which no gradient can see."""
        total = None
        for index, weights in row:
            weight, signal = weights if isinstance(weights, float) else weights[k], signals[index]
            if weight == 1 and len(row) == 1 and index < len(self.state):
                return signal
            if signal is None:
                continue
            if total is None:
                total = signal * weight
            else:
                total += signal if weight == 1 else signal * weight
        if total is None:
            return np.zeros_like(signals[0])
        return self.f.project(total) if kept else total
