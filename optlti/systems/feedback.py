"""The covariance Σ = A + S(P + K ∘ Σ) of a batch's error, which feeds back on itself through K.

The map S of a `Scatter` is F·Fᵀ less the product with D. So Σ = (A − D∘P + Fw)/(1 + D∘K), where w
has an entry for each sample, and w = b + Fᵀ(K̃ ∘ Fw) with K̃ = K/(1 + D∘K). Between two samples the
terms of that matrix nearly cancel, but for those on the diagonal of K. So it is close to a diagonal
matrix plus one of low rank, which is the preconditioner: a pass then gains about two digits.
"""

import math
from functools import cached_property

import numpy as np

from optlti.core.checks import Array
from optlti.numerics import positive
from optlti.numerics.positive import Map, norm
from optlti.problems import samples
from optlti.problems.samples import Scatter

#: The preconditioner takes K as level on about this many groups of neighbouring modes.
_GROUPS = 24

#: The relative errors of a solution in single precision and in double.
_ROUGH, _FINE = 5e-7, 2e-14


class Feedback:
    """The `scatter` of samples, in the coordinates of modes with these eigenvalues."""

    def __init__(self, scatter: Scatter, values: Array) -> None:
        self._scatter, logs = scatter, np.log(values)
        places = logs.argsort().argsort() / len(logs) + logs / (np.ptp(logs) + 1)
        group = np.round(places * _GROUPS / 2)
        members = group[:, None] == np.unique(group)
        self._sizes = members.sum(axis=0)
        self._means = members / self._sizes

    @cached_property
    def _squares(self) -> Array:
        """For each sample, its squares along the modes of each group, over √N."""
        return self._scatter.squares(self._means * self._sizes) / math.sqrt(self._scatter.count)

    @cached_property
    def _gain(self) -> float:
        """About the norm of F, from the diagonal of FᵀF and from its part of low rank."""
        B = self._squares
        return math.sqrt(B.sum(axis=1).max() ** 2 + (B**2 / self._sizes).sum()) or 1.0

    def _preconditioner(self, K: Array) -> Map:
        """Return the product with about (I − Fᵀ·K·F)⁻¹, by Woodbury's formula."""
        B, means = self._squares, self._means
        U = B * (K.diagonal() @ means / self._sizes)
        own = np.vecdot(B, B @ (means.T @ K @ means) - U)
        U -= own[:, None] / (B.sum() or 1)  # the rest of each row cancels it, as G is diagonal
        rest = np.where(abs(1 - own) < 0.01, 0.01, 1 - own)
        U /= rest[:, None]
        core = np.linalg.pinv(np.eye(len(self._sizes)) - B.T @ U)

        def product(w: Array) -> Array:
            own = w[: len(B)] / rest
            return np.r_[own + U @ (core @ (own @ B)), w[len(B) :]]

        return product

    def solved(self, K: Array, P: Array, A: Array, w: Array, enough: float, share: float) -> Array:
        """Return Σ, with Fw added to A, to an error of `enough` or that `share` of what S adds.

        The iteration is in single precision, and a residual in double precision corrects it.
        """
        F = self._scatter
        if len(K) <= samples.NARROW:
            given = A + F.added(P) + (F.times(w) if np.ndim(w) else 0)
            return positive.fixed_point(
                lambda X: F.added(K * X), given, max(enough, share * norm(given))
            )
        D = np.outer(F.root, F.root)
        over = 1 / (1 + D * K)
        K, P, A = K * over, (P + K * A) * over, A - D * P
        precondition, rough, last = self._preconditioner(K), F.has_rough, math.inf
        error, enough = _ROUGH * max(abs(over).max(), 1), enough / self._gain

        def missed(v: Array) -> Array:
            step = precondition(v)
            return v - step + F.transposed(K * F.times(step, rough), rough)

        residual = w + F.transposed(P, rough)
        enough = max(enough, max(share, _FINE) * norm(residual))
        for _ in range(5):
            size = norm(residual)
            rough, last = rough and size < last / 10, size
            goal = max(enough, error * size * rough)
            step = precondition(positive.fixed_point(missed, residual, goal))
            enough, reach = max(enough, _FINE * norm(step)), error * max(norm(step), size) * rough
            A = A + (image := F.times(step, rough and reach <= enough))
            if not reach > enough:
                return A * over
            P, w = P + K * image, w - step
            residual = w + F.transposed(P)
        raise positive.stalled()
