"""The SISO loop G that the gain λ closes, and the arithmetic in which its crossovers are found."""

from typing import TypeAlias

import control as ct
import numpy as np

from optlti.algorithms.closed_loop import transfer_function
from optlti.algorithms.integrator import restored, restored_denominator
from optlti.analysis.exact_loop import ExactLoop
from optlti.analysis.float_loop import FloatLoop
from optlti.spectra.listed import Listed
from optlti.systems.custom import loop_matrix
from optlti.systems.plain import LTI, as_lti, display_name, real_matrix
from optlti.systems.stored import stored_block
from optlti.systems.system import System

Loop: TypeAlias = ExactLoop | FloatLoop

#: Exact arithmetic is the quicker up to this order, or twice that from exact entries such as a
#: polynomial's.
QUICK_ORDER = 8

#: The highest multiplicity of a pole on the boundary that is looked for.
_CLUSTER = 24


def loop_of(system: LTI) -> Loop:
    """Return the loop of an optlti system, or a plain SISO system as a loop."""
    model = as_lti(system)
    name = display_name(model)
    if isinstance(model, System):
        if not model.form.loop.is_siso:
            raise ValueError(
                f"{name} has a MIMO loop. Margins, root loci and Nyquist curves are those of a "
                "SISO one; see `stability_region_plot`."
            )
        d, n = model.method.algorithm.closed().p
        return ExactLoop(d, n, model.isctime(strict=True), model.problem.spectrum, name, model)
    if not model.issiso():
        raise ValueError(
            f"{name} has {model.ninputs} inputs and {model.noutputs} outputs. Give a SISO loop, "
            "such as one channel `G[i, j]`."
        )
    remedy = "Margins, root loci and Nyquist curves are those of a real loop, so give a real one."
    block = stored_block(*real_matrix(name, model, remedy), model.isctime(strict=True))
    if block.order <= (2 * QUICK_ORDER if block.matrices.dtype == object else QUICK_ORDER):
        return exact_loop(model)
    return FloatLoop(block, name)


def exact_loop(system: LTI) -> ExactLoop:
    """Return a plain loop as exact polynomials."""
    model = as_lti(system)
    continuous = model.isctime(strict=True)
    matrix = loop_matrix(model, continuous)
    d, n = transfer_function(matrix if continuous else restored(matrix, len(matrix) - 1))
    if isinstance(model, ct.TransferFunction) and not continuous:
        d = restored_denominator(d)
    return ExactLoop(d, n, continuous, Listed(np.ones(1)), display_name(model))


def encirclements(loop: Loop) -> int:
    """Count the clockwise turns of G round −1/L: the closed loop's unstable poles less G's."""
    closed = loop.poles(loop.spectrum.L).logs.real
    return int((closed > 0).sum()) + loop.order - len(closed) - unstable_open_poles(loop)


def unstable_open_poles(loop: Loop) -> int:
    """Count the poles of G that lie strictly outside the stability boundary.

    Rounding scatters a multiple pole widely, but leaves the polynomial of the cluster within ε of
    a power. If the mean is on the boundary, so are those poles, and the contour avoids them.
    """
    poles, outside, size = loop.poles(0), 0, 1.0
    suspects = poles.values[poles.logs.real > 0]
    if len(suspects) and loop.continuous:  # G's own poles may all be rounding
        size = abs(np.r_[poles.values, loop.poles(loop.spectrum.L).values]).max()
    for pole in suspects:
        near = poles.values[np.argsort(abs(poles.values - pole))[:_CLUSTER]] / size
        means = np.cumsum(near) / np.arange(1, len(near) + 1)
        centred = np.flatnonzero(abs(means.real if loop.continuous else abs(means) - 1) <= 1e-12)
        outside += all(abs(np.poly(near[: k + 1] - means[k])[1:]).max() > 1e-12 for k in centred)
    return outside
