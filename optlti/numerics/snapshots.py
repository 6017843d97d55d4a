"""The matrices left·Aᵏ·right of one large system, held as compactly as their time allows.

Early on, those of a chain are bands. Later, those of most systems have a low rank. So an octave may
start from a few orthogonal combinations of the rows left·Tᵏ, and a few random ones of what those
leave out. The first bound the norm from below ever after. Together they bound it from above, except
once in 10¹² times.
"""

import math
import weakref
from collections.abc import Callable
from functools import cached_property, lru_cache, reduce
from typing import TypeVar, cast

import numpy as np

from optlti.core.checks import Array
from optlti.numerics import strips
from optlti.numerics.large_norms import DenseNorm
from optlti.numerics.large_powers import LargePowers
from optlti.numerics.strips import Strips

#: How many random rows stand for what is left out, and the factor that makes them a bound.
PROBES, _SAFETY = 16, 2.0

#: The same for all the rows, in a bound on an energy. It fails once in 10¹¹ times.
_SKETCH, _SKETCH_SAFETY = 64, 2.2 / 8

#: The share of a norm that may be left out. It changes that norm by its square.
_LEFT_OUT = 3e-8

#: Fewer rows than this are not worth combining.
FEWEST = 100


Result = TypeVar("Result")


def recent(method: Callable[[int, int], Result], count: int | None) -> Callable[[int, int], Result]:
    """Cache a method without keeping its object, and all the matrices of that, alive."""
    weak = weakref.WeakMethod(method)
    return lru_cache(count)(lambda tick, origin: cast(Callable[..., Result], weak())(tick, origin))


class Snapshots:
    """The response at whole ticks, as `norm` holds it."""

    #: A norm need not be accurate below this floor, or below this share of its octave's largest.
    floor, depth = 0.0, 1e-3

    #: Whether the response is large at first, as that of a state is.
    _sees_near_entries = True

    def __init__(self, powers: LargePowers, norm: DenseNorm) -> None:
        self.powers, self.norm = powers, norm
        #: Whether each side of the response is the identity.
        self.is_identity = norm.own_sides or powers.is_identity
        #: Whether an octave may start from fewer rows.
        self.thins = not norm.own_sides and len(powers.left) == 1 and len(powers.left[0]) >= FEWEST
        #: The highest floor that the depth has set. It is below the peak.
        self.below_peak = 0.0
        self._start_afresh()

    def _start_afresh(self) -> None:
        powers = self.powers
        share = powers.drop_far_entries() if self._sees_near_entries else 0.0
        self.left, self.right = (strips.held(x, share) for x in (powers.left, powers.right))
        # A full side is turned into a triangle, unless the response is its real part.
        is_free = not self.norm.own_sides and np.iscomplexobj(powers.left) != powers.is_real
        if isinstance(powers.power(0), Strips) and is_free:
            if not isinstance(self.left, Strips):
                powers.left = np.asarray(np.linalg.qr(powers.left, mode="r"))
                self.left = strips.held(powers.left, share)
            if not isinstance(self.right, Strips):
                flipped = np.asarray(np.linalg.qr(powers.right.mT[..., ::-1], mode="r"))
                powers.right = flipped[..., ::-1, ::-1].mT.copy()
                self.right = strips.held(powers.right, share)
        #: Whether each side is the identity in the coordinates of T too.
        self._is_bare = [
            np.array_equal(x[0], np.eye(x.shape[1])) and len(x) == 1
            for x in (powers.left, powers.right)
        ]
        #: By level, the rows that an octave starts from, if they are fewer than all.
        self._starts: dict[int, Array | None] = {}
        self._rows, self._held = recent(self._new_rows, 12), recent(self._new_held, 12)

    def rows(self, tick: int) -> Array:
        """Return left·Tᵏ, or rows that stand for it."""
        return self._rows(tick, self._origin(tick))

    def is_thinned(self, tick: int) -> bool:
        """Return whether the octave of a tick starts from fewer rows."""
        return self._origin(tick) > 0

    def sketched(self, tick: int) -> Array:
        """Return a few rows that have more energy than all."""
        if len(rows := self.rows(tick)) > 1 or rows.shape[1] < 4 * _SKETCH:
            return rows
        return self._sketch[..., : rows.shape[1]] @ rows

    @cached_property
    def _sketch(self) -> Array:
        return np.random.default_rng(1).normal(0, _SKETCH_SAFETY, (1, _SKETCH, self.left.shape[1]))

    def held(self, tick: int, start: int) -> Array:
        """Return the response, in the rows of an earlier `start`."""
        return self._held(tick, self._origin(start))

    def reaches(self, matrix: Array, direction: Array, least: float) -> bool:
        """Return whether the true norm is `least` too, given the `strongest` direction."""
        if not (self.thins and len(matrix) == 1 and matrix.shape[1] < self.left.shape[1] and least):
            return True
        sure = matrix[0, :-PROBES] @ direction / least
        return bool(np.linalg.norm(sure) >= np.linalg.norm(direction) * (1 - 2e-15))

    def ticks(self, when: Array) -> list[int]:
        """Return times in whole ticks, which may first be shortened for that."""
        tick, ticks = self.powers.tick, self.powers.ticks(when)
        if tick != self.powers.tick:
            self._start_afresh()
        return list(map(int, ticks))

    def norm_at(self, tick: int) -> float:
        """Return the norm, from fewer rows if they are shown to be enough."""
        value, direction = self.norm.strongest(matrix := self.held(tick, tick))
        if self.reaches(matrix, direction, value * (1 - 1e-12)):
            return value
        return self.norm.strongest(self._held(tick, 0))[0]

    def _new_rows(self, tick: int, origin: int) -> Array:
        if lowest := (tick - origin) & (origin - tick):
            power = self.powers.power(lowest.bit_length() - 1)
            is_first = tick == lowest and self._is_bare[0]
            return power if is_first else self._rows(tick - lowest, origin) @ power
        start = self._starts.get(origin.bit_length() - 1)
        return self.left if start is None else start

    def _new_held(self, tick: int, origin: int) -> Array:
        rows = self._rows(tick, origin)
        return self.norm.held(self.powers.rounded(rows if self._is_bare[1] else rows @ self.right))

    def _origin(self, tick: int) -> int:
        """Return the start of a tick's octave if that has fewer rows, and else zero."""
        if not (self.thins and (level := tick.bit_length() - 1) >= 2):
            return 0
        if level not in self._starts:
            self._starts[level] = self._thinned(level)
        return 0 if self._starts[level] is None else 1 << level

    def _thinned(self, level: int) -> Array | None:
        """Return the rows that span what random states come to, at five times of an octave.

        Each image shows what those before it miss, after Halko, Martinsson and Tropp, "Finding
        structure with randomness".
        """
        powers, (count, n), rng = self.powers, self.left.shape[1:], np.random.default_rng(0)
        earlier = [len(x[0]) for k, x in self._starts.items() if k < level and x is not None]
        most = min(count // 2, 2 * n // 5, *(3 * size // 2 for size in earlier))
        if (powers.logs.real * 2.0**level > math.log(_LEFT_OUT)).sum() + PROBES > most:
            return None
        starts = (self.right @ x for x in rng.random((5, 1, self.right.shape[2], most)) - 0.5)
        states = reduce(lambda x, added: powers.power(level - 2) @ x + added, starts)
        (images,) = powers.rounded((rows := self._rows(1 << level, 0)) @ states) * math.sqrt(12)
        if not np.isfinite(images).all():
            return None
        Q, R = np.linalg.qr(images)
        floor = max(self.floor, deep := self.depth * abs(R[0, 0]))
        self.below_peak = max(self.below_peak, deep)
        kept = np.flatnonzero(abs(R.diagonal()) > _LEFT_OUT * floor).max(initial=0) + 1
        if kept + PROBES > most:
            return None
        Q, probes = Q[:, :kept], rng.normal(0, _SAFETY, (PROBES, count))
        return np.vstack([Q.conj().T, probes - probes @ Q @ Q.conj().T])[None] @ rows
