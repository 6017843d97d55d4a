"""The moments of a method under a minibatch at any step, without those in between.

The second moments M of the state obey M⁺ = L·M + constant. L acts on each pair of modes alone, but
for the batch's error, which takes a pass over the samples. `numerics.expansion` gives LᵏW from a
few dozen solves with I − ζL, and each of those is a fixed point like that of the steady state.

From the minimizer, the increments of M are such a sequence. What a start adds is another, which
carries the mean along unless the data fit exactly. So is M less its steady value, which serves for
both if that value is not far above the start. The product of the mean and the data's residuals
falls half as fast as the rest, so where the curve falls far, it is a sequence of its own.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import count, islice
from typing import Literal

import numpy as np

from optlti.core.checks import Array
from optlti.core.progress import progress
from optlti.numerics import expansion
from optlti.numerics.expansion import Expansion, Term
from optlti.numerics.stein import Stein, Strips, exponential
from optlti.numerics.triangular import Triangular
from optlti.systems.minibatch import Sampling

#: The relative error of each solve, and the least share of W that is left out. What a start adds
#: may fall far below its first size.
_TOLERANCE, _FROM_A_START = 3e-11, 1e-15

#: The moments are damped by the exponential of this over the horizon, past which nothing matters.
_DAMPING = 3.0

#: No float outlasts a growth or a decay by the exponential of this.
_RANGE = 750.0


class Leaps:
    """E[zzᵀ] in the frame of a `Sampling` up to step `last`, or what a `state` adds to it.

    The `matrix` is that of an `Algorithm`, `modes` are its closed loops, and `growth` is the
    logarithm of the root-mean-square rate. The curve is the sum of `weights` ∘ E[zzᵀ].
    Given the `steady` covariance of the batch's error, it is the whole curve from the `state`.
    It may hold `only` the part that is linear in the state, or only the rest.
    The tolerances are `looser` by a factor.
    """

    def __init__(
        self, sampling: Sampling, matrix: Array, modes: Triangular, growth: float, weights: Array,
        looser: float, last: int, state: Array | None = None, steady: Array | None = None,
        only: Literal["linear", "rest"] | None = None,
    ) -> None:  # fmt: skip
        self._frame, self._share, self._weights = sampling.frame, sampling.share, weights
        self._stein, lam, order = Stein(modes), sampling.frame.modes.values, len(matrix) - 2
        form, query = self._stein.form, matrix[order, :order]
        drive = np.outer(lam, matrix[:, order])
        output = matrix[-1, :order] + drive[:, -1:] * query
        self._query, self._output = query @ form.basis, (output[:, None] @ form.basis)[:, 0]
        self._drive = (form.inverse @ drive[:, :order, None])[..., 0]
        self._through = np.outer(drive[:, -1], drive[:, -1]) if drive[:, -1].any() else 0.0
        self._logs = form.poles.logs + 1j * math.pi * (form.poles.values.real < 0)
        self._has_mean = state is not None and not sampling.samples.is_fitted and only != "rest"
        self._is_linear = only == "linear"
        self._start: Array | None = None
        if state is None:
            self._scale, self._tolerance, slowest = 1 / lam, _TOLERANCE, 2 * growth
            self._first = self._share * sampling.frame.scatter.at_minimizer
        else:
            away, seen = sampling.frame.inverse @ state.T, weights.diagonal()
            self._start = (form.inverse @ away[..., None])[..., 0]
            # What is left out must be small both in the batch's error and in the output.
            own = (away / abs(away).max()) ** 2
            self._scale = np.sqrt(1 + seen * own.sum() / ((seen @ own).sum() or 1))
            self._tolerance, self._first = _FROM_A_START, np.zeros(weights.shape)
            slowest = max(2 * growth, self._logs.real.max() if self._has_mean else -math.inf)
        damping = slowest + max(_DAMPING / last, abs(slowest) * _DAMPING / _RANGE)
        if state is None:  # the increments are summed, and the damping magnifies their errors
            damping = max(damping, 0)
            self._tolerance *= math.exp(-min(damping * last, _DAMPING))
        self.last, self._margin = last, damping - 2 * growth
        self._tolerance *= looser
        self._steady, constant = list[Array](), self._through * self._first
        if steady is not None:
            kicks = self._stein.outer(self._drive, steady)
            self._steady = [X for (X,) in self._stein.solved(0j, kicks)]
            constant = self._stein.seen(self._output, self._steady).real + self._through * steady
        self.curve = Expansion(damping, state is None, float(np.vdot(weights, constant)))

    @cached_property
    def _poles(self) -> Array:
        """Those of the damped pairs of modes, and real ones up to the slowest that L has."""
        single = expansion.distinct(self._logs - self.curve.growth / 2)
        few = next(x for k in count() if len(x := expansion.distinct(single, 1.5**k)) <= 100)
        pairs = np.r_[(few[:, None] + np.r_[few, few.conj()]).ravel(), 2 * single, 2 * single.real]
        moved = -np.geomspace(self._margin, -pairs.real.max(), 100)
        mean = self._logs.ravel() - self.curve.growth if self._has_mean else []
        return expansion.distinct(np.r_[pairs, moved, mean])

    def forecast(self, most: float) -> int:
        """Return about how many shifts it takes, or a number past `most`."""
        taken = 0
        for shift, left in expansion.shifts(self._poles):
            taken += len(expansion.members(shift))
            if left < self._tolerance or taken > most:
                break
        return taken

    def run(self, most: float, matrix: bool = False) -> Array:
        """Expand the `curve` in up to `most` shifts; return the last E[zzᵀ] if `matrix` is set."""
        terms, total = self._terms(most), self._through * self._first
        while run := list(islice(terms, max(1, 2**23 // total.size) if matrix else 1)):
            if matrix:
                shares = self.curve.shares(self.last, len(run))
                total += sum((share * Y).real for share, Y in zip(shares, run, strict=True))
        return total

    def _terms(self, most: float) -> Iterator[Array]:
        """Yield for each shift the moments of the output, once the `curve` has their sum."""
        stein, drive, curve = self._stein, self._drive, self.curve
        start = self._start
        W = list(stein.outer(drive, self._first) if start is None else stein.outer(start))
        for k in range(len(self._steady)):
            W[k] = W[k] - self._steady.pop(0)
        mean = start if self._has_mean else None
        if not (size := stein.largest(self._scale, W)):
            return
        left, reach = 1.0, math.sqrt(size)
        if self._is_linear:  # it is measured against the largest W that the mean brings
            W, size = [0 * strip for strip in W], 1e-300
        for shift, _ in progress(expansion.shifts(self._poles), "moments"):
            for one in expansion.members(shift):
                log, inside = one.conjugate() - curve.growth, -math.expm1(2 * one.real)
                value = exponential(one.conjugate())[0]
                solved = None if mean is None else self._solved_mean(log, mean)
                Y, unit = zip(*stein.solved(log, W, stein.outer(drive)), strict=True)
                if one == shift:
                    noise = self._noise(log, Y, unit, solved, left)
                else:  # by partial fractions, from that of its conjugate
                    both = (value * noise.conj()).imag / value.imag
                    noise = (inside * both - noise.conj()) / value.conjugate()
                stein.add(Y, exponential(log)[0] * noise, unit)
                del unit
                output = stein.seen(self._output, Y) + self._through * noise
                bulk = float(self._weights.diagonal() @ stein.sizes(self._output, Y))
                curve.add(Term(one, complex(np.vdot(self._weights, output)), bulk, left))
                yield output
                for old, new in zip(W, Y, strict=True):
                    new *= inside
                    new -= old
                    new *= 1 / value
                W = list(Y)
                mean = None if mean is None or solved is None else (inside * solved - mean) / value
            if not np.iscomplexobj(stein.form.T):
                W = [strip.real for strip in W]
            largest = stein.largest(self._scale, W)
            size = max(size, largest * self._is_linear)
            left = largest / size
            if mean is not None:
                left = max(left, abs(mean.T * self._scale).max() / reach)
            curve.left = max(left, self._tolerance)
            if not self._tolerance < left < math.inf or len(curve) > most:
                return

    def _solved_mean(self, log: complex, mean: Array) -> Array:
        """Return (I − ζA)⁻¹ times the mean."""
        shifted = -np.exp(log) * self._stein.form.T
        np.einsum("...ii->...i", shifted)[:] = -np.expm1(log + self._logs)
        return np.linalg.solve(shifted, mean[..., None])[..., 0]

    def _noise(
        self, log: complex, Y: Strips, unit: Strips, mean: Array | None, left: float
    ) -> Array:
        """Return the covariance of the batch's error under the moments (I − ζL)⁻¹W.

        Without that error they are Y, and a `unit` of it adds so much. It takes fewer digits the
        less is `left` of the first W.
        """
        stein, frame = self._stein, self._frame

        def real(X: Array) -> Array:
            return X if log.imag % math.pi else X.real

        K = real(stein.seen(self._query, unit)) * (exponential(log)[0] * self._share)
        P = real(stein.seen(self._query, Y)) * self._share
        w = A = np.zeros(())
        if mean is not None:
            w, A = frame.scatter.crossed(real((self._query * mean).sum(axis=1)) * self._share)
        # An error counts most in the stiff modes, where heavy samples may leave the least noise.
        lam = frame.modes.values
        typical = np.average(self._first.diagonal(), weights=(lam / lam.max()) ** 2)
        enough = self._tolerance * math.sqrt(len(lam)) * typical
        return frame.feedback.solved(K, P, A, w, enough, self._tolerance / min(left, 1))
