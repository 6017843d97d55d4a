"""The norm of a long chain's response, held by diagonals, and the order that shows them."""

import math
from dataclasses import replace

import numpy as np
from scipy import linalg, sparse

from optlti.core.checks import Array
from optlti.numerics import strips
from optlti.numerics.krylov import probe
from optlti.numerics.large_norms import DenseNorm
from optlti.numerics.large_powers import LargePowers
from optlti.numerics.strips import Strips, times
from optlti.numerics.triangular import Triangular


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
        size, vector = float(abs(matrix).max()), probe(matrix.shape[-1])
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
