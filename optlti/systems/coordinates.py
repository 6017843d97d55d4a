"""Which state-space form of a transfer function serves which kind of figure."""

from functools import partial

import control as ct
import numpy as np

from optlti.algorithms.closed_loop import transfer_function
from optlti.core.checks import Array
from optlti.numerics import exact, input_normal
from optlti.numerics.poles import EPS, TRUSTED
from optlti.systems import copies
from optlti.systems.blocks import MOST_CROWDED, Blocks
from optlti.systems.cascade import in_sections
from optlti.systems.plain import LTI, Model, as_lti, coefficient_form, factors_of, siso_matrix
from optlti.systems.stored import stored_block, whole_block
from optlti.systems.transfer import entrywise_form, loses_coefficients, toolbox_form


def response_block(system: Model) -> Blocks:
    """Return a model as one block with its transfer function, though perhaps not a minimal one."""
    if isinstance(system, ct.TransferFunction):
        block: Blocks = stored_block(*entrywise_form(system), system.isctime(strict=True))
    else:
        block = whole_block(system)
    return _sound(block)


def from_start(block: Blocks, right: Array) -> Blocks | None:
    """Return the block whose inputs set these starts, if that is better had in other states."""
    n, (S,) = block.order, block.matrices
    if np.iscomplexobj(right) or not (2 < n <= MOST_CROWDED and block.delicate[0]):
        return None
    S = np.hstack([S[:, :n], np.pad(right, ((0, len(S) - n), (0, 0)))])
    given = stored_block(exact.rationals(S) if block.is_real else S, n, block.continuous)
    return None if (other := _sound(given)) is given else other


def _sound(block: Blocks) -> Blocks:
    if not _zeros_cancel(block):
        return block
    return input_normal.soundest(block, lambda one: one.cancellation, partial(_whitened, block))


def _zeros_cancel(block: Blocks) -> bool:
    """Return whether a block's zeros leave of its crowded poles little but their rounding."""
    if not (block.is_real and block.is_crowded and block.delicate[0] and block.stable[0]):
        return False
    if max(part.order for part in block.irreducible()) <= 2:  # a cascade of sections
        return False
    peak = block.gain(np.array([0]), abs(block.poles.half_plane()[0])).max()
    return bool(EPS * block.amplitudes[1] > TRUSTED / 10 * peak)


def _whitened(block: Blocks, bits: int) -> Blocks:
    (S,), n = exact.rationals(block.matrices), block.order
    if not (found := input_normal.covariances(S[:n, :n], [S[:n, n:]], block.continuous, bits)):
        return block
    return stored_block(input_normal.whitened(S, found[0], bits), n, block.continuous)


def filter_matrix(F: LTI | float, dt: float) -> Array:
    """Return a filter's exact [[A, B], [C, D]], as a cascade if its poles crowd in its own form."""
    matrix = siso_matrix("The filter", F, dt)
    if len(matrix) == 1 or factors_of(model := as_lti(F)):  # a gain, or a cascade already
        return matrix
    if isinstance(model, ct.TransferFunction):
        matrix = copies.minimal(model)[0]
    if stored_block(matrix, len(matrix) - 1, not dt).is_crowded:
        return in_sections(*transfer_function(matrix), not dt)
    return matrix


def state_block(system: Model) -> Blocks:
    """Return a model as one block, in the coordinates that its hump and settling time refer to.

    For a transfer function they are those of `control.ss`, unless rounding in that moves its rate.
    """
    block, ratio = whole_block(system), coefficient_form(system)
    if ratio is None or not block.order or not block.stable:
        return block
    model = toolbox_form(ratio)
    usual = block if model is None or not model.nstates else whole_block(model)
    return usual if _same_rate(usual, block, 1e-3) else block


def faithful(system: Model) -> Model:
    """Return `control.ss` of a transfer function if that loses nothing, and else the model."""
    ratio = coefficient_form(system)
    if ratio is None or loses_coefficients(ratio) or (model := toolbox_form(ratio)) is None:
        return system
    usual, block = whole_block(model), whole_block(system)
    return model if usual.order == block.order and _same_rate(usual, block, 1e-12) else system


def _same_rate(first: Blocks, second: Blocks, tolerance: float) -> bool:
    """Return whether the two distances from the stability boundary agree, relatively."""
    growths = np.r_[first.poles.growth, second.poles.growth]
    gaps = growths if first.continuous else np.expm1(growths)
    return bool(np.isclose(gaps[0], gaps[1], tolerance, 0))
