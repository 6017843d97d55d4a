"""Which state-space form of a transfer function serves which kind of figure."""

from functools import partial

import control as ct
import numpy as np

from optlti.numerics import exact, input_normal
from optlti.numerics.poles import EPS, TRUSTED
from optlti.systems.blocks import Blocks
from optlti.systems.plain import Model, coefficient_form
from optlti.systems.stored import stored_block, whole_block
from optlti.systems.transfer import entrywise_form, loses_coefficients, toolbox_form

#: The most states of a block that is given other coordinates.
_MOST_WHITENED = 48


def response_block(system: Model) -> Blocks:
    """Return a model as one block with its transfer function, though perhaps not a minimal one."""
    if isinstance(system, ct.TransferFunction):
        block: Blocks = stored_block(*entrywise_form(system), system.isctime(strict=True))
    else:
        block = whole_block(system)
    if not _zeros_cancel(block):
        return block
    return input_normal.soundest(block, lambda one: one.cancellation, partial(_whitened, block))


def _zeros_cancel(block: Blocks) -> bool:
    """Return whether a block's zeros leave of its crowded poles little but their rounding."""
    if not (block.is_real and 2 < block.order <= _MOST_WHITENED):
        return False
    if not (block.delicate[0] and block.stable[0] and block.B.any() and block.C.any()):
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
