"""Any square matrix in place of the Hessian: a directed network, a platoon, or a game."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import linalg, sparse
from scipy.sparse import csgraph

from optlti.core import checks
from optlti.core.checks import Array, Entries
from optlti.numerics.poles import EPS
from optlti.problems.base import Problem, Similarity
from optlti.problems.matrix import Labelled
from optlti.spectra.base import MAX_KAPPA, Spectrum
from optlti.spectra.listed import Listed
from optlti.spectra.matrices import eigenvectors, unsymmetric
from optlti.spectra.matrices.eigen import dense
from optlti.spectra.modes import Modes
from optlti.spectra.points import Enumerated

#: Sums over pairs of modes cancel by the square of an eigenvalue's condition number.
MAX_CONDITION = 500


class Unsymmetric(Labelled):
    """A matrix whose eigenvalues may be complex, and whose eigenvectors may not span."""

    has_objective = False

    def __init__(
        self, M: sparse.csr_array, is_network: bool, names: Sequence[Hashable] | None,
        values: Array | None = None,
    ) -> None:  # fmt: skip
        """Take the eigenvalues too, if it is the normal matrix that was built from them."""
        self._M, self.is_network, self._labels, self._eigen = M, is_network, names, None
        self.basis = "deviations" if is_network else "original"
        if values is None:
            values, self._eigen = unsymmetric.eigenvalues(M, is_network)
        else:
            self.is_normal = True
        positive = np.isrealobj(values) and values.min() > values.max() / MAX_KAPPA
        super().__init__(Listed(values) if positive else Enumerated(values))

    def __repr__(self) -> str:
        kind = "coupling(" if self._topology is None else "network(directed, "
        return f"{kind}n={self.n}, m={self.m:.6g}, L={self.L:.6g})"

    def apply(self, x: Array) -> Array:
        return self._M @ x

    def sparse_matrix(self) -> sparse.csr_array:
        """Return the matrix as it is stored."""
        return self._M.copy()

    def _reduced(self) -> Array:
        return unsymmetric.deflated(self.matrix()) if self.is_network else self.matrix()

    def _lifted(self, vectors: Array) -> Array:
        return unsymmetric.deviations(vectors, back=True) if self.is_network else vectors

    @cached_property
    def is_normal(self) -> bool:  # type: ignore[override]
        M = self._M / (abs(self._M).max() or 1)
        x = self.project(np.random.default_rng(0).standard_normal((self.n, 2)))
        forth, back = self.project(M @ x), self.project(M.T @ x)
        if abs(forth - back).max() <= 32 * EPS * abs(forth).max():
            return True
        first, second = self.project(M.T @ forth), self.project(M @ back)
        if abs(first - second).max() > 32 * EPS * abs(first).max():
            return False
        # That test squares the matrix, and so is blind to any part below 1e-7 of the largest.
        if self._eigen or self.is_network:
            return eigenvectors.is_normal(self._reduced(), self._eigen)
        parts = unsymmetric.blocks(self._M, csgraph.connected_components(self._M)[1])
        return all(eigenvectors.is_normal(part.toarray()) for _, part in parts)

    def _modes(self, values: Array) -> Modes:
        """Return the modes of the spectrum that lie nearest to these values."""
        modes = self.spectrum.modes()
        known = modes.values
        chosen = modes[[abs(known - value).argmin() for value in values]]
        return replace(chosen, weights=np.ones(len(values)))

    @cached_property
    def _unitary(self) -> tuple[Modes, Array]:
        checks.fits("The eigenvectors", 6 * self.n**2, "Use the analyses that need none.")
        T, vectors = linalg.rsf2csf(*linalg.schur(self._reduced()))
        return self._modes(T.diagonal()), self._lifted(vectors)

    def eigenbasis(self) -> tuple[Modes, Array]:
        if self.is_normal:
            return self._unitary
        if (similar := self.similarity) is None:
            raise ValueError(f"The eigenvectors of {self!r} do not span its space, or barely do.")
        return similar.normal.eigenbasis()[0], np.asarray(similar.basis)

    @cached_property
    def similarity(self) -> Similarity | None:
        if self._eigen is None and self._has_jordan_block():
            return None
        found = self._eigen or eigenvectors.decomposed(self._reduced())
        if found.conditions.max() > MAX_CONDITION:
            return None
        diagonal = Diagonal(self.spectrum, self._modes(found.values))
        return Similarity(diagonal, self._lifted(found.vectors), self._lifted(found.inverse.T).T)

    def _has_jordan_block(self) -> bool:
        """Look for the plain sign of one: a node that follows one other, which is just like it."""
        owner, links = unsymmetric.components(self._M)[0], self._M.tocoo()
        alone, own = np.bincount(owner)[owner] == 1, self._M.diagonal()
        i, j = links.row, links.col
        single = np.bincount(i[i != j], minlength=self.n) == 1
        return bool(((i != j) & single[i] & alone[i] & alone[j] & (own[i] == own[j])).any())


class Diagonal(Problem):
    """A matrix in the coordinates of its own eigenvectors, which may be complex."""

    def __init__(self, spectrum: Spectrum, modes: Modes) -> None:
        super().__init__(spectrum)
        self._modes = modes

    def __repr__(self) -> str:
        return f"diagonal(n={self.n})"

    def apply(self, x: Array) -> Array:
        return self._modes.values[:, None] * x

    def eigenbasis(self) -> tuple[Modes, Array]:
        return self._modes, np.eye(self.n)

    def decompose(self, x: Entries) -> tuple[Modes, Array]:
        return self._modes, dense(x)


def rotations(values: Array) -> sparse.csr_array:
    """Return the real, normal matrix with these eigenvalues; a pair shares its two coordinates."""
    order = np.lexsort((abs(values.imag), values.real))
    upper, lower = order[values.imag[order] > 0], order[values.imag[order] < 0]
    if len(upper) != len(lower) or not np.allclose(values[upper], values[lower].conj(), 1e-6, 0):
        raise ValueError(
            "The complex eigenvalues must come in conjugate pairs, as those of a real matrix do; "
            "give both a + bj and a − bj, equally often."
        )
    diagonal, turns = values.real.astype(float), values.imag[upper]
    diagonal[lower] = diagonal[upper]
    crossed = sparse.csr_array((turns, (upper, lower)), shape=(len(values),) * 2)
    return sparse.csr_array(sparse.diags_array(diagonal) + crossed - crossed.T)
