"""The sparse matrices of an affine loop round a directed network."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from optlti.core.checks import Array, Entries
from optlti.numerics.poles import TRUSTED, Poles
from optlti.numerics.sparse_gain import SparseSystem, is_sparse
from optlti.problems.unsymmetric import Unsymmetric
from optlti.spectra.matrices.eigen import dense
from optlti.spectra.matrices.unsymmetric import components
from optlti.systems.blocks import Blocks
from optlti.systems.form import Form
from optlti.systems.wiring import Wiring

#: With fewer inputs or outputs, products with the eigenvectors are as quick.
FEWEST = 300

#: A, B, C and D.
Parts = tuple[Entries, Entries, Entries, Entries]


class Grounded(NamedTuple):
    """A problem's matrix and the maps of its signals, without a network's average.

    Differences from one node that all the others follow leave that out, and keep the zeros.
    """

    M: sparse.csr_array
    B: Entries
    C: Entries
    #: For a network, the differences are into·x, and x less its average is out times them.
    into: sparse.csr_array | None = None
    out: Array | None = None
    others: Array | None = None

    def from_narrow_side(self) -> tuple[sparse.csr_array, Entries, Entries]:
        """Return M, B and C, transposed if there are fewer outputs; the norms are the same."""
        M, B, C = self[:3]
        return (sparse.csr_array(M.T), C.T, B.T) if C.shape[0] < B.shape[1] else (M, B, C)


def grounded(wiring: Wiring) -> Grounded:
    """Return the problem of a wiring, which is not symmetric, in such coordinates."""
    problem = wiring.problem
    assert isinstance(problem, Unsymmetric)
    M, B, C = problem.sparse_matrix(), wiring.B(), wiring.output.matrix().T
    if not problem.is_network:
        return Grounded(M, B, C)
    (owner, closed), identity = components(M), sparse.eye_array(problem.n, format="csr")
    others = np.delete(np.arange(problem.n), root := np.argmax(owner == closed[0]))
    into = identity[others] - identity[[root] * len(others)]
    out = problem.project(identity[:, others].toarray())
    return Grounded(into @ M[:, others], into @ B, C @ out, into, out, others)


def sparse_parts(form: Form, M: sparse.csr_array, B: Entries, C: Entries) -> Parts:
    """Return the loop round M, with its states a coordinate at a time and its signals by node."""
    loop, order, n = form.loop, form.order, M.shape[0]

    def closed(rows: slice, columns: slice) -> sparse.csr_array:
        constant, slope = (
            part[rows, columns].astype(float) for part in (loop.constant, loop.slope)
        )
        return sparse.csr_array(sparse.kron(sparse.eye_array(n), constant) + sparse.kron(M, slope))

    def alike(side: Entries, width: int) -> Entries:
        return (
            np.kron(side, np.eye(width))
            if isinstance(side, np.ndarray)
            else sparse.csr_array(sparse.kron(side, np.eye(width)))
        )

    states = np.arange(n * order).reshape(n, order).T.ravel()
    own, signals = slice(order), slice(order, None)
    B, C = alike(B, loop.inputs), alike(C, loop.outputs)
    return (
        closed(own, own)[states][:, states],
        closed(own, signals)[states] @ B,
        C @ closed(signals, own)[:, states],
        C @ closed(signals, signals) @ B,
    )


def sparse_transfer(form: Form, wiring: Wiring, modes: Blocks) -> SparseSystem | None:
    """Return the transfer function of a stable system, if it is quicker so than by its `modes`."""
    problem, signals = wiring.problem, min(wiring.noise.count, wiring.output.count)
    if not (isinstance(problem, Unsymmetric) and form.loop.is_affine and signals >= FEWEST):
        return None
    if not is_sparse(problem.sparse_matrix()) or modes.sensitivity.max() > TRUSTED:
        return None
    A, B, C, D = sparse_parts(form, *grounded(wiring)[:3])
    C, D = (dense(C), dense(D)) if problem.is_network else (C, D)
    system = SparseSystem.of(A, Poles.join([modes.poles])[None], B, C, D, is_schur=False)
    return system if system.fill <= problem.n * max(20, problem.n / 40) else None
