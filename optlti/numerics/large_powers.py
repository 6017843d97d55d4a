"""The powers of one large triangle, without the entries and the squarings that do not matter."""

import math
from functools import cached_property

import numpy as np

from optlti.core.checks import Array
from optlti.numerics import strips
from optlti.numerics.powers import Powers
from optlti.numerics.triangular import Triangular

#: By degree, the largest ‖tT‖ at which the series of e^{tT} − I is complete to rounding.
_REACH = {3: 2.0**-18, 6: 2.0**-8, 9: 2.0**-4}

#: Holds the place of a power that has not been wanted yet.
_SKIPPED = np.empty(0)


class LargePowers(Powers):
    """Short continuous times come from a series, each when it is wanted.

    That would lose the far entries of a sparse T, which a response may consist of.
    """

    def __init__(
        self, form: Triangular, left: Array, right: Array, coarse: bool, watched: bool = True
    ) -> None:
        identity, self._needs_far_entries = np.eye(form.T.shape[-1]), True
        self.is_identity = np.array_equal(left, identity), np.array_equal(right, identity)
        super().__init__(form, left, right, coarse=coarse, watched=watched)

    def drop_far_entries(self) -> float:
        """Let the `Strips` of a large T drop a share of each row, and return it.

        That changes a tick by far less than the slowest pole does, even in the user's units.
        """
        if isinstance(self._highest[0], strips.Strips):
            spread = float(abs(self.form.basis).max()) * float(abs(self.form.inverse).max())
            self._needs_far_entries = False
            self._start_ladder(1e-28 * np.clip(-self.logs.real.max(), 0, 1) / spread / spread)
        return self._share

    @cached_property
    def stride(self) -> int:
        """The ticks between smooth samples: two if a pole near −1 sets even and odd ones apart."""
        values = self.form.poles.values
        alternates = ((values.real < 0) & (abs(values) > 0.5)).any()
        return 2 if self.continuous or alternates or self.form.error is not None else 1

    def difference(self) -> Array:
        """Return T to the power `stride`, less the identity."""
        if self.stride == 2:
            return self.increment()
        values = self.form.poles.values
        less = np.where(values.real < 0, values - 1, np.expm1(self.logs))
        return strips.with_diagonal(self.power(0) * 1, self._diagonal(less))

    def _start_ladder(self, share: float) -> None:
        super()._start_ladder(share)
        self._terms: list[Array] = []
        T, is_large = self.form.T, isinstance(self._ladder[0], strips.Strips)
        if self._needs_far_entries and 8 * np.count_nonzero(T) < T.size:
            is_large = False
        #: Whether the next level that is wanted starts the series.
        self._is_due = is_large and self.continuous and self.form.error is None

    def power(self, level: int) -> Array:
        if self._is_due and level:
            self._is_due = False
            self._skip()
        if level < len(self._ladder) and self._ladder[level] is _SKIPPED:
            self._ladder[level] = self._by_series(level)
        return super().power(level)

    def _corrected(self, power: Array, error: Array | None) -> Array:
        """An error would fill the triangle. That of a short time only counts in the longer ones."""
        is_slight = error is not None and self._share and np.linalg.norm(error) < 1e-12
        return super()._corrected(power, None if is_slight else error)

    def _skip(self) -> None:
        """Start the ladder as high as the series reaches.

        The norms of a square and a cube bound the later terms, after Al-Mohy and Higham, "A new
        scaling and squaring algorithm for the matrix exponential".
        """
        X = strips.held(self.form.T * self.tick, self._share)
        self._terms = [X, square := X @ X, square @ X]
        ones = np.ones((1, X.shape[-1], 1))
        self._speed = max((abs(self._terms[k - 1]) @ ones).max() ** (1 / k) for k in (2, 3))
        if 0 < self._speed < _REACH[9] / 2:
            top = min(math.floor(math.log2(_REACH[9] / self._speed)), self.first_level + 8)
            self._ladder += [_SKIPPED] * (top - 1) + [self._by_series(top)]
            self._highest = self._ladder[-1], None

    def _by_series(self, level: int) -> Array:
        """Take three terms to a product, after Paterson and Stockmeyer."""
        t = 2.0**level
        degree = next((d for d, reach in _REACH.items() if t * self._speed <= reach), 9)

        def three(first: int) -> Array:
            a, b, c = (x * (t**k / math.factorial(k)) for k, x in enumerate(self._terms, first))
            return a + b + c

        total = three(degree - 2)
        for first in range(degree - 5, 0, -3):
            total = three(first) + self._terms[2] @ total
        return strips.with_diagonal(total, self._diagonal(np.exp(t * self.logs)))
