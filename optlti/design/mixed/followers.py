"""The gain of a platoon or a tree in which each node follows at most one other.

Turning the phase of each node makes every entry of (M − w)⁻¹ positive. Its singular vector is then
positive too, and a few steps of Lanczos's recurrence from a flat start come close to it.
"""

import math
from typing import Self

import numpy as np
from scipy import sparse

from optlti.core.checks import Array
from optlti.design.mixed.by_frequency import coefficients, on_axis
from optlti.design.mixed.chains import Recursion
from optlti.design.mixed.crests import Gains
from optlti.design.mixed.leading import after_steps
from optlti.numerics.structure import triangular_order
from optlti.spectra.matrices.unsymmetric import components
from optlti.systems.system import System

_STEPS = 12


class Followers(Gains):
    """A lower triangular M, with a gain on each node's own noise and on its own output."""

    def __init__(self, M: sparse.csr_array, noise: Array, output: Array) -> None:
        super().__init__(20 + 4 * math.sqrt(len(noise)))
        self._diagonal, self._noise, self._output = M.diagonal(), noise, output[::-1]
        self._marked = np.quantile(self._diagonal, [0, 0.5, 1])
        lower = abs(sparse.csr_array(sparse.tril(M, -1)))
        self._forward = Recursion(lower)
        self._backward = Recursion(sparse.csr_array(lower.T[::-1, ::-1]))

    @classmethod
    def of(cls, first: System) -> Self | None:
        """Return them for the members that are wired like the `first`, if it is of this kind."""
        problem, wiring = first.problem, first.wiring
        M, sides = problem.sparse_matrix(), (wiring.B(), wiring.output.matrix())
        links = np.transpose(M.nonzero())
        links = links[links[:, 0] != links[:, 1]]
        is_forest = components(M)[0].max() + 1 == problem.n and np.bincount(links[:, 0]).max() < 2
        if (
            problem.is_network
            or not is_forest
            or any((S != 0).sum(axis=0).max() > 1 for S in sides)
        ):
            return None
        nodes = np.array(triangular_order(problem.n, links[:, ::-1]))
        return cls(M[nodes][:, nodes], *(np.sqrt((S**2).sum(axis=1))[nodes] for S in sides))

    def _reduced(self, table: Array, nu: Array) -> Array:
        p0, p1, N0, _ = on_axis(table, nu.ravel())
        r = 1 / abs(self._diagonal + (p0 / p1)[:, None])
        back = np.ascontiguousarray(r[:, ::-1])
        size = (self._forward(r, self._noise) * self._output[::-1]).max(axis=1)[:, None] + 1e-150

        def squared(X: Array) -> Array:
            seen = self._forward(r, self._noise * X)[:, ::-1] * self._output
            return self._backward(back, seen * (self._output / size))[:, ::-1] * (
                self._noise / size
            )

        largest = np.sqrt(after_steps(squared, np.ones(r.shape), _STEPS)[0]) * size[:, 0]
        return (largest * abs(N0 / p1)).reshape(nu.shape)

    def learn(self, system: System, nu: float | None = None) -> bool:
        if nu is None:
            return False
        places, seen = self._crests(table := coefficients(system.form.loop))
        self._remember(nu, places[:2])
        return bool(self._crests(table)[1].max() > seen.max() * (1 + 1e-9))
