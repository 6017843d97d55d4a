"""The norms of the powers where the modes mix, from a few starts that are simply iterated.

That is a lower bound. It has the true value and slope wherever the starts hold the worst one, so a
search that adds that at each proposal converges in a few rounds.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, reduce

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

from optlti.core.checks import Array
from optlti.design import peaks
from optlti.design.mixed.sparse_powers import closed
from optlti.numerics.krylov import start_vector
from optlti.systems.system import System
from optlti.systems.whole import MAX_STATES

#: The most starts that are kept, the latest ones, and how many are learnt for one step.
_STARTS, _EACH = 24, 2

#: Up to this many states, a power is formed to find its worst starts.
_DENSE = 400

#: Past this many steps, the analyses are the quicker.
STEPS = 4000

#: So many steps are taken and measured together.
_RUN = 16

#: A hump has a piece for the steps of each remainder by this, since a level top ties many steps.
_PHASES = 8

#: No norm is followed past this.
HUGE = 1e100


def by_grams(grams: Array) -> Array:
    """Return the norm of each X from its XᵀX, or `HUGE` for all if one is that large."""
    if not grams.max() < HUGE**2:
        return np.full(grams.shape[:-2], HUGE)
    return np.sqrt(np.linalg.eigvalsh(grams)[..., -1].clip(1e-300, HUGE**2))


class Transients:
    """The hump and the settling time of the members on the problem of the `first`."""

    def __init__(self, first: System) -> None:
        self._problem, self._order = first.problem, first.form.order
        self._size = self._order * self._problem.n
        self._known = list(np.eye(self._size)) if self._size <= _STARTS else []
        self._starts = self._spanned(self._known or [start_vector(self._size)[:, 0]])

    def serves(self, system: System, name: str) -> bool:
        """Return whether it can stand in for this figure of a member."""
        return not system.form.continuous and self._is_like(system)

    def _is_like(self, system: System) -> bool:
        """A dense matrix must enter each step in just one product."""
        if not (self._size <= MAX_STATES and system.problem is self._problem):
            return False
        loop, is_dense = system.form.loop, isinstance(self._matrix, np.ndarray)
        return loop.order == self._order and (loop.has_rank_one if is_dense else loop.is_affine)

    @cached_property
    def _matrix(self) -> Array | sparse.coo_array:
        M = self._problem.sparse_matrix()
        return M.tocoo() if 8 * M.nnz < self._problem.n**2 else M.toarray()

    def _spanned(self, vectors: list[Array]) -> Array:
        return np.linalg.qr(self._centred(np.array(vectors).T)).Q

    def _centred(self, X: Array) -> Array:
        if not self._problem.is_network:
            return X
        parts = X.reshape(self._order, self._problem.n, -1)
        return (parts - parts.mean(axis=1, keepdims=True)).reshape(X.shape)

    def _update(self, system: System, back: bool = False) -> Callable[[Array], Array]:
        """Return the `_product`, less a network's average."""
        product = self._product(system, back)
        return lambda X: self._centred(product(X))

    def _product(self, system: System, back: bool = False) -> Callable[[Array], Array]:
        """Return that with A or its transpose; for a dense M, A is a constant plus uvᵀ ⊗ M."""
        loop, order, n = system.form.loop, self._order, self._problem.n
        if not isinstance(M := self._matrix, np.ndarray):
            return (closed(loop, M).T if back else closed(loop, M)).__matmul__
        constant, slope = (x[:order, :order].astype(float) for x in (loop.constant, loop.slope))
        if back:
            constant, slope, M = constant.T, slope.T, M.T
        i, j = divmod(abs(slope).argmax(), order)
        u, v = slope[:, j, None], slope[i] / (slope[i, j] or 1)

        def update(X: Array) -> Array:
            rows = X.reshape(order, -1)
            moved = constant @ rows + u * (M @ (v @ rows).reshape(n, -1)).ravel()
            return moved.reshape(X.shape)

        return update

    def norms(self, system: System, name: str) -> Array:
        """Return the bound at each step, as far as it is likely to matter to a figure.

        No start shrinks below its length before its peak, and none grows by more than the hump.
        """
        found, top, when = list[Array](), 1.0, 0
        for count, run in enumerate(self._runs(system), 1):
            found.append(norms := by_grams(run.mT @ run))
            top, when = max((top, when), (norms.max(), count))
            is_over = norms[-1] < peaks.SETTLED / min(top, 10) or top >= HUGE
            if name == "hump":
                is_over |= norms[-1] < 1 or count > min(4 * when + 1, STEPS / _RUN / 4)
            if is_over or count * _RUN >= STEPS:
                break
        return np.concatenate(found)

    def _runs(self, system: System) -> Iterator[Array]:
        """Yield without end the states from all the starts, a run of steps at a time."""
        update, states, leap = self._update(system), [self._starts], None
        for count in itertools.count():
            while len(states) < _RUN:
                states.append(update(states[-1]))
            yield (run := np.array(states))
            if count and self._size <= _DENSE / 3:
                leap = self._power(system, _RUN) if leap is None else leap
                states = list(leap @ run)
            else:
                states = [update(states[-1])]

    def _power(self, system: System, step: float) -> Array:
        A = self._update(system)(self._centred(np.eye(self._size)))
        return np.nan_to_num(np.linalg.matrix_power(A, int(step)))

    def _leap(self, system: System, step: float, back: bool = False) -> Callable[[Array], Array]:
        """Return the product with that power, or with its transpose."""
        update = self._update(system, back)
        return lambda X: reduce(lambda X, _: update(X), range(int(step)), X)

    def humps(self, system: System) -> Array:
        """Return the norms of which a stable member's hump is the largest; always as many."""
        norms = self.norms(system, "hump")
        return np.array([1, *(norms[k + 1 :: _PHASES].max() for k in range(_PHASES))])

    def learn(self, system: System, name: str, step: float | None = None) -> bool:
        """Take in the worst starts round the step that decides a figure, or that seems to.

        Return whether a norm was higher there than it seemed.
        """
        found = [self._worst(system, k) for k in self._doubtful(system, name, step)]
        if not any(is_missed for _, is_missed in found):
            return False
        self._known = [*self._known, *(x for starts, _ in found for x in starts)][-_STARTS:]
        self._starts = self._spanned(self._known)
        return True

    def _doubtful(self, system: System, name: str, step: float | None) -> Sequence[float]:
        if step is None:
            norms = self.norms(system, name)
            last = np.flatnonzero(norms > peaks.SETTLED)[-1]
            step = 1 + int(norms[1:].argmax() if name == "hump" else last)
        if not step < STEPS:
            return []
        return range(max(int(step) - 1, 1), int(step) + 1 + (name == "hump"))

    def _worst(self, system: System, step: float) -> tuple[Array, bool]:
        """Return the starts that a power stretches most, and whether the bound misses that."""
        forward, backward = self._leap(system, step), self._leap(system, step, True)
        if not (seen := np.linalg.norm(np.nan_to_num(forward(self._starts)), 2)) < HUGE:
            return self._starts.T[:0], False
        if self._size <= _DENSE:
            worst = np.linalg.svd(self._power(system, step)).Vh[:_EACH].T
        else:
            shape = self._size, self._size
            gram = LinearOperator(shape, lambda x: backward(forward(self._centred(x))), dtype=float)
            start = start_vector(self._size)[:, 0] + self._starts.sum(axis=1)
            try:
                worst = eigsh(gram, _EACH, v0=start, tol=1e-6, maxiter=50)[1]
            except ArpackError:
                return self._starts.T[:0], False
        true = np.linalg.norm(np.nan_to_num(forward(self._centred(worst))), 2)
        return worst.T, bool(true > seen * (1 + 1e-10))
