"""The norms of a large response that is known by its coefficients in a `rational_krylov.Span`."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from optlti.core.checks import Array
from optlti.numerics.large_norms import Abreast, DenseNorm
from optlti.numerics.large_powers import LargePowers
from optlti.numerics.snapshots import Snapshots

#: The most entries of the matrices that are formed at once.
_FORMED = 1 << 25

#: The share of a squared Frobenius norm that fewer columns may leave out.
_LEFT_OUT = 1e-13


class SpanNorm(Abreast):
    """A matrix with the blocks Σₖ h[(a, k), b]·Xₖ is held as h. Its columns come a node at a time.

    A late one has a low rank, and is formed on a few orthonormal combinations of the nodes.
    """

    def __init__(self, X: Array, is_whole: bool) -> None:
        self._X, self._dense, self.own_sides = X, DenseNorm(fewest=100), (is_whole, is_whole)
        self._gram = (X @ X.mT).sum(axis=0)
        #: Those combinations as rows, and the norm on them.
        self._narrower: tuple[Array, SpanNorm] | None = None

    @cached_property
    def condition(self) -> float:
        return math.sqrt(np.linalg.eigvalsh(self._gram)[-1])

    def _squares(self, matrices: Array) -> Array:
        h = matrices.reshape(len(matrices), -1, len(self._gram), matrices.shape[-1])
        return (h * (self._gram @ h)).sum(axis=(1, 2, 3))

    def _serving(self, matrices: Array) -> tuple[Array, "SpanNorm"] | None:
        """Return the narrower norm if it leaves out next to nothing of these."""
        if self._narrower is None:
            return None
        matrices = matrices / abs(matrices).max(axis=(1, 2, 3), keepdims=True, initial=1e-300)
        kept = self._narrower[1]._squares(matrices)
        return self._narrower if (kept >= (1 - _LEFT_OUT) * self._squares(matrices)).all() else None

    def narrow(self, matrix: Array) -> None:
        """Find combinations for a matrix and its later powers, if a third as many will do."""
        if self._narrower is not None:
            if self._serving(matrix[None]):
                self._narrower[1].narrow(matrix)
            return
        width, rng = len(self._X), np.random.default_rng(0)
        if width < 48 or not 0 < (size := abs(matrix).max()) < math.inf:
            return
        (formed,) = self._each_formed(matrix[None] / size)
        rows = rng.standard_normal((width // 3, formed.shape[1])) @ formed[0]
        rows = rows.reshape(len(rows), width, -1)
        Q, R = np.linalg.qr((rows @ rng.standard_normal((len(rows), rows.shape[2], 1)))[..., 0].T)
        if (kept := np.flatnonzero(abs(R.diagonal()) > 1e-9 * abs(R).max())[-1] + 8) <= len(R):
            V = Q[:, :kept].T
            X = (V @ self._X.reshape(width, -1)).reshape(kept, *self._X.shape[1:])
            self._narrower = V, SpanNorm(X, False)

    def _each_formed(self, matrices: Array) -> Iterator[Array]:
        """One pass over the basis forms several."""
        width, count, n = self._X.shape
        run = max(1, _FORMED * count // (math.prod(matrices.shape[1:]) * width * n))
        for start in range(0, len(matrices), run):
            if narrower := self._serving(some := matrices[start : start + run]):
                yield from narrower[1]._each_formed(some)
                continue
            weights = some[:, 0].mT.reshape(-1, count)
            found = np.empty((len(some), width, len(weights) // len(some), n))
            for j in range(0, width, 8):
                part = weights @ self._X[j : j + 8]
                found[:, j : j + 8] = part.reshape(len(part), len(some), -1, n).swapaxes(0, 1)
            yield from found.reshape(len(some), 1, width * some.shape[-1], -1).mT

    def images(self, matrices: Array, vector: Array) -> Array:
        width, count, n = self._X.shape
        each = vector.reshape(width, -1).T @ self._X.reshape(width, -1)
        h = matrices.reshape(len(matrices), -1, count, len(each))
        return np.einsum("sakb,bki->sai", h, each.reshape(-1, count, n)).reshape(len(h), -1)

    def strongest(self, matrix: Array) -> tuple[float, Array]:
        if not (narrower := self._serving(matrix[None])):
            return self._dense.strongest(*self._each_formed(matrix[None]))
        value, vector = narrower[1].strongest(matrix)
        return value, (narrower[0].T @ vector.reshape(len(narrower[0]), -1)).ravel()

    def within(self, matrices: Array, level: float) -> bool:
        if not level > 0:
            return False
        doubtful = matrices[~(self._squares(matrices / level) <= 1)] / level
        return all(self._dense.within(X[None], 1) for X in self._each_formed(doubtful))

    def sizes(self, matrices: Array, ceilings: Array | None = None) -> Array:
        units = abs(matrices).max(axis=(1, 2, 3), initial=1e-300) if ceilings is None else ceilings
        ceiling = None if ceilings is None else 1.0
        scaled = self._each_formed(matrices / units[:, None, None, None])
        return units * np.sqrt([self._dense.square(X, ceiling) for X in scaled])


class Spanned(Snapshots):
    """Offers the start of each octave to its norm, once the fastest modes have faded."""

    norm: SpanNorm

    def __init__(self, powers: LargePowers, norm: SpanNorm) -> None:
        super().__init__(powers, norm)
        self._due = 32 / abs(powers.logs.real).clip(max=1).max() * powers.tick

    def held(self, tick: int, start: int) -> Array:
        while (due := self._due / self.powers.tick) <= tick:
            self.norm.narrow(super().held(1 << round(math.log2(due)), 0))
            self._due *= 2
        return super().held(tick, start)
