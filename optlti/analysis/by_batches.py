"""The routes for a system whose noise is that of a minibatch."""

import math
from functools import cached_property

import numpy as np

from optlti.analysis.by_pairs import ByPairs
from optlti.analysis.reduction import Quantity, Route, View
from optlti.core.checks import Array
from optlti.core.figures import Figures
from optlti.spectra.matrices.eigen import dense
from optlti.systems.blocks import Blocks
from optlti.systems.course import Course
from optlti.systems.system import System


class ByBatches(ByPairs):
    """The LTI system with the same steady moments, and the true moments on the way to them.

    The noise grows with the error, so from the minimizer it begins smaller than it ends.
    """

    def __init__(self, system: System, view: View, engine: str) -> None:
        super().__init__(system, view, engine)
        assert system.wiring.moments is not None
        self._moments = system.wiring.moments

    @property
    def stable(self) -> bool:
        return self._moments.stable

    @cached_property
    def view_of_modes(self) -> Array:
        """The map from the coordinates of the moments to the output."""
        system, W = self._system, self._moments.frame.W
        W = system.problem.hessian_root() @ W if system.method.output == "objective" else W
        return dense(system.wiring.output.matrix().T @ W)

    @cached_property
    def _modes(self) -> Blocks:
        return self._system.form.blocks(self._moments.frame.modes)

    @cached_property
    def _growth(self) -> float:
        return max(self._moments.growth_to(1e-3), self._modes.poles.growth.max())

    @property
    def horizon(self) -> int:
        return 2 * self._system.algorithm.order + math.ceil(4 / (abs(self._growth) or 0.04))

    def course(self, looser: float = 1.0) -> Course:
        """Return the moments on their way, with an error that may be `looser` by a factor."""
        self._moments.require_sound_states()
        S, C = self._system.algorithm.matrix.astype(float), self.view_of_modes
        return Course(self._moments, S, self._modes, lambda: self._growth, C, looser)

    @cached_property
    def _course(self) -> Course:
        return self.course()

    def sum_curves(self, quantity: Quantity) -> tuple[Array, Array | None, str]:
        if quantity.steps is None:
            return super().sum_curves(quantity)
        return self._course.mean_squares(quantity.steps), None, "modal"

    def matrix(self, quantity: Quantity, diagonal: bool) -> Figures:
        if quantity.steps is None:
            return super().matrix(quantity, diagonal)
        C, Y = self.view_of_modes, self._course.matrix(int(quantity.steps))
        return Figures.of(np.vecdot(C @ Y, C) if diagonal else C @ ((Y + Y.T) / 2) @ C.T, "modal")


class Diverging(Route):
    """A system whose mean is stable, but whose poles and states would hide that it is not."""

    stable = passes_white_noise = False

    def __init__(self, system: System) -> None:
        self._system, self.continuous, self.toolbox = system, False, False
        self.order = system.form.order

    @property
    def _batches(self) -> list[Blocks]:  # type: ignore[override]
        assert self._system.wiring.moments is not None
        raise self._system.wiring.moments.refusal()
