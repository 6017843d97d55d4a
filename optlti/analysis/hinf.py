"""The H∞ norm: the largest gain from noise to output, over frequency and over the spectrum."""

import math
from collections.abc import Iterator

import control as ct
import numpy as np
from slycot.exceptions import SlycotArithmeticError

from optlti.analysis.reduction import Quantity, Route
from optlti.analysis.route import route
from optlti.core.checks import Array
from optlti.core.docstrings import documented
from optlti.core.value import Value
from optlti.numerics import frequency
from optlti.numerics.crests import HIGH, zoom
from optlti.numerics.norms import spectral_norms
from optlti.numerics.poles import EPS
from optlti.spectra.base import Kernel
from optlti.spectra.search import LevelSet, Maximum, Objective
from optlti.systems.blocks import Blocks
from optlti.systems.handover import conditioned
from optlti.systems.indexed import with_modes
from optlti.systems.modal import ModalForm
from optlti.systems.plain import LTI

#: The most times that a peak is raised to a higher crest.
_ROUNDS = 50

#: The first grid lies round no more poles than this.
_POLES = 24


class PeakGain(Value):
    """An H∞ norm, as a float.

    Attributes
    ----------
    frequency : float
        The ω that attains it, in radians a step or a unit of time.
    """

    frequency: float


@documented
def hinf_norm(system: LTI, *, engine: str = "auto") -> PeakGain:
    """Return max over ω of the largest singular value of the transfer function.

    Parameters
    ----------
    {system} {engine}

    Returns
    -------
    PeakGain
        A float with `.frequency`, `.eigenvalue` and `.engine`; infinite if it is unstable.

    See Also
    --------
    gain_response : The gain at every frequency.

    Examples
    --------
    >>> norm = ol.hinf_norm(ct.tf(1, [1, 0.5], True))
    >>> round(norm, 9), norm.frequency
    (2.0, 3.141592653589793)
    """
    parts = route(with_modes(system), engine, "transfer")
    worst = parts.remembered("hinf", lambda: peak_gain(parts))
    norm = PeakGain(worst.value, worst.kind, worst.error, worst.eigenvalue, worst.engine)
    norm.frequency = worst.detail
    return norm


def peak_gain(parts: Route) -> Maximum:
    """Return the H∞ norm and its frequency, by a route to the transfer function."""
    return parts.maximum(HINF) if parts.stable else Maximum(math.inf)


def _linked(blocks: Blocks) -> Array:
    """Mark the blocks that have more than D, which one at λ = 0 may not."""
    return np.asarray(blocks.B.any(axis=(1, 2)) & blocks.C.any(axis=(1, 2)))


def _levels(blocks: Blocks, which: Array, peak: float) -> Array:
    """Return levels just above `peak`, and above ‖D‖."""
    return spectral_norms(blocks.D[which]).clip(max(peak, 1e-300)) * (1 + blocks.tolerance / 3)


def _higher(blocks: Blocks, index: int, peak: float) -> Array | None:
    """Return frequencies round a gain that exceeds `peak`, or None if a linked block has none."""
    level = _levels(blocks, np.array([index]), peak).item()
    nu = blocks.crossings(index, level)
    if not len(nu := nu[nu > 0]):
        return None
    nu = np.unique(np.r_[nu[0] / 2, nu, np.sqrt(nu[1:] * nu[:-1]), 2 * nu[-1]])[None]
    return nu if blocks.gain(np.array([index]), nu).max() > level else None


def _by_zooming(blocks: Blocks) -> Array:
    """Refine the crests on a grid round the poles, and then those that a level test finds."""
    if not len(linked := np.flatnonzero(_linked(blocks))):
        return np.column_stack([spectral_norms(blocks.D), np.zeros(len(blocks))])
    poles = blocks.schur.poles.half_plane()[0]
    if blocks.order > _POLES and len(blocks) == 1:  # a platoon has each pole many times
        poles = np.unique(poles)[None]
    if poles.shape[1] > _POLES:  # the sharpest resonances, and the slowest and the fastest pole
        sizes = abs(poles).argsort(axis=1)[:, [0, -1]]
        damping = -poles.real / abs(poles)
        sharpest = damping.argsort(axis=1)[:, : min(_POLES, (damping < 0.7).sum(axis=1).max())]
        poles = np.take_along_axis(poles, np.hstack([sizes, sharpest]), axis=1)
    grid = frequency.candidates(poles)
    if blocks.D.any():  # rounding hides from the level test a crest that is hardly above ‖D‖
        beyond = abs(poles).max(axis=1, keepdims=True) * [400, 3e3, 2.5e4]
        grid = np.sort(np.hstack([grid, np.minimum(beyond, grid[:, -1:] / 2)]))
    values = blocks.survey(grid)
    peaks, nu = values.max(axis=1), grid[range(len(grid)), values.argmax(axis=1)]
    high = np.flatnonzero(~(peaks < HIGH * peaks.max()))  # the level test finds any other
    peaks[high], nu[high] = zoom(blocks.gain, grid[high], high, values[high])
    if not np.isfinite(peaks).all():
        raise OverflowError(
            "The system is stable, but its gain exceeds 1e308. Scale its input or its output."
        )
    nu = frequency.with_true_ends(nu, grid)
    for index in blocks.may_cross(linked, _levels(blocks, linked, peaks.max())).tolist():
        for _ in range(_ROUNDS):
            if (near := _higher(blocks, index, peaks.max())) is None:
                break
            (peaks[index],), (nu[index],) = zoom(blocks.gain, near, np.array([index]))
        else:
            raise ArithmeticError(
                f"The gain still has a higher crest after {_ROUNDS} were refined, so rounding "
                "decides its peak. Reduce the model, or give it in better scaled coordinates."
            )
    return np.column_stack([peaks, frequency.radians(nu, blocks.continuous)])


def _by_linfnorm(blocks: Blocks) -> Iterator[tuple[int, Array]]:
    """`control.linfnorm` can stop too low, so a peak must be attained and pass a level test."""
    if not (blocks.is_real and (linked := _linked(blocks)).any()):
        return
    scaled = conditioned(blocks, feedthrough=True)
    for index, model in scaled:
        try:
            peak, omega = ct.linfnorm(model, blocks.tolerance / 30)
        except SlycotArithmeticError:  # one of its iterations did not converge
            continue
        peak, omega = peak * scaled.gains[index], omega * scaled.speeds[index]
        nu = omega if model.isctime() else math.tan(omega / 2)
        there = blocks.gain(np.array([index]), np.array([[min(nu, 1e150)]])).item()
        attained = math.isclose(peak, there, rel_tol=blocks.tolerance / 3)
        if attained and not (linked[index] and _higher(blocks, index, peak) is not None):
            yield index, np.array([peak, frequency.radians(np.array(nu), blocks.continuous)])


def _objective(form: ModalForm, kernel: Kernel) -> Objective:
    loop = form.loop
    if form.order == 1 and loop.is_scalar and not (form.weight.power or loop.N[0][1]):
        return Objective(kernel, at_ends=True)  # |N(±1)|/|±1 − pole|
    return LevelSet(kernel, form.gain_levels.eigenvalues, form.accuracy)


def _blur(blocks: Blocks, _: float) -> float:
    return 8 * EPS * blocks.amplitudes[1] * math.sqrt(blocks.order)


HINF = Quantity(_by_zooming, _by_linfnorm, objective=_objective, blur=_blur)
