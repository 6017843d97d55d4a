"""The sum of any kernel over a torus, by Gauss rules that are refined until they agree."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from optlti.core.value import Value
from optlti.numerics.exact import rational
from optlti.spectra.base import CHUNK, Kernel
from optlti.spectra.compression import Mesh
from optlti.spectra.lattice import quadrature
from optlti.spectra.lattice.ring import Ring
from optlti.spectra.modes import Modes
from optlti.spectra.rational import RationalFunction

#: The first mesh gives 13 digits if no singularity lies over the inside of the spectrum.
MESHES = (
    Mesh(12, 1.1, 4),
    Mesh(14, 1.0, 7),
    Mesh(16, 0.8, 23),
    Mesh(16, 0.6, 61),
    Mesh(16, 0.5, 149),
)

#: Two rules agree if they differ by no more than this share of Σ|kernel|.
_AGREEMENT = 2e-11

#: If a pole would need more panels than this, the modes before it are listed instead.
_MOST_PANELS = 20_000


class Refinement:
    """The rules of one torus, kept from one kernel to the next."""

    def __init__(self, rings: Sequence[Ring], m: float, L: float) -> None:
        self._rings, self._m, self._L = rings, m, L
        self._rules: dict[Mesh, Modes] = {}

    def sum(self, kernel: Kernel, meshes: Sequence[Mesh] = MESHES) -> Value:
        """Return Σ kernel(λ), as an estimate if no two successive `meshes` agree on it."""
        totals: list[float] = []
        for mesh in meshes:
            total, size = self._add_up(kernel, self._pieces(kernel, mesh))
            if totals and abs(total - totals[-1]) <= _AGREEMENT * size < math.inf:
                return Value(total)
            totals.append(total)
        return Value(total, "estimate", 3 * max(abs(total - other) for other in totals[-3:]))

    def _pieces(self, kernel: Kernel, mesh: Mesh) -> Iterable[Modes]:
        if isinstance(kernel, RationalFunction):
            fitted = _fitted(mesh, kernel, self._m, self._L)
            if fitted != mesh:
                return quadrature.pieces(self._rings, fitted)
        if mesh not in self._rules:
            self._rules[mesh] = quadrature.rule(self._rings, mesh)
        return [self._rules[mesh]]

    def _add_up(self, kernel: Kernel, pieces: Iterable[Modes]) -> tuple[float, float]:
        """Return Σ weight·kernel and Σ weight·|kernel|."""
        total = size = 0.0
        for piece in pieces:
            for start in range(0, len(piece), CHUNK):
                chunk = replace(piece[start : start + CHUNK], m=self._m, L=self._L)
                terms = kernel(chunk) * chunk.weights
                total, size = total + float(terms.sum()), size + float(abs(terms).sum())
        return total, size


def _fitted(mesh: Mesh, kernel: RationalFunction, m: float, L: float) -> Mesh:
    """Narrow the panels for the poles that lie close over the inside of the spectrum.

    The other rings shift a ring's eigenvalue by any amount, so the narrow panels must run all
    the way from the nearer end to the pole.
    """
    cuts: tuple[list[float], list[float]] = [], []
    whole = [0.0, 0.0]
    for real, imaginary in set(kernel.poles):
        depth, end = min((real - rational(m), 0), (rational(L) - real, 1))
        if not 0 <= imaginary < 2 * depth:
            continue
        reach, width = float(depth), mesh.step * float(imaginary)
        if reach > _MOST_PANELS * width:
            width = reach / _MOST_PANELS
            whole[end] = max(whole[end], reach + width)
        else:
            cuts[end].extend(np.arange(0, reach, width))
        cuts[end].extend(reach + width * 2.0 ** np.arange(math.log2(4 * reach / width) + 1))
        cuts[end].append(reach)
    return replace(mesh, cuts=(tuple(cuts[0]), tuple(cuts[1])), whole=(whole[0], whole[1]))
