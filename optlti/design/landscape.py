"""The points of a family, ranked and measured by a surrogate."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import TypeAlias

import numpy as np

from optlti.core.checks import Array
from optlti.core.progress import Bar
from optlti.design.family import Family, Point, Rank
from optlti.design.peaks import SETTLED
from optlti.design.surrogate import Surrogate

#: The rank of a point at which the factory or an analysis refuses.
REFUSED: Rank = (99, 0.0)

#: More than the logarithm of any settling time exceeds that of its bound from the rate.
_BEHIND = 20

Levels: TypeAlias = Mapping[str, float]

#: A figure, its level, and whether that is strict.
Target: TypeAlias = tuple[str, float, bool]


class Landscape:
    """The points of a family as a surrogate sees them."""

    def __init__(self, family: Family, surrogate: Surrogate, shown: Bar) -> None:
        self.family, self.surrogate, self._shown = family, surrogate, shown
        self._points: dict[bytes, Point] = {}
        self._age = 0
        #: The first refusal, which is the answer if every point is refused.
        self.refusal: Exception | None = None

    def at(self, x: Array) -> Point:
        """Return the point at x; the latest ones are kept."""
        if self._is_stale():
            self.forget()
        if (key := x.tobytes()) not in self._points:
            if len(self._points) > 20:
                del self._points[next(iter(self._points))]
            self._points[key] = Point(self.family, x)
            self._shown.update()
        return self._points[key]

    def forget(self) -> None:
        """Drop what a surrogate worked out before it was corrected."""
        self._points.clear()
        self._age = self.family.factory.shared.age

    def _is_stale(self) -> bool:
        """Return whether the figures have been refined, which no difference quotient may see."""
        return self._age != self.family.factory.shared.age

    def rank(self, x: Array, objective: str, levels: Levels) -> Rank:
        """Judge a point. The limits come cheapest first, and one that is broken spares the rest."""
        point = self.at(x)
        try:
            for index, (name, level) in enumerate(levels.items()):
                if name == "rate" and self.family.keeps_rate:
                    continue
                if not self.surrogate.slack(point, name, level)[0].min() >= 0:
                    return len(levels) - index, self._figure(point, name)
            return 0, self._figure(point, objective)
        except (ValueError, OverflowError) as error:
            self.refusal = self.refusal or error
            return REFUSED

    def ranks(self, points: Array, objective: str, levels: Levels) -> list[Rank]:
        """Judge the points of a scan.

        A long settling time is slow to find. So the fastest points come first, and one whose rate
        shows it to be far behind the best is ranked by that alone, after the others.
        """
        if objective != "settling":
            return [self.rank(x, objective, levels) for x in points]
        found, least = [self.rank(x, "rate", levels) for x in points], math.inf
        for i in sorted(range(len(points)), key=found.__getitem__):
            if not found[i][0] and (growth := found[i][1]) < 0:
                bound = math.log(math.log(SETTLED) / growth)
                found[i] = 0, bound + _BEHIND
                if bound < least + 1:
                    found[i] = self.rank(points[i], objective, levels)
                    least = least if found[i][0] else min(least, found[i][1])
        return found

    def _figure(self, point: Point, name: str) -> float:
        return float(self.surrogate.pieces(point, name).max())

    def slack(self, x: Array, targets: list[Target]) -> tuple[Array, Array] | None:
        """Return all the conditions at a point with their sizes, or None if it has no figures."""
        found = self._slack(x, targets)
        return self._slack(x, targets) if self._is_stale() else found

    def _slack(self, x: Array, targets: list[Target]) -> tuple[Array, Array] | None:
        point, surrogate = self.at(x), self.surrogate
        own = np.arcsinh(self.family.slack(x))
        must_be_stable = not self.family.keeps_rate and any(name != "rate" for name, *_ in targets)
        with suppress(ValueError, OverflowError):
            if must_be_stable and not surrogate.slack(point, "rate", 0)[0].min() > 0:
                return None
            if any(surrogate.is_hopeless(point, *target[:2]) for target in targets):
                return None
            found = [surrogate.slack(point, *target) for target in targets]
            values, sizes = map(np.concatenate, zip((own, np.ones(len(own))), *found, strict=True))
            return (values, sizes) if np.isfinite(values).all() else None
        return None
