"""The lifted inequality, after Van Scoy and Lessard, for an algorithm of any order.

A window of ℓ + 1 steps is fixed by its first state, its gradients, their errors and its noise.
Every signal in it is a row that multiplies those, and every claim about it is a quadratic form in
them plus a linear one in the values of φ.
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from optlti.certificates.coordinates import Normalized
from optlti.core.checks import Array
from optlti.numerics import exact
from optlti.numerics.exact import Exact


class Unknowns(NamedTuple):
    """The coefficients of the Lyapunov function, and the multipliers of each claim about it."""

    function: Array
    decrease: Array
    positivity: Array


class Form(NamedTuple):
    """A quadratic form in the variables of a window, plus a linear one in its values of φ."""

    quadratic: Array
    values: Array


class Slack(NamedTuple):
    """Two symmetric matrices and a vector. They prove the claim if all three are positive."""

    decrease: Array
    positivity: Array
    linear: Array

    def plus(self, other: "Slack", times: float) -> "Slack":
        """Return this slack plus a multiple of another."""
        return Slack(*(mine + its * times for mine, its in zip(self, other, strict=True)))


@dataclass(frozen=True, eq=False)
class Window:
    """The signals of a window, as exact rows or as floats.

    Attributes
    ----------
    state, change : ndarray
        The arguments of the Lyapunov function, and what one step adds to them. The last is the
        newest noise, if there is any; it is independent of all else, and is taken as zero.
    points, gradients : ndarray
        Where φ is sampled, and ∇φ there. The minimizer comes last.
    errors, allowed : ndarray
        The error of each gradient, and a vector that is at least as long. Exact gradients have
        no rows here.
    path : ndarray
        The method's state before each step, and after the last.
    output : ndarray
        The output at the end of the window.
    """

    memory: int
    state: Array
    change: Array
    points: Array
    gradients: Array
    errors: Array
    allowed: Array
    path: Array
    output: Array

    @classmethod
    def of(
        cls,
        method: Normalized,
        memory: int,
        error: float = 0.0,
        noisy: bool = False,
        objective: bool = False,
    ) -> Self:
        """Unroll `method`, whose gradient is off by error·L·d, with ‖d‖ ≤ ‖∇f‖/L.

        With `objective`, the output is the last point before the minimizer.
        """
        n, matrix = method.order, method.matrix
        # Noise that reaches the query or the output at once must be known a step sooner.
        noises = memory + any(matrix[n:, -1] != 0) if noisy else 0
        extra = objective and any(matrix[n] != matrix[n + 1])
        errors = (memory + 1) * (error > 0)
        ends = np.cumsum([n, memory + 1 + extra, errors, noises])
        first, h, d, w = np.split(exact.rationals(np.eye(ends[-1])), ends[:-1])
        zero = exact.zeros(1, ends[-1])
        w = np.vstack([w, *[zero] * (memory + 1)])
        states, points = [first], []
        for k in range(memory + 1):
            signals = matrix @ np.vstack([states[k], h[k], w[k]])
            if errors:
                signals += np.multiply.outer(method.error_input * exact.rational(error), d[k])
            states.append(signals[:n])
            points.append(signals[n])
        now, then = (
            np.vstack([states[k], h[k : k + memory], d[k : k + memory], w[k : k + noises]])
            for k in (0, 1)
        )
        y = np.vstack([*points, *[signals[-1]] * extra, zero])
        allowed = h[:errors] + (y[:errors] - h[:errors]) * (method.m / method.L)
        gradients = np.vstack([h, zero])
        return cls(memory, now, then - now, y, gradients, d, allowed, np.array(states), signals[-1])

    def rounded(self) -> Self:
        """Return the same in floats."""
        names = [field.name for field in fields(self) if field.name != "memory"]
        return replace(self, **{name: getattr(self, name).astype(float) for name in names})

    def allowing(self, share: float | Exact) -> Self:
        """Return the window whose errors may be `share` times as long."""
        return replace(self, allowed=self.allowed * share)

    @cached_property
    def _pairs(self) -> tuple[Array, ...]:
        """Each condition joins two points, or on the diagonal, limits the error at one."""
        index = np.arange(len(self.points))
        return np.nonzero((index[:, None] != index) | (index < len(self.errors)))

    @property
    def coefficients(self) -> int:
        """The number of scalars in a Lyapunov function."""
        return len(self.state) * (len(self.state) + 1) // 2 + self.memory

    @property
    def multipliers(self) -> int:
        """The number of conditions that the signals meet."""
        return len(self._pairs[0])

    @property
    def count(self) -> int:
        """The number of scalar unknowns."""
        return self.coefficients + 2 * self.multipliers

    def unpack(self, x: Array) -> Unknowns:
        """Split the `count` numbers on the last axis of `x`."""
        return Unknowns(*np.split(x, [self.coefficients, -self.multipliers], axis=-1))

    def arranged(self, function: Array) -> tuple[Array, Array]:
        """Return the P and the p of a Lyapunov function."""
        size = len(self.state)
        rows, columns = np.triu_indices(size)
        P = np.zeros((*function.shape[:-1], size, size), function.dtype)
        P[..., rows, columns] = P[..., columns, rows] = function[..., : len(rows)]
        return P, function[..., len(rows) :]

    def fresh(self, x: Array) -> Array:
        """Return the weight of the newest noise in the Lyapunov function of the unknowns `x`."""
        return self.arranged(self.unpack(x).function)[0][..., -1, -1]

    def table(self, multipliers: Array) -> Array:
        """Return multipliers with a row and a column for each point."""
        size, (rows, columns) = len(self.points), self._pairs
        weights = np.zeros((*multipliers.shape[:-1], size, size), multipliers.dtype)
        weights[..., rows, columns] = multipliers
        return weights

    def lyapunov(self, function: Array) -> tuple[Form, Form]:
        """Return V and V⁺ − V. Like all that follows, this takes a stack too, exact or not."""
        P, p = self.arranged(function)
        values, later = np.zeros((2, *p.shape[:-1], len(self.points) - 1), p.dtype)
        values[..., : self.memory] = later[..., 1 : self.memory + 1] = p
        growth = _symmetric(self.change.T @ P @ (2 * self.state + self.change))
        return Form(self.state.T @ P @ self.state, values), Form(growth, later - values)

    def conditions(self, multipliers: Array) -> Form:
        """Return a weighted sum of all that is known not to be negative.

        That is φᵢ − φⱼ − ⟨hⱼ, yᵢ − yⱼ⟩ − ‖hᵢ − hⱼ‖²/2, and ‖allowedᵢ‖² − ‖errorᵢ‖².
        """
        y, h, weights = self.points, self.gradients, self.table(multipliers)
        leaving, entering = weights.sum(axis=-1), weights.sum(axis=-2)
        flow = np.swapaxes(weights, -1, -2)
        along = entering[..., None] * y - flow @ y
        apart = (leaving + entering)[..., None] * h - (weights + flow) @ h
        form = _symmetric(h.T @ (along - apart / 2))
        if len(self.errors):
            own = np.diagonal(weights, axis1=-2, axis2=-1)[..., : len(self.errors), None]
            form += self.allowed.T @ (own * self.allowed) - self.errors.T @ (own * self.errors)
        return Form(form, (leaving - entering)[..., :-1])

    def slack(self, x: Array, loss: float | Exact) -> Slack:
        """Return what is left of (1 − loss)V − V⁺ and of V, less the conditions; linear in x."""
        function, *multipliers = self.unpack(x)
        (V, v), (growth, rise) = self.lyapunov(function)
        (D, d), (G, g) = map(self.conditions, multipliers)
        linear = [-rise - v * loss - d, v - g, *multipliers]
        return Slack(-V * loss - growth - D, V - G, np.concatenate(linear, axis=-1))

    def cost(self, square: float | Exact, value: float | Exact) -> Slack:
        """Return square·‖z‖² + value·φ(z), which the decrease of V has to pay for."""
        values = len(self.points) - 1
        linear = np.zeros(2 * (values + self.multipliers), self.output.dtype)
        linear[values - 1] = value
        form = np.multiply.outer(self.output, self.output)
        return Slack(form * square, form * 0, linear)


def _symmetric(matrix: Array) -> Array:
    return (matrix + np.swapaxes(matrix, -1, -2)) / 2
