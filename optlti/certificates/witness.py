"""A function of the class on which a method comes near its bound, and the run that shows it.

The solver's dual suggests points, gradients and values that need not quite fit any function. So
they only shape one that is in the class by construction, and the method is then run on that.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.optimize

from optlti.certificates.course import Course
from optlti.certificates.horizon import Horizon, Proposal
from optlti.core.checks import Array
from optlti.core.progress import progress

#: The weight of the rows by which least squares stands in for a constraint and a linear cost.
STIFFNESS = 1e4

#: A run may be this many times as long as its sketch.
OVERRUN = 20


class Sketch(NamedTuple):
    """A run that is nearly possible, with one row for each vector."""

    start: Array
    points: Array
    gradients: Array
    errors: Array
    values: Array


def reached(horizon: Horizon, proposal: Proposal) -> Array:
    """Return ‖x_k‖ along a real run, to the one step that `horizon` bounds or beyond."""
    sketch = sketched(horizon, proposal)
    return run(horizon.course, sketch, interpolant(sketch))


def sketched(horizon: Horizon, proposal: Proposal) -> Sketch:
    """Join the windows of the dual, turning each so that it agrees with the one before."""
    window, count = horizon.window.rounded(), horizon.window.memory + 1
    (first,) = _factors(proposal.starts.quadratic)
    first = np.pad(first, [(0, 0), (0, len(window.output) - len(first))])
    vectors = [horizon.starts.embedding.astype(float) @ first]
    for factor in _factors(proposal.links.quadratic[::-1]):
        shared = (window.state + window.change) @ vectors[-1]
        left, _, right = np.linalg.svd((window.state @ factor).T @ shared)
        vectors.append(factor @ left @ right)

    def along(signals: Array) -> Array:
        """Take all the steps of the first window, and the last step of each other."""
        return np.concatenate([signals[0], *signals[1:, -1:]])

    signals = window.points, window.gradients, window.errors
    values = np.vstack([proposal.starts.values, proposal.links.values[::-1]])
    start = first[: horizon.course.starts.shape[1]]
    y, h, d = (along(rows[:count] @ np.array(vectors)) for rows in signals)
    return Sketch(start, y, h, d, along(values))


def _factors(grams: Array) -> Array:
    values, vectors = np.linalg.eigh(grams)
    return vectors * np.sqrt(np.maximum(values, 0))[:, None]


def interpolant(sketch: Sketch) -> Callable[[Array], Array]:
    """Return ∇φ for a convex, 1-smooth φ that is least at 0, and fits the sketch if any φ does.

    The conjugate of such a φ is ‖h‖²/2 plus a convex function. Here that is the convex hull of
    the values that it should take, with a stiff penalty for weights that do not sum to 1.
    """
    y, h = sketch.points, sketch.gradients
    size = float(np.linalg.norm(h, axis=1).max()) or 1.0
    heights = np.maximum((h * (y - h / 2)).sum(axis=1) - sketch.values, 0) / size**2
    columns = np.vstack([h.T / size, heights / STIFFNESS, np.full(len(h), STIFFNESS)])
    columns = np.column_stack([columns, np.eye(len(columns))[-1] * STIFFNESS])

    def gradient(point: Array) -> Array:
        wanted = np.r_[point / size, -STIFFNESS, STIFFNESS]
        weights, _ = scipy.optimize.nnls(columns, wanted, maxiter=100 + 30 * len(h))
        return weights[:-1] @ h

    return gradient


def run(course: Course, sketch: Sketch, gradient: Callable[[Array], Array]) -> Array:
    """Return ‖x_k‖ from the sketch's start, with its errors cut to the length that is allowed.

    A run that is still moving away when the sketch ends goes on without errors until it turns.
    """
    method, n = course.method, course.method.order
    matrix, row = method.matrix[: n + 1, : n + 1].astype(float), course.rows[-1].astype(float)
    error_input = method.error_input[:n].astype(float) * course.error
    share = float(method.m / method.L)
    state = course.starts.astype(float) @ sketch.start / (np.linalg.norm(sketch.start) or 1)
    iterates = list(course.rows.astype(float) @ state)
    for k in progress(range(OVERRUN * len(sketch.points)), "worst run"):
        if k >= len(sketch.points) and np.linalg.norm(iterates[-1]) <= np.linalg.norm(iterates[-2]):
            break
        y = matrix[n, :n] @ state
        h = gradient(y)
        state = matrix[:n] @ np.vstack([state, h])
        if k < len(sketch.errors) and (length := np.linalg.norm(sketch.errors[k])):
            allowed = np.linalg.norm(h + (y - h) * share)
            state += np.outer(error_input, sketch.errors[k] * min(1, allowed / length))
        iterates.append(row @ state)
    return np.linalg.norm(iterates, axis=1)
