"""The norms of large matrices, dense or by modes, each held as an array that is linear in it.

Lanczos's recurrence takes a norm in a few dozen products with vectors, unless the largest singular
values crowd. Then the matrix is formed, and a Cholesky factor shows it to be within a level.
"""

import math
from abc import ABC, abstractmethod
from copy import copy
from functools import cached_property
from typing import Self

import numpy as np

from optlti.core.checks import Array
from optlti.numerics import norms
from optlti.numerics.krylov import largest_eigenvalues, largest_singular_values
from optlti.numerics.pairs import Mixing, applied, gains

#: From this many rows and columns, anything but dense algebra is worth trying.
LARGE = 600


class DenseNorm:
    """A matrix is held as a batch of one."""

    #: If the norm multiplies by two sides of its own, whether each is the identity.
    own_sides: tuple[bool, bool] | None = None

    #: Where the recurrence keeps failing, this is spent, and then it is seldom tried.
    _credit = 3.0

    def __init__(self, fewest: int = LARGE) -> None:
        """With fewer rows or columns than the `fewest`, it is not tried."""
        self._fewest = fewest

    @cached_property
    def condition(self) -> float:
        """The norm is at most this many times the largest Frobenius norm in the batch."""
        return 1.0

    def held(self, batch: Array) -> Array:
        """Return the array that stands for a matrix."""
        return np.asarray(batch)

    def stacked(self, matrices: list[Array]) -> Array:
        """Return several such arrays in one shape, along a new first axis."""
        return np.array(matrices)

    def combined(self, weights: Array, matrices: Array) -> Array:
        """Return one sum of the stacked matrices for each row of weights."""
        return (weights @ matrices.reshape(len(matrices), -1)).reshape(-1, *matrices.shape[1:])

    def images(self, matrices: Array, vector: Array) -> Array:
        """Return a row with the image of a vector under each of several matrices."""
        return matrices[:, 0] @ vector

    def _coimage(self, matrix: Array, vector: Array) -> Array:
        return (vector.conj() @ matrix[0]).conj()

    def _formed(self, matrix: Array) -> Array:
        return matrix[0]

    def _shape(self, matrix: Array) -> tuple[int, ...]:
        return matrix.shape[1:]

    def square(
        self, matrix: Array, ceiling: float | None = None, vectors: list[Array] | None = None
    ) -> float:
        """Return the squared norm as `largest_eigenvalues` does, or NaN."""
        rows, size = self._shape(matrix)
        if min(rows, size) < self._fewest or self._credit <= 0:
            self._credit += 1 / 8
            return math.nan

        def squared(_: Array, x: Array) -> Array:
            return self._coimage(matrix, self.images(matrix[None], x[:, 0])[0])[:, None]

        # As much work as the dense way.
        most = 20 + min(rows, size) // (6 if ceiling is None else 12)
        (square,) = largest_eigenvalues(squared, 1, size, most, ceiling=ceiling, vectors=vectors)
        self._credit = self._credit - 1 if math.isnan(square) else min(self._credit + 1, 3)
        return float(square)

    def strongest(self, matrix: Array) -> tuple[float, Array]:
        """Return the norm, and a vector that the matrix stretches most."""
        size, vectors = float(abs(matrix).max()), list[Array]()
        if 0 < size < math.inf and (square := self.square(matrix / size, None, vectors)) >= 0:
            return size * math.sqrt(square), vectors[0]
        return norms.strongest(self._formed(matrix))

    def within(self, matrices: Array, level: float) -> bool:
        """Return whether none of several matrices has a norm above `level`."""
        return level > 0 and all(self._contracts(matrix / level) for matrix in matrices)

    def _contracts(self, matrix: Array) -> bool:
        if not math.isnan(square := self.square(matrix, 1.0)):
            return square <= 1
        X = self._formed(matrix)
        return norms.room_left(X if len(X) >= X.shape[1] else X.T) is not None


class Abreast(DenseNorm, ABC):
    """The norms of many such matrices are quicker side by side than one by one."""

    @abstractmethod
    def sizes(self, matrices: Array, ceilings: Array | None = None) -> Array:
        """Return the `largest_singular_values` of many matrices."""


class MixedNorm(Abreast):
    """A real V·diag(h)·V⁻¹ is held as h, in which a complex mode is next to its conjugate.

    Each mode's coordinate z is taken as Re z + Im z. With that of its conjugate it gives z back,
    and all the products are real.
    """

    def __init__(self, mixing: Mixing) -> None:
        self._fewest = 0  # forming the matrix costs more than the norm of a dense one
        # Sides of equal length make the condition nearly the least.
        out, into = mixing.left, mixing.right
        even = np.sqrt(np.linalg.norm(into, axis=1) / np.linalg.norm(out, axis=1))[:, None]
        self._out, self._into = (out.real + out.imag) * even, (into.real + into.imag) / even
        self.conjugates, paired = np.arange(len(out)), np.flatnonzero(out.imag.any(axis=1))
        self.conjugates[paired] = paired.reshape(-1, 2)[:, ::-1].ravel()

    @cached_property
    def condition(self) -> float:
        return self.reach(np.ones(len(self._out)))

    def reach(self, sizes: Array) -> float:
        """Bound the norm of every matrix whose modes have norms within these."""
        if not np.isfinite(sizes).all():
            return math.inf
        roots = np.sqrt(np.maximum(sizes, sizes[self.conjugates]))[:, None, None, None]
        return math.prod(gains(None, roots, x).item() for x in (self._out, self._into))

    def images(self, matrices: Array, vector: Array) -> Array:
        """Each matrix may also have a vector of its own, in a row."""
        z = _each(self._into, vector.reshape(-1, matrices.shape[-1], self._into.shape[1]))
        y = np.einsum("cspm,cms->cps", matrices, z - 1j * z[..., self.conjugates], order="C")
        return _each(self._out.T, y.real).reshape(len(matrices), -1)

    def _coimages(self, matrices: Array, rows: Array) -> Array:
        z = _each(self._out, rows.reshape(len(rows), matrices.shape[-2], -1))
        z = np.einsum("cspm,cps->cms", matrices, z, order="C")
        return _each(self._into.T, z.real + z.imag[..., self.conjugates]).reshape(len(rows), -1)

    def _coimage(self, matrix: Array, vector: Array) -> Array:
        return self._coimages(matrix[None], vector[None])[0]

    def sizes(self, matrices: Array, ceilings: Array | None = None) -> Array:
        matrices = np.moveaxis(np.moveaxis(matrices, 1, -1).copy(), -1, 1)  # the modes run fastest

        def product(which: Array, x: Array, adjoint: bool) -> Array:
            return (self._coimages if adjoint else self.images)(matrices[which], x.T).T

        size = self._shape(matrices[0])[1]
        return largest_singular_values(product, len(matrices), size, 20 + size // 6, ceilings)

    @cached_property
    def _single(self) -> Self:
        other = copy(self)
        other._out, other._into = self._out.astype(np.float32), self._into.astype(np.float32)
        return other

    def rough_sizes(self, matrices: Array, ceiling: float) -> Array:
        """Return the `sizes` of matrices near a ceiling near 1, in single precision."""
        kind = np.complex64 if np.iscomplexobj(matrices) else np.float32
        return self._single.sizes(matrices.astype(kind), np.full(len(matrices), ceiling))

    def _formed(self, matrix: Array) -> Array:
        y = matrix.real[..., None] * self._into[:, None, None]
        y += matrix.imag[..., None] * self._into[self.conjugates, None, None]
        return applied(self._out.T, y).reshape(-1, y[0, 0].size)

    def _shape(self, matrix: Array) -> tuple[int, ...]:
        return self._out.shape[1] * matrix.shape[1], self._into.shape[1] * matrix.shape[2]


def _each(matrix: Array, vectors: Array) -> Array:
    """Multiply the vectors along the last axis. A few are quicker one at a time."""
    vectors = np.ascontiguousarray(vectors, matrix.dtype)
    if len(flat := vectors.reshape(-1, vectors.shape[-1])) >= 6:
        return (flat @ matrix.T).reshape(*vectors.shape[:-1], -1)
    return (matrix @ vectors[..., None])[..., 0]
