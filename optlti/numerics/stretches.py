"""Tests that ‖left · Aᵏ · right‖ stays within a level on a stretch of time, for one large matrix.

A trace is far above the norm that it stands for, and a norm costs more than a product. So the
response is held to the polynomial through a few of its values. That lies in the convex hull of its
control points, and each of those is shown to be within the level. Only the error of the polynomial
needs a trace. With the degree d, N strides of one tick or two, and S = T^stride − I, it is at most

    remainder · N^(d + 1) · √((d + 1)/N · Σ ‖left·Tᵏ·S^(d + 1)·right‖², over the stretch).

For ‖Aᵏ‖ itself, the first of those norms times the peak will do for the root, with no Gramian. That
peak is not known yet; but if it is at most P + e times itself, it is at most P/(1 − e).
"""

import math

import numpy as np
from scipy import linalg

from optlti.core.checks import Array
from optlti.numerics.large_norms import Abreast
from optlti.numerics.norms import energies
from optlti.numerics.snapshots import Snapshots
from optlti.numerics.strips import Strips, inner
from optlti.numerics.transient import overflow

#: By degree, the largest value on [0, 1] of ∏(x − node), over the factorial of degree + 1.
REMAINDER = {2: 0.04812 / 6, 4: 0.003547 / 120, 8: 3.68e-5 / 362880}

NODES, _DEGREES = np.linspace(0, 1, 5), np.arange(9)

#: By degree, from evenly spaced values to their control points: the middle first, the ends last.
CONTROL = {
    d: np.linalg.inv(
        [[math.comb(d, j) * x**j * (1 - x) ** (d - j) for j in order] for x in NODES[:: 4 // d]]
    )
    for d, order in ((2, (1, 0, 2)), (4, (2, 1, 3, 0, 4)))
}

#: Up to this height, a peak bounds the error on a stretch about as well as a Gramian does.
_LOW = 16

#: From nine evenly spaced values on [−1, 1] to the coefficients by power.
_FIT = np.linalg.inv(np.linspace(-1, 1, 9)[:, None] ** _DEGREES)

#: The first and the last tick of a part of a curve.
Piece = tuple[float, float]


class LargeResponse:
    """The matrices left·Aᵏ·right at whole ticks, and how far they stray from a polynomial.

    The `norm` says how such a matrix is held.
    """

    #: Whether the search is for the peak, so that it ends with a bound on every norm.
    seeks_peak = False

    def __init__(self, snapshots: Snapshots) -> None:
        self.snapshots, self.powers, self.norm = snapshots, snapshots.powers, snapshots.norm
        self.powers.require_horizon()
        self._right, step = self.snapshots.right, self.powers.difference()
        self._speed = float(abs(step).max())
        #: The level of the first stretch, in which no entry moves by much more than 1.
        self.first = max(3, 2 - math.frexp(2 * self._speed / self.powers.stride)[1])
        self._step = (step.whole() if isinstance(step, Strips) else step) / self._speed
        square = self._step @ self._step
        self._steps = {2: square @ self._step}
        self._steps[4] = self._steps[2] @ square
        self._steps[8] = self._steps[4] @ square @ square
        self._gramians: dict[int, Array] = {}

    def _nodes(self, start: int, level: int, degree: int) -> Array:
        return self.norm.stacked(
            [self.snapshots.held(start + (i << level) // degree, start) for i in range(degree + 1)]
        )

    def is_within(self, start: int, level: int, degree: int, room: float) -> bool:
        """Return whether the polynomial on 2^level ticks is within `room`, if its ends are."""
        return self.norm.within(
            self.norm.combined(CONTROL[degree][:-2], self._nodes(start, level, degree)), room
        )

    def curve(self, start: int, level: int) -> "Interpolant":
        """Return the polynomial of degree 8 on 2^level ticks."""
        return Interpolant(self, self._nodes(start, level, 8), start, 1 << level)

    def _gramian(self, level: int) -> Array:
        """Return Σ Tᵏ·right·(Tᵏ·right)ᴴ by strides, over 2^level ticks or the first stretch."""
        if not self._gramians:  # sixteen samples to the fastest change do for a continuous energy
            least = max(self.powers.stride - 1, self.powers.first_level - 4)
            first = self._right @ self._right.conj().mT
            self._gramians[least] = first * (2.0**least / self.powers.stride)
        while (top := max(self._gramians)) < max(level, self.first):
            last = self._gramians.pop(top) if top < self.first else self._gramians[top]
            self._gramians[top + 1] = self.powers.doubled(last, top)
        return self._gramians[max(level, self.first)]

    def error(self, start: int, level: int, degree: int, unit: float) -> float:
        """Bound the distance from the polynomial on 2^level ticks, as a multiple of `unit`."""
        return self.norm.condition * float(self._errors(start, level, degree, unit).max())

    def _errors(self, start: int, level: int, degree: int, unit: float) -> Array:
        N = np.float64(2.0**level / self.powers.stride)

        is_own = self.seeks_peak and all(self.snapshots.is_identity) and unit <= _LOW

        def bound(difference: Array) -> Array:
            if is_own and len(difference) == 1:
                seen = difference @ self._right
                return REMAINDER[degree] * unit * np.sqrt(inner(seen, seen))
            energy = energies(difference, self._gramian(level))
            return REMAINDER[degree] * np.sqrt((degree + 1) * energy / N)

        reach = N * self._speed
        plain = bound(
            self.snapshots.sketched(start) @ self._steps[degree] * (reach ** (degree + 1) / unit)
        )
        if self.norm.condition * plain.max() < 1e-2 or reach < 1e3 or not start >> level:
            return plain
        # A stiff S blows up what rounding leaves of the fast modes, unless T damps each factor.
        damping = self.powers.power(level - degree.bit_length() + 1)
        damped = self.snapshots.sketched(start - (1 << level)) @ self._step * (reach / unit)
        for _ in range(degree):
            damped = damped @ damping @ self._step * reach
        return np.fmin(plain, bound(damped))

    def rings(self, start: int, length: int) -> bool:
        """Return whether a mode that has not yet faded turns by a period on a stretch."""
        logs = self.powers.logs
        alive = (logs.real - logs.real.max()) * start > -7
        return bool((abs(logs.imag[alive]) * length > 6).any())

    def tail(self, start: int) -> float:
        """Bound the norm at `start` and at every stride after it, by the energy to come.

        Its square falls to zero by steps of at most ‖h·S‖ times the sum of two norms.
        """
        rows, gramian = self.snapshots.rows(start), self._gramian(self.powers.last_level(1e-20))
        unit = abs(rows).max() or 1.0
        level, slope = (energies(x / unit, gramian) ** 0.5 for x in (rows, rows @ self._step))
        return self.norm.condition * unit * math.sqrt(2 * self._speed * (level * slope).max())

    def stays_within(self, start: int, level: float) -> bool:
        """Return whether a norm that falls very slowly is shown to stay within `level`."""
        return False

    def is_within_by_modes(self, start: int, length: float, level: float) -> bool:
        """Return whether a stretch is within `level`, whatever the phases of its fast modes."""
        return False

    def pieces_by_modes(self, start: int, level: int, unit: float) -> tuple[int, Array] | None:
        """Return the level of short pieces of a ringing stretch, and a bound on each; or None.

        A bound within the `unit` may be given as 0.
        """
        return None


class Interpolant:
    """The polynomial of degree 8 that stands for the response on a stretch."""

    def __init__(self, response: LargeResponse, nodes: Array, start: int, length: int) -> None:
        self._norm, least = response.norm, response.powers.stride * (not response.powers.continuous)
        self.ends, self._half = (-length / 2, length / 2), length / 2
        #: Its own ticks count from here, and are multiples of the `grain`.
        self.middle = start + length // 2
        self.grain = max(2.0 ** (start + length).bit_length() * 2.0**-47, least)
        constant = nodes[4].copy()
        nodes -= constant
        self._terms = self._norm.combined(_FIT, nodes)
        self._terms[0] = constant
        sizes = [
            self._norm.condition * linalg.norm(term.ravel(), check_finite=False)
            for term in self._terms[5:]
        ]
        #: No quartic is further off than this, times the fifth power of its length in halves, and
        #: the weight of its inner control points: ∏(x − node) is at most 3/128 of that weight.
        self._quartic = 3 / 128 / 120 * np.dot(sizes, [math.perm(k, 5) for k in range(5, 9)])

    def rounded(self, tick: float) -> float:
        """Return the nearest multiple of the grain."""
        return round(tick / self.grain) * self.grain

    def at(self, tick: float) -> Array:
        """Return the matrix at a tick."""
        return self._norm.combined((tick / self._half) ** _DEGREES[None], self._terms)[0]

    def slope(self, tick: float, direction: Array) -> float:
        """Return the rate at which the image of a vector grows, relatively."""
        images, powers = (
            self._norm.images(self._terms, direction),
            (tick / self._half) ** _DEGREES,
        )
        image, rise = powers @ images, _DEGREES[1:] * powers[:-1] @ images[1:]
        if not math.isfinite(size := abs(image).max() or 1):
            raise overflow()
        return float(np.vdot(image / size, rise / size).real / linalg.norm(image / size) ** 2)

    def is_within(self, low: float, high: float, level: float) -> bool:
        """Return whether a quartic shows that a piece is within `level`, if its ends are."""
        weights, error = self._control(low, high)
        return self._norm.within(self._norm.combined(weights[:-2], self._terms), level - error)

    def doubtful(self, pieces: list[Piece], level: float) -> list[Piece]:
        """Return the pieces but for those that are within `level`, if many are quicker at once."""
        if not isinstance(self._norm, Abreast):
            return pieces
        weights, errors = zip(*(self._control(*piece) for piece in pieces), strict=True)
        rooms = np.repeat(level - np.array(errors), len(NODES))
        within = (
            self._norm.sizes(self._norm.combined(np.vstack(weights), self._terms), rooms) <= rooms
        )
        return [pieces[k] for k in np.unique(np.flatnonzero(~within) // len(NODES))]

    def _control(self, low: float, high: float) -> tuple[Array, float]:
        """Return the control points of a piece's quartic as weights of the terms, and its error."""
        width = (high - low) / self._half
        weights = CONTROL[4] @ (low / self._half + width * NODES)[:, None] ** _DEGREES
        return weights, self._quartic * width**5
