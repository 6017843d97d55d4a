"""The pulse responses of blocks: h₀ = D and h_k = CAᵏ⁻¹B, or h(t) = Ce^{tA}B."""

import math
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache, partial

import control as ct
import numpy as np
from numpy.typing import ArrayLike

from optlti.analysis import sampling
from optlti.analysis.rate import slowest, slowest_pole
from optlti.analysis.reduction import Quantity
from optlti.analysis.route import route
from optlti.analysis.tracing import Trace, cost_of, traced
from optlti.analysis.variance import total_variance
from optlti.core.checks import Array
from optlti.core.value import Value
from optlti.numerics import band_norms, large_norms, snapshots
from optlti.numerics.channels import Channels
from optlti.numerics.pairs import Mixing
from optlti.numerics.poles import TRUSTED, Poles
from optlti.numerics.powers import Powers
from optlti.numerics.spill import may_spill
from optlti.numerics.stepped import Stepped
from optlti.numerics.turned import Mirrored, Turned
from optlti.numerics.two_way import two_way
from optlti.systems.blocks import Blocks
from optlti.systems.handover import MAX_SIMULATED, assembled
from optlti.systems.plain import Model
from optlti.systems.rounded import MAX_EXACT_ORDER

#: Builds the sequences CAᵏB of some blocks.
Sequences = Callable[[Blocks], Powers | Turned | Stepped]

#: Gives curves at some times, their error if they are an estimate, and the engine. With the flag
#: off, the toolbox is not tried.
Evaluation = Callable[[Array, bool], tuple[Array, Array | None, str]]


def _turned(true: Sequences, blocks: Blocks) -> Powers | Turned | Stepped:
    (outputs, inputs), n = blocks.D.shape[1:], blocks.order
    if len(blocks) > 1 or min(n, outputs) < snapshots.FEWEST:
        return true(blocks)
    if inputs < snapshots.FEWEST:  # a form that may be exact needs its slow poles last
        return Mirrored(blocks.schur, blocks.C, blocks.B) if n > MAX_EXACT_ORDER else true(blocks)
    (A,), (B,), (C,) = blocks.A, blocks.B, blocks.C
    is_long = n >= large_norms.LARGE and blocks.is_as_stored
    bands = two_way(blocks.schur, A, C, B, False) if is_long else None
    turned = Turned(bands or band_norms.in_order(blocks.schur, C, B, False)[0])
    is_sparse = blocks.is_real and 50 * np.count_nonzero(A) < A.size
    if not is_sparse or blocks.continuous or (not bands and may_spill(turned.powers)):
        return turned
    return Stepped(A, B, C, turned)


def _channels(blocks: Blocks, *pairs: int) -> Channels:
    return Channels(blocks.schur, blocks.C, blocks.B, np.reshape(pairs, (-1, 2)))


def _last_of(times: Array, heights: Array) -> int:
    """Return the last index from which on a curve has over 2e-11 of its energy."""
    shares = (heights / (heights.max() or 1)) ** 2 * np.gradient(times) / times[-1]
    tails = np.cumsum(shares[::-1])[::-1]
    return int(np.flatnonzero(tails > 2e-11 * tails[0]).max(initial=0))


def by_powers(blocks: Blocks, times: Array, sequences: Sequences) -> Iterator[Array]:
    """Yield h in runs of shape (blocks, times, outputs, inputs)."""
    done, steps = 0, times if blocks.continuous else np.maximum(times - 1, 0)
    shape = len(blocks), len(times), *blocks.D.shape[1:]
    for run in sequences(blocks).at(steps) if blocks.order else [np.zeros(shape, blocks.D.dtype)]:
        if not blocks.continuous and (first := times[done : done + run.shape[1]] == 0).any():
            if first.all():  # a turned run may have fewer rows or columns than D
                run = np.empty((*run.shape[:2], *shape[2:]), run.dtype)
            run[:, first] = blocks.D[:, None]
        done += run.shape[1]
        yield run


def by_impulse_response(blocks: Blocks, times: Array) -> Iterator[tuple[int, Array]]:
    """Yield h of each block that `control.impulse_response` can step through, soon and safely."""
    grid, wanted = np.arange(min(times.max(), MAX_SIMULATED) + 2), times
    if blocks.continuous:  # it takes only even steps
        grid, wanted = np.linspace(0, times.max(), len(times)), np.arange(len(times))
        if not times.max() or not np.allclose(grid, times, 1e-14, 0):
            return
    inputs = blocks.B.shape[-1]
    if not blocks.order or inputs * len(grid) > MAX_SIMULATED or inputs > 16:
        return
    for part, model in assembled(blocks, np.flatnonzero(blocks.trusted & blocks.stable)):
        h = ct.impulse_response(model, grid, squeeze=False).y[..., wanted.astype(int)]
        h = h.reshape(len(part), -1, *h.shape[1:]).transpose(0, 3, 1, 2)
        if not blocks.continuous:
            h[:, times == 0] = blocks.D[part, None]
        yield from zip(part.tolist(), h, strict=True)


def squares(h: Array) -> Array:
    """Return ‖h‖² of each block at each time."""
    return np.einsum("stij,stij->st", h.conj(), h).real


class Responses:
    """The blocks of a system that its norms see; on an interval, the noisiest mode."""

    def __init__(self, system: Model, engine: str) -> None:
        self.parts = route(system, engine, "transfer").compressed()
        try:
            with np.errstate(over="ignore"):
                self.energy = total_variance(self.parts)
        except OverflowError:  # the square of a curve that may well fit
            self.energy = Value(sys.float_info.max, "lower bound", engine="modal")
        if self.parts.is_worst_case:
            lam = self.energy.eigenvalue or slowest(system).eigenvalue
            self.parts = self.parts.at(np.array([lam]))
        probes, whole = self.parts.sample(100)
        if not whole:
            probes, whole = self.parts.sample(100, slowest_pole(system).mode)
        self._probes = [blocks.folded for blocks in probes]
        self.poles = Poles.join(
            [Poles.of(np.empty(0), self.parts.continuous), *(one.poles for one in self._probes)]
        )
        #: A curve is evaluated several times, and the powers of a large A are its main cost.
        self.sequences = lru_cache(4)(Blocks.responses)
        #: Those that need only have the right Frobenius norms.
        self.turned: Sequences = lru_cache(4)(partial(_turned, self.sequences))
        self._channels = lru_cache(4)(_channels)
        self.cost = sum(cost_of(*one.C.shape) for one in self._probes) * (1 if whole else 30)
        #: How far what cancels may move a curve at any time. At first that curve is h.
        self.floor = max((one.floor for one in self._probes), default=0.0)
        if self.parts.only_rounds and (error := self.energy.error):
            speed = 2 * abs(self.poles.values).max() if self.poles.continuous else 1
            self.floor += error * math.sqrt(speed / (self.energy + error))

    def curves(
        self, measure: Callable[[Array], Array], times: Array, toolbox: bool, of_norms: bool = False
    ) -> Quantity:
        """Return the quantity that `measure` makes of h; it puts the times on the last axis."""
        sequences = self.turned if of_norms else self.sequences

        def kernel(blocks: Blocks) -> Array:
            return np.concatenate(list(map(measure, by_powers(blocks, times, sequences))), -1)

        def by_toolbox(blocks: Blocks) -> Iterator[tuple[int, Array]]:
            return ((i, measure(h[None])[0]) for i, h in by_impulse_response(blocks, times))

        own = Quantity(kernel, size=len(times))
        return replace(own, toolbox=by_toolbox) if toolbox else own

    def entries(self, pairs: Array, times: Array, toolbox: bool) -> Quantity:
        """Return the quantity that has a curve for each (output, input) pair."""
        i, j = pairs.T

        def kernel(blocks: Blocks) -> Array:
            steps = times if blocks.continuous else np.maximum(times - 1, 0)
            direct = blocks.D[:, i, j, None]
            later = self._channels(blocks, *pairs.flat).at(steps) if blocks.order else 0.0
            return np.where((times == 0) & (not blocks.continuous), direct, later)

        return replace(self.curves(lambda h: h[:, :, i, j].mT, times, toolbox), kernel=kernel)

    def times(self, T: ArrayLike | None, parts: Evaluation | None = None) -> Array:
        """Return the caller's times, or enough to hold all but 1e-10 of the energy.

        That holds for each of these `parts` of the response too, however faint.
        """
        if T is not None:
            return sampling.chosen_times(T, self.poles)

        def heights(times: Array) -> Array:
            kernel = self.curves(
                lambda h: np.hypot.reduce(abs(h), axis=(2, 3)), times, False, True
            ).kernel
            with np.errstate(over="ignore", invalid="ignore"):
                norms = [np.sqrt(one.weights)[:, None] * kernel(one) for one in self._probes]
                return np.nan_to_num(np.hypot.reduce(np.vstack([0 * times, *norms])))

        def end(times: Array) -> int:
            """The first times of a large system cost most, and its energy can stand for them."""
            widths, slowest = np.gradient(times), -float(self.poles.growth.max())
            late = times * slowest >= 1
            if (
                self.parts.order >= large_norms.LARGE
                and 1e-200 < self.energy < 1e200
                and late.any()
            ):
                tails = np.cumsum((heights(times[late]) ** 2 * widths[late])[::-1])
                if count := (tails > 2e-11 * self.energy).sum():
                    return int(count + (~late).sum() - 1)
            return _last_of(times, heights(times))

        def latest(times: Array) -> int:
            with np.errstate(over="ignore", invalid="ignore"):
                rows = abs(parts(times, False)[0]) if parts else ()
            return max([end(times), *(_last_of(times, x) for x in rows if x.max() > self.floor)])

        cost = self.cost * self.poles.continuous  # every step of a discrete response counts
        return sampling.default_times(self.poles, self.parts.order, latest, cost)

    def sampled(
        self, evaluate: Evaluation, T: ArrayLike | None, poles: Poles | None = None,
        are_parts: bool = False,
    ) -> tuple[Trace, Trace, bool, str]:  # fmt: skip
        """Return the data, the points to draw, whether their last row is an error, and the engine.

        Data at even times stay so, and only the drawing gets the points in between.
        """

        def rows(times: Array, toolbox: bool = False) -> tuple[Array, bool, str]:
            with np.errstate(over="ignore", invalid="ignore"):
                values, error, engine = evaluate(times, toolbox)
            error = np.full(len(times), floor) if floor else error
            return (
                values if error is None else np.vstack([values, error]),
                error is not None,
                engine,
            )

        times, floor = self.times(T, evaluate if are_parts else None), 0.0
        values, estimate, engine = rows(times, True)
        if not estimate and 3 * TRUSTED * abs(values).max() < self.floor:
            floor, estimate = self.floor, True
            values = np.vstack([values, np.full(len(times), floor)])
        data = drawn = Trace(times, values)
        if T is None or not np.ndim(T):
            poles, order = poles or self.poles, self.parts.order
            drawn = traced(lambda t: rows(t)[0], data, poles, order, self.cost, estimate)
        if len(drawn.times) > len(times) and not sampling.is_even(times):
            data = drawn
            if engine == "control":
                values, _, engine = rows(drawn.times, True)
                data = drawn = replace(drawn, values=values)
        return data, drawn, estimate, engine

    def norms(self, times: Array, toolbox: bool) -> tuple[Array, Array | None, str]:
        """Return ‖h‖_F as an `Evaluation` does, even where its square does not fit in a float."""

        def scaled(at: Array, shift: int) -> tuple[Array, Array | None, str]:
            factor = math.ldexp(1, shift)
            quantity = self.curves(lambda h: squares(h * factor if shift else h), at, toolbox, True)

            def mixed(blocks: Blocks, mixing: Mixing) -> Array:
                runs = by_powers(blocks, at, self.sequences)
                return np.concatenate([mixing.squares(h * factor) for h in runs])

            total, error, engine = self.parts.sum_curves(replace(quantity, mixed=mixed))
            norms = np.sqrt(total)
            error = None if error is None else (np.sqrt(total + error) - norms) / factor
            return norms / factor, error, engine

        norms, error, engine = scaled(times, 0)
        # The first steps of a response may be zeros, and need no second look.
        faint = (norms < 1e-140) & (
            (times > self.parts.order) | (norms > 0) | (norms.max() < 1e-99)
        )
        for again, shift in ((np.isinf(norms), -600), (faint, 600)):
            if again.any():
                better, more, _ = scaled(times[again], shift)
                fits = np.isfinite(better)  # what modes leave of an exact zero need not be faint
                norms[places := np.flatnonzero(again)[fits]] = better[fits]
                if error is not None and more is not None:
                    error[places] = more[fits]
        return norms[None], error, engine
