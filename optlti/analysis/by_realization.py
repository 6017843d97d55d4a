"""The route that always works: the realization as one block, with the stability of its modes."""

from collections.abc import Callable, Hashable
from functools import cached_property

import numpy as np

from optlti.analysis.by_modes import ByModes
from optlti.analysis.reduction import Quantity, Result, Route, View
from optlti.core.checks import Array
from optlti.core.figures import Figures
from optlti.numerics.crests import Gains
from optlti.numerics.sparse_gain import SparseSystem
from optlti.systems import compressed
from optlti.systems.blocks import Blocks
from optlti.systems.system import System
from optlti.systems.whole import check_size, whole

#: Up to this many states, the toolbox runs on the whole by default.
TOOLBOX_STATES = 128


class ByRealization(Route):
    """An optlti system whose modes mix. The block is built when a figure first needs it."""

    def __init__(
        self, system: System, view: View, engine: str,
        gain: Gains | SparseSystem | None = None, block: Blocks | None = None,
    ) -> None:  # fmt: skip
        if block is not None:
            self._batches = [block]
        self._arguments, self._gain = (system, view, engine), gain
        self._modes = modes = ByModes(system, view, engine)
        self.order, self.continuous = modes.order * modes.spectrum.size, modes.continuous
        if view == "state":
            check_size(self.order)
        self.toolbox = self.order <= TOOLBOX_STATES if engine == "auto" else engine == "control"

    def __reduce__(self) -> tuple[type, tuple[System, View, str]]:
        return ByRealization, self._arguments

    @cached_property
    def _batches(self) -> list[Blocks]:  # type: ignore[override]
        (system, view, _), form = self._arguments, self._modes.form
        if ("whole", view) not in system.results:
            system.results["whole", view] = whole(form, system.wiring, view == "state", self._gain)
        return [system.results["whole", view]]

    @property
    def stable(self) -> bool:
        return self._modes.stable

    @property
    def passes_white_noise(self) -> bool:
        return self._modes.passes_white_noise

    def remembered(self, key: Hashable, work: Callable[[], Result]) -> Result:
        return self._modes.remembered(key, work)

    def compressed(self, level: float = 1.0) -> Route:
        (system, view, engine), form = self._arguments, self._modes.form
        if self.toolbox or not compressed.suits(form, system.wiring):
            return self
        check_size(self.order)
        if view == "state":
            block = compressed.state_block(form, system.wiring, level)
        else:
            block = self.remembered("small", lambda: compressed.response_block(form, system.wiring))
        return self if block is None else ByRealization(system, view, engine, block=block)

    def at(self, eigenvalues: Array) -> Route:
        return self._modes.at(eigenvalues)

    def figures(self, quantity: Quantity, blocks: Blocks) -> tuple[Array, Array]:
        """A toolbox Gramian mixes all the states, so the small variances in it need confirming."""
        found, by_toolbox = super().figures(quantity, blocks)
        if not (by_toolbox.any() and quantity.cross):
            return found, by_toolbox
        own = quantity.kernel(blocks)
        first, second = (x if x.ndim == 1 else x[0].diagonal() for x in (found, own))
        return (found, by_toolbox) if np.allclose(first, second, 1e-11, 0) else (own, ~by_toolbox)

    def sources(self, quantity: Quantity) -> Figures:
        shares = super().sources(quantity)
        each = self._modes.form.loop.inputs
        return Figures.of(shares.reshape(-1, each).sum(1), shares.engine, each * shares.error)
