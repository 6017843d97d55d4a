"""The norm ‖C(M − w)⁻¹B‖² on any sparse graph, from a few matrices f(M)·B that all members share.

A member whose Nyquist curve they do not yet serve adds to them; see `numerics.rational_krylov`.
"""

import numpy as np
from scipy import linalg

from optlti.algorithms.closed_loop import ClosedLoop
from optlti.core.checks import MAX_DENSE_ENTRIES, Array
from optlti.design.mixed.by_frequency import SCALE, by_frequency
from optlti.numerics.rational_krylov import Process
from optlti.numerics.sparse_gain import product_with
from optlti.spectra.matrices.eigen import dense
from optlti.systems.sparse_realization import grounded
from optlti.systems.wiring import Wiring

#: The residual that is too large, and the one down to which it is then brought.
_ROUGH, _FINE = 1e-8, 1e-9

#: The most matrices, and the largest norm of one that the process takes to have the norm 1.
_MOST, _LOPSIDED = 240, 1e3

#: The most by which noise that enters anywhere, and is seen everywhere, may exceed a variance.
_FAINT = 1e5


class _UnservedError(Exception):
    """No more matrices bring a residual down."""


class Spans:
    """The variances of the members that have this wiring."""

    def __init__(self, wiring: Wiring) -> None:
        M, B, C = grounded(wiring).from_narrow_side()
        (n, self._width), B = B.shape, dense(B)
        self._spectrum, self._size = wiring.problem.spectrum, abs(M).sum(axis=1).max()
        self._C, self._unit = product_with(C / (unit := abs(C).max() or 1)), unit
        self._Ct = product_with(C.T / unit)
        # A residual may point anywhere, so two random columns show how far it is amplified.
        anywhere = np.random.default_rng(1).normal(0, linalg.norm(B.ravel()) / n**0.5 / 2, (n, 2))
        self._most = min(_MOST, n + 2, MAX_DENSE_ENTRIES // (n * (self._width + 2)))
        self._M = M / self._size
        self._process = Process(self._M, np.hstack([B, anywhere]), self._most)
        rng = np.random.default_rng(2)
        self._mix, self._tests = (
            rng.normal(size=(self._width + 2, 4)),
            rng.normal(size=(8, n, 4)) / 6,
        )
        #: The inner products of the C·Xₖ, and what the tests see of each Xₖ and of M·Xₖ.
        self._gram, self._seen = np.zeros((0, 0)), np.zeros((0, 2, 8))

    def __call__(self, loop: ClosedLoop) -> float | None:
        """Return the variance of a stable loop, or None if this way does not suit it."""
        count = self._process.count
        try:
            found = by_frequency(self._norms, self._spectrum, loop)
            anywhere = found and by_frequency(self._anywhere, self._spectrum, loop)
        except _UnservedError:  # what it has added would only spoil the others
            self._process.cut(count)
            self._gram, self._seen = self._gram[:count, :count], self._seen[:count]
            return None
        return found if found and anywhere and anywhere < _FAINT * found else None

    def _coordinates(self, w: Array) -> Array:
        process, points, allowed = self._process, w[:, 0] / self._size, _ROUGH
        while True:
            c, residuals = self._solved(points)
            if residuals.max() <= allowed:
                break
            if (count := process.count) + 2 <= self._most:
                process.add_pole(points[residuals.argmax()], 1)
            if process.count == count:
                if residuals.max() <= _ROUGH:
                    break
                raise _UnservedError
            allowed = _FINE
        return c * (process.length * SCALE * self._unit / self._size)

    def _solved(self, points: Array) -> tuple[Array, Array]:
        """Return the coordinates, and the residuals of columns that the process has not fitted.

        Under great amplification, a matrix may be huge but for those that it has.
        """
        for k in range(len(self._seen), self._process.count):
            X = self._process.X[:, k]
            if not np.linalg.norm(X) < _LOPSIDED:
                raise _UnservedError
            mixed = X.T @ self._mix
            both = [np.tensordot(self._tests, x, 2) for x in (mixed, self._M @ mixed)]
            self._seen = np.vstack([self._seen, np.array(both)[None]])
        (c, own), (plain, moved) = self._process.solved(points), self._seen.transpose(1, 2, 0)
        missed = np.linalg.norm(plain @ c * points - moved @ c - plain[:, :1], axis=0)
        return c, np.maximum(own, missed)

    def _anywhere(self, w: Array) -> Array:
        return np.vecdot(c := self._coordinates(w).T, c).real

    def _norms(self, w: Array) -> Array:
        c, known = self._coordinates(w), len(self._gram)
        if known < len(c):
            X = self._process.X[: self._width, : len(c)]
            self._gram = np.pad(self._gram, (0, len(c) - known))
            new = np.stack([self._Ct(self._C(X[:, k].T)).T for k in range(known, len(c))], axis=2)
            self._gram[:, known:] = (X @ new).sum(axis=0)
            self._gram[known:] = self._gram[:, known:].T.copy()
        return np.vecdot(c.T, (self._gram @ c).T).real
