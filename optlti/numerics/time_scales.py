"""Forms for a state whose slow modes are far smaller than the rounding of its fast ones.

The derivatives that a companion form holds make a fast mode many decades larger than a slow one.
Once the fast one has gone, a Schur form leaves its rounding behind. So the two get bases of their
own, which are found in long numbers and rounded entry by entry.
"""

import numpy as np
from scipy.sparse.csgraph import connected_components

from optlti.core.checks import Array
from optlti.numerics import deflation, exact
from optlti.numerics.poles import EPS, TRUSTED, Poles
from optlti.numerics.powers import Powers
from optlti.numerics.triangular import Triangular

#: The most states of such a form. It takes a few seconds at that size.
MAX_ORDER = 64

#: Poles are kept together if they differ by less than this share of their speed.
_NEAR = 0.2


def swamped(forms: Triangular, depth: float = 1e-12, share: float = TRUSTED) -> list[int]:
    """Return the stable systems in which the basis rounds by this `share` of a norm of the powers.

    Norms below the `depth` do not count.
    """
    growth, identity = forms.poles.growth, np.eye(forms.T.shape[-1])
    which = np.flatnonzero((EPS * forms.grades > share / 10) & (growth < -1e-40))
    if not len(which):
        return []
    powers = Powers(forms[which], identity, identity, coarse=True, watched=False)
    found = np.zeros(len(which), bool)
    with np.errstate(all="ignore"):
        for level in range(powers.first_level, powers.first_level + 200):
            power = np.asarray(powers.power(level))
            rounding = EPS * powers.form.grades * abs(power).max(axis=(1, 2))
            sizes = abs(powers.left @ power @ powers.right).max(axis=(1, 2))
            found |= rounding > share * np.maximum(sizes, depth)
            if (found | ~(rounding > share * depth)).all():
                break
    return which[found].tolist()


def apart(entries: Array, poles: Poles, scale: Array) -> Triangular:
    """Return a form of an exact matrix in which only poles that are near each other are coupled."""
    is_real = not exact.is_complex(entries)
    poles = poles[np.argsort(poles.logs.real, kind="stable")]
    values = poles.values
    speeds = abs(values) if poles.continuous else np.minimum(abs(values - 1), abs(values + 1))
    is_near = abs(values[:, None] - values) <= _NEAR * np.maximum.outer(speeds, speeds)
    with exact.precision(2 * exact.BITS):
        T, unitary = deflation.in_long_numbers(entries, scale, values)
        D, turn = _decoupled(np.array(T.tolist()), connected_components(is_near)[1])
        sides = unitary * turn, turn.solve(unitary.conjugate().transpose(), algorithm="approx")
        basis, inverse = (np.array(side.tolist()).astype(complex) for side in sides)
    T = np.triu(D.astype(complex), 1) + np.diag(values)
    return Triangular(
        T[None], (scale[:, None] * basis)[None], (inverse / scale)[None], poles[None], is_real
    )


def _decoupled(T: Array, group: Array) -> tuple[Array, exact.ComplexBallMatrix]:
    """Solve TY = YD for triangles, so that D links no two groups, by Parlett's recurrence."""
    zero, n = exact.ComplexBall(0), len(T)
    D, Y = np.full((2, n, n), zero)
    for j in range(n):
        Y[j, j] += 1
        for i in reversed(range(j)):
            k = slice(i + 1, j)
            rest = T[i, j] + np.sum(T[i, k] * Y[k, j] - Y[i, k] * D[k, j], initial=zero)
            if group[i] == group[j]:
                D[i, j] = rest.mid()
            else:
                Y[i, j] = (rest / (T[j, j] - T[i, i]).mid()).mid()
    return D, exact.ComplexBallMatrix(Y.tolist())
