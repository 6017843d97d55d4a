"""Problems that are given as a matrix, in coordinates that may have names."""

from collections.abc import Callable, Hashable, Sequence

from scipy import sparse

from optlti.core.checks import Array, Entries
from optlti.problems.base import Problem
from optlti.problems.listed import ListedProblem
from optlti.spectra.base import Kernel
from optlti.spectra.listed import Listed
from optlti.spectra.matrices.choose import choose
from optlti.spectra.matrices.eigen import Gram
from optlti.spectra.matrices.matrix import Matrix
from optlti.spectra.modes import Modes


class Labelled(Problem):
    """A problem in the user's own coordinates, which may have names."""

    _labels: Sequence[Hashable] | None

    def __repr__(self) -> str:
        kind = "network" if self.is_network or self._topology else "quadratic"
        lead = f"least_squares({len(self.samples):,} samples, " if self.samples else f"{kind}("
        return f"{lead}n={self.n}, m={self.m:.6g}, L={self.L:.6g})"

    @property
    def labels(self) -> Sequence[Hashable]:
        return range(self.n) if self._labels is None else self._labels


class DiagonalProblem(Labelled, ListedProblem):
    """A diagonal Hessian, whose eigenvalues are exact at any conditioning."""

    basis = "original"

    def __init__(self, spectrum: Listed, labels: Sequence[Hashable] | None) -> None:
        super().__init__(spectrum)
        self._labels = labels


class MatrixProblem(Labelled):
    """A symmetric array, sparse matrix or operator, which its spectrum holds and decomposes."""

    spectrum: Matrix

    def __init__(self, spectrum: Matrix, labels: Sequence[Hashable] | None) -> None:
        super().__init__(spectrum)
        self.is_network, self._labels = spectrum.is_network, labels
        self.basis = "modal" if self.is_network else "original"

    def apply(self, x: Array) -> Array:
        return self.spectrum.apply(x)

    def matrix(self) -> Array:
        return self.spectrum.matrix()

    def sparse_matrix(self) -> sparse.csr_array:
        return self.spectrum.sparse_matrix()

    def eigenbasis(self) -> tuple[Modes, Array]:
        return self.spectrum.eigenbasis()

    def diagonal(self, kernel: Kernel, rows: Array | None = None) -> Array:
        if (result := self.spectrum.diagonal(kernel)) is None:
            return super().diagonal(kernel, rows)
        return result if rows is None else result[rows]

    def forms(self, kernel: Kernel, S: Callable[[], Entries]) -> Array | None:
        return self.spectrum.diagonal(kernel, S())


def from_matrix(
    Q: Entries, is_network: bool, labels: Sequence[Hashable] | None, gram: Gram | None = None
) -> Problem:
    """Return the problem for a clean symmetric array or CSR matrix."""
    spectrum = choose(Q, is_network, gram)
    if isinstance(spectrum, Listed):
        return DiagonalProblem(spectrum, labels)
    return MatrixProblem(spectrum, labels)
