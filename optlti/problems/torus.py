"""The Laplacian of a torus of any dimension and any size."""

import math
from functools import cached_property

import numpy as np
import scipy.fft
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.linalg import circulant

from optlti.core import checks
from optlti.core.checks import Array, Entries
from optlti.problems.base import Problem
from optlti.problems.topology import Topology
from optlti.spectra.base import Kernel
from optlti.spectra.compression import odds
from optlti.spectra.lattice.torus import TorusSpectrum
from optlti.spectra.matrices.eigen import dense
from optlti.spectra.modes import Modes

MAX_SIDE = 10**18
MAX_DIM = 100
MAX_NODES = 10**150

#: Up to this many nodes, a dense product is faster than shifting the array.
_DENSE = 100

_SMALLER = "Use the analyses that need no coordinates, or a smaller torus."


class Torus(Problem):
    """A product of rings, with its nodes numbered in C order."""

    spectrum: TorusSpectrum
    is_network = is_laplacian = has_topology = True

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__(TorusSpectrum(shape))
        self.shape, self._sides = shape, [side for side in shape if side > 1]

    def __repr__(self) -> str:
        return repr(self.spectrum)

    @cached_property
    def topology(self) -> Topology:
        checks.fits("The edges", 10 * self.edge_count, _SMALLER)
        nodes, axes = np.arange(self.n).reshape(self._sides), range(len(self._sides))
        ends = np.tile(nodes.ravel(), len(axes)), np.ravel([np.roll(nodes, 1, k) for k in axes])
        once = sparse.csr_array((np.ones(len(ends[0])), ends), shape=(self.n, self.n))
        return Topology(sparse.csr_array(once + once.T), range(self.n), np.zeros(self.n))

    @property
    def edge_count(self) -> int:
        return sum(self.n // 2 if side == 2 else self.n for side in self._sides)

    def require_edges(self) -> None:
        pass

    def share(self, rows: Array | None, gains: Array | float) -> float:
        return float(np.mean(gains)) * (1 if rows is None else len(rows) / self.n)

    def apply(self, x: Array) -> Array:
        return self._dense @ x if self.n <= _DENSE else self._stencil(x)

    @cached_property
    def _dense(self) -> Array:
        return self._stencil(np.eye(self.n))

    def _stencil(self, x: Array) -> Array:
        x = np.ascontiguousarray(x)
        result, before = 2.0 * len(self._sides) * x, 1
        for side in self._sides:
            source, target = x.reshape(before, side, -1), result.reshape(before, side, -1)
            target[:, 1:] -= source[:, :-1]
            target[:, :-1] -= source[:, 1:]
            target[:, :: side - 1] -= source[:, :: 1 - side]  # the first and the last are joined
            before *= side
        return result

    def _frequencies(self) -> Modes:
        checks.fits("The Fourier modes", 3 * self.n, _SMALLER)
        return self.spectrum.by_frequency()

    def _hartley(self, x: Array) -> Array:
        """Multiply by the basis (cos + sin)/√n, which is symmetric and its own inverse."""
        grid = x.reshape(*self._sides, -1)
        waves = scipy.fft.fftn(grid, axes=range(len(self._sides)), norm="ortho")
        return (waves.real - waves.imag).reshape(x.shape)

    def decompose(self, x: Entries) -> tuple[Modes, Array]:
        return self._frequencies(), self._hartley(dense(x))[1:]

    def eigenbasis(self) -> tuple[Modes, Array]:
        checks.fits("The eigenvectors", self.n**2, _SMALLER)
        modes = self._frequencies()
        order = odds(modes).argsort(kind="stable")
        vectors = np.zeros((self.n, self.n - 1))
        vectors[order + 1, np.arange(self.n - 1)] = 1
        for start in range(0, self.n - 1, 256):
            vectors[:, start : start + 256] = self._hartley(vectors[:, start : start + 256])
        return modes[order], vectors

    def function(self, kernel: Kernel) -> Array:
        checks.fits("The dense matrix", self.n**2, "Ask for its diagonal, or a smaller torus.")
        row = self._hartley(np.append(0.0, kernel(self._frequencies()))) / math.sqrt(self.n)
        # Entry (a, b) depends only on a − b, an axis at a time.
        dim, offsets = len(self._sides), []
        for axis, side in enumerate(self._sides):
            others = [other for other in range(2 * dim) if other % dim != axis]
            offsets.append(np.expand_dims(circulant(np.arange(side, dtype=np.int16)), others))
        return row.reshape(self._sides)[tuple(offsets)].reshape(self.n, self.n)

    def diagonal(self, kernel: Kernel, rows: Array | None = None) -> Array:
        remedy = "Every node of a torus is alike: divide the total by `problem.n`."
        checks.fits("The diagonal", count := self.n if rows is None else len(rows), remedy)
        total = self.spectrum.sum(kernel)
        if total.kind != "exact":
            raise ValueError(f"The diagonal adds up to {total!r}, which is not exact. {remedy}")
        return np.full(count, total / self.n)


def torus(side: ArrayLike, dim: int = 1) -> Problem:
    """Return the consensus problem on a torus: f(x) = ½ xᵀQx, with Q its Laplacian.

    The eigenvalues are, for every frequency k with 0 ≤ kᵢ < sideᵢ,

        λ = Σᵢ 2 (1 − cos(2π kᵢ / sideᵢ)),

    and the zero at k = 0, the network's average, is left out. The cost of a variance, a rate or
    a norm does not grow with the number of nodes.

    Parameters
    ----------
    side : int or sequence of int
        The nodes along every dimension, or along each; up to 10¹⁸. A side of 2 is a double edge,
        and a side of 1 adds no edge. Nodes are numbered as `numpy.ravel` would.
    dim : int
        The number of dimensions, up to 100, if `side` is one number. The default is a ring.

    Returns
    -------
    Problem

    See Also
    --------
    network : Any other graph.
    theory.torus_scaling : How the variance grows with the side.

    Examples
    --------
    >>> ring = ol.torus(6)
    >>> ring.m, ring.L
    (1.0, 4.0)
    >>> ol.torus((8, 8, 16)).n, ol.torus(10**6, dim=3).n
    (1024, 1000000000000000000)
    """
    dim = checks.whole("dim", dim, 1, MAX_DIM)
    checks.whole("The number of sides", checks.count(side), 1, MAX_DIM)
    given = np.asarray(side, dtype=object)
    sides = [side] * dim if given.ndim == 0 else given.ravel().tolist()
    if dim not in (1, len(sides)):
        raise ValueError(f"{len(sides)} sides were given with dim={dim}; leave `dim` out.")
    checks.whole("The number of sides", len(sides), 1, MAX_DIM)
    shape = tuple(checks.whole("side", each, 1, MAX_SIDE) for each in sides)
    if max(shape) == 1:
        raise ValueError("A torus of one node has no edges; give a side of 2 or more.")
    if math.prod(shape) > MAX_NODES:
        raise ValueError(
            f"The torus would have more than {MAX_NODES:.0e} nodes, the limit; give fewer "
            "dimensions or shorter sides."
        )
    return Torus(shape)
