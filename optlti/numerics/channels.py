"""Chosen entries of the sequences left·Aᵏ·right, each of which is sound on its own."""

import numpy as np

from optlti.core.checks import Array
from optlti.numerics.powers import Powers
from optlti.numerics.spill import SpillError
from optlti.numerics.triangular import Triangular

#: The share of an entry's own height by which two roundings of it may differ; and the share of the
#: sides, below which a difference is no amplified one.
_AGREED, _PLAIN = 3e-9, 1e-10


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
            sides = abs(powers.left).max() * abs(powers.right).max()
            if (changes > _AGREED * self._heights + _PLAIN * sides).any():
                raise SpillError
        return found

    def _of(self, powers: Powers, times: Array) -> Array:
        return np.concatenate([h[:, :, self._row, self._column].mT for h in powers.at(times)], -1)
