"""The norms of large matrices of three kinds, each held as an array that is linear in it.

Lanczos's recurrence takes a norm in a few dozen products with vectors, unless the largest singular
values crowd. Then the matrix is formed, and a Cholesky factor shows it to be within a level.
"""

import math
from abc import ABC, abstractmethod
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import linalg, sparse

from optlti.core.checks import Array
from optlti.numerics import norms, strips
from optlti.numerics.krylov import largest_eigenvalues, largest_singular_values
from optlti.numerics.large_powers import LargePowers
from optlti.numerics.pairs import Mixing, applied, gains
from optlti.numerics.strips import Strips, times
from optlti.numerics.triangular import Triangular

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


class BandNorm(DenseNorm):
    """A square matrix with few diagonals `below` its own is held by diagonals, if they are few.

    That is the response of a long chain, which for some time reaches only a node's neighbours.
    """

    def __init__(self, below: int | None) -> None:
        """None stands for as many as above."""
        super().__init__()
        self._below = below

    def held(self, batch: Array) -> Array:
        """The diagonals are along the axis of the batch, and there are at least two."""
        if not isinstance(batch, Strips) or not 0 < (top := abs(batch).max()) < math.inf:
            return np.asarray(batch)
        n, least, most = batch.shape[2], 0, 1
        for rows, columns, part in batch.placed():
            seen = abs(part) > 1e-18 * top
            if len(own := np.flatnonzero(seen.any(axis=1))):
                reach = np.array(_ends(seen[own])) + columns.start - rows.start - own
                least, most = min(least, int(reach.min())), max(most, int(reach.max()))
        below = max(most, -least) if self._below is None else self._below
        width = 1 + below + (below if self._below is None else most)
        if width > n // 5 or least < -below or batch.shape[1] != n:
            return np.asarray(batch)
        band = np.zeros((width, 1, n), batch.dtype)
        for rows, columns, part in batch.placed():
            # In a frame of zeros, a step down and to the right follows a diagonal.
            h, start = len(part), rows.start - below
            first, stop = max(columns.start, start), min(columns.stop, start + width + h - 1)
            if first < stop:
                frame = np.zeros((h + 2 * width, stop - first), batch.dtype)
                frame[width : width + h] = part[:, first - columns.start : stop - columns.start]
                j = np.arange(stop - first)
                band[:, 0, first:stop] += frame[
                    width + first - start + j - np.arange(width)[:, None], j
                ]
        return band

    def stacked(self, matrices: list[Array]) -> Array:
        if not all(map(_is_band, matrices)):
            return np.array([self._formed(matrix)[None] for matrix in matrices])
        width = max(map(len, matrices))
        before = [self._first(len(x)) - self._first(width) for x in matrices]
        pads = (
            ((k, width - len(x) - k), (0, 0), (0, 0)) for k, x in zip(before, matrices, strict=True)
        )
        return np.array(list(map(np.pad, matrices, pads)))

    def _first(self, width: int) -> int:
        """Return the offset of the lowest of so many diagonals."""
        return -(width // 2 if self._below is None else self._below)

    def combined(self, weights: Array, matrices: Array) -> Array:
        """Bands go without NumPy's BLAS, whose threads would stall SciPy's banded factor."""
        if not _is_band(matrices):
            return super().combined(weights, matrices)
        return np.einsum("ij,j...->i...", weights, matrices)

    def _sparse(self, band: Array) -> sparse.dia_array:
        offsets = np.arange(len(band)) + self._first(len(band))
        return sparse.dia_array((band, offsets), shape=(band.shape[1],) * 2)

    def _formed(self, matrix: Array) -> Array:
        return self._sparse(matrix[:, 0]).toarray() if _is_band(matrix) else matrix[0]

    def images(self, matrices: Array, vector: Array) -> Array:
        if not _is_band(matrices):
            return super().images(matrices, vector)
        return np.array([self._sparse(band) @ vector for band in matrices[:, :, 0]])

    def _contracts(self, matrix: Array) -> bool:
        if not _is_band(matrix):
            return super()._contracts(matrix)
        return _room(_gram(matrix[:, 0]), 1.0) is not None

    def strongest(self, matrix: Array) -> tuple[float, Array]:
        """A level that leaves room is above the norm, and inverse iteration there nears it."""
        if not _is_band(matrix):
            return super().strongest(matrix)
        size, vector = float(abs(matrix).max()), np.cos(np.arange(matrix.shape[-1]) ** 2)
        if not 0 < size < math.inf:
            return size, vector
        gram = _gram(matrix[:, 0] / size)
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


def in_order(
    form: Triangular, left: Array, right: Array, coarse: bool
) -> tuple[LargePowers, DenseNorm]:
    """Return left·Aᵏ·right with a chain's states and signals in order, and how to take its norm.

    It may be transposed.
    """
    if left is right and np.isrealobj(form.T) and form.is_unitary:
        form = replace(form, basis=left[None], inverse=left[None])  # no norm sees that basis
    if len(form.T) > 1 or len(left) < strips.FEWEST:
        return LargePowers(form, left, right, coarse), DenseNorm()
    if right.shape[1] >= strips.FEWEST and is_shorter_transposed(form, left, right):
        form, left, right = form.transposed(), right.T, left.T
    states = np.argsort(_ends(form.basis[0])[0] + _ends(form.inverse[0].T)[1], kind="stable")
    form = replace(form, basis=form.basis[:, states], inverse=form.inverse[:, :, states])
    left, right = (x[:, states] for x in (left, right.T))
    left, right = (x[np.argsort(_ends(x)[0], kind="stable")] for x in (left, right))
    # The entry (i, j) is zero unless the states of j in T reach those of i.
    first = _ends(times(abs(left), abs(form.basis[0])))[0]
    first -= np.r_[0, form.T[0].diagonal(-1)][first] != 0  # the two of a pair reach each other
    last = _ends(times(abs(right), abs(form.inverse[0].T)))[1]
    below = (np.arange(len(left)) - np.searchsorted(np.maximum.accumulate(last), first)).max()
    is_band = len(left) == len(right) and below < len(states) // 20
    norm = BandNorm(max(int(below), 0)) if is_band else DenseNorm()
    return LargePowers(form, left, right.T, coarse), norm


def is_shorter_transposed(form: Triangular, left: Array, right: Array) -> bool:
    """Return whether left·Aᵏ·right has far longer `Strips` than its transpose, as in a tree."""
    if 8 * np.count_nonzero(T := form.T[0]) > T.size:
        return False
    mirrored = _span(T.T[::-1, ::-1], right.T, form.inverse[0, ::-1].T)
    return mirrored < 0.6 * _span(T, left, form.basis[0])


def _span(T: Array, left: Array, basis: Array) -> int:
    """Return how many entries the rows of left·basis·Tᵏ come to span, or a triangle if fewer."""
    links, last = T != 0, np.arange(len(T))
    for i in reversed(range(len(T))):
        last[i] = last[links[i]].max(initial=i)
    seen = times(abs(left), abs(basis)) != 0
    widths = (seen * last).max(axis=1) + 1 - seen.argmax(axis=1)
    return min(widths.sum(), len(left) * (len(T) - len(left) // 2))


def _ends(X: Array) -> tuple[Array, Array]:
    """Return the first and the last column that each row has an entry in."""
    return (X != 0).argmax(axis=1), X.shape[1] - 1 - (X != 0)[:, ::-1].argmax(axis=1)


def _is_band(matrices: Array) -> bool:
    return matrices.shape[-3] > 1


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
