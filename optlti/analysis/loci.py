"""The characteristic loci of any loop: the λ that put a pole on the stability boundary."""

import numpy as np

from optlti.analysis.loop_gain import graded
from optlti.core.checks import Array
from optlti.core.progress import progress
from optlti.numerics.powers import WORKSPACE
from optlti.numerics.triangular import balanced, lapack_form, scaling, substituted
from optlti.systems.blocks import Blocks
from optlti.systems.cascade import in_sections
from optlti.systems.plain import Model, real_matrix
from optlti.systems.stored import stored_block
from optlti.systems.system import System


class Loci:
    """λ = −1/g for each eigenvalue g of the loop G, as a function of the frequency ν.

    They are found through the loop closed at `reference`, which has no integrator to divide by.
    A plain square system is itself the G.
    """

    def __init__(self, system: Model, reference: complex) -> None:
        self.reference, self.continuous = reference, system.isctime(strict=True)
        if isinstance(system, System):
            algorithm = system.method.algorithm.with_gradient_noise()
            loop = algorithm.reading(algorithm.matrix[algorithm.places[0]]).closed()
            self.order, self._is_siso = loop.order, loop.is_siso
            opened, self._matrix = loop.at_each(np.array([0, reference]))
            closed = Blocks(self._matrix[None], self.order, self.continuous)
            if loop.is_siso and closed.is_crowded:
                S = in_sections(*loop.p, self.continuous)
                opened, self._matrix = _opened_and_closed(S, self.order, reference)
        else:
            S, self.order = real_matrix("The loop", system, "Give a real one.")
            self._is_siso = system.issiso()
            opened, self._matrix = _opened_and_closed(S, self.order, reference)
        n = self.order
        if (
            n > 2
            and (units := graded(stored_block(opened.real, n, self.continuous)).units) is not None
        ):
            scale = np.r_[units, np.ones(len(opened) - n)]
            self._matrix = balanced(self._matrix, scale)
        #: The number of loci.
        self.count = 1 if self._is_siso else len(self._matrix) - n
        A = self._matrix[:n, :n]
        self._form = lapack_form(A[None] + 0j, self.continuous, scaling(A))

    def poles(self, values: Array) -> Array:
        """Return a row of poles for each λ."""
        n = self.order
        runs = np.array_split(values, len(values) // (WORKSPACE // n**3 + 1) + 1)
        closed = (_closed(self._matrix, n, run - self.reference) for run in progress(runs, "poles"))
        return np.vstack([np.linalg.eigvals(S[:, :n, :n]) for S in closed])

    def overshoot(self, poles: Array) -> Array:
        """Return how far each pole lies beyond the stability boundary, or within rounding of it."""
        return poles.real + 1e-14 * abs(poles) if self.continuous else abs(poles) - (1 - 1e-14)

    def __call__(self, nu: Array) -> Array:
        """Return a row for each ν, in which a locus that is at infinity is huge."""
        form, S, n = self._form, self._matrix, self.order
        B, C, q = form.inverse[0] @ S[:n, n:], S[n:, :n] @ form.basis[0], len(S) - n
        points, found = 1j * nu if self.continuous else np.exp(2j * np.arctan(nu)), []
        for z in np.array_split(points, len(nu) * B.size // WORKSPACE + 1):
            gaps = z.repeat(q) - form.T[0].diagonal()[:, None]
            x = substituted(form.T[0], np.where(gaps == 0, 1e-100, gaps), np.tile(B, len(z)))
            T = (C @ x).reshape(q, len(z), q).swapaxes(0, 1) + S[n:, n:]
            found.append(np.einsum("fii->f", T)[:, None] if self._is_siso else np.linalg.eigvals(T))
        values = np.vstack(found)
        return self.reference + 1 / np.where(abs(values) < 1e-150, 1e-150, values)


def _opened_and_closed(G: Array, n: int, reference: complex) -> tuple[Array, Array]:
    """Return a loop's [[A, B], [C, D]] with its inputs negated, and that closed at `reference`."""
    opened = G.astype(float)
    opened[:, n:] *= -1
    return opened, _closed(opened, n, np.array([reference]))[0]


def _closed(S: Array, n: int, gains: Array) -> Array:
    """Return the [[A, B], [C, D]] with so much more feedback, for each gain."""
    k = gains[:, None, None]
    return S + k * S[:, n:] @ np.linalg.solve(np.eye(len(S) - n) - k * S[n:, n:], S[n:])
