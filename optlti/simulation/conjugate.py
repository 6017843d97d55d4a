"""Conjugate gradient, the baseline that no first-order method beats on a quadratic."""

import numpy as np
from numpy.typing import ArrayLike

from optlti.core import checks
from optlti.core.docstrings import documented
from optlti.core.progress import progress
from optlti.problems.base import Problem
from optlti.problems.entries import MatrixLike
from optlti.problems.quadratic import as_problem
from optlti.simulation.iteration import given_points
from optlti.simulation.landscapes import Quadratic
from optlti.simulation.results import Trajectory
from optlti.simulation.schedules import MAX_STEPS


@documented
def conjugate_gradient(
    problem: Problem | MatrixLike, steps: int, *, start: ArrayLike, keep: bool = False
) -> Trajectory:
    """Run conjugate gradient, whose x_k minimizes f over x₀ + span(g₀, Qg₀, …, Qᵏ⁻¹g₀).

    Its coefficients depend on the iterates, so it is no linear system, and it runs without noise.
    On a problem with a preconditioner it is the preconditioned method.

    Parameters
    ----------
    {problem}
    steps : int
        The number of updates.
    start : array_like
        The point x₀.
    keep : bool, optional
        Whether to keep the iterates as `.path`.

    Returns
    -------
    Trajectory
        With `.distance`, `.objective` and `.plot()`.

    See Also
    --------
    simulate : With ``sigma=0``, the same curves for any other method.

    Examples
    --------
    >>> ol.conjugate_gradient([[1, 0], [0, 4]], 2, start=[4, 1]).objective.round(12)
    array([10. ,  3.6,  0. ])
    """
    f = Quadratic(as_problem(problem))
    if not f.has_values:
        raise ValueError(
            f"Conjugate gradient needs a symmetric matrix, but {f.problem!r} is the gradient of no "
            "f. Use `simulate` with a method such as `gradient_descent`."
        )
    steps = checks.whole("steps", steps, 1, MAX_STEPS)
    kept = (steps + 1) * bool(keep)
    checks.fits("The iterates", (kept + 8) * f.n, "Take a smaller problem, or keep=False.")
    (x,) = given_points(start, f, 1, spare=False)
    distance, objective, path = np.zeros(steps + 1), np.zeros(steps + 1), np.zeros((kept, f.n))
    # In units of the start and of L, no product leaves the range of a float.
    x = x - f.origin
    unit, L = abs(x).max() or 1.0, f.problem.L
    x = x / unit
    residual = -f.gradient(x) / L
    direction = f.preconditioned(residual)
    size = first = np.vdot(residual, direction)
    for k in progress(range(steps + 1), "conjugate gradient"):
        distance[k] = np.linalg.norm(x) * unit
        objective[k] = f.suboptimality(x, None)[0] * unit * unit
        path[k : k + 1] = x.T * unit
        if size <= max(1e-150 * first, 1e-280):
            distance[k:], objective[k:], path[k:] = distance[k], objective[k], x.T * unit
            break
        curved = f.gradient(direction) / L
        alpha = size / np.vdot(direction, curved)
        x, residual = f.project(x + alpha * direction), f.project(residual - alpha * curved)
        steepest, before = f.preconditioned(residual), size
        size = np.vdot(residual, steepest)
        direction = steepest + size / before * direction
    path += f.origin.T
    return Trajectory("conjugate gradient", distance, objective, path if keep else None)
