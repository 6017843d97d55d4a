"""The rate of convergence."""

import math
from collections.abc import Iterator

import control as ct
import numpy as np
from numpy.typing import ArrayLike

from optlti.algorithms import level_sets
from optlti.analysis.reduction import Quantity
from optlti.analysis.route import route
from optlti.core.checks import Array
from optlti.core.docstrings import documented
from optlti.core.value import Value
from optlti.numerics.poles import Poles
from optlti.spectra.base import Kernel
from optlti.spectra.search import LevelSet, Maximum, Objective
from optlti.systems.blocks import Blocks
from optlti.systems.handover import statespace
from optlti.systems.modal import ModalForm
from optlti.systems.moments import Moments
from optlti.systems.plain import LTI, Model, as_lti
from optlti.systems.system import System


class Rate(Value):
    """A rate ρ, as a float.

    Attributes
    ----------
    gap : float
        1 − ρ, to full relative precision.
    growth : float
        log ρ, which for a continuous system is the largest real part of a pole.
    """

    gap: float
    growth: float


@documented
def rate(system: LTI | ArrayLike, *, dt: float | None = None, engine: str = "auto") -> Rate:
    """Return the spectral radius ρ = max |pole|, or exp(max Re pole) in continuous time.

    With a minibatch it is the root-mean-square rate: E‖x_k − x*‖² approaches its limit as ρ²ᵏ.

    Parameters
    ----------
    {system_or_matrix} {dt} {engine}

    Returns
    -------
    Rate
        A float, 1 or more if the system is unstable, with `.gap` = 1 − ρ, `.eigenvalue` and
        `.engine`.

    See Also
    --------
    settling_time : The steps that convergence takes, with the transient.
    certify : The rate beyond quadratics.

    Examples
    --------
    >>> print(f"{ol.rate(ol.gradient_descent(ol.interval(1, 1e14))).gap:.12e}")
    2.000000000000e-14
    """
    return rate_of(slowest(as_lti(system, dt), engine))


def rate_of(growth: Maximum) -> Rate:
    """Return the rate with this logarithm, which keeps its digits where a float would not."""
    log = growth.value if growth.value < 709 else math.inf
    result = Rate(math.exp(log), growth.kind, growth.error, growth.eigenvalue, growth.engine)
    result.gap, result.growth = -math.expm1(log), growth.value
    return result


def moments_of(system: Model) -> Moments | None:
    """Return the second moments of a system that has a minibatch."""
    return system.wiring.moments if isinstance(system, System) else None


def slowest(system: Model, engine: str = "modal") -> Maximum:
    """Return the logarithm of the rate, and the mode that has it unless a minibatch mixes them."""
    worst = slowest_pole(system, engine)
    moments = moments_of(system)
    if moments is None or moments.growth <= worst.value:
        return worst
    return Maximum(moments.growth, engine="modal")


def slowest_pole(system: Model, engine: str = "modal") -> Maximum:
    """Return the logarithm of the largest pole, and its mode."""
    parts = route(system.mean if isinstance(system, System) else system, engine, "poles")
    if not parts.order:
        return Maximum(-math.inf)
    return parts.remembered("rate", lambda: parts.maximum(GROWTH))


def by_poles(blocks: Blocks, slowest_only: bool = False) -> Iterator[tuple[int, Array]]:
    """Yield `control.poles` of the blocks with no pole nearly repeated or near the boundary."""
    tolerance = blocks.tolerance / 10 if slowest_only else 1e-6
    if blocks.is_real and (sound := blocks.sensitivity <= tolerance).any():
        for index in np.flatnonzero(sound & ~blocks.scattered(slowest_only)).tolist():
            yield index, ct.poles(statespace(blocks, index))


def _by_toolbox(blocks: Blocks) -> Iterator[tuple[int, Array]]:
    for index, poles in by_poles(blocks, slowest_only=True):
        yield index, np.full(2, Poles.of(poles, blocks.continuous).growth)


def _objective(form: ModalForm, kernel: Kernel) -> Objective:
    if form.is_low_order:  # the polynomials with roots in a disc are a convex set
        return Objective(kernel, at_ends=True)
    return LevelSet(kernel, lambda growth: level_sets.of_rate(form.loop, growth))


GROWTH = Quantity(
    kernel=lambda blocks: np.column_stack([blocks.sharp_poles(slowest_only=True).growth] * 2),
    toolbox=_by_toolbox,
    objective=_objective,
)
