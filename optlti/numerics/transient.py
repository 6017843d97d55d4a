"""The peak of f(k) = ‖left · Aᵏ · right‖ and its last excess over a level, by branch and bound.

Time is cut into octaves [2ʲ, 2ʲ⁺¹], out to where no energy is left. A stretch [a, a + 2N] is
dropped once a bound shows that it cannot matter, and halved otherwise. With X = left·Tᵃ,
S = T² − I and the Gramian W = Σ T²ⁱ·right·(T²ⁱ·right)ᴴ over i < N, the bounds on its square are

    (max(f(a), f(a + 2N)) + √((N³/48 + N/24)·trace(X S² W (X S²)ᴴ)))²    near a crest,
    min(trace(X W Xᴴ), (Σ cᵢ|poleᵢ|ᵃ)²)                                  where the response rings.

Even and odd k are searched apart, which makes a pole near −1 as smooth as one near 1. The cost
is about log k products, and a horizon is never guessed.
"""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from optlti.core.checks import Array
from optlti.core.progress import progress
from optlti.numerics.norms import energies, spectral_norms
from optlti.numerics.powers import WORKSPACE, Powers

#: The most stretches that one search may halve.
MAX_STRETCHES = 100_000_000

#: A system is followed to the end while it is within this share of the best of the batch.
_CONTENDS = 1 - 1e-9


def overflow() -> OverflowError:
    """Return the refusal of a response that floats cannot hold."""
    return OverflowError("The transient exceeds 1e308; rescale the states.")


def still_rings(steps: int) -> ValueError:
    """Return the refusal of a search that has used up its steps."""
    return ValueError(
        f"The response still rings after {steps:,} trial steps, so its peak or settling time "
        "can't be proved. `rate` gives its decay."
    )


@dataclass
class _Stretches:
    """Stretches of 2^level ticks: whose each is, its start, X there, and f at both ends."""

    level: Array
    owner: Array
    octave: Array
    start: Array
    rows: Array
    ends: Array

    def __getitem__(self, index: Array) -> "_Stretches":
        return _Stretches(*(part[index] for part in vars(self).values()))


class Transient:
    """The search over k for a batch of stable systems.

    With ``together=True`` they are the modes of one trajectory, and f adds them in squares.
    """

    def __init__(self, powers: Powers, together: bool = False) -> None:
        self._powers, self._shape = powers, (1, -1) if together else (-1, 1)
        sizes = [abs(side).max() or 1.0 for side in (powers.left, powers.right)]
        #: The size of the two sides, which is taken out so that no square overflows.
        self._unit = float(sizes[0] * sizes[1])
        self._left = self._grouped(powers.left / sizes[0])
        self._right = self._grouped(powers.right / sizes[1])
        self._count, self._ladder = len(self._left), np.empty(0)

    def peak(self, tolerance: float = 1e-13) -> tuple[Array, Array]:
        """Return max f and the first time at which it is reached, for each system."""
        return self.profile(0.0, 0.0, None, tolerance)[:2]

    def profile(
        self, after: float, level: float, wanted: Array | None, tolerance: float = 1e-13
    ) -> tuple[Array, Array, Array]:
        """Return the peak of f from the time `after` on, its time, and a bound in each octave.

        `wanted` marks the octaves to search, by system; the last one runs on for ever. A bound is
        at most halfway from the truth up to `level`, or up to the highest peak. A system that
        stays below that gets no true peak.
        """
        peaks, ticks = np.zeros((2, self._count))
        seen, bounds = np.zeros((2, self._count, 1 if wanted is None else wanted.shape[1]))
        level, last = level / self._unit, seen.shape[1] - 1

        def record(part: _Stretches, at: Array, values: Array) -> None:
            np.maximum.at(seen, (part.owner, np.minimum(part.octave, last)), values)
            order = np.lexsort((-at, values))
            order = order[values[order] > peaks[part.owner[order]] * (1 + 4e-16)]
            peaks[part.owner[order]], ticks[part.owner[order]] = values[order], at[order]

        def bar(part: _Stretches) -> Array:
            own, top = seen[part.owner, np.minimum(part.octave, last)], max(level, peaks.max())
            least = _CONTENDS * top if wanted is None else (own + top) / 2
            return np.maximum(least, own * (1 + tolerance))

        for owner, octave, bound in self._search(record, bar, after, level, wanted, False):
            np.maximum.at(bounds, (owner, np.minimum(octave, last)), bound)
        bounds = np.maximum(bounds, seen)
        return peaks * self._unit, after + ticks * self._powers.tick, bounds * self._unit

    def settling(self, level: float, after: float = 0.0) -> Array:
        """Return the first time from which f stays within `level`, for each system.

        A system that settles well before another, or before `after`, may get an earlier time.
        """
        settled, level, after = np.zeros(self._count), level / self._unit, after / self._powers.tick

        def record(part: _Stretches, at: Array, values: Array) -> None:
            np.maximum.at(settled, part.owner[values > level], at[values > level] + 1)

        def bar(part: _Stretches) -> Array:
            latest = max(settled.max(), after)
            known = np.maximum(settled[part.owner] * (1 + 1e-15), _CONTENDS * latest)
            return np.where(part.start + 2.0**part.level > known, level, np.inf)

        deque(self._search(record, bar, 0.0, level, None, latest_first=True), maxlen=0)
        return settled * self._powers.tick

    def _search(
        self,
        record: Callable[[_Stretches, Array, Array], None],
        bar: Callable[[_Stretches], Array],
        after: float,
        floor: float,
        wanted: Array | None,
        latest_first: bool,
    ) -> Iterator[tuple[Array, Array, Array]]:
        """Show `record` every value of f that may exceed the `bar` of its stretch.

        Yield the owner, the octave and the bound of the stretches that are ruled out.
        """
        with np.errstate(over="ignore", invalid="ignore"), progress(None, "transient") as shown:
            offset = np.ceil(after / self._powers.tick)
            if not len(self._ladder):
                self._climb(floor or 1e-30)
            whole = self._octaves(self._grouped(self._powers.advanced(offset, self._left)), wanted)
            record(whole, whole.start, whole.ends[:, 0])
            stack, halved = [whole], 0
            while stack:
                part = stack.pop()
                if part.rows.size > WORKSPACE // 16 and len(part.owner) > 1:
                    order = np.argsort(part.start if latest_first else part.ends.max(axis=1))
                    stack += [part[half] for half in np.array_split(order, 2)]
                    continue
                part = part[part.level > 1]
                bound, limit = self._bound(part), bar(part)
                # Past second order, these are worth their set-up only in a long search.
                if part.rows.shape[-1] <= 2 or halved > 200 + 20 * self._count:
                    bound = np.fmin(bound, self._envelope(part, offset))
                dropped = bound <= limit
                yield part.owner[dropped], part.octave[dropped], bound[dropped]
                part = part[~dropped]
                if len(part.owner):
                    stack.append(self._halve(part, record))
                shown.update(len(part.owner))
                if (halved := halved + len(part.owner)) > MAX_STRETCHES:
                    raise still_rings(MAX_STRETCHES)

    def _octaves(self, left: Array, wanted: Array | None) -> _Stretches:
        """Return the octaves of each system, for even and for odd k."""
        first = self._powers.first_level
        phases = np.array([left] if self._powers.continuous else [left, left @ self._ladder[0]])
        shape = len(self._ladder) - first + 1, *phases.shape[:2]
        octave, phase, owner = np.indices(shape).reshape(3, -1)
        kept, each = octave < shape[0] - 1, shape[1] * shape[2]
        if wanted is not None:
            kept &= wanted[owner, np.minimum(octave, wanted.shape[1] - 1)]
        needed, level = kept | np.roll(kept, each), first + np.maximum(octave - 1, 0)
        rows, later = phases[phase[needed], owner[needed]], needed & (octave > 0)
        rows = rows.astype(np.result_type(rows, self._ladder))
        rows[later[needed]] = rows[later[needed]] @ self._ladder[level[later], owner[later]]
        values = np.zeros(len(kept))
        values[needed] = self._values(owner[needed], rows)
        if not np.isfinite(values).all():
            raise overflow()
        start = np.where(octave, 2.0**level, 0) + phase
        ends, rows = np.column_stack([values, np.roll(values, -each)]), rows[kept[needed]]
        return _Stretches(level[kept], owner[kept], octave[kept], start[kept], rows, ends[kept])

    def _climb(self, floor: float) -> None:
        """Take powers and Gramians up to a level from which f stays far below `floor`."""
        powers = self._powers
        gramians = powers.gramians(powers.last_level(1e-6), self._right, stride=1)
        reach = np.sqrt(np.einsum("sii", gramians[-1]).real.sum()) * self._left[0].size ** 2
        reach *= 1 + abs(powers.power(0)).max()
        top = powers.last_level(np.clip(np.nan_to_num(1e-3 * floor / (1 + reach)), 1e-320, 1e-6))
        self._ladder = self._grouped(powers.ladder(top), 1)
        self._gramians = self._grouped(gramians, 1)
        self._step = self._grouped(np.asarray(powers.increment()))
        self._bend = self._step @ self._step

    def _gramian(self, part: _Stretches) -> Array:
        return self._gramians[np.minimum(part.level, len(self._gramians) - 1), part.owner]

    def _halve(
        self, part: _Stretches, record: Callable[[_Stretches, Array, Array], None]
    ) -> _Stretches:
        level = part.level - 1
        rows, start = part.rows @ self._ladder[level, part.owner], part.start + 2.0**level
        middle = self._values(part.owner, rows)
        record(part, start, middle)
        halves = (
            (level, level), (part.owner,) * 2, (part.octave,) * 2, (part.start, start),
            (part.rows, rows), (part.ends, part.ends),
        )  # fmt: skip
        both = _Stretches(*map(np.concatenate, halves))
        both.ends[: len(middle), 1] = both.ends[len(middle) :, 0] = middle
        return both

    def _bound(self, part: _Stretches) -> Array:
        N = 2.0 ** (part.level - 1)
        size = part.ends.max(axis=1)
        unit = np.where(size > 1e-100, 1, size + 1e-280)  # so that no square underflows
        bent = part.rows @ self._bend[part.owner] * (N * N)[:, None, None, None]
        energy = energies(bent / unit[:, None, None, None], self._gramian(part)).sum(axis=-1)
        return size + unit * np.sqrt(energy / N * (1 / 48 + 1 / 24 / N / N))

    def _envelope(self, part: _Stretches, offset: float) -> Array:
        sizes, logs = (
            x.reshape(*self._shape, x.shape[-1])[part.owner]
            for x in (self._powers.amplitudes, self._powers.logs.real)
        )
        terms = sizes / self._unit * np.exp(logs * (offset + part.start)[:, None, None])
        bound = np.hypot.reduce(terms.sum(axis=-1), axis=-1)
        if np.isfinite(bound).all():
            return bound
        energy = energies(part.rows, self._gramian(part)).sum(axis=-1)
        return np.fmin(bound, np.maximum(np.sqrt(energy + 1e-290), part.ends[:, 1]))

    def _values(self, owner: Array, rows: Array) -> Array:
        responses = self._powers.rounded(rows @ self._right[owner])
        return np.hypot.reduce(spectral_norms(responses), axis=-1)

    def _grouped(self, batch: Array, leading: int = 0) -> Array:
        return batch.reshape(*batch.shape[:leading], *self._shape, *batch.shape[-2:])
