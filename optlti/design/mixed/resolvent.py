"""The gain on any graph whose eigenvectors are of no use, by a few steps of Lanczos's recurrence.

The response is a rational function of M, so all the members share one Schur form. The steps start
from the worst input that was found at the nearest w = −p₀/p₁, so there they give the true gain.
"""

import math

import numpy as np
from scipy import sparse
from scipy.linalg import rsf2csf, schur

from optlti.core.checks import Array, Entries
from optlti.design.mixed.by_frequency import coefficients, on_axis
from optlti.design.mixed.crests import CRESTS, Gains
from optlti.design.mixed.leading import after_steps
from optlti.numerics.krylov import start_vector
from optlti.numerics.structure import triangular_order
from optlti.numerics.triangular import substituted
from optlti.spectra.matrices.unsymmetric import components
from optlti.systems.sparse_realization import grounded
from optlti.systems.system import System

#: The steps for a gain, for one that a map takes, and for one that is learnt.
_STEPS, _MAPPED, _LEARNT = 2, 10, 40

#: The most inputs that are kept, the latest ones, and the resonances that a grid and a map take in.
_KEPT, _RESONANCES, _SUSPECTS = 48, 6, 40


class Resolvent(Gains):
    """The response C(N₀ + N₁M)(p₀ + p₁M)⁻¹B of the members that are wired like the `first`."""

    def __init__(self, first: System) -> None:
        M, B, C = grounded(first.wiring)[:3]
        super().__init__(20 + 4 * math.sqrt(M.shape[0]))
        # In this order a Schur form keeps the strongly connected parts apart.
        owner = components(M)[0]
        parts = triangular_order(owner.max() + 1, owner[np.transpose(M.nonzero())])
        nodes = np.argsort(np.argsort(parts)[owner], kind="stable")
        T, U = rsf2csf(*schur(M[nodes][:, nodes].toarray()))
        self._marked, self._T, self._flipped = T.diagonal(), T, T.conj().T[::-1, ::-1].copy()
        U = U[np.argsort(nodes)]
        self._B, self._C = _turned(B, U), _turned(C.T, U)[::-1]
        self._start = start_vector(B.shape[1])[:, 0] + 0j
        self._places, self._inputs = np.zeros(1, complex), self._start[None]

    def _poles(self, table: Array, count: int = _RESONANCES) -> Array:
        poles = super()._poles(table)
        sizes = abs(poles)
        order = np.argsort(-poles.real / sizes)
        _, first = np.unique((np.log(sizes[order]) * 2 * count).round(), return_index=True)
        return poles[np.r_[order[np.sort(first)[:count]], sizes.argmin(), sizes.argmax()]]

    def _after(self, table: Array, nu: Array, steps: int) -> tuple[Array, Array, Array]:
        """Return the gains after so many steps, with their inputs and their w."""
        p0, p1, N0, N1 = on_axis(table, nu)
        w, gaps = -p0 / p1, -(p0 / p1 + self._marked[:, None])
        nearest = abs(np.arcsinh(w)[:, None] - np.arcsinh(self._places)).argmin(axis=1)
        start = self._inputs[nearest] + (steps > _STEPS) * self._start / 3
        gain, direct = (N1 * p0 / p1 - N0) / p1, N1 / p1

        (B, Bh), (C, Ch), sizes = self._B, self._C, list[Array]()

        def squared(X: Array) -> Array:
            """The first product sets the units, in which no square overflows."""
            x = B @ X.T
            z = C @ (gain * substituted(self._T, gaps, x) + direct * x)
            sizes.append(abs(z).max(axis=0) + 1e-150)
            y = Ch @ (z / sizes[0]) / sizes[0]
            back = substituted(self._flipped, gaps[::-1].conj(), y[::-1])[::-1]
            return (Bh @ (gain.conj() * back + direct.conj() * y)).T

        squares, inputs = after_steps(squared, start, steps)
        return np.sqrt(squares) * sizes[0], inputs, w

    def _reduced(self, table: Array, nu: Array) -> Array:
        return self._after(table, nu.ravel(), _STEPS)[0].reshape(nu.shape)

    def _keep(self, inputs: Array, w: Array) -> None:
        is_other = ~np.isclose(self._places[:, None], w, 1e-3, 0).any(axis=1)
        self._places = np.r_[self._places[is_other], w][-_KEPT:]
        self._inputs = np.r_[self._inputs[is_other], inputs][-_KEPT:]

    def learn(self, system: System, nu: float | None = None) -> bool:
        places, seen = self._crests(table := coefficients(system.form.loop))
        if nu is not None:
            self._remember(nu, places[:2])
            places = np.clip([nu], *places[:2])
        true, inputs, w = self._after(table, places, _LEARNT)
        self._keep(inputs, w)
        return bool(true.max() > seen.max() * (1 + 1e-9))

    def peak(self, system: System) -> float:
        """Each part of a graph may have a peak of its own, so every resonance is looked at."""
        table = coefficients(system.form.loop)
        suspects = np.unique(abs(self._poles(table, _SUSPECTS).imag))
        for _ in range(8):
            places, seen = self._crests(table)
            nu = np.r_[places, suspects[suspects > places[0]]]
            true, inputs, w = self._after(table, nu, _MAPPED)
            if true.max() <= seen.max() * (1 + 3e-4) and len(nu) == len(places):
                return max(true.max(), seen.max())
            self._keep(inputs[high := np.argsort(true)[-CRESTS:]], w[high])
            for place in nu[high[high >= len(places)]]:
                self._remember(place, places[:2])
            suspects = suspects[:0]
        return math.nan


def _turned(side: Entries, U: Array) -> tuple[Entries, Entries]:
    """Return Uᴴ·side and its adjoint; or the identity for both, if that has the same gains."""
    if sparse.issparse(side) and side.shape == U.shape:
        identity = sparse.eye_array(len(U), format="csr")
        if not (side.T @ side != identity).nnz:
            return identity, identity
    adjoint = side.T @ U
    return adjoint.conj().T, adjoint
