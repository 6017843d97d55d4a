"""Stability margins, each the worst over the spectrum."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np

from optlti.algorithms import level_sets
from optlti.algorithms.boundary import OnBoundary
from optlti.analysis.complex_loop import stable_factors, turned_crossovers, worst_reciprocal
from optlti.analysis.exact_loop import ExactLoop
from optlti.analysis.loop import Loop, exact_loop, loop_of
from optlti.core.checks import Array
from optlti.core.docstrings import documented
from optlti.core.progress import progress
from optlti.core.value import Value
from optlti.numerics.exact import Exact, Polynomial
from optlti.spectra.base import Kernel
from optlti.spectra.modes import Modes
from optlti.spectra.search import LevelSet, Maximum
from optlti.systems.plain import LTI
from optlti.systems.rounded import MAX_EXACT_ORDER
from optlti.systems.system import System

Range: TypeAlias = tuple[float, float]

#: The longest delay margin that is proved step by step, where stability can come and go.
_STEPS = 64

#: Margins from floats stand if their relative error is surely below this.
_ACCURATE = 3e-10


@dataclass(frozen=True)
class Margins:
    """The margins of a loop. Each is a float with `.eigenvalue`, the λ where it is attained.

    Attributes
    ----------
    stable : bool
        If not, the phase, disk and delay margins are zero.
    stable_range : (float, float) or None
        The open interval of stable λ that holds L; if unstable, the last that starts below m.
        None if the eigenvalues are not all positive.
    stable_ranges : list of (float, float)
        Every such interval of real λ.
    gain : Value
        The factor by which L may grow: the end of `stable_range` over L. If the eigenvalues are
        not all positive, that by which the whole coupling may grow, or must shrink.
    phase : Value
        The least phase shift, in degrees, that destabilizes.
    disk : Value
        The balanced disk margin 1/‖S − ½‖∞, with S = 1/(1 + λG).
    delay : Value
        The most whole steps of delay up to which the loop stays stable; a time if continuous.
    stable_factors : list of (float, float) or None
        If the eigenvalues are not all positive, the open intervals of k > 0 for which the system
        is stable with k times its coupling.
    """

    stable: bool
    stable_range: tuple[float, float] | None
    stable_ranges: list[tuple[float, float]]
    gain: Value
    phase: Value
    disk: Value
    delay: Value
    stable_factors: list[tuple[float, float]] | None = None
    engine = "modal"

    def __repr__(self) -> str:
        what, symbol, ends = "range", "λ", self.stable_ranges
        if self.stable_factors is not None:
            what, symbol, ends = "range of a factor k on the coupling", "k", self.stable_factors
        ranges = " or ".join(f"{low:.10g} < {symbol} < {high:.10g}" for low, high in ends)
        lines = [
            f"{'stable' if self.stable else 'unstable'}; the stable {what} is {ranges or 'empty'}"
        ]
        for name in ("gain", "phase", "disk", "delay"):
            margin = getattr(self, name)
            text = margin.text(".10g" if name == "gain" else ".6g") + "°" * (name == "phase")
            where = "" if margin.eigenvalue is None else f"  at λ = {margin.eigenvalue:.6g}"
            lines.append(f"{name:<6}{text:>14}{where}")
        return "\n".join(lines)


@documented
def margins(system: LTI) -> Margins:
    """Return the stable range of λ, and the gain, phase, disk and delay margins of λG.

    A crossover at ω = 0, π or ∞ counts; tuned methods have theirs at π. The margins of an optlti
    system come from exact polynomials. Those of a larger plain loop come from floating point,
    unless a bound on their error exceeds 1e-9. Each is the worst over the eigenvalues, which may
    be complex, for a change that every agent shares; then both signs of frequency count.

    Parameters
    ----------
    {loop}

    Returns
    -------
    Margins

    See Also
    --------
    nyquist_plot : The loop, beside the points −1/λ that it must avoid.
    System.with_delay : The method with a delay in it.

    Examples
    --------
    >>> ol.margins(ct.tf(0.5, [1, -1], True))
    stable; the stable range is 0 < λ < 4
    gain               4
    phase       75.5225°
    disk             1.2
    delay              2
    """
    if isinstance(system, System) and _diverges(system):
        zero = Value(0, engine="modal")
        return Margins(False, None, [], zero, zero, zero, zero)
    loop = loop_of(system)
    found = margins_of(loop)
    if max(loop.error, loop.range_error) > _ACCURATE and loop.order <= MAX_EXACT_ORDER:
        return margins_of(exact_loop(system))
    if loop.error > 1e-3:
        raise ValueError(
            f"Rounding decides the margins of {loop.name}, and exact arithmetic stops at "
            f"{MAX_EXACT_ORDER} states. Reduce the model, or give it in better scaled coordinates."
        )
    return found


def _diverges(system: System) -> bool:
    """Return whether a minibatch makes it diverge, which no range of λ describes."""
    return system.signals.batch is not None and system.form.stable and not system.is_stable


def one_margin(system: System, kind: str) -> Value:
    """Return the "gain", "phase", "disk" or "delay" margin, without the cost of the others."""
    if _diverges(system):
        return Value(0, engine="modal")
    return _gain(loop_of(system))[0] if kind == "gain" else _shift(loop_of(system), kind)


def _gain(loop: Loop) -> tuple[Value, Range | None, list[Range] | None]:
    """Return the gain margin, and the `stable_range` or the `stable_factors` that it ends."""
    spectrum = loop.spectrum
    if isinstance(loop, ExactLoop) and not spectrum.is_positive:
        every = stable_factors(loop)
        _, most, lam = max((one for one in every if one[0] < 1), default=(0, 0, None))
        gain = Value(most, eigenvalue=lam, engine="modal")  # type: ignore[arg-type]
        return gain, None, [one[:2] for one in every]
    start = spectrum.L if loop.stable else spectrum.m
    held = max((x for x in loop.stable_ranges if x[0] < start and x[1] > 0), default=None)
    kind = "exact" if spectrum.kind_at_ends == "exact" else "lower bound"
    return Value(held[1] / spectrum.L if held else 0, kind, 0, spectrum.L, "modal"), held, None


def _shift(loop: Loop, kind: str) -> Value:
    """Return the phase, the disk or the delay margin."""
    if not loop.stable:
        return Value(0, engine="modal")
    if kind == "disk":
        return _least(loop.peak_sensitivity())
    found = _least(_worst_phase(loop) if kind == "phase" else _worst_delay(loop))
    if kind == "phase" or loop.continuous or math.isinf(found):
        return found
    return Value(_whole_steps(found), found.kind, found.error, found.eigenvalue, "modal")


def margins_of(loop: Loop) -> Margins:
    """Return the margins that follow from the crossovers of a loop."""
    stable, ranges, (gain, held, factors) = loop.stable, loop.stable_ranges, _gain(loop)
    found = [gain, *(_shift(loop, kind) for kind in ("phase", "disk", "delay"))]
    if not isinstance(loop, ExactLoop) or loop.system is None:
        errors = [max(loop.error, loop.range_error)] + [loop.error] * 3
        found = list(map(_plain, found, errors))
    gain, of_phase, disk, of_delay = found
    return Margins(stable, held, ranges, gain, of_phase, disk, of_delay, factors)


def _plain(margin: float, error: float) -> Value:
    """Return a margin of a plain loop, which has this relative error."""
    if error <= _ACCURATE:
        return Value(margin, engine="modal")
    return Value(margin, "estimate", margin * error if margin < math.inf else 0, engine="modal")


def _worst_phase(loop: Loop) -> Maximum:
    """Return the largest reciprocal of the phase margin."""
    if not loop.spectrum.is_positive:
        return worst_reciprocal(loop, partial(_phase, loop))
    if isinstance(loop, ExactLoop) and loop.system is not None:
        phase = LevelSet(_reciprocals(partial(_phase, loop)), lambda _: _turns(loop, 0))
        return loop.spectrum.maximum(phase)
    return Maximum(1 / shift if (shift := _phase(loop, Exact(1))) else math.inf)


def _worst_delay(loop: Loop) -> Maximum:
    """Return the largest reciprocal of the delay margin."""
    if not loop.spectrum.is_positive:
        return worst_reciprocal(loop, lambda size, turn: _delays(loop, size, turn)[1])
    if isinstance(loop, ExactLoop) and loop.system is not None:
        return _shortest_delay(loop)
    return Maximum(1 / shift if (shift := _delays(loop, Exact(1))[1]) else math.inf)


def _least(worst: Maximum) -> Value:
    """Return the margin whose reciprocal was maximized."""
    opposite = {"upper bound": "lower bound", "lower bound": "upper bound"}
    margin, kind = (
        1 / worst.value if worst.value else math.inf,
        opposite.get(worst.kind, worst.kind),
    )
    return Value(margin, kind, worst.error, worst.eigenvalue, "modal")


def _reciprocals(margin: Callable[[Exact], float]) -> Kernel:
    def kernel(modes: Modes) -> Array:
        values = np.array([margin(modes.exact(i)) for i in progress(range(len(modes)), "margins")])
        with np.errstate(divide="ignore"):
            return np.column_stack([1 / values, values])

    return kernel


def _turns(loop: ExactLoop, delay: float) -> list[Exact]:
    return level_sets.of_crossovers(loop.boundary, loop.continuous, delay)


def _whole_steps(delay: float) -> int:
    """Return the most whole steps that are below the first unstable delay."""
    return max(0, math.ceil(delay * (1 - 1e-15)) - 1)


def _shortest_delay(loop: ExactLoop) -> Maximum:
    """Maximize 1/τ. Where a pole leaves and returns within one step, test each whole delay too."""
    skipped = []

    def margin(lam: Exact) -> float:
        first, whole = _delays(loop, lam)
        skipped.extend([first] * (first < whole))
        return whole

    def points(level: float) -> list[Exact] | None:
        found = _turns(loop, 1 / level if 0 < level < math.inf else 0)
        if skipped and not level * _STEPS > 1:
            return None
        for steps in range(1, _whole_steps(1 / level) + 1) if skipped else ():
            late = OnBoundary(loop.d * Polynomial([0, 1]) ** steps, loop.n, False)
            found += late.crossings()
        return found

    return loop.spectrum.maximum(LevelSet(_reciprocals(margin), points))


def _phase(loop: Loop, lam: Exact, turn: float = 0.0) -> float:
    phases = [abs(phase) for _, phase, _ in turned_crossovers(loop, lam, turn)]
    phases += [math.pi - turn if end > 0 else turn for end in loop.ends(lam) if abs(end) == 1]
    return math.degrees(min(phases, default=math.inf))


def _delays(loop: Loop, lam: Exact, turn: float = 0.0) -> tuple[float, float]:
    """Return the first unstable delay, and a τ such that the first in whole steps is ⌈τ⌉.

    As the delay grows, a pair of poles leaves the stable region whenever it turns the phase at
    a falling crossover through −180°, and one returns at a rising crossover. If |λG| ≥ 1 at the
    highest frequency, each step adds one unstable pole.
    """
    found, high = turned_crossovers(loop, lam, turn), bool(abs(loop.ends(lam)[1]) >= 1)
    if loop.continuous and high:
        return 0.0, 0.0
    if not found:
        return (1.0, 1.0) if high else (math.inf, math.inf)
    omega, phase, sign = np.array(found).T
    phase %= 2 * np.pi
    if loop.continuous or (len(found) == 1 and not high):
        return (float((phase / omega).min()),) * 2
    for count in (4, 64, 4096):  # turns of the phase; the first few nearly always settle it
        leaving = ((phase[:, None] + 2 * np.pi * np.arange(count)) / omega[:, None])[sign >= 0]
        times = np.sort(np.r_[leaving.ravel(), np.arange(1, count if high else 1)])
        if count < 4096:
            times = times[times <= leaving[:, -1].min(initial=count - 1 if high else math.inf)]
        for run in np.array_split(times, len(times) * len(omega) // 100_000 + 1):
            steps = np.ceil(run * (1 - 1e-15))
            turns = np.floor((steps[:, None] * omega - phase) / (2 * np.pi) + 1e-14) + 1
            if (unstable := 2 * turns @ sign + high * steps > 0).any():
                return float(times[0]), float(run[unstable].min())
    return float(times[0]), math.inf
