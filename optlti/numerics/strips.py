"""A large matrix that is held without the zeros on either side of a band or a triangle."""

from collections.abc import Callable, Iterable, Iterator
from typing import Self, cast

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from optlti.core.checks import Array

#: The rows of a strip. Fewer would skip more zeros, but BLAS is slower on them.
HEIGHT = 64

#: The fewest rows for which strips are quicker than an array.
FEWEST = 300

#: The first column of a strip, and its entries from there on.
Strip = tuple[int, Array]


class Strips:
    """Stands in for an array that is a batch of one matrix.

    Each strip of rows ends with its last entry above a `share` of its largest. Down a chain, the
    rest is what has not yet arrived. What is left behind counts however small it is.
    """

    __array_ufunc__ = None  # so that an array on the left defers to this class

    def __init__(self, strips: Iterable[Strip], columns: int, share: float) -> None:
        self.strips, self._share = list(strips), share
        self.shape = 1, sum(len(part) for _, part in self.strips), columns
        self.dtype = self.strips[0][1].dtype

    @classmethod
    def of(cls, batch: Array, share: float = 0.0) -> Self:
        """Hold an array."""
        parts = np.split(batch[0], range(HEIGHT, batch.shape[1], HEIGHT))
        return cls((_trimmed(0, part, share) for part in parts), batch.shape[2], share)

    def __len__(self) -> int:
        return 1

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        found = np.zeros(self.shape, dtype or self.dtype)
        for rows, columns, part in self.placed():
            found[0, rows, columns] = part
        return found

    def placed(self) -> Iterator[tuple[slice, slice, Array]]:
        """Yield the rows, the columns and the entries of each strip."""
        for k, (first, part) in enumerate(self.strips):
            yield slice(k * HEIGHT, (k + 1) * HEIGHT), slice(first, first + part.shape[1]), part

    def whole(self) -> "Strips":
        """Return the same matrix, whose products lose nothing."""
        return Strips(self.strips, self.shape[2], 0.0)

    def _mapped(self, f: Callable[[Array], Array]) -> "Strips":
        return Strips(((first, f(part)) for first, part in self.strips), self.shape[2], self._share)

    def __mul__(self, factor: float) -> "Strips":
        return self._mapped(lambda part: part * factor)

    def __truediv__(self, factor: float) -> "Strips":
        return self._mapped(lambda part: part / factor)

    def __abs__(self) -> "Strips":
        return self._mapped(abs)

    def conj(self) -> "Strips":
        """Return the conjugate."""
        return self._mapped(np.ndarray.conj)

    @property
    def real(self) -> "Strips":
        """The real part."""
        return self._mapped(np.real)

    def max(self) -> float:
        """Return the largest entry, or zero."""
        return float(np.max([part.max(initial=0) for _, part in self.strips]))

    def diagonal(self, **_: int) -> Array:
        """Return the diagonal as a batch of one."""
        found = np.zeros((1, self.shape[1]), self.dtype)
        for rows, columns, part in self.placed():
            both = _common(rows, columns)
            found[0, both] = part[_from(both, rows), _from(both, columns)].diagonal()
        return found

    def with_diagonal(self, values: Array) -> "Strips":
        """Return the matrix with another diagonal."""
        strips = []
        for rows, columns, part in self.placed():
            square = rows.start, np.zeros((len(part),) * 2)
            first, found = _sum([(columns.start, part), square], len(part), self.dtype)
            np.fill_diagonal(found[:, rows.start - first :], values[0, rows])
            strips.append((first, found))
        return Strips(strips, self.shape[2], self._share)

    @property
    def mT(self) -> "Strips":
        """The transpose."""
        pieces: list[list[Strip]] = [[] for _ in range(0, self.shape[2], HEIGHT)]
        for rows, columns, part in self.placed():
            for k, both, own in _met(columns):
                piece = np.zeros((min(HEIGHT, self.shape[2] - k * HEIGHT), len(part)), self.dtype)
                piece[own] = part[:, both].T
                pieces[k].append((rows.start, piece))
        heights = np.diff(np.r_[: self.shape[2] : HEIGHT, self.shape[2]])
        strips = (
            _sum(some, height, self.dtype) for some, height in zip(pieces, heights, strict=True)
        )
        return Strips(strips, self.shape[1], self._share)

    def __add__(self, other: "Strips | Array") -> "Strips | Array":
        if isinstance(other, np.ndarray):
            return np.asarray(self) + other
        kind = np.result_type(self.dtype, other.dtype)
        pairs = zip(self.strips, other.strips, strict=True)
        sums = (_sum(pair, len(pair[0][1]), kind) for pair in pairs)
        return Strips(sums, self.shape[2], self._share)

    __radd__ = __add__

    def __matmul__(self, other: "Strips | Array") -> "Strips | Array":
        if isinstance(other, np.ndarray):
            return np.concatenate([X @ other[..., at, :] for _, at, X in self.placed()], axis=-2)
        share = min(self._share, other._share)
        strips = (_trimmed(*other._after(*strip), share) for strip in self.strips)
        return Strips(strips, other.shape[2], share)

    def __rmatmul__(self, rows: Array) -> Array:
        if rows.shape[-2] >= FEWEST:  # else each strip would add a term to every entry
            return np.asarray(self.mT @ rows.mT).mT
        first, part = self._after(0, rows.reshape(-1, rows.shape[-1]))
        padded = np.pad(part, ((0, 0), (first, self.shape[2] - first - part.shape[1])))
        return padded.reshape(*rows.shape[:-1], -1)

    def _after(self, first: int, part: Array) -> Strip:
        """Return a strip times this matrix."""
        met = _met(slice(first, first + part.shape[1]))
        terms = [
            (self.strips[k][0], part[:, both] @ self.strips[k][1][own]) for k, both, own in met
        ]
        return _sum(terms, len(part), np.result_type(part, self.dtype))


def held(batch: Array, share: float = 0.0) -> Array:
    """Return a batch as strips, if it is one matrix that they make much smaller."""
    if batch.shape[:-2] not in ((), (1,)) or min(batch.shape[-2:]) < FEWEST:
        return batch
    strips = Strips.of(batch.reshape(1, *batch.shape[-2:]), share)
    is_smaller = sum(part.size for _, part in strips.strips) < 0.7 * batch.size
    return cast(Array, strips) if is_smaller else batch


def times(A: Array, B: Array) -> Array:
    """Return A @ B, for two matrices or two batches; large ones skip their zeros."""
    if min(*A.shape[-2:], B.shape[-1]) < FEWEST:
        return A @ B
    if (scattered := _scattered(A, B)) is not None:
        found = scattered @ B.reshape(B.shape[-2:])
    elif (scattered := _scattered(B.mT, A)) is not None:
        found = (scattered @ A.reshape(A.shape[-2:]).T).T
    else:
        found = np.asarray(held(A) @ held(B))
    return found.reshape(*np.broadcast_shapes(A.shape[:-2], B.shape[:-2]), A.shape[-2], -1)


def _scattered(batch: Array, other: Array) -> sparse.csr_array | None:
    """Return one factor in the sparse form, if it has next to no entries."""
    is_lone = all(isinstance(x, np.ndarray) and x.shape[:-2] in ((), (1,)) for x in (batch, other))
    if is_lone and 100 * np.count_nonzero(entries := batch != 0) < batch.size:
        rows, columns = np.nonzero(entries.reshape(shape := batch.shape[-2:]))
        return sparse.csr_array((batch.reshape(shape)[rows, columns], (rows, columns)), shape)
    return None


def with_diagonal(batch: Array, values: Array) -> Array:
    """Return square matrices with other diagonals. An array is overwritten."""
    if isinstance(batch, Strips):
        return batch.with_diagonal(values)
    np.einsum("...ii->...i", batch)[:] = values
    return batch


def inner(first: Array, second: Array) -> Array:
    """Return the real part of trace(firstᴴ·second), for each pair of matrices."""
    if not (isinstance(first, Strips) and isinstance(second, Strips)):
        return np.vecdot(np.asarray(first), np.asarray(second)).real.sum(axis=-1)
    total = np.zeros(1)
    for (_, mine, X), (_, theirs, Y) in zip(first.placed(), second.placed(), strict=True):
        both = _common(mine, theirs)
        total += np.vecdot(X[:, _from(both, mine)], Y[:, _from(both, theirs)]).real.sum()
    return total


def _common(first: slice, second: slice) -> slice:
    start = max(first.start, second.start)
    return slice(start, max(start, min(first.stop, second.stop)))


def _from(part: slice, whole: slice) -> slice:
    return slice(part.start - whole.start, part.stop - whole.start)


def _met(span: slice) -> Iterator[tuple[int, slice, slice]]:
    """Yield each strip that has some of these rows, with their places in the span and in it."""
    for k in range(span.start // HEIGHT, -(-span.stop // HEIGHT)):
        both = _common(span, rows := slice(k * HEIGHT, (k + 1) * HEIGHT))
        yield k, _from(both, span), _from(both, rows)


def _sum(terms: Iterable[Strip], height: int, kind: np.dtype) -> Strip:
    terms = [(first, part) for first, part in terms if part.size]
    start = min((first for first, _ in terms), default=0)
    stop = max((first + part.shape[1] for first, part in terms), default=0)
    total = np.zeros((height, stop - start), kind)
    for first, part in terms:
        total[:, first - start : first - start + part.shape[1]] += part
    return start, total


def _trimmed(first: int, part: Array, share: float) -> Strip:
    sizes = abs(part).max(axis=0)
    if not np.isfinite(top := sizes.max(initial=0)):
        return first, part
    if not top:
        return 0, part[:, :0]
    start, stop = (sizes > 0).argmax(), len(sizes) - (sizes[::-1] > share * top).argmax()
    return first + int(start), part[:, start:stop].copy()
