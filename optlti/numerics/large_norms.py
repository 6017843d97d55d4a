"""The norms of large matrices of three kinds, each held as an array that is linear in it.

Lanczos's recurrence takes a norm in a few dozen products with vectors, unless the largest singular
values crowd. Then the matrix is formed, and a Cholesky factor shows it to be within a level.
"""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from optlti.core.checks import Array
from optlti.numerics import norms
from optlti.numerics.krylov import largest_eigenvalues
from optlti.numerics.pairs import Mixing, applied, gains
from optlti.numerics.triangular import Triangular

#: From this many rows and columns, anything but dense algebra is worth trying.
LARGE = 600


class DenseNorm:
    """A matrix is held as a batch of one."""

    #: Where the recurrence keeps failing, this is spent, and then it is seldom tried.
    _credit = 3.0

    @cached_property
    def condition(self) -> float:
        """The norm is at most this many times the largest Frobenius norm in the batch."""
        return 1.0

    def along(self, h: Array) -> Array:
        """Return the norms of responses with the axes (system, time, output, input)."""
        if len(h) > 1 or min(h.shape[2:]) < LARGE:
            return norms.spectral_norms(h)
        return np.array([[self.strongest(self.held(X[None]))[0] for X in h[0]]])

    def held(self, batch: Array) -> Array:
        """Return the array that stands for a matrix."""
        return batch

    def stacked(self, matrices: list[Array]) -> Array:
        """Return several such arrays in one shape, along a new first axis."""
        return np.array(matrices)

    def images(self, matrices: Array, vector: Array) -> Array:
        """Return a row with the image of a vector under each of several matrices."""
        return matrices[:, 0] @ vector

    def _coimage(self, matrix: Array, vector: Array) -> Array:
        return (vector.conj() @ matrix[0]).conj()

    def _formed(self, matrix: Array) -> Array:
        return matrix[0]

    def _columns(self, matrix: Array) -> int:
        return matrix.shape[-1]

    def _square(
        self, matrix: Array, ceiling: float | None = None, vectors: list[Array] | None = None
    ) -> float:
        """Return the squared norm as `largest_eigenvalues` does, or NaN."""
        if (size := self._columns(matrix)) < LARGE or self._credit <= 0:
            self._credit += 1 / 8
            return math.nan

        def squared(_: Array, x: Array) -> Array:
            return self._coimage(matrix, self.images(matrix[None], x[:, 0])[0])[:, None]

        most = 20 + size // (6 if ceiling is None else 12)  # as much work as the dense way
        (square,) = largest_eigenvalues(squared, 1, size, most, ceiling=ceiling, vectors=vectors)
        self._credit = self._credit - 1 if math.isnan(square) else min(self._credit + 1, 3)
        return float(square)

    def strongest(self, matrix: Array) -> tuple[float, Array]:
        """Return the norm, and a vector that the matrix stretches most."""
        size, vectors = float(abs(matrix).max()), list[Array]()
        if 0 < size < math.inf and (square := self._square(matrix / size, None, vectors)) >= 0:
            return size * math.sqrt(square), vectors[0]
        return norms.strongest(self._formed(matrix))

    def within(self, matrices: Array, level: float) -> bool:
        """Return whether none of several matrices has a norm above `level`."""
        return level > 0 and all(self._contracts(matrix / level) for matrix in matrices)

    def _contracts(self, matrix: Array) -> bool:
        if not math.isnan(square := self._square(matrix, 1.0)):
            return square <= 1
        X = self._formed(matrix)
        return norms.room_left(X if len(X) >= X.shape[1] else X.T) is not None


class MixedNorm(DenseNorm):
    """A real V·diag(h)·V⁻¹ is held as h, in which a complex mode is next to its conjugate.

    Each mode's coordinate z is taken as Re z + Im z. With that of its conjugate it gives z back,
    and all the products are real.
    """

    def __init__(self, mixing: Mixing) -> None:
        # Sides of equal length make the condition nearly the least.
        out, into = mixing.left, mixing.right
        even = np.sqrt(np.linalg.norm(into, axis=1) / np.linalg.norm(out, axis=1))[:, None]
        self._out, self._into = (out.real + out.imag) * even, (into.real + into.imag) / even
        self.conjugates, paired = np.arange(len(out)), np.flatnonzero(out.imag.any(axis=1))
        self.conjugates[paired] = paired.reshape(-1, 2)[:, ::-1].ravel()
        self._mixing = mixing

    @cached_property
    def condition(self) -> float:
        ones = np.ones((len(self._out), 1, 1, 1))
        return math.prod(gains(None, ones, x).item() for x in (self._out, self._into))

    def along(self, h: Array) -> Array:
        return gains(self._mixing.left, h, self._mixing.right)[None]

    def images(self, matrices: Array, vector: Array) -> Array:
        z = _each(self._into, vector.reshape(matrices.shape[-1], -1))
        y = np.einsum("cspm,ms->cps", matrices, z - 1j * z[:, self.conjugates], order="C")
        return _each(self._out.T, y.real).reshape(len(matrices), -1)

    def _coimage(self, matrix: Array, vector: Array) -> Array:
        z = np.einsum("spm,ps->ms", matrix, _each(self._out, vector.reshape(matrix.shape[1], -1)))
        return _each(self._into.T, z.real + z.imag[:, self.conjugates]).ravel()

    def _formed(self, matrix: Array) -> Array:
        y = matrix.real[..., None] * self._into[:, None, None]
        y += matrix.imag[..., None] * self._into[self.conjugates, None, None]
        return applied(self._out.T, y).reshape(-1, y[0, 0].size)

    def _columns(self, matrix: Array) -> int:
        return self._into.shape[1] * matrix.shape[-1]


def _each(matrix: Array, vectors: Array) -> Array:
    """Multiply one vector at a time, which for so few is quicker than all at once."""
    return (matrix @ np.ascontiguousarray(vectors)[..., None])[..., 0]


class BandNorm(DenseNorm):
    """A square matrix with few diagonals `below` its own is held by diagonals, if they are few.

    That is the response of a long chain, which for some time reaches only a node's neighbours.
    """

    def __init__(self, below: int) -> None:
        self._below = below

    def held(self, batch: Array) -> Array:
        sizes, n = abs(batch[0]), batch.shape[-1]
        seen = ~(sizes <= 1e-18 * sizes.max(initial=0, where=np.isfinite(sizes)))
        reach = np.where(seen.any(axis=1), n - seen[:, ::-1].argmax(axis=1) - np.arange(n), 1)
        if (width := self._below + max(reach.max(), 1)) > n // 5:
            return batch
        band = np.zeros((width, n), batch.dtype)
        for d, row in enumerate(band, -self._below):
            row[max(d, 0) : n + min(d, 0)] = batch[0].diagonal(d)
        return band[None]

    def stacked(self, matrices: list[Array]) -> Array:
        width = max(matrix.shape[1] for matrix in matrices)
        if width == matrices[0].shape[2]:
            return np.array([self._formed(matrix)[None] for matrix in matrices])
        return np.array([np.pad(x, ((0, 0), (0, width - x.shape[1]), (0, 0))) for x in matrices])

    def _sparse(self, band: Array) -> sparse.dia_array:
        offsets = np.arange(len(band)) - self._below
        return sparse.dia_array((band, offsets), shape=(band.shape[1],) * 2)

    def _formed(self, matrix: Array) -> Array:
        return self._sparse(matrix[0]).toarray() if _is_band(matrix) else matrix[0]

    def images(self, matrices: Array, vector: Array) -> Array:
        if not _is_band(matrices):
            return super().images(matrices, vector)
        return np.array([self._sparse(band) @ vector for band in matrices[:, 0]])

    def _contracts(self, matrix: Array) -> bool:
        if not _is_band(matrix):
            return super()._contracts(matrix)
        return _room(_gram(matrix[0]), 1.0) is not None

    def strongest(self, matrix: Array) -> tuple[float, Array]:
        """A level that leaves room is above the norm, and inverse iteration there nears it."""
        if not _is_band(matrix):
            return super().strongest(matrix)
        size, vector = float(abs(matrix).max()), np.cos(np.arange(matrix.shape[-1]) ** 2)
        if not 0 < size < math.inf:
            return size, vector
        gram = _gram(matrix[0] / size)
        low, high, share = gram[0].real.max(), 4 * abs(gram).max(axis=1).sum(), 0.5
        while high > low * (1 + 2e-14):
            middle = low + max((high - low) * share, 1e-14 * low)
            if (factor := _room(gram, middle)) is None:
                low, share = middle, 0.5
                continue
            for _ in range(4):
                unit = vector / linalg.norm(vector)
                vector = linalg.cho_solve_banded((factor, True), unit, check_finite=False)
            low = max(low, middle - 1 / np.vdot(unit, vector).real)
            high, share = middle, share / 4
        return size * math.sqrt(high), vector / linalg.norm(vector)


def norm_for(form: Triangular, left: Array, right: Array) -> tuple[Triangular, DenseNorm]:
    """Return how to take ‖left·Aᵏ·right‖, and the form for it: a chain's states go in order."""
    n = len(right)
    if len(form.T) == 1 and n >= LARGE and all(np.array_equal(x, np.eye(n)) for x in (left, right)):
        first, last = (form.basis[0] != 0).argmax(1), n - (form.inverse[0] != 0)[::-1].argmax(0)
        order = np.argsort(first + last, kind="stable")
        # The entry (i, j) is zero unless the states of j in T reach those of i.
        reached = np.searchsorted(np.maximum.accumulate(last[order]), first[order])
        if (below := int((np.arange(n) - reached).max())) < n // 20:
            ordered = replace(form, basis=form.basis[:, order], inverse=form.inverse[:, :, order])
            return ordered, BandNorm(below)
    return form, DenseNorm()


def _is_band(matrices: Array) -> bool:
    return matrices.shape[-2] < matrices.shape[-1]


def _gram(band: Array) -> Array:
    """Return the diagonal of XᴴX and those below it, from the diagonals of X."""
    (width, n), gram = band.shape, np.zeros(band.shape, band.dtype, order="F")
    for d in range(width):
        gram[d, : n - d] = np.einsum("ij,ij->j", band[d:, d:].conj(), band[: width - d, : n - d])
    return gram


def _room(gram: Array, level: float) -> Array | None:
    """Return the banded Cholesky factor of level − XᴴX, if it has one."""
    slack = -gram
    slack[0] += level
    factor, failed = linalg.get_lapack_funcs("pbtrf", (slack,))(slack, lower=1, overwrite_ab=1)
    return factor if not failed and np.isfinite(factor[0]).all() else None
