"""A family to tune, and the coordinates that suit what is asked of it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from optlti.design.box import Box
from optlti.design.classical import CLASSICAL, Classical
from optlti.design.family import Factory, Family
from optlti.design.figures import MEASURES, Goal, Measure
from optlti.design.optimize import best
from optlti.design.peaks import SETTLED
from optlti.design.probes import is_isotropic
from optlti.design.ranges import Range, built_in, given
from optlti.systems.plain import Model
from optlti.systems.system import System, own_system


@dataclass(frozen=True)
class Search:
    """A family with the ranges of its parameters."""

    factory: Factory
    bounds: Mapping[str, tuple[float, float]] | None

    #: How each figure is measured.
    measures: ClassVar[Mapping[str, Measure]] = MEASURES

    @property
    def ranges(self) -> dict[str, Range]:
        """The user's bounds, or else those of a built-in method."""
        factory = self.factory
        if self.bounds is not None or factory.problem is None:
            return given(self.bounds)
        return built_in(factory.method, factory.problem, factory.options) or given(None)

    def best(self, goal: Goal) -> Model | None:
        """Return the best member, or None if the limits can't be met."""
        return best(self._classical(goal) or Box(self.factory, self.ranges), goal)

    def within_reach(self, model: Model, objective: str) -> Model:
        """Return a best member, unless it is a built-in flow whose search only ran out of range."""
        is_open = self.bounds is None and model.isctime(strict=True)
        for key, one in self.ranges.items() if is_open else ():
            if not 10 * one.low < (value := model.parameters[key]) < one.high / 10:
                raise ValueError(
                    f"There is no best {objective}: it keeps falling as {key} "
                    f"{'grows' if value > 10 * one.low else 'shrinks'}. Give its range, as in "
                    f"bounds={{'{key}': (0.1, 10)}}, or a limit on another figure."
                )
        return model

    def _classical(self, goal: Goal) -> Family | None:
        """Return a classical family in its own coordinates, if its loop is left as it is."""
        factory, limits = self.factory, goal.limits
        if self.bounds is not None or factory.method not in CLASSICAL or factory.problem is None:
            return None
        is_fixed = {"alpha", "beta", "gamma"} & set(factory.options)
        if is_fixed or not factory.problem.spectrum.is_positive:
            return None
        bare = own_system(factory.bare(alpha=1 / factory.problem.L), "tune")
        made = factory.finished(bare)
        if not (isinstance(made, System) and made.problem is bare.problem):
            return None
        if made.method.algorithm is not bare.method.algorithm:
            return None
        keeps_rate = made.algorithm.order == bare.algorithm.order and made.signals.batch is None
        is_quick = keeps_rate and goal.objective == "variance" and set(limits) <= {"rate"}
        is_quick &= is_isotropic(made)
        # ‖Aᵏ‖ ≥ ρᵏ, so a settling time limits the rate too.
        slowest = min(limits.get("rate", 1), SETTLED ** (1 / limits.get("settling", math.inf)))
        return Classical(factory, slowest if slowest < 1 else None, keeps_rate, is_quick)
