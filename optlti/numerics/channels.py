"""Chosen entries of the sequences left·Aᵏ·right, each of which is sound on its own."""

import numpy as np

from optlti.core.checks import Array
from optlti.numerics.powers import Powers
from optlti.numerics.spill import AGREED, SpillError, size_of_sides
from optlti.numerics.triangular import Triangular

#: The share of the sides below which a difference between two roundings is no amplified one.
_PLAIN = 1e-10


class Channels:
    """The rows and columns that no (output, input) pair names are left out of every product."""

    def __init__(self, form: Triangular, left: Array, right: Array, pairs: Array) -> None:
        (rows, self._row), (columns, self._column) = (
            np.unique(side, return_inverse=True) for side in pairs.T
        )
        self._powers = Powers(form, left[:, rows], right[..., columns])
        self._heights = np.zeros(len(pairs))

    def at(self, times: Array) -> Array:
        """Return the entries, with the axes (system, pair, time)."""
        powers = self._powers
        found = self._of(powers, times)
        # The watch on the powers sees only the largest entry.
        if len(self._heights) > 1 and powers.watch and powers.watch.is_exposed:
            self._heights = np.fmax(self._heights, abs(found[0]).max(axis=1))
            changes = abs(found - self._of(powers.watch.twin(powers), times))[0].max(axis=1)
            if (changes > AGREED * self._heights + _PLAIN * size_of_sides(powers)).any():
                raise SpillError
        return found

    def _of(self, powers: Powers, times: Array) -> Array:
        return np.concatenate([h[:, :, self._row, self._column].mT for h in powers.at(times)], -1)
