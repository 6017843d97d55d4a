"""A multifrontal factorization of a sparse symmetric matrix, and the diagonal of its inverse.

Columns of like structure are eliminated together in a small dense matrix, a front, so that the
work is done by BLAS. Going back down the same tree gives the inverse on each front in turn, at
the cost of one more factorization (Erisman and Tinney's recurrence, by blocks).
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from optlti.core.checks import Array
from optlti.core.progress import progress
from optlti.spectra.matrices.ordering import Ordering, inverse

#: The multiplications that cost as much as one more front, and as passing one entry to a parent.
_FRONT_COST, _ENTRY_COST = 12_000, 20
_MAX_WIDTH = 1024


class Supernode(NamedTuple):
    """The rows start:stop that are eliminated together, and the later rows that they touch."""

    start: int
    stop: int
    boundary: Array
    #: Each child's number, and where its boundary lies among this front's rows.
    children: list[tuple[int, Array]]


class Fronts:
    """The structure that the factors of ±Q + diagonal share, whatever the diagonal."""

    def __init__(self, Q: sparse.csr_array, ordering: Ordering) -> None:
        tops = _amalgamate(ordering)
        self.order = ordering.order[np.argsort(tops, kind="stable")]
        stops = np.cumsum(np.unique(tops, return_counts=True)[1])
        starts = np.append(0, stops[:-1])
        owner = np.repeat(np.arange(len(stops)), stops - starts)

        entries, place = Q[self.order].tocoo(), inverse(self.order)
        rows, columns = entries.row, place[entries.col]
        kept = columns >= starts[owner[rows]]
        rows, columns, self.values = rows[kept], columns[kept], entries.data[kept]
        self.pointers = np.searchsorted(rows, np.append(0, stops)).tolist()
        self.slots = np.empty(len(rows), dtype=int)

        self.fronts: list[Supernode] = []
        waiting: dict[int, list[int]] = {}
        spans = zip(starts.tolist(), stops.tolist(), strict=True)
        for number, (start, stop) in enumerate(progress(spans, "Analysing", len(stops))):
            own = slice(self.pointers[number], self.pointers[number + 1])
            below = {child: self.fronts[child].boundary for child in waiting.pop(number, [])}
            members = np.concatenate([np.arange(start, stop), columns[own], *below.values()])
            members.sort()
            members = members[np.append(True, members[1:] != members[:-1])]
            self.slots[own] = (rows[own] - start) * len(members)
            self.slots[own] += members.searchsorted(columns[own])
            children = [(child, members.searchsorted(edge)) for child, edge in below.items()]
            self.fronts.append(Supernode(start, stop, members[stop - start :], children))
            if len(members) > stop - start:
                waiting.setdefault(owner[members[stop - start]], []).append(number)


def _amalgamate(ordering: Ordering) -> Array:
    """Return the last column of each column's front, merging where explicit zeros are cheaper."""
    n, parent = len(ordering.parent), ordering.parent.tolist()
    boundary = (ordering.counts - 1).tolist()
    width, top = [1] * n, list(range(n))
    for column, up in enumerate(parent):
        if up < n:
            w, b = width[column], boundary[column]
            merged = w + width[up]
            waste = w * ((merged + boundary[up]) ** 2 - (w + b) ** 2)
            if waste < _FRONT_COST + _ENTRY_COST * b * b and merged <= _MAX_WIDTH:
                width[up], top[column] = merged, up
    for column in range(n - 1, -1, -1):
        top[column] = top[top[column]]
    return np.array(top)


class FrontalFactor:
    """The factors of the matrix with off-diagonal sign·Q and the given real or complex diagonal.

    A front [[P, B], [Bᵀ, C]] keeps P⁻¹[I, −B], and passes C − BᵀP⁻¹B to its parent. Pivots are
    chosen within P only, so a singular P raises `LinAlgError`.
    """

    def __init__(self, structure: Fronts, sign: int, diagonal: Array) -> None:
        self._structure, self._dtype = structure, diagonal.dtype
        self._gemm = linalg.get_blas_funcs("gemm", dtype=self._dtype)
        self._posv, self._gesv = linalg.get_lapack_funcs(("posv", "gesv"), dtype=self._dtype)
        self._blocks: list[Array] = []
        #: How many eigenvalues of a real matrix are negative.
        self.negatives = 0

        values, diagonal = sign * structure.values, diagonal[structure.order]
        updates: dict[int, Array] = {}
        for number, (start, stop, boundary, children) in enumerate(
            progress(structure.fronts, "Factoring")
        ):
            width, size = stop - start, stop - start + len(boundary)
            own = slice(structure.pointers[number], structure.pointers[number + 1])
            flat = np.zeros(size * size, self._dtype)
            flat[structure.slots[own]] = values[own]
            flat[: width * (size + 1) : size + 1] = diagonal[start:stop]
            for child, rows in children:
                np.add.at(flat, (rows[:, None] * size + rows).ravel(), updates.pop(child).ravel())
            front = flat.reshape(size, size)
            block = self._eliminate(front, width)
            self._blocks.append(block)
            if len(boundary):
                coupling, rest = front[:width, width:].T, front[width:, width:].T
                updates[number] = self._gemm(1, coupling, block[:, width:], 1, rest).T

    def _eliminate(self, front: Array, width: int) -> Array:
        pivot = front[:width, :width]
        right = np.negative(front[:width], order="F")
        right[:, :width] = 0
        np.fill_diagonal(right, 1)
        if self._dtype.kind == "f":
            _, block, failed = self._posv(pivot.T, right, lower=True)
            if not failed:
                return block
            self.negatives += int((linalg.eigvalsh(pivot, check_finite=False) <= 0).sum())
        *_, block, failed = self._gesv(pivot, right)
        if failed:
            raise np.linalg.LinAlgError("A front is singular.")
        return block

    def solve(self, right: Array) -> Array:
        """Return the inverse times `right`, a vector or columns."""
        order = self._structure.order
        x = right.take(order, axis=0).astype(self._dtype, copy=False)  # quicker than indexing
        steps = list(zip(self._structure.fronts, self._blocks, strict=True))
        for (start, stop, boundary, _), block in steps:
            product = block.T.dot(x[start:stop])
            x[start:stop] = product[: stop - start]
            x[boundary] = x.take(boundary, axis=0) + product[stop - start :]
        for (start, stop, boundary, _), block in reversed(steps):
            x[start:stop] += block[:, stop - start :].dot(x.take(boundary, axis=0))
        return x.take(inverse(order), axis=0)

    @cached_property
    def diagonal(self) -> Array:
        """The diagonal of the inverse."""
        fronts, order = self._structure.fronts, self._structure.order
        result = np.empty(len(order), self._dtype)
        inherited: dict[int, Array] = {}
        for number in progress(range(len(fronts) - 1, -1, -1), "Inverting"):
            start, stop, boundary, children = fronts[number]
            width, block = stop - start, self._blocks[number]
            whole = corner = block[:, :width]
            if len(boundary):
                outer = inherited.pop(number)
                side = self._gemm(1, block[:, width:], outer.T)
                corner = self._gemm(1, side, block[:, width:], 1, corner, trans_b=1)
                if children:
                    whole = np.empty((width + len(boundary),) * 2, self._dtype)
                    whole[:width, :width], whole[width:, width:] = corner, outer
                    whole[:width, width:], whole[width:, :width] = side, side.T
            result[order[start:stop]] = corner.diagonal()
            for child, rows in children:
                inherited[child] = whole.take(rows, axis=0).take(rows, axis=1)
        return result

    @property
    def trace(self) -> complex:
        """The trace of the inverse."""
        return self.diagonal.sum()
