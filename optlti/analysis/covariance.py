"""The covariance of the output, in the steady state and on the way there."""

import math
import sys
from collections.abc import Iterable, Iterator
from functools import partial
from typing import overload

import numpy as np
from numpy.typing import ArrayLike

from optlti.analysis.impulse import Response, ResponseList, response_of
from optlti.analysis.reduction import Quantity
from optlti.analysis.responses import Responses, by_impulse_response, squares
from optlti.analysis.route import route
from optlti.analysis.variance import COVARIANCE, between, by_kernel
from optlti.core import checks
from optlti.core.checks import Array
from optlti.core.docstrings import documented
from optlti.core.figures import Figures
from optlti.numerics.pairs import Mixing
from optlti.numerics.poles import TRUSTED
from optlti.systems.blocks import Blocks
from optlti.systems.handover import MAX_SIMULATED
from optlti.systems.indexed import with_modes
from optlti.systems.plain import LTI, Model, OneModel, as_list


@documented
def covariance(
    system: LTI, *, diagonal: bool = False, step: float | None = None, engine: str = "auto"
) -> Figures:
    """Return the steady-state covariance Y = lim E[z zᵀ] of the output under unit white noise.

    It is CPCᵀ + DDᵀ, where P = APAᵀ + BBᵀ, or AP + PAᵀ + BBᵀ = 0 in continuous time.

    Parameters
    ----------
    {system}
    diagonal : bool, optional
        Return only the variance of each coordinate or node, which needs no dense matrix.
    step : number, optional
        Return Y at this step or time, from P₀ = 0 and P⁺ = APAᵀ + BBᵀ.
    {engine}

    Returns
    -------
    Figures
        An array in the problem's own coordinates, ordered as ``system.problem.labels``, or by
        output if that was chosen with `with_output`. On a network it is the covariance of the
        deviation from the average. It has an `.engine`, a `.kind` and an `.error`.

    See Also
    --------
    variance : Its trace.
    variance_response : Its trace at every step.

    Examples
    --------
    >>> ol.covariance(ol.gradient_descent([[1, 0], [0, 4]], alpha=0.25), diagonal=True).round(6)
    array([2.285714, 1.      ])
    """
    parts = route(with_modes(system), engine, "transfer", whole=True)
    quantity = COVARIANCE
    if step is not None:
        time = checks.real("step", step) if parts.continuous else checks.whole("step", step)
        checks.whole("step", math.floor(time), most=1e60)
        quantity = Quantity(
            partial(by_kernel, time=time),
            partial(_by_toolbox, time),
            cross=partial(between, time=time),
            steps=np.array(time, dtype=float),
            blur=COVARIANCE.blur,
        )
    if parts.passes_white_noise:
        raise ValueError(
            "The system passes continuous white noise straight through, so its covariance is "
            "infinite at every time. Add `with_noise_filter`, or remove the feedthrough D."
        )
    if step is None and not parts.stable:
        raise ValueError(
            "The system is unstable, so it has no steady-state covariance. Give `step=` for the "
            "covariance at a finite time."
        )
    with np.errstate(over="ignore", invalid="ignore"):
        Y = parts.matrix(quantity, diagonal)
    if not np.isfinite(Y).all():
        raise OverflowError(
            "The covariance diverges past 1e308; ask for an earlier step, or scale the output."
        )
    return Y


def _so_far(blocks: Blocks, last: float) -> Iterator[tuple[int, Array]]:
    """Yield h₀ … h_last from the toolbox, which can add up a discrete response step by step."""
    if not blocks.continuous and last < MAX_SIMULATED:
        yield from by_impulse_response(blocks, np.arange(last + 1.0))


def _by_toolbox(step: float, blocks: Blocks) -> Iterator[tuple[int, Array]]:
    return ((index, (h @ h.mT).sum(axis=0)) for index, h in _so_far(blocks, step))


def _growth(times: Array, whole: Responses, try_toolbox: bool) -> Quantity:
    """Return Σ‖h‖², summed or integrated up to each time."""

    def kernel(blocks: Blocks) -> Array:
        direct = squares(blocks.D[:, None]) + np.zeros(len(times))
        direct[(direct > 0) & blocks.continuous] = np.inf
        return direct + whole.turned(blocks).energies(times) if blocks.order else direct

    def toolbox(blocks: Blocks) -> Iterator[tuple[int, Array]]:
        for index, h in _so_far(blocks, times.max()):
            yield index, squares(h[None]).cumsum()[times.astype(int)]

    def mixed(blocks: Blocks, mixing: Mixing) -> Array:
        direct = mixing.squares(blocks.D[:, None])
        direct[(direct > 0) & blocks.continuous] = np.inf
        return direct + mixing.energies(whole.sequences(blocks), times)

    return Quantity(
        kernel, toolbox if try_toolbox else lambda _: (), size=len(times), mixed=mixed, steps=times
    )


@overload
def variance_response(
    systems: OneModel, T: ArrayLike | None = ..., *, engine: str = ...
) -> Response: ...
@overload
def variance_response(
    systems: Iterable[LTI], T: ArrayLike | None = ..., *, engine: str = ...
) -> ResponseList: ...
@documented
def variance_response(
    systems: LTI | Iterable[LTI], T: ArrayLike | None = None, *, engine: str = "auto"
) -> Response | ResponseList:
    """Return the variance at each step, J_k = trace(CP_kCᵀ + DDᵀ) = Σ_{j≤k} ‖h_j‖², from P₀ = 0.

    Parameters
    ----------
    {systems} {T} {engine}

    Returns
    -------
    Response or ResponseList
        One for one system, and a list for a list. Its plot shows the steady state J as a dotted
        line.

    See Also
    --------
    simulate : The same curve from real runs.

    Examples
    --------
    >>> np.array(ol.variance_response(ct.tf(1, [1, -0.5], True), 3).outputs)
    array([0.    , 1.    , 1.25  , 1.3125])
    """

    def one(system: Model) -> Response:
        whole = Responses(system, engine)
        J = whole.energy
        if sys.float_info.max == J or (
            sys.float_info.min > J + J.error
            and whole.norms(whole.times(T), False)[0].max() > whole.floor / TRUSTED
        ):
            raise OverflowError(
                "The system's variance lies outside the range of a float. Scale its input or its "
                "output."
            )

        def so_far(times: Array, toolbox: bool) -> tuple[Array, Array | None, str]:
            values, error, used = whole.parts.sum_curves(_growth(times, whole, toolbox))
            return values[None], error, used

        whole.floor = whole.floor and J.error + 1e-14 * J
        last = whole.parts.horizon if T is None else T
        return response_of(system, whole, so_far, last, ["variance"], "variance", J)

    results = ResponseList(one(with_modes(system)) for system in as_list(systems))
    return results[0] if hasattr(systems, "dt") else results
