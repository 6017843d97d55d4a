"""Momentum methods whose parameters change from step to step."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from optlti.analysis.impulse import Response
from optlti.core import checks
from optlti.core.checks import Array
from optlti.core.docstrings import documented
from optlti.core.progress import progress
from optlti.core.value import Value
from optlti.problems.base import Problem
from optlti.problems.entries import MatrixLike
from optlti.problems.quadratic import as_problem
from optlti.spectra.modes import Modes
from optlti.systems.methods import ends
from optlti.systems.minibatch import Batch, Sampling, mean_squares

MAX_STEPS = 20_000_000

#: A constant, the values for k = 0, 1, …, or a function of k: as it is given, and once checked.
Schedule: TypeAlias = ArrayLike | Callable[[int], float]
_Checked: TypeAlias = float | Array | Callable[[int], float]

#: So many pairs of modes are followed at a time, to stay in the cache.
_CHUNK = 4096

#: The most by which the terms of a sum over pairs of modes may cancel.
_CANCELLATION = 1e5


@dataclass(frozen=True, eq=False, repr=False)
class Scheduled:
    """A momentum method on a problem, with parameters that depend on k.

    `scheduled` builds one, and `simulate` runs it. It is not time-invariant, so the other analyses
    do not take it.

    Attributes
    ----------
    problem : Problem
    noise : {"iterate", "gradient"}
        Where the noise enters.
    name : str

    Methods
    -------
    variance_response
        The exact variance, step by step.
    with_minibatch
        The same method under minibatch noise.
    """

    problem: Problem
    parameters: dict[str, _Checked]
    noise: str
    name: str
    batch: Batch | None = None

    #: Time counts steps.
    dt = True

    def __repr__(self) -> str:
        return f"<{self.name} on {self.problem!r}, noise={self.noise!r}>"

    @property
    def sampling(self) -> Sampling | None:
        """The samples and the batches that are drawn from them, if any are."""
        return None if self.batch is None else Sampling(self.problem, self.batch)

    @documented
    def with_minibatch(self, size: int, distinct: bool = False) -> "Scheduled":
        """Return the method whose only noise is that of a batch of a `least_squares` problem.

        Parameters
        ----------
        {batch}

        Returns
        -------
        Scheduled
        """
        batch = Sampling(self.problem, Batch.of(size, distinct)).batch
        return replace(self, noise="gradient", name=batch.named(self.name, self.batch), batch=batch)

    @property
    def order(self) -> int:
        """The number of consecutive iterates that the recurrence needs."""
        momenta = self.parameters["beta"], self.parameters["gamma"]
        return 1 if all(isinstance(one, float) and one == 0 for one in momenta) else 2

    def table(self, steps: int) -> list[Array]:
        """Return α, β and γ for the first `steps` values of k."""
        return [_tabulated(name, value, steps) for name, value in self.parameters.items()]

    def rows(self, steps: int) -> list[list[float | Array]]:
        """Return the matrix of an `Algorithm`, whose entries may have a value for each step."""
        # The last step takes a query too, but nothing comes of it.
        alpha, beta, gamma = (np.append(values, 0) for values in self.table(steps))
        noise, first = -alpha if self.noise == "gradient" else 1.0, 2 - self.order
        shift, newest = [0.0, 1.0, 0.0, 0.0], [-beta, 1 + beta, -alpha, noise]
        query = [-gamma, 1 + gamma, 0.0, 0.0] if gamma.any() else shift
        return [row[first:] for row in [shift, newest, query, shift][first:]]  # type: ignore[index]

    def mean_squares(self, steps: int, state: Array | None = None) -> Array:
        """Return E‖x − x*‖² under a minibatch, from the minimizer or from this `state`."""
        sampling, rows = self.sampling, self.rows(steps)
        assert sampling is not None
        matrices = (
            np.array([[x if isinstance(x, float) else x[k] for x in row] for row in rows])
            for k in range(steps + 1)
        )
        moments = sampling.transient(matrices, self.order, steps, state)
        return mean_squares(moments, sampling.frame.W, steps)

    def variance_response(self, steps: int) -> Response:
        """Return the exact variance of the newest iterate after 0, 1, …, `steps` updates.

        It is the trace of P_k[x, x], where P_{k+1} = A_k P_k A_kᵀ + B_k B_kᵀ from P₀ = 0.

        Parameters
        ----------
        steps : int
            The number of updates.

        Returns
        -------
        Response
            Its `.energy` is the last variance.
        """
        steps = checks.whole("steps", steps, 1, MAX_STEPS)
        problem, table = self.problem, self.table(steps)

        def total(modes: Modes) -> Array:
            return self._by_pairs(modes.values, modes.values.conj(), modes.weights, *table)

        error = None
        if self.batch is not None:
            values = self.mean_squares(steps)
        elif not problem.is_normal:
            values = self._mixed(table)
        elif problem.spectrum.listable:
            values = total(problem.spectrum.modes())
        else:
            values, error = problem.spectrum.sum_curves(total)
        last = Value(values[-1]) if error is None else Value(values[-1], "estimate", error[-1])
        times = np.arange(steps + 1.0)
        return Response(self, times, values[None], ["variance"], "variance", last, error)

    def _mixed(self, table: list[Array]) -> Array:
        """Go by pairs of modes if the eigenvectors are well-conditioned, and else as a whole."""
        problem, P = self.problem, self.problem.preconditioner
        checks.fits("The covariance of the state", 16 * problem.n**2, "Estimate it by `simulate`.")
        B = problem.project(np.eye(problem.n))
        B = B if P is None or self.noise != "gradient" else P @ B
        if problem.similarity is not None:
            (modes, V), along = problem.eigenbasis(), problem.inverse_eigenbasis() @ B
            weights = (along @ along.conj().T) * (V.T @ V.conj())
            if abs(weights).sum() < _CANCELLATION * abs(weights.sum()):
                (i, j), lam = np.triu_indices(len(modes)), modes.values
                return self._by_pairs(lam[i], lam[j].conj(), weights[i, j] * (2 - (i == j)), *table)
        return self._as_a_whole(B, *table)

    @np.errstate(over="ignore", invalid="ignore")
    def _as_a_whole(self, B: Array, alpha: Array, beta: Array, gamma: Array) -> Array:
        """Follow the covariance of x and v = x − x₋ in the problem's own coordinates."""
        problem, noise, total = self.problem, B @ B.T, np.r_[0, np.full(len(alpha), np.inf)]
        xx, vx, vv = np.zeros((3, *noise.shape))

        def step(x: Array, v: Array) -> Array:
            pull = problem.project(problem.apply(x + gamma[k] * v if gamma[k] else x))
            return beta[k] * v - alpha[k] * pull

        for k in progress(range(len(alpha)), "variance"):
            moved = step(xx, vx)
            vv = step(moved.T, step(vx.T, vv).T)
            # An unsymmetric part, which rounding leaves, would grow.
            vv = (vv + vv.T) / 2 + noise * (alpha[k] ** 2 if self.noise == "gradient" else 1)
            vx = moved + vv
            xx += moved + moved.T + vv
            if not np.isfinite(variance := xx.trace()):
                break
            total[k + 1] = variance
        return total

    @np.errstate(over="ignore", invalid="ignore")
    def _by_pairs(
        self, a: Array, b: Array, weights: Array, alpha: Array, beta: Array, gamma: Array
    ) -> Array:
        """Return Σ weight·E[x_a·x_b] over pairs of eigenvalues a and b under one noise.

        The state is x and v = x − x₋, in which a slow mode does not cancel.
        """
        total = np.zeros(len(alpha) + 1)
        noise = alpha**2 if self.noise == "gradient" else np.ones(len(alpha))
        starts = range(0, len(a), _CHUNK)
        with progress(None, "variance", len(starts) * len(alpha)) as bar:
            for chunk in (slice(start, start + _CHUNK) for start in starts):
                pair = np.array([a[chunk], b[chunk]])
                xx, vv, vx = 0 * pair[0], 0 * pair[0], 0 * pair  # vx is v_a·x_b, and v_b·x_a
                for k in range(len(alpha)):
                    pull = alpha[k] * pair
                    keep = beta[k] - pull * gamma[k]
                    moved = keep * vx - pull * xx
                    vv = keep[1] * (keep[0] * vv - pull[0] * vx[1]) - pull[1] * moved[0] + noise[k]
                    vx = moved + vv
                    xx += moved[0] + vx[1]
                    total[k + 1] += (weights[chunk] @ xx).real
                    bar.update()
        return np.where(np.isfinite(total), total, np.inf)


def _tabulated(name: str, value: _Checked, steps: int) -> Array:
    if callable(value):
        return np.array([checks.real(f"{name}({k})", value(k)) for k in range(steps)])
    if isinstance(value, float):
        return np.broadcast_to(value, steps)
    if len(value) < steps:
        raise ValueError(
            f"{name} lists {len(value):,} values, too few for {steps:,} steps. Give one for each "
            "step, or a function of k."
        )
    return value[:steps]


def _parameter(name: str, value: Any) -> _Checked:
    if callable(value):
        return value
    if not np.iterable(value):
        return checks.real(name, value)
    values = checks.real_array(name, value)
    if values.ndim != 1:
        raise ValueError(f"{name} has shape {values.shape}; give a flat list, one value a step.")
    return values


@documented
def scheduled(
    problem: Problem | MatrixLike,
    alpha: Schedule,
    beta: Schedule = 0.0,
    gamma: Schedule = 0.0,
    *,
    noise: str = "iterate",
    name: str | None = None,
) -> Scheduled:
    """Return x⁺ = x + β_k v − α_k ∇f(x + γ_k v) + w, with v = x − x₋, for `simulate`.

    The updates are counted from k = 0. Such a method is not time-invariant, so it has no poles
    or norms.

    Parameters
    ----------
    {problem}
    alpha, beta, gamma : float, array_like or callable
        The step size, the momentum, and how far ahead the gradient is taken. Each is a constant, a
        list with one value for each step, or a function of k.
    {noise} {name}

    Returns
    -------
    Scheduled
        Its ``.variance_response(steps)`` is the exact variance at each step on the quadratic,
        and ``.with_minibatch(size)`` draws batches of a `least_squares` problem.

    See Also
    --------
    momentum : The same with constant parameters, for every analysis.

    Examples
    --------
    >>> averaging = ol.scheduled([[1]], lambda k: 1 / (k + 1), noise="gradient")
    >>> np.array(averaging.variance_response(4).outputs).round(4)
    array([0.    , 1.    , 0.5   , 0.3333, 0.25  ])
    """
    given = {"alpha": alpha, "beta": beta, "gamma": gamma}
    parameters = {key: _parameter(key, value) for key, value in given.items()}
    checks.option("noise", noise, ("iterate", "gradient"))
    return Scheduled(as_problem(problem), parameters, noise, str(name or "scheduled"))


def _growing_momentum(k: int) -> float:
    return (k - 1) / (k + 2)


@documented
def scheduled_nesterov(
    problem: Problem | MatrixLike,
    *,
    alpha: Schedule | None = None,
    noise: str = "iterate",
    name: str | None = None,
) -> Scheduled:
    """Return Nesterov's method for merely convex f, with β_k = γ_k = (k − 1)/(k + 2).

    From rest, x₀ = x₁, and with α = 1/L, it has f(x_k) − f* ≤ 2L‖x₀ − x*‖²/k².

    Parameters
    ----------
    {problem}
    alpha : float, array_like or callable, optional
        The step size: a constant, a list with one value for each step, or a function of k. The
        default is 1/L.
    {noise} {name}

    Returns
    -------
    Scheduled
        For `simulate`, and with its own ``.variance_response(steps)``.

    See Also
    --------
    nesterov : With a constant momentum, for strongly convex f.

    Examples
    --------
    >>> method = ol.scheduled_nesterov(ol.spectrum([0.01, 1]))
    >>> run = ol.simulate(method, 20, start=[1, 0], sigma=0)
    >>> bool(run.objective[20] <= 2 / 20**2)
    True
    """
    problem, beta = as_problem(problem), _growing_momentum
    alpha = 1 / float(ends(problem)[1]) if alpha is None else alpha
    return scheduled(problem, alpha, beta, beta, noise=noise, name=name or "Nesterov (scheduled)")
