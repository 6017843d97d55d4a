"""The response V·diag(h)·V⁻¹ of a matrix that is similar to a batch of small modes.

Only a norm needs V. Lanczos's recurrence takes it in a few dozen products with vectors, unless the
largest singular values crowd; then the matrix is formed.
"""

import math

import numpy as np

from optlti.core.checks import Array
from optlti.numerics import norms
from optlti.numerics.krylov import largest_eigenvalues
from optlti.numerics.pairs import Mixing, applied, gains
from optlti.numerics.stretches import CONTROL, LargeResponse, combined
from optlti.numerics.triangular import Triangular


class MixedResponse(LargeResponse):
    """A real matrix, in which the complex modes follow their conjugates, as LAPACK has them.

    Each mode's coordinate z is held as Re z + Im z. With that of its conjugate it gives z back,
    and all the products are real.
    """

    def __init__(self, form: Triangular, left: Array, right: Array, mixing: Mixing) -> None:
        super().__init__(form, left, right)
        # Sides of equal length make the condition nearly the least.
        out, into = mixing.left, mixing.right
        even = np.sqrt(np.linalg.norm(into, axis=1) / np.linalg.norm(out, axis=1))[:, None]
        self._out, self._into = (out.real + out.imag) * even, (into.real + into.imag) / even
        self._conjugate, paired = np.arange(len(out)), np.flatnonzero(out.imag.any(axis=1))
        self._conjugate[paired] = paired.reshape(-1, 2)[:, ::-1].ravel()
        ones = np.ones((len(out), 1, 1, 1))
        self.condition = math.prod(gains(None, ones, x).item() for x in (self._out, self._into))

    def _forward(self, h: Array, x: Array) -> Array:
        """Multiply; h has the axes (matrix, output, input, mode), and x (matrix, input, node)."""
        z = _each(self._into, x)
        y = np.einsum("cpms,cms->cps", h.real, z)
        if np.iscomplexobj(h):
            y += np.einsum("cpms,cms->cps", h.imag, z.take(self._conjugate, -1))
        return _each(self._out.T, y)

    def _backward(self, h: Array, x: Array) -> Array:
        y = _each(self._out, x)
        z = np.einsum("cpms,cps->cms", h.real, y)
        if np.iscomplexobj(h):
            z += np.einsum("cpms,cps->cms", h.imag, y).take(self._conjugate, -1)
        return _each(self._into.T, z)

    def _squares(
        self, matrices: Array, ceiling: float | None = None, vectors: list[Array] | None = None
    ) -> Array:
        """Return the squared norms, or NaN where forming the matrix is the quicker."""
        h, size = np.moveaxis(matrices, 1, -1).copy(), self._into.shape[1] * matrices.shape[-1]

        def squared(which: Array, x: Array) -> Array:
            own, rows = h[which], x.T.reshape(len(which), h.shape[2], -1)
            return self._backward(own, self._forward(own, rows)).reshape(len(which), -1).T

        most = min(size, 20 + size // 8)
        return largest_eigenvalues(
            squared, len(matrices), size, most=most, ceiling=ceiling, vectors=vectors
        )

    def _formed(self, h: Array) -> Array:
        y = h.real[..., None] * self._into[:, None, None]
        if np.iscomplexobj(h):
            y += h.imag[..., None] * self._into[self._conjugate, None, None]
        return applied(self._out.T, y).reshape(-1, y[0, 0].size)

    def strongest(self, matrix: Array) -> tuple[float, Array]:
        size, vectors = float(abs(matrix).max()), list[Array]()
        if not 0 < size < math.inf:
            return size, np.ones(self._into.shape[1] * matrix.shape[-1])
        (square,) = self._squares(matrix[None] / size, vectors=vectors)
        if math.isnan(square):
            return norms.strongest(self._formed(matrix))
        return size * math.sqrt(square), vectors[0]

    def within(self, matrices: Array, level: float) -> bool:
        if not (level > 0 and abs(matrices).max() < 1e50 * level):
            return False
        squares = self._squares(matrices / level, ceiling=1.0)
        return not (squares > 1).any() and all(
            norms.within(self._formed(h)[None], level) for h in matrices[np.isnan(squares)]
        )

    def images(self, matrices: Array, vector: Array) -> Array:
        x = vector.reshape(1, matrices.shape[-1], -1)
        return self._forward(np.moveaxis(matrices, 1, -1), x).reshape(len(matrices), -1)

    def is_within_by_modes(self, start: int, length: float, level: float) -> bool:
        """A mode whose envelope is below the error of its quartic is left out of that."""
        powers = self.powers
        envelopes = (powers.amplitudes * np.exp(powers.logs.real * start)).sum(axis=1) / level
        if math.isinf(length):
            return bool(self.condition * envelopes.max() <= 1)
        doublings = int(length).bit_length() - 1
        errors = self._errors(start, doublings, 4, level)
        fast = envelopes < errors
        fast &= fast[self._conjugate]
        room = 1 - self.condition * np.where(fast, envelopes, errors).max()
        slow = self._nodes(start, doublings, 4) * ~fast[:, None, None]
        return self.within(combined(CONTROL[4], slow), level * room)


def _each(matrix: Array, vectors: Array) -> Array:
    """Multiply one vector at a time, which for so few is quicker than all at once."""
    return (matrix @ np.ascontiguousarray(vectors)[..., None])[..., 0]
