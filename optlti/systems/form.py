"""A closed loop on eigenvalues that are all visited: complex ones, or those of a MIMO loop."""

from collections.abc import Callable, Hashable, Iterator
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np

from optlti.algorithms.closed_loop import ClosedLoop
from optlti.core.checks import Array
from optlti.core.progress import progress
from optlti.numerics import exact
from optlti.numerics.exact import Exact, rational
from optlti.numerics.input_normal import soundest
from optlti.numerics.poles import EPS, Poles
from optlti.numerics.powers import WORKSPACE
from optlti.numerics.triangular import Triangular, by_increments, form_round
from optlti.problems.side import Side
from optlti.spectra.base import Kernel, Spectrum
from optlti.spectra.modes import Modes
from optlti.spectra.points import Enumerated, Points
from optlti.systems.blocks import Blocks

#: From this many modes, and up to this order, floats first rule out those that are plainly fast.
_SCREENED, _SCREENED_ORDER = 65, 10

#: The most modes whose exact poles are kept.
_KEPT = 10_000


class Weight(NamedTuple):
    """The factor scale·λ^power on the squared output of each mode.

    It is λ/2 for the objective, and λ for noise or output on a graph's edges.
    """

    scale: float = 1.0
    power: int = 0

    def root(self, values: Array) -> Array:
        """Return the factor on the output itself."""
        return np.sqrt(self.scale * values.real**self.power)


class Form:
    """The closed loop `loop` on the eigenvalues of a spectrum, with a `weight` on its output."""

    def __init__(self, loop: ClosedLoop, spectrum: Spectrum, weight: Weight) -> None:
        self.loop, self._given, self.weight = loop, spectrum, weight
        self.order, self.continuous = loop.order, loop.continuous
        self._weighted: dict[Weight, Self] = {}
        #: By λ, the exact poles so far, which a curve would otherwise find on each of its passes.
        self._known_poles: dict[Hashable, Poles] = {}

    @cached_property
    def spectrum(self) -> Spectrum:
        """The eigenvalues, as the reductions need them."""
        try:
            modes = self._given.modes()
        except ValueError:
            raise ValueError(
                "A MIMO loop needs the list of eigenvalues, and this problem has none, or too many "
                "to list. Use `sys.on` with a smaller problem or a `spectrum`, or `sys.mode(lam)`."
            ) from None
        return Enumerated(modes.values, modes.weights)

    def weighted(self, *sides: Side) -> Self:
        """Return the form that carries those of the `sides` that are functions of the matrix."""
        weight = self.weight
        for side in sides:
            if side.power is not None:
                weight = Weight(weight.scale * side.scale**2, weight.power + side.power)
        if weight == self.weight:
            return self
        if weight not in self._weighted:
            other = self._weighted[weight] = type(self)(self.loop, self._given, weight)
            other._known_poles = self._known_poles  # a weight moves none
        return self._weighted[weight]

    def kept_poles(self, lam: Hashable, find: Callable[[], Poles]) -> Poles:
        """Return the poles of a mode, which are found once unless there are very many."""
        if (poles := self._known_poles.get(lam)) is None:
            poles = find()
            if len(self._known_poles) < _KEPT:
                self._known_poles[lam] = poles
        return poles

    def modes_at(self, values: Array) -> Modes:
        """Return any values of λ as modes."""
        return Points.of(values, self._given.m, self._given.L)

    def blocks(self, modes: Modes) -> Blocks:
        """Return these modes as one batch."""
        return PointBlocks(self, modes)

    def batches(self, modes: Modes, each: int = 0) -> Iterator[Blocks]:
        """Yield the modes in batches that take little memory, at `each` numbers a mode."""
        return map(self.blocks, self._runs(modes, each))

    def _runs(self, modes: Modes, each: int) -> Iterator[Modes]:
        size = max(1, WORKSPACE // max(12 * each, 64 * self.order**2))
        for start in progress(range(0, len(modes), size), "modes"):
            yield modes[start : start + size]

    def exact_matrix(self, lam: Exact) -> Array:
        """Return the exact [[A, B], [C, D]] of one real mode."""
        matrix = self.loop.matrix(lam)
        matrix[self.order :] *= exact.sqrt(rational(self.weight.scale) * lam**self.weight.power)
        return matrix

    @cached_property
    def stable(self) -> bool:
        """Whether every mode of the spectrum is stable."""
        return bool(self.stable_among(self.slowest.upper_half).all())

    @cached_property
    def slowest(self) -> Modes:
        """The modes that may have the slowest pole, as far as plain floats can tell.

        By Elsner's bound, rounding moves no pole by more than ‖A‖ times the n-th root of its size.
        """
        modes, n = self.spectrum.modes(), self.order
        if len(modes) < _SCREENED or not 0 < n <= _SCREENED_ORDER or not self.loop.is_affine:
            return modes
        constant, slope = (x[:n, :n].astype(float) for x in (self.loop.constant, self.loop.slope))
        size = np.linalg.norm(constant) + np.linalg.norm(slope) * abs(modes.values)
        poles = _eigenvalues(constant + np.multiply.outer(modes.values, slope))
        slowness = (poles.real if self.continuous else abs(poles)).max(axis=0)
        doubt = 4 * size * (64 * EPS) ** (1 / n)
        return modes[~(slowness + doubt < (slowness - doubt).max())]

    @cached_property
    def unstable_ranges(self) -> list[tuple[Exact, Exact]]:
        """The unstable stretches of λ that a search between the eigenvalues could stray into."""
        return []

    def stable_among(self, modes: Modes) -> Array:
        """Mark those of some modes at which the loop is stable."""
        return np.concatenate([blocks.stable for blocks in self.batches(modes)])

    @cached_property
    def visible(self) -> Self:
        """The form that the norms see: this one, or if unstable, without its hidden modes."""
        return self if self.stable else self._of(self.loop.without_hidden_modes())

    @cached_property
    def sound(self) -> Self:
        """This form, or if its poles crowd, a whitened one with the same transfer function."""
        if self.order <= 2 or not self.stable:
            return self
        return soundest(
            self,
            lambda one: one.end_blocks.cancellation,
            lambda bits: self._of(self.loop.whitened(np.unique(self._given.ends.values), bits)),
        )

    def with_white_states(self) -> tuple[Self, Array] | None:
        """Return a whitened form and the map from its states to these, unless that is singular."""
        loop, root = self.loop.with_white_states(np.unique(self._given.ends.values), 256)
        return (self._of(loop), root) if np.linalg.cond(root) < 1e12 else None

    def _of(self, loop: ClosedLoop) -> Self:
        return type(self)(loop, self._given, self.weight)

    @cached_property
    def end_blocks(self) -> Blocks:
        """The modes at the two ends of the spectrum."""
        return self.blocks(self._given.ends)

    @property
    def passes_white_noise(self) -> bool:
        """Whether the loop is continuous and has feedthrough, so that no variance is finite."""
        return self.continuous and bool(self.end_blocks.D.any())

    @cached_property
    def variance(self) -> Kernel | None:
        """A formula for the squared H2 norm of a stable mode, if there is one."""
        return None


def _eigenvalues(A: Array) -> Array:
    """Return those of each matrix, in a column."""
    if A.shape[1] != 2:
        return np.linalg.eigvals(A).T
    (a, b), (c, d) = A.transpose(1, 2, 0)
    return (a + d) / 2 + np.outer([1, -1], np.sqrt((a - d) ** 2 / 4 + b * c + 0j))


class PointBlocks(Blocks):
    """Modes whose eigenvalues have been rounded, so that a pole that near the boundary is on it."""

    modes: Modes

    def __init__(self, form: Form, modes: Modes) -> None:
        self._form, self.modes = form, modes
        S = form.loop.at_each(modes.values)
        S[:, form.order :] *= form.weight.root(modes.values)[:, None, None]
        super().__init__(S, form.order, form.continuous, modes.weights)

    def __getitem__(self, index: Array) -> Self:
        return type(self)(self._form, self.modes[index])

    @property
    def stable(self) -> Array:
        """Stability needs far fewer digits of a pole than a response does."""
        is_clear = abs(self.floats.poles.growth) > 2 * self._blur
        is_clear &= self.sensitivity < 1e-6
        return self.floats.poles.growth < 0 if is_clear.all() else super().stable

    @property
    def _nudge(self) -> float:
        """How far rounding may have moved an eigenvalue."""
        return 64 * EPS * self.modes.L

    @property
    def _blur(self) -> float:
        """About how far that moves a pole."""
        own = slice(self.order)
        return float(np.abs(self._form.loop.slope[own, own].astype(float)).max() * self._nudge)

    def may_cross(self, which: Array, levels: Array) -> Array:
        return which[(self._crossings(which, levels) > 0).any(axis=1)]

    def exact_A(self, index: int) -> Array:
        loop, lam = self._form.loop, self.modes.values[index]
        if not lam.imag:
            return loop.matrix(rational(lam.real))[: self.order, : self.order]
        both = loop.with_conjugate(rational(lam.real), rational(lam.imag))
        return exact.complex_balls(both[::2, ::2], both[::2, 1::2])

    def exact_poles(self, index: int) -> Poles:
        lam, find = self.modes.values[index], partial(super().exact_poles, index)
        if lam.imag >= 0:
            return self._form.kept_poles(lam, find)
        return self._form.kept_poles(lam.conj(), lambda: find().conjugate()).conjugate()

    def _form_round(self, index: int, floats: Poles) -> Triangular:
        if self.is_real or not self.creeping[index]:
            return super()._form_round(index, floats)
        (steps,) = self._form.loop.increments(self.modes.values[[index]])
        rough = Poles.of(np.linalg.eigvals(steps), True)
        return by_increments(steps, self.poles[index], lambda A, poles: form_round(poles, A, rough))

    def _with_exact(self, poles: Poles, chosen: Array) -> Poles:
        poles = super()._with_exact(poles, chosen)
        room = abs(poles.logs.real) - 64 * EPS * abs(poles.values.imag)
        is_near = room <= self._blur
        # A large gain need not move the pole by that much: a zero may hold it.
        for i in np.flatnonzero((is_near & (room > 0)).any(axis=1)).tolist():
            other = self._form.blocks(self._form.modes_at(self.modes.values[[i]] + self._nudge))
            is_near[i] &= room[i] <= abs(other.exact_poles(0).logs[:, None] - poles.logs[i]).min(0)
        poles.logs.real[is_near] = 0
        return poles
