"""The test that the point which a user calls the minimizer is one."""

import math

import control as ct
import numpy as np

from optlti.core.checks import Array
from optlti.problems.base import Problem
from optlti.problems.preconditioned import Preconditioned
from optlti.simulation.iteration import Iteration
from optlti.simulation.landscapes import Custom
from optlti.simulation.schedules import Scheduled
from optlti.systems.system import System

#: The minimizer may be off by this share of the run's length scale.
TOLERANCE = 3e-3

#: With their default tolerances, SciPy's solvers leave a gradient with entries up to about this.
SOLVER_RESIDUAL = 1e-3

#: A gradient that may be random, as a minibatch's is, is drawn this many times.
DRAWS = 32


def check_minimizer(
    method: System | Scheduled, iteration: Iteration, f: Custom, noise: float
) -> None:
    """Refuse a minimizer whose gradient is more than a short step downhill can change it by.

    That compares the gradient with itself, so the units of f do not matter. Along a flat valley a
    solver stops farther off, so what it leaves passes too, in units where that is small.
    `noise` is the typical norm of the noise.
    """
    x, decay = f.minimizer, weight_decay(method)

    def gradient(point: Array) -> Array:
        return f.gradient(point) + decay * point

    residual = gradient(x)
    size, scale = _norm(residual), _length_scale(iteration, x, noise)

    left, steepest = SOLVER_RESIDUAL * math.sqrt(f.n), _curvature(method.problem) * scale
    if size == 0 or (size <= min(left, TOLERANCE * steepest) and left < steepest / 10):
        return

    def vanishes_nearby(share: float) -> bool:
        change = gradient(x - residual / size * (share * scale)) - residual
        return _norm(change) * (TOLERANCE / share) >= size

    def is_noise() -> bool:
        draws = gradient(np.repeat(x, DRAWS, axis=1))
        mean = draws.mean(axis=1, keepdims=True)
        return _norm(mean) <= _norm(draws - mean) / math.sqrt(DRAWS)

    # The longer step finds the curvature of an f that is flat at its minimizer, as x⁴ is.
    if vanishes_nearby(TOLERANCE) or is_noise() or vanishes_nearby(0.2):
        return
    what = "The gradient plus the weight decay" if decay or f.decay else "The gradient"
    raise ValueError(
        f"{what} has norm {size:.3g} at `minimizer`, so the method does not come to rest there. "
        "Give the point where it is zero; `scipy.optimize.minimize` with a small `tol` finds it."
    )


def _curvature(problem: Problem) -> float:
    """Return about the largest eigenvalue of the Hessian, which a preconditioner hides."""
    if isinstance(problem, Preconditioned):
        return abs(problem.hessian).sum(axis=1).max()
    return problem.L


def weight_decay(method: System | Scheduled) -> float:
    """Return the d for which the method rests where ∇f(x) + dx = 0; a filter's gain rescales it."""
    if isinstance(method, Scheduled) or not (decay := method.method.decay) or decay.in_problem:
        return 0.0
    return float(1 / np.abs(ct.dcgain(method.loop())))


def _length_scale(iteration: Iteration, x: Array, noise: float) -> float:
    """Return how far the start or the noise takes a run from x, but no less than a solver needs.

    A solver finds x to a few decimal places, or a large x to about seven digits.
    """
    away = max(_norm(point - x) for point in iteration.points)
    root, size = math.sqrt(len(x)), _norm(x)
    noise *= iteration.recurrence.noise_gain
    return max(max(away, noise) or 1.0, min(size, root), 1e-4 * size)


def _norm(values: Array) -> float:
    return float(np.hypot.reduce(abs(values), axis=None))
