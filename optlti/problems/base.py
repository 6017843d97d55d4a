"""A Hessian as its user sees it: a spectrum, and the coordinates that go with it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from optlti.core import checks
from optlti.core.checks import Array, Entries
from optlti.problems.samples import Samples
from optlti.problems.topology import Topology
from optlti.spectra.base import Kernel, Spectrum
from optlti.spectra.modes import Modes


class Similarity(NamedTuple):
    """A problem's matrix as basis·N·inverse, where the matrix N of the problem `normal` is that."""

    normal: "Problem"
    basis: Entries
    inverse: Entries


class Problem(ABC):
    """The Hessian Q of the objective f(x) = ½ xᵀQx, or the matrix that takes its place.

    Build one with `quadratic`, `least_squares`, `spectrum`, `interval`, `torus`, `network` or
    `coupling`.

    Attributes
    ----------
    m, L : float
        The smallest and the largest eigenvalue, without a network's zero; in modulus, if the
        eigenvalues are not all positive.
    kappa : float
        The condition number L/m.
    n : int
        The number of unknowns, or of nodes. An interval has none.
    labels : sequence
        What the user calls each coordinate or node.
    minimizer : ndarray
        The point x* that distances are to, which is zero except for `least_squares`.

    Methods
    -------
    matrix
        The matrix as a dense array.
    apply
        Its product with vectors.

    Examples
    --------
    >>> problem = ol.spectrum([1, 5, 100])
    >>> problem.n, problem.kappa
    (3, 100.0)
    """

    #: Whether Q is a Laplacian, whose zero mode (the average) is left out.
    is_network = False

    #: The basis in which a system on this problem is realized unless told otherwise.
    basis = "modal"

    #: Whether the eigenvectors are orthonormal, so that the modes do not mix.
    is_normal = True

    #: Whether the matrix comes from an objective f.
    has_objective = True

    #: The P of a method that steps along P∇f. The problem's matrix is then PQ.
    preconditioner: Entries | None = None

    #: The data of a least-squares problem.
    samples: Samples | None = None

    #: If a method's weight decay has been added to f: how much, and the problem without it.
    decayed: "tuple[float, Problem] | None" = None

    #: The problem that last had a weight decay added to this one.
    last_decayed: "Problem | None" = None

    _topology: Topology | None = None

    def __init__(self, spectrum: Spectrum) -> None:
        self.spectrum, self.m, self.L = spectrum, spectrum.m, spectrum.L

    @property
    def kappa(self) -> float:
        """The condition number L/m."""
        return self.spectrum.kappa

    @property
    def n(self) -> int:
        """The number of unknowns, or of nodes."""
        return self.spectrum.size + self.is_network

    @property
    def labels(self) -> Sequence[Hashable]:
        """What the user calls each coordinate or node."""
        return range(self.n)

    @property
    def minimizer(self) -> Array:
        """The point x* that distances are to, which is zero except for `least_squares`."""
        checks.fits("The minimizer", self.n, "It is zero.")
        return np.zeros(self.n) if self.samples is None else self.samples.minimizer

    @property
    def topology(self) -> Topology:
        """The nodes, edges and leaders of a network or a torus."""
        if self._topology is None:
            raise ValueError(
                f"{self!r} has no edges that are known. Build it from a graph or a matrix with "
                "`network`, or with `torus`."
            )
        return self._topology

    @property
    def has_topology(self) -> bool:
        """Whether it was built from nodes and edges."""
        return self._topology is not None

    @property
    def edge_count(self) -> int:
        """The number of edges."""
        return len(self.topology.edges[0])

    @property
    def is_laplacian(self) -> bool:
        """Whether the matrix is EEᵀ for the incidence matrix E."""
        graph = self.topology
        return not (graph.directed or graph.anchors[graph.free].any())

    def require_edges(self) -> None:
        """Refuse a problem whose edges cannot carry a signal."""
        if self.topology.edges[2].min(initial=0) < 0:
            raise ValueError(
                '"edges" scales each edge by √weight, but a weight is negative. Give a matrix.'
            )

    @property
    def similarity(self) -> Similarity | None:
        """For a problem that is not normal, a well-conditioned way to one that is, if any."""
        return None

    @abstractmethod
    def __repr__(self) -> str: ...

    @abstractmethod
    def apply(self, x: Array) -> Array:
        """Multiply by the problem's matrix: Q, or PQ with a preconditioner P.

        Parameters
        ----------
        x : ndarray
            Of shape (n, columns).

        Returns
        -------
        ndarray
            Of the same shape.
        """

    @abstractmethod
    def eigenbasis(self) -> tuple[Modes, Array]:
        """Return every eigenvalue, and eigenvectors as columns, orthonormal if it `is_normal`."""

    def inverse_eigenbasis(self) -> Array:
        """Return the inverse of the eigenvectors of `eigenbasis`."""
        if self.is_normal or (similar := self.similarity) is None:
            return self.eigenbasis()[1].conj().T
        return similar.normal.eigenbasis()[1].T @ similar.inverse

    def gradient(self, x: Array) -> Array:
        """Return ∇f at each column, which without a preconditioner is `apply`."""
        return self.apply(x)

    def hessian_root(self) -> Array:
        """Return (Q/2)^½, whose product with x has the squared norm f(x)."""
        return self.function(lambda modes: np.sqrt(modes.values / 2))

    def matrix(self) -> Array:
        """Return the problem's matrix: Q, or PQ with a preconditioner P.

        Returns
        -------
        ndarray
            Dense, of shape (n, n).
        """
        checks.fits("The dense Hessian", self.n**2, "Multiply by it with `problem.apply`.")
        return self.apply(np.eye(self.n))

    def sparse_matrix(self) -> sparse.csr_array:
        """Return Q as a sparse array."""
        return sparse.csr_array(self.matrix())

    def project(self, x: Array) -> Array:
        """Remove a network's average from each column of `x`."""
        return x - x.mean(axis=0) if self.is_network else x

    def decompose(self, x: Entries) -> tuple[Modes, Array]:
        """Return every mode and, as rows, the coordinates along each of the columns of x."""
        modes, vectors = self.eigenbasis()
        return modes, vectors.conj().T @ x

    def function(self, kernel: Kernel) -> Array:
        """Return the dense matrix kernel(Q), which is zero on a network's average."""
        modes, vectors = self.eigenbasis()
        return ((vectors * kernel(modes)) @ vectors.conj().T).real

    def diagonal(self, kernel: Kernel, rows: Array | None = None) -> Array:
        """Return the diagonal of kernel(Q), or its entries in these `rows`."""
        modes, vectors = self.eigenbasis()
        vectors = vectors if rows is None else vectors[rows]
        return np.einsum("ij,ij,j->i", vectors.conj(), vectors, kernel(modes)).real

    def forms(self, kernel: Kernel, S: Callable[[], Entries]) -> Array | None:
        """Return the diagonal of S()ᵀ·kernel(Q)·S(), if it can be had without the eigenvectors."""
        return None

    def share(self, rows: Array | None, gains: Array | float) -> float | None:
        """Return the weight that signals at these `rows` give each mode, if it is the same."""
        return None
