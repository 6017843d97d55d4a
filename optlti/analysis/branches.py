"""The root locus of a loop, followed from its poles at two gains.

The characteristic polynomial is affine in λ. So two sets of poles fix it at every λ, as a sum of
two products, and Aberth's iteration moves all its roots on in n² operations. Its coefficients would
lose roots that crowd, as fast sampling makes them.
"""

import numpy as np
from scipy.optimize import linear_sum_assignment

from optlti.analysis.loop import Loop
from optlti.core.checks import Array
from optlti.core.progress import progress

#: The most gains, and the most iterations at each.
_STEPS, _ITERATIONS = 600, 60

#: The share of the picture by which a pole should move in one step.
_STRIDE = 0.015


class Branches:
    """The closed-loop poles at any multiple of the largest eigenvalue."""

    def __init__(self, loop: Loop) -> None:
        L = loop.spectrum.L or 1.0
        self._direct = L * loop.feedthrough
        self._known = 1.0 if abs(1 + self._direct) > 1e-3 else 1.5
        self._opened, closed = (loop.sharp_poles(k * L).values for k in (0, self._known))
        self._unit = abs(np.r_[self._opened, closed]).max(initial=0) or 1.0
        opened, closed = self._opened / self._unit, closed / self._unit
        closed = closed[linear_sum_assignment(abs(opened[:, None] - closed))[1]]
        self._moving = abs(opened - closed) > 1e-12 * abs(opened)
        self._p, self._q, self._both = opened[self._moving], closed[self._moving], [opened, closed]
        self._nudge = np.exp(1j * np.arange(1, len(self._p) + 1) ** 2)

    def along(self, gains: Array) -> Array:
        """Return a row for each gain, from zero outwards, and a column for each branch."""
        rows = [self._p]
        for gain in progress(gains[1:].tolist(), "root locus"):
            rows.append(_in_order(self._at(gain, rows[-1]), rows[-1]))
        return self._with_fixed(rows)

    def traced(self) -> tuple[Array, Array]:
        """Return gains from 0 to 1.5, with 1 among them, that suit a picture, and their rows."""
        width = max(np.ptp(np.append(np.real(self._both), 0)), 1e-9)
        height = max(np.ptp(np.imag(self._both)), 1e-3)
        gains, rows, step, speed = [0.0], [self._p], 1e-3, np.zeros(len(self._p), dtype=complex)
        for count in progress(range(_STEPS), "root locus"):
            gain = min(gains[-1] + step, 1.0 if gains[-1] < 1 else 1.5)
            found = self._at(gain, rows[-1] + speed * (gain - gains[-1]))
            way = found - rows[-1]
            moved = np.hypot(way.real / width, way.imag / height)
            stride = moved[abs(found) < 3].max(initial=1e-9)
            # The least step grows as the steps run out, so that the last gain is reached.
            least = max(1e-4 * gains[-1], 1e-12, 1.5 * 2.0 ** ((count + 30 - _STEPS) / 10))
            taken = gain - gains[-1]
            step = min(max(taken * min(_STRIDE / stride, 2.5), least), 0.05 + least)
            if stride > 2 * _STRIDE and taken > 1.01 * least:
                continue
            speed = np.where(abs(way) < 0.1, way / taken, 0)
            gains.append(gain)
            rows.append(found)
            if gain >= 1.5:
                break
        return np.array(gains), self._with_fixed(rows)

    def _with_fixed(self, rows: list[Array]) -> Array:
        branches = np.tile(self._opened, (len(rows), 1))
        branches[:, self._moving] = self._unit * np.array(rows)
        return branches

    def _at(self, gain: complex, guess: Array) -> Array:
        """Return the roots of a·∏(s − p) + b·∏(s − q), each near its guess."""
        if (share := gain / self._known) in (0, 1) or not len(guess):
            return _in_order(self._q if share else self._p, guess)
        a, b = 1 - share, share * (1 + self._known * self._direct)
        roots, converged = self._iterated(a, b, guess)
        if converged:
            return roots
        # The iteration is slow to leave a root of high multiplicity, which the coefficients keep.
        with np.errstate(all="ignore"):
            coefficients = a * np.poly(self._p) + b * np.poly(self._q)
        if np.isfinite(coefficients).all() and coefficients[0]:
            again, converged = self._iterated(a, b, _in_order(np.roots(coefficients), guess))
        return again if converged else roots

    @np.errstate(all="ignore")
    def _iterated(self, a: complex, b: complex, guess: Array) -> tuple[Array, bool]:
        # A nudge takes the guesses off the poles, off each other and off the real axis.
        roots, going = guess + (1e-8 * abs(guess) + 1e-12) * self._nudge, np.arange(len(guess))
        for _ in range(_ITERATIONS):
            runs = (going[start : start + 32] for start in range(0, len(going), 32))
            if not len(going := np.concatenate([self._step(a, b, roots, run) for run in runs])):
                break
        roots.imag[abs(roots.imag) < 1e-13 * abs(roots)] = 0
        return roots, not len(going)

    def _step(self, a: complex, b: complex, roots: Array, run: Array) -> Array:
        """Move some of the roots, and return those of them that have further to go."""
        s = roots[run, None]
        to_p, to_q, apart = 1 / (s - self._p), s - self._q, s - roots
        apart[np.arange(len(run)), run] = np.inf
        ratio, nearness = b * (to_q * to_p).prod(axis=1), 1 / apart
        weight = np.where(np.isfinite(ratio), a / (a + ratio), 0)
        slope = weight * to_p.sum(axis=1) + (1 - weight) * (1 / to_q).sum(axis=1)
        steps = 1 / (slope - nearness.sum(axis=1))
        roots[run] -= (steps := np.where(np.isfinite(steps), steps, 0))
        sizes = abs(steps)
        return run[(sizes * abs(nearness).max(axis=1) > 1e-4) & (sizes > 1e-13 * abs(roots[run]))]


def _in_order(roots: Array, near: Array) -> Array:
    return roots[linear_sum_assignment(abs(near[:, None] - roots) ** 2)[1]]
