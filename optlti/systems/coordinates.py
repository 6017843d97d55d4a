"""Which state-space form of a transfer function serves which kind of figure."""

import math

import control as ct
import numpy as np

from optlti.algorithms.closed_loop import transfer_function
from optlti.numerics import exact
from optlti.numerics.exact import Polynomial
from optlti.numerics.poles import EPS, TRUSTED
from optlti.systems.blocks import Blocks
from optlti.systems.cascade import Factors
from optlti.systems.plain import Model, coefficient_form
from optlti.systems.stored import stored_block, whole_block
from optlti.systems.transfer import entrywise_form, loses_coefficients, toolbox_form

#: The most states of a block that is realized anew from its zeros and poles.
_MOST_SECTIONS = 48


def response_block(system: Model) -> Blocks:
    """Return a model as one block with its transfer function, though perhaps not a minimal one."""
    if isinstance(system, ct.TransferFunction):
        block: Blocks = stored_block(*entrywise_form(system), system.isctime(strict=True))
    else:
        block = whole_block(system)
    return _in_sections(block) if _zeros_cancel(block) else block


def _zeros_cancel(block: Blocks) -> bool:
    """Return whether a SISO block's zeros leave of its crowded poles little but their rounding."""
    if not (block.is_real and block.D.size == 1 and 2 < block.order <= _MOST_SECTIONS):
        return False
    if not (block.delicate[0] and block.stable[0] and block.B.any() and block.C.any()):
        return False
    (logs,), (images,) = block.poles.logs, block.poles.half_plane()[0]
    if (-logs.real < 1e-6 * abs(block.poles.values[0] - _origin(block))).any():  # they get rounded
        return False
    is_cascade = max(part.order for part in block.irreducible()) <= 2
    peak = math.inf if is_cascade else block.gain(np.array([0]), abs(images)[None]).max()
    return bool(EPS * block.amplitudes[1] > TRUSTED / 10 * peak)


def _origin(block: Blocks) -> int:
    """Return the point from which roots are measured: z = 1, if that may keep more digits."""
    is_near = abs(block.poles.values - 1).min() < 1e-3 or block.poles.growth[0] > -1e-6
    return int(is_near and not block.continuous)


def _in_sections(block: Blocks) -> Blocks:
    """Return the cascade of its exact zeros and poles, if a float holds its gain."""
    below, above = transfer_function(exact.rationals(block.matrices[0]))
    if not above or abs(exact.log2(above.leading_coefficient())) > 900:
        return block
    origin, gain = _origin(block), float(above.leading_coefficient())
    zeros, poles = (exact.nearest(exact.roots(p(Polynomial([origin, 1])))) for p in (above, below))
    matrix = Factors(zeros, poles, gain, block.continuous or origin > 0).matrix()
    matrix[range(block.order), range(block.order)] += origin
    return stored_block(matrix, block.order, block.continuous)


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
