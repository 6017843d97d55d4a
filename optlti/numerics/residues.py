"""A response as a sum over its poles, from the eigenvectors of a batch of triangles."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from optlti.core.checks import Array
from optlti.numerics.triangular import Triangular, substituted


class Residues:
    """The residues of rows·Tᵏ·columns, for any rows and columns."""

    def __init__(self, form: Triangular) -> None:
        self.form = form

    @cached_property
    def slack(self) -> float:
        """The share of a residue that covers its rounding, and the error that it leaves out."""
        if self.form.error is None:
            return 1e-6
        return float(np.clip(3e3 * self.form.sensitivity().max(), 1e-6, 1e-2))

    @cached_property
    def merged(self) -> Array:
        """Marks the systems with two poles that are too close to be told apart."""
        poles = self.form.poles.values
        near = abs(poles[:, None] - poles[..., None]) <= 1e-9 * abs(poles[:, None])
        return near.sum(axis=(1, 2)) > poles.shape[-1]

    @cached_property
    def are_good(self) -> bool:
        """Whether one system has good eigenvectors. The last one alone may show that it has not."""
        if self.merged.item():
            return False
        (T,), (poles,) = self.form.in_complex().T, self.form.poles.values
        with np.errstate(all="ignore"):
            last = substituted(T[:-1, :-1], poles[-1] - poles[:-1, None], T[:-1, -1:])
        return bool(abs(last).max() < 1e8 and np.isfinite(self._eigenvectors[0]).all())

    @cached_property
    def _eigenvectors(self) -> tuple[Array, Array]:
        """The eigenvectors of each T as columns, and their inverse; NaN where two poles merge."""
        n = self.form.T.shape[-1]
        identity = np.zeros(self.form.T.shape) + np.eye(n)
        form = replace(self.form, basis=identity, inverse=identity, error=None).in_complex()
        with np.errstate(all="ignore"):
            vectors = np.linalg.eig(form.T)[1]  # of a triangle, they are in its order
            vectors /= np.diagonal(vectors, 0, 1, 2)[:, None]
            spoilt = ~(abs(vectors).max(axis=(1, 2)) < 1e100) | self.merged
            inverse = np.linalg.inv(np.where(spoilt[:, None, None], identity, vectors))
            # Long eigenvectors cancel each other, and spoil the amplitudes of the rest.
            spoilt |= (abs(vectors).max(axis=(1, 2)) * abs(inverse).max(axis=(1, 2)) > 1e8) & (
                n > 2
            )
            vectors[spoilt] = inverse[spoilt] = np.nan
            return form.basis @ vectors, inverse @ form.inverse

    def by_pole(self, rows: Array, columns: Array) -> tuple[Array, Array]:
        """Return the row and the column, by pole, whose product is a residue of rows·Tᵏ·columns."""
        vectors, inverse = self._eigenvectors
        with np.errstate(all="ignore"):
            return (rows @ vectors).mT, inverse @ columns

    def amplitudes(self, rows: Array, columns: Array, is_real: bool) -> Array:
        """Return the c with ‖rows·Tᵏ·columns‖ ≤ Σ cᵢ|poleᵢ|ᵏ, which is tight for one ringing pair.

        They are infinite where two poles are too close to be told apart.
        """
        poles, slack = self.form.poles.values, np.array(self.slack)
        with np.errstate(all="ignore"):
            if poles.shape[-1] == 2 and self.form.error is None:
                # A search has to step through the time that the slack takes to decay.
                slack = 1e-13 + 1e-15 * abs(poles).max(axis=1, keepdims=True) / abs(np.diff(poles))
            sizes = (1 + slack) * math.prod(
                _real_norms(side) if is_real else np.linalg.norm(side, axis=-1)
                for side in self.by_pole(rows, columns)
            )
        return np.where(np.isfinite(sizes).all(axis=-1, keepdims=True), sizes, np.inf)


def _real_norms(rows: Array) -> Array:
    """Return the largest norm that the real part of each row takes as its phase turns."""
    return np.sqrt(((abs(rows) ** 2).sum(axis=-1) + abs((rows**2).sum(axis=-1))) / 2)
