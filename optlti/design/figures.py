"""The figures that a design is judged by, and what is asked of them."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from optlti.analysis.hinf import hinf_norm
from optlti.analysis.hump import hump
from optlti.analysis.margins import one_margin
from optlti.analysis.rate import Rate, rate, rate_of
from optlti.analysis.settling import settling_time
from optlti.analysis.variance import variance
from optlti.core.value import Value
from optlti.spectra.search import Maximum
from optlti.systems.plain import Model
from optlti.systems.system import System

Measure = Callable[[Model], Value]

#: What can be minimized. A search uses optlti's kernels, which are the faster on small batches.
QUANTITIES: dict[str, Measure] = {
    "rate": partial(rate, engine="modal"),
    "variance": partial(variance, engine="modal"),
    "hinf": partial(hinf_norm, engine="modal"),
    "hump": partial(hump, engine="modal"),
    "settling": partial(settling_time, engine="modal"),
}


def _margin(kind: str, model: Model) -> Value:
    if not isinstance(model, System):
        raise TypeError(
            f"{kind}_margin needs a loop, and a plain model does not say where its loop is. Return "
            "`multi_agent(plant, spectrum([1]), controller)`, which is the same closed loop."
        )
    if (key := ("margin", kind)) not in model.results:
        model.results[key] = one_margin(model, kind)
    return model.results[key]


#: The figures whose limits are lower ones.
MARGINS: dict[str, Measure] = {
    f"{kind}_margin": partial(_margin, kind) for kind in ("gain", "phase", "delay")
}

#: Every figure, in the order in which limits are met.
MEASURES = QUANTITIES | MARGINS


def logarithm(name: str, value: float) -> float:
    """Return a figure on the scale that is minimized: its logarithm, negated for a margin."""
    if isinstance(value, Rate):
        return max(value.growth, -1e300)
    value = max(value, 1e-300)
    return -math.log(min(value, 1e30)) if name in MARGINS else math.log(value)


def gap_of(model: Model, measures: Mapping[str, Measure]) -> float:
    """Return 1 − ρ to full relative precision, or in continuous time the decay −log ρ."""
    growth = logarithm("rate", measures["rate"](model))
    return -growth if model.isctime(strict=True) else -math.expm1(growth)


def with_gap(gap: float, continuous: bool) -> float:
    """Return the rate that has this `gap_of`."""
    return rate_of(Maximum(-gap)) if continuous else max(1 - gap, 1e-300)


def unit(name: str, level: float) -> float:
    """Return the change in a logarithm that counts as large; a rate is judged by its gap."""
    return max(abs(level), 1e-300) if name == "rate" else 1.0


@dataclass(frozen=True)
class Goal:
    """The figure to make best, and the limits on the others."""

    objective: str
    limits: Mapping[str, float]
    must_be_stable: bool = True

    def is_met(self, model: Model, measures: Mapping[str, Measure] = MEASURES) -> bool:
        """Return whether a model is stable and within the limits, on its real problem."""
        return (not self.must_be_stable or logarithm("rate", measures["rate"](model)) < 0) and all(
            within(name, measures[name](model), limit) for name, limit in self.limits.items()
        )


def within(name: str, value: float, limit: float) -> bool:
    """Return whether a figure keeps its limit, but for the last bit."""
    if isinstance(limit, Rate) and limit < 0.5:  # a fast flow's rate may round to zero
        return logarithm(name, value) <= limit.growth * (1 - 4e-16)
    return value >= limit * (1 - 4e-16) if name in MARGINS else value <= limit * (1 + 4e-16)
