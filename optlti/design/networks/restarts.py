"""Where the variance is not known to be convex: local searches from several starts."""

import math
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from optlti.core.checks import Array
from optlti.design.networks.newton import Newton, Solution
from optlti.design.networks.variables import Variables

#: No further start is drawn after about this many nanoseconds, or after this many draws.
_EFFORT, _MOST = 3e9, 12

#: A first search of up to this many evaluations has found a plain bowl, which rarely has a rival.
_EASY = 32

#: Searches that end within this share of J have found the same optimum.
_SAME = 1e-5


def least_of_many(
    newton: Newton, variables: Variables, starts: Sequence[tuple[float, Array]]
) -> Solution:
    """Descend from the `starts`, each a J with its weights, and on a small network from more.

    Three searches suffice if they agree. If any differ, the whole effort goes to further ones.
    On a large network one easy search suffices, unless the next start is already lower.
    """
    if np.allclose(starts[0][1], starts[-1][1], 1e-6, 0):
        starts = starts[:1]
    found: list[Solution] = []
    for J, w in chain(starts, _drawn(newton, variables, starts)):
        is_easy = found and found[0].converged and newton.calls <= _EASY
        if is_easy and found[0].value < J and _is_spent(newton, variables):
            break
        found.append(newton.solve(w, J, found[0] if found else None))
        found.sort(key=lambda solution: solution.value)
        if len(found) > 2 and found[-1].value <= found[0].value * (1 + _SAME):
            break
    return found[0]


def _is_spent(newton: Newton, variables: Variables) -> bool:
    kernel = variables.setting.kernel
    fits = max(len(kernel.poles) - 4, 1) if kernel else 1  # many poles are slow to fit
    each = 3e6 * fits + 300 * variables.setting.size**2 + variables.count**3 / 100
    return newton.calls * each > _EFFORT


def _drawn(
    newton: Newton, variables: Variables, starts: Sequence[tuple[float, Array]]
) -> Iterator[tuple[float, Array]]:
    """Yield stable weights that are scattered round the starts, the same ones at every call."""
    rng = np.random.default_rng(0)
    for k in range(_MOST):
        if _is_spent(newton, variables):
            return
        w, spread = starts[k % len(starts)][1], rng.standard_normal(variables.count)
        for size in (1.5, 1, 0.5, 0.2, 0.05):
            other = w * np.exp(size * spread)
            other = variables.scaled(other * min(1, abs(w).sum() / abs(other).sum() / (1 + size)))
            if (J := newton.value(other)) < math.inf:
                yield J, other
                break
