"""The steady second moments of a method whose gradient is that of a random batch of samples.

The batch's error is uncorrelated in time, and has the covariance Σ = c·(Σ₀ + S(P)) when the query
point has the covariance P. Along the modes P = K ∘ Σ, for their cross-Gramian K. So Σ is the fixed
point of a positive map, and the method is stable in mean square if the map's radius is below 1.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise, takewhile

import numpy as np

from optlti.algorithms.method import Method
from optlti.core.checks import Array, RoundingError
from optlti.numerics import pairs, positive
from optlti.numerics.input_normal import cancellation
from optlti.numerics.powers import Powers
from optlti.numerics.structure import symmetric_root
from optlti.problems.base import Problem
from optlti.systems.blocks import Blocks
from optlti.systems.form import Form
from optlti.systems.minibatch import Batch, Sampling
from optlti.systems.modal import form_of

#: A rate below the exponential of this is as good as zero.
_FASTEST = -18.0

#: Past this `cancellation`, which they square, the moments lose digits as they are followed.
_CROWDED = 1e5


@dataclass
class Hint:
    """Where the last search for a rate ended, from which the next begins. A family shares one."""

    #: The Σ that had the last radius.
    vector: Array | None = None
    #: The logarithms of the last rates' excess, and by how much that of the radius fell with it.
    places: tuple[float, ...] = (0.0,)
    slope: float = 1.0

    def ahead(self) -> float:
        """Return the next place along a row of a grid, by Newton's series while its terms fall."""
        places = self.places
        terms = [math.inf, *(np.diff(places, k)[-1] for k in range(1, len(places)))]
        falling = takewhile(lambda two: abs(two[1]) < min(abs(two[0]), 1), pairwise(terms))
        return places[-1] + sum(float(term) for _, term in falling)


class Moments(Sampling):
    """A method with gradient noise, its closed `form`, and the batches that make that noise."""

    #: The share of a rate's logarithm that is lost in rounding.
    _rounding = 4e-15

    def __init__(self, method: Method, problem: Problem, form: Form, batch: Batch) -> None:
        if method.algorithm.continuous:
            raise ValueError(
                "A flow has no steps at which to draw a minibatch; use a discrete method."
            )
        if method.is_agent:
            raise ValueError(
                "An agent takes no gradient, so it has no minibatch; use `with_noise`."
            )
        super().__init__(problem, batch)
        self._method, self._form, self.hint = method, form, Hint()

    @cached_property
    def _unfiltered(self) -> Form:
        """The form without the output filters, which the query does not see."""
        if not self._method.smoothers:
            return self._form
        loop = replace(self._method, smoothers=()).closed_loop
        return form_of(loop, self._problem.spectrum, False)

    @cached_property
    def _loop(self) -> Blocks:
        return self._unfiltered.blocks(self.frame.modes)

    @property
    def _query(self) -> Array:
        return self._method.algorithm.parts[2][None, :1].astype(float)

    def require_sound_states(self) -> None:
        """Refuse a loop or a plant in whose own coordinates the moments can't be followed."""
        if self._method.algorithm.iterates or self._unfiltered.order <= 2:
            return
        ends = self._unfiltered.end_blocks
        if cancellation(ends.floats.in_complex(), ends.B, self._query) > _CROWDED:
            raise RoundingError(
                "The poles of this method crowd so in its coordinates that rounding decides its "
                "moments on their way. Give its loop as a `scipy.signal.ZerosPolesGain`."
            )

    def _gramian(self, growth: float) -> Array:
        """Return K for the responses from gradient to query, step k weighed by exp(−k·growth)."""
        loop, lam = self._loop, self.frame.modes.values[:, None, None]
        responses = Powers(loop.schur.damped(np.full(len(loop), growth)), self._query, loop.B * lam)
        K = pairs.steady(responses)[:, 0, :, 0]
        return K * (self.share * math.exp(-2 * growth))

    @cached_property
    def _steady_gramian(self) -> Array:
        return self._gramian(0.0)

    def _radius(self, growth: float) -> float:
        """Return the radius of Σ ↦ S(K ∘ Σ), balanced so that it is nearly self-adjoint.

        Under damping, it is sought from the hint.
        """
        K, warm = self._gramian(growth) if growth else self._steady_gramian, bool(growth)
        if not np.isfinite(K).all():
            return math.inf
        if not (largest := K.diagonal().max()) > 0:
            return 0.0
        root = np.maximum(K.diagonal() / largest, 1e-100) ** 0.25
        scale, added, last = np.outer(root, root), self.frame.scatter.added, self.hint.vector
        inner, guess = K / scale, None
        if warm and last is not None and last.shape == K.shape:
            guess = last * scale
        weights = inner / largest / scale
        found, X = positive.radius(lambda X: scale * added(inner * X), weights, guess)
        if warm or last is None:
            self.hint.vector = None if X is None else X / scale
        return found

    @cached_property
    def _steady_radius(self) -> float:
        return self._radius(0.0)

    @cached_property
    def stable(self) -> bool:
        """Whether the second moments stay bounded."""
        return self._form.stable and (not self.share or self._steady_radius < 1)

    @property
    def headroom(self) -> float:
        """A number that is positive where it is `stable`. It takes one radius, unlike the rate."""
        if not (self.share and self._form.stable):
            return 1.0 if self.stable else -1.0
        return math.asinh(1 / max(self._steady_radius, 1e-300) - 1)

    def refusal(self) -> ValueError:
        """Return the error for a figure of the LTI system with the same moments, if none has."""
        return ValueError(
            f"With a {self.batch} the method is unstable in mean square, so no LTI system has "
            "its moments. Take a smaller step or a larger batch. `rate`, `variance_response` "
            "and `simulate` show the growth, and the method without the batch is its mean."
        )

    @cached_property
    def growth(self) -> float:
        """The logarithm of the root-mean-square rate, or −inf if the batch adds nothing to it."""
        return self.growth_to(0.0)

    def growth_to(self, share: float) -> float:
        """Return the `growth` to rounding, or to this share of itself.

        It is the one at which the map has the radius 1, once its responses are damped by it. That
        is searched for by the logarithm of its excess over the slowest pole.
        """
        if not self.share:
            return -math.inf
        logs = self._loop.schur.poles.logs
        base = max(float(logs.real.max()), _FASTEST)
        # Beside a pole that rings undamped, the search must not begin within its rounding.
        size = max(abs(base), 1e-8 * abs(logs.flat[logs.real.argmax()].imag), 1e-30)

        def surplus(t: float) -> float:
            growth = base + size * math.exp(t)
            with np.errstate(over="ignore", invalid="ignore"):
                found = self._radius(growth) if growth else self._steady_radius
            is_root = abs(found - 1) * min(max(math.exp(t), 1e-9), 1) < self._rounding
            return 0.0 if is_root else math.log(min(max(found, 1e-300), 1e300))

        def allowed(t: float) -> float:
            rounding = 25 * self._rounding / min(1, math.exp(t))
            return max(rounding, min(share * abs(base / size * math.exp(-t) + 1), 1))

        hint, ends = self.hint, (math.log(max(share, 1e-14)), math.log(300 / size))
        # For a few digits, the excess is mostly too small to count.
        start = (
            ends[0] * self.stable if share > 1e-5 else hint.ahead() if share else hint.places[-1]
        )
        t, slope = _falling_root(surplus, start, hint.slope, ends, allowed)
        if math.isinf(t):
            return t
        hint.places, hint.slope = (*hint.places[-5:], t), min(max(slope, 1e-3), 4)
        found = base + size * math.exp(t)
        if abs(found) > 1e-6 * size:
            return found
        return min(found, -1e-300) if self.stable else max(found, 0.0)

    @cached_property
    def noise(self) -> Array:
        """The steady covariance of the batch's error, in the frame."""
        if not self.stable:
            raise self.refusal()
        K, first = self._steady_gramian, self.frame.scatter.at_minimizer * self.share
        return self.frame.feedback.solved(K, 0 * K, first, np.zeros(()), 0, 0)

    @property
    def spread(self) -> Array:
        """The steady variance of the query along each mode, in the frame."""
        return self.noise.diagonal() * self._steady_gramian.diagonal() / (self.share or 1)

    @cached_property
    def root(self) -> Array:
        """The symmetric square root of that covariance, in the problem's coordinates."""
        values, vectors = np.linalg.eigh(self.noise)
        return symmetric_root(self.frame.inverse.T @ (vectors * np.sqrt(values.clip(0))))


def _falling_root(
    f: Callable[[float], float], t: float, slope: float, ends: tuple[float, float],
    allowed: Callable[[float], float],
) -> tuple[float, float]:  # fmt: skip
    """Return the root of f and how steeply it falls, from guesses of both; ±inf beyond the `ends`.

    It takes secants, which a bracket holds in once there is one. From good guesses that is two or
    three values of f, where `brentq` needs as many after a bracket has been found. The error that
    is `allowed` may be far larger at the low end of a bracket than at the root.
    """
    low, high, reach, tried = -math.inf, math.inf, 1.0, list[tuple[float, float]]()
    for _ in range(200):
        if not (value := f(t := min(max(t, ends[0]), ends[1]))):
            return t, slope
        if t == ends[value > 0]:
            return math.copysign(math.inf, value), slope
        low, high = (t, high) if value > 0 else (low, t)
        moves = [math.inf, math.inf, *(abs(t - place) for place, _ in tried)]
        if tried:
            slope = max((tried[-1][1] - value) / (t - tried[-1][0]), 1e-9)
        tried.append((t, value))
        step, enough = value / slope, min(allowed(x) for x in (t, high) if x < math.inf)
        doubt = 10 * moves[-1] + abs(step) + 1e-3  # a value of f has only three digits
        if high - low <= enough or abs(step) * doubt <= min(enough, 1e-6):
            return min(max(t + step, low), high), slope
        if high - low == math.inf:
            step, reach = min(max(step, -4 * reach), 2 * reach), 2 * reach
        elif not (low < t + step < high and abs(step) < moves[-2] / 2 and len(tried) < 30):
            step = (low + high) / 2 - t
        t += math.copysign(max(abs(step), enough / 2), step)
    raise positive.stalled()
