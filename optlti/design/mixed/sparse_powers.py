"""The powers of many stable members on one sparse problem, by iterating them side by side."""

import math
from collections.abc import Callable
from itertools import pairwise

import numpy as np
from scipy import sparse

from optlti.algorithms.closed_loop import ClosedLoop
from optlti.core.checks import Array
from optlti.design.mixed.leading import Maps
from optlti.design.mixed.modal_powers import Outline
from optlti.design.peaks import SETTLED
from optlti.numerics.krylov import start_vector
from optlti.problems.base import Problem
from optlti.spectra.matrices.unsymmetric import components

#: So many steps are taken and measured together, in each of at most so many passes.
_RUN, _PASSES = 8, 10

#: The most steps of a pass, for each state.
_LONGEST = 1000

#: Past this norm, what rounding leaves may decide a figure; see `numerics.spill`.
_HIGH = 1e10


def closed(loop: ClosedLoop, M: sparse.coo_array) -> sparse.csr_array:
    """Return the A of an affine loop round M."""
    order, n = loop.order, M.shape[0]
    nodes, parts = np.arange(n, dtype=np.int32), [(np.zeros(1), *np.zeros((2, 1), np.int32))]
    for own, (entries, rows, columns) in (
        (loop.constant, (np.ones(n), nodes, nodes)),
        (loop.slope, (M.data, M.row, M.col)),
    ):
        for (i, j), gain in np.ndenumerate(own[:order, :order].astype(float)):
            parts += [(gain * entries, rows + i * n, columns + j * n)] if gain else []
    entries, rows, columns = map(np.concatenate, zip(*parts, strict=True))
    return sparse.csr_array((entries, (rows, columns)), shape=(order * n,) * 2)


class Links:
    """A problem's matrix. That of a network acts on the differences from a node that leads.

    Rounding in deviations from the average would close loops that the graph does not have.
    """

    def __init__(self, problem: Problem) -> None:
        M, self.n, self._root = problem.sparse_matrix(), problem.n, None
        if problem.is_network:
            owner, closed = components(M)
            self._root = root = int(
                np.where(owner == closed[0], np.diff(M.indptr), np.inf).argmin()
            )
            M = (M - M[[root] * self.n]) @ sparse.diags_array(1.0 * (np.arange(self.n) != root))
        self.matrix = sparse.coo_array(M)

    def entered(self, X: Array, back: bool) -> Array:
        """Return rows of states in the coordinates of the `matrix`, or of its transpose."""
        parts = X.reshape(-1, self.n).copy()
        if self._root is not None and back:
            parts -= parts.mean(axis=1, keepdims=True)
            parts[:, self._root] = 0
        elif self._root is not None:
            parts -= parts[:, [self._root]]
        return parts.reshape(X.shape)

    def left(self, X: Array, back: bool) -> Array:
        """Return rows of states from those coordinates."""
        parts = X.reshape(-1, self.n).copy()
        if self._root is not None and back:
            parts[:, self._root] = -parts.sum(axis=1)
        elif self._root is not None:
            parts -= parts.mean(axis=1, keepdims=True)
        return parts.reshape(X.shape)

    def lengths(self, X: Array, back: bool) -> Array:
        """Return the length of each row, as it is once it has `left`."""
        squares = np.vecdot(X, X)
        if self._root is not None:
            sums = (X.reshape(-1, self.n) @ np.ones(self.n)).reshape(*squares.shape, -1)
            squares += np.vecdot(sums, sums) * (1 if back else -1 / self.n)
        return np.sqrt(squares)


class SparsePowers:
    """The members take their steps as one block diagonal matrix. A state is held as a row."""

    #: The most that the steps may add up to, of the norms that are found for one member.
    budget = 1000
    ticks, unit = 1.0, 1

    def __init__(self, links: Links, loops: list[ClosedLoop]) -> None:
        self._links, self.start = links, start_vector(loops[0].order * links.n).ravel()
        each = [closed(loop, links.matrix) for loop in loops]
        self._each = each, [sparse.csr_array(A.T) for A in each]
        #: The members whose outline rounding has decided.
        self.spilt: list[int] = []

    def _joined(self, members: Array, back: bool) -> sparse.csr_array:
        each, size = [self._each[back][member] for member in members], len(self.start)
        columns = np.concatenate([A.indices + k * size for k, A in enumerate(each)])
        rows = np.concatenate([[0], *(np.diff(A.indptr) for A in each)]).cumsum(dtype=columns.dtype)
        entries = np.concatenate([A.data for A in each])
        return sparse.csr_array((entries, columns, rows), shape=(len(each) * size,) * 2)

    def outlines(self, for_peak: bool) -> list[Outline | None]:
        """Return a lower bound on each norm; None for a transient that is too long.

        A pass starts from where the last one was at the deciding step, and runs the other way.
        That is a power iteration, which also looks at every other step.
        """
        count, root = len(self._each[0]), math.sqrt(len(self.start))
        X, members = np.tile(self.start * root, (count, 1)), np.arange(count)
        found, figures = {member: np.ones(1) for member in range(count)}, np.zeros(count)
        aims = np.zeros(count)
        for turn in range(_PASSES):
            going = []
            curves = self._pass(members, X, aims, turn, for_peak)
            if not turn:
                self.spilt = self._spilt(curves, for_peak)
            for member, curve in zip(members.tolist(), curves, strict=True):
                if not len(curve) or member in self.spilt:
                    del found[member]
                    continue
                short, long = sorted([found[member], curve / (1 if turn else root)], key=len)
                long[: len(short)] = np.maximum(long[: len(short)], short)
                step = long.argmax() if for_peak else np.flatnonzero(long > SETTLED)[-1]
                found[member], figure = long, long[step] if for_peak else step
                is_rising = figure > figures[member] * 1.0003 and step > self.budget / 10
                going += [member] * bool(long[-1] < math.inf and (turn < 2 + for_peak or is_rising))
                figures[member] = figure
            if not len(members := np.array(going, int)):
                break
        return [(np.arange(len(found[k])), found[k]) if k in found else None for k in range(count)]

    def _spilt(self, curves: list[Array], for_peak: bool) -> list[int]:
        """Return those whose first norms are huge, and change with the rounding of the start."""
        if not (high := [k for k, curve in enumerate(curves) if curve.max(initial=0) > _HIGH]):
            return []
        X = np.tile(self.start * math.sqrt(len(self.start)) * (1 + 1e-7), (len(curves), 1))
        twins, found = self._pass(np.array(high), X, np.zeros(len(X)), 0, for_peak), []
        for member, twin in zip(high, twins, strict=True):
            own, twin = (x[: min(len(twin), len(curves[member]))] for x in (curves[member], twin))
            sizes = np.maximum.accumulate(own) if for_peak else own.clip(SETTLED)
            found += [member] * bool((abs(own - twin) > 1e-3 * sizes).any())
        return found

    def _pass(
        self, members: Array, X: Array, aims: Array, turn: int, for_peak: bool
    ) -> list[Array]:
        """Return the norms from each member's row of X; none if they do not end.

        The state at the deciding step is left in X, and about that step in `aims`.
        """
        size, count, back, links = X.shape[1], len(members), turn % 2 == 1, self._links
        live, A, before = np.arange(count), self._joined(members, back), aims[members]
        x = (kept := links.entered(X[members], back)).ravel().copy()
        (top, record), ends, table = np.zeros((2, count)), np.zeros(count, int), []
        patience = 50 if turn else 20 * math.sqrt(size)
        for done in range(0, _LONGEST * size, _RUN):
            if not done % 64:  # products with subnormal numbers are slow
                x[abs(x) < 1e-295] = 0
            run = [(x := A @ x).reshape(-1, size) for _ in range(_RUN)]
            norms = np.array([links.lengths(one, back) for one in run])
            if not norms.max() < math.inf:
                large = np.array([links.lengths(one * 1e-160, back) for one in run]) * 1e160
                norms = np.where(norms < math.inf, norms, np.fmin(large, math.inf))
            table.append(np.zeros((_RUN, count)))
            table[-1][:, live], high = norms, norms.max(axis=0)
            if for_peak:
                # A random start hides a slow hump behind all that decays sooner.
                scores = norms * (done + np.arange(1, _RUN + 1)[:, None]) ** max(1 - turn * 0.75, 0)
                is_new, best = scores.max(axis=0) > record[live], scores.argmax(axis=0)
                record[live] = np.maximum(record[live], scores.max(axis=0))
            else:
                is_new = (high > SETTLED) & (norms[-1] < 2 * SETTLED) | (done == 0)
                best = _RUN - 1 - (norms[::-1] > SETTLED).argmax(axis=0)
            for k in set(best[is_new].tolist()):
                own = is_new & (best == k)
                kept[live[own]] = run[k][own] / (norms[k, own, None] + 1e-300)
            aims[members[live[is_new]]], top[live] = done, np.maximum(top[live], high)
            is_over = (high <= (1 if for_peak else SETTLED) / top[live].clip(1, 30)) | np.isinf(
                high
            )
            if for_peak:  # a norm may dip on its way to the step that the last pass aimed at
                is_over &= (done >= before[live]) | np.isinf(high)
                is_over |= done > 1.5 * np.maximum(aims[members[live]], before[live]) + patience
            ends[live[is_over & (ends[live] == 0)]] = done + _RUN + 1
            if (is_left := ends[live] == 0).sum() <= 0.8 * len(live):
                live, x = live[is_left], run[-1][is_left].ravel()
                if not len(live):
                    break
                A = self._joined(members[live], back)
        X[members], curves = links.left(kept, back), np.vstack([np.ones(count), *table]).T
        return [curve[:end] for curve, end in zip(curves, ends, strict=True)]

    def dual(self, X: Array) -> Array:
        """Return the rows whose products with these are the squared lengths of their states."""
        return X

    def squared(self, members: Array, steps: Array) -> Maps:
        """Return, for any choice of these members and steps, (Aᵏ)ᵀAᵏ as a map of rows."""

        def chosen(which: Array) -> Callable[[Array], Array]:
            both, own = [self._joined(members[which], back) for back in (False, True)], steps[which]

            def product(X: Array) -> Array:
                for back, A in zip((False, True), both, strict=True):
                    x = (X := self._links.entered(X, back)).ravel()
                    for before, step in pairwise([0, *np.unique(own).tolist()]):
                        for _ in range(before, step):
                            x = A @ x
                        X[own == step] = x.reshape(X.shape)[own == step]
                    X = self._links.left(X, back)
                return X

            return product

        return chosen
