"""Cheap stand-ins for the figures, corrected against the real ones at each proposed optimum."""

import cmath
import math

import numpy as np

from optlti.analysis.by_modes import ByModes
from optlti.analysis.complex_loop import turned_crossovers
from optlti.analysis.hinf import HINF, PeakGain
from optlti.analysis.hump import hump
from optlti.analysis.loop import loop_of
from optlti.analysis.poles import poles
from optlti.analysis.rate import moments_of
from optlti.analysis.variance import VARIANCE
from optlti.core.checks import Array
from optlti.core.value import Value
from optlti.design import peaks, stability
from optlti.design.family import Point
from optlti.design.figures import MARGINS, MEASURES, Goal, logarithm, unit, within
from optlti.design.mixed.crests import Gains
from optlti.design.mixed.flow_humps import FlowHumps
from optlti.design.mixed.transients import STEPS, Transients
from optlti.design.probes import Probes, coefficients, is_isotropic
from optlti.numerics.exact import rational
from optlti.spectra.modes import Modes
from optlti.systems.modal import ModalForm
from optlti.systems.moments import Moments
from optlti.systems.plain import Model
from optlti.systems.system import System

#: Up to this order, gains and powers in floats stand in for the analyses.
_SMALL = 12

#: The figures that no noise or output has a part in.
_OF_STATE = {"hump", "settling"}

#: A stand-in that misses by less than the first is right. By less than the second, a limit is just
#: moved to make up for it. Rounding may move a multiple pole by as much as the third.
_RIGHT, _NEAR, _WRONG = 1e-9, 1e-8, 1e-5


class Surrogate:
    """The figures of a family's members, each as pieces whose largest is its logarithm.

    Worst cases are taken on a few eigenvalues, and a variance is summed by a quadrature rule.
    Where that does not apply, the one piece is the figure itself.
    """

    def __init__(self, first: Model, shares_problem: bool) -> None:
        self._offsets, self.continuous = dict.fromkeys(MEASURES, 0.0), first.isctime(strict=True)
        self._probes = Probes(first) if isinstance(first, System) and shares_problem else None
        #: The figures that are measured on the member itself.
        self._real = set(MEASURES) - {"rate"}
        if self._probes is not None:
            self._real -= set(MARGINS) | ({"variance"} if is_isotropic(first) else set())
            if first.problem.is_normal:
                self._real -= _OF_STATE | ({"hinf"} if first.wiring.is_plain else set())
        #: The least change in a figure that means anything.
        self.resolution = 1e-9 if moments_of(first) else 0.0
        #: The figures that plain floats stand in for.
        self._floats = {"hinf", "hump", "settling"}
        self._transients: Transients | None = None
        if self._probes is not None and not first.problem.is_normal:
            self._transients = (FlowHumps if self.continuous else Transients)(first)

    def pieces(self, point: Point, name: str) -> Array:
        """Return the pieces of a figure; the member must be stable, unless it is the rate."""
        if name not in point.known:
            point.known[name] = self._pieces(point, name).ravel()
        return point.known[name] + self._offsets[name]

    def slack(
        self, point: Point, name: str, level: float, is_strict: bool = True
    ) -> tuple[Array, Array]:
        """Return smooth numbers that are positive where a figure is below `level`, and sizes."""
        if name != "rate":
            found = level - self.pieces(point, name)
            if name == "settling" and (norms := point.known.get("decay")) is not None:
                tails = peaks.tails(norms, math.exp(min(level - self._offsets[name], 99)))
                found = tails / math.log(peaks.SETTLED) - 1
            return found, np.ones(len(found))
        level -= self._offsets[name]
        if (key := (name, level, is_strict)) in point.known:
            return point.known[key]
        parts = [
            stability.conditions(x, level, self.continuous, is_strict)
            for x in self._polynomials(point)
        ]
        moments = self._moments(point)
        if name in self._real or (moments and level):
            growth = self.pieces(point, name)[-1:] - self._offsets[name]
            parts.append((level - growth, np.array([unit(name, level or growth[0])])))
        elif moments:
            parts.append((np.array([moments.headroom]), np.ones(1)))
        values, sizes = map(np.concatenate, zip(*parts, strict=True))
        return point.known.setdefault(key, (values, sizes))

    def _moments(self, point: Point) -> Moments | None:
        return point.family.factory.shared.moments(point.model)

    def is_hopeless(self, point: Point, name: str, level: float) -> bool:
        """Return whether the rate shows a settling time far past `level`, which is slow to find."""
        if name != "settling":
            return False
        decay = self.pieces(point, "rate").max() * math.exp(min(level, 99))
        return decay > math.log(peaks.SETTLED) / 20

    def _polynomials(self, point: Point) -> list[Array]:
        """Return characteristic polynomials in rows, the real ones apart from the complex."""
        if "polynomials" not in point.known:
            if isinstance(model := point.model, System):
                found = (self._probes or Probes(model, fixed=True)).polynomials(model)
            elif len(values := np.asarray(poles(model, engine="modal"), dtype=complex)):
                rows = stability.from_poles(values[None], self.continuous)
                is_real = abs(rows.imag).max() <= 1e-12 * abs(rows).max()
                found = [rows.real if is_real else rows]
            else:
                raise ValueError("The model is a static gain, so it has no figures to tune.")
            point.known["polynomials"] = [rows for rows in found if len(rows)]
        return point.known["polynomials"]

    def _pieces(self, point: Point, name: str) -> Array:
        if name == "rate":
            growths = [
                stability.growths(x, self.continuous).ravel() for x in self._polynomials(point)
            ]
            if name in self._real or self._moments(point) is not None:
                growths.append(np.array([self._whole(point, name)]))
            return np.concatenate(growths)
        if name == "variance" and name in self._real:
            return np.array([self._whole(point, name)])
        if (gains := _gains(point, name)) is not None:
            return np.log(np.maximum(gains.pieces(point.system), 1e-300))
        if (transients := self._transients_for(point, name)) is not None:
            return self._iterated(point, name, transients)
        if name in self._real or (probes := self._probes) is None:
            return np.array([self._measured(point.model, name)])
        if name == "variance":
            formula = point.family.variances
            if formula is None or probes.needs_formula:
                return probes.summed(ByModes(point.system, "transfer", "modal").kernel(VARIANCE))
            return probes.summed(lambda modes: formula(point.x, modes))
        if name in self._floats and (found := self._in_floats(point, name, probes.few)) is not None:
            return np.log(np.maximum(found, 1e-30))
        if name == "hinf" and not isinstance(point.system.form, ModalForm):
            return _peak_gains(point.system, probes.few)
        count = len(probes.few) if name == "settling" else 1
        return np.full(count, self._measured(self._probed(point), name))

    def _transients_for(self, point: Point, name: str) -> Transients | None:
        if (found := self._transients) is None or name not in self._floats & _OF_STATE:
            return None
        return found if found.serves(point.system, name) else None

    def _iterated(self, point: Point, name: str, transients: Transients) -> Array:
        if name == "hump":
            return np.log(transients.humps(point.system))
        decay, drop = max(-self.pieces(point, "rate").max(), 1e-300), -math.log(peaks.SETTLED)
        norms = transients.norms(point.system, name) if drop < decay * STEPS else np.ones(1)
        if norms[-1] >= peaks.SETTLED:  # the rest of a long transient is guessed from the rate
            return np.log([len(norms) - 1 + (math.log(norms[-1]) + drop) / decay])
        point.known["decay"] = norms[:, None]
        return np.log(peaks.settling_times(norms[:, None]))

    def _whole(self, point: Point, name: str) -> float:
        """Return the logarithm of the rate or the variance, on the member itself."""
        if name == "variance":
            return logarithm(name, point.family.factory.shared.variance(point.model))
        return point.family.factory.shared.growth(point.model)

    def _in_floats(self, point: Point, name: str, modes: Modes) -> Array | None:
        form = point.system.form
        if not (form.loop.is_scalar and form.order <= _SMALL):
            return None
        if name == "hinf":
            rows = (
                coefficients(x, form, modes) for x in (form.loop.numerators[0], form.loop.routh)
            )
            return peaks.gains(*rows) * form.weight.root(modes.values)[:, None]
        if self.continuous:
            return None
        A = form.blocks(modes).A
        if name == "hump":
            return np.append(peaks.humps(A), 1)
        norms = point.known["decay"] = peaks.decay(A)
        return None if norms is None else peaks.settling_times(norms)

    def is_rough(self, point: Point, name: str) -> bool:
        """Return whether a piece of a figure has kinks or jumps of its own."""
        if name == "rate":
            is_whole = name in self._real or self._moments(point) is not None
            return is_whole or np.iscomplexobj(self._polynomials(point)[-1])
        return name == "settling" or (name != "variance" and len(self.pieces(point, name)) == 1)

    def _probed(self, point: Point) -> System:
        assert self._probes is not None
        if "probed" not in point.known:
            point.known["probed"] = System(point.system.method, self._probes.problem, "probed")
        return point.known["probed"]

    def _measured(self, model: Model, name: str) -> float:
        """Return the logarithm of a figure; one in whole steps gets the fraction that it hides."""
        value: float = (measured := MEASURES[name](model))
        if not self.continuous and math.isfinite(value):
            if name == "settling" and value:
                norms = hump(model, engine="modal").curve([value - 1, value])[1]
                value = float(peaks.crossing(np.array(value - 1), *norms))
            elif name == "delay_margin":
                value = _unstable_delay(model, measured)
        return logarithm(name, value)

    def levels(self, goal: Goal) -> dict[str, float]:
        """Return the logarithms of the limits, with stability as one on the rate."""
        found = {"rate": 0.0} if goal.must_be_stable else {}
        for name, limit in goal.limits.items():
            if name in ("settling", "delay_margin") and not self.continuous:
                limit = math.ceil(limit) + 1e-9 if name in MARGINS else math.floor(limit)
            found[name] = logarithm(name, limit)
        if "settling" in found and self._transients is not None and not self.resolution:
            # ‖Aᵏ‖ ≥ ρᵏ, so this limit never binds. It spares the long runs of slow members.
            slowest = math.log(peaks.SETTLED) / (2 * goal.limits["settling"])
            found["rate"] = min(found["rate"], slowest)
        return found

    def corrected(self, point: Point, goal: Goal, is_last: bool) -> bool:
        """Learn from the real figures at a point; return whether the stand-ins had them wrong."""
        model, wrong = point.model, False
        stable = Goal("rate", {}, goal.must_be_stable).is_met(model)
        is_sure = goal.objective in self._real and goal.objective not in self.bounds(point, goal)
        own = [] if is_sure else [goal.objective]
        names = dict.fromkeys([*goal.limits, *own]) if stable else ["rate"]
        for name, guess in {name: self.pieces(point, name).max() for name in names}.items():
            if (gains := _gains(point, name)) and not is_last and gains.learn(point.system):
                wrong = True
                continue
            transients = self._transients_for(point, name)
            is_guess = name == "settling" and "decay" not in point.known
            if transients and (is_guess or transients.learn(point.system, name)):
                if is_guess or is_last:
                    self._floats.remove(name)
                wrong = True
                continue
            real, limit = MEASURES[name](model), goal.limits.get(name)
            broken = not stable or (limit is not None and not within(name, real, limit))
            is_sum = name == "variance" and real.eigenvalue is None
            if not (broken or is_sum or name == goal.objective):
                continue
            in_steps = name == "settling" and not self.continuous
            if in_steps and not broken and real < math.exp(guess) + 1:
                continue
            level = self._measured(model, name)
            miss = (level - guess) / unit(name, level)
            learnt = self._learnt(name, real, abs(miss) if is_sum else miss)
            if gains and miss > _RIGHT and isinstance(real, PeakGain):
                nu = real.frequency if self.continuous else math.tan(real.frequency / 2)
                learnt = gains.learn(point.system, nu)
            if transients and miss > _NEAR:
                if not transients.learn(point.system, name, getattr(real, "step", real)):
                    self._floats.remove(name)
                wrong = True
                continue
            if broken and (is_last or not learnt or 0 < miss < _NEAR):
                self._offsets[name] += (max(miss, 0) * (1 + is_last) + 1e-12) * unit(name, level)
            wrong |= learnt or broken
        return wrong

    def taught(self, point: Point, goal: Goal) -> bool:
        """Learn the worst starts of a stable member; return whether any were missing."""
        names = [x for x in (goal.objective, *goal.limits) if self._transients_for(point, x)]
        if self._transients is None or not (names and point.system.form.stable):
            return False
        return sum(self._transients.learn(point.system, name) for name in names) > 0

    def bounds(self, point: Point, goal: Goal) -> list[str]:
        """Return the costly figures for which a lower bound that learns stands in."""
        names = goal.objective, *goal.limits
        return [x for x in names if _gains(point, x) or self._transients_for(point, x)]

    def _learnt(self, name: str, real: Value, miss: float) -> bool:
        """Follow the eigenvalue that was missed, or else give up a shortcut; return if either."""
        if name in self._real or not miss > _RIGHT:
            return False
        if self._probes is not None and self._probes.add(real.eigenvalue):
            return True
        if name in self._floats:
            self._floats.remove(name)
        elif real.kind == "exact" and (name != "rate" or (self._probes is None and miss > _WRONG)):
            self._real.add(name)
        else:
            return False
        return True


def _gains(point: Point, name: str) -> Gains | None:
    return point.family.factory.shared.gains(point.model) if name == "hinf" else None


def _peak_gains(system: System, modes: Modes) -> Array:
    """Return the logarithm of the H∞ norm of each complex or MIMO mode."""
    parts = ByModes(system, "transfer", "modal")
    if not parts.form.stable_among(modes).all():
        return np.full(len(modes), np.inf)
    return np.log(parts.kernel(HINF)(modes)[:, 0].clip(1e-300))


def _unstable_delay(model: Model, margin: Value) -> float:
    """Return the delay, with its fraction, that ends a margin in whole steps."""
    lam = complex(margin.eigenvalue or 1)
    crossovers = turned_crossovers(loop_of(model), rational(abs(lam)), cmath.phase(lam))
    first = min((phase % math.tau / omega for omega, phase, _ in crossovers), default=math.inf)
    return min(max(first, margin + 1e-12), margin + 1)
