"""How long a method remembers, and so how long a run must be."""

import math
from dataclasses import replace
from typing import TypeGuard

import numpy as np

from optlti.analysis.rate import slowest
from optlti.analysis.settling import settling_time
from optlti.analysis.variance import variance
from optlti.core.checks import RoundingError
from optlti.problems.interval import interval
from optlti.simulation.flatness import least_curvature
from optlti.simulation.iteration import Iteration
from optlti.simulation.landscapes import Custom, Landscape
from optlti.simulation.randomness import Minibatches, Randomness
from optlti.simulation.schedules import MAX_STEPS, Scheduled
from optlti.simulation.steady import FORGETTING, TimeScale
from optlti.systems.modal import ModalForm
from optlti.systems.system import System

#: A run longer than this is made only if its length is asked for.
MAX_DEFAULT_STEPS = 1_000_000

#: Up to this many states, the time that a disturbance takes to cross a network is worked out.
_SETTLED_STATES = 600

#: Up to this many features the rate under a minibatch is quick beside a run, and up to the second
#: its stability is.
_RATED_FEATURES, _TESTED_FEATURES = 100, 500

#: A run of the default length still serves a function whose time constant is so many times longer.
_SPARE = 4


def _on_interval(system: System, m: float | None = None) -> System:
    """Return the bare method on every quadratic with the system's L, and its m or another."""
    problem = interval(m or system.problem.m, system.problem.L)
    return System(replace(system.method, decay=None), problem, system.name)


def _time_constant(system: System) -> float:
    return 1 / max(abs(slowest(system).value), 1e-100)


def _has_class(method: System | Scheduled, f: Landscape) -> TypeGuard[System]:
    """Whether it runs on a user's function, of which the problem gives the m and L."""
    if not (isinstance(f, Custom) and isinstance(method, System)):
        return False
    return isinstance(method.form, ModalForm) and not _is_defective(method)


def _is_defective(system: System) -> bool:
    """Whether its eigenvectors barely span, so that a disturbance may long outlive the rate."""
    return not system.problem.is_normal and system.problem.similarity is None


def stability_model(system: System, source: Randomness) -> System:
    """Return the system whose stability and rate are those of the run, as far as is known."""
    afresh = isinstance(source, Minibatches) and not source.shuffle
    return system if afresh and system.problem.n <= _TESTED_FEATURES else system.mean


def time_scale(method: System | Scheduled, f: Landscape, source: Randomness) -> TimeScale:
    """On a user's function, the slowest quadratic of the class stands in for the slowest mode."""
    if isinstance(method, Scheduled):
        return TimeScale(method.order, MAX_STEPS, source.period)
    system = stability_model(method, source) if f.n <= _RATED_FEATURES else method.mean
    if _has_class(system, f):
        system = _on_interval(system)
    time = _time_constant(system)
    if system.nstates <= _SETTLED_STATES and system.is_stable and _is_defective(system):
        try:
            time = max(time, settling_time(system, math.exp(-FORGETTING)) / FORGETTING)
        except RoundingError:  # as if each state held a disturbance in turn
            time *= system.nstates
    return TimeScale(system.algorithm.order, time, source.period)


def as_found(
    scale: TimeScale, method: System | Scheduled, iteration: Iteration, square: float
) -> TimeScale:
    """Return a longer scale if a user's function is too flat where a run has this mean square."""
    if not (_has_class(method, iteration.f) and 0 < square < math.inf):
        return scale
    with np.errstate(all="ignore"):
        least, m = least_curvature(method, iteration, scale, math.sqrt(square)), method.problem.m
    if not least < m / 2:
        return scale
    time = _time_constant(_on_interval(method, max(least, 1e-9 * m)))
    cause = f"Along one direction f has curvature {least:.2g}, below the problem's m of {m:.3g}. "
    return replace(scale, time=time, cause=cause) if time > _SPARE * scale.time else scale


def enough_steps(
    method: System, iteration: Iteration, scale: TimeScale, trials: int, source: Randomness
) -> int:
    """Return twice the burn-in, or without noise the steps that gain about eight digits."""
    system = stability_model(method, source)
    if not system.is_stable:
        return scale.order + math.ceil(min(30 * scale.time, 1000))
    if system.nstates > _SETTLED_STATES and _is_defective(system):
        raise ValueError(
            f"On {system.problem!r} a disturbance travels for longer than the rate tells. Say how "
            "many `steps` to run; `settling_time` helps to choose."
        )
    steps = scale.burn_in(1e11)
    if source.sigma and not (isinstance(source, Minibatches) and source.samples.is_fitted):
        excess = _overshoot(method, iteration, scale, source)
        steps = 2 * max(scale.burn_in(100 * max(excess, 1)), scale.stretch * math.ceil(16 / trials))
    if steps > MAX_DEFAULT_STEPS:
        raise ValueError(
            f"This method needs about {steps:.3g} steps to settle. Say how many to run with "
            f"`steps`, up to {MAX_STEPS:,}; `variance` and `hump` are exact and need no run."
        )
    return steps


def _overshoot(system: System, iteration: Iteration, scale: TimeScale, source: Randomness) -> float:
    """Return about how far the square of the start's transient rises over the steady state."""
    f, problem = iteration.f, system.problem
    away = max(float(np.hypot.reduce(abs(f.offset(x)))[0]) for x in iteration.points)
    if not away:
        return 0.0
    if isinstance(source, Minibatches) and problem.n > _TESTED_FEATURES:
        return 1e6
    if system.wiring.noise.is_identity and problem.is_normal and isinstance(system.form, ModalForm):
        level = variance(_on_interval(system))
    else:
        level = variance(System(system.method, problem, "", replace(system.signals, output=())))
    peak = away * (1 + scale.time) * problem.L ** (system.form.weight.power / 2)
    return min(peak / (math.sqrt(level) * source.sigma or math.inf), 1e100) ** 2
