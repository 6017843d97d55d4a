"""The settling time."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from optlti.analysis.reduction import Quantity
from optlti.analysis.route import route
from optlti.analysis.transient import by_initial_responses, settling_times
from optlti.analysis.worst_transient import WorstTransient
from optlti.core import checks
from optlti.core.checks import Array
from optlti.core.docstrings import documented
from optlti.core.value import Value
from optlti.numerics.poles import EPS, TRUSTED
from optlti.systems.blocks import Blocks
from optlti.systems.plain import LTI, as_lti


@documented
def settling_time(
    system: LTI | ArrayLike, tol: float = 0.01, *, dt: float | None = None, engine: str = "auto"
) -> Value:
    """Return the first step k, or time t, from which ‖Aᵏ‖₂ or ‖e^{tA}‖₂ stays within `tol`.

    Parameters
    ----------
    {system_or_matrix} {tol} {dt} {engine}

    Returns
    -------
    Value
        A float, which counts steps whatever the system's dt; infinite if it is unstable.

    See Also
    --------
    rate : The decay in the long run.
    hump : The peak of the same norm.

    Examples
    --------
    >>> ol.settling_time(ol.heavy_ball(ol.torus(16, dim=2)))
    32.0
    """
    tol = checks.positive("tol", tol) * (1 + 2e-15)  # a norm of exactly tol is within it
    model = as_lti(system, dt)
    parts = route(model, engine, "state")
    if not parts.stable:
        return Value(math.inf, engine="modal")
    identity = np.eye(parts.order)
    objective = partial(WorstTransient, system=model, left=identity, right=identity, tol=tol)
    quantity = Quantity(
        partial(_by_search, tol), partial(_by_toolbox, tol), objective=objective, blur=_blur
    )
    worst = parts.remembered(("settling", tol), lambda: parts.compressed(tol).maximum(quantity))
    return Value(worst.value, worst.kind, worst.error, worst.eigenvalue, worst.engine)


def _blur(blocks: Blocks, time: float) -> float:
    """What rounding leaves at the top of a high hump is amplified as much again."""
    return time * min(EPS * blocks.excess**2, 4 * TRUSTED)


def _by_search(tol: float, blocks: Blocks) -> Array:
    return np.column_stack([settling_times(blocks, tol)] * 2)


def _by_toolbox(tol: float, blocks: Blocks) -> Iterator[tuple[int, Array]]:
    identity = np.eye(blocks.order)
    for index, norms in by_initial_responses(blocks, identity, identity, tol):
        yield index, np.full(2, np.flatnonzero(norms > tol).max(initial=-1) + 1.0)
