"""The route through a system's modes, one at a time."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from optlti.analysis.mode_gains import ModeGains
from optlti.analysis.reduction import Quantity, Result, Route, View, engine_of
from optlti.core.checks import Array
from optlti.core.figures import Figures
from optlti.core.value import Value
from optlti.numerics.poles import EPS
from optlti.problems.side import Side
from optlti.spectra.base import Kernel
from optlti.spectra.compression import joined, merged
from optlti.spectra.modes import Modes
from optlti.spectra.search import Maximum, Objective
from optlti.systems.blocks import Blocks
from optlti.systems.form import Form
from optlti.systems.modal import ModalForm
from optlti.systems.system import System

#: Up to this many distinct eigenvalues, the toolbox runs by default.
TOOLBOX_MODES = 64


class ByModes(Route):
    """An optlti system by its modes, which its spectrum reduces without visiting them all."""

    only_rounds = False

    def __init__(self, system: System, view: View, engine: str, sides: Sequence[Side] = ()) -> None:
        """Weigh each mode by those of the `sides` that are functions of the problem's matrix."""
        self._system, self._view, self._engine = system, view, engine
        #: The form for what needs no blocks, and so no sound coordinates.
        self._bare = form = system.form.visible if view == "transfer" else system.form
        self.spectrum, self.continuous, self.order = form.spectrum, form.continuous, form.order
        self._sides = sides
        self.is_enclosed = not self.spectrum.listable and self.spectrum.kind_inside != "exact"
        self.is_worst_case = not (self.spectrum.listable or self.is_enclosed)

    def __reduce__(self) -> tuple[type, tuple[System, View, str]]:
        return type(self), (self._system, self._view, self._engine)

    @cached_property
    def form(self) -> Form:
        """The form whose blocks are taken."""
        return self._bare.sound.weighted(*self._sides) if self._view == "transfer" else self._bare

    @cached_property
    def toolbox(self) -> bool:  # type: ignore[override]
        if self._engine != "auto":
            return self._engine == "control"
        return self.spectrum.short_list(TOOLBOX_MODES) is not None

    @property
    def stable(self) -> bool:
        return self._bare.stable

    @property
    def passes_white_noise(self) -> bool:
        return self._bare.passes_white_noise

    @property
    def is_wide(self) -> bool:
        return False

    def remembered(self, key: Hashable, work: Callable[[], Result]) -> Result:
        known, key = self._system.results, (key, self._engine)
        return known[key] if key in known else known.setdefault(key, work())

    def _through(self, modes: Modes, size: int = 0) -> Route:
        return Route(self.form.batches(modes, size * self.order), self.continuous, self.toolbox)

    def sample(self, most: int, also: Modes | None = None) -> tuple[list[Blocks], bool]:
        modes, whole = self.spectrum.sample(most)
        if also and not self.spectrum.is_positive:  # no mode lies between two others
            modes, whole = self.spectrum.modes(), True
        chosen = modes if whole or not also else merged(joined([modes, also]))
        return list(self.form.batches(chosen)), whole

    def at(self, eigenvalues: Array) -> Route:
        return self._through(self.form.modes_at(eigenvalues))

    def blocks(self, modes: Modes) -> Blocks:
        return self.form.blocks(modes)

    def gains(self, batches: list[Blocks], whole: bool, nu: Array) -> Array:
        if whole or not isinstance(form := self.form, ModalForm):
            return super().gains(
                batches if whole else list(self.form.batches(self.spectrum.modes())), True, nu
            )
        resonant = form.resonant_modes(nu)
        if form.order > 2 and form.loop.is_scalar:
            gains = ModeGains(form, nu)
            found = [gains.of(blocks.modes, len(blocks)) for blocks in batches if blocks.modes]
            return np.vstack([gains.of(resonant, len(resonant) // len(nu)), *found]).max(axis=0)
        beyond, done = np.zeros((2, len(nu))), 0
        for blocks in form.batches(resonant):
            place = np.arange(done, done := done + len(blocks))
            beyond.flat[place] = blocks.gain(np.arange(len(blocks)), nu[place % len(nu), None])
        return np.maximum(beyond.max(axis=0), super().gains(batches, whole, nu))

    def terms(self) -> tuple[Modes, bool, Array]:
        modes, whole = self.spectrum.sample(10_000_000)
        return modes, whole, np.ones(len(modes))

    def kernel(self, quantity: Quantity) -> Kernel:
        """Return optlti's own routine as a function of the modes."""

        def kernel(modes: Modes) -> Array:
            batches = self.form.batches(modes, quantity.size * self.order)
            return np.concatenate([quantity.kernel(blocks) for blocks in batches])

        return quantity.formula(self._bare.weighted(*self._sides)) or kernel

    def _guarded(self, quantity: Quantity) -> Kernel:
        """A search may stray between eigenvalues into an unstable stretch, which is infinite."""
        kernel = self.kernel(quantity)

        def guarded(modes: Modes) -> Array:
            stable, table = self.form.stable_among(modes), np.full((len(modes), 2), np.inf)
            table[stable] = kernel(modes[stable]) if stable.any() else 0
            return table

        return guarded if self._view != "poles" and self.form.unstable_ranges else kernel

    def on_modes(self, quantity: Quantity, modes: Modes) -> tuple[Array, Array]:
        """Return a number for each of these modes, and a mask of those that the toolbox gave."""
        own, by_toolbox = self.kernel(quantity), np.zeros(len(modes), dtype=bool)
        if not (self.toolbox and len(modes)):
            return own(modes).real.ravel() if len(modes) else np.empty(0), by_toolbox
        keys = modes.low + 1j * modes.high
        _, first, place = np.unique(keys, return_index=True, return_inverse=True)
        values, by_toolbox = np.zeros(len(first)), np.zeros(len(first), dtype=bool)
        done = 0
        for blocks in self.form.batches(modes[first]):
            for index, value in quantity.toolbox(blocks):
                values[done + index], by_toolbox[done + index] = np.sum(value), True
            done += len(blocks)
        if not by_toolbox.all():
            values[~by_toolbox] = own(modes[first[~by_toolbox]]).real.ravel()
        return values[place], by_toolbox[place]

    def sum(self, quantity: Quantity) -> Value:
        if self.toolbox and self.spectrum.listable:
            modes = self.spectrum.modes()
            values, by_toolbox = self.on_modes(quantity, modes)
            return Value(math.fsum(values * modes.weights), engine=engine_of(by_toolbox))
        total = self.spectrum.sum(self.kernel(quantity))
        if self.toolbox and total.eigenvalue is not None:
            worst = Modes.of([total.eigenvalue], self.spectrum.m, self.spectrum.L)
            (value,), by_toolbox = self.on_modes(quantity, worst)
            return Value(value, total.kind, 0, total.eigenvalue, engine_of(by_toolbox))
        return Value(total, total.kind, total.error, total.eigenvalue, "modal")

    def sum_curves(self, quantity: Quantity) -> tuple[Array, Array | None, str]:
        engines = []

        def total(modes: Modes) -> Array:
            batches = self.form.batches(modes, quantity.size * self.order)
            curve, engine = self._total(quantity, batches)
            engines.append(engine == "control")
            return curve

        if self.toolbox and self.spectrum.listable:
            return total(self.spectrum.modes()), None, engine_of(engines)
        return *self.spectrum.sum_curves(total), engine_of(engines)

    def maximum(self, quantity: Quantity) -> Maximum:
        if not isinstance(self.form, ModalForm):  # a conjugate mode has the same figure
            modes = self.form.slowest if self._view == "poles" else self.spectrum.modes()
            return self._through(modes.upper_half).maximum(quantity)
        if self.toolbox and self.spectrum.listable:
            return self._through(self.spectrum.modes()).maximum(quantity)
        # The proofs for a transient rest on an A that λ moves along one direction.
        provable = self._view != "state" or self.form.loop.has_rank_one
        kernel = self._guarded(quantity)
        objective = quantity.objective(self.form, kernel) if provable else Objective(kernel)
        worst = self.spectrum.maximum(objective)
        if self.toolbox and worst.mode is not None and math.isfinite(worst.value):
            return replace(self._through(worst.mode).maximum(quantity), kind=worst.kind)
        return worst

    def matrix(self, quantity: Quantity, diagonal: bool) -> Figures:
        return self.seen(quantity, self._system.wiring.output, diagonal)

    def sources(self, quantity: Quantity) -> Figures:
        return self.seen(quantity, self._system.wiring.noise, True)

    def seen(self, quantity: Quantity, side: Side, diagonal: bool) -> Figures:
        """Return Sᵀ·f(Q)·S for one side S, or its diagonal, where f is a number for each mode."""
        engines: list[bool] = []

        def noted(modes: Modes) -> Array:
            values, by_toolbox = self.on_modes(quantity, modes)
            engines.append(bool(by_toolbox.all()))
            return values

        kernel = noted if self.toolbox else quantity.formula(self.form) or noted
        values = (side.diagonal if diagonal else side.function)(kernel)
        return Figures.of(values, engine_of(engines))

    def entries(self, of: Callable[[Array], Quantity], pairs: Array) -> tuple[Array, float, str]:
        noise, output = self._system.wiring.normal
        signals, channels = np.divmod(pairs, [self.form.loop.outputs, self.form.loop.inputs])
        (modes, left), (_, right) = output.along(signals[:, 0]), noise.along(signals[:, 1])
        shares, distinct = left.conj() * right, np.unique(channels, axis=0)
        shares, modes = shares[shares.any(axis=1)], modes[shares.any(axis=1)]
        quantity, users = of(distinct), (channels == distinct[:, None]).all(axis=2)
        curves, done, engines, largest = np.zeros((len(pairs), quantity.size)), 0, [], 0.0
        for blocks in self.form.batches(modes, quantity.size * self.order):
            values, by_toolbox = self.figures(quantity, blocks)
            own = shares[done : (done := done + len(blocks))]
            for channel, used in enumerate(users):
                curves[used] += (own[:, used].T @ values[:, channel]).real
            engines += by_toolbox.tolist()
            largest = max(largest, abs(values).max())
        size = (np.linalg.norm(left, axis=0) * np.linalg.norm(right, axis=0)).max()
        return curves, 16 * EPS * size * largest * (len(modes) > 1), engine_of(engines)
