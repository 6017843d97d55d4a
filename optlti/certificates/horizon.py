"""The inequality with a Lyapunov function of its own for each number of steps that remain.

Each step k has a target Tₖ. The first few are ‖x_k‖² itself, as far as one window fixes it. Each
later one is V⁺, for a function V that is at least the target before, so by induction Tₖ ≥ ‖x_k‖²
on every f. A second chain branches off halfway with a V that does not grow either, so that its
last target serves all the steps after the first chain's. The squared peak is then at most any B
that is at least each of those targets, at a unit start.

Each of these claims is a form that must be positive, less its own multiples of the conditions.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from optlti.certificates import cone
from optlti.certificates.course import Course
from optlti.certificates.lifting import Form, Window
from optlti.certificates.proof import is_definite
from optlti.core.checks import Array
from optlti.core.progress import progress
from optlti.numerics import exact
from optlti.numerics.exact import Exact

#: The margins that are asked of the solver in turn, until its answer passes the exact check.
MARGINS = 2e-8, 2e-7, 2e-6, 4e-5, 1e-3


class Claims(NamedTuple):
    """Claim i is that V[above[i]] ≥ T[below[i]], or with no `above`, that B ≥ T[below[i]]."""

    #: The variables of the window are this times those of the claim.
    embedding: Array
    above: Array | None
    below: Array


@dataclass(frozen=True, eq=False)
class Proposal:
    """What the solver returns, as yet unchecked.

    Attributes
    ----------
    x : ndarray
        B, the coefficients of each V, and the multipliers of each claim.
    starts, links : Form
        The dual of each claim: a Gram matrix of its variables, and its values of φ. Together they
        describe the worst run.
    """

    x: Array
    starts: Form
    links: Form


def work(course: Course, memory: int, last: int, forever: bool) -> float:
    """Return about how long a `Horizon` takes to solve, in units of the smallest claim."""
    memory = _needed(course, memory, last, forever)
    size = course.method.order + (memory + 1) * (2 if course.error else 1)
    windows = max(last - course.lag - memory, 1)
    return (2.5 * windows + memory + 2 if forever else windows) * (1 + (size / 6) ** 6)


def _needed(course: Course, memory: int, last: int, forever: bool) -> int:
    """Return the memory, or less if one shorter window spans all the steps."""
    return memory if forever else min(memory, last - course.lag - 1)


def _layout(known: int, final: int, forever: bool) -> tuple[Array, Array, Array]:
    """Return the targets that B must exceed, and the two ends of each link.

    The first `known` targets are readings, and target known + i is the V⁺ of function i.
    """
    if not forever:
        chain = np.arange(max(final + 1 - known, 0))
        return np.array([final]), chain, chain + known - 1
    plain = max(final - known, 0)
    chain = np.arange(2 * plain - plain // 2 + 1)
    below = chain + known - 1
    below[plain] = known - 1 + plain // 2
    targets = np.r_[: known + plain, known + chain[-1]]
    return targets, np.r_[chain, plain], np.r_[below, known + plain]


class Horizon:
    """The claims that bound ‖x_k‖ at the step `last`, and if `forever`, at all others too.

    Steps that no gradient reaches are left out. B counts in units of the square of `typical`, the
    peak that is expected.
    """

    def __init__(
        self, course: Course, memory: int, last: int, forever: bool, typical: float
    ) -> None:
        self.course, self.typical = course, typical
        memory = _needed(course, memory, last, forever)
        self.window = window = Window.of(course.method, memory, course.error)
        self._readings = course.rows[-1] @ window.path[1:] / exact.rational(typical)
        n, identity = course.method.order, exact.rationals(np.eye(len(window.output)))
        embedding = np.hstack([identity[:, :n] @ course.starts, identity[:, n:]])
        targets, above, below = _layout(len(self._readings), last - course.lag - 1, forever)
        self.starts, self.links = Claims(embedding, None, targets), Claims(identity, above, below)
        self._functions = len(above) - forever
        #: The squared length of the start, as a form in the variables of its claims.
        self._unit = np.diag(np.arange(embedding.shape[1]) < course.starts.shape[1]).astype(int)

    def peak(self, proposal: Proposal) -> float:
        """Return the peak that a proposal claims."""
        return float(np.sqrt(abs(proposal.x[0]))) * self.typical

    def binding(self, proposal: Proposal) -> tuple[int, bool]:
        """Return which of all steps sets the bound, and whether more steps might lower it."""
        weights = (proposal.starts.quadratic * self._unit).sum(axis=(1, 2))
        step = int(weights.argmax()) + self.course.lag + 1
        return step, bool(weights[-1] > 1e-4 * weights.sum())

    def propose(self, margin: float = MARGINS[0], accuracy: float | None = None) -> Proposal:
        """Ask the solver for the least B that leaves `margin` in every claim.

        It is asked for no more `accuracy` than that needs, since its last steps can spoil a point.
        """
        window, groups = self.window.rounded(), (self.starts, self.links)
        each = np.eye(window.multipliers)
        forms = (
            *window.lyapunov(np.eye(window.coefficients)),
            _squares(self._readings.astype(float)),
        )
        conditions, values = window.conditions(each), np.ones(window.memory + 1)
        entries, b, shapes = _Entries(), [], []
        row, column = 0, 1 + self._functions * window.coefficients
        for exact_embedding, above, below in groups:
            embedding, index = exact_embedding.astype(float), np.arange(len(below))
            V, growth, squares, given = (_packed(form, embedding) for form in (*forms, conditions))
            own = np.hstack([-given, each])
            rows = row + index * own.shape[1]
            entries.add(own, rows, column + index * len(own))
            function = below - len(squares)
            later, at = function >= 0, 1 + function * len(V)
            # Where a V is set against its own V⁺, only the growth is left, and nothing cancels.
            other = function != (-np.inf if above is None else above)
            entries.add(-V - growth, rows[later & other], at[later & other])
            entries.add(-growth, rows[~other], at[~other])
            if above is None:
                entries.add(cone.packed(self._unit)[None], rows, 0 * rows)
            else:
                entries.add(V, rows[other], 1 + above[other] * len(V))
            owed = np.zeros((len(below), own.shape[1]))
            owed[:, : V.shape[1]] = margin * np.r_[cone.packed(np.eye(embedding.shape[1])), values]
            owed[~later, : V.shape[1]] += squares[below[~later]]
            b.append(-owed)
            shapes += [(embedding.shape[1], len(values) + len(each))] * len(below)
            row, column = row + owed.size, column + len(below) * len(own)
        price, A = np.eye(1, column)[0], -entries.matrix(row, column)
        x, dual = cone.solve(price, A, np.concatenate(b, axis=None), shapes, accuracy or margin / 2)
        starts, links = (
            _unpacked(part.reshape(like.shape), claims.embedding.shape[1], len(values))
            for part, like, claims in zip(np.split(dual, [b[0].size]), b, groups, strict=True)
        )
        return Proposal(x, starts, links)

    def proved(self, proposal: Proposal) -> Exact | None:
        """Return an exact bound on the squared peak, asking for wider margins if need be."""
        for margin in MARGINS:
            x = (proposal if margin == MARGINS[0] else self.propose(margin)).x
            count = len(self.starts.below) + len(self.links.below)
            if all(
                all(values >= 0) and is_definite(quadratic)
                for quadratic, values in progress(self._slacks(x), "proof", count)
            ):
                return exact.rational(x[0]) * exact.rational(self.typical) ** 2
        return None

    def _slacks(self, x: Array) -> Iterator[Form]:
        """Yield what is left of each claim, exactly."""
        window, end = self.window, 1 + self._functions * self.window.coefficients
        functions = exact.rationals(x[1:end]).reshape(-1, window.coefficients)
        multipliers = iter(np.maximum(x[end:], 0).reshape(-1, window.multipliers))
        V, growth = window.lyapunov(functions)
        T = Form(
            *(
                np.concatenate([square, now + more])
                for square, now, more in zip(_squares(self._readings), V, growth, strict=True)
            )
        )
        for embedding, above, below in self.starts, self.links:
            for i, k in enumerate(below):
                given = window.conditions(exact.rationals(next(multipliers)))
                quadratic, values = T.quadratic[k] + given.quadratic, T.values[k] + given.values
                if above is None:
                    B = self._unit.astype(object) * exact.rational(x[0])
                    yield Form(B - embedding.T @ quadratic @ embedding, -values)
                else:
                    yield Form(V.quadratic[above[i]] - quadratic, V.values[above[i]] - values)


class _Entries:
    """A sparse matrix that is made of copies of small dense blocks."""

    def __init__(self) -> None:
        self._parts: list[tuple[Array, Array, Array]] = []

    def add(self, block: Array, rows: Array, columns: Array) -> None:
        """Put the transpose of `block` with its corner at each row and column."""
        across, down = np.nonzero(block)
        values = np.tile(block[across, down], len(rows))
        self._parts.append((values, np.add.outer(rows, down), np.add.outer(columns, across)))

    def matrix(self, *shape: int) -> sparse.csc_matrix:
        """Return the sum of all the copies."""
        values, *where = (np.concatenate(part, None) for part in zip(*self._parts, strict=True))
        return sparse.csc_matrix((values, tuple(where)), shape)


def _squares(rows: Array) -> Form:
    """Return the squared length of each row, of which a window has as many as it has values."""
    return Form(rows[:, :, None] * rows[:, None], np.zeros((len(rows),) * 2, rows.dtype))


def _packed(forms: Form, embedding: Array) -> Array:
    return np.hstack([cone.packed(embedding.T @ forms.quadratic @ embedding), forms.values])


def _unpacked(rows: Array, size: int, values: int) -> Form:
    end = size * (size + 1) // 2
    return Form(cone.unpacked(rows[:, :end], size), rows[:, end : end + values])
