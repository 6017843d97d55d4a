"""The entry point: check the arguments, choose the length of the run, and run it."""

from collections.abc import Callable
from concurrent.futures import Executor

import numpy as np
from numpy.typing import ArrayLike

from optlti.core import checks
from optlti.core.checks import Array
from optlti.core.docstrings import documented
from optlti.core.progress import check_executor
from optlti.simulation import signals
from optlti.simulation.iteration import Iteration
from optlti.simulation.landscapes import Custom, landscape
from optlti.simulation.length import as_found, enough_steps, time_scale
from optlti.simulation.minimizer import check_minimizer
from optlti.simulation.randomness import Gaussian
from optlti.simulation.recurrence import Recurrence
from optlti.simulation.results import Simulation
from optlti.simulation.schedules import MAX_STEPS, Scheduled
from optlti.simulation.trials import Experiment
from optlti.systems.system import System, own_system

MAX_TRIALS = 10_000_000

#: The most numbers that a run updates, steps × trials × n × states: a day or more on one core.
MAX_WORK = 1e13


@documented
def simulate(
    system: System | Scheduled,
    steps: int | None = None,
    *,
    trials: int | None = None,
    start: ArrayLike | None = None,
    sigma: float = 1.0,
    shuffle: bool = False,
    seed: int = 0,
    burn_in: int | None = None,
    gradient: Callable[[Array], ArrayLike] | None = None,
    minimizer: ArrayLike | None = None,
    objective: Callable[[Array], ArrayLike] | None = None,
    vectorized: bool = False,
    keep: bool = False,
    executor: Executor | None = None,
) -> Simulation:
    """Run ξ⁺ = Aξ + Bg ∇f(y) + Bw w with Gaussian noise w ~ N(0, σ²I), many trials at once.

    A system `with_minibatch` draws real batches of its samples in place of w.

    Parameters
    ----------
    system : System or Scheduled
        Any discrete method or agents. It runs on its own problem, unless `gradient` is given.
    steps : int, optional
        The number of updates; by default enough to converge, and to estimate the variance.
    trials : int, optional
        64 by default, or 1 without noise.
    start : array_like, optional
        One point to start from at rest, or the consecutive iterates, oldest first.
        The default is the minimizer. For `sgd` and `quasi_hyperbolic` these are values of the
        parameter θ, and at rest the momentum buffer is empty. A loop or an agent takes one
        point, or a row for each of its states; any feedthrough acts on it from step 0.
    sigma : float
        The standard deviation of each entry of w. Zero runs without noise, or on all the samples.
    shuffle : bool
        Whether the minibatches run through the samples in a new order each epoch. The last batch
        of an epoch takes what is left. Such a run has no `.prediction`.
    seed : int
        The same seed gives the same run.
    burn_in : int, optional
        The step from which `.variance` is averaged; by default halfway, if that is late enough.
    gradient, minimizer, objective : callable, array_like and callable, optional
        Your own ∇f, the x* that distances are to, and if its values are wanted, f. An x* at
        which ∇f, with any weight decay, is far from zero is refused.
    vectorized : bool
        Whether those functions take an array with a column for each trial, not one point.
    keep : bool
        Whether to keep the iterates of the first trial as `.path`.
    {executor}

    Returns
    -------
    Simulation
        With `.distance`, `.objective`, `.mean_square` and its `.prediction` at each step, the
        steady `.variance` with its 95% `.error`, `.diverged` and `.plot()`. `.distance`,
        `.objective` and `.path` hold the start, and then an entry for each update.

    See Also
    --------
    variance_response : The exact variance at each step on a quadratic, without a run.
    scheduled : A method whose parameters change with k.

    Examples
    --------
    >>> hb = ol.heavy_ball(ol.torus(8, dim=2))
    >>> J = ol.simulate(hb).variance
    >>> abs(J - ol.variance(hb)) < 2 * J.error < 0.03 * J
    True
    >>> ol.simulate(ol.gradient_descent([[1]], alpha=0.5), 3, start=8, sigma=0).distance
    array([8., 4., 2., 1.])
    >>> ol.simulate(ol.heavy_ball([[1]], alpha=0.5, beta=0.5), 1, start=8, sigma=0).distance
    array([8., 8., 4.])
    """
    method = system if isinstance(system, Scheduled) else own_system(system, "simulate")
    if not method.dt:
        raise ValueError(
            "A flow has no iteration to run. Simulate a discrete method, or use "
            "`variance_response` and `hump`, which are exact for a flow."
        )
    f = landscape(method, gradient, objective, minimizer, vectorized)
    order = method.order if isinstance(method, Scheduled) else method.algorithm.order
    checks.fits("The state", (order + 8) * f.n, "Use the analyses, which need no iterates.")
    source = signals.randomness(method, f, sigma, shuffle)
    check_executor(executor)
    trials = checks.whole(
        "trials", (64 if source.sigma else 1) if trials is None else trials, 1, MAX_TRIALS
    )
    states = max(order * f.n, source.cost)
    if steps is not None:
        steps = checks.whole("steps", steps, 1, MAX_STEPS)
        _check_work(steps, trials, states)
    elif isinstance(method, Scheduled):
        raise ValueError("A schedule has no rate to choose the length of a run by; give `steps`.")
    iteration = Iteration.of(Recurrence.of(method, steps or 0), f, start, signals.view(method, f))
    scale = time_scale(method, f, source)
    if steps is None:
        assert isinstance(method, System)
        steps = enough_steps(method, iteration, scale, trials, source)
        _check_work(steps, trials, states)
    if keep:
        length = (len(iteration.history) + steps + 1) * len(iteration.recurrence.iterate)
        checks.fits("The path", length * f.n, "Take fewer steps, or keep=False.")
    first = steps // 2 if burn_in is None else checks.whole("burn_in", burn_in, most=steps - 1)
    edges, seed = scale.edges(first, steps, trials), checks.whole("seed", seed)
    experiment = Experiment(iteration, steps, trials, source, seed, edges, bool(keep))
    if isinstance(f, Custom) and isinstance(source, Gaussian):
        with np.errstate(all="ignore"):
            f.check(iteration.points)
            check_minimizer(method, iteration, f, source.size)
    tally = experiment.run(executor)
    if source.sigma and burn_in is None and first >= scale.burn_in(1):
        scale = as_found(scale, method, iteration, float(tally.means[0, first:].mean()))
    return Simulation(method, experiment, tally, scale if burn_in is None else None)


def _check_work(steps: int, trials: int, states: int) -> None:
    if (work := steps * trials * states) > MAX_WORK:
        raise ValueError(
            f"steps × trials × states is {steps:,} × {trials:,} × {states:,} = {work:.3g}, past "
            f"the limit of {MAX_WORK:g}. Take fewer `steps` or `trials`; `variance` and "
            "`variance_response` are exact and need no run."
        )
