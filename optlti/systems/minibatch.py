"""Batches of a problem's samples, and the moments of a method that draws them, step by step."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np

from optlti.core import checks
from optlti.core.checks import Array
from optlti.core.progress import progress
from optlti.problems.base import Problem
from optlti.problems.samples import Scatter
from optlti.systems.feedback import Feedback

#: The most operations for the moments on their way: some minutes on one core.
MAX_WORK = 1e13


@dataclass(frozen=True)
class Batch:
    """So many samples, drawn afresh at each step; if `distinct`, none twice within a step."""

    size: int
    distinct: bool = False

    @classmethod
    def of(cls, size: int, distinct: bool) -> Self:
        """Return the batch that a user asks for."""
        if not isinstance(distinct, bool | np.bool_):
            raise TypeError(f"distinct must be True or False, not {distinct!r}.")
        return cls(checks.whole("The batch size", size, 1), bool(distinct))

    def named(self, name: str, earlier: "Batch | None") -> str:
        """Return the name of a method with this batch, in place of an `earlier` one."""
        name = name.replace(f", batch {earlier.size}", "") if earlier else name
        return f"{name}, batch {self.size}"

    def __str__(self) -> str:
        return f"minibatch of {self.size:,}" + " distinct" * self.distinct

    def share(self, count: int) -> float:
        """Return its covariance over that of one of `count` samples."""
        return ((count - self.size) / max(count - 1, 1) if self.distinct else 1) / self.size


class Whitening:
    """The modes of a problem in the coordinates u of x = x* + Wu, in which the Hessian is I."""

    def __init__(self, problem: Problem) -> None:
        assert problem.samples is not None
        remedy = "Use fewer features, or `simulate` with `steps`."
        checks.fits("The second moments under a minibatch", 25 * problem.n**2, remedy)
        self.modes, V = problem.eigenbasis()
        root = np.sqrt(self.modes.values)
        self.W, self.inverse = V / root, problem.inverse_eigenbasis() * root[:, None]
        self.scatter = Scatter(problem.samples, self.W, problem.preconditioner is None)
        self.feedback = Feedback(self.scatter, self.modes.values)


#: A search over a method's parameters builds many systems on one problem.
_WHITENED: WeakKeyDictionary[Problem, Whitening] = WeakKeyDictionary()


class Sampling:
    """A problem with samples, and the batches that are drawn from them."""

    def __init__(self, problem: Problem, batch: Batch) -> None:
        if problem.samples is None:
            raise ValueError(
                f"{problem!r} has no samples to draw a minibatch from. Build the problem with "
                '`least_squares(X, y)`, or model the noise with noise="gradient" and `with_noise`.'
            )
        if batch.size > (count := len(problem.samples)):
            raise ValueError(
                f"A batch of {batch.size:,} is larger than the data, which has {count:,} samples. "
                "Give a smaller size."
            )
        self._problem, self.samples, self.batch = problem, problem.samples, batch
        self.share = batch.share(count)

    @cached_property
    def frame(self) -> Whitening:
        """The coordinates in which the moments are found."""
        if self._problem not in _WHITENED:
            _WHITENED[self._problem] = Whitening(self._problem)
        return _WHITENED[self._problem]

    def most_steps(self, order: int) -> int:
        """Return for how many steps the moments of a method can be followed one by one."""
        n = self._problem.n
        checks.fits("The moments of the state", 5 * (n * order + n) ** 2, "Use `simulate`.")
        return int(MAX_WORK / (2 * n * n * (len(self.samples) + order**3) + 4e6))

    def transient(
        self, matrices: Iterable[Array], order: int, last: int, state: Array | None = None
    ) -> Iterator[Array]:
        """Yield E[zzᵀ] in the `frame` after 0, 1, …, `last` updates.

        Each update has the matrix of an `Algorithm`, in floats. The rows of `state` are the states
        at the start, less those at rest at the minimizer.
        """
        n = self._problem.n
        if last > (most := self.most_steps(order)):
            raise ValueError(
                f"These moments under a minibatch have to be followed step by step, and {last:,} "
                f"steps are past the limit of {most:,} for this problem. Ask for fewer; `variance` "
                "gives the steady state."
            )
        scatter, lam = self.frame.scatter, self.frame.modes.values
        mean = np.zeros((order, n)) if state is None else state @ self.frame.inverse.T
        # The moments of the state and, last, of the gradient or the output; a matrix for each two.
        M, half = np.zeros((2, order + 1, order + 1, n * n))
        each, squares = M.reshape(order + 1, order + 1, n, n), np.outer(lam, lam)
        for _, S in zip(progress(range(last + 1), "moments"), matrices, strict=False):
            query, update = S[order, :order], S[np.r_[:order, -1], : order + 1]
            with_query = (query @ M[:order, :order]).reshape(order, n, n)
            P, centre = np.tensordot(query, with_query, 1), query @ mean
            noise = scatter.at(centre) if centre.any() else scatter.at_minimizer
            np.multiply(P + self.share * (noise + scatter.added(P)), squares, out=each[-1, -1])
            np.multiply(with_query, lam, out=each[:-1, -1])
            mirrored = (query @ M[:order, :order].swapaxes(0, 1)).reshape(order, n, n)
            np.multiply(mirrored, lam[:, None], out=each[-1, :-1])
            np.matmul(update, M, out=half)
            np.matmul(update, half.reshape(order + 1, -1), out=M.reshape(order + 1, -1))
            moved = update @ np.vstack([mean, lam * centre])
            yield each[-1, -1] + np.outer(moved[-1], moved[-1])
            mean = moved[:-1]


def mean_squares(moments: Iterable[Array], C: Array, last: int) -> Array:
    """Return E‖Cz‖² from the moments of z up to step `last`; past an overflow it is infinite."""
    curve, weights = [], C.T @ C
    with np.errstate(over="ignore", invalid="ignore"):
        for Y in moments:
            if not math.isfinite(value := np.vdot(weights, Y)):
                break
            curve.append(max(value, 0))
    return np.r_[curve, np.full(last + 1 - len(curve), np.inf)]
