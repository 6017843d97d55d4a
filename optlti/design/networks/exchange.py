"""The search for the best few choices: greedy, and then exchanges of one for another."""

import math
from collections.abc import Iterable
from itertools import combinations
from typing import NamedTuple

import numpy as np

from optlti.core.progress import Bar
from optlti.design.networks.candidates import Choice
from optlti.design.networks.updates import Updates

#: About this many nanoseconds go to trying every set, or else to further starts.
_EFFORT = 4e8

_MOST_STARTS, _MOST_SWEEPS = 32, 25


class Outcome(NamedTuple):
    """A set of choices, with the modes that it leaves unstable and its variance. Less is better."""

    unstable: int
    variance: float
    chosen: tuple[Choice, ...]

    def beats(self, other: "Outcome") -> bool:
        """Return whether it is better by more than rounding."""
        return (self.unstable, self.variance + 1e-9 * abs(self.variance)) < other[:2]


class Exchange:
    """Choices among `total` candidates. A pass scores them all as the next one."""

    def __init__(self, updates: Updates, total: int, bar: Bar) -> None:
        self._updates, self._total, self._bar = updates, total, bar
        self._passes = _EFFORT / updates.cost
        self._known: dict[frozenset[Choice], Outcome] = {}

    def is_exhaustive(self, count: int) -> bool:
        """Return whether `best` tries every set of this size."""
        return math.comb(self._total, count - 1) <= max(1, self._passes)

    def best(self, count: int) -> Outcome:
        """Return the best set that is found of this size, or else the largest stable one.

        If no set is stable, return the least unstable one.
        """
        found = self._of_size(count)
        if not found.unstable:
            return found
        greedy = [self._next(())]
        while len(greedy) < count - 1:
            greedy.append(self._next(greedy[-1].chosen))
        fewer = None
        for size in range(max((len(x.chosen) for x in greedy if not x.unstable), default=1), count):
            if (larger := self._of_size(size)).unstable:
                break
            fewer = larger
        return fewer or found

    def _of_size(self, count: int) -> Outcome:
        if self.is_exhaustive(count):
            everything = [x.chosen[0] for x in self._ranked((), self._total)] if count > 1 else []
            return _first_best(map(self._next, combinations(everything, count - 1)))
        starts = int(np.clip(self._passes / (2 * count), 1, _MOST_STARTS))
        return _first_best(self._grown(start, count) for start in self._ranked((), starts))

    def _grown(self, found: Outcome, count: int) -> Outcome:
        while len(found.chosen) < count:
            found = self._next(found.chosen)
        # Each choice in turn, the oldest first, makes way for the best one given the others.
        settled = 1
        for _ in range(_MOST_SWEEPS * count):
            if settled >= count:
                break
            oldest, *rest = found.chosen
            if (other := self._next(tuple(rest))).beats(found):
                found, settled = other, 1
            else:
                found, settled = found._replace(chosen=(*rest, oldest)), settled + 1
        return found

    def _next(self, chosen: tuple[Choice, ...]) -> Outcome:
        if (key := frozenset(chosen)) not in self._known:
            self._known[key] = self._ranked(chosen, 1)[0]
        found = self._known[key]
        return found._replace(chosen=(*chosen, found.chosen[-1]))

    def _ranked(self, chosen: tuple[Choice, ...], most: int) -> list[Outcome]:
        """Return the best few sets that have one more choice."""
        found = []
        with np.errstate(all="ignore"):  # for what is barred, or on the boundary
            for batch, unstable, J in self._updates.after(chosen):
                barred = batch.barred(chosen)
                unstable += ~np.isfinite(J)
                np.putmask(unstable, barred, np.iinfo(unstable.dtype).max)
                np.putmask(J, np.isnan(J), np.inf)
                if most == 1:
                    least = np.flatnonzero(unstable == unstable.min())
                    places = least[[J[least].argmin()]]
                else:
                    places = np.lexsort((J, unstable))[:most]
                found += [
                    Outcome(int(unstable[k]), float(J[k]), (*chosen, batch.choice(k)))
                    for k in places[~barred[places]].tolist()
                ]
        self._bar.update()
        return sorted(found)[:most]


def _first_best(outcomes: Iterable[Outcome]) -> Outcome:
    best, *others = outcomes
    for other in others:
        best = other if other.beats(best) else best
    return best
