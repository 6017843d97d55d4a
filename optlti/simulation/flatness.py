"""The search for a direction along which a user's function is flatter than its problem says."""

import math
from collections import deque

import numpy as np

from optlti.simulation.iteration import Iteration
from optlti.simulation.minimizer import DRAWS, weight_decay
from optlti.simulation.randomness import Gaussian
from optlti.simulation.steady import TimeScale
from optlti.systems.system import System


def least_curvature(system: System, iteration: Iteration, scale: TimeScale, spread: float) -> float:
    """Return the curvature along what is left of a random start once the rate says that none is.

    It is that of chords through the minimizer, as long as the `spread` of a run in one coordinate
    and in all. The steepest counts, so neither a random gradient nor a flat spot passes for a
    valley. It is infinite if no direction is left.
    """
    f, random = iteration.f, np.random.default_rng(0)
    start = f.minimizer[:, 0] + random.normal(0, spread / math.sqrt(f.n), f.n)
    quiet = Gaussian(f.n, system.algorithm.widths[1], 0.0).draws(random, 1)
    run = Iteration.of(iteration.recurrence, f, start, iteration.view).run
    left = f.offset(deque(run(scale.burn_in(f.n), 1, *quiet), maxlen=1)[0][0])
    if not 0 < (size := np.linalg.norm(left)) < math.inf:
        return math.inf
    lengths = np.repeat([spread, spread / math.sqrt(f.n)], DRAWS // 2)
    chords = left / size * lengths
    change = f.gradient(f.minimizer + chords) - f.gradient(f.minimizer - chords)
    slopes = left.T @ f.preconditioned(change) / (2 * size * lengths)
    return float(slopes.max()) + weight_decay(system)
