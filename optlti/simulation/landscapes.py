"""The function that a run minimizes: the system's quadratic, or the user's own."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from optlti.core import checks
from optlti.core.checks import Array, Entries
from optlti.problems.base import Problem
from optlti.simulation.schedules import Scheduled
from optlti.systems.system import System

#: A batch of trials holds about this many numbers a signal, so that it stays in the cache.
BATCH = 1 << 15


def column_products(a: Array, b: Array) -> Array:
    """Return the inner product of each column of `a` with that of `b`."""
    return np.einsum("ij,ij->j", a, b)


class _Preconditioning:
    """What turns a gradient into the direction that a method steps along."""

    preconditioner: Entries | None

    def preconditioned(self, gradient: Array) -> Array:
        """Return P∇f."""
        return gradient if self.preconditioner is None else self.preconditioner @ gradient


class Quadratic(_Preconditioning):
    """f(x) = ½ xᵀQx, on points that are the columns of an array, and counted from the `origin`."""

    def __init__(self, problem: Problem, has_values: bool = True) -> None:
        if not hasattr(problem, "n"):
            raise ValueError(
                "An interval is no one function to run on. Move the method to one with "
                "`sys.on(spectrum([...]))`, or give `gradient=` and `minimizer=`."
            )
        self.problem, self.n, self.preconditioner = problem, problem.n, problem.preconditioner
        self.has_values = has_values and problem.has_objective
        #: Trials a batch. A large matrix is read once for several.
        self.width = max(1, BATCH // self.n, min(32, (BATCH << 3) // self.n))
        self.gradient, self.project = problem.gradient, problem.project

    @property
    def minimizer(self) -> Array:
        """The point x*, as a column."""
        return self.problem.minimizer[:, None]

    origin = minimizer

    def offset(self, x: Array) -> Array:
        """Return x − x*."""
        return x

    def suboptimality(self, x: Array, gradient: Array | None) -> Array:
        """Return f(x) − f*, with the help of ∇f(x) if that is at hand."""
        return column_products(x, self.gradient(x) if gradient is None else gradient) / 2


@dataclass(frozen=True, eq=False)
class Custom(_Preconditioning):
    """A user's function, with the same methods as `Quadratic`."""

    user_gradient: Callable[[Array], Any]
    user_objective: Callable[[Array], Any] | None
    minimizer: Array
    vectorized: bool
    preconditioner: Entries | None = None
    #: A weight decay that the method leaves to its problem, and which the gradient must include.
    decay: float = 0.0

    @property
    def origin(self) -> Array:
        return np.zeros((self.n, 1))

    @property
    def n(self) -> int:
        return len(self.minimizer)

    @property
    def width(self) -> int:
        return max(1, min(BATCH // self.n, BATCH if self.vectorized else 8))

    @property
    def has_values(self) -> bool:
        return self.user_objective is not None

    def gradient(self, x: Array) -> Array:
        gradient = self._call("gradient", self.user_gradient, x, self.n)
        return gradient + self.decay * x if self.decay else gradient

    def project(self, x: Array) -> Array:
        return x

    def offset(self, x: Array) -> Array:
        return x - self.minimizer

    def suboptimality(self, x: Array, gradient: Array | None) -> Array:
        return self._call("objective", self.user_objective, x, 1)[0] - self._least

    def check(self, start: Array) -> None:
        """Refuse a function that fails at the start, which would pass for a divergence."""
        x = np.hstack([*start, self.minimizer])
        values = self.suboptimality(x, None) if self.has_values else 0.0
        if not (np.isfinite(self.gradient(x)).all() and np.isfinite(values).all()):
            raise ValueError(
                "`gradient` or `objective` gives NaN or inf at the start or at the minimizer. "
                "Both must be finite wherever the method goes."
            )

    @cached_property
    def _least(self) -> float:
        return self._call("objective", self.user_objective, self.minimizer, 1).item()

    def _call(self, name: str, function: Any, x: Array, rows: int) -> Array:
        """Copy what goes in and what comes out, since a function may write to either."""
        if self.vectorized:
            return _returned(name, function(x.copy()), (rows, x.shape[1]))
        return np.array([_returned(name, function(point), (rows,)) for point in x.T.copy()]).T


def _returned(name: str, value: Any, shape: tuple[int, ...]) -> Array:
    try:
        array = np.asarray(value)
    except ValueError:  # such as a value together with its gradient
        raise TypeError(
            f"`{name}` returned a ragged {type(value).__name__}; return only the {name}."
        ) from None
    if array.dtype.kind not in "biuf":
        raise TypeError(f"`{name}` returned {value!r}; it must return real numbers.")
    if array.shape != shape and array.squeeze().shape != tuple(k for k in shape if k != 1):
        raise ValueError(
            f"`{name}` returned shape {array.shape} where {shape} was due. It is given one point "
            "like `minimizer`, or with vectorized=True a column for each trial."
        )
    return array.astype(float).reshape(shape)


Landscape = Quadratic | Custom


def landscape(
    method: System | Scheduled, gradient: Any, objective: Any, minimizer: Any, vectorized: bool
) -> Landscape:
    """Return the user's function if one is given, and else the method's quadratic."""
    own, problem = method.method if isinstance(method, System) else None, method.problem
    is_agent = own is not None and own.is_agent
    if gradient is None:
        if objective is not None or minimizer is not None:
            raise ValueError(
                "`objective` and `minimizer` describe your own function, so give its `gradient` "
                "too. Without one the run is on the system's own problem."
            )
        return Quadratic(problem, has_values=not is_agent)
    if is_agent:
        raise ValueError("Agents are coupled by their problem's matrix, and take no `gradient`.")
    if not callable(gradient) or not (objective is None or callable(objective)):
        raise TypeError("`gradient` and `objective` must be functions of a point x.")
    if minimizer is None:
        raise ValueError(
            "Distances are to the minimizer, so give `minimizer=` with `gradient=`. "
            "`scipy.optimize.minimize` can find it."
        )
    point = checks.real_array("minimizer", minimizer)
    if point.squeeze().ndim > 1 or not point.size:
        raise ValueError(f"minimizer has shape {point.shape}; give one point, as a flat list.")
    if (P := problem.preconditioner) is not None and problem.n != point.size:
        raise ValueError(
            f"The preconditioner is for {problem.n:,} coordinates, but `minimizer` has "
            f"{point.size:,}. Build the method on a problem of that size."
        )
    decay = own.decay.weight if own and own.decay and own.decay.in_problem else 0.0
    return Custom(gradient, objective, point.reshape(-1, 1), bool(vectorized), P, decay)
