"""Poles that the entries of a transfer matrix share, but for the rounding of their coefficients.

As stored, such a pole occurs once for each entry, and no feedback can move the copies.
"""

import control as ct
import numpy as np

from optlti.algorithms.agents import Realization
from optlti.core.checks import Array
from optlti.numerics import exact
from optlti.numerics.poles import EPS, from_roots

#: The share of an entry by which a smaller realization may miss it.
_SAME = 1e-7


def without_copies(
    model: ct.TransferFunction, stored: Realization, smaller: ct.StateSpace
) -> Realization:
    """Return the `smaller` realization if it has the same response, and else the `stored` one."""
    (S, n), continuous = stored, model.isctime(strict=True)
    logs = from_roots(exact.eigenvalues(exact.rationals(S[:n, :n])), continuous).logs
    sizes = abs(logs).clip(max=np.inf if continuous else 3)
    least = 1e-5 * (sizes.max() or 1)  # below this, a pole may be an integrator
    points = np.r_[sizes[sizes > least], np.median(sizes[sizes > least]) / 9] if sizes.any() else 1
    if _agree(model, smaller, np.atleast_1d(points) * (0.3 + 0.7j)):
        parts = smaller.A, smaller.B, smaller.C, smaller.D
        A, B, C, D = (x * (abs(x) > 8 * EPS * abs(x).max(initial=0)) for x in parts)
        return exact.rationals(np.block([[A, B], [C, D]])), smaller.nstates
    poles = smaller.poles()
    growths = poles.real if continuous else abs(poles) - 1
    if (logs.real > -least).sum() > (growths > -least).sum():
        raise ValueError(
            "The entries of this transfer matrix seem to share a pole that is not stable, but "
            "their rounded coefficients do not tell for sure. Give it as a StateSpace."
        )
    return stored


def _agree(model: ct.TransferFunction, other: ct.StateSpace, logs: Array) -> bool:
    points = logs if model.isctime(strict=True) else np.exp(logs)
    with np.errstate(all="ignore"):
        ours, theirs = (x(points, squeeze=False, warn_infinite=False) for x in (model, other))
        sizes = abs(ours) + 1e-6 * abs(ours).max(axis=(0, 1))
        return bool((abs(ours - theirs) <= _SAME * sizes).all())
