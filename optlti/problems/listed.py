"""A diagonal Hessian."""

import numpy as np

from optlti.core import checks
from optlti.core.checks import Array, Entries
from optlti.problems.base import Problem
from optlti.spectra.base import Kernel
from optlti.spectra.listed import Listed
from optlti.spectra.matrices.eigen import dense
from optlti.spectra.modes import Modes


class ListedProblem(Problem):
    """Q = diag(values), each repeated by its multiplicity, in the order given."""

    spectrum: Listed

    def __repr__(self) -> str:
        return f"spectrum(n={self.n}, m={self.m:.6g}, L={self.L:.6g})"

    def _diagonal(self) -> Modes:
        checks.fits("The diagonal of Q", self.n, "Use the analyses that need no coordinates.")
        counts = self.spectrum.multiplicities
        repeats = 1 if counts is None else counts.astype(int)
        return Modes.of(np.repeat(self.spectrum.values, repeats), self.m, self.L)

    def apply(self, x: Array) -> Array:
        listed = self.spectrum
        values = listed.values if listed.multiplicities is None else self._diagonal().values
        return values[:, None] * x

    def eigenbasis(self) -> tuple[Modes, Array]:
        checks.fits("The eigenvectors", self.n**2, "Ask for a diagonal, or a smaller problem.")
        modes = self._diagonal()
        order = np.lexsort((-modes.high, modes.low))
        return modes[order], np.eye(self.n)[:, order]

    def decompose(self, x: Entries) -> tuple[Modes, Array]:
        return self._diagonal(), dense(x)

    def diagonal(self, kernel: Kernel, rows: Array | None = None) -> Array:
        return kernel(self._diagonal() if rows is None else self._diagonal()[rows])
