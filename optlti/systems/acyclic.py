"""Agents on a graph without cycles, such as a platoon: triangular as they stand, and sparse."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular
from scipy.sparse.linalg import aslinearoperator

from optlti.algorithms.closed_loop import ClosedLoop
from optlti.core.checks import Array, Entries
from optlti.numerics import banded, spill
from optlti.numerics.poles import EPS, TRUSTED, Poles
from optlti.numerics.sparse_gain import SparseSystem, is_sparse
from optlti.numerics.structure import triangular_order
from optlti.numerics.triangular import Triangular, lapack_form
from optlti.spectra.matrices.eigen import dense
from optlti.systems.blocks import Blocks
from optlti.systems.form import Form
from optlti.systems.lone import Lone
from optlti.systems.sparse_realization import Parts, sparse_parts


class SparseForm(NamedTuple):
    """A = basis·T·inverse, with `poles` in the order of T."""

    T: sparse.csr_array
    basis: sparse.csr_array
    inverse: sparse.csr_array
    poles: Poles

    def transposed(self) -> "SparseForm":
        """Return those of Aᵀ."""
        T = sparse.csr_array(self.T.T[::-1, ::-1])
        return SparseForm(T, self.inverse.T[:, ::-1], self.basis.T[::-1], self.poles[:, ::-1])


class Acyclic(Lone):
    """One block whose T is put together from the Schur forms of its nodes.

    Of its `forms`, the first is a true triangle, and the last is real if that loses nothing.
    """

    def __init__(self, parts: Parts, forms: list[SparseForm], uniform: Array | None = None) -> None:
        """Take the nodes in their order too, if the chain and its signals are `uniform`."""
        self._uniform = uniform
        self._parts, self._forms, self.poles = parts, forms, forms[-1].poles
        self.bases = aslinearoperator(forms[-1].basis), aslinearoperator(forms[-1].inverse)
        A, B, C, D = map(dense, parts)
        super().__init__(np.block([[A, B], [C, D]])[None], len(A), self.poles.continuous)

    def dual(self) -> "Acyclic":
        A, B, C, D = self._parts
        return Acyclic((A.T, C.T, B.T, D.T), [one.transposed() for one in self._forms])

    @cached_property
    def schur(self) -> Triangular:
        T, basis, inverse = (part.toarray()[None] for part in self._forms[-1][:3])
        return Triangular(T, basis, inverse, self.poles)

    @cached_property
    def state_schur(self) -> Triangular:
        return self.schur

    @property
    def folded(self) -> Blocks:
        return self._first_row or self

    @cached_property
    def _first_row(self) -> "Acyclic | None":
        """A uniform chain's response is constant along its diagonals, and one row shows them."""
        if (nodes := self._uniform) is None:
            return None
        (A, B, C, D), n = self._parts, len(nodes)
        outputs, inputs = (size // n for size in D.shape)
        weights = sparse.diags_array(np.sqrt(np.repeat(n - np.argsort(nodes), inputs)))
        first = nodes[0] * outputs + np.arange(outputs)
        return Acyclic((A, B @ weights, C[first], D[first] @ weights), self._forms)

    @cached_property
    def _sparse(self) -> SparseSystem:
        (_, B, C, D), (T, basis, inverse, poles) = self._parts, self._forms[0]
        return SparseSystem.of(T, poles, inverse @ B, C @ basis, D, is_schur=True)

    def covariance(self, time: float = math.inf, each: bool = False) -> Array:
        """Substitution squares any spill, and loses ε/ζ; doubling is slower, and does neither."""
        if math.isfinite(time):
            return super().covariance(time, each)
        Y = self._substituted(np.ones(self.order))
        return Y[None] if self._is_sound(Y, each) else super().covariance(time, each)

    def _is_sound(self, Y: Array, each: bool) -> bool:
        if not np.isfinite(Y).all():  # it may be the spill that overflows
            return not spill.may_spill(self.responses())
        if (abs(self.poles.logs.imag) > 1e4 * abs(self.poles.logs.real)).any():
            return False
        if spill.is_one_mode(self.poles):
            return True
        again = self._substituted(spill.other_units(self.order))
        changes, sizes = abs(again - Y).diagonal(), abs(Y.diagonal())
        return bool((changes <= TRUSTED / 10 * (sizes if each else sizes.mean())).all())

    def _substituted(self, units: Array) -> Array:
        (_, B, C, _), (T, basis, inverse, poles) = self._parts, self._forms[0]
        out, into = sparse.diags_array(units), sparse.diags_array(1 / units)
        driven, seen = into @ inverse @ B, C @ basis @ out
        X = banded.covariance(
            sparse.csr_array(into @ T @ out), poles, dense(driven @ driven.conj().T)
        )
        return (seen @ (seen @ X).conj().T).real


def _felt(loop: ClosedLoop, M: sparse.csr_array, nodes: Array) -> sparse.csr_array | None:
    """Return M(I − dM)⁻¹, in which a loop with the one feedthrough d is affine, if it is sparse.

    It leaves out what a feedthrough passes on over many links, which only a faint response shows.
    """
    if loop.direct.shape != (1, 1):
        return None
    ordered, back = M[nodes][:, nodes].toarray(), np.argsort(nodes)
    felt = solve_triangular(np.eye(len(nodes)) - float(loop.direct.item()) * ordered, ordered)
    felt *= (abs(felt) > EPS**1.5 * abs(ordered).max(axis=1, keepdims=True)) | (ordered != 0)
    return sparse.csr_array(felt)[back][:, back] if is_sparse(felt) else None


def acyclic(
    form: Form, M: sparse.csr_array, B: Entries, C: Entries, of_state: bool
) -> Acyclic | None:
    """Return the loop round an M without cycles, between the maps B and C, if it is sparse."""
    loop, order, n = form.loop, form.order, M.shape[0]
    nodes = np.array(triangular_order(n, np.transpose(M.nonzero())))
    may_be_faint = not of_state and min(B.shape[1], C.shape[0]) < n
    felt = M if loop.is_affine else None if may_be_faint else _felt(loop, M, nodes)
    if felt is None:
        return None

    # The states of a system come a coordinate at a time; those of T a node at a time.
    by_node = np.arange(n * order).reshape(n, order)
    states, place = by_node.T.ravel(), by_node[np.argsort(nodes)].ravel()
    own = slice(order)
    links = sparse.kron(
        felt - sparse.diags_array(felt.diagonal()), loop.slope[own, own].astype(float)
    )
    is_plain = all(
        sparse.issparse(side) and side.shape == M.shape and not (side != sparse.eye_array(n)).nnz
        for side in (B, C)
    )

    def joined(each: Triangular) -> SparseForm:
        is_real = not (each.T.imag.any() or each.basis.imag.any())
        diagonal, basis, inverse = (
            sparse.csr_array(
                sparse.bsr_array((x.real if is_real else x, np.arange(n), np.arange(n + 1)))
            )
            for x in (each.T, each.basis, each.inverse)
        )
        basis, inverse = basis[place], inverse[:, place]
        T = sparse.csr_array(diagonal + inverse @ links @ basis)
        return SparseForm(T, basis[states], inverse[:, states], Poles.join([each.poles])[None])

    values, kind = np.unique(M.diagonal()[nodes], return_inverse=True)
    modes = form.blocks(form.modes_at(values))
    forms = [joined((modes.state_schur if of_state else modes.schur).in_complex()[kind])]
    if np.iscomplexobj(forms[0].T) and modes.sensitivity.max() < 1e-12:
        forms.append(joined(lapack_form(modes.A, form.continuous)[kind]))
    ordered = M[nodes][:, nodes]
    is_uniform = is_plain and not (ordered[1:, 1:] != ordered[:-1, :-1]).nnz
    return Acyclic(sparse_parts(form, felt, B, C), forms, nodes if is_uniform else None)
