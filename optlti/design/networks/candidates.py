"""The edges or leaders to choose from, in batches that take little memory."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np
from scipy import sparse

from optlti.core.checks import Array

#: An edge as two rows of Λ, the lesser first. An end past the last row is a leader that is held at
#: zero. A new leader is an edge of infinite weight to `GROUND`.
Choice: TypeAlias = tuple[int, int]

GROUND = 2**31 - 1

#: About this many candidates are scored at a time.
BATCH = 2**16

_LEAST_ROWS = 32


def incidence(choices: Sequence[Choice], n: int) -> Array:
    """Return the column e of each choice, which adds eeᵀ to Λ."""
    columns, (first, second) = np.zeros((n + 1, len(choices))), np.reshape(choices, (-1, 2)).T
    columns[first.astype(int), range(len(choices))] = 1
    columns[np.minimum(second, n).astype(int), range(len(choices))] = -1
    return columns[:n]


class Batch(ABC):
    """Candidates with the columns e. Every result has an entry for each."""

    size: int

    @property
    @abstractmethod
    def ends(self) -> Array:
        """The `Choice` of each entry, as a row."""

    @abstractmethod
    def forms(self, M: Array) -> Array:
        """Return eᵀMe for a symmetric M."""

    @abstractmethod
    def products(self, X: Array, Y: Array) -> Array:
        """Return eᵀXYᵀe."""

    @abstractmethod
    def barred(self, chosen: Sequence[Choice]) -> Array:
        """Mark the entries that are no candidates, or are chosen already."""

    @abstractmethod
    def choice(self, index: int) -> Choice:
        """Return one candidate."""


class Listed(Batch):
    """Candidates that are given one by one, as the rows of `ends`, for a Λ with n rows."""

    def __init__(self, ends: Array, n: int) -> None:
        self._ends, self._n, self.size, self._linked = ends, n, len(ends), ends[:, 1] < n
        self._first, self._second = ends[:, 0], ends[:, 1] * self._linked

    def __getitem__(self, places: Array) -> Self:
        return type(self)(self._ends[places], self._n)

    @property
    def ends(self) -> Array:
        return self._ends

    def forms(self, M: Array) -> Array:
        i, j = self._first, self._second
        return M[i, i] + self._linked * (M[j, j] - 2 * M[i, j])

    def products(self, X: Array, Y: Array) -> Array:
        return np.einsum("ik,ik->i", self.along(X), self.along(Y))

    def along(self, X: Array) -> Array:
        """Return eᵀX, as a row."""
        return X[self._first] - X[self._second] * self._linked[:, None]

    def barred(self, chosen: Sequence[Choice]) -> Array:
        marks = np.zeros(self.size, dtype=bool)
        for first, second in chosen:
            marks |= (self._first == first) & (self._ends[:, 1] == second)
        return marks

    def choice(self, index: int) -> Choice:
        return int(self._first[index]), int(self._ends[index, 1])


@dataclass(eq=False)
class Band(Batch):
    """The pairs i < j without an edge in `links`, for i from `start` to `stop`, as a rectangle."""

    start: int
    stop: int
    links: sparse.csr_array

    def __post_init__(self) -> None:
        self._rows, self._columns = slice(self.start, self.stop), slice(self.start, None)
        self._shape = self.stop - self.start, self.links.shape[0] - self.start
        self.size = self._shape[0] * self._shape[1]
        self._linked = self.links[self._rows, self._columns].nonzero()

    @property
    def ends(self) -> Array:
        return self.start + np.indices(self._shape).reshape(2, -1).T

    def forms(self, M: Array) -> Array:
        found, diagonal = -2 * M[self._rows, self._columns], M.diagonal()
        found += diagonal[self._rows, None]
        found += diagonal[self._columns].copy()
        return found.ravel()

    def products(self, X: Array, Y: Array) -> Array:
        X, Y = X[self._columns], Y[self._columns]
        own = np.einsum("ik,ik->i", X, Y)[:, None]
        left = np.hstack([part[: self._shape[0]] for part in (-X, -Y, own, np.ones_like(own))])
        return (left @ np.hstack([Y, X, np.ones_like(own), own]).T).ravel()

    def barred(self, chosen: Sequence[Choice]) -> Array:
        marks, count = np.zeros(self._shape, dtype=bool), self._shape[0]
        marks[:, :count], marks[self._linked] = np.tri(count, dtype=bool), True
        for first, second in chosen:
            if self.start <= first < self.stop and second < self.links.shape[0]:
                marks[first - self.start, second - self.start] = True
        return marks.ravel()

    def choice(self, index: int) -> Choice:
        row, column = divmod(index, self._shape[1])
        return self.start + row, self.start + column


def listed(ends: Array, n: int) -> list[Batch]:
    """Return the batches of these candidates."""
    return [Listed(ends[k : k + BATCH // 8], n) for k in range(0, len(ends), BATCH // 8)]


def missing(links: sparse.csr_array) -> list[Batch]:
    """Return the batches of all pairs that have no edge."""
    n = links.shape[0]
    run = max(_LEAST_ROWS, BATCH // n)
    return [Band(start, min(start + run, n), links) for start in range(0, n - 1, run)]
