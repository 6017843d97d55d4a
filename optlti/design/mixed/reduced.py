"""The moments of many methods under a minibatch, on one small basis that grows as they need it.

The map S of the samples is F·Fᵀ less the product with a matrix D, entry by entry. So the steady Σ
of `systems.moments` is (cΣ₀ + Fw)/(1 + D∘K), where w = Fᵀ(K̃ ∘ (cΣ₀ + Fw)) and K̃ = K/(1 + D∘K).
That equation is symmetric, so on a basis for w (Galerkin) a radius or a variance has about the
square of the error of w. A few random vectors measure the residual of each solution, and one that
is too large joins the basis, at the cost of a pass over the samples.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from threading import Lock
from typing import Self

import numpy as np

from optlti.algorithms.closed_loop import ClosedLoop
from optlti.analysis.by_batches import ByBatches
from optlti.core.checks import MAX_DENSE_ENTRIES, Array
from optlti.design.mixed.by_pairs import Channels, Covariance, affine
from optlti.design.mixed.products import FINEST, Kernel, Products
from optlti.numerics.exact import Polynomial, rational
from optlti.systems.moments import Moments
from optlti.systems.system import System

#: The matrices are the weights of the output, Σ₀, the images of the probes, and those of the basis.
_OUTPUT, _NOISE, _PROBES, _BASIS = 0, 1, slice(2, 8), slice(8, None)

#: The most matrices, after which the basis starts afresh.
_MOST = 120

#: The error that is allowed in a variance, and in a radius near 1.
_VARIANCE, _RADIUS = 1e-7, 1e-9


class Basis:
    """Orthonormal vectors w and their images Fw, for members with the problem of the `first`."""

    def __init__(self, first: System, moments: Moments) -> None:
        self.first, self.modes, self.lock = first, moments.frame.modes, Lock()
        self.ends, self.shares = affine(self.modes)
        self.factor = F = moments.frame.scatter
        most = MAX_DENSE_ENTRIES // (len(self.modes) ** 2 // 2 + len(F.even))
        most = min(max(most, _MOST // 4), _MOST)
        self._products, self._w = Products(self.modes.values, most), np.zeros((most, len(F.even)))
        self._along = np.zeros((most, _BASIS.start - 1))
        #: How many vectors have joined the basis.
        self.age, C = 0, ByBatches(first, "transfer", "modal").view_of_modes
        self._products.append(C.T @ C)
        self._products.append(F.at_minimizer)
        self._w[_PROBES] = np.random.default_rng(0).standard_normal(self._w[_PROBES].shape)
        for probe in self._w[_PROBES]:
            self._products.append(F.times(probe))
        self._learn(F.even)

    def _learn(self, w: Array) -> bool:
        """Take in what is new of a vector, unless that is lost in rounding."""
        count, size = self._products.count, np.linalg.norm(w)
        Q = self._w[_BASIS.start : count]
        for _ in range(2):
            w = w - (Q @ w) @ Q
        if not np.linalg.norm(w) > 1e-13 * size:
            return False
        self._w[count] = w = w / np.linalg.norm(w)
        self._along[count] = np.r_[self._w[_PROBES] @ w, self.factor.even @ w]
        self._products.append(self.factor.times(w))
        self.age += 1
        return True

    def _sums(self, kernel: Kernel, error: float) -> Iterator[Array]:
        """Yield the sums under K̃ as the basis grows. A full one starts afresh, but only once."""
        sums = self._products.under(kernel, error)
        for _ in range(2):
            while self._products.count < len(self._w):
                if not np.isfinite(B := sums()).all():
                    return
                yield B
            self._products.keep(_BASIS.start + 1)

    def _residual(self, B: Array, x: Array, scale: float, given: Array | float = 0.0) -> float:
        """Estimate the norm of given + Fᵀ(K̃ ∘ Σ) − scale·w, where x weighs the matrices."""
        tested = given + B[_PROBES] @ x - scale * (x @ self._along[: len(x), :-1])
        return math.sqrt(tested @ tested / len(tested))

    def _step(self, kernel: Kernel, x: Array, given: Array | float = 0.0) -> bool:
        """Take that residual into the basis; as a mere direction, it may be rough."""
        P = given + kernel(slice(None)) * self._products.combined(x)
        return self._learn(self.factor.transposed(P, True))

    def radius(self, kernel: Kernel, least: float, blur: float) -> float | None:
        """Return the largest eigenvalue of Fᵀ·K̃·F, where rounding has moved K̃ by `blur`.

        Its error is 0.1% of its distance from 1, or else `least`.
        """
        for B in self._sums(kernel, least / 3):
            values, vectors = np.linalg.eigh(B[_BASIS, _BASIS])
            top, x = values[-1], np.r_[np.zeros(_BASIS.start), vectors[:, -1]]
            if (blur + FINEST / 100) * top > 10 * (error := max(1e-3 * abs(top - 1), least)):
                break
            gap = max(top - values[:-1].max(initial=0), 1e-3 * top)
            if self._residual(B, x, top) ** 2 <= error * gap:
                if top >= 1:
                    return top
                # Its eigenvector is nonnegative, and so has a part of at least 1 in a row of ones.
                # A larger eigenvalue that the basis has missed would leave that in this residual.
                shift, ones = max(1, 1.02 * top), self._along[_BASIS.start : len(B), -1]
                x[_BASIS] = vectors @ (ones @ vectors / (shift - values))
                even = ones @ self._along[_BASIS.start : len(B), :-1]
                if self._residual(B, x, shift, even) < 0.2:
                    return top
            if not self._step(kernel, x):
                break
        return None

    def variance(self, kernel: Kernel, output: Kernel, room: float) -> float | None:
        """Return the sum of the output's weights ∘ `output` ∘ (Σ₀ + Fw), `room` from the edge."""
        seen = self._products.under(output, _VARIANCE / 30, True)
        for B in self._sums(kernel, _VARIANCE / 30 * room):
            b, (x, y) = seen()[:, 0], np.zeros((2, len(B)))
            values, vectors = np.linalg.eigh(B[_BASIS, _BASIS])
            if values[-1] >= 1:
                break
            right = np.array([B[_BASIS, _NOISE], b[_BASIS]])
            x[_NOISE], (x[_BASIS], y[_BASIS]) = 1, right @ vectors / (1 - values) @ vectors.T
            own, adjoint = self._residual(B, x, 1), self._residual(B, y, 1, b[_PROBES])
            if own * adjoint <= _VARIANCE * (b @ x) * max(1 - values[:-1].max(initial=0), 1e-3):
                return float(b @ x)
            if own * np.linalg.norm(y) > adjoint * np.linalg.norm(x[_BASIS]):
                has_grown = self._step(kernel, x)
            else:
                weights = self._products.combined(np.eye(len(B))[_OUTPUT])
                has_grown = self._step(kernel, y, weights * output(slice(None)))
            if not has_grown:
                break
        return None


class _Gramian(Covariance):
    """The K of a loop whose input is λ times the noise, as it is in the frame, times `share`."""

    def __init__(self, loop: ClosedLoop | Channels, basis: Basis, share: float) -> None:
        with np.errstate(all="ignore"):
            super().__init__(loop, basis.ends, basis.shares)
            #: The relative error from rounding.
            self.blur = float((self.errors / self.own.clip(0)).max())
        self._root, lam = basis.factor.root, basis.modes.values
        self._scaled = self.U * (lam * math.sqrt(share))[:, None]
        #: The diagonal of D∘K, and the most by which K̃ is less sensitive than K.
        self.loads = share * self.own * (lam * self._root) ** 2
        self.slope = 1 + float(self.loads.max())

    def _between(self, index: Array | slice) -> Array:
        U, scaled = self.U[index], self._scaled[index]
        return (scaled @ self.above @ scaled.T) / (U @ self.below @ U.T)

    def kernel(self, index: Array | slice, other: Self | None = None) -> Array:
        """Return K̃, or an `other` K over the same 1 + D∘K; NaN if that is not plainly positive."""
        K, root = self._between(index), self._root[index]
        below = 1 + K * root * root[:, None]
        below[below < 0.1] = np.nan
        return (K if other in (None, self) else other._between(index)) / below


class Reduced(Moments):
    """The `Moments` of a member on a basis. Where that fails, they are found as usual."""

    _rounding = 3e-13

    def __init__(self, system: System, basis: Basis) -> None:
        assert system.signals.batch is not None
        super().__init__(system.method, system.problem, system.form, system.signals.batch)
        self._basis, self._signals = basis, system.signals

    def _queries(self, growth: float) -> _Gramian:
        """Return K for the responses from gradient to query, step k weighed by exp(−k·growth)."""
        loop = self._unfiltered.loop
        rate = 1 + rational(math.expm1(growth)) if growth > -1 else rational(math.exp(growth))
        first, second = (part(Polynomial([0, rate])) for part in loop.p)
        channels = Channels((first, second), [(second, Polynomial())], loop.order, False)
        return _Gramian(channels, self._basis, self.share)

    @cached_property
    def _steady(self) -> _Gramian:
        return self._queries(0.0)

    def _radius(self, growth: float) -> float:
        """Return a number on the same side of 1, which is the radius if one mode leads."""
        K, basis, top = self._queries(growth) if growth else self._steady, self._basis, None
        if K.blur < 1e-3:
            top = (K.loads / (1 + K.loads)).sum()  # the Rayleigh quotient of a row of ones
            if not (top > 1.05 and basis.factor.is_plain):
                # Beside the edge, 1 − ρ is a small difference and needs another digit.
                is_beside = growth and abs(growth) < -self._loop.poles.growth.max() / 2
                with basis.lock:
                    top = basis.radius(K.kernel, _RADIUS / K.slope / (1 + 9 * is_beside), K.blur)
        if top is None:
            return super()._radius(growth)
        return max(1 + (top - 1) * K.slope, top / 9)

    def variance(self) -> float | None:
        """Return the steady variance, or None if the basis can't give it."""
        basis, loop = self._basis, self._form.loop
        first = basis.first
        is_like = replace(self._signals, batch=None).is_like(first.mean.signals)
        if not (is_like and self._method.output == first.method.output and self.stable):
            return None
        K = self._steady
        seen = K if [(-loop.p[1], 0)] == loop.N else _Gramian(loop, basis, self.share)
        room = (1 - self._steady_radius) / K.slope
        if not (K.blur + FINEST) / room + seen.blur < _VARIANCE:
            return None
        with basis.lock:
            return basis.variance(K.kernel, partial(K.kernel, other=seen), room)
