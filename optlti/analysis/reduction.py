"""What an analysis states, a kernel on `Blocks`, and the reductions that it can ask for."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

import numpy as np

from optlti.core.checks import Array
from optlti.core.figures import Figures
from optlti.core.progress import progress
from optlti.core.value import Value
from optlti.numerics.norms import spectral_norms
from optlti.numerics.pairs import WIDE, Mixing
from optlti.numerics.poles import TRUSTED
from optlti.spectra.base import Kernel
from optlti.spectra.modes import Modes
from optlti.spectra.search import Maximum, Objective, winner
from optlti.systems.blocks import Blocks
from optlti.systems.form import Form
from optlti.systems.modal import ModalForm

Result = TypeVar("Result")

#: What a figure depends on: the transfer function, the poles, or the state in its coordinates.
View = Literal["transfer", "poles", "state"]

_NO_MODES = "Only an optlti system has modes; use `channels` for a plain one."


@dataclass(frozen=True)
class Quantity:
    """A figure of one block. For a maximum it is a row (value, detail).

    A figure that is summed is quadratic in the response, as a squared Frobenius norm is.

    Attributes
    ----------
    kernel : callable
        optlti's own routine, which returns the figure of each block along the first axis.
    toolbox : callable, optional
        Yields (index, figure) for those blocks on which a toolbox routine can be trusted.
    formula : callable, optional
        The figure as a rational function of λ, which lets a spectrum sum it without a list.
    objective : callable
        Wraps a kernel on the modes in the proof of its maximum over λ.
    size : int
        How many numbers the kernel holds for each block and state.
    cross : callable, optional
        The same figure between every two blocks, with the axes (block, output, block, output).
    matrix : Quantity, optional
        The matrix over the outputs, of which this figure is the trace.
    mixed : callable, optional
        A curve for all the blocks together, under a `Mixing`. Without this or `cross`, a
        system whose modes mix is given to `kernel` as one block.
    steps : ndarray, optional
        For a covariance on its way to the steady state, the steps at which it is taken.
    blur : callable, optional
        How far the rounding of a Schur form may move the given figure, if much of it cancels.
    """

    kernel: Callable[[Blocks], Array]
    toolbox: Callable[[Blocks], Iterable[tuple[int, Array | float]]] = lambda _: ()
    formula: Callable[[Form], Kernel | None] = lambda _: None
    objective: Callable[[ModalForm, Kernel], Objective] = lambda _, kernel: Objective(kernel)
    size: int = 0
    cross: Callable[[Blocks], Array] | None = None
    matrix: "Quantity | None" = None
    mixed: Callable[[Blocks, Mixing], Array] | None = None
    steps: Array | None = None
    blur: Callable[[Blocks, float], float] = lambda *_: 0.0

    def of_output(self, k: int) -> "Quantity":
        """Return one entry on the diagonal of a figure that is a matrix over the outputs."""
        return Quantity(
            lambda blocks: self.kernel(blocks)[:, k, k],
            lambda blocks: ((i, np.asarray(Y)[k, k]) for i, Y in self.toolbox(blocks)),
            size=self.size,
        )


def engine_of(by_toolbox: Iterable[bool]) -> str:
    """Name the engine of a result that was put together from several blocks."""
    return "control" if set(by_toolbox) == {True} else "modal"


class Route:
    """A system as batches of blocks, which are all visited; `toolbox` says who goes first."""

    #: Whether the system is one mode at its worst, in place of a sum over modes.
    is_worst_case = False

    #: Whether all of [m, L] stands in for eigenvalues that cannot be listed.
    is_enclosed = False

    #: Whether only rounding, and no sampling, can make a sum an estimate.
    only_rounds = True

    def __init__(self, batches: Iterable[Blocks], continuous: bool, toolbox: bool) -> None:
        self._batches, self.continuous, self.toolbox = list(batches), continuous, toolbox
        self.order = max((blocks.order for blocks in self._batches), default=0)

    @property
    def stable(self) -> bool:
        """Whether every block is stable."""
        return all(blocks.stable.all() for blocks in self._batches)

    @property
    def passes_white_noise(self) -> bool:
        """Whether the system is continuous and has feedthrough, so that no variance is finite."""
        return self.continuous and any(blocks.D.any() for blocks in self._batches)

    @property
    def horizon(self) -> int | None:
        """The steps that show the variance settle or diverge, if the poles do not tell them."""
        return None

    @property
    def is_wide(self) -> bool:
        """Whether the gain at one frequency is the norm of a large matrix."""
        return any(min(blocks.D.shape[1:]) >= WIDE for blocks in self._batches)

    def remembered(self, key: Hashable, work: Callable[[], Result]) -> Result:
        """Return `work()`, which for a system that never changes is done once."""
        return work()

    def sample(self, most: int, also: Modes | None = None) -> tuple[list[Blocks], bool]:
        """Return the blocks, or a selection with the modes `also`, and whether that is all."""
        return self._batches, True

    def compressed(self, level: float = 1.0) -> "Route":
        """Return a quicker route, if there is one, for figures that treat all nodes alike.

        Those are the Frobenius norms of a response, and norms of the state down to this `level`.
        """
        return self

    def at(self, eigenvalues: Array) -> "Route":
        """Return the route through these modes alone, each once."""
        raise ValueError(_NO_MODES)

    def blocks(self, modes: Modes) -> Blocks:
        """Return these modes as one batch."""
        raise ValueError(_NO_MODES)

    def terms(self) -> tuple[Modes, bool, Array]:
        """Return the distinct modes or a sample, whether it is all, and their factors in a sum."""
        raise ValueError(
            "The modes of this system mix, so no eigenvalue has a term of its own in the variance. "
            "Use `variance_by_source`, or `covariance(sys, diagonal=True)`."
        )

    def gains(self, batches: list[Blocks], whole: bool, nu: Array) -> Array:
        """Return the gain of a stable system at each frequency, given a `sample` of it."""
        found = [np.full(len(nu), spectral_norms(b.D).max()) for b in batches if not b.order]
        each = ((b, np.array([i])) for b in batches if b.order for i in range(len(b)))
        return np.max([0 * nu, *found, *(b.gain(i, nu[None])[0] for b, i in each)], axis=0)

    def figures(self, quantity: Quantity, blocks: Blocks) -> tuple[Array, Array]:
        """Return the figure of each block, and a mask of those that the toolbox gave."""
        found = dict(quantity.toolbox(blocks)) if self.toolbox else {}
        by_toolbox = np.zeros(len(blocks), dtype=bool)
        if not found:
            return quantity.kernel(blocks), by_toolbox
        by_toolbox[list(found)] = True
        if len(rest := np.flatnonzero(~by_toolbox)):
            found.update(zip(rest.tolist(), quantity.kernel(blocks[rest]), strict=True))
        return np.array([found[index] for index in range(len(blocks))]), by_toolbox

    def each(self, quantity: Quantity) -> tuple[Array, Array]:
        """Return `figures` for all the batches, one after another."""
        found = [self.figures(quantity, blocks) for blocks in progress(self._batches, "blocks")]
        values, by_toolbox = map(np.concatenate, zip(*found, strict=True))
        return values, by_toolbox

    def _total(self, quantity: Quantity, batches: Iterable[Blocks]) -> tuple[Array, str]:
        total, engines = np.zeros(()), []
        for blocks in batches:
            with np.errstate(over="ignore", invalid="ignore"):
                values, by_toolbox = self.figures(quantity, blocks)
                total = total + blocks.weights @ values
            engines += by_toolbox.tolist()
        return np.where(np.isnan(total), np.inf, total), engine_of(engines)

    def sum(self, quantity: Quantity) -> Value:
        """Return the sum of a number over the blocks."""
        total, engine = self._total(quantity, self._batches)
        error = self._rounding(quantity, total, Route.sum)
        return Value(float(total), "estimate" if error else "exact", error, engine=engine)

    def _rounding(
        self, quantity: Quantity, value: Array | float,
        figure: Callable[["Route", Quantity], Array | float],
    ) -> float:  # fmt: skip
        """Return the error of a figure that is what is left of far larger terms, or else 0.

        Zeros or a scaling may keep its digits, so it is found again with another rounding.
        """
        size = float(np.abs(value).max(initial=0))
        blur = sum(quantity.blur(blocks, size) for blocks in self._batches)
        if not 0 < 3 * TRUSTED * size < blur:
            return 0.0
        again, sharp = self, replace(quantity, blur=lambda *_: 0.0)
        for _ in range(2):  # one narrow agreement may be luck
            again = Route((blocks.reordered() for blocks in again._batches), self.continuous, False)
            if (change := np.abs(figure(again, sharp) - value).max()) > TRUSTED * size:
                return float(max(8 * change, blur))
            if change < TRUSTED / 100 * size:
                break
        return 0.0

    def sum_curves(self, quantity: Quantity) -> tuple[Array, Array | None, str]:
        """Return the sum of a curve, its error if that is an estimate, and the engine."""
        total, engine = self._total(quantity, (blocks.folded for blocks in self._batches))
        return total + np.zeros(quantity.size), None, engine

    def maximum(self, quantity: Quantity) -> Maximum:
        """Return the largest figure of any block."""
        if not self._batches:
            return Maximum(0.0, 0.0)
        table, by_toolbox = self.each(quantity)
        index = place = winner(table[:, 0])
        for blocks in self._batches:
            if place < len(blocks):
                break
            place -= len(blocks)
        mode = None if blocks.modes is None else blocks.modes[[place]]
        value, detail = table[index].tolist()
        found = Maximum(value, detail, mode, engine=engine_of(by_toolbox[[index]]))
        error = self._rounding(quantity, value, lambda *given: Route.maximum(*given).value)
        return replace(found, kind="estimate", within=error) if error else found

    def matrix(self, quantity: Quantity, diagonal: bool) -> Figures:
        """Return a figure that is a matrix over the outputs, or its diagonal."""
        (matrix,), by_toolbox = self.each(quantity)
        error = self._rounding(quantity, matrix, lambda one, same: one.matrix(same, False))
        found = np.diag(matrix).copy() if diagonal else matrix
        return Figures.of(found, engine_of(by_toolbox), error)

    def sources(self, quantity: Quantity) -> Figures:
        """Return the part of a sum that each input causes."""
        (block,) = self._batches
        assert quantity.matrix is not None
        (matrix,), by_toolbox = self.figures(quantity.matrix, block.dual())
        shares = matrix.diagonal().real.copy()
        error = self._rounding(quantity, shares, Route.sources)
        return Figures.of(shares, engine_of(by_toolbox), error)

    def entries(self, of: Callable[[Array], Quantity], pairs: Array) -> tuple[Array, float, str]:
        """Return the curve of each (output, input) pair, what rounding may add, and the engine.

        `of` gives the curves of a block's pairs.
        """
        (block,), users = self._batches, dict[Blocks, list[int]]()
        for place, (i, j) in enumerate(pairs):
            users.setdefault(block.graded(block.C[0, [i]], block.B[0][:, [j]]), []).append(place)
        found = [self.figures(of(pairs[places]), one) for one, places in users.items()]
        curves = np.vstack([rows for (rows,), _ in found])
        order = np.argsort(np.concatenate(list(users.values())))
        return curves[order], 0.0, engine_of(by_toolbox for _, (by_toolbox,) in found)
