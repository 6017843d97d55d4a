"""The steady-state variance J, which is the squared H2 norm."""

import math
from collections.abc import Iterator

import control as ct
import numpy as np

from optlti.analysis.reduction import Quantity, Route
from optlti.analysis.route import route
from optlti.core.checks import Array
from optlti.core.docstrings import documented
from optlti.core.value import Value
from optlti.numerics import pairs
from optlti.numerics.poles import EPS
from optlti.systems.blocks import Blocks
from optlti.systems.handover import conditioned
from optlti.systems.indexed import with_modes
from optlti.systems.plain import LTI

TOO_LARGE = "The system is stable, but its variance exceeds 1e308. Scale its input or its output."


@documented
def variance(system: LTI, *, engine: str = "auto") -> Value:
    """Return J = lim E‖z_k‖² = Σ_λ Ĵ(λ), the output variance under unit white noise.

    Parameters
    ----------
    {system} {engine}

    Returns
    -------
    Value
        A float: infinite if a mode that the noise reaches and the output sees is unstable. Its
        `.engine` is the one that gave it.

    See Also
    --------
    h2_norm : Its square root.
    covariance : The matrix whose trace it is.
    variance_by_eigenvalue : Its parts by mode.
    variance_by_source : Its parts by node.

    Notes
    -----
    For noise of standard deviation σ, multiply by σ². On an `interval` it is the worst Ĵ(λ) of one
    mode. A continuous system with D ≠ 0 has an infinite variance.

    Examples
    --------
    >>> J = ol.variance(ol.heavy_ball(ol.torus(16, dim=2)))
    >>> round(J, 6), J.engine
    (707.351756, 'control')
    """
    return total_variance(route(with_modes(system), engine, "transfer"))


@documented
def h2_norm(system: LTI, *, engine: str = "auto") -> Value:
    """Return the H2 norm √J, where J is the output variance under unit white noise.

    Parameters
    ----------
    {system} {engine}

    Returns
    -------
    Value
        A float: infinite if a mode that the noise reaches and the output sees is unstable.

    See Also
    --------
    variance : J itself.

    Examples
    --------
    >>> round(ol.h2_norm(ct.tf(1, [1, -0.6], True)), 12)
    1.25
    """
    J = variance(system, engine=engine)
    error = math.sqrt(J) - math.sqrt(max(J - J.error, 0)) if J.error else 0.0
    return Value(math.sqrt(J), J.kind, error, J.eigenvalue, J.engine)


def total_variance(parts: Route) -> Value:
    """Return J by a route to the transfer function."""
    if not parts.stable or parts.passes_white_noise:
        return Value(math.inf, engine="modal")
    J = parts.remembered("variance", lambda: parts.compressed().sum(VARIANCE))
    if not math.isfinite(J) and J.kind == "exact":
        raise OverflowError(TOO_LARGE)
    return J


def by_kernel(blocks: Blocks, time: float = math.inf, each: bool = True) -> Array:
    """Return the covariance of each block's output at a time, for `each` entry or the trace."""
    direct = blocks.D @ blocks.D.conj().mT
    return direct + blocks.covariance(time, each) if blocks.order else direct


def by_gram(blocks: Blocks) -> Iterator[tuple[int, Array]]:
    """Yield the steady covariance of each block for which `control.gram` can be trusted."""
    if not (blocks.order and blocks.is_real):
        return
    scaled = conditioned(blocks, feedthrough=False)
    for index, model in scaled:
        C = model.C * (scaled.gains[index] * math.sqrt(scaled.speeds[index]))
        with np.errstate(all="ignore"):
            if blocks.order > 2:
                Y = C @ (P := ct.gram(model, "c")) @ C.T
            else:  # the Cholesky factor also holds for a very stiff block
                root = ct.gram(model, "cf").T
                Y, P = (seen := C @ root) @ seen.T, root @ root.T
            if not blocks.confirms(P, np.trace(Y)):
                continue
        yield index, Y + blocks.D[index] @ blocks.D[index].T


def between(blocks: Blocks, time: float = math.inf) -> Array:
    """Return the covariance between the outputs of every two blocks, under one noise."""
    powers = blocks.responses()
    K = pairs.steady(powers) if math.isinf(time) else pairs.until(powers, time)
    if blocks.D.any():
        K = K + pairs.outer(blocks.D.reshape(-1, blocks.D.shape[-1])).reshape(K.shape)
    return K


def _blur(blocks: Blocks, J: float) -> float:
    error = 8 * EPS * blocks.amplitudes[0] * math.sqrt(blocks.order * blocks.weights.sum())
    return error * (2 * math.sqrt(abs(J)) + error)


COVARIANCE = Quantity(by_kernel, by_gram, lambda form: form.variance, cross=between, blur=_blur)

VARIANCE = Quantity(
    kernel=lambda blocks: np.einsum("...ii", by_kernel(blocks, each=False)).real,
    toolbox=lambda blocks: ((index, np.trace(Y)) for index, Y in by_gram(blocks)),
    formula=COVARIANCE.formula,
    cross=between,
    matrix=COVARIANCE,
    blur=_blur,
)
