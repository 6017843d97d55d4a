"""The powers of many stable members on one problem, through its eigenvectors.

With Aᵏ = V·H·V⁻¹, the product with (Aᵏ)ᵀAᵏ needs only the Gram matrices of V and of V⁻¹. All the
members and all the steps share those, so many products are one product of matrices.
"""

import math
from collections.abc import Callable, Iterator
from typing import Self, TypeAlias

import numpy as np

from optlti.algorithms.closed_loop import ClosedLoop
from optlti.core.checks import Array
from optlti.design.mixed.leading import TOLERANCE, Maps
from optlti.design.peaks import SETTLED
from optlti.numerics.krylov import start_vector
from optlti.problems.base import Problem

#: Ascending steps from 0, and something like the norm at each.
Outline: TypeAlias = tuple[Array, Array]

#: An outline follows so many modes, at so many steps of each octave.
_FOLLOWED, _EACH = 24, 256

#: A flow takes so many steps in the time scale of its fastest mode.
_TICKS = 2**14

#: Rounding spoils the powers past so many squarings.
_LEVELS = 38

#: And it may if they are this large, as those of a finely sampled companion form are.
_HIGH = 300


class Eigenvectors:
    """V and V⁻¹ in reals: the real modes, and then the two parts of each conjugate pair."""

    def __init__(self, problem: Problem) -> None:
        (modes, V), inverse = problem.eigenbasis(), problem.inverse_eigenbasis()
        alone, upper = modes.values.imag == 0, modes.values.imag > 0
        self.values = modes.values[alone].real, modes.values[upper]
        self.V, self._W = V, W = tuple(
            np.hstack([X[:, alone].real, np.ascontiguousarray(Y, complex).view(float)])
            for X, Y in ((V, V[:, upper].conj()), (inverse.T, 2 * inverse[upper].T))
        )
        self.out, self.into = V.T @ V, W.T @ W
        #: A bound on the condition number of V.
        self.condition = math.sqrt(math.prod(abs(G).sum(0).max() for G in (self.out, self.into)))

    @classmethod
    def of(cls, problem: Problem) -> Self | None:
        """Return them if they are well-conditioned, and the complex ones are true conjugates."""
        if problem.similarity is None:
            return None
        found, x = cls(problem), problem.project(start_vector(problem.n))
        return found if np.linalg.norm(found.V @ (found._W.T @ x) - x) < 1e-8 else None


class ModalPowers:
    """A state x is held as the row Vᵀx, whose `dual` is V⁻¹x."""

    #: The most that the steps may add up to, of the norms that are found for one member.
    budget = math.inf

    def __init__(self, basis: Eigenvectors, loops: list[ClosedLoop]) -> None:
        self._basis, order = basis, loops[0].order
        self.start = (start_vector(order * len(basis.V)).reshape(order, -1) @ basis.V).ravel()
        each = [[loop.at_each(x)[:, :order, :order] for loop in loops] for x in basis.values]
        # For the real and for the complex modes, the axes are a member, a row, a column and a mode.
        first = [np.moveaxis(np.array(A), 1, -1).copy() for A in each]
        self._identity = np.eye(order)[..., None]
        #: The time of a step, for each member, and where the logarithmic scale of steps starts.
        self.ticks, self.unit = np.ones(len(loops)), 1
        if loops[0].continuous:
            self.ticks, self.unit = 1 / (_TICKS * _sizes(*first).max(axis=1)), _TICKS
            first = [A * self.ticks[:, None, None, None] for A in first]
            first = [self._identity + X + _times(X, X / 2 + _times(X, X) / 6) for X in first]
        self._ladder = [first]

    def _level(self, level: int) -> list[Array]:
        while len(self._ladder) <= level:
            self._ladder.append([_times(A, A) for A in self._ladder[-1]])
        return self._ladder[level]

    def outlines(self, for_peak: bool) -> Iterator[Outline | None]:
        """Yield the largest Frobenius norm of some leading modes, until no power can matter."""
        floor, sizes = (1 if for_peak else SETTLED) / self._basis.condition, list[Array]()
        while len(sizes) < _LEVELS and (not sizes or (sizes[-1] > floor).any()):
            sizes.append(_sizes(*self._level(len(sizes))))
        for member, own in enumerate(np.swapaxes(sizes, 0, 1)):
            modes = np.concatenate([A[member] for A in self._ladder[0] if A.size], axis=-1)
            if not (own[-1].max() <= floor and _is_sound(modes, own, floor)):
                yield None
                continue
            own = own[: 1 + np.flatnonzero(np.r_[1, own.max(axis=1) > floor])[-1]]
            leading = np.argsort(-(own / (own.max(axis=1, keepdims=True) + 1e-300)).max(axis=0))
            powers, steps = modes[None, ..., leading[:_FOLLOWED]], [np.ones(1, int)]
            norms = [_sizes(powers).max(axis=1)]
            for _ in own[1:]:
                if len(steps[-1]) < _EACH:
                    powers = np.concatenate([powers, new := _times(powers, powers[-1:])])
                    steps.append(np.arange(len(new), len(powers)) + 1)
                else:
                    powers = new = _times(powers[-_EACH:], powers[-_EACH:])
                    steps.append(2 * steps[-1])
                norms.append(_sizes(new).max(axis=1))
            yield np.concatenate([[0], *steps]), np.concatenate([[1], *norms])

    def dual(self, X: Array) -> Array:
        """Return the rows whose products with these are the squared lengths of their states."""
        return (X.reshape(-1, len(self._basis.into)) @ self._basis.into).reshape(X.shape)

    def squared(self, members: Array, steps: Array) -> Maps:
        """Return, for any choice of these members and steps, (Aᵏ)ᵀAᵏ as a map of `dual` rows."""
        powers = [np.zeros_like(A[members]) + self._identity for A in self._ladder[0]]
        for level in range(int(steps.max()).bit_length()):
            has = np.flatnonzero(steps >> level & 1)
            for power, A in zip(powers, self._level(level), strict=True):
                power[has] = _times(power[has], A[members[has]])

        def chosen(which: Array) -> Callable[[Array], Array]:
            there = [power[which] for power in powers]
            back, out = [H.conj().swapaxes(1, 2) for H in there], self._basis.out
            return lambda X: _moved(_moved(X, *there) @ out, *back).reshape(X.shape)

        return chosen


def _is_sound(modes: Array, sizes: Array, floor: float) -> bool:
    """Return whether the `sizes` of repeated squares stay the same under other rounding."""
    if sizes.max() < _HIGH:
        return True
    units = np.linspace(1, 1.3, len(modes))[:, None, None]
    twin = modes[None] * (units := units / units.swapaxes(0, 1))
    for own in sizes:
        if not abs(_sizes(twin / units) - own).max() <= TOLERANCE * max(own.max(), floor):
            return False
        twin = _times(twin, twin)
    return True


def _moved(X: Array, real: Array, pairs: Array) -> Array:
    count, order, _, split = real.shape
    Y = np.empty_like(X := X.reshape(count, order, -1))
    np.einsum("cijm,cjm->cim", real, X[..., :split], out=Y[..., :split])
    x, y = (Z[..., split:].view(complex) for Z in (X, Y))
    np.multiply(pairs[:, :, 0], x[:, :1], out=y)
    for j in range(1, order):
        y += pairs[:, :, j] * x[:, j, None]
    return Y.reshape(count * order, -1)


def _times(A: Array, B: Array) -> Array:
    total = A[:, :, 0, None] * B[:, None, 0]
    for j in range(1, A.shape[1]):
        total += A[:, :, j, None] * B[:, None, j]
    return total


def _sizes(*parts: Array) -> Array:
    return np.sqrt(np.hstack([np.einsum("cijm,cijm->cm", A, A.conj()).real for A in parts]))
