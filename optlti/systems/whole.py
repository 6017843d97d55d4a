"""A system as one block, for the figures in which its modes mix."""

from dataclasses import replace
from functools import partial

import numpy as np
import scipy.linalg
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from optlti.core.checks import Array, Entries, RoundingError
from optlti.numerics import exact
from optlti.numerics.by_nodes import Nodes
from optlti.numerics.crests import Gains
from optlti.numerics.krylov import probe
from optlti.numerics.pairs import Mixing
from optlti.numerics.poles import TRUSTED, Poles
from optlti.numerics.sparse_gain import SparseSystem
from optlti.numerics.triangular import Triangular, lapack_form
from optlti.problems.unsymmetric import Unsymmetric
from optlti.spectra.matrices.unsymmetric import components, deviations
from optlti.systems.acyclic import acyclic
from optlti.systems.blocks import MOST_CROWDED, Blocks
from optlti.systems.form import Form
from optlti.systems.lone import Lone
from optlti.systems.realization import Frame, frame, wired
from optlti.systems.sparse_realization import grounded
from optlti.systems.stored import Stored, stored_block
from optlti.systems.wiring import Wiring

#: The most states of such a block. Its powers take several gigabytes at that size.
MAX_STATES = 4000

#: The most entries of one that is held in rationals, apart from its zeros.
_MAX_EXACT = 2_000_000

#: Up to this many states, a Schur form is quicker whole than by nodes.
_FEW = 128

#: Forms of modes, with their columns of V and rows of V⁻¹. A conjugate pair has two of each.
Piece = tuple[Triangular, Array, Array]


class Known(Lone):
    """One real block whose Schur form is known better than floats would find it."""

    def __init__(
        self, matrix: Array, schur: Triangular, gain: Gains | SparseSystem | None = None
    ) -> None:
        """Take a quicker way to its `gain` too, if there is one."""
        super().__init__(matrix[None], schur.T.shape[-1], schur.poles.continuous)
        self.schur, self.state_schur, self.poles = schur, schur, schur.poles
        if isinstance(gain, SparseSystem):
            self._sparse = self._quickest = gain
        elif gain is not None:
            self._gains = gain

    def dual(self) -> Blocks:
        return Known(self.matrices[0].T, self.schur.transposed())


def check_size(states: int) -> None:
    """Refuse a block of more than `MAX_STATES`."""
    if states > MAX_STATES:
        raise ValueError(
            f"The modes of this system mix, so this figure needs all its {states:,} states at "
            f"once, past the limit of {MAX_STATES:,}. `rate`, `poles` and `margins` do not; else "
            "use a smaller problem."
        )


def whole(
    form: Form, wiring: Wiring, of_state: bool, gain: Gains | SparseSystem | None = None
) -> Blocks:
    """Return the realization, triangular round its known poles.

    It is in the system's own coordinates if it is wanted for a figure `of_state`.
    """
    problem, order = wiring.problem, form.order
    check_size(order * problem.spectrum.size)
    if not problem.is_normal and problem.similarity is None:
        return _defective(form, wiring, of_state)
    coordinates, (modes, V) = frame(form, problem, problem.basis), problem.eigenbasis()
    inverse = problem.inverse_eigenbasis()
    if coordinates.into is not None:
        V, inverse = coordinates.into @ V, inverse @ coordinates.out
    parts = form.blocks(modes)
    real = _in_reals(parts, V, inverse, np.sign(modes.values.imag))
    each = parts.state_schur if of_state else parts.schur
    pieces = real or [(each, V, inverse)]
    block = Known(wired(coordinates, order, wiring), _joined(pieces, order), gain)
    block.similar = each, Mixing(V.conj().T, inverse)
    return block


def graded_whole(form: Form, wiring: Wiring) -> Blocks | None:
    """Return a stable realization in the units that suit a faint response, if there are any."""
    problem = wiring.problem
    if form.blocks(problem.spectrum.modes()).sensitivity.max() > TRUSTED:
        return None
    matrix = wired(frame(form, problem, problem.basis), form.order, wiring)
    block = stored_block(matrix, form.order * problem.spectrum.size, form.continuous)
    return block.in_graded_units(block.C[0], block.B[0])


def _in_reals(parts: Blocks, V: Array, inverse: Array, turn: Array) -> list[Piece] | None:
    """Return the real modes and the conjugate pairs in real forms, if those lose nothing.

    Real products are four times as quick. `turn` is the sign of each eigenvalue's imaginary part.
    """
    alone, upper, mix = turn == 0, turn > 0, V.real @ probe(len(turn))
    missed = abs((V @ (turn * (inverse @ mix))).real).max()  # none, between true conjugates
    paired = not (turn.sum() or V[:, alone].imag.any()) and missed <= 1e-12 * abs(mix).max()
    if not (paired and parts.sensitivity.max() < 1e-12):
        return None
    A, left, right = parts.A[upper], V[:, upper], 2 * inverse[upper]
    pairs = (
        np.kron(A.real, np.eye(2)) + np.kron(A.imag, [[0, -1], [1, 0]]),
        np.stack([left.real, -left.imag], axis=2),
        np.stack([right.real, right.imag], axis=1),
    )
    singles = parts.A[alone].real, V[:, alone].real, inverse[alone].real
    return [(lapack_form(A, parts.continuous), U, W) for A, U, W in (singles, pairs) if len(A)]


def _joined(pieces: list[Piece], order: int) -> Triangular:
    """Return the form of the whole, whose states come a coordinate at a time."""
    columns, rows = [], []
    for each, left, right in pieces:
        n, (count, size, _) = len(left), each.T.shape
        left, right = left.reshape(n, count, -1), right.reshape(count, -1, n)
        basis = np.einsum("ijc,jsct->sijt", left, each.basis.reshape(count, order, -1, size))
        inverse = np.einsum("jci,jtsc->jtsi", right, each.inverse.reshape(count, size, order, -1))
        columns.append(basis.reshape(order * n, -1))
        rows.append(inverse.reshape(-1, order * n))
    return Triangular(
        scipy.linalg.block_diag(*(T for each, *_ in pieces for T in each.T))[None],
        np.hstack(columns)[None],
        np.vstack(rows)[None],
        Poles.join([each.poles for each, *_ in pieces])[None],
    )


def _defective(form: Form, wiring: Wiring, of_state: bool) -> Blocks:
    """Keep the zeros of the matrix, so that its strongly connected parts are solved apart."""
    problem, order = wiring.problem, form.order
    assert isinstance(problem, Unsymmetric)
    M, B, C, into, out, others = grounded(wiring)
    has_cycles = components(problem.sparse_matrix())[0].max() + 1 < problem.n
    block: Blocks | None = None if has_cycles else acyclic(form, M, B, C, of_state)
    if block is None:
        block = (_of_state if of_state else closed_round)(form, M.toarray(), into, out, wiring)
    if form.stable and not block.stable:
        raise RoundingError(
            f"The system is stable, but {problem!r} is so far from normal, or so near "
            "instability, that rounding decides its response. `rate`, `poles` and `margins` are "
            "not affected; else use fewer nodes, or more damping."
        )
    if not of_state:
        return block.graded(block.C[0], block.B[0])
    if into is None:
        return block
    turn, found = _deviations(order, problem.n), block.state_schur
    placed = sparse.eye_array(problem.n, format="csr")[:, others]
    there = turn @ aslinearoperator(sparse.block_diag([placed] * order, "csr"))
    back = aslinearoperator(sparse.block_diag([into] * order, "csr")) @ turn.T
    basis, inverse = there @ found.basis[0], found.inverse[0] @ back
    schur = Triangular(found.T, basis[None], inverse[None], found.poles, True, found.error)
    known = Known(wired(frame(form, problem, "deviations"), order, wiring), schur)
    known.bases = block.bases and (there @ block.bases[0], block.bases[1] @ back)
    return known


def closed_round(
    form: Form, M: Array, into: Entries | None, out: Entries | None, wiring: Wiring | None
) -> Stored:
    """Return the loop round M as a plain block, between the sides that `wired` takes."""
    matrix = wired(Frame(form.loop.round_each(M[None])[0], into, out), form.order, wiring)
    rounding = form.blocks(form.spectrum.modes()).sensitivity.max()
    if form.stable and rounding > TRUSTED:
        matrix = _exactly(form, M, matrix, rounding)
    block = stored_block(matrix, form.order * len(M), form.continuous)
    if form.order > 1 and block.order > _FEW:
        block.nodes = Nodes(M, form.loop.round_each, form.order)
    return block


def _of_state(
    form: Form, M: Array, into: Entries | None, out: Entries | None, wiring: Wiring
) -> Blocks:
    """Return that block, but if the poles of a node crowd, by the Schur form of white states."""
    is_crowded = 1 < form.order <= MOST_CROWDED and form.end_blocks.sensitivity.max() > TRUSTED
    if not (is_crowded and form.stable and (white := form.with_white_states())):
        return closed_round(form, M, into, out, wiring)
    if not (block := closed_round(white[0], M, into, out, wiring)).stable:
        return block
    found = block.state_schur
    there, back = (
        sparse.kron(x, sparse.eye_array(len(M))) for x in (white[1], np.linalg.inv(white[1]))
    )
    schur = replace(
        found, basis=(there @ found.basis[0])[None], inverse=(found.inverse[0] @ back)[None]
    )
    return Known(
        wired(Frame(form.loop.round_each(M[None])[0], into, out), form.order, wiring), schur
    )


def _deviations(order: int, n: int) -> LinearOperator:
    """Return the map from the states of all the nodes to their deviations from the average."""

    def each(x: Array, back: bool = False) -> Array:
        return np.concatenate([deviations(part, back) for part in np.split(x, order)])

    back = partial(each, back=True)
    return LinearOperator((order * (n - 1), order * n), each, back, each, float, back)


def _exactly(form: Form, M: Array, rounded: Array, rounding: float) -> Array:
    """Return the realization with its exact A, for modes that `rounding` would move that far."""
    if rounding > 1e-2 or np.count_nonzero(rounded) > _MAX_EXACT:
        raise RoundingError(
            "This system is so near instability, and its eigenvectors so nearly dependent, that "
            "rounding decides its response. Damp it more, or sample it more slowly; `rate`, "
            "`poles` and `margins` are not affected."
        )
    matrix, states = exact.rationals(rounded), form.order * len(M)
    matrix[:states, :states] = form.loop.exactly_round(M)
    return matrix
