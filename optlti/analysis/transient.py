"""The norm ‖left·Aᵏ·right‖ that the hump and the settling time share, by either engine."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import control as ct
import numpy as np

from optlti.analysis.starts import Start
from optlti.analysis.tracing import cost_of
from optlti.core.checks import Array, RoundingError
from optlti.numerics import abreast, large_norms, snapshots
from optlti.numerics.band_norms import BandNorm, in_order
from optlti.numerics.large_norms import DenseNorm, MixedNorm
from optlti.numerics.large_powers import LargePowers
from optlti.numerics.large_responses import response_of
from optlti.numerics.large_transient import LargeTransient
from optlti.numerics.norms import spectral_norms
from optlti.numerics.pairs import Mixing
from optlti.numerics.poles import Poles
from optlti.numerics.powers import Powers
from optlti.numerics.shallow import shallow
from optlti.numerics.snapshots import Snapshots
from optlti.numerics.spanned import Spanned, SpanNorm
from optlti.numerics.time_scales import MAX_ORDER
from optlti.numerics.transient import Transient
from optlti.numerics.two_way import two_way
from optlti.systems.blocks import Blocks
from optlti.systems.handover import MAX_SIMULATED, assembled
from optlti.systems.rounded import MAX_EXACT_ORDER

#: Matrices are searched one by one if their rows exceed their number by more than this.
_LARGE = 11


def peaks(blocks: Blocks, start: Start) -> Array:
    """Return a row for each stable block, with its largest norm and the first time of that."""
    (left, right), tolerance = start.sides(blocks.order), blocks.tolerance / 10
    if blocks.order == 1:
        return np.tile([spectral_norms((left @ right)[None])[0], 0], (len(blocks), 1))
    if _is_large(left, right, _LARGE + len(blocks) + 1):
        return np.array(
            [LargeTransient(response_of(one), tolerance).run() for one in _large(blocks, start)]
        )
    powers = Powers(blocks.state_schur, left, right, coarse=blocks.order > 2)
    return np.column_stack(Transient(powers).peak(tolerance))


def _is_large(left: Array, right: Array, fewest: int) -> bool:
    """Return whether a response has so many rows and columns, or many states and rows.

    A form with fewer states may be exact, and need its slow poles last.
    """
    return min(len(left), right.shape[1]) >= fewest or min(left.shape) > MAX_EXACT_ORDER


def settling_times(blocks: Blocks, tol: float) -> Array:
    """Return the time from which the norm of each stable block's powers stays within `tol`."""
    times = _searched(blocks, tol)
    if blocks.may_be_swamped(tol):
        again = _searched(blocks.reordered(), tol)
        if not np.allclose(times, again, 1e-8, 0):
            raise RoundingError(
                "In these coordinates a fast mode is so much larger than a slow one that its "
                f"rounding decides the settling time, and long numbers stop at {MAX_ORDER} states. "
                "Scale the states to like sizes."
            )
    return times


def _searched(blocks: Blocks, tol: float) -> Array:
    identity = np.eye(blocks.order)
    if blocks.order > _LARGE + len(blocks):
        found = []
        for one in _large(blocks, Start(identity, identity, "")):
            found.append(LargeTransient(response_of(one), 1e-13, tol).run()[1])
            _confirm(one.powers, found[-1], tol)
        return np.array(found)
    times = Transient(powers := Powers(blocks.state_schur, identity, identity)).settling(tol)
    _confirm(powers, times[0], tol)
    return times


def _confirm(powers: Powers, time: float, tol: float) -> None:
    if powers.watch:
        powers.watch.confirm(powers, time, tol)


class Norms(NamedTuple):
    """The norms of a batch in time."""

    #: Returns a row for each block.
    at: Callable[[Array], Array]
    poles: Poles
    #: Roughly the nanoseconds that one time takes.
    cost: float


def curve_of(blocks: Blocks, start: Start) -> Norms:
    """Return the norms at any times."""
    (left, right), n = start.sides(blocks.order), blocks.order
    powers: Powers
    if len(blocks) == 1 and _is_large(left, right, abreast.FEWEST):
        (one,) = _large(blocks, start, for_curve=True)
        powers, norms = one.powers, lambda times: abreast.norms(one, times)[None]
    else:
        powers = Powers(blocks.state_schur, left, right)

        def norms(times: Array) -> Array:
            return np.hstack(
                [spectral_norms(np.nan_to_num(h, nan=1e300)) for h in powers.at(times)]
            )

    def at(times: Array) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            return np.nan_to_num(norms(times), nan=1e300)

    return Norms(at, powers.form.poles, cost_of(len(blocks), min(n, 200), n))


def _large(blocks: Blocks, start: Start, for_curve: bool = False) -> Iterator[Snapshots]:
    """Yield each block, through its modes if it is similar to them."""
    fewest, coarse = snapshots.FEWEST if for_curve else large_norms.LARGE, not for_curve
    if blocks.order >= fewest and blocks.similar and start.of_one_node:
        form, mixing = blocks.similar
        sides = start.of_one_node.sides(form.T.shape[-1])
        yield Snapshots(LargePowers(form, *sides, coarse), MixedNorm(mixing))
        return
    if blocks.similar and start.nodes:
        (form, mixing), (left, states) = blocks.similar, start.nodes
        powers = LargePowers(form, left, (mixing.right @ states)[..., None], coarse)
        yield Snapshots(powers, MixedNorm(Mixing(mixing.left, np.ones((len(states), 1)))))
        return
    if blocks.spanned and start.of_one_node:
        form, span = blocks.spanned
        left, right = start.of_one_node.sides(form.T.shape[-1] // len(span.H))
        sides = np.kron(left, np.eye(len(span.H))), np.kron(right, span.start)
        yield Spanned(LargePowers(form, *sides, coarse), SpanNorm(span.X, start.is_whole_state))
        return
    left, right = start.sides(blocks.order)
    for i in range(len(blocks)):
        form, found = blocks.state_schur[i : i + 1], None
        if right.shape[1] <= _LARGE + len(blocks):  # the search carries the rows along
            found = Snapshots(LargePowers(form.transposed(), right.T, left.T, coarse), DenseNorm())
        elif blocks.order >= large_norms.LARGE and blocks.bases:
            found = shallow(form, blocks.bases, left, right, coarse)
        elif (
            blocks.order >= large_norms.LARGE
            and left.shape == right.T.shape
            and blocks.is_as_stored
        ):
            bands = two_way(form, blocks.A[i], left, right, coarse)
            found = Snapshots(bands, BandNorm(None)) if bands else None
        yield found or Snapshots(*in_order(form, left, right, coarse))


def by_initial_responses(
    blocks: Blocks, left: Array, right: Array, level: float | None
) -> Iterator[tuple[int, Array]]:
    """Yield the norms of each block, until none that follows can exceed `level`, or their peak.

    Once ‖Aᴷ‖ ≤ 1, no power exceeds the largest of the first K, and that bounds the tail.
    """
    if blocks.continuous:
        return
    n, decay = blocks.order, -blocks.poles.growth
    # The poles suggest a horizon, with room for a double one; the bound then has to confirm it.
    with np.errstate(over="ignore"):
        horizons = n + (2 * np.log1p(4 * n / decay) + 2 - math.log(min(level or 1, 1))) / decay
    chosen = np.flatnonzero(n * horizons <= MAX_SIMULATED)
    if not len(chosen):
        return
    for part, model in assembled(blocks, chosen[blocks.trusted[chosen]]):
        steps, starts = np.arange(horizons[part].max() + 1) // 1, np.tile(np.eye(n), len(part))
        states = np.array([ct.initial_response(model, steps, start).x for start in starts])
        powers = states.reshape(n, len(part), n, -1).transpose(1, 3, 2, 0)
        sizes = spectral_norms(powers)
        norms = sizes if left is right else spectral_norms(left @ powers @ right)
        with np.errstate(over="ignore"):
            tails = spectral_norms(left @ powers[:, -1]) * sizes.max(axis=1) * spectral_norms(right)
        proved = (sizes[:, -1] <= 1) & (tails <= (level or norms.max(axis=1)))
        yield from zip(part[proved].tolist(), norms[proved], strict=True)
