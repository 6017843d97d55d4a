"""A method between its start and its iterate, scaled for the inequality of the peak."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from optlti.certificates.coordinates import Normalized
from optlti.core.checks import Array
from optlti.numerics.exact import rational


@dataclass(frozen=True, eq=False)
class Course:
    """What a peak is about, in exact coordinates where the first state and step are near 1.

    Attributes
    ----------
    method : Normalized
    error : float
        The relative error of the gradients.
    starts : ndarray
        The first state is this times a stack of vectors whose squared lengths sum to 1.
    rows : ndarray
        They read x₀, x₁, … from the first state, up to the last that no gradient reaches.
    """

    method: Normalized
    error: float
    starts: Array
    rows: Array

    @classmethod
    def of(cls, method: Normalized, error: float, row: Array, starts: Array) -> Self:
        """Take the iterate's row and the starts from the algorithm's own coordinates."""
        n = method.order
        method = method.counted_in(rational(_length(method.error_input[:n]) or 1))
        starts = method.basis @ starts
        size = rational(max(_length(starts), _length(method.matrix[n, :n] @ starts)) or 1)
        rows = [row @ method.axes * size]
        while len(rows) < n and rows[-1] @ method.error_input[:n] == 0:
            rows.append(rows[-1] @ method.matrix[:n, :n])
        return cls(method, error, starts / size, np.array(rows))

    @property
    def lag(self) -> int:
        """The last step that no gradient reaches."""
        return len(self.rows) - 1

    @property
    def output_gain(self) -> float:
        """The furthest iterate of a unit state, which is a first guess at the peak."""
        return _length(self.rows[-1])

    @property
    def early(self) -> Array:
        """The exact worst ‖x_k‖² up to that step, which is the same on every f."""
        return ((self.rows @ self.starts) ** 2).sum(axis=1)


def _length(entries: Array) -> float:
    return float(np.hypot.reduce(abs(entries.astype(float)).ravel()))
